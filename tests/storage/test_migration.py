"""What releases 0.1 and 0.2 stored: a ledger is migrated, and a backup is read as it is."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from cowitness.ledger import Ledger, verify_export
from cowitness.ledger.local import backend as local
from cowitness.ledger.local import searching
from cowitness.ledger.local.appender import LogAppender
from cowitness.ledger.results.search import EventFilter
from cowitness.memory import SharedMemory
from cowitness.storage import migrations
from cowitness.storage.event_index import EventIndex
from cowitness.storage.store import Store
from tests.harness import store_of
from tests.memory.company import enroll_companies, open_pilot
from tests.search.conftest import UP, ids, stage
from tests.search.test_filters import check_filters
from tests.specs.frozen import VECTORS, statuses
from tests.storage.forks import Child
from tests.storage.older import files, store_as
from tests.storage.test_store import check_schema
from tests.support import ROOT, enroll_cast, raises

FROZEN = {"0.1": VECTORS / "v1", "0.2": VECTORS / "v2"}
CLOCK = "INSERT INTO deliveries VALUES ('@clock', 0, 0, 0, false, 7000000)"

each_release = pytest.mark.parametrize("release", FROZEN)


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(searching, "STEP", 1)
    monkeypatch.setattr(searching, "_FILLING_STEP", 7)


@pytest.fixture
def keys(tmp_path):
    return tmp_path / "keys"


@pytest.fixture
def source(tmp_path, keys):
    """A ledger with the events that `check_filters` expects."""
    stage(enroll_cast(Ledger.init(tmp_path / "source", keys=keys))).close()
    return tmp_path / "source"


def frozen_copy(release, folder, journal):
    """A backup differs from a ledger in use only in having no write-ahead log."""
    shutil.copytree(FROZEN[release] / "ledger", folder)
    return with_journal(folder, journal)


def with_journal(folder, journal):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal}")
    return folder


def query(ledger, sql):
    with store_of(ledger).reading() as transaction:
        return [tuple(row) for row in transaction.run(sql)]


def is_indexed(ledger):
    with store_of(ledger).reading() as transaction:
        return searching.is_near(EventIndex(transaction).progress())


def check_frozen(ledger, release):
    events = list(ledger.events())
    assert {each["event"] for each in statuses(FROZEN[release])} == set(ids(events))
    for verdict in {each.verdict for each in events}:
        expected = [each.event for each in events if each.verdict == verdict]
        assert ids(ledger.events(where=EventFilter(verdict=verdict))) == expected
    ledger.verify()


@each_release
@pytest.mark.parametrize("writable", [True, False])
def test_reading_an_old_backup_changes_nothing(release, writable, tmp_path, monkeypatch):
    backup = frozen_copy(release, tmp_path / "backup", "DELETE")
    keys = shutil.copytree(FROZEN[release] / "ledger-keys", tmp_path / "keys")
    for key in keys.rglob("*.pem"):
        key.chmod(0o600)
    before, connect = files(backup), sqlite3.connect

    def read_only(name, **options):  # a file's mode would not stop root
        return connect(str(name).replace("/backup/ledger.sqlite?mode=rw", ro), **options)

    if not writable:
        ro = "/backup/ledger.sqlite?mode=ro"
        monkeypatch.setattr(sqlite3, "connect", read_only)
    with Ledger(backup, keys=keys) as ledger:
        check_frozen(ledger, release)
        assert ledger.rollbacks() == []
        ledger.export(tmp_path / "export")
        made = ledger.backup(tmp_path / "second")
    assert verify_export(tmp_path / "export").size == made.size
    assert Ledger.restore(backup, tmp_path / "restored", keys=keys).added == made.size
    for copy in ("second", "restored"):
        with Ledger(tmp_path / copy, keys=keys) as ledger:
            check_frozen(ledger, release)
    assert files(backup) == before


@each_release
def test_only_a_write_to_the_log_puts_an_old_backup_to_use(release, source, keys, tmp_path):
    backup = with_journal(store_as(release, source, tmp_path / "backup", CLOCK), "DELETE")
    with Ledger(backup, keys=keys) as ledger, Ledger(backup, keys=keys) as reader:
        check_filters(reader)
        assert query(reader, "SELECT clock_offset FROM head") == [(7000000,)]
        ledger.rebuild()
        assert query(ledger, "SELECT * FROM cowitness_version") == [("0003",)]
        assert store_of(ledger).is_backup()
        reader.attest("db%6", UP, by="c")
        assert not store_of(ledger).is_backup()
        assert ids(ledger.awaiting(by="c", undecided=True)) == ["DB/5"]
        ledger.verify()


@each_release
def test_a_frozen_ledger_is_migrated_when_it_is_opened(release, database, tmp_path):
    if "://" in database:
        store_as(release, frozen_copy(release, tmp_path / "copy", "DELETE"), database)
    else:
        frozen_copy(release, tmp_path / "ledger", "WAL")
    with Ledger(database, keys=tmp_path / "no-keys") as ledger:
        assert is_indexed(ledger)
        check_frozen(ledger, release)
        assert len(query(ledger, "SELECT * FROM timestamps")) == (release == "0.2")
    check_schema(database)


def test_an_index_that_release_0_1_left_behind_is_filled(database, keys, tmp_path, monkeypatch):
    with stage(enroll_cast(Ledger.init(tmp_path / "source", keys=keys))) as ledger:
        with monkeypatch.context() as patch:
            patch.setattr(LogAppender, "_update_index", lambda self: None)
            for name in "cd":
                ledger.attest("db%6", UP, by=name)
            for number in range(5):
                ledger.open(f"late{number}", ["e"])
        assert not is_indexed(ledger)
        ledger.backup(tmp_path / "both")
    with Ledger(store_as("0.2", tmp_path / "both", database), keys=keys) as ledger:
        assert is_indexed(ledger)
        pending = ids(ledger.events(where=EventFilter(verdict="PENDING")))
        assert pending == [f"late{number}" for number in range(5)]
        ledger.verify()


def test_the_clock_keeps_its_offset_and_destinations_their_places(source, database, keys):
    hook = "INSERT INTO deliveries VALUES ('hook', 1, 2, 0, false, 3)"
    with Ledger(store_as("0.2", source, database, CLOCK, hook), keys=keys) as ledger:
        assert query(ledger, "SELECT clock_offset FROM head") == [(7000000,)]
        assert query(ledger, "SELECT destination, position FROM deliveries") == [("hook", 2)]


@each_release
def test_processes_that_open_it_at_once_all_succeed(release, source, database, keys):
    def search(acknowledge):
        with Ledger(database, keys=keys) as ledger:
            check_filters(ledger)
            assert is_indexed(ledger)

    store_as(release, source, database)
    assert [each.join() for each in [Child(search) for _ in range(3)]] == [0] * 3
    with Ledger(database, keys=keys) as ledger:
        ledger.verify()


def test_the_next_process_finishes_what_was_interrupted(source, database, keys, monkeypatch):
    store_as("0.1", source, database, CLOCK)
    for owner, name in ((migrations, "upgrade"), (EventIndex, "change")):
        done, step = [], getattr(owner, name)

        def interrupted(*arguments, step=step, done=done, last=1 if name == "upgrade" else 3):
            done.append(step(*arguments))
            if len(done) == last:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, interrupted)
            with closing(Store.open(database)) as store:
                local.LocalBackend(store, None)
    with Ledger(database, keys=keys) as ledger:
        assert is_indexed(ledger)
        assert query(ledger, "SELECT clock_offset FROM head") == [(7000000,)]
        check_filters(ledger)
        ledger.verify()


@each_release
def test_a_server_role_names_the_owners_step_and_then_needs_no_grant(
    release, source, postgres, keys
):
    url = store_as(release, source, postgres.new_database())
    name = url.rpartition("/")[2]
    manual = (ROOT / "docs/deployment.md").read_text()
    (grants,) = re.findall(r"```sql\n(CREATE ROLE.*?)```", manual, re.DOTALL)
    for line in grants.replace("cowitness_server", name).splitlines():
        if "ON event_index_head" not in line:
            postgres.execute(re.sub(", (timestamps|tokens|event_index(_head)?)", "", line), name)
    server = url.replace("postgres@", f"{name}@")

    with raises("needs-migration") as caught:
        Ledger(server, keys=keys)
    assert "cowitness rebuild" in caught.value.hint
    Store.open(url).close()
    with Ledger(server, keys=keys) as ledger:
        check_filters(ledger)
        ledger.enroll("f")
        assert is_indexed(ledger)
        ledger.verify()
        rights = ("SELECT", "INSERT", "DELETE", "UPDATE", "TRUNCATE")
        for table in ("timestamps", "tokens"):
            held = [query(ledger, f"SELECT has_table_privilege('{table}', '{e}')") for e in rights]
            assert [each[0][0] for each in held] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_memories_that_release_0_1_indexed_get_new_terms(journal, keys, tmp_path):
    with enroll_companies(Ledger.init(tmp_path / "source", keys=keys)) as ledger:
        memory = open_pilot(SharedMemory(ledger))
        made = {memory.add(f"Zürich {w}", room="pilot", by="alice").id for w in "abc"}
        memory.recall("zurich")
    old = store_as(
        "0.1",
        tmp_path / "source",
        tmp_path / "old",
        "UPDATE search_cursors SET name = 'words'",
        "UPDATE search_terms SET term = -term",
        "INSERT INTO search_vectors SELECT 1, idx, x'00' FROM search_items",
    )
    before = files(with_journal(old, journal))
    with Ledger(old, keys=keys) as ledger:
        assert set(SharedMemory(ledger).recall("zurich").matched) == made
        assert len(query(ledger, "SELECT * FROM search_vectors")) == 3
        if journal == "WAL":
            assert query(ledger, "SELECT * FROM search_terms WHERE term < 0") == []
            assert query(ledger, "SELECT name FROM search_cursors") == [("terms 2",)]
    assert (files(old) == before) == (journal == "DELETE")
