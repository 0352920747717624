import json
from dataclasses import astuple

import pytest

from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger import Ledger
from tests.calibration.simulation import simulate, vote

SKILLS = {"ada": 0.9, "ben": 0.7, "cyd": 0.6, "dov": 0.4}
CASES = simulate(SKILLS, 40)
FROM_FILES = "calibrate claims.csv --truth truth.csv --name fitted"


@pytest.fixture
def run(cli, tmp_path, few_folds):
    claims = [f"{c.event},{n},{said['answer']}" for c in CASES for n, said in c.claims.items()]
    truths = [f"{c.event},{c.truth['answer']}.0" for c in CASES]
    (tmp_path / "claims.csv").write_text("\n".join(["event,agent,answer", *claims]))
    (tmp_path / "truth.csv").write_text("\n".join(["event,answer", *truths]))
    (tmp_path / "base.toml").write_text(
        'name = "base"\noracles = ["key"]\n[fields]\nanswer = "number"'
    )

    def run(line):
        return astuple(cli(line, code=None))

    return run


def test_files_need_no_ledger(run, tmp_path):
    code, toml, report = run(f"{FROM_FILES} --policy base.toml --escalate 0.3 --plot plot.png")
    policy = ConsensusPolicy.from_toml(toml)
    assert (code, policy.name, policy.fields) == (0, "fitted", {"answer": "number"})
    assert f"With a margin of {policy.margin}" in report
    assert "Too little data" in report
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / ".cowitness").exists()


def test_a_ledgers_rulings_give_what_its_files_do_and_it_votes_as_foretold(run, tmp_path):
    def testify(prefix, policy, oracles):
        with ledger.batch() as batch:
            for case in CASES:
                batch.open(prefix + case.event, SKILLS, policy=policy, oracles=oracles)
                for name, claim in (case.claims | dict.fromkeys(oracles, case.truth)).items():
                    batch.attest(prefix + case.event, claim, by=name)

    with Ledger.init() as ledger:
        ledger.enroll("ada", "ben")
        ledger.enroll("cyd", "dov", group="one-model")
        ledger.enroll("key", roles=["oracle"])
        ledger.add_policy(tmp_path / "base.toml")
        testify("", "base", ["key"])

        _, toml, _ = run("calibrate --name fitted --policy base --escalate 0.3")
        _, printed, _ = run(f"{FROM_FILES} --policy base --escalate 0.3 --json")
        assert json.loads(printed)["toml"] == toml

        (tmp_path / "fitted.toml").write_text(toml)
        assert run("policy add fitted.toml")[0] == 0
        testify("again-", "fitted", [])
        decided = [s.claim for s in ledger.events() if s.event.startswith("again-")]

    policy = ConsensusPolicy.from_toml(toml)
    assert decided == [vote(policy, case) for case in CASES]
    assert decided.count(None) == pytest.approx(
        json.loads(printed)["chosen"]["escalated"]["count"], abs=4
    )


def test_an_error_out_of_reach_prints_the_report_and_no_policy(run):
    code, toml, report = run(f"{FROM_FILES} --policy base.toml --max-error 0.001")
    assert (code, toml) == (2, "")
    assert "Error against escalation" in report
    assert "error (target-unmet): The target of at most 0.1% error cannot be met" in report


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (FROM_FILES, "needs one target"),
        (f"{FROM_FILES} --escalate 0.3", "give the base policy field types"),
        (f"{FROM_FILES} --escalate 0.3 --plot plot.gif", "no format for the plot"),
        (f"{FROM_FILES} --escalate 0.3 --policy absent.toml", "Cannot read the policy"),
        (f"{FROM_FILES} --escalate 0.3 --policy base.toml --plot a/b.svg", "cannot be written"),
        ("calibrate claims.csv --name fitted --escalate 0.3", "go together"),
    ],
)
def test_bad_input_names_its_cause_and_prints_no_policy(run, line, cause):
    code, toml, message = run(line)
    assert (code, toml) == (2, "")
    assert cause in message


def test_a_fitted_policy_is_added_and_its_witnesses_are_enrolled_by_the_import(run, tmp_path):
    (tmp_path / "base.toml").write_text('name = "base"\n[fields]\nanswer = "number"')
    _, toml, _ = run(f"{FROM_FILES} --policy base.toml --escalate 0.3")
    (tmp_path / "fitted.toml").write_text(toml)
    for line in ("init", "policy add fitted.toml", "import claims.csv --policy fitted"):
        assert run(line)[0] == 0
    policy = ConsensusPolicy.from_toml(toml)
    with Ledger() as ledger:
        assert [each.claim for each in ledger.events()] == [vote(policy, case) for case in CASES]
