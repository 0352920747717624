"""The HTTP client for servers, cosigners and webhooks.

It bounds each exchange in time and size, and follows no redirect. Import it only where
a request is about to be made: urllib3 would slow the start of every local command.
"""

import http.client
import os
import socket
import ssl
import time
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from urllib3 import (
    BaseHTTPResponse,
    HTTPConnectionPool,
    HTTPHeaderDict,
    PoolManager,
    ProxyManager,
    Retry,
)
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, InvalidHeader, ProxyError
from urllib3.util import make_headers

from cowitness.common.errors import InvalidInput
from cowitness.common.network import proxy_for, tls_context

_CONNECT_SECONDS = 10.0
_IDLE = 64  # connections that are kept for later
_NO_RETRY = Retry(total=False)  # it also reads Retry-After

_deadline = ContextVar[float]("the end of this thread's exchange")


class RequestFailed(Exception):
    """No usable answer came. Its text says why, without the URL or anything that the peer sent."""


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
    """Keeps connections to one host alive, for any number of threads."""

    def __init__(self, url: SplitResult, tls: ssl.SSLContext | None = None) -> None:
        self._url, self._tls, self._proxy = url, tls, proxy_for(url)
        # Plain HTTP is not tunnelled: the proxy is sent the whole URL.
        self._prefix = f"http://{url.netloc}" if self._proxy and url.scheme == "http" else ""
        self._pools: dict[int, HTTPConnectionPool] = {}  # a forked child must not use its parent's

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
        _deadline.set(time.monotonic() + seconds)
        try:
            with self._pool().urlopen(
                "GET" if body is None else "POST",
                self._prefix + target,
                body,
                HTTPHeaderDict({"User-Agent": "cowitness"}) | headers,
                timeout=min(_seconds_left(), _CONNECT_SECONDS),
                retries=_NO_RETRY,
                redirect=False,
                assert_same_host=False,
                preload_content=False,
                decode_content=False,
            ) as response:
                answer = b"" if most_bytes is None else _read(response, most_bytes)
                return HttpAnswer(response.status, answer, retry_after(response))
        except (OSError, ValueError, HTTPError, InvalidInput) as error:
            raise _failure(error) from None

    def reach(self, seconds: float) -> None:
        """Raises RequestFailed unless the host, or its proxy, takes a connection."""
        try:
            address = _address(urlsplit(self._proxy) if self._proxy else self._url)
            socket.create_connection(address, min(seconds, _CONNECT_SECONDS)).close()
        except (OSError, ValueError) as error:
            raise _failure(error) from None

    def close(self) -> None:
        """Closes the idle connections. The next request opens a new one."""
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _pool(self) -> HTTPConnectionPool:
        if pool := self._pools.get(os.getpid()):
            return pool
        settings: dict[str, Any] = {"maxsize": _IDLE}
        if self._url.scheme == "https":
            self._tls = settings["ssl_context"] = self._tls or tls_context()
            self._tls.sslsocket_class = _TimedTlsSocket
        manager = _through(self._proxy, **settings) if self._proxy else PoolManager(**settings)
        pool = manager.connection_from_host(*_address(self._url), self._url.scheme)
        if pool.scheme == "http":
            pool.ConnectionCls = _TimedHttpConnection
        return self._pools.setdefault(os.getpid(), pool)


class _TimedSocket(socket.socket):
    """Limits the total time, as urllib3 cannot: each send and receive gets only what is left.

    A fixed timeout would start afresh with every byte, so a slow peer could stay for ever.
    """

    def sendall(self, data: Any, flags: int = 0) -> None:
        rest = memoryview(data)
        while rest:
            self.settimeout(_seconds_left())
            rest = rest[self.send(rest) :]

    def recv(self, *args: Any, **kwargs: Any) -> bytes:  # for TLS within a proxy's TLS
        self.settimeout(_seconds_left())
        return super().recv(*args, **kwargs)

    def recv_into(self, *args: Any, **kwargs: Any) -> int:
        self.settimeout(_seconds_left())
        return super().recv_into(*args, **kwargs)


class _TimedTlsSocket(_TimedSocket, ssl.SSLSocket):
    pass


class _TimedHttpConnection(HTTPConnection):
    def connect(self) -> None:
        super().connect()
        self.sock = _TimedSocket(fileno=self.sock.detach())


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def _through(proxy: str, **settings: Any) -> ProxyManager:
    url = urlsplit(proxy)
    if url.scheme not in ("http", "https"):
        raise RequestFailed("a proxy's URL must be http:// or https://")
    login = url.username and f"{unquote(url.username)}:{unquote(url.password or '')}"
    headers = make_headers(proxy_basic_auth=login)
    if tls := tls_context() if url.scheme == "https" else None:
        tls.sslsocket_class = _TimedTlsSocket
    return ProxyManager(proxy, proxy_headers=headers, proxy_ssl_context=tls, **settings)


def _seconds_left() -> float:
    if (left := _deadline.get() - time.monotonic()) <= 0:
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


def retry_after(response: BaseHTTPResponse) -> float:
    """The seconds that its Retry-After asks for, or 0."""
    try:
        return float(_NO_RETRY.get_retry_after(response) or 0)
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _failure(error: BaseException) -> RequestFailed:
    match error:
        case ssl.SSLCertVerificationError():
            return Untrusted(error.verify_message)
        case InvalidInput():
            return RequestFailed(error.message.rstrip("."))
        case ProxyError():
            return RequestFailed(f"the proxy failed or refused ({_failure(error.original_error)})")
        case TimeoutError():
            return RequestFailed("it timed out")
        case http.client.IncompleteRead():
            return RequestFailed("its answer was cut short")
        case HTTPError() if cause := error.__cause__ or error.__context__:
            return _failure(cause)  # what the socket or the parser raised
    return RequestFailed(getattr(error, "strerror", None) or type(error).__name__)
