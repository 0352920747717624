import pytest


@pytest.fixture
def keys(tmp_path):
    return tmp_path / "ledger-keys"
