"""SQLite's write-ahead log, and syncing files."""

import fcntl
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import event

from tests.harness import store_of
from tests.operations.scenes import agree, start


@pytest.fixture(autouse=True)
def wal_measured_at_every_write(monkeypatch):
    """Otherwise its size depends on how many commits this machine makes between two looks."""
    monkeypatch.setattr("cowitness.storage.store._WAL_LOOK_SECONDS", 0)


def test_the_wal_is_checkpointed_only_while_no_one_can_commit(tmp_path, monkeypatch):
    limit, database, checkpoints = 2**18, tmp_path / "ledger/ledger.sqlite", []
    monkeypatch.setattr("cowitness.storage.store.WAL_BYTES", limit)

    def try_to_write(connection, cursor, statement, *_):
        if "wal_checkpoint" in statement:
            other = sqlite3.connect(database, timeout=0)
            with closing(other), pytest.raises(sqlite3.OperationalError, match="locked"):
                other.execute("BEGIN IMMEDIATE")
            checkpoints.append(statement)

    with start(tmp_path / "ledger", tmp_path / "keys") as ledger:
        store = store_of(ledger)
        with store.reading() as transaction:
            assert transaction.run("PRAGMA wal_autocheckpoint") == [(0,)]
        event.listen(store._engine, "before_cursor_execute", try_to_write)
        for n in range(20):
            agree(ledger, f"e{n}")
        assert checkpoints
        assert Path(f"{database}-wal").stat().st_size < 2 * limit
        ledger.verify()


def test_a_wal_that_a_long_reader_let_grow_shrinks_again(ledger, tmp_path):
    wal = tmp_path / "ledger/ledger.sqlite-wal"
    with store_of(ledger).reading(snapshot=True) as reader:
        reader.head()
        with store_of(ledger).writing() as transaction:
            transaction.run("INSERT INTO cosigned VALUES (1, zeroblob(6000000))")
        agree(ledger, "x")
        assert wal.stat().st_size > 6_000_000
    agree(ledger, "y")
    assert wal.stat().st_size <= 4 * 2**20


def test_a_backup_asks_the_drive_to_flush_where_fsync_does_not(ledger, tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda file, _: flushed.append(Path(f"/proc/self/fd/{file}").resolve().name)
    )
    ledger.backup(tmp_path / "backup")
    assert flushed == ["ledger.sqlite", "backup", tmp_path.name]
