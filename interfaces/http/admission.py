"""Limits on rate, size and crowding, applied before a request costs anything."""

import asyncio
import time
from collections import Counter, OrderedDict
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cowitness.common.errors import InvalidInput, Unavailable
from cowitness.consensus.records.content import too_large
from cowitness.interfaces.http import statements
from cowitness.interfaces.http.metrics import Metrics
from cowitness.interfaces.http.problems import answer_for
from cowitness.interfaces.listening import Rejected
from cowitness.ledger.remote.messages import QUERY_BYTES, WRITE_BYTES

_REMEMBERED_ADDRESSES = 65_536
_ALWAYS = [(b"x-content-type-options", b"nosniff")]


@dataclass(frozen=True, slots=True)
class Limits:
    rate: int = 2000
    """Requests a second from one address, which may save up one second's worth. 0 lifts it."""
    requests: int = 4096
    """In flight at once, waits and streams included. One address gets a quarter."""
    buffered_bytes: int = 4 * WRITE_BYTES
    """Of all requests past `QUERY_BYTES`, so that large ones never crowd out the small."""
    body_seconds: float = 60


class Admission:
    def __init__(self, app: ASGIApp, limits: Limits, metrics: Metrics) -> None:
        self._app, self._limits = app, limits
        self._responses = {n: metrics.responses.labels(f"{n}xx") for n in range(2, 6)}
        self._allowances: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._in_flight: Counter[str] = Counter()
        self._requests = self._buffered = 0
        metrics.in_flight.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._responses[message["status"] // 100].inc()
                message["headers"] = _with_defaults(list(message["headers"]))
            await send(message)

        address, reserved = (scope.get("client") or ("",))[0], 0
        self._requests += 1
        self._in_flight[address] += 1
        try:
            self._check_crowd(address)
            length = _declared_length(scope)
            reserved = self._reserve(length)
            if length:
                receive = await self._buffer(receive, length)
        except Rejected as rejected:
            await answer_for(rejected)(scope, receive, counted)
        else:
            await self._app(scope, receive, counted)
        finally:
            self._requests -= 1
            self._buffered -= reserved
            self._in_flight[address] -= 1
            if not self._in_flight[address]:
                del self._in_flight[address]
        return None

    def _check_crowd(self, address: str) -> None:
        limits = self._limits
        if self._requests > limits.requests:
            raise _busy()
        if not limits.rate:
            return
        if self._in_flight[address] > limits.requests // 4:
            raise _too_fast(f"{limits.requests // 4} requests at once")
        now = time.monotonic()
        left, then = self._allowances.pop(address, (limits.rate, now))
        left = min(left + (now - then) * limits.rate, limits.rate)
        self._allowances[address] = (left - 1 if left >= 1 else left, now)
        if len(self._allowances) > _REMEMBERED_ADDRESSES:
            self._allowances.popitem(last=False)
        if left < 1:
            raise _too_fast(f"{limits.rate} requests a second")

    def _reserve(self, length: int) -> int:
        if length <= QUERY_BYTES:
            return 0
        if self._buffered + length > self._limits.buffered_bytes:
            raise _busy()
        self._buffered += length
        return length

    async def _buffer(self, receive: Receive, most: int) -> Receive:
        parts, size, more = [], 0, True
        try:
            async with asyncio.timeout(self._limits.body_seconds):
                while more:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise Rejected(400, InvalidInput("bad-request", "The body was cut short."))
                    parts.append(message.get("body", b""))
                    size, more = size + len(parts[-1]), message.get("more_body", False)
                    if size > most:
                        raise Rejected(413, too_large("A body without a Content-Length", most))
        except TimeoutError:
            raise Rejected(408, Unavailable("too-slow", "The body took too long.")) from None
        waiting: list[Message] = [{"type": "http.request", "body": b"".join(parts)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return replay


def _declared_length(scope: Scope) -> int:
    """The most bytes that the body will have."""
    headers = dict(scope["headers"])
    if b"transfer-encoding" in headers:
        return QUERY_BYTES
    most = WRITE_BYTES if scope["path"] == statements.PATH else QUERY_BYTES
    length = int(headers.get(b"content-length", 0))
    if length > most:
        raise Rejected(413, too_large("This request", most))
    return length


def _with_defaults(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    if all(name != b"cache-control" for name, _ in headers):
        headers.append((b"cache-control", b"no-store"))
    return headers + _ALWAYS


def _busy() -> Rejected:
    return Rejected(503, Unavailable("busy", "The server is at its limit.", "Send it again soon."))


def _too_fast(limit: str) -> Rejected:
    error = Unavailable("rate-limited", f"One address may make {limit}.", "Slow down, or batch.")
    return Rejected(429, error)
