from datetime import UTC, datetime, timedelta
from threading import Timer

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger
from tests.harness import Clock, backend_of, equivocate, session_of
from tests.support import raises

UP, DOWN = {"state": "up"}, {"state": "down"}


def kinds(ledger, event):
    return [entry.kind for entry in ledger.history(event)]


def test_an_event_from_opening_to_verdict(database, tmp_path):
    with Ledger.init(database, keys=tmp_path / "keys") as ledger:
        ledger.enroll("a", "b", "c")
        assert ledger.open("e", ["a", "b", "c"]).needs == "needs 2 of 3"
        for name, claim in {"a": UP, "b": DOWN, "c": UP}.items():
            ledger.attest("e", claim, by=name)
    with Ledger(database, keys=tmp_path / "no-keys") as reader:
        status = reader.status("e")
        assert (status.verdict, status.claim, status.dissenters) == ("CONSENSUS_REACHED", UP, ["b"])
        assert kinds(reader, "e") == [
            "manifest",
            "manifest-receipt",
            *["recollection"] * 3,
            "reconciliation",
        ]


def test_saying_it_again_adds_nothing(ledger):
    opened, first = ledger.open("e", ["a", "b"]), ledger.attest("e", UP, by="a")
    before = ledger.checkpoint()
    again = ledger.open("e", ["B", "a"])
    assert (again.index, again.repeated, opened.repeated) == (opened.index, True, False)
    second = ledger.attest("e", UP, by="A")
    assert (second.index, second.time, second.repeated) == (first.index, first.time, True)
    with raises("event-exists"):
        ledger.open("e", ["a", "c"])
    assert ledger.checkpoint() == before


def test_a_retried_amendment_is_not_a_second_one(ledger):
    ledger.open("e", ["a", "b"])
    ledger.attest("e", UP, by="a")
    assert not ledger.attest("e", DOWN, by="a", amend=True).repeated
    assert ledger.attest("e", DOWN, by="a", amend=True).repeated
    said = ledger.status("e").witnesses[0].statements
    assert [(each.standing, each.claim) for each in said] == [("amended", UP), ("counted", DOWN)]


def test_a_proceed_falls_back_to_pending_when_a_backer_equivocates(ledger):
    ledger.open("e", ["a", "b", "c"])
    ledger.attest("e", UP, by="a")
    ledger.attest("e", UP, by="b")
    proceed = ledger.status("e").receipt
    equivocate(ledger, "e", DOWN, "b")
    status = ledger.status("e")
    assert (status.verdict, status.claim) == ("PENDING", None)
    assert (status.receipt.verdict, status.receipt.supersedes) == ("PENDING", proceed.index)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (0.00001, 1e-5, True),
        (1e20, 10**20, True),
        (5, 5.0, True),
        ("\u00e9", "e\u0301", True),
        ({"\uff5e": 1, "\U0001f600": 2}, {"\U0001f600": 2, "\uff5e": 1}, True),
        (9007199254740992, 9007199254740994, False),
        (1, True, False),
        (1, "1", False),
        (None, "", False),
        ("up", "Up", False),
    ],
)
def test_values_are_compared_by_what_they_are(ledger, first, second, same):
    ledger.open("e", ["a", "b"])
    ledger.attest("e", {"\U0001f600": first, "\uff5e": 0}, by="a")
    ledger.attest("e", {"\uff5e": 0, "\U0001f600": second}, by="b")
    assert ledger.status("e").claim == ({"\U0001f600": first, "\uff5e": 0} if same else None)
    ledger.verify()


def test_typed_fields_agree_across_spellings(ledger):
    fields = {"at": "time", "when": "datetime", "ok": "boolean"}
    ledger.add_policy(ConsensusPolicy(name="typed", fields=fields, zone="Europe/Oslo"))
    ledger.open("e", ["a", "b"], policy="typed")
    ledger.attest("e", {"at": "2:05 pm", "when": "2026-07-01 14:00", "ok": "yes"}, by="a")
    noon = datetime(2026, 7, 1, 12, tzinfo=UTC)
    ledger.attest("e", {"at": "14:05", "when": noon, "ok": True}, by="b")
    status = ledger.status("e")
    assert status.claim == {"at": "14:05:00", "when": "2026-07-01T12:00:00Z", "ok": True}
    assert status.witnesses[0].statements[0].spelled["at"] == "2:05 pm"


def test_the_log_holds_no_content_and_equal_claims_differ_between_events(ledger):
    for event in "ef":
        ledger.open(event, ["a"])
        ledger.attest(event, {"host": "db-secret"}, by="a", evidence="https://secret.example")
    assert b"secret" not in b"".join(backend_of(ledger).entries(0, len(list(ledger.log())), None))
    assert ledger.status("e").claim_digest != ledger.status("f").claim_digest


def test_a_time_is_hashed_as_it_is_stored(ledger, monkeypatch):
    Clock(monkeypatch).offset = 789  # nanoseconds
    ledger.open("e", ["a"])
    receipt = ledger.attest("e", UP, by="a")
    assert [entry.time for entry in ledger.log(start=receipt.index)] == [receipt.time] * 2
    ledger.verify()


def test_a_statement_records_a_deadline_and_no_read_does(ledger, monkeypatch, tmp_path):
    clock = Clock(monkeypatch)
    ledger.open("e", ["a", "b"], deadline=timedelta(minutes=10))
    ledger.attest("e", UP, by="a")
    clock.advance(600)
    before = ledger.checkpoint()
    ledger.verify()
    ledger.export(tmp_path / "export")
    with Ledger(tmp_path / "ledger", keys=tmp_path / "no-keys") as reader:
        assert reader.status("e").verdict == ledger.status("e").verdict == "CONSENSUS_FAILED"
    assert ledger.checkpoint() == before
    ledger.attest("e", UP, by="b")
    assert kinds(ledger, "e")[-3:] == ["deadline", "escalation", "recollection"]


def test_waiting_ends_with_the_verdict_or_the_timeout(ledger):
    ledger.open("e", ["a"])
    assert ledger.wait("e", 0.01).verdict == "PENDING"
    Timer(0.05, lambda: ledger.attest("e", UP, by="a")).start()
    assert ledger.wait("e", 60).claim == UP


def test_a_batch_that_raises_writes_nothing(ledger):
    before = ledger.checkpoint()
    with pytest.raises(ZeroDivisionError), ledger.batch() as batch:
        batch.open("e", ["a"])
        batch.attest("e", {"x": 1 / 0}, by="a")
    assert ledger.checkpoint() == before


def test_events_are_listed_in_the_order_of_opening_across_pages(ledger):
    names = [f"event-{n}" for n in reversed(range(205))]
    with ledger.batch() as batch:
        for name in names:
            batch.open(name, ["a"])
    assert [status.event for status in ledger.events()] == names


def test_a_reader_sees_only_the_events_it_takes_part_in(ledger):
    ledger.enroll("a", "admin", org="Acme", update=True)
    ledger.open("shared", ["a", "b"])
    ledger.open("ours", ["a"], orgs=["acme"])
    seen = {by: [s.event for s in ledger.events(by=by)] for by in ("a", "b", "c", "actor")}
    assert seen == {"a": ["shared", "ours"], "b": ["shared"], "c": [], "actor": ["shared"]}
    with raises("unknown-event"):
        ledger.status("ours", by="actor")
    with raises("missing-role"):
        list(ledger.log(by="a"))


def test_a_blind_witness_learns_nothing_until_it_speaks(ledger):
    ledger.add_policy(ConsensusPolicy(name="blind", blind=True))
    ledger.open("e", ["a", "b", "c"], policy="blind")
    ledger.attest("e", UP, by="a")
    ledger.attest("e", UP, by="b")
    for look in (ledger.status, ledger.history):
        with raises("blind"):
            look("e", by="c")
    assert list(ledger.events(by="c")) == []
    assert [terms.event for terms in ledger.awaiting(by="c")] == ["e"]
    ledger.abstain("e", by="c")
    assert list(ledger.awaiting(by="c")) == []
    assert ledger.status("e", by="c").claim == UP
    with raises("blind"):  # having looked, it cannot copy
        ledger.attest("e", UP, by="c", amend=True)
    with raises("blind"):
        ledger.attest("e", UP, by="a", evidence="https://example.com/answer")
    assert ledger.attest("e", UP, by="a").repeated


def test_an_empty_list_of_organisations_does_not_mean_everyone(ledger):
    with raises("no-organisations"):
        ledger.open("e", ["a"], orgs=[])


def test_a_handle_can_pin_the_ledger(ledger, tmp_path):
    with (
        Ledger.init(tmp_path / "other") as other,
        Ledger(tmp_path / "ledger", trust=other.key()) as it,
        raises("unknown-key"),
    ):
        it.checkpoint()
    with Ledger(tmp_path / "ledger", trust=ledger.key()) as it:
        assert it.checkpoint() == ledger.checkpoint()


def test_two_handles_with_one_key_cannot_equivocate_by_accident(ledger, tmp_path):
    ledger.open("e", ["a", "b"])
    with Ledger(tmp_path / "ledger") as twin:
        with raises("stale"), ledger.batch() as drafted:
            drafted.attest("e", DOWN, by="a")
            twin.attest("e", UP, by="a")
        with raises("changed-claim"):
            ledger.attest("e", DOWN, by="a")
        twin.attest("e", DOWN, by="a", amend=True)
        with raises("changed-claim"):
            ledger.attest("e", UP, by="a")
    assert ledger.status("e").witnesses[0].claim == DOWN


def test_a_handle_follows_what_others_change(ledger, tmp_path):
    ledger.open("e", ["a", "b"])
    with Ledger(tmp_path / "ledger") as other:
        other.rotate("a")
        assert not ledger.attest("e", UP, by="a").repeated
        other.enroll("new")
        assert ledger.open("f", ["new"]).witnesses == ["new"]
        other.erase("e", reason="Asked to.")
        with raises("erased"):
            ledger.attest("e", UP, by="b")


def test_a_release_is_stale_once_the_action_has_ended(ledger, monkeypatch):
    ledger.open("e", ["a"])
    ledger.attest("e", UP, by="a")
    permit = ledger.authorise(
        "e", action="go", policy="majority", allow_single=True, expect=UP, by="a"
    )
    drafted = []
    with monkeypatch.context() as patch:
        patch.setattr(session_of(ledger), "send", drafted.append)
        ledger.release("e", "go", reason="It looks dead.", by="resolver")
    ledger.finish("e", permit.authorisation, by="a")
    with raises("stale"):
        session_of(ledger).send(*drafted)
