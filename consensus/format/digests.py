"""The salted digests that stand in the log for content."""

import hashlib
import hmac
from collections.abc import Mapping
from typing import Any

from cowitness.signing.canonical import canonical, canonical_plain

SALT_BYTES = 32


def salt_digest(salt: bytes) -> str:
    return hashlib.sha256(b"cowitness/salt\n" + salt).hexdigest()


def content_digest(salt: bytes, content: bytes) -> str:
    return hmac.digest(salt, b"cowitness/content\n" + content, "sha256").hex()


def field_digests(salt: bytes, claim: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: hmac.digest(salt, b"cowitness/field\n" + canonical([name, value]), "sha256").hex()
        for name, value in claim.items()
    }


def claim_digest(fields: Mapping[str, str]) -> str:
    """Needs no salt, so a verdict can be recomputed by someone who is shown no content."""
    return digest_of("claim", fields)


def digest_of(purpose: str, value: object) -> str:
    """For values made of digests, names and safe integers."""
    return hashlib.sha256(f"cowitness/{purpose}\n".encode() + canonical_plain(value)).hexdigest()
