"""The exceptions for `parties_may_rule`, and for terms that changed while an event was open."""

import pytest

from cowitness.ledger import verify_export
from tests.harness import Clock, without_syncs
from tests.permitting.scenes import Team, enroll_people

FINANCE = [{"team": "finance"}]


@pytest.fixture
def ledger(ledger):
    enroll_people(without_syncs(ledger))
    ledger.enroll("bot", roles=["actor", "opener"], owner="ann")
    ledger.enroll("cy", teams=["finance"], update=True)
    return ledger


@pytest.fixture
def found(ledger, tmp_path_factory):
    """An event's exceptions, each as its code and whom to ask. They need no content."""

    def of(team):
        ledger.export(folder := tmp_path_factory.mktemp("export"), redact=True)
        listed = verify_export(folder).exceptions
        assert listed == ledger.verify().exceptions
        return [(each.code, each.by) for each in listed if each.event == team.event]

    return of


def approved(team, *people, actor="bot"):
    team.refused("needs-approval", by=actor)
    team.approve_latest(*people)
    return team


def rules(team, person):
    team.open(1, 2, 3).rule(person, 1)
    team.run(by="bot")


def reopens(team, person):
    team.open(1, 1).reopen(1, 1, by=person).run(by="bot")


def rules_in_an_earlier_round(team, person):
    team.open(1, 2, 3).rule(person, 1)
    team.reopen(1, 1, by="cy").run(by="bot")


def voids_what_their_agent_opened(team, person):
    team.open(1, 2, 3, by="bot").rule(person)


def releases(team, person):
    team.open(1, 1).start(by="bot")
    team.release(by=person)


def releases_for_their_agent(team, person):
    team.open(1, 1).start()
    team.release(by=person)
    team.run(by="bot")


def closes(team, person):
    team.open(1, 1).start(by="bot")
    team.ledger.close_action(team.event, "go", reason="Not needed.", by=person)


@pytest.mark.parametrize(
    ("conduct", "code"),
    [
        (rules, "ruled-own-event"),
        (reopens, "ruled-own-event"),
        (rules_in_an_earlier_round, "ruled-own-event"),
        (voids_what_their_agent_opened, "ruled-own-event"),
        (releases, "own-action"),
        (releases_for_their_agent, "own-action"),
        (closes, "own-action"),
    ],
)
def test_an_owner_does_what_a_stranger_may(ledger, found, conduct, code):
    team = Team(ledger, parties_may_rule=True, openers=["admin", "bot"])
    conduct(team, "bob")
    assert found(team) == []
    ledger.enroll("bot", owner="bob", update=True)  # which changes nothing that is past
    assert found(team) == []
    conduct(team, "bob")
    assert found(team) == [(code, "bob")]


def test_an_owner_approves_or_lifts_a_denial(ledger, found):
    team = Team(ledger, {"approvals": 1}, parties_may_rule=True)
    approved(team.open(1, 1), "bob").run(by="bot")
    assert found(team) == []
    team.open(1, 1).refused("needs-approval", by="bot")
    team.deny("bob")
    team.release(by="ann")
    assert found(team) == [("own-action", "ann")]
    team.open(1, 1)
    ledger.enroll("bot", owner="bob", update=True)  # too late for this event
    approved(team, "ann").run(by="bot")
    assert found(team) == [("own-action", "ann")]


@pytest.mark.parametrize(
    ("rates", "ruled", "is_own"),
    [((1, 2, 3), 1, False), ((1, 2, 3), 9, True), ((1, 1, 3), 3, True)],
)
def test_a_ruler_approves(ledger, found, rates, ruled, is_own):
    team = Team(ledger, {"approvals": 1}, parties_may_rule=True).open(*rates)
    team.rule("bob", ruled)
    approved(team, "bob").run(by="bot")
    assert found(team) == [("approved-own-ruling", "bob")] * is_own


def test_whoever_changed_the_question_approves(ledger, found):
    team = Team(ledger, {"approvals": 1}, parties_may_rule=True).open(1, 1)
    approved(team.reopen(1, 1, by="bob", question="And now?"), "bob")
    assert found(team) == [("approved-own-ruling", "bob")]


def test_an_owner_sets_the_terms_or_decides(ledger, found):
    ledger.enroll("ann", roles=["opener", "oracle"], update=True)
    team = Team(ledger, parties_may_rule=True, openers=None, oracles=["oracle", "ann"])
    team.open(1, 1, by="ann").run()
    assert found(team) == []
    team.open(1, 1, by="ann").run(by="bot")
    assert found(team) == [("own-verdict", "bot")]
    team.event = "decided"
    ledger.open("decided", ["a"], oracles=["ann"], policy=team.name)
    team.say("ann", 1)
    team.run(by="bot")
    assert found(team) == [("own-verdict", "bot")]


def test_an_owner_sets_a_deadline_that_the_oracle_misses(ledger, found, monkeypatch):
    clock = Clock(monkeypatch)
    ledger.enroll("ann", roles=["opener"], update=True)
    team = Team(ledger, parties_may_rule=True, openers=["ann"])
    team.event = "hurried"
    ledger.open("hurried", ["a", "b"], oracles=["oracle"], policy=team.name, deadline=60, by="ann")
    for name in "ab":
        team.say(name, 1)
    clock.advance(60)
    team.run(by="bot")
    assert found(team) == [("own-verdict", "bot")]


ONCE = {"once_per": {"label": "on", "for": "1h"}}
SMALL = [{"when": "rate < 5"}, {"approvals": 1}]


@pytest.mark.parametrize(
    ("before", "after", "loosens"),
    [
        ({"when": "rate > 5"}, {"when": "rate > 0"}, True),
        ({"when": "rate > 0"}, {"when": ["rate > 0", "rate < 5"]}, False),
        ({"approvals": 1}, {}, True),
        ({"approvals": 1}, {"grants": SMALL}, True),
        ({"grants": SMALL}, {"when": "rate < 5"}, False),
        ({"approvals": 2}, {"approvals": 1}, True),
        ({}, {"approvals": 1}, False),
        ({"approvals": 1, "approvers": ["cy"]}, {"approvals": 1}, True),
        ({"approvals": 1, "approvers": ["bob"]}, {"approvals": 1}, False),
        ({"actors": ["actor"]}, {"actors": ["actor", "bot"]}, True),
        ({"actors": ["actor", "bot"]}, {"actors": ["bot"]}, False),
        ({"max_age": "1h"}, {"max_age": "2h"}, True),
        ({"max_age": "2h"}, {"max_age": "1h"}, False),
        ({"arguments": {"to": "release"}}, {}, True),
        (ONCE, {}, True),
        ({}, ONCE, False),
        ({}, {"idempotent": True}, True),
    ],
)
def test_an_action_runs_under_a_later_version(ledger, found, before, after, loosens):
    team = Team(ledger, before)

    def run():
        (approved(team, "bob") if "approvals" in after else team).run(by="bot")

    team.open(1, 1, labels={"on": "x"}).replace(after)
    run()
    assert found(team) == [("changed-policy", "admin")] * loosens
    team.open(1, 1, labels={"on": "y"})
    run()
    assert found(team) == []


def test_a_halt_is_reopened_under_an_easier_vote(ledger, found):
    team = Team(ledger, rule="unanimous").open(1, 1, 3)
    team.replace(rule="majority")
    team.reopen(1, 1, 3, by="bob").run()
    assert found(team) == [("changed-policy", "admin")]


def test_someone_joins_a_team_to_approve_or_to_rule(ledger, found):
    team = Team(ledger, {"approvals": 1, "approvers": FINANCE}, resolvers=FINANCE)

    def opened_before_bob_joins(*rates):
        ledger.enroll("bob", teams=["sales"], update=True)
        team.open(*rates)
        ledger.enroll("bob", teams=["finance"], update=True)
        return team

    approved(opened_before_bob_joins(1, 1), "bob", "cy").run(by="bot")
    assert found(team) == []
    approved(opened_before_bob_joins(1, 1), "bob").run(by="bot")
    assert found(team) == [("changed-team", "admin")]
    opened_before_bob_joins(1, 2, 3).rule("bob", 1)
    approved(team, "cy").run(by="bot")
    assert found(team) == [("changed-team", "admin")]
    approved(team.open(1, 1), "bob").run(by="bot")
    assert found(team) == []
    team.open(1, 1)
    ledger.enroll("hired", roles=["resolver"], human=True, teams=["finance"])
    approved(team, "hired").run(by="bot")
    assert found(team) == [("changed-team", "admin")]


def test_an_actor_joins_a_team_to_act(ledger, found):
    team = Team(ledger, {"actors": FINANCE}).open(1, 1)
    ledger.enroll("bot", teams=["finance"], update=True)
    team.run(by="bot")
    assert found(team) == [("changed-team", "admin")]
    team.open(1, 1).run(by="bot")
    assert found(team) == []


def test_an_owners_review_is_not_someone_elses(ledger, found):
    team = Team(ledger, parties_may_rule=True)
    for reviewer, left in ("ann", [("superseded-action", "bot")]), ("cy", []):
        team.open(1, 1).run(by="bot")
        team.rule("bob")
        ledger.review(team.event, "go", reason="No harm.", by=reviewer)
        assert found(team) == left
