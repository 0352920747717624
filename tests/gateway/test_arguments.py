"""Every argument of a gated call is checked by someone, or let through on purpose."""

from decimal import Decimal

import pytest

from cowitness.gateway import admission
from tests.gateway.staging import OWED, REFUND, agree, approve, refund_rule, replace, states
from tests.support import raises

PAYEE = {"payee": "mallory"}


@pytest.mark.parametrize(
    ("tools", "more", "named"),
    [
        (REFUND, PAYEE, "payee"),
        (REFUND, {"payee": None}, "payee"),
        (REFUND + 'match = { payee = "*" }', PAYEE, "payee"),
        (refund_rule(event="refund/{*:digest}"), PAYEE, "payee"),
        (refund_rule(question="To {to.id}?"), {"to": {"id": 1, "iban": "X"}}, "to.iban"),
        (refund_rule(question="To {to.id}?"), {"to": {"id": 1}, "to.id": 2}, "to.id"),
        (refund_rule(free="to.id"), {"to": "mallory"}, "to"),
    ],
)
def test_one_that_no_one_checks_is_refused_and_opens_no_event(tools, more, named, run, ledger):
    with raises("unchecked-argument") as refusal:
        run(tools, "refund", OWED | more)
    assert refusal.value.message.endswith(f": {named}.")
    assert list(ledger.events()) == []


@pytest.mark.parametrize(
    "tools",
    [
        refund_rule(event="refund/{order}/{to.id:digest}"),
        refund_rule(question="To {to}?"),
        refund_rule(question="Is {*} right?"),
        REFUND + 'labels = { to = "{to.id}" }',
        refund_rule(when="arguments.to.id == 1"),
        refund_rule(free="to.id"),
        refund_rule(ignore="to"),
    ],
)
def test_one_that_is_told_held_free_or_ignored_passes(tools, run, ledger):
    call = OWED | {"to": {"id": 1}}
    with raises("pending"):
        run(tools, "refund", call)
    (status,) = ledger.events()
    for witness in "ab":
        ledger.attest(status.event, {"owed": 40}, by=witness)
    run(tools, "refund", call)
    assert states(ledger) == ["done"]


def test_only_the_grant_that_applies_counts(run, ledger):
    grants = [{"when": "arguments.amount <= 10"}, {"approvals": 1}]
    refund = {"when": ["arguments.amount > 0", "arguments.amount <= owed"], "grants": grants}
    replace(ledger, "refunds", panel=["a", "b"], actions={"refund": refund})
    agree(ledger)
    with raises("unchecked-argument"):
        run(REFUND, "refund", OWED | PAYEE | {"amount": 10})
    with raises("needs-approval"):
        run(REFUND, "refund", OWED | PAYEE)
    assert approve(ledger).arguments == OWED | PAYEE
    run(REFUND, "refund", OWED | PAYEE)


def test_a_call_is_not_refused_for_a_grant_that_may_not_apply(run, ledger):
    grants = [{"when": ["owed > 0", "arguments.amount == owed"]}, {"when": "owed == 0"}]
    replace(ledger, "refunds", panel=["a", "b"], actions={"refund": {"grants": grants}})
    with raises("pending"):
        run(REFUND, "refund", OWED)


def test_too_many_numbers_are_refused_before_any_is_worked_on(run, monkeypatch):
    monkeypatch.delattr(admission, "recorded_arguments")
    with raises("too-large"):
        run(REFUND, "refund", OWED | {"n": [Decimal("1.5")] * 600_000})
