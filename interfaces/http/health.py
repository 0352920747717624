"""Tells promptly whether this server could read and write, however the database behaves."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from cowitness.common.errors import Unavailable
from cowitness.ledger.local.backend import LocalBackend

ANSWER_SECONDS = 3.0
_TURN_EVERY_SECONDS = 1.0  # anyone may ask, so asking must not hold up the writers


class HealthCheck:
    """Requests share one probe, on a thread of its own: the others may all be stuck."""

    def __init__(self, backend: LocalBackend) -> None:
        self._backend = backend
        self._thread = ThreadPoolExecutor(1, "health")
        self._probe: asyncio.Future[int] | None = None
        self._next_turn = 0.0

    async def size(self) -> int:
        """The log's size. Raises `Unavailable` if the database fails or is slow."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.get_running_loop().run_in_executor(self._thread, self._look)
            self._probe.add_done_callback(asyncio.Future.exception)  # even if no one waits by then
        done, _ = await asyncio.wait([self._probe], timeout=ANSWER_SECONDS)
        if not done:
            raise Unavailable(
                "database-unavailable",
                f"The database gave no answer, or no turn to write, in {ANSWER_SECONDS:g} seconds.",
            )
        return done.pop().result()

    def _look(self) -> int:
        store, size = self._backend.store, self._backend.read([], None).size
        if time.monotonic() >= self._next_turn and not store.is_backup():
            with store.writing() as transaction:
                transaction.head()
            self._next_turn = time.monotonic() + _TURN_EVERY_SECONDS
        return size
