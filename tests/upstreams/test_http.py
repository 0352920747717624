"""A server at a URL: the SDK's own, and a scripted one for all that can go wrong."""

import asyncio
import json
import os
import shutil
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager
from typing import Annotated

import pytest
import uvicorn
from aiohttp import web
from pydantic import Field

from cowitness.gateway.upstreams import FailureLine, UpstreamFailed, http, protocol, sse
from tests.http.test_limits import self_signed
from tests.postgres import free_port
from tests.support import absent
from tests.upstreams.staging import (
    STATELESS,
    client_of,
    connected,
    on_a_loop,
    request,
    until,
)

CALL = request(1, "tools/call", name="refund")
ANSWER = b'{"id":1,"result":{"n":1.10}}'
ON_LOOPBACK = """
const server = require("net").Server.prototype, listen = server.listen;
server.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done); };
"""


@asynccontextmanager
async def scripted(handle, tls=None):
    """Serves `handle`, but for the handshake. Yields the URL, and each request with its body."""
    seen = []

    async def serve(asked):
        body = await asked.read()
        seen.append((asked, body))
        message = json.loads(body or "{}")
        if message.get("method") == "initialize":
            answer = {"id": message["id"], "result": {"protocolVersion": "2025-11-25"}}
            return web.json_response(answer, headers={"Mcp-Session-Id": f"s{len(seen)}"})
        if asked.method == "DELETE" or (body and "id" not in message):
            return web.Response(status=202)
        return await handle(asked, message)

    async with serving(serve, tls) as url:
        yield url, seen


@asynccontextmanager
async def serving(handle, tls=None):
    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}/mcp"
    finally:
        await runner.cleanup()


def always(**response):
    async def handle(*_):
        return web.Response(**response)

    return handle


def events(body):
    return web.Response(body=body, content_type="text/event-stream")


async def shake_hands(server, lines):
    await server.send(request(0, "initialize"))
    await server.send(b'{"method": "notifications/initialized"}')
    assert b"2025-11-25" in await anext(lines)


@asynccontextmanager
async def sdk_server(**options):
    mcpserver = pytest.importorskip("mcp.server.mcpserver")
    tools = mcpserver.MCPServer("shop", log_level="ERROR")

    @tools.tool()
    async def where(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
        return region

    server = uvicorn.Server(uvicorn.Config(tools.streamable_http_app(**options), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            await serving


@pytest.mark.parametrize("options", [{}, {"json_response": True, "stateless_http": True}])
@on_a_loop
async def test_the_sdk_server_takes_both_versions(options):
    async with sdk_server(**options) as url:
        async with client_of(url=url) as client:
            await client.ready()
            calls = [client.texts("where", {"region": f"r{n}"}) for n in range(20)]
            assert await asyncio.gather(*calls) == [[f"r{n}"] for n in range(20)]
        async with connected(url=url) as (server, lines):
            for region in ("eu", " Zürich\n", "=?base64?ZXU=?="):
                params = {"name": "where", "arguments": {"region": region}, "_meta": STATELESS}
                await server.send(request(1, "tools/call", **params))
                assert json.loads(await anext(lines))["result"]["content"][0]["text"] == region
                assert protocol.from_header(protocol.to_header(region)) == region


@on_a_loop
async def test_a_session_is_named_in_every_request_and_ended_on_close(monkeypatch):
    monkeypatch.setenv("TOKEN", "Bearer t")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")  # not for loopback
    monkeypatch.setattr(http, "_IDLE_SECONDS", 1e-9)  # so that the DELETE must first connect
    line = b'{"id":1, "method":"tools/call","params":{"n":0.10000000000000000001}}'

    async def handle(asked, _):
        if asked.method == "GET":
            return events(b'retry: 600000\ndata: {"method":"hello"}\n\n')
        return web.Response(body=ANSWER.replace(b",", b",\r\n"), content_type="application/json")

    async with scripted(handle) as (url, seen):
        headers = {"Authorization": {"env": "TOKEN"}}
        async with connected(url=url, headers=headers) as (server, lines):
            await shake_hands(server, lines)
            await server.send(line)
            heard = {await anext(lines), await anext(lines)}
            await asyncio.gather(server.close(), server.close())
    assert heard == {b'{"method":"hello"}\n', ANSWER.replace(b",", b",  ") + b"\n"}
    assert [body for _, body in seen if body][-1] == line and seen[-1][0].method == "DELETE"
    for asked, _ in seen[1:]:
        named = [asked.headers[e] for e in ("Mcp-Session-Id", "MCP-Protocol-Version")]
        assert [*named, asked.headers["Authorization"]] == ["s1", "2025-11-25", "Bearer t"]
        assert asked.headers.getall("User-Agent")[0].startswith("cowitness/")


@pytest.mark.parametrize(
    ("response", "may_have_run"),
    [
        ({"status": 401, "text": "Bad token hunter2"}, False),
        ({"status": 429}, False),
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, False),
        ({"status": 303, "headers": {"Location": "/elsewhere"}}, True),
        ({"status": 500, "text": '{"id": 1, "error": {"code": -32603}}'}, True),
        ({"status": 504}, True),
        ({"status": 202}, True),
        ({"text": "<html>"}, True),
        ({"text": '{"id": 2, "result": {}}'}, True),
        ({"text": ANSWER.decode() + " " * 1000}, True),
        ({"body": b"id: 1\ndata: " + ANSWER, "content_type": "text/event-stream"}, True),
    ],
)
@on_a_loop
async def test_a_failure_says_whether_the_call_may_have_run(response, may_have_run, monkeypatch):
    monkeypatch.setattr(sse, "MESSAGE_BYTES", 1000)
    async with scripted(always(**response)) as (url, seen), connected(url=url) as (server, lines):
        await server.send(CALL)
        failure = await anext(lines)
    assert (json.loads(failure)["id"], failure.may_have_run, len(seen)) == (1, may_have_run, 1)
    assert b"hunter2" not in failure


@on_a_loop
async def test_the_servers_own_error_is_passed_on_under_the_requests_id():
    refuse = always(status=400, text='{"id": null, "error": {"code": -32022}}')
    async with scripted(refuse) as (url, _), connected(url=url) as (server, lines):
        await server.send(CALL)
        line = await anext(lines)
    assert json.loads(line) == {"jsonrpc": "2.0", "id": 1, "error": {"code": -32022}}
    assert not isinstance(line, FailureLine)


@on_a_loop
async def test_a_socket_that_breaks_leaves_doubt_and_one_that_never_opens_does_not():
    async def handle(asked, message):
        if message["id"] == 1:
            asked.transport.abort()
        return web.json_response({"id": 0, "result": {}})

    async with scripted(handle) as (url, seen), connected(url=url) as (server, lines):
        await server.send(request(0, "ping"))  # so that the call goes on a socket that was kept
        await anext(lines)
        await server.send(CALL)
        assert (await anext(lines)).may_have_run and len(seen) == 2
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/?key=hunter2"
        async with connected(url=url) as (server, lines):
            await server.send(CALL)
            failure = await anext(lines)
    assert not failure.may_have_run and b"hunter2" not in failure


@pytest.mark.parametrize("can_resume", [True, False])
@on_a_loop
async def test_a_broken_stream_is_resumed_and_the_call_is_not_resent(can_resume):
    async def handle(asked, _):
        if asked.method == "POST":
            return events(
                b'id: a\nretry: 1\ndata:\n\nid: b\ndata: {"method":"p"}\n\nid: c\ndata: {'
            )
        if can_resume and asked.headers.get("Last-Event-ID") == "b":
            return events(b"data: " + ANSWER + b"\n\n")
        return web.Response(status=405)

    async with scripted(handle) as (url, seen), connected(url=url) as (server, lines):
        await shake_hands(server, lines)
        await server.send(CALL)
        assert await anext(lines) == b'{"method":"p"}\n'
        last = await anext(lines)
    assert last == ANSWER + b"\n" if can_resume else last.may_have_run
    assert [body for _, body in seen].count(CALL) == 1


@on_a_loop
async def test_events_are_read_alike_wherever_the_chunks_end():
    body = b"\xef\xbb\xbfdata: a\r\n: note\r\ndata:b\r\rid: 7\nevent: other\ndata: c\n\ndata: d\n\n"

    async def chunks(size):
        for start in range(0, len(body), size):
            yield body[start : start + size]

    for size in range(1, len(body)):
        stream = sse.EventStream()
        assert [each async for each in stream.messages(chunks(size))] == [b"a\nb\n", b"d\n"]
        assert stream.last_id == "7"


@pytest.mark.parametrize("status", [404, 400])
@on_a_loop
async def test_ready_renews_a_session_that_has_expired(status):
    expired = set()

    async def handle(asked, message):
        if (session := asked.headers["Mcp-Session-Id"]) in expired or not message:
            return web.Response(status=status)
        return web.json_response({"id": message["id"], "result": {"session": session}})

    async with scripted(handle) as (url, _), client_of(url=url) as client:
        expired.add((await client.result("a"))["session"])
        await client.ready()
        session = (await client.result("a"))["session"]
        assert session not in expired
        expired.add(session)
        if status == 404:
            failures = await asyncio.gather(*map(client.result, "abc"), return_exceptions=True)
            assert [each.code for each in failures] == ["upstream-unavailable"] * 3


@on_a_loop
async def test_a_proxys_session_is_renewed_once_and_no_call_is_sent_twice():
    async def handle(asked, message):
        if asked.method == "GET" or asked.headers["Mcp-Session-Id"] == "s1":
            return web.Response(status=404)
        return web.json_response({"id": message["id"], "result": {}})

    async with scripted(handle) as (url, seen), connected(url=url) as (server, lines):
        server.renews_sessions = True
        await shake_hands(server, lines)
        for number in 1, 2:
            await server.send(request(number, "tools/call"))
        assert [(await anext(lines)).may_have_run for _ in range(2)] == [False] * 2
        await server.send(request(3, "tools/call"))
        assert json.loads(await anext(lines)) == {"id": 3, "result": {}}
    methods = [json.loads(body)["method"] for _, body in seen if body]
    assert (methods.count("initialize"), methods.count("tools/call")) == (2, 3)


@on_a_loop
async def test_a_server_without_a_handshake_is_found_and_cancelled_by_closing_the_stream():
    closed = asyncio.Event()

    async def handle(asked):
        message = await asked.json()
        methods.append(asked.headers.get("Mcp-Method"))
        if message["method"] == "initialize":
            return web.json_response({"id": None, "error": {"code": -32022}}, status=400)
        if message["method"] != "tools/call":
            result = {"supportedVersions": ["2026-07-28"], "tools": [{"name": "slow"}]}
            return web.json_response({"id": message["id"], "result": result})
        try:
            await asyncio.Future()
        finally:
            closed.set()

    methods = []
    async with serving(handle) as url, client_of(url=url) as client:
        call = asyncio.create_task(client.call("slow", b"{}"))
        await until(lambda: "tools/call" in methods)
        call.cancel()
        await closed.wait()
    assert methods == [None, "server/discover", "tools/list", "tools/call"]


@on_a_loop
async def test_tls_is_checked_against_the_ca_file(tmp_path):
    cert, both = self_signed(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(both)
    async with scripted(always(body=ANSWER), tls) as (url, seen):
        async with client_of(url=url) as client:
            with pytest.raises(UpstreamFailed, match="not trusted"):
                await client.ready()
        assert not seen
        async with connected(tmp_path, url=url, ca_file=cert.name) as (server, lines):
            await server.send(CALL)
            assert await anext(lines) == ANSWER + b"\n"


@on_a_loop
async def test_proxy_variables_apply_beyond_loopback(monkeypatch):
    async with scripted(always(status=403)) as (proxy, seen):
        monkeypatch.setenv("https_proxy", proxy.removesuffix("/mcp"))
        monkeypatch.setenv("no_proxy", "direct.invalid")
        table = {"url": "https://shop.invalid/mcp", "headers": {"Authorization": "Bearer t"}}
        async with connected(**table) as (server, lines):
            await server.send(CALL)
            assert "proxy answered with status 403" in (await anext(lines)).cause
    [(asked, _)] = seen
    assert asked.method == "CONNECT" and "Authorization" not in asked.headers


@pytest.mark.slow
@on_a_loop
async def test_the_reference_server_is_found_again_after_a_restart(tmp_path):
    program = shutil.which("mcp-server-everything") or absent("server-everything is not installed")
    port = free_port()
    (tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    env = os.environ | {"PORT": str(port), "NODE_OPTIONS": f"--require {tmp_path}/loopback.cjs"}
    async with client_of(url=f"http://127.0.0.1:{port}/mcp") as client:
        for _ in range(2):
            with pytest.raises(UpstreamFailed):
                await client.ready()
            streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
            with subprocess.Popen([program, "streamableHttp"], env=env, **streams) as server:
                try:
                    await asyncio.to_thread(next, (e for e in server.stderr if b"listening" in e))
                    await client.ready()
                    calls = [client.texts("echo", {"message": str(n)}) for n in range(150)]
                    assert await asyncio.gather(*calls) == [[f"Echo: {n}"] for n in range(150)]
                finally:
                    server.kill()
