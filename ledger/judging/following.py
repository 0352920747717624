"""Answers each event that waits for one witness, oracle or verifier, as it comes."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import NamedTuple

from cowitness.common.errors import CowitnessError, Refused, Unavailable
from cowitness.common.text import printable, quoted
from cowitness.ledger.backend import Changes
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
_LOOK_SECONDS = 1.0  # after it, a pool sees whether it is to stop, or to try an event again
_THREADS, _BACKLOG_THREADS = 16, 4

_log = logging.getLogger("cowitness")


class _Retry(NamedTuple):
    pause: float
    due: float


class _Retries(dict[tuple[str, int], _Retry]):
    """The events, each with its round, that are to be tried again. A new round ends a pause."""

    def note(self, key: tuple[str, int], is_settled: bool) -> None:
        last = self.pop(key, None)
        if not is_settled:
            pause = min(2 * last.pause if last else _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)
            self[key] = _Retry(pause, time.monotonic() + pause)

    def sift(self, waiting: dict[str, int]) -> list[tuple[str, int]]:
        """Forgets those that no longer wait, and returns the others that were never tried."""
        for key in self.keys() - waiting.items():
            del self[key]
        return [key for key in waiting.items() if key not in self]

    def due(self) -> list[tuple[str, int]]:
        """Those whose pause is over, the earliest first."""
        now = time.monotonic()
        return sorted((key for key in self if self[key].due <= now), key=lambda key: self[key].due)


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
        self._retries = _Retries()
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
        answered = None
        try:
            answered = self._answer_event(event)
        except (Unavailable, WrongModel):
            raise
        except Exception as error:  # noqa: BLE001 (no one event may stop a follower)
            self._check_in()  # raises unless the fault is this event's alone
            _pass_over(event, error)
        finally:
            if key not in self._retries:  # or one that always fails would never let it be idle
                self._last_busy = time.monotonic()
            # After an outage too, which this very event may have caused.
            self._retries.note(key, is_settled=bool(answered and answered.result != "failed"))
        return answered

    def _look(self) -> None:
        if self._role == "verifier" and isinstance(self._session.backend, LocalBackend):
            # A deadline can bring a brief, and without a server nothing else may record it.
            with suppress(Refused):  # while the clock is behind
                self._session.backend.record_deadlines()
        size = self._check_in()
        if size != self._seen:
            self._waiting.extend(self._retries.sift(self._find_waiting()))
            self._seen = size
        if self._waiting:  # new events go before those that are due again
            return
        if (left := self._time_left()) <= 0:
            self.ended = True
        elif due := self._retries.due():
            self._waiting.append(due[0])
        else:
            self._session.backend.wait(size, min(left, _WAIT_SECONDS))

    def _check_in(self) -> int:
        """Returns the log's size. Raises unless it can still sign in its role."""
        reading = self._session.read([], self._by)
        name = self._session.name(reading.registry, self._by)
        self._session.signer(reading.registry.require(name, self._role))
        return reading.size

    def _time_left(self) -> float:
        return self._last_busy + self._idle - time.monotonic()


class AnswerPool:
    """Internal. Answers events side by side, so that a slow one holds up no other.

    `answer` returns None for an event that no longer waits. The rest is as for `AnswerLoop`.
    """

    def __init__(
        self,
        name: str,
        role: AnsweringRole,
        answer: Callable[[str], Answered | None],
        waiting: Callable[[], dict[str, int]],
        changes: Callable[[int, float], Changes],
    ) -> None:
        self._name, self._role, self._changes = name, role, changes
        self._answer_event, self._find_waiting = answer, waiting
        self._retries = _Retries()
        self._begun: dict[str, tuple[int, Future[bool]]] = {}
        """By event, the round and whether it was settled. No event is on two threads at once."""
        self._next_rounds: dict[str, int] = {}
        """The events that were reopened while they were being answered."""
        self.failure: str | None = None
        """Why its last try gave no answer, if it did not."""

    def run(self, stop: Event) -> None:
        """Answers until `stop` is set or the ledger fails, and lets answers under way be signed.

        Old events and retries have threads of their own, so that new events never queue for them.
        """
        new, backlog = ThreadPoolExecutor(_THREADS), ThreadPoolExecutor(_BACKLOG_THREADS)
        try:
            size = self._changes(0, 0).size
            self._begin(backlog, self._retries.sift(self._find_waiting()))
            while not stop.is_set():
                changes = self._changes(size, _LOOK_SECONDS)
                size = changes.size
                self._begin(new, [*self._collect(), *self._asked_by(changes)])
                self._begin(backlog, self._retries.due())
        finally:
            backlog.shutdown(wait=False, cancel_futures=True)
            new.shutdown(cancel_futures=True)
            backlog.shutdown()

    def _asked_by(self, changes: Changes) -> list[tuple[str, int]]:
        """A new event's manifest says who is asked. Anything else takes a search."""
        if changes.events is None or changes.asks_again:
            return self._retries.sift(self._find_waiting())
        return [
            (manifest.event, 1)
            for manifest in (changes.opened if self._role != "verifier" else ())
            if self._name in (manifest.witnesses if self._role == "witness" else manifest.oracles)
        ]

    def _begin(self, threads: ThreadPoolExecutor, keys: list[tuple[str, int]]) -> None:
        for event, number in keys:
            if event not in self._begun:
                self._begun[event] = (number, threads.submit(self._settle, event))
            elif number > self._begun[event][0]:
                self._next_rounds[event] = number

    def _collect(self) -> list[tuple[str, int]]:
        """Notes how the finished tries went, and returns the rounds that waited for them."""
        ended = [event for event, (_, future) in self._begun.items() if future.done()]
        for event in ended:
            number, future = self._begun.pop(event)
            self._retries.note((event, number), future.result())
        return [(each, self._next_rounds.pop(each)) for each in ended if each in self._next_rounds]

    def _settle(self, event: str) -> bool:
        """Returns False if the event is to be tried again."""
        try:
            answered = self._answer_event(event)
        except Exception as error:  # noqa: BLE001 (no one event may stop a follower)
            self.failure = _pass_over(event, error)
            return False
        if answered:
            has_failed = answered.result in ("failed", "unable")
            self.failure = answered.reason if has_failed else None
        return not (answered and answered.result == "failed")


def _pass_over(event: str, error: Exception) -> str:
    """Logs why an event could not be signed, and returns that."""
    cause = printable(error.message if isinstance(error, CowitnessError) else repr(error))
    _log.warning("Passed over %s: %s", quoted(event, 200), cause)
    _log.info("An event could not be signed.", exc_info=True)
    return cause
