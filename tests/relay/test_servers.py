"""The SDK's client, through `cowitness proxy`, before servers that know nothing of it."""

import asyncio
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from cowitness.consensus import ConsensusPolicy
from tests.gateway.staging import REFUND, agree, approve, states, write_rules
from tests.support import COWITNESS, absent

OLD, NEW = "2025-11-25", "2026-07-28"

ASKING_SERVER = """
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import InputRequiredResult

server = MCPServer("asking")

@server.tool()
def refund(order: str, amount: int, ctx: Context) -> str | InputRequiredResult:
    return f"Paid {amount}." if ctx.request_state else InputRequiredResult(request_state="sure")

server.run()
"""


def program(name):
    return shutil.which(name) or absent(f"{name} is not on the PATH")


def proxy_command(tmp_path, *server, dashes=True):
    rules = str(tmp_path / "rules.toml")
    return [
        *COWITNESS,
        "proxy",
        "--as",
        "agent",
        "--rules",
        rules,
        *["--"] * dashes,
        *map(str, server),
    ]


@asynccontextmanager
async def connected(tmp_path, mode, *server, dashes=True, **callbacks):
    try:
        from mcp import Client, StdioServerParameters, stdio_client
    except ImportError:
        absent("the mcp extra is not installed")
    command, *arguments = proxy_command(tmp_path, *server, dashes=dashes)
    own = {"COWITNESS_LEDGER": str(tmp_path / "ledger"), "KEPT": "yes"}
    parameters = StdioServerParameters(command=command, args=arguments, env=os.environ | own)
    with (tmp_path / "stderr").open("w") as log:
        async with Client(stdio_client(parameters, log), mode=mode, **callbacks) as client:
            yield client


def need_approval(ledger, tmp_path, *tools):
    ledger.add_policy(ConsensusPolicy(name="p", actions={t: {"approvals": 1} for t in tools}))
    write_rules(tmp_path, "".join(f'[tools.{t}]\npolicy="p"\napproval_only=true\n' for t in tools))


async def approved(client, ledger, tool, arguments, **more):
    waiting = await client.call_tool(tool, arguments)
    assert waiting.is_error
    assert waiting.content[0].text.startswith("Not run yet (needs-approval)")
    approve(ledger)
    result = await client.call_tool(tool, arguments, **more)
    assert not result.is_error, result
    return result


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "version"), [("legacy", OLD), (NEW, NEW)])
def test_git_commits_once(mode, version, ledger, tmp_path):
    server, repository = program("mcp-server-git"), tmp_path / "repository"

    def git(*words):
        return subprocess.check_output(["git", "-C", repository, *words], text=True)

    repository.mkdir()
    git("init", "--quiet")
    (repository / "file").write_text("text")
    need_approval(ledger, tmp_path, "git_commit")
    where = {"repo_path": str(repository)}

    async def agent():
        async with connected(tmp_path, mode, server) as client:
            assert client.protocol_version == version
            assert not (await client.call_tool("git_add", where | {"files": ["file"]})).is_error
            await approved(client, ledger, "git_commit", where | {"message": "First"})
            return await client.call_tool("git_commit", where | {"message": "First"})

    assert "already-done" in asyncio.run(agent()).content[0].text
    assert (git("log", "--format=%s"), states(ledger)) == ("First\n", ["done"])
    assert "run unchecked: git_status" in (tmp_path / "stderr").read_text()


def test_gating_write_file_is_said_to_leave_edit_file_open(ledger, tmp_path):
    server, file = program("mcp-server-filesystem"), tmp_path / "files" / "note"
    file.parent.mkdir()
    need_approval(ledger, tmp_path, "write_file", "wirte_file")

    async def agent():
        async with connected(tmp_path, "auto", server, file.parent) as client:
            assert client.protocol_version == OLD  # the server turned the newer one down
            await approved(client, ledger, "write_file", {"path": str(file), "content": "e\u0301"})

    asyncio.run(agent())
    assert (file.read_text(), states(ledger)) == ("e\u0301", ["done"])
    remarks = (tmp_path / "stderr").read_text()
    assert ", edit_file," in remarks
    assert "Rules that match no tool: wirte_file." in remarks


@pytest.mark.slow
def test_progress_elicitation_and_the_rest_pass_and_no_variable_of_ours_does(ledger, tmp_path):
    server, steps = program("mcp-server-everything"), []
    slow, asking = "trigger-long-running-operation", "trigger-elicitation-request"
    need_approval(ledger, tmp_path, slow, asking)

    async def progress(done, total, message):
        steps.append(done)

    async def answer(context, params):
        from mcp_types import ElicitResult

        return ElicitResult(action="accept", content={"name": "A reply"})

    async def agent():
        async with connected(tmp_path, "auto", server, elicitation_callback=answer) as client:
            arguments = {"duration": 0.1, "steps": 2}
            await approved(client, ledger, slow, arguments, progress_callback=progress)
            assert "A reply" in str(await approved(client, ledger, asking, {}))
            assert (await client.list_prompts()).prompts
            assert (await client.list_resources()).resources
            return json.loads((await client.call_tool("get-env", {})).content[0].text)

    environment = asyncio.run(agent())
    assert (steps, states(ledger)) == ([1, 2], ["done", "done"])
    assert environment["KEPT"] == "yes"
    assert [name for name in environment if name.startswith("COWITNESS_")] == []


@pytest.mark.slow
def test_the_new_clients_retry_after_input_required_runs_under_one_permit(ledger, tmp_path):
    agree(ledger)
    write_rules(tmp_path, REFUND)

    async def agent():
        async with connected(tmp_path, NEW, sys.executable, "-c", ASKING_SERVER) as client:
            return await client.call_tool("refund", {"order": "7", "amount": 40})

    assert asyncio.run(agent()).content[0].text == "Paid 40."
    assert states(ledger) == ["done"]


def started(tmp_path, *server):
    environment = os.environ | {"COWITNESS_LEDGER": str(tmp_path / "ledger")}
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return subprocess.Popen(proxy_command(tmp_path, *server), env=environment, **pipes)


@pytest.mark.slow
def test_a_real_task_is_followed_to_its_end(ledger, tmp_path):
    """The SDK's client has no tasks, so this one speaks for itself."""
    server, tool = program("mcp-server-everything"), "simulate-research-query"
    need_approval(ledger, tmp_path, tool)
    with started(tmp_path, server) as process:

        def ask(method, **params):
            line = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            os.write(process.stdin.fileno(), json.dumps(line).encode() + b"\n")
            return next(m for m in map(json.loads, process.stdout) if m.get("id") == method)

        me = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion=OLD, capabilities={}, clientInfo=me)
        process.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        process.stdin.flush()
        call = {"name": tool, "arguments": {"topic": "logs"}, "task": {}}
        assert "needs-approval" in ask("tools/call", **call)["error"]["message"]
        approve(ledger)
        task = ask("tools/call", **call)["result"]["task"]
        assert "logs" in str(ask("tasks/result", taskId=task["taskId"])["result"])
        process.send_signal(signal.SIGTERM)
    assert states(ledger) == ["done"]


@pytest.mark.parametrize(("end", "code"), [("exit 7", 7), ("echo started; exec sleep 600", 143)])
def test_the_proxy_and_its_server_end_together(end, code, ledger, tmp_path):
    agree(ledger)
    write_rules(tmp_path)
    params = {"name": "refund", "arguments": {"order": "7", "amount": 40}}
    with started(tmp_path, "sh", "-c", f"read call; {end}") as process:
        line = json.dumps({"id": 1, "method": "tools/call", "params": params})
        os.write(process.stdin.fileno(), f"{line}\n".encode())
        if code == 143:
            process.stdout.readline()
            process.send_signal(signal.SIGTERM)
        assert b"In doubt" in process.stdout.read()
        assert process.wait(60) == code
    assert states(ledger) == ["in-doubt"]


@pytest.mark.parametrize("end", ["terminate", "close"])
@pytest.mark.parametrize("trap", ["", 'trap "" TERM;'])
def test_a_server_behind_a_launcher_ends_too(end, trap, ledger, tmp_path):
    write_rules(tmp_path)
    os.mkfifo(alive := tmp_path / "alive")  # the server holds it open for as long as it runs
    server = f"sh -c '{trap} exec sleep 100 3> {alive}'; true"
    with started(tmp_path, "sh", "-c", server) as process, alive.open() as pipe:
        process.terminate() if end == "terminate" else process.stdin.close()
        assert process.wait(60) == 143
        assert select.select([pipe], [], [], 30)[0]


@pytest.mark.parametrize("mode", ["legacy", NEW])
def test_the_proxy_takes_a_url_and_a_header(mode, host, ledger, tmp_path, monkeypatch):
    remote = host(tools="")
    monkeypatch.setenv("SHOP_TOKEN", f"Bearer {remote.tokens['other']}")
    agree(ledger)
    write_rules(tmp_path, REFUND)

    async def agent():
        words = remote.url, "--header-env", "Authorization=SHOP_TOKEN"
        async with connected(tmp_path, mode, *words, dashes=False) as client:
            return await client.call_tool("refund", {"order": "7", "amount": 40})

    assert '"amount": 40' in asyncio.run(agent()).content[0].text
    assert states(ledger) == ["done"]
