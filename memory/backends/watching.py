"""Checks new memories in the background, for a server or any process that stays."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from cowitness.consensus.memory import lists
from cowitness.memory.backends.local import LocalMemoryBackend, cause_of

IDLE_SECONDS = 0.25
RETRY_SECONDS = 60.0
STOP_SECONDS = 5.0

_log = logging.getLogger("cowitness.memory")


@contextmanager
def watching(backend: LocalMemoryBackend) -> Iterator[None]:
    """Checks on a thread for the length of the block. The log says what is still unchecked."""
    stopping = Event()
    thread = Thread(target=_run, args=(backend, stopping), name="cowitness-memory", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(STOP_SECONDS)  # a check that is cut short is only done again


def _run(backend: LocalMemoryBackend, stopping: Event) -> None:
    start, retry_at, pause = 0, 0.0, IDLE_SECONDS
    while not stopping.wait(pause):
        if time.monotonic() >= retry_at:
            start, retry_at = 0, time.monotonic() + RETRY_SECONDS
        try:
            if pause != IDLE_SECONDS or start != backend.log_size():
                start, busy = _work(backend, start)
                pause = 0 if busy else IDLE_SECONDS
        except Exception as error:  # noqa: BLE001 (it must outlive a model or a database)
            _log.warning("Memories are not being checked. %s", cause_of(error))
            pause = min(max(2 * pause, 1), RETRY_SECONDS)


def _work(backend: LocalMemoryBackend, start: int) -> tuple[int, bool]:
    """Where to go on, past any memory that failed, and whether there is more to do now."""
    if backend.words.store.is_backup():  # a signed check would begin a second history
        return start, False
    with backend.words.reading() as search:
        size = search.transaction.head()[0]
    done = backend.check_listed(lists.UNCHECKED, start)
    for memory, cause in done.failed.items():
        _log.warning("The memory %s stays unchecked. %s", memory, cause)
    return (size, backend.maintain()) if done.next is None else (done.next, True)
