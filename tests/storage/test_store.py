import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from cowitness.ledger import Ledger, Refused
from cowitness.storage.schema import metadata
from cowitness.storage.store import Store
from tests.harness import store_of
from tests.operations.scenes import agree, start
from tests.storage.forks import Child, audit
from tests.support import raises


def execute(ledger, sql):
    with store_of(ledger).writing() as transaction:
        transaction.connection.exec_driver_sql(sql)


def test_the_database_itself_keeps_the_log_append_only(database, tmp_path):
    changes = [
        "UPDATE entries SET entry = entry WHERE idx = 1",
        "DELETE FROM entries WHERE idx = 1",
        "DELETE FROM entries",
        "INSERT INTO entries VALUES (1, 'x') ON CONFLICT (idx) DO UPDATE SET entry = 'x'",
    ]
    if "://" in database:
        changes += [
            "TRUNCATE entries",
            "SET LOCAL session_replication_role = replica; DELETE FROM entries",
        ]
    else:
        changes += ["REPLACE INTO entries VALUES (1, 'x')", "UPDATE OR REPLACE entries SET idx = 0"]
    with start(database, tmp_path / "keys") as ledger:
        for sql in changes:
            with raises("database-unavailable") as caught:
                execute(ledger, sql)
            assert "append-only" in caught.value.message, sql
        ledger.verify()


def check_schema(database):
    with closing(Store.open(database, create=True)) as store, store.reading() as transaction:
        options = {"version_table": "cowitness_version"}
        context = MigrationContext.configure(transaction.connection, opts=options)
        assert compare_metadata(context, metadata) == []
        found = inspect(transaction.connection)
        for name, table in metadata.tables.items():  # rows are inserted by position
            assert [each["name"] for each in found.get_columns(name)] == table.c.keys()
            key = found.get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()


def test_the_migrations_make_the_schema(database):
    check_schema(database)


def test_a_newer_schema_is_refused(database, tmp_path):
    with start(database, tmp_path / "keys") as ledger:
        execute(ledger, "UPDATE cowitness_version SET version_num = '9999'")
    with raises("newer-ledger"):
        Ledger(database)


def test_sqlite_is_fully_synchronous(ledger):
    with store_of(ledger).reading() as transaction:
        pragma = transaction.connection.exec_driver_sql
        assert pragma("PRAGMA journal_mode").scalar() == "wal"
        assert pragma("PRAGMA synchronous").scalar() == 2


def test_postgres_commits_synchronously_whatever_its_default(postgres):
    url = postgres.new_database()
    postgres.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    with closing(Store.open(url, create=True)) as store, store.writing() as transaction:
        assert transaction.connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_opening_makes_nothing(database, tmp_path):
    with raises("no-ledger"):
        Ledger(database)
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "ledger.sqlite").write_text("not a database, " * 100)
    with raises("database-unavailable"):
        Ledger(tmp_path)


@pytest.mark.parametrize("racers", ["threads", "processes"])
def test_one_of_racing_inits_wins(database, tmp_path, racers):
    def init(acknowledge=lambda receipt: None):
        try:
            with Ledger.init(database, keys=tmp_path / "keys") as ledger:
                acknowledge(ledger.rotate("admin"))
        except Refused as refusal:
            assert refusal.code == "ledger-exists"
            return 0
        return 1

    if racers == "threads":
        with ThreadPoolExecutor(4) as pool:
            winners = sum(each.result() for each in [pool.submit(init) for _ in range(4)])
    else:
        children = [Child(init) for _ in range(4)]
        assert [each.join() for each in children] == [0] * 4
        winners = sum(len(each.receipts) for each in children)
    assert winners == 1
    with Ledger(database, keys=tmp_path / "keys") as ledger:
        ledger.enroll("a")
        ledger.verify()


def test_a_forked_child_keeps_its_commits_when_the_parent_closes(tmp_path):
    location, keys = tmp_path / "ledger", tmp_path / "keys"
    ledger, (wait, go) = start(location, keys), os.pipe()

    def write(acknowledge):
        own = Ledger(location, keys=keys)
        acknowledge(agree(own, "before"))
        os.read(wait, 1)
        acknowledge(agree(own, "after"))
        os._exit(0)

    with Child(write) as child:
        child.await_receipt()
        ledger.close()
        os.write(go, b".")
        assert child.join() == 0
    os.close(wait), os.close(go)
    audit(location, keys, child.receipts)
