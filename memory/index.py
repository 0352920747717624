"""The word index, and searches in it. It only suggests ids: each memory is then read from the
ledger, under the reader's name, before anyone sees it.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cowitness.consensus.memory import lists
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.records.memory import MEMORY
from cowitness.ledger.local.backend import LocalBackend
from cowitness.memory import terms
from cowitness.memory.loader import Loader
from cowitness.memory.terms import Audience
from cowitness.storage.search import Search
from cowitness.storage.store import Store
from cowitness.storage.transaction import END

CURSOR = "terms 2"
"""When `terms.weights` changes, a new name here has every memory indexed anew."""
PAGE = 256
QUERY_WORDS = 16
DEPTH = 1024
"""How many memories a query scores. They are taken from its rarest words first."""
_LEAST_DEPTH = 16
_COUNTED = 4096


@dataclass(frozen=True, slots=True)
class Among:
    """The memories that a search considers: `having` and `lacking` hold terms."""

    audience: Audience
    before: int = END
    having: Collection[int] = ()
    lacking: Collection[int] = ()


class WordIndex:
    def __init__(self, backend: LocalBackend, store: Store | None = None) -> None:
        """`store` holds the search tables, if they are not the ledger's own."""
        self._backend, self._store = backend, store or backend.store

    @contextmanager
    def reading(self) -> Iterator[Search]:
        with self._store.reading() as transaction:
            yield Search(transaction)

    def follow(self) -> None:
        """Catches up with the log. Any number of processes may do so at once."""
        while True:
            with self._store.reading() as transaction:
                start, stop = Search(transaction).cursor(CURSOR), transaction.head()[0]
                written = transaction.listed(lists.WRITTEN, start, stop, PAGE)
                full = len(written) == PAGE
                stop = written[-1][0] + 1 if full else stop
                retired = transaction.listed(lists.RETIRED, start, stop)
            if not written and not retired:
                return
            new = [subject for _, subject in written]
            if self._advance(start, stop, new, [subject for _, subject in retired]) and not full:
                return

    def clear(self) -> None:
        with self._store.writing() as transaction:
            transaction.head()
            Search(transaction).clear()

    def _advance(self, start: int, stop: int, new: list[str], retired: list[str]) -> bool:
        found = self._weigh(new)
        with self._store.writing() as transaction:
            transaction.head()  # takes the writers' lock, so no erasure comes between
            search = Search(transaction)
            if search.cursor(CURSOR) != start:
                return False
            salts = transaction.content([(f.subject, f.written.record.salt) for f in found])
            kept = {f.written.index: f.subject for f in found if f.written.record.salt in salts}
            search.add(list(kept.items()), _rows(found, kept))
            transaction.forget(retired)
            search.move(CURSOR, stop)
        return True

    def _weigh(self, subjects: list[str]) -> dict[MemoryState, dict[int, int]]:
        """The terms of those that are live."""
        loader = Loader(self._backend, None)
        states = loader.memories(subject.removeprefix(MEMORY) for subject in subjects)
        live = [state for state in states if not state.ended]
        notes = loader.notes(live)
        return {each: terms.weights(each, notes[each.id]) for each in live if each.id in notes}


def _rows(
    found: dict[MemoryState, dict[int, int]], items: Collection[int]
) -> list[tuple[int, int, int]]:
    return sorted(
        (term, state.written.index, weight)
        for state, weights in found.items()
        if state.written.index in items
        for term, weight in weights.items()
    )


def by_words(
    search: Search, words: Sequence[str], among: Among, most: int
) -> list[tuple[int, int]]:
    """Items and their BM25 scores, best first. The work does not grow with the room."""
    counts = search.frequencies({among.audience.term("word", word) for word in words}, _COUNTED)
    rarest = sorted((count, term) for term, count in counts.items() if count)[:QUERY_WORDS]
    weights, depths, left = {}, {}, DEPTH
    for count, term in rarest:
        weights[term] = round(100 * math.log(1 + _COUNTED / count))
        depths[term] = max(min(count, left), _LEAST_DEPTH)
        left -= depths[term]
    if not rarest:
        return []
    return search.rank(
        weights, depths, most, before=among.before, having=among.having, lacking=among.lacking
    )


def newest(search: Search, term: int, among: Among, most: int) -> list[int]:
    ranked = search.rank(
        {}, {term: most}, most, before=among.before, having=among.having, lacking=among.lacking
    )
    return [item for item, _ in ranked]


def ids_of(search: Search, items: Sequence[int]) -> list[str]:
    subjects = search.subjects(items)
    return [subjects[item].removeprefix(MEMORY) for item in items if item in subjects]
