"""Repeats a job on a thread, for services such as the server and the notifier."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from cowitness.common.errors import CowitnessError
from cowitness.common.text import printable

Job = Callable[[], Iterable[str] | None]
"""It may return the troubles that it met and went on after, or raise the one that stopped it."""


@contextmanager
def repeating(
    what: str, job: Job, seconds: float, stop: threading.Event | None = None
) -> Iterator[None]:
    """Runs `job` now and then every `seconds`, and logs each trouble once, when it begins.

    The end of the block sets `stop`, and waits for a run that is under way.
    """
    stop = stop or threading.Event()

    def repeat() -> None:
        known: set[str] = set()
        while not stop.is_set():
            troubles = _troubles_of(job)
            for trouble in sorted(troubles - known):
                logging.getLogger("cowitness").warning("%s: %s", what, printable(trouble))
            known = troubles
            stop.wait(seconds)

    thread = threading.Thread(target=repeat, name=what, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _troubles_of(job: Job) -> set[str]:
    try:
        return set(job() or ())
    except CowitnessError as error:
        return {str(error)}
    except Exception as error:  # noqa: BLE001 (the thread must live, and the text may hold a secret)
        return {f"Failed with {type(error).__name__}. It will be tried again."}
