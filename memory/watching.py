"""Checks new memories in the background, for a server or any process that stays."""

import logging
import time
from threading import Event, Thread

from cowitness.memory.local import LocalMemoryBackend, cause_of

IDLE_SECONDS = 0.25
RETRY_SECONDS = 60.0
STOP_SECONDS = 5.0

_log = logging.getLogger("cowitness.memory")


class Watcher:
    """It keeps no state that matters: the log says which memories are unchecked."""

    def __init__(self, backend: LocalMemoryBackend) -> None:
        self._backend = backend
        self._stopping = Event()
        self._thread = Thread(target=self._run, name="cowitness-memory", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join(STOP_SECONDS)  # a check that is cut short is only done again

    def _run(self) -> None:
        start, retry_at, pause = 0, 0.0, IDLE_SECONDS
        while not self._stopping.wait(pause):
            if time.monotonic() >= retry_at:
                start, retry_at = 0, time.monotonic() + RETRY_SECONDS
            try:
                start, busy = self._work(start)
                pause = 0 if busy else IDLE_SECONDS
            except Exception as error:  # noqa: BLE001 (it must outlive a model or a database)
                _log.warning("Memories are not being checked. %s", cause_of(error))
                pause = min(max(2 * pause, 1), RETRY_SECONDS)

    def _work(self, start: int) -> tuple[int, bool]:
        """Where to go on, past any memory that failed, and whether there is more to do now."""
        if self._backend.store.is_backup():  # a signed check would begin a second history
            return start, False
        with self._backend.store.reading() as transaction:
            size = transaction.head()[0]
        progress = self._backend.check_slice(None, False, start, None)
        for memory, cause in progress.failed.items():
            _log.warning("The memory %s stays unchecked. %s", memory, cause)
        if progress.next is not None:
            return progress.next, True
        return size, self._backend.maintain()
