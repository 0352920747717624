"""What the console and the cosigner share: HTTP with the standard library alone."""

import re
import socketserver
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

TEXT = "text/plain; charset=utf-8"


class Server(socketserver.ThreadingTCPServer):
    """Listens from the moment it is made, and answers during `serve_forever`."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64


class Handler(BaseHTTPRequestHandler):
    error_content_type = TEXT
    error_message_format = "%(explain)s\n"
    always: Mapping[str, str] = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    """The headers of every answer, the base class's own refusals included."""

    def version_string(self) -> str:
        return "cowitness"

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def end_headers(self) -> None:
        for name, value in self.always.items():
            self.send_header(name, value)
        super().end_headers()

    def header(self, name: str) -> str:
        """A header that is sent twice matches nothing."""
        return ",".join(self.headers.get_all(name, []))

    def body_length(self) -> int | None:
        """None unless one Content-Length, and nothing else, says where the body ends."""
        length = self.header("Content-Length").strip()
        if "Transfer-Encoding" in self.headers or not re.fullmatch("[0-9]{1,19}", length):
            return None
        return int(length)

    def send(self, status: HTTPStatus, body: bytes, content_type: str = TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
