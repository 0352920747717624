"""Finds the one clock time in a text, and sorts what stands beside it into zone and date."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from cowitness.ledger.claims.normalising.conventions import Ambiguous, DateOrder, Unreadable
from cowitness.ledger.claims.normalising.dates import could_be_date, read_date
from cowitness.ledger.claims.normalising.zones import ABBREVIATIONS, to_utc

_FLAGS = re.IGNORECASE | re.ASCII
_START = r"(?:(?<=\d)[T_]|\bT|(?<![\d:]))"
_HOUR, _MINUTE = r"(?P<hour>\d{1,2})", r"(?P<minute>\d\d)"
_SECOND = r"(?P<second>\d\d)(?:[.,](?P<fraction>\d+)(?![/\d]|\.\d))?"
_HALF = r"(?P<half>[ap]\.? ?m\.?|noon|midnight|[ap](?=(?-i:[^a-z]|$)))"
# A month's name may follow "pm" without a space, but must not be taken for "a" or "am" itself.
_END = rf"(?![\d:])(?: ?(?!apr|aug|ast|adt|a[cewk][sd]t|p[sdk]?t|america|at\b|pacific){_HALF})?"
_UNIT = r"(?: ?(?:hours|hrs|h|uhr|o'clock)\b)?"
_CLOCKS = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        rf"(?:(?<=\d{{8}})|^)T(?P<hour>\d\d){_MINUTE}(?:{_SECOND})?(?![\d:])",  # 20260304T1530
        rf"(?:(?<=/\d{{4}}):|{_START}){_HOUR}:{_MINUTE}(?::{_SECOND})?{_END}{_UNIT}",  # 15:30
        rf"(?<![\d:.]){_HOUR} ?h ?{_MINUTE}?(?![\w:])",  # 15h30
        rf"(?<![\d:.]){_HOUR}(?:\.{_MINUTE})? ?(?:{_HALF}|uhr)(?![a-z])",  # 3pm, 3.30 pm
        rf"^(?!0\.){_HOUR}\.{_MINUTE}$",  # 15.30, but 0.25 may be a fraction of a day
        rf"(?<=\d{{4}} ){_HOUR}\.{_MINUTE}(?:\.(?P<second>\d\d))?$",  # 4.3.2026 15.30.10
        r"\b(?P<half>noon|midnight)\b",
    )
]
_OFFSET = re.compile(  # "-1:00" is one only after UTC or GMT, since 11:30-1:00 is a span
    r" ?\(?(?P<base>UTC|GMT)? ?(?P<sign>[+-])(?P<hours>\d\d|(?(base)\d|(?<=\+)\d))"
    r"(?::?(?P<minutes>[0-5]\d))?\)?(?![\d:/.-])",
    _FLAGS,
)
_REGIONS = "Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US"
_IANA = rf"(?:{_REGIONS})(?:/[\w+-]+)+"
_ZONE = re.compile(rf"[(\[]?\b({_IANA}|{'|'.join(ABBREVIATIONS)})\b[)\]]?", _FLAGS)
_REMARK = re.compile(r"\([^\d()]*\)|\[[^\d\[\]]*\]|\*+$")
# A remark such as "(estimated)" leaves the time as it is. One with these words may not.
_ALTERING = re.compile(
    r"\b(?:[ap]\.?m|morning|afternoon|evening|night|no|not|never|before|after|or)\b", _FLAGS
)
_MAX_FRACTION = 9
# Seconds since 1970 have ten digits from 2001 to 2103. A finer unit adds three, six or nine.
_UNIX_TIME = re.compile(r"((?:[1-3]\d|4[01])\d{8})((?:\d{3}){0,3})(?:\.(\d+))?", re.ASCII)
_DATE_AND_HOUR = re.compile(r"20\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])")
_IN_A_HEADER = re.compile(
    rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?:(?i:(?P<base>UTC|GMT))(?![a-z])|(?P<named>{_IANA}"
    # Other abbreviations are also words, so they count only in capitals, and at the end.
    rf"|(?:{'|'.join(name for name in ABBREVIATIONS if len(name) > 2)})(?=\W*$)))"
    r"|(?<=[(\[])(?:(?P<short>[ECMP]T|Z)|(?=[+-]\d\d:?\d\d))(?=[^A-Za-z]*$)"
)
_US_ZONE_IN_WORDS = re.compile(r"[(\[](Eastern|Central|Mountain|Pacific)(?: Time)?[)\]]", _FLAGS)
_US_ZONES = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
}


@dataclass(frozen=True, slots=True)
class _Written:
    since_midnight: timedelta  # a whole day for 24:00
    fraction: str  # with its point, or empty
    offset: timedelta | None
    zone: str | None
    rest: str
    has_remark: bool


def read_time(text: str) -> str:
    written = _take_apart(text)
    if written is None:
        raise Unreadable("it holds no time of day")
    if text.startswith("-") or not could_be_date(written.rest):
        raise Unreadable("what stands beside the time is not a date or a zone")
    minutes, second = divmod(written.since_midnight.seconds, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}{written.fraction}"


def read_day(text: str, order: DateOrder | None) -> date:
    """The date as written, whatever time or zone stands beside it."""
    written = _take_apart(text)
    return read_date(written.rest if written else text, order)


@lru_cache(maxsize=64)
def zone_in(header: str) -> str | None:
    """The zone or the offset in a column's name, such as "Created (UTC)" or "time_utc"."""
    header = _US_ZONE_IN_WORDS.sub(lambda name: f"({name[1][0].upper()}T)", header)
    header = header.replace("\u2212", "-")
    if not (found := _IN_A_HEADER.search(header)):
        return None
    shift = re.match(r" ?[+-] ?[\d:.]+", header[found.end() :])
    named = found["named"] or _US_ZONES.get(found["short"])
    return named or "UTC" + (shift[0].replace(" ", "") if shift else "")


def read_instant(
    text: str, order: DateOrder | None, zone: str | None, header: str | None = None
) -> str:
    """`zone` is for a time that names none. `header` is the zone that its column names."""
    if _DATE_AND_HOUR.fullmatch(text):
        raise Ambiguous("it could be a date with an hour, or seconds since 1970")
    if unix := _UNIX_TIME.fullmatch(text):
        moment = datetime.fromtimestamp(int(unix[1]), UTC)
        text, header = f"{moment:%Y-%m-%dT%H:%M:%S}.{unix[2]}{unix[3] or 0}Z", None
    written = _take_apart(text)
    if written is None and text.isdecimal():
        raise Unreadable("it is no time from 2001 to 2103 in seconds or milliseconds since 1970")
    if written is None:
        raise Unreadable("it holds no time of day")
    if not written.rest.strip():
        raise Unreadable("it holds no date")
    day = read_date(written.rest, order)
    if written.has_remark and written.offset is None and written.zone is None:
        raise Ambiguous("its remark may name a zone, as in (Tokyo time)")
    try:
        wall = datetime.combine(day, time()) + written.since_midnight
        own, named = (written.offset, written.zone), header and _offset_or_name(header)
        stated = [each for each in (own, named) if each and each != (None, None)]
        instant, *others = {to_utc(wall, *each, zone) for each in stated or [own]}
    except OverflowError:
        raise Unreadable("it lies outside the years 1 to 9999") from None
    if others:
        raise Ambiguous(f"its column is in {header}", "Correct the time, or the column's name.")
    return f"{instant.replace(tzinfo=None).isoformat()}{written.fraction}Z"


def _offset_or_name(zone: str) -> tuple[timedelta | None, str | None]:
    shift = _OFFSET.fullmatch(zone)
    return (_offset(shift), None) if shift else (None, zone)


def _take_apart(text: str) -> _Written | None:
    clock = next(filter(None, (pattern.search(text) for pattern in _CLOCKS)), None)
    if clock is None:
        return None
    parts = clock.groupdict()
    since_midnight = _since_midnight(parts)
    fraction = (parts.get("fraction") or "").rstrip("0")
    if len(fraction) > _MAX_FRACTION:
        raise Unreadable("it is finer than a nanosecond")
    if fraction and since_midnight.days:
        raise Unreadable("there is no such time of day")

    before, after = text[: clock.start()], text[clock.end() :]
    offset = None
    if shift := _OFFSET.match(after):
        offset, after = _offset(shift), after[shift.end() :]
        machine_written = parts.get("second") or clock[0][0] in "Tt"
        if shift[0].lstrip()[0] == "-" and -offset > since_midnight and not machine_written:
            raise Ambiguous(  # as in 09:00-11:00
                "it could be a span of time or a time with an offset",
                "Write one time, with its seconds.",
            )
    rest = f"{before} {after}"
    zone = _ZONE.search(rest)
    if zone:
        rest = f"{rest[: zone.start()]} {rest[zone.end() :]}"
    rest, remarks = _REMARK.subn(_drop_remark, rest.strip())
    fraction = fraction and f".{fraction}"
    return _Written(since_midnight, fraction, offset, zone and zone[1], rest, remarks > 0)


def _since_midnight(parts: dict[str, str | None]) -> timedelta:
    hour = int(parts.get("hour") or 12)
    minute, second = int(parts.get("minute") or 0), int(parts.get("second") or 0)
    half = (parts.get("half") or "").lower()
    if half in ("noon", "midnight"):
        exists = (hour, minute, second) == (12, 0, 0)
        hour = 12 if half == "noon" else 0
    elif half.startswith("a"):
        exists, hour = hour <= 12, hour % 12
    elif half:
        exists, hour = 0 < hour < 24, hour % 12 + 12
    else:
        exists = hour < 24 or (hour, minute, second) == (24, 0, 0)
    if not exists or minute > 59 or second > 59:
        raise Unreadable("there is no such time of day")
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _offset(shift: re.Match[str]) -> timedelta:
    size = timedelta(hours=int(shift["hours"]), minutes=int(shift["minutes"] or 0))
    if size > timedelta(hours=14):
        raise Unreadable("what follows the time is not an offset from UTC")
    return -size if shift["sign"] == "-" else size


def _drop_remark(remark: re.Match[str]) -> str:
    return remark[0] if _ALTERING.search(remark[0]) else " "
