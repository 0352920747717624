"""The memory backend that works on the database itself. A server offers it over HTTP."""

import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable, missing_extra
from cowitness.common.text import printable
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.rooms import ROOMS, RoomState, party, unknown_room
from cowitness.consensus.records.memory import MEMORY, room_subject
from cowitness.ledger.local.backend import LocalBackend
from cowitness.memory import index
from cowitness.memory.backend import Matches, Progress, Query, Supersession, Tally
from cowitness.memory.index import Among, WordIndex
from cowitness.memory.loader import Loader
from cowitness.memory.relinking import relink
from cowitness.memory.terms import Audience
from cowitness.memory.words import query_words
from cowitness.storage.store import Store

if TYPE_CHECKING:
    from cowitness.memory.checking import Checker
    from cowitness.memory.detection import Embedder, Judge
    from cowitness.memory.vectors import VectorIndex

SLICE_SECONDS = 5.0
"""Long work is done in slices, so that no request outlasts a proxy's patience."""
_PAGE = 64
_FUSION = 60  # the constant of reciprocal rank fusion (Cormack et al. 2009)


class LocalMemoryBackend:
    """Nothing is loaded until it is needed, and a judge that cannot be loaded fails no write."""

    def __init__(
        self,
        backend: LocalBackend,
        judge: "Judge | None" = None,
        embedder: "Embedder | None" = None,
        store: Store | None = None,
    ) -> None:
        self._ledger, self.store = backend, store or backend.store
        self._judge, self._embedder = judge, embedder
        self._words = WordIndex(backend, self.store)
        backend.observe = partial(relink, backend.signers)

    @cached_property
    def _vectors(self) -> "VectorIndex | None":
        from cowitness.memory.detection import default_embedder

        embedder = self._embedder or default_embedder()
        if embedder is None:
            return None
        try:
            from cowitness.memory.vectors import VectorIndex
        except ImportError:
            raise missing_extra("semantic", "Searching by meaning") from None
        return VectorIndex(self._ledger, self.store, embedder)

    @cached_property
    def _checker(self) -> "Checker":
        from cowitness.memory.checking import Checker
        from cowitness.memory.detection import default_judge

        return Checker(self._ledger, self._judge or default_judge(), self._vectors)

    @cached_property
    def _on_a_copy(self) -> "LocalMemoryBackend":
        from cowitness.memory.backups import copy_of_index

        return LocalMemoryBackend(self._ledger, None, self._embedder, copy_of_index(self.store))

    def search(self, query: Query, reader: str | None) -> Matches:
        if self.store is self._ledger.store and self.store.is_backup():
            return self._on_a_copy.search(query, reader)
        audiences = self._audiences(query.room, reader)
        places = [_among(audience, query) for audience in audiences]
        matches, rankings = Matches(ids=[]), []
        try:
            self._words.follow()
        except Unavailable as error:  # as for someone who may only read the database
            matches.warning = f"The newest memories may be missing. {cause_of(error)}"
        if query.query.strip() and places:
            try:
                rankings.append(self._by_meaning(query, places, matches))
            except Exception as error:  # noqa: BLE001 (words still work without a model)
                matches.warning = f"Searched by words only. {cause_of(error)}"
        with self._words.reading() as search:
            scored: list[tuple[int, int]] = []
            for among in places:
                if query.query.strip():
                    scored += index.by_words(search, query_words(query.query), among, query.limit)
                else:
                    term = next(iter(among.having), among.audience.term("any"))
                    scored += [(item, 0) for item in index.newest(search, term, among, query.limit)]
            matches.ids = index.ids_of(search, _fused([_best(scored), *rankings])[: query.limit])
        # The index is not trusted even with an id.
        matches.ids = [state.id for state in Loader(self._ledger, reader).memories(matches.ids)]
        return matches

    def tally(self, rooms: Sequence[str], reader: str | None) -> list[Tally]:
        for room in rooms:
            self._audiences(room, reader)  # raises unless the reader may read it
        with self._words.reading() as search:
            return [
                Tally(
                    open_conflicts=search.length(lists.in_room("conflicts", room)),
                    unchecked=search.length(lists.in_room("unchecked", room)),
                )
                for room in rooms
            ]

    def check_quickly(self, memory: str, reader: str | None) -> None:
        state = Loader(self._ledger, reader).memory(memory)
        self._words.follow()
        if state.awaits_check:
            self._checker.quick().check(memory)

    def check_slice(
        self, room: str | None, again: bool, start: int, reader: str | None
    ) -> Progress:
        """Without a room, it is for the process that holds the database: it checks all rooms."""
        if room is not None:
            self._audiences(room, reader)  # raises unless the reader may read it
        elif again or reader is not None:
            raise InvalidInput("bad-query", "Name the room to check.")
        list_name = (
            lists.in_room("memories" if again else "unchecked", room) if room else lists.UNCHECKED
        )
        with self.store.reading() as transaction:
            page = transaction.listed(list_name, start, most=_PAGE + 1)
        end, progress = time.monotonic() + SLICE_SECONDS, Progress()
        self._words.follow()
        if page and not self._embed_until(end):
            return Progress(next=start)
        for count, (position, subject) in enumerate(page):
            if count == _PAGE or (count and time.monotonic() > end):
                progress.next = position
                break
            self._check(subject.removeprefix(MEMORY), again, progress)
        return progress

    def compare(self, a: str, b: str, reader: str | None) -> None:
        loader = Loader(self._ledger, reader)
        self._checker.compare(loader.memory(a), loader.memory(b))

    def link_rivals(self, conflict: str, keep: str, reader: str | None) -> list[Supersession]:
        from cowitness.memory.checking import Checker
        from cowitness.memory.settling import link_rivals

        pair = Loader(self._ledger, reader).pair(conflict)
        registry = self._ledger.read([], reader).registry
        self._words.follow()
        person = registry.principal(reader or registry.founder)
        return link_rivals(Checker(self._ledger, None), pair, keep, person)

    def maintain(self) -> bool:
        """A little of the work that makes later searches quick. Says whether more is to do."""
        self._words.follow()
        return self._vectors is not None and (self._vectors.step() or self._vectors.maintain())

    def reindex(self) -> None:
        self._words.clear()
        self._words.follow()

    def _check(self, memory: str, again: bool, progress: Progress) -> None:
        checker, state = self._checker, Loader(self._ledger, None).memory(memory)
        if state.ended or not (again or state.awaits_check):
            return
        try:
            progress.linked += checker.check(memory)
            progress.examined += 1
        except Unavailable:
            raise
        except Exception as error:  # noqa: BLE001 (one memory must not hold up the others)
            progress.failed[memory] = cause_of(error)

    def _embed_until(self, end: float) -> bool:
        """Whether every memory has its vectors."""
        while self._vectors and self._vectors.step():
            if time.monotonic() > end:
                return False
        return True

    def _by_meaning(self, query: Query, places: list[Among], matches: Matches) -> list[int]:
        if (vectors := self._vectors) is None:
            return []
        vector = vectors.embed([query.query])
        if not self._embed_until(time.monotonic() + SLICE_SECONDS):
            with self._words.reading() as search:
                if any(vectors.lags(search, among.audience) for among in places):
                    matches.warning = "The newest memories can be found only by their words so far."
        found = [hit for among in places for hit in vectors.nearest(vector, among, query.limit)[0]]
        matches.by_meaning = True
        return _best(found)

    def _audiences(self, room: str | None, reader: str | None) -> list[Audience]:
        if room is None:
            with self.store.reading() as transaction:
                subjects = [subject for _, subject in transaction.listed(ROOMS)]
        else:
            subjects = [room_subject(room)]
        reading = self._ledger.read(subjects, reader)
        principal = reading.registry.principal(reader or reading.registry.founder)
        rooms = [
            state.terms.room
            for state in cast(list[RoomState], reading.states.values())
            if state.history and (reader is None or state.is_open_to(principal))
        ]
        if room is not None and not rooms:
            raise unknown_room(room, reader)
        own = party(principal.name, principal.org)
        return [Audience(name, private_to) for name in rooms for private_to in (None, own)]


def cause_of(error: Exception) -> str:
    """A plugged-in judge's own message may quote a memory, so only its kind is given."""
    return (
        printable(str(error))
        if isinstance(error, CowitnessError)
        else f"The detector raised {type(error).__name__}."
    )


def _among(audience: Audience, query: Query) -> Among:
    keys = [audience.term("key", query.key)] if query.key else []
    return Among(audience, having=[*keys, *(audience.term("tag", tag) for tag in query.tags)])


def _best(scored: Sequence[tuple[int, float]]) -> list[int]:
    return [item for item, _ in sorted(scored, key=lambda hit: (-hit[1], -hit[0]))]


def _fused(rankings: Sequence[list[int]]) -> list[int]:
    scores: dict[int, float] = {}
    for ranking in rankings:
        for place, item in enumerate(ranking):
            scores[item] = scores.get(item, 0) + 1 / (_FUSION + place)
    return sorted(scores, key=lambda item: -scores[item])
