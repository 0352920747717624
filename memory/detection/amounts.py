"""Reads numbers with their units, currencies, rates and bounds. Pint converts the units."""

import re
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any

from cowitness.memory.detection.dates import CARDINALS, ORDINALS
from cowitness.memory.detection.values import Number, Reading, Value, point

_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS = {word: n for n, word in enumerate(CARDINALS)} | {w: 10 * n for n, w in enumerate(_TENS, 2)}
_SCALES = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9,
    "trillion": 10**12,
}  # fmt: skip
_SUFFIXES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_CURRENCIES = {
    spelling: names.split()[0]
    for names in (
        "usd $ us$ dollar dollars", "eur € euro euros", "gbp £", "jpy ¥ yen", "inr ₹ rupees",
        "chf francs", "cad", "aud", "cny yuan", "sek", "nok", "dkk", "pln", "brl",
    )
    for spelling in names.split()
}  # fmt: skip

# Pint knows thousands of names, "in", "at" and "a" among them. These are the ones looked for in
# prose, each with what it may mean.
_UNITS: dict[str, tuple[str, ...]] = {
    spelling: (names.split()[0],)
    for names in (
        "nanosecond ns", "microsecond μs", "millisecond ms", "second s sec secs",
        "minute min mins", "hour h hr hrs", "day d", "week wk wks", "fortnight", "month mo",
        "year yr yrs", "decade", "millimeter mm millimetre", "centimeter cm centimetre",
        "meter metre", "kilometer km kilometre", "inch inches", "foot ft feet", "yard", "mile mi",
        "milligram mg", "gram g", "kilogram kg kilo", "tonne", "ounce oz", "lb lbs",
        "milliliter ml millilitre", "liter l litre", "gallon", "hectare", "acre", "byte",
        "watt w", "kilowatt kw", "megawatt mw", "kilowatt_hour kwh", "megawatt_hour mwh",
        "volt v", "ampere amp", "hertz hz", "kilohertz khz", "megahertz mhz", "gigahertz ghz",
        "bar", "psi", "kilopascal kpa", "mph", "kph km/h", "kbit/s kbps", "Mbit/s mbps",
        "Gbit/s gbps", "degC °c celsius c", "degF °f fahrenheit f", "percent % pct",
        "kibibyte kib", "mebibyte mib", "gibibyte gib", "tebibyte tib",
    )
    for spelling in map(str.lower, names.split())
} | {
    spelling: (f"{prefix}byte", f"{prefix[:2]}bibyte")
    for prefix in ("kilo", "mega", "giga", "tera", "peta")
    for spelling in (f"{prefix}byte", f"{prefix[0]}b")
} | {"m": ("meter", "minute"), "ton": ("tonne", "ton"), "per cent": ("percent",)}  # fmt: skip
# Otherwise case is ignored, as people write "5 gb".
_CASED = {"Kb": "kilobit", "Mb": "megabit", "Gb": "gigabit", "mW": "milliwatt"}
_INEXACT = {
    "month", "year", "inch", "foot", "yard", "mile", "ounce", "lb", "ton", "gallon", "acre",
    "psi", "mph",
}  # fmt: skip
_PERIODS = {
    "hourly": (1, "hour"), "daily": (1, "day"), "nightly": (1, "day"), "night": (1, "day"),
    "weekly": (1, "week"), "fortnightly": (2, "week"), "monthly": (1, "month"),
    "quarterly": (3, "month"), "quarter": (3, "month"), "yearly": (1, "year"),
    "annual": (1, "year"), "annually": (1, "year"),
    **{unit: (1, unit) for unit in ("second", "minute", "hour", "day", "week", "month", "year")},
}  # fmt: skip


def _any(words: Iterable[str]) -> str:
    return "|".join(re.escape(word) for word in sorted(words, key=len, reverse=True))


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


_DECIMAL_COMMA = r",(?=\d\d?(?![\d,]))"
_DIGITS = rf"(?:\d{{1,3}}(?:,\d{{3}}){{1,6}}|\d{{1,18}})(?:(?:\.|{_DECIMAL_COMMA})\d{{1,18}})?"
_BELOW_100 = rf"(?:(?:{_any(_TENS)})(?:[ -](?:{_any(CARDINALS[1:10])}))?|{_any(CARDINALS)})\b"
_SCALE = rf"(?:{_any(_SCALES)})\b"
_NUMBER = (
    rf"(?:-?{_DIGITS}|{_BELOW_100}|(?:half )?an?(?= {_SCALE}))"
    rf"(?: {_SCALE}(?: (?:and )?{_BELOW_100})?){{0,4}}(?: and a half)?"
)
_TIME_UNIT = r"(?:second|sec|s|minute|min|hour|hr|h|day|week|month|mo|year|yr)\b"
_AMOUNT = _compile(
    r"(?:(?P<every>every|once every)"
    r" |(?P<about>about|around|approximately|approx\.?|roughly|nearly|almost|~) ?"
    r"|(?P<floor>at least|no (?:less|fewer) than) |(?P<ceiling>at most|up to|no more than) "
    r"|(?P<above>more than|greater than|over|above|>) ?"
    r"|(?P<below>less than|fewer than|under|below|<) ?|(?P<between>between) )?"
    rf"(?:(?P<currency>{_any(_CURRENCIES)}) ?)?"
    rf"(?P<number>{_NUMBER}"
    r"|(?:half )?an?(?= (?:minute|hour|day|week|fortnight|month|year|decade)\b))"
    rf"(?:(?(between) and |-)[$€£]?(?P<upper>{_DIGITS}))?"
    rf"(?P<suffix>(?:k|bn|mn|(?-i:M|B)|(?(currency)[mb]|k))\b)?"
    rf"(?:(?: degrees?)?[ -]?(?:(?P<unit>{_any([*_UNITS, 'pound'])})s?"
    rf"|(?P<trailing>{_any(_CURRENCIES)})))?"
    rf"(?:(?: per | an? | each |/)(?P<per>{_TIME_UNIT}))?"
    r"(?:(?!\w|[.,:]\d)|(?<=[hm])(?=\d\d?(?:m|min|s)\b))"
)
_RATE = _compile(rf"(?: [a-z]+){{1,2}}?(?P<rate>(?: per | an? |/)(?P<per>{_TIME_UNIT}))")
_NEXT_PART = _compile(r"(?: and | )?(?=\d|[a-z]+ (?:minute|second|hour|day|month))")
_PERIOD = _compile(
    rf"(?:(?:every|each|once an?|once per) (?P<noun>{_any(_PERIODS)})"
    rf"|(?P<adverb>{_any(p for p in _PERIODS if p.endswith(('ly', 'al')))}))\b"
)
_VERSION = _compile(
    r"(?:(?:v|version )(\d{1,9}(?:\.\d{1,9}){0,3})|(\d{1,9}(?:\.\d{1,9}){2}))(?![\w-]|\.\d)"
)
_ORDINAL = _compile(rf"(?:(\d{{1,9}})(?:st|nd|rd|th)|(?<!per )({_any(ORDINALS)}))\b(?!-)")
_TIMES = _compile(r"(?:(twice)|(\d{1,9})x)\b")


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@cache
def _conversion(unit: str) -> tuple[str, Fraction, Fraction]:
    """The base unit, and the factor and offset that lead to it."""
    if unit == "percent":  # which Pint would take for a bare number
        return unit, Fraction(1), Fraction(0)
    zero, one = (_registry().Quantity(n, unit).to_base_units() for n in (0, 1))
    offset = Fraction(zero.magnitude)
    return str(one.units), Fraction(one.magnitude) - offset, offset


def _number(text: str) -> Fraction:
    total, group = Fraction(0), Fraction(0)
    text = re.sub(_DECIMAL_COMMA, ".", text.lower()).replace("and a half", "0.5").replace(",", "")
    for word in re.findall(r"-?[\d.]+|half an?|[a-z]+", text):
        if word in _SCALES:
            group *= _SCALES[word]
            if _SCALES[word] >= 1000:
                total, group = total + group, Fraction(0)
        elif word.startswith("half"):
            group += Fraction(1, 2)
        elif word != "and":
            group += Fraction(1 if word in ("a", "an") else _WORDS.get(word, word))
    return total + group


def _scales(match: re.Match[str]) -> list[tuple[str, Fraction, Fraction]]:
    unit = (match["unit"] or "").lower()
    if currency := match["currency"] or match["trailing"]:
        return [(_CURRENCIES[currency.lower()], Fraction(1), Fraction(0))]
    if unit == "pound":
        return [("gbp", Fraction(1), Fraction(0)), _conversion("lb")]
    if not unit:
        return [("count", Fraction(1), Fraction(0))]
    if match["unit"] in _CASED:
        return [_conversion(_CASED[match["unit"]])]
    scales = [_conversion(name) for name in _UNITS[unit]]
    if unit == "m":
        scales.append(("count", Fraction(10**6), Fraction(0)))
    return scales


def _amount(match: re.Match[str], per: str | None) -> Value:
    multiple = _SUFFIXES.get((match["suffix"] or "").lower(), 1)
    number = _number(match["number"]) * multiple
    upper = _number(match["upper"]) * multiple if match["upper"] else number

    def reading(scale: str, factor: Fraction, offset: Fraction) -> Reading:
        low: Number = min(number, upper) * factor + offset
        high: Number = max(number, upper) * factor + offset
        step = factor / 10**6  # keeps a strict bound clear of the figure itself
        if match["above"]:
            low, high = low + step, float("inf")
        elif match["below"]:
            low, high = float("-inf"), high - step
        return {f"every {scale}" if match["every"] else scale: (low, high)}

    scales = _scales(match)
    readings = tuple(reading(*scale) for scale in scales)
    units = list(_UNITS.get((match["unit"] or "").lower(), ())[:1])
    plain: tuple[Reading, ...] = ()
    if scales[0][0] in _CURRENCIES:
        # No exchange rate is known, so $50 and €46 may agree. $50 and €50 do not.
        code = list(_CURRENCIES).index(scales[0][0])
        readings = ({**readings[0], f"currency of {number}": (code, code)}, *readings[1:])
    if per:
        units += _UNITS[per.lower()]
        seconds = _conversion(units[-1])[1]
        plain = readings
        readings = tuple(reading(f"{s}/s", factor / seconds, zero) for s, factor, zero in scales)
    return Value(
        "period" if match["every"] else "amount",
        readings,
        plain,
        unit="/".join(units),
        slack=0.1 if match["about"] else 0,
        rounding=0.02 if _INEXACT.intersection(units) else 0.002 if "degF" in units else 1e-9,
        limit="floor" if match["floor"] else "ceiling" if match["ceiling"] else "",
    )


def _with_smaller_part(value: Value, text: str, end: int) -> tuple[Value, int]:
    """Adds the minutes of "1 hour 30 minutes"."""
    gap = _NEXT_PART.match(text, end)
    duration = next((reading["second"] for reading in value.readings if "second" in reading), None)
    if gap and duration and (match := _AMOUNT.match(text, gap.end())):
        low, high = duration
        for part in _amount(match, match["per"]).readings:
            if "second" in part and (extra := part["second"][1]) < low:
                total = {"second": (low + extra, high + extra)}
                return replace(value, readings=(total,), unit="mixed"), match.end()
    return value, end


def rate_of(text: str, end: int) -> range:
    """Where "per second" stands in "100 requests per second", given the end of the number."""
    match = _RATE.match(text, end)
    return range(*match.span("rate")) if match else range(0)


def read_amount(text: str, start: int) -> tuple[Value, int] | None:
    """The amount, frequency or version that begins at `start`, and where it ends."""
    if match := _VERSION.match(text, start):
        parts = {f"v{i}": int(n) for i, n in enumerate((match[1] or match[2]).split("."))}
        return Value("version", (point(**parts),)), match.end()
    if match := _PERIOD.match(text, start):
        count, unit = _PERIODS[(match["noun"] or match["adverb"]).lower()]
        readings = (point(**{"every second": count * _conversion(unit)[1]}),)
        rounding = 0.02 if unit in _INEXACT else 1e-9
        return Value("period", readings, unit=unit, rounding=rounding), match.end()
    if match := _ORDINAL.match(text, start):
        place = int(match[1]) if match[1] else ORDINALS.index(match[2].lower()) + 1
        return Value("amount", (point(place=place), point(day=place))), match.end()
    if match := _TIMES.match(text, start):
        return Value("amount", (point(count=2 if match[1] else int(match[2])),)), match.end()
    if not (match := _AMOUNT.match(text, start)):
        return None
    # In "100 requests per second" the noun stands between the number and its rate.
    rate = None if match["per"] or match["unit"] else _RATE.match(text, match.end())
    value = _amount(match, rate["per"] if rate else match["per"])
    return _with_smaller_part(value, text, match.end())
