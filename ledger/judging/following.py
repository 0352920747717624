"""Answers each event that waits for one witness, oracle or verifier, as it comes."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cowitness.common.errors import CowitnessError, Refused, Unavailable
from cowitness.common.text import printable, quoted
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.judging.answering import Answered, AnsweringRole
from cowitness.ledger.judging.interface import WrongModel
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.session import Session

_WAIT_SECONDS = 2.0  # a write ends the wait at once
_LONGEST_PAUSE_SECONDS = 15.0
_FIRST_RETRY_SECONDS = 5.0
_LAST_RETRY_SECONDS = 3600.0

_log = logging.getLogger("cowitness")


class _Retry(NamedTuple):
    pause: float
    due: float


class AnswerLoop:
    """`Ledger.follow` in short steps, between which a caller can stop.

    `answer` handles one event, and `waiting` gives the events that wait, each with its round.
    """

    def __init__(
        self,
        session: Session,
        role: AnsweringRole,
        answer: Callable[[str], Answered],
        waiting: Callable[[], dict[str, int]],
        idle: Duration | None,
        by: str | None,
    ) -> None:
        self._session, self._role, self._by = session, role, by
        self._answer_event, self._find_waiting = answer, waiting
        self._idle = math.inf if idle is None else drafting.seconds(idle, "An idle time")
        self._last_busy = time.monotonic()
        self._waiting: deque[tuple[str, int]] = deque()
        self._retries: dict[tuple[str, int], _Retry] = {}
        """The events that it failed on, or could not sign. A new round ends such a pause."""
        self._seen = 0
        """The log's size when it was last searched."""
        self._pause, self._resume_at = 0.0, 0.0
        """After an outage. The pause grows, since each new try may cost a call to a model."""
        self.ended = False

    def __iter__(self) -> Iterator[Answered]:
        while not self.ended:
            if answered := self.step():
                yield answered

    def step(self) -> Answered | None:
        """Answers one event, or else looks for more and waits a little."""
        if (paused := min(self._resume_at - time.monotonic(), self._time_left())) > 0:
            time.sleep(min(paused, _WAIT_SECONDS))
            return None
        try:
            answered = self._answer() if self._waiting else None
            if not (answered or self._waiting):
                self._look()
        except Unavailable as error:
            if self._time_left() <= 0:
                raise
            if not self._pause:
                _log.warning("%s Trying again until it answers.", printable(error.message))
            self._pause = min(2 * self._pause or 0.25, _LONGEST_PAUSE_SECONDS)
            self._resume_at = time.monotonic() + self._pause
            self._waiting.clear()
            self._seen = 0  # the last answer may have landed, or the log have been restored
            return None
        if answered or not self._waiting:
            self._pause = 0.0
        return answered

    def _answer(self) -> Answered | None:
        event, _ = key = self._waiting.popleft()
        answered, last = None, self._retries.get(key)
        try:
            answered = self._answer_event(event)
        except (Unavailable, WrongModel):
            raise
        except Exception as error:  # noqa: BLE001 (no one event may stop a follower)
            self._check_in()  # raises unless the fault is this event's alone
            cause = error.message if isinstance(error, CowitnessError) else repr(error)
            _log.warning("Passed over %s: %s", quoted(event, 200), printable(cause))
            _log.info("An event could not be signed.", exc_info=True)
        finally:
            if last is None:  # or one that always fails would never let it be idle
                self._last_busy = time.monotonic()
            if answered and answered.result != "failed":
                self._retries.pop(key, None)
            else:  # after an outage too, which this very event may have caused
                pause = min(2 * last.pause if last else _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)
                self._retries[key] = _Retry(pause, time.monotonic() + pause)
        return answered

    def _look(self) -> None:
        if self._role == "verifier" and isinstance(self._session.backend, LocalBackend):
            # A deadline can bring a brief, and without a server nothing else may record it.
            with suppress(Refused):  # while the clock is behind
                self._session.backend.record_deadlines()
        size = self._check_in()
        if size != self._seen:
            found = self._find_waiting().items()
            self._retries = {key: retry for key, retry in self._retries.items() if key in found}
            self._waiting.extend(key for key in found if key not in self._retries)
            self._seen = size
        if self._waiting:  # new events go before those that are due again
            return
        first = min(self._retries, key=lambda key: self._retries[key].due, default=None)
        if (left := self._time_left()) <= 0:
            self.ended = True
        elif first and self._retries[first].due <= time.monotonic():
            self._waiting.append(first)
        else:
            self._session.backend.wait(size, min(left, _WAIT_SECONDS))

    def _check_in(self) -> int:
        """Returns the log's size. Raises unless it can still sign in its role."""
        reading = self._session.read([], self._by)
        name = self._session.name(reading.registry, self._by)
        self._session.signers.get(name, reading.registry.require(name, self._role).key)
        return reading.size

    def _time_left(self) -> float:
        return self._last_busy + self._idle - time.monotonic()
