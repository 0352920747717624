import json
import os
import sys
from contextlib import ExitStack

import pytest

from cowitness.ledger import Ledger
from tests.support import COWITNESS, require


class Agent:
    """The SDK's client, called without `await`."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def __call__(self, tool, **arguments):
        result = self.start(tool, **arguments).result(60)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        assert len(result.content[0].text.encode()) < 25_000
        return result.structured_content

    def refused(self, tool, **arguments):
        result = self.start(tool, **arguments).result(60)
        assert result.is_error, result.content
        return json.loads(result.content[0].text)["error"]

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}


@pytest.fixture(scope="package")
def schemas_made_once():
    """Most of a server's start goes to the SDK's schemas, which are alike for every server."""
    require("mcp")
    from mcp.server.mcpserver.tools import Tool

    made, make = {}, Tool.from_function

    def bound(method, **terms):
        if method.__func__ not in made:
            made[method.__func__] = make(method, **terms)
        return made[method.__func__].model_copy(update={"fn": method})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tool, "from_function", bound)
        yield


@pytest.fixture
def connect(schemas_made_once, tmp_path):
    """An agent's tools: in this process, or with `stdio` from `cowitness mcp` in its own.

    `terms` are the operator's in this process, and `flags` in the other.
    """
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters, stdio_client

    from cowitness.interfaces.mcp.server import LedgerServer

    with start_blocking_portal() as portal, ExitStack() as stack:

        def connect(
            name, location=tmp_path / "ledger", keys=None, *, stdio=False, flags=(), **terms
        ):
            keys = keys or f"{location}-keys"
            if stdio:
                words = ["mcp", "--as", name, "--ledger", str(location), "--keys", str(keys)]
                command = StdioServerParameters(
                    command=COWITNESS[0],
                    args=[*COWITNESS[1:], *words, *flags],
                    env=dict(os.environ),
                )
                server = stdio_client(command, errlog=sys.__stderr__)
            else:
                ledger = stack.enter_context(Ledger(location, keys=keys, by=name))
                server = LedgerServer(ledger, name, **terms)
            client = stack.enter_context(portal.wrap_async_context_manager(Client(server)))
            return Agent(portal, client)

        yield connect
