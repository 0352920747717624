import shutil
from types import SimpleNamespace

import pytest

from cowitness.ledger import Ledger
from tests import every_record
from tests.audit.forging import Log


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A ledger with every kind of record, and its export. No test changes either."""
    home = tmp_path_factory.mktemp("original")
    with every_record.build(home / "ledger") as ledger:
        checkpoint, key = ledger.export(home / "export"), ledger.key()
        log = Log.of(ledger)
    return SimpleNamespace(
        home=home, export=home / "export", checkpoint=checkpoint, key=key, log=log
    )


@pytest.fixture
def export(original, tmp_path):
    return shutil.copytree(original.export, tmp_path / "export")


@pytest.fixture
def full(original, tmp_path):
    """A copy of that ledger, with its keys."""
    shutil.copytree(original.home / "ledger-keys", tmp_path / "full-keys")
    with Ledger(shutil.copytree(original.home / "ledger", tmp_path / "full")) as ledger:
        yield ledger


@pytest.fixture(scope="session")
def long(tmp_path_factory):
    """A ledger of three entry bundles, whose events are opened long before they are witnessed."""
    home, events = tmp_path_factory.mktemp("long"), [f"e{number}" for number in range(105)]
    with Ledger.init(home / "ledger") as ledger:
        ledger.enroll("a", "b")
        with ledger.batch() as batch:
            for event in events:
                batch.open(event, ["a", "b"])
            for name in "ab":
                for event in events:
                    batch.attest(event, {"event": event}, by=name)
        ledger.export(home / "export")
        yield SimpleNamespace(ledger=ledger, export=home / "export")
