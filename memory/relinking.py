"""When a memory's last conflict closes while it still has a rival, links the two.

This runs inside the commit that closes the conflict, so no reader and no gate sees the memory
uncontested in between.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from cowitness.common.errors import VerificationFailed
from cowitness.consensus.format import limits
from cowitness.consensus.memory.memories import MemoryState, memory_state
from cowitness.consensus.memory.notes import Note
from cowitness.consensus.memory.rooms import room_state
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.memory import Deprecation, Link, Memory, MemoryErasure, Settlement
from cowitness.consensus.subjects import Subjects
from cowitness.ledger.backend import Submission
from cowitness.ledger.results.contents import Contents
from cowitness.memory import keys
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.transaction import Transaction


def relink(
    signers: Signers,
    entry: Entry[Record],
    content: Mapping[str, bytes],
    subjects: Subjects,
    transaction: Transaction,
) -> Iterator[Submission]:
    """The links that must follow `entry`. Each is appended before the next is asked for."""
    record, replacement = entry.record, []
    match record:
        case Memory(replaces=str(old)):
            touched, replacement = [old], [record.memory]
        case Deprecation() | MemoryErasure():
            touched = [record.memory]
        case Settlement():
            touched = list(record.memories)
        case _:
            return
    freed = set(touched)
    for state in (memory_state(subjects, each) for each in touched):
        if state.ended is entry:
            freed.update(side for link in state.links.values() for side in link.memories)
    rivals = _Rivals(signers, subjects, transaction, content, replacement)
    for state in (memory_state(subjects, each) for each in sorted(freed)):
        if state.links and not (state.ended or state.conflicts) and (link := rivals.link(state)):
            yield link


@dataclass
class _Rivals:
    signers: Signers
    subjects: Subjects
    transaction: Transaction
    unstored: Mapping[str, bytes]
    """The entry's own content, which the database does not have yet."""
    unlisted: list[str]
    """Likewise the memory that it writes."""
    _notes: dict[str, Note | None] = field(default_factory=dict)

    def link(self, state: MemoryState) -> Submission | None:
        note = self._note(state)
        if note is None or note.key is None or len(state.links) >= limits.LINKS:
            return None
        from cowitness.memory.linking import KeyJudge, judged, link_parts, observation

        room = room_state(self.subjects, state.written.record.room).terms
        stored = keys.under_key(
            self.transaction, room.room, note.key, keys.no_rivals(state, note, room)
        )
        # Ids are random, so each memory has its own order of preference. With one order for all,
        # retiring the rivals in that order would link every memory anew each time.
        stored.sort(key=lambda other: int(other, 16) ^ int(state.id, 16))
        for other in (memory_state(self.subjects, each) for each in (*self.unlisted, *stored)):
            if len(other.links) >= limits.LINKS or not keys.may_link(state, other, room):
                continue
            if (theirs := self._note(other)) is None or not keys.same_key(note, theirs):
                continue
            notes = (note, theirs) if state.written.index < other.written.index else (theirs, note)
            if (judgement := judged(KeyJudge(), *notes)).conflict:
                parts = link_parts(state.id, other.id, room.room, judgement)
                return observation(Link, KeyJudge(), *parts, self.subjects.registry, self.signers)
        return None

    def _note(self, state: MemoryState) -> Note | None:
        """None if its content is damaged, which must not stop the erasure of another memory."""
        if state.id not in self._notes:
            record = state.written.record
            wanted = [(state.subject, digest) for digest in (record.salt, record.content)]
            contents = Contents({**self.unstored, **self.transaction.content(wanted)})
            try:
                self._notes[state.id] = Note(**contents.document(state, state.written)["memory"])
            except VerificationFailed:
                self._notes[state.id] = None
        return self._notes[state.id]
