"""The refund example, run as a user runs it."""

import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from cowitness.ledger import Ledger
from tests.support import ROOT, absent, eventually

EXAMPLE = ROOT / "examples/tools"
GUIDE = (ROOT / "docs/tools.md").read_text()


@pytest.fixture
def work(tmp_path, monkeypatch):
    if not shutil.which("mcp-server-filesystem"):
        absent("mcp-server-filesystem is not on the PATH")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return tmp_path / "a shop"


def assert_paid_once(work):
    assert {file.name: file.read_text() for file in work.glob("payouts/*")} == {"A-17": "40.00"}
    with Ledger(work / ".cowitness", keys=work / "no-keys") as ledger:
        status = ledger.status("refund/A-17")
    assert [each.claim for each in status.witnesses] == [{"owed": 40}] * 2
    assert [(each.state, each.approvers) for each in status.actions] == [("done", ["manager"])]


@pytest.mark.slow
def test_a_wrong_refund_is_refused_and_the_right_one_is_approved_paid_once_and_audited(work):
    done = subprocess.run([EXAMPLE / "run.sh", work], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"HTTP (\d+)", done.stdout) == ["403", "202", "200", "200"]
    assert re.findall(r'"code": ?"(.*?)"', done.stdout) == ["wrong-argument", "needs-approval"]
    assert "No fault found" in done.stdout
    assert_paid_once(work)


@pytest.mark.slow
def test_the_guides_steps_pay_it_through_the_proxy(work, cli, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, work))
    Path("payouts").mkdir()
    with closing(sqlite3.connect("orders.db")) as database:
        database.executescript(Path("orders.sql").read_text())
    cli("apply")
    proxy = shlex.split(re.search('proxy="(.*)"', GUIDE)[1])

    def refund(amount):
        command = ["./agent.sh", "A-17", amount, *proxy]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    with subprocess.Popen(shlex.split(re.search(r"\$ (cowitness up .*) &", GUIDE)[1])) as witnesses:
        try:
            assert re.search(r"  Not run \(.*\.", GUIDE)[0] in refund("400.00").communicate()[0]
            waiting = refund("40.00")
            eventually(lambda: cli("approvals --json").out)
            cli("key add manager")
            cli("approve refund/A-17 --action refund --as manager --reason Returned")
            assert "Successfully wrote to A-17" in waiting.communicate()[0]
            assert "Not run (already-done)" in refund("40.00").communicate()[0]
        finally:
            witnesses.terminate()
    assert_paid_once(work)


def test_the_guide_shows_the_examples_own_files():
    policy, rules = re.findall("```toml\n(.*?)```", GUIDE, re.S)[:2]
    assert policy in (EXAMPLE / "cowitness.toml").read_text()
    assert rules == (EXAMPLE / "rules.toml").read_text()


def test_the_examples_file_has_no_mistake(cli):
    assert "+ add policy refunds" in cli("apply --check", EXAMPLE / "cowitness.toml", code=1).out
