"""Chooses the event for a call that may be repeated, whose events are ID, ID.1, ID.2 and so on.

The call moves to a new event once its last one is used up. A new event knows nothing of the
earlier ones, so it is here that a denial, a dispute or a failed attempt holds the call back.
"""

from bisect import bisect_left

from cowitness.common.errors import ActionRefused
from cowitness.common.text import fold
from cowitness.consensus.actions.gate import maybe_lost, present_grant
from cowitness.ledger.gate.related import denials_on
from cowitness.ledger.session import Session, subject_of

_ENDED = ("done", "unknown", "closed")


def next_in_series(
    session: Session, first: str, policy: str, action: str, repeat: bool, retry: bool
) -> tuple[str, ActionRefused | None]:
    """The event to use, or else one that is used up, with the denial that stands on it.

    With `retry`, an attempt that failed uses up its event. Without `repeat`, nothing else does but
    one whose outcome is unknown.
    """
    count, usable = _count(session, first), []
    # People can still answer on an event that lapsed, so go back as far as the last run.
    for number in reversed(range(count)):
        event = _EventInSeries(session, _numbered(first, number), policy, action, retry)
        if not (repeat or event.may_have_failed):
            return event.id, None
        if event.is_over and event.denials:
            return event.id, event.denials[0]
        if event.waits_for_a_person():
            return event.id, None
        if event.has_run:
            break
        if not (event.is_over or event.has_lapsed()):
            usable.append(event)
    best = max(usable, key=_EventInSeries.approvals, default=None)
    return best.id if best else _numbered(first, count), None


class _EventInSeries:
    """One of the call's events, as it bears on the next call."""

    def __init__(self, session: Session, event: str, policy: str, action: str, retry: bool) -> None:
        loaded = self._loaded = session.event(event)
        state, contents = loaded.state, session.contents(loaded)
        permission = self._permission = loaded.permission(action, contents)
        self._caller = session.name(loaded.registry, None)
        self._is_void = state.is_void(loaded.registry, loaded.size)
        self.id = state.event
        self._failures = ("failed",) if retry and not permission.is_idempotent else ()
        ends = {each.state for each in state.held.values()}
        self.may_have_failed = not ends.isdisjoint(("unknown", *self._failures))
        self.has_run = not ends.isdisjoint((*_ENDED, *self._failures)) or any(
            each.call.record.by == self._caller for each in state.shadow_runs.values()
        )
        self.is_over = (
            self.has_run
            or self._is_void
            or state.erased
            or fold(state.policy.name) != fold(policy)
            or any(permission.name_refusals())
            or any(permission.version_refusals())
            or (state.verdict.proceeds and any(permission.age_refusals(permission.claim_checks())))
        )
        """Whether no approval could make the call run on it."""
        self.denials = denials_on(loaded, contents, self._caller)

    def has_lapsed(self) -> bool:
        """Whether it was approved, and none of those approvals counts any more."""
        approvals, loaded = self._loaded.state.approvals, self._loaded
        return not self.approvals() and any(
            approvals.approving(each.entry, loaded.registry, loaded.size)
            for each in approvals.requests_for(self._permission.action)
        )

    def approvals(self) -> int:
        permission, grants = self._permission, self._permission.rule.all_grants
        return sum(
            len(permission.approvers(each, grants[present_grant(permission, each)], self._caller))
            for each in self._loaded.state.requests(permission.registry, permission.size)
        )

    def waits_for_a_person(self) -> bool:
        state, registry, size = self._loaded.state, self._loaded.registry, self._loaded.size
        ruling, unfinished = state.standing_rulings(registry, size)
        attempts = (each for each in state.attempts.values() if each.state not in self._failures)
        if self.denials or any(map(state.needs_person, attempts)):
            return True
        if self._is_void:
            return False
        unsettled = ruling or any(maybe_lost(state, self._permission.action, registry))
        return bool(unfinished or self._loaded.verdict().halts or (unsettled and not self.has_run))


def _numbered(first: str, number: int) -> str:
    return f"{first}.{number}" if number else first


def _count(session: Session, first: str) -> int:
    """How many events the series has. Their numbers have no gaps, so a binary search finds it."""

    def is_free(number: int) -> bool:
        subject = subject_of(_numbered(first, number))
        return not session.read([subject]).states[subject].entries

    bound = 0
    while not is_free(bound):
        bound = 2 * bound + 1
    return bisect_left(range(bound), True, key=is_free)
