"""Passkeys: public keys whose signatures are WebAuthn assertions.

An assertion signs a message by having the message's SHA-256 as its challenge. The libraries that
verify one are imported only when a passkey is met.
"""

from __future__ import annotations

import ipaddress
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from cowitness.common.errors import InvalidInput
from cowitness.common.network import BASE_URL, split_base_url
from cowitness.common.text import quoted
from cowitness.signing.canonical import parse_json
from cowitness.signing.keys import KEY_BYTES, PublicKey
from cowitness.signing.syntax import to_base64url

if TYPE_CHECKING:
    from fido2.cose import CoseKey

ALGORITHMS = (-7, -8, -257)
"""ES256, EdDSA and RS256, by their numbers in COSE."""

ASSERTION_BYTES = 4096

_HOST = r"(?:[a-z0-9-]{1,63}\.){0,8}"
SITE_PATTERN = (
    rf"(?:https://{_HOST}[a-z][a-z0-9-]{{0,62}}|http://{_HOST}localhost)(?::[0-9]{{1,5}})?"
)
"""A web origin at which browsers offer passkeys. In this project, "origin" names a ledger."""

PASSKEY_PATTERN = rf"passkey:({SITE_PATTERN}):((?:[0-9a-f]{{2}}){{44,600}})"

_LENGTHS = struct.Struct(">HH")
_AUTHENTICATOR_DATA = struct.Struct(">32sBI")  # the relying party's hash, flags and a counter
_RSA_BITS = range(2048, 4096 + 1)


class Assertion(NamedTuple):
    """What a browser returns for one touch. As bytes, it is a passkey's signature."""

    authenticator_data: bytes
    client_data: bytes
    signature: bytes

    def __bytes__(self) -> bytes:
        if sum(map(len, self)) > ASSERTION_BYTES - _LENGTHS.size:
            raise InvalidInput("too-large", f"An assertion has at most {ASSERTION_BYTES:,} bytes.")
        return _LENGTHS.pack(len(self.authenticator_data), len(self.client_data)) + b"".join(self)

    @staticmethod
    def parse(data: bytes) -> Assertion:
        first, second = _LENGTHS.unpack_from(data)
        rest = data[_LENGTHS.size :]
        return Assertion(rest[:first], rest[first : first + second], rest[first + second :])


@dataclass(frozen=True, slots=True)
class Passkey(PublicKey):
    """A key that signs only at one site, whose host name is its relying party.

    `raw` is the site, a space, and the key's SubjectPublicKeyInfo in DER.
    """

    def __post_init__(self) -> None:
        if not re.fullmatch(PASSKEY_PATTERN, str(self)):
            raise InvalidInput("bad-key", "A passkey is 'passkey:', a site, ':' and a key in hex.")

    @staticmethod
    def at(site: str, public_key: bytes) -> Passkey:
        return Passkey(site.encode() + b" " + public_key)

    @property
    def site(self) -> str:
        return self.raw.partition(b" ")[0].decode(errors="replace")

    @property
    def public_key(self) -> bytes:
        return self.raw.partition(b" ")[2]

    def __str__(self) -> str:
        return f"passkey:{self.site}:{self.public_key.hex()}"

    def is_sound(self) -> bool:
        return _cose_key(self.public_key) is not None

    def verifies(self, message: bytes, signature: bytes) -> bool:
        return self.fault(message, signature) is None

    def fault(self, message: bytes, signature: bytes) -> str | None:
        """What is wrong with the assertion as a signature of this message, if anything is.

        The format fixes how its parts are read. A library's lenient parser could grow stricter,
        and would then fail a log that was sound when it was written.
        """
        from cryptography.exceptions import InvalidSignature
        from fido2.webauthn import AuthenticatorData

        key = _cose_key(self.public_key)
        if key is None or len(signature) > ASSERTION_BYTES:
            return "is malformed"
        try:
            device, client_data, mark = Assertion.parse(signature)
            party, flags, _ = _AUTHENTICATOR_DATA.unpack_from(device)
            key.verify(device + sha256(client_data).digest(), mark)
            client = parse_json(client_data)
        except InvalidSignature:
            return "was not made by this passkey"
        except (InvalidInput, ValueError, struct.error):
            return "is malformed"
        if not isinstance(client, dict):
            return "is malformed"
        own_party = sha256(relying_party(self.site).encode()).digest()
        is_framed = client.get("crossOrigin", False) is not False or "topOrigin" in client
        checks = {
            "is not of the type webauthn.get": client.get("type") == "webauthn.get",
            "is for another challenge": client.get("challenge") == challenge_of(message),
            "was made at another origin": client.get("origin") == self.site,
            "was made in another origin's frame": not is_framed,
            "is for another relying party": party == own_party,
            "was made without the user's presence": flags & AuthenticatorData.FLAG.UP,
            "was made without user verification": flags & AuthenticatorData.FLAG.UV,
        }
        return next((fault for fault, holds in checks.items() if not holds), None)


def challenge_of(message: bytes) -> str:
    return to_base64url(sha256(message).digest())


def relying_party(site: str) -> str:
    return urlsplit(site).hostname or ""


def parse_key(text: str) -> PublicKey:
    """An Ed25519 key or a passkey. `PublicKey.parse` takes only the first."""
    if text.startswith("passkey:") and (found := re.fullmatch(PASSKEY_PATTERN, text)):
        return Passkey.at(found[1], bytes.fromhex(found[2]))
    return PublicKey.parse(text)


def key_from_raw(raw: bytes) -> PublicKey:
    return PublicKey(raw) if len(raw) == KEY_BYTES else Passkey(raw)


def site_of(url: str) -> str:
    """The URL's origin, as a browser spells it. Raises `bad-url` if no passkey works there."""
    if not (parts := split_base_url(url)):
        raise InvalidInput("bad-url", f"The console's address must be {BASE_URL}.")
    host, usual_port = parts.hostname or "", 443 if parts.scheme == "https" else 80
    site = f"{parts.scheme}://{host}" + (
        "" if parts.port in (None, usual_port) else f":{parts.port}"
    )
    if re.fullmatch(SITE_PATTERN, site):
        return site
    if parts.scheme == "http":
        why = "browsers offer passkeys over plain HTTP only on localhost"
    else:
        why = "a host name has only ASCII letters, digits, hyphens and dots"
    with suppress(ValueError):
        why = f"a passkey belongs to a host name, and {ipaddress.ip_address(host)} is an IP address"
    hint = "Use https:// with a host name, or http://localhost on this machine."
    raise InvalidInput("bad-url", f"No passkey works at {quoted(site)}: {why}.", hint)


@lru_cache(maxsize=1024)
def _cose_key(der: bytes) -> CoseKey | None:
    """None for a key of another kind, or in another encoding than its one spelling in DER."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
    from fido2.cose import CoseKey

    try:
        key = formats.load_der_public_key(der)
    except (ValueError, UnsupportedAlgorithm):
        return None
    if key.public_bytes(formats.Encoding.DER, formats.PublicFormat.SubjectPublicKeyInfo) != der:
        return None
    match key:
        case ec.EllipticCurvePublicKey(curve=ec.SECP256R1()):
            name = "ES256"
        case ed25519.Ed25519PublicKey() if PublicKey(key.public_bytes_raw()).is_sound():
            name = "EdDSA"
        case rsa.RSAPublicKey() if key.key_size in _RSA_BITS:
            name = "RS256"
        case _:
            return None
    return CoseKey.for_name(name).from_cryptography_key(key)
