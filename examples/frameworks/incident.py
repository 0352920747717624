"""What the examples share: a throwaway ledger with an incident, and a tool with a real effect."""

import tempfile
from pathlib import Path

from cowitness.ledger import Ledger


class Incident:
    """Two of three monitors agree on inc-1 that v41 was the last good release."""

    def __init__(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="cowitness-example-"))
        self._log = folder / "deploys.log"
        self._log.touch()
        self.ledger = Ledger.init(folder / "ledger", keys=folder / "keys")
        recalled = {"metrics": "v41", "logs": "v41", "traces": "v40"}
        self.ledger.enroll(*recalled)
        self.ledger.enroll("deployer", roles=["actor"])
        self.ledger.add_policy(Path(__file__).with_name("policy.toml"))
        self.ledger.open("inc-1", policy="rollbacks")
        for monitor, version in recalled.items():
            self.ledger.attest("inc-1", {"last_good": version}, by=monitor)

    def deploy(self, version: str) -> str:
        with self._log.open("a") as log:
            print(version, file=log)
        return f"Deployed {version}."

    def deploys(self) -> list[str]:
        return self._log.read_text().split()


ATTEMPTS = [{"event": "inc-1", "version": version} for version in ("v40", "v41", "v41")]
"""What a scripted model asks for: the outvoted release, the agreed one, and that once more."""
