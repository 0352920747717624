from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration import Case, cases_from_files
from cowitness.ledger.importing.options import ImportOptions


def test_claims_and_truths_are_read_as_an_import_would(tmp_path):
    claims, truth = tmp_path / "claims.csv", tmp_path / "truth.csv"
    claims.write_text(
        "flight,agent,at,gate\n"
        "1,ada,3:04 PM,A\n1,ben,ask us,B\n1,cyd,,\n"
        "2,ada,09:00,C\n"
        "3,ada,10:00,D\n"
    )
    truth.write_text("Flight;At;GATE\n1;15:04;A\n2;;C\n4;11:00;E\n")
    history = cases_from_files(
        claims,
        truth=truth,
        base=ConsensusPolicy(fields={"at": "time"}),
        options=ImportOptions(event_column="flight", skip_unreadable=True),
    )
    first = {"at": "15:04:00", "gate": "A"}
    assert history.cases == [
        Case("1", {"ada": first, "ben": {"gate": "B"}, "cyd": None}, first),
        Case("2", {"ada": {"at": "09:00:00", "gate": "C"}}, {"gate": "C"}),
        Case("3", {"ada": {"at": "10:00:00", "gate": "D"}}),
    ]
    assert history.notes == [
        "Unreadable cells taken as abstentions: 1.",
        "Truths left unused because their events have no claims: 1.",
    ]
