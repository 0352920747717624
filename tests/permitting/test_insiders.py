"""Ways round the rules that combine two of them, each tried as an insider would."""

import pytest

from cowitness.consensus.format import limits
from cowitness.ledger import verify_export
from tests.harness import session_of
from tests.permitting.scenes import FIELDS, Team
from tests.permitting.test_people import agent_of, person
from tests.support import raises

ABOVE = {"when": ["rate > 0.05"]}
ONE = {"approvals": 1}
ONCE = {"once_per": {"label": "service", "for": "30m"}}
SPLIT = {
    "release": {"type": "text", "from": ["a"]},
    "rate": {"type": "number", "from": ["b", "c", "d"]},
}


def is_listed(team):
    return team.event in [each.event for each in team.ledger.disputes()]


def split(stage, **settings):
    """b, c and d agree on a high rate, and a person has accepted what a says of the release."""
    team = Team(stage, ABOVE, fields=SPLIT, panel=list("abcd"), **settings)
    team.event = f"split {team.name}"
    stage.open(team.event, policy=team.name)
    stage.attest(team.event, {"release": "v41"}, by="a")
    for name in "bcd":
        stage.attest(team.event, {"rate": 0.07}, by=name)
    stage.resolve(team.event, accept="a", reason="That is the release.", by="ann")
    return team


def test_the_same_dispute_in_a_second_round_has_a_brief_of_its_own(stage):
    team = Team(stage, on_dispute="verifier").open(0.07, 0.2, 0.4)
    first = stage.brief(team.event, by="verifier")
    team.reopen(0.07, 0.2, 0.4, by="ann")
    assert team.status.reason == "awaiting-verifier"
    with raises("stale"):
        stage.file_finding(first, "equal", reason="Of the first round.", by="verifier")


@pytest.mark.parametrize(
    "go", [{"when": ["arguments.pay.n <= rate"]}, {"arguments": {"pay.n": "rate"}}]
)
def test_no_decoy_stands_in_for_a_nested_argument(stage, go):
    team = Team(stage, go).open(40, 40)
    for decoy in (
        {"pay.n": 40, "pay": {"n": 4000}},
        {"pay.n": 4000, "pay": {"n": 40}},
        {"pay.n": 40},
        {"pay": {"n": 40, "N": 4000}},
        {"pay": {"n": 40}, "PAY": {"n": 4000}},
    ):
        team.refused("wrong-argument", arguments=decoy)
    team.run(arguments={"pay": {"n": 40, "note": "x"}, "payee": "y"})


def test_accepting_one_witnesss_fields_takes_no_other_field_from_the_oracles(stage):
    stage.enroll("other oracle", roles=["oracle"])
    team = split(stage, oracles=["oracle", "other oracle"])
    team.refused("pending")
    for name, release in ("oracle", "v1"), ("other oracle", "v2"):
        team.say(name, 0.01, release, amend=False)
    team.refused("condition-failed")
    team.say("oracle", 0.07, "v1")
    assert team.status.reason == "oracles-differ"
    assert split(stage, require_oracle=True).status.reason == "awaiting-oracle"


@pytest.mark.parametrize("result", ["upheld", "neither"])
def test_a_finding_on_fields_with_from_is_explained_and_no_ruling_hands_it_to_a_vote(stage, result):
    fields = SPLIT | {"release": {"type": "text", "from": ["a", "e"]}}
    team = Team(stage, ABOVE, fields=fields, panel=list("abcde"), on_dispute="verifier").open(
        panel="abcde"
    )
    for name, rate in ("b", 0.07), ("c", 0.07), ("d", 0.2):
        stage.attest(team.event, {"rate": rate}, by=name)
    for name in "ae":
        stage.attest(team.event, {"release": name}, by=name)
    brief = stage.brief(team.event, by="verifier")
    claim = next(each for each in brief.claims if each.claim == {"release": "a"})
    upheld = claim if result == "upheld" else None
    stage.file_finding(brief, result, claim=upheld, reason="See the log.", by="verifier")
    if upheld:
        lost = {e["by"]: e["why"] for e in stage.explain(team.event)[-1].details["lost"]}
        assert lost["d"].startswith("outvoted") and "upheld another" in lost["e"]
    else:
        stage.resolve(team.event, accept="a", reason="That is the release.", by="ann")
        assert team.status.reason == "evidence-fails"


def test_a_version_with_another_form_leaves_earlier_events_readable(stage):
    team = Team(stage, ONE, fields={"day": "text"}).open()
    for name in "ab":
        stage.attest(team.event, {"day": "Monday", "x": 1, "x.y": "long " * 5000}, by=name)
    team.refused("needs-approval")
    grants = [{"when": ["day < 2030-01-01"]}, ONE]
    team.replace({"grants": grants}, fields={"day": {"type": "date"}, "x.y": "number"})
    team.refused("policy-changed")
    assert team.event in [each.event for each in stage.events(short=True)]
    assert team.reopen().status.requests[0].claim["x"] == 1
    stage.revoke(person(stage), reason="It reads every request.")


def test_a_stolen_keys_reopening_holds_actions_up_until_a_person_looks(stage):
    robbed, team = person(stage), Team(stage, ABOVE).open(0.07, 0.07)
    team.rule("bob", 0.01)
    team.reopen(0.07, 0.07, by=robbed).check()
    stage.revoke(robbed, reason="Stolen.", since=0)
    team.refused("reopening-revoked")
    assert is_listed(team)
    team.reopen(0.07, 0.07, by="ann").run()


@pytest.mark.parametrize(
    ("before", "question"),
    [
        (lambda team: team.open(0.01, 0.01), None),
        (lambda team: team.open(0.052, 0.052).rule("bob"), None),
        (lambda team: team.open(0.07, 0.2, 0.4), "Is the sky high?"),
        (lambda team: (team.open(), team.rule("ann", 0.049), team.rule("bob", 0.049)), None),
    ],
    ids=["a no", "a begun void", "a new question", "a near ruling"],
)
def test_one_person_cannot_reopen_their_way_past_rulings_needed(stage, before, question):
    before(team := Team(stage, ABOVE, rulings_needed=2))
    team.reopen(0.052, 0.052, question=question, by="cy").refused("ruling-unfinished")
    for name in ("ann", "bob"):
        team.rule(name, 0.052)
    team.run()


def test_a_begun_overrule_that_a_revocation_brings_back_is_listed(stage):
    robbed, team = person(stage), Team(stage, rulings_needed=2).open(0.07, 0.07)
    for name in ("ann", robbed):
        team.rule(name, 0.3)
    assert not is_listed(team)
    stage.revoke(robbed, reason="Stolen.", since=0)
    assert is_listed(team)


@pytest.mark.parametrize("disputed", [False, True])
def test_an_opener_earns_no_new_round_by_withholding_an_answer(stage, disputed):
    stage.enroll("eager", roles=["opener", "witness"], exist_ok=True)
    panel = ["a", "b" if disputed else "eager"]
    team = Team(stage, ABOVE, openers=["eager"], rule="unanimous")
    team.open(0.01, panel=panel, by="eager")
    if disputed:
        team.say("b", 0.07)
        stage.abstain(team.event, amend=True, by="b")
    else:
        stage.witness(team.event, lambda question: 1 / 0, by="eager")
    assert team.status.reason == "too-few"
    with raises("cannot-reopen"):
        team.reopen(by="eager")


def test_reopening_first_does_not_hide_an_overrule(stage):
    team = Team(stage, ONE).open(40, 40, 4000).reopen(by="ann")
    team.say("c", 4000)
    stage.resolve(team.event, accept="c", reason="It suits me.", by="ann")
    team.refused("needs-approval")
    with raises("own-ruling"):
        team.approve("ann")


def test_a_later_echo_does_not_make_a_stated_claim_a_witnesss(stage):
    team = Team(stage, ONE).open()
    team.rule("ann", 400)
    team.say("a", 400)
    team.refused("needs-approval")
    with raises("own-ruling"):
        team.approve("ann")


def test_the_newest_version_says_who_may_reopen_and_release(stage):
    team = Team(stage, resolvers=["ann"]).open(0.07, 0.07)
    team.start()
    team.replace(resolvers=["bob"])
    for attempt in (team.reopen, team.release):
        with raises("not-permitted"):
            attempt(by="ann")
        attempt(by="bob")


def test_openers_that_lack_the_actor_do_not_excuse_its_own_event(stage):
    stage.enroll("self starter", roles=["opener", "actor"])
    team = Team(stage, openers=None).open(0.07, 0.07, by="self starter")
    team.replace(openers=["admin"])
    team.reopen(0.07, 0.07, by="ann").refused("own-event", "go", "self starter")


def test_an_own_agent_or_a_weightless_witness_is_no_second_voter(stage):
    stage.enroll("anns probe", owner="ann")
    fields = {"rate": FIELDS["rate"], "release": {"type": "text", "from": ["anns probe"]}}
    team = Team(stage, fields=fields, panel=["a", "anns probe"]).open(panel=["a", "anns probe"])
    stage.attest(team.event, {"rate": 0.07}, by="a")
    team.say("anns probe", 0.07)
    team.refused("own-verdict", "go", "ann")
    team = Team(stage, rule="weighted", margin=1, weights={"b": 0}).open(0.07, 0.01, panel="ab")
    team.refused("own-verdict", "go", "a")


def test_an_owners_second_agent_cuts_no_oracle_out_and_the_wait_is_listed(stage):
    agent = agent_of(stage, owner := person(stage))
    stage.enroll("sibling", roles=["opener"], owner=owner)
    team = Team(stage, panel=["a", "b"], openers=None)
    team.event = "cut short"
    stage.open(team.event, policy=team.name, deadline=600, by="sibling")
    for name in "ab":
        team.say(name, 0.07)
    team.refused("pending", "go", agent)
    assert not is_listed(team)
    stage.clock.advance(601)
    team.refused("pending", "go", agent)
    assert is_listed(team)


def test_an_oracle_that_stays_silent_with_no_deadline_is_listed_in_time(stage):
    team = Team(stage, panel=["a", "b"])
    team.event = "no deadline"
    stage.open(team.event, policy=team.name)
    for name in "ab":
        team.say(name, 0.07)
    team.refused("pending")
    stage.clock.advance(901)
    assert "oracle" in team.status.held_up and is_listed(team)
    stage.abstain(team.event, by="oracle")
    assert not is_listed(team)


def test_an_owner_frees_no_resource_for_their_own_agent_and_reviews_none_of_its_runs(stage):
    agent, labels = agent_of(stage, owner := person(stage)), {"service": "freed"}
    team = Team(stage, ONCE).open(0.07, 0.07, labels=labels)
    team.run()
    team.release(by=owner)
    team.open(0.07, 0.07, labels=labels).refused("resource-busy", "go", agent)
    team.check()
    stage.clock.advance(1801)
    team.run("go", agent)
    team.say("oracle", 0.3)
    with raises("own-action"):
        stage.review(team.event, "go", reason="No harm.", by=owner)


def test_no_one_accepts_a_claim_that_was_amended_after_they_read_it(stage):
    team = Team(stage).open(40, 41, 42)
    team.say("c", 4000, amend=True)
    with raises("ambiguous-claim"):
        stage.resolve(team.event, accept="c", reason="42 is right.", by="ann")
    stage.resolve(team.event, accept="c", seen=team.status.seen, reason="So it is.", by="ann")


def test_two_people_who_read_of_one_failure_release_one_attempt(stage):
    team = Team(stage).open(0.07, 0.07)
    failed = team.start()
    team.release(by="ann")
    team.run()
    with raises("stale"):
        team.release(seen=failed.authorisation, by="bob")
    with raises("ambiguous-attempt") as caught:
        team.release(by="bob")
    team.release(seen=caught.value.hint.split()[-1], by="bob")


def test_the_young_must_win_an_optional_field_with_every_seat_counted(stage):
    fields = {"ok": "boolean", "payee": {"type": "text", "optional": True}}
    team = Team(stage, {"arguments": {"to": "payee"}, "max_age": "15m"}, fields=fields)
    team.open(panel="abcde")
    for name in "abcde":
        stage.attest(team.event, {"ok": True, "payee": "x" if name in "abc" else None}, by=name)
        stage.clock.advance(3600 if name == "a" else 0)
    team.refused("too-old", arguments={"to": "x"})


def test_a_once_per_that_came_between_two_tries_ends_with_the_last(stage):
    team, labels = Team(stage, {"idempotent": True}), {"service": "between"}
    first = team.open(0.07, 0.07, labels=labels).start()
    team.replace(ONCE | {"idempotent": True})
    stage.finish(team.event, team.start().authorisation, failed=True, by="actor")
    stage.finish(team.event, first.authorisation, by="actor")
    stage.clock.advance(1801)
    team.open(0.07, 0.07, labels=labels).run()


def test_a_new_question_ends_the_approval_of_a_retry(stage):
    team = Team(stage, ONE | {"idempotent": True}).open(0.07, 0.07)
    team.refused("needs-approval")
    team.approve("ann")
    team.start()
    team.reopen(0.07, 0.07, question="Another matter?", by="bob").refused("approval-revoked")


def test_a_scale_keeps_only_what_later_rounds_are_compared_with(stage, tmp_path):
    team = Team(stage).open(0.07, 0.071, 0.3)
    team.run()
    for rate in (0.5, 0.6, 0.074):
        team.reopen(rate, rate + 0.001, 9, by="ann")
    assert not team.status.actions[0].superseded
    assert len(session_of(stage).event(team.event).state.scales["rate"].order) == 5
    stage.export(tmp_path / "export")
    assert verify_export(tmp_path / "export").verdicts == stage.verify().verdicts


def test_a_from_that_can_never_reach_the_margin_is_refused(stage):
    with raises("bad-policy"):
        Team(stage, fields=SPLIT, panel=list("abcd"), rule="weighted", margin=2)


def test_reopening_after_an_overrule_does_not_hide_it(stage):
    team = Team(stage, ONE).open(40, 40, 4000)
    stage.resolve(team.event, accept="c", reason="It suits me.", by="ann")
    team.reopen(by="ann").say("c", 4000)
    stage.resolve(team.event, accept="c", reason="It still suits me.", by="ann")
    team.refused("needs-approval")
    with raises("own-ruling"):
        team.approve("ann")
    team.reopen(4000, 4000, by="bob").approve("ann")  # the witnesses say so themselves
    team.run()


def test_a_decoy_does_not_choose_the_grant(stage):
    grants = [{"when": ["arguments.env == 'prod'"], "approvers": ["ann"]} | ONE, ONE]
    team = Team(stage, {"grants": grants}).open(0.07, 0.07)
    for arguments in {"env": "prod", "ENV": "prod"}, {"Env": "prod"}:
        team.refused("wrong-argument", arguments=arguments)
    assert "'ann'" in team.refused("needs-approval", arguments={"env": "prod"})


@pytest.mark.parametrize("code", ["reopening-revoked", "own-ruling"])
def test_a_question_stays_its_authors_until_someone_asks_another(stage, code):
    author, team = person(stage), Team(stage).open(0.07, 0.07)
    actor = agent_of(stage, author) if code == "own-ruling" else "actor"
    team.reopen(0.07, 0.07, question="What is 7%?", by=author)
    if code == "reopening-revoked":
        stage.revoke(author, reason="Stolen.", since=0)
    team.reopen(0.07, 0.07, by="bob").refused(code, "go", actor)
    assert author in team.status.held_up and is_listed(team)
    team.reopen(0.07, 0.07, question="What is the error rate?", by="bob")
    assert not is_listed(team)
    team.run("go", actor)


def test_a_refusal_for_a_near_claim_that_was_set_aside_is_listed(stage):
    team = Team(stage, ABOVE, rulings_needed=2).open(0.049, 0.049).reopen(0.051, 0.051, by="ann")
    assert not is_listed(team)
    team.refused("ruling-unfinished")
    assert is_listed(team)
    for name in ("ann", "bob"):
        team.rule(name, 0.051)
    assert not is_listed(team)


def test_an_action_that_waits_for_a_discounted_oracle_is_listed(stage):
    stage.enroll("robbed oracle", roles=["oracle"])
    team = Team(stage, oracles=["robbed oracle"], panel=["a", "b"])
    team.event = "discounted oracle"
    stage.open(team.event, policy=team.name)
    for name in ("a", "b", "robbed oracle"):
        team.say(name, 0.07)
    stage.revoke("robbed oracle", reason="Stolen.", since=0)
    team.refused("pending")
    assert is_listed(team)


def test_a_ruling_on_one_field_leaves_the_others_no_easier_to_set_aside(stage):
    team = split(stage, rulings_needed=2, oracles=None)
    stage.resolve(team.event, accept="a", reason="So it is.", by="bob")
    team.check()
    stage.reopen(team.event, reason="Ask again.", by="cy")
    stage.attest(team.event, {"release": "v41"}, by="a")
    for name in "bcd":
        stage.attest(team.event, {"rate": 0.3}, by=name)
    team.refused("ruling-unfinished")


def test_a_person_who_has_run_out_of_approvals_can_still_deny(stage, monkeypatch):
    monkeypatch.setattr(limits, "ANSWERS_PER_PERSON", 2)
    team = Team(stage, ONE).open(0.07, 0.07)
    for amount in (1, 2):
        team.refused("needs-approval", arguments={"amount": amount})
        team.approve_latest("ann")
    team.refused("needs-approval", arguments={"amount": 3})
    with raises("too-many"):
        team.approve_latest("ann")
    team.deny("ann")
    team.refused("denied", arguments={"amount": 3})
