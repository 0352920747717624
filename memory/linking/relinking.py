"""When a memory's last conflict closes while it still has a rival, links the two.

This runs inside the commit that closes the conflict, so no reader and no gate sees the memory
uncontested in between.
"""

from collections.abc import Iterator, Mapping
from functools import cache

from cowitness.common.errors import VerificationFailed
from cowitness.consensus.format import limits
from cowitness.consensus.memory.memories import MemoryState, memory_state
from cowitness.consensus.memory.notes import MemoryNote
from cowitness.consensus.memory.rooms import room_state
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.memory import Deprecation, MemoryErasure, NewMemory, Settlement
from cowitness.consensus.subjects import Subjects
from cowitness.ledger.backend import Submission
from cowitness.ledger.results.contents import Contents
from cowitness.memory.linking.links import draft_link, may_link, possible_rivals
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.transaction import Transaction


def relink(
    signers: Signers,
    entry: Entry[Record],
    content: Mapping[str, bytes],
    subjects: Subjects,
    transaction: Transaction,
) -> Iterator[Submission]:
    """The links that must follow `entry`. Each is appended before the next is asked for.

    The database does not yet hold the entry's `content`, nor list a memory that it writes.
    """
    record, replacement = entry.record, []
    match record:
        case NewMemory(replaces=str(old)):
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

    @cache
    def note_of(state: MemoryState) -> dict[str, MemoryNote]:
        """By its id. Damaged content gives nothing, as it must not stop another's erasure."""
        written = state.written.record
        stored = transaction.content(
            [(state.subject, written.salt), (state.subject, written.content)]
        )
        try:
            document = Contents({**content, **stored}).document(state, state.written)
        except VerificationFailed:
            return {}
        return {state.id: MemoryNote(**document["memory"])}

    for state in (memory_state(subjects, each) for each in sorted(freed)):
        if state.ended or state.conflicts or not 0 < len(state.links) < limits.LINKS:
            continue
        note, room = note_of(state), room_state(subjects, state.written.record.room).terms
        rivals = possible_rivals(transaction, state, note[state.id], room) if note else []
        # Ids are random, so each memory has its own order of preference. With one order for all,
        # retiring the rivals in that order would link every memory anew each time.
        rivals.sort(key=lambda other: int(other, 16) ^ int(state.id, 16))
        for other in (memory_state(subjects, each) for each in (*replacement, *rivals)):
            may = len(other.links) < limits.LINKS and may_link(state, other, room)
            if may and (link := draft_link(state, other, note | note_of(other))):
                yield link.signed(subjects.registry, signers)
                break
