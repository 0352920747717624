from cowitness.ledger import Ledger
from cowitness.ledger.calibration import cases_from_ledger


def test_only_oracles_and_people_give_truths(tmp_path):
    up, down = {"state": "up"}, {"state": "down"}
    with Ledger.init(tmp_path / "ledger") as ledger:
        ledger.enroll("ada", "ben", group="one-model")
        ledger.enroll("cyd")
        ledger.enroll("probe", roles=["oracle"])
        ledger.enroll("rae", roles=["resolver"], human=True)
        for event in ("attested", "ruled", "voted", "void", "waiting"):
            policy = "majority" if event == "voted" else "human"
            ledger.open(event, ["ada", "ben", "cyd"], policy=policy, oracles=["probe"])
            ledger.attest(event, up, by="ada")
        for event in ("attested", "ruled", "void"):
            ledger.attest(event, down, by="ben")
        ledger.attest("voted", up, by="ben")
        ledger.attest("attested", down, by="probe")
        ledger.abstain("ruled", by="cyd")
        ledger.resolve("ruled", accept="ada", reason="Seen it.", by="rae")
        ledger.resolve("void", void=True, reason="A drill.", by="rae")
        ledger.erase("ruled", reason="Asked to.")

        history = cases_from_ledger(ledger)
        assert [case.event for case in cases_from_ledger(ledger, under=["Majority"])] == ["voted"]

    attested, ruled, voted = history
    assert attested.truth == attested.claims["ben"] != attested.claims["ada"]
    assert (attested.silent, attested.groups) == (["cyd"], [["ada", "ben"]])
    assert ruled.truth == ruled.claims["ada"] != ruled.claims["ben"]
    assert (ruled.claims["cyd"], ruled.silent) == (None, [])
    assert (voted.event, voted.truth) == ("voted", None)
    assert history.notes[0].endswith("witnesses: 2.")
    assert "2 under 'human', 1 under 'majority'" in history.notes[1]
