"""A server that is a program, and the client that shares one."""

import asyncio
import os
import shutil
import signal
import sys

import pytest

from cowitness.common.errors import InvalidInput
from cowitness.gateway.upstreams import FailureLine, UpstreamFailed, program, stdio
from tests.support import absent
from tests.upstreams.staging import (
    client_of,
    connected,
    has_ended,
    on_a_loop,
    pid_in,
    request,
    until,
)

SERVER = """
import json, os, sys
def say(**message): print(json.dumps(message), flush=True)
for line in sys.stdin:
    with open("heard", "a") as heard: heard.write(line)
    message = json.loads(line)
    name = message.get("params", {}).get("name")
    if message.get("method") == "initialize":
        say(id=message["id"], result={"protocolVersion": "2025-06-18"})
    elif name == "die":
        os._exit(3)
    elif name == "ask":
        say(id=message["id"], method="ping")
        say(id="s", method="sampling/createMessage")
        replies = [json.loads(sys.stdin.readline()) for _ in "ab"]
        say(id=message["id"], result={"replies": replies})
    elif name == "pid":
        say(id=message["id"], result={"pid": os.getpid()})
"""
SCRIPTED = [sys.executable, "-S", "-c", SERVER]


@on_a_loop
async def test_lines_pass_unchanged_and_the_last_ones_come_before_the_end():
    line = b'{"id":1, "n":0.10000000000000000000001,"s":"' + b"\xc3\xa9" * 300_000 + b'"}'
    async with connected(command=["sh", "-c", "cat; printf '\\n{}'; exit 7"]) as (server, lines):
        await server.send(line)
        assert await server.close() == 7
        assert [each async for each in lines] == [line + b"\n", b"{}\n"]


@on_a_loop
async def test_a_program_gets_its_folder_and_only_the_variables_given(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE", "secret")
    command, env = ["sh", "-c", 'echo "$PWD $TOKEN $SOURCE."'], {"TOKEN": {"env": "SOURCE"}}
    async with connected(tmp_path, command=command, env=env) as (_, lines):
        assert await anext(lines) == f"{tmp_path} secret .\n".encode()


@on_a_loop
async def test_a_server_behind_a_launcher_is_killed_if_it_ignores_sigterm(monkeypatch):
    monkeypatch.setattr(program, "KILL_SECONDS", 0.05)
    inner = 'trap "" TERM; echo $$; exec sleep 600'
    async with connected(command=["sh", "-c", f"sh -c '{inner}'; true"]) as (server, lines):
        pid = int(await anext(lines))
        patient = asyncio.create_task(server.close(grace=600))
        assert await server.close(grace=0) == await patient == -signal.SIGTERM
        await until(lambda: has_ended(pid))


@on_a_loop
async def test_it_ends_when_the_program_exits_though_a_child_holds_the_pipe():
    async with connected(command=["sh", "-c", "sleep 600 & echo $!"]) as (server, lines):
        [pid] = [int(line) async for line in lines]
        await until(lambda: has_ended(pid))
        assert server.ending == "The server has ended."


@on_a_loop
async def test_a_line_past_the_limit_ends_the_connection(monkeypatch):
    monkeypatch.setattr(program, "MESSAGE_BYTES", 1000)
    async with connected(command=["cat", "/dev/zero"]) as (server, lines):
        assert [line async for line in lines] == []
        assert "more than" in server.ending


@on_a_loop
async def test_requests_are_refused_once_too_much_is_unread(monkeypatch):
    monkeypatch.setattr(stdio, "MESSAGE_BYTES", 1000)
    async with connected(command=["sleep", "600"]) as (server, lines):
        await server.send(request(1, "ping", padding="x" * 2**21))
        await server.send(request(2, "ping"))
        failure = await anext(lines)
        assert (
            isinstance(failure, FailureLine) and b'"id": 2' in failure and not failure.may_have_run
        )


@on_a_loop
async def test_a_dead_server_is_started_again_and_the_call_is_not_resent(tmp_path):
    async with client_of(tmp_path, command=SCRIPTED) as client:
        first, same = await asyncio.gather(client.result("pid"), client.result("pid"))
        with pytest.raises(UpstreamFailed) as caught:
            await client.call("die", b"{}")
        assert (caught.value.code, caught.value.may_have_run) == ("upstream-lost", True)
        await client.ready()
        assert first == same != (second := await client.result("pid"))
    assert (tmp_path / "heard").read_text().count('"die"') == 1
    assert has_ended(second["pid"])


@on_a_loop
async def test_the_client_answers_pings_refuses_the_rest_and_passes_on_a_cancellation(tmp_path):
    async with client_of(tmp_path, command=SCRIPTED) as client:
        pong, refusal = (await client.result("ask"))["replies"]
        assert (pong["result"], refusal["error"]["code"]) == ({}, -32601)
        call = asyncio.create_task(client.call("hang", b'{"n":\n1.10}'))
        await until(lambda: '{"n": 1.10}' in (tmp_path / "heard").read_text())
        call.cancel()
        await until(lambda: '"requestId": 3' in (tmp_path / "heard").read_text())
        with pytest.raises(InvalidInput):
            await client.call("read", b'{}, "name": "die"')


@pytest.mark.parametrize("command", [["./missing"], ["false"]])
@on_a_loop
async def test_a_server_that_does_not_start_leaves_no_doubt(command):
    async with client_of(command=command) as client:
        for attempt in (client.ready(), client.call("refund", b"{}")):
            with pytest.raises(UpstreamFailed) as caught:
                await attempt
            assert caught.value.code == "upstream-unavailable"


@on_a_loop
async def test_closing_the_client_during_the_handshake_ends_the_server(tmp_path):
    async with client_of(tmp_path, command=["sh", "-c", "echo $$ > pid; sleep 600"]) as client:
        waiting = asyncio.create_task(client.ready())
        pid = await pid_in(tmp_path / "pid")
    with pytest.raises(UpstreamFailed):
        await waiting
    assert has_ended(pid)


@pytest.mark.slow
@on_a_loop
async def test_the_reference_server_takes_many_calls_and_leaves_no_file_open():
    server = shutil.which("mcp-server-everything") or absent("server-everything is not installed")
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    async with client_of(command=[server]) as client:
        answers = await asyncio.gather(
            *(client.texts("echo", {"message": str(n)}) for n in range(200))
        )
        assert answers == [[f"Echo: {n}"] for n in range(200)]
        assert "echo" in [tool["name"] for tool in await client.tools()]
    await until(lambda: len(os.listdir("/proc/self/fd")) <= before)  # noqa: PTH208
