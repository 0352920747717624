import shutil

import pytest

from cowitness.ledger import Ledger
from cowitness.memory import SharedMemory
from tests.harness import without_syncs
from tests.memory.company import enroll_companies, open_pilot


@pytest.fixture(scope="session")
def companies(tmp_path_factory):
    """A folder with their ledger and its keys, for each test to copy."""
    home = tmp_path_factory.mktemp("companies")
    enroll_companies(Ledger.init(home / "ledger")).close()
    return home


@pytest.fixture
def ledger(companies, tmp_path):
    shutil.copytree(companies, tmp_path, dirs_exist_ok=True)
    with without_syncs(Ledger(tmp_path / "ledger")) as made:
        yield made


@pytest.fixture
def memory(ledger):
    """Shared memory with the room "pilot", which alice hosts for acme and globex."""
    return open_pilot(SharedMemory(ledger))
