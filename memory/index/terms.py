"""Turns text into search terms: the numbers under which the search tables index a memory.

Each audience, a room's members or one organisation within it, has terms of its own. So a private
memory changes no rank and no count that anyone else sees.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cowitness.common.text import fold
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.notes import MemoryNote
from cowitness.memory.words import words
from cowitness.storage.search import TermFilter

Facet = Literal["word", "key", "value", "title", "tag", "party", "any", "vectors"]

# BM25's usual constants. The average length is fixed, so no memory's weight depends on another.
_SATURATION, _LENGTH_SHARE, _AVERAGE_WORDS = 1.2, 0.75, 24
_UNIT = 100


class RoomAudience(NamedTuple):
    """Who may read a memory: the members of a room or, if it is private, one party among them."""

    room: str
    party: str | None = None

    @classmethod
    def of(cls, memory: MemoryState) -> "RoomAudience":
        record = memory.written.record
        return cls(record.room, memory.party if record.private else None)

    def term(self, facet: Facet, value: str = "") -> int:
        name = "\t".join((fold(self.room), self.party or "", facet, fold(value)))
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1

    def value(self, text: str) -> int:
        """The term of exactly this text, since case can be all that tells two values apart."""
        return self.term("value", hashlib.sha256(text.encode()).hexdigest())


@dataclass(frozen=True)
class Among(TermFilter):
    """The memories that a search considers."""

    audience: RoomAudience


def weights(memory: MemoryState, note: MemoryNote) -> dict[int, int]:
    """Every term of a memory, with how much it says about it."""
    audience = RoomAudience.of(memory)
    counts = Counter(words(" ".join([note.text, note.title or "", note.key or "", *note.tags])))
    length = 1 - _LENGTH_SHARE + _LENGTH_SHARE * counts.total() / _AVERAGE_WORDS
    found = {
        audience.term("word", word): max(1, round(_UNIT * count / (count + _SATURATION * length)))
        for word, count in counts.items()
    }
    facets = [audience.term("any"), audience.term("party", memory.party)]
    facets += [audience.term("tag", tag) for tag in note.tags]
    if note.title:
        facets.append(audience.term("title", note.title))
    if note.key:
        facets += [audience.term("key", note.key), audience.value(note.text)]
    return found | dict.fromkeys(facets, 0)
