"""Runs a user's program as a witness, oracle or verifier, with JSON as its input and output."""

import json
import os
import re
import selectors
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, cast

from cowitness.common.environment import check_variable_names
from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.common.timeouts import kill_group
from cowitness.consensus.format import limits
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.judging.interface import Answer, Finding, NoAnswer, Question, shown_claims
from cowitness.ledger.judging.reading import CITED, read_answer, read_finding
from cowitness.ledger.results.briefs import Brief

OUTPUT_BYTES = 2 * limits.CLAIM_BYTES

_POLL_SECONDS = 0.02
_SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,10}\Z")


class Command:
    """`Command("python", "check.py")`, as a witness, an oracle or a verifier.

    It runs without a shell, and without the variables that reach keys or the ledger unless
    `pass_env` names them: those of cowitness, of the ssh-agent and, if the ledger is on PostgreSQL,
    its credentials. It runs as the same user, so this is no sandbox. Its process group is ended
    when it exits or its time is up.
    """

    folder: Path | None = None
    """Internal. Where it runs, if not where this process does."""
    environment: Mapping[str, str] | None = None
    """Internal. All its variables, in place of those that it would inherit."""
    cited_as: str | None = None
    """Internal. If it has a name here, what it is asked and answers is signed as evidence."""

    def __init__(
        self,
        program: str | os.PathLike[str],
        *arguments: str | os.PathLike[str],
        pass_env: Iterable[str] = (),
    ) -> None:
        self.pass_env = [pass_env] if isinstance(pass_env, str) else list(pass_env)
        check_variable_names(self.pass_env)
        self.words = [os.fspath(word) for word in (program, *arguments)]
        if shutil.which(self.words[0]) is None:
            raise InvalidInput("no-such-command", f"There is no command {quoted(self.words[0])}.")

    def words_for(self, question: Question) -> list[str]:
        """Internal. The command line that answers this question."""
        return self.words

    def checked(self, output: str) -> str:
        """Internal. What it printed, unless that may not be signed. Raises `NoAnswer`."""
        return output


def ask_verifier(
    command: Command, brief: Brief, seconds: float, environment: Mapping[str, str]
) -> Finding:
    with tempfile.TemporaryDirectory(prefix="cowitness-", ignore_cleanup_errors=True) as folder:
        claims = shown_claims(brief, lambda name, item: _laid_out(item, Path(folder, name)))
        request = {
            "event": brief.event,
            "claims": claims,
            "question": brief.question,
            "form": brief.form,
        }
        return read_finding(_exchange(command, command.words, request, seconds, environment))


def ask_claim(
    command: Command, question: Question, seconds: float, environment: Mapping[str, str]
) -> Answer:
    request = vars(question) | {
        "labels": question.labels or None,
        "arguments": question.arguments or None,
        "evidence_required": question.evidence_required or None,
    }
    output = _exchange(command, command.words_for(question), request, seconds, environment)
    return read_answer(output, question.form)


def _exchange(
    command: Command,
    words: list[str],
    request: dict[str, Any],
    seconds: float,
    environment: Mapping[str, str],
) -> str:
    said = {name: value for name, value in request.items() if value is not None}
    with tempfile.TemporaryFile() as given:  # a pipe would block on a command that never reads
        given.write(json.dumps(said | {"budget": seconds}).encode() + b"\n")
        given.seek(0)
        try:
            process = subprocess.Popen(
                words,
                stdin=given,
                stdout=subprocess.PIPE,
                cwd=command.folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise NoAnswer(f"It could not be started: {error.strerror}.") from None
    with process:
        try:
            output = _output(process, seconds)
        finally:
            kill_group(process.pid)
    if code := process.returncode:
        raise NoAnswer(f"It exited with {code}." if code > 0 else f"Signal {-code} ended it.")
    try:
        return command.checked(output.decode())
    except UnicodeDecodeError:
        raise NoAnswer.unusable("It is not UTF-8.") from None


def _output(process: subprocess.Popen[bytes], seconds: float) -> bytes:
    """All that it wrote before it exited, even if a child of its own holds the pipe open."""
    end, output = time.monotonic() + seconds, bytearray()
    pipe = cast(IO[bytes], process.stdout).fileno()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() < end:
            exited = process.poll() is not None
            if selector.select(0 if exited else _POLL_SECONDS):
                output += (more := os.read(pipe, 65_536))
                if not more:
                    selector.unregister(pipe)
                if len(output) > OUTPUT_BYTES:
                    raise NoAnswer.unusable(f"It is over {OUTPUT_BYTES // limits.MIB} MiB long.")
            elif exited:
                return bytes(output)
    raise NoAnswer.in_time(seconds)


def _laid_out(item: Evidence, stem: Path) -> dict[str, Any]:
    """Writes a file of evidence to disk. A witness chose its name, so only the suffix is used."""
    values = {name: value for name, value in vars(item).items() if name in CITED and value}
    if item.data is not None:
        suffix = _SUFFIX.search(item.name or "")
        path = stem.with_suffix(suffix[0] if suffix else "")
        path.touch(mode=0o600, exist_ok=False)
        path.write_bytes(item.data)
        values["path"] = str(path)
    return values
