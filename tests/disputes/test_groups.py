"""Witnesses that share a model or a feed."""

import pytest

from cowitness.consensus import ConsensusPolicy
from tests.disputes.scenes import ORDERED, RECEIVED, losers, standing
from tests.gate.scenes import stage


@pytest.fixture(autouse=True)
def clones(ledger):
    ledger.enroll("a", "b", "c", group="one-model", update=True)
    ledger.add_policy(ConsensusPolicy(name="diverse", groups_count_once=True))


def test_three_copies_cast_one_vote_only_where_the_policy_says_so(ledger):
    claims = [ORDERED] * 3 + [RECEIVED] * 2
    stage(ledger, *claims, witnesses="abcde", policy="diverse")
    stage(ledger, *claims, witnesses="abcde", event="plain")
    assert (standing(ledger)[2], standing(ledger, "plain")[2]) == (RECEIVED, ORDERED)
    assert losers(ledger) == dict.fromkeys("abc", "outvoted 2 to 1")
    assert "a, b and c share one vote" in ledger.explain("e")[1].sentence


def test_a_group_that_differs_casts_none_and_stays_in_the_denominator(ledger):
    split = [RECEIVED, RECEIVED, ORDERED]
    stage(ledger, *split, RECEIVED, witnesses="abcd", policy="diverse")
    assert standing(ledger)[0] == "DIVERGENCE_ESCALATED"
    stage(ledger, *split, RECEIVED, RECEIVED, witnesses="abcde", policy="diverse", event="f")
    assert standing(ledger, "f")[2] == RECEIVED
    assert losers(ledger, "f") == {"c": "its group (a, b and c) differed, and so cast no vote"}


def test_one_group_alone_is_no_consensus_even_if_it_is_dissolved_later(ledger):
    stage(ledger, ORDERED, policy="diverse")
    ledger.enroll("a", "b", "c", group="", update=True)
    for name in "bc":
        ledger.attest("e", ORDERED, by=name)
    assert standing(ledger) == ("CONSENSUS_FAILED", "too-few", None)
