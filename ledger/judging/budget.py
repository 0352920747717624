"""Calls a user's function within its time budget, on the right event loop if it is async."""

import asyncio
import inspect
import logging
import os
import time
from collections.abc import Awaitable, Callable
from functools import cache
from threading import Lock, Thread
from typing import TypeVar

from cowitness.common.timeouts import call_within
from cowitness.ledger.declarations import callers_loop
from cowitness.ledger.judging.interface import DoesNotKnow, NoAnswer, Question, WrongModel, clipped

T = TypeVar("T")

_starting = Lock()
_log = logging.getLogger("cowitness")


def within(seconds: float, function: Callable[[T], object], argument: T) -> object:
    """Calls a plain or async function. A coroutine is cancelled when the time is up.

    Raises `DoesNotKnow` if it answers a `Question` with None, and `NoAnswer` if it fails.
    """
    end = time.monotonic() + seconds

    def call() -> object:
        try:
            answer = function(argument)
            if not inspect.isawaitable(answer):
                return answer
            if loop := callers_loop.get(None):  # where its clients and locks belong
                answer = _on(loop, answer)
            return asyncio.run(asyncio.wait_for(answer, seconds))
        except (NoAnswer, WrongModel):
            _log.info("A model gave no answer.", exc_info=True)
            raise
        except BaseException as error:  # noqa: BLE001 (it becomes the signed cause)
            if time.monotonic() >= end:  # it was cancelled, which is no crash
                raise TimeoutError from None
            _log.info("A witness, oracle or verifier crashed.", exc_info=True)
            cause = clipped(f"{type(error).__name__}: {error}")
            raise NoAnswer(f"It crashed: {cause}") from None

    try:
        answer = call_within(seconds, call)
    except TimeoutError:
        raise NoAnswer.in_time(seconds) from None
    if answer is None and isinstance(argument, Question):
        raise DoesNotKnow
    return answer


async def on_shared_loop(answer: Awaitable[T]) -> T:
    """Awaits on one lasting loop, since a model's connections belong to the loop that made them."""
    with _starting:
        loop = _shared_loop(os.getpid())
    return await _on(loop, answer)


@cache
def _shared_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="cowitness-models", daemon=True).start()
    return loop


async def _on(loop: asyncio.AbstractEventLoop, answer: Awaitable[T]) -> T:
    """Cancelling this cancels the answer too."""

    async def finish() -> T:
        return await answer

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(finish(), loop))
