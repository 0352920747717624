"""Takes a gated call to the ledger: joins or opens its event, waits, and records its outcome."""

import time
from contextlib import suppress
from threading import Event
from typing import Any, cast

from cowitness.common.text import fold, nfc, printable, quoted
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.gateway import checks
from cowitness.gateway.arguments import require_checked, require_small
from cowitness.gateway.calls import CallAgain, ToolCall, ToolOutcome, spelled
from cowitness.gateway.rules import SPELLING_LABEL, Gated, Rules, digest
from cowitness.gateway.spellings import Spellings, agree
from cowitness.ledger import (
    Action,
    ActionRefused,
    ApprovalRequest,
    Conditions,
    CowitnessError,
    Ledger,
    NotFound,
    Permit,
    Status,
    recorded_arguments,
)

_RESULT_CHARACTERS = 1000


class Gatekeeper:
    """Decides gated calls, for the principal that `ledger` was opened as. Threads may share it."""

    def __init__(self, ledger: Ledger, rules: Rules) -> None:
        self._ledger, self._rules = ledger, rules

    def check_rules(self) -> None:
        """Raises now what would otherwise wait for the first call under each rule."""
        ledger, gated = self._ledger, self._rules.gated()
        caller = ledger.principal()
        if gated:
            ledger.check_writable()
            ledger.check_signer()
        for tool, rule in gated:
            policy = ledger.policy(rule.policy)
            self._check_names(rule)
            for action in checks.actions_named(tool, rule, policy):
                checks.check_rule(tool, action, rule, policy, caller)
        checks.check_roles([(rule, ledger.policy(rule.policy)) for _, rule in gated], caller)

    def authorise(
        self, rule: Gated, call: ToolCall, cancelled: Event, ref: str | None = None
    ) -> Permit:
        """Waits as long as the rules say. Raises `cancelled`, and what the gate raises."""
        ledger, action = self._ledger, rule.action or call.tool
        end = time.monotonic() + self._rules.wait
        kept = {name: value for name, value in call.arguments.items() if name not in rule.ignore}
        require_small(kept)
        call, arguments = call._replace(arguments=kept), recorded_arguments(kept)
        # For every call, since a hook has no start and a policy can be replaced after a proxy's.
        ledger.check_writable()
        caller, policy = ledger.principal(), ledger.policy(rule.policy)
        checks.check_rule(call.tool, action, rule, policy, caller)
        event, listed = (
            self._event_for(rule, call, caller.name),
            policy.action(action) or ActionRule(),
        )
        require_checked(kept, rule, listed, *listed.all_grants)

        def check_grant(terms: ActionRule, grant: Grant) -> None:
            require_checked(kept, rule, terms, grant)
            self._require_not_denied(event, rule, call)  # again, since the call may have waited

        self._require_not_denied(event, rule, call)
        if status := self._status(event):
            arguments = _as_first_asked(status, action, arguments)
            nulls = {name: None for name, value in arguments.items() if value is None}
            call = call._replace(arguments=call.without_nulls().arguments | nulls)
        if rule.approval_only:  # the caller is the one witness, and says what it wants to run
            self._open_or_join(event, rule._replace(witnesses=[caller.name]), call, status)
            ledger.attest(event, _own_claim(call))
        else:
            self._open_or_join(event, rule, call, status)
        conditions = {n: v for n, v in rule._asdict().items() if n in Conditions.__annotations__}
        wait = max(end - time.monotonic(), 0)
        conditions.update(action=action, arguments=arguments, ref=ref, wait=wait)
        gate = ledger.gate_call(event, **cast(Conditions, conditions))
        while not cancelled.is_set() and gate.wait_a_little():
            pass
        if cancelled.is_set():
            raise ActionRefused("cancelled", "The call was cancelled.")
        try:
            return gate.authorise(check_grant)
        except ActionRefused as refusal:
            with suppress(CowitnessError):
                if why := gate.why_not_final(refusal):
                    refusal = CallAgain(refusal.code, f"{refusal.message} {why}")
            raise refusal from None

    def confirm(self, permit: Permit) -> None:
        """For a call that paused for input: raises `stale` unless its permit still holds."""
        actions = self._ledger.status(permit.event).actions
        own = next(each for each in actions if each.authorisation == permit.authorisation)
        if own.state != "in-doubt" or own.superseded:
            message = "While the call waited for input, it was released or its verdict changed."
            raise ActionRefused("stale", message)

    def running(self, ref: str) -> Action | None:
        """The latest action of this principal's with that `ref` and no outcome."""
        name = self._ledger.principal().name
        found = [
            each
            for each in self._ledger.actions(in_doubt=True)
            if (each.by, each.ref, each.state) == (name, ref, "in-doubt")
        ]
        return max(found, key=lambda each: each.index, default=None)

    def finish(self, action: Permit | Action, outcome: ToolOutcome) -> None:
        """Keeps the start of the tool's output with the outcome."""
        failed, unknown = outcome.result == "failed", outcome.result == "unknown"
        text = outcome.output if isinstance(outcome.output, str) else spelled(outcome.output)
        result = {"error" if failed else "output": printable(text[:_RESULT_CHARACTERS])}
        self._ledger.finish(
            action.event, action.authorisation, failed=failed, unknown=unknown, result=result
        )

    def _check_names(self, rule: Gated) -> None:
        for name in (*rule.witnesses, *rule.oracles):
            self._ledger.principal(name)

    def _status(self, event: str) -> Status | None:
        try:
            return self._ledger.status(event)
        except NotFound as error:
            if error.code != "unknown-event":
                raise
            return None

    def _event_for(self, rule: Gated, call: ToolCall, caller: str) -> str:
        """The id. It leaves out null arguments, unless release 0.2 made an event with them."""
        event = self._id_of(rule, call, caller)
        if None in call.arguments.values() and self._status(event) is None:
            event = self._id_of(rule, call.without_nulls(), caller)
        if rule.repeat:
            return self._ledger.next_in_series(event, rule.policy, rule.action or call.tool)
        return event

    def _id_of(self, rule: Gated, call: ToolCall, caller: str) -> str:
        """Under `approval_only`, the id ends in a digest of the caller and its whole call."""
        filled, secret = rule.event.fill(call, self._rules.secret), self._rules.secret
        if not rule.approval_only:
            return filled
        return f"{filled.rpartition('/')[0]}/{digest(spelled([caller, call.spelling()]), secret)}"

    def _require_not_denied(self, event: str, rule: Gated, call: ToolCall) -> None:
        """Under `approval_only` a changed call has a new event, which knows of no denial."""
        if not rule.approval_only:
            return
        bound = {name: value for name, value in call.arguments.items() if name not in rule.free}
        claim = recorded_arguments(_own_claim(call))
        for denied in self._ledger.denied_calls(rule.event.prefix):
            if denied.event != event and denied.claim == claim and agree(denied.arguments, bound):
                raise denied.refusal

    def _open_or_join(self, event: str, rule: Gated, call: ToolCall, status: Status | None) -> None:
        """Opens the event if there is none. Raises unless it is the one event for this call."""
        secret = self._rules.secret
        spellings = None if rule.approval_only else Spellings(self._ledger, rule.event, secret)
        if status is None:
            if spellings:
                spellings.require_first(event, call, None)
            if rule.open:
                question, labels = self._question_and_labels(rule, call)
                self._ledger.open(
                    event,
                    rule.witnesses,
                    policy=rule.policy,
                    oracles=rule.oracles,
                    deadline=checks.deadline(rule),
                    question=question,
                    labels=labels | (spellings.label(call) if spellings else {}),
                )
            status = self._ledger.status(event)
        if spellings:  # also after opening it, since two spellings may have raced
            spellings.require_first(event, call, status)
        if rule.open:
            self._require_terms(status, rule, call)
        elif self._ledger.wrote_question(event):  # with its key, it could have asked anything
            same = (e for _, e in self._rules.gated() if e.open and e.event.text == rule.event.text)
            self._require_terms(status, next(same, rule), call)

    def _require_terms(self, status: Status, rule: Gated, call: ToolCall) -> None:
        """Raises `event-exists` unless the event is just what the rule would have opened."""
        if status.erased or fold(status.policy) != fold(rule.policy):
            return  # the gate refuses these, and says why
        policy = self._ledger.policy(status.policy, version=status.policy_version)
        sides = [
            (rule.witnesses or policy.panel or (), status.witnesses),
            (rule.oracles or policy.fixed_oracles(), status.oracles),
        ]
        labels = {name: value for name, value in status.labels.items() if name != SPELLING_LABEL}
        question, own_labels = self._question_and_labels(rule, call)
        differing = {
            "another question": status.question != question,
            "other labels": labels != own_labels,
            "other witnesses or oracles": any(
                set(map(fold, own)) != {fold(each.name) for each in its} for own, its in sides
            ),
        }
        for what, differs in differing.items():
            if differs:
                self._check_names(rule)  # a misspelt name is the likelier cause
                message = f"{quoted(status.event)} was opened with {what}."
                raise ActionRefused("event-exists", message)

    def _question_and_labels(
        self, rule: Gated, call: ToolCall
    ) -> tuple[str | None, dict[str, str]]:
        secret = self._rules.secret
        question = nfc(rule.question.fill(call, secret)) if rule.question else None
        return question, {nfc(k): nfc(text.fill(call, secret)) for k, text in rule.labels.items()}


def _own_claim(call: ToolCall) -> dict[str, str]:
    """What the caller attests under `approval_only`."""
    where = {"directory": call.directory} if call.directory else {}
    return {"tool": fold(call.tool), **where}


def _as_first_asked(status: Status, action: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the request or attempt that this call retries, if only nulls differ."""

    def spelling(given: dict[str, Any]) -> str:
        return ToolCall(action, given).without_nulls().spelling()

    asked: list[ApprovalRequest | Action] = [*status.requests, *reversed(status.actions)]
    earlier = (e.arguments for e in asked if fold(e.action) == fold(action))
    same = (e for e in earlier if isinstance(e, dict) and spelling(e) == spelling(arguments))
    return next(same, arguments)
