import pytest


@pytest.fixture
def few_folds(monkeypatch):
    """For tests that do not rest on how good the cross-validated figures are."""
    monkeypatch.setattr("cowitness.ledger.calibration.curve._FOLDS", 2)
