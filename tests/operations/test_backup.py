import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cowitness.ledger import Ledger
from tests import every_record
from tests.operations.scenes import agree, copy_keys, files_holding, size, start
from tests.support import raises

SECRET = "the-patient-is-jane-roe"


def state(ledger):
    return ledger.checkpoint(), [status.to_json() for status in ledger.events()]


def test_a_backup_restores_to_the_same_ledger(tmp_path, monkeypatch):
    keys = tmp_path / "keys"
    monkeypatch.setattr("cowitness.ledger.audit.recovery._PAGE", 7)
    with every_record.build(tmp_path / "ledger", keys) as ledger:
        made, before = ledger.backup(tmp_path / "backup"), state(ledger)
    assert made.checkpoint == before[0]
    assert [path.name for path in (tmp_path / "backup").iterdir()] == ["ledger.sqlite"]
    assert (tmp_path / "backup/ledger.sqlite").stat().st_mode & 0o077 == 0
    with Ledger(tmp_path / "backup") as copy:
        copy.verify()

    done = Ledger.restore(tmp_path / "backup", tmp_path / "new", keys=keys)
    assert (done.size, done.added, done.rollback) == (made.size, made.size, None)
    with Ledger(tmp_path / "new", keys=keys) as restored:
        assert state(restored) == before
        restored.enroll("f")
        restored.verify(since=made.checkpoint)


def test_a_tail_is_appended_and_its_erasures_are_carried_out(database, tmp_path, ledger):
    keys = tmp_path / "ledger-keys"
    agree(ledger, "private", SECRET)
    ledger.open("unfinished", ["a", "b"])
    old = ledger.backup(tmp_path / "old")
    ledger.attest("unfinished", {"status": "up"}, by="a")
    ledger.erase("private", reason="Asked to.")
    new = ledger.backup(tmp_path / "new")
    assert not files_holding(tmp_path / "new", SECRET)
    target = database if "://" in database else tmp_path / "target"

    assert "Rollback" in Ledger.restore(tmp_path / "old", target, keys=keys).rollback
    with Ledger(target, keys=keys) as restored:
        assert restored.status("private").claim == {"status": SECRET}
        done = Ledger.restore(tmp_path / "new", target, keys=keys)
        assert (done.added, done.rollback) == (new.size - old.size, None)
        assert Ledger.restore(tmp_path / "old", target, keys=keys).added == 0
        assert not files_holding(tmp_path / "target", SECRET)
        assert state(restored) == state(ledger)
        restored.attest("unfinished", {"status": "up"}, by="b")
        restored.verify()


def test_a_backup_taken_among_writes_is_whole(database, tmp_path):
    stop = threading.Event()
    with start(database, tmp_path / "keys") as ledger, ThreadPoolExecutor() as pool:

        def write():
            while not stop.is_set():
                agree(ledger, f"e{size(ledger)}")

        writing = pool.submit(write)
        try:
            made = [ledger.backup(tmp_path / f"backup{n}") for n in range(2)]
        finally:
            stop.set()
        writing.result()
        ledger.verify(since=[each.checkpoint for each in made])
    with Ledger(made[-1].folder) as copy:
        assert copy.checkpoint() == made[-1].checkpoint
        copy.verify()


def damage(folder, sql):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as connection:
        connection.executescript(f"DROP TRIGGER no_update; {sql}")


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("UPDATE entries SET entry = replace(entry, 'majority', 'unanimous')", "bad-signature"),
        ("DELETE FROM content WHERE subject LIKE '%x'", "missing-content"),
        (
            "UPDATE content SET data = replace(data, 'down', 'fine') WHERE length(data) != 32",
            "wrong-content",
        ),
        ("UPDATE head SET size = size - 1", "missing-receipt"),
    ],
)
def test_a_damaged_backup_loads_nothing(ledger, tmp_path, sql, code):
    agree(ledger, "x")
    ledger.backup(tmp_path / "backup")
    damage(tmp_path / "backup", sql)
    with raises(code):
        Ledger.restore(tmp_path / "backup", tmp_path / "new")
    with raises("no-ledger"), Ledger(tmp_path / "new") as empty:
        empty.checkpoint()


def test_a_backups_indexes_are_not_believed(ledger, tmp_path):
    agree(ledger, "x")
    ledger.backup(tmp_path / "backup")
    damage(
        tmp_path / "backup",
        "DELETE FROM marks; DROP TRIGGER filing_no_delete; DELETE FROM filing; DELETE FROM nodes",
    )
    Ledger.restore(tmp_path / "backup", tmp_path / "new")
    with Ledger(tmp_path / "new") as restored:
        assert state(restored) == state(ledger)


def test_another_ledger_or_history_is_not_joined(ledger, tmp_path):
    ledger.backup(tmp_path / "fork")
    agree(ledger, "x")
    with start(tmp_path / "other", tmp_path / "other-keys"), raises("wrong-ledger"):
        Ledger.restore(tmp_path / "other", tmp_path / "ledger")
    with Ledger(
        tmp_path / "fork", keys=copy_keys(tmp_path / "ledger-keys", tmp_path / "k")
    ) as fork:
        agree(fork, "y")
        agree(fork, "z")
        assert (tmp_path / "fork/ledger.sqlite-wal").exists()
    with raises("split-view"):
        Ledger.restore(tmp_path / "fork", tmp_path / "ledger")
    assert [each.event for each in ledger.events()] == ["x"]


def test_a_backup_replaces_nothing(ledger, tmp_path):
    ledger.backup(tmp_path / "backup")
    (tmp_path / "file").touch()
    for place, code in [
        (tmp_path / "backup", "backup-exists"),
        (tmp_path / "ledger", "backup-exists"),
        (tmp_path / "file", "backup-failed"),
        ("postgresql://127.0.0.1/x", "bad-location"),
    ]:
        with raises(code):
            ledger.backup(place)
    with raises("no-ledger"):
        Ledger.restore(tmp_path / "absent", tmp_path / "new")
    assert not (tmp_path / "new").exists()
