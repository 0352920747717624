import pytest

from cowitness.gateway.relay import relay
from cowitness.ledger import Ledger
from tests.gateway import conftest
from tests.gateway.staging import agree, read_rules
from tests.relay.hosting import Hosted
from tests.relay.wires import Wires

ledger = conftest.ledger


@pytest.fixture
def start(ledger, tmp_path):
    started = []
    with Ledger(tmp_path / "ledger", by="agent") as own:

        def start(**settings):
            started.append(Wires(read_rules(tmp_path, **settings), own))
            return started[-1]

        yield start
        for wires in started:
            wires.end_server()
            wires.client.output.close()


@pytest.fixture
def wires(start, ledger):
    agree(ledger)
    return start()


@pytest.fixture(autouse=True)
def no_quiet_time(monkeypatch):
    monkeypatch.setattr(relay, "QUIET_SECONDS", 0.01)


@pytest.fixture
def host(ledger, tmp_path):
    ledger.enroll("other", roles=["opener", "actor"])
    started = []

    def host(**settings):
        started.append(Hosted(ledger, tmp_path, **settings))
        return started[-1]

    yield host
    for hosted in started:
        hosted.stop()
