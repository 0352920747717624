"""The policy sets every term, and the actor loosens none."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import ActionRefused
from tests.permitting.scenes import Team
from tests.support import raises

ABOVE = {"when": ["rate > 0.05"]}
ONCE = {"once_per": {"label": "service", "for": "365d"}}


@pytest.fixture(scope="module", autouse=True)
def agent(stage):
    stage.enroll("agent", roles=["opener", "witness", "oracle", "verifier", "actor"])


def agreed(stage, event, claim, **terms):
    stage.open(event, ["a", "b"], **terms)
    for name in "ab":
        stage.attest(event, claim, by=name)


def test_agreement_alone_runs_nothing(stage):
    agreed(stage, "no", {"approve": False})
    terms = {"action": "pay", "policy": "majority", "by": "actor"}
    for more in ({}, {"when": "arguments.n > 0", "arguments": {"n": 1}}, {"scope": "local"}):
        with raises("unconditional", ActionRefused):
            stage.authorise("no", **terms, **more)
    stage.check("no", expect={"approve": False}, **terms)
    stage.check("no", when="approve == false", **terms)
    stage.authorise("no", any_claim=True, **terms)


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"actors": ["actor"], "max_age": "1m"},
        {"when": ["arguments.amount <= 100"]},
        {"grants": [{"when": ["arguments.amount <= 100"]}, {"approvals": 1}]},
    ],
)
def test_a_grant_that_any_agreement_would_meet_is_not_added(stage, rule):
    with raises("bad-policy") as caught:
        stage.add_policy(ConsensusPolicy(name="careless", actions={"pay": rule}))
    assert "any_claim" in caught.value.hint


def test_where_actions_are_listed_only_the_policy_can_say_any_claim(stage):
    team = Team(stage, {"scope": "local", "any_claim": False}).open(0.07, 0.07)
    team.refused("unconditional", any_claim=True)
    team.run("go", "a", scope="local")


def test_an_agent_cannot_be_its_own_single_witness(stage):
    strict = ConsensusPolicy(name="strict", min_witnesses=3, allow_single=False)
    stage.add_policy(strict)
    stage.open("alone", ["agent"], policy="strict", by="agent")
    stage.attest("alone", {"ok": True}, by="agent")
    terms = {"action": "pay", "policy": "strict", "when": "ok == true", "by": "agent"}
    with raises("single-witness") as caught:
        stage.authorise("alone", allow_single=True, **terms)
    assert "allow" not in str(caught.value)
    for more, code in ({"scope": "local"}, "scope"), ({"idempotent": True}, "idempotent"):
        with raises(f"undeclared-{code}"):
            stage.authorise("alone", **terms, **more)


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({}, "needs-approval"),
        ({"min_witnesses": 3}, "single-witness"),
        ({"witnesses": ["agent", "a"]}, "single-witness"),
        ({"fields": {"ok": "boolean"}}, "single-witness"),
    ],
)
def test_approvals_admit_one_witness_only_where_the_policy_wants_no_more(stage, settings, code):
    team = Team(stage, {"approvals": 1}, **{"fields": {}, "openers": None} | settings)
    team.event = f"only people {team.name}"
    stage.open(team.event, ["agent"], policy=team.name, by="agent")
    stage.attest(team.event, {"ok": True}, by="agent")
    team.refused(code, "go", "agent")


def test_only_the_oracles_that_a_written_policy_lists_can_be_named(stage):
    stage.add_policy(ConsensusPolicy(name="no oracle"))
    with raises("not-permitted"):
        stage.open("named", ["a", "b"], policy="no oracle", oracles=["agent"], by="agent")
    team = Team(stage, panel=["a", "b"], oracles=["oracle", "agent"])
    with raises("wrong-panel"):
        stage.open("named", policy=team.name, oracles=["agent"])
    assert stage.open("named", policy=team.name).oracles == ["oracle", "agent"]


def test_an_actor_is_never_the_deciding_oracle_or_verifier(stage):
    terms = {"action": "pay", "when": "ok == true", "by": "agent"}
    agreed(stage, "outvoted", {"ok": False}, oracles=["agent"])
    stage.attest("outvoted", {"ok": True}, by="agent")
    with raises("own-verdict"):
        stage.authorise("outvoted", policy="majority", **terms)

    stage.open("judged", ["a", "b"], policy="evidence")
    for name in "ab":
        stage.attest("judged", {"ok": name == "a"}, evidence="https://example.com/x", by=name)
    brief = stage.brief("judged", by="agent")
    yes = next(each for each in brief.claims if each.claim["ok"])
    stage.file_finding(brief, "upheld", claim=yes, reason="It suits me.", by="agent")
    with raises("own-verdict"):
        stage.authorise("judged", policy="evidence", **terms)
    stage.authorise("judged", policy="evidence", **terms | {"by": "actor"})


@pytest.mark.parametrize(
    ("go", "settings", "code"),
    [
        ({}, {"openers": None}, "own-event"),
        ({}, {"openers": ["agent"]}, None),
        ({}, {"openers": None, "panel": ["a", "b", "c"]}, None),
        ({"approvals": 1}, {"openers": None}, "needs-approval"),
    ],
)
def test_an_actor_that_opened_the_event_needs_the_policys_leave(stage, go, settings, code):
    team = Team(stage, ABOVE | go, **settings).open(0.07, 0.07, by="agent")
    team.refused(code, "go", "agent") if code else team.run("go", "agent")


def test_a_retry_is_the_policys_to_permit(stage):
    team = Team(stage, ONCE).open(0.07, 0.07, labels={"service": "paid once"})
    team.start()
    team.refused("in-doubt", idempotent=True)

    team = Team(stage, {"idempotent": True}).open(0.07, 0.07)
    assert team.start().idempotency_key == team.start().idempotency_key


def test_a_retry_waits_for_a_resource_that_another_event_has_used_since(stage):
    team = Team(stage, {"once_per": {"label": "service", "for": "30m"}, "idempotent": True})
    first = team.open(0.07, 0.07, labels={"service": "shared"}).event
    stage.finish(first, team.start().authorisation, failed=True, by="actor")
    stage.clock.advance(1801)
    team.open(0.07, 0.07, labels={"service": "shared"}).run()
    team.event = first
    team.refused("resource-busy")


def crash(question):
    raise RuntimeError("no connection")


def test_no_action_outruns_an_oracle(stage):
    team = Team(stage, ABOVE)
    team.event = "slow oracle"
    stage.open(team.event, ["a", "b"], policy=team.name, oracles=["oracle"], deadline=600)
    for name in "ab":
        team.say(name, 0.07)
    assert "oracle" in team.refused("pending")
    stage.clock.advance(601)
    team.check()
    stage.consult(team.event, crash, by="oracle")
    team.refused("oracle-failed")
    assert team.event in [each.event for each in stage.disputes()]
    team.rule("ann", 0.07)
    assert team.event not in [each.event for each in stage.disputes()]
    team.run()


def test_an_actors_own_deadline_excuses_no_silent_oracle(stage):
    team = Team(stage, ABOVE, panel=["a", "b"], openers=None)
    team.event = "hurried"
    stage.open(team.event, policy=team.name, deadline=600, by="agent")
    for name in "ab":
        team.say(name, 0.07)
    stage.clock.advance(601)
    team.refused("pending", "go", "agent")
    team.check()
    for deadline in (None, 300):  # a reopening that keeps its deadline does not make it another's
        stage.reopen(team.event, reason="Ask again.", deadline=deadline, by="ann")
        for name in "ab":
            team.say(name, 0.07)
        stage.clock.advance(601)
        team.check("go", "agent") if deadline else team.refused("pending", "go", "agent")


@pytest.mark.parametrize("abstain", [False, True])
def test_two_of_five_witnesses_choose_no_optional_payee(stage, abstain):
    fields = {"ok": "boolean", "payee": {"type": "text", "optional": True}}
    actions = {"tell": {"when": ["payee == 'x'"]}}
    team = Team(stage, {"arguments": {"to": "payee"}}, fields=fields, actions=actions)
    team.open(panel="abcde")
    for name in "abcde":
        if name in "de" and abstain:
            stage.abstain(team.event, by=name)
        else:
            payee = {"payee": "x"} if name in "ab" else {}
            stage.attest(team.event, {"ok": True, **payee}, by=name)
    assert team.status.claim["payee"] == "x"
    team.refused("wrong-argument", arguments={"to": "x"})
    team.refused("condition-failed", "tell")
    stage.attest(team.event, {"ok": True, "payee": "x"}, amend=True, by="c")
    team.run(arguments={"to": "x"})
    team.run("tell")


@pytest.mark.parametrize("first", ["upheld", "neither"])
def test_no_vote_overturns_a_finding(stage, first):
    team = Team(stage, on_dispute="verifier").open(0.07, 0.2, 0.4)
    brief = stage.brief(team.event, by="verifier")
    upheld = next(e for e in brief.claims if e.claim["rate"] == 0.07) if first == "upheld" else None
    stage.file_finding(brief, first, claim=upheld, reason="See the log.", by="verifier")
    team.say("c", 0.2, amend=True, evidence="https://example.com/new")
    assert team.status.reason == "awaiting-verifier"
    assert stage.brief(team.event, by="verifier").statement != brief.statement


def test_without_a_form_a_new_field_ends_an_approval_and_starts_no_undoing(stage):
    actions = {"back": {"undoes": "go"}, "tell": {"approvals": 1}}
    team = Team(stage, fields={}, actions=actions).open(0.07, 0.07)
    team.run()
    team.refused("needs-approval", "tell")
    team.approve("ann", action="tell")
    for name in "ab":
        claim = {"rate": 0.07, "release": "v41", "fraud": True}
        stage.attest(team.event, claim, amend=True, by=name)
    team.refused("needs-approval", "tell")
    team.refused("not-superseded", "back")
    assert team.status.actions[0].superseded


def test_an_actor_cannot_open_its_event_to_only_the_approvers_who_suit_it(stage):
    stage.enroll("own agent", roles=["opener", "witness", "actor"], org="sales")
    team = Team(stage, {"approvals": 1}, fields={}, openers=None)
    team.event = "sales only"
    stage.open(team.event, ["own agent"], policy=team.name, orgs=["sales"], by="own agent")
    stage.attest(team.event, {"ok": True}, by="own agent")
    team.refused("own-event", "go", "own agent")


def test_a_team_of_actors_is_read_when_one_asks(stage):
    stage.enroll("deployer", roles=["actor"], teams=["release"])
    team = Team(stage, {"actors": [{"team": "release"}]}).open(0.07, 0.07)
    team.check("go", "deployer")
    stage.enroll("deployer", teams=[], update=True)
    team.refused("unlisted-actor", "go", "deployer")
