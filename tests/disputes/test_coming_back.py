"""A follower and the events that it failed on, by a clock that the test moves."""

from types import SimpleNamespace

import pytest

from cowitness.consensus.format import limits
from cowitness.ledger import InvalidInput, Refused, Unavailable
from cowitness.ledger.judging import following
from cowitness.ledger.verbs.judging import answer_loop
from tests.harness import backend_of

OWED = {"amount": 40}


@pytest.fixture
def scene(ledger, monkeypatch):
    """`scene.troubles[event]` is what signing for that event raises. On "failed" it crashes."""
    scene = SimpleNamespace(now=0.0, asked=[], troubles={})
    witness = ledger.witness

    def sleep(seconds):
        scene.now += seconds

    def troubled(event, answerer, **terms):
        scene.asked.append((event, scene.now))
        if isinstance(trouble := scene.troubles.get(event), Exception):
            raise trouble
        return witness(event, answerer, **terms)

    def look_up(question):
        if question.event in scene.troubles:
            raise ConnectionError("no database")
        return OWED

    def run(until):
        while scene.now < until and not scene.follower.ended:
            scene.follower.step()

    clock = SimpleNamespace(monotonic=lambda: scene.now, sleep=sleep)
    monkeypatch.setattr(following, "time", clock)
    monkeypatch.setattr(backend_of(ledger), "wait", lambda size, seconds: sleep(1))
    monkeypatch.setattr(ledger, "witness", troubled)
    scene.follower = answer_loop(ledger, "witness", look_up, 60, 200, "a")
    scene.run = run
    return scene


def test_the_pauses_grow_until_it_answers(ledger, scene):
    ledger.open("e", ["a", "b"])
    scene.troubles["e"] = "failed"
    scene.run(until=40)
    assert ledger.status("e").failed == ["a"]
    scene.troubles.clear()
    scene.run(until=200)
    assert [time for _, time in scene.asked] == [0, 5, 15, 35, 75]
    assert (ledger.status("e").failed, ledger.status("e").silent) == ([], ["b"])


def test_it_answers_a_reopened_event_anew(ledger, scene):
    ledger.open("e", ["a", "b"])
    ledger.abstain("e", by="b")
    scene.run(until=3)
    ledger.reopen("e", reason="b knows now.")
    scene.run(until=200)
    ledger.attest("e", OWED, by="b")
    assert [time for _, time in scene.asked] == [0, 3]
    assert (ledger.status("e").round, ledger.status("e").claim) == (2, OWED)


def test_a_new_round_ends_its_pause(ledger, scene):
    ledger.open("e", ["a", "b"])
    scene.troubles["e"] = "failed"
    scene.run(until=40)
    scene.troubles.clear()
    ledger.reopen("e", reason="The database is back.")
    scene.run(until=200)
    assert [time for _, time in scene.asked] == [0, 5, 15, 35, 40]
    assert ledger.status("e").silent == ["b"]


def test_it_keeps_coming_back_past_the_limit_on_failures(ledger, monkeypatch):
    monkeypatch.setattr(limits, "STATEMENTS_PER_SPEAKER", 2)
    ledger.open("e", ["a", "b"])
    for cause in "wxyz":
        assert ledger.witness("e", lambda _, key=cause: {}[key], by="a").result == "failed"
    assert [each.kind for each in ledger.history("e")].count("failure") == 2
    assert ledger.witness("e", lambda _: OWED, by="a").result == "claimed"


def test_it_stops_coming_back_once_the_event_waits_no_longer(ledger, scene):
    ledger.open("e", ["a", "b"])
    scene.troubles["e"] = "failed"
    scene.run(until=6)
    ledger.attest("e", OWED, by="a")
    scene.run(until=200)
    assert [time for _, time in scene.asked] == [0, 5]


def test_an_event_that_always_fails_does_not_keep_it_from_being_idle(ledger, scene):
    ledger.open("e", ["a", "b"])
    scene.troubles["e"] = "failed"
    scene.run(until=201)
    assert scene.follower.ended


@pytest.mark.parametrize(
    "trouble",
    [
        InvalidInput("too-large", "It is too large."),
        Refused("no-answer", "It crashed."),
        Unavailable("unavailable", "The server failed."),
        RecursionError(),
    ],
)
def test_an_event_that_cannot_be_signed_holds_up_no_other(ledger, scene, trouble):
    for event in ("bad", "fine"):
        ledger.open(event, ["a", "b"])
    scene.troubles["bad"] = trouble
    scene.run(until=2)
    assert (ledger.status("bad").silent, ledger.status("fine").silent) == (["a", "b"], ["b"])
    scene.troubles.clear()
    scene.run(until=10)
    assert ledger.status("bad").silent == ["b"]


def test_a_new_event_goes_before_those_that_are_due(ledger, scene):
    for event in "12":
        ledger.open(event, ["a", "b"])
        scene.troubles[event] = "failed"
    while len(scene.asked) < 3:
        scene.follower.step()
    ledger.open("new", ["a", "b"])
    scene.run(until=6)
    assert [event for event, _ in scene.asked] == ["1", "2", "1", "new", "2"]
