"""Tries a record on an event without signing it: the rules that admit a write, and no write."""

from hashlib import sha256
from typing import cast

from cowitness.consensus import rulebook
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import Documents, SubjectState
from cowitness.signing.envelope import Verified


class DryRun:
    """A log of `size` at `time`, in which the rules see one event and the registry."""

    def __init__(self, event: EventState, registry: Registry, size: int, time: int) -> None:
        self.event, self.registry, self.size = event, registry, size
        self.time = max([time, *(each.time for each in event.entries.values())])

    def get(self, subject: str) -> SubjectState:
        return self.event if subject == self.event.subject else rulebook.new_state(subject)

    def touched_by(self, name: str, since: int) -> list[str]:
        return []  # only a revocation asks, and that is no record of an event

    def check(self, record: Record, documents: Documents) -> None:
        """Raises what the writer would, if the record came next under its signer's present key."""
        self.registry.active(record.by)
        self.registry.check_writable(record)
        self.event.check(self.entry(record), self, documents)

    def rule(self, ruling: Record, documents: Documents) -> None:
        """Goes on with a copy of the event, on which enough people have given this ruling."""
        self._copy_event()
        self.event.policy = self.event.policy.model_copy(update={"rulings_needed": 1})
        self._append(ruling, documents)

    def add(self, record: Record, documents: Documents) -> None:
        """Goes on with a copy of the event, which has this record too."""
        self._copy_event()
        self._append(record, documents)

    def _copy_event(self) -> None:
        earlier, self.event = self.event.entries.values(), EventState(self.event.subject)
        for entry in earlier:
            self.event.add(entry, self.registry)

    def _append(self, first: Record, documents: Documents) -> None:
        due = [first]
        while due:
            record = rulebook.complete(self, due.pop(0), self.size, documents)
            due += rulebook.add(self, self.entry(record))
            self.size += 1

    def entry(self, record: Record) -> Entry[Record]:
        """It has no envelope and no bytes, so it can be neither verified nor stored."""
        name = sha256(b"%d %b" % (self.size, record.payload())).hexdigest()
        return Entry(cast(Verified, None), record, name, self.size, self.time, NO_PREVIOUS, b"")
