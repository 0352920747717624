"""Invariants 11 and 12 on every small panel, against a tally that tries every subset."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement, islice, product
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.common.errors import Refused
from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.verdict import inputs
from cowitness.consensus.verdict.gates import decide
from cowitness.consensus.verdict.scale import Scale
from tests.consensus.naive import ABSTAINED, FAILED, SILENT, SPOILED, Vote
from tests.support import LONG

VALUES = (0, 10, 20, 30)
BALLOTS = (*VALUES, SILENT, SPOILED, ABSTAINED, FAILED)
RULES = {
    "majority": {},
    "unanimous": {"rule": "unanimous"},
    "threshold": {"rule": "threshold"},
    "weighted": {"rule": "weighted", "margin": 2, "weights": {"a": 3, "b": 0, "c": 2}},
    "grouped": {"groups": (("a", "b"),)},
    "weighted groups": {
        "rule": "weighted",
        "margin": 1,
        "weights": {"a": 2},
        "groups": (("a", "b"),),
    },
    "two organisations": {"min_orgs": 2, "orgs": {"a": "x", "b": "x", "c": "y"}},
    "groups and organisations": {
        "min_orgs": 2,
        "orgs": {"a": "x", "b": "y", "c": "x"},
        "groups": (("a", "b"),),
    },
}


def scale_of(values, within):
    scale, placed = Scale(str(values[0])), [values[0]]
    for value in values[1:]:
        bounds = (value - within, value, value + within + Fraction(1, 2))
        scale.insert(str(value), *(sum(each < bound for each in placed) for bound in bounds))
        placed.append(value)
    return scale


def stance(said):
    if said == SILENT:
        return inputs.SILENT
    if said == FAILED:
        return inputs.FAILED
    fields = {} if isinstance(said, str) else {"x": str(said)}
    word = inputs.Word("", SimpleNamespace(fields=fields), fields.get("x"), 0)
    return inputs.Stance(inputs.Blank.SPOILED, [word]) if said == SPOILED else inputs.stance([word])


def policy_of(vote, x):
    return ConsensusPolicy(
        rule=vote.rule,
        consensus_threshold="2/3" if vote.rule == "threshold" else None,
        margin=vote.margin or None,
        weights=vote.weights,
        groups_count_once=True,
        min_orgs=vote.min_orgs or None,
        compare="fields",
        fields={"x": x},
    )


def decided(vote, policy, scale):
    names = list(vote.said)
    given = inputs.VerdictInputs(
        "",
        {name: stance(said) for name, said in vote.said.items()},
        {},
        groups=[list(map(names.index, group)) for group in vote.groups],
        scales={"x": scale} if scale else {},
        orgs=[[at for at, n in enumerate(names) if vote.orgs.get(n) == org] for org in "xy"],
    )
    return decide(given, policy)


def panels(rule):
    """Where seats are alike, their order adds nothing. The quick form samples the largest."""
    alike = set(RULES[rule]) <= {"rule"}
    largest = (7 if alike else 5) if LONG else (5 if alike else 4)
    for size in range(3, largest + 1):
        each = (
            combinations_with_replacement(BALLOTS, size) if alike else product(BALLOTS, repeat=size)
        )
        for said in islice(each, 0, None, 1 if LONG or size < largest else 19):
            yield Vote(dict(zip("abcdefg", said, strict=False)), Fraction(10), **RULES[rule])


@pytest.mark.parametrize("rule", RULES)
def test_11_the_camps_decide_and_a_proceed_holds_whatever_the_silent_say(rule):
    policy = policy_of(next(panels(rule)), {"type": "number", "within": 10})
    scale, proceeds = scale_of(VALUES, 10), 0
    for vote in panels(rule):
        decision, value = decided(vote, policy, scale), vote.value()
        assert decision.verdict == vote.verdict(), vote
        if value is None:
            continue
        proceeds += 1
        assert decision.fields == {"x": str(value)}, vote
        differing = [
            name
            for name, said in vote.said.items()
            if said == SPOILED or (not isinstance(said, str) and abs(said - value) > 10)
        ]
        assert decision.dissenters() == differing, vote
        silent = [name for name, said in vote.said.items() if said in (SILENT, FAILED)]
        for words in product((*VALUES, SPOILED, ABSTAINED), repeat=len(silent)):
            later = replace(vote, said=vote.said | dict(zip(silent, words, strict=True)))
            assert abs(int(decided(later, policy, scale).fields["x"]) - value) <= 10, later
    assert proceeds


@pytest.mark.parametrize("rule", ["majority", "threshold", "unanimous"])
def test_12_a_minority_of_liars_cannot_carry_the_value_outside_the_honest_range(rule):
    policy = policy_of(next(panels(rule)), {"type": "number", "within": 10})
    for vote in panels(rule):
        cast = sorted(said for said in vote.said.values() if not isinstance(said, str))
        if fields := decided(vote, policy, scale_of(VALUES, 10)).fields:
            liars = (len(cast) - 1) // 2  # at worst they are the lowest, or the highest
            assert cast[liars] <= int(fields["x"]) <= cast[-1 - liars], vote


@pytest.mark.parametrize("rule", [rule for rule in RULES if "min_orgs" not in RULES[rule]])
def test_within_0_every_verdict_is_rulebook_1s(rule):
    first = next(panels(rule))
    old, new = policy_of(first, "number"), policy_of(first, {"type": "number", "within": 0})
    assert (old.rulebook, new.rulebook) == (1, 2)
    for vote in panels(rule):
        outcomes = [decided(vote, policy, None) for policy in (old, new)]
        assert len({(d.verdict, d.method, d.reason, d.claim) for d in outcomes}) == 1, vote


@given(st.lists(st.integers(0, 40), min_size=1, unique=True), st.integers(0, 12))
def test_placements_in_any_order_give_just_the_pairs_that_are_near(values, within):
    scale = scale_of(values, within)
    assert scale.order == list(map(str, sorted(values)))
    for a, b in product(values, repeat=2):
        assert scale.near(str(a), str(b)) == (abs(a - b) <= within)


def test_a_placement_that_no_values_could_have_is_refused():
    def possible(first, place, stop):
        try:
            scale_of([0, 10, 20], 10).insert("new", first, place, stop)
        except Refused:
            return False
        return True

    assert [each for each in product(range(5), repeat=3) if possible(*each)] == [
        (0, 0, 0), (0, 0, 1), (0, 0, 2), (0, 1, 2), (0, 1, 3), (0, 2, 3), (1, 2, 3),
        (1, 3, 3), (2, 3, 3), (3, 3, 3),
    ]  # fmt: skip
