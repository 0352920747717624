"""Each process checks the registry for itself, so no earlier read hides a change."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from cowitness.ledger import Ledger, VerificationFailed
from tests.serving import Serving
from tests.support import raises


def edit(folder, *statements):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as database, database:
        for statement in statements:
            database.execute(statement)


def test_a_writer_keeps_every_rule_on_a_registry_that_it_read(ledger, tmp_path):
    ledger.open("e", ["a", "b"])
    ledger.revoke("a", reason="left")
    ledger.enroll("f", "g", "h", "i")
    ledger.principals()
    with Ledger(tmp_path / "ledger") as fresh:
        with raises("revoked"):
            fresh.attest("e", {"up": True}, by="a")
        with raises("name-taken"):
            fresh.enroll("B")
        with raises("last-admin"):
            fresh.revoke("admin", reason="left")
        fresh.attest("e", {"up": True}, by="b")
        fresh.verify()


def test_an_entry_edited_after_it_was_read_is_still_caught(ledger, tmp_path):
    ledger.principals()
    forged = "CAST(replace(CAST(entry AS TEXT), 'witness', 'witnesS') AS BLOB)"
    edit(
        tmp_path / "ledger",
        "DROP TRIGGER no_update",
        f"UPDATE entries SET entry = {forged} WHERE idx = 3",
    )
    with pytest.raises(VerificationFailed), Ledger(tmp_path / "ledger") as fresh:
        fresh.principals()


def test_a_revocation_that_a_server_once_left_out_is_not_lost_for_good(ledger, tmp_path):
    def revoked():
        with Ledger(server.url, keys=tmp_path / "ledger-keys") as client:
            return [each.name for each in client.principals() if each.revoked]

    index = ledger.revoke("a", reason="left").index
    ledger.open("e", ["b"])
    edit(tmp_path / "ledger", f"DELETE FROM filing WHERE idx = {index}")
    with Serving(tmp_path / "ledger", tmp_path / "ledger-keys") as server:
        assert revoked() == []
        server.service.ledger.rebuild()
        assert revoked() == ["a"]


def test_a_client_does_not_keep_the_registry_of_another_history(ledger, tmp_path):
    keys = [shutil.copytree(tmp_path / "ledger-keys", tmp_path / name) for name in ("k1", "k2")]
    for folder in ("one", "other"):
        ledger.backup(tmp_path / folder)
    port = 0
    for name, own in zip(("one", "other"), keys, strict=True):
        with Ledger(tmp_path / name, keys=own) as fork:
            fork.enroll(name)
        with Serving(tmp_path / name, own, port=port) as server:
            port = server.port
            assert server.client("a").principals()[-1].name == name
