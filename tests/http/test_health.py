"""`/v1/health` fails whenever the ledger could take no write."""

import shutil
from types import SimpleNamespace

import pytest

from cowitness.ledger import Ledger
from cowitness.signing.signers.external import checked
from cowitness.storage.subject_index import unprotect
from tests.harness import backend_of, private_key_of, store_of
from tests.http.calling import call
from tests.serving import Serving
from tests.support import eventually


@pytest.fixture(autouse=True)
def always_looks(monkeypatch):
    monkeypatch.setattr("cowitness.interfaces.http.shared._TURN_EVERY_SECONDS", 0)


def test_a_rollback(ledger, tmp_path):
    ledger.backup(tmp_path / "old")
    Ledger.restore(tmp_path / "old", tmp_path / "set-back", keys=tmp_path / "ledger-keys")
    with Serving(tmp_path / "set-back", tmp_path / "ledger-keys") as server:
        assert call(server, "health").status == 200
        ledger.open("lost", ["a"])
        shutil.copytree(tmp_path / "ledger-keys", server.own_keys, dirs_exist_ok=True)
        assert call(server, "health").problem == (503, "rollback")
        with Ledger(tmp_path / "set-back", keys=tmp_path / "ledger-keys") as admin:
            admin.start_successor(reason="It is lost.")
        assert call(server, "health").status == 200


def test_a_key_that_the_server_lacks(ledger, server, tmp_path):
    ledger.rotate("ledger")
    assert call(server, "health").status == 503
    shutil.copytree(tmp_path / "ledger-keys", server.own_keys, dirs_exist_ok=True)
    eventually(lambda: call(server, "health").status == 200)


def test_a_signer_that_is_at_hand_and_does_not_sign(ledger, server, monkeypatch):
    def sealed(message):
        raise RuntimeError("sealed at vault.internal")

    signer = checked(
        "ledger", SimpleNamespace(public=private_key_of(ledger, "ledger").public, sign=sealed)
    )
    monkeypatch.setattr(backend_of(server.service.ledger).signers, "get", lambda *_: signer)
    answer = call(server, "health")
    assert answer.problem == (503, "signer-failed") and b"vault" not in answer.body


def test_an_index_without_its_triggers(ledger, server):
    with store_of(ledger).writing() as transaction:
        unprotect(transaction)
    assert call(server, "health").problem == (503, "bad-index")
    ledger.rebuild()
    assert call(server, "health").status == 200
