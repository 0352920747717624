import shutil

import pytest

from cowitness.ledger import Ledger
from tests.support import enroll_cast


@pytest.fixture(scope="session")
def enrolled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("enrolled")
    enroll_cast(Ledger.init(folder / "ledger")).close()
    return folder


@pytest.fixture
def ledger(enrolled, tmp_path, monkeypatch):
    """Also the command line's ledger. Whatever a test did to it must pass the audit."""
    shutil.copytree(enrolled, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("COWITNESS_LEDGER", str(tmp_path / "ledger"))
    with Ledger() as made:
        yield made
        made.verify()
