"""A memory's state: what was written, the links to it, and how it ended."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, assert_never, cast

from cowitness.common.errors import NotFound, Refused
from cowitness.common.text import quoted
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.notes import check_note
from cowitness.consensus.memory.rooms import party, room_state, unknown_room
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, holds, narrowed
from cowitness.consensus.records.kinds import MemoryKind
from cowitness.consensus.records.memory import (
    MEMORY,
    Check,
    Deprecation,
    Lapse,
    Link,
    MemoryErasure,
    NewMemory,
    Settlement,
)
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Documents, Subjects, SubjectState

MemoryStatus = Literal["live", "superseded", "replaced", "deprecated", "erased"]


class MemoryState(SubjectState):
    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.id = subject.removeprefix(MEMORY)
        self._written: Entry[NewMemory] | None = None
        self.state: MemoryStatus = "live"
        self.ended: Entry[Record] | None = None
        """The entry with which it stopped being live."""
        self.checked: Entry[Check] | None = None
        self.links: dict[str, Link] = {}
        """By the pair's id, in the log's order."""
        self._closed: set[str] = set()
        self._erased_pairs: set[str] = set()

    @property
    def written(self) -> Entry[NewMemory]:
        if self._written is None:
            raise unknown_memory(self.id)
        return self._written

    @property
    def party(self) -> str:
        return party(self.written.record.by, self.written.record.org)

    @property
    def conflicts(self) -> list[str]:
        """The ids of its open pairs."""
        return [pair for pair in self.links if pair not in self._closed]

    @property
    def awaits_check(self) -> bool:
        return not (self.ended or self.checked or self.written.record.private)

    def is_compromised(self, registry: Registry, size: int) -> bool:
        """Whether a key that is known to have been stolen wrote it, or settled one of its pairs."""
        vouching = (each for each in self.entries.values() if holds(each, Settlement))
        return any(registry.discounts(each, size) for each in (self.written, *vouching))

    def doubt(self, registry: Registry, size: int) -> str | None:
        """Why no action may rest on it, if there is a reason."""
        if self.ended:
            return f"was {self.state}"
        if self.is_compromised(registry, size):
            return "was written or settled with a key that is now revoked"
        if self.written.record.private:
            return "is private, so it is never checked"
        if self.conflicts:
            return "is contested"
        return None if self.checked else "has not been checked yet"

    def is_open_to(self, reader: Principal, subjects: Subjects) -> bool:
        is_auditor = bool(self.entries) and reader.holds("auditor")
        return self.is_shared_with(reader, subjects) or is_auditor

    def is_shared_with(self, reader: Principal, subjects: Subjects) -> bool:
        record = self._written and self._written.record
        if not (record and room_state(subjects, record.room).admits(reader)):
            return False
        return not record.private or self.party == party(reader.name, reader.org)

    def require_live(self) -> None:
        if self.ended:
            raise Refused(
                "not-live", f"The memory {self.id} was {self.state} at entry {self.ended.index}."
            )

    def check(self, entry: Entry[Record], subjects: Subjects, documents: Documents) -> None:
        record, signer = entry.record, subjects.registry.principal(entry.record.by)
        match record:
            case NewMemory():
                self._check_memory(record, signer, subjects)
            case Check():
                self.require_live()
                if not self.awaits_check:
                    raise Refused("needs-no-check", f"The memory {self.id} is private or checked.")
            case Deprecation():
                self.check_deprecation(signer, subjects)
            case MemoryErasure():
                subjects.registry.require(signer.name, "admin")
                _ = self.written  # raises for a memory that does not exist
                if self.erased:
                    raise Refused("erased", f"The memory {self.id} was erased.")
            case _:
                super().check(entry, subjects, documents)

    def check_deprecation(self, signer: Principal, subjects: Subjects) -> None:
        if not self.is_shared_with(signer, subjects):
            raise unknown_memory(self.id)
        record = self.written.record
        if self.party != party(signer.name, signer.org):
            if signer.name != room_state(subjects, record.room).terms.host:
                raise Refused(
                    "not-permitted",
                    "Only the author's organisation or the room's host deprecates a memory.",
                )
            # Ending the owner's word, or one side of a conflict, would decide the fact.
            if record.owner and (self.conflicts or self.party == party(record.by, record.owner)):
                raise not_owner(record.owner)
        self.require_live()

    def _check_memory(self, record: NewMemory, author: Principal, subjects: Subjects) -> None:
        room = room_state(subjects, record.room)
        if not room.admits(author):
            raise unknown_room(record.room, author.name)
        if record.room != room.terms.room:
            raise Refused("bad-record", f"The room's name is spelled {quoted(room.terms.room)}.")
        if self.entries:
            raise Refused("memory-exists", f"There is a memory {self.id}.", "Choose another id.")
        if record.org != author.org:
            raise Refused(
                "wrong-organisation", f"That is not {quoted(author.name)}'s organisation."
            )
        if record.replaces is None:
            return
        old = memory_state(subjects, record.replaces)
        if not old.is_shared_with(author, subjects):
            raise unknown_memory(old.id)
        if old.written.record.by != author.name:
            raise Refused(
                "not-author",
                f"Only {quoted(old.written.record.by)}, who wrote it, replaces {old.id}.",
                hint="Add yours beside it; if the two conflict, a person settles them.",
            )
        if (old.written.record.room, old.written.record.private) != (record.room, record.private):
            raise Refused(
                "wrong-audience",
                "A replacement is in the same room as the old memory, and as private as it.",
                hint="Add the new one, and deprecate the old.",
            )
        old.require_live()

    def check_content(
        self, record: Record, salt: bytes, blobs: Mapping[str, bytes], subjects: Subjects
    ) -> None:
        if not isinstance(record, NewMemory):
            super().check_content(record, salt, blobs, subjects)
            return
        key = check_note(record, blobs).key
        if record.owner != room_state(subjects, record.room).terms.owner_of(key):
            raise Refused(
                "wrong-owner",
                "The memory names another owner for its key than the room does.",
                hint="If the room's terms have just changed, try again.",
            )

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        record = cast(MemoryKind, entry.record)
        if isinstance(record, NewMemory) and record.memory == self.id:
            self._written, self.salt = narrowed(entry, record), record.salt
            return
        _ = self.written  # raises for a memory that does not exist
        match record:
            case Check():
                self.checked = narrowed(entry, record)
            case Link():
                self.links[record.pair] = record
            case Lapse():
                self._closed.add(record.pair)
                if record.erased:
                    self._erased_pairs.add(record.pair)
            case Settlement():
                self._closed.add(record.pair)
                if record.stands not in (None, self.id):
                    self._end("superseded", entry)
            case MemoryErasure():
                self.erased = True
                self._end("erased", entry)
            case NewMemory():
                self._end("replaced", entry)
            case Deprecation():
                self._end("deprecated", entry)
            case _:
                assert_never(record)

    def _end(self, state: MemoryStatus, entry: Entry[Record]) -> None:
        self.state, self.ended = state, self.ended or entry

    def required_records(self, entry: Entry[Record], registry: Registry) -> list[Record]:
        erased = holds(entry, MemoryErasure)
        if erased:
            pairs = [pair for pair in self.links if pair not in self._erased_pairs]
        else:
            pairs = self.conflicts if entry is self.ended else []
        header = {"origin": registry.origin, "by": LEDGER, "cause": entry.id, "erased": erased}
        return [Lapse(**header, memories=self.links[pair].memories) for pair in pairs]

    def lists(self) -> Mapping[str, int]:
        if self._written is None:
            return {}
        record, index = self._written.record, self._written.index
        own = lists.in_room("memories", record.room, self.party if record.private else None)
        places = {lists.WRITTEN: index, own: index}
        if self.ended:
            places[lists.RETIRED] = self.ended.index
        if self.awaits_check:
            places[lists.UNCHECKED] = places[lists.in_room("unchecked", record.room)] = index
        return places

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        return list(self.entries.values()) if self.is_open_to(reader, subjects) else []


def memory_state(subjects: Subjects, memory: str) -> MemoryState:
    return cast(MemoryState, subjects.get(MEMORY + memory))


def not_owner(*owners: str) -> Refused:
    message = f"This fact is owned by {' and '.join(map(quoted, owners))}."
    return Refused("not-owner", message, "A person of that organisation settles it.")


def unknown_memory(memory: str) -> NotFound:
    """The same answer whether the memory is absent or hidden."""
    return NotFound("unknown-memory", f"There is no memory {quoted(memory)} that you may read.")
