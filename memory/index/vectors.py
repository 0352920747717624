"""The search by meaning: a vector for each sentence in the database, and USearch in memory."""

from collections import defaultdict
from collections.abc import Sequence
from threading import Lock
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from usearch.index import Index, MetricKind  # type: ignore[attr-defined]
from usearch.index import search as exact_search

from cowitness.common.errors import InvalidInput
from cowitness.consensus.memory import lists
from cowitness.memory.detection import Embedder, sentences
from cowitness.memory.index.words import CURSOR, Among, RoomAudience, WordIndex
from cowitness.memory.loader import Loader

Vectors = NDArray[np.int8]

_PAGE = 64  # memories, or about as many sentences, in one step
_SLOTS = sentences.MAX_SENTENCES  # a key is an item and the place of a sentence in it
_LOOSE = 2048  # up to this many, comparing with each is as quick as a graph
_GROWTH = 256
_SPARE = 4  # neighbours fetched for each one wanted, since filters come afterwards


class _Space:
    """One audience's vectors. A graph takes long to build, so a process that searches only once
    compares with every vector, and one that stays moves them into the graph a few at a time.

    Comparing with 100,000 vectors takes 11 ms, which makes a recall about 1.5 times as slow.
    """

    def __init__(self, dimensions: int) -> None:
        self.following = 0
        self.searched = False
        self._graph = Index(ndim=dimensions, metric=MetricKind.Cos, dtype="i8")
        self._keys = np.empty(0, np.uint64)
        self._loose: Vectors = np.empty((0, dimensions), np.int8)

    def add(self, rows: Sequence[tuple[int, bytes]]) -> None:
        if not rows:
            return
        width = self._loose.shape[1]
        keys = [item * _SLOTS + at for item, data in rows for at in range(len(data) // width)]
        vectors = np.frombuffer(b"".join(data for _, data in rows), np.int8).reshape(-1, width)
        self._keys = np.concatenate([self._keys, np.array(keys, np.uint64)])
        self._loose = np.concatenate([self._loose, vectors]) if len(self._loose) else vectors
        self.following = rows[-1][0] + 1

    def remove(self, item: int) -> None:
        if (gone := self._keys // _SLOTS == item).any():
            self._keys, self._loose = self._keys[~gone], self._loose[~gone]
        if len(self._graph):
            self._graph.remove(np.arange(item * _SLOTS, (item + 1) * _SLOTS, dtype=np.uint64))

    def grow(self) -> bool:
        """Whether there was something to move into the graph."""
        if len(self._keys) <= (_GROWTH if len(self._graph) else _LOOSE):
            return False
        self._graph.add(self._keys[:_GROWTH], self._loose[:_GROWTH], threads=1)
        self._keys, self._loose = self._keys[_GROWTH:], self._loose[_GROWTH:]
        return True

    def nearest(self, vector: Vectors, most: int, floor: float) -> dict[int, float]:
        """Items and the cosine of their closest sentence, if it reaches `floor`, closest first."""
        found: list[Any] = []
        if len(self._graph):
            found += self._graph.search(vector, most, threads=1).to_list()
        if count := min(most, len(self._keys)):
            loose = exact_search(self._loose, vector, count, MetricKind.Cos, exact=True, threads=1)
            found += [(int(self._keys[row]), distance) for row, distance in loose.to_list()]
        best: dict[int, float] = {}
        for cosine, key in sorted(((1 - distance, key) for key, distance in found), reverse=True):
            if cosine >= floor:
                best.setdefault(key // _SLOTS, cosine)
        return best


class VectorIndex:
    """Embeds the memories that the word index holds. The caller brings that up to date first."""

    def __init__(self, words: WordIndex, embedder: Embedder) -> None:
        self._words, self._embedder = words, embedder
        self._cursor = f"vectors {embedder.name}"
        self._spaces: dict[int, _Space] = defaultdict(lambda: _Space(embedder.dimensions))
        self._retired = 0
        self._lock = Lock()

    def embed(self, texts: Sequence[str]) -> Vectors:
        vectors = np.array(self._embedder.embed(texts), np.float32)
        if vectors.shape != (len(texts), self._embedder.dimensions):
            raise InvalidInput("bad-detector", "The embedder's vectors have the wrong shape.")
        # A cosine ignores length, so each vector may use the whole range of a byte.
        peaks = np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-9)
        return cast(Vectors, np.round(vectors / peaks * 127).astype(np.int8))

    def step(self) -> bool:
        """Embeds the next few memories, and says whether there were any."""
        with self._words.reading() as search:
            start = search.cursor(self._cursor)
            items = search.items(start, _PAGE)
        if not items:
            return False
        loader = Loader(self._words.backend)
        states = loader.load(items.values())
        notes = loader.notes(states)
        rows, stop, embedded = [], max(items) + 1, 0
        for state in states:
            if embedded >= _PAGE:
                stop = state.written.index
                break
            if state.id in notes and (claims := sentences.read(notes[state.id].text).claims):
                data = self.embed([claim.text for claim in claims]).tobytes()
                rows.append((self._name(RoomAudience.of(state)), state.written.index, data))
                embedded += len(claims)
        with self._words.writing() as search:
            if search.advance(self._cursor, start, stop):
                still_there = search.subjects(items)
                search.add_vectors([row for row in rows if row[1] in still_there])
        return True

    def lags(self, audience: RoomAudience) -> bool:
        """Whether some memory of this audience has no vectors yet."""
        with self._words.reading() as search:
            newest = search.newest(audience.term("any"), 1)
            return any(item >= search.cursor(self._cursor) for item in newest)

    def maintain(self) -> bool:
        """Drops what was retired or erased, builds a little, and says whether more is to do."""
        with self._lock:
            self._drop_retired()
            return any(space.grow() for space in self._spaces.values())

    def nearest(self, vectors: Vectors, among: Among, most: int) -> list[dict[int, float]]:
        """For each vector, items and their cosines, the closest first."""
        name = self._name(among.audience)
        with self._lock:
            self._drop_retired()
            space = self._spaces[name]
            with self._words.reading() as search:
                space.add(search.vectors(name, space.following))
            if space.searched:
                space.grow()
            space.searched = True
            found = [space.nearest(each, most * _SPARE, self._embedder.floor) for each in vectors]
        with self._words.reading() as search:
            passed = search.subjects(set().union(*found), among)
        return [dict([hit for hit in hits.items() if hit[0] in passed][:most]) for hits in found]

    def _drop_retired(self) -> None:
        with self._words.reading() as search:
            stop = search.cursor(CURSOR)
            start = self._retired if self._spaces else stop
            retired = search.transaction.listed(lists.RETIRED, start, stop)
        for state in Loader(self._words.backend).load(subject for _, subject in retired):
            if space := self._spaces.get(self._name(RoomAudience.of(state))):
                space.remove(state.written.index)
        self._retired = stop

    def _name(self, audience: RoomAudience) -> int:
        return audience.term("vectors", self._embedder.name)
