"""Wakes whoever waits on an event when it changes. A thousand waiters cost one thread."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cowitness.common.errors import CowitnessError
from cowitness.ledger.backend import Changes

_LOOK_SECONDS = 2.0
"""A write ends a look at once. After this long, the thread sees whether anyone still waits."""
_OUTAGE_SECONDS = 0.5

Wake = Callable[[], object]


class EventWatch:
    """Internal. Enter `subscribed`, read the event, and then call `follow` with the log's size."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._subscribers: dict[str, set[Wake]] = {}
        self._start: int | None = None
        """The size from which the thread has followed the log, if it runs."""

    @contextmanager
    def subscribed(self, event: str, wake: Wake) -> Iterator[None]:
        """Another thread calls `wake` whenever the event may have changed. It must not block."""
        with self._lock:
            self._subscribers.setdefault(event, set()).add(wake)
        try:
            yield
        finally:
            with self._lock:
                self._subscribers[event].remove(wake)
                if not self._subscribers[event]:
                    del self._subscribers[event]

    def follow(self, size: int, changes: Callable[[int, float], Changes]) -> bool:
        """Returns False if a change since `size` may have gone unseen: read the event again."""
        with self._lock:
            if self._start is None:
                self._start = size
                threading.Thread(target=self._run, args=(size, changes), daemon=True).start()
            return self._start <= size

    def _run(self, size: int, changes: Callable[[int, float], Changes]) -> None:
        while True:
            try:
                found = changes(size, _LOOK_SECONDS)
            except CowitnessError:  # each waiter meets it in its own read, and judges it
                time.sleep(_OUTAGE_SECONDS)
                found = Changes(size, None)
            with self._lock:
                if not self._subscribers:
                    self._start = None
                    return
                if found.size < size:  # the log was restored
                    self._start = found.size
                size, events = found.size, found.events
                for event in self._subscribers if events is None else events:
                    for wake in self._subscribers.get(event, ()):
                        wake()
