"""What reads show of deadlines that have passed, and that no write has recorded yet."""

from bisect import bisect_left
from dataclasses import dataclass

from cowitness.consensus.events.state import DUE, EventState
from cowitness.consensus.records.entries import Entry, Statement
from cowitness.consensus.registry import Registry
from cowitness.ledger.local.searching import Find
from cowitness.signing.keys import Signer
from cowitness.storage.event_index import EventIndex
from cowitness.storage.transaction import Transaction

_SUBJECTS_PER_QUERY = 256
_NO_HASH = bytes(32)


def overdue_subjects(transaction: Transaction, time: int) -> list[str]:
    return [subject for _, subject in transaction.listed(DUE, stop=time + 1)]


@dataclass(frozen=True)
class OverdueEvents:
    """The events that are overdue at `time` in one log, which the indexes still call PENDING."""

    checkpoint: bytes = b""
    time: int = 0
    events: tuple[tuple[int, str], ...] = ()
    """Their positions and subjects, in the order of opening."""

    def at(self, transaction: Transaction, checkpoint: bytes, time: int) -> "OverdueEvents":
        """Itself while nothing was written or fell due, so that a list's pages share a look-up."""
        is_same_log = checkpoint == self.checkpoint and time >= self.time
        if is_same_log and not transaction.listed(DUE, self.time + 1, time + 1, most=1):
            return self
        due, index = overdue_subjects(transaction, time), EventIndex(transaction)
        step = _SUBJECTS_PER_QUERY
        found = (e for at in range(0, len(due), step) for e in index.positions(due[at : at + step]))
        return OverdueEvents(checkpoint, time, tuple(sorted(found)))

    def added_to(self, find: Find, *, descending: bool) -> Find:
        def find_both(start: int, most: int) -> list[tuple[int, str]]:
            if descending:
                stop = bisect_left(self.events, (start + 1,)) if start > 0 else len(self.events)
                own = self.events[max(stop - most, 0) : stop]
            else:
                first = bisect_left(self.events, (start,))
                own = self.events[first : first + most]
            return sorted({*find(start, most), *own}, reverse=descending)[:most]

        return find_both


def foresee(state: EventState, registry: Registry, size: int, time: int, key: Signer) -> int:
    """Adds to a reader's own copy of an event what the next write will record first.

    A statement's id depends only on what it says, so a brief has the same id when it is written,
    and a finding can answer it. Returns the size of a log that ends with these entries.
    """
    while record := state.overdue(time, registry):
        records = [record]
        while records:
            entry = Entry.place(Statement.sign(records.pop(0), key), size, time, _NO_HASH)
            state.add(entry, registry)
            records[:0] = state.required_records(entry, registry)
            size += 1
    return size
