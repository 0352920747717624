"""The answer to one HTTP request of an MCP client: plain JSON if it can be, or else a stream."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping

from starlette.types import Receive, Send

from cowitness.common.errors import CowitnessError
from cowitness.gateway import messages
from cowitness.gateway.relay.requests import McpRequest

OPENING_SECONDS = 5.0
"""An answer that takes longer comes on a stream, so that the client has its headers by then."""
KEEP_ALIVE_SECONDS = 20.0

_UNREAD_BYTES = 16 * 2**20
_JSON = [(b"content-type", b"application/json")]
_EVENTS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


class Stream:
    """The lines on their way to a client. `token` is the caller's, and `confirm` checks it."""

    def __init__(self, token: str, confirm: Callable[[], None]) -> None:
        self.token, self.confirm = token, confirm
        self.request: McpRequest | None = None
        self.prefers_events = self.is_answered = self.has_ended = False
        self.headers: list[tuple[bytes, bytes]] = [(b"cache-control", b"no-store")]
        self._lines: deque[bytes] = deque()
        self._unread = 0
        self._news = asyncio.Event()

    def deliver(self, line: bytes, is_last: bool = False) -> None:
        """A client that has fallen far behind misses notifications, but never its answer."""
        if not self.has_ended and (is_last or self._unread < _UNREAD_BYTES):
            self._lines.append(line)
            self._unread += len(line)
            self.is_answered = self.has_ended = is_last
            self._news.set()

    def end(self) -> None:
        self.has_ended = True
        self._news.set()

    def refuse(self, error: CowitnessError) -> None:
        """Ends it for a caller that may no longer be served. The request is then abandoned."""
        if self.request:
            text = f"{error.message} The request is not followed any further."
            self.deliver(messages.failure(self.request.message["id"], messages.NOT_COMPLETED, text))
        self.end()

    async def respond(self, receive: Receive, send: Send, statuses: Mapping[int, int]) -> None:
        """Returns once it has ended or the client has gone. `statuses` are for errors, by code."""
        leaving = asyncio.create_task(self._end_with_client(receive))
        try:
            if self.request and not self.prefers_events:
                await self._wait(OPENING_SECONDS)
            if self.is_answered and len(self._lines) == 1 and not self.prefers_events:
                await self._send_json(send, self._lines[0], statuses)
            else:
                await self._send_events(send)
        finally:
            leaving.cancel()

    async def _end_with_client(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.end()

    async def _send_json(self, send: Send, line: bytes, statuses: Mapping[int, int]) -> None:
        error = messages.part(messages.leniently(line), "error") if b'"error"' in line else {}
        status = next((s for code, s in statuses.items() if code == error.get("code")), 200)
        headers = [*self.headers, *_JSON, (b"content-length", b"%d" % len(line))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": line})

    async def _send_events(self, send: Send) -> None:
        headers = [*self.headers, *_EVENTS]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while True:
            events = b"".join(map(_event, self._lines)) or b": waiting\n\n"
            self._lines.clear()
            self._unread, more = 0, not self.has_ended
            await send({"type": "http.response.body", "body": events, "more_body": more})
            if not more:
                return
            await self._wait(KEEP_ALIVE_SECONDS)

    async def _wait(self, seconds: float) -> None:
        if not (self._lines or self.has_ended):
            self._news.clear()
            timer = asyncio.get_running_loop().call_later(seconds, self._news.set)
            await self._news.wait()
            timer.cancel()


def _event(line: bytes) -> bytes:
    """JSON needs no line break, and one would end the event."""
    return b"event: message\ndata: " + line.translate(None, b"\r\n") + b"\n\n"
