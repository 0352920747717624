"""The HTTP client for servers, cosigners and webhooks.

It bounds each exchange in time and size, and follows no redirect or proxy. Import it only where
a request is about to be made: urllib3 would slow the start of every local command.
"""

import http.client
import os
import socket
import ssl
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple, cast
from urllib.parse import SplitResult

from urllib3 import BaseHTTPResponse
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import SKIP_HEADER, Retry

_CONNECT_SECONDS = 10.0
_IDLE_CONNECTIONS = 64
_RETRY = Retry()  # only for its reading of Retry-After


class RequestFailed(Exception):
    """Its text gives the cause, and repeats neither the URL nor anything that the peer sent."""


class Untrusted(RequestFailed):
    def __init__(self, reason: str) -> None:
        super().__init__("its certificate is not trusted")
        self.reason = reason


class Oversized(RequestFailed):
    """The answer is longer than the caller allows."""


class HttpAnswer(NamedTuple):
    status: int
    body: bytes
    retry_after: float
    """The seconds that its Retry-After asks for, or 0."""


class Client:
    """Keeps connections to one host alive, for any number of threads.

    It uses urllib3's connections without its pools, which rewrite and log URLs and cost time.
    """

    def __init__(self, url: SplitResult, tls: ssl.SSLContext | None = None) -> None:
        self._tls = (tls or ssl.create_default_context()) if url.scheme == "https" else None
        if self._tls:
            self._tls.sslsocket_class = _TimedTlsSocket
        self._address = url.hostname or "", url.port or (443 if self._tls else 80)
        self._idle: deque[HTTPConnection] = deque()
        self._process = os.getpid()

    def request(
        self,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str],
        *,
        seconds: float,
        most_bytes: int | None,
    ) -> HttpAnswer:
        """POSTs `body`, or GETs if there is none. Returns the answer, or raises RequestFailed.

        `seconds` covers the whole exchange. If `most_bytes` is None, the body is left unread.
        """
        deadline, method = time.monotonic() + seconds, "GET" if body is None else "POST"
        headers = {"User-Agent": SKIP_HEADER, **headers}
        try:
            with ExitStack() as cleanup:
                connection = cleanup.enter_context(closing(self._connection(deadline)))
                cast(_TimedSocket, connection.sock).deadline = deadline
                connection.request(
                    method, target, body, headers, preload_content=False, decode_content=False
                )
                with connection.getresponse() as response:
                    if most_bytes is None:
                        return HttpAnswer(response.status, b"", _retry_after(response))
                    answer = _read(response, most_bytes)
                if connection.sock and len(self._idle) < _IDLE_CONNECTIONS:
                    cleanup.pop_all()
                    self._idle.append(connection)
                return HttpAnswer(response.status, answer, _retry_after(response))
        except (OSError, ValueError, http.client.HTTPException, HTTPError) as error:
            self.close()  # the idle connections most likely died with this one
            raise _no_answer(error) from None

    def close(self) -> None:
        """Closes the idle connections. The next request opens a new one."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connection(self, deadline: float) -> HTTPConnection:
        if self._process != os.getpid():  # a forked child must not share its parent's sockets
            self._idle, self._process = deque(), os.getpid()
        with suppress(IndexError):
            return self._idle.pop()
        timeout = min(_seconds_until(deadline), _CONNECT_SECONDS)
        connection = (
            HTTPSConnection(*self._address, timeout=timeout, ssl_context=self._tls)
            if self._tls
            else HTTPConnection(*self._address, timeout=timeout)
        )
        connection.connect()
        if not self._tls:
            connection.sock = _TimedSocket(fileno=connection.sock.detach())
        return connection


class _TimedSocket(socket.socket):
    """The guard on the total time: each send and receive gets only what is left of it.

    A fixed timeout would start afresh with every byte, so a slow peer could stay for ever.
    """

    deadline = 0.0
    _unsent = b""

    def sendall(self, data: Any, flags: int = 0) -> None:
        """It is sent once the answer is awaited, so that head and body wake the peer only once."""
        self._unsent += data

    def recv_into(self, *args: Any, **kwargs: Any) -> int:
        rest, self._unsent = memoryview(self._unsent), b""
        # A server may refuse and hang up before it has read the body.
        with suppress(BrokenPipeError, ConnectionResetError):
            while rest:
                self.settimeout(_seconds_until(self.deadline))
                rest = rest[self.send(rest) :]
        self.settimeout(_seconds_until(self.deadline))
        return super().recv_into(*args, **kwargs)


class _TimedTlsSocket(_TimedSocket, ssl.SSLSocket):
    pass


def _seconds_until(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def _read(response: BaseHTTPResponse, most: int) -> bytes:
    parts: list[bytes] = []
    room = most
    while (response.length_remaining or 0) <= room:
        if response.closed or not (part := response.read(min(room + 1, 2**20), False)):
            return b"".join(parts)
        parts.append(part)
        room -= len(part)
    raise Oversized(f"its answer has over {most:,} bytes")


def _retry_after(response: BaseHTTPResponse) -> float:
    try:
        return float(_RETRY.get_retry_after(response) or 0)
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _no_answer(error: BaseException) -> RequestFailed:
    match error:
        case ssl.SSLCertVerificationError():
            return Untrusted(error.verify_message)
        case TimeoutError():
            return RequestFailed("it timed out")
        case http.client.IncompleteRead():
            return RequestFailed("its answer was cut short")
        case HTTPError() if error.__cause__:  # what the socket or the parser raised
            return _no_answer(error.__cause__)
    return RequestFailed(getattr(error, "strerror", None) or type(error).__name__)
