"""Read tokens: a principal's signed, short-lived request to be recognised by one ledger."""

import time
from dataclasses import dataclass
from functools import lru_cache

from cowitness.common.errors import CowitnessError, Refused
from cowitness.common.text import quoted
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.registry import Registry
from cowitness.signing.canonical import canonical_plain, parse_json
from cowitness.signing.envelope import Envelope, from_base64url
from cowitness.signing.keys import PublicKey, Signer
from cowitness.signing.syntax import to_base64url

PAYLOAD_TYPE = "application/vnd.cowitness.read-token.v1+json"
"""No record has this type, so a token is never a statement, nor a statement a token."""

DEFAULT_SECONDS = 600
LONGEST_SECONDS = 3600
_CLOCK_SKEW_SECONDS = 300
_MOST_CHARACTERS = 2048


@dataclass(frozen=True, slots=True)
class ReadToken:
    """A token whose signature holds. `expires` is in seconds since 1970."""

    origin: str
    by: str
    key: PublicKey
    expires: int

    def reader(self, registry: Registry) -> str:
        """The principal for whom it speaks now, as the registry spells it."""
        if self.origin != registry.origin:
            raise Refused("wrong-ledger", f"The token is for the ledger {quoted(self.origin)}.")
        left = self.expires - time.time()
        if left <= 0:
            raise Refused("token-expired", "The token has expired.", "Check your clock; sign anew.")
        if left > LONGEST_SECONDS + _CLOCK_SKEW_SECONDS:
            raise Refused("bad-token", "A token may last an hour at most.", "Check your clock.")
        principal = registry.find(self.by)
        # One answer for a wrong name and a wrong key, so that strangers learn no names.
        if principal is None or self.key not in principal.keys or principal.name == LEDGER:
            raise Refused(
                "unknown-key",
                f"The signing key is not enrolled for {quoted(self.by)}.",
                hint="An admin enrols it with: cowitness enroll NAME --public-key FILE",
            )
        if principal.revoked:
            raise Refused("revoked", f"{quoted(principal.name)} has been revoked.")
        return principal.name


def sign_token(origin: str, by: str, key: Signer, seconds: float = DEFAULT_SECONDS) -> str:
    expires = round(time.time() + seconds)
    terms = {"origin": origin, "by": by, "key": str(key.public), "expires": expires}
    envelope = Envelope.sign(PAYLOAD_TYPE, canonical_plain(terms), key)
    return f"{to_base64url(envelope.payload)}.{to_base64url(envelope.signature)}"


@lru_cache(maxsize=4096)
def open_token(text: str) -> ReadToken:
    """Checks the signature. Whether the key may still read, `ReadToken.reader` says."""
    try:
        payload, signature = map(from_base64url, text[:_MOST_CHARACTERS].split("."))
        match parse_json(payload):
            case {"origin": str(origin), "by": str(by), "key": str(key), "expires": int(expires)}:
                public = PublicKey.parse(key)
                Envelope(PAYLOAD_TYPE, payload, public, signature).verify()
                return ReadToken(origin, by, public, expires)
    except (CowitnessError, ValueError):
        pass
    raise Refused(
        "bad-token",
        "The token is malformed, or its signature does not hold.",
        hint="Make one with: cowitness token --as NAME",
    )
