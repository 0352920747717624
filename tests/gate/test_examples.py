"""The examples, against the real frameworks."""

import os
import re
import subprocess
import sys

import pytest

from cowitness.ledger import Ledger
from tests.support import ROOT, require

pytestmark = pytest.mark.slow  # each framework takes seconds to import

FOLDER = ROOT / "examples" / "frameworks"
OFFLINE = """
import os, runpy, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("It used the network:", arguments, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(refuse)
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def play(library, example, tmp_path):
    """What it printed, once the disk and the ledger show that the gated tool ran once."""
    require(library)
    done = subprocess.run(
        [sys.executable, "-c", OFFLINE, f"with_{example}.py"],
        cwd=FOLDER,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    gated = []
    for folder in tmp_path.glob("cowitness-example-*"):
        with Ledger(folder / "ledger", keys=folder / "keys") as ledger:
            ledger.verify()
            if states := [action.state for action in ledger.actions()]:
                gated.append((states, (folder / "deploys.log").read_text()))
    assert gated == [(["done"], "v41\n")]
    return done.stdout


def refusals(printed):
    return re.findall(r"Refused \((.+?)\)", printed)


def test_two_resumes_of_one_langgraph_approval_run_a_plain_tool_twice_and_ours_once(tmp_path):
    printed = play("langgraph", "langgraph", tmp_path)
    assert "Deploys without the gate: ['v41', 'v41']" in printed
    assert refusals(printed) in (["in-doubt"], ["already-done"])


def test_pydantic_ai(tmp_path):
    printed = play("pydantic_ai", "pydantic_ai", tmp_path)
    assert refusals(printed) == ["wrong-argument", "already-done"]


def test_the_openai_agents_sdk(tmp_path):
    printed = play("agents", "openai_agents", tmp_path)
    assert refusals(printed) == ["wrong-argument", "already-done"]
