from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration import Case, calibrate, cases_from_files
from cowitness.ledger.importing.options import ImportOptions
from tests.calibration.simulation import simulate


def test_claims_and_truths_are_read_as_an_import_would(tmp_path):
    claims, truth = tmp_path / "claims.csv", tmp_path / "truth.csv"
    claims.write_text(
        "flight,agent,at,gate\n"
        "1,ada,3:04 PM,A\n1,ben,ask us,B\n1,cyd,,\n"
        "2,ada,09:00,C\n"
        "3,ada,10:00,D\n"
    )
    truth.write_text("Flight;At;GATE\n1;15:04;A\n2;;C\n4;late;E\n")
    history = cases_from_files(
        claims,
        truth=truth,
        base=ConsensusPolicy(fields={"at": "time"}),
        options=ImportOptions(event_column="flight", skip_unreadable=True),
    )
    first = {"at": "15:04:00", "gate": "A"}
    assert history.cases == [
        Case("1", {"ada": first, "ben": None, "cyd": None}, first),
        Case("2", {"ada": {"at": "09:00:00", "gate": "C"}}, {"gate": "C"}),
        Case("3", {"ada": {"at": "10:00:00", "gate": "D"}}),
    ]
    assert history.notes == [
        "Unreadable cells taken as abstentions: 1.",
        "Unreadable cells of the truth file taken as unknown: 1.",
        "Truths left unused because their events have no claims: 1.",
    ]


def test_fields_that_cannot_be_judged_are_named(few_folds):
    cases = [
        Case(
            case.event,
            {name: claim | {"remark": "", "code": 1} for name, claim in case.claims.items()},
            case.truth | {"source": "", "code": "1"},
        )
        for case in simulate({"ada": 0.9, "ben": 0.8}, 30)
    ]
    base = ConsensusPolicy(compare="fields")
    report = calibrate(cases, base=base, name="fitted", escalate=0).report
    found = {caveat.code: caveat.message.rpartition(": ")[2] for caveat in report.caveats}
    assert found["unjudged-fields"] == "'remark'."
    assert found["unclaimed-fields"] == "'source'."
    assert found["truth-mismatch"] == "'code'."


def test_a_member_of_the_panel_without_a_row_keeps_its_seat(tmp_path):
    (tmp_path / "claims.csv").write_text("event,agent,n\ne,ADA,1\ne,ben,\n")
    (tmp_path / "truth.csv").write_text("event,n\ne,1\n")
    base = ConsensusPolicy(name="base", panel=["ada", "ben", "cyd"])
    (case,) = cases_from_files(tmp_path / "claims.csv", truth=tmp_path / "truth.csv", base=base)
    assert (case.claims, case.silent) == ({"ADA": {"n": "1"}, "ben": None}, ("cyd",))
