import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import typer
from typer.testing import CliRunner

from cowitness.common.errors import VerificationFailed
from cowitness.interfaces.cli.commands.services import cosigner
from cowitness.interfaces.cosigner import CosignerServer
from cowitness.ledger.cosigning.client import request_cosignature
from cowitness.ledger.serving import Cosigner
from cowitness.signing.notes import VerifierKey
from tests.cosigning.logs import Log
from tests.formats.example import COSIGNER, LOG, ORIGIN, fails
from tests.serving import running

SCRIPT = """
import signal, typer
from cowitness.interfaces.cli.commands.services import cosigner
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
typer.run(cosigner)
"""


def invoke(folder, *arguments):
    app = typer.Typer()
    app.command()(cosigner)
    return CliRunner().invoke(app, [*arguments, "--state", str(folder)], catch_exceptions=False)


@contextmanager
def started(folder, log):
    arguments = ["audit", "--state", folder, "--log", str(log), "--port", "0", "--json"]
    with subprocess.Popen([sys.executable, "-c", SCRIPT, *arguments], stdout=subprocess.PIPE) as p:
        try:
            yield p
        finally:
            p.kill()


def submit(greeting, log, size):
    vkey = VerifierKey.parse(greeting["vkey"])
    try:
        request_cosignature(greeting["url"], vkey, log.checkpoint(size), log.prove)
    except VerificationFailed as error:
        return error.code
    return "cosigned"


def test_processes_share_one_key_and_one_history(tmp_path):
    folder, file = tmp_path / "state", tmp_path / "ledger.vkey"
    file.write_text(f"{LOG}\r\n", encoding="utf-16")
    with (
        started(folder, file) as one,
        running(CosignerServer(Cosigner("audit", folder, [LOG]))) as two,
        ThreadPoolExecutor(6) as pool,
    ):
        greeting = json.loads(one.stdout.readline())
        greetings = [greeting, {"vkey": str(two.cosigner.vkey), "url": two.url}]
        outcomes = pool.map(submit, greetings * 3, [Log(branch) for branch in "abcdef"], [8] * 6)
        assert sorted(outcomes) == ["cosigned"] + ["split-view"] * 5
        assert [submit(each, Log(), 3) for each in greetings] == ["rollback"] * 2
        one.send_signal(signal.SIGINT)
        assert one.wait(30) == 0
    assert greeting["url"].startswith("http://127.0.0.1:")
    assert {g["vkey"] + "\n" for g in greetings} == {invoke(folder, "audit", "--show-key").stdout}


def test_evidence(tmp_path):
    own = Cosigner("audit", tmp_path, [LOG])
    own.add_checkpoint(Log().request(0, 5))
    assert "no conflicting" in invoke(tmp_path, "--evidence").stdout
    with fails("split-view"):
        own.add_checkpoint(Log("fork").request(5, 5))

    refused = Log("fork").checkpoint(5).decode()
    text = invoke(tmp_path, "--evidence").stdout
    assert "prove a fork" in text
    assert refused in text
    record = json.loads(invoke(tmp_path, "--evidence", "--json").stdout)
    assert (record["origin"], record["proven"], record["refused"]) == (ORIGIN, True, refused)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], "bad-key-name"),
        (["two words", "--show-key"], "bad-key-name"),
        (["audit"], "no-logs"),
        (["audit", "--log", "missing.vkey"], "bad-key"),
        (["audit", "--log", str(LOG)[:-1]], "bad-key"),
        (["audit", "--log", str(COSIGNER)], "bad-key"),
        (["--evidence"], "no-cosigner"),
    ],
)
def test_mistakes_create_nothing(tmp_path, arguments, code):
    with fails(code):
        invoke(tmp_path / "state", *arguments)
    assert list(tmp_path.iterdir()) == []
