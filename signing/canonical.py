"""Reads JSON strictly, and writes canonical JSON (RFC 8785). Nothing is ever rounded or dropped.

Values without fractions go through orjson. Listing events takes 1.2 times as long without it.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import orjson

from cowitness.common.errors import InvalidInput
from cowitness.common.text import nfc, quoted

MAX_DEPTH = 100
SAFE_INTEGER = 2**53 - 1

_SURROGATE = re.compile("[\ud800-\udfff]")
_ASTRAL = re.compile(b"[\xf0-\xf4]")


def parse_json(text: str | bytes, *, depth: int = MAX_DEPTH) -> Any:
    """The value in `text`, in normal form."""
    try:
        value = json.loads(
            text if isinstance(text, str) else text.decode(),
            object_pairs_hook=unique_keys,
            parse_float=_number,
            parse_int=_number,
            parse_constant=_not_a_number,
        )
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        fenced = isinstance(error, json.JSONDecodeError) and "```" in error.doc
        hint = "Remove the code fence (```), and any words around it." if fenced else ""
        raise InvalidInput("bad-json", f"That is not JSON: {error}.", hint) from None
    return normal(value, depth=depth)


def normal(value: object, *, depth: int = MAX_DEPTH) -> Any:
    """A copy with text in NFC and whole numbers as ints. Refuses what JSON cannot carry."""
    if isinstance(value, str):
        return _text(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int) and abs(value) <= SAFE_INTEGER:
        return int(value)
    if isinstance(value, float):
        return _number(float.__repr__(value))
    if isinstance(value, int | Decimal):
        return _number(str(Decimal(value)))
    if not isinstance(value, Mapping | list | tuple):
        raise InvalidInput(
            "bad-json",
            f"JSON cannot hold a {type(value).__name__}.",
            hint="Pass text, numbers, booleans, None, lists and dicts.",
        )
    if depth == 0:
        raise _too_deep()
    if isinstance(value, Mapping):
        return unique_keys([(_key(k), normal(item, depth=depth - 1)) for k, item in value.items()])
    return [normal(item, depth=depth - 1) for item in value]


def canonical(value: object) -> bytes:
    """The RFC 8785 bytes of a JSON value."""
    return canonical_plain(value) if _is_plain(value) else _with_rfc8785(value)


def parse_canonical(data: bytes, *, depth: int = MAX_DEPTH) -> Any:
    """The value in `data`, which must be its one spelling: canonical, and in normal form."""
    if data.isascii() and data.count(b"{") + data.count(b"[") <= depth:
        with suppress(orjson.JSONDecodeError):
            # ASCII is in NFC, and printing the value shows up duplicate keys and other spellings.
            if _is_plain(value := orjson.loads(data)) and canonical_plain(value) == data:
                return value
    value = parse_json(data, depth=depth)
    if canonical(value) != data:
        raise InvalidInput("not-canonical", "The JSON is not in canonical form.")
    return value


def canonical_plain(value: object) -> bytes:
    """`canonical`, faster, for a value whose only numbers are safe integers."""
    data = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    # orjson sorts keys by code point and RFC 8785 by UTF-16 unit: they part ways above U+FFFF.
    return data if data.isascii() or not _ASTRAL.search(data) else _with_rfc8785(value)


def _is_plain(value: object) -> bool:
    """Whether its only numbers are safe integers."""
    if isinstance(value, str):
        return True
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return abs(value) <= SAFE_INTEGER if isinstance(value, int) else not isinstance(value, float)


def _with_rfc8785(value: object) -> bytes:
    import rfc8785

    return rfc8785.dumps(_with_doubles(value))


def _with_doubles(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_doubles(item) for item in value]
    if isinstance(value, int) and abs(value) > SAFE_INTEGER:
        return float(normal(value))
    return value


def is_exact(number: Decimal) -> bool:
    """Whether canonical JSON spells the number with its very value."""
    return number.is_finite() and Decimal(repr(float(number))) == number


def _number(literal: str) -> int | float:
    if not literal.lstrip("-")[0].isdigit():
        _not_a_number(literal)
    with suppress(InvalidOperation):  # an exponent beyond any Decimal's
        if is_exact(number := Decimal(literal)):
            return int(number) if (double := float(literal)).is_integer() else double
    message = f"JSON cannot carry the number {quoted(literal)} exactly."
    raise InvalidInput("inexact-number", message, hint="Pass it as text.")


def _not_a_number(literal: str) -> NoReturn:
    raise InvalidInput("inexact-number", f"JSON has no number {literal}.", hint="Pass it as text.")


def _text(text: str) -> str:
    if not text.isascii() and _SURROGATE.search(text):
        raise InvalidInput("bad-text", f"The text {quoted(text)} holds a lone surrogate.")
    return nfc(str.__str__(text))


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise InvalidInput("bad-json", f"The key {quoted(key)} is not text.")
    return _text(key)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise InvalidInput("duplicate-key", f"The key {quoted(key)} appears twice.")
        result[key] = value
    return result


def _too_deep() -> InvalidInput:
    return InvalidInput("too-deep", f"JSON may be nested at most {MAX_DEPTH} levels deep.")
