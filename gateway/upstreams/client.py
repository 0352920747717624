"""Calls a server's tools for callers that do not speak MCP: `/calls`, and witnesses."""

import asyncio
from contextlib import suppress
from itertools import count

import orjson

from cowitness.common.settings import Surroundings
from cowitness.gateway import calls, messages
from cowitness.gateway.messages import CALL, Message, encoded, is_request, leniently, part
from cowitness.gateway.upstreams import protocol
from cowitness.gateway.upstreams.connection import Connection, FailureLine, UpstreamFailed, one_line
from cowitness.gateway.upstreams.upstream import Upstream

HANDSHAKE_SECONDS = 60.0  # a launcher such as npx may first have to fetch the server
_CHECK_SECONDS = 10.0
_STATELESS = {
    messages.VERSION: protocol.STATELESS_VERSION,
    messages.CLIENT_CAPABILITIES: {},
    messages.CLIENT_INFO: protocol.IMPLEMENTATION,
}


class ToolClient:
    """One connection that many tasks share. It is made at first need, and again after it ends.

    Each method raises UpstreamFailed if the server gave no answer, or `bad-config`.
    """

    def __init__(self, upstream: Upstream, surroundings: Surroundings) -> None:
        self._upstream, self._surroundings = upstream, surroundings
        self._connecting: asyncio.Task[_ClientSession] | None = None

    async def ready(self) -> None:
        """Returns if a call would reach the server now. Ask before spending an authorisation."""
        session = await self._session()
        if self._upstream.url is None:
            return  # a program that has ended is noticed without asking, and a busy one is slow
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                await session.ask("server/discover" if session.meta else "ping", {})
        except (UpstreamFailed, TimeoutError) as error:
            if not session.connection.ending:
                raise _unavailable(error) from None
            await self._session()

    async def call(self, tool: str, arguments_json: bytes) -> bytes:
        """The JSON-RPC response. The call is sent once, and cancelling this cancels it."""
        calls.read_object(arguments_json)  # anything else could add to the request around it
        params = {"name": tool, "arguments": orjson.Fragment(one_line(arguments_json).rstrip())}
        return await (await self._session()).ask(CALL, params)

    async def tools(self) -> list[Message]:
        session = await self._session()

        async def ask(params: Message) -> Message:
            return leniently(await session.ask("tools/list", params))

        return await protocol.list_tools(ask)

    async def close(self) -> None:
        connecting, self._connecting = self._connecting, None
        if connecting:
            connecting.cancel()
            [session] = await asyncio.gather(connecting, return_exceptions=True)
            if isinstance(session, _ClientSession):
                await session.connection.close()
                await session.reading

    async def _session(self) -> "_ClientSession":
        """All who come during an attempt to connect share it, and none of them can cancel it."""
        attempt = self._connecting
        if attempt is None or _is_over(attempt):
            attempt = self._connecting = asyncio.create_task(self._connect())
        if not attempt.done():
            await asyncio.wait([attempt])
        if attempt.cancelled():
            raise UpstreamFailed("The connection was closed.")
        return attempt.result()

    async def _connect(self) -> "_ClientSession":
        session = _ClientSession(await self._upstream.connect(self._surroundings))
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await session.begin()
        except BaseException as error:
            await session.connection.close(grace=0)
            if isinstance(error, UpstreamFailed | TimeoutError):
                raise _unavailable(error) from None
            raise
        return session


class _ClientSession:
    """Matches responses to requests on one connection, and closes it when it ends."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.meta: Message = {}
        """What each request carries, if the server is stateless."""
        self._ids = count(1)
        self._waiting: dict[str, asyncio.Future[bytes]] = {}
        self.reading = asyncio.create_task(self._read())

    async def begin(self) -> None:
        """Tries the handshake first, since some servers exit on any other first message."""
        hello = {
            "protocolVersion": protocol.HANDSHAKE_VERSIONS[-1],
            "capabilities": {},
            "clientInfo": protocol.IMPLEMENTATION,
        }
        result = part(leniently(await self.ask("initialize", hello)), "result")
        if result.get("protocolVersion") in protocol.HANDSHAKE_VERSIONS:
            return await self.connection.send(encoded(method="notifications/initialized"))
        self.meta = {"_meta": _STATELESS}
        result = part(leniently(await self.ask("server/discover", {})), "result")
        versions = result.get("supportedVersions")
        if not isinstance(versions, list) or protocol.STATELESS_VERSION not in versions:
            raise UpstreamFailed("The server speaks no version of MCP that cowitness knows.")

    async def ask(self, method: str, params: Message) -> bytes:
        if self.connection.ending:
            raise UpstreamFailed(self.connection.ending)
        number = next(self._ids)
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params | self.meta}
        self._waiting[str(number)] = response = asyncio.get_running_loop().create_future()
        try:
            await self.connection.send(orjson.dumps(request))
            line: bytes = await response
        except asyncio.CancelledError:
            if method != "initialize":  # which MCP lets no one cancel
                notice = encoded(method=messages.CANCELLED, params={"requestId": number})
                await self.connection.send(notice)
            raise
        finally:
            del self._waiting[str(number)]
        if isinstance(line, FailureLine):
            raise UpstreamFailed(line.cause, may_have_run=line.may_have_run)
        return line

    async def _read(self) -> None:
        async for line in self.connection:
            message = leniently(line)
            if is_request(message):
                await self.connection.send(_reply_to(message))
            elif "method" not in message and (waiter := self._waiting.get(str(message.get("id")))):
                with suppress(asyncio.InvalidStateError):  # it was just cancelled, or answered
                    waiter.set_result(line)
        for waiter in self._waiting.values():
            with suppress(asyncio.InvalidStateError):
                waiter.set_exception(UpstreamFailed(str(self.connection.ending), may_have_run=True))
        await self.connection.close()


def _is_over(attempt: asyncio.Task[_ClientSession]) -> bool:
    return attempt.done() and bool(attempt.exception() or attempt.result().connection.ending)


def _reply_to(request: Message) -> bytes:
    """There is no model to sample, no person to ask and no root to list."""
    if request["method"] == "ping":
        return encoded(id=request["id"], result={})
    return messages.failure(request["id"], messages.METHOD_NOT_FOUND, "It only calls tools.")


def _unavailable(error: UpstreamFailed | TimeoutError) -> UpstreamFailed:
    """What fails before a call is sent leaves no doubt about the call."""
    return UpstreamFailed(getattr(error, "message", "The server did not answer in time."))
