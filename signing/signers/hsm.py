"""Signs with an Ed25519 key in a PKCS#11 token, which a URI names (RFC 7512).

No message repeats a PIN, nor any part of a URI in which one may have been put by mistake.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from threading import Lock
from typing import Any
from urllib.parse import unquote_to_bytes

from cowitness.common.disk import require_protected
from cowitness.common.errors import InvalidInput, NotFound, Unavailable, missing_extra
from cowitness.common.text import counted, decode_text, quoted
from cowitness.common.timeouts import call_within
from cowitness.signing.keyfiles import read_key_file
from cowitness.signing.keys import KEY_BYTES, PublicKey

_OF_TOKEN = {
    "token": "label",
    "manufacturer": "manufacturer_id",
    "model": "model",
    "serial": "serial",
    "slot-id": "slot.slot_id",
    "slot-description": "slot.slot_description",
    "slot-manufacturer": "slot.manufacturer_id",
}
_PATH = (*_OF_TOKEN, "object", "id", "type")
_QUERY = ("module-path", "pin-source")
_PIN_HINT = "Name a file with the PIN as pin-source=/PATH, or set COWITNESS_PIN."


@dataclass(frozen=True, slots=True)
class TokenUri:
    """The parts of a `pkcs11:` URI."""

    module: str
    token: tuple[tuple[str, bytes], ...]
    label: str
    id: bytes | None
    pin_file: str | None


def parse_uri(text: str) -> TokenUri:
    """Takes what follows `pkcs11:`. A `type` is ignored, since both halves of the key are used."""
    if "pin-value" in text.lower():
        raise InvalidInput("bad-signer", "A PIN may not stand in its URI.", _PIN_HINT)
    before, _, after = text.partition("?")
    path, query = _attributes(before, ";", _PATH), _attributes(after, "&", _QUERY)
    module = os.fsdecode(query.get("module-path", b""))
    if not module.startswith("/"):
        raise InvalidInput("bad-signer", "Its URI needs ?module-path=/PATH, the token's library.")
    pin_file = None
    if "pin-source" in query:
        pin_file = re.sub("^file:(//)?", "", os.fsdecode(query["pin-source"]))
        if not pin_file.startswith("/"):
            raise InvalidInput("bad-signer", "Its pin-source is no whole path.", _PIN_HINT)
    token = tuple((name, path[name]) for name in _OF_TOKEN if name in path)
    label = path.get("object", b"").decode(errors="replace")
    return TokenUri(module, token, label, path.get("id"), pin_file)


def _attributes(text: str, separator: str, known: tuple[str, ...]) -> dict[str, bytes]:
    pairs = [each.partition("=") for each in text.split(separator) if each]
    found = {name: unquote_to_bytes(os.fsencode(v)) for name, _, v in pairs if name in known}
    if len(found) < len(pairs):
        raise InvalidInput(
            "bad-signer",
            "Its URI has an attribute that is unknown, repeated or out of place.",
            f"Before the ? stand {'; '.join(_PATH)}. After it: {' & '.join(_QUERY)}.",
        )
    return found


class TokenKey:
    """A signer whose key is in a token."""

    def __init__(self, uri: TokenUri, seconds: float) -> None:
        self._uri, self._seconds = uri, seconds
        self.public = PublicKey(call_within(seconds, partial(_use, uri, None), _turn))

    def sign(self, message: bytes) -> bytes:
        return call_within(self._seconds, partial(_use, self._uri, message), _turn)


# A module and its logins belong to the whole process, and python-pkcs11 starts it without locking.
# So the sessions are shared, and one thread at a time has them.
_turn = Lock()
_opened: dict[TokenUri, tuple[Any, bytes]] = {}
_rejected: set[object] = set()


def _use(uri: TokenUri, message: bytes | None) -> bytes:
    """A signature, or without a message the public key. After a fault, it starts afresh once."""
    try:
        import pkcs11
    except ModuleNotFoundError:
        raise missing_extra("pkcs11", "A PKCS#11 token") from None
    if uri not in _opened:
        require_protected(uri.module, installed=True)
    try:
        module = pkcs11.lib(uri.module)  # held, so that an exit does not unload it in mid-call
        with suppress(pkcs11.PKCS11Error, NotFound):
            return _attempt(uri, message)
        for each in [each for each in _opened if each.module == uri.module]:
            del _opened[each]  # their handles may come to mean other keys
        module.reinitialize()
        return _attempt(uri, message)
    except pkcs11.PKCS11Error as error:
        cause = str(error) or type(error).__name__
        raise Unavailable("signer-failed", f"The PKCS#11 module reports: {cause}.") from None


def _attempt(uri: TokenUri, message: bytes | None) -> bytes:
    import pkcs11

    if uri not in _opened:
        _opened[uri] = _find_key(uri, _log_in(uri, _find_token(uri)))
    key, public = _opened[uri]
    if message is None:
        return public
    sign = partial(key.sign, message, mechanism=pkcs11.Mechanism.EDDSA)
    if not key.get_attributes([flag := pkcs11.Attribute.ALWAYS_AUTHENTICATE]).get(flag):
        return bytes(sign())
    with _pin(uri) as pin:
        return bytes(sign(pin=pin))


def _find_token(uri: TokenUri) -> Any:
    import pkcs11

    def has(token: Any, name: str, wanted: bytes) -> bool:
        value = attrgetter(_OF_TOKEN[name])(token)
        return (value if isinstance(value, bytes) else str(value).encode()).strip() == wanted

    present = list(
        pkcs11.lib(uri.module).get_tokens(token_flags=pkcs11.TokenFlag.TOKEN_INITIALIZED)
    )
    found = [each for each in present if all(has(each, *pair) for pair in uri.token)]
    if len(found) != 1:
        raise NotFound(
            "signer-failed",
            f"Its URI matches {counted(len(found), 'token')}.",
            f"Present: {', '.join(quoted(each.label) for each in present) or 'none'}.",
        )
    return found[0]


def _log_in(uri: TokenUri, token: Any) -> Any:
    import pkcs11

    if token.flags & pkcs11.TokenFlag.USER_PIN_FINAL_TRY:  # a service may be restarting in a loop
        raise Unavailable(
            "signer-failed",
            "One more wrong PIN would lock the token.",
            "Log in to it by hand, which resets its count: pkcs11-tool --login --list-objects",
        )
    if token.flags & pkcs11.TokenFlag.LOGIN_REQUIRED:
        with _pin(uri) as pin, suppress(pkcs11.UserAlreadyLoggedIn):
            return token.open(user_pin=pin)
    return token.open()


def _find_key(uri: TokenUri, session: Any) -> tuple[Any, bytes]:
    from pkcs11 import Attribute, KeyType, ObjectClass

    def only(half: ObjectClass, wanted: dict[Attribute, Any]) -> Any:
        kind = {Attribute.CLASS: half, Attribute.KEY_TYPE: KeyType.EC_EDWARDS}
        found = list(session.get_objects(kind | {k: v for k, v in wanted.items() if v}))
        if len(found) != 1:
            what = f"Ed25519 {half.name.lower().replace('_', ' ')}"
            raise NotFound(
                "signer-failed",
                f"Its URI matches {counted(len(found), what)} in {quoted(session.token.label)}.",
                "Name one pair with object= or id=, from: pkcs11-tool --list-objects",
            )
        return found[0]

    key = only(ObjectClass.PRIVATE_KEY, {Attribute.LABEL: uri.label, Attribute.ID: uri.id})
    pair = {Attribute.ID: key.id} if key.id else {Attribute.LABEL: key.label}
    point = only(ObjectClass.PUBLIC_KEY, pair)[Attribute.EC_POINT]
    # Some tokens give the point bare, and others as a DER octet string.
    return key, point if len(point) == KEY_BYTES else point[2:]


@contextmanager
def _pin(uri: TokenUri) -> Iterator[str]:
    """Gives the PIN. A token locks after a few wrong ones, so a rejected PIN is never retried."""
    import pkcs11

    pin = os.environ.get("COWITNESS_PIN", "")
    if uri.pin_file:
        pin = decode_text(read_key_file(uri.pin_file), "bad-signer", uri.pin_file).strip("\r\n")
    if not pin:
        raise Unavailable("signer-failed", "The token needs a PIN.", _PIN_HINT)
    if (attempt := (uri.module, uri.token, pin)) not in _rejected:
        try:
            yield pin
            return
        except (pkcs11.PinIncorrect, pkcs11.PinInvalid, pkcs11.PinLenRange):
            _rejected.add(attempt)
    raise Unavailable("signer-failed", "The token rejects the PIN.", _PIN_HINT)
