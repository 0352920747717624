"""The incident example, run as a user runs it."""

import subprocess
import sys

import pytest

from cowitness.ledger import Ledger
from tests.support import LONG, ROOT, require

RUN = [sys.executable, str(ROOT / "examples/incident/run.py")]
EVENT = "db-failover-42"
EXTRAS = ("fastapi", "mcp", "standardwebhooks")

pytestmark = pytest.mark.slow  # every party is a process


def test_a_dispute_is_paged_ruled_on_rolled_back_once_and_audited(tmp_path):
    require(*EXTRAS)
    work = tmp_path / "incident"
    done = subprocess.run([*RUN, "--keep", work], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"pages the person on call: {EVENT}, HALT" in done.stdout
    assert "No fault found" in done.stdout
    assert done.stdout.count("stood down") == 2

    with Ledger(work / "ledger", keys=tmp_path / "no-keys") as ledger:
        status, kinds = ledger.status(EVENT), [entry.kind for entry in ledger.history(EVENT)]
    assert (status.claim, status.ruling.by) == (
        {"failover": "incomplete", "error_rate": 0.072, "old_primary": "db1"},
        "on-call",
    )
    assert status.differing_fields == ["failover"]
    assert sorted(status.dissenters) == ["app", "network"]
    assert kinds.index("escalation") < kinds.index("resolution") < kinds.index("authorisation")
    (action,) = status.actions
    (rollback,) = (work / "rollbacks.log").read_text().splitlines()
    assert (action.state, action.by) == ("done", rollback.split()[0])
    assert f"approve {action.by}'s request" in done.stdout
    assert action.arguments == {"to": rollback.split()[-1]} == {"to": "db1"}
    assert (action.approvers, len(action.when)) == (["dba", "lead"], 2)

    held = {key.parts[-3:-1] for key in work.glob("keys/*/*/*.pem")}
    owners = ("admin", "network", "database", "app", "on-call", "dba", "lead")
    assert held == {("server", "ledger"), *((name, name) for name in owners)}


if LONG:

    def test_if_you_accept_the_majority_nobody_rolls_back(tmp_path, monkeypatch):
        require(*EXTRAS)
        monkeypatch.syspath_prepend(ROOT / "examples/incident")
        from on_call import rule_in_console

        command = [*RUN, "--interactive", "--keep", tmp_path / "incident"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
            link = next(line for line in run.stdout if "#token=" in line).split()[-1]
            rule_in_console(link, EVENT, accept="app", reason="Writes work now.")
            rest = run.stdout.read()
        assert (run.returncode, rest.count("stood down")) == (0, 3), rest
        assert not (tmp_path / "incident" / "rollbacks.log").exists()
