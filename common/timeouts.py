"""Stops waiting for a function or a program that takes too long."""

import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from threading import Lock, Semaphore, Thread
from typing import TypeVar

T = TypeVar("T")


def call_within(seconds: float, call: Callable[[], T], turn: "Lock | Semaphore | None" = None) -> T:
    """Returns what `call` returns, or raises TimeoutError.

    Python cannot stop a function, so a late one runs on in a daemon thread. It starts once it has
    acquired `turn`, and holds that until it ends.
    """
    end, outcome, held = time.monotonic() + seconds, Future[T](), turn or Lock()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # noqa: BLE001 (the caller raises it)
            outcome.set_exception(error)
        finally:
            held.release()

    if not held.acquire(timeout=seconds):
        raise TimeoutError
    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return outcome.result(end - time.monotonic())


def kill_group(pid: int, number: int = signal.SIGKILL) -> None:
    """Ends a program that was started with `start_new_session`, and its children."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)
