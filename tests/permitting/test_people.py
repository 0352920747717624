"""Teams, owners, and what each person's answer is good for."""

from itertools import count

import pytest

from tests.permitting.scenes import Team
from tests.support import raises

ONE = {"approvals": 1}
ONCE = {"once_per": {"label": "service", "for": "30m"}}

_numbers = count()


def person(stage, **terms):
    name = f"person-{next(_numbers)}"
    stage.enroll(name, **{"roles": ["resolver"], "human": True} | terms)
    return name


def agent_of(stage, owner):
    stage.enroll(name := f"agent-{next(_numbers)}", roles=["actor"], owner=owner)
    return name


def test_an_approval_lapses_when_its_signer_leaves_the_team_and_does_not_come_back(stage):
    member = person(stage, roles=["witness"], teams=["Finance"])
    person(stage, teams=["finance"])
    team = Team(stage, ONE | {"approvers": [{"team": "finance"}]}).open(0.07, 0.07)
    team.refused("needs-approval")
    with raises("not-permitted"):
        team.approve("ann")
    team.approve(member)
    team.check()
    for teams in ([], ["finance"]):
        stage.enroll(member, teams=teams, update=True)
        team.refused("needs-approval")
    team.approve(member)
    team.run()


@pytest.mark.parametrize(("go", "seconds"), [({}, 86_400), ({"approval_lasts": "1h"}, 3600)])
def test_an_approval_lapses_in_time(stage, go, seconds):
    team = Team(stage, ONE | go).open(0.07, 0.07)
    team.refused("needs-approval")
    team.approve("ann")
    stage.clock.advance(seconds - 600)
    team.check()
    stage.clock.advance(601)
    team.refused("needs-approval")
    assert [each.state for each in team.status.requests] == ["waiting"]


def test_a_revocation_ends_approvals_and_says_which(stage):
    approver, agent = person(stage), agent_of(stage, None)
    team = Team(stage, ONE | {"approvers": [approver]}).open(0.07, 0.07)
    team.refused("needs-approval", "go", agent)
    team.approve(approver)
    revoked = stage.revoke(approver, reason="Left.")
    assert team.name in revoked.policies
    assert [each.event for each in revoked.requests] == [team.event]
    team.refused("needs-approval", "go", agent)
    assert [each.obstacle.code for each in team.status.requests] == ["too-few-approvers"]
    stage.revoke(agent, reason="Retired.")
    stranded = [each for each in stage.approvals(stranded=True) if each.event == team.event]
    assert [each.obstacle.code for each in stranded] == ["revoked"]
    team.refused("needs-approval")


def test_a_person_never_signs_a_request_that_replaced_the_one_they_read(stage):
    team = Team(stage, ONE).open(0.07, 0.07)
    team.refused("needs-approval", arguments={"amount": 40})
    (read,) = team.status.requests
    team.refused("needs-approval", arguments={"amount": 4000})
    with raises("ambiguous-request"):
        team.approve("ann")
    with raises("no-request"):
        team.approve("ann", request=read.request)


def test_approving_a_corrected_call_lifts_a_denial_for_that_call_alone(stage):
    team, careless, corrected = Team(stage, ONE).open(0.07, 0.07), "DELETE", "DELETE WHERE id = 7"
    team.refused("needs-approval", arguments=careless)
    team.deny("ann")
    team.refused("denied", arguments=corrected)
    assert [each.state for each in team.status.requests] == ["waiting"]
    team.approve_latest("ann")
    team.check(arguments=corrected)
    team.refused("denied", arguments=careless)
    assert [each.state for each in team.status.requests] == ["denied"]
    team.approve_latest("bob")
    team.refused("denied", arguments=careless)


def test_a_denial_can_be_withdrawn_by_someone_who_may_no_longer_approve(stage):
    member = person(stage, roles=["witness"], teams=["risk"])
    team = Team(stage, ONE | {"approvers": ["ann", {"team": "risk"}]}).open(0.07, 0.07)
    team.deny(member)
    stage.enroll(member, teams=[], update=True)
    team.refused("denied")
    with raises("not-permitted"):
        team.release(by="bob")
    team.deny(member, withdraw=True)
    team.refused("needs-approval")
    with raises("nothing-to-withdraw"):
        team.deny(member, withdraw=True)


def test_a_release_lifts_a_denial_only_for_the_deniers_equal(stage):
    grants = [
        {"when": ["rate < 1"], "approvals": 1, "approvers": ["ann", "bob", "cy"]},
        {"approvals": 1, "approvers": ["ann", "cy"]},
    ]
    team = Team(stage, {"grants": grants}).open(0.07, 0.07)
    team.deny("ann")
    with raises("not-permitted"):
        team.release(by="bob")
    team.release(by="cy")
    team.refused("needs-approval")


def test_no_one_releases_their_own_action_before_or_after_asking(stage):
    team = Team(stage, ONE).open(0.07, 0.07)
    team.refused("needs-approval", "go", "bob")
    team.deny("ann")
    with raises("own-action"):
        team.release(by="bob")
    team.release(by="cy")
    team.refused("own-release", "go", "cy")

    team = Team(stage).open(0.07, 0.07)
    team.start("go", "bob")
    with raises("own-action"):
        team.release(by="bob")
    with raises("own-action"):
        stage.close_action(team.event, "go", reason="Mine.", by="bob")


def test_an_own_waiver_is_not_passed_off_by_a_later_release(stage):
    team = Team(stage, ONCE | ONE).open(0.07, 0.07, labels={"service": "waived"})
    team.refused("needs-approval")
    team.approve("ann")
    team.run()
    team.open(0.07, 0.07, labels={"service": "waived"}).release(by="bob", waive=True)
    team.deny("ann")
    team.release(by="cy")
    team.refused("resource-busy", "go", "bob")


def test_whoever_has_owned_the_actor_since_the_event_opened_has_no_say(stage):
    former, owner = person(stage), person(stage)
    agent = agent_of(stage, former)
    team = Team(stage, ONE).open(0.07, 0.07)
    stage.enroll(agent, owner=owner, update=True)
    team.refused("needs-approval", "go", agent)
    for name in (former, owner):
        with raises("own-request"):
            team.approve(name)
        with raises("party-to-event"):
            team.rule(name, 0.07)
    team.approve("ann")
    team.start("go", agent)
    with raises("own-action"):
        team.release(by=former)
    team.open(0.07, 0.07).refused("needs-approval", "go", agent)
    team.approve(former)
    team.run("go", agent)


def test_an_owner_who_rules_or_approves_first_is_caught_at_the_gate(stage):
    owner, agent = person(stage), agent_of(stage, None)
    team = Team(stage, ONE).open(0.07, 0.07)
    team.refused("needs-approval", "go", agent)
    team.approve(owner)
    stage.enroll(agent, owner=owner, update=True)
    team.refused("needs-approval", "go", agent)
    team.open(0.07, 0.2, 0.4).rule(owner, 0.07)
    team.refused("own-ruling", "go", agent)


def test_an_owner_is_a_person_and_only_an_agent_has_one(stage):
    for terms in ({"owner": "a"}, {"owner": "ann", "human": True}):
        with raises("not-human"):
            stage.enroll("owned", **terms)


@pytest.mark.parametrize(
    ("rates", "ruled", "barred"),
    [
        ((0.07, 0.2, 0.4), 0.07, False),  # accepted a witness's claim in a dispute
        ((0.07, 0.2, 0.4), 0.9, True),  # stated a claim that no one gave
        ((0.2, 0.2, 0.07), 0.07, True),  # overruled a PROCEED
        ((0.07, 0.07), 0.07, False),  # confirmed one
    ],
)
def test_whoever_put_their_word_in_the_witnesses_place_cannot_approve(stage, rates, ruled, barred):
    team = Team(stage, ONE).open(*rates)
    for _ in range(2):  # to rule the same again launders nothing
        team.rule("ann", ruled)
    team.refused("needs-approval")
    if barred:
        with raises("own-ruling"):
            team.approve("ann")
    team.approve("bob" if barred else "ann")
    team.run()


def test_a_ruling_that_gets_in_before_the_vote_overrules_it_all_the_same(stage):
    team = Team(stage, ONE).open(0.07)
    team.rule("ann", 0.07)
    team.refused("needs-approval")
    team.approve("ann")
    for name in "bc":
        team.say(name, 0.01)
    team.refused("needs-approval")


def test_someone_who_works_alone_can_say_so_in_the_policy(stage):
    agent = agent_of(stage, owner := person(stage))
    team = Team(stage, ONE, parties_may_rule=True).open(0.2, 0.2)
    team.rule(owner, 0.07)
    team.refused("needs-approval", "go", agent)
    team.approve(owner)
    team.start("go", agent)
    team.release(by=owner)


def test_a_begun_overrule_is_listed_and_ends_when_its_author_leaves_the_team(stage):
    leads = [person(stage, teams=["leads"]) for _ in range(3)]
    team = Team(stage, rulings_needed=2, resolvers=[{"team": "leads"}]).open(0.07, 0.07)
    team.rule(leads[0], 0.3)
    (listed,) = (each for each in stage.disputes() if each.event == team.event)
    assert leads[0] in listed.held_up
    stage.enroll(leads[0], teams=[], update=True)
    team.check()
    assert team.event not in [each.event for each in stage.disputes()]
    team.rule(leads[1], 0.3)
    assert team.status.claim["rate"] == 0.07


@pytest.mark.parametrize("failed", [False, True])
def test_a_closed_attempt_leaves_the_list_and_never_runs_again(stage, failed):
    team, labels = Team(stage, ONCE | {"idempotent": True}), {"service": f"closed {failed}"}
    permit = team.open(0.07, 0.07, labels=labels).start()
    if failed:
        stage.finish(team.event, permit.authorisation, failed=True, by="actor")
    stage.close_action(team.event, "go", reason="Done by hand.", by="ann")
    assert team.event not in [each.event for each in stage.actions(in_doubt=True)]
    team.refused("already-closed")
    with raises("nothing-to-close"):
        stage.close_action(team.event, "go", reason="Again.", by="ann")
    team.open(0.07, 0.07, labels=labels).refused("resource-busy")
    stage.clock.advance(1801)
    team.run()


def test_an_unknown_outcome_ends_an_attempt_and_holds_its_action(stage):
    team = Team(stage).open(0.07, 0.07)
    stage.finish(team.event, team.start().authorisation, unknown=True, by="actor")
    assert [(each.state, each.needs_person) for each in team.status.actions] == [("unknown", False)]
    team.refused("already-ran")


def test_anothers_later_release_does_not_pass_off_the_actors_own(stage):
    team = Team(stage, ONCE).open(0.07, 0.07, labels={"service": "paid"})
    team.run()
    team.release(by="cy")
    team.release(by="bob", waive=True)
    team.refused("own-release", "go", "cy")


def test_a_denial_holds_again_once_the_approval_that_lifted_it_lapses(stage):
    denier, team = person(stage), Team(stage, ONE).open(0.07, 0.07)
    team.refused("needs-approval")
    team.deny(denier)
    team.approve(denier, "ann")
    team.check()
    stage.revoke(denier, reason="Left.")
    team.refused("denied")


@pytest.mark.parametrize("lift", [lambda t: t.deny("ann", withdraw=True), Team.release])
def test_a_denial_can_be_ended_after_an_erasure_though_nothing_new_is_answered(stage, lift):
    team = Team(stage, ONE).open(0.07, 0.07)
    team.deny("ann")
    stage.erase(team.event, reason="Asked.")
    with raises("erased"):
        team.deny("bob")
    lift(team)
    with raises("nothing-to-release"):
        team.release()
