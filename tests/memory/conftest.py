import pytest

from cowitness.ledger import Ledger
from cowitness.memory import SharedMemory
from tests.memory.company import enroll_companies, open_pilot
from tests.staging import without_syncs


@pytest.fixture
def ledger(tmp_path):
    with enroll_companies(without_syncs(Ledger.init(tmp_path / "ledger"))) as made:
        yield made


@pytest.fixture
def memory(ledger):
    """Shared memory with the room "pilot", which alice hosts for acme and globex."""
    return open_pilot(SharedMemory(ledger))
