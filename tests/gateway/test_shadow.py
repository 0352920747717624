"""Rules in shadow: the call runs at once, and its record passes for no authorisation."""

import json

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.format import limits
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.ledger import Ledger, Unavailable, verify_export
from cowitness.ledger.session import Session
from tests.gateway.staging import OWED, PUSH, REFUND, agree, read_rules, refund_rule
from tests.support import raises

IN_SHADOW = 'mode = "shadow"\n'
SHADOW = IN_SHADOW + REFUND
EVENT = "refund/7"
REFUNDING = {"action": "refund", "policy": "refunds", "arguments": {"amount": 40}}


def answer(ledger, event=EVENT):
    for witness in "ab":
        ledger.attest(event, {"owed": 40}, by=witness)


def test_a_call_runs_at_once_and_is_recorded_as_not_gated(run, ledger, cli):
    permit = run(SHADOW, "refund", OWED | {"amount": 4000})
    assert (permit.claim, permit.receipt) == ({}, None)
    answer(ledger)
    status = ledger.status(EVENT)
    (call,) = status.not_gated
    assert (call.by, call.arguments["amount"], call.cause) == ("agent", 4000, None)
    assert (call.outcome, call.result) == ("done", {"output": "ok"})
    assert status.verdict.proceeds
    assert status.actions == list(ledger.actions()) == list(ledger.approvals()) == []
    assert "ran in shadow, with no authorisation" in cli(f"status {EVENT} --ledger ledger").out
    story = cli(f"explain {EVENT} --ledger ledger").out
    assert "NOT GATED: agent ran refund" in story
    assert "agent finished refund (not gated)" in story
    assert "was authorised" not in story


def test_the_audit_lists_it_and_nothing_takes_it_for_an_authorisation(run, ledger, cli, tmp_path):
    run(SHADOW, "refund", OWED)
    answer(ledger)
    ledger.export(tmp_path / "export", redact=True)
    report = tmp_path / "report.json"
    audit = verify_export(tmp_path / "export", trust=ledger.key(), report=report)
    assert [(each.code, each.event, each.by) for each in audit.exceptions] == [
        ("not-gated", EVENT, "agent")
    ]
    assert json.loads(report.read_text())["tables"]["actions"] == []
    (tmp_path / "proof").write_bytes(ledger.prove(EVENT))
    story = verify_export(tmp_path / "proof", trust=ledger.key()).event.story
    assert [each.kind for each in story if "NOT GATED" in each.sentence] == ["shadow-call"]
    (tmp_path / "ran.csv").write_text(f"event,action\n{EVENT},refund\n")
    assert "unauthorised" in cli("reconcile ran.csv --ledger ledger --json", code=1).out


def test_a_rule_has_its_files_mode_unless_it_says_otherwise(tmp_path):
    def notice(tools):
        return read_rules(tmp_path, tools).shadow_notice()

    assert notice(REFUND + PUSH) is None
    assert notice(SHADOW + PUSH).endswith("NOT GATED: refund, shell")
    assert notice(SHADOW + 'mode = "enforce"\n' + PUSH).endswith(": shell")
    assert notice(REFUND + IN_SHADOW + PUSH).endswith(": refund")
    for tools in (
        'mode = "Shadow"\n',
        REFUND + 'mode = "off"',
        f"[tools.x]\nallow = false\n{IN_SHADOW}",
    ):
        with raises("bad-rules"):
            notice(tools)


def test_what_the_rules_deny_is_still_denied(tmp_path):
    rules = read_rules(tmp_path, f"{SHADOW}[tools.drop]\nallow = false", default="deny")
    for tool in "drop", "other":
        with raises("denied-tool"):
            rules.gate_for(ToolCall(tool, {}))


def test_it_asks_no_one_for_approval_and_may_be_repeated_later(run, ledger):
    push = PUSH + "repeat = true\n"
    for _ in range(2):
        run(IN_SHADOW + push, "shell", {"command": "git push"}, result="failed")
    assert [len(each.not_gated) for each in ledger.events()] == [1, 1]
    assert list(ledger.approvals()) == list(ledger.actions(in_doubt=True)) == []
    with raises("needs-approval"):
        run(push, "shell", {"command": "git push"})


@pytest.mark.parametrize(
    ("tools", "arguments", "cause"),
    [
        (SHADOW, OWED, "already-ran"),
        (SHADOW, OWED | {"payee": "mallory"}, "unchecked-argument"),
        (SHADOW, OWED | {"order": "007"}, "other-spelling"),
        (SHADOW.replace("How much", "What"), OWED, "event-exists"),
    ],
)
def test_what_the_gate_would_have_refused_runs_and_says_so(tools, arguments, cause, run, ledger):
    run(SHADOW, "refund", OWED)
    run(tools, "refund", arguments)
    answer(ledger)
    first, second = ledger.status(EVENT).not_gated
    assert (first.cause, second.cause, second.arguments) == (None, cause, arguments)
    trial = ledger.test_policy(ledger.policy("refunds"))
    assert trial.shadowed == {"run": 1, "ask": 0, "refuse": 1, "unknown": 0}
    assert [each.index for each in trial.calls] == [second.index]


@pytest.mark.parametrize(
    ("refund", "gated", "shadowed"),
    [
        ({"when": ["arguments.amount <= owed", 'arguments.payee == "ann"']}, "refuse", "run"),
        ({"when": "owed > 0"}, "refuse", "refuse"),
        ({"when": "owed > 0", "approvals": 1}, "ask", "ask"),
        ({"grants": [{"when": "arguments.amount <= owed"}, {"approvals": 1}]}, "run", "refuse"),
    ],
)
def test_a_candidate_must_check_what_the_rule_does_not(refund, gated, shadowed, run, ledger):
    agree(ledger, order=8)
    run(REFUND, "refund", OWED | {"order": "8"})
    run(SHADOW, "refund", OWED | {"payee": "ann"})
    answer(ledger)
    present = ledger.policy("refunds")
    candidate = ConsensusPolicy(**present.model_dump() | {"actions": {"refund": refund}})
    after = {each.event: each.after for each in ledger.test_policy(candidate).calls}
    assert after[EVENT].answer == shadowed
    assert (after["refund/8"].answer if "refund/8" in after else "run") == gated


@pytest.mark.parametrize("result", ["done", "failed", None])
def test_what_ran_in_shadow_runs_again_only_if_a_person_releases_it(result, run, ledger):
    run(SHADOW, "refund", OWED, result=result)
    answer(ledger)
    with raises("ran-in-shadow"):
        run(REFUND, "refund", OWED)
    ledger.release(EVENT, "refund", reason="It was never paid.", by="resolver")
    assert run(REFUND, "refund", OWED).claim == {"owed": 40}
    assert [each.code for each in ledger.verify().exceptions] == ["not-gated"]


def test_nor_does_another_agent_of_the_gate_repeat_it(run, ledger, tmp_path):
    ledger.enroll("other", roles=["opener", "actor"])
    run(SHADOW, "refund", OWED)
    answer(ledger)
    with Ledger(tmp_path / "ledger", by="other") as other, raises("ran-in-shadow"):
        run(REFUND, "refund", OWED, ledger=other)


def test_an_actor_with_a_key_blocks_no_one_else_and_the_audit_shows_both_runs(run, ledger):
    agree(ledger)
    with raises("missing-role"):
        ledger.gate_call(EVENT, by="resolver", **REFUNDING).shadow(None)
    forged = ledger.gate_call(EVENT, by="actor", **REFUNDING).shadow(None)
    with raises("not-authorised"):
        ledger.finish(EVENT, forged.authorisation, by="agent")
    assert run(REFUND, "refund", OWED).claim == {"owed": 40}
    found = [(each.code, each.by) for each in ledger.verify().exceptions]
    assert found == [("not-gated", "actor"), ("ran-after-shadow", "agent")]


def test_an_actor_uses_up_only_its_own_shadow_calls(ledger, monkeypatch):
    monkeypatch.setattr(limits, "SHADOW_CALLS", 1)
    agree(ledger)
    ledger.gate_call(EVENT, by="actor", **REFUNDING).shadow(None)
    with raises("too-many"):
        ledger.gate_call(EVENT, by="actor", **REFUNDING).shadow(None)
    ledger.gate_call(EVENT, by="agent", **REFUNDING).shadow(None)


def test_a_call_that_cannot_be_recorded_does_not_run(run, ledger, monkeypatch):
    with raises("unknown-event"):
        run(IN_SHADOW + refund_rule(open=None, question=None), "refund", OWED)

    def away(*_):
        raise Unavailable("database-unavailable", "It is away.")

    agree(ledger)
    monkeypatch.setattr(Session, "send", away)
    monkeypatch.setattr("cowitness.ledger.gate.permits.RESEND_SECONDS", 0)
    with raises("database-unavailable"):
        run(SHADOW, "refund", OWED)


def test_its_arguments_are_erased_with_its_event(run, ledger):
    run(SHADOW, "refund", OWED)
    ledger.erase(EVENT, reason="The customer asked.")
    run(SHADOW, "refund", OWED)
    calls = ledger.status(EVENT).not_gated
    assert [(each.arguments, each.outcome) for each in calls] == [(None, "done")] * 2
    assert ledger.verify().erasures == 1


def test_a_witness_sees_no_call_before_it_has_answered(run, ledger, server, tmp_path):
    with raises("pending"):
        run(REFUND, "refund", OWED | {"amount": 4001})
    run(SHADOW, "refund", OWED | {"amount": 4002})
    with Ledger(server.url, keys=tmp_path / "ledger-keys") as remote:
        for reader in ledger, remote:
            assert len(reader.status(EVENT, by="agent").not_gated) == 1
            assert reader.status(EVENT, by="a").not_gated == []
            assert not any("arguments" in e.details for e in reader.explain(EVENT, by="a")[1:])
        answer(remote)
        amounts = [
            e.details.get("arguments", {}).get("amount") for e in remote.explain(EVENT, by="a")
        ]
    assert list(filter(None, amounts)) == [4001, 4002]


def test_a_denied_call_runs_in_shadow_and_stays_denied_afterwards(run, ledger):
    repeated, push = PUSH + "repeat = true", {"command": "git push"}
    with raises("needs-approval"):
        run(repeated, "shell", push)
    (request,) = ledger.approvals()
    ledger.deny(request.event, "push", reason="Not now.", by="resolver")
    for _ in range(3):
        run(IN_SHADOW + repeated, "shell", push)
    assert len(ledger.status(request.event).not_gated) == 3
    with raises("denied"):
        run(repeated, "shell", push)


def test_the_policy_in_force_changes_no_call_that_was_refused(run, ledger):
    run(SHADOW, "refund", OWED)
    answer(ledger)
    with raises("ran-in-shadow"):
        run(REFUND, "refund", OWED | {"amount": 39})
    with raises("pending"):
        run(REFUND, "refund", OWED | {"order": 8})
    for witness in "ab":
        ledger.witness("refund/8", lambda _: 1 / 0, by=witness)
    with raises("halted"):
        run(REFUND, "refund", OWED | {"order": 8})
    answer(ledger, "refund/8")
    trial = ledger.test_policy(ledger.policy("refunds"))
    assert (trial.total, trial.changed) == (3, 0)


def test_a_call_that_paused_for_input_goes_on(run, ledger, tmp_path):
    permit = run(SHADOW, "refund", OWED, result=None)
    Gatekeeper(ledger.acting_as("agent"), read_rules(tmp_path, SHADOW)).confirm(permit)
    assert [each.outcome for each in ledger.status(permit.event).not_gated] == [None]
