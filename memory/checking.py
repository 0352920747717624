"""Checking a memory: a bounded number of candidates, a judgement of each, and signed links.

A memory is compared with those before it in the log, so of two that arrive together the second
meets the first. Its links are written before its check, so a crash leaves it unchecked, and the
rules refuse a second link or check, so two checkers do no harm.
"""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, Any, cast

from cowitness.common.errors import InvalidInput, Refused
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.notes import Note
from cowitness.consensus.memory.pairs import check_pairable
from cowitness.consensus.memory.rooms import RoomState
from cowitness.consensus.records.memory import Check, Link, Room, pair_id, room_subject
from cowitness.ledger.local.backend import LocalBackend
from cowitness.memory import index, keys
from cowitness.memory.detection import Judge, RuleJudge, SemanticJudge, sentences
from cowitness.memory.detection.rules import EXACT
from cowitness.memory.index import Among, WordIndex
from cowitness.memory.linking import KeyJudge, judged, link_parts, observation
from cowitness.memory.loader import Loader
from cowitness.memory.terms import Audience
from cowitness.memory.words import words

if TYPE_CHECKING:
    from cowitness.memory.vectors import VectorIndex

CANDIDATES = 24
CANDIDATES_PER_SENTENCE = 4
MOST_CANDIDATES = 256
RIVALS = 2
"""A new memory is linked with this many rivals under its key, and with any uncontested one."""
QUICK_SECONDS = 2.0  # of processor time, so that a busy machine gives the same result
_SAME_TITLE = 8
_OVERTAKEN = ("already-linked", "needs-no-check", "not-live", "not-a-pair")


@dataclass(frozen=True)
class Checker:
    """With a `judge` of None only keys are compared. Conflicts below `least` are left alone."""

    backend: LocalBackend
    judge: Judge | None
    vectors: "VectorIndex | None" = None
    least: float = 0
    final: bool = True
    """Whether a memory counts as checked afterwards."""
    seconds: float = math.inf
    """After this much judging it stops, and the memory stays unchecked."""

    def quick(self) -> "Checker":
        """Quick and without models. It links only what the full check is sure to link."""
        quick = replace(self, seconds=QUICK_SECONDS)
        if type(self.judge) is RuleJudge and self.vectors is None:
            return quick
        rules = RuleJudge() if type(self.judge) in (RuleJudge, SemanticJudge) else None
        return replace(quick, judge=rules, vectors=None, least=EXACT, final=False)

    def check(self, memory: str) -> list[str]:
        """The pairs that it linked. The indexes must hold every earlier memory."""
        loader = Loader(self.backend, None)
        state = loader.memory(memory)
        note = loader.notes([state]).get(memory)
        if note is None or state.ended or state.written.record.private:
            return []
        room = self.room(state).terms
        others = loader.memories(self._candidates(state, note, room))
        linked, compared, end = [], 0, time.thread_time() + self.seconds
        for pair in chain(
            self._judge_rivals(state, note, room, loader),
            self._judge_each(state, others, room, loader),
        ):
            linked += [pair] if pair else []
            compared += 1
            if time.thread_time() > end:
                return linked
        if self.final and self.judge and state.awaits_check:
            self._sign(Check, self.judge, {}, memory=memory, candidates=compared)
        return linked

    def compare(self, a: MemoryState, b: MemoryState) -> None:
        room = self.room(a).terms
        check_pairable(a, b, room)
        list(self._judge_each(a, [b], room, Loader(self.backend, None)))

    def link(self, a: MemoryState, b: MemoryState, loader: Loader) -> bool:
        """Judges the two, and says whether that gave a new link. Raises `too-many`."""
        notes = loader.notes(sorted((a, b), key=lambda state: state.written.index))
        if len(notes) < 2:
            return False
        judge = KeyJudge() if keys.same_key(*notes.values()) else self.judge
        if judge is None:
            return False
        judgement = judged(judge, *notes.values())
        if not judgement.conflict or judgement.score < self.least:
            return False
        fields, blobs = link_parts(a.id, b.id, a.written.record.room, judgement)
        return self._sign(Link, judge, blobs, **fields)

    def room(self, state: MemoryState) -> RoomState:
        subject = room_subject(state.written.record.room)
        return cast(RoomState, self.backend.read([subject], None).states[subject])

    def _candidates(self, state: MemoryState, note: Note, room: Room) -> list[str]:
        """Those for the judge, so none under the memory's own key."""
        if self.judge is None:
            return []
        audience = Audience.of(state)
        lacking = [] if room.within_orgs else [audience.term("party", state.party)]
        lacking += [audience.term("key", note.key)] if note.key else []
        among = Among(audience, before=state.written.index, lacking=lacking)
        texts = [claim.text for claim in sentences.read(note.text).claims]
        wanted = getattr(self.judge, "candidates", CANDIDATES)
        most = min(wanted + CANDIDATES_PER_SENTENCE * (len(texts) - 1), MOST_CANDIDATES)
        depth = max(most // (len(texts) or 1), CANDIDATES_PER_SENTENCE)
        rankings: list[list[int]] = []
        if self.vectors and texts:
            nearest = self.vectors.nearest(self.vectors.embed(texts), among, depth)
            rankings += [[item for item, _ in ranking] for ranking in nearest]
        with WordIndex(self.backend).reading() as search:
            # A judge that asks for few gets those closest in meaning, before any others.
            first = list(_in_turn(rankings)) if wanted < CANDIDATES else []
            for text in texts:
                ranking = index.by_words(search, words(text), among, depth)
                rankings.append([item for item, _ in ranking])
            # The newest take any places that are left: a conflict need share no word.
            spare = index.newest(search, audience.term("any"), among, CANDIDATES)
            closest = dict.fromkeys(chain(first, _in_turn(rankings), spare))
            titled = []
            if note.title:
                title = audience.term("title", note.title)
                titled = index.newest(search, title, among, _SAME_TITLE)
            return index.ids_of(search, [*titled, *islice(closest, max(most, 0))])

    def _judge_rivals(
        self, state: MemoryState, note: Note, room: Room, loader: Loader
    ) -> Iterator[str | None]:
        """As `_judge_each`, under its key. Raises `too-many` if no rival can take a link."""
        if note.key is None:
            return
        with self.backend.store.reading() as transaction:
            lacking = keys.no_rivals(state, note, room)
            earlier = keys.under_key(transaction, room.room, note.key, lacking, state.written.index)
            contested = keys.contested_in(transaction, room.room) if earlier else set()
        held, found, full = set(state.conflicts), 0, None
        for memory in earlier:
            if (pair := pair_id(state.id, memory)) in held:
                found += 1
            elif found < RIVALS or memory not in contested:
                try:
                    for linked in self._judge_each(state, loader.memories([memory]), room, loader):
                        found += linked == pair
                        yield linked
                except InvalidInput as error:
                    if error.code != "too-many":
                        raise
                    full = error
        if full and not found:
            raise full

    def _judge_each(
        self, state: MemoryState, others: list[MemoryState], room: Room, loader: Loader
    ) -> Iterator[str | None]:
        """After each judgement, the pair if it was linked."""
        others = [each for each in others if keys.may_link(state, each, room)]
        loader.notes(others)  # with one query
        for other in others:
            yield pair_id(state.id, other.id) if self.link(state, other, loader) else None

    def _sign(
        self, kind: type[Link | Check], judge: Judge, blobs: dict[str, bytes], /, **fields: Any
    ) -> bool:
        """Whether it is new to the log, and not overtaken by another checker or a member."""
        registry = self.backend.read([], None).registry
        signed = observation(kind, judge, fields, blobs, registry, self.backend.signers)
        try:
            return not self.backend.submit([signed])[0].repeated
        except Refused as refusal:
            if refusal.code not in _OVERTAKEN:
                raise
            return False


def _in_turn(rankings: Iterable[list[int]]) -> Iterator[int]:
    """Every ranking's first, then every ranking's second, so that each sentence has its say."""
    return (item for item in chain.from_iterable(zip_longest(*rankings)) if item is not None)
