"""Policies are judged by the ledger's own vote, on events that they were not fitted to."""

import json
import pickle
import random
import sys
from dataclasses import replace

import pytest

from cowitness.common.errors import InvalidInput
from cowitness.consensus.format import limits
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.ledger.calibration import Case, TargetUnmet, calibrate, describe, write_plot
from cowitness.ledger.calibration.report import as_rate
from cowitness.signing.canonical import canonical
from tests.calibration.simulation import score, simulate

SKILLS = {"ada": 0.9, "ben": 0.8, "cyd": 0.7, "dov": 0.55, "eve": 0.25}


def caveats(report):
    return {caveat.code: caveat.message for caveat in report.caveats}


@pytest.fixture(scope="module")
def past():
    return simulate(SKILLS, 500, copiers=5)


@pytest.fixture(scope="module")
def future():
    return simulate(SKILLS, 1000, copiers=5, seed=1)


@pytest.fixture(scope="module")
def result(past):
    return calibrate(past, name="fitted", escalate=0.2)


def test_the_report_foretells_new_events_and_beats_a_majority(result, future):
    escalated, error = score(result.policy, future)
    chosen = result.report.chosen
    assert escalated == pytest.approx(0.2, abs=0.04)
    assert chosen.error.low <= error <= chosen.error.high
    assert error < score(BUILT_IN["majority"], future)[1] / 5
    assert not result.report.caveats


def test_weights_follow_skill_and_copiers_share_one(result):
    weight = result.policy.weight
    assert weight("ada") > weight("cyd") > weight("eve")
    assert sum(weight(f"copier-{copy}") for copy in range(5)) < weight("ada")


def test_the_report_gives_records_and_names_the_copiers_alone(result, past):
    (bloc,) = result.report.blocs
    assert bloc.witnesses == tuple(f"copier-{copy}" for copy in range(5))
    assert (bloc.together.value, bloc.alike.value) == (1, 1)
    for record in result.report.witnesses:
        right = sum(case.claims[record.name] == case.truth for case in past)
        assert (record.right.count, record.right.total) == (right, 500)
    majority = result.report.baselines["majority"]
    counted = score(BUILT_IN["majority"], past)
    assert (majority.escalated.value, majority.error.value) == pytest.approx(counted)


def test_order_changes_nothing(past, few_folds):
    def fitted(step):
        cases = [
            replace(case, claims=dict([*case.claims.items()][::step]))
            for case in past[:100][::step]
        ]
        return calibrate(cases, name="fitted", escalate=0.2)

    assert fitted(1) == fitted(-1)


def test_a_maximum_error_holds_on_new_events_without_escalating_most(past, future):
    found = calibrate(past, name="fitted", max_error=0.06)
    escalated, error = score(found.policy, future)
    assert found.report.chosen.error.high <= 0.06
    assert error <= 0.06
    assert escalated < 0.25


def test_the_estimate_is_not_flattered_by_fitting_noise():
    guessers = {f"guesser-{n}": 0.5 for n in range(150)}
    past = simulate(guessers, 200, panel=9, answers=2)
    found = calibrate(past, name="fitted", escalate=0.3)
    assert score(found.policy, past)[1] < 0.3
    assert found.report.chosen.error.high > 0.5
    assert "short-records" in caveats(found.report)
    assert not found.report.blocs


def test_fields_get_their_own_weights_and_the_base_keeps_its_settings(few_folds):
    def cases(seed):
        xs = simulate({"ada": 0.95, "ben": 0.4, "cyd": 0.6}, 200, fields="x", seed=seed)
        ys = simulate({"ada": 0.4, "ben": 0.95, "cyd": 0.6}, 200, fields="y", seed=seed + 1)
        return [
            Case(x.event, {n: x.claims[n] | y.claims[n] for n in x.claims}, x.truth | y.truth)
            for x, y in zip(xs, ys, strict=True)
        ]

    base = ConsensusPolicy(
        consensus_threshold=0.9, compare="fields", fields={"x": "number"}, resolvers=["rae"]
    )
    policy = calibrate(cases(0), base=base, name="fitted", escalate=0.3).policy
    assert policy.weight("ada", "x") > 2 * policy.weight("ada", "y")
    assert policy.weight("ben", "y") > 2 * policy.weight("ben", "x")
    assert score(policy, cases(2))[1] < 0.1
    assert (policy.name, policy.fields, policy.resolvers) == ("fitted", base.fields, ("rae",))
    assert ConsensusPolicy.from_toml(policy.to_toml()) == policy


def test_silence_counts_as_in_the_ledger(past, future, few_folds):
    def troubled(cases):
        chance = random.Random(0)
        for case in cases:
            silent = ["dov"] if chance.random() < 0.3 else []
            claims = {name: claim for name, claim in case.claims.items() if name not in silent}
            yield Case(case.event, claims, case.truth, silent)

    policy = calibrate(troubled(past[:300]), name="fitted", escalate=0.4).policy
    escalated, error = score(policy, list(troubled(future)))
    assert escalated == pytest.approx(0.4, abs=0.06)
    assert error < 0.08


def test_events_without_a_truth_tell_the_rate_of_escalation(past, few_folds):
    unanimous = [
        Case(f"easy-{n}", {name: {"answer": 0} for name in past[0].claims}) for n in range(200)
    ]
    lone = Case("lone", {"ada": {"answer": 0}}, {"answer": 0})
    cases = [*past[:100], *unanimous, lone]
    found = calibrate(cases, name="fitted", escalate=0.2)
    assert (found.report.events, found.report.judged) == (300, 100)
    assert score(found.policy, cases[:-1])[0] == pytest.approx(0.2, abs=0.03)
    assert caveats(found.report).keys() == {"skewed-truths", "little-data", "single-witness"}


def test_ties_that_skip_the_target_are_reported(few_folds):
    cases = simulate({"ada": 0.97, "ben": 0.97}, 200)
    found = calibrate(cases, name="fitted", escalate=0.3)
    assert "30% escalation cannot be met" in caveats(found.report)["target-missed"]
    assert score(found.policy, cases)[0] == pytest.approx(
        found.report.chosen.escalated.value, abs=0.02
    )


@pytest.mark.parametrize(
    ("skill", "events", "cause"), [(0.6, 200, "by these witnesses"), (1, 40, "with so little data")]
)
def test_an_error_out_of_reach_gives_no_policy(few_folds, skill, events, cause):
    cases = simulate(dict.fromkeys("ab", skill), events, answers=2)
    with pytest.raises(TargetUnmet, match=f"5% error cannot be met {cause}") as raised:
        calibrate(cases, name="fitted", max_error=0.05)
    report = pickle.loads(pickle.dumps(raised.value)).report
    assert report.chosen is None
    assert "unanimous" in describe(report)


def test_a_quorum_that_no_event_has_gives_no_policy(past, few_folds):
    with pytest.raises(TargetUnmet, match="no margin lets an event proceed"):
        calibrate(past[:40], base=ConsensusPolicy(min_witnesses=11), name="fitted", escalate=0.3)


def test_a_crowd_is_cut_to_fit_one_entry(few_folds):
    crowd = {f"{n:090}": 0.3 + n % 4 / 10 for n in range(1000)}
    found = calibrate(simulate(crowd, 200, panel=10), name="fitted", escalate=0.3)
    size = len(canonical(found.policy.model_dump(mode="json")))
    assert 0.9 * limits.PAYLOAD_BYTES < size < limits.PAYLOAD_BYTES - 500
    assert "weights-left-out" in caveats(found.report)


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({}, "bad-target"),
        ({"escalate": 0.3, "max_error": 0.1}, "bad-target"),
        ({"escalate": 30}, "bad-target"),
        ({"escalate": float("nan")}, "bad-target"),
        ({"max_error": 0}, "bad-target"),
        ({"escalate": 0.3, "name": "Majority"}, "bad-policy"),
        ({"escalate": 0.3, "name": ""}, "bad-policy"),
        ({"escalate": 0.3, "base": BUILT_IN["oracle"]}, "bad-policy"),
    ],
)
def test_a_bad_request_is_refused(past, request_, code):
    with pytest.raises(InvalidInput) as raised:
        calibrate(past, **{"name": "fitted"} | request_)
    assert raised.value.code == code


class LaterPolicy(ConsensusPolicy):
    veto: bool = False


@pytest.mark.parametrize(
    "setting",
    [{"groups_count_once": True}, {"min_orgs": 2}, {"require_oracle": True}, {"veto": True}],
)
def test_a_setting_that_is_not_modelled_is_refused_by_name(past, setting):
    with pytest.raises(InvalidInput, match=f"sets `{min(setting)}`") as raised:
        calibrate(past, base=LaterPolicy(**setting), name="fitted", escalate=0.3)
    assert raised.value.code == "bad-policy"


def test_unusable_cases_are_refused(past):
    misspelt = [replace(case, truth={"answer": "none"}) for case in past]
    for cases, code in (
        ([], "too-little-data"),
        (past[:29], "too-little-data"),
        ([replace(case, truth=None) for case in past], "too-little-data"),
        (misspelt, "truth-mismatch"),
        (past + past[:1], "bad-case"),
    ):
        with pytest.raises(InvalidInput) as raised:
            calibrate(cases, name="fitted", escalate=0.3)
        assert raised.value.code == code


def test_a_missing_extra_is_named(past, result, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InvalidInput, match=r"\[calibrate\]"):
        calibrate(past, name="fitted", escalate=0.3)
    with pytest.raises(InvalidInput, match=r"\[calibrate\]"):
        write_plot(result.report, "plot.png")


def test_intervals_are_clopper_pearson():
    assert as_rate(0, 30).high == pytest.approx(1 - 0.025 ** (1 / 30))
    assert as_rate(30, 30).low == pytest.approx(0.025 ** (1 / 30))
    assert str(as_rate(5, 10)) == "50.0% (18.7 to 81.3)"
    assert str(as_rate(0, 0)) == "unknown"


def test_names_stay_text_in_the_report_and_the_plot(result, tmp_path):
    first, *rest = result.report.witnesses
    report = replace(
        result.report, witnesses=[replace(first, name="$\\bad{$ <b>\x1b[2J 証"), *rest]
    )
    assert "\x1b" not in describe(report)
    assert json.loads(json.dumps(report.to_json()))["chosen"]["margin"] == result.policy.margin
    write_plot(report, tmp_path / "plot.svg")
    picture = (tmp_path / "plot.svg").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in picture
    assert f"margin {result.policy.margin}, chosen" in picture
