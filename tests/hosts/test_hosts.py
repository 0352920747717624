"""The real Gemini CLI and Codex, with the settings that `connect` prints, and no network.

CODING_AGENTS names a folder that holds `gemini`, `codex` and a `node` of version 22. See `.ci/run`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import absent

pytestmark = pytest.mark.slow

# With its own process ids too, so that nothing that a host starts outlives the test.
ISOLATED = "unshare --user --map-root-user --net --pid --fork --kill-child --mount-proc"


@pytest.mark.parametrize("host", ["gemini", "codex"])
def test_a_whole_session(host, tmp_path):
    programs = os.environ.get("CODING_AGENTS") or absent("CODING_AGENTS is not set")
    (home := tmp_path / "home").mkdir()
    variables = {"HOME": str(home), "PATH": f"{programs}:/usr/bin:/bin:/usr/sbin:/sbin"}
    session = [sys.executable, "-m", "tests.hosts.session", host, f"{programs}/{host}", tmp_path]
    printed = subprocess.check_output(
        [*ISOLATED.split(), *session], env=variables, cwd=Path(__file__).parents[2], timeout=600
    )
    found = json.loads(printed)
    told = found["told"]

    assert found["ran"] == ["ungated", "approved", "failing", "failing", "forged", "down"]
    assert "Not run (denied-tool)" in told["refused"]
    assert "Not run (denied-tool)" in told["edit"]
    assert not (tmp_path / "project/locked").exists()
    assert "pushed" in told["approved"]
    assert "Not run (denied)" in told["denied"]
    assert "Ask Bob first." in told["denied"]
    assert "rejected" in told["retried"]
    assert "Not run yet (server-unavailable)" in told["gated while down"]
    assert "pushed" in told["ungated while down"]
    assert not [step for step, text in told.items() if "Not recorded" in text]

    # Codex gives a hook the output of a command, and no exit code.
    states = ["done", "failed", "failed", "done"] if host == "gemini" else ["unknown"] * 4
    pushes = ["approved", "failing", "failing", "forged"]
    assert found["recorded"] == list(map(list, zip(pushes, states, strict=True)))
    assert found["check"].count("last called") == 2
    if host == "codex":
        assert found["untrusted"].count("NEVER CALLED") == 2
