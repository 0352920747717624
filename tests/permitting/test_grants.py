"""Grants, and conditions on arguments."""

from decimal import Decimal

import pytest

from cowitness.consensus import ConsensusPolicy
from tests.permitting.scenes import Team
from tests.support import raises

OWED = {"rate": {"type": "number", "within": 0.01}, "release": "text"}
REFUND = {
    "when": ["arguments.amount > 0", "arguments.amount <= rate"],
    "grants": [
        {"when": ["arguments.amount <= 100"]},
        {"when": ["arguments.amount <= 1000"], "approvals": 1, "approvers": ["ann"]},
        {"approvals": 2, "approvers": ["bob", "cy"]},
    ],
}


def refunds(stage, *owed):
    return Team(stage, REFUND, fields=OWED).open(*(owed or (5000, 5000)))


@pytest.mark.parametrize(
    "amount", [100, 0.01, "40.50", "100." + "0" * 5000, Decimal("99.999999999999999999")]
)
def test_a_small_refund_needs_no_person(stage, amount):
    refunds(stage).run(arguments={"amount": amount})


@pytest.mark.parametrize(
    ("amount", "code"),
    [
        (0, "condition-failed"), ("-5", "condition-failed"), (5001, "condition-failed"),
        (10**30 + 1, "condition-failed"), ("9" * 100_000, "condition-failed"),
        ("100.0000000000000000000001", "needs-approval"),
        (Decimal("100.0000000000000000000001"), "needs-approval"),
        *((text, "wrong-argument") for text in ("1e2", "+5", " 5", "5\n", "040", "1,000", "5.")),
        ("٥", "wrong-argument"), (Decimal("1e999999999"), "wrong-argument"),
        (True, "wrong-argument"), (None, "wrong-argument"), ([5], "wrong-argument"),
    ],
    ids=lambda value: repr(value)[:30],
)  # fmt: skip
def test_a_number_is_read_exactly_or_refused(stage, amount, code):
    refunds(stage).refused(code, arguments={"amount": amount})


def test_a_missing_number_reaches_no_later_grant(stage):
    grants = [{"when": ["arguments.amount <= 100", "arguments.amount > 0"]}, {"approvals": 1}]
    team = Team(stage, {"grants": grants}).open(0.07, 0.07)
    for arguments in (None, {"Amount": 5}, 5):
        team.refused("wrong-argument", arguments=arguments)


def test_a_bound_number_may_be_decimal_text(stage):
    team = Team(stage, {"arguments": {"amount": "rate"}}).open(40.5, 40.5)
    team.refused("wrong-argument", arguments={"amount": "40.500000000000000001"})
    team.run(arguments={"amount": "40.50"})


def test_each_grant_has_its_own_people(stage):
    team, large = refunds(stage), {"arguments": {"amount": 4000}}
    team.refused("needs-approval", arguments={"amount": 500})
    with raises("not-permitted"):
        team.approve("bob")
    team.approve("ann")
    team.check(arguments={"amount": 500})
    assert "2 approvals from 'bob', 'cy'" in team.refused("needs-approval", **large)
    with raises("ambiguous-request"):
        team.approve("bob")
    team.approve_latest("bob", "cy")
    team.run(**large)
    (action,) = team.status.actions
    assert (action.approvers, action.when) == (["bob", "cy"], REFUND["when"])


def test_the_vote_must_be_won_by_witnesses_whose_own_claims_meet_the_limit(stage):
    team = refunds(stage, 40.01, 40, 40.01)
    team.check(arguments={"amount": 40.01})
    team = refunds(stage, 40.01, 40, 900)
    assert team.status.claim["rate"] == 40.01
    team.check(arguments={"amount": 40})
    team = refunds(stage, 40.01, 40, 1)
    team.refused("condition-failed", arguments={"amount": 40.01})


def test_a_grant_that_the_vote_does_not_establish_leads_to_people(stage):
    team = Team(stage, {"grants": [{"when": ["rate > 0.05"]}, {"approvals": 1}]})
    team.open(0.051, 0.049, 0.2).refused("needs-approval")


def test_a_denial_holds_under_a_grant_that_needs_no_one(stage):
    team = refunds(stage)
    team.refused("needs-approval", arguments={"amount": 500})
    team.deny("ann")
    team.refused("denied", arguments={"amount": 100})
    team.approve_latest("ann")
    team.refused("denied", "go", "bob", arguments={"amount": 100})
    team.run(arguments={"amount": 100})


def test_a_moved_value_supersedes_an_action_whose_argument_is_now_too_large(stage):
    team = refunds(stage, 40.01, 40.01)
    team.run(arguments={"amount": "40.01"})
    team.say("oracle", 40)
    assert team.status.actions[0].superseded


@pytest.mark.parametrize(
    ("condition", "arguments", "holds"),
    [
        ("arguments.to == payee", {"to": "ACME"}, True),
        ("arguments.to == payee", {"to": "other"}, False),
        ("arguments.to != payee", {}, False),
        ("arguments.host in hosts", {"host": "db-1"}, True),
        ("arguments.host in hosts", {"host": ["db-1"]}, False),
        ("arguments.trip.day <= day", {"trip": {"day": "2026-03-04"}}, True),
        ("arguments.trip.day <= day", {"trip": {"day": "4 March"}}, False),
        ("arguments.n in [1, 2]", {"n": "2.0"}, True),
        ("arguments.force == false", {"force": "false"}, False),
        ("low < high", None, True),
        ("high <= low", None, False),
    ],
)
def test_either_side_of_a_condition_is_read_by_its_type(stage, condition, arguments, holds):
    fields = {"payee": {"type": "text", "ignore_case": True}, "hosts": "set", "day": "date"}
    team = Team(stage, {"when": [condition]}, fields=fields | {"low": "number", "high": "number"})
    team.open()
    claim = {"payee": "Acme", "hosts": ["db-1"], "day": "2026-03-04", "low": 1, "high": 2}
    for name in "ab":
        stage.attest(team.event, claim, by=name)
    team.check(arguments=arguments) if holds else team.refused(
        "condition-failed", arguments=arguments
    )


@pytest.mark.parametrize(
    ("rule", "told"),
    [
        (
            {"grants": [{"when": ["rate > 1"], "approvals": 1}, {"when": ["rate > 0"]}]},
            "fewer approvals",
        ),
        ({"grants": [{"approvals": 1}, {"approvals": 2}]}, "can never apply"),
        ({"approvals": 1, "grants": [{"approvals": 1}]}, "go in each grant"),
        ({"grants": [{"when": ["rte > 1"]}]}, "no field 'rte'"),
        ({"when": ["rate >= arguments.amount"]}, "left side"),
        ({"when": ["release == v41"]}, "put it in quotes"),
        ({"when": ["release < rate"]}, "has no order"),
        ({"approvals": 1, "approvers": ["anne"]}, "'anne' is not enrolled"),
        ({"approvals": 1, "approvers": [{"team": "nobody"}]}, "no one is in the team"),
        ({"approvals": 2, "approvers": ["ann", "a"]}, "1 of those enrolled may"),
    ],
)
def test_a_mistake_in_a_grant_is_named(stage, rule, told):
    with raises("bad-policy") as caught:
        Team(stage, rule)
    assert told in caught.value.message


def test_a_limit_on_one_side_only_is_warned_of(stage, caplog):
    refunds(stage)
    assert caplog.messages == []
    Team(stage, {"when": ["arguments.amount <= rate"]})
    assert caplog.messages == ["actions.go: arguments.amount has an upper limit, but no lower one."]


def test_a_policy_is_written_back_as_it_was_read():
    text = """
    name = "refunds"
    panel = ["a", "b"]
    resolvers = [{ team = "leads" }]
    fields.owed = { type = "number", from = ["a"] }
    fields.arguments.n = "number"
    [actions.refund]
    when = ["arguments.amount <= owed", "`arguments.n` > 0", "arguments.`a b` < `arguments.n`"]
    [[actions.refund.grants]]
    when = "arguments.amount <= 100"
    [[actions.refund.grants]]
    approvals = 1
    approvers = ["ann", { team = "finance" }]
    approval_lasts = "1h"
    """
    policy = ConsensusPolicy.from_toml(text)
    assert [each.argument for each in policy.actions["refund"].when] == [True, False, True]
    assert ConsensusPolicy.from_toml(policy.to_toml()) == policy
