"""One HTTP exchange with a cosigner, bounded in time and size, with no redirects or proxies."""

import http.client
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

from cowitness.ledger.cosigning.protocol import MAX_BODY_BYTES
from cowitness.signing.errors import InvalidInput, Unavailable
from cowitness.signing.text import quoted

_URL = re.compile(r"https?://[^\x00-\x20\x7f-\U0010ffff@?#]+")


def exchange(url: str, path: str, body: bytes | None, deadline: float) -> tuple[int, bytes]:
    """POSTs `body`, or GETs if there is none. `deadline` is on the monotonic clock."""
    connection, prefix = _connection(url, timeout=max(deadline - time.monotonic(), 0.001))
    try:
        with closing(connection):
            connection.connect()
            with hang_up_after(deadline - time.monotonic(), connection.sock):
                connection.request("GET" if body is None else "POST", f"{prefix}/{path}", body)
                with connection.getresponse() as response:
                    answer = response.read(MAX_BODY_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        late = time.monotonic() >= deadline
        raise _unavailable(url, "it timed out" if late else quoted(str(error))) from error
    if time.monotonic() >= deadline:
        raise _unavailable(url, "it timed out")
    if len(answer) > MAX_BODY_BYTES:
        raise _unavailable(url, f"its answer has over {MAX_BODY_BYTES:,} bytes")
    if response.length:
        raise _unavailable(url, "its answer was cut short")
    return response.status, answer


@contextmanager
def hang_up_after(seconds: float, connection: socket.socket) -> Iterator[None]:
    """A socket's own timeout starts afresh with every byte, so a slow peer could stay for ever."""

    def hang_up() -> None:
        with suppress(OSError):
            # The base method, because TLS's own would drop state that a reader is still using.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    timer = threading.Timer(seconds, hang_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _connection(url: str, timeout: float) -> tuple[http.client.HTTPConnection, str]:
    with suppress(ValueError, http.client.InvalidURL):
        parts = urlsplit(url)
        if _URL.fullmatch(url) and parts.hostname and parts.port != 0:
            secure = parts.scheme == "https"
            connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
            return connect(parts.netloc, timeout=timeout), parts.path.rstrip("/")
    raise InvalidInput(
        "bad-url",
        "A cosigner's URL is http:// or https://, a host and an optional path, "
        "in ASCII, with no password or query.",
    )


def _unavailable(url: str, cause: str) -> Unavailable:
    return Unavailable(
        "cosigner-unavailable",
        f"No answer from the cosigner at {url}: {cause}.",
        hint="Check that it is running, then try again.",
    )
