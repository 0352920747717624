"""What a verdict permits."""

import asyncio
import threading
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pydantic
import pytest

from cowitness.ledger import ActionRefused, InvalidInput
from tests.harness import session_of
from tests.permitting.scenes import FIELDS, PEOPLE, Team
from tests.support import eventually, raises

ABOVE = {"when": ["rate > 0.05"]}
TWO = {"approvals": 2, "approvers": list(PEOPLE)}
ONCE = {"once_per": {"label": "service", "for": "30m"}}


def test_a_unanimous_no_does_not_run_the_payment_and_uses_nothing_up(stage):
    stage.open("pay", ["a", "b"])
    for name in "ab":
        stage.attest("pay", {"approve": False, "to": {"iban": "X"}}, by=name)
    terms = {"action": "pay", "policy": "majority", "by": "actor"}
    with raises("condition-failed", ActionRefused) as caught:
        stage.authorise("pay", when="approve == true", **terms)
    assert "true fails for the reconciled claim, where approve is false" in str(caught.value)
    for name in "ab":
        stage.attest("pay", {"approve": True, "to": {"iban": "X"}}, by=name, amend=True)
    stage.authorise("pay", when=["approve == true", "to.iban in ['X']"], ref="trace-7", **terms)
    (action,) = stage.status("pay").actions
    assert (action.when, action.ref) == (["approve == true", 'to.iban in ["X"]'], "trace-7")


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("n == 1.0", True), ("n == true", False), ("n != '1'", False), ("n != 2", True),
        ("gone != 1", False), ("t > 0", False), ("t contains 'ell'", True), ("l contains 2", True),
        ("l contains true", False), ("l contains 'a'", False), ("n in [0, 1]", True),
        ("n <= 1", True), ("`a b` == 'x'", True),
    ],
)  # fmt: skip
def test_a_missing_field_or_another_type_fails_any_condition(stage, condition, holds):
    stage.open("types", ["a"])
    stage.attest("types", {"n": 1, "t": "hello", "l": [1, 2], "a b": "x"}, by="a")
    terms = {
        "action": "x",
        "policy": "majority",
        "by": "a",
        "allow_single": True,
        "when": condition,
    }
    if holds:
        assert stage.check("types", **terms).claim["n"] == 1
    else:
        with raises("condition-failed"):
            stage.check("types", **terms)


def test_values_that_agree_across_a_limit_do_not_establish_it(stage):
    team = Team(stage, ABOVE).open(0.051, 0.049, 0.2)
    assert team.status.claim["rate"] == 0.051
    assert "fails for 'b', where rate is 0.049" in team.refused("condition-failed")
    assert [lack.code for lack in team.status.listed_actions[0].lacks] == ["condition-failed"]
    assert team.open(0.051, 0.049, 0.052).run().claim["rate"] == 0.051


def test_a_caller_adds_conditions_and_never_loosens_the_policys(stage):
    team = Team(stage, ABOVE | {"max_age": "1m"}).open(0.07, 0.07)
    team.refused("condition-failed", when="rate > 0.1")
    team.refused("bad-condition", when="rate == 0.07")
    with raises("bad-condition", InvalidInput):
        team.start(when="__import__('os')")
    stage.clock.advance(61)
    team.refused("too-old", max_age=3600)
    team.open(0.01, 0.01).refused("condition-failed", when="rate > 0")


def test_a_policy_that_lists_actions_permits_no_other_actor_action_or_scope(stage):
    team = Team(stage, {"actors": ["actor"]}, actions={"cache": ABOVE | {"scope": "local"}}).open(
        0.07
    )
    assert "'deploy'" in team.refused("unlisted-action", "deploy")
    team.refused("unlisted-actor", by="a")
    team.refused("undeclared-scope", scope="local")
    team.refused("undeclared-scope", "cache", "a", scope="reversible")
    assert team.run("cache", "a", scope="local").receipt is None
    team.open(0.01).refused("condition-failed", "cache", "a", scope="local")


def test_a_bound_argument_must_be_the_agreed_value_and_near_is_not_enough(stage):
    fields = FIELDS | {"hosts": {"type": "set", "optional": True}}
    team = Team(
        stage,
        {"arguments": {"amount": "rate"}},
        fields=fields,
        actions={"drain": {"arguments": {"on": "hosts"}}},
    )
    team.open(0.07, 0.071)
    assert "is 0.071, but the agreed 'rate' is 0.07" in team.refused(
        "wrong-argument", arguments={"amount": 0.071}
    )
    for arguments in (None, [0.07], {"amount": "7%"}):
        team.refused("wrong-argument", arguments=arguments)
    team.refused("wrong-argument", "drain", arguments={"on": []})
    team.run(arguments={"amount": Decimal("0.070"), "more": 1})
    for name in "ab":
        stage.attest(
            team.event, {"rate": 0.07, "release": "v41", "hosts": ["x", "y"]}, by=name, amend=True
        )
    team.refused("wrong-argument", "drain", arguments={"on": ["x"]})
    team.run("drain", arguments={"on": ["y", "x"]})


def test_an_actor_may_expect_a_value_that_is_near(stage):
    team = Team(stage).open(0.07, 0.071)
    team.refused("divergent-memory", expect={"rate": 0.076, "release": "v41"})
    assert team.run(expect={"rate": 0.074, "release": "v41"}).claim["rate"] == 0.07


def test_an_old_verdict_permits_nothing_and_repeating_a_claim_does_not_renew_it(stage):
    team = Team(stage, {"max_age": "15m"}).open(0.07)
    stage.clock.advance(600)
    team.say("b", 0.07)
    team.check()
    stage.clock.advance(400)
    team.say("a", 0.07, evidence="https://example.com/again")
    assert "'a' signed, which is 16.7m old" in team.refused("too-old")
    team.say("c", 0.071)
    team.check()
    team.say("oracle", 0.07)
    stage.clock.advance(901)
    team.refused("too-old")
    team.rule("resolver", 0.07)
    team.run()


def test_approvals_are_of_one_request_by_different_people_and_serve_one_run(stage):
    team, terms = Team(stage, TWO).open(0.07, 0.071), {"arguments": {"n": 1}}
    with raises("no-request"):
        team.approve("ann")
    team.refused("needs-approval", **terms)
    team.refused("needs-approval", **terms)
    (request,) = (each for each in stage.approvals(by="cy") if each.event == team.event)
    assert (request.by, request.arguments, request.claim["rate"]) == ("actor", {"n": 1}, 0.07)
    team.approve("ann", "ann")
    team.refused("needs-approval", **terms)
    for name, code in ("resolver", "not-permitted"), ("a", "not-human"):
        with raises(code):
            team.approve(name)
    team.approve("bob")
    assert team.event not in [each.event for each in stage.approvals()]
    team.refused("needs-approval", "go", "bob", **terms)  # the request is another actor's
    with raises("ambiguous-request"):
        team.approve("cy")

    team.say("c", 0.072)  # the value moves, and people's approval is of the claim that they read
    assert (team.status.claim["rate"], team.run(**terms).claim["rate"]) == (0.071, 0.07)
    assert team.status.actions[0].approvers == ["ann", "bob"]
    team.release()
    team.refused("needs-approval", **terms)


def test_an_approval_lapses_with_its_claim_and_its_signers_key(stage):
    stage.enroll("eve", roles=["resolver"], human=True)
    team = Team(stage, {"approvals": 1}).open(0.07, 0.07)
    team.refused("needs-approval", "go", "ann")
    with raises("own-request"):
        team.approve("ann")
    team.approve("eve")
    team.check("go", "ann")
    stage.revoke("eve", reason="Stolen.", since=0)
    team.refused("needs-approval", "go", "ann")
    team.approve("bob")
    team.say("oracle", 0.2)
    assert [each.obstacle.code for each in team.status.requests] == ["verdict-changed"]
    team.refused("needs-approval", "go", "ann")


def test_a_named_approver_needs_no_role_beyond_being_a_person(stage):
    stage.enroll("finance", human=True)
    team = Team(stage, {"approvals": 1, "approvers": ["Finance"]}).open(0.07, 0.07)
    team.refused("needs-approval")
    assert [each.event for each in stage.approvals(by="finance")] == [team.event]
    team.approve("finance")
    team.run()


@pytest.mark.parametrize(
    "lift",
    [
        lambda t: t.approve_latest("cy"),
        lambda t: t.deny("cy", withdraw=True),
        lambda t: t.release(by="ann"),
    ],
)
def test_a_denial_covers_any_arguments_until_it_is_withdrawn_or_released(stage, lift):
    team = Team(stage, TWO).open(0.07, 0.07)
    team.refused("needs-approval")
    team.deny("cy")
    assert "'cy' denied 'go', saying 'Not now.'" in team.refused("denied")
    team.refused("denied", arguments="other")
    team.approve_latest("ann", "bob")
    team.refused("denied", arguments="other")
    lift(team)
    team.run(arguments="other")


def test_a_gate_that_waits_files_its_request_and_runs_once_it_is_approved(stage):
    team, ran = Team(stage, TWO).open(0.07), []

    async def act():
        async with stage.gate(team.event, action="go", policy=team.name, by="actor", wait=60):
            ran.append(True)

    (waiting := threading.Thread(target=asyncio.run, args=[act()])).start()
    team.say("b", 0.07)
    eventually(lambda: team.status.requests)
    team.approve("ann")
    assert ran == []
    team.approve("bob")
    waiting.join(60)
    assert (ran, team.status.actions[0].state) == ([True], "done")


def test_a_retry_needs_no_new_approval_and_keeps_its_first_values(stage):
    team = Team(stage, TWO | ONCE | ABOVE | {"arguments": {"n": "rate"}, "idempotent": True})
    team.open(0.07, 0.072, labels={"service": "retried"})
    terms = {"arguments": {"n": 0.07}, "idempotent": True}
    team.refused("needs-approval", **terms)
    team.approve("ann", "bob")
    first = team.start(**terms)
    team.say("c", 0.074)
    team.refused("changed-arguments", arguments={"n": 0.072}, idempotent=True)
    second = team.start(**terms)
    assert (second.claim, second.idempotency_key) == (first.claim, first.idempotency_key)
    team.say("oracle", 0.09)
    team.refused("changed-arguments", **terms)


def test_two_ids_for_one_incident_run_one_rollback(stage):
    team, other = Team(stage, ONCE), Team(stage, ONCE)
    first = team.open(0.07, 0.07, labels={"service": "api"}).start()
    other.open(0.07, 0.07, labels={"Service": "API"})
    stage.clock.advance(3600)
    assert "running or in doubt" in other.refused("resource-busy")
    stage.finish(team.event, first.authorisation, by="actor")
    other.run()
    team.open(0.07, 0.07, labels={"service": "api"})
    assert "may run once in 30m" in team.refused("resource-busy")
    assert team.status.listed_actions[0].lacks[0].code == "resource-busy"
    team.release(waive=True)  # for this event alone
    team.run()
    other.open(0.07, 0.07, labels={"service": "api"}).refused("resource-busy")
    other.open(0.07, 0.07, labels={"service": "web"}).run()
    other.open(0.07, 0.07).refused("missing-label")
    listed = Team(stage, {"once_per": ONCE["once_per"] | {"values": ["api"]}}, openers=None)
    listed.open(0.07, 0.07, labels={"service": "api-2"}).refused("missing-label")


def test_a_person_closes_an_action_on_an_erased_event_and_frees_its_resource(stage):
    team, labels = Team(stage, ONCE), {"service": "erased"}
    team.open(0.07, 0.07, labels=labels).start()
    stage.erase(team.event, reason="Asked.")
    team.release()
    assert team.event not in [each.event for each in stage.actions(in_doubt=True)]
    team.refused("erased")
    with raises("nothing-to-release"):
        team.release()
    team.open(0.07, 0.07, labels=labels).run()


def test_an_outcome_that_races_an_erasure_is_recorded_without_its_result(stage, monkeypatch):
    team, send = Team(stage).open(0.07, 0.07), session_of(stage).send
    permit = team.start()

    def erase_first(submission):
        monkeypatch.undo()
        stage.erase(team.event, reason="Asked.")
        return send(submission)

    monkeypatch.setattr(session_of(stage), "send", erase_first)
    stage.finish(team.event, permit.authorisation, result="personal", by="actor")
    assert [(each.state, each.result) for each in team.status.actions] == [("done", None)]


def test_an_action_is_superseded_by_a_value_that_is_far_or_fails_its_condition(stage):
    team = Team(stage, ABOVE).open(0.052, 0.054)
    team.run()
    for rate, superseded in (0.053, False), (0.049, True), (0.051, False), (0.06, True):
        team.rule("resolver", rate)
        listed = team.event in [each.event for each in stage.actions(superseded=True)]
        assert team.status.actions[0].superseded == listed == superseded
    told = [step.sentence for step in stage.explain(team.event) if step.kind == "recheck"]
    assert ["no longer" in sentence for sentence in told] == [False, True, False]


@pytest.mark.parametrize(
    "overturn", [lambda t: t.rule("resolver"), lambda t: t.say("oracle", 0.01, "v9")]
)
def test_undoing_takes_a_closed_action_and_more_than_a_halt(stage, overturn):
    back = {"undoes": "go", "arguments": {"to": "release"}, "approvals": 1} | ABOVE
    team, terms = Team(stage, actions={"back": back}).open(0.07, 0.07), {"arguments": {"to": "v41"}}
    team.refused("nothing-to-undo", "back", **terms)
    permit = team.start()
    team.refused("still-running", "back", **terms)
    stage.finish(team.event, permit.authorisation, by="actor")
    team.refused("not-superseded", "back", **terms)
    team.say("c", 0.3)
    team.say("b", 0.2, amend=True)
    assert team.status.verdict.halts
    team.refused("not-superseded", "back", **terms)

    overturn(team)
    team.refused("wrong-argument", "back", arguments={"to": "v9"})
    team.refused("needs-approval", "back", **terms)
    team.approve("ann", action="back")
    assert team.run("back", **terms).claim == permit.claim
    assert team.event not in [each.event for each in stage.actions(superseded=True)]
    assert [each.undone for each in team.status.actions] == [True, False]


def test_one_witness_is_no_more_ground_for_undoing_than_for_doing(stage):
    team = Team(stage, actions={"back": {"undoes": "go"}}).open(0.2, panel="a")
    team.say("oracle", 0.07)
    team.run()
    stage.abstain(team.event, by="oracle", amend=True)
    team.refused("single-witness", "back")
    team.refused("single-witness", "back", allow_single=True)
    trusting = Team(stage, actions={"back": {"undoes": "go"}}, allow_single=True)
    trusting.open(0.2, panel="a").say("oracle", 0.07)
    trusting.run()
    stage.abstain(trusting.event, by="oracle", amend=True)
    trusting.run("back")


def test_no_one_rules_on_their_own_event_or_acts_on_their_own_ruling(stage):
    stage.enroll("party", roles=["witness", "resolver"], human=True)
    team = Team(stage).open(0.07, 0.2, panel=["party", "b"])
    with raises("party-to-event"):
        team.rule("party", 0.07)
    team.rule("ann", 0.07)
    team.refused("own-ruling", "go", "ann")
    team.run("go", "bob")
    trusting = Team(stage, parties_may_rule=True).open(0.07, 0.2, panel=["party", "b"])
    trusting.rule("party", 0.07)
    trusting.run("go", "party")


def test_a_ruling_that_needs_two_people(stage):
    stage.enroll("mallory", roles=["resolver"], human=True)
    team = Team(stage, ABOVE, rulings_needed=2).open(0.051, 0.052, 0.053)
    team.rule("ann", 0.049)  # near the verdict, yet below the limit
    team.refused("ruling-unfinished")
    team.rule("ann", 0.051)
    team.check()
    team.rule("ann", 0.3)
    team.rule("ann", 0.3)
    team.rule("bob", 0.4)
    assert (team.status.method, len(team.status.unfinished_rulings)) == ("unanimous", 2)
    team.refused("ruling-unfinished")
    team.rule("mallory", 0.3)
    assert (team.status.ruling.people, team.check().claim["rate"]) == (["ann", "mallory"], 0.3)

    team.rule("ann")  # to overrule it takes two again
    assert team.status.claim["rate"] == 0.3
    team.refused("ruling-unfinished")
    stage.revoke("mallory", reason="Stolen.", since=0)
    assert (team.status.ruling, team.status.claim["rate"]) == (None, 0.052)


def test_rulings_on_different_testimony_are_not_the_same(stage):
    team = Team(stage, rulings_needed=2).open(0.1, 0.2)
    team.rule("ann", 0.1)
    team.say("c", 0.3)
    team.rule("bob", 0.1)
    assert [each.current for each in team.status.unfinished_rulings] == [False, True]
    team.rule("ann", 0.1)
    assert team.status.method == "human"


def test_gated_binds_the_types_that_real_tools_take(stage):
    class Order(pydantic.BaseModel):
        id: UUID
        total: Decimal

    team = Team(stage).open(0.07, 0.07)

    @stage.gated(team.event, policy=team.name, by="actor")
    def go(order, at, exact):
        return "ran"

    at = datetime(2026, 3, 4, 11, 0, 0, 500_000, timezone(timedelta(hours=1)))
    assert go(Order(id=UUID(int=1), total="12.50"), at, Decimal("0.12345678901234567891")) == "ran"
    assert team.status.actions[0].arguments == {
        "order": {"id": str(UUID(int=1)), "total": 12.5},
        "at": "2026-03-04T10:00:00.5Z",
        "exact": "0.12345678901234567891",
    }


def test_a_void_events_refusal_does_not_point_to_a_list_that_lacks_it(stage):
    team = Team(stage).open()
    team.rule("resolver")
    with raises("halted") as caught:
        team.start()
    assert "disputes" not in caught.value.hint


def test_after_a_successor_the_window_restarts(stage):
    team = Team(stage, ONCE)
    stage.start_successor(reason="A disk was lost.", force=True)
    assert "may have run" in team.open(0.07, 0.07, labels={"service": "new"}).refused(
        "resource-busy"
    )
    stage.clock.advance(1800)
    team.run()


@pytest.mark.parametrize("erased", [False, True])
def test_a_review_takes_a_superseded_action_off_the_list_and_permits_nothing(stage, erased):
    team, terms = Team(stage).open(0.07, 0.07), {"reason": "No harm.", "by": "resolver"}
    team.run()
    with raises("nothing-to-review"):
        stage.review(team.event, "go", **terms)
    team.rule("resolver", 0.2)
    if erased:
        stage.erase(team.event, reason="Asked.")
    with raises("missing-role"):
        stage.review(team.event, "go", reason="No harm.", by="a")
    stage.review(team.event, "go", **terms)
    assert team.event not in [each.event for each in stage.actions(superseded=True)]
    assert [(each.superseded, each.reviewed) for each in team.status.actions] == [(True, True)]
    team.refused("erased" if erased else "already-done")
    if not erased:
        team.rule("resolver", 0.3)
        assert team.event in [each.event for each in stage.actions(superseded=True)]
