"""A command behind the gate: what is recorded of it, what it is told, and its one run."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cowitness.common.text import quoted
from cowitness.interfaces.actors.secrets import DIGESTS, filled_in, with_digests
from cowitness.ledger import CowitnessError, InvalidInput, Ledger, Permit

_VARIABLE_BYTES = 64 * 1024
_NAME = re.compile(r"[A-Za-z0-9_]+")
_OF_AN_OUTER_RUN = re.compile(r"COWITNESS_(CLAIM|FIELD_.*|LABEL_.*)")


@dataclass(frozen=True)
class GatedCommand:
    """Its `words` and `arguments` go on record. Raises `no-such-command` as it is made."""

    words: list[str]
    environment: Mapping[str, str] = field(repr=False)
    arguments: dict[str, Any] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None

    def __post_init__(self) -> None:
        program = self.words[0]
        beside = Path(self.folder or "", program).absolute()
        if shutil.which(beside if os.sep in program else program) is None:
            script = os.path.isfile(beside)  # noqa: PTH113 (Path raises for a long name)
            hint = "A script needs a path such as ./NAME, and `chmod +x`." if script else ""
            raise InvalidInput("no-such-command", f"There is no command {quoted(program)}.", hint)

    def recorded(self, event: str, action: str, bound: Mapping[str, Any]) -> dict[str, Any]:
        """The action's arguments: those `bound` to the claim, its own, and the command itself."""
        arguments = {**bound, **self.arguments, "command": self.words}
        return with_digests(arguments, self.secrets, event, action)

    def run(
        self,
        ledger: Ledger,
        permit: Permit,
        complain: Callable[[str], None],
        wait: Callable[[subprocess.Popen[bytes]], int] = subprocess.Popen.wait,
        *,
        detached: bool = False,
    ) -> int | None:
        """Runs it and records how it ended. Returns its exit code, or None if it did not start.

        A `detached` command has no input, and a Ctrl-C at the terminal does not reach it.
        """
        code: int | None = None
        try:
            with TemporaryDirectory(prefix="cowitness-", ignore_cleanup_errors=True) as scratch:
                process = subprocess.Popen(
                    filled_in(self.words, self.secrets),
                    env=self._variables(permit, Path(scratch, "claim.json")),
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL if detached else None,
                    start_new_session=detached,
                )
                status = wait(process)
            code = status if status >= 0 else 128 - status  # as a shell gives it
            permit.result = {"exit_code": code}
        except OSError as error:
            complain(f"error: cannot start {quoted(self.words[0])}: {error.strerror}.")
            permit.result = {"error": error.strerror}
        try:
            ledger.finish(
                permit.event, permit.authorisation, failed=code != 0, result=permit.result
            )
        except CowitnessError as error:
            complain(f"warning: the outcome is not on record, so it stays in doubt: {error}")
        return code

    def _variables(self, permit: Permit, claim_file: Path) -> dict[str, str]:
        claim_file.write_text(claim := json.dumps(permit.claim))
        arguments = {n: v for n, v in permit.arguments.items() if n not in ("command", DIGESTS)}
        variables = {n: v for n, v in self.environment.items() if not _OF_AN_OUTER_RUN.fullmatch(n)}
        variables |= {
            "COWITNESS_EVENT": permit.event,
            "COWITNESS_ARGUMENTS": json.dumps(arguments),
            "COWITNESS_CLAIM_FILE": str(claim_file),
            "COWITNESS_IDEMPOTENCY_KEY": permit.idempotency_key,
            **_one_by_one("LABEL", permit.labels),
        }
        if len(claim) <= _VARIABLE_BYTES:
            variables |= {"COWITNESS_CLAIM": claim, **_one_by_one("FIELD", permit.claim)}
        return variables


def check_arguments(given: object) -> dict[str, Any]:
    """The arguments that a user gives, which are recorded beside the command."""
    if not isinstance(given, dict) or given.keys() & {"command", DIGESTS}:
        raise InvalidInput(
            "bad-json",
            f"--arguments takes a JSON object, in which `command` and `{DIGESTS}` are reserved.",
            hint="""Write it like '{"release": "v41"}'.""",
        )
    if len(json.dumps(given)) > _VARIABLE_BYTES:
        raise InvalidInput("too-large", "--arguments may have 64 KiB, to fit in a variable.")
    return given


def _one_by_one(kind: str, values: Mapping[str, Any]) -> dict[str, str]:
    """A variable for each value that one can name and hold. What is not text is given as JSON."""
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}
    return {
        f"COWITNESS_{kind}_{name}": text
        for name, text in texts.items()
        if _NAME.fullmatch(name) and "\0" not in text
    }
