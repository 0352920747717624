"""An actor that follows verdicts: it runs a command on each event whose verdict permits it."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from cowitness.common.errors import fit_to_show
from cowitness.common.text import fold, printable, quoted
from cowitness.consensus.format import limits
from cowitness.interfaces.actors.command import GatedCommand
from cowitness.ledger import (
    CheckedConditions,
    Conditions,
    CowitnessError,
    EventFilter,
    GateCall,
    Ledger,
    Unavailable,
)

LOOKBACK_SECONDS = 24 * 3600.0
IN_DOUBT_SECONDS = 15 * 60.0
MOST_RUNNING = 64

_WAIT_SECONDS = 2.0  # a write ends the wait at once
_TURN_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15.0
_RESTS_PER_SEARCH = 4  # after a search of all its events, it waits so many times as long
_WORTH_WAITING = ("needs-approval", "resource-busy", "pending", "oracle-failed")
_NOT_WORTH_A_WARNING = (*_WORTH_WAITING, "condition-failed", "denied")

_log = logging.getLogger("cowitness.actors")


@dataclass
class _Followed:
    """An event that it must look at again. Times are by the monotonic clock."""

    due: float = 0.0
    refusal: str = ""
    """The code that was last logged."""
    pause: float = 0.0
    not_before: float = 0.0
    """After an error, so that one which repeats is not met at full speed."""

    def back_off(self) -> None:
        self.pause = _longer(self.pause)
        self.due, self.not_before = 0.0, time.monotonic() + self.pause


class Follower:
    """Acts as the principal that `ledger` signs for. Raises now what would stop it on any event."""

    def __init__(
        self,
        ledger: Ledger,
        command: GatedCommand,
        where: EventFilter,
        conditions: Conditions,
        *,
        lookback: float = LOOKBACK_SECONDS,
        in_doubt_after: float = IN_DOUBT_SECONDS,
    ) -> None:
        self._ledger, self._command, self._action = ledger, command, conditions["action"]
        CheckedConditions(conditions)
        ledger.check_writable()
        ledger.check_index()
        self._name = ledger.principal().name
        self._watch = ledger.gate_watch(
            where,
            conditions,
            lambda event, bound: command.recorded(event, self._action, bound),
            lookback=lookback,
            in_doubt_after=in_doubt_after,
        )
        self._watch.check()
        self._events: dict[str, _Followed] = {}
        self._running: dict[str, Future[None]] = {}
        self._marks: dict[str, object] = {}
        self._policy = fold(conditions["policy"])
        self._others: deque[str] = deque(maxlen=1024)
        """The latest events under other policies, which need not be read."""
        self._size = 0
        self._search_at, self._rested_at = math.inf, 0.0
        self.trouble: str | None = None
        """Why it cannot follow the ledger at present."""

    def run(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set, and the commands that were running are on record."""
        with ThreadPoolExecutor(MOST_RUNNING, f"actor-{self._name}") as pool:
            # It is not waited for, since a read of a ledger that is away can take long.
            threading.Thread(target=self._follow, args=(pool, stop), daemon=True).start()
            stop.wait()
            for event, attempt in self._running.copy().items():
                if not attempt.done():
                    self._say(logging.INFO, event, "stopping once its command has ended.")

    def _follow(self, pool: ThreadPoolExecutor, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.is_set():
            try:
                self._take_in_changes(stop)
                for event in self._due():
                    if not stop.is_set() and (call := self._look(event)):
                        self._running[event] = pool.submit(self._attempt, event, call, stop)
                self.trouble, pause = None, 0.0
            except Exception as error:  # noqa: BLE001 (the thread must live)
                trouble = printable(fit_to_show(error).message)
                if trouble != self.trouble and not stop.is_set():
                    _log.warning("%s: %s Trying again until that changes.", self._name, trouble)
                self.trouble, self._size = trouble, 0
                stop.wait(pause := _longer(pause))

    def _take_in_changes(self, stop: threading.Event) -> None:
        """Waits until the log grows or something is due, and notes which events to look at."""
        for event, attempt in list(self._running.items()):
            if attempt.done():
                del self._running[event]
                if error := attempt.exception():
                    self._failed(event, error)
        soonest = min(time.monotonic() + _WAIT_SECONDS, self._search_at, *self._times().values())
        changes = self._ledger.changes(self._size, max(soonest - time.monotonic(), 0))
        self._size = changes.size
        self._others.extend(e.event for e in changes.opened if fold(e.policy) != self._policy)
        self._wake(event for event in changes.events or () if event not in self._others)
        if changes.events is None:
            self._search_at = self._rested_at
            self._others.clear()  # after a restore, an id may be used again
        searches = self._search_at <= time.monotonic() and not stop.is_set()
        if searches:
            self._search()
        if searches or changes.resources:
            self._wake([n for n, each in self._events.items() if each.refusal == "resource-busy"])

    def _search(self) -> None:
        """Finds the events that changed, where the ledger could not say which."""
        started = time.monotonic()
        self._watch.check()
        marks = self._watch.events()
        self._wake(event for event, mark in marks.items() if self._marks.get(event) != mark)
        self._marks = marks
        now = time.monotonic()
        self._search_at, self._rested_at = math.inf, now + _RESTS_PER_SEARCH * (now - started)

    def _wake(self, events: Iterable[str]) -> None:
        for event in events:
            followed = self._events[event] = self._events.pop(event, _Followed())
            followed.due = 0.0

    def _times(self) -> dict[str, float]:
        """When each event must be looked at, but for those whose command runs."""
        idle = (name for name in self._events if name not in self._running)
        return {name: max(self._events[name].due, self._events[name].not_before) for name in idle}

    def _due(self) -> Iterator[str]:
        """The last to change first, and only for a moment, so that a backlog holds up no news."""
        now = time.monotonic()
        for event, due in reversed(self._times().items()):
            if due <= now:
                yield event
                if time.monotonic() > now + _TURN_SECONDS:
                    return

    def _look(self, event: str) -> GateCall | None:
        """Does what an event needs. Returns the call to authorise, if it is ready for that."""
        followed = self._events[event]
        try:
            step = self._watch.look(event)
            if step is None:
                if self._events.pop(event).refusal in _WORTH_WAITING:
                    self._say(
                        logging.WARNING, event, "it is past the lookback, and left to people."
                    )
                return None
            followed.due = (
                0.0 if step.call else time.monotonic() + min(step.seconds, step.seconds_left)
            )
            if step.reopen and step.refusal:
                self._ledger.reopen(event, reason=step.refusal.message, as_opener=True)
                self._say(logging.INFO, event, f"reopened ({step.refusal.code}).")
            self._note(event, None if step.reopen else step.refusal)
            if not (step.call or step.seconds < math.inf or followed.refusal in _WORTH_WAITING):
                del self._events[event]  # until it has a new entry
        except Unavailable:
            followed.due = 0.0
            raise
        except Exception as error:  # noqa: BLE001 (no one event may stop a follower)
            self._failed(event, error)
            return None
        return step.call

    def _attempt(self, event: str, call: GateCall, stop: threading.Event) -> None:
        if stop.is_set():
            return
        permit = call.authorise()
        self._say(logging.INFO, event, f"running {self._action}.")
        code = self._command.run(
            self._ledger, permit, partial(self._say, logging.WARNING, event), detached=True
        )
        ending = "is done" if code == 0 else "failed" + (f" with {code}" if code else "")
        self._say(
            logging.WARNING if code != 0 else logging.INFO, event, f"{self._action} {ending}."
        )

    def _failed(self, event: str, error: BaseException) -> None:
        error = fit_to_show(error)
        if error.code != "cannot-reopen":  # that changes only when the event or the policy does
            self._events[event].back_off()
        if error.code != "stale":  # another follower was quicker
            self._note(event, error)

    def _note(self, event: str, refusal: CowitnessError | None) -> None:
        """Logs why the action does not run, once for each cause in a row."""
        followed, code = self._events[event], refusal.code if refusal else ""
        if refusal and code != followed.refusal:
            level = logging.INFO if code in _NOT_WORTH_A_WARNING else logging.WARNING
            hint = f" {refusal.hint}" if code == "cannot-reopen" else ""
            self._say(level, event, f"not run ({code}): {refusal.message}{hint}".rstrip())
        followed.refusal = code

    def _say(self, level: int, event: str, text: str) -> None:
        _log.log(level, "%s on %s: %s", self._name, quoted(event, limits.ID_BYTES), printable(text))


def _longer(pause: float) -> float:
    return min(2 * pause or 0.25, _LONGEST_PAUSE_SECONDS)
