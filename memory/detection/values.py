"""A date, time or amount, apart from its spelling, and how two of them compare."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import zip_longest
from typing import Literal

Number = int | float | Fraction
# One way to understand a spelling: the range it allows on each scale that it speaks of.
# "Q1 2026" is {"year": (2026, 2026), "month": (1, 3)}.
Reading = Mapping[str, tuple[Number, Number]]
Kind = Literal["date", "time", "period", "amount", "version"]


@dataclass(frozen=True, slots=True)
class Value:
    kind: Kind
    readings: tuple[Reading, ...]
    """More than one where the spelling is ambiguous, as in 03/04/2026 or 1 GB."""
    plain: tuple[Reading, ...] = ()
    """Without the time zone or the "per month", for comparing with a value that states none."""
    unit: str = ""
    slack: float = 0
    """The relative error that "about" allows."""
    rounding: float = 0
    """The relative error allowed against another unit: 5 miles is 8 km."""
    limit: Literal["", "floor", "ceiling"] = ""
    """Set by "at least" and "at most"."""


def point(**numbers: Number) -> Reading:
    """The reading that allows just one number on each scale."""
    return {scale: (number, number) for scale, number in numbers.items()}


def agree(a: Value, b: Value) -> bool | None:
    """Whether any reading of `a` fits any of `b`, or None if they measure different things."""
    slack = max(a.slack, b.slack)
    if a.unit != b.unit:
        slack = max(slack, a.rounding, b.rounding)
    # Two statements of one limit must name the same figure, though their ranges overlap.
    limits = (a.limit, b.limit) if a.limit != b.limit else ("", "")
    for ours, theirs in ((a.readings, b.readings), (a.plain, b.readings), (a.readings, b.plain)):
        fits = [
            all(
                _overlap(_widen(x[scale], limits[0]), _widen(y[scale], limits[1]), slack)
                for scale in scales
            )
            for x in ours
            for y in theirs
            if (scales := x.keys() & y.keys())
        ]
        if fits:
            return any(fits)
    return None


def interchangeable(a: Value, b: Value) -> bool:
    """Whether they agree and are equally precise: 14:00 and 2pm, but not May and 3 May."""
    shapes = [
        (v.slack, v.limit, {scale: low == high for scale, (low, high) in v.readings[0].items()})
        for v in (a, b)
    ]
    exact = a.readings == b.readings or all(shapes[0][2].values())
    return exact and shapes[0] == shapes[1] and agree(a, b) is True


def identical(a: Value, b: Value) -> bool:
    """Whether they are one value, with no range, rounding or second reading to help.

    A time or a size is taken in its usual reading. A date such as 03/04/2026 has none.
    """
    usual = slice(None if "date" in (a.kind, b.kind) else 1)
    converted = a.unit != b.unit  # by Pint, in floating point

    def equal(x: Reading, y: Reading) -> bool:
        ends = (pair for scale in x for pair in zip(x[scale], y[scale], strict=True))
        return x.keys() == y.keys() and all(
            ours == theirs or (converted and math.isclose(ours, theirs, rel_tol=1e-12))
            for ours, theirs in ends
        )

    pairs = zip_longest(a.readings[usual], b.readings[usual])
    return (a.slack, a.limit) == (b.slack, b.limit) and all(
        equal(x or a.readings[0], y or b.readings[0]) for x, y in pairs
    )


def _widen(span: tuple[Number, Number], limit: str) -> tuple[Number, Number]:
    return -math.inf if limit == "ceiling" else span[0], math.inf if limit == "floor" else span[1]


def _overlap(x: tuple[Number, Number], y: tuple[Number, Number], slack: float) -> bool:
    start, end = max(x[0], y[0]), min(x[1], y[1])
    return start <= end or start - end <= slack * max(abs(float(start)), abs(float(end)))
