"""Turns a value of any spelling or Python type into the normal form of its field."""

import html
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from numbers import Integral
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, nfc, quoted
from cowitness.consensus.format.fields import FieldType, is_normal
from cowitness.consensus.format.forms import FieldSpec, as_set
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.claims.normalising.conventions import Ambiguous, Conventions, Unreadable
from cowitness.ledger.claims.normalising.numbers import exact, read_number
from cowitness.ledger.claims.normalising.times import read_day, read_instant, read_time
from cowitness.signing.canonical import normal

_PERCENT = ("%", "\uff05")

Value = str | int | float | bool

MAX_SPELLING = 200
"""Characters in a value of any type but text."""

_TRUE = "true t yes y on 1 1.0 wahr ja vrai oui verdadero sí si sì vero verdadeiro sim waar ✓ ✔ ☑"
_FALSE = "false f no n off 0 0.0 falsch nein faux non falso não onwaar nee ✗ ✘ ☐"
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)

_WANTED = {
    "text": ("text", "Pass it as a string."),
    "number": ("a number", "Write it like 1234.5, with no unit."),
    "boolean": ("a boolean", "Write true or false."),
    "date": ("a date", "Write it like 2026-03-04."),
    "time": ("a time", "Write it like 15:30:00."),
    "datetime": ("a date and time", "Write it like 2026-03-04T15:30:00Z."),
    "note": ("text", "Pass it as a string."),
    "choice": ("a choice", ""),
    "set": ("a set", 'Write it as a list, like ["a", "b"].'),
}
# Not NFKC, which would turn 10² into 102.
_PLAIN = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2212), ord("-")),
    **dict.fromkeys((0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF)),
    0x2019: ord("'"),
}
# Words after a gap or on a second line, as a board shows a status, are a remark.
_SET_APART = re.compile(r"(?:\s\s|[\t\n])\s*([A-Za-z]+(?: [A-Za-z]+)*)\s*$")
_SHOWN = 60


def normal_value(spec: FieldSpec, value: Any, policy: ConsensusPolicy) -> Any:
    """Raises `ambiguous-value` or `unreadable-value` rather than guess."""
    try:
        return read_value(spec, value, policy, Conventions())
    except Unreadable as failure:
        raise explain(spec.type, value, failure) from None


def read_value(
    spec: FieldSpec, value: Any, policy: ConsensusPolicy, conventions: Conventions
) -> Any:
    """As `normal_value`, but raises `Unreadable` or `Ambiguous`, for callers that can do more."""
    match spec.type:
        case "set":
            if not isinstance(value, list | tuple | set | frozenset):
                raise Unreadable()
            return as_set(_member(spec, each) for each in value)
        case "choice":
            return _member(spec, value)
        case "number" if isinstance(value, str) and value.rstrip().endswith(_PERCENT):
            hundredths = read("number", value.rstrip()[:-1], None, conventions)
            return read("number", Decimal(f"{Decimal(repr(hundredths)):f}e-2"), None, conventions)
        case "text" | "note":
            text = str(read("text", value, None, conventions))
            return fold(text) if spec.ignore_case else text
        case kind:
            return read(kind, value, policy.zone, conventions)


def _member(spec: FieldSpec, value: object) -> Any:
    hint = f"Choose from {quoted(', '.join(map(str, spec.of)), 400)}." if spec.of else ""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise Unreadable(f"{quoted(value)} is not text or a number", hint)
    plain = normal(value)
    if spec.of is None:
        return fold(plain) if spec.ignore_case and isinstance(plain, str) else plain
    if (option := option_for(spec, plain)) is None:
        raise Unreadable(f"{quoted(value)} is not an option", hint)
    return option


def option_for(spec: FieldSpec, value: object) -> str | int | None:
    wanted = fold(str(value).strip())
    return next((option for option in spec.of or () if fold(str(option)) == wanted), None)


def read(kind: FieldType, value: object, zone: str | None, conventions: Conventions) -> Value:
    """Raises `Unreadable` or `Ambiguous` rather than guess, round or fill in."""
    if isinstance(value, str | bool) and is_normal(kind, value) and not conventions.zone:
        return value
    if isinstance(value, str):
        if kind == "text":
            return nfc(value)
        try:
            return _from_text(kind, _tidy(value), zone, conventions)
        except Unreadable:
            if kind != "time" or len(value) > MAX_SPELLING or not _SET_APART.search(value):
                raise
        return read_time(_tidy(_SET_APART.sub(r" (\1)", value)))
    if isinstance(value, Integral | float | Decimal) and not isinstance(value, bool):
        return _from_number(kind, value)
    if isinstance(value, date | time) and kind in ("date", "time", "datetime"):
        if kind == "datetime" and isinstance(value, datetime) and value.utcoffset() is not None:
            value = _in_utc(value)
        return _from_text(kind, value.isoformat(), zone, conventions)
    raise Unreadable()


def explain(kind: str, value: object, failure: Unreadable) -> InvalidInput:
    wanted, usual_hint = _WANTED[kind]
    hint = failure.hint or usual_hint
    if isinstance(failure, Ambiguous):
        message = f"{_cited(value)} is ambiguous: {failure.reason}."
        return InvalidInput("ambiguous-value", message, hint)
    reason = failure.reason and f": {failure.reason}"
    return InvalidInput(
        "unreadable-value", f"{_cited(value)} cannot be read as {wanted}{reason}.", hint
    )


def _cited(value: object) -> str:
    """A value for a message: short, and with no character that a terminal would obey."""
    if isinstance(value, str):
        return quoted(value, _SHOWN)
    if isinstance(value, int) and abs(value) >= 10**_SHOWN:
        return f"An integer of {value.bit_length()} bits"
    if value is None or isinstance(value, int | float | Decimal | date | time):
        return str(value)[:_SHOWN]
    return f"A value of type {type(value).__name__}"


def _from_text(kind: FieldType, text: str, zone: str | None, conventions: Conventions) -> Value:
    if kind == "number":
        return read_number(text, conventions.decimal)
    if kind == "date":
        return read_day(text, conventions.date_order).isoformat()
    if kind == "time":
        return read_time(text)
    if kind == "datetime":
        return read_instant(text, conventions.date_order, zone, conventions.zone)
    if text.lower() not in _BOOLEANS:
        raise Unreadable()
    return _BOOLEANS[text.lower()]


def _from_number(kind: FieldType, value: Integral | float | Decimal) -> Value:
    if isinstance(value, Integral) and int(value).bit_length() > 1024:
        raise Unreadable("it is too large")
    if isinstance(value, float):
        number = Decimal(repr(float(value)))
    else:
        number = value if isinstance(value, Decimal) else Decimal(int(value))
    if kind == "number":
        return exact(number)
    if kind == "boolean" and number.is_finite() and number in (0, 1):
        return number == 1
    if kind == "datetime":
        return read_instant(str(number), None, None)
    if kind == "text" and isinstance(value, Integral):
        return str(number)
    raise Unreadable()


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise Unreadable("it lies outside the years 1 to 9999") from None


def _tidy(text: str) -> str:
    """Undoes what word processors and web pages do to spaces, dashes and digits."""
    text = text.strip()
    if len(text) > MAX_SPELLING:
        raise Unreadable(f"it is longer than {MAX_SPELLING} characters")
    if "&" in text:
        text = html.unescape(text)
    if not text.isascii():
        text = nfc(text).translate(_PLAIN)
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    return " ".join(text.split())
