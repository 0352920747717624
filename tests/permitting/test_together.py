"""Checks that each hold alone, and must also hold where they meet."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger.drafts import Drafts
from tests.harness import session_of
from tests.permitting.scenes import FIELDS, Team
from tests.support import raises

ONCE = {"once_per": {"label": "service", "for": "30m"}}
UNDO = {"undo": {"undoes": "go"}}
OPTIONAL = {"rate": FIELDS["rate"], "ok": {"type": "boolean", "optional": True}}


def labelled(team):
    return team.open(0.07, 0.07, labels={"service": team.name})


def test_a_waiver_lifts_no_denial_and_covers_no_later_use(stage):
    team = labelled(Team(stage, ONCE | {"approvals": 1}))
    denied = team.event
    team.refused("needs-approval")
    team.approve("bob")
    team.deny("ann")
    team.release(waive=True)
    team.refused("denied")
    labelled(team).refused("needs-approval")
    team.approve("bob")
    team.run()
    team.event = denied
    team.refused("denied")
    team.release()
    team.refused("resource-busy")
    team.release(waive=True)
    team.run()


def test_a_second_person_who_releases_the_same_failure_waives_nothing(stage):
    team = labelled(Team(stage, ONCE))
    first = team.event
    team.start()
    team.release()
    labelled(team).start()
    with raises("nothing-to-release"):
        stage.release(first, "go", reason="Checked too.", by="bob")
    team.event = first
    team.refused("resource-busy")


def test_the_same_witnesses_must_be_recent_and_meet_the_conditions(stage):
    team = Team(stage, {"when": ["rate > 0.05"]}).open(0.052)
    stage.clock.advance(86_400)
    team.say("b", 0.051)
    team.say("c", 0.049)
    team.check()
    team.refused("too-old", max_age="15m")


def test_the_field_of_a_callers_condition_must_be_recent_too(stage):
    team = Team(stage, {"max_age": "15m"}, fields=OPTIONAL).open()
    for name, ok, pause in ("a", True, 86_400), ("b", True, 0), ("c", False, 0):
        stage.attest(team.event, {"rate": 0.07, "ok": ok}, by=name)
        stage.clock.advance(pause)
    team.check()
    team.refused("too-old", when="ok == true")


@pytest.mark.parametrize("second", [0.07, 0.0701])
def test_coming_near_a_rejected_claim_does_not_revive_it(stage, second):
    team = Team(stage, rule="unanimous", on_dispute="verifier").open(0.07, 0.2, panel="ab")
    brief = stage.brief(team.event, by="verifier")
    stage.file_finding(brief, "neither", reason="No.", by="verifier")
    team.say("b", second, amend=True)
    assert team.status.reason == "evidence-fails"


def test_one_witness_who_drops_an_optional_field_starts_no_undoing(stage):
    team = Team(stage, fields=OPTIONAL, actions=UNDO).open()
    for name, more in ("a", {"ok": True}), ("b", {"ok": True}), ("c", {}):
        stage.attest(team.event, {"rate": 0.07, **more}, by=name)
    team.run()
    stage.attest(team.event, {"rate": 0.07}, by="a", amend=True)
    team.refused("not-superseded", "undo")
    stage.resolve(team.event, claim={"rate": 0.07}, reason="Not so.", replace=True, by="ann")
    team.run("undo")


def test_a_retry_needs_the_approvals_to_still_count(stage):
    stage.enroll("robbed", roles=["resolver"], human=True)
    team = Team(stage, {"approvals": 1, "idempotent": True}).open(0.07, 0.07)
    team.refused("needs-approval", idempotent=True)
    approval = stage.approve(team.event, "go", reason="Agreed.", by="robbed")
    team.start(idempotent=True)
    team.check(idempotent=True)
    stage.revoke("robbed", reason="Stolen.", since=approval.index)
    team.refused("approval-revoked", idempotent=True)


def test_each_deciding_oracle_must_meet_the_conditions(stage):
    stage.enroll("second", roles=["oracle"])
    team = Team(stage, {"when": ["rate < 0.05"]}, oracles=["oracle", "second"])
    stage.open("oracles", ["a"], policy=team.name, oracles=["oracle", "second"])
    team.event = "oracles"
    team.say("oracle", 0.049, amend=False)
    team.say("second", 0.051)
    assert team.status.claim["rate"] == 0.049
    assert "fails for 'second'" in team.refused("condition-failed")


def test_an_imported_word_is_of_no_known_age(stage):
    team, drafts = Team(stage).open(0.07), Drafts(session_of(stage), imported=True)
    drafts.testify(team.event, {"rate": 0.07, "release": "v41"}, {}, "b", (), False)
    drafts.commit()
    assert "was imported" in team.refused("too-old", max_age="1h")
    team.say("c", 0.07)
    team.check(max_age="1h")


def test_a_recheck_supersedes_only_the_actions_whose_conditions_fail(stage):
    team = Team(stage, {"when": ["rate > 0.05"]}, actions={"log": {"when": ["rate > 0"]}})
    team.open(0.051, 0.051).run()
    team.run("log")
    team.say("oracle", 0.049)
    assert [each.superseded for each in team.status.actions] == [True, False]


def test_a_stolen_key_lifts_no_denial_and_waives_nothing(stage):
    stage.enroll("stolen", roles=["resolver"], human=True)
    team = labelled(Team(stage, ONCE | {"approvals": 1}))
    team.refused("needs-approval")
    team.approve("bob")
    team.run()
    labelled(team).deny("ann")
    for waive in (False, True):
        stage.release(team.event, "go", reason="Trust me.", waive=waive, by="stolen")
    team.refused("needs-approval")
    stage.revoke("stolen", reason="Stolen.", since=0)
    lacks = [each.code for each in team.status.listed_actions[0].lacks]
    assert lacks == ["release-revoked", "denied", "resource-busy", "needs-approval"]
    team.release()
    team.refused("resource-busy")


@pytest.mark.parametrize(("approves", "code"), [(True, "needs-approval"), (False, "denied")])
def test_a_discounted_withdrawal_brings_back_a_denial_but_no_approval(stage, approves, code):
    stage.enroll(name := f"then {code}", roles=["resolver"], human=True)
    team = Team(stage, {"approvals": 1}).open(0.07, 0.07)
    team.refused("needs-approval")
    team.approve(name) if approves else team.deny(name)
    withdrawal = stage.deny(team.event, "go", withdraw=True, reason="Unsure.", by=name)
    stage.revoke(name, reason="Stolen.", since=withdrawal.index)
    team.refused(code)


def test_no_one_retries_on_their_own_approval(stage):
    go = {"approvals": 1, "approvers": ["ann", "bob"], "actors": ["ann", "bob"], "idempotent": True}
    team = Team(stage, go).open(0.07, 0.07)
    team.refused("needs-approval", "go", "bob", idempotent=True)
    team.approve("ann")
    team.start("go", "bob", idempotent=True)
    team.refused("approval-revoked", "go", "ann", idempotent=True)
    team.start("go", "bob", idempotent=True)


def test_an_approval_serves_one_run_by_its_own_actor_whichever_try_asks(stage):
    team = Team(stage, {"approvals": 1}).open(0.07, 0.07)
    team.refused("needs-approval", ref="try-1")
    team.approve("ann")
    team.refused("needs-approval", "go", "bob", ref="try-2")
    team.run(ref="try-2")
    team.refused("already-done", ref="try-1")
    assert [(each.by, each.ref) for each in team.status.actions] == [("actor", "try-2")]


def test_without_a_form_an_argument_is_bound_to_a_path_as_a_condition_is(stage):
    team = Team(stage, {"arguments": {"on": "db.day"}}, fields={"db.day": "date"})

    def agree(claim):
        team.open()
        for name in "ab":
            stage.attest(team.event, claim, by=name)
        return [each.code for each in team.status.listed_actions[0].lacks]

    for lacking in ({"db": 1}, {"db": {"day": "4 March"}}):
        assert agree(lacking) == ["wrong-argument"]
        assert "lacks" in team.refused("wrong-argument", arguments={"on": "4 March"})
    assert agree({"db": {"day": "2026-03-04"}}) == []
    team.refused("wrong-argument", arguments={"on": "2026-03-05"})
    team.run(arguments={"on": "2026-03-04"})


def test_a_late_outcome_hides_no_attempt_that_started_meanwhile(stage):
    team = labelled(Team(stage, ONCE, actions=UNDO))
    slow = team.start()
    team.release()
    later = team.start()
    stage.finish(team.event, slow.authorisation, by="actor")
    assert later.authorisation in [each.authorisation for each in stage.actions(in_doubt=True)]
    team.rule("ann")
    team.refused("still-running", "undo")
    team.release()
    labelled(team).run()


def test_a_failed_retry_frees_nothing_while_the_first_try_may_run(stage):
    team = labelled(Team(stage, ONCE | {"idempotent": True}, actions=UNDO))
    team.start(idempotent=True)
    stage.finish(team.event, team.start(idempotent=True).authorisation, failed=True, by="actor")
    team.rule("ann")
    team.refused("still-running", "undo")
    stage.clock.advance(3600)
    labelled(team).refused("resource-busy")


def test_a_path_to_a_value_that_is_not_normal_fails_its_condition(stage):
    go = {"when": ["db.seen > 2026-01-01T00:00:00Z"]}
    team = Team(stage, go, fields={"db.seen": "datetime"}).open()
    for name in "ab":
        stage.attest(team.event, {"db": {"seen": "2026-03-04T10:00:00+02:00"}}, by=name)
    team.refused("condition-failed")


def test_the_approved_one_of_two_requests_counts_and_only_with_its_age_limit(stage):
    team = Team(stage, {"approvals": 1}).open(0.06, 0.06)
    team.refused("needs-approval", max_age=600)
    team.rule("cy", 0.068)
    team.refused("needs-approval", max_age=600)
    team.approve_latest("ann")
    team.rule("cy", 0.064)
    with raises("needs-approval"):
        team.check()
    assert team.run(max_age=600).claim["rate"] == 0.068


def test_a_status_says_that_a_bound_field_is_absent(stage):
    team = Team(stage, {"arguments": {"ok": "ok"}}, fields=OPTIONAL).open()
    for name in "ab":
        stage.attest(team.event, {"rate": 0.07}, by=name)
    assert [each.code for each in team.status.listed_actions[0].lacks] == ["wrong-argument"]


@pytest.mark.parametrize("slip", ["rate => 5", "region not in ['eu']", "!ok == true"])
def test_a_mistyped_operator_is_not_taken_for_a_name(slip):
    with raises("bad-policy"):
        ConsensusPolicy(name="x", actions={"go": {"when": [slip]}})
