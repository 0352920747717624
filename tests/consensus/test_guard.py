"""The guard without a ledger, and the traps that an obvious guard falls into."""

from dataclasses import replace
from itertools import permutations

import pytest

from cowitness.consensus import (
    ConsensusPolicy,
    ConsensusVerdict,
    DivergentMemoryGuard,
    SharedEvent,
)
from cowitness.signing import PrivateKey
from tests.support import raises

KEYS = {name: PrivateKey.generate() for name in [*"abcdo", *map(str, range(51))]}
MAJORITY = ConsensusPolicy()
UP, DOWN = {"state": "up"}, {"state": "down"}

evaluate = DivergentMemoryGuard().evaluate_event


def event_of(panel, oracle=None, **more):
    oracles = {oracle: KEYS[oracle].public} if oracle else {}
    keys = {name: KEYS[name].public for name in panel}
    return SharedEvent(**{"event_id": "e", "panel": keys, "oracles": oracles} | more)


def said(event, *pairs):
    return event.including(*(event.sign(name, claim, KEYS[name]) for name, claim in pairs))


def test_a_majority_proceeds_and_keeps_the_dissenter():
    event = said(event_of("abc"), ("a", UP), ("b", DOWN), ("c", UP))
    result = evaluate(event, MAJORITY)
    assert (result.verdict, result.method) == (ConsensusVerdict.CONSENSUS_REACHED, "majority")
    assert result.reconciled_event_hash == event.hash(UP) == event.witnesses[0].event_hash
    assert result.dissenters == ("b",)
    assert result.directive.startswith("PROCEED: ")


@pytest.mark.parametrize("compare", ["whole", "fields"])
def test_no_witnesses_is_never_a_proceed(compare):
    policy = ConsensusPolicy(rule="unanimous", min_witnesses=1, compare=compare)
    result = evaluate(event_of(""), policy)
    assert result.verdict is ConsensusVerdict.CONSENSUS_FAILED
    assert result.directive.startswith("HALT: ")


def test_one_agent_listed_twice_has_one_vote():
    result = evaluate(said(event_of("abc"), ("a", UP), ("a", UP)), MAJORITY)
    assert (result.verdict, result.dissenters) == (ConsensusVerdict.PENDING, ())


def test_one_name_in_two_spellings_is_refused():
    with raises("listed-twice"):
        evaluate(
            SharedEvent(event_id="e", panel={"a": KEYS["a"].public, "A": KEYS["b"].public}),
            MAJORITY,
        )


def test_one_key_under_two_names_is_refused():
    with raises("key-taken"):
        evaluate(SharedEvent(event_id="e", panel=dict.fromkeys("ab", KEYS["a"].public)), MAJORITY)


@pytest.mark.parametrize("other", [{"event_id": "f"}, {"origin": "elsewhere"}, {"salt": b"1"}])
def test_a_signature_from_another_event_or_ledger_is_refused(other):
    foreign = event_of("ab", **other).sign("a", UP, KEYS["a"])
    with raises("wrong-manifest"):
        evaluate(event_of("ab").including(foreign), MAJORITY)


def test_unverified_testimony_has_no_way_in():
    event = event_of("ab")
    honest = event.sign("a", UP, KEYS["a"])
    for forged in (
        event.sign("a", UP, KEYS["b"]),
        replace(honest, signature=bytes(64)),
        replace(honest, event_hash=event.hash(DOWN)),
        replace(honest, agent_id="b"),
    ):
        with raises("bad-signature"):
            evaluate(event.including(forged), MAJORITY)


def test_an_oracle_that_nobody_named_is_refused():
    event = event_of("ab")
    for name in "oa":
        with raises("not-an-oracle"):
            evaluate(replace(event, oracle_attestation=event.sign(name, UP, KEYS[name])), MAJORITY)


def test_an_oracle_overrules_a_single_witness():
    event = said(event_of("a", oracle="o"), ("a", UP))
    assert evaluate(event, MAJORITY).verdict is ConsensusVerdict.SINGLE_WITNESS
    result = evaluate(replace(event, oracle_attestation=event.sign("o", DOWN, KEYS["o"])), MAJORITY)
    assert (result.method, result.reconciled_event_hash) == ("oracle", event.hash(DOWN))
    assert result.dissenters == ("a",)


def test_a_tie_escalates_in_every_order():
    pairs = [("a", UP), ("b", UP), ("c", DOWN), ("d", DOWN)]
    (result,) = {
        evaluate(said(event_of("abcd"), *order), MAJORITY) for order in permutations(pairs)
    }
    assert result.verdict is ConsensusVerdict.DIVERGENCE_ESCALATED
    assert result.dissenters == tuple("abcd")


@pytest.mark.parametrize(("backers", "proceeds"), [(25, False), (26, True)])
def test_26_of_51_is_a_majority(backers, proceeds):
    event = event_of([str(n) for n in range(51)])
    event = said(event, *((str(n), UP if n < backers else {"state": n}) for n in range(51)))
    assert evaluate(event, MAJORITY).verdict.proceeds is proceeds


def test_the_first_to_speak_is_not_a_single_witness():
    event = said(event_of("ab"), ("a", UP))
    assert evaluate(event, MAJORITY).directive.startswith("WAIT: ")
    late = evaluate(replace(event, deadline_passed=True), MAJORITY)
    assert late.verdict is ConsensusVerdict.CONSENSUS_FAILED


def test_the_digest_binds_inputs_policy_and_outcome():
    split = said(event_of("abc"), ("a", UP), ("b", UP), ("c", DOWN))
    results = [
        evaluate(split, MAJORITY),
        evaluate(split, ConsensusPolicy(consensus_threshold=1)),
        evaluate(split, ConsensusPolicy(consensus_threshold=0.6)),
        evaluate(said(event_of("abc"), ("a", DOWN), ("b", DOWN), ("c", UP)), MAJORITY),
        evaluate(said(event_of("abc"), ("a", UP), ("b", UP)), MAJORITY),
    ]
    assert [result.verdict.proceeds for result in results] == [True, False, True, True, True]
    assert len({result.manifest_digest for result in results}) == len(results)


def test_a_proceed_falls_when_a_backer_equivocates():
    event = said(event_of("abc"), ("a", UP), ("b", UP), ("c", DOWN))
    result = evaluate(said(event, ("a", DOWN)), MAJORITY)
    assert result.verdict is ConsensusVerdict.DIVERGENCE_ESCALATED
    assert "a" in result.dissenters


def test_evidence_is_required_where_the_policy_says():
    event, policy = event_of("a"), ConsensusPolicy(require_evidence=True)
    with raises("evidence-required"):
        evaluate(said(event, ("a", UP)), policy)
    cited = event.sign("a", UP, KEYS["a"], evidence=["https://example.com/log"])
    assert evaluate(event.including(cited), policy).verdict.proceeds
