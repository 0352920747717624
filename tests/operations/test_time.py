"""A log that is dated after the clock, and reads that must leave the log as it is."""

from datetime import UTC, datetime, timedelta

import pytest

from cowitness.ledger import ActionRefused, Ledger
from tests.harness import Clock, backend_of, store_of
from tests.operations.scenes import agree, size, start
from tests.serving import Serving
from tests.support import eventually, raises

YEAR = 365 * 86_400
DOWN = {"status": "down"}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def either(database, keys):
    """A ledger on each kind of database, for what they do differently."""
    with start(database, keys) as made:
        yield made


def write_ahead(ledger, clock, seconds=YEAR):
    """Returns the index of an entry that was written while the clock was fast."""
    index = size(ledger)
    clock.advance(seconds)
    ledger.enroll("hasty")
    clock.advance(-seconds)
    return index


def test_on_postgres_no_clients_clock_matters(postgres, keys):
    url = postgres.new_database()
    with start(url, keys) as ledger, Ledger(url, keys=keys) as fast:
        ledger.open("x", ["a", "b"], deadline=3600)
        backend_of(fast)._clock = lambda: 2**52
        assert agree(fast, "y").time < datetime.now(UTC) + timedelta(minutes=1)
        assert fast.status("x").verdict == "PENDING"


def test_behind_the_log_nothing_is_timed_but_actions_close_and_keys_change(ledger, clock):
    ledger.open("earlier", ["a", "b"], deadline=60)
    first = ledger.attest("earlier", DOWN, by="a")
    agree(ledger, "settled")
    permit = ledger.authorise("settled", action="page", policy="majority", any_claim=True, by="a")
    index = write_ahead(ledger, clock)
    with raises("clock-behind") as caught:
        ledger.attest("earlier", DOWN, by="b")
    assert "364 days" in caught.value.message
    with raises("clock-behind"):
        ledger.open("later", ["a"], deadline=1)
    for ask in (ledger.authorise, ledger.check):
        with raises("clock-behind", ActionRefused):
            ask("settled", action="mail", policy="majority", any_claim=True, by="a")
    assert ledger.attest("earlier", DOWN, by="a").index == first.index
    clock.advance(120)
    assert [each.verdict for each in ledger.events()] == ["CONSENSUS_FAILED", "CONSENSUS_REACHED"]
    assert size(ledger) == index + 1

    ledger.finish("settled", permit.authorisation, by="a")
    ledger.rotate("a")
    ledger.erase("settled", reason="Asked to.")
    assert f"Entries {index} to {size(ledger) - 1} are dated in the f" in ledger.verify().notes[0]


def test_the_time_stands_still_for_a_small_lead_and_a_larger_one_is_waited_out(ledger, clock):
    clock.advance(4)
    first = agree(ledger, "x")
    clock.advance(-4)
    assert agree(ledger, "y").time == first.time
    write_ahead(ledger, clock, 600)
    with raises("clock-behind"):
        agree(ledger, "z")
    clock.advance(600)
    agree(ledger, "z")
    assert not ledger.verify().notes


def test_accepting_the_logs_time_makes_deadlines_work_again(either, clock, cli, database, keys):
    ledger, where = either, ("--ledger", database, "--keys", keys)
    agree(ledger, "acted")
    ledger.authorise("acted", action="page", policy="majority", any_claim=True, by="a")
    assert not cli("clock --accept --json", *where).json["accepted"]
    write_ahead(ledger, clock)
    assert "after the ledger's clock" in cli("events", *where).err
    assert cli("clock --json", *where, code=1).json["behind"]
    assert YEAR - 60 < cli("clock --accept --json", *where).json["offset_seconds"] <= YEAR

    ledger.open("x", ["a", "b"], deadline=60)
    ledger.attest("x", DOWN, by="a")
    assert ledger.status("x").verdict == "PENDING"
    clock.advance(61)
    ledger.attest("x", DOWN, by="b")
    assert ledger.status("x").verdict == "CONSENSUS_FAILED"
    with pytest.raises(ActionRefused):
        ledger.authorise("acted", action="page", policy="majority", any_claim=True, by="a")
    ledger.rebuild()
    assert "dated in the future" in ledger.verify().notes[0]

    ledger.backup("backup")
    Ledger.restore("backup", "restored", keys=keys)
    assert "set forward by" in cli("clock --ledger restored --keys", keys).out


@pytest.fixture
def restart(ledger, tmp_path):
    """Authorises and finishes an action that is limited in age and to once an hour."""
    (policy := tmp_path / "policy.toml").write_text(
        'name = "limited"\nopeners = ["admin"]\n[actions.restart]\nmax_age = "10m"\n'
        'any_claim = true\nonce_per = { label = "service", for = "1h" }'
    )
    ledger.add_policy(policy)

    def run(event, agreed=False):
        if not agreed:
            ledger.open(event, ["a", "b"], policy="limited", labels={"service": "db"})
            for name in "ab":
                ledger.attest(event, DOWN, by=name)
        with ledger.gate(event, action="restart", policy="limited", by="a"):
            pass

    return run


@pytest.mark.parametrize("way", ["wait", "successor"])
def test_accepting_cuts_no_window_short(ledger, clock, restart, way):
    restart("first")
    write_ahead(ledger, clock)
    with raises("window-open"):
        ledger.clock(accept=True)
    if way == "wait":
        clock.advance(3600)
    else:
        ledger.start_successor(reason="A clock was fast.", force=True)
    assert ledger.clock(accept=True).accepted
    if way == "successor":
        with raises("resource-busy"):
            restart("second")
        clock.advance(3600)
    restart("third")
    with raises("resource-busy"):
        restart("fourth")
    clock.advance(3600)
    with raises("too-old"):
        ledger.check("fourth", action="restart", policy="limited", by="a")
    with raises("too-old"):
        restart("fourth", agreed=True)


def test_a_backup_and_a_successor_bring_back_true_dates(ledger, clock, keys, tmp_path):
    ledger.backup(tmp_path / "backup")
    write_ahead(ledger, clock)
    Ledger.restore(tmp_path / "backup", tmp_path / "new", keys=keys)
    with Ledger(tmp_path / "new", keys=keys) as restored:
        restored.start_successor(reason="A clock was a year fast.")
        assert agree(restored, "x").time < datetime.now(UTC) + timedelta(minutes=1)


def test_a_server_says_that_its_clock_is_behind(ledger, clock, keys, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("cowitness.interfaces.http.service._SWEEP_SECONDS", 0.01)
    write_ahead(ledger, clock)
    with Serving(tmp_path / "ledger", keys) as server:
        with raises("clock-behind"):
            server.client().open("x", ["a"])
        eventually(lambda: "after the ledger's clock" in caplog.text)


def test_reading_a_settled_event_writes_nothing(ledger, clock, server):
    ledger.open("x", ["a", "b", "c"], deadline=60)
    for name in "ab":
        ledger.attest("x", DOWN, by=name)
    before = ledger.checkpoint()
    assert not ledger.status("x").deadline_passed
    clock.advance(61)
    for reader in (ledger, server.client()):
        assert reader.status("x").deadline_passed
        reader.history("x"), reader.explain("x"), reader.wait("x", 0)
        list(reader.events()), list(reader.disputes())
    assert ledger.checkpoint() == before
    ledger.attest("x", {"status": "up"}, by="c")
    assert ledger.status("x").witnesses[2].state == "late"


def test_no_read_writes_into_a_backup(ledger, clock, cli, keys, tmp_path):
    ledger.open("x", ["a", "b"], deadline=60)
    ledger.backup(tmp_path / "backup")
    before = (tmp_path / "backup/ledger.sqlite").read_bytes()
    clock.advance(61)
    for read in ("status x", "history x", "explain x", "events", "disputes", "rollbacks", "clock"):
        assert not cli(f"{read} --ledger backup --keys", keys, code=None).err.startswith("error")
    assert ledger.status("x").verdict == "CONSENSUS_FAILED"
    ledger.enroll("later")
    assert cli("rollbacks --json --ledger backup --keys", keys).json["state"] == "open"
    assert [path.read_bytes() for path in (tmp_path / "backup").iterdir()] == [before]
    assert ledger.rollbacks() == []


def test_a_read_answers_when_nothing_can_be_written(either, clock):
    ledger = either
    ledger.open("x", ["a", "b"], deadline=60)
    store = store_of(ledger)
    with store.writing() as transaction:
        transaction.run(
            "CREATE TRIGGER no_room BEFORE UPDATE ON head BEGIN SELECT RAISE(FAIL, 'full'); END"
            if store.path
            else "ALTER TABLE entries ADD CONSTRAINT no_room CHECK (idx < 0) NOT VALID"
        )
    clock.advance(61)
    status = ledger.status("x")
    assert (status.verdict, status.deadline_passed) == ("CONSENSUS_FAILED", True)
    assert [each.event for each in ledger.events()] == ["x"]
    assert list(ledger.disputes()) == [status]
    with raises("database-unavailable"):
        ledger.attest("x", DOWN, by="a")
