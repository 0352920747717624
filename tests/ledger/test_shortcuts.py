"""What the rules skip changes no result."""

import random

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.events import required
from cowitness.consensus.events.patterns import pattern_of
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.entries import Statement
from cowitness.ledger.backend import Submission
from tests.harness import session_of
from tests.support import raises

POLICIES = [
    {},
    {"rule": "unanimous"},
    {"min_witnesses": 3},
    {"rule": "weighted", "margin": 2, "weights": {"a": 3}},
    {"groups_count_once": True},
    {"min_orgs": 2},
    {"require_oracle": True},
    {"on_dispute": "verifier"},
]


def test_a_log_written_with_skipped_decisions_audits_without_them(ledger, monkeypatch):
    ledger.enroll("f", "g", group="twins", org="one")
    ledger.enroll("h", org="two")
    for number, settings in enumerate(POLICIES):
        ledger.add_policy(ConsensusPolicy(name=f"p{number}", oracles=["oracle"], **settings))
    chance, skipped = random.Random(1), []

    def counting(state, registry, size):
        if (pattern := pattern_of(state, registry, size)) in registry.quiet_patterns:
            skipped.append(pattern)
        return pattern

    monkeypatch.setattr(required, "pattern_of", counting)
    with ledger.batch() as batch:
        for number in range(400):
            event, panel = f"e{number}", chance.choice(["afg", "afh", "fgh", "ha", "a"])
            batch.open(event, list(panel), oracles=["oracle"], policy=f"p{number % len(POLICIES)}")
            for name in chance.sample([*panel, "oracle"], len(panel) + 1):
                if (said := chance.choice([0, 1, 1, 1, 2, 3])) == 0:
                    batch.abstain(event, by=name)
                else:
                    batch.attest(event, {"n": number + said}, by=name)
                    if chance.random() < 0.1:
                        batch.attest(event, {"n": number + said % 3 + 1}, by=name, amend=True)
    ledger.revoke("h", reason="Stolen.", since=0)
    assert len(skipped) > 400
    monkeypatch.setattr(required, "pattern_of", lambda *_: None)
    ledger.verify()


def test_an_agreed_event_is_decided_once(ledger, monkeypatch):
    def agree(event):
        ledger.open(event, ["a", "b", "c"])
        for name in "abc":
            ledger.attest(event, {"of": event}, by=name)

    agree("first")
    decided, decide = [], EventState.decision
    monkeypatch.setattr(EventState, "decision", lambda *a: decided.append(1) or decide(*a))
    agree("second")
    assert len(decided) == 1


@pytest.mark.parametrize("lie", [{"fields": {"n": "0" * 64}}, {"evidence": 1}])
def test_another_witness_s_content_does_not_vouch_for_a_different_record(ledger, lie):
    ledger.open("e", ["a", "b", "c"])
    batch = ledger.batch().__enter__()
    for name in "ab":
        batch.attest("e", {"n": 1}, by=name)
    honest, second = batch._drafts.submissions
    session = session_of(ledger)
    key = session.signers.get("b", second.statement.envelope.key)
    lying = Statement.sign(second.statement.record.model_copy(update=lie), key)
    with raises("wrong-content"):
        session.backend.submit([honest, Submission(lying, second.content)])
