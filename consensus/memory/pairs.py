"""The state of two memories that were linked as contradictory. A dismissal is final."""

from collections.abc import Mapping
from typing import Literal, assert_never, cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.format import limits
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.memories import MemoryState, memory_state, not_owner
from cowitness.consensus.memory.rooms import room_state
from cowitness.consensus.parties import require_person
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, narrowed
from cowitness.consensus.records.kinds import PairKind
from cowitness.consensus.records.memory import PAIR, Lapse, Link, RoomRecord, Settlement
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Documents, Subjects, SubjectState

PairStatus = Literal["open", "resolved", "dismissed", "lapsed"]


class PairState(SubjectState):
    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.id = subject.removeprefix(PAIR)
        self._link: Entry[Link] | None = None
        self.state: PairStatus = "open"
        self.closed: Entry[Record] | None = None

    @property
    def link(self) -> Entry[Link]:
        if self._link is None:
            raise unknown_conflict(self.id)
        return self._link

    def check(self, entry: Entry[Record], subjects: Subjects, documents: Documents) -> None:
        if isinstance(entry.record, Link):
            self._check_link(entry.record, subjects)
        elif isinstance(entry.record, Settlement):
            self.check_settlement(entry.record, subjects)
        else:
            super().check(entry, subjects, documents)

    def _check_link(self, record: Link, subjects: Subjects) -> None:
        if self.entries:
            raise Refused("already-linked", f"The pair {self.id} has a link.")
        a, b = (memory_state(subjects, each) for each in record.memories)
        if a.written.record.room != record.room:
            raise Refused("bad-record", "The link names another room than its memories do.")
        check_pairable(a, b, room_state(subjects, record.room).terms)
        if max(len(a.links), len(b.links)) >= limits.LINKS:
            raise InvalidInput("too-many", f"A memory may have {limits.LINKS} links.")

    def check_settlement(self, record: Settlement, subjects: Subjects) -> None:
        signer = subjects.registry.principal(record.by)
        room = room_state(subjects, self.link.record.room)
        if not room.is_open_to(signer):
            raise unknown_conflict(self.id)
        if not room.admits(signer):
            raise Refused(
                "not-a-member",
                f"{quoted(signer.name)} reads {quoted(room.terms.room)} only as an auditor.",
                hint="A person who is a member settles its conflicts.",
            )
        if record.link != self.link.id or record.stands not in (None, *record.memories):
            raise Refused("bad-record", "A settlement names its link, and keeps one of the pair.")
        if self.closed:
            raise Refused(
                "already-closed", f"The conflict was {self.state} at entry {self.closed.index}."
            )
        sides = [memory_state(subjects, each) for each in record.memories]
        check_settler(signer, sides, record.stands)

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        record = cast(PairKind, entry.record)
        match record:
            case Link():
                self._link, self.salt = narrowed(entry, record), record.salt
            case Settlement():
                self.state, self.closed = "resolved" if record.stands else "dismissed", entry
            case Lapse():
                self.erased = self.erased or record.erased
                if self.closed is None:
                    self.state, self.closed = "lapsed", entry
            case _:
                assert_never(record)

    def lists(self) -> Mapping[str, int]:
        if self._link is None:
            return {}
        room, index = self._link.record.room, self._link.index
        places = {lists.in_room("links", room): index}
        return places if self.closed else places | {lists.in_room("conflicts", room): index}

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        """Both sides are shared in one room, so whoever may read the room may read both."""
        shown = self._link and room_state(subjects, self._link.record.room).is_open_to(reader)
        return list(self.entries.values()) if shown else []


def check_pairable(a: MemoryState, b: MemoryState, room: RoomRecord) -> None:
    first, second = a.written.record, b.written.record
    if a.id == b.id or first.room != second.room or first.private or second.private:
        raise Refused("not-a-pair", "Only two shared memories of one room are paired.")
    if a.party == b.party and not room.within_orgs:
        raise Refused(
            "not-a-pair", f"{quoted(room.room)} does not pair memories of one organisation."
        )
    a.require_live()
    b.require_live()


def owners_of(sides: list[MemoryState], stands: str | None = None) -> list[str]:
    """The organisations that may settle a pair; none means any.

    Where the two keys have different owners, neither can supersede the other's fact.
    """
    owners = {side.id: owner for side in sides if (owner := side.written.record.owner)}
    if stands and len(owners) == len(sides):
        del owners[stands]
    return sorted(set(owners.values()))


def check_settler(signer: Principal, sides: list[MemoryState], stands: str | None) -> None:
    require_person(signer)
    owners = owners_of(sides, stands)
    if owners and fold(signer.org or "") not in map(fold, owners):
        raise not_owner(*owners)


def unknown_conflict(pair: str) -> NotFound:
    """The same answer whether the pair is unlinked or hidden."""
    return NotFound("unknown-conflict", f"There is no conflict {quoted(pair)} that you may read.")
