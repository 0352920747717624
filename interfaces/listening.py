"""Runs an ASGI application on uvicorn, for `serve`, `console`, `cosigner` and `alerts`."""

import asyncio
import logging
import socket
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.common.text import printable, quoted

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
HEAD_BYTES = 64 * 1024
_SHUTDOWN_SECONDS = 10
_ONE_LENGTH = "Send one Content-Length."


class Rejected(Exception):
    """A fault of the request, whose status does not follow from the error's class."""

    def __init__(self, status: int, error: CowitnessError) -> None:
        self.status, self.error = status, error


class Listener(uvicorn.Server):
    """It listens once it is made, and answers during `run`. Set `should_exit` to stop it."""

    def __init__(self, app: ASGIApp, host: str, port: int, **settings: Any) -> None:
        config = uvicorn.Config(
            app,
            ws="none",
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
        super().__init__(config)
        self._socket = _listen(host, port)
        self.server_address = self._socket.getsockname()[:2]
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http{'s' if config.ssl else ''}://{shown}:{self.server_address[1]}"

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with self._socket:
            super().run([self._socket])


class OneRequestListener(Listener):
    """Plain HTTP on the default install, with one request to a connection.

    A client has `seconds` to send its request and take the answer; only the server's own work
    extends that. Connections beyond `most_connections` are closed at once. Every answer has
    `headers`, the parser's own refusals included.
    """

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        *,
        seconds: float = 30,
        most_connections: int = 512,
        headers: Mapping[str, str] = HEADERS,
    ) -> None:
        always = [*headers.items(), ("Server", "cowitness"), ("Connection", "close")]

        class Protocol(H11Protocol):
            """Adds the limits for which uvicorn has no setting."""

            def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
                super().connection_made(transport)
                self._clock = self.loop.call_later(seconds, self._time_is_up)
                if len(self.connections) > most_connections:
                    transport.close()

            def connection_lost(self, exc: Exception | None) -> None:
                self._clock.cancel()
                super().connection_lost(exc)

            def send_400_response(self, msg: str) -> None:
                status = HTTPStatus.BAD_REQUEST
                if "Content-Length" in str(sys.exception()):  # the parser's complaint
                    status, msg = HTTPStatus.LENGTH_REQUIRED, _ONE_LENGTH
                head = "".join(f"{name}: {value}\r\n" for name, value in always)
                answer = f"HTTP/1.1 {status} {status.phrase}\r\n{head}Content-Type: text/plain"
                self.transport.write(f"{answer}\r\n\r\n{msg}\n".encode())
                self.transport.close()

            def _time_is_up(self) -> None:
                if self.cycle and not (self.cycle.more_body or self.cycle.response_started):
                    self._clock = self.loop.call_later(seconds, self._time_is_up)
                else:
                    self.transport.abort()

        # Or any client could fill the terminal with warnings of its malformed requests.
        logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
        super().__init__(
            app,
            host,
            port,
            http=Protocol,
            h11_max_incomplete_event_size=HEAD_BYTES,
            lifespan="off",
            proxy_headers=False,
            headers=always,
        )

    def serve_forever(self) -> None:
        """Runs on another thread, so that uvicorn leaves the command's signal handlers alone."""
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(self.run).result()
            finally:
                self.should_exit = True


async def read_body(request: Request, most: int) -> bytes:
    """Refuses the body unread, unless one Content-Length of at most `most` says where it ends."""
    if "Transfer-Encoding" in request.headers or "Content-Length" not in request.headers:
        raise Rejected(411, InvalidInput("bad-request", _ONE_LENGTH))
    if int(request.headers["Content-Length"]) > most:
        limit = f"This request may have at most {most:,} bytes."
        raise Rejected(413, InvalidInput("too-large", limit))
    try:
        return await request.body()
    except ClientDisconnect:
        raise Rejected(400, InvalidInput("bad-request", "The body ended early.")) from None


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise Unavailable(
            "cannot-listen",
            f"Cannot listen on {quoted(host)}, port {port}: {printable(str(error))}.",
            hint="Choose another --port, or another --host if the command has one.",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
