"""Opens signers outside this process, limits their time, and verifies their signatures.

Such a signer is the caller's own object, or is named in text: `ssh-agent:KEY`, `pkcs11:URI` or
`command:WORDS`. No message repeats that text, which may hold a secret by mistake.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Semaphore

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.common.text import fold, printable, quoted
from cowitness.common.timeouts import call_within
from cowitness.signing.keys import PrivateKey, PublicKey, Signer

LEDGER_SECONDS = 5.0
"""Every writer waits for the ledger's key, and PostgreSQL ends one that is silent for 10."""
PRINCIPAL_SECONDS = 30.0
"""Long enough for a person to confirm."""

FORMS = "ssh-agent:FILE.pub, pkcs11:token=…;object=…?module-path=… or command:PROGRAM …"

_MOST_SECONDS = 3600
_MOST_CALLS = 64  # at one time, so that a signer that hangs cannot take every thread
_KMS_BYTES = 4096  # all that AWS KMS signs, and Ed25519 cannot sign a digest instead
_TRIAL = b"cowitness: does this key sign?\0"  # no note, envelope or consent has this form


def time_limit(name: str) -> float:
    """The seconds that this name's signer has for each answer."""
    if not (given := os.environ.get("COWITNESS_SIGNER_SECONDS")):
        return LEDGER_SECONDS if fold(name) == "ledger" else PRINCIPAL_SECONDS
    with suppress(ValueError):
        if 0 < float(given) <= _MOST_SECONDS:
            return float(given)
    raise InvalidInput(
        "bad-signer",
        f"COWITNESS_SIGNER_SECONDS is {quoted(given)}: give a number above 0, up to 3600.",
    )


class CheckedSigner:
    """Wraps a signer: verifies each of its signatures, and raises any fault as `Unavailable`."""

    def __init__(self, name: str, public: PublicKey, sign: Callable[[bytes], bytes]) -> None:
        self._name, self.public, self._sign = name, public, sign

    def sign(self, message: bytes) -> bytes:
        """Raises `too-large` if it is the length that the signer refuses, as two trials show."""
        try:
            return self._signature(message)
        except Unavailable as error:
            size = len(message)
            may_be_length = size > _KMS_BYTES and error.code != "signer-timeout"
            if not (may_be_length and self._signs(_KMS_BYTES) and not self._signs(size)):
                raise
        raise InvalidInput(
            "too-large",
            f"The signer for {quoted(self._name)} signs {_KMS_BYTES:,} bytes, but not the {size:,} "
            f"that this takes. AWS KMS signs at most {_KMS_BYTES:,}.",
            "Trying again will not help. Use fewer fields or names, or keep this key elsewhere.",
        )

    def _signs(self, size: int) -> bool:
        with suppress(Unavailable):
            return bool(self._signature(_TRIAL.ljust(size, b"\0")))
        return False

    def _signature(self, message: bytes) -> bytes:
        with _blaming_signer(self._name, self.public):
            signature = self._sign(message)
        if not isinstance(signature, bytes) or not self.public.verifies(message, signature):
            raise Unavailable(
                "wrong-signer",
                f"The signer for {quoted(self._name)} gave no Ed25519 signature by {self.public}.",
                "It must sign the whole message with that key, with no prehash.",
            )
        return signature


def checked(name: str, signer: Signer) -> Signer:
    """Wraps a caller's own signer as a `CheckedSigner`, and gives it a time limit."""
    public, sign = getattr(signer, "public", None), getattr(signer, "sign", None)
    if not (isinstance(name, str) and isinstance(public, PublicKey) and callable(sign)):
        raise InvalidInput(
            "bad-signer",
            f"The signer for {quoted(name)} needs `public`, a PublicKey, and `sign(message)`.",
        )
    if type(signer) in (PrivateKey, CheckedSigner):
        return signer
    seconds, turn = time_limit(name), Semaphore(_MOST_CALLS)
    return CheckedSigner(
        name, public, lambda text: call_within(seconds, lambda: signer.sign(text), turn)
    )


def tried(signer: Signer) -> Signer:
    """Returns the signer after a test signature, so that no unusable key is put on record."""
    signer.sign(_TRIAL)
    return signer


@contextmanager
def _blaming_signer(name: str, public: PublicKey | None = None) -> Iterator[None]:
    """Turns any error into an `Unavailable` that names the signer, and its key if known."""
    who = f"The signer for {quoted(name)}{f' ({str(public)[:24]}…)' if public else ''}"
    try:
        yield
    except TimeoutError as error:
        raise Unavailable(
            "signer-timeout",
            f"{who} gave no answer in {time_limit(name):g} s.",
            "If it needs longer, set COWITNESS_SIGNER_SECONDS.",
        ) from error
    except Exception as error:
        known = error if isinstance(error, CowitnessError) else CowitnessError("", repr(error))
        message = f"{who} failed. {printable(known.message[:600])}"
        raise Unavailable("signer-failed", message, known.hint) from error


class NamedSigner:
    """A signer that is named in text. The text is checked at once, and it opens at first use."""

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
        """Returns the signer, or raises `Unavailable`.

        After a timeout it fails at once for as long again, since one write looks for several keys.
        """
        if self._signer is None:
            with _blaming_signer(self.name):
                if time.monotonic() < self._next_try:
                    raise TimeoutError
                try:
                    signer = self._open(self._seconds)
                except TimeoutError:
                    self._next_try = time.monotonic() + self._seconds
                    raise
            self._signer = CheckedSigner(self.name, signer.public, signer.sign)
        return self._signer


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
    raise InvalidInput("bad-signer", "It has none of the known forms.", f"Write {FORMS}")
