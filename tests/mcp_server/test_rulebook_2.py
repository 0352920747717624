"""Forms, questions, conditions and approvals, as an agent meets them."""

import pytest

from cowitness.ledger import Evidence
from tests.support import TICK

POLICY = """
name = "failover"
openers = ["monitor"]
[fields]
error_rate = { type = "number", within = 0.005 }
last_good = "text"
summary = { type = "note" }
[actions.rollback]
when = ["error_rate > 0.05"]
arguments = { release = "last_good" }
approvals = 1
once_per = { label = "service", for = "30m" }
"""
TERMS = {"event": "e", "witnesses": ["a", "b"], "question": "How many requests fail?"}
ROLLBACK = {"event": "e", "action": "rollback", "policy": "failover"}


@pytest.fixture
def policy(ledger, cli, tmp_path):
    def add(text=POLICY):
        ledger.enroll("monitor", roles=["opener"])
        (tmp_path / "policy.toml").write_text(text)
        cli("policy add policy.toml --ledger ledger")

    return add


def test_an_incident_from_the_question_to_an_approved_rollback(ledger, connect, policy):
    policy()
    a = connect("a")
    connect("monitor")("open", **TERMS, policy="failover", labels={"service": "checkout"})
    (terms,) = a("awaiting")["events"]
    assert (terms["question"], terms["labels"]) == (TERMS["question"], {"service": "checkout"})
    assert terms["form"]["required"] == ["error_rate", "last_good"]
    assert a("status", event="e")["form"] == terms["form"]
    assert "error_rate" in str(a.refused("attest", event="e", claim={"rate": 0.07}))
    a("attest", event="e", claim={"error_rate": "7.2%", "last_good": "v7", "summary": None})
    ledger.attest("e", {"error_rate": 0.07, "last_good": "v7", "summary": "Bad."}, by="b")
    (listed,) = a("wait", event="e")["listed_actions"]
    assert [each["code"] for each in listed["lacks"]] == ["needs-approval"]

    asked, before = ROLLBACK | {"arguments": {"release": "v7"}, "ref": "d-1"}, ledger.checkpoint()
    assert a.refused("check", **asked)["hint"] == listed["lacks"][0]["hint"]
    wrong = a.refused("check", **asked | {"arguments": {"release": "v6"}})
    assert (wrong["code"], "v7" in wrong["message"]) == ("wrong-argument", True)
    failed = a.refused("check", **asked, when="error_rate > 0.5")
    assert "error_rate > 0.5" in failed["message"]
    assert "0.07" in failed["message"]
    assert a.refused("check", **asked, max_age=TICK)["code"] == "too-old"
    assert ledger.checkpoint() == before

    refusal = a.refused("authorise", **asked)
    assert (refusal["code"], "cowitness" in refusal["hint"]) == ("needs-approval", False)
    assert a("status", event="e")["requests"][0]["state"] == "waiting"
    assert a.refused("approve", event="e")["code"] == "unknown-tool"
    waiting = a.start("authorise", **asked, wait=30)
    ledger.approve("e", "rollback", reason="Go.", by="resolver")
    a("finish", event="e", authorisation=waiting.result(60).structured_content["authorisation"])
    (action,) = ledger.actions()
    assert (action.state, action.ref, action.approvers) == ("done", "d-1", ["resolver"])


def test_a_callers_own_conditions_hold_under_any_policy(ledger, connect):
    ledger.open("e", ["a", "b"])
    for name in "ab":
        ledger.attest("e", {"approve": False}, by=name)
    a = connect("a", any_claim=True)
    asked = {"event": "e", "action": "pay", "policy": "majority"}
    assert a.refused("authorise", **asked, when=["approve == true"])["code"] == "condition-failed"
    assert a.refused("authorise", **asked, max_age=TICK)["code"] == "too-old"
    assert a.refused("authorise", **asked, when=["approve"])["code"] == "bad-condition"
    assert a("check", **asked, when=["approve == false"])["claim"] == {"approve": False}
    assert list(ledger.actions()) == []


def test_a_verifier_is_shown_the_question_and_the_form(ledger, connect, policy):
    policy(POLICY.replace("[fields]", 'on_dispute = "verifier"\n[fields]'))
    ledger.open(**TERMS, policy="failover", by="monitor")
    for name, rate in (("a", 0.01), ("b", 0.5)):
        claim = {"error_rate": rate, "last_good": "v7"}
        ledger.attest("e", claim, by=name, evidence=Evidence(output=f"{rate}"))
    brief = connect("verifier")("brief", event="e")
    assert brief["question"] == TERMS["question"]
    assert "error_rate" in brief["form"]["properties"]


def test_a_huge_question_hides_no_event(ledger, connect):
    ledger.open("e", ["a"], question="x" * 100_000)
    (row,) = connect("a")("awaiting")["events"]
    assert (row["event"], row["omitted"]) == ("e", ["question"])
