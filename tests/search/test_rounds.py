"""Lists and the event index, after a reopening that changes the panel."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import EventFilter, Ledger
from cowitness.ledger.local import searching
from tests.search.conftest import UP, ids
from tests.support import enroll_cast

NAMES = ["a", "b", "c", "d", "oracle"]


def lists(ledger):
    def those(find):
        return [name for name in NAMES if ids(find(name)) == ["e"]]

    ledger.verify()
    return {
        "named": those(lambda name: ledger.events(where=EventFilter(witness=name))),
        "awaited": those(lambda name: ledger.awaiting(by=name)),
        "needed": those(lambda name: ledger.awaiting(undecided=True, by=name)),
        "failed": ids(ledger.events(failed=True)),
        "pending": ids(ledger.events(where=EventFilter(verdict="PENDING"))),
        "disputes": ids(ledger.disputes()),
    }


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("step", [1, 4, 1000])
def test_the_lists_follow_the_round(database, tmp_path, monkeypatch, step, blind):
    monkeypatch.setattr(searching, "STEP", step)
    with enroll_cast(Ledger.init(database, keys=tmp_path / "keys")) as ledger:
        ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "b"], oracles=["oracle"]))
        ledger.open("e", policy="p")
        ledger.attest("e", UP, by="b")
        ledger.witness("e", lambda question: 1 / 0, by="a")
        assert lists(ledger) == {
            "named": ["a", "b", "oracle"],
            "awaited": ["a", "oracle"],
            "needed": ["a", "oracle"],
            "failed": ["e"],
            "pending": [],
            "disputes": ["e"],
        }

        ledger.add_policy(ConsensusPolicy(name="p", panel=list("bcd"), blind=blind), replace=True)
        ledger.reopen("e", reason="A new panel.")
        expected = {
            "named": NAMES,
            "awaited": ["b", "c", "d"],
            "needed": ["b", "c", "d"],
            "failed": [],
            "pending": ["e"],
            "disputes": [],
        }
        assert lists(ledger) == expected

        ledger.witness("e", lambda question: 1 / 0, by="d")
        for name in "bc":
            ledger.attest("e", UP, by=name)
        expected |= {"awaited": ["d"], "needed": ["d"] * blind, "failed": ["e"], "pending": []}
        assert lists(ledger) == expected
        ledger.rebuild()
        assert lists(ledger) == expected
