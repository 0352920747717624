"""The word index: it follows the log, and ranks memories by BM25."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cowitness.consensus.memory import lists
from cowitness.consensus.records.memory import MEMORY
from cowitness.ledger.local.backend import LocalBackend
from cowitness.memory.index import terms
from cowitness.memory.index.terms import Among
from cowitness.memory.loader import Loader
from cowitness.storage.search import SearchTables
from cowitness.storage.store import Store

CURSOR = "terms 2"
"""When `terms.weights` changes, a new name here has every memory indexed anew."""
PAGE = 256
QUERY_WORDS = 16
DEPTH = 1024
"""How many memories a query scores. They are taken from its rarest words first."""
_LEAST_DEPTH = 16
_COUNTED = 4096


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
        found = {each: terms.weights(each, notes[each.id]) for each in live if each.id in notes}
        with self.writing() as search:
            if not search.advance(CURSOR, start, stop):
                return False
            salts = search.transaction.content([(each.subject, each.salt) for each in found])
            kept = {each.written.index: each for each in found if each.salt in salts}
            rows = [(term, at, weight) for at in kept for term, weight in found[kept[at]].items()]
            search.add({at: each.subject for at, each in kept.items()}, sorted(rows))
            search.transaction.forget(retired)
        return True


def by_words(search: SearchTables, words: Sequence[str], among: Among, most: int) -> dict[int, int]:
    """Items and their BM25 scores, best first. The work does not grow with the room."""
    counts = search.frequencies({among.audience.term("word", word) for word in words}, _COUNTED)
    rarest = sorted((count, term) for term, count in counts.items() if count)[:QUERY_WORDS]
    weights, depths, left = {}, {}, DEPTH
    for count, term in rarest:
        weights[term] = round(100 * math.log(1 + _COUNTED / count))
        depths[term] = max(min(count, left), _LEAST_DEPTH)
        left -= depths[term]
    return search.rank(weights, depths, most, among) if rarest else {}


def ids_of(search: SearchTables, items: Sequence[int]) -> list[str]:
    subjects = search.subjects(items)
    return [subjects[item].removeprefix(MEMORY) for item in items if item in subjects]
