"""The work that needs the database, the models or the ledger's key: searching and checking.

A server offers each method that takes a `reader`, and shows its docstring as the route's help.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from cowitness.common.errors import CowitnessError, Unavailable, missing_extra
from cowitness.common.text import printable
from cowitness.consensus.format.model import Count, MemoryId, Name
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.pairs import check_pairable
from cowitness.consensus.memory.rooms import ROOMS, party
from cowitness.consensus.records.memory import MEMORY
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.session import PAGE
from cowitness.memory.backends import messages
from cowitness.memory.backends.messages import CheckedSlice, Matches, Query
from cowitness.memory.detection import Embedder, Judge, default_embedder, default_judge
from cowitness.memory.index.backups import copy_of_index
from cowitness.memory.index.words import Among, RoomAudience, WordIndex, by_words, ids_of
from cowitness.memory.linking import settling
from cowitness.memory.linking.checking import Checker
from cowitness.memory.linking.relinking import relink
from cowitness.memory.loader import Loader
from cowitness.memory.words import query_words
from cowitness.storage.store import Store

if TYPE_CHECKING:
    from cowitness.memory.index.vectors import VectorIndex

SLICE_SECONDS = 5.0
"""Long work is done in slices, so that no request outlasts a proxy's patience."""
_PAGE = 64
_FUSION = 60  # the constant of reciprocal rank fusion (Cormack et al. 2009)


class LocalMemoryBackend:
    """Searches and checks on the database. A model is loaded only when it is first needed."""

    def __init__(
        self,
        backend: LocalBackend,
        judge: Judge | None = None,
        embedder: Embedder | None = None,
        store: Store | None = None,
    ) -> None:
        self._ledger, self._judge, self._embedder = backend, judge, embedder
        self.words = WordIndex(backend, store or backend.store)
        backend.observe = partial(relink, backend.signers)

    @cached_property
    def _vectors(self) -> "VectorIndex | None":
        embedder = self._embedder or default_embedder()
        if embedder is None:
            return None
        try:
            from cowitness.memory.index.vectors import VectorIndex
        except ImportError:
            raise missing_extra("semantic", "Searching by meaning") from None
        return VectorIndex(self.words, embedder)

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self.words, self._judge or default_judge(), self._vectors)

    @cached_property
    def _on_a_copy(self) -> "LocalMemoryBackend":
        copy = copy_of_index(self._ledger.store)
        return LocalMemoryBackend(self._ledger, None, self._embedder, copy)

    def search(self, reader: str | None, query: Query) -> Matches:
        """The ids that `/recall` would match, for clients that read and verify the entries."""
        if self.words.store is self._ledger.store and self.words.store.is_backup():
            return self._on_a_copy.search(reader, query)
        loader = Loader(self._ledger, reader)
        places = [_among(audience, query) for audience in self._audiences(loader, query.room)]
        matches, by_meaning = Matches(ids=[]), {}
        try:
            self.words.follow()
        except Unavailable as error:  # as for someone who may only read the database
            matches.warning = f"The newest memories may be missing. {cause_of(error)}"
        if query.query.strip() and places:
            try:
                by_meaning = self._by_meaning(query, places, matches)
            except Exception as error:  # noqa: BLE001 (words still work without a model)
                matches.warning = f"Searched by words only. {cause_of(error)}"
        scored: dict[int, int] = {}
        with self.words.reading() as search:
            for among in places:
                if query.query.strip():
                    scored |= by_words(search, query_words(query.query), among, query.limit)
                else:
                    term = next(iter(among.having), among.audience.term("any"))
                    scored |= dict.fromkeys(search.newest(term, query.limit, among), 0)
            ids = ids_of(search, _fused([scored, by_meaning])[: query.limit])
        matches.ids = [state.id for state in loader.memories(ids)]  # only what the reader may see
        return matches

    def tally(
        self, reader: str | None, rooms: Annotated[list[Name], Field(max_length=PAGE)]
    ) -> messages.Tallies:
        """For each room, its numbers of open conflicts and of unchecked memories."""
        loader = Loader(self._ledger, reader)
        names = [loader.room(room).terms.room for room in rooms]
        with self.words.reading() as search:
            counts = [
                messages.RoomCounts(
                    open_conflicts=search.length(lists.in_room("conflicts", name)),
                    unchecked=search.length(lists.in_room("unchecked", name)),
                )
                for name in names
            ]
        return messages.Tallies(tallies=counts)

    def newest(
        self,
        reader: str | None,
        what: lists.RoomList,
        room: Name | None,
        skip: Count,
        most: Annotated[int, Field(ge=1, le=PAGE)],
    ) -> messages.Newest:
        """A page of ids, newest first, from a list of one room or of all that you may read."""
        audiences = self._audiences(Loader(self._ledger, reader), room)
        names = [lists.in_room(what, *audience) for audience in audiences]
        with self.words.reading() as search:
            ids = [subject.partition(":")[2] for subject in search.last(names, skip, most)]
            return messages.Newest(ids=ids, total=search.length(*names))

    def check_quickly(self, reader: str | None, memory: MemoryId) -> None:
        """Does at once as much of a new memory's check as needs no model."""
        state = Loader(self._ledger, reader).memory(memory)
        self.words.follow()
        if state.awaits_check:
            self._checker.quick().check(memory)

    def check_slice(
        self, reader: str | None, room: Name, again: bool = False, start: Count = 0
    ) -> CheckedSlice:
        """Checks a room for a few seconds. Repeat it with `next` as `start`, until that is null.

        `again` includes the memories that were checked before.
        """
        name = Loader(self._ledger, reader).room(room).terms.room
        return self.check_listed(
            lists.in_room("memories" if again else "unchecked", name), start, again
        )

    def compare(self, reader: str | None, a: MemoryId, b: MemoryId) -> None:
        """Judges two memories. If they conflict, `/links` shows it afterwards."""
        loader = Loader(self._ledger, reader)
        first = loader.memory(a)
        check_pairable(first, loader.memory(b), loader.room_of(first))
        list(self._checker.judge_each(first, [b], loader))

    def link_rivals(
        self, reader: str | None, conflict: messages.PairId, keep: MemoryId
    ) -> messages.Supersessions:
        """Links the other values under a conflict's key, so that one batch can settle them all.

        Sign a settlement for each item in order, then one for the conflict. The list is empty
        unless you may settle the conflict.
        """
        loader = Loader(self._ledger, reader)
        pair = loader.pair(conflict)
        self.words.follow()
        plan = settling.link_rivals(self.words, pair, keep, loader.principal)
        items = [messages.Supersession(memory=rival, stands=plan[rival]) for rival in plan]
        return messages.Supersessions(items=items)

    def check_listed(self, list_name: str, start: int, again: bool = False) -> CheckedSlice:
        """Checks the memories on one of the ledger's lists, for a few seconds."""
        with self.words.reading() as search:
            page = search.transaction.listed(list_name, start, most=_PAGE + 1)
        end, done = time.monotonic() + SLICE_SECONDS, CheckedSlice()
        self.words.follow()
        if page and not self._embed_until(end):
            return CheckedSlice(next=start)
        for count, (position, subject) in enumerate(page):
            if count == _PAGE or (count and time.monotonic() > end):
                done.next = position
                break
            self._check(subject.removeprefix(MEMORY), again, done)
        return done

    def log_size(self) -> int:
        """As of the last poll that the process made, so asking often costs nothing more."""
        return self._ledger.growth.size()

    def maintain(self) -> bool:
        """A little of the work that makes later searches quick. Says whether more is to do."""
        self.words.follow()
        return self._vectors is not None and (self._vectors.step() or self._vectors.maintain())

    def _check(self, memory: str, again: bool, done: CheckedSlice) -> None:
        checker, state = self._checker, Loader(self._ledger).memory(memory)
        if state.ended or not (again or state.awaits_check):
            return
        try:
            done.linked += checker.check(memory)
            done.examined += 1
        except Unavailable:
            raise
        except Exception as error:  # noqa: BLE001 (one memory must not hold up the others)
            done.failed[memory] = cause_of(error)

    def _embed_until(self, end: float) -> bool:
        """Whether every memory has its vectors."""
        while self._vectors and self._vectors.step():
            if time.monotonic() > end:
                return False
        return True

    def _by_meaning(self, query: Query, places: list[Among], matches: Matches) -> dict[int, float]:
        if (vectors := self._vectors) is None:
            return {}
        vector, found = vectors.embed([query.query]), dict[int, float]()
        is_whole = self._embed_until(time.monotonic() + SLICE_SECONDS)
        for among in places:
            if not is_whole and vectors.lags(among.audience):
                matches.warning = "The newest memories can be found only by their words so far."
            found |= vectors.nearest(vector, among, query.limit)[0]
        matches.by_meaning = True
        return found

    def _audiences(self, loader: Loader, room: str | None) -> list[RoomAudience]:
        """Those that the reader belongs to, in one room or in all. Raises `unknown-room`."""
        if room is None:
            with self.words.reading() as search:
                listed = search.transaction.listed(ROOMS)
            rooms = list(filter(loader.may_read, loader.load(subject for _, subject in listed)))
        else:
            rooms = [loader.room(room)]
        own = party(loader.principal.name, loader.principal.org)
        return [RoomAudience(each.terms.room, within) for each in rooms for within in (None, own)]


def cause_of(error: Exception) -> str:
    """Why a check failed. A plugged-in judge's message may quote a memory, so it is left out."""
    if isinstance(error, CowitnessError):
        return printable(str(error))
    return f"The detector raised {type(error).__name__}."


def _among(audience: RoomAudience, query: Query) -> Among:
    keys = [audience.term("key", query.key)] if query.key else []
    return Among(audience, having=[*keys, *(audience.term("tag", tag) for tag in query.tags)])


def _fused(searches: Sequence[Mapping[int, float]]) -> list[int]:
    """One ranking, from the scores that each search gave the items."""
    fused: dict[int, float] = defaultdict(float)
    for scores in searches:
        for place, item in enumerate(sorted(scores, key=lambda item: (-scores[item], -item))):
            fused[item] += 1 / (_FUSION + place)
    return sorted(fused, key=lambda item: -fused[item])
