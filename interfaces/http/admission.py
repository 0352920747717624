"""Limits on rate, size and crowding, applied before a request costs anything."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from cachetools import TTLCache
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cowitness.common.errors import Unavailable
from cowitness.interfaces.http import writes
from cowitness.interfaces.http.problems import answer_for
from cowitness.interfaces.http.shared import Metrics
from cowitness.interfaces.listening import HEADERS, Rejected, check_length, read_body
from cowitness.ledger.serving import WRITE_BYTES, messages

_REMEMBERED_ADDRESSES = 65_536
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
    """ASGI middleware. It gives `app` each request whole, or refuses it."""

    def __init__(self, app: ASGIApp, limits: Limits, metrics: Metrics) -> None:
        self._app, self._limits = app, limits
        self._responses = {n: metrics.responses.labels(f"{n}xx") for n in range(2, 6)}
        self._this_second: TTLCache[str, Iterator[int]] = TTLCache(_REMEMBERED_ADDRESSES, ttl=1)
        """Counts each address's requests, for a second from its first."""
        self._in_flight: Counter[str] = Counter()
        self._requests = self._buffered = 0
        metrics.in_flight.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, body = Request(scope, receive), list[Message]()

        async def replay() -> Message:
            return body.pop() if body else await receive()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._responses[message["status"] // 100].inc()
                message["headers"] = list((_HEADERS | dict(message["headers"])).items())
            await send(message)

        try:
            with self._admitted(request) as most:
                whole = await read_body(request, most, self._limits.body_seconds, chunked=True)
                body.append({"type": "http.request", "body": whole})
                await self._app(scope, replay, counted)
        except Rejected as rejected:
            await answer_for(rejected)(scope, receive, counted)
        return None

    @contextmanager
    def _admitted(self, request: Request) -> Iterator[int]:
        """Holds room for the request, and gives the most bytes that its body may have."""
        limits, address = self._limits, (request.scope.get("client") or ("",))[0]
        if self._requests >= limits.requests:
            raise _busy()
        if limits.rate and self._in_flight[address] >= limits.requests // 4:
            raise _too_fast(f"{limits.requests // 4} requests at once")
        if limits.rate and next(self._this_second.setdefault(address, count())) >= limits.rate:
            raise _too_fast(f"{limits.rate} requests a second")
        length, small = int(request.headers.get("Content-Length", 0)), messages.QUERY_BYTES
        check_length(length, WRITE_BYTES if request.scope["path"] == writes.PATH else small)
        reserved = length if length > small else 0
        if self._buffered + reserved > limits.buffered_bytes:
            raise _busy()
        self._requests += 1
        self._buffered += reserved
        self._in_flight[address] += 1
        try:
            yield reserved or small
        finally:
            self._requests -= 1
            self._buffered -= reserved
            self._in_flight[address] -= 1
            if not self._in_flight[address]:
                del self._in_flight[address]


def _busy() -> Rejected:
    return Rejected(503, Unavailable("busy", "The server is at its limit.", "Send it again soon."))


def _too_fast(limit: str) -> Rejected:
    error = Unavailable("rate-limited", f"One address may make {limit}.", "Slow down, or batch.")
    return Rejected(429, error)
