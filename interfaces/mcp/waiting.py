"""Runs waits in short steps, so that other calls go on and a cancelled one leaves nothing."""

from collections.abc import Callable
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from pydantic import Field

from cowitness.common.errors import Unavailable

LONGEST_SECONDS = 50
"""Many hosts give up on a call after a minute, and some after 5 seconds unless told otherwise."""
AT_ONCE = 64

Seconds = Annotated[
    float,
    Field(
        ge=0,
        le=LONGEST_SECONDS,
        description=f"Seconds, at most {LONGEST_SECONDS}. If the call times out, use 4.",
    ),
]


class Waits:
    """The calls of one server that are waiting, of which there may be only so many."""

    def __init__(self) -> None:
        self._places = CapacityLimiter(AT_ONCE)
        self._threads = CapacityLimiter(AT_ONCE)  # apart from those that the other tools run on

    async def while_true(self, step: Callable[[], bool]) -> None:
        if not self._places.available_tokens:
            message = f"{AT_ONCE} calls are waiting already."
            raise Unavailable("too-many-waits", message, "Try again later.")
        async with self._places:
            while await to_thread.run_sync(step, limiter=self._threads):
                pass
