"""Works out what an actor that follows verdicts must do next about an event, and when.

It keeps no state: everything follows from the log, so any follower can take over from another.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from cowitness.common.errors import ActionRefused, CowitnessError, NotFound
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions.attempts import Attempt, ResourceState
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events import reopening
from cowitness.consensus.events.state import DUE, EVENTS
from cowitness.consensus.format import limits
from cowitness.consensus.format.conditions import MISSING, value_at
from cowitness.consensus.format.durations import microseconds_in
from cowitness.consensus.format.teams import includes
from cowitness.ledger.gate.conditions import Conditions
from cowitness.ledger.gate.permits import GateCall
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.session import Session

_SECOND = 10**6
_FIRST_PAUSE = 5 * _SECOND
_LONGEST_PAUSE = 3600 * _SECOND
_MOST_ROUNDS = limits.ROUNDS // 2  # the rest are left for people
_TELL_PEOPLE = ("pending", "own-ruling", "ruling-unfinished")
"""On a PROCEED, only a refusal on record shows people that these hold an action up."""


class NextStep(NamedTuple):
    """Internal. With neither a `call` to authorise nor `reopen`, there is nothing to do for now."""

    seconds: float
    """How soon time alone may change that, which may be never."""
    seconds_left: float
    """Until the event is no longer followed."""
    refusal: CowitnessError | None = None
    call: GateCall | None = None
    reopen: bool = False


class GateWatch:
    """Internal. One actor's view of one action, on the recent events that a filter chooses.

    `arguments` is given an event and the arguments that the policy binds to its claim, and returns
    all that the action runs with. `lookback` and `in_doubt_after` are in seconds.
    """

    def __init__(
        self,
        session: Session,
        where: EventFilter,
        conditions: Conditions,
        arguments: Callable[[str, dict[str, Any]], dict[str, Any]],
        *,
        lookback: float,
        in_doubt_after: float,
    ) -> None:
        self._session, self._conditions, self._arguments = session, conditions, arguments
        self._where = replace(where, policy=conditions["policy"])
        self._lookback, self._in_doubt_after = lookback, in_doubt_after
        self._action = conditions["action"]
        self._actor = session.name(session.registry(), None)

    def check(self) -> None:
        """Raises what would refuse the action on every event."""
        registry, action = self._session.registry(), quoted(self._action)
        actor, policy = (
            registry.require(self._actor, "actor"),
            registry.policy(self._conditions["policy"]),
        )
        self._session.signer(actor)
        rule = policy.action(self._action)
        if rule is None and policy.actions is not None:
            raise ActionRefused("unlisted-action", f"The policy permits no action {action}.")
        if rule and rule.actors and not includes(rule.actors, actor.name, actor.teams):
            raise ActionRefused("unlisted-actor", f"{quoted(actor.name)} may not run {action}.")

    def events(self) -> dict[str, object]:
        """The events on which it may yet act, each with a mark that changes when the event does."""
        search = Search(replace(self._where, since=timedelta(seconds=self._lookback)))
        return {
            each.state.event: (next(reversed(each.state.entries)), len(each.registry.entries))
            for page in self._session.event_pages(EVENTS, None, search=search)
            for each in page
            if self._follows(each)
            and self._retry_at(each.permission(self._action, Contents({}))) is not None
        }

    def look(self, event: str) -> NextStep | None:
        """None if it does not follow the event. It files the request where people must approve."""
        try:
            loaded = self._session.event(event)
        except NotFound:
            return None
        if not self._follows(loaded):
            return None
        if loaded.overdue_since() and isinstance(self._session.backend, LocalBackend):
            self._session.backend.record_deadlines()  # without a server, nothing else may
        permission = loaded.permission(self._action, Contents({}))
        state, now, retry_at = loaded.state, permission.time, self._retry_at(permission)
        later = (each for each in (retry_at or 0, *_moments(loaded, permission)) if each > now)
        step = NextStep(
            (min(later, default=math.inf) - now) / _SECOND, (self._ends(loaded) - now) / _SECOND
        )
        may_run = state.verdict.proceeds or state.last_on_verdict(permission.rule.undoes)
        if state.erased or not may_run or retry_at is None or now < retry_at:
            return step
        contents = self._session.contents(loaded)
        permission = loaded.permission(self._action, contents)
        conditions = self._conditions.copy()
        conditions["arguments"] = self._arguments(event, self._bound(loaded, permission, contents))
        # Since it names its attempt, one that loses a race is not taken for an idempotent retry.
        call = GateCall(self._session, event, conditions, len(state.attempts_at(self._action)) + 1)
        try:
            call.check()
        except ActionRefused as refusal:
            if refusal.code == "too-old" and (waiting := call.waiting()):
                return step._replace(refusal=waiting.why)  # its approval, before it reopens
            step = step._replace(refusal=refusal)
            if refusal.code == "needs-approval" and not self._has_asked_otherwise(permission):
                with suppress(ActionRefused):  # the next look finds what has changed
                    call.request()
            is_untold = (self._actor, fold(self._action), refusal.code) not in state.refusals
            if not (refusal.code in _TELL_PEOPLE and is_untold):
                return step._replace(reopen=self._would_reopen(permission, refusal))
        return step._replace(call=call)

    def _follows(self, loaded: LoadedEvent) -> bool:
        """A new actor leaves alone what happened before it was enrolled, or was imported."""
        state = loaded.state
        return (
            not (state.partial or state.manifest.record.imported)
            and (loaded.time or 0) < self._ends(loaded)
            and Search(self._where).matches(loaded)
            and bool(loaded.registry.history(self._actor, 0, state.manifest.index))
        )

    def _ends(self, loaded: LoadedEvent) -> int:
        return loaded.state.manifest.time + int(self._lookback * _SECOND)

    def _retry_at(self, permission: Permission) -> int | None:
        """From when the next attempt may start, or None if only a person can let it."""
        last, state = permission.holder, permission.state
        if last is None:
            return 0
        if last.state not in ("failed", "in-doubt") or not permission.is_idempotent:
            return None
        tries = state.tries_of(last)
        pause = min(_FIRST_PAUSE << (len(tries) - 1), _LONGEST_PAUSE)

        def ended(attempt: Attempt) -> int:
            presumed = attempt.authorisation.time + int(self._in_doubt_after * _SECOND)
            return attempt.outcome.time if attempt.outcome else presumed

        return max(map(ended, tries)) + pause

    def _bound(
        self, loaded: LoadedEvent, permission: Permission, contents: Contents
    ) -> dict[str, Any]:
        """The bound arguments, from the claim that was approved or first acted on, if any was."""
        state, registry, size = loaded.state, loaded.registry, loaded.size
        own = (self._actor, fold(self._action))
        requests = (each.entry for each in state.requests(registry, size))
        request = next(
            (e.id for e in requests if (e.record.by, fold(e.record.action)) == own), None
        )
        basis = state.basis(self._action, request, registry, size)
        claim = loaded.claim(contents, basis.fields, basis.policy) or {}
        bound: dict[str, Any] = {}
        for name, field in permission.rule.arguments.items():
            *path, last = name.split(".")
            if (value := value_at(field, claim)) is not MISSING:
                within = bound
                for step in path:
                    within = within.setdefault(step, {})
                within[last] = value
        return bound

    def _has_asked_otherwise(self, permission: Permission) -> bool:
        """Whether its requests on this verdict have gone back and forth.

        Two followers of one name with different commands would end each other's for ever.
        """
        state = permission.state
        since = state.receipt.index if state.receipt else 0
        filed = state.approvals.filed_for(self._action, permission.size)
        since = max([since, *(e.authorisation.index for e in state.attempts_at(self._action))])
        own = [e.record.content for e in filed if e.record.by == self._actor and e.index > since]
        return len(set(own)) < len(own)

    def _would_reopen(self, permission: Permission, refusal: ActionRefused) -> bool:
        """Only to renew a yes, and not while the action would be refused all the same."""
        is_outdated = refusal.code == "too-old" or (
            refusal.code == "policy-changed" and reopening.said_yes(permission)
        )
        return (
            is_outdated
            and len(permission.state.rounds) < _MOST_ROUNDS
            and not any(permission.resource_refusals(self._actor))
            and not permission.denials(None, permission.rule.all_grants[-1], self._actor)
        )


def _moments(loaded: LoadedEvent, permission: Permission) -> Iterator[int]:
    """The times at which the gate's answer may change, though nothing is written."""
    state, rule = loaded.state, permission.rule
    yield state.lists().get(DUE, 0)
    yield (state.terms and state.terms.deadline) or 0
    if permission.holder and permission.holder.state == "done":
        return
    if rule.once_per:
        resources = (e for e in loaded.resources.values() if isinstance(e, ResourceState))
        used = [use.time for each in resources for use in each.uses.values()]
        window = microseconds_in(rule.once_per.window)
        lost = [loaded.registry.last_loss(subject)[1] for subject in loaded.resources]
        yield from (time + window for time in (*used, *lost))
