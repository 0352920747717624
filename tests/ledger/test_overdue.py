"""A read shows what an overdue deadline means, and leaves it to a write to record it."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.ledger import EventFilter, Ledger
from cowitness.storage.event_index import EventIndex
from tests.harness import Clock, backend_of
from tests.operations.scenes import size, start
from tests.serving import Serving
from tests.support import enroll_cast, raises

DOWN, UP = {"status": "down"}, {"status": "up"}
ODD = {"status": "odd"}
FAILED = "CONSENSUS_FAILED"


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture(params=["database", "server"])
def reader(request, ledger, monkeypatch):
    """The server's timer never fires, so that any entry would be a read's."""
    if request.param == "database":
        return ledger
    monkeypatch.setattr("cowitness.ledger.serving.ServedLedger.record_deadlines", lambda _: None)
    return request.getfixturevalue("server").client()


def names(statuses):
    return [each.event for each in statuses]


def kinds(ledger, event):
    return [each.kind for each in ledger.history(event)]


def test_every_read_shows_the_halt_and_writes_nothing(ledger, clock, reader):
    ledger.open("x", ["a", "b"], deadline=60)
    before = ledger.checkpoint()
    assert reader.status("x").verdict == "PENDING"
    clock.advance(61)
    status = reader.status("x")
    assert (status.verdict, status.deadline_passed, status.receipt) == (FAILED, True, None)
    assert reader.wait("x", 3600) == status
    assert list(reader.events()) == list(reader.disputes()) == [status]
    assert list(reader.events(where=EventFilter(verdict=FAILED))) == [status]
    assert list(reader.events(where=EventFilter(verdict="PENDING"))) == []
    assert list(reader.disputes(where=EventFilter(prefix="y"))) == []
    assert [(each.silent, each.pending) for each in reader.witnesses()] == [(1, 0), (1, 0)]
    last = reader.explain("x")[-1]
    assert (last.kind, last.index, last.time) == ("overdue", None, status.deadline)
    assert FAILED in last.sentence
    assert kinds(reader, "x") == ["manifest", "manifest-receipt"]
    assert list(reader.awaiting(undecided=True, by="a")) == []
    assert ledger.checkpoint() == before

    backend_of(ledger).record_deadlines()
    recorded = reader.status("x")
    assert recorded.receipt.verdict == FAILED
    assert replace(recorded, receipt=None) == status
    assert reader.explain("x")[-1].kind == "escalation"


def test_reading_on_a_fast_clock_does_not_stop_the_ledger(ledger, clock, cli, tmp_path):
    ledger.open("x", ["a", "b"], deadline=60)
    clock.advance(365 * 86_400)
    for read in ("status x", "explain x", "events", "disputes"):
        assert FAILED in cli(f"{read} --ledger", tmp_path / "ledger", code=None).out
    clock.advance(-365 * 86_400)
    for name in "ab":
        ledger.attest("x", DOWN, by=name)
    assert ledger.status("x").verdict == "CONSENSUS_REACHED"


def test_a_client_goes_by_its_servers_clock(ledger, server, monkeypatch):
    ledger.open("x", ["a", "b"], deadline=3600)
    client = server.client()
    monkeypatch.setattr("cowitness.ledger.session.now", lambda: 2**52)
    assert client.status("x").verdict == "PENDING"


def test_a_verifiers_time_runs_out(ledger, clock, reader):
    ledger.add_policy(ConsensusPolicy(name="judged", on_dispute="verifier", verifier_timeout=3600))
    ledger.open("x", ["a", "b"], policy="judged")
    ledger.attest("x", DOWN, by="a"), ledger.attest("x", UP, by="b")
    before = size(ledger)
    assert reader.status("x").reason == "awaiting-verifier"
    clock.advance(86_400)
    status = reader.status("x")
    assert (status.verdict, status.reason) == ("DIVERGENCE_ESCALATED", "no-finding")
    assert list(reader.disputes()) == [status]
    assert reader.explain("x")[-1].sentence.startswith("The verifier's time has passed")
    assert size(ledger) == before


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_hold_recorded_and_overdue_halts_in_order(
    ledger, clock, reader, monkeypatch, newest_first
):
    monkeypatch.setattr("cowitness.ledger.session.PAGE", 2)
    monkeypatch.setattr("cowitness.ledger.local.backend._PAGE", 3)
    halted = []
    for at in range(70):  # more entries than the event index takes in at a time
        event, fate = f"e{at}", ("overdue", "overdue", "recorded", "waiting", "overdue")[at % 5]
        ledger.open(event, ["a"], deadline=86_400 if fate == "waiting" else 3600)
        if fate == "recorded":
            ledger.abstain(event, by="a")
        if fate != "waiting":
            halted.append(event)
    clock.advance(3601)
    expected = halted[::-1] if newest_first else halted
    assert names(reader.disputes(newest_first=newest_first)) == expected
    failed = reader.events(where=EventFilter(verdict=FAILED), newest_first=newest_first)
    assert names(failed) == expected
    middle = ledger.status(expected[20]).index
    assert names(reader.disputes(newest_first=newest_first, start=middle)) == expected[20:]


def test_the_pages_of_a_list_share_one_look_up_of_what_is_overdue(ledger, clock, monkeypatch):
    monkeypatch.setattr("cowitness.ledger.session.PAGE", 2)
    asked, due = [], EventIndex.due
    monkeypatch.setattr(EventIndex, "due", lambda *given: asked.append(given) or due(*given))
    early = [f"e{at}" for at in range(7)]
    for event in early:
        ledger.open(event, ["a"], deadline=3600)
    ledger.open("late", ["a"], deadline=7200)
    clock.advance(3601)
    assert (names(ledger.disputes()), len(asked)) == (early, 1)
    clock.advance(3600)
    assert (names(ledger.disputes()), len(asked)) == ([*early, "late"], 2)


def test_either_database_lists_an_overdue_event(database, tmp_path):
    with start(database, tmp_path / "keys") as ledger:
        ledger.open("x", ["a", "b"], deadline=0.05)
        before = size(ledger)
        assert ledger.wait("x", 60).verdict == FAILED
        assert names(ledger.disputes()) == ["x"]
        assert size(ledger) == before


@pytest.mark.parametrize("served", [False, True], ids=["direct", "through a server"])
def test_status_and_lists_agree_on_whether_a_deadline_has_passed(
    database, tmp_path, clock, monkeypatch, served
):
    def check(passed):
        each = [reader.status(event) for event in said]
        assert [status.deadline_passed for status in each] == [passed] * len(said)
        assert list(reader.events()) == list(reader.events(short=True)) == each
        assert list(reader.disputes()) == [status for status in each if status.verdict.halts]

    monkeypatch.setattr("cowitness.interfaces.http.service._SWEEP_SECONDS", 10**6)
    said = {
        "silent": [],
        "one": [UP],
        "agreed": [UP, UP],
        "all": [UP] * 3,
        "split": [UP, DOWN, ODD],
    }
    with ExitStack() as stack:
        ledger = reader = stack.enter_context(Ledger.init(database, keys=tmp_path / "keys"))
        enroll_cast(ledger)
        if served:
            reader = stack.enter_context(Serving(database, tmp_path / "keys")).client()
        for event, claims in said.items():
            ledger.open(event, ["a", "b", "c"], deadline=3600)
            for name, claim in zip("abc", claims, strict=False):
                ledger.attest(event, claim, by=name)
        check(False)
        clock.advance(3601)
        check(True)
        backend_of(ledger).record_deadlines()
        check(True)


def test_a_person_rules_on_an_overdue_event(ledger, clock, reader):
    ledger.open("x", ["a", "b", "c"], deadline=60)
    ledger.attest("x", DOWN, by="a")
    clock.advance(61)
    reader.resolve("x", accept="a", reason="Seen.", seen=reader.status("x").seen, by="resolver")
    assert reader.status("x").method == "human"
    assert kinds(ledger, "x")[-4:] == ["deadline", "escalation", "resolution", "reconciliation"]


def test_the_gate_writes_nothing_while_it_waits_and_then_records_its_refusal(ledger, clock, reader):
    ledger.open("x", ["a", "b"], deadline=60)
    clock.advance(61)
    before, backend, sizes = size(ledger), backend_of(reader), []

    def wait(*_):
        sizes.append(size(ledger))
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(backend, "wait", wait)
        reader.authorise("x", action="go", policy="majority", wait=3600, by="a")
    assert sizes == [before]
    with raises("halted"):
        reader.authorise("x", action="go", policy="majority", by="a")
    assert kinds(ledger, "x")[-3:] == ["deadline", "escalation", "refusal"]


def test_check_and_status_give_the_refusal_that_the_gate_will(ledger, clock, reader):
    ledger.add_policy(
        ConsensusPolicy(name="listed", actions={"go": {"when": ["status == 'down'"]}})
    )
    ledger.open("x", ["a", "b"], policy="listed", deadline=60)
    asked = {"action": "go", "policy": "listed", "by": "a"}
    with raises("pending"):
        reader.check("x", **asked)
    clock.advance(61)
    before, (listed,) = size(ledger), reader.status("x").listed_actions
    with raises("halted") as checked:
        reader.check("x", **asked)
    assert size(ledger) == before
    with raises("halted") as refused:
        reader.authorise("x", **asked)
    assert checked.value.to_json() == refused.value.to_json()
    assert reader.status("x").listed_actions == [listed]


def test_a_blind_witness_learns_nothing_from_an_overdue_deadline(ledger, clock, reader):
    ledger.add_policy(ConsensusPolicy(name="unseen", blind=True))
    ledger.open("x", ["a", "b"], policy="unseen", deadline=60)
    clock.advance(61)
    assert list(reader.disputes(by="a")) == []
    assert backend_of(reader).listed("halted", 0, 9, "a")[0].states == {}
    with raises("blind"):
        reader.status("x", by="a")


def test_the_console_counts_lists_and_shows_an_overdue_event(ledger, clock):
    ledger.open("x", ["a", "b"], deadline=60)
    clock.advance(61)
    before, console = size(ledger), ConsoleApi(ledger, "resolver")
    assert console.overview()["disputes"] == {"count": 1, "more": False}
    assert [each["event"] for each in console.events()["items"]] == ["x"]
    shown = console.event("x", compare="yes")
    assert (shown["status"]["verdict"], shown["steps"][-1]["kind"]) == (FAILED, "overdue")
    assert size(ledger) == before


def test_the_pages_of_a_list_follow_the_clock(ledger, clock, monkeypatch):
    monkeypatch.setattr("cowitness.ledger.session.PAGE", 2)
    for event in "abcdefg":
        ledger.open(event, ["a"], deadline=7200 if event == "b" else 3600)
    clock.advance(3601)
    assert names(ledger.disputes()) == list("acdefg")
    clock.advance(3600)
    assert names(ledger.disputes()) == list("abcdefg")
    clock.advance(-3600)
    assert names(ledger.disputes()) == list("acdefg")
