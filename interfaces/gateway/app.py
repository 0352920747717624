"""The gateway's ASGI application: it authenticates a request, and hands it to an endpoint."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from cowitness.common.errors import NotFound
from cowitness.common.text import quoted
from cowitness.gateway.upstreams import ToolClient
from cowitness.interfaces.gateway.callers import Authenticator, Caller
from cowitness.interfaces.gateway.calls import CallsEndpoint, refusal
from cowitness.interfaces.gateway.hooks import answer_hook
from cowitness.interfaces.gateway.mcp import McpEndpoint
from cowitness.interfaces.gateway.mcp_checks import check_site
from cowitness.interfaces.gateway.servers import GatedServer
from cowitness.ledger import Ledger

if TYPE_CHECKING:
    from cowitness.interfaces.deployment.file import Deployment

PREFIXES = ("/mcp/", "/calls/", "/hook/")

_GRACE_SECONDS = 30


class Gateway:
    """Serves the paths that begin with `PREFIXES`. Use it on one event loop."""

    def __init__(self, ledger: Ledger) -> None:
        """Raises `needs-database`, since tokens are kept there."""
        self._ledger, self._authenticator = ledger, Authenticator(ledger)
        self._mcp, self._calls = McpEndpoint(), CallsEndpoint()
        self._url = ""
        self._servers: dict[str, GatedServer] = {}
        self._probes: list[asyncio.Task[None]] = []
        self._retiring: dict[ToolClient, asyncio.Task[None]] = {}

    async def configure(self, deployment: "Deployment") -> None:
        """Takes up a file, or a change of it. Calls that wait or run go on."""
        earlier, self._servers = self._servers, {}
        for name, table in deployment.servers.items():
            place = table.upstream, deployment.surroundings
            server = earlier.pop(name, None) or GatedServer(self._ledger, name, *place)
            if server.upstream != table.upstream:
                self._retire(server.client)
                server.connect_to(*place)
            server.permit(table.agents, table.rules)
            self._servers[name] = server
        for server in earlier.values():
            server.permit((), server.rules)
            self._retire(server.client)
        self._url = deployment.settings.url
        self._mcp.configure(self._servers)
        for probe in self._probes:
            probe.cancel()
        self._probes = [asyncio.create_task(each.probe()) for each in self._servers.values()]
        await self._authenticator.configure(deployment.agents)

    def health(self) -> dict[str, str | None]:
        """By place in the file, what is wrong, or None."""
        servers = {f"servers.{name}": each.trouble for name, each in self._servers.items()}
        return servers | self._authenticator.health()

    async def close(self) -> None:
        """Tells the calls that wait to call again, and gives those that run some time to end."""
        for probe in self._probes:
            probe.cancel()
        await asyncio.gather(self._mcp.close(), self._close_calls())

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, (door, _, rest) = Request(scope, receive), scope["path"][1:].partition("/")
        name, _, tool = rest.partition("/")
        answer: ASGIApp
        try:
            check_site(request.headers, self._url)
            if door == "hook":
                caller = await self._hooks_caller(request)
                answer = await answer_hook(request, caller, rest, self._calls)
            else:
                caller = await self._caller(request, name)
                if door == "calls" and tool:
                    answer = await self._calls.answer(request, caller, tool)
                elif door == "mcp" and not tool:
                    answer = partial(self._mcp.serve, caller)
                else:
                    raise NotFound("unknown-route", "Use /mcp/SERVER or /calls/SERVER/TOOL.")
        except Exception as error:  # noqa: BLE001 (each is answered, and logged if it is ours)
            answer = refusal(error)
        await answer(scope, receive, send)

    async def _caller(self, request: Request, server_name: str) -> Caller:
        """The token comes first, so that strangers learn no server's name."""
        agent, check = await self._authenticator.identify(request.headers.get("authorization", ""))
        if (server := self._servers.get(server_name)) is None or server.upstream.is_hook:
            raise NotFound("unknown-server", f"There is no server {quoted(server_name)}.")
        server.require_open_to(agent)
        return Caller(agent, server, check)

    async def _hooks_caller(self, request: Request) -> Caller:
        """The file, and not the hook, says which rules an agent has."""
        agent, check = await self._authenticator.identify(request.headers.get("authorization", ""))
        for server in self._servers.values():
            if server.upstream.is_hook and agent in server.agents:
                return Caller(agent, server, check)
        raise NotFound(
            "unknown-server", f"The gateway has no rules for the hook of {quoted(agent)}."
        )

    def _retire(self, client: ToolClient) -> None:
        async def close_when_idle() -> None:
            await self._calls.finished(client)
            await client.close()
            del self._retiring[client]

        self._retiring[client] = asyncio.create_task(close_when_idle())

    async def _close_calls(self) -> None:
        self._calls.stop_waiting()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._calls.finished(), _GRACE_SECONDS)
        clients = [*self._retiring, *(each.client for each in self._servers.values())]
        await asyncio.gather(*(each.close() for each in clients))
        await asyncio.gather(self._calls.finished(), *self._retiring.values())  # to be recorded
