"""Signs through a program of the user's, such as one that calls Vault or a cloud KMS.

With `public` as its last argument it prints the public key, in any form that a key file may have.
With `sign` it reads a message on its standard input, and prints the signature in base64.
"""

import os
import shlex
import shutil
import subprocess
from contextlib import suppress

from cowitness.common.disk import require_protected
from cowitness.common.errors import InvalidInput, Unavailable
from cowitness.common.text import quoted
from cowitness.common.timeouts import kill_group
from cowitness.signing.keyfiles import parse_public_key
from cowitness.signing.syntax import parse_base64


def parse_words(text: str) -> list[str]:
    """Splits a command. Refuses a relative path, which could lead to anyone's program."""
    try:
        program, *arguments = shlex.split(text)
    except ValueError:
        raise InvalidInput("bad-signer", "Its command is empty, or has an open quote.") from None
    program = os.path.expanduser(program)  # noqa: PTH111 (this never raises)
    if "/" in program[1:] and program[0] != "/":
        raise InvalidInput("bad-signer", "Its program needs a whole path, or a name on PATH.")
    return [program, *arguments]


class CommandKey:
    """A signer that runs a program: in the root folder, with no shell, terminal or COWITNESS_*."""

    def __init__(self, words: list[str], seconds: float) -> None:
        folders = os.pathsep.join(each for each in os.get_exec_path() if each.startswith("/"))
        if (program := shutil.which(words[0], path=folders)) is None:
            raise Unavailable("signer-failed", f"There is no program {quoted(words[0], 200)}.")
        require_protected(program, installed=True)
        self._words, self._seconds = [program, *words[1:]], seconds
        self.public = parse_public_key(self._run("public", b""), None, "its output")

    def sign(self, message: bytes) -> bytes:
        printed = b"".join(self._run("sign", message).split()).decode(errors="replace")
        with suppress(InvalidInput):  # whose message would repeat what may be a secret
            return parse_base64(printed, "signer-failed", "")
        raise Unavailable("signer-failed", f"What {self._words[0]} printed is not base64.")

    def _run(self, verb: str, given: bytes) -> bytes:
        with subprocess.Popen(
            [*self._words, verb],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            env={k: v for k, v in os.environ.items() if not k.startswith("COWITNESS_")},
            start_new_session=True,
        ) as process:
            try:
                output, complaint = process.communicate(given, self._seconds)
            except subprocess.TimeoutExpired:
                raise TimeoutError from None
            finally:
                if process.returncode is None:
                    kill_group(process.pid)
        if process.returncode:
            said = " ".join(complaint.decode(errors="replace").split())[-300:] or "it said nothing."
            raise Unavailable(
                "signer-failed", f"{self._words[0]} exited with {process.returncode}: {said}"
            )
        return output
