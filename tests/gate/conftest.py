import pytest


@pytest.fixture
def ledger(ledger, tmp_path, monkeypatch):
    """Also the command line's ledger. Whatever a test did to it must pass the audit."""
    monkeypatch.setenv("COWITNESS_LEDGER", str(tmp_path / "ledger"))
    yield ledger
    ledger.verify()
