"""Agents that notice one incident separately arrive at one event."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger
from tests.harness import Clock
from tests.support import enroll_cast, raises

WINDOW = 600


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def join(ledger, key="down", witnesses="ab", **terms):
    return ledger.join(key, list(witnesses), window=WINDOW, **terms)


def test_agents_seconds_apart_never_open_two_events(ledger, clock):
    """Pairs arrive at every phase of the window, so some would straddle any fixed bucket."""
    for number in range(1, 21):
        first = join(ledger)
        clock.advance(WINDOW / 20 + 1)
        second = join(ledger)
        assert (first.event, first.repeated) == (f"down#{number}", False)
        assert (second.event, second.repeated) == (first.event, True)
        clock.advance(WINDOW - 1)
    assert join(ledger, "slow").event == "slow#1"


def race(handles):
    together = threading.Barrier(len(handles), timeout=60)

    def notice(number):
        together.wait()
        return join(handles[number], question=f"In my words, {number}?")

    with ThreadPoolExecutor(len(handles)) as threads:
        joined = list(threads.map(notice, range(len(handles))))
    assert sum(not each.repeated for each in joined) == 1
    ((event, _),) = {(each.event, each.question) for each in joined}
    return event


def test_agents_that_race_open_one_event(database, tmp_path, clock):
    with enroll_cast(Ledger.init(database, keys=tmp_path / "keys")) as first:
        handles = [Ledger(database, keys=tmp_path / "keys") for _ in range(4)]
        assert race(handles) == "down#1"
        clock.advance(WINDOW + 1)
        assert race(handles) == "down#2"
        assert len(list(first.events())) == 2
        for each in handles:
            each.close()


def test_blind_witnesses_race_through_a_server(ledger, server):
    ledger.add_policy(ConsensusPolicy(name="blind", blind=True))
    for name in "ab":
        ledger.enroll(name, roles=["witness", "opener"], update=True)
    clients = [server.client(name) for name in "ab"]
    with ThreadPoolExecutor() as threads:
        joined = threads.map(lambda c: join(c, policy="blind", question=str(id(c))), clients)
        assert [each.event for each in joined] == ["down#1"] * 2


def test_other_terms_are_refused_and_a_void_event_is_not_joined(ledger, cli):
    line = "join down --window 10m --witness a --witness b"
    assert cli(line).out == cli(line, "--question", "Why?").out == "down#1\n"
    assert "event-exists" in cli(line, "--witness", "c", code=2).err
    ledger.resolve("down#1", void=True, reason="a false alarm", by="resolver")
    assert cli(line, "--json").json["event"] == "down#2"
    assert "bad-duration" in cli("join down --window 0s --witness a", code=2).err


def test_a_newcomer_never_opens_beside_an_event_that_it_cannot_see(ledger, clock):
    ledger.enroll("c", roles=["witness", "opener"], update=True)
    join(ledger)
    with raises("event-exists"):
        join(ledger, witnesses="abc", by="c")
    clock.advance(WINDOW + 1)
    join(ledger, witnesses="abc")
    assert join(ledger, witnesses="abc", by="c").event == "down#2"


def test_an_event_is_still_joined_after_its_panel_and_question_change(ledger):
    def joined():
        return ledger.join("down", window=WINDOW, policy="p", question="Is it down?")

    ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "b"], oracles=["oracle"]))
    assert (joined().event, joined().oracles) == ("down#1", ["oracle"])
    ledger.add_policy(ConsensusPolicy(name="p", panel=["b", "c"]), replace=True)
    assert (joined().event, joined().witnesses) == ("down#1", ["a", "b"])
    ledger.reopen("down#1", reason="Too vague.", question="Is db-1 down?", by="resolver")
    found = joined()
    assert (found.event, found.repeated, found.round) == ("down#1", True, 2)
    assert (found.witnesses, found.oracles, found.question) == (["b", "c"], [], "Is db-1 down?")
