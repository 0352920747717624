"""Strict readers for the pieces that notes, checkpoints and proofs are made of.

Python's own `int` and `b64decode` accept many spellings of one value. These accept one.
"""

import base64
import re

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted

HASH_BYTES = 32
MAX_DECIMAL = 2**63 - 1

_DECIMAL = re.compile("0|[1-9][0-9]{0,18}")


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def parse_base64(text: str, code: str, what: str) -> bytes:
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        data = None
    if data is None or to_base64(data) != text:
        raise InvalidInput(code, f"{what} is not standard, padded base64: {quoted(text)}.")
    return data


def parse_hash(text: str, code: str, what: str) -> bytes:
    data = parse_base64(text, code, what)
    if len(data) != HASH_BYTES:
        raise InvalidInput(code, f"{what} has {len(data)} bytes, not {HASH_BYTES}.")
    return data


def parse_decimal(text: str, code: str, what: str) -> int:
    if not _DECIMAL.fullmatch(text) or int(text) > MAX_DECIMAL:
        raise InvalidInput(code, f"{what} is not a plain decimal below 2^63: {quoted(text)}.")
    return int(text)


def parse_utf8(data: bytes, code: str, what: str) -> str:
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        raise InvalidInput(code, f"{what} is not UTF-8 at byte {error.start}.") from None


def to_base64url(data: bytes) -> str:
    """Without padding, as in a token, a link or WebAuthn's JSON."""
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
