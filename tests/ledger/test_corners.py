"""Where two features meet."""

import sys
import unicodedata

import pytest

from cowitness.common.text import fold, nfc
from cowitness.common.unicode14 import UNASSIGNED
from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.actions import Outcome
from cowitness.ledger import InvalidInput
from cowitness.ledger.claims import drafting
from tests.harness import heedless, resigned, session_of
from tests.support import raises

UP, DOWN = {"state": "up"}, {"state": "down"}


@pytest.fixture
def agreed(ledger):
    ledger.open("e", ["a", "b"])
    for name in "ab":
        ledger.attest("e", UP, by=name)
    yield ledger
    ledger.verify()
    assert list(ledger.events())


def start(ledger, **terms):
    return ledger.authorise(
        "e", action="pay", policy="majority", expect=UP, by="a", **terms
    ).authorisation


def release(ledger, by="resolver"):
    return ledger.release("e", "pay", reason="Checked.", by=by)


def test_a_name_is_measured_as_it_is_stored(agreed):
    grows = "\u095b" * 20  # 60 bytes, and 120 in NFC
    for attempt in (
        lambda: agreed.enroll(grows),
        lambda: agreed.enroll("x", org=grows),
        lambda: agreed.add_policy(ConsensusPolicy(name=grows)),
        lambda: agreed.authorise("e", action=grows, policy="majority", by="a"),
    ):
        with pytest.raises(InvalidInput, match="100 bytes"):
            attempt()


def test_text_is_normalised_as_unicode_14_would_on_every_python():
    assert fold("\U0001e030") == "\U0001e030"  # Unicode 15 makes it a Cyrillic a
    assert nfc("a\u0301\U00010efd\u0323") == "\u00e1\U00010efd\u0323"  # and this a combining mark
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    assigned = UNASSIGNED.sub("", everything)
    assert len(assigned) == 144_697 + 65 + 2048 + 137_468  # and controls, surrogates, private use
    assert "Cn" not in set(map(unicodedata.category, assigned))


@pytest.mark.parametrize("part", [{"claim": {"x": 1}}, {"evidence": [1]}, {"reason": "x"}])
def test_a_document_holds_only_the_parts_of_its_kind(agreed, part):
    terms = {"event": "e", "authorisation": start(agreed), "result": "done"}
    case = session_of(agreed).event("e")
    digest, data = drafting.document(session_of(agreed).salt(case), **part)
    with raises("wrong-content"):
        session_of(agreed).send(
            session_of(agreed).draft(
                Outcome, case.registry, "a", {digest: data}, content=digest, **terms
            )
        )


def test_evidence_that_a_verifier_could_not_read_is_not_admitted(agreed):
    agreed.open("f", ["a", "b"], policy="evidence")
    digest, data = drafting.document(
        session_of(agreed).salt(session_of(agreed).event("f")), claim=UP, evidence=[{"uri": "u"}]
    )
    forged = resigned(agreed, heedless(agreed, "f", UP, "a"), content=digest, evidence=1)
    with raises("bad-record"):
        session_of(agreed).send(type(forged)(forged.statement, {digest: data}))


@pytest.mark.parametrize(
    "steps", ["start release start fail done", "start start release done", "start start done"]
)
def test_once_any_attempt_is_done_the_action_is(agreed, steps):
    attempts = []
    for step in steps.split():
        if step == "start":
            attempts.append(start(agreed, idempotent=True))
        elif step == "release":
            release(agreed)
        else:
            agreed.finish("e", attempts[-(step == "fail")], failed=step == "fail", by="a")
    with raises("already-done"):
        start(agreed, idempotent=True)
    assert list(agreed.actions(in_doubt=True)) == []
    with raises("stale"):
        agreed.release("e", "pay", reason="It looks dead.", seen=attempts[-1], by="resolver")


def test_a_release_by_a_stolen_key_frees_nothing(agreed):
    agreed.enroll("second", roles=["resolver"], human=True)
    agreed.finish("e", start(agreed), by="a")
    agreed.revoke("resolver", reason="Stolen.", since=release(agreed).index)
    with raises("release-revoked"):
        start(agreed)
    release(agreed, by="second")
    assert start(agreed)


@pytest.mark.parametrize("source", ["https://example.com/a", "https://example.com/new"])
def test_closing_ranks_behind_a_rejected_claim_takes_a_person(agreed, source):
    agreed.open("f", ["a", "b"], policy="evidence")
    agreed.attest("f", UP, by="a", evidence="https://example.com/a")
    agreed.attest("f", DOWN, by="b", evidence="https://example.com/b")
    agreed.file_finding(agreed.brief("f", by="verifier"), "neither", reason="No.", by="verifier")
    agreed.attest("f", UP, by="b", evidence=source, amend=True)
    assert agreed.status("f").reason == "evidence-fails"


def test_repeating_a_ruling_that_was_replaced_is_stale(agreed):
    first = {"accept": "a", "reason": "Seen.", "by": "resolver"}
    agreed.resolve("e", **first)
    assert agreed.resolve("e", **first).repeated
    agreed.resolve("e", claim=DOWN, reason="Seen again.", replace=True, by="resolver")
    with raises("stale"):
        agreed.resolve("e", **first)


def test_an_admin_can_revoke_itself(agreed):
    agreed.enroll("second", roles=["admin", "auditor"])
    assert agreed.revoke("second", reason="Stolen.", since=0, by="second").changed == []
