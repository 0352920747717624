"""Takes a gated call to the ledger: joins or opens its event, waits, and records its outcome."""

import time
from contextlib import suppress
from threading import Event
from typing import Any

from cowitness.common.text import fold, nfc, printable, quoted
from cowitness.consensus.actions.claim_checks import NotYet
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.events import Reopening
from cowitness.gateway import checks
from cowitness.gateway.calls import CallAgain, Outcome, ToolCall, spelled
from cowitness.gateway.repeats import event_to_use
from cowitness.gateway.rules import ALL, Gated, Rules, digest
from cowitness.ledger import Action, ActionRefused, CowitnessError, Ledger, NotFound, Permit, Status
from cowitness.ledger.claims.drafting import as_json
from cowitness.ledger.gate.conditions import Conditions
from cowitness.ledger.gate.permits import GateCall
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.verbs.base import session_of
from cowitness.signing.canonical import normal

_RESULT_CHARACTERS = 1000


class Gatekeeper:
    """Acts as the principal that `ledger` was opened for. Threads may share it."""

    def __init__(self, ledger: Ledger, rules: Rules) -> None:
        self._ledger, self._session, self._rules = ledger, session_of(ledger), rules
        self._name = self._session.name(self._session.registry(), None)

    def check_rules(self) -> None:
        """Raises now what would otherwise wait for the first call under each rule."""
        registry = self._session.registry()
        caller = registry.active(self._name)
        gated = [(e.tool, e.then) for e in self._rules.rules if isinstance(e.then, Gated)]
        for tool, rule in gated:
            checks.check_rule(tool, rule, caller, registry)
        checks.check_roles([rule for _, rule in gated], caller, registry)
        if gated:
            self._session.signers.get(caller.name, caller.key)
        if gated and isinstance(self._session.backend, LocalBackend):  # which signs the log itself
            self._session.signers.get(LEDGER, registry.ledger_keys[-1].key)

    def authorise(
        self, rule: Gated, call: ToolCall, cancelled: Event, ref: str | None = None
    ) -> Permit:
        """Waits as long as the rules say. Raises `cancelled`, and what the gate raises."""
        end, ignored = time.monotonic() + self._rules.wait, set(rule.ignore)
        kept = {name: value for name, value in call.arguments.items() if name not in ignored}
        call, arguments = call._replace(arguments=kept), normal(as_json(kept))
        action, registry = rule.action or call.tool, self._session.registry()
        # For every call, since a hook has no start and a policy can be replaced after a proxy's.
        checks.check_call(call.tool, rule, registry.active(self._name), registry)
        if rule.approval_only:
            event = self._witness_alone(rule, call, action)
        else:
            event = rule.event.fill(call, self._rules.secret)
            if rule.open:
                self._join(rule, call, event, list(rule.witnesses))
        conditions = Conditions(
            policy=rule.policy,
            when=list(rule.when),
            idempotent=rule.idempotent,
            any_claim=rule.any_claim,
            ref=ref,
            wait=max(end - time.monotonic(), 0),
        )
        asking = GateCall(self._session, event, action, arguments, None, conditions)
        while not cancelled.is_set() and asking.wait_a_little():
            pass
        if cancelled.is_set():
            raise ActionRefused("cancelled", "The call was cancelled.")
        try:
            return asking.authorise()
        except ActionRefused as refusal:
            with suppress(CowitnessError):
                refusal = self._if_temporary(refusal, asking, event, action)
            raise refusal from None

    def confirm(self, permit: Permit) -> None:
        """For a call that paused. Raises `stale` if it may not go on."""
        actions = self._ledger.status(permit.event).actions
        own = next(each for each in actions if each.authorisation == permit.authorisation)
        if own.state != "in-doubt" or own.superseded:
            message = "While the call waited for input, it was released or its verdict changed."
            raise ActionRefused("stale", message)

    def running(self, ref: str) -> Action | None:
        """The latest action of this principal's with that `ref` and no outcome."""
        found = [
            each
            for each in self._ledger.actions(in_doubt=True)
            if (each.by, each.ref, each.state) == (self._name, ref, "in-doubt")
        ]
        return max(found, key=lambda each: each.index, default=None)

    def finish(self, action: Permit | Action, outcome: Outcome) -> None:
        """Keeps the start of the tool's output with the outcome."""
        failed, unknown = outcome.result == "failed", outcome.result == "unknown"
        text = outcome.output if isinstance(outcome.output, str) else spelled(outcome.output)
        result = {"error" if failed else "output": printable(text[:_RESULT_CHARACTERS])}
        self._ledger.finish(
            action.event, action.authorisation, failed=failed, unknown=unknown, result=result
        )

    def _if_temporary(
        self, refusal: ActionRefused, asking: GateCall, event: str, action: str
    ) -> ActionRefused:
        """Marks the refusals whose code alone does not show that the same call may yet run."""
        if refusal.code in ("condition-failed", "wrong-argument"):
            try:
                asking.check()
            except NotYet:
                return CallAgain(refusal.code, f"{refusal.message} More witnesses may answer.")
        if refusal.code == "denied" and any(
            (each.by, fold(each.action), each.state) == (self._name, fold(action), "waiting")
            for each in self._ledger.status(event).requests
        ):
            return CallAgain("denied", f"{refusal.message} This call differs, and waits for them.")
        return refusal

    def _join(self, rule: Gated, call: ToolCall, event: str, witnesses: list[str]) -> None:
        """Opens the event, unless there is one that asks about this call."""
        secret = self._rules.secret
        question = nfc(rule.question.fill(call, secret)) if rule.question else None
        labels = {nfc(key): nfc(text.fill(call, secret)) for key, text in rule.labels.items()}
        status = self._status(event)
        if status is None:
            self._ledger.open(
                event,
                witnesses,
                policy=rule.policy,
                oracles=rule.oracles,
                deadline=checks.deadline(rule),
                question=question,
                labels=labels,
            )
            return
        # Another opener may word it otherwise, unless the words hold what the id does not. The
        # caller may not: with its key, it could have asked about some other thing.
        asked = rule.question.arguments if rule.question else set()
        named = asked if ALL in rule.event.arguments else rule.event.arguments
        sides = [(witnesses, status.witnesses)] if witnesses else []
        # A policy with a panel names the oracles itself, so a rule need not.
        if rule.oracles or not self._session.registry().policy(rule.policy).panel:
            sides.append((list(rule.oracles), status.oracles))
        differing = {
            "another question": status.question != question
            and (not asked <= named or self._worded_it(event)),
            "other labels": not labels.items() <= status.labels.items(),
            "other witnesses or oracles": any(
                set(map(fold, own)) != {fold(each.name) for each in its} for own, its in sides
            ),
        }
        for what, differs in differing.items():
            if differs and not status.erased:
                raise ActionRefused("event-exists", f"{quoted(event)} was opened with {what}.")

    def _worded_it(self, event: str) -> bool:
        """Whether the caller, or its owner, put the event's present question."""
        loaded = self._session.event(event)
        state = loaded.state
        starts = [each.start.record for each in state.rounds]
        last = next(e for e in reversed(starts) if not isinstance(e, Reopening) or e.question)
        return last.by in state.with_owners(self._name, loaded.registry, loaded.size)

    def _witness_alone(self, rule: Gated, call: ToolCall, action: str) -> str:
        """Returns this very call's event, in which the caller says what it wants to run."""
        secret = self._rules.secret
        own = digest(spelled([self._name, call.spelling()]), secret)
        event = f"{rule.event.fill(call, secret).rpartition('/')[0]}/{own}"
        if rule.repeat:
            event = event_to_use(self._session, event, rule.policy, action, self._name)
        self._join(rule, call, event, [self._name])
        claim: dict[str, Any] = {"tool": fold(call.tool)}
        self._ledger.attest(
            event, claim | ({"directory": call.directory} if call.directory else {})
        )
        return event

    def _status(self, event: str) -> Status | None:
        try:
            return self._ledger.status(event)
        except NotFound as error:
            if error.code != "unknown-event":
                raise
            return None
