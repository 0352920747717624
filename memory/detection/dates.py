"""Reads dates and times of day. Patterns find them; dateutil interprets them.

Nothing here consults the clock, so a pair gets the same answer on any day.
"""

import re
from collections.abc import Callable
from datetime import datetime

from cowitness.memory.detection.values import Value, point

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY = rf"(?:{'|'.join(_WEEKDAYS)}|(?-i:Mon|Tues?|Wed|Thu(?:rs)?|Fri))"
CARDINALS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
)
ORDINALS = (
    *("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"),
    *("tenth", "eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth"),
    *("seventeenth", "eighteenth", "nineteenth", "twentieth"),
)
_DAYS = (*ORDINALS, *(f"twenty-{day}" for day in ORDINALS[:9]), "thirtieth", "thirty-first")
_DAY_WORD = "|".join(_DAYS)
_DAY = rf"(?:\d\d?(?:st|nd|rd|th)?|{_DAY_WORD})"
_YEAR = r"(?:1\d|2[01])\d\d"
_HOURS = CARDINALS[1:13]
# Hours east of UTC. An abbreviation that several zones or seasons share has several.
_ZONES: dict[str, tuple[float, ...]] = {
    "Z": (0,), "UTC": (0,), "GMT": (0,), "WET": (0,), "BST": (1,), "CET": (1,), "CEST": (2,),
    "EET": (2,), "EEST": (3,), "IST": (5.5, 1, 2), "SGT": (8,), "HKT": (8,), "JST": (9,),
    "KST": (9,), "AEST": (10,), "AEDT": (11,), "EST": (-5,), "EDT": (-4,), "ET": (-5, -4),
    "CST": (-6, 8), "CDT": (-5,), "CT": (-6, -5), "MST": (-7,), "MDT": (-6,), "PST": (-8,),
    "PDT": (-7,), "PT": (-8, -7),
}  # fmt: skip
_ZONE = (
    r"(?:(?: ?UTC| ?GMT|(?<=:\d\d:\d\d))(?P<east>[+-]\d\d?)(?::?(?P<east_minutes>\d\d))?"
    rf"| ?(?P<zone>(?-i:{'|'.join(_ZONES)})|utc))?"
)
_HALF = r" ?(?P<half>[ap]\.?m\b\.?|in the (?:morning|afternoon|evening))"
_END = r"(?![\w%]|[.,:]\d)"
_DAY_SECONDS = 24 * 60 * 60


def _date(*readings: dict[str, int]) -> Value | None:
    spans = tuple(point(**reading) for reading in readings if reading)
    return Value("date", spans) if spans else None


def _fields(text: str, day_first: bool = False) -> dict[str, int]:
    """The fields that `text` states: those that come out the same under two different defaults."""
    from dateutil.parser import parse

    try:
        x, y = (
            parse(text, dayfirst=day_first, default=datetime(*default))  # noqa: DTZ001
            for default in ((2000, 1, 1), (2004, 3, 2))
        )
    except (ValueError, OverflowError):
        return {}
    both = zip(("year", "month", "day"), x.timetuple(), y.timetuple(), strict=False)
    fields = {name: first for name, first, second in both if first == second}
    return fields | {"weekday": x.weekday()} if len(fields) == 3 else fields


def _weekday(name: str) -> dict[str, int]:
    return {"weekday": [day[:3] for day in _WEEKDAYS].index(name[:3].lower())}


def _written(match: re.Match[str]) -> Value | None:
    text = re.sub(
        rf"\b(?:{_DAY_WORD})\b", lambda day: str(_DAYS.index(day[0]) + 1), match["date"].lower()
    )
    fields = _fields(re.sub(r"\bthe\b|,", " ", text))
    return _date(_weekday(match["weekday"]) | fields if fields and match["weekday"] else fields)


def _numeric(match: re.Match[str]) -> Value | None:
    return _date(_fields(match[0], day_first=True), _fields(match[0]))


def _part_of_year(match: re.Match[str]) -> Value:
    if match["short"]:
        number, months = int(match["short"][1]), 3 if match["short"][0] in "qQ" else 6
    else:
        number = ORDINALS.index(match["ordinal"].lower()) + 1
        months = 3 if match["part"].lower() == "quarter" else 6
    reading = {"month": ((number - 1) * months + 1, number * months)}
    if match["year"]:
        reading["year"] = (int(match["year"]),) * 2
    return Value("date", (reading,))


def _decade(match: re.Match[str]) -> Value:
    first = int(match[0][:4])
    return Value("date", ({"year": (first, first + (9 if first % 100 else 99))},))


def _relative(match: re.Match[str]) -> Value:
    *offset, scale = match[0].lower().split()
    if offset:
        step = ("last", "this", "next").index(offset[0])
    else:
        step, scale = ("yesterday", "today", "tomorrow").index(scale), "day"
    return Value("date", ({f"relative {scale}": (step, step)},))


def _time(match: re.Match[str]) -> Value | None:
    parts = match.groupdict()
    written = parts["hour"].lower()
    named = {"noon": 12, "midday": 12, "midnight": 0} | {h: n for n, h in enumerate(_HOURS, 1)}
    hour = named[written] if written in named else int(written)
    minute, second = int(parts.get("minute") or 0), int(parts.get("second") or 0)
    if hour > 24 or minute > 59 or second > 60:
        return None
    hours = [hour]
    if half := (parts.get("half") or "").lower():
        hours = [hour % 12 + (0 if half[0] == "a" or "morning" in half else 12)]
    elif (written in _HOURS or re.fullmatch("[1-9]", written)) and not parts["zone"]:
        hours.append(hour + 12)
    clock = [(h * 3600 + minute * 60 + second) % _DAY_SECONDS for h in hours]
    wall = tuple(point(clock=s) for s in clock)
    if parts["east"]:
        minutes = int(parts["east"][0] + (parts["east_minutes"] or "0"))
        offsets: tuple[float, ...] = (int(parts["east"]) + minutes / 60,)
    elif parts["zone"]:
        offsets = _ZONES[parts["zone"].upper()]
    else:
        return Value("time", wall)
    utc = [(s - round(offset * 3600)) % _DAY_SECONDS for s in clock for offset in offsets]
    return Value("time", tuple(point(utc=s) for s in utc), plain=wall)


_READERS: tuple[tuple[str, Callable[[re.Match[str]], Value | None]], ...] = (
    (rf"{_YEAR}([-/])\d\d?\1\d\d?(?:T(?=\d)|{_END})", lambda m: _date(_fields(m[0].rstrip("Tt")))),
    (rf"(?:\d\d?([-/.])\d\d?\1{_YEAR}|\d\d?/\d\d?/\d\d){_END}", _numeric),
    (
        rf"(?:(?P<weekday>{_WEEKDAY}),? (?:the )?)?(?P<date>"
        rf"{_DAY}(?: of |[ -]){_MONTH}(?:\.?(?: ?, | |-){_YEAR})?"
        rf"|{_MONTH}\.? (?:the )?{_DAY}(?:(?: ?, | ){_YEAR})?"
        rf"|{_MONTH}(?:\.| ?,| of)? {_YEAR}"
        r"|january|february|april|june|july|september|october|november|december"
        rf"|(?-i:March|August|(?<=\w )May)){_END}",
        _written,
    ),
    (rf"({_WEEKDAY})s?\b", lambda m: _date(_weekday(m[1]))),
    (
        r"(?:(?P<short>Q[1-4]|H[12])|(?P<ordinal>first|second|third|fourth)[ -]"
        rf"(?P<part>quarter|half(?= of (?:the year|\d))))(?: (?:of |FY ?)?(?P<year>{_YEAR}))?\b",
        _part_of_year,
    ),
    (r"(?:1\d|20)\d0'?s\b", _decade),
    (r"FY ?(?:20)?(\d\d)\b", lambda m: _date({"year": 2000 + int(m[1])})),
    (r"(?:yesterday|today|tomorrow|(?:last|this|next) (?:week|month|quarter|year))\b", _relative),
    (
        rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?(?:{_HALF})?{_ZONE}{_END}",
        _time,
    ),
    (
        rf"(?P<hour>\d\d?|{'|'.join(_HOURS)})(?:\.(?P<minute>\d\d))?"
        rf"(?:(?: o'clock)?{_HALF}| o'clock){_ZONE}{_END}",
        _time,
    ),
    (rf"(?:12 )?(?P<hour>noon|midday|midnight){_ZONE}{_END}", _time),
)
# ASCII, because Unicode case folding would match letters that the tables above do not hold.
_PATTERNS = [(re.compile(pattern, re.IGNORECASE | re.ASCII), read) for pattern, read in _READERS]


def read_date(text: str, start: int) -> tuple[Value, int] | None:
    """The date or time of day that begins at `start`, and where it ends."""
    for pattern, read in _PATTERNS:
        if (match := pattern.match(text, start)) and (value := read(match)):
            return value, match.end()
    return None
