"""Puts a search to a database's indexes, and says what the event index must hold."""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.results.search import ACTED, Search, passing_terms, terms_in
from cowitness.storage.event_index import EventIndex, Progress, Row
from cowitness.storage.transaction import Transaction

STEP = 128
"""Entries. Writers index in steps, so most of an event's passing terms are never stored."""

Find = Callable[[int, int], list[tuple[int, str]]]
"""From a position on, at most so many positions with their subjects. Each may be a match."""


def ends_step(before: int, after: int) -> bool:
    return not before or before // STEP != after // STEP


def is_near(progress: Progress) -> bool:
    """Whether the entries that the index lacks are few enough to be read as they are."""
    return 0 <= progress.indexed <= progress.log <= progress.indexed + 2 * STEP


def touched(transaction: Transaction, start: int, stop: int) -> set[str]:
    """The events that a stretch of the log is about."""
    entries = map(open_stored, transaction.entries(start, stop) if start < stop else ())
    return {s for entry in entries for s in entry.record.subjects() if s.startswith(EVENT)}


def renewed(states: Iterable[SubjectState], indexed: int) -> tuple[list[Row], list[Row]]:
    """The rows to remove and to add, whichever states were indexed before entry `indexed`."""
    removed: list[Row] = []
    added: list[Row] = []
    for state in states:
        if isinstance(state, EventState):
            opened, terms = state.manifest.index, terms_in(state)
            added += [(term, opened) for term in terms]
            if opened < indexed:
                removed += [(term, opened) for term in passing_terms(state) - terms]
    return removed, added


def _needs_index(list_name: str, search: Search) -> bool:
    return bool(_terms(list_name, search)) or (search.acted and search.times() != (None, None))


def finder(transaction: Transaction, list_name: str, search: Search | None, size: int) -> Find:
    """It finds the events that the index has yet to take in, whatever their terms.

    Without an index that is near the log's end, it finds every event of the right id and time.
    """
    if search is None:
        return lambda start, most: transaction.listed(list_name, start, most=most)
    index = EventIndex(transaction)
    progress = index.progress() if _needs_index(list_name, search) else None
    indexed, recent = False, []
    if progress and is_near(progress):
        indexed, recent = True, index.positions(touched(transaction, progress.indexed, size))
    since, until = search.times()
    first = 0 if since is None else _first_at(transaction, since, size)
    stop = size if until is None else _first_at(transaction, until, size)
    timed = indexed and search.acted and (since, until) != (None, None)
    opened = range(0 if search.acted else first, stop)  # an action may come long after

    def find(start: int, most: int) -> list[tuple[int, str]]:
        if search.newest_first:
            positions = range(opened.start, min(stop, start + 1) if start > 0 else stop)
        else:
            positions = range(min(max(opened.start, start), stop), stop)
        found = index.find(
            list_name,
            positions,
            most,
            descending=search.newest_first,
            prefix=search.where.prefix and EVENT + search.where.prefix,
            terms=_terms(list_name, search) if indexed else (),
            acted=range(first, stop) if timed else None,
        )
        candidates = {*found, *(each for each in recent if each[0] in positions)}
        return sorted(candidates, reverse=search.newest_first)[:most]

    return find


def _terms(list_name: str, search: Search) -> set[str]:
    """The other lists that are asked for actions hold only events with one."""
    return search.terms() | ({ACTED} if search.acted and list_name == EVENTS else set())


def _first_at(transaction: Transaction, time: int, size: int) -> int:
    """The first entry at or after a time. The log's time never goes back."""
    return bisect_left(
        range(size), time, key=lambda at: open_stored(transaction.entries(at, at + 1)[0]).time
    )
