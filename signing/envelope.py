"""DSSE envelopes with one signature. Each carries its key, so checking it needs no state."""

from __future__ import annotations

import binascii
import hashlib
from dataclasses import dataclass
from typing import Any, Final, NewType

from cowitness.common.errors import InvalidInput, VerificationFailed
from cowitness.signing.keys import PublicKey, Signer
from cowitness.signing.passkeys import Passkey, parse_key
from cowitness.signing.syntax import to_base64


def pre_authentication(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


@dataclass(slots=True)
class Envelope:
    """A payload with its signature and its signer's key. Only `verify` checks the signature."""

    payload_type: Final[str]
    payload: Final[bytes]
    key: Final[PublicKey]
    signature: Final[bytes]

    @staticmethod
    def sign(payload_type: str, payload: bytes, key: Signer) -> Verified:
        signature = key.sign(pre_authentication(payload_type, payload))
        return Verified(Envelope(payload_type, payload, key.public, signature))

    def verify(self) -> Verified:
        """Checks that `key` signed it. The registry says whose key that is."""
        signed = pre_authentication(self.payload_type, self.payload)
        if self.key.verifies(signed, self.signature):
            return Verified(self)
        if isinstance(self.key, Passkey):
            fault = self.key.fault(signed, self.signature)
            raise VerificationFailed("bad-signature", f"The passkey's assertion {fault}.")
        raise VerificationFailed("bad-signature", "The signature does not match the statement.")

    def digest(self) -> str:
        """A hash of the key and the payload. It omits the signature, which a signer can vary."""
        signed = pre_authentication(self.payload_type, self.payload)
        return hashlib.sha256(self.key.raw + signed).hexdigest()

    def to_json(self) -> dict[str, Any]:
        return {
            "payloadType": self.payload_type,
            "payload": to_base64(self.payload),
            "signatures": [{"keyid": str(self.key), "sig": to_base64(self.signature)}],
        }

    @classmethod
    def from_json(cls, value: object) -> Envelope:
        match value:
            case {
                "payloadType": str(payload_type),
                "payload": str(payload),
                "signatures": [{"keyid": str(key), "sig": str(signature)}],
            } if payload_type.isascii():
                return cls(
                    payload_type,
                    decode_base64(payload),
                    parse_key(key),
                    decode_base64(signature),
                )
        raise InvalidInput(
            "bad-envelope",
            "An envelope has a payloadType, a payload and one signature with a keyid and a sig.",
        )


Verified = NewType("Verified", Envelope)
"""An envelope whose signature holds."""


def decode_base64(text: str) -> bytes:
    """Takes either alphabet, as DSSE asks."""
    try:
        return binascii.a2b_base64(text.replace("-", "+").replace("_", "/"), strict_mode=True)
    except ValueError:
        raise InvalidInput("bad-envelope", "A value in the envelope is not base64.") from None


def from_base64url(text: str) -> bytes:
    return decode_base64(text + "=" * (-len(text) % 4))
