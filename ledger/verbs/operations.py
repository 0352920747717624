"""Running a ledger: cosigners, backups, and what follows when entries are lost."""

from contextlib import AbstractContextManager
from pathlib import Path

from cowitness.ledger import drafting
from cowitness.ledger.client import Client
from cowitness.ledger.drafting import Duration
from cowitness.ledger.views import Cosigning
from cowitness.signing.trust import Trust

COSIGN_EVERY_SECONDS = 60.0
COSIGN_TIMEOUT_SECONDS = 10.0


class Operations(Client):
    def cosign(
        self, policy: Trust | Path | str, *, timeout: Duration = COSIGN_TIMEOUT_SECONDS
    ) -> Cosigning:
        """Has the cosigners with URLs in a tlog-policy file sign the present checkpoint.

        One that fails is reported. One that proves a rollback stops the ledger, and that is raised.
        """
        from cowitness.ledger.cosigning.collecting import collect, read_cosigners

        backend, cosigners = self._local("Collecting cosignatures"), read_cosigners(policy)
        self._registry()
        return collect(backend, cosigners, drafting.seconds(timeout, "A timeout"))

    def _cosigning(
        self, policy: Trust | Path | str, every: float = COSIGN_EVERY_SECONDS
    ) -> AbstractContextManager[None]:
        """Runs `cosign` in the background, for as long as the `with` block lasts."""
        from cowitness.ledger.cosigning.collecting import collecting, read_cosigners

        backend, cosigners = self._local("Collecting cosignatures"), read_cosigners(policy)
        return collecting(backend, cosigners, every, COSIGN_TIMEOUT_SECONDS)

    def _cosigned(self) -> list[bytes]:
        """Cosigned checkpoints, newest first and unchecked. Any quorum's newest is among them."""
        return self._backend.cosigned()
