"""One event for agents that notice the same incident separately.

A key's events are numbered, as KEY#1, KEY#2 and so on. Whoever finds the last one too old opens the
next, and the log admits one manifest for an id. So agents that race all arrive at the same event.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Unpack, cast

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import quoted
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Opened
from cowitness.ledger.session import PAGE, subject_of
from cowitness.ledger.verbs.batch import EventOptions, listed, reusable
from cowitness.ledger.verbs.events import Events


class Joining(Events):
    @verb
    def join(
        self,
        key: str,
        witnesses: Iterable[str] = (),
        *,
        window: Duration,
        **options: Unpack[EventOptions],
    ) -> Opened:
        """Find a key's recent event, or open its next one.

        A void or erased event is not joined. One that is joined keeps its first question.

        Args:
            key: What was noticed, like outage/db-1.
            witnesses: As for `open`.
            window: Join an event that was opened this recently.

        Raises as `open` does. `event-exists` means that the event has other terms, or that `by`
        takes no part in it.
        """
        seconds = drafting.seconds(window, "A window")
        if not seconds:
            raise InvalidInput("bad-duration", "A window must be longer than no time at all.")
        if not isinstance(key, str) or not key.strip():
            raise InvalidInput("bad-record", "A key is text, and not blank.")
        options = reusable(options)
        by, question = options.get("by"), options.pop("question", None)
        open_event = partial(self.open, witnesses=listed(witnesses), **options)
        number = self._last_number(key, 0, by)
        while True:
            last = self._session.event(f"{key}#{number}", by) if number else None
            if last and _is_current(last, seconds):
                asked = self._session.contents(last).document(last.state, last.state.manifest)
                return open_event(last.state.event, question=asked.get("question"))
            try:
                return open_event(f"{key}#{number + 1}", question=question)
            except Refused as refusal:
                if refusal.code != "event-exists":
                    raise
            # Another agent was quicker, or that event is hidden and a later one may not be.
            shown = self._shown(key, range(number + 1, number + 1 + PAGE), by)
            if not shown:
                raise Refused(
                    "event-exists",
                    f"{quoted(f'{key}#{number + 1}')} is open, and you take no part in it.",
                    hint="Have an agent that does open the key's next event, or use another key.",
                )
            number = self._last_number(key, shown[-1], by)

    def _last_number(self, key: str, known: int, by: str | None) -> int:
        """Searches on from a `known` number, in steps that double and then halve."""
        step = 1
        while self._shown(key, [known + step], by):
            known, step = known + step, 2 * step
        while step := step // 2:
            if self._shown(key, [known + step], by):
                known += step
        return known

    def _shown(self, key: str, numbers: Sequence[int], by: str | None) -> list[int]:
        subjects = {subject_of(f"{key}#{number}"): number for number in numbers}
        states = self._session.read(list(subjects), by).states
        return [number for subject, number in subjects.items() if states[subject].entries]


def _is_current(loaded: LoadedEvent, seconds: float) -> bool:
    state = loaded.state
    closed = state.erased or state.is_void(loaded.registry, loaded.size)
    return not closed and cast(int, loaded.time) - state.manifest.time <= seconds * 10**6
