"""Numbers with either decimal mark and any usual grouping, read exactly or not at all."""

import re
from decimal import Decimal

from cowitness.ledger.claims.normalising.conventions import Ambiguous, DecimalMark, Unreadable
from cowitness.signing.canonical import SAFE_INTEGER, is_exact


def _pattern(decimal: str, other: str) -> re.Pattern[str]:
    threes = rf"[1-9][0-9]{{0,2}}(?P<gap>[{other} '_])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    lakhs = rf"[1-9][0-9]?(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}}"
    return re.compile(
        rf"(?P<whole>[0-9]*|{threes}|{lakhs})(?:[{decimal}](?P<fraction>[0-9]*))?"
        r"(?P<exponent>[eE][+-]?[0-9]{1,4})?"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# A minus before or, as accounting systems write it, after; or brackets around.
_NEGATIVE = re.compile(r"- ?(.+)|(.+?) ?-|\( ?(.+?) ?\)")


def read_number(text: str, decimal: DecimalMark | None) -> int | float:
    if text.endswith("%") and any(_reading(text[:-1].strip(), mark) is not None for mark in ".,"):
        raise Ambiguous(
            "it could mean that number or a hundredth of it", "Write it without the % sign."
        )
    readings = [n for mark in decimal or ".," if (n := _reading(text, mark)) is not None]
    if not readings:
        raise Unreadable(f"the decimal mark is set to '{decimal}'" if decimal else "")
    if readings[0] != readings[-1]:
        low, high = sorted(readings, key=abs)
        raise Ambiguous(
            f"it could be {low} or {high}",
            "Pass it as a JSON number, not as text.",
            setting="decimal",
        )
    return exact(readings[0])


def exact(number: Decimal) -> int | float:
    """The JSON number that canonical JSON prints with these very digits."""
    if not number.is_finite():
        raise Unreadable("JSON has no such number")
    if not is_exact(number):
        raise Unreadable(
            "JSON cannot carry it without rounding",
            "Give the field the type text, or write at most 15 significant digits.",
        )
    double = float(number)
    return int(double) if double.is_integer() and abs(double) <= SAFE_INTEGER else double


def _reading(text: str, mark: str) -> Decimal | None:
    negative = _NEGATIVE.fullmatch(text)
    unsigned = negative[negative.lastindex or 0] if negative else text.removeprefix("+")
    match = _PATTERNS[mark].fullmatch(unsigned)
    if not match or not (match["whole"] or match["fraction"]):
        return None
    whole = re.sub("[^0-9]", "", match["whole"])
    sign = "-" if negative else ""
    return Decimal(f"{sign}{whole or 0}.{match['fraction'] or ''}{match['exponent'] or ''}")
