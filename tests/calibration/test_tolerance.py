"""Calibration under a form: what it predicts is what the ledger decides."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cowitness.consensus.policy import ConsensusPolicy
from cowitness.interfaces.cli import main
from cowitness.ledger import Ledger
from cowitness.ledger.calibration import Case, calibrate, cases_from_files, cases_from_ledger
from cowitness.ledger.calibration.tabulate import tabulate
from cowitness.ledger.importing import import_files
from tests.calibration.simulation import vote
from tests.calibration.test_table import cells
from tests.support import LONG, raises

NAMES = "abcdefg"


def random_policy(chance):
    return {
        "fields": {
            "x": {"type": "number", "within": chance.choice([1, 2, "40%"])},
            "y": {
                "type": "number",
                "within": chance.choice([0, 4]),
                "optional": chance.random() < 0.7,
            },
        },
        "min_witnesses": chance.randint(1, 3),
    }


def random_case(chance):
    panel = chance.sample(NAMES, chance.randint(2, 7))
    silent = [name for name in panel if chance.random() < 0.05]
    return Case(
        "event",
        {
            name: {f: chance.randint(-1, 6) for f in "xy" if chance.random() < 0.85} or None
            for name in panel
            if name not in silent
        },
        truth={field: chance.randint(0, 5) for field in "xy"},
        silent=silent,
    )


def is_wrong(policy, claim, truth):
    return not all(policy.form.specs[f].near(value, truth[f]) for f, value in claim.items())


@given(st.integers(0, 2**32))
@settings(max_examples=2000 if LONG else 30)
def test_the_arrays_vote_as_the_ledger_does_at_every_margin(seed):
    chance = random.Random(seed)
    form, cases = random_policy(chance), [random_case(chance) for _ in range(4)]
    weights = {name: chance.randint(0, 4) for name in NAMES}
    table = tabulate(cases, ConsensusPolicy(**form))
    share = table.agreement()
    rules = [({}, share.lead > 0.5, share.wrong)]
    rules += [({"rule": "unanimous"}, share.lead == 1, share.wrong_at(1))]
    for margin in (1, 2, 4, 7):
        rule = {"rule": "weighted", "margin": margin, "weights": weights}
        outcome = table.outcome(cells(table, ConsensusPolicy(**rule)))
        rules.append((rule, outcome.lead >= margin, outcome.wrong_at(margin)))
    for rule, proceeds, wrong in rules:
        policy = ConsensusPolicy(**form, **rule)
        for at, case in enumerate(cases):
            claim = vote(policy, case)
            assert proceeds[at] == (claim is not None)
            assert claim is None or wrong[at] == is_wrong(policy, claim, case.truth)


BASE = ConsensusPolicy(
    name="base",
    fields={"disk.used": {"type": "number", "within": 2}, "why": "note"},
    actions={"grow": {"when": ["disk.used > 90"]}},
)


@pytest.fixture
def history(tmp_path, few_folds):
    """Two gauges are a little off, and three copy a feed that is often far off."""
    chance, claims, truths = random.Random(1), ["event,agent,disk.used,why"], {}
    for number in range(41):
        true = truths[f"e{number}"] = chance.randrange(20, 80)
        feed = true + chance.choice([0, 0, 15])
        for name in "abcde":
            read = (true if name in "ab" else feed) + chance.randint(-9, 9) / 10
            claims.append(f"e{number},{name},{read:.1f},as {name} saw it")
    (tmp_path / "claims.csv").write_text("\n".join(claims))
    rows = "".join(f"{event},{true}\n" for event, true in truths.items())
    (tmp_path / "truth.csv").write_text(f"event,disk.used\n{rows}")
    return cases_from_files(tmp_path / "claims.csv", truth=tmp_path / "truth.csv", base=BASE)


def test_a_ledger_decides_as_a_policy_fitted_to_files_predicts(history, tmp_path):
    found = calibrate(history, base=BASE, name="fitted", escalate=0.05)
    with Ledger.init(tmp_path / "ledger") as ledger:
        ledger.add_policy(ConsensusPolicy.from_toml(found.policy.to_toml()))
        import_files(ledger, tmp_path / "claims.csv", policy="fitted")
        decided = [each.claim and each.claim["disk"]["used"] for each in ledger.events()]
    table = tabulate(history.cases, found.policy)
    lead = table.outcome(cells(table, found.policy)).lead
    assert [value is not None for value in decided] == list(lead >= found.policy.margin)
    truths = [case.truth["disk.used"] for case in history]
    assert max(abs(a - b) for a, b in zip(decided, truths, strict=True) if a) < 1
    assert found.report.chosen.error.count == 0 < found.report.baselines["majority"].error.count
    assert found.policy.actions == BASE.actions
    assert "truth-mismatch" not in {caveat.code for caveat in found.report.caveats}


@pytest.mark.parametrize("fields", [BASE.fields, {"disk.used": "number", "why": "text"}])
def test_a_ledgers_values_give_the_policy_that_the_files_give(history, tmp_path, capsys, fields):
    kept, where = history.cases[:40], tmp_path / "ledger"
    with Ledger.init(where) as ledger:
        ledger.enroll(*"abcde")
        ledger.enroll("probe", roles=["oracle"])
        ledger.add_policy(ConsensusPolicy(name="then", oracles=["probe"], fields=fields))
        ledger.add_policy(BASE)
        with ledger.batch() as batch:
            for case in history.cases[:41]:
                batch.open(case.event, case.claims, policy="then", oracles=["probe"])
                for name, claim in (*case.claims.items(), ("probe", case.truth)):
                    batch.attest(case.event, claim, by=name)
        ledger.erase("e40", reason="Asked to.")
        ledger.open("other", ["a", "b"])
        ledger.attest("other", {"colour": "red"}, by="a")
        ledger.abstain("other", by="b")
        erased, unfit = cases_from_ledger(ledger, base=BASE).notes
        assert ("erased" in erased, "does not fit" in unfit) == (True, True)
    line = f"calibrate --ledger {where} --policy base --name fitted --escalate 0.1"
    assert main(line.split()) == 0
    expected = calibrate(kept, base=BASE, name="fitted", escalate=0.1).policy
    assert ConsensusPolicy.from_toml(capsys.readouterr().out) == expected


@pytest.mark.parametrize("claim", [{"disk": {"used": "7"}}, {"colour": "red"}])
def test_a_case_that_does_not_fit_the_form_is_refused(claim):
    with raises("bad-case"):
        calibrate([Case("e", {"a": claim})], base=BASE, name="fitted", escalate=0)
