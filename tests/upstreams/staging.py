"""What the tests of upstreams share."""

import asyncio
import json
import os
from contextlib import aclosing, asynccontextmanager
from functools import wraps
from pathlib import Path

import pytest

from cowitness.common.settings import Surroundings
from cowitness.gateway.upstreams import ToolClient, Upstream

STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def on_a_loop(test):
    """Runs an async test. With COWITNESS_LONG it runs on uvloop, which uvicorn prefers."""

    @wraps(test)
    def run(*args, **kwargs):
        runner = pytest.importorskip("uvloop") if os.environ.get("COWITNESS_LONG") else asyncio
        runner.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run


def surroundings(folder):
    return Surroundings(Path(folder), {"PATH": os.environ["PATH"]})


def client_of(folder=".", **table):
    return aclosing(_Client(Upstream.read(table, "servers.s"), surroundings(folder)))


class _Client(ToolClient):
    aclose = ToolClient.close

    async def result(self, tool, arguments=b"{}"):
        given = arguments if isinstance(arguments, bytes) else json.dumps(arguments).encode()
        return json.loads(await self.call(tool, given))["result"]

    async def texts(self, tool, arguments=b"{}"):
        return [each["text"] for each in (await self.result(tool, arguments))["content"]]


@asynccontextmanager
async def connected(folder=".", **table):
    """A connection, and the iterator of its lines."""
    connection = await Upstream.read(table, "servers.s").connect(surroundings(folder))
    try:
        yield connection, aiter(connection)
    finally:
        await connection.close(grace=0)


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def pid_in(path):
    await until(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True
