"""A ledger that is unreachable, edited or erased lets nothing start."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from cowitness.ledger import Ledger, Unavailable, VerificationFailed
from cowitness.ledger.claims import drafting
from cowitness.ledger.verbs import actions
from tests.audit.forging import sql
from tests.gate.scenes import ROLLBACK, agreed, halted, refused, states
from tests.postgres import free_port
from tests.support import enroll_cast, raises


@pytest.fixture
def ledger(usual_cast, tmp_path):
    """Without the closing audit, which these ledgers are meant to fail."""
    shutil.copytree(usual_cast, tmp_path, dirs_exist_ok=True)
    with Ledger(tmp_path / "ledger") as made:
        yield made


@pytest.fixture
def edit(tmp_path):
    """As the database's owner can."""

    def execute(sql, *values):
        with closing(sqlite3.connect(tmp_path / "ledger" / "ledger.sqlite")) as database, database:
            database.execute("DROP TRIGGER IF EXISTS no_update")
            assert database.execute(sql, values).rowcount

    return execute


def replacing(column):
    return f"{column} = CAST(replace(CAST({column} AS TEXT), ?, ?) AS BLOB)"


def assert_closed(ledger, tmp_path):
    """For a handle that has the event in its cache, and for a new one."""
    with Ledger(tmp_path / "ledger") as fresh:
        for handle in (ledger, fresh):
            with pytest.raises(VerificationFailed), handle.gate("e", **ROLLBACK):
                pytest.fail("the action ran")


def test_a_halt_edited_into_a_proceed(ledger, edit, tmp_path):
    halted(ledger)
    receipt = ledger.status("e").receipt.index
    sql = f"UPDATE entries SET {replacing('entry')} WHERE idx = ?"
    edit(sql, "DIVERGENCE_ESCALATED", "CONSENSUS_REACHED", receipt)
    assert_closed(ledger, tmp_path)


def test_a_receipt_hidden_so_that_the_one_it_superseded_shows(ledger, edit, tmp_path):
    agreed(ledger)
    ledger.resolve("e", void=True, reason="a drill", by="resolver")
    sql(ledger, "DELETE FROM filing WHERE idx = ?", ledger.status("e").receipt.index)
    assert_closed(ledger, tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        (f"UPDATE content SET {replacing('data')} WHERE data LIKE '%v41%'", "v41", "v66"),
        ("DELETE FROM content WHERE data LIKE '%v41%'",),
    ],
)
def test_a_claim_edited_or_removed(ledger, edit, tmp_path, change):
    agreed(ledger)
    edit(change[0].replace("WHERE data", "WHERE CAST(data AS TEXT)"), *change[1:])
    assert_closed(ledger, tmp_path)
    assert "authorisation" not in [entry.kind for entry in ledger.log()]


def test_an_outcome_is_recorded_if_its_event_is_erased_meanwhile(ledger, monkeypatch):
    agreed(ledger)
    permit, document = ledger.authorise("e", **ROLLBACK), drafting.document

    def erased_first(*given, **parts):
        monkeypatch.setattr(drafting, "document", document)
        ledger.erase("e", reason="asked to")
        return document(*given, **parts)

    monkeypatch.setattr(drafting, "document", erased_first)
    ledger.finish("e", permit.authorisation, result={"rows": 3}, by=permit.by)
    assert [(each.state, each.result) for each in ledger.actions()] == [("done", None)]


def test_an_erased_event(ledger):
    agreed(ledger)
    with ledger.gate("e", **ROLLBACK) as permit:
        permit.result = "private"
        ledger.erase("e", reason="asked to")
    refused(ledger, "erased", action="notify", arguments=1, expect={"version": "v41"}, wait=600)
    refused(ledger, "erased", action="note", by="a", scope="local")
    assert [(each.state, each.result) for each in ledger.actions()] == [("done", None)]
    ledger.verify()


def test_another_ledger_than_the_trusted_one(ledger, tmp_path):
    agreed(ledger)
    with Ledger.init(tmp_path / "other") as other:
        key = other.key()
    with raises("unknown-key"), Ledger(tmp_path / "ledger", trust=key) as wary:
        wary.authorise("e", **ROLLBACK)
    assert states(ledger) == []


def test_a_database_that_goes_away_before_or_during_the_action(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(actions, "OUTCOME_SECONDS", 0.1)
    url = postgres.new_database()
    name = url.rpartition("/")[2]

    def reachable(allowed):
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}")
        ended = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = "
        postgres.execute(f"{ended} '{name}'")

    with enroll_cast(Ledger.init(url, keys=tmp_path / "keys")) as ledger:
        agreed(ledger)
        with raises("outcome-unrecorded"), ledger.gate("e", **ROLLBACK):
            reachable(False)
        with pytest.raises(Unavailable), ledger.gate("e", **ROLLBACK | {"action": "notify"}):
            pytest.fail("the action ran")
        reachable(True)
        refused(ledger, "in-doubt")
        ledger.verify()


def test_run_does_not_start_without_a_ledger(cli, tmp_path):
    pytest.importorskip("psycopg")
    for place in ("nowhere", f"postgresql://127.0.0.1:{free_port()}/none"):
        cli(f"run e --ledger {place} --as a --policy majority --action x -- touch ran", code=125)
    assert not (tmp_path / "ran").exists()
