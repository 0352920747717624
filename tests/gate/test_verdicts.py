"""What an action may start on."""

import threading
import time

import pytest

from cowitness.consensus import ConsensusPolicy
from tests.gate.scenes import (
    BAD,
    GOOD,
    ROLLBACK,
    agreed,
    authorise,
    halted,
    overrulable,
    records,
    refused,
    stage,
    states,
)
from tests.harness import session_of
from tests.support import TICK, raises


def test_the_authorisation_binds_name_arguments_and_receipt_and_the_outcome_follows(ledger):
    agreed(ledger)
    with ledger.gate("e", arguments={"to": "v41"}, expect=GOOD, **ROLLBACK) as permit:
        assert states(ledger) == ["in-doubt"]
        permit.result = {"pods": 3}
    status = ledger.status("e")
    *_, authorisation, outcome = ledger.history("e")
    assert (permit.claim, permit.receipt) == (GOOD, status.receipt.index)
    assert authorisation.record["action"] == "rollback"
    assert authorisation.record["receipt"] == status.receipt.statement
    known = {"field": "version", "op": "in", "value": '["v40","v41"]'}
    assert authorisation.content == {"arguments": {"to": "v41"}, "when": [known]}
    assert outcome.record["authorisation"] == authorisation.statement
    assert [(each.state, each.result) for each in status.actions] == [("done", {"pods": 3})]


def test_nothing_but_a_proceed_lets_an_action_start(ledger):
    stage(ledger, GOOD, event="pending")
    halted(ledger, "split")
    halted(ledger, "void")
    ledger.resolve("void", void=True, reason="a drill", by="resolver")
    stage(ledger, GOOD, event="late", deadline=TICK)
    refused(ledger, "pending", "pending")
    for event in ("split", "void", "late"):
        refused(ledger, "halted", event)
    for wait in (0, 30):
        refused(ledger, "unknown-event", "absent", wait=wait)
    assert not list(ledger.actions())


def test_an_event_under_a_weaker_policy_is_refused_without_waiting(ledger):
    agreed(ledger)
    refused(ledger, "wrong-policy", policy="unanimous", wait=600)


def test_a_dissenter_gets_the_reconciled_claim_and_cannot_act_on_its_own(ledger):
    stage(ledger, GOOD, GOOD, BAD)
    refused(ledger, "divergent-memory", by="c", expect=BAD)
    refused(ledger, "divergent-memory", by="c", expect=GOOD | {"more": 1})
    assert authorise(ledger, by="c").claim == GOOD


def test_typed_fields_are_expected_and_handed_over_in_normal_form(ledger):
    ledger.add_policy(ConsensusPolicy(name="typed", fields={"at": "time"}))
    stage(ledger, {"at": "2:05 pm"}, {"at": "14:05"}, policy="typed")
    permit = authorise(ledger, policy="typed", when=[], expect={"at": "02:05 PM"})
    assert permit.claim == ledger.status("e").claim != {"at": "2:05 pm"}


def test_a_single_witness_passes_only_where_the_caller_or_the_policy_allows_it(ledger):
    stage(ledger, GOOD, witnesses="a")
    refused(ledger, "single-witness")
    assert authorise(ledger, allow_single=True).claim == GOOD
    ledger.add_policy(ConsensusPolicy(name="lenient", allow_single=True))
    stage(ledger, GOOD, event="f", witnesses="a", policy="lenient")
    assert authorise(ledger, "f", policy="lenient").claim == GOOD


def test_the_first_to_speak_is_no_single_witness(ledger):
    stage(ledger, GOOD)
    refused(ledger, "pending", allow_single=True)


def test_only_actors_and_the_events_witnesses_may_act(ledger):
    agreed(ledger)
    refused(ledger, "unknown-event", by="d")
    assert "actor" in refused(ledger, "missing-role", by="admin").message
    assert authorise(ledger, by="c").by == "c"


def test_a_verdict_that_changes_between_reading_and_asking_is_not_relied_on(ledger, monkeypatch):
    overrulable(ledger)
    send = session_of(ledger).send

    def overtaken(submission):
        monkeypatch.setattr(session_of(ledger), "send", send)
        ledger.attest("e", BAD, by="oracle", amend=True)
        return send(submission)

    monkeypatch.setattr(session_of(ledger), "send", overtaken)
    refused(ledger, "divergent-memory", expect=GOOD)
    assert [r.record["cause"] for r in records(ledger, "refusal")] == ["stale", "divergent-memory"]


def test_refusals_are_recorded_once_per_cause(ledger):
    stage(ledger, GOOD)
    for _ in range(3):
        refused(ledger, "pending")
        refused(ledger, "wrong-policy", policy="human")
    ledger.attest("e", GOOD, by="b")
    for _ in range(3):
        refused(ledger, "divergent-memory", expect=BAD)
    causes = [each.record["cause"] for each in records(ledger, "refusal")]
    assert causes == ["pending", "wrong-policy", "divergent-memory"]


def test_it_waits_through_a_halt_for_a_ruling(ledger):
    halted(ledger)
    ruling = {"accept": "b", "reason": "checked", "by": "resolver"}
    person = threading.Timer(0.1, ledger.resolve, ["e"], ruling)
    person.start()
    assert authorise(ledger, wait=60).claim == BAD
    person.join()
    assert not records(ledger, "refusal")


def test_a_wait_ends_in_a_refusal_and_a_deadline_in_no_proceed(ledger):
    stage(ledger, GOOD)
    began = time.monotonic()
    refused(ledger, "pending", wait=0.1)
    assert time.monotonic() - began >= 0.1
    stage(ledger, GOOD, event="f", deadline=0.05)
    refused(ledger, "halted", "f", wait=0.1)


@pytest.mark.parametrize("scope", ["local", "reversible"])
def test_a_harmless_action_may_rest_on_its_own_recollection_and_the_log_says_so(ledger, scope):
    halted(ledger)
    refused(ledger, "halted", by="b")
    refused(ledger, "halted", scope=scope)  # this actor recalls nothing
    refused(ledger, "divergent-memory", by="b", scope=scope, expect=GOOD)
    permit = authorise(ledger, by="b", scope=scope)
    assert (permit.claim, permit.receipt) == (BAD, None)
    (entry,) = records(ledger, "authorisation")
    own = next(each for each in records(ledger, "recollection") if each.by == "b")
    assert (entry.record["scope"], entry.record["recollection"]) == (scope, own.statement)
    assert f"on its own recollection, as a {scope} action" in ledger.explain("e")[-1].sentence


def test_a_harmless_action_still_prefers_a_verdict_and_respects_a_void(ledger):
    stage(ledger, GOOD, GOOD, BAD)
    assert authorise(ledger, by="c", scope="local").claim == GOOD
    ledger.resolve("e", void=True, reason="a drill", by="resolver")
    refused(ledger, "halted", by="c", scope="local", action="note")


def test_every_action_on_a_superseded_verdict_is_listed(ledger, cli):
    overrulable(ledger)
    agreed(ledger, "untouched")
    authorise(ledger, "untouched")
    authorise(ledger)
    with ledger.gate("e", **ROLLBACK | {"action": "notify"}):
        pass
    assert not list(ledger.actions(superseded=True))
    ledger.attest("e", BAD, by="oracle", amend=True)
    authorise(ledger, action="repair")
    relied = [(each.action, each.superseded) for each in ledger.status("e").actions]
    assert relied == [("rollback", True), ("notify", True), ("repair", False)]
    listed = cli("actions --superseded --json").lines
    assert [each["action"] for each in listed] == ["rollback", "notify"]
    assert cli("status e").out.count("SUPERSEDED") == 2
    refused(ledger, "already-done", action="notify")


def test_a_misspelt_or_missing_condition_is_refused(ledger):
    agreed(ledger)
    for conditions in ({}, {"policy": "majority", "idempotant": True}, ROLLBACK | {"scope": "x"}):
        with raises("bad-record"):
            ledger.authorise("e", **{"action": "rollback", "by": "actor"} | conditions)
    assert states(ledger) == []
