"""Takes a gated call to the ledger: joins or opens its event, waits, and records its outcome."""

import time
from contextlib import suppress
from threading import Event
from typing import cast

from cowitness.common.text import fold, nfc, printable, quoted
from cowitness.gateway import checks
from cowitness.gateway.calls import CallAgain, ToolCall, ToolOutcome, spelled
from cowitness.gateway.rules import ALL, Gated, Rules, digest
from cowitness.ledger import (
    Action,
    ActionRefused,
    Conditions,
    CowitnessError,
    Ledger,
    NotFound,
    Permit,
    recorded_arguments,
)

_RESULT_CHARACTERS = 1000


class Gatekeeper:
    """Decides gated calls, for the principal that `ledger` was opened as. Threads may share it."""

    def __init__(self, ledger: Ledger, rules: Rules) -> None:
        self._ledger, self._rules = ledger, rules

    def check_rules(self) -> None:
        """Raises now what would otherwise wait for the first call under each rule."""
        ledger = self._ledger
        gated = [(e.tool, e.then) for e in self._rules.rules if isinstance(e.then, Gated)]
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
        call, arguments = call._replace(arguments=kept), recorded_arguments(kept)
        # For every call, since a hook has no start and a policy can be replaced after a proxy's.
        ledger.check_writable()
        caller, policy = ledger.principal(), ledger.policy(rule.policy)
        checks.check_rule(call.tool, action, rule, policy, caller)
        event = rule.event.fill(call, self._rules.secret)
        if rule.approval_only:
            event = self._own_event(event, rule, call, caller.name)
            rule = rule._replace(witnesses=[caller.name])
        if rule.open:
            self._open_or_join(event, rule, call, has_panel=bool(policy.panel))
        if rule.approval_only:  # the caller is the one witness, and says what it wants to run
            where = {"directory": call.directory} if call.directory else {}
            ledger.attest(event, {"tool": fold(call.tool), **where})
        conditions = {n: v for n, v in rule._asdict().items() if n in Conditions.__annotations__}
        wait = max(end - time.monotonic(), 0)
        conditions.update(action=action, arguments=arguments, ref=ref, wait=wait)
        gate = ledger.gate_call(event, **cast(Conditions, conditions))
        while not cancelled.is_set() and gate.wait_a_little():
            pass
        if cancelled.is_set():
            raise ActionRefused("cancelled", "The call was cancelled.")
        try:
            return gate.authorise()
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

    def _own_event(self, filled: str, rule: Gated, call: ToolCall, caller: str) -> str:
        """Under `approval_only`, the id ends in a digest of the caller and its whole call."""
        own = digest(spelled([caller, call.spelling()]), self._rules.secret)
        event = f"{filled.rpartition('/')[0]}/{own}"
        if rule.repeat:
            return self._ledger.next_in_series(event, rule.policy, rule.action or call.tool)
        return event

    def _open_or_join(self, event: str, rule: Gated, call: ToolCall, *, has_panel: bool) -> None:
        """Opens the event, unless there is one that asks about this call."""
        secret = self._rules.secret
        question = nfc(rule.question.fill(call, secret)) if rule.question else None
        labels = {nfc(key): nfc(text.fill(call, secret)) for key, text in rule.labels.items()}
        try:
            status = self._ledger.status(event)
        except NotFound as error:
            if error.code != "unknown-event":
                raise
            self._ledger.open(
                event,
                rule.witnesses,
                policy=rule.policy,
                oracles=rule.oracles,
                deadline=checks.deadline(rule),
                question=question,
                labels=labels,
            )
            return
        # Another opener may word it otherwise, unless the words hold what the id does not. The
        # caller may not: with its key, it could have asked about some other thing.
        in_question = rule.question.arguments if rule.question else set()
        is_all_in_id = ALL in rule.event.arguments or in_question <= rule.event.arguments
        sides = [(rule.witnesses, status.witnesses)] if rule.witnesses else []
        if rule.oracles or not has_panel:  # a policy with a panel names the oracles itself
            sides.append((rule.oracles, status.oracles))
        differing = {
            "another question": status.question != question
            and (not is_all_in_id or self._ledger.wrote_question(event)),
            "other labels": not labels.items() <= status.labels.items(),
            "other witnesses or oracles": any(
                set(map(fold, own)) != {fold(each.name) for each in its} for own, its in sides
            ),
        }
        for what, differs in differing.items():
            if differs and not status.erased:
                self._check_names(rule)  # a misspelt name is the likelier cause
                raise ActionRefused("event-exists", f"{quoted(event)} was opened with {what}.")
