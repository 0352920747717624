"""`cowitness run`."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.gate.scenes import GOOD, agreed, halted, stage, states
from tests.support import COWITNESS, eventually

RUN = "run e --as actor --policy majority --action rollback --when 'version == \"v41\"'"


@pytest.mark.parametrize(
    ("script", "code"), [("true", 0), ("exit 2", 2), ("exit 7", 7), ("kill -KILL $$", 137)]
)
def test_it_gives_the_commands_code_and_then_125(ledger, cli, script, code):
    agreed(ledger)
    cli(f"{RUN} -- sh -c", script, code=code)
    (action,) = ledger.actions()
    assert action.arguments == {"command": ["sh", "-c", script]}
    assert (action.state, action.result) == ("failed" if code else "done", {"exit_code": code})
    assert "authorised for 'actor'" in cli(f"{RUN} -- touch ran", code=125).err
    assert not Path("ran").exists()


def test_whatever_keeps_it_from_starting_gives_125_and_costs_no_authorisation(ledger, cli):
    agreed(ledger)
    halted(ledger, "split")
    for line in (
        f"""{RUN} --expect '{{"version": "v40"}}' -- touch ran""",
        f"{RUN} --expect null -- touch ran",
        f"{RUN} --expect @absent.json -- touch ran",
        f"{RUN} --wait soon -- touch ran",
        f"{RUN} -- no-such-program",
        RUN,
        "run e --as actor --action rollback -- touch ran",
        "run split --as actor --policy majority --action rollback --wait 10ms -- touch ran",
    ):
        assert cli(line, code=125).err
    assert not Path("ran").exists()
    assert not list(ledger.actions())


def test_a_program_that_cannot_be_executed_is_on_record(ledger, cli):
    agreed(ledger)
    Path("broken").write_bytes(b"\0")
    Path("broken").chmod(0o700)
    assert "cannot start" in cli(f"{RUN} -- ./broken", code=125).err
    assert states(ledger) == ["failed"]


def test_the_command_gets_the_claim_and_one_key_but_no_passphrase(ledger, cli, monkeypatch):
    agreed(ledger)
    for secret in ("COWITNESS_PASSPHRASE", "COWITNESS_PIN"):
        monkeypatch.setenv(secret, "secret")
    line = f"{RUN} --idempotent -- sh -c", "env | grep ^COWITNESS_; test -e fixed"
    first = dict(row.split("=", 1) for row in cli(*line, code=1).out.splitlines())
    Path("fixed").touch()
    second = cli(*line).out
    assert (json.loads(first["COWITNESS_CLAIM"]), first["COWITNESS_EVENT"]) == (GOOD, "e")
    assert f"COWITNESS_IDEMPOTENCY_KEY={first['COWITNESS_IDEMPOTENCY_KEY']}" in second
    assert "secret" not in first.values()
    assert not Path(first["COWITNESS_CLAIM_FILE"]).exists()


def test_a_large_claim_comes_as_a_file_which_the_command_may_take(ledger, cli, monkeypatch):
    large = GOOD | {"text": "x" * 200_000}
    stage(ledger, large, large)
    monkeypatch.setenv("COWITNESS_CLAIM", "an outer run's")
    cli(f"{RUN} -- sh -c", 'test -z "$COWITNESS_CLAIM" && mv "$COWITNESS_CLAIM_FILE" taken')
    assert json.loads(Path("taken").read_text()) == large
    assert states(ledger) == ["done"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command_and_the_outcome_is_recorded(ledger, cli, number):
    agreed(ledger)
    before = signal.signal(number, signal.SIG_DFL)  # the tests may run under nohup
    try:
        cli(f"{RUN} -- sh -c", f"kill -{int(number)} $PPID; exec sleep 60", code=128 + number)
        assert signal.getsignal(number) is signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert states(ledger) == ["failed"]


def test_a_signal_that_nohup_ignores_stays_ignored(ledger, cli):
    agreed(ledger)
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        cli(f"{RUN} -- sh -c", "kill -HUP $PPID $$")
    finally:
        signal.signal(signal.SIGHUP, before)
    assert states(ledger) == ["done"]


def test_a_signal_during_the_wait_gives_125(ledger, cli):
    stage(ledger, GOOD)
    before = signal.getsignal(signal.SIGTERM)

    def terminate():
        eventually(lambda: signal.getsignal(signal.SIGTERM) is not before)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=terminate).start()
    assert "interrupted" in cli(f"{RUN} --wait 1m -- touch ran", code=125).err
    assert states(ledger) == []


COUNTS_INTERRUPTS = """
import os, pathlib, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
os.kill(os.getppid(), signal.SIGSTOP)  # so that a second signal cannot merge with the first
pathlib.Path(sys.argv[1]).touch()
signal.sigwait([signal.SIGINT])
os.kill(os.getppid(), signal.SIGTERM)  # which it passes on once it has dealt with the Ctrl-C
os.kill(os.getppid(), signal.SIGCONT)
signal.sigwait([signal.SIGTERM])
sys.exit(41 + (signal.SIGINT in signal.sigpending()))
"""


def test_ctrl_c_on_a_terminal_reaches_the_command_once(ledger, tmp_path):
    agreed(ledger)
    keyboard, terminal = pty.openpty()

    def attach():
        os.login_tty(terminal)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    ready = tmp_path / "ready"
    command = [*COWITNESS, *shlex.split(RUN), "--", sys.executable, "-c", COUNTS_INTERRUPTS, ready]
    run = subprocess.Popen(command, preexec_fn=attach)
    try:
        eventually(ready.exists)
        os.write(keyboard, b"\x03")
        assert run.wait(60) == 41
    finally:
        run.kill()
        os.close(keyboard)
        os.close(terminal)
    assert states(ledger) == ["failed"]
