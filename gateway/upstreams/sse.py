"""Reads server-sent events as bytes, so that a message is passed on as it was written."""

from collections.abc import AsyncIterable, AsyncIterator

from cowitness.gateway.calls import MESSAGE_BYTES
from cowitness.gateway.upstreams.connection import UpstreamFailed

_LEAST_RETRY_SECONDS = 0.05


class EventStream:
    """One stream, which may span several responses. It knows where and when to resume."""

    def __init__(self) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0

    async def messages(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        """The data of each whole event of the type `message` in one response."""
        data, kind, event_id = bytearray(), b"", self.last_id
        async for line in _lines(chunks):
            name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                self.last_id = event_id
                if data.strip() and kind in (b"", b"message"):
                    yield bytes(data)
                data, kind = bytearray(), b""
            elif name == b"data":
                append(data, value + b"\n")
            elif name == b"event":
                kind = value
            elif name == b"id":
                event_id = value.decode(errors="replace")
            elif name == b"retry" and value.isdigit():
                self.retry_seconds = max(float(value) / 1000, _LEAST_RETRY_SECONDS)


def append(message: bytearray, more: bytes) -> None:
    """Extends a message that is being read, up to the limit."""
    if len(message) + len(more) > MESSAGE_BYTES:
        raise UpstreamFailed("The server sent a message of more than 64 MiB.", may_have_run=True)
    message += more


async def _lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """A line ends with CR, LF or both, and a chunk can end anywhere."""
    line, after_cr = bytearray(), False
    async for chunk in chunks:
        for piece in chunk.removeprefix(b"\n" if after_cr else b"").splitlines(keepends=True):
            append(line, piece.rstrip(b"\r\n"))
            if piece.endswith((b"\r", b"\n")):
                yield bytes(line)
                line.clear()
        after_cr = chunk.endswith(b"\r")
