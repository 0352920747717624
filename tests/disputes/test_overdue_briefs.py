"""A deadline that brings a brief, when no server runs to record it."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger
from cowitness.ledger.judging import Finding
from cowitness.ledger.verbs.judging import answer_loop
from tests.disputes.scenes import ORDERED, RECEIVED, standing
from tests.harness import Clock, backend_of
from tests.support import enroll_cast, raises

UPHELD = ("CONSENSUS_REACHED", "verifier", RECEIVED)


def upholds(brief):
    return Finding("upheld", "Counted.", next(e for e in brief.claims if e.claim == RECEIVED))


def split(ledger):
    """The third witness could still decide the vote, until the deadline."""
    ledger.add_policy(ConsensusPolicy(name="judged", on_dispute="verifier"))
    ledger.open("e", ["a", "b", "c"], policy="judged", deadline=3600)
    ledger.attest("e", ORDERED, by="a")
    ledger.attest("e", RECEIVED, by="b")
    ledger.open("silent", ["a", "b"], policy="judged", deadline=3600)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def test_a_verifier_reads_the_brief_without_a_write_and_answers_it(database, tmp_path, clock):
    with enroll_cast(Ledger.init(database, keys=tmp_path / "keys")) as ledger:
        split(ledger)
        assert ledger.briefs(by="verifier") == []
        clock.advance(3601)
        before = ledger.checkpoint()
        assert ledger.briefs(by="verifier") == ["e"]
        brief = ledger.brief("e", by="verifier")
        for event in ("silent", "absent"):
            with raises("no-brief"):
                ledger.brief(event, by="verifier")
        assert ledger.checkpoint() == before
        ledger.judge("e", upholds, by="verifier")
        assert (standing(ledger), ledger.briefs(by="verifier")) == (UPHELD, [])
        assert ledger.brief("e", by="verifier") == brief
        ledger.verify()


def test_a_follower_that_is_already_waiting_answers_it(ledger, clock, monkeypatch):
    split(ledger)
    monkeypatch.setattr(backend_of(ledger), "wait", lambda size, seconds: None)
    follower = answer_loop(ledger, "verifier", upholds, 60, None, "verifier")
    follower.step()
    clock.advance(3601)
    for _ in range(2):
        follower.step()
    assert standing(ledger) == UPHELD


def test_a_server_shows_only_a_brief_that_it_can_prove(ledger, clock, request, monkeypatch):
    monkeypatch.setattr("cowitness.ledger.serving.ServedLedger.record_deadlines", lambda _: None)
    verifier = request.getfixturevalue("server").client("verifier")
    split(ledger)
    clock.advance(3601)
    assert verifier.briefs() == []
    with raises("no-brief"):
        verifier.brief("e")
    backend_of(ledger).record_deadlines()
    assert verifier.judge("e", upholds).claim == RECEIVED
