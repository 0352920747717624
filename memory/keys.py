"""Finds the memories under one key. Two of them whose values differ are rivals.

Linking every two rivals would take links by the square of their number. So only this is kept true:
a memory that has a rival is in some open conflict. `checking` makes it so for a new memory,
`relinking` when a conflict closes, and `settling` adds the links that one decision needs.
"""

from cowitness.common.errors import Refused
from cowitness.common.text import fold
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.notes import Note
from cowitness.consensus.memory.pairs import check_pairable
from cowitness.consensus.records.memory import MEMORY, PAIR, Room, pair_id
from cowitness.memory.index import CURSOR
from cowitness.memory.terms import Audience
from cowitness.storage.search import Search
from cowitness.storage.transaction import END, Transaction


def same_key(a: Note, b: Note) -> bool:
    return a.key is not None and b.key is not None and fold(a.key) == fold(b.key)


def under_key(
    transaction: Transaction, room: str, key: str, lacking: list[int], before: int = END
) -> list[str]:
    """The ids of the shared memories that may be under `key`, newest first.

    Those that the index has yet to reach are all included, so the caller compares the keys.
    """
    search = Search(transaction)
    indexed = search.holders(Audience(room).term("key", key), before, lacking)
    later = transaction.listed(lists.in_room("memories", room), search.cursor(CURSOR), before)
    subjects = [*(subject for _, subject in reversed(later)), *indexed]
    return [subject.removeprefix(MEMORY) for subject in dict.fromkeys(subjects)]


def no_rivals(state: MemoryState, note: Note, room: Room) -> list[int]:
    """Terms that rule a memory out as a rival of this one, without loading it."""
    audience = Audience(room.room)
    own = [] if room.within_orgs else [audience.term("party", state.party)]
    return [audience.value(note.text), *own]


def contested_in(transaction: Transaction, room: str) -> set[str]:
    """The ids of the room's memories that are in an open conflict."""
    pairs = transaction.listed(lists.in_room("conflicts", room))
    return {side for _, subject in pairs for side in subject.removeprefix(PAIR).split("-")}


def may_link(a: MemoryState, b: MemoryState, room: Room) -> bool:
    try:
        check_pairable(a, b, room)
    except Refused:
        return False
    return pair_id(a.id, b.id) not in a.links
