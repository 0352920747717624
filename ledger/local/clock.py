"""Detects that the ledger's clock is behind its log, and says what must then wait.

An entry's time never decreases, so one write on a fast clock stops the ledger's time until the
true time catches up. Meanwhile no deadline would pass, and nothing would grow old.
"""

from datetime import timedelta

from cowitness.common.errors import Refused
from cowitness.consensus.format.durations import in_words, microseconds_in
from cowitness.consensus.records.actions import Closure, Hold, Outcome, Release
from cowitness.consensus.records.admin import Invitation, KeyAddition, Successor
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.registry import Registry
from cowitness.ledger.reading.stored import open_stored
from cowitness.storage.transaction import Transaction

TOLERANCE = 5 * 10**6
"""Microseconds by which clocks that are kept in step may yet differ."""


def clock_behind(log_time: int, clock: int) -> Refused | None:
    if log_time - clock <= TOLERANCE:
        return None
    return Refused(
        "clock-behind",
        f"The log's last entry is dated {timedelta(seconds=(log_time - clock) // 10**6)} after "
        "the ledger's clock, so deadlines and ages cannot be told.",
        hint="Correct the clock. If it is right, see: cowitness clock --help",
    )


def require_no_window(transaction: Transaction, registry: Registry, clock: int) -> None:
    """Raises if a `once_per` window may be open. Setting the clock forward would cut it short."""
    rules = [rule for each in registry.policies.values() for rule in (each.actions or {}).values()]
    longest = max((microseconds_in(r.once_per.window) for r in rules if r.once_per), default=0)
    if not longest or registry.succeeded_time > clock:  # a successor has restarted them all
        return
    for index in reversed(range(transaction.head()[0])):
        entry = open_stored(transaction.entries(index, index + 1)[0])
        if (left := entry.time + longest - clock) <= 0:
            return
        if isinstance(entry.record, Hold | Successor) and entry.time <= clock:
            raise Refused(
                "window-open",
                f"A `once_per` window from entry {index} may last another {in_words(left)}.",
                hint="Wait for that, or restart every window with: cowitness successor --force",
            )


def needs_time(record: Record) -> bool:
    """Whether it needs a true clock. An invitation does, and so does its use.

    So do records on events, unless they erase or end an action.
    """
    closes = isinstance(record, Outcome | Release | Closure) or record.erases()
    on_event = not closes and any(subject.startswith(EVENT) for subject in record.subjects())
    return on_event or isinstance(record, Invitation | KeyAddition)
