"""Reads another system's list of what it ran."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from cowitness.common.errors import InvalidInput
from cowitness.common.text import listing, quoted
from cowitness.ledger.claims.normalising.conventions import Ambiguous, Unreadable
from cowitness.ledger.claims.normalising.times import read_instant
from cowitness.ledger.claims.normalising.zones import load_zone
from cowitness.ledger.importing.cells import BrokenCell, Row, as_text, at, column_key, plain
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.tables import File, open_table

COLUMNS = ("ref", "event", "action", "time")

_NAME_COLUMNS = (
    "Name the columns with --ref-column, --event-column, --action-column, --time-column."
)
_SETTLED_BY = {
    "zone": "Say which zone the file uses, as in --zone UTC or --zone Europe/Paris.",
    "date_order": "Say which comes first with --date-order dmy or --date-order mdy.",
}


@dataclass(frozen=True, slots=True)
class Run:
    """One row of the list: something that the other system ran."""

    row: int
    ref: str | None
    event: str | None
    action: str | None
    time: datetime | None


def read_runs(
    path: File, columns: Mapping[str, str], zone: str | None, options: ImportOptions
) -> list[Run]:
    """`columns` renames some of `COLUMNS`, which the table must then have. "" leaves one out."""
    if unknown := columns.keys() - COLUMNS:
        raise InvalidInput("bad-option", f"A run has no {listing(unknown)}.", _NAME_COLUMNS)
    if zone is not None:
        load_zone(zone)
    names = {each: column_key(columns.get(each, each)) for each in COLUMNS}
    runs, seen = [], set[str]()
    for row in _rows(path, [name for name in (names["ref"], names["event"]) if name], options):
        header = {column_key(name): name for name in row.header}
        seen.update(header)
        ref, event, action, time = (_text(row, header.get(names[each])) for each in COLUMNS)
        moment = None
        if column := header.get(names["time"]):
            moment = _instant(time or "", at(row.place, column), zone, options)
        runs.append(Run(row.place.row, ref, event, action, moment))
    lacking = [quoted(name) for name in columns.values() if name and column_key(name) not in seen]
    if runs and (lacking or seen.isdisjoint((names["ref"], names["event"]))):
        wanted = " or ".join(lacking or ("'ref'", "'event'"))
        message = f"The table has no column {wanted}. It has: {listing(sorted(seen))}."
        raise InvalidInput("missing-column", message, _NAME_COLUMNS)
    untimed = [run for run in runs if run.time is None]
    if 0 < len(untimed) < len(runs):
        raise InvalidInput("unreadable-value", f"Row {untimed[0].row} has no time, as others do.")
    return runs


def _rows(path: File, keys: list[str], options: ImportOptions) -> Iterator[Row]:
    """The header is the first row with one of the `keys`. A pipe allows only one look for it."""
    for required in [[]] if Path(path).is_fifo() else [*([key] for key in keys), []]:
        try:
            with open_table(path, required, options) as table:
                yield from table.rows()
            return
        except InvalidInput as error:
            if error.code != "missing-column":  # which is raised before the first row
                raise
    message = f"{quoted(path, 200)} has no header row with two or more columns."
    raise InvalidInput("missing-column", message, _NAME_COLUMNS)


def _text(row: Row, column: str | None) -> str | None:
    cell = row.cells.get(column or "")
    if isinstance(cell, BrokenCell):
        where = at(row.place, column or "")
        raise InvalidInput("unreadable-value", f"{where}: {cell.reason}", cell.hint)
    return None if cell is None else plain(as_text(cell))


def _instant(text: str, where: str, zone: str | None, options: ImportOptions) -> datetime:
    try:
        return datetime.fromisoformat(read_instant(text, options.date_order, zone))
    except Unreadable as error:
        raise InvalidInput(
            "ambiguous-value" if isinstance(error, Ambiguous) else "unreadable-value",
            f"{where}: {quoted(text)} is not one moment, since {error.reason}.",
            _SETTLED_BY.get(error.setting)
            or error.hint
            or "Correct it, or do without times: --time-column ''",
        ) from None
