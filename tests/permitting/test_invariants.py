"""Invariants 13 to 20 of specs/rules-2.md. Numbers 11 and 12 are in consensus/test_small_panels."""

from contextlib import suppress
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from cowitness.consensus.records.kinds import KINDS
from cowitness.consensus.registry import Registry
from cowitness.ledger import ActionRefused, Refused
from tests.consensus.naive import SILENT, Vote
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
    team, old = Team(stage, {"approvals": 1}, fields=FIELDS).open(*rates, panel="abcde"), Registry()
    permitted(team)
    for entry in stage._session.event(team.event).state.entries.values():
        assert KINDS[entry.envelope.payload_type] is type(entry.record)
        admitted = False
        with suppress(Refused):
            old.check_version(entry.record)
            admitted = True
        assert admitted == (".v1+" in entry.envelope.payload_type)
        assert admitted == (entry.record.kind not in ("placement", "request"))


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
        st.tuples(st.sampled_from(PEOPLE), st.sampled_from(["one", "one", "other", "no"])),
        max_size=7,
    )
)
def test_19_each_persons_last_word_counts(stage, words):
    team = Team(stage, {"approvals": 2}).open(1, 1)
    for arguments in ("one", "other"):
        team.refused("needs-approval", arguments=arguments)
    requests = {each.arguments: each.request for each in team.status.requests}
    for name, word in words:
        team.deny(name) if word == "no" else team.approve(name, request=requests[word])
    last = list(dict(words).values())
    assert permitted(team, arguments="one") == (last.count("one") >= 2 and "no" not in last)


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
