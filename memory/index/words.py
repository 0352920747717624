"""The word index: it follows the log, and ranks memories by BM25.

It holds terms: numbers that stand for a word, a key or a tag. Each audience, a room's members or
one organisation within it, has terms of its own. So a private memory changes no rank and no count
that anyone else sees.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cowitness.common.text import fold
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.notes import MemoryNote
from cowitness.consensus.records.memory import MEMORY
from cowitness.ledger.local.backend import LocalBackend
from cowitness.memory.loader import Loader
from cowitness.memory.words import words
from cowitness.storage.search import SearchTables, TermFilter
from cowitness.storage.store import Store

Facet = Literal["word", "key", "value", "title", "tag", "party", "any", "vectors"]

CURSOR = "terms 2"
"""When `weights` changes, a new name here has every memory indexed anew."""
PAGE = 256
QUERY_WORDS = 16
DEPTH = 1024
"""How many memories a query scores. They are taken from its rarest words first."""
_LEAST_DEPTH = 16
_COUNTED = 4096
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


class WordIndex:
    def __init__(self, backend: LocalBackend, store: Store) -> None:
        """`store` holds the search tables. It is the ledger's own, unless that is a backup."""
        self.backend, self.store = backend, store

    @contextmanager
    def reading(self) -> Iterator[SearchTables]:
        with self.store.reading() as transaction:
            yield SearchTables(transaction)

    @contextmanager
    def writing(self) -> Iterator[SearchTables]:
        with self.store.writing() as transaction:
            transaction.head()  # takes the writers' lock, so no erasure comes between
            yield SearchTables(transaction)

    def follow(self) -> None:
        """Catches up with the log. Any number of processes may do so at once."""
        while True:
            with self.reading() as search:
                start, stop = search.cursor(CURSOR), search.transaction.head()[0]
                written = search.transaction.listed(lists.WRITTEN, start, stop, PAGE)
                full = len(written) == PAGE
                stop = written[-1][0] + 1 if full else stop
                retired = search.transaction.listed(lists.RETIRED, start, stop)
            if not written and not retired:
                return
            new = [subject for _, subject in written]
            if self._advance(start, stop, new, [subject for _, subject in retired]) and not full:
                return

    def clear(self) -> None:
        with self.writing() as search:
            search.clear()

    def _advance(self, start: int, stop: int, new: list[str], retired: list[str]) -> bool:
        loader = Loader(self.backend)
        live = [state for state in loader.load(new) if not state.ended]
        notes = loader.notes(live)
        found = {each: weights(each, notes[each.id]) for each in live if each.id in notes}
        with self.writing() as search:
            if not search.advance(CURSOR, start, stop):
                return False
            salts = search.transaction.content([(each.subject, each.salt) for each in found])
            kept = {each.written.index: each for each in found if each.salt in salts}
            rows = [(term, at, weight) for at in kept for term, weight in found[kept[at]].items()]
            search.add({at: each.subject for at, each in kept.items()}, sorted(rows))
            search.transaction.forget(retired)
        return True


def by_words(search: SearchTables, query: Sequence[str], among: Among, most: int) -> dict[int, int]:
    """Items and their BM25 scores, best first. The work does not grow with the room."""
    counts = search.frequencies({among.audience.term("word", word) for word in query}, _COUNTED)
    rarest = sorted((count, term) for term, count in counts.items() if count)[:QUERY_WORDS]
    rarity, depths, left = {}, {}, DEPTH
    for count, term in rarest:
        rarity[term] = round(100 * math.log(1 + _COUNTED / count))
        depths[term] = max(min(count, left), _LEAST_DEPTH)
        left -= depths[term]
    return search.rank(rarity, depths, most, among) if rarest else {}


def ids_of(search: SearchTables, items: Sequence[int]) -> list[str]:
    subjects = search.subjects(items)
    return [subjects[item].removeprefix(MEMORY) for item in items if item in subjects]
