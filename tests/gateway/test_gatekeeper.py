"""How a gated call finds its event."""

import re
from decimal import Decimal

import pytest

from cowitness.gateway.calls import ToolCall, not_run
from cowitness.ledger import CowitnessError
from cowitness.ledger.gate.permits import GateCall
from cowitness.ledger.local import searching
from cowitness.ledger.results.search import Search
from tests.gateway.staging import (
    MAJORITY,
    OWED,
    PUSH,
    QUESTION,
    REFUND,
    agree,
    approve,
    deny,
    refund_rule,
    replace,
    states,
)
from tests.harness import backend_of, store_of
from tests.support import raises


@pytest.mark.parametrize("named", ["", 'oracles = ["oracle"]', 'witnesses = ["a", "b"]'])
def test_a_call_opens_its_event_and_a_retry_joins_it(named, run, ledger):
    tools = REFUND.replace("refunds", "checked")
    tools += f'labels = {{ shop = "{{shop}}" }}\ndeadline = "1h"\n{named}'
    for amount in (40, 41):
        with raises("pending"):
            run(tools, "refund", {"order": 7, "amount": amount, "shop": "north"})
    (status,) = ledger.events()
    assert (status.event, status.question) == ("refund/7", QUESTION)
    assert (status.labels, status.silent) == ({"shop": "north"}, ["a", "b"])
    assert (status.deadline - status.opened).seconds == 3600
    assert [each.name for each in status.oracles] == ["oracle"]


def test_without_open_there_must_be_an_event(run, ledger):
    tools = '[tools.refund]\npolicy = "refunds"\nevent = "refund/{order}"'
    with raises("unknown-event"):
        run(tools, "refund", OWED)
    agree(ledger)
    assert run(tools, "refund", OWED).claim == {"owed": 40}


def test_an_event_that_another_opened_in_other_words_is_not_joined(run, ledger):
    agree(ledger)
    with raises("event-exists"):
        run(REFUND.replace("How much", "What"), "refund", OWED)


def test_nor_is_one_with_a_label_that_the_rule_does_not_give(run, ledger):
    ledger.open("refund/7", policy="refunds", question=QUESTION, labels={"order": "99"}, by="agent")
    with raises("event-exists"):
        run(REFUND, "refund", OWED)


@pytest.mark.parametrize(
    ("terms", "code"),
    [
        ({"question": QUESTION}, "pending"),
        ({"question": "How much is owed on order 99?"}, "event-exists"),
        ({"question": QUESTION, "labels": {"order": "99"}}, "event-exists"),
    ],
)
def test_without_open_the_callers_own_event_must_be_one_that_a_rule_opens(terms, code, run, ledger):
    ledger.open("refund/7", policy="refunds", by="agent", **terms)
    joins = refund_rule(open=None, question=None)
    with raises("event-exists"):
        run(joins, "refund", OWED)
    with raises(code):
        run(joins + REFUND.replace("tools.refund", "tools.other"), "refund", OWED)


def test_without_open_the_caller_cannot_choose_the_witnesses(run, ledger):
    ledger.open("refund/7", ["agent", "a"], by="agent")
    tools = refund_rule(policy="majority", open=None, question=None, when="owed > 0")
    with raises("event-exists"):
        run(tools, "refund", {"order": 7})


@pytest.mark.parametrize(
    "tools",
    [
        MAJORITY.replace("{order}?", "{order}, and is it {amount}?"),
        MAJORITY + 'labels = { amount = "{amount}" }',
        MAJORITY.replace('"b"', '"c"'),
        MAJORITY + 'oracles = ["oracle"]',
    ],
)
def test_an_event_about_another_call_or_with_other_witnesses_is_not(tools, run, ledger):
    agree(ledger, policy="majority")
    tools += '\nwhen = "owed > 0"'
    with raises("event-exists"):
        run(tools, "refund", OWED)


def test_a_misspelt_witness_is_named_even_if_the_event_exists(run, ledger):
    agree(ledger, policy="majority")
    with raises("unknown-principal"):
        run(MAJORITY.replace('"b"', '"bb"') + '\nwhen = "owed > 0"', "refund", OWED)


def test_an_event_that_the_caller_opened_in_other_words_is_not_joined(run, ledger):
    with raises("pending"):
        run(REFUND.replace("order {order}", "order 99"), "refund", OWED)
    with raises("event-exists"):
        run(REFUND, "refund", OWED)
    ledger.reopen("refund/7", reason="It asked about another.", question=QUESTION, by="resolver")
    with raises("pending"):
        run(REFUND, "refund", OWED)


def test_an_event_under_another_policy_permits_nothing(run, ledger):
    ledger.open("refund/7", ["a", "b"])
    with raises("wrong-policy"):
        run(REFUND, "refund", OWED)


def test_a_rule_can_add_conditions_and_let_a_failed_call_run_again(run, ledger):
    agree(ledger, policy="majority")
    with raises("condition-failed"):
        run(MAJORITY + 'when = ["owed < 10"]', "refund", OWED)
    for result in ("failed", "done"):
        run(MAJORITY + 'when = "owed > 0"\nidempotent = true', "refund", OWED, result=result)
    assert states(ledger) == ["failed", "done"]


def test_under_a_written_policy_the_policy_lets_it_run_again(run, ledger):
    refund = {"arguments": {"amount": "owed"}, "idempotent": True}
    replace(ledger, "refunds", panel=["a", "b"], actions={"refund": refund})
    agree(ledger)
    for result in ("failed", "done"):
        run(REFUND, "refund", OWED, result=result)
    assert states(ledger) == ["failed", "done"]


def test_any_agreement_runs_a_call_only_if_its_rule_says_so(run, ledger):
    agree(ledger, policy="majority")
    with raises("bad-rules"):
        run(MAJORITY, "refund", OWED)
    run(MAJORITY + "any_claim = true", "refund", OWED)
    assert states(ledger) == ["done"]


def test_grants_send_only_the_larger_call_to_a_person(run, ledger):
    grants = [{"when": "arguments.amount <= 10"}, {"approvals": 1}]
    refund = {"when": ["arguments.amount > 0", "arguments.amount <= owed"], "grants": grants}
    replace(ledger, "refunds", panel=["a", "b"], actions={"refund": refund})
    for order in (7, 8):
        agree(ledger, order)
    run(REFUND, "refund", {"order": 7, "amount": 10})
    larger = {"order": 8, "amount": Decimal("10.000000000000000000001")}
    with raises("needs-approval"):
        run(REFUND, "refund", larger)
    assert approve(ledger).arguments["amount"] == "10.000000000000000000001"
    run(REFUND, "refund", larger)
    assert states(ledger) == ["done", "done"]


def test_long_numbers_that_one_float_stands_for_are_different_calls(run, ledger):
    for number in (2**60 + 1, 2**60 + 2, Decimal("0.1000000000000000000001"), Decimal("0.1")):
        with raises("pending"):
            run(REFUND, "refund", {"order": number, "amount": 40})
        with raises("needs-approval"):
            run(PUSH, "shell", {"command": "git push", "n": number})
    events = [each.event for each in ledger.events()]
    assert len(events) == 8
    assert events[::2] == [
        "refund/1152921504606846977",
        "refund/1152921504606846978",
        "refund/0.1000000000000000000001",
        "refund/0.1",
    ]


def test_a_huge_exponent_is_not_written_out(run):
    with raises("pending"):  # and not "too-large", as three million zeros would be
        run(refund_rule(free="n"), "refund", OWED | {"n": [Decimal("1e1000000")] * 3})


def told(run, *call):
    with pytest.raises(CowitnessError) as refusal:
        run(*call)
    return not_run(refusal.value)


def test_the_agent_learns_why_it_was_denied_and_that_a_corrected_call_waits(run, ledger):
    replace(ledger, "refunds", panel=["a", "b"], actions={"refund": {"approvals": 1}})
    agree(ledger)
    assert told(run, REFUND, "refund", OWED).startswith("Not run yet (needs-approval)")
    ledger.deny("refund/7", "refund", reason="Half was paid.", by="resolver")
    text = told(run, REFUND, "refund", OWED)
    assert text.startswith("Not run (denied)")
    assert ("Half was paid." in text, "Call again" in text) == (True, False)
    half = OWED | {"amount": 20}
    assert told(run, REFUND, "refund", half).startswith("Not run yet (denied)")
    request = ledger.status("refund/7").requests[0].request
    ledger.approve("refund/7", "refund", request=request, reason="Right.", by="resolver")
    run(REFUND, "refund", half)
    assert [each.arguments for each in ledger.actions()] == [half]


def test_a_failed_condition_is_worth_another_call_only_while_witnesses_can_change_it(run, ledger):
    fields = {"owed": {"type": "number", "within": 1}}
    actions = {"refund": {"when": "arguments.amount <= owed"}}
    replace(ledger, "refunds", panel=["a", "b", "c"], fields=fields, actions=actions)
    ledger.open("refund/7", policy="refunds", question=QUESTION)
    ledger.attest("refund/7", {"owed": 40}, by="a")
    ledger.attest("refund/7", {"owed": 39.5}, by="b")
    agreed = OWED | {"amount": ledger.status("refund/7").claim["owed"]}
    tools = REFUND + 'when = "owed < 39.6"'
    assert agreed["amount"] == 39.5
    assert told(run, tools, "refund", agreed).startswith("Not run yet (condition-failed)")
    assert told(run, tools, "refund", OWED).startswith("Not run (condition-failed)")
    ledger.attest("refund/7", {"owed": 39.5}, by="c")
    run(tools, "refund", agreed)


def test_a_failed_oracle_is_worth_another_call(run, ledger):
    agree(ledger, policy="checked")
    ledger.consult("refund/7", lambda _: 1 / 0, by="oracle")
    tools = REFUND.replace("refunds", "checked")
    assert told(run, tools, "refund", OWED).startswith("Not run yet (oracle-failed)")


def test_the_agent_is_told_of_no_command_or_setting(run, ledger):
    agree(ledger)
    replace(ledger, "refunds", panel=["a", "c"], actions={"refund": {"approvals": 1}})
    refused = {
        "policy-changed": REFUND,
        "bad-rules": MAJORITY,
        "unknown-policy": REFUND.replace("refunds", "other"),
    }
    for code, tools in refused.items():
        text = told(run, tools, "refund", OWED)
        assert text.startswith(f"Not run ({code})")
        assert not re.search("cowitness|--|any_claim|when =", text)


def test_each_different_call_needs_its_own_approval_and_a_retry_joins(run, ledger):
    call = {"command": "git push", "n": 1}
    with raises("needs-approval"):
        run(PUSH, "shell", call | {"description": "Push"}, "/one")
    request = approve(ledger)
    assert (request.arguments, request.claim) == (call, {"tool": "shell", "directory": "/one"})
    others = [({**call, "n": "1"}, "/one"), ({"command": "git push -f"}, "/one"), (call, "/two")]
    for other in others:
        with raises("needs-approval"):
            run(PUSH, "shell", *other)
    retry = {"n": 1, "description": "Push again", "command": "git push"}
    assert run(PUSH, "SHELL", retry, "/one").event == request.event
    with raises("already-done"):
        run(PUSH, "shell", call, "/one")
    assert len(list(ledger.events())) == 4
    ledger.verify()


@pytest.mark.parametrize("tools", [PUSH, PUSH + 'question = "May it run {*}?"'])
@pytest.mark.parametrize(("first", "retry"), [({}, {"memo": None}), ({"memo": None}, {})])
def test_a_retry_that_differs_only_in_nulls_keeps_its_approval(tools, first, retry, run, ledger):
    call = {"command": "git push"}
    with raises("needs-approval"):
        run(tools, "shell", call | first)
    assert approve(ledger).arguments == call | first
    run(tools, "shell", call | retry)
    with raises("already-done"):
        run(tools, "shell", call | {"other": None})


def test_so_does_one_that_has_witnesses(run, ledger):
    replace(ledger, "refunds", panel=["a", "b"], actions={"refund": {"approvals": 1}})
    agree(ledger)
    with raises("needs-approval"):
        run(REFUND, "refund", OWED | {"notify": True})
    approve(ledger)
    run(REFUND, "refund", OWED | {"notify": True, "memo": None})
    assert states(ledger) == ["done"]


def test_a_call_with_a_null_that_release_0_2_ran_stays_done(run, ledger, monkeypatch):
    call = {"command": "git push", "memo": None}
    with monkeypatch.context() as patch:
        patch.setattr(ToolCall, "without_nulls", lambda call: call)
        with raises("needs-approval"):
            run(PUSH, "shell", call)
        approve(ledger)
        run(PUSH, "shell", call)
    with raises("already-done"):
        run(PUSH, "shell", call)


DENIED = {"command": "git push", "options": {"force": True}, "timeout": 1}


@pytest.mark.parametrize(
    ("call", "directory", "code"),
    [
        (DENIED | {"junk": 1}, None, "denied"),
        (DENIED | {"options": {"force": True, "junk": 1}}, None, "denied"),
        ({"command": "git push", "junk": 1}, None, "denied"),
        (DENIED | {"command": "git PUSH "}, None, "denied"),
        (DENIED | {"timeout": 2}, None, "denied"),
        (DENIED | {"options": {"force": False}}, None, "needs-approval"),
        (DENIED | {"command": "git push origin"}, None, "needs-approval"),
        (DENIED, "/other", "needs-approval"),
    ],
)
def test_a_denial_holds_for_the_same_call_in_disguise(call, directory, code, run, ledger):
    tools = PUSH + 'free = "timeout"'
    with raises("needs-approval"):
        run(tools, "shell", DENIED)
    denied = deny(ledger)
    with raises(code):
        run(tools, "shell", call, directory)
    assert len(list(ledger.events())) == (1 if code == "denied" else 2)
    ledger.deny(denied.event, "push", withdraw=True, reason="After all.", by="resolver")
    with raises("needs-approval"):
        run(tools, "shell", call, directory)


def test_a_denial_that_comes_while_the_disguised_call_waits_holds_too(run, ledger, monkeypatch):
    for call in (DENIED, DENIED | {"junk": 1}):
        with raises("needs-approval"):
            run(PUSH, "shell", call)
    plain, disguised = ledger.approvals()

    authorise = GateCall.authorise

    def answer(*given):
        ledger.deny(plain.event, "push", reason="No.", by="resolver")
        ledger.approve(disguised.event, "push", reason="Yes.", by="resolver")
        return authorise(*given)

    monkeypatch.setattr(GateCall, "authorise", answer)
    with raises("denied"):
        run(PUSH, "shell", DENIED | {"junk": 1})


def test_the_caller_alone_is_never_enough(run, ledger):
    with raises("bad-rules"):
        run(PUSH.replace('"people"', '"majority"'), "shell", {"command": "git push"})
    assert list(ledger.events()) == []


def test_it_works_through_a_server_with_the_callers_key_alone(run, ledger, server):
    remote, call = server.client("agent"), {"command": "git push"}
    with raises("needs-approval"):
        run(PUSH, "shell", call, ledger=remote)
    approve(ledger)
    run(PUSH, "shell", call, ledger=remote)
    assert states(ledger) == ["done"]
    with raises("needs-approval"):
        run(PUSH, "shell", DENIED, ledger=remote)
    deny(ledger)
    with raises("denied"):
        run(PUSH, "shell", DENIED | {"junk": 1}, ledger=remote)


@pytest.mark.parametrize("later_calls", [0, 40])
def test_a_denial_is_found_without_reading_the_calls_that_wait(run, ledger, later_calls):
    with raises("needs-approval"):
        run(PUSH, "shell", DENIED)
    denied = deny(ledger)
    for number in range(later_calls):  # enough for the index to take the denial in
        with raises("needs-approval"):
            run(PUSH, "shell", {"command": f"git push {number}"})
    with store_of(ledger).reading() as transaction:
        head, search = backend_of(ledger).read([], None), Search(denied=True)
        find = searching.finder(transaction, "requested", search, head, searching.OverdueEvents())
        assert [subject for _, subject in find(0, 100)] == [f"event:{denied.event}"]
    with raises("denied"):
        run(PUSH, "shell", DENIED | {"junk": 1})
