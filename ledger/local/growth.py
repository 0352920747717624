"""Lets any number of threads wait for the log to grow, at the cost of one poll."""

import time
from threading import Condition, Lock

from cowitness.storage.store import Store

_POLL_SECONDS = 0.05


class GrowthWatch:
    """This process's own writes are announced at once. One waiter polls for those of others."""

    def __init__(self, store: Store) -> None:
        self._store, self._changed, self._poller = store, Condition(), Lock()
        self._announcements = 0

    def announce(self) -> None:
        """Has every waiter read the size again."""
        with self._changed:
            self._announcements += 1
            self._changed.notify_all()

    def wait(self, size: int, timeout: float) -> int:
        """Returns the log's size once that differs from `size`, or else when the time is up."""
        end, is_poller = time.monotonic() + timeout, False
        try:
            while True:
                seen = self._announcements
                with self._store.reading() as transaction:
                    found = transaction.head()[0]
                if found != size or (left := end - time.monotonic()) <= 0:
                    return found
                is_poller = is_poller or self._poller.acquire(blocking=False)
                with self._changed:
                    if seen == self._announcements:
                        self._changed.wait(min(left, _POLL_SECONDS) if is_poller else left)
        finally:
            if is_poller:  # the others learn what it found, and one of them takes over
                self._poller.release()
                self.announce()
