"""Prepares one decision for a whole key: a link for each rival of the memory that stands.

Only a person's signature supersedes a memory, and a settlement covers one linked pair. So the
ledger links the pairs, and the person's client signs a settlement for each in one batch.
"""

from contextlib import suppress

from cowitness.common.errors import InvalidInput, Refused
from cowitness.consensus.format import limits
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.pairs import PairState, check_settler
from cowitness.consensus.records.memory import pair_id
from cowitness.consensus.registry import Principal
from cowitness.memory.detection import values_differ
from cowitness.memory.index.words import WordIndex
from cowitness.memory.linking.checking import Checker
from cowitness.memory.linking.links import same_key, under_key
from cowitness.memory.loader import Loader
from cowitness.storage.search import TermFilter

DIRECT = limits.LINKS // 2
"""The memory that stands is given links up to this many, and keeps the rest for later rivals."""


def link_rivals(index: WordIndex, pair: PairState, keep: str, person: Principal) -> dict[str, str]:
    """The rivals to supersede before `pair` is settled, in order, each with the memory that stands.

    There are none unless `person` may settle `pair`.
    """
    loader, checker = Loader(index.backend), Checker(index, None)
    kept, named = sorted(loader.memories(pair.link.record.memories), key=lambda s: s.id != keep)
    is_member = loader.room(pair.link.record.room).admits(person)
    if kept.id != keep or pair.closed or not (is_member and _may_supersede(person, named, kept)):
        return {}
    standing, rivals = _sides(index, loader, kept, named)

    def linked(rival: MemoryState, winner: MemoryState) -> bool:
        if pair_id(rival.id, winner.id) in rival.conflicts:
            return True
        with suppress(InvalidInput):  # one of the two has all the links that it may have
            return any(checker.judge_each(rival, [winner.id], loader))
        return False

    plan, later = {}, [named]
    for rival in rivals:
        winners = [each for each in standing if pair_id(rival.id, each.id) in rival.conflicts]
        if len(kept.links) + len(later) >= DIRECT:  # give way to one that is superseded later
            winners += reversed(later)
        for winner in winners + standing:
            if _may_supersede(person, rival, winner) and linked(rival, winner):
                plan[rival.id] = winner.id
                later.append(rival)
                break
    return dict(reversed(plan.items()))


def _sides(
    index: WordIndex, loader: Loader, kept: MemoryState, named: MemoryState
) -> tuple[list[MemoryState], list[MemoryState]]:
    """`kept` and the memories of the same value; and its rivals but `named`, oldest first."""
    notes = loader.notes([kept, named])
    if len(notes) < 2 or not same_key(note := notes[kept.id], notes[named.id]):
        return [kept], []
    with index.store.reading() as transaction:
        ids = under_key(transaction, kept.written.record.room, note.key or "", TermFilter())
    live = [each for each in loader.memories(ids[::-1]) if not each.ended]
    notes, standing, rivals = loader.notes(live), [kept], []
    dismissed = kept.links.keys() - kept.conflicts
    for other in live:
        theirs = notes.get(other.id)
        if theirs is None or other.id in (kept.id, named.id) or not same_key(note, theirs):
            continue
        if not values_differ(note.text, theirs.text):
            standing.append(other)
        elif pair_id(kept.id, other.id) not in dismissed:
            rivals.append(other)
    return standing, rivals


def _may_supersede(person: Principal, rival: MemoryState, winner: MemoryState) -> bool:
    try:
        check_settler(person, [rival, winner], winner.id)
    except Refused:
        return False
    return True
