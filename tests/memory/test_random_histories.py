"""Whatever members do in whatever order, recall, the lists and the audit agree with a model."""

import random
from contextlib import suppress
from itertools import combinations

import pytest

from cowitness.ledger import Refused
from tests.support import LONG


@pytest.mark.parametrize("seed", range(40 if LONG else 2))
def test_open_conflicts_are_the_live_pairs_that_differ_and_were_not_dismissed(ledger, memory, seed):
    rng, live, dismissed = random.Random(seed), {}, set()

    def expected():
        pairs = combinations(sorted(live), 2)
        return {f"{a}-{b}" for a, b in pairs if live[a] != live[b]} - dismissed

    for _ in range(30):
        step = rng.choice(["add"] * 4 + ["replace", "resolve", "dismiss", "deprecate", "erase"])
        target = rng.choice(list(live)) if live else None
        pairs = [each.id for each in memory.conflicts("pilot")]
        if step in ("add", "replace") or not live:
            replaces, value = target if step == "replace" else None, rng.choice(["red", "blue"])
            with suppress(Refused):  # it may be the other author's
                by = rng.choice(["alice", "bob"])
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
            keep, lose = rng.sample([each.id for each in memory.conflict(pair).memories], 2)
            memory.resolve(pair, keep=keep, by="gus")
            del live[lose]

        found = memory.recall(limit=100, by="bea")
        assert {each.id: each.text for each in found.memories} == live
        assert {each.id for each in found.conflicts} == expected()
        assert memory.room("pilot").open_conflicts == len(expected())
    ledger.verify()
