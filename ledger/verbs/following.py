"""Answering everything that waits for one witness, oracle or verifier, as it comes."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, get_args

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, Unavailable
from cowitness.common.text import printable, quoted
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.judging import Command, Model, Verifier, Witness
from cowitness.ledger.judging.interface import WrongModel
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.judging import BUDGET_SECONDS, Answered, Judging, budget_of

AnsweringRole = Literal["witness", "oracle", "verifier"]
Answerer = Witness | Verifier | Command | Model

_WAIT_SECONDS = 2.0  # a write ends the wait at once
_LONGEST_PAUSE_SECONDS = 15.0
_FIRST_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 3600.0

_log = logging.getLogger("cowitness")


class Following(Judging):
    def follow(
        self,
        role: AnsweringRole,
        answerer: Answerer,
        *,
        budget: Duration = BUDGET_SECONDS,
        idle: Duration | None = None,
        by: str | None = None,
    ) -> Iterator[Answered]:
        """Has `answerer` answer each event that waits for `by` in that `role`, and yields that.

        The role is "witness", "oracle" or "verifier", and each event is handled as `witness`,
        `consult` or `judge` does it, oldest first. It then waits for more: for ever, or until it
        has been `idle`, with no new event, that long. A restart misses nothing. It waits out an
        outage, and passes over an event that it cannot sign; both are logged as warnings. It comes
        back to such an event, and to one on which the answerer failed, after growing pauses, for as
        long as that event waits for it. Raises `missing-role`, `revoked`, `no-private-key` or
        `bad-model`.
        """
        return iter(Follower(self, role, answerer, budget, idle, by))


class _Retry(NamedTuple):
    pause: float
    due: float


class Follower:
    """`Ledger.follow` in short steps, between which a caller can stop."""

    def __init__(
        self,
        ledger: Judging,
        role: AnsweringRole,
        answerer: Answerer,
        budget: Duration,
        idle: Duration | None,
        by: str | None,
    ) -> None:
        if role not in get_args(AnsweringRole):
            raise InvalidInput("bad-record", 'Follow as "witness", "oracle" or "verifier".')
        self._ledger, self._session, self._role, self._by = ledger, session_of(ledger), role, by
        self._answerer = answerer
        self._budget = budget_of(answerer, budget)
        self._idle = math.inf if idle is None else drafting.seconds(idle, "An idle time")
        self._last_busy = time.monotonic()
        self._waiting: deque[str] = deque()
        self._retries: dict[str, _Retry] = {}
        """The events that it failed on, or could not sign."""
        self._rounds: dict[str, int] = {}
        """The round of each event that waits. A new round ends its pause."""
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
        event, verb = self._waiting.popleft(), verb_for(self._ledger, self._role)
        answered = None
        try:
            answered = verb(event, self._answerer, budget=self._budget, by=self._by)
        except (Unavailable, WrongModel):
            raise
        except Exception as error:  # noqa: BLE001 (no one event may stop a follower)
            self._check_in()  # raises unless the fault is this event's alone
            cause = error.message if isinstance(error, CowitnessError) else repr(error)
            _log.warning("Passed over %s: %s", quoted(event, 200), printable(cause))
            _log.info("An event could not be signed.", exc_info=True)
        finally:
            if event not in self._retries:  # or one that always fails would never let it be idle
                self._last_busy = time.monotonic()
            if answered and answered.result != "failed":
                self._retries.pop(event, None)
            else:  # after an outage too, which this very event may have caused
                self._postpone(event)
        return answered

    def _postpone(self, event: str) -> None:
        last = self._retries.get(event)
        pause = min(2 * last.pause, _LONGEST_RETRY_SECONDS) if last else _FIRST_RETRY_SECONDS
        self._retries[event] = _Retry(pause, time.monotonic() + pause)

    def _look(self) -> None:
        if self._role == "verifier" and isinstance(self._session.backend, LocalBackend):
            # A deadline can bring a brief, and without a server nothing else may record it.
            with suppress(Refused):  # while the clock is behind
                self._session.backend.record_deadlines()
        name, size = self._check_in()
        if size != self._seen:
            found = waiting_for(self._ledger, self._role, name)
            same = {event for event, number in found.items() if self._rounds.get(event) == number}
            self._retries = {e: retry for e, retry in self._retries.items() if e in same}
            self._rounds = found
            self._waiting.extend(event for event in found if event not in self._retries)
            self._seen = size
        if not self._waiting and self._time_left() > 0:
            self._take_up_a_retry()
        if not self._waiting:
            left = self._time_left()
            self.ended = left <= 0
            if not self.ended:
                self._session.backend.wait(size, min(left, _WAIT_SECONDS))

    def _take_up_a_retry(self) -> None:
        """Queues the event whose pause ended first, if one has. New events go before it."""
        if self._retries:
            event = min(self._retries, key=lambda each: self._retries[each].due)
            if self._retries[event].due <= time.monotonic():
                self._waiting.append(event)

    def _check_in(self) -> tuple[str, int]:
        """Its name and the log's size. Raises unless it can still sign in its role."""
        reading = self._session.read([], self._by)
        name = self._session.name(reading.registry, self._by)
        self._session.signers.get(name, reading.registry.require(name, self._role).key)
        return name, reading.size

    def _time_left(self) -> float:
        return self._last_busy + self._idle - time.monotonic()


def verb_for(ledger: Judging, role: AnsweringRole) -> Callable[..., Answered]:
    if role == "verifier":
        return ledger.judge
    return ledger.witness if role == "witness" else ledger.consult


def waiting_for(ledger: Judging, role: AnsweringRole, name: str) -> dict[str, int]:
    """The events that wait for a principal in one role, each with its round.

    `name` is as the registry spells it. An event of any age may be reopened, or have a new brief.
    """
    if role == "verifier":
        return dict.fromkeys(ledger.briefs(by=name), 0)
    return {
        terms.event: terms.round
        for terms in ledger.awaiting(by=name)
        if name in (terms.witnesses if role == "witness" else terms.oracles)
    }
