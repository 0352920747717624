"""Signers that are named in text: `ssh-agent:KEY`, `pkcs11:URI` or `command:WORDS`.

A name makes this process run a program or load a library. So names come only from the caller and
the environment, and never from a keyring or a ledger, which someone else may have handed over.
No message repeats such text, which may hold a secret by mistake.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cowitness.common.disk import require_protected
from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.signing.keys import Signer
from cowitness.signing.signers.checked import Checked, blaming_signer, time_limit
from cowitness.signing.syntax import saved_text

VARIABLE = "COWITNESS_SIGNERS"

_SETTING = re.compile(r"(.+?)\s*=\s*((?:ssh-agent|pkcs11|command):.*)")
_FORMS = "ssh-agent:FILE.pub, pkcs11:token=…;object=…?module-path=… or command:PROGRAM …"
_MOST_BYTES = 1 << 20


class Named:
    """Its text is checked at once. The signer is reached only when its name has to sign."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self._seconds = name, time_limit(name)
        self._signer: Signer | None = None
        self._next_try = 0.0
        try:
            self._open = _opener(text)
        except InvalidInput as error:
            message = f"The signer for {quoted(name)} cannot be used. {error.message}"
            raise InvalidInput("bad-signer", message, error.hint) from None

    def open(self) -> Signer:
        """Raises `Unavailable`. One that hung is let be for as long again, since a single write
        may look for several keys.
        """
        if self._signer is None:
            with blaming_signer(self.name):
                if time.monotonic() < self._next_try:
                    raise TimeoutError
                try:
                    signer = self._open(self._seconds)
                except TimeoutError:
                    self._next_try = time.monotonic() + self._seconds
                    raise
            self._signer = Checked(self.name, signer.public, signer.sign)
        return self._signer


class Settings:
    """COWITNESS_SIGNERS: on each line NAME=SIGNER, or the whole path of a file of such lines."""

    def __init__(self) -> None:
        self._lines = list(_lines(os.environ.get(VARIABLE, "")))
        self._files = [line for _, line in self._lines if line.startswith("/")]
        self._stamps: object = None
        self._named: dict[tuple[str, str], Named] = {}
        self.current()

    def current(self) -> list[Named]:
        """A file is read again once it changes, so a running server can follow a rotation."""
        if (stamps := [_stamp(file) for file in self._files]) != self._stamps:
            self._named = {each: self._named.get(each) or Named(*each) for each in self._read()}
            self._stamps = stamps
        return list(self._named.values())

    def _read(self) -> Iterator[tuple[str, str]]:
        for _, line in self._lines:
            if line not in self._files:
                yield _parse_setting(line, f"A line of --signer or {VARIABLE}")
                continue
            require_protected(line)
            try:
                with Path(line).open("rb") as file:
                    data = file.read(_MOST_BYTES + 1)
            except OSError as error:
                raise InvalidInput("bad-signer", f"Cannot read {line}: {error.strerror}.") from None
            if len(data) > _MOST_BYTES:
                raise InvalidInput("bad-signer", f"{line} has over {_MOST_BYTES:,} bytes.")
            for number, setting in _lines(saved_text(data, "bad-signer", line)):
                yield _parse_setting(setting, f"Line {number} of {line}")


@contextmanager
def also_named(lines: Sequence[str]) -> Iterator[None]:
    """Adds to COWITNESS_SIGNERS, so that a flag reaches whatever the variable does."""
    before = os.environ.get(VARIABLE)
    if lines:
        os.environ[VARIABLE] = "\n".join([before or "", *lines])
    try:
        yield
    finally:
        if lines and before is None:
            del os.environ[VARIABLE]
        elif lines and before is not None:
            os.environ[VARIABLE] = before


def names_in(lines: Sequence[str]) -> list[str]:
    return [found[1] for line in lines if (found := _SETTING.fullmatch(line.strip()))]


def _parse_setting(line: str, source: str) -> tuple[str, str]:
    if not (found := _SETTING.fullmatch(line)):
        raise InvalidInput(
            "bad-signer",
            f"{source} is not NAME=SIGNER.",
            f"A signer is {_FORMS} Name a file of such lines by its whole path.",
        )
    return found[1], found[2]


def _opener(text: str) -> Callable[[float], Signer]:
    match text.partition(":"):
        case "ssh-agent", _, which if which:
            from cowitness.signing.signers.ssh_agent import open_key

            return partial(open_key, which)
        case "pkcs11", _, uri:
            from cowitness.signing.signers.hsm import TokenKey, parse_uri

            return partial(TokenKey, parse_uri(uri))
        case "command", _, words:
            from cowitness.signing.signers.command import CommandKey, parse_words

            return partial(CommandKey, parse_words(words))
    raise InvalidInput("bad-signer", "It has none of the known forms.", f"Write {_FORMS}")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            yield number, line


def _stamp(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)  # noqa: PTH116 (every signature comes this way)
    except OSError:
        return ()
    return status.st_ino, status.st_ctime_ns, status.st_size
