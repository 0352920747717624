"""A gateway on loopback with one server, and a client that writes MCP's HTTP by hand."""

import asyncio
import json
import sys
import threading
import tomllib
from contextlib import ExitStack
from decimal import Decimal
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import httpx
from uvicorn.protocols.http.h11_impl import H11Protocol

from cowitness.common.settings import Surroundings
from cowitness.gateway.rules import Rules
from cowitness.gateway.upstreams import Upstream
from cowitness.interfaces.gateway.agents import Agent
from cowitness.interfaces.gateway.app import Gateway
from cowitness.interfaces.listening import Listener
from cowitness.ledger.serving import BearerTokens
from tests.gateway.staging import REFUND

OLD, NEW = "2025-11-25", "2026-07-28"
AGENTS = ("agent", "other")
PLAIN = [sys.executable, "-S", str(Path(__file__).with_name("plain_server.py"))]
RULES = REFUND + 'ignore = "does"\n[tools.drop_table]\nallow = false\n'
TAKES_TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


class Hosted:
    """`lends_token` gives every request the first agent's token, for a client that takes none."""

    def __init__(self, ledger, folder, lends_token=False, **settings):
        self._gateway, self._folder, self._stack = Gateway(ledger), folder, ExitStack()
        self.tokens = {name: BearerTokens(ledger).issue(name, 3600)[0] for name in AGENTS}
        lent = [(b"authorization", f"Bearer {self.tokens['agent']}".encode())] * lends_token

        async def app(scope, receive, send):
            await self._gateway.app(scope | {"headers": scope["headers"] + lent}, receive, send)

        self._listener = Listener(app, "127.0.0.1", 0, H11Protocol, 60, lifespan="off")
        self.url, self._loop = f"{self._listener.url}/mcp/shop", asyncio.new_event_loop()
        serving = self._listener.uvicorn.serve([self._listener._socket])
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[serving])
        self._thread.start()
        self.http = httpx.Client(timeout=60, verify=False, limits=httpx.Limits())
        self.configure(**settings)

    def configure(self, tools=RULES, default="allow", wait=60, agents=AGENTS, **upstream):
        table = tomllib.loads(f'default = "{default}"\nwait = {wait}\n{tools}', parse_float=Decimal)
        server = SimpleNamespace(
            upstream=Upstream.read(upstream or {"command": PLAIN}, ""),
            rules=Rules.of(table),
            agents=agents,
        )
        deployment = SimpleNamespace(
            settings=SimpleNamespace(url=self._listener.url),
            agents=dict.fromkeys(AGENTS, Agent()),
            servers={"shop": server},
            surroundings=Surroundings(self._folder, {}),
        )
        self._run(self._gateway.configure(deployment)).result(60)

    def client(self, version, agent="agent", capabilities=None):
        client = HandClient(self, version, self.tokens[agent], capabilities or {}, self._stack)
        return client.begin() if version == OLD else client

    def begin_closing(self):
        return self._run(self._gateway.close())

    def stop(self):
        if not self._thread.is_alive():
            return
        self._stack.close()
        self.http.close()
        self.begin_closing().result(60)
        self._listener.uvicorn.should_exit = True
        self._thread.join()

    def _run(self, job):
        return asyncio.run_coroutine_threadsafe(job, self._loop)


class HandClient:
    def __init__(self, hosted, version, token, capabilities, stack):
        self._hosted, self._stack, self._ids, self._meta = hosted, stack, count(100), {}
        self.headers = {"authorization": f"Bearer {token}", "mcp-protocol-version": version}
        if version == NEW:
            self._meta = {
                "io.modelcontextprotocol/protocolVersion": NEW,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
            }

    def begin(self):
        response = self.send("initialize", protocolVersion=OLD, capabilities={})
        self.headers["mcp-session-id"] = response.headers["mcp-session-id"]
        self.greeting = last(response)["result"]
        assert self.tell("notifications/initialized").status_code == 202
        return self

    def request(self, verb, headers=None, **body):
        """The response, of which only the headers have been read."""
        given = {n: v for n, v in (self.headers | (headers or {})).items() if v is not None}
        opened = self._hosted.http.stream(verb, self._hosted.url, headers=given, **body)
        return self._stack.enter_context(opened)

    def tell(self, method, **params):
        return self.request("POST", json={"jsonrpc": "2.0", "method": method, "params": params})

    def send(self, method, *, request=None, token=None, headers=None, **params):
        params["_meta"] = self._meta | ({} if token is None else {"progressToken": token})
        name = params.get("name") or params.get("uri") or params.get("taskId")
        mirrored = {"mcp-method": method, "mcp-name": name} if self._meta else {}
        body = {"jsonrpc": "2.0", "id": request or next(self._ids), "method": method}
        return self.request("POST", mirrored | (headers or {}), json=body | {"params": params})

    def call(self, name, arguments=None, **more):
        return self.send("tools/call", name=name, arguments=arguments or {}, **more)

    def ask(self, method, **params):
        return last(self.send(method, **params))


def heard(response):
    """The response's messages, as they come."""
    if response.headers["content-type"] == "application/json":
        yield json.loads(response.read())
    else:
        data = (line for line in response.iter_lines() if line.startswith("data: "))
        yield from (json.loads(line.removeprefix("data: ")) for line in data)


def last(response):
    return list(heard(response))[-1]


def text_in(message):
    return message["result"]["content"][0]["text"]
