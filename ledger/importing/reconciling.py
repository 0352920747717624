"""Compares another system's list of what it ran with the ledger's authorisations.

Each authorisation covers one run, from its entry until its outcome, closure or release.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, cast

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, listing, quoted
from cowitness.consensus.actions.attempts import AttemptState
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.claims.normalising.conventions import Ambiguous, Unreadable
from cowitness.ledger.claims.normalising.times import read_instant, zone_in
from cowitness.ledger.claims.normalising.zones import load_zone
from cowitness.ledger.importing.cells import Row, at, column_names
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.selection import RowSelection
from cowitness.ledger.importing.tables import File, open_table
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.results.search import EventFilter, Time
from cowitness.ledger.results.views import View, moment
from cowitness.ledger.verbs.base import session_of

COLUMNS = ("ref", "event", "action", "time")

_NAME_COLUMNS = (
    "Name the columns with --ref-column, --event-column, --action-column, --time-column."
)
_SETTLED_BY = {
    "zone": "Say which zone the file uses, as in --zone UTC or --zone Europe/Paris.",
    "date_order": "Say which comes first with --date-order dmy or --date-order mdy.",
}

Code = Literal["unauthorised", "twice", "too-early", "too-late", "missing"]

_MAY_HAVE_RUN = {
    "done": "it is done",
    "in-doubt": "it is running or in doubt",
    "unknown": "its outcome is unknown",
}
"""The states in which an attempt should have a row. A person has looked at a closed one."""
_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


@dataclass(slots=True)
class Run:
    """One row of the list: something that the other system ran."""

    row: int
    ref: str | None
    event: str | None
    action: str | None
    time: datetime | None


def _read_runs(
    path: File, named: Mapping[str, list[str]], zone: str | None, options: ImportOptions
) -> tuple[list[Run], int]:
    """The runs, and how many rows `options.where` left out. The table needs each `named` column."""
    if unknown := named.keys() - COLUMNS:
        raise InvalidInput("bad-option", f"A run has no {listing(unknown)}.", _NAME_COLUMNS)
    if zone is not None:
        load_zone(zone)
    ref, event, action, time = (named.get(each, [each]) for each in COLUMNS)
    wanted = [*ref, *event, *action, *time]
    selection, runs = RowSelection(wanted, options.where), []
    keys = [named[each] for each in ("ref", "event") if named.get(each)] or [ref, event]
    for row in selection.rows(_rows(path, keys, wanted, options)):
        ids = {part: _joined(row, named, part) for part in ("ref", "event", "action")}
        runs.append(Run(row.place.row, time=_instant(row, time, zone, options), **ids))
    selection.require([name for names in named.values() for name in names], _NAME_COLUMNS)
    if not any(map(selection.has, ref + event)):
        selection.require(["ref", "event"], _NAME_COLUMNS)
    untimed = [run for run in runs if run.time is None]
    if 0 < len(untimed) < len(runs):
        message = f"Row {untimed[0].row} has no time, as others do."
        raise InvalidInput("unreadable-value", message, "If it is no run, see --where.")
    return runs, selection.left_out


def _rows(
    path: File, keys: list[list[str]], wanted: list[str], options: ImportOptions
) -> Iterator[Row]:
    """The header is the first row with one of the `keys`. A pipe allows only one look for it."""
    is_pipe = Path(path).is_fifo()
    for required in [[]] if is_pipe else [*filter(None, keys), []]:
        try:
            with open_table(path, required, options, wanted) as table:
                if required or is_pipe or next(table.rows(), None):  # or else it is no table
                    yield from table.rows()
                    return
        except InvalidInput as error:
            if error.code != "missing-column":  # which is raised before the first row
                raise
    message = f"{quoted(path, 200)} has no header row that names a ref or an event."
    raise InvalidInput("missing-column", message, _NAME_COLUMNS)


def _joined(row: Row, named: Mapping[str, list[str]], part: str) -> str | None:
    """A run's ref, event or action. A column that merely has that name may hold anything."""
    if part not in named and isinstance(row.cells.get(part), dict | list):
        return None
    cells = [row.text(column) or "" for column in named.get(part, [part])]
    return "/".join(cells) if any(cells) else None


def _instant(
    row: Row, columns: list[str], zone: str | None, options: ImportOptions
) -> datetime | None:
    """A run's time, whose date may have a column of its own."""
    if not (headers := [row.header[each] for each in columns if each in row.header]):
        return None
    text = " ".join(row.text(each) or "" for each in columns)
    stated = zone_in(" ".join(headers))
    try:
        instant = read_instant(text, options.date_order, zone, stated)
        if stated and zone and instant != read_instant(text, options.date_order, zone):
            message = f"{at(row.place, columns[-1])} is in {stated}, and --zone says {zone}."
            raise InvalidInput("bad-option", message, "Leave --zone out.")
    except Unreadable as error:
        raise InvalidInput(
            "ambiguous-value" if isinstance(error, Ambiguous) else "unreadable-value",
            f"{at(row.place, columns[-1])}: {quoted(text)} is not one moment, since "
            f"{error.reason}.",
            _SETTLED_BY.get(error.setting)
            or error.hint
            or "Correct it, leave the row out with --where, or do without times: --time-column ''",
        ) from None
    return datetime.fromisoformat(instant)


@dataclass(frozen=True, kw_only=True)
class Discrepancy(View):
    """A run or an authorisation without its match. `row` is the table's, and `index` the log's."""

    code: Code
    row: int | None
    index: int | None
    ref: str | None
    event: str | None
    action: str | None
    time: datetime | None
    detail: str


@dataclass(frozen=True, kw_only=True)
class Reconciled(View):
    """How many of a table's `rows` were `matched` in the period, and the `discrepancies`."""

    rows: int
    matched: int
    timed: bool
    """Whether the table has times. Without them, nothing is too early or too late."""
    since: datetime | None
    until: datetime | None
    outside: int
    """Authorisations with no row that are not `missing`, since they lie outside that period."""
    discrepancies: list[Discrepancy]
    notes: list[str]
    """What was left out of the comparison."""


@dataclass(slots=True, eq=False)
class _Authorised:
    """One authorisation, the time in which a run may match it, and the run that did."""

    index: int
    ref: str | None
    event: str
    action: str
    state: AttemptState
    time: datetime
    opens: datetime
    closes: datetime
    first: int
    """The entry of the first of its idempotent retries, or its own."""
    run: Run | None = None

    @property
    def expects_a_run(self) -> bool:
        return self.state in _MAY_HAVE_RUN

    def covers(self, run: Run) -> bool:
        return run.time is None or self.opens <= run.time <= self.closes

    def agrees_with(self, run: Run) -> bool:
        pairs = (run.event, self.event), (run.action, self.action)
        return all(given is None or fold(given) == fold(own) for given, own in pairs)


def reconcile(
    ledger: Ledger,
    file: File,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    actions: Sequence[str] = (),
    since: Time | None = None,
    until: Time | None = None,
    zone: str | None = None,
    skew: Duration = 60,
    delay: Duration = 3600,
    options: ImportOptions | None = None,
    by: str | None = None,
) -> Reconciled:
    """Compare another system's list of what ran with the authorisations. It takes an auditor.

    It lists what ran unauthorised, twice, too early or too late, and what was authorised and is
    missing. The command exits with 1 if there is any.

    Args:
        file: A row for each run: ref or event, action and time.
        columns: The table's own names for those four. Several names are joined, and "" is none.
        actions: An action that the table lists in full. No other is then missing, or matches a row
            without an action.
        since: The start of the table's period. By default, its first time.
        until: The end of that period. By default, its last time.
        zone: For times without one, as in Europe/Paris.
        skew: How far the two clocks may differ.
        delay: How long after its attempt ends a run may be dated, unless that failed or was
            released.

    Returns the counts and the discrepancies. Raises `missing-column`, `unreadable-value`,
    `ambiguous-value`, `bad-option`, `bad-filter`, or what an import raises for a file.
    """
    period = EventFilter(since=since, until=until)
    since, until = cast(tuple[datetime | None, ...], (period.since, period.until))
    if since and until and since > until:
        raise InvalidInput("bad-filter", "The period ends before it starts.")
    leeway, late = (timedelta(seconds=drafting.seconds(each, "A time")) for each in (skew, delay))
    named = {part: [*filter(None, column_names(names))] for part, names in (columns or {}).items()}
    runs, left_out = _read_runs(file, named, zone, options or ImportOptions())
    runs.sort(key=lambda run: run.time or _FIRST)
    every = list(_authorisations(ledger, by, leeway, late))
    notes = [f"Rows that --where left out: {left_out:,}."] if left_out else []
    for part in ("event", "action"):
        if named.get("ref") and part not in named and _is_foreign(part, runs, every):
            for run in runs:
                setattr(run, part, None)
            notes.append(
                f"The column {part!r} names no {part} that was authorised, so it was not compared. "
                f"To compare it, pass --{part}-column {part}."
            )
    wanted = {fold(each) for each in ([actions] if isinstance(actions, str) else actions)}

    def is_covered(action: str | None) -> bool:
        return not (wanted and action) or fold(action) in wanted

    if runs:
        since, until = since or runs[0].time, until or runs[-1].time

    authorised = [each for each in every if is_covered(each.action)]
    others = [each for each in every if not is_covered(each.action)]
    found = [
        *_match([run for run in runs if is_covered(run.action)], authorised),
        *_match([run for run in runs if not is_covered(run.action)], others),
    ]
    found.sort(key=lambda each: each.row or 0)
    absent = _without_a_run(authorised)
    missing = [each for each in absent if (since or _FIRST) <= each.time <= (until or _LAST)]
    return Reconciled(
        rows=len(runs),
        matched=len(runs) - len(found),
        timed=all(run.time for run in runs),
        since=since,
        until=until,
        outside=len(absent) - len(missing),
        discrepancies=[*found, *map(_missing, missing)],
        notes=notes,
    )


def _is_foreign(part: str, runs: list[Run], authorised: list[_Authorised]) -> bool:
    """Whether a column is the other system's own, as GitHub's `event` is, which holds "push"."""
    values = {fold(value) for run in runs if (value := getattr(run, part))}
    return bool(values) and values.isdisjoint(fold(getattr(each, part)) for each in authorised)


def _authorisations(
    ledger: Ledger, by: str | None, skew: timedelta, delay: timedelta
) -> Iterator[_Authorised]:
    session = session_of(ledger)
    registry = session.registry(by)
    registry.require(session.name(registry, by), "auditor")  # any other reader sees only a part
    for page in session.pages(EVENTS, by or session.by, 0):
        for state in cast(Iterable[EventState], page.states.values()):
            for attempt in state.attempts.values():
                entry, outcome = attempt.authorisation, attempt.outcome
                end = outcome or attempt.closure or attempt.release
                has_failed = outcome is not None and outcome.record.result == "failed"
                after = skew if has_failed or attempt.release else skew + delay
                yield _Authorised(
                    index=entry.index,
                    ref=entry.record.ref,
                    event=state.event,
                    action=entry.record.action,
                    state=attempt.state,
                    time=moment(entry.time),
                    opens=moment(entry.time) - skew,
                    closes=moment(end.time) + after if end else _LAST,
                    first=state.attempts[attempt.idempotency_key].authorisation.index,
                )


def _match(runs: list[Run], authorised: list[_Authorised]) -> Iterator[Discrepancy]:
    """Gives each run, in order of time, an authorisation. Yields for those that get none."""
    by_ref, by_event = defaultdict(list), defaultdict(list)
    for each in authorised:
        by_event[fold(each.event)].append(each)
        if each.ref:
            by_ref[fold(each.ref)].append(each)

    left = []
    # A run that bears an authorisation's ref has first call on it.
    for run in sorted(runs, key=lambda run: fold(run.ref or "") not in by_ref):
        named = by_ref.get(fold(run.ref or "")) or by_event.get(fold(run.event or ""), [])
        candidates = [each for each in named if each.agrees_with(run)]
        free = [each for each in candidates if each.run is None and each.covers(run)]
        if free:  # the one that closes first is of least use to later runs
            min(free, key=lambda each: each.closes).run = run
        else:
            left.append((run, named, candidates))

    # Where one run would fit a failed attempt as well as the next one, it is the next one's.
    for each in authorised:
        if (held := each.run) and not each.expects_a_run:
            for other in by_event[fold(each.event)]:
                alike = (other.ref, fold(other.action)) == (each.ref, fold(each.action))
                if alike and other.expects_a_run and not other.run and other.covers(held):
                    each.run, other.run = None, held
                    break

    for run, named, candidates in left:
        code, nearest, detail = _explain(run, named, candidates)
        yield Discrepancy(
            code=code,
            row=run.row,
            index=nearest.index if nearest else None,
            ref=run.ref,
            event=run.event or (nearest.event if nearest else None),
            action=run.action or (nearest.action if nearest else None),
            time=run.time,
            detail=detail,
        )


def _explain(
    run: Run, named: list[_Authorised], candidates: list[_Authorised]
) -> tuple[Code, _Authorised | None, str]:
    if not candidates:
        if named and run.ref and fold(run.ref) == fold(named[0].ref or ""):
            other = named[0]
            what = f"{quoted(other.action)} on {quoted(other.event)}"
            return "unauthorised", other, f"Entry {other.index} has this ref, but for {what}."
        if named:
            actions = listing(dict.fromkeys(each.action for each in named), 3)
            return "unauthorised", None, f"Its event authorised only: {actions}."
        return "unauthorised", None, "The ledger has no authorisation for it."
    time = run.time or _LAST
    earlier = [each for each in candidates if each.opens <= time]
    if not earlier:
        first = min(candidates, key=lambda each: each.index)
        first.run = first.run or run  # so that it is not missing too
        early = _span(first.time - time)
        return "too-early", first, f"It ran {early} before entry {first.index} authorised it."
    last = max(earlier, key=lambda each: each.index)
    if last.run:
        detail = f"Entry {last.index} covers one run, which is row {last.run.row}."
        return "twice", last, detail
    last.run = run
    ended = f"{_span(time - last.time)} after entry {last.index}, by when that was {last.state}"
    return "too-late", last, f"It ran {ended}."


def _without_a_run(authorised: list[_Authorised]) -> list[_Authorised]:
    """The authorisations that lack a run. Idempotent retries count as one, and need only one."""
    retries = defaultdict(list)
    for each in authorised:
        retries[each.first].append(each)
    lasts = (
        max(attempts, key=lambda each: (each.state == "done", each.index))
        for attempts in retries.values()
        if not any(each.run for each in attempts)
    )
    return sorted((each for each in lasts if each.expects_a_run), key=lambda each: each.index)


def _missing(absent: _Authorised) -> Discrepancy:
    state = _MAY_HAVE_RUN[absent.state]
    return Discrepancy(
        code="missing",
        row=None,
        index=absent.index,
        ref=absent.ref,
        event=absent.event,
        action=absent.action,
        time=absent.time,
        detail=f"Entry {absent.index} authorised it, and {state}, but no row is left for it.",
    )


def _span(length: timedelta) -> timedelta:
    return timedelta(seconds=round(length.total_seconds()))
