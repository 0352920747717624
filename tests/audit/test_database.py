"""What only a database can get wrong, and `rebuild`."""

import json
import shutil
from threading import Thread

import pytest

from cowitness.ledger import Evidence, Ledger, VerificationFailed, verify_export
from cowitness.ledger.claims import drafting
from cowitness.ledger.drafts import Drafts
from cowitness.ledger.verbs.batch import Batch
from cowitness.storage.schema import EVENT_INDEX, metadata
from cowitness.storage.subject_index import unprotect
from tests import every_record
from tests.audit.forging import Log, corrupt_page, sql
from tests.every_record import UP, witness
from tests.harness import session_of, store_of
from tests.support import TICK, raises

DAMAGED_INDEXES = [
    "DELETE FROM marks WHERE mark = 'halted'",
    "UPDATE marks SET position = position + 1 WHERE mark = 'events'",
    "INSERT INTO marks VALUES ('halted', 1, 'event:split')",
    "UPDATE filing SET subject = 'event:other' WHERE idx = 14",
    "DELETE FROM filing WHERE subject = ''",
    "UPDATE nodes SET hash = (SELECT checkpoint FROM head) WHERE height = 5",
    "DELETE FROM nodes",
]


def dump(ledger):
    """All but the event index, which a rebuild takes further than writers had."""
    tables = [each for each in metadata.sorted_tables if each not in EVENT_INDEX]
    with store_of(ledger).reading() as transaction:
        return {table.name: list(transaction.rows(table)) for table in tables}


def damage_and_mend(ledger, *damages):
    with store_of(ledger).writing() as transaction:
        unprotect(transaction)
        for damage in damages:
            assert transaction.connection.exec_driver_sql(damage).rowcount
    with raises("bad-index", VerificationFailed):
        ledger.verify()
    ledger.rebuild()
    return dump(ledger)


def test_a_damaged_index_fails_until_it_is_rebuilt(full):
    sound = dump(full)
    for damage in DAMAGED_INDEXES:
        assert damage_and_mend(full, damage) == sound


def test_every_kind_of_record_is_audited_and_rebuilt_on_postgres(postgres, tmp_path):
    with every_record.build(postgres.new_database(), tmp_path / "keys") as ledger:
        sound = dump(ledger)
        assert damage_and_mend(ledger, *DAMAGED_INDEXES) == sound
        ledger.export(tmp_path / "export")
        assert verify_export(tmp_path / "export").kinds == ledger.verify().kinds


def test_rebuild_brings_back_a_dropped_table(full):
    sound = dump(full)
    sql(full, "DROP TABLE filing")
    full.rebuild()
    assert dump(full) == sound


def test_after_a_rebuild_the_same_handle_sees_what_was_hidden(ledger, tmp_path):
    revoked = ledger.revoke("a", reason="It left.")
    sql(ledger, "DELETE FROM filing WHERE idx = ?", revoked.index)
    with Ledger(tmp_path / "ledger") as misled:
        witness(misled, "e", b=UP)
        misled.rebuild()
        with raises("revoked"):
            witness(misled, "other", a=UP)


def test_rebuild_refuses_a_log_that_does_not_audit(full):
    sql(full, "DELETE FROM entries WHERE idx = 20")
    damaged = dump(full)
    with raises("missing-entry"):
        full.rebuild()
    assert dump(full) == damaged


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        ("INSERT INTO entries SELECT 1000, entry FROM entries WHERE idx = 5", "beyond-head"),
        ("INSERT INTO entries SELECT -1, entry FROM entries WHERE idx = 5", "beyond-head"),
        ("UPDATE entries SET entry = 7 WHERE idx = 5", "bad-entry"),
        ("UPDATE entries SET entry = zeroblob(70000) WHERE idx = 5", "bad-entry"),
        ("UPDATE head SET size = 10", "unknown-key"),
        ("UPDATE head SET size = 1 << 62", "missing-entry"),
        ("UPDATE head SET checkpoint = x'00'", "bad-note"),
        ("DELETE FROM head", "bad-head"),
        ("UPDATE filing SET idx = 'x' WHERE idx = 14", "bad-index"),
        ("INSERT INTO content VALUES ('event:split', 'abc', x'00')", "stray-content"),
        ("INSERT INTO content SELECT 'event:erased', digest, data FROM content", "stray-content"),
        ("DELETE FROM content WHERE subject = 'event:split'", "missing-content"),
        ("INSERT INTO cosigned VALUES (3, x'00')", "bad-note"),
    ],
)
def test_other_damage_is_named(full, damage, code):
    sql(full, damage)
    with raises(code, VerificationFailed):
        full.verify()


@pytest.mark.parametrize("rows", [slice(0, 1), slice(1, 2), slice(0, 2)])
def test_content_that_outlives_its_erasure_fails(ledger, rows):
    witness(ledger, "e", a=UP)
    kept = list(Log.of(ledger).blobs.items())
    ledger.erase("e", reason="It was asked for.")
    for key, data in kept[rows]:
        sql(ledger, "INSERT INTO content VALUES (?, ?, ?)", *key, data)
    with raises("not-erased"):
        ledger.verify()


def test_an_opener_who_reuses_a_salt_cannot_fail_the_audit(ledger, monkeypatch, tmp_path):
    salt = drafting.new_salt()
    with monkeypatch.context() as patch:
        patch.setattr(drafting, "new_salt", lambda: salt)
        witness(ledger, "one", a=UP)
        witness(ledger, "two", a=UP)
    ledger.erase("one", reason="It was asked for.")
    ledger.export(tmp_path / "export")
    assert ledger.verify().erasures == verify_export(tmp_path / "export").erasures == 1


def test_an_audit_needs_no_key_and_writes_nothing(ledger, tmp_path):
    ledger.open("overdue", ["a"], deadline=TICK)
    witness(ledger, "e", a=None)
    ledger.attest("e", UP, by="a", evidence=Evidence(data=b"x" * 100_000))
    before = dump(ledger)
    ledger.export(tmp_path / "export", disclose=["overdue"])
    ledger.prove("overdue")
    assert ledger.verify().verdicts == {"PENDING": 1, "SINGLE_WITNESS": 1}
    shutil.rmtree(tmp_path / "ledger-keys")
    with Ledger(tmp_path / "ledger") as keyless:
        keyless.verify()
        keyless.export(tmp_path / "again")
        assert dump(keyless) == before
    assert not (tmp_path / "ledger-keys").exists()


def test_imported_records_are_mentioned(ledger):
    with Batch(Drafts(session_of(ledger), imported=True)) as batch:
        batch.open("e", ["a"])
        batch.attest("e", UP, by="a")
    report = ledger.verify()
    assert report.imported == 2 and "signed by the importer" in report.notes[0]


def test_only_an_auditor_may_audit(ledger, tmp_path):
    with raises("missing-role"):
        ledger.verify(by="a")
    with raises("missing-role"):
        ledger.export(tmp_path / "export", by="a")


def test_writes_during_an_audit_do_not_disturb_it(database, tmp_path):
    with Ledger.init(database, keys=tmp_path / "keys") as ledger:
        ledger.enroll("a")
        size = Log.of(ledger).size

        def write(done, total):
            writer = Thread(target=witness, args=(ledger, f"e{total}"), kwargs={"a": UP})
            writer.start()
            writer.join()

        assert ledger.verify(progress=write).size == size
        assert ledger.rebuild(progress=write) == size + 8
        assert ledger.verify().verdicts == {"SINGLE_WITNESS": 2}


@pytest.mark.parametrize("table", ["cowitness_version", "entries", "content", "marks", "tokens"])
def test_a_corrupt_page_fails_the_audit_and_the_ledger_is_blamed(ledger, cli, tmp_path, table):
    witness(ledger, "e", a=UP)
    ledger.close()
    corrupt_page(tmp_path / "ledger", table)
    said = cli("verify --ledger ledger --report r.json", code=1).err
    assert "damaged-database" in said
    assert "cowitness-audit-" not in said
    assert json.loads((tmp_path / "r.json").read_text())["result"] == "failed"


def test_a_missing_table_is_not_blamed_on_the_audits_own_copy(ledger, tmp_path):
    witness(ledger, "e", a=UP)
    sql(ledger, "DROP TABLE content")
    with raises("database-unavailable") as caught:
        ledger.verify()
    assert str(tmp_path / "ledger") in caught.value.message
