"""An auditor who has only a server's URL."""

import pytest

from cowitness.ledger import VerificationFailed, verify_export
from cowitness.ledger.claims import drafting
from tests.audit.forging import sql
from tests.audit.test_export import files
from tests.every_record import UP, witness
from tests.harness import backend_of
from tests.serving import Serving
from tests.support import raises


@pytest.fixture
def served(full, tmp_path):
    with Serving(tmp_path / "full", tmp_path / "full-keys") as serving:
        yield serving


def test_a_server_gives_the_same_audit_export_and_proof(served, full, original, tmp_path):
    server, ledger, remote = served, full, served.client("admin")
    report = remote.verify(trust=original.key, since=original.checkpoint)
    assert (report.scope, report.verdicts) == ("server", ledger.verify().verdicts)
    assert any("indexes" in line for line in report.not_checked)
    remote.export(tmp_path / "export")
    assert files(tmp_path / "export") == files(original.export)
    assert server.client("b").prove("judged") == ledger.prove("judged")
    with raises("needs-database"):
        remote.rebuild()
    with raises("missing-role"):
        server.client("b").verify()

    sql(ledger, "UPDATE content SET data = x'00' WHERE subject = 'event:judged'")
    with raises("wrong-content", VerificationFailed) as caught:
        remote.verify()
    assert caught.value.index == original.log.find("manifest", "judged").index


def test_an_erasure_during_the_audit_is_not_called_tampering(server, ledger, monkeypatch, tmp_path):
    salt = drafting.new_salt()
    with monkeypatch.context() as patch:
        patch.setattr(drafting, "new_salt", lambda: salt)
        witness(ledger, "one", a=UP)
        witness(ledger, "two", a=UP)
    remote = server.client("admin")
    entries = backend_of(remote).entries

    def erase_first(*arguments):
        monkeypatch.setattr(backend_of(remote), "entries", entries)
        ledger.erase("one", reason="It was asked for.")
        return entries(*arguments)

    monkeypatch.setattr(backend_of(remote), "entries", erase_first)
    with raises("erased-meanwhile"):
        remote.verify()
    remote.export(tmp_path / "export")  # with no trace of "one", though "two" shares its salt
    assert verify_export(tmp_path / "export").erasures == remote.verify().erasures
