import pytest

from cowitness.ledger import Ledger, verify_export
from tests.harness import Clock, without_syncs
from tests.permitting.scenes import enroll_people
from tests.support import enroll_cast


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """One ledger for a module's tests. All that they wrote is then audited, whole and redacted."""
    home = tmp_path_factory.mktemp("stage")
    ledger = enroll_people(enroll_cast(without_syncs(Ledger.init(home / "ledger"))))
    with pytest.MonkeyPatch.context() as monkeypatch, ledger:
        ledger.clock = Clock(monkeypatch)
        yield ledger
        audited = ledger.verify()
        ledger.export(home / "redacted", redact=True)
        assert verify_export(home / "redacted").verdicts == audited.verdicts
