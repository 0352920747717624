"""Work on other threads: a job that a service repeats, and an event loop for blocking callers."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cowitness.common.errors import fit_to_show
from cowitness.common.text import printable

Job = Callable[[], Iterable[str] | None]
"""It may return the troubles that it met and went on after, or raise the one that stopped it."""

_starting = threading.Lock()


@contextmanager
def repeating(
    what: str | None, job: Job, seconds: float, stop: threading.Event | None = None
) -> Iterator[set[str]]:
    """Runs `job` now and then every `seconds`, and logs each new trouble under `what`, if given.

    The block is given the present troubles. Its end sets `stop`, and waits for a run under way.
    """
    stop, known = stop or threading.Event(), set[str]()

    def repeat() -> None:
        while not stop.is_set():
            troubles = _troubles_of(job)
            for trouble in sorted(troubles - known) if what else ():
                logging.getLogger("cowitness").warning("%s: %s", what, printable(trouble))
            known.update(troubles)
            known.intersection_update(troubles)
            stop.wait(seconds)

    thread = threading.Thread(target=repeat, name=what, daemon=True)
    thread.start()
    try:
        yield known
    finally:
        stop.set()
        thread.join()


class Jobs(set[asyncio.Task[None]]):
    """The tasks that have yet to end. asyncio itself would let them be collected."""

    def start(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self.add(task := asyncio.create_task(job))
        task.add_done_callback(self.discard)
        return task


def shared_loop() -> asyncio.AbstractEventLoop:
    """One lasting loop, for clients whose connections belong to the loop that made them."""
    with _starting:
        return _loop_of(os.getpid())


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="cowitness-loop", daemon=True).start()
    return loop


def _troubles_of(job: Job) -> set[str]:
    try:
        return set(job() or ())
    except Exception as error:  # noqa: BLE001 (the thread must live)
        return {str(fit_to_show(error))}
