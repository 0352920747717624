"""Entries that got into a log against the rules, and that a later record sets aside."""

from contextlib import suppress

from cowitness.common.errors import CowitnessError, InvalidInput, VerificationFailed
from cowitness.common.text import fold, quoted
from cowitness.consensus.events.state import event_state
from cowitness.consensus.records.actions import Authorisation, Outcome
from cowitness.consensus.records.admin import SetAside
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.subjects import Subjects
from cowitness.ledger.audit.replay.source import LogSource, stretches
from cowitness.ledger.results.views import RefusedEntry

_TYPE = f"\napplication/vnd.cowitness.{SetAside.kind}.".encode()


class RuleBroken(VerificationFailed):
    """The rules refuse an entry. A replay gets past it if the `culprits` are set aside."""

    def __init__(self, index: int, cause: CowitnessError, culprits: range) -> None:
        super().__init__(cause.code, f"Entry {index}: {cause.message}", index=index)
        self.culprits = culprits


def look_ahead(source: LogSource, start: int) -> set[int]:
    """The entries that the records from `start` on set aside. The replay checks those records."""
    found: set[int] = set()
    if not source.may_set_aside:
        return found
    with suppress(InvalidInput, VerificationFailed):  # the replay names damage, in the log's order
        for stretch in stretches(start, source.size):
            for raw in source.entries(stretch):
                if not raw.startswith(b"cowitness/1 "):  # the replay cannot get past it either
                    return found
                if _TYPE in raw and holds(entry := Entry.parse(raw), SetAside):
                    found.update(entry.record.entries)
    return found


def describe(entry: Entry[Record], subjects: Subjects, cause: str) -> RefusedEntry:
    """Says what a refused entry did. `subjects` are as they stood before it."""
    record, about = entry.record, quoted(entry.subjects[0] or "the registry", 200)
    did = f"signed a record of kind {record.kind} about {about}"
    if isinstance(record, Authorisation):
        did = f"WAS LET RUN {quoted(record.action)} on {quoted(record.event, 200)}"
        if first := event_state(subjects, record.event).held.get(fold(record.action)):
            did += f" A SECOND TIME, after entry {first.authorisation.index}"
    elif isinstance(record, Outcome):
        did = f"reported a run on {quoted(record.event, 200)} as {record.result}"
    detail = f"Entry {entry.index}: {record.by} {did}. {cause}"
    return RefusedEntry(index=entry.index, subjects=list(entry.subjects), detail=detail)
