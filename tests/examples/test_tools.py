"""The refund example, run as a user runs it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cowitness.ledger import Ledger
from tests.support import ROOT, absent

EXAMPLE = ROOT / "examples/tools"


@pytest.mark.slow
def test_a_wrong_refund_is_refused_and_the_right_one_is_approved_paid_once_and_audited(tmp_path):
    if not shutil.which("mcp-server-filesystem"):
        absent("mcp-server-filesystem is not on the PATH")
    work, path = tmp_path / "a shop", f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        [EXAMPLE / "run.sh", work],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"Not run \((.*?)\)", done.stdout) == ["wrong-argument", "already-done"]
    assert "No fault found" in done.stdout
    assert {file.name: file.read_text() for file in work.glob("payouts/*")} == {"A-17": "40.00"}
    with Ledger(work / "ledger", keys=tmp_path / "no-keys") as ledger:
        status = ledger.status("refund/A-17")
    assert [each.claim for each in status.witnesses] == [{"owed": "40.00"}] * 2
    assert [(each.state, each.approvers) for each in status.actions] == [("done", ["manager"])]


def test_the_guide_shows_the_examples_own_files():
    guide = (ROOT / "docs/tools.md").read_text()
    for name in ("policy.toml", "rules.toml"):
        assert (EXAMPLE / name).read_text() in guide
