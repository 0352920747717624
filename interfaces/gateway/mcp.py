"""`/mcp/SERVER`: MCP over Streamable HTTP, with sessions (2025-11-25) and without (2026-07-28).

Each session has its own connection to the server. An agent's requests without a session share
one, and no two agents ever do.
"""

import asyncio
import secrets
import time
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from cowitness.gateway import messages
from cowitness.gateway.calls import as_refusal, is_temporary
from cowitness.gateway.messages import Message, part
from cowitness.gateway.relay.relay import McpRelay
from cowitness.gateway.relay.requests import McpRequest
from cowitness.gateway.upstreams.protocol import SESSION_HEADER
from cowitness.interfaces.gateway import mcp_checks
from cowitness.interfaces.gateway.callers import Caller
from cowitness.interfaces.gateway.mcp_checks import Rejection
from cowitness.interfaces.gateway.mcp_sessions import McpSession
from cowitness.interfaces.gateway.mcp_streams import Stream
from cowitness.interfaces.gateway.servers import GatedServer
from cowitness.ledger import InvalidInput

SESSIONS = 32
"""For each agent and server, since each may hold a process."""
IDLE_SECONDS = 30 * 60.0
CHECK_SECONDS = 5.0
"""Between two checks of the tokens of open streams."""
SHUTDOWN_SECONDS = 30.0
LISTING_SECONDS = 10.0


class McpEndpoint:
    """Serves callers that have been authenticated. Use it on one event loop."""

    def __init__(self) -> None:
        self._is_closing = False
        self._sessions: set[McpSession] = set()  # one that has ended stays until its server has
        self._by_id: dict[str, McpSession] = {}
        self._shared: dict[tuple[str, GatedServer], McpSession] = {}
        self._checking: asyncio.Task[None] | None = None

    def configure(self, servers: Mapping[str, GatedServer]) -> None:
        """Ends the sessions whose server has gone or moved, or is closed to their agent."""
        self._checking = self._checking or asyncio.create_task(self._keep_checking())
        for session in self._sessions:
            server = servers.get(session.server.name)
            is_same = server is session.server and server.upstream == session.upstream
            if not (is_same and session.agent in session.server.agents):
                session.end("The server's settings have changed.")
            session.rules_reloaded()

    async def serve(self, caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        headers, message = Headers(scope=scope), Message()
        stream = Stream(f"{caller.server.name} {headers.get('authorization')}", caller.confirm)
        try:
            mcp_checks.check_method(scope["method"], headers)
            if scope["method"] == "POST":
                line, message = await mcp_checks.read_message(Request(scope, receive))
                session, status = await self._post(line, message, headers, stream, caller)
            else:
                session, status = self._session_named(headers, caller), None
            if scope["method"] == "DELETE":
                session.end("The session has ended.")
                status = 204
        except Rejection as rejection:
            return await rejection.response(message)(scope, receive, send)
        if status:
            return await Response(status_code=status)(scope, receive, send)
        with session.carrying(stream):
            await stream.respond(receive, send, mcp_checks.STATUSES if session.is_shared else {})

    async def close(self) -> None:
        """Tells the calls that wait to call again, and gives those that run time to be recorded."""
        self._is_closing = True
        for session in self._sessions:
            session.end("The gateway is stopping.", SHUTDOWN_SECONDS)
        await asyncio.gather(*(each.life for each in self._sessions))
        if self._checking:
            self._checking.cancel()

    async def _post(
        self, line: bytes, message: Message, headers: Headers, stream: Stream, caller: Caller
    ) -> tuple[McpSession, int | None]:
        """Passes a message on. Returns its session, and a status if it will get no answer."""
        is_sessionless = mcp_checks.check_headers(headers, message)
        if is_sessionless:
            session = self._shared_session(caller)
        elif message.get("method") == "initialize" and "id" in message:
            session = self._new_session(caller, stream)
        else:
            session = self._session_named(headers, caller)
            stream.prefers_events = headers.get("accept", "").startswith("text/event-stream")
        if (relay := await session.relay()) is None:
            raise Rejection(502, "The server cannot be started. Its operator has been told why.")
        if is_sessionless and message.get("method") == messages.CALL:
            mcp_checks.check_arguments(headers, message, await _schema_for(message, relay))
        try:
            if messages.is_request(message):
                stream.request = McpRequest(line, message, stream.deliver, caller.confirm)
                relay.ask(stream.request)
                return session, None
            if not is_sessionless:  # where nothing says whose request a notification is about
                relay.tell(line, message)
                session.told(message)
        except InvalidInput as error:
            raise Rejection(400, error.message) from None
        return session, 202

    def _session_named(self, headers: Headers, caller: Caller) -> McpSession:
        if SESSION_HEADER not in headers:
            raise Rejection(400, "Begin with initialize, and then send its Mcp-Session-Id.")
        session = self._by_id.get(headers[SESSION_HEADER])
        if not session or session.has_ended or not session.belongs_to(caller):
            raise Rejection(404, "There is no such session. Begin a new one with initialize.")
        return session

    def _shared_session(self, caller: Caller) -> McpSession:
        key = caller.name, caller.server
        if key not in self._shared or self._shared[key].has_ended:
            self._shared[key] = self._start(caller, is_shared=True)
        return self._shared[key]

    def _new_session(self, caller: Caller, stream: Stream) -> McpSession:
        session, name = self._start(caller, is_shared=False), secrets.token_urlsafe(32)
        self._by_id[name] = session
        session.life.add_done_callback(lambda _: self._by_id.pop(name))
        stream.headers.append((SESSION_HEADER.encode(), name.encode()))
        return session

    def _start(self, caller: Caller, is_shared: bool) -> McpSession:
        """At the limit it ends the longest idle session, since many clients never end theirs."""
        if self._is_closing:
            raise Rejection(503, "The gateway is stopping. Call again later.")
        own = [each for each in self._sessions if each.belongs_to(caller)]
        live = [each for each in own if not (each.has_ended or each.is_shared)]
        is_full = len(live) >= SESSIONS and not is_shared
        idle = min((each for each in live if each.is_idle), key=lambda e: e.used, default=None)
        if (is_full and not idle) or len(own) > 2 * SESSIONS:
            raise Rejection(429, f"An agent may have {SESSIONS} sessions with a server.")
        if is_full and idle:
            idle.end("The agent has too many sessions.")
        session = McpSession(caller.name, caller.server, is_shared)
        self._sessions.add(session)
        session.life.add_done_callback(lambda _: self._sessions.remove(session))
        return session

    async def _keep_checking(self) -> None:
        """Ends idle sessions, and the streams of tokens that no longer hold."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            by_token: dict[str, list[Stream]] = {}
            for session in self._sessions:
                is_old = session.used + IDLE_SECONDS < time.monotonic()
                if is_old and session.is_idle and not session.has_ended:
                    session.end("The session was idle for too long.")
                for stream in session.streams:
                    by_token.setdefault(stream.token, []).append(stream)
            for streams in by_token.values():
                await _check_token(streams)


async def _check_token(streams: list[Stream]) -> None:
    """While the ledger is away they stay open, since it authorises nothing then."""
    try:
        await asyncio.to_thread(streams[0].confirm)
    except Exception as error:  # noqa: BLE001 (any other failure ends them)
        if not is_temporary(refusal := as_refusal(error)):
            for stream in streams:
                stream.refuse(refusal)


async def _schema_for(call: Message, relay: McpRelay) -> Message:
    """The tool's input schema, which says what arguments the headers repeat."""
    relay.offer.begin(messages.per_request_meta(call))
    if (listing := relay.offer.listing) and not listing.done():
        await asyncio.wait([listing], timeout=LISTING_SECONDS)
    return part(relay.offer.tools.get(str(part(call, "params").get("name")), {}), "inputSchema")
