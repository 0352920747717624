"""A gated call waits at no cost, is told why, asks again when it must, and is answered twice."""

import asyncio
import json
import tomllib
from threading import Thread

import pytest

from cowitness.gateway import admission
from cowitness.gateway.calls import AlreadyAnswered, ToolCall, ToolOutcome, is_temporary, not_run
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.rules import Rules, keep_servers_apart
from cowitness.ledger import ActionRefused, Ledger
from cowitness.ledger.gate.permits import GateCall
from tests.gateway.staging import OWED, PUSH, QUESTION, approve, refund_rule, replace, states
from tests.harness import Clock
from tests.support import raises

REFUND = ToolCall("refund", OWED)
PANEL = {"panel": ["a", "b"], "fields": {"owed": {"type": "number"}}}
BOUND = {"arguments": {"amount": "owed"}}


def rules(tools=None, default="deny"):
    table = tomllib.loads(tools or refund_rule(open=None))
    return Rules.of(table | {"default": default}, opens=True)


@pytest.fixture
def keeper(ledger):
    return Gatekeeper(ledger.acting_as("agent"), rules(), "shop")


def answer(ledger, owed=40, event="refund/7"):
    for witness in "ab":
        ledger.attest(event, {"owed": owed}, by=witness)


def admit(keeper, call=REFUND, **when):
    """Makes the call. Whenever it waits for a reason, the next step for that is taken."""
    steps = {code.replace("_", "-"): list(each) for code, each in when.items()}

    def on_wait(why):
        assert steps.get(why.code), why
        steps[why.code].pop(0)()

    permit = asyncio.run(keeper.admit(call, seconds=60, on_wait=on_wait))
    assert not any(steps.values())
    return permit


def refused(keeper, call=REFUND):
    with pytest.raises(ActionRefused) as caught:
        asyncio.run(keeper.admit(call, seconds=0))
    return caught.value


def test_witnesses_are_told_what_the_rule_names_and_nothing_else(ledger, keeper):
    keeper.rules = rules(refund_rule(show=["customer.id"], free=["memo", "customer"]))
    call = ToolCall("refund", OWED | {"memo": "x", "customer": {"id": 10**18, "name": "y"}})
    assert refused(keeper, call).code == "pending"
    asked = []
    ledger.witness("refund/7", lambda question: asked.append(question) or {"owed": 40}, by="a")
    told = {"order": "7", "customer.id": 10**18}
    assert asked[0].arguments == next(ledger.awaiting(by="b")).arguments == told
    ledger.reopen("refund/7", reason="Unclear.", question="What is owed?", by="resolver")
    assert ledger.status("refund/7").arguments == next(ledger.awaiting(by="a")).arguments == told


@pytest.mark.parametrize("told", [{"order": "8"}, {"order": "7", "amount": 40}])
def test_an_event_whose_witnesses_were_told_otherwise_is_not_joined(ledger, keeper, told):
    ledger.open("refund/7", policy="refunds", question=QUESTION, arguments=told, by="agent")
    answer(ledger)
    assert refused(keeper).code == "event-exists"


def test_a_changed_argument_that_is_shown_does_not_join(keeper):
    keeper.rules = rules(refund_rule(show="payee"))
    assert refused(keeper, ToolCall("refund", OWED | {"payee": "ann"})).code == "pending"
    assert refused(keeper, ToolCall("refund", OWED | {"payee": "eve"})).code == "event-exists"


def test_it_waits_for_witnesses_and_then_for_people_in_another_process(ledger, keeper, tmp_path):
    replace(ledger, "refunds", **PANEL, actions={"refund": BOUND | {"approvals": 1}})
    with Ledger(tmp_path / "ledger") as other:
        admit(keeper, pending=[lambda: answer(other)], needs_approval=[lambda: approve(other)])
    assert states(ledger) == ["in-doubt"]


def test_a_write_to_another_event_does_not_make_it_look(ledger, keeper, monkeypatch):
    looks, waiting = [], GateCall.waiting
    monkeypatch.setattr(GateCall, "waiting", lambda gate: looks.append(1) or waiting(gate))

    def others_first():
        for number in range(20):
            ledger.open(f"other/{number}", ["a"])
        with ledger.batch() as batch:
            answer(batch)

    admit(keeper, pending=[Thread(target=others_first).start])
    assert len(looks) == 2


def test_it_waits_through_a_dispute(ledger, keeper):
    def split():
        ledger.attest("refund/7", {"owed": 40}, by="a")
        ledger.attest("refund/7", {"owed": 4}, by="b")

    def rule():
        assert is_temporary(elsewhere(lambda: refused(keeper)))
        ledger.resolve("refund/7", accept="a", reason="I looked.", by="resolver")

    assert admit(keeper, pending=[split], halted=[rule]).claim == {"owed": 40}


def elsewhere(job):
    """Runs it on a thread, which has no event loop yet."""
    found = []
    thread = Thread(target=lambda: found.append(job()))
    thread.start()
    thread.join()
    return found[0]


def test_failed_witnesses_end_the_wait_and_are_asked_again_only_after_the_deadline(
    ledger, keeper, monkeypatch
):
    clock = Clock(monkeypatch)
    with raises("halted") as caught:
        admit(keeper, pending=[lambda: ledger.witness("refund/7", lambda _: 1 / 0, by="a")])
    assert not is_temporary(caught.value)
    assert not_run(caught.value).endswith("call again later, or tell a person.")
    assert (refused(keeper).code, ledger.status("refund/7").round) == ("halted", 1)
    clock.advance(301)
    admit(keeper, pending=[lambda: answer(ledger)])
    assert ledger.status("refund/7").round == 2


def test_silence_until_the_deadline_ends_the_wait(ledger, keeper):
    keeper.rules = rules(refund_rule(deadline="50ms"))
    with raises("halted"):
        asyncio.run(keeper.admit(REFUND, seconds=60))
    assert ledger.status("refund/7").round == 1


def test_an_approval_that_comes_late_has_the_witnesses_asked_again(ledger, keeper, monkeypatch):
    clock = Clock(monkeypatch)
    terms = BOUND | {"approvals": 1, "max_age": "5m"}
    replace(ledger, "refunds", **PANEL, actions={"refund": terms})

    def late():
        clock.advance(3600)
        assert elsewhere(lambda: refused(keeper)).code == "needs-approval"  # and reopens nothing
        approve(ledger)

    admit(keeper, pending=[lambda: answer(ledger)] * 2, needs_approval=[late])
    assert ledger.status("refund/7").round == 2


def test_an_old_no_is_asked_again_and_a_fresh_one_is_not(ledger, keeper, monkeypatch):
    clock = Clock(monkeypatch)
    replace(ledger, "refunds", **PANEL, actions={"refund": BOUND | {"max_age": "5m"}})
    with raises("wrong-argument"):
        admit(keeper, pending=[lambda: answer(ledger, owed=0)])
    assert (refused(keeper).code, ledger.status("refund/7").round) == ("wrong-argument", 1)
    clock.advance(301)
    assert admit(keeper, pending=[lambda: answer(ledger)]).claim == {"owed": 40}


def test_a_changed_policy_has_the_witnesses_asked_again(ledger, keeper):
    def change():
        replace(ledger, "refunds", **PANEL, rule="unanimous", actions={"refund": BOUND})

    assert refused(keeper).code == "pending"
    answer(ledger)
    change()
    admit(keeper, pending=[lambda: answer(ledger)])
    assert ledger.status("refund/7").policy_version == 2


def test_a_waiting_call_is_judged_by_changed_rules(keeper):
    def change(allow):
        keeper.rules = rules(f"tools.refund.allow = {allow}")

    assert admit(keeper, pending=[lambda: change("true")]) is None
    keeper.rules = rules()
    with raises("denied-tool"):
        admit(keeper, pending=[lambda: change("false")])


def test_a_caller_that_is_no_longer_confirmed_authorises_nothing(ledger, keeper):
    def confirm():
        raise ActionRefused("bad-token", "It was revoked.")

    with raises("bad-token"):
        asyncio.run(keeper.admit(REFUND, on_wait=lambda _: answer(ledger), confirm=confirm))
    assert states(ledger) == []


def test_nor_does_its_waiting_call_run_when_the_rules_come_to_allow_it(keeper):
    def allow(_):
        keeper.rules = rules("tools.refund.allow = true")

    def confirm():
        raise ActionRefused("bad-token", "It was revoked.")

    with raises("bad-token"):
        asyncio.run(keeper.admit(REFUND, on_wait=allow, confirm=confirm))


def test_a_later_call_with_other_arguments_ends_the_earlier_ones_wait(ledger, keeper):
    terms = {"when": ["arguments.amount <= owed"], "approvals": 1}
    replace(ledger, "refunds", **PANEL, actions={"refund": terms})
    other = ToolCall("refund", OWED | {"amount": 30})
    with raises("replaced"):
        admit(
            keeper,
            pending=[lambda: answer(ledger)],
            needs_approval=[lambda: elsewhere(lambda: refused(keeper, other))],
        )
    assert [each.arguments["amount"] for each in ledger.approvals()] == [30]


@pytest.mark.parametrize("result", ["done", "failed"])
def test_a_retry_waits_for_the_first_run_and_gets_its_very_result(ledger, keeper, result):
    permit = admit(keeper, pending=[lambda: answer(ledger)])
    given = '{"content": [{"text": "e\u0301 \U0001f600"}], "n": 0.1000000000000000000001}'
    finish = [lambda: keeper.finish(permit, ToolOutcome(result, "ok", given))]
    with pytest.raises(AlreadyAnswered) as caught:
        admit(keeper, still_running=finish)
    assert json.loads(caught.value.answer, parse_float=str) == json.loads(given, parse_float=str)
    assert (caught.value.code, states(ledger)) == (f"already-{result}", [result])


def test_a_result_is_for_the_same_agent_and_the_same_arguments(ledger, keeper):
    ledger.enroll("other", roles=["opener", "actor"])
    keeper.finish(admit(keeper, pending=[lambda: answer(ledger)]), ToolOutcome("done", "x", "{}"))
    other = Gatekeeper(ledger.acting_as("other"), rules(), "shop")
    for refusal in refused(other), refused(keeper, ToolCall("refund", OWED | {"amount": 1})):
        assert (refusal.code, type(refusal)) == ("already-done", ActionRefused)


def test_of_a_result_that_is_too_long_the_start_is_kept(ledger, keeper):
    long = ToolOutcome("done", "é" * 400_000, json.dumps({"a": "é" * 400_000}, ensure_ascii=False))
    keeper.finish(admit(keeper, pending=[lambda: answer(ledger)]), long)
    assert json.loads(refused(keeper).answer)["content"][0]["text"].endswith(": " + "é" * 1000)


def test_a_call_that_no_one_runs_any_more_is_in_doubt(ledger, keeper, monkeypatch):
    monkeypatch.setattr(admission, "_RUNS_ELSEWHERE", admission.timedelta())
    permit = admit(keeper, pending=[lambda: answer(ledger)])
    assert refused(keeper).code == "still-running"
    admission.ADMITTED.pop(permit.authorisation)
    assert refused(keeper).code == "in-doubt"


def test_an_approval_for_one_server_runs_nothing_on_another(ledger):
    agent, call = ledger.acting_as("agent"), ToolCall("shell", {"command": "git push"})
    staging, live = (Gatekeeper(agent, rules(PUSH), name) for name in ("staging", "live"))
    assert refused(staging, call).code == "needs-approval"
    assert approve(ledger).claim == {"tool": "shell", "server": "staging"}
    assert refused(live, call).code == "needs-approval"
    assert admit(staging, call)


def test_two_servers_cannot_share_an_action_on_an_event():
    keep_servers_apart({"a": rules(), "b": rules(refund_rule(action="cancel"))})
    keep_servers_apart({"a": rules(PUSH), "b": rules(PUSH)})
    for other in (refund_rule(), refund_rule(event="{kind}/{order}", action="cancel")):
        with pytest.raises(ValueError, match="a's refund"):
            keep_servers_apart({"a": rules(), "b": rules(other)})


@pytest.mark.parametrize(
    ("tools", "default", "denied"),
    [
        ("tools.other.allow = true", "deny", True),
        ("tools.other.allow = false", "allow", False),
        ('tools."t*".allow = false', "allow", True),
        ("tools.tool = {allow = false, match = {a = 1}}", "allow", False),
        ("tools.tool = {allow = false, match = {a = 1}}", "deny", True),
        ('tools.tool = {allow = true, match = {a = 1}}\ntools."*".allow = false', "deny", False),
    ],
)
def test_which_tools_are_always_denied(tools, default, denied):
    assert rules(tools, default).always_denies("tool") is denied
