"""Prepares one decision for a whole key: a link for each rival of the memory that stands.

Only a person's signature supersedes a memory, and a settlement covers one linked pair. So the
ledger links the pairs, and the person's client signs a settlement for each in one batch.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from cowitness.common.errors import InvalidInput, Refused
from cowitness.consensus.format import limits
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.pairs import PairState, check_settler
from cowitness.consensus.records.memory import pair_id
from cowitness.consensus.registry import Principal
from cowitness.memory import keys
from cowitness.memory.backend import Supersession
from cowitness.memory.checking import Checker
from cowitness.memory.detection import values_differ
from cowitness.memory.loader import Loader

DIRECT = limits.LINKS // 2
"""The memory that stands is given links up to this many, and keeps the rest for later rivals."""


def link_rivals(
    checker: Checker, pair: PairState, keep: str, person: Principal
) -> list[Supersession]:
    """What to settle before `pair`, in order. It is empty unless `person` may settle `pair`."""
    loader = Loader(checker.backend, None)
    kept, named = sorted(loader.memories(pair.link.record.memories), key=lambda s: s.id != keep)
    room = checker.room(kept)
    if kept.id != keep or pair.closed or not room.admits(person):
        return []
    if not _may_supersede(person, named, kept):
        return []
    standing, rivals = _sides(checker, loader, kept, named)

    def linked(rival: MemoryState, winner: MemoryState) -> bool:
        if pair_id(rival.id, winner.id) in rival.conflicts:
            return True
        with suppress(InvalidInput):  # one of the two has all the links that it may have
            if keys.may_link(rival, winner, room.terms):
                return checker.link(rival, winner, loader)
        return False

    def winners(rival: MemoryState, later: list[MemoryState]) -> Iterator[MemoryState]:
        """Past `DIRECT`, a rival gives way to one that is superseded later in the batch."""
        yield from (each for each in standing if pair_id(rival.id, each.id) in rival.conflicts)
        crowded = len(kept.links) + len(later) >= DIRECT
        yield from chain(reversed(later) if crowded else (), standing)

    plan, planned = [], [named]
    for rival in rivals:
        for winner in winners(rival, planned):
            if _may_supersede(person, rival, winner) and linked(rival, winner):
                plan.append(Supersession(memory=rival.id, stands=winner.id))
                planned.append(rival)
                break
    return plan[::-1]


def _sides(
    checker: Checker, loader: Loader, kept: MemoryState, named: MemoryState
) -> tuple[list[MemoryState], list[MemoryState]]:
    """`kept` and the memories of the same value; and its rivals but `named`, oldest first."""
    notes = loader.notes([kept, named])
    if len(notes) < 2 or not keys.same_key(note := notes[kept.id], notes[named.id]):
        return [kept], []
    with checker.backend.store.reading() as transaction:
        ids = keys.under_key(transaction, kept.written.record.room, note.key or "", [])
    live = [each for each in loader.memories(ids[::-1]) if not each.ended]
    notes, standing, rivals = loader.notes(live), [kept], []
    dismissed = kept.links.keys() - kept.conflicts
    for other in live:
        theirs = notes.get(other.id)
        if theirs is None or other.id in (kept.id, named.id) or not keys.same_key(note, theirs):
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
