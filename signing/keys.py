"""Ed25519 keys, and cosigners' ML-DSA-44 keys.

Only this module and passkeys.py call a signature primitive.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Protocol

from nacl import bindings as sodium
from nacl.exceptions import BadSignatureError
from nacl.utils import random

from cowitness.common.errors import InvalidInput

KEY_BYTES = 32
SIGNATURE_BYTES = 64
ML_DSA_KEY_BYTES = 1312
KEY_PATTERN = "ed25519:[0-9a-f]{64}"


@dataclass(frozen=True, slots=True)
class PublicKey:
    """An Ed25519 public key.

    It is written as `ed25519:` and 64 lowercase hex digits, so one key has one spelling.
    """

    raw: bytes

    def __post_init__(self) -> None:
        if len(self.raw) != KEY_BYTES:
            raise InvalidInput("bad-key", f"An Ed25519 key has 32 bytes, not {len(self.raw)}.")

    @staticmethod
    def parse(text: str) -> PublicKey:
        if not re.fullmatch(KEY_PATTERN, text):
            raise InvalidInput("bad-key", "A key is 'ed25519:' and 64 lowercase hex digits.")
        return PublicKey(bytes.fromhex(text.removeprefix("ed25519:")))

    def __str__(self) -> str:
        return f"ed25519:{self.raw.hex()}"

    def is_sound(self) -> bool:
        """False for a point outside the main subgroup. One secret could have several of those."""
        return sodium.crypto_core_ed25519_is_valid_point(self.raw)

    def verifies(self, message: bytes, signature: bytes) -> bool:
        if len(signature) != SIGNATURE_BYTES:
            return False
        try:
            sodium.crypto_sign_open(signature + message, self.raw)
        except BadSignatureError:
            return False
        return True


@dataclass(frozen=True, slots=True)
class MlDsaKey(PublicKey):
    """An ML-DSA-44 key (FIPS 204). Only a cosigner may have one: no record can spell it."""

    def __post_init__(self) -> None:
        if len(self.raw) != ML_DSA_KEY_BYTES:
            raise InvalidInput("bad-key", f"An ML-DSA-44 key has 1,312 bytes, not {len(self.raw)}.")

    def __str__(self) -> str:
        return f"ml-dsa-44:{self.raw.hex()}"

    def is_sound(self) -> bool:
        """Any bytes of the right length are a key."""
        return True

    def verifies(self, message: bytes, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

        try:
            MLDSA44PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        except UnsupportedAlgorithm:
            raise InvalidInput(
                "unsupported-key",
                "This build of the cryptography package cannot verify ML-DSA-44.",
                hint="Install its wheel, or build it with OpenSSL 3.5 or later.",
            ) from None
        return True


class Signer(Protocol):
    """Whatever signs with one Ed25519 key, wherever that key is kept. Threads may share it."""

    @property
    def public(self) -> PublicKey: ...

    def sign(self, message: bytes) -> bytes:
        """The 64 bytes of the whole message's signature, with no prehash."""


class PrivateKey:
    """A `Signer` that holds its key in memory. Its `repr` shows the public half only."""

    __slots__ = ("_secret", "public")

    def __init__(self, seed: bytes) -> None:
        if len(seed) != KEY_BYTES:
            raise InvalidInput("bad-key", f"An Ed25519 seed has 32 bytes, not {len(seed)}.")
        public, self._secret = sodium.crypto_sign_seed_keypair(seed)
        self.public = PublicKey(public)

    @classmethod
    def generate(cls) -> PrivateKey:
        return cls(random(KEY_BYTES))

    def __repr__(self) -> str:
        return f"<PrivateKey for {self.public}>"

    def seed(self) -> bytes:
        return self._secret[:KEY_BYTES]

    def sign(self, message: bytes) -> bytes:
        return sodium.crypto_sign(message, self._secret)[:SIGNATURE_BYTES]
