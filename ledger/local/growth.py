"""Lets any number of threads wait for the log to grow, at the cost of one poll."""

import math
import time
from threading import Condition, Lock

from cowitness.storage.store import Store

_POLL_SECONDS, _QUIET_POLL_SECONDS = 0.05, 0.25
_QUIET_SECONDS = 3.0
"""A log that has not grown for so long is polled less often."""


class GrowthWatch:
    """This process's own writes are announced at once. One waiter polls for those of others."""

    def __init__(self, store: Store) -> None:
        self._store, self._changed, self._poller = store, Condition(), Lock()
        self._size = self._announcements = 0
        self._grew_at = self._poll_at = -math.inf

    def announce(self, size: int) -> None:
        """Tells every waiter the log's size."""
        with self._changed:
            now = time.monotonic()
            if size != self._size:
                self._size, self._grew_at = size, now
                self._announcements += 1
                self._changed.notify_all()
            is_quiet = now > self._grew_at + _QUIET_SECONDS
            self._poll_at = now + (_QUIET_POLL_SECONDS if is_quiet else _POLL_SECONDS)

    def size(self, at_least: float = 0) -> int:
        """The log's size as of the last poll. A smaller one than `at_least` is read afresh."""
        seen = self._announcements
        if self._size < at_least or time.monotonic() >= self._poll_at:
            with self._store.reading() as transaction:
                found = transaction.head()[0]
            with self._changed:
                if seen == self._announcements or found > self._size:  # else it is old already
                    self.announce(found)
        return self._size

    def wait(self, size: int, timeout: float) -> int:
        """Returns the log's size once that differs from `size`, or else when the time is up."""
        end, is_poller = time.monotonic() + timeout, False
        try:
            while (found := self.size(size if timeout else math.inf)) == size:
                if (now := time.monotonic()) >= end:
                    break
                with self._changed:
                    is_poller = is_poller or self._poller.acquire(blocking=False)
                    if self._size == size:
                        self._changed.wait((min(end, self._poll_at) if is_poller else end) - now)
            return found
        finally:
            if is_poller:  # another waiter takes over
                with self._changed:
                    self._poller.release()
                    self._changed.notify_all()
