"""Finds the spellings of an id that a database or a service would take for one thing."""

import re
from contextlib import suppress
from decimal import Decimal

from cowitness.common.text import fold

_PADDING = re.compile(
    r"""
    ^(?:\s|\./+|0(?=.))++       # before the value
    | (?<=/)\./+                # within a path
    | (?<![\d.])0+(?=\d)        # before a number in it, as in A-017 but not 1.05
    """,
    re.VERBOSE,
)
_BOOLEANS = {"false": "0", "true": "1"}
_DIGITS = 100


def loosely(text: str) -> str:
    """The same for texts that differ only by case, outer spaces, Unicode form, zeros or `./`.

    So it is for every way to write a whole number, since SQLite finds the row 17 by "+17" and
    "1.7e1", and PostgreSQL by "1_7" and "0x11". Fractions are left alone: 1.1 is not version 1.10.
    """
    text = fold(text).strip()
    unpadded = _PADDING.sub("", text)
    return _whole_number(text) or _whole_number(unpadded) or _BOOLEANS.get(unpadded, unpadded)


def _whole_number(text: str) -> str | None:
    """Its digits, if it is one, or becomes one when it is read as a double."""
    with suppress(ValueError):
        return str(int(text, 0))
    with suppress(ValueError, ArithmeticError):
        for number in (Decimal(text), Decimal(float(text))):
            if number.adjusted() < _DIGITS and number == number.to_integral_value():
                return str(int(number))
    return None
