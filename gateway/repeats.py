"""Chooses the event for a call under `repeat`, whose events are ID, ID.1, ID.2 and so on.

The call moves to a new event once its last one is used up. A new event knows nothing of the
earlier ones, so it is here that a denial, a dispute or a failed attempt holds the call back.
"""

from bisect import bisect_left

from cowitness.common.errors import ActionRefused
from cowitness.common.text import fold
from cowitness.consensus.actions.gate import maybe_lost, present_grant
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.session import Session, subject_of

_ENDED = ("done", "unknown", "closed")


def event_to_use(session: Session, first: str, policy: str, action: str, caller: str) -> str:
    """Raises `denied` if a denial stands on an event that could not run the call anyway."""
    count, usable = _count(session, first), []
    # People can still answer on an event that lapsed, so go back as far as the last run.
    for number in reversed(range(count)):
        event = _Event(session, session.event(_numbered(first, number)), policy, action, caller)
        if event.is_over():
            event.raise_if_denied()
        if event.waits_for_a_person():
            return event.id
        if event.has_run:
            break
        if not (event.is_over() or event.has_lapsed()):
            usable.append(event)
    return max(usable, key=_Event.approvals).id if usable else _numbered(first, count)


class _Event:
    """One of the call's events, as it bears on the next call."""

    def __init__(
        self, session: Session, loaded: LoadedEvent, policy: str, action: str, caller: str
    ) -> None:
        self._loaded, self._policy, self._caller = loaded, policy, caller
        self._state, self._contents = loaded.state, session.contents(loaded)
        self._asked = loaded.permission(action, self._contents)
        self._is_void = self._state.is_void(loaded.registry, loaded.size)
        self.id = self._state.event
        self.has_run = any(each.state in _ENDED for each in self._state.held.values())

    def is_over(self) -> bool:
        """Whether no approval could make the call run on it."""
        state, asked = self._state, self._asked
        return (
            self.has_run
            or self._is_void
            or state.erased
            or fold(state.policy.name) != fold(self._policy)
            or any(asked.name_refusals())
            or any(asked.version_refusals())
            or (state.verdict.proceeds and any(asked.age_refusals(asked.claim_checks())))
        )

    def has_lapsed(self) -> bool:
        """Whether it was approved, and none of those approvals counts any more."""
        approvals, loaded = self._state.approvals, self._loaded
        return not self.approvals() and any(
            approvals.approving(each.entry, loaded.registry, loaded.size)
            for each in approvals.requests_for(self._asked.action)
        )

    def approvals(self) -> int:
        asked, grants = self._asked, self._asked.rule.all_grants
        return sum(
            len(asked.approvers(each, grants[present_grant(asked, each)], self._caller))
            for each in self._state.requests(asked.registry, asked.size)
        )

    def waits_for_a_person(self) -> bool:
        state, registry, size = self._state, self._loaded.registry, self._loaded.size
        ruling, unfinished = state.standing_rulings(registry, size)
        if self._denials() or any(map(state.needs_person, state.attempts.values())):
            return True
        if self._is_void:
            return False
        unsettled = ruling or any(maybe_lost(state, self._asked.action, registry))
        return bool(unfinished or self._loaded.verdict().halts or (unsettled and not self.has_run))

    def raise_if_denied(self) -> None:
        for denial in self._denials():
            raise denial

    def _denials(self) -> list[ActionRefused]:
        """Of any action, since the rule may have named another when the person answered."""
        actions = sorted({each.record.action for each in self._state.approvals.answers})
        asked = (self._loaded.permission(action, self._contents) for action in actions)
        return [
            d for e in asked for d in e.denial_refusals(None, e.rule.all_grants[0], self._caller)
        ]


def _numbered(first: str, number: int) -> str:
    return f"{first}.{number}" if number else first


def _count(session: Session, first: str) -> int:
    """Searches in steps that double and then halve, since the numbers have no gaps."""

    def is_free(number: int) -> bool:
        subject = subject_of(_numbered(first, number))
        return not session.read([subject]).states[subject].entries

    bound = 0
    while not is_free(bound):
        bound = 2 * bound + 1
    return bisect_left(range(bound), True, key=is_free)
