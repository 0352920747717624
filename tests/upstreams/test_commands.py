"""Named commands as tools."""

import asyncio
import json
import sys

import pytest

from cowitness.common.errors import InvalidInput
from cowitness.gateway.upstreams import Upstream, UpstreamFailed, command_server
from cowitness.gateway.upstreams.named_command import NamedCommand
from tests.upstreams.staging import (
    STATELESS,
    client_of,
    connected,
    has_ended,
    on_a_loop,
    pid_in,
    request,
    until,
)

SLEEPER = ["sh", "-c", "sleep 600 & echo $! > pid; wait"]
URL = "https://shop.example/orders/"


def filled(run, value, **argument):
    command = NamedCommand.read({"run": run, "arguments": {"v": argument}}, "")
    return command.command_line(b'{"v": %s}' % value.encode())[1:]


@pytest.mark.parametrize(
    ("item", "value", "expected"),
    [
        ("{v}", '"a b; $(id) {v}"', "a b; $(id) {v}"),
        ("{v}", "12345678901234567890.10", "12345678901234567890.10"),
        ("--tag={v}", '"v1.2-rc_3"', "--tag=v1.2-rc_3"),
        ('{"n": {v}}', "40.50", '{"n": 40.50}'),
        (URL + "{v}/refund", '"a/b?c#[1-9]"', URL + "a%2Fb%3Fc%23%5B1-9%5D/refund"),
        (URL + "?n={v}", "-1", URL + "?n=-1"),
        ("%{http_code} ${v} {{v}} {v}", "1", "%{http_code} ${v} {{v}} 1"),
    ],
)
def test_a_value_takes_its_place(item, value, expected):
    assert filled(["tool", item], value) == [expected]


@pytest.mark.parametrize(
    ("run", "value"),
    [
        *((["tool", "{v}"], v) for v in ('"-rf"', '" -rf"', "-1", '"@file"', '""', "1e2")),
        *((["tool", "{v}"], v) for v in (r'"a\nb"', r'"a\u0000"', r'"\ud800"', "[]", "null")),
        (["curl", "-d", "order={v}"], '"1&amount=9"'),
        (["curl", "-F", "note={v}"], '"<file"'),
        (["curl", "--json", '{"order": "{v}"}'], r'"1\", \"amount\": \"9"'),
        (["sh", "-c", "deploy {v}"], '"1; id"'),
        (["/usr/bin/ssh", "host", "deploy", "{v}"], '"1; id"'),
        (["cat", "logs/{v}"], '".."'),
        *((["curl", URL + "{v}/refund"], v) for v in ('".."', '"../admin"', '"..;"', '"."')),
    ],
)
def test_a_value_that_could_be_more_than_a_value_is_refused(run, value):
    with pytest.raises(InvalidInput, match="The argument 'v'"):
        filled(run, value)


def test_a_pattern_or_an_enum_says_what_may_stand_but_never_admits_an_option():
    assert filled(["tool", "ref={v}"], '"a/b"', pattern="[a-z/]+") == ["ref=a/b"]
    assert filled(["sudo", "{v}"], '"id"', enum=["id"]) == ["id"]
    assert filled(["tool", "{v}"], "true", type="boolean") == ["true"]
    for value, argument in [
        ('"a/b!"', {"pattern": "[a-z/]+"}),
        ('"-x"', {"pattern": ".*"}),
        ('"c"', {"enum": ["a", "b"]}),
        ("1.5", {"type": "integer"}),
        ('"1"', {"type": "number"}),
        ("1", {"type": "string"}),
    ]:
        with pytest.raises(InvalidInput):
            filled(["tool", "{v}"], value, **argument)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"env": {"A": "b"}}, "s: a server has exactly one"),
        ({"command": ["a"], "url": "https://a.example"}, "exactly one"),
        ({"command": []}, "s.command"),
        ({"url": "http://shop.example/mcp"}, "s.url: plain HTTP"),
        ({"url": "https://me:hunter2@shop.example"}, "no password"),
        ({"url": "https://a.example", "env": {"A": "b"}}, "`env` is for a program"),
        ({"url": "https://a.example", "headers": {"Key: hunter2": ""}}, "no space or colon"),
        ({"url": "https://a.example", "headers": {"Mcp-Name": "a"}}, "belongs to the protocol"),
        ({"command": ["a"], "headers": {"A": "b"}}, "are for a `url`"),
        ({"commands": {"c": ["./{name}.sh"]}}, "s.commands.c.run: a placeholder"),
        ({"commands": {"c": ["curl", "https://shop.example{path}"]}}, "a URL's host"),
        ({"commands": {"c": ["sh", "-c", "{v} now"]}}, "v may be run as code"),
        ({"commands": {"c": ["/usr/bin/env", "{v}"]}}, "v may be run as code"),
        ({"commands": {"c": {"run": ["a"], "arguments": {"v": {"pattern": "("}}}}}, "arguments.v"),
        (
            {"commands": {"c": {"run": ["a", "{v}"], "arguments": {"v": {"optional": True}}}}},
            "cannot be optional",
        ),
    ],
)
def test_a_mistake_in_the_settings_is_named_by_its_place(table, said):
    with pytest.raises(InvalidInput) as caught:
        Upstream.read(table, "s")
    assert said in str(caught.value) and "hunter2" not in str(caught.value)


@on_a_loop
async def test_a_command_gets_its_arguments_twice_and_only_those_that_it_takes(tmp_path):
    run = ["sh", "-c", 'touch ran; echo "$1"; cat; echo note > /dev/stderr', "sh", "{amount}"]
    pay = {"run": run, "arguments": {"lines": {"type": "array", "optional": True}}}
    async with client_of(tmp_path, commands={"pay": pay}) as client:
        [tool] = await client.tools()
        assert tool["inputSchema"] == {
            "type": "object",
            "properties": {"amount": {"type": ["string", "number"]}, "lines": {"type": "array"}},
            "required": ["amount"],
            "additionalProperties": False,
        }
        for arguments in ({}, {"amount": 1, "payee": "mallory"}, {"amount": 1, "lines": 2}):
            refusal = await client.result("pay", arguments)
            assert refusal["isError"] and "Not run (bad-call)" in refusal["content"][0]["text"]
        assert b"-32602" in await client.call("other", b"{}")
        assert not (tmp_path / "ran").exists()
        given = '{"amount":40.50, "lines":[1e400]}'
        assert await client.texts("pay", given.encode()) == [f"40.50\n{given}\n", "note\n"]


@on_a_loop
async def test_an_exit_code_is_an_error_and_a_missing_program_never_ran():
    async with client_of(commands={"fail": ["sh", "-c", "exit 3"], "gone": ["./gone"]}) as client:
        result = await client.result("fail")
        assert result["isError"] and "code 3" in result["content"][-1]["text"]
        with pytest.raises(UpstreamFailed, match="Cannot start") as caught:
            await client.call("gone", b"{}")
        assert not caught.value.may_have_run


@on_a_loop
async def test_secrets_do_not_come_back_even_where_the_output_is_cut(monkeypatch):
    monkeypatch.setattr(command_server, "OUTPUT_BYTES", 100)
    monkeypatch.setenv("SOURCE", 'ZZ/Z"ZZ')
    spell = (
        "import base64, json, os, urllib.parse; t = os.environ['T']; print(os.environ['STAGE'], t,"
        " json.dumps(t), urllib.parse.quote_plus(t), base64.b64encode(t.encode()).decode())"
    )
    commands = {
        "spell": [sys.executable, "-S", "-c", spell],
        "flood": ["sh", "-c", 'printf "$1"; yes "$T" | head -c 900000', "sh", "{padding}"],
    }
    env = {"T": {"env": "SOURCE"}, "STAGE": "production"}
    async with client_of(commands=commands, env=env) as client:
        assert await client.texts("spell") == ['production *** "***" *** ***\n']
        for length in range(1, 9):
            [text] = await client.texts("flood", {"padding": "x" * length})
            assert "Z" not in text and text.endswith("left out.]") and len(text) < 200


@on_a_loop
async def test_a_missing_secret_is_known_before_any_call():
    commands = {"c": {"run": ["true"], "env": {"T": {"env": "NEVER_SET"}}}}
    async with client_of(commands=commands) as client:
        with pytest.raises(InvalidInput, match="NEVER_SET"):
            await client.ready()


@pytest.mark.parametrize(
    "command", [{"run": ["sleep", "600"], "timeout": 0.05}, ["sh", "-c", "kill -9 $$"]]
)
@on_a_loop
async def test_a_command_that_does_not_exit_by_itself_may_have_run(command):
    async with client_of(commands={"c": command}) as client:
        with pytest.raises(UpstreamFailed) as caught:
            await client.call("c", b"{}")
        assert caught.value.may_have_run


@pytest.mark.parametrize("how", ["cancel", "close"])
@on_a_loop
async def test_cancelling_or_closing_ends_the_whole_group(tmp_path, how):
    async with connected(tmp_path, commands={"c": SLEEPER}) as (server, lines):
        await server.send(request(1, "tools/call", name="c"))
        pid = await pid_in(tmp_path / "pid")
        cancel = b'{"method": "notifications/cancelled", "params": {"requestId": 1}}'
        await (server.send(cancel) if how == "cancel" else server.close(grace=0))
        assert (await anext(lines)).may_have_run
        await until(lambda: has_ended(pid))


@on_a_loop
async def test_only_so_many_commands_run_at_once(monkeypatch):
    monkeypatch.setattr(command_server.CommandConnection, "most_exchanges", 2)
    async with connected(commands={"c": ["sleep", "600"]}) as (server, lines):
        for number in range(3):
            await server.send(request(number, "tools/call", name="c"))
        failure = await anext(lines)
        assert (json.loads(failure)["id"], failure.may_have_run) == (2, False)


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
@on_a_loop
async def test_each_result_is_as_the_sdk_reads_that_version(version):
    methods = pytest.importorskip("mcp_types.methods")
    meta = {"_meta": STATELESS} if version == "2026-07-28" else {}
    first = "server/discover" if meta else "initialize"
    async with connected(commands={"say": ["echo", "{word}"]}) as (server, lines):
        for method in (first, "tools/list", "tools/call"):
            await server.send(request(1, method, name="say", arguments={"word": "hi"}, **meta))
            result = json.loads(await asyncio.wait_for(anext(lines), 60))["result"]
            methods.validate_server_result(method, version, result)
        assert result["content"] == [{"type": "text", "text": "hi\n"}]
