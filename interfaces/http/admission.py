"""Limits on rate, size and crowding, applied before a request costs anything."""

import time
from collections import Counter
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cowitness.common.errors import Unavailable
from cowitness.interfaces.http import writes
from cowitness.interfaces.http.problems import answer_for
from cowitness.interfaces.http.shared import Metrics
from cowitness.interfaces.listening import (
    HEADERS,
    Rejected,
    check_length,
    declared_length,
    receive_body,
)
from cowitness.ledger.serving import WRITE_BYTES, messages

_HEADERS = {name.lower().encode(): value.encode() for name, value in HEADERS.items()}


@dataclass(frozen=True, slots=True)
class Limits:
    rate: int = 2000
    """Requests a second from one address. 0 lifts it."""
    requests: int = 4096
    """In flight at once, waits and streams included. One address gets a quarter."""
    buffered_bytes: int = 4 * WRITE_BYTES
    """Of all requests past `QUERY_BYTES`, so that large ones never crowd out the small."""
    body_seconds: float = 60


class Admission:
    """ASGI middleware. It gives `app` each request whole, or refuses it.

    Without `reads_bodies`, it is `app` that reads and limits a body, once it knows who sends it.
    """

    def __init__(
        self, app: ASGIApp, limits: Limits, metrics: Metrics, *, reads_bodies: bool = True
    ) -> None:
        self._app, self._limits, self._reads_bodies = app, limits, reads_bodies
        self._gauge = metrics.in_flight
        self._responses = {n: metrics.responses.labels(f"{n}xx") for n in range(2, 6)}
        self._in_flight, self._this_second = Counter[str](), Counter[str]()  # by address
        self._next_second = 0.0
        self._requests = self._buffered = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._responses[message["status"] // 100].inc()
                message["headers"] = list((_HEADERS | dict(message["headers"])).items())
            await send(message)

        try:
            await (self._admit if scope["type"] == "http" else self._app)(scope, receive, counted)
        except Rejected as rejected:
            await answer_for(rejected)(scope, receive, counted)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Holds room for the request while its body is read and it is answered."""
        address, length = (scope.get("client") or ("",))[0], declared_length(scope) or 0
        self._check_crowd(address)
        may_be_large = scope["path"] == writes.PATH or not self._reads_bodies
        check_length(length, WRITE_BYTES if may_be_large else messages.QUERY_BYTES)
        reserved = length if length > messages.QUERY_BYTES else 0
        if self._buffered + reserved > self._limits.buffered_bytes:
            raise _busy()

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        unread: list[bytes] = []
        self._gauge.inc()
        self._requests += 1
        self._buffered += reserved
        self._in_flight[address] += 1
        try:
            if self._reads_bodies:
                most = reserved or messages.QUERY_BYTES
                request = Request(scope, receive)
                unread.append(await receive_body(request, most, self._limits.body_seconds))
            await self._app(scope, replay, send)
        finally:
            self._gauge.dec()
            self._requests -= 1
            self._buffered -= reserved
            self._in_flight[address] -= 1
            if not self._in_flight[address]:
                del self._in_flight[address]

    def _check_crowd(self, address: str) -> None:
        limits = self._limits
        if self._requests >= limits.requests:
            raise _busy()
        if not limits.rate:
            return
        if self._in_flight[address] >= limits.requests // 4:
            raise _too_fast(f"{limits.requests // 4} requests at once")
        if (now := time.monotonic()) >= self._next_second:
            self._this_second.clear()
            self._next_second = now + 1
        self._this_second[address] += 1
        if self._this_second[address] > limits.rate:
            raise _too_fast(f"{limits.rate} requests a second")


def _busy() -> Rejected:
    return Rejected(503, Unavailable("busy", "The server is at its limit.", "Send it again soon."))


def _too_fast(limit: str) -> Rejected:
    error = Unavailable("rate-limited", f"One address may make {limit}.", "Slow down, or batch.")
    return Rejected(429, error)
