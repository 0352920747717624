"""An MCP server at a URL, over Streamable HTTP, with a session or without.

No message is sent twice. A stream that breaks is resumed by a GET, which only asks for the rest.
aiohttp takes about a sixth of httpx's time for a request, but slows a start: import this late.
"""

import asyncio
import secrets
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp

from cowitness.common.network import proxy_for
from cowitness.gateway import messages
from cowitness.gateway.messages import CALL, Message, encoded, is_request, leniently, part
from cowitness.gateway.upstreams import protocol
from cowitness.gateway.upstreams.connection import (
    GRACE_SECONDS,
    ExchangeConnection,
    UpstreamFailed,
    one_line,
)
from cowitness.gateway.upstreams.program import KILL_SECONDS
from cowitness.gateway.upstreams.protocol import SESSION_HEADER, VERSION_HEADER
from cowitness.gateway.upstreams.sse import EventStream, append

_EVENTS = "text/event-stream"
_EXPIRED = "The server no longer knows the session."
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4  # many servers close after 5, and a call that crossed that would be in doubt
_RESUMPTIONS = 3  # that fail in a row
_TURNED_AWAY = (301, 307, 308, 400, 401, 403, 404, 405, 406, 407, 411, 413, 414, 415, 429, 431)
"""The statuses which say that a request was not acted on. After any other, it may have been."""


class HttpConnection(ExchangeConnection):
    """Ends when the server no longer knows its session, unless it `renews_sessions`."""

    most_exchanges = 1024

    def __init__(self, url: str, headers: Mapping[str, str], tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._url = url
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls or True
            ),
            headers={
                "user-agent": "{name}/{version}".format_map(protocol.IMPLEMENTATION),
                **{name.lower(): value for name, value in headers.items()},
                "accept": f"application/json, {_EVENTS}",
                "accept-encoding": "identity",
            },
            proxy=proxy_for(urlsplit(url)),  # aiohttp's own reading would also send ~/.netrc
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            auto_decompress=False,
        )
        self._session: dict[str, str] = {}  # the headers that the handshake has settled
        self._handshake: asyncio.Task[None] | None = None
        self._greetings: dict[str, bytes] = {}  # the client's side of the handshake, by method
        self._is_stateless = False
        self._schemas: dict[str, Message] = {}
        self._listing, self._leaving = asyncio.Lock(), asyncio.Lock()

    async def send(self, line: bytes) -> None:
        message = leniently(line)
        method = message.get("method")
        if is_request(message):
            self._is_stateless = protocol.version_named_by(message) is not None
        if cancelled := self._cancelled_by(message):
            # Without a session, closing the stream is the cancellation. In one, the server may
            # still answer, or may leave the stream open for ever.
            delay = 0 if self._is_stateless else GRACE_SECONDS
            asyncio.get_running_loop().call_later(delay, cancelled.cancel)
        if method == messages.CANCELLED and self._is_stateless:
            return
        after = self._handshake if method else None  # a server may ping before it is initialised
        task = self._exchange(message, lambda: self._answer(line, message, after))
        if method in ("initialize", "notifications/initialized"):
            self._handshake = task
            self._greetings[method] = line

    async def close(self, grace: float = GRACE_SECONDS) -> int:
        await super().close(grace)
        async with self._leaving, self._client:
            session, self._session = self._session, {}
            if SESSION_HEADER in session:
                with suppress(aiohttp.ClientError, OSError):
                    async with asyncio.timeout(KILL_SECONDS):
                        (await self._request("DELETE", session)).release()
        return 0

    async def _answer(
        self, line: bytes, message: Message, after: asyncio.Task[None] | None
    ) -> bytes | None:
        if after and not after.done():
            await asyncio.wait([after])
        if message.get("method") == "initialize" and SESSION_HEADER in self._session:
            raise UpstreamFailed("The session has already begun.")
        answer, response = await self._post(line, message)
        version = part(response, "result").get("protocolVersion")
        if message.get("method") == "initialize" and isinstance(version, str):
            self._session[VERSION_HEADER] = protocol.to_header(version)
            self._jobs.start(self._listen())
        if part(response, "error").get("code") == messages.HEADER_MISMATCH:
            self._schemas = {}  # the tool has changed, so the next call lists it again
        return answer

    async def _post(self, line: bytes, message: Message) -> tuple[bytes | None, Message]:
        """Sends a message, and returns its response both as it came and as read, if it has one."""
        headers = {"content-type": "application/json", **await self._headers_for(message)}
        stream = EventStream()
        try:
            async with await self._request("POST", headers, line) as reply:
                if reply.status not in range(200, 300):
                    return await self._refusal(reply, message)
                if message.get("method") == "initialize" and SESSION_HEADER in reply.headers:
                    self._session[SESSION_HEADER] = reply.headers[SESSION_HEADER]
                if not is_request(message):
                    return None, {}
                if reply.content_type == _EVENTS:
                    found = await self._follow(reply, stream, message)
                else:
                    found = _response_to(message, await _body(reply))
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error) from None
        if found := found or await self._resume(stream, message):
            return found
        raise UpstreamFailed("The server's reply ended without an answer.", may_have_run=True)

    async def _headers_for(self, message: Message) -> dict[str, str]:
        if protocol.version_named_by(message) is None:
            return self._session
        schema = await self._schema_for(message) if message.get("method") == CALL else None
        return {n: protocol.to_header(v) for n, v in protocol.mirrored(message, schema).items()}

    async def _schema_for(self, call: Message) -> Message | None:
        """The tool's input schema, which names the arguments that are repeated in headers."""

        async def ask(params: Message) -> Message:
            params = {**params, "_meta": messages.per_request_meta(call)}
            line = encoded(id=secrets.token_hex(8), method="tools/list", params=params)
            return (await self._post(line, leniently(line)))[1]

        name = str(part(call, "params").get("name"))
        if name not in self._schemas:
            with suppress(UpstreamFailed, TimeoutError):  # the server may take the call without
                async with asyncio.timeout(_CONNECT_SECONDS), self._listing:
                    if name not in self._schemas:
                        tools = await protocol.list_tools(ask)
                        self._schemas = {str(e.get("name")): part(e, "inputSchema") for e in tools}
        return self._schemas.get(name)

    async def _refusal(
        self, reply: aiohttp.ClientResponse, request: Message
    ) -> tuple[bytes, Message]:
        """The server's own JSON-RPC error, if it turned the request away with one."""
        # Many servers say 400, in place of 404, to a session that they do not know.
        is_unknown = reply.status == 404 or (reply.status, request.get("method")) == (400, "ping")
        if is_unknown and SESSION_HEADER in reply.request_info.headers:
            self._expire(reply.request_info.headers[SESSION_HEADER])
            raise UpstreamFailed(_EXPIRED)
        if reply.status in (400, 404):
            found = _response_to(request, await _body(reply))
            if found and "error" in found[1]:
                return found
        advice = ", and redirects are not followed" if reply.status in range(300, 400) else ""
        cause = f"The server answered with HTTP status {reply.status}{advice}."
        raise UpstreamFailed(cause, may_have_run=reply.status not in _TURNED_AWAY)

    async def _follow(
        self, reply: aiohttp.ClientResponse, stream: EventStream, request: Message
    ) -> tuple[bytes, Message] | None:
        """Passes on a stream's messages until it ends or breaks, or gives the response."""
        with suppress(aiohttp.ClientError, OSError):
            async for data in stream.messages(reply.content.iter_any()):
                if found := _response_to(request, data):
                    await _await_end(reply)
                    return found
                await self._deliver(one_line(data))
        return None

    async def _resume(self, stream: EventStream, request: Message) -> tuple[bytes, Message] | None:
        failures = 0
        while stream.last_id and self._session and failures < _RESUMPTIONS:
            await asyncio.sleep(stream.retry_seconds)
            failures += 1
            with suppress(aiohttp.ClientError, OSError, ValueError):
                async with await self._open(stream) as reply:
                    if reply.status == 200 and reply.content_type == _EVENTS:
                        failures = 0
                        if found := await self._follow(reply, stream, request):
                            return found
        return None

    async def _listen(self) -> None:
        """Keeps a stream open for what the server says of its own accord, if it offers one."""
        stream, was_open, session = EventStream(), False, self._session
        while self._session is session:
            with suppress(aiohttp.ClientError, OSError, ValueError, UpstreamFailed):
                async with await self._open(stream) as reply:
                    if reply.status == 200 and reply.content_type == _EVENTS:
                        was_open = True
                        await self._follow(reply, stream, {})
                    elif reply.status == 404 and was_open and SESSION_HEADER in session:
                        self._expire(session[SESSION_HEADER])
                        return
                    elif reply.status < 500 and reply.status not in (409, 429):
                        return
            await asyncio.sleep(stream.retry_seconds)

    def _expire(self, session: str) -> None:
        """Renews it, or else ends the connection once each request has learned its own fate."""
        if not self.renews_sessions:
            self._end_when_idle(_EXPIRED)
        elif session == self._session.get(SESSION_HEADER):
            self._session = {}
            self._handshake = self._jobs.start(self._shake_hands_again())

    async def _shake_hands_again(self) -> None:
        try:
            for line in self._greetings.values():
                await self._answer(line, leniently(line), None)
        except UpstreamFailed:
            self._end_when_idle(_EXPIRED)

    async def _open(self, stream: EventStream) -> aiohttp.ClientResponse:
        place = {"last-event-id": stream.last_id} if stream.last_id else {}
        return await self._request("GET", self._session | place)

    async def _request(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        return await self._client.request(
            method, self._url, headers=headers, data=body, allow_redirects=False
        )


async def _body(reply: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in reply.content.iter_any():
        append(body, chunk)
    return bytes(body)


async def _await_end(reply: aiohttp.ClientResponse) -> None:
    """A stream ends just after its response. Only then can its socket be used again."""
    with suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout(0.005):
            await reply.content.wait_eof()


def _response_to(request: Message, data: bytes) -> tuple[bytes, Message] | None:
    """The line and its message, if it is the response to the request."""
    message = leniently(data)
    if not is_request(request) or not ("result" in message or "error" in message):
        return None
    if message.get("id") is None and part(message, "error"):  # refused before its id was read
        return encoded(id=request["id"], error=message["error"]), message
    return (one_line(data), message) if str(message.get("id")) == str(request["id"]) else None


def _failure(error: Exception) -> UpstreamFailed:
    """The error's own text is left out, since it may hold the URL or a header."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return UpstreamFailed("The server's certificate is not trusted.")
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return UpstreamFailed("The server cannot be reached.")
        case aiohttp.ClientHttpProxyError():
            return UpstreamFailed(f"The HTTP proxy answered with status {error.status}.")
    return UpstreamFailed("The connection to the server broke.", may_have_run=True)
