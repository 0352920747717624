import asyncio
import os
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from cowitness.interfaces.cli import main
from cowitness.ledger import Ledger
from cowitness.ledger.gate import permits
from cowitness.ledger.verbs import actions
from tests.postgres import Postgres
from tests.serving import Serving
from tests.support import LONG, ROOT, Printed, absent, enroll_cast

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=2000 if LONG else 100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "semantic" in item.fixturenames:  # it downloads and loads a model of 1 GB
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The public test data, which is kept beside the checkout."""
    data = ROOT.parent / "shared" / "data"
    if not data.is_dir():
        absent("the public test data is not in ../shared/data")
    return data


@pytest.fixture(scope="session", autouse=True)
def no_ambient_ledger(tmp_path_factory):
    """No test may reach the developer's own ledger, keys, agent or caches."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if re.fullmatch("SSH_AUTH_SOCK|COWITNESS_(?!MODELS).*", name):
                patch.delenv(name)
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
        patch.setenv("COWITNESS_DETECTOR", "rules")  # and none loads a model unless it asks
        yield


@pytest.fixture(autouse=True)
def own_state(monkeypatch, tmp_path_factory):
    """Tests copy and fork ledgers, so none may meet the checkpoints of another."""
    own = tmp_path_factory.getbasetemp() / uuid4().hex
    monkeypatch.setenv("XDG_STATE_HOME", str(own / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(own / "cache"))


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    """A ledger that a test takes away for good is not waited for as long as a real one."""
    monkeypatch.setattr(actions, "OUTCOME_SECONDS", 1.0)
    monkeypatch.setattr(permits, "RESEND_SECONDS", 1.0)


@pytest.fixture(scope="session", autouse=True)
def servers_stop_soon():
    """uvicorn sleeps 0.1 s between looks at `should_exit`, and again as it shuts down."""
    quick = SimpleNamespace(**vars(asyncio) | {"sleep": lambda time: asyncio.sleep(time / 5)})
    with mock.patch("uvicorn.server.asyncio", quick):
        yield


@pytest.fixture(scope="session")
def postgres():
    server = Postgres().create().start()
    yield server
    server.destroy()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """Where no ledger is yet, on each kind of database."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return str(tmp_path / "ledger")


@pytest.fixture(scope="session")
def usual_cast(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cast")
    enroll_cast(Ledger.init(folder / "ledger")).close()
    return folder


@pytest.fixture
def ledger(usual_cast, tmp_path):
    """A ledger on SQLite with the usual cast. Its keys are in `ledger-keys` beside it."""
    shutil.copytree(usual_cast, tmp_path, dirs_exist_ok=True)
    with Ledger(tmp_path / "ledger") as made:
        yield made


@pytest.fixture
def server(ledger, tmp_path):
    """`ledger` behind HTTP: `server.url`, and `server.client("a")` with that one key."""
    with Serving(tmp_path / "ledger", tmp_path / "ledger-keys") as serving:
        yield serving


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs `cowitness` in this process, in an empty folder: `cli("status e --json").json`."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        capfd.readouterr()
        got = main([*shlex.split(line), *map(str, more)])
        result = Printed(got, *capfd.readouterr())
        assert code in (got, None), result
        return result

    return run
