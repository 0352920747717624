"""Calling a user's function, and waiting no longer than its budget."""

import contextvars
import inspect
import logging
import os
import time
from collections.abc import Awaitable, Callable
from functools import cache
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import TYPE_CHECKING, TypeVar

from cowitness.ledger.declarations import callers_loop
from cowitness.ledger.judging.interface import DoesNotKnow, NoAnswer, Question, WrongModel, clipped

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

_starting = Lock()


def within(seconds: float, function: Callable[[T], object], argument: T) -> object:
    """A coroutine is cancelled when the time is up. Python cannot stop a plain function, so it
    runs on in a daemon thread, and what it returns is dropped.

    Raises `DoesNotKnow` if it answers a `Question` with None, and `NoAnswer` if it fails.
    """
    ended: SimpleQueue[object] = SimpleQueue()
    end = time.monotonic() + seconds

    def call() -> None:
        try:
            answer = function(argument)
            if inspect.isawaitable(answer):
                import asyncio

                if loop := callers_loop.get(None):  # where its clients and locks belong
                    answer = _on(loop, answer)
                answer = asyncio.run(asyncio.wait_for(answer, seconds))
            ended.put(answer)
        except (NoAnswer, WrongModel) as failure:
            logging.getLogger("cowitness").info("A model gave no answer.", exc_info=True)
            ended.put(failure)
        except BaseException as error:
            if time.monotonic() >= end:  # it was cancelled, which is no crash
                ended.put(NoAnswer.in_time(seconds))
                return
            logging.getLogger("cowitness").info(
                "A witness, oracle or verifier crashed.", exc_info=True
            )
            cause = clipped(f"{type(error).__name__}: {error}")
            ended.put(NoAnswer(f"It crashed: {cause}"))

    Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
    try:
        answer = ended.get(timeout=seconds)
    except Empty:
        raise NoAnswer.in_time(seconds) from None
    if isinstance(answer, NoAnswer | WrongModel):
        raise answer
    if answer is None and isinstance(argument, Question):
        raise DoesNotKnow
    return answer


async def on_shared_loop(answer: Awaitable[T]) -> T:
    """For a model, whose connections outlast one call and belong to the loop that made them."""
    with _starting:
        loop = _shared_loop(os.getpid())
    return await _on(loop, answer)


@cache
def _shared_loop(process: int) -> "AbstractEventLoop":
    """One for each process, since a thread does not survive a fork."""
    import asyncio

    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="cowitness-models", daemon=True).start()
    return loop


async def _on(loop: "AbstractEventLoop", answer: Awaitable[T]) -> T:
    """Cancelling this cancels the answer too."""
    import asyncio

    async def finish() -> T:
        return await answer

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(finish(), loop))
