"""The hook, given each host's messages in their documented shapes."""

import io
import json
import os
import signal
import subprocess
import sys

import pytest

from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.hook.hosts import HOSTS
from cowitness.interfaces.cli.commands import agents
from tests.gateway import staging
from tests.gateway.staging import (
    MAJORITY,
    OWED,
    REFUND,
    agents_keyring,
    agree,
    approve,
    states,
    write_rules,
)
from tests.support import COWITNESS, eventually

PUSH = {"command": "git push"}
CALL_ID = {"tool_use_id": "call-1"}

# For each host: what all its messages hold, and what it adds before, after and after a failure.
SHAPES = {
    "claude-code": (
        {"session_id": "s", "transcript_path": "/t", "permission_mode": "default", **CALL_ID},
        {"hook_event_name": "PreToolUse"},
        {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "Paid.", "error": "x"}},
        {"hook_event_name": "PostToolUseFailure", "error": "No funds.", "is_interrupt": False},
    ),
    "codex": (
        {"session_id": "s", "turn_id": "t", "model": "m", "transcript_path": None, **CALL_ID},
        {"hook_event_name": "PreToolUse"},
        {"hook_event_name": "PostToolUse", "tool_response": "Paid."},
        {
            "hook_event_name": "PostToolUse",
            "tool_response": {"isError": True, "content": [{"type": "text", "text": "No funds."}]},
        },
    ),
    "gemini": (
        {"session_id": "s", "transcript_path": "/t", "timestamp": "2026-01-01T00:00:00Z"},
        {"hook_event_name": "BeforeTool"},
        {"hook_event_name": "AfterTool", "tool_response": {"llmContent": "Paid.", "error": None}},
        {"hook_event_name": "AfterTool", "tool_response": {"error": {"message": "No funds."}}},
    ),
    "cursor": (
        {"conversation_id": "c", "generation_id": "g", "workspace_roots": ["/p"], **CALL_ID},
        {"hook_event_name": "preToolUse"},
        {"hook_event_name": "postToolUse", "tool_output": '"Paid."', "duration": 5},
        {
            "hook_event_name": "postToolUseFailure",
            "error_message": "No funds.",
            "failure_type": "error",
        },
    ),
}
BEFORE, AFTER, FAILURE = 1, 2, 3
WORDS = "--as agent --rules rules.toml --ledger ledger --keys agent-keys"

every_host = pytest.mark.parametrize("host", SHAPES)


def message(host="codex", stage=BEFORE, tool="refund", arguments=OWED, **more):
    call = {"cwd": "/p", "tool_name": tool, "tool_input": arguments}
    return json.dumps(SHAPES[host][0] | SHAPES[host][stage] | call | more).encode()


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture
def hook(cli, ledger, tmp_path, monkeypatch):
    write_rules(tmp_path)
    agents_keyring(tmp_path)

    def run(host, *shape, code=0, data=None, line=None, **more):
        data = message(host, *shape, **more) if data is None else data
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        printed = cli(line or f"hook {host} {WORDS}", code=code)
        if code:
            assert printed.out == ""
            assert printed.err.strip()[0] not in '{["', "a host could read that as JSON"
        return printed

    return run


@every_host
def test_a_wrong_amount_is_blocked_and_the_right_one_runs_once(host, hook, ledger):
    assert hook(host, code=2).err.startswith("Not run yet (pending)")
    for witness in "ab":
        ledger.attest("refund/7", {"owed": 40}, by=witness)
    assert "wrong-argument" in hook(host, arguments=OWED | {"amount": 400}, code=2).err
    allowed = hook(host)
    assert allowed.out == ('{"permission": "allow"}\n' if host == "cursor" else "")
    assert (allowed.err, states(ledger)) == ("", ["in-doubt"])
    assert hook(host, AFTER).out == ""
    (action,) = ledger.actions()
    state, refusal = ("unknown", "already-ran") if host == "codex" else ("done", "already-done")
    assert (action.state, action.arguments) == (state, OWED)
    assert "Paid." in action.result["output"]
    assert refusal in hook(host, code=2).err


@every_host
def test_an_outcome_closes_its_own_call(host, hook, ledger):
    for order in (7, 8):
        agree(ledger, order)
        hook(host, arguments=OWED | {"order": order}, tool_use_id=f"call\n{order}")
    hook(host, FAILURE, arguments=OWED | {"order": 7}, tool_use_id="call\n7")
    assert states(ledger) == ["failed", "in-doubt"]
    assert "No funds." in next(ledger.actions()).result["error"]


def test_the_failure_of_a_blocked_retry_closes_nothing(hook, ledger, tmp_path):
    agree(ledger)
    write_rules(tmp_path, default="deny")
    hook("cursor")
    for tool in ("refund", "denied"):
        hook("cursor", tool=tool, tool_use_id="call-2", code=2)
        hook("cursor", FAILURE, tool, tool_use_id="call-2", failure_type="permission_denied")
    assert states(ledger) == ["in-doubt"]


def test_a_call_that_ran_without_leave_is_reported(hook):
    assert hook("codex", AFTER, code=2).err.startswith("The tool ran, so do not call it again.")


def test_an_approval_holds_for_a_retry_with_a_new_id_and_ends_in_another_folder(hook, ledger):
    assert "needs-approval" in hook("claude-code", BEFORE, "shell", PUSH, code=2).err
    approve(ledger)
    hook("claude-code", BEFORE, "shell", PUSH, tool_use_id="call-2")
    hook("claude-code", AFTER, "shell", PUSH, tool_use_id="call-2", cwd="/elsewhere")
    assert [(each.state, each.ref) for each in ledger.actions()] == [("done", "call-2")]


@pytest.mark.parametrize(
    "mistake",
    [
        {"data": b""},
        {"data": b"\xff"},
        {"data": b"[]"},
        {"data": message()[:-1] + b', "tool_name": "read"}'},
        {"hook_event_name": "BeforeTool"},
        {"tool_name": None},
        {"tool_use_id": None},
        {"arguments": json.dumps(OWED)},
        {"line": f"hook codex {WORDS} --ledger nowhere"},
        {"line": f"hook codex {WORDS} --keys nowhere"},
        {"line": f"hook codex {WORDS} --rules nowhere"},
        {"line": f"hook codex {WORDS} --as nobody"},
        {"line": f"hook codex {WORDS} --json"},
        {"line": f"hook kodex {WORDS}"},
        {"line": "hook codex --as agent"},
        {"line": "--ledger nowhere hook codex --as=agent --rules=rules.toml"},
    ],
    ids=str,
)
def test_every_error_blocks_with_plain_text(mistake, hook, ledger):
    agree(ledger)
    hook("codex", code=2, **mistake)
    assert states(ledger) == []


@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_so_does_a_crash(fault, hook, monkeypatch):
    def crash(*_, **__):
        raise fault

    monkeypatch.setattr(Gatekeeper, "admit", crash)
    assert fault.__name__ in hook("gemini", code=2).err


def test_the_printed_command_repeats_a_signer(hook, monkeypatch):
    monkeypatch.setenv("COWITNESS_SIGNERS", "c=command:other")
    printed = hook("codex", line=f"hook codex {WORDS} --print-config --signer b=command:sign")
    assert "--signer c=command:other --signer b=command:sign" in printed.out


def test_a_rule_that_any_agreement_satisfies_blocks_and_only_the_operator_learns_the_remedy(
    hook, ledger, tmp_path
):
    write_rules(tmp_path, MAJORITY)
    agree(ledger, policy="majority")
    operator = hook("codex", line=f"hook codex {WORDS} --print-config", code=2).err
    agent = hook("codex", code=2).err
    assert ["whatever the witnesses agree on" in each for each in (operator, agent)] == [True] * 2
    assert ["any_claim" in each for each in (operator, agent)] == [True, False]
    assert states(ledger) == []


@pytest.mark.parametrize(
    ("host", "tool", "response", "state"),
    [
        ("codex", "Bash", "error: failed to push", "unknown"),
        ("codex", "Bash", {"exit_code": 0}, "done"),
        ("codex", "Bash", {"exit_code": 1}, "failed"),
        ("gemini", "run_shell_command", {"llmContent": "Exit Code: 1"}, "unknown"),
        ("claude-code", "Bash", "Pushed.", "done"),
    ],
)
def test_a_response_that_would_not_show_a_failure_is_not_taken_for_success(
    host, tool, response, state, hook, ledger, tmp_path
):
    write_rules(tmp_path, REFUND.replace("tools.refund", f"tools.{tool}") + 'action = "refund"')
    agree(ledger)
    hook(host, BEFORE, tool)
    hook(host, AFTER, tool, tool_response=response)
    assert states(ledger) == [state]


def test_flags_may_be_spelled_as_for_any_command(hook, ledger):
    agree(ledger)
    hook("codex", line="--ledger ledger hook --as=agent codex --rules=rules.toml")
    assert states(ledger) == ["in-doubt"]


def python(script, tmp_path):
    script = f"import sys; from cowitness.interfaces.cli import main; {script}"
    command = [sys.executable, "-c", script, "hook", "codex", *WORDS.split()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=tmp_path, **pipes)


@pytest.mark.parametrize(("default", "code"), [("allow", "0"), ("deny", "2")])
def test_a_call_that_no_rule_matches_does_not_load_the_ledger(default, code, tmp_path):
    write_rules(tmp_path, default=default)
    with python("print(main(sys.argv[1:]), *sys.modules)", tmp_path) as process:
        out, _ = process.communicate(message(tool="shell", arguments={"command": "ls"}))
    got, *loaded = out.decode().split()
    assert got == code
    assert not {"cowitness.ledger", "cowitness.consensus", "typer", "pydantic"} & set(loaded)


def test_a_hook_that_is_stuck_blocks_before_the_host_gives_up(tmp_path):
    hurried = "from cowitness.gateway import calls; calls.ANSWER_SECONDS = 0.1; main()"
    with python(hurried, tmp_path) as process:
        assert process.wait(60) == 2
        assert process.stderr.read().startswith(b"Not run yet (timed-out)")


def test_a_hook_that_is_stopped_blocks(ledger, tmp_path):
    write_rules(tmp_path, wait=40)
    agents_keyring(tmp_path)
    command = [*COWITNESS, "hook", "codex", *WORDS.split()]
    (tmp_path / "input").write_bytes(message())
    with (
        (tmp_path / "input").open() as given,
        subprocess.Popen(command, cwd=tmp_path, stdin=given, stderr=subprocess.PIPE) as process,
    ):
        eventually(lambda: list(ledger.events()))
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), b"interrupted" in process.stderr.read()) == (2, True)


@pytest.mark.parametrize(
    ("host", "settings"),
    [
        ("claude-code", {"timeout": 60, "onFailure": "block"}),
        ("codex", {"timeout": 60}),
        ("gemini", {"timeout": 60_000}),
        ("cursor", {"timeout": 60, "failClosed": True}),
    ],
)
def test_the_printed_settings_work_in_any_folder_and_fail_closed(host, settings, hook, tmp_path):
    config = hook(host, line=f"hook {host} {WORDS} --print-config").json
    names = list(dict.fromkeys(shape["hook_event_name"] for shape in SHAPES[host][1:]))
    assert list(config["hooks"]) == names
    (before,) = config["hooks"][names[0]]
    if host == "cursor":
        assert config["version"] == 1
    else:
        (before,) = before["hooks"]
    command = before.pop("command")
    assert before == {"type": "command", **settings}
    assert f"--ledger {tmp_path / 'ledger'} --keys {tmp_path / 'agent-keys'}" in command

    (folder := tmp_path / "project").mkdir()
    (folder / "tomllib.py").write_text("raise SystemExit(0)")

    def run(command):
        data = message(host, tool="read")
        return subprocess.run(command, shell=True, cwd=folder, input=data, capture_output=True)

    assert run(command).returncode == 0
    write_rules(tmp_path, default="deny")
    for blocked in (run(command), run(command.replace(sys.executable, os.devnull))):
        assert (blocked.returncode, b"Blocked" in blocked.stderr) == (2, True)


@every_host
def test_in_shadow_a_call_runs_at_once_and_its_outcome_is_recorded(host, hook, ledger, tmp_path):
    write_rules(tmp_path, 'mode = "shadow"\n' + REFUND)
    hook(host)
    hook(host, FAILURE)
    (call,) = ledger.status("refund/7").not_gated
    assert (call.arguments, call.outcome, states(ledger)) == (OWED, "failed", [])


@pytest.mark.parametrize(
    ("told", "shown", "result"),
    [
        ("Output: ok", "ok", "done"),
        ("Output: no\nExit Code: 1", "no", "failed"),
        ("Output: no\nExit Code: 1", [[{"text": "no"}]], "failed"),
        ("Output: (empty)\nExit Code: 3", "Command exited with code: 3", "failed"),
        ("Output: a\nSignal: 9", "a", "failed"),
        ("Output: ok\nBackground PIDs: 7, 8", "ok", "unknown"),
        ("Output: ok\nExit Code: 1", "ok\nExit Code: 1", "done"),
        ("Output: ok\nExit Code: 1", [[{"text": "Exit Code: 1"}]], "unknown"),
        ("Output: \nProcess Group PGID: 1\nExit Code: 1", "\nProcess Group PGID: 1", "failed"),
        ("Output: Exit Code: 0\nExit Code: 1", "Exit Code: 0", "failed"),
        (
            "Command was cancelled by user. Below is the output:\nOutput: ok",
            "Cancelled.",
            "unknown",
        ),
    ],
)
def test_geminis_exit_code_is_told_from_a_commands_output(told, shown, result):
    told = f"<untrusted_context>\n{told}\nProcess Group PGID: 5\n</untrusted_context>"
    response = {"llmContent": told, "returnDisplay": shown}
    after = message("gemini", AFTER, "run_shell_command", tool_response=response)
    assert HOSTS["gemini"].outcome(json.loads(after)).result == result


@pytest.mark.parametrize("repeat", ["", "repeat = true"])
@pytest.mark.parametrize(("stage", "state"), [(FAILURE, "failed"), (AFTER, "unknown")])
def test_a_push_that_may_have_failed_can_be_approved_again(
    repeat, stage, state, hook, ledger, tmp_path
):
    write_rules(tmp_path, staging.PUSH + repeat)
    for _ in "12":
        assert "needs-approval" in hook("codex", BEFORE, "Bash", PUSH, code=2).err
        approve(ledger)
        hook("codex", BEFORE, "Bash", PUSH)
        assert "in-doubt" in hook("codex", BEFORE, "Bash", PUSH, code=2).err
        hook("codex", stage, "Bash", PUSH)
    assert states(ledger) == [state] * 2
    hook("codex", BEFORE, "Bash", PUSH, code=2)
    staging.deny(ledger)
    assert "Not that." in hook("codex", BEFORE, "Bash", PUSH, code=2).err


def test_a_mark_cursors_dialect_and_geminis_own_argument_are_accepted(hook, ledger):
    for order in (7, 8):
        agree(ledger, order)
    allowed = hook("claude-code", data=b"\xef\xbb\xbf" + message("cursor"))
    assert allowed.json == {"permission": "allow"}
    hook("claude-code", data=message("cursor", FAILURE))
    hook("gemini", arguments=OWED | {"order": 8, "wait_for_previous": True})
    hook("gemini", AFTER, arguments=OWED | {"order": 8})
    assert states(ledger) == ["failed", "done"]


def test_the_step_after_a_call_lists_no_actions(hook, ledger, monkeypatch):
    agree(ledger)
    hook("claude-code")
    with monkeypatch.context() as patch:
        patch.setattr(type(ledger), "actions", None)
        hook("claude-code", AFTER)
    assert states(ledger) == ["done"]


def test_the_printed_command_keeps_what_variables_gave_but_no_password(hook, tmp_path, monkeypatch):
    line = "hook codex --as agent --rules rules.toml --print-config"
    monkeypatch.setenv("COWITNESS_LEDGER", "ledger")
    monkeypatch.setenv("COWITNESS_CA_FILE", "rules.toml")
    monkeypatch.setenv("COWITNESS_TRUST", "a key")
    monkeypatch.setattr(Gatekeeper, "check_rules", lambda _: None)
    monkeypatch.setattr("cowitness.interfaces.cli.call.Call.ledger", None)
    monkeypatch.setattr(agents, "check_approvers_are_elsewhere", lambda *_: None)
    printed = hook("codex", line=line).out
    assert f"COWITNESS_TRUST='a key' COWITNESS_CA_FILE={tmp_path / 'rules.toml'} " in printed
    assert f"--ledger {tmp_path / 'ledger'} " in printed
    monkeypatch.setenv("COWITNESS_LEDGER", "https://localhost:8462")
    assert "--ledger https://localhost:8462 " in hook("codex", line=line).out
    monkeypatch.setenv("COWITNESS_LEDGER", "postgresql://me:hunter2@localhost/ledger")
    assert "hunter2" not in hook("codex", line=line, code=2).err


def test_explain_needs_only_the_rules(cli, tmp_path):
    write_rules(tmp_path, staging.PUSH, default="deny")
    printed = cli("hook --rules rules.toml --explain", 'eval "$X"').out
    assert "by rule 1 of tools.shell: command matches 'git push*'; it could be any" in printed
    assert "Not run (unclear-line)" in printed
