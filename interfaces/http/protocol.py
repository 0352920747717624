"""Limits the size and time of a request's head for `serve`. uvicorn has no setting for either."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cowitness.common.errors import InvalidInput
from cowitness.interfaces.http.problems import MEDIA_TYPE, problem
from cowitness.interfaces.listening import HEAD_BYTES

_HEAD_SECONDS = 90  # longer than a connection is kept alive


class Protocol(HttpToolsProtocol):
    _head_bytes: int | None = 0  # None while a body is being read
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's head may have {HEAD_BYTES // 1024} KiB.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_clock()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._expect_head()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        body = bytes(problem(400, InvalidInput("bad-request", msg)).body)
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 400 Bad Request\r\n{head}\r\n\r\n".encode() + body)
        self.transport.close()

    def _expect_head(self) -> None:
        self._stop_clock()
        self._deadline = self.loop.call_later(_HEAD_SECONDS, self.transport.close)

    def _stop_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
