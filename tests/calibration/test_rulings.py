from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger
from cowitness.ledger.calibration import calibrate, cases_from_ledger
from tests.harness import Clock
from tests.support import raises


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
    assert attested.silent == ["cyd"]
    assert ruled.truth == ruled.claims["ada"] != ruled.claims["ben"]
    assert (ruled.claims["cyd"], ruled.silent) == (None, [])
    assert (voted.event, voted.truth) == ("voted", None)
    assert history.notes[0].endswith("witnesses: 2.")
    assert "2 under 'human', 1 under 'majority'" in history.notes[1]


def test_a_failure_keeps_its_seat_and_only_the_last_round_counts(ledger):
    ledger.open("e", ["a", "b", "c"], oracles=["oracle"])
    for name in ("a", "b", "c", "oracle"):
        ledger.attest("e", {"n": 1}, by=name)
    ledger.reopen("e", reason="Old.", by="resolver")
    assert list(cases_from_ledger(ledger)) == []
    ledger.attest("e", {"n": 2}, by="a")
    ledger.abstain("e", by="b")
    ledger.witness("e", lambda question: 1 / 0, by="c")
    ledger.consult("e", lambda question: 1 / 0, by="oracle")
    base = ConsensusPolicy(name="typed", fields={"n": {"type": "number"}})
    (case,) = cases_from_ledger(ledger, base=base)
    assert (case.claims, case.silent, case.truth) == ({"a": {"n": 2}, "b": None}, ["c"], None)


def test_an_overdue_event_counts_with_its_silent_seat(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    ledger.open("e", ["a", "b"], deadline=3600)
    assert list(cases_from_ledger(ledger)) == []
    clock.advance(3601)
    assert [case.silent for case in cases_from_ledger(ledger)] == [["a", "b"]]


def test_fields_with_from_are_not_modelled(ledger):
    fields = {"up": {"type": "boolean"}, "release": {"type": "text", "from": ["a"]}}
    base = ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "b"], fields=fields))
    ledger.open("e", policy="p")
    ledger.attest("e", {"up": True, "release": "v1"}, by="a")
    ledger.attest("e", {"up": True}, by="b")
    history = cases_from_ledger(ledger)
    assert (list(history), "`from`: 1." in history.notes[0]) == ([], True)
    with raises("bad-policy") as caught:
        calibrate(history, name="fitted", base=base, escalate=0.3)
    assert "'release'" in caught.value.message
