"""Field types and their normal forms. One value has exactly one normal form.

The ledger accepts only these forms, so an audit never depends on a parser of dates or numbers.
"""

import re
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from cowitness.common.text import nfc

FieldType = Literal["text", "number", "boolean", "date", "time", "datetime"]

ORDERED: tuple[FieldType, ...] = ("number", "date", "time", "datetime")
NORMAL_FORMS = {
    "text": "a JSON string in NFC",
    "number": "a JSON number, such as 1234.5",
    "boolean": "true or false",
    "date": 'like "2026-03-04"',
    "time": 'like "15:30:00", or "15:30:00.25" with no trailing zero',
    "datetime": 'in UTC, like "2026-03-04T15:30:00Z", with no trailing zero in a fraction',
}

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{0,8}[1-9])?"
_SHAPES = {
    "date": re.compile(_DATE),
    "time": re.compile(_TIME),
    "datetime": re.compile(f"{_DATE}T{_TIME}Z"),
}


def is_normal(kind: FieldType, value: object) -> bool:
    if kind == "boolean":
        return isinstance(value, bool)
    if kind == "number":
        return _is_json_number(value)
    if not isinstance(value, str):
        return False
    if kind == "text":
        return nfc(value) == value
    return bool(_SHAPES[kind].fullmatch(value)) and (kind == "time" or _exists(value[:10]))


def spelled_time(value: date | time) -> str:
    """In normal form, except for a datetime with no offset, which has none."""
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return f"{spelled_time(value.astimezone(UTC).replace(tzinfo=None))}Z"
    return re.sub(r"(\.[0-9]*[1-9])0+$", r"\1", value.isoformat())


def magnitude(kind: str, value: Any) -> Fraction:
    """Exactly, for a value of an ordered type in normal form. Dates and times are in seconds."""
    if kind == "number":
        return Fraction(Decimal(repr(value)))
    day, _, clock = (f"0001-01-01T{value}" if kind == "time" else value).rstrip("Z").partition("T")
    hours, minutes, seconds = (clock or "0:0:0").split(":")
    whole = (date.fromisoformat(day).toordinal() * 24 + int(hours)) * 60 + int(minutes)
    return whole * 60 + Fraction(Decimal(seconds))


def _is_json_number(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    if not abs(value) <= sys.float_info.max:  # written this way round so that NaN fails
        return False
    # Canonical JSON prints the shortest digits of a double. They must be the integer's own.
    return isinstance(value, float) or Decimal(repr(float(value))) == value


def _exists(day: str) -> bool:
    try:
        date.fromisoformat(day)
    except ValueError:
        return False
    return True
