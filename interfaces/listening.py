"""Runs an ASGI application on uvicorn, for `up`, `serve`, `console`, `cosigner` and `alerts`."""

import asyncio
import logging
import math
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.common.text import printable, quoted

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HEAD_BYTES = 64 * 1024
_CHUNKED_BYTES = 5 * 2**20  # more than any route takes in chunks
_HEAD_TOO_LONG = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    b"A request's line and headers may have 64 KiB.\n"
)
_REQUEST_SECONDS = 30
_SHUTDOWN_SECONDS = 10


class Rejected(Exception):
    """A fault of the request, whose status does not follow from the error's class."""

    def __init__(self, status: int, error: CowitnessError) -> None:
        self.status, self.error = status, error


class Listener:
    """Serves an application. It takes its port at once, and answers in `run`.

    `protocol` and `settings` are uvicorn's. A client has `seconds` to send a request's line and
    headers. A connection beyond `most_connections` is closed at once. Unless it `listens` from
    the start, connections are refused until `listen`.
    """

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        protocol: type[asyncio.Protocol],
        seconds: float,
        most_connections: float = math.inf,
        listens: bool = True,
        **settings: Any,
    ) -> None:
        connections: dict[object, _Connection] = {}  # by the addresses of their two ends

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            connection = connections.get((scope.get("client"), scope.get("server")))
            await (partial(connection.answer, app) if connection else app)(scope, receive, send)

        config = uvicorn.Config(
            answer,
            http=cast(Any, partial(_Connection, protocol, connections, seconds, most_connections)),
            h11_max_incomplete_event_size=_HEAD_BYTES,
            ws="none",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            **settings,
        )
        try:
            config.load()
        except OSError as error:
            message = f"Cannot use the TLS certificate and its key: {error.strerror}."
            raise InvalidInput("bad-certificate", printable(message)) from None
        # Or any client could fill the terminal with warnings of its malformed requests.
        logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
        self.uvicorn = uvicorn.Server(config)
        """Set its `should_exit` to end `run`."""
        self._socket = _bound(host, port)
        self.server_address = self._socket.getsockname()[:2]
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http{'s' if config.ssl else ''}://{shown}:{self.server_address[1]}"
        if listens:
            self.listen()

    def listen(self) -> None:
        with _taking(*self.server_address):
            self._socket.listen(self.uvicorn.config.backlog)

    def run(self) -> None:
        with self._socket:
            self.uvicorn.run([self._socket])

    async def serve(self) -> None:
        """As `run`, on the caller's loop. The caller handles signals."""
        vars(self.uvicorn)["capture_signals"] = nullcontext
        with self._socket:
            await self.uvicorn.serve([self._socket])


class OneRequestListener(Listener):
    """Plain HTTP on the default install, with one request to a connection."""

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        *,
        seconds: float = _REQUEST_SECONDS,
        most_connections: int = 512,
    ) -> None:
        always = [*HEADERS.items(), ("Server", "cowitness"), ("Connection", "close")]
        super().__init__(
            app, host, port, H11Protocol, seconds, most_connections, lifespan="off", headers=always
        )

    def serve_forever(self) -> None:
        """Runs on another thread, so that uvicorn leaves the command's signal handlers alone."""
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(self.run).result()
            finally:
                self.uvicorn.should_exit = True


class _Connection:
    """An asyncio protocol that passes every call on to uvicorn's, and adds limits that it lacks.

    They are on the number of connections, and on the size and time of a request's head. uvicorn
    limits that size only with h11, on which a write to `serve` takes 1.17 times the CPU.
    """

    def __init__(
        self,
        protocol: Callable[..., asyncio.Protocol],
        connections: dict[object, "_Connection"],
        seconds: float,
        most_connections: float,
        **uvicorn_options: Any,
    ) -> None:
        self._protocol, self._all = protocol(**uvicorn_options), connections
        self._seconds, self._most_connections = seconds, most_connections
        self._requests = self._unsent = 0
        self._room = _HEAD_BYTES
        """The bytes that may still arrive before the application gets its next request."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._protocol, name)

    def connection_made(self, transport: asyncio.Transport) -> None:
        ends = (transport.get_extra_info(name) or () for name in ("peername", "sockname"))
        self._transport, self._ends = transport, tuple(end[:2] for end in ends)
        self._all[self._ends] = self
        self._start_clock()
        self._protocol.connection_made(transport)
        if len(self._all) > self._most_connections:
            transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._clock.cancel()
        self._all.pop(self._ends, None)
        self._protocol.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._room -= len(data)
        self._protocol.data_received(data)
        if self._room < 0:  # if these bytes began a request, `answer` makes room first
            asyncio.get_running_loop().call_soon(self._check_room)

    async def answer(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Runs `app`, with the clock stopped and room for the body, which `app` must limit."""
        length = declared_length(scope)
        self._room = _HEAD_BYTES + (_CHUNKED_BYTES if length is None else length)
        self._clock.cancel()
        self._requests += 1
        try:
            await app(scope, partial(self._chunk, receive) if length is None else receive, send)
        finally:
            self._requests -= 1
            if not self._requests and self._ends in self._all:
                self._start_clock()

    async def _chunk(self, receive: Receive) -> Message:
        """After a body's last chunk, takes back the room that it left unused."""
        message = await receive()
        if not message.get("more_body"):
            self._room = min(self._room, _HEAD_BYTES)
        return message

    def _check_room(self) -> None:
        if self._room < 0 and not self._transport.is_closing():
            if not self._requests:
                self._transport.write(_HEAD_TOO_LONG)
            self._transport.close()

    def _start_clock(self) -> None:
        self._clock = asyncio.get_running_loop().call_later(self._seconds, self._time_is_up)

    def _time_is_up(self) -> None:
        """A client that is slow to take a long answer gets more time, while it takes some."""
        unsent, self._unsent = self._unsent, self._transport.get_write_buffer_size()
        if self._unsent in (0, unsent):
            self._transport.abort()
        else:
            self._start_clock()


def declared_length(scope: Scope) -> int | None:
    """The length of a request's body, or None if it comes in chunks."""
    headers = dict(scope["headers"])
    return None if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))


async def read_body(request: Request, most: int, seconds: float = _REQUEST_SECONDS) -> bytes:
    """As `receive_body`, but it must have a Content-Length."""
    if declared_length(request.scope) is None or "Content-Length" not in request.headers:
        raise Rejected(411, InvalidInput("bad-request", "Send one Content-Length."))
    return await receive_body(request, most, seconds)


async def receive_body(request: Request, most: int, seconds: float = _REQUEST_SECONDS) -> bytes:
    """A body of at most `most` bytes, sent within `seconds`. Raises `Rejected` for any other."""
    check_length(declared_length(request.scope) or 0, most)
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(seconds):
            while more:
                message = await request.receive()
                if message["type"] != "http.request":
                    raise Rejected(400, InvalidInput("bad-request", "The body was cut short."))
                body += message.get("body", b"")
                more = message.get("more_body", False)
                check_length(len(body), most, "A body without a Content-Length")
    except TimeoutError:
        raise Rejected(408, Unavailable("too-slow", "The body took too long.")) from None
    return bytes(body)


def check_length(length: int, most: int, what: str = "This request") -> None:
    if length > most:
        raise Rejected(413, InvalidInput("too-large", f"{what} may have at most {most:,} bytes."))


def _bound(host: str, port: int) -> socket.socket:
    """As `socket.create_server`, which would also listen."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with _taking(host, port), socket.socket(family) as new:
        new.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        new.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        if family == socket.AF_INET6:
            new.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        new.bind((host, port))
        return new.dup()


@contextmanager
def _taking(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError, TypeError) as error:
        raise Unavailable(
            "cannot-listen",
            f"Cannot listen on {quoted(host)}, port {port}: {printable(str(error))}.",
            hint="Choose another address, with --port, --host or --listen.",
        ) from None
