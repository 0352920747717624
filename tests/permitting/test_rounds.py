"""Reopening an event, and replacing its policy."""

from contextlib import suppress

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Refused
from tests.harness import session_of
from tests.permitting.scenes import FIELDS, Team
from tests.support import raises

ABOVE = {"when": ["rate > 0.05"]}
FRESH = {"max_age": "15m"}
ONE = {"approvals": 1}
ONCE = {"once_per": {"label": "service", "for": "30m"}}


def test_the_opener_asks_again_after_too_few_answers_and_old_ones_stop_counting(stage):
    team = Team(stage, ABOVE).open(0.07, deadline=600)
    stage.clock.advance(601)
    team.reopen().say("b", 0.07)
    status = team.status
    assert (status.round, status.silent, status.deadline_passed) == (2, ["a", "c"], False)
    team.refused("pending")
    team.say("a", 0.07)
    team.run()
    assert sum(each.kind == "recollection" for each in stage.history(team.event)) == 3
    assert "round 2" in next(s.sentence for s in stage.explain(team.event) if s.kind == "reopening")


@pytest.mark.parametrize(
    ("rates", "then"),
    [
        ((0.01, 0.01), lambda team: None),
        ((0.01,), lambda team: None),
        ((0.01, 0.2, 0.4), lambda team: team.replace(FRESH | ABOVE)),
        ((0.07, 0.07), lambda team: (team.rule("ann", 0.01), team.replace(FRESH | ABOVE))),
        ((0.07, 0.07), lambda team: (team.start(), team.ledger.clock.advance(901))),
        ((0.07, 0.07), lambda team: (team.run(), team.ledger.clock.advance(901))),
    ],
    ids=["a fresh no", "pending", "a dispute", "a ruling", "running", "done"],
)
def test_no_opener_asks_until_the_answer_suits(stage, rates, then):
    team = Team(stage, FRESH).open(*rates)
    then(team)
    with raises("cannot-reopen"):
        team.reopen()
    team.reopen(by="bob")


@pytest.mark.parametrize("outdate", ["by age", "by a new version"])
@pytest.mark.parametrize(
    ("rule", "rate", "reopens"),
    [
        ({}, 0.07, True),
        ({}, 0.01, False),
        ({"actors": ["ann"]}, 0.07, False),
        ({"when": ["arguments.share <= rate"]}, 0.07, False),
    ],
    ids=["a yes", "a no", "another's action", "only its arguments say what a yes is"],
)
def test_a_listed_actor_renews_only_a_yes(stage, rule, rate, reopens, outdate):
    team = Team(stage, FRESH | ABOVE | {"actors": ["actor"]} | rule).open(rate, rate)
    stage.clock.advance(901) if outdate == "by age" else team.replace(rule="unanimous")
    with raises("cannot-reopen"):
        team.reopen(by="actor", deadline=1)
    with suppress(Refused):
        team.reopen(by="actor")
    assert team.status.round == 1 + reopens


def test_only_the_opener_or_a_person_who_may_rule_reopens_and_never_a_void(stage):
    team = Team(stage, FRESH, resolvers=["ann"]).open(0.07, 0.07)
    stage.clock.advance(901)
    for name, code in ("actor", "cannot-reopen"), ("bob", "not-permitted"):
        with raises(code):
            team.reopen(by=name, **({"question": "Well?"} if name == "bob" else {}))
    with raises("cannot-reopen"):
        team.reopen(question="Surely it is high?")
    team.rule("ann")
    with raises("void"):
        team.reopen(by="ann")


@pytest.mark.parametrize(("again", "survives"), [(0.072, True), (0.09, False)])
def test_an_approval_survives_a_round_that_keeps_its_values(stage, again, survives):
    team = Team(stage, FRESH | ONE).open(0.07, 0.07)
    team.refused("needs-approval")
    team.approve("ann")
    stage.clock.advance(901)
    team.refused("too-old")
    assert [(e.state, e.obstacle.code) for e in team.status.requests] == [("stranded", "too-old")]
    team.reopen(again, again)
    if survives:
        assert team.run().claim["rate"] == 0.07
    else:
        team.refused("needs-approval")


def test_attempts_and_denials_belong_to_the_event(stage):
    team = Team(stage, ONE, actions={"tell": {}}).open(0.07, 0.07)
    team.run("tell")
    team.deny("ann")
    team.reopen(0.07, 0.07, by="bob")
    team.refused("already-done", "tell")
    team.refused("denied")
    assert not team.status.actions[0].superseded


def test_whoever_changes_the_question_ends_requests_and_neither_acts_nor_approves(stage):
    team = Team(stage, ONE).open(0.07, 0.07, question="How bad is checkout?")
    team.refused("needs-approval")
    team.approve("ann")
    team.reopen(0.07, 0.07, question="How bad is search?", by="bob")
    assert (team.status.question, team.status.requests) == ("How bad is search?", [])
    team.refused("own-ruling", "go", "bob")
    team.refused("needs-approval")
    with raises("own-ruling"):
        team.approve_latest("bob")


def test_one_person_cannot_reopen_their_way_past_a_ruling_of_two(stage):
    team = Team(stage, ABOVE, rulings_needed=2).open(0.07, 0.07)
    for name in ("ann", "bob"):
        team.rule(name, 0.01)
    for _ in range(2):
        team.reopen(0.07, 0.07, by="cy").refused("ruling-unfinished")
    assert team.event in [each.event for each in stage.disputes()]
    for name in ("ann", "cy"):
        team.rule(name, 0.07)
    team.run()


def test_a_blind_witness_is_blind_again_in_a_new_round(stage):
    team = Team(stage, blind=True).open(0.07, 0.2, 0.4).reopen(0.07, by="ann")
    with raises("blind"):
        stage.status(team.event, by="b")
    assert [each.round for each in stage.awaiting(by="b") if each.event == team.event] == [2]
    team.say("b", 0.07)
    assert stage.status(team.event, by="b").verdict.proceeds


def test_a_policy_is_replaced_only_on_purpose_and_never_a_built_in_one(stage):
    team = Team(stage)
    with raises("policy-exists"):
        stage.add_policy(ConsensusPolicy(name=team.name))
    with raises("policy-exists"):
        stage.add_policy(ConsensusPolicy(name="majority", allow_single=True), replace=True)
    for _ in range(2):
        team.replace(ABOVE)
    assert team.open().status.policy_version == 2
    assert stage.policy(team.name, version=1).actions["go"].when == ()


def test_the_newest_grants_apply_to_an_earlier_event(stage):
    team = Team(stage, ONE).open(0.07, 0.07)
    team.refused("needs-approval")
    team.approve("ann")
    team.replace(ONE | {"approvers": ["bob"]})
    team.refused("needs-approval")
    team.replace({"when": ["rate > 0.1"]})
    team.refused("condition-failed")
    team.replace(ABOVE)
    team.run()


def test_a_change_outside_actions_stops_all_but_undoing_until_it_is_reopened(stage):
    team = Team(stage, actions={"back": {"undoes": "go"}, "tell": {}}).open(0.07, 0.07)
    team.run()
    team.replace(panel=["d", "e"], fields=FIELDS | {"rate": {"type": "number", "within": 0.1}})
    team.refused("policy-changed", "tell")
    team.say("oracle", 0.3)
    team.check("back")
    team.reopen(0.2, 0.25, panel="de").run("tell")
    assert [each.name for each in team.status.witnesses] == ["d", "e"]
    assert team.run("back").claim["rate"] == 0.07


def test_testimony_of_an_earlier_form_stays_readable(stage):
    team = Team(stage).open(0.07, 0.07)
    team.run()
    team.replace(fields={"load": {"type": "number"}})
    team.reopen()
    for name in "ab":
        stage.attest(team.event, {"load": 3}, by=name)
    assert team.status.claim == {"load": 3}
    claims = [each.details.get("claim") for each in stage.explain(team.event)]
    assert {"rate": 0.07, "release": "v41"} in claims


@pytest.mark.parametrize("tried", [Team.run, lambda team: team.deny("ann"), None])
def test_a_new_name_repeats_nothing_even_after_a_reopening(stage, tried):
    team = Team(stage, {"grants": [ABOVE, ONE]}).open(0.07, 0.07)
    tried and tried(team)
    team.replace(actions={"pay": ABOVE})
    team.refused("unlisted-action", "pay")
    team.reopen(0.07, 0.07)
    team.refused("unlisted-action", "pay") if tried else team.run("pay")


@pytest.mark.parametrize("at_first", [False, True])
def test_a_retry_reads_its_first_attempts_idempotent(stage, at_first):
    team = Team(stage, {"idempotent": at_first}).open(0.07, 0.07)
    team.start()
    team.replace({"idempotent": not at_first})
    team.start() if at_first else team.refused("in-doubt", idempotent=True)


def test_a_new_once_per_counts_runs_from_then_on(stage):
    team, labels = Team(stage), {"service": "counted"}
    early = team.open(0.07, 0.07, labels=labels).start()
    team.replace(ONCE)
    stage.finish(early.event, early.authorisation, by="actor")
    team.open(0.07, 0.07, labels=labels).run()
    team.open(0.07, 0.07, labels=labels).refused("resource-busy")


def test_opening_again_is_a_repeat_whatever_panel_the_policy_has_since(stage):
    team = Team(stage, panel=["a", "b"])
    stage.open("repeated", policy=team.name)
    team.replace(panel=["c", "d"])
    assert stage.open("repeated", policy=team.name).witnesses == ["a", "b"]
    with raises("event-exists"):
        stage.open("repeated", ["c", "d"], policy=team.name)


def test_a_long_new_question_is_listed_whole(stage):
    question = "Why? " * 10_000
    team = Team(stage).open().reopen(question=question, by="ann")
    assert [e.question for e in stage.events(short=True) if e.event == team.event] == [question]


def test_renaming_an_action_back_repeats_nothing(stage):
    team = Team(stage).open(0.07, 0.07)
    team.replace(actions={"pay": ABOVE})
    team.reopen(0.07, 0.07).run("pay")
    team.replace(actions={"go": ABOVE})
    team.reopen(0.07, 0.07).refused("unlisted-action")


def test_dropping_one_of_two_actions_leaves_the_other(stage):
    team = Team(stage, actions={"tell": ABOVE}).open(0.07, 0.07)
    team.run()
    team.replace(actions={"tell": ABOVE})
    team.run("tell")


def test_a_reopening_sets_aside_no_ruling_that_its_signer_has_not_seen(stage, monkeypatch):
    team, send = Team(stage).open(0.07, 0.2, 0.4), session_of(stage).send

    def rule_first(submission):
        monkeypatch.undo()
        team.rule("bob", 0.07)
        return send(submission)

    monkeypatch.setattr(session_of(stage), "send", rule_first)
    with raises("stale"):
        team.reopen(by="ann")
