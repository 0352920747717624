"""Work that many requests share: a commit, a watch on the log's size, a health probe, metrics."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from cowitness.common.errors import CowitnessError, Unavailable
from cowitness.ledger.serving import STATEMENTS, ServedLedger, Write

HEALTH_SECONDS = 3.0
_TURN_EVERY_SECONDS = 1.0  # anyone may ask for health, so asking must not hold up the writers
_POLL_SECONDS = 0.05

_Outcome = asyncio.Future[bytes | Exception]


class Metrics:
    """The server's metrics. On loopback they take no token, so none names or counts an event."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, namespace="cowitness", registry=self.registry)
        gauge = partial(Gauge, namespace="cowitness", registry=self.registry)
        self.responses = counter("http_responses", "Responses by status class.", ["status"])
        self.in_flight = gauge("http_requests_in_flight", "Waits and streams included.")
        self.statements = counter("statements", "Statements that this server appended.")
        self.entries = gauge("log_entries", "The size of the log.")
        self.database_up = gauge("database_up", "Whether /v1/health succeeds.")
        self.unhealthy = gauge("unhealthy_parts", "Of those that `up` runs.")
        self.sweep_failures = counter("sweep_failures", "Failed attempts to record deadlines.")
        self.commit_seconds = Histogram(
            "cowitness_commit_seconds", "Time taken by each shared commit.", registry=self.registry
        )


class HeadWatch:
    """Polls the log's size once for all waiting requests, whichever server does the writing."""

    def __init__(self, served: ServedLedger) -> None:
        self.size = served.size
        """Asks the database, and blocks."""
        self.closing = False
        """Once set, no one waits: the server is shutting down."""
        self._size = self._waiting = 0
        self._changed = asyncio.Event()

    def reached(self, size: int) -> None:
        if size > self._size:
            self._announce(size)

    async def wait(self, size: int, timeout: float) -> None:
        """Returns when the log has grown past `size`, or at the latest after `timeout` seconds."""
        self._waiting += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while self._size <= size and not self.closing:
                        await self._changed.wait()
        finally:
            self._waiting -= 1

    async def run(self, is_stopping: Callable[[], bool]) -> None:
        """Polls until the server stops. It then ends all waits, which would hold that up."""
        while not is_stopping():
            if self._waiting:
                before = self._size
                with suppress(CowitnessError):  # those who wait will meet it in their next read
                    size = await asyncio.to_thread(self.size)
                    if size > self._size or size < before:  # the latter after a restore
                        self._announce(size)
            await asyncio.sleep(_POLL_SECONDS)
        self.closing = True
        self._changed.set()

    def _announce(self, size: int) -> None:
        self._size = size
        self._changed.set()
        self._changed = asyncio.Event()


class Commits:
    """Groups writes: the requests that arrive during one commit share the next.

    The writer groups threads too, but with a thread for each request a write takes 6 times the CPU.
    """

    def __init__(self, served: ServedLedger, head: HeadWatch, metrics: Metrics) -> None:
        self._served, self._head, self._metrics = served, head, metrics
        self._queue = asyncio.Queue[tuple[Write, _Outcome]]()

    async def submit(self, write: Write) -> bytes:
        """The answer in JSON, once the write is durable."""
        future: _Outcome = asyncio.Future()
        self._queue.put_nowait((write, future))
        if isinstance(outcome := await future, Exception):
            raise outcome
        return outcome

    async def run(self) -> None:
        """On a thread of its own, so that no crowd of readers can keep a commit waiting."""
        with ThreadPoolExecutor(1, "commit") as thread:
            while True:
                group, statements = list[tuple[Write, _Outcome]](), 0
                while not group or (statements < STATEMENTS and not self._queue.empty()):
                    group.append(await self._queue.get())
                    statements += len(group[-1][0].submissions)
                outcomes = await self._commit([write for write, _ in group], thread)
                for (_, future), outcome in zip(group, outcomes, strict=True):
                    if not future.cancelled():
                        future.set_result(outcome)

    async def _commit(self, writes: list[Write], thread: Executor) -> Sequence[bytes | Exception]:
        try:
            with self._metrics.commit_seconds.time():
                commit = await asyncio.wrap_future(thread.submit(self._served.append, writes))
        except Exception as error:  # noqa: BLE001 (each request raises it)
            return [error] * len(writes)
        self._metrics.statements.inc(commit.appended)
        self._head.reached(commit.size)
        return commit.outcomes


class HealthCheck:
    """Probes the database once for all who ask, on its own thread: the others may be stuck."""

    def __init__(self, served: ServedLedger) -> None:
        self._served = served
        self._thread = ThreadPoolExecutor(1, "health")
        self._probe: asyncio.Future[int] | None = None
        self._next_turn = 0.0

    async def size(self) -> int:
        """The log's size. Raises `Unavailable` if a write would fail or be slow."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.wrap_future(self._thread.submit(self._look))
            self._probe.add_done_callback(asyncio.Future.exception)  # even if no one waits by then
        done, _ = await asyncio.wait([self._probe], timeout=HEALTH_SECONDS)
        if not done:
            raise Unavailable(
                "database-unavailable",
                f"The database or the signer gave no answer in {HEALTH_SECONDS:g} seconds.",
            )
        return done.pop().result()

    def _look(self) -> int:
        try:
            size = self._served.check_reads()
            if time.monotonic() >= self._next_turn:
                self._served.check_writes()
                self._next_turn = time.monotonic() + _TURN_EVERY_SECONDS
        except CowitnessError as error:  # whatever the cause, the answer is 503 and keeps it back
            raise Unavailable(error.code, error.message, error.hint) from None
        return size
