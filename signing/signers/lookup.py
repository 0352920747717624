"""Finds the signer for a name's key: one that was named for it, the keyring, or the ssh-agent.

Naming a signer makes this process run a program or load a library. So names come only from the
caller and the environment, never from a keyring or a ledger, which someone else may have supplied.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from cowitness.common.disk import require_protected
from cowitness.common.errors import CowitnessError, InvalidInput, NotFound, Unavailable
from cowitness.common.text import decode_text, fold, quoted
from cowitness.signing.keys import PrivateKey, PublicKey, Signer
from cowitness.signing.signers.external import (
    FORMS,
    CheckedSigner,
    NamedSigner,
    checked,
    time_limit,
)
from cowitness.signing.signers.keyring import Keyring

VARIABLE = "COWITNESS_SIGNERS"

_SETTING = re.compile(r"(.+?)\s*=\s*((?:ssh-agent|pkcs11|command):.*)")
_MOST_BYTES = 1 << 20


class Signers:
    """Finds the signer for a name and a public key. The ledger says which key a name has.

    A name may have several signers, as it does during a rotation. Those `supplied` count as newer
    than those in COWITNESS_SIGNERS, and none is ever stored.
    """

    def __init__(
        self, keyring: Keyring, supplied: Mapping[str, Signer | str] | None = None
    ) -> None:
        self.keyring, self._settings = keyring, SignerSettings()
        self._supplied: dict[str, list[Signer | NamedSigner]] = {}
        self._moving: set[str] = set()
        self._logged = ""
        for name, signer in (supplied or {}).items():
            given = NamedSigner(name, signer) if isinstance(signer, str) else checked(name, signer)
            self._supplied.setdefault(fold(name), []).append(given)

    def get(self, name: str, public: PublicKey) -> Signer:
        """Raises `no-private-key`, or for a name with a signer of its own, `Unavailable`."""
        faults: list[CowitnessError] = []
        others = []
        for signer in self._reachable(name, faults):
            if signer.public == public:
                return signer
            others.append(signer.public)
        try:
            return self.keyring.get(name, public)
        except (NotFound, InvalidInput) as error:  # the agent may hold an encrypted file's key
            held, why_not = _in_agent(name)
            if public in held:
                return held[public]
            if not isinstance(error, NotFound):
                raise
            if faults or others:
                raise faults[0] if faults else _other_key(name, others[0], public) from None
            error.message += why_not
            raise

    def has(self, name: str, public: PublicKey) -> bool:
        """Whether the key is available now. Nothing is signed, and no passphrase is needed.

        Callers go on without a missing key, so a signer that cannot be reached is logged.
        """
        faults: list[CowitnessError] = []
        found = (
            any(each.public == public for each in self._reachable(name, faults))
            or self.keyring.has(name, public)
            or public in _in_agent(name)[0]
        )
        if (fault := "" if found or not faults else str(faults[0])) not in ("", self._logged):
            logging.getLogger("cowitness").warning("%s", fault)
        self._logged = fault
        return found

    def all(self, name: str) -> list[Signer]:
        """The name's named signers and stored keys. The ssh-agent's other keys are left out."""
        return [*self._reachable(name, []), *self.keyring.all(name)]

    def candidates(self, name: str, likely: str) -> Iterator[Signer]:
        """The signers for a server's client to try, since it must sign before it can look up keys.

        The agent's keys come last, the `likely` one first among them, and only for a name without a
        signer of its own. If none was taken, it raises any fault, or `no-private-key` for a name
        that has neither a signer nor a file.
        """
        faults: list[CowitnessError] = []
        yield from self._reachable(name, faults)
        stored: list[PrivateKey] = []
        try:
            stored = self.keyring.all(name)
        except InvalidInput as error:  # a file that was left behind may be encrypted
            faults.append(error)
        yield from reversed(stored)
        named, why_not = self._given(name), ""
        if not named or fold(name) in self._moving:
            held, why_not = _in_agent(name)
            yield from sorted(held.values(), key=lambda each: str(each.public) != likely)
        if faults:
            raise faults[0]
        if not (named or stored):
            raise NotFound(
                "no-private-key",
                f"The keyring at {self.keyring.folder} has no private key for {quoted(name)}, "
                f"and a server shows nothing without one.{why_not}",
                hint="Say who you are with --as, and name your key with --keys or --signer.",
            )

    def expect_move(self, name: str) -> None:
        """Has `candidates` try the ssh-agent too, since the named signer may be a future one."""
        self._moving.add(fold(name))

    def newest(self, name: str) -> Signer | None:
        """The signer that was named last for this name. It is the one to enrol, or to move to."""
        given = self._given(name)
        return _opened(given[-1]) if given else None

    def add(self, name: str, signer: Signer) -> None:
        """A new private key goes into the keyring. Any other signer is remembered here."""
        if any(signer.public == each.public for each in self._reachable(name, [])):
            return
        if isinstance(signer, PrivateKey):
            self.keyring.add(name, signer)
        else:
            self._supplied.setdefault(fold(name), []).append(signer)

    def _given(self, name: str) -> list[Signer | NamedSigner]:
        try:
            named = self._settings.current()
        except InvalidInput as error:  # it was sound at the start, and is no fault of this call
            raise Unavailable("signer-failed", error.message, error.hint) from None
        own = fold(name)
        return [*(each for each in named if fold(each.name) == own), *self._supplied.get(own, ())]

    def _reachable(self, name: str, faults: list[CowitnessError]) -> Iterator[Signer]:
        """The name's own signers, newest first. One that is away does not stop the others."""
        for each in reversed(self._given(name)):
            try:
                yield _opened(each)
            except Unavailable as fault:
                faults.append(fault)


def as_signer(name: str, given: Signer | str) -> Signer:
    return NamedSigner(name, given).open() if isinstance(given, str) else checked(name, given)


def _opened(given: Signer | NamedSigner) -> Signer:
    return given.open() if isinstance(given, NamedSigner) else given


def _other_key(name: str, held: PublicKey, enrolled: PublicKey) -> Unavailable:
    return Unavailable(
        "wrong-signer",
        f"The signer for {quoted(name)} has the key {held}, but the ledger knows it by {enrolled}.",
        "Name the signer with that key too. A rotation needs both.",
    )


def _in_agent(name: str) -> tuple[dict[PublicKey, Signer], str]:
    """The agent's keys, and a sentence to add to a message if none of them will do."""
    if not os.environ.get("SSH_AUTH_SOCK"):
        return {}, ""
    from cowitness.signing.signers import ssh_agent as agent

    seconds = time_limit(name)
    try:
        keys = agent.keys(seconds)
    except Unavailable as fault:
        return {}, f" {fault}"
    except TimeoutError:
        return {}, f" The ssh-agent gave no answer in {seconds:g} s."
    held: dict[PublicKey, Signer] = {k.public: CheckedSigner(name, k.public, k.sign) for k in keys}
    return held, " Nor has the ssh-agent."


class SignerSettings:
    """COWITNESS_SIGNERS: on each line NAME=SIGNER, or the whole path of a file of such lines."""

    def __init__(self) -> None:
        self._lines = list(_lines(os.environ.get(VARIABLE, "")))
        self._files = [line for _, line in self._lines if line.startswith("/")]
        self._stamps: object = None
        self._named: dict[tuple[str, str], NamedSigner] = {}
        self.current()

    def current(self) -> list[NamedSigner]:
        """A file is read again once it changes, so a running server can follow a rotation."""
        if (stamps := [_stamp(file) for file in self._files]) != self._stamps:
            self._named = {
                each: self._named.get(each) or NamedSigner(*each) for each in self._read()
            }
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
            for number, setting in _lines(decode_text(data, "bad-signer", line)):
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
        if before is None:
            os.environ.pop(VARIABLE, None)
        else:
            os.environ[VARIABLE] = before


def names_in(lines: Sequence[str]) -> list[str]:
    return [found[1] for line in lines if (found := _SETTING.fullmatch(line.strip()))]


def _parse_setting(line: str, source: str) -> tuple[str, str]:
    if not (found := _SETTING.fullmatch(line)):
        raise InvalidInput(
            "bad-signer",
            f"{source} is not NAME=SIGNER.",
            f"A signer is {FORMS} Name a file of such lines by its whole path.",
        )
    return found[1], found[2]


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
