"""What every kind of connection shares: lines in and out, and how a request fails."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Self

from cowitness.common.background import Jobs
from cowitness.common.errors import CowitnessError
from cowitness.gateway.messages import CANCELLED, NOT_COMPLETED, Message, failure, is_request, part

GRACE_SECONDS = 5.0
"""For a server to answer what it was sent, once its input has been closed."""

_UNREAD_LINES = 16  # beyond these the server must wait, so that it cannot fill the memory


class UpstreamFailed(CowitnessError):
    """A request got no answer. Unless it `may_have_run`, it never reached the tool."""

    def __init__(self, cause: str, *, may_have_run: bool = False) -> None:
        super().__init__("upstream-lost" if may_have_run else "upstream-unavailable", cause)
        self.may_have_run = may_have_run


class FailureLine(bytes):
    """The JSON-RPC error that a connection yields in place of an answer that did not come.

    It is known by its class and not by its code, so that no server can pass for not having run.
    """

    cause: str
    may_have_run: bool

    @classmethod
    def of(cls, request: Message, error: UpstreamFailed) -> Self:
        fate = "It may have run." if error.may_have_run else "It did not run."
        line = cls(failure(request["id"], NOT_COMPLETED, f"{error.message} {fate}"))
        line.cause, line.may_have_run = error.message, error.may_have_run
        return line


class Connection(ABC):
    """Carries JSON-RPC messages to one server and back, each as a line of bytes."""

    def __init__(self) -> None:
        self.ending: str | None = None
        """Why the connection has ended, once it has."""
        self.renews_sessions = False
        """For a client that knows nothing of sessions, and so cannot begin the next one itself."""
        self._received: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._jobs = Jobs()

    @abstractmethod
    async def send(self, line: bytes) -> None:
        """Sends one message, at most once. It neither raises nor waits for the server."""

    @abstractmethod
    async def close(self, grace: float = GRACE_SECONDS) -> int:
        """Waits `grace` seconds for the last answers, and ends. Returns the exit code, or 0.

        A second call with less grace hurries the first.
        """

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """The server's messages, until it ends. A request that is still open then may have run."""
        while (line := await self._received.get()) is not None:
            self._received.task_done()
            yield line

    async def _deliver(self, line: bytes) -> None:
        if self._received.qsize() >= _UNREAD_LINES:
            await self._received.join()
        self._received.put_nowait(line)

    def _fail(self, message: Message, error: UpstreamFailed) -> None:
        if is_request(message):
            self._received.put_nowait(FailureLine.of(message, error))

    def _end(self, why: str) -> None:
        if self.ending is None:
            self.ending = why
            self._received.put_nowait(None)


class ExchangeConnection(Connection):
    """A connection on which each message is an exchange of its own: a POST, or a command's run."""

    most_exchanges: int

    def __init__(self) -> None:
        super().__init__()
        self._exchanges: dict[asyncio.Task[None], str | None] = {}  # each with its request's id
        self._closing: str | None = None

    async def close(self, grace: float = GRACE_SECONDS) -> int:
        self._closing = self._closing or "The connection was closed."
        if self._exchanges:
            await asyncio.wait(self._exchanges, timeout=grace)
        for task in self._jobs:
            task.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        self._end(self._closing)
        return 0

    def _exchange(
        self, message: Message, answer: Callable[[], Awaitable[bytes | None]]
    ) -> asyncio.Task[None] | None:
        """Starts `answer`. However that ends, a request gets exactly one response."""
        if self._closing or len(self._exchanges) >= self.most_exchanges:
            self._fail(message, UpstreamFailed(self._closing or "Too many requests are under way."))
            return None

        async def run() -> None:
            if line := await answer():
                await self._deliver(line)

        def finish(task: asyncio.Task[None]) -> None:
            del self._exchanges[task]
            if task.cancelled():
                self._fail(message, UpstreamFailed("The request was cancelled.", may_have_run=True))
            elif isinstance(error := task.exception(), UpstreamFailed):
                self._fail(message, error)
            elif error:  # its text may hold a secret
                cause = f"The request failed with {type(error).__name__}."
                self._fail(message, UpstreamFailed(cause, may_have_run=True))
            if self._closing:
                self._end_when_idle(self._closing)

        task = self._jobs.start(run())
        self._exchanges[task] = str(message["id"]) if is_request(message) else None
        task.add_done_callback(finish)
        return task

    def _end_when_idle(self, why: str) -> None:
        self._closing = why
        if not self._exchanges:
            self._end(why)

    def _cancelled_by(self, message: Message) -> asyncio.Task[None] | None:
        """The exchange that this message cancels, if any."""
        if message.get("method") != CANCELLED:
            return None
        key = str(part(message, "params").get("requestId"))
        return next((task for task, each in self._exchanges.items() if each == key), None)


def one_line(message: bytes) -> bytes:
    """JSON can hold a line break only between values, where a space means the same."""
    return message.strip().replace(b"\r", b" ").replace(b"\n", b" ") + b"\n"
