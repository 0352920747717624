"""Converts a wall-clock time to UTC, given an offset, a zone's name or the policy's zone."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cowitness.common.errors import InvalidInput
from cowitness.ledger.claims.normalising.conventions import Ambiguous, Unreadable

_HOURS_AHEAD = {
    "Z": 0,
    "UT": 0,
    "UTC": 0,
    "GMT": 0,
    "EST": -5,
    "EDT": -4,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "WAT": 1,
    "SAST": 2,
    "EAT": 3,
    "PKT": 5,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AWST": 8,
    "ACST": 9.5,
    "ACDT": 10.5,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
# These stand for several offsets, so only the policy's zone can give them a meaning.
_UNCLEAR = ("CST", "CDT", "IST", "IDT", "BST", "AST", "ADT", "NST", "NDT", "GST", "SST")
ABBREVIATIONS = (*_HOURS_AHEAD, *_UNCLEAR, "ET", "CT", "MT", "PT")

_WRITE_OFFSET = "Write the offset, as in 2026-03-04T15:30:00+01:00."


def _find_zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def load_zone(name: str) -> tzinfo:
    zone = UTC if name == "UTC" else _find_zone(name)
    if zone is None:
        raise InvalidInput(
            "unknown-zone",
            f"There is no time zone named {name!r}.",
            "Use an IANA name, such as Europe/Paris.",
        )
    return zone


def to_utc(
    wall: datetime, offset: timedelta | None, written: str | None, default: str | None
) -> datetime:
    """`offset` and `written` stood beside the time; `default` is the policy's zone."""
    if offset is not None:
        return wall.replace(tzinfo=timezone(offset)).astimezone(UTC)
    if written is None:
        if default is None:
            raise Ambiguous("it names no offset or time zone", _WRITE_OFFSET, setting="zone")
        return _in_zone(wall, load_zone(default))
    if "/" in written:
        zone = _find_zone(written)
        if zone is None:
            raise Unreadable(f"there is no time zone named {written}")
        return _in_zone(wall, zone)

    abbreviation = written.upper()
    for local in _readings(wall, load_zone(default)) if default else ():
        if local.tzname() == abbreviation:
            return local.astimezone(UTC)
    if abbreviation not in _HOURS_AHEAD:
        raise Ambiguous(f"{abbreviation} stands for several offsets", _WRITE_OFFSET, setting="zone")
    return to_utc(wall, timedelta(hours=_HOURS_AHEAD[abbreviation]), None, None)


def _in_zone(wall: datetime, zone: tzinfo) -> datetime:
    instants = {local.astimezone(UTC) for local in _readings(wall, zone)}
    if len(instants) != 1:
        clocks = "show that time twice" if instants else "skip that time"
        raise Ambiguous(f"the clocks of {zone} {clocks}", _WRITE_OFFSET)
    return instants.pop()


def _readings(wall: datetime, zone: tzinfo) -> list[datetime]:
    """The moments at which the zone's clocks show this time: none in a gap, two in a fold."""
    both = (wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    return [t for t in both if t.astimezone(UTC).astimezone(zone).replace(tzinfo=None) == wall]
