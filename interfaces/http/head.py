"""Polls the log's size once for all waiting requests, whichever server does the writing."""

import asyncio
from contextlib import suppress

from cowitness.common.errors import CowitnessError
from cowitness.storage.store import Store

_POLL_SECONDS = 0.05


class HeadWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._size = 0
        self._changed = asyncio.Event()
        self._wanted = asyncio.Event()
        self._waiting = 0
        self.closing = False
        """Once set, no one waits: the server is shutting down."""

    def size(self) -> int:
        """Blocks on the database."""
        with self._store.reading() as transaction:
            return transaction.head()[0]

    def reached(self, size: int) -> None:
        if size > self._size:
            self._set(size)

    def close(self) -> None:
        self.closing = True
        self._changed.set()

    async def wait(self, size: int, timeout: float) -> None:
        """Returns when the log has grown past `size`, or at the latest after `timeout` seconds."""
        self._waiting += 1
        self._wanted.set()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while self._size <= size and not self.closing:
                        await self._changed.wait()
        finally:
            self._waiting -= 1

    async def run(self) -> None:
        while await self._wanted.wait():
            before = self._size
            with suppress(CowitnessError):  # those who wait will meet it in their next read
                size = await asyncio.to_thread(self.size)
                if size > self._size or size < before:  # the latter after a restore
                    self._set(size)
            await asyncio.sleep(_POLL_SECONDS)
            if not self._waiting:
                self._wanted.clear()

    def _set(self, size: int) -> None:
        self._size = size
        self._changed.set()
        self._changed = asyncio.Event()
