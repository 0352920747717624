"""A cosigner over HTTP, with the standard library alone. It speaks no TLS: put a proxy in front."""

import logging
import re
import socket
import socketserver
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from cowitness.ledger.cosigning.cosigner import Cosigner
from cowitness.ledger.cosigning.protocol import MAX_BODY_BYTES, SIZE_CONTENT_TYPE, WrongOldSize
from cowitness.ledger.cosigning.transport import hang_up_after
from cowitness.signing.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.signing.text import quoted

MAX_CONNECTIONS = 64
REQUEST_SECONDS = 15.0

_TEXT = "text/plain; charset=utf-8"
_MONITORING_PATH = re.compile("/([0-9a-f]{64})/checkpoint")
_STATUS = {
    "unknown-log": HTTPStatus.NOT_FOUND,
    "unknown-key": HTTPStatus.FORBIDDEN,
    "bad-signature": HTTPStatus.FORBIDDEN,
    "split-view": HTTPStatus.UNPROCESSABLE_ENTITY,
}

_log = logging.getLogger("cowitness.cosigner")


class CosignerServer(socketserver.ThreadingTCPServer):
    """Listens from the moment it is made, and answers during `serve_forever`.

    A connection carries one request and lasts at most `request_seconds`. Those beyond
    MAX_CONNECTIONS are closed at once.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(
        self,
        cosigner: Cosigner,
        host: str = "127.0.0.1",
        port: int = 0,
        request_seconds: float = REQUEST_SECONDS,
    ) -> None:
        self.cosigner = cosigner
        self._request_seconds = request_seconds
        self._places = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if not host:  # a socket would take this to mean every interface
            raise InvalidInput("bad-host", "The host is empty.", "Give one, such as 127.0.0.1.")
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError, TypeError) as error:
            raise Unavailable(
                "cannot-listen",
                f"Cannot listen on {quoted(host)}, port {port}: {error}.",
                hint="Choose another --host or --port.",
            ) from error

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError), hang_up_after(self._request_seconds, request):
                super().finish_request(request, client_address)
        finally:
            self._places.release()


class _Handler(BaseHTTPRequestHandler):
    server: CosignerServer
    error_content_type = _TEXT
    error_message_format = "%(explain)s\n"

    def version_string(self) -> str:
        return "cowitness"

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002 (the base class's name)
        _log.debug("%s %r", self.client_address[0], format % args)

    def do_POST(self) -> None:
        body = self._read_body()
        if body is None:
            return
        if self.path != "/add-checkpoint":
            self._answer(HTTPStatus.NOT_FOUND, b"Checkpoints go to /add-checkpoint.\n")
            return
        try:
            self._answer(HTTPStatus.OK, self.server.cosigner.add_checkpoint(body))
        except WrongOldSize as error:
            self._answer(HTTPStatus.CONFLICT, b"%d\n" % error.size, SIZE_CONTENT_TYPE)
        except CowitnessError as error:
            self._refuse(error)

    def do_GET(self) -> None:
        path = _MONITORING_PATH.fullmatch(self.path)
        try:
            note = self.server.cosigner.latest(path[1]) if path else None
        except CowitnessError as error:
            self._refuse(error)
            return
        if note is None:
            self._answer(HTTPStatus.NOT_FOUND, b"There is no cosigned checkpoint here.\n")
        else:
            self._answer(HTTPStatus.OK, note)

    def _read_body(self) -> bytes | None:
        """The whole body, or None once the request has been refused."""
        length = ",".join(self.headers.get_all("Content-Length", [])).strip()
        if "Transfer-Encoding" in self.headers or not re.fullmatch("[0-9]{1,19}", length):
            self._answer(HTTPStatus.LENGTH_REQUIRED, b"Send one Content-Length.\n")
        elif int(length) > MAX_BODY_BYTES:
            limit = b"A request has at most %d bytes.\n" % MAX_BODY_BYTES
            self._answer(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
        elif len(body := self.rfile.read(int(length))) < int(length):
            self._answer(HTTPStatus.BAD_REQUEST, b"The body ended early.\n")
        else:
            return body
        return None

    def _refuse(self, error: CowitnessError) -> None:
        if isinstance(error, Unavailable):
            _log.error("%s", error)  # it names local paths, so it is for the operator alone
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"The cosigner's state is unavailable.\n")
            return
        if error.code == "split-view":
            _log.warning("Refused: %s", error)
        self._answer(_STATUS.get(error.code, HTTPStatus.BAD_REQUEST), f"{error}\n".encode())

    def _answer(self, status: HTTPStatus, body: bytes, content_type: str = _TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)
