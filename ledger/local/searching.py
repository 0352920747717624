"""Keeps a database's event index up to date, and uses it to find candidates for a search."""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from cowitness.consensus.events.state import DUE, EVENTS, HALTED, EventState
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.backend import Reading
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.results.search import ACTED, Search, passing_terms, terms_in
from cowitness.storage.event_index import EventIndex, IndexProgress, Row
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction

STEP = 128
"""Writers extend the index once in so many entries, so most short-lived terms are never stored."""

_FILLING_STEP = 1024

Find = Callable[[int, int], list[tuple[int, str]]]
"""From a position on, at most so many positions with their subjects. Each may be a match."""


def ends_step(before: int, after: int) -> bool:
    """Whether a commit that grows the log from one size to the other must extend the index."""
    return not before or before // STEP != after // STEP


def is_near(progress: IndexProgress) -> bool:
    """Whether the entries that the index lacks are few enough to be read as they are."""
    return 0 <= progress.indexed <= progress.log <= progress.indexed + 2 * STEP


def touched(
    transaction: Transaction, start: int, stop: int, search: Search | None = None
) -> set[str]:
    """The events that a stretch of the log is about, or those that it may have made match."""
    entries = map(open_stored, transaction.entries(start, stop))
    counts = (search or Search()).can_make_a_match()
    return {s for e in entries if counts(e.record) for s in e.subjects if s.startswith(EVENT)}


def extend_index(index: EventIndex, states: Iterable[SubjectState], start: int, stop: int) -> None:
    """Takes in the entries from `start` up to `stop`, given the events that they are about."""
    removed: list[Row] = []
    added: list[Row] = []
    for state in states:
        if isinstance(state, EventState):
            opened, terms = state.manifest.index, terms_in(state)
            added += [(term, opened) for term in terms]
            if opened < start:
                removed += [(term, opened) for term in passing_terms(state) - terms]
    index.change(removed, added, start, stop)


def fill_index(store: Store, load: Callable[[Transaction, list[str]], list[SubjectState]]) -> None:
    """Finishes a migration that left the event index empty or far behind.

    It commits in steps, so others have their turn, and can take over if this process dies.
    """
    with store.reading() as transaction:
        progress = EventIndex(transaction).progress()
    start = -1
    # Writers never leave it a whole step behind.
    while start < progress.indexed <= progress.log - STEP and not store.is_backup():
        start = progress.indexed
        stop = min(start + _FILLING_STEP, progress.log)
        with store.reading() as transaction:
            events = list(touched(transaction, start, stop))
        with store.writing(bulk=True) as transaction:
            transaction.head()  # takes the lock
            if (index := EventIndex(transaction)).progress().indexed == start:
                extend_index(index, load(transaction, events), start, stop)
            progress = index.progress()


class OverdueEvents:
    """Looks up the events whose deadline has passed unrecorded, once for all pages of a list.

    With a look-up for each page, listing 12,000 of them takes twice as long, and more take worse.
    """

    _last: tuple[object, list[tuple[int, str]]] = (None, [])

    def at(self, index: EventIndex, checkpoint: bytes, time: int) -> list[tuple[int, str]]:
        """Their positions and subjects, in order."""
        key, last = (checkpoint, index.last_due(DUE, time)), self._last
        if key != last[0]:
            last = self._last = key, sorted(index.due(DUE, time))
        return last[1]


def finder(
    transaction: Transaction,
    list_name: str,
    search: Search | None,
    head: Reading,
    overdue: OverdueEvents,
) -> Find:
    """Finds candidates on a list, in the log and at the time that `head` was read.

    Besides what the index says, it finds the events that the index has yet to take in, and those
    that an overdue deadline may have halted. If the index is far behind, it ignores the terms.
    """
    if search is None and list_name != HALTED:
        return lambda start, most: transaction.listed(list_name, start, most=most)
    search, index, size = search or Search(), EventIndex(transaction), head.size
    since, until = search.times()
    first = 0 if since is None else _first_at(transaction, since, size)
    stop = size if until is None else _first_at(transaction, until, size)
    opened = range(0 if search.acted else first, stop)  # an action may come long after
    acted = range(first, stop) if search.acted and (since, until) != (None, None) else None
    terms = search.terms()
    if search.acted and list_name == EVENTS:  # its other lists hold only events with an action
        terms.append(ACTED)
    unindexed: list[list[tuple[int, str]]] = []  # each in order
    if (terms or acted is not None) and is_near(progress := index.progress()):
        recent = touched(transaction, progress.indexed, size, search)
        unindexed.append(sorted(index.positions(recent)))
    else:
        terms, acted = [], None
    if list_name == HALTED or (search.where.verdict and search.where.verdict.halts):
        unindexed.append(overdue.at(index, head.checkpoint, head.time))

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
            terms=terms,
            acted=acted,
        )
        for events in unindexed:
            low, high = (bisect_left(events, (at,)) for at in (positions.start, positions.stop))
            within = range(low, high)[:: -1 if search.newest_first else 1]
            found += [events[at] for at in within[:most]]
        return sorted(set(found), reverse=search.newest_first)[:most]

    return find


def _first_at(transaction: Transaction, time: int, size: int) -> int:
    """The first entry at or after a time. The log's time never goes back."""
    return bisect_left(
        range(size), time, key=lambda at: open_stored(transaction.entries(at, at + 1)[0]).time
    )
