"""A length of time, as a policy writes it: a number and one unit."""

import re
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator

from cowitness.consensus.format import limits

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)")


def seconds_in(duration: str) -> Fraction:
    """Raises ValueError, with the way to write it."""
    match = _DURATION.fullmatch(duration)
    if match is None:
        raise ValueError('takes a number and one unit (ms, s, m, h or d), such as "90s" or "15m"')
    seconds = Fraction(match[1]) * _MILLISECONDS[match[2]] / 1000
    if seconds > limits.TIMEOUT_SECONDS:
        raise ValueError("may be ten years at most")
    return seconds


def microseconds_in(duration: str) -> int:
    return int(seconds_in(duration) * 10**6)


def spelled(duration: object) -> str:
    if isinstance(duration, timedelta):
        return f"{duration.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    return str(duration).replace(" ", "")


def in_words(microseconds: int) -> str:
    """Roughly, for a message."""
    unit = next((unit for unit in "dhm" if microseconds >= 2000 * _MILLISECONDS[unit]), "s")
    return f"{round(microseconds / (1000 * _MILLISECONDS[unit]), 1):g}{unit}"


def _positive(duration: object) -> str:
    if not microseconds_in(text := spelled(duration)):
        raise ValueError("must be longer than no time at all")
    return text


Duration = Annotated[str, BeforeValidator(_positive)]


def _seconds(duration: object) -> float:
    is_number = isinstance(duration, int | float | Decimal) and not isinstance(duration, bool)
    return float(seconds_in(_positive(f"{duration}s" if is_number else duration)))


Seconds = Annotated[float, BeforeValidator(_seconds)]
"""For `cowitness.toml`: a duration, or a plain number of seconds."""
