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
from typing import TYPE_CHECKING

from cowitness.common.errors import InvalidInput, Refused
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.notes import MemoryNote
from cowitness.consensus.records.memory import PAIR, Check, pair_id
from cowitness.memory.detection import Judge, RuleJudge, SemanticJudge, sentences
from cowitness.memory.detection.rules import EXACT
from cowitness.memory.index.words import Among, RoomAudience, WordIndex, by_words, ids_of
from cowitness.memory.linking.links import (
    Unsigned,
    draft_link,
    may_link,
    own_party,
    possible_rivals,
)
from cowitness.memory.loader import Loader
from cowitness.memory.words import words

if TYPE_CHECKING:
    from cowitness.memory.index.vectors import VectorIndex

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
    """Links a memory with those that it contradicts. With no `judge`, only keys are compared."""

    index: WordIndex
    judge: Judge | None
    vectors: "VectorIndex | None" = None
    least: float = 0
    """The lowest score that gets a link."""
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
        loader = Loader(self.index.backend)
        state = loader.memory(memory)
        note = loader.notes([state]).get(memory)
        if note is None or state.ended or state.written.record.private:
            return []
        others = self._candidates(state, note, loader)
        linked, compared, end = [], 0, time.thread_time() + self.seconds
        for pair in chain(
            self._judge_rivals(state, note, loader), self.judge_each(state, others, loader)
        ):
            if pair:
                linked.append(pair)
            compared += 1
            if time.thread_time() > end:
                return linked
        if self.final and self.judge and state.awaits_check:
            self._send(Unsigned(Check, self.judge, {"memory": memory, "candidates": compared}))
        return linked

    def judge_each(
        self, state: MemoryState, ids: list[str], loader: Loader
    ) -> Iterator[str | None]:
        """Yields after each judgement: the pair, if it got a new link. Raises `too-many`."""
        room = loader.room_of(state)
        others = [each for each in loader.memories(ids) if may_link(state, each, room)]
        notes = loader.notes([state, *others])
        for other in others:
            link = draft_link(state, other, notes, self.judge, self.least)
            yield pair_id(state.id, other.id) if link and self._send(link) else None

    def _candidates(self, state: MemoryState, note: MemoryNote, loader: Loader) -> list[str]:
        """The ids of the memories to give the judge, so none under the memory's own key."""
        if self.judge is None:
            return []
        audience, lacking = RoomAudience.of(state), own_party(state, loader.room_of(state))
        if note.key:
            lacking.append(audience.term("key", note.key))
        among = Among(audience, before=state.written.index, lacking=lacking)
        texts = [claim.text for claim in sentences.read(note.text).claims]
        wanted = getattr(self.judge, "candidates", CANDIDATES)
        limit = getattr(self.judge, "most_candidates", MOST_CANDIDATES)
        most = min(wanted + CANDIDATES_PER_SENTENCE * (len(texts) - 1), limit)
        depth = max(most // (len(texts) or 1), CANDIDATES_PER_SENTENCE)
        rankings: list[Iterable[int]] = []
        if self.vectors and texts:
            rankings += self.vectors.nearest(self.vectors.embed(texts), among, depth)
        # A judge that asks for few gets those closest in meaning, before any others.
        first = list(_in_turn(rankings)) if wanted < CANDIDATES else []
        with self.index.reading() as search:
            rankings += [by_words(search, words(text), among, depth) for text in texts]
            # The newest take any places that are left: a conflict need share no word.
            spare = search.newest(audience.term("any"), CANDIDATES, among)
            closest = dict.fromkeys(chain(first, _in_turn(rankings), spare))
            titled = []
            if note.title:
                titled = search.newest(audience.term("title", note.title), _SAME_TITLE, among)
            return ids_of(search, [*titled, *islice(closest, max(most, 0))])

    def _judge_rivals(
        self, state: MemoryState, note: MemoryNote, loader: Loader
    ) -> Iterator[str | None]:
        """As `judge_each`, under its key. Raises `too-many` if no rival can take a link."""
        room = loader.room_of(state)
        with self.index.store.reading() as transaction:
            earlier = possible_rivals(transaction, state, note, room, state.written.index)
            pairs = transaction.listed(lists.in_room("conflicts", room.room)) if earlier else []
        contested = {side for _, pair in pairs for side in pair.removeprefix(PAIR).split("-")}
        held, found, full = set(state.conflicts), 0, None
        for memory in earlier:
            if (pair := pair_id(state.id, memory)) in held:
                found += 1
            elif found < RIVALS or memory not in contested:
                try:
                    for linked in self.judge_each(state, [memory], loader):
                        found += linked == pair
                        yield linked
                except InvalidInput as error:
                    if error.code != "too-many":
                        raise
                    full = error
        if full and not found:
            raise full

    def _send(self, record: Unsigned) -> bool:
        """Signs and sends it. Returns False if another checker or a member has made it needless."""
        backend = self.index.backend
        signed = record.signed(Loader(backend).registry, backend.signers)
        try:
            return not backend.submit([signed])[0].repeated
        except Refused as refusal:
            if refusal.code not in _OVERTAKEN:
                raise
            return False


def _in_turn(rankings: Iterable[Iterable[int]]) -> Iterator[int]:
    """Every ranking's first, then every ranking's second, so that each sentence has its say."""
    return (item for item in chain.from_iterable(zip_longest(*rankings)) if item is not None)
