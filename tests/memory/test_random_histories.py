"""Whatever members do in whatever order, recall, the lists and the audit agree with a model."""

import random
from contextlib import suppress
from itertools import combinations

import pytest

from cowitness.consensus.records.memory import pair_id
from cowitness.ledger import Refused
from tests.support import LONG


@pytest.mark.parametrize("seed", range(40 if LONG else 1))
def test_a_memory_is_contested_exactly_while_it_has_a_rival(ledger, memory, seed):
    rng, live, dismissed = random.Random(seed), {}, set()

    def rivals():
        pairs = combinations(sorted(live), 2)
        return {f"{a}-{b}" for a, b in pairs if live[a] != live[b]} - dismissed

    steps = ["add"] * 8 + ["replace", "dismiss", "deprecate", "erase"] * 2 + ["resolve"]
    for _ in range(40):
        step, target = rng.choice(steps), rng.choice(list(live)) if live else None
        pairs = [each.id for each in memory.conflicts("pilot")]
        if step in ("add", "replace") or not live:
            replaces = target if step == "replace" else None
            value, by = rng.choice(["red", "red", "blue", "green"]), rng.choice(["alice", "bob"])
            with suppress(Refused):  # it may be the other author's
                live[memory.add(value, key="k", room="pilot", replaces=replaces, by=by).id] = value
                live.pop(replaces, None)
        elif step == "deprecate":
            del live[memory.deprecate(target, by="alice").id]
        elif step == "erase":
            memory.erase(target, reason="Asked.")
            del live[target]
        elif step == "dismiss" and pairs:
            dismissed.add(memory.dismiss(rng.choice(pairs), by="gus").id)
        elif pairs:
            pair = rng.choice(pairs)
            keep = rng.choice(memory.conflict(pair).memories).id
            losers = {each for each in live if pair_id(each, keep) in rivals()}
            assert set(memory.resolve(pair, keep=keep, by="gus").superseded) == losers
            live = {each: value for each, value in live.items() if each not in losers}

        found = memory.recall(limit=100, by="bea").memories
        assert {each.id: each.text for each in found} == live
        held = {pair for each in found for pair in each.conflicts}
        assert held <= rivals()
        assert {each.id for each in found if each.conflicts} == {
            side for pair in rivals() for side in pair.split("-")
        }
        assert memory.room("pilot").open_conflicts == len(held)
    ledger.verify()
