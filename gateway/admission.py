"""One gated call on its way through the gate, in short steps that block on the ledger."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, cast
from weakref import WeakValueDictionary

from cowitness.common.text import fold, quoted
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.gateway import checks
from cowitness.gateway.arguments import covered_by, kept_arguments, require_small
from cowitness.gateway.calls import (
    AlreadyAnswered,
    CallAgain,
    ToolCall,
    WitnessFailed,
    is_temporary,
)
from cowitness.gateway.events import CallEvent
from cowitness.gateway.rules import Gated, Rules
from cowitness.gateway.spellings import OtherSpelling
from cowitness.ledger import (
    Action,
    ActionRefused,
    ApprovalRequest,
    Conditions,
    CowitnessError,
    Ledger,
    Permit,
    Refused,
    Status,
    Unavailable,
    Waiting,
    recorded_arguments,
    require_checked,
)

ADMITTED: WeakValueDictionary[str, Permit] = WeakValueDictionary()
"""By authorisation, the calls that run in this process. Whoever gives one up drops its permit."""

_RUNS_ELSEWHERE = timedelta(seconds=10)
"""For this long, a call with no outcome is taken to be running in another gateway."""
_LOOK_AGAIN_SECONDS = 1.0
_REOPENINGS = 8
_MAY_BE_STALE = ("too-old", "policy-changed", "halted", "condition-failed", "wrong-argument")
_HAS_RUN = ("in-doubt", "already-done", "already-failed")
_RUNS_IN_SHADOW = (
    "unlisted-action",
    "unchecked-argument",
    "other-spelling",
    "event-exists",
    "denied",
    "erased",
    "void",
)


class GatedCall:
    """Making one checks the call, and opens or joins its event. Then `look` until it is decided.

    `before_authorising` is the caller's last word, and may raise.
    """

    def __init__(
        self,
        ledger: Ledger,
        rules: Rules,
        rule: Gated,
        call: ToolCall,
        server: str | None,
        ref: str | None,
        before_authorising: Callable[[], None],
    ) -> None:
        self._rule, self._before_authorising = rule, before_authorising
        self._in_gateway, self._reopenings = server is not None, 0
        self._cause: str | None = None  # in shadow, why the call would not have reached the gate
        self._kept = kept = kept_arguments(rule, call)
        require_small(kept)
        self._covered = covered_by(rule, call)
        action, self._arguments = rule.action or call.tool, recorded_arguments(kept)
        # For every call, since a hook has no start and a policy can be replaced after a proxy's.
        ledger.check_writable()
        self._caller, policy = ledger.principal(), ledger.policy(rule.policy)
        with self._noted_in_shadow():
            checks.check_rule(call.tool, action, rule, policy, self._caller)
        self._event = event = CallEvent(
            ledger, self._caller.name, rules, rule, call._replace(arguments=kept), server
        )
        listed = policy.action(action) or ActionRule()
        with self._noted_in_shadow():
            require_checked(kept, self._covered, listed, *listed.all_grants)
        with self._noted_in_shadow():
            event.require_not_denied()
        if status := event.status():
            self._arguments = _as_first_asked(status, action, self._arguments)
            nulls = {name: None for name, value in self._arguments.items() if value is None}
            event.call = event.call._replace(arguments=event.call.without_nulls().arguments | nulls)
        with self._noted_in_shadow():
            event.open_or_join(status)
        self._has_waited = status is None  # the witnesses of a new event were asked for this call
        if status:
            self._check_earlier_runs(status)
        conditions = {n: v for n, v in rule._asdict().items() if n in Conditions.__annotations__}
        conditions.update(action=action, arguments=self._arguments, ref=ref)
        self.event = event.id
        self._gate = ledger.gate_call(event.id, self._covered, **cast(Conditions, conditions))

    def look(self, is_last: bool) -> Permit | Waiting:
        """Authorises the call, or says why it waits. The last look raises that instead."""
        try:
            found = self._look(is_last)
        except Unavailable as error:
            if not is_temporary(error):
                raise
            found = Waiting(error, seconds=_LOOK_AGAIN_SECONDS)
        if is_last and isinstance(found, Waiting):
            raise found.why
        self._has_waited = True
        return found

    @contextmanager
    def _noted_in_shadow(self) -> Iterator[None]:
        """In shadow, a refusal goes on record with the call, which runs all the same."""
        try:
            yield
        except Refused as refusal:
            if self._rule.mode != "shadow" or refusal.code not in _RUNS_IN_SHADOW:
                raise
            self._cause = refusal.code
            if isinstance(refusal, OtherSpelling):
                self._event.id = refusal.first

    def _check_earlier_runs(self, status: Status) -> None:
        """Notes a repeat in shadow. Otherwise refuses what the event's opener ran in shadow.

        The ledger holds back only an actor's own repeat, so that none can block another. The opener
        could have blocked this call anyway, by opening the event on other terms.
        """
        rule, action = self._rule, fold(self._event.action)
        ungated = [e for e in status.not_gated if fold(e.action) == action and not e.released]
        if rule.mode == "shadow":
            gated = [
                e for e in status.actions if fold(e.action) == action and e.state != "released"
            ]
            self._cause = self._cause or ("already-ran" if gated or ungated else None)
            return
        for run in ungated:
            if rule.open and run.by == status.opened_by != self._caller.name:
                message = (
                    f"{quoted(run.by)} ran {quoted(run.action)} at entry {run.index}, in shadow."
                )
                raise ActionRefused("ran-in-shadow", message, "A person can release it.")

    def _look(self, is_last: bool) -> Permit | Waiting:
        if self._rule.mode == "shadow":
            self._before_authorising()
            return self._gate.shadow(self._cause)
        if not is_last and (waiting := self._waiting()):
            return waiting
        try:
            permit = self._gate.authorise(self._check_grant)
        except ActionRefused as refusal:
            return self._after(refusal, is_last)
        ADMITTED[permit.authorisation] = permit
        return permit

    def _waiting(self) -> Waiting | None:
        """An event that lacks answers is no reason to wait: the order may simply not exist."""
        waiting = self._gate.waiting()
        if waiting is None or waiting.lacks_answers:
            return None
        return waiting._replace(why=CallAgain(waiting.why.code, waiting.why.message))

    def _check_grant(self, terms: ActionRule, grant: Grant) -> None:
        require_checked(self._kept, self._covered, terms, grant)
        self._event.require_not_denied()  # again, since the call may have waited
        try:
            self._before_authorising()
        except CowitnessError as error:
            if error.code == "upstream-unavailable":
                self._gate.check()  # a refusal or a recorded result needs no server
            raise

    def _after(self, refusal: ActionRefused, is_last: bool) -> Permit | Waiting:
        """What a refusal comes to: a recorded result, a new round, more waiting, or itself."""
        code = refusal.code
        if code == "too-old" and (waiting := self._waiting()):
            return waiting
        if code in (*_HAS_RUN, *_MAY_BE_STALE) and (status := self._event.status()):
            if code in _HAS_RUN and (waiting := self._own_attempt(status, refusal)):
                return waiting
            if code == "halted" and status.failed and status.verdict == "CONSENSUS_FAILED":
                refusal = WitnessFailed(code, refusal.message, refusal.hint)
            # Witnesses who have just let this call wait in vain are not asked again for it.
            is_worth_it = self._reopenings < _REOPENINGS and not (
                code == "halted" and self._has_waited
            )
            if code in _MAY_BE_STALE and is_worth_it:
                self._reopenings += 1
                if self._event.reopen_if_stale(status):
                    return self._look(is_last)
        with suppress(CowitnessError):
            if why := self._gate.why_not_final(refusal):
                refusal = CallAgain(code, f"{refusal.message} {why}")
            # It may have changed meanwhile, or the refusal have recorded a deadline.
            waiting = self._waiting() if self._in_gateway or not is_last else None
            if waiting and waiting.why.code == code:
                return waiting
        raise refusal from None

    def _own_attempt(self, status: Status, refusal: ActionRefused) -> Waiting | None:
        """If this very call was made before: raises its result, or waits while it still runs."""
        action = self._event.action
        last = next((e for e in reversed(status.actions) if fold(e.action) == fold(action)), None)
        if last is None or (last.by, last.arguments) != (self._caller.name, self._arguments):
            return None
        if last.state in ("done", "failed") and isinstance(last.result, dict):
            raise AlreadyAnswered.of(last.state == "failed", refusal, last.result)
        is_recent = datetime.now(UTC) - last.time < _RUNS_ELSEWHERE
        if self._in_gateway and (is_recent or last.authorisation in ADMITTED):
            why = CallAgain("still-running", f"This call of {quoted(action)} is still running.")
            return Waiting(why, seconds=_LOOK_AGAIN_SECONDS)
        return None


def _as_first_asked(status: Status, action: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the request or attempt that this call retries, if only nulls differ."""

    def spelling(given: dict[str, Any]) -> str:
        return ToolCall(action, given).without_nulls().spelling()

    asked: list[ApprovalRequest | Action] = [*status.requests, *reversed(status.actions)]
    earlier = (e.arguments for e in asked if fold(e.action) == fold(action))
    same = (e for e in earlier if isinstance(e, dict) and spelling(e) == spelling(arguments))
    return next(same, arguments)
