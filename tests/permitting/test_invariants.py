"""Invariants 13 to 20 of specs/rules-2.md. Numbers 11 and 12 are in consensus/test_small_panels."""

import re
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cowitness.consensus.records.kinds import KINDS
from cowitness.consensus.registry import Registry
from cowitness.ledger import ActionRefused, CowitnessError, Refused
from tests.consensus.failing import fail
from tests.consensus.naive import ABSTAINED, FAILED, SILENT, Vote
from tests.harness import session_of
from tests.permitting.scenes import PEOPLE, Team
from tests.support import LONG

FIELDS = {"rate": {"type": "number", "within": 2}, "release": "text"}
RATES = st.integers(0, 6)
PANELS = st.lists(RATES, min_size=2, max_size=5)

quick = settings(max_examples=300 if LONG else 8)


def permitted(team, *arguments, **terms):
    """Whether the gate lets it start. `check` said the same, and a refusal used nothing up."""
    answers, before = [], len(team.status.actions)
    for ask in (team.check, team.start):
        try:
            answers.append(ask(*arguments, **terms).claim)
        except ActionRefused as refusal:
            answers.append(refusal.code)
    assert answers[0] == answers[1]
    started = not isinstance(answers[0], str)
    assert len(team.status.actions) - before == started
    return started


def vote(rates):
    return Vote(
        dict.fromkeys("abcde", SILENT) | dict(zip("abcde", rates, strict=False)), Fraction(2)
    )


@quick
@given(
    st.sampled_from(["go", "GO", "stop"]),
    st.sampled_from(["a", "b", "actor"]),
    st.sampled_from(["shared", "local", "reversible"]),
)
def test_13_only_what_is_listed_runs(stage, action, actor, scope):
    team = Team(stage, {"actors": ["a", "actor"], "scope": "local"}).open(1, 1)
    expected = action != "stop" and actor != "b" and scope != "reversible"
    assert permitted(team, action, actor, scope=scope) == expected


@quick
@given(PANELS, RATES, st.booleans())
def test_14_an_action_runs_only_if_those_who_meet_its_conditions_win_alone(
    stage, rates, limit, own
):
    when = {"when": [f"rate > {limit}"]}
    team = Team(stage, {} if own else when, fields=FIELDS).open(*rates, panel="abcde")
    failing = [name for name, rate in zip("abcde", rates, strict=False) if rate <= limit]
    expected = bool(vote(rates).winning(failing)[0])
    assert permitted(team, **when if own else {}) == expected
    assert not expected or team.status.claim["rate"] > limit


@quick
@given(st.integers(3, 6), st.lists(RATES, min_size=1, max_size=3))
def test_15_an_action_is_superseded_unless_its_values_are_kept(stage, ran_on, rulings):
    team = Team(stage, {"when": ["rate > 2"]}, fields=FIELDS).open(ran_on, ran_on)
    team.run()
    for rate in rulings:
        team.rule("resolver", rate)
        assert team.status.actions[0].superseded == (abs(rate - ran_on) > 2 or rate <= 2)


@quick
@given(
    st.lists(st.tuples(st.sampled_from(PEOPLE), st.sampled_from([10, 20])), max_size=6),
    st.sampled_from(PEOPLE),
)
def test_16_a_ruling_takes_enough_people_none_of_whom_then_acts(stage, rulings, actor):
    team = Team(stage, fields=FIELDS, rulings_needed=2).open(0, 0)
    rate, rulers, last = 0, [], {}
    for name, ruled in rulings:
        team.rule(name, ruled)
        last[name] = ruled
        if len(same := [each for each in last if last[each] == ruled]) == 2:
            rate, rulers, last = ruled, same, {}
        assert team.status.claim["rate"] == rate
    assert permitted(team, "go", actor) == (actor not in rulers and set(last.values()) <= {rate})


@quick
@given(PANELS)
def test_17_each_record_names_the_first_rulebook_that_has_it(stage, rates):
    team = Team(stage, {"approvals": 1}, fields=FIELDS).open(*rates, panel="abcde")
    permitted(team)
    fail(stage, team.event, "e")
    team.reopen(panel="abcde", by="resolver")
    first = {"placement": 2, "request": 2, "manifest": 3, "failure": 3, "reopening": 3}
    first["refusal"] = 3  # since it keeps the call
    for entry in session_of(stage).event(team.event).state.entries.values():
        assert KINDS[entry.envelope.payload_type] is type(entry.record)
        for rulebook in (1, 2):
            old, admitted = Registry(), False
            old.rulebook = rulebook
            with suppress(Refused):
                old.check_version(entry.record)
                admitted = True
            named = int(re.search(r"\.v(\d)\+", entry.envelope.payload_type)[1])
            assert admitted == (named <= rulebook)
            assert named == first.get(entry.record.kind, 1), entry.record


@quick
@given(
    st.lists(
        st.tuples(st.sampled_from("xy"), st.sampled_from([0, 40, 70]), st.booleans()), max_size=6
    )
)
def test_18_a_resource_has_one_action_in_a_window(stage, steps):
    team = Team(stage, {"once_per": {"label": "on", "for": "1m"}})
    now, free_at = 0, {}
    for resource, pause, finishes in steps:
        stage.clock.advance(pause)
        now += pause
        team.open(1, 1, labels={"on": f"{team.name} {resource}"})
        started = permitted(team)
        assert started == (now >= free_at.get(resource, 0))
        if started:
            free_at[resource] = now + 60 if finishes else float("inf")
            if finishes:
                stage.finish(team.event, team.status.actions[0].authorisation, by="actor")


@quick
@given(
    st.lists(
        st.tuples(st.sampled_from(PEOPLE), st.sampled_from(["yes", "yes", "yes", "no", "ask"])),
        max_size=7,
    )
)
def test_19_approvals_are_of_one_request_and_denials_of_all(stage, words):
    team = Team(stage, {"approvals": 2}).open(1, 1)
    team.refused("needs-approval", arguments=0)
    asked, approving, denying = 0, set(), set()
    for name, word in words:
        if word == "ask":
            asked, approving = asked + 1, set()
            team.refused("denied" if denying else "needs-approval", arguments=asked)
        elif word == "no":
            team.deny(name)
            approving, denying = approving - {name}, denying | {name}
        else:
            team.approve_latest(name)
            approving.add(name)
    assert permitted(team, arguments=asked) == (len(approving) >= 2 and denying <= approving)


@quick
@given(PANELS)
def test_20_the_placements_say_what_the_values_do(stage, rates):
    team = Team(stage, fields=FIELDS).open(*rates, panel="abcde")
    placed = [
        each.record["places"]["rate"]
        for each in stage.history(team.event)
        if each.kind == "placement"
    ]
    new = list(dict.fromkeys(rates))
    assert placed == [
        [sum(earlier < bound for earlier in new[:at]) for bound in (rate - 2, rate, rate + 3)]
        for at, rate in enumerate(new)
        if at
    ]


@quick
@given(
    st.lists(RATES | st.sampled_from([SILENT, FAILED, ABSTAINED]), min_size=5, max_size=5),
    st.sets(st.sampled_from("abcde"), min_size=1).map(sorted),
    st.sampled_from(["majority", "unanimous"]),
    st.integers(2, 4),
)
def test_a_field_with_from_is_its_voters_alone_and_a_failure_keeps_its_seat(
    stage, answers, voters, rule, least
):
    said = dict(zip("abcde", answers, strict=True))
    fields = FIELDS | {"rate": FIELDS["rate"] | {"from": voters}}
    settings = {"fields": fields, "panel": list(said), "rule": rule, "min_witnesses": least}
    team = Team(stage, {"when": ["rate > 2"]}, **settings).open(panel=said)
    for name, answer in said.items():
        if answer == FAILED:
            fail(stage, team.event, name)
        elif answer == ABSTAINED:
            stage.abstain(team.event, by=name)
        elif answer != SILENT and name in voters:
            team.say(name, answer)
        elif answer != SILENT:
            with pytest.raises(CowitnessError, match="rate"):
                team.say(name, answer)
            stage.attest(team.event, {"release": "v41"}, by=name)

    rate = Vote(said, Fraction(2), rule, min_witnesses=least)
    release = replace(rate, said={n: a if isinstance(a, str) else 0 for n, a in said.items()})
    rate, status = rate.among(voters), team.status
    won = rate.value() is not None and release.value() is not None
    assert (status.claim and status.claim["rate"]) == (rate.value() if won else None)
    open_still = {rate.verdict(), release.verdict()} <= {"PENDING", "CONSENSUS_REACHED"}
    assert (status.verdict == "PENDING") == (open_still and not won)
    assert status.failed == [name for name in said if said[name] == FAILED]
    low = [name for name in voters if said[name] in (0, 1, 2)]
    assert permitted(team) == (won and bool(rate.winning(low)[0]))


@quick
@given(st.lists(st.tuples(st.sampled_from("abcde"), st.integers(0, 2)), min_size=1, max_size=5))
def test_no_vote_overturns_a_finding_and_its_verifier_does_not_act_on_it(stage, amendments):
    stage.enroll("expert", roles=["verifier", "actor"], exist_ok=True)
    team = Team(stage, fields={"rate": "number", "release": "text"}, on_dispute="verifier")
    team.open(panel="abcde")
    for name, rate in zip("abcde", (0, 1, 1, 2, 2), strict=True):
        team.say(name, rate, evidence=f"https://example.com/{name}")
    brief = stage.brief(team.event, by="expert")
    upheld = next(each for each in brief.claims if each.claim["rate"] == 0)
    stage.file_finding(brief, "upheld", claim=upheld, reason="It is in the log.", by="expert")
    team.refused("own-verdict", by="expert")
    assert team.check().claim["rate"] == 0
    for number, (name, rate) in enumerate([("d", 1), *amendments]):
        team.say(name, rate, amend=True, evidence=f"https://example.com/again/{number}")
        assert (team.status.claim or {"rate": 0})["rate"] == 0
