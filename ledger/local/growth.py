"""Lets any number of threads wait for the log to grow, at the cost of one poll."""

import math
import time
from threading import Condition, Lock

from cowitness.storage.store import Store

_POLL_SECONDS = 0.05


class GrowthWatch:
    """This process's own writes are announced at once. One waiter polls for those of others."""

    def __init__(self, store: Store) -> None:
        self._store, self._changed, self._poller = store, Condition(), Lock()
        self._latest = (0, -math.inf)
        """The last size that was announced or read, and when."""

    def announce(self, size: int) -> None:
        """Tells every waiter the log's size."""
        with self._changed:
            self._latest = (size, time.monotonic())
            self._changed.notify_all()

    def wait(self, size: int, timeout: float) -> int:
        """Returns the log's size once that differs from `size`, or else when the time is up."""
        end, is_poller = time.monotonic() + timeout, False
        try:
            while True:
                found, when = latest = self._latest
                # A smaller size is either old or that of a restored log. Only the database knows.
                if found < size or not timeout or time.monotonic() >= when + _POLL_SECONDS:
                    found, latest = self._read(latest)
                if found != size or (left := end - time.monotonic()) <= 0:
                    return found
                with self._changed:
                    is_poller = is_poller or self._poller.acquire(blocking=False)
                    if latest is self._latest:
                        self._changed.wait(min(left, _POLL_SECONDS) if is_poller else left)
        finally:
            if is_poller:  # the others learn what it found, and one of them takes over
                with self._changed:
                    self._poller.release()
                    self._changed.notify_all()

    def _read(self, before: tuple[int, float]) -> tuple[int, tuple[int, float]]:
        """Asks the database. The answer becomes the latest, unless another came meanwhile."""
        with self._store.reading() as transaction:
            found = transaction.head()[0]
        with self._changed:
            read = (found, time.monotonic())
            if self._latest is before:
                self._latest = read
        return found, read
