"""Takes a gated call to the ledger: joins or opens its event, waits, and records its outcome."""

import shlex
import time
from bisect import bisect_left
from threading import Event
from typing import Any

from cowitness.consensus.format.durations import microseconds_in
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.registry import Principal
from cowitness.interfaces.gateway.calls import ToolCall, spelled
from cowitness.interfaces.gateway.rules import Gated, Rule, Rules, has_wildcards
from cowitness.interfaces.gateway.templates import ALL, digest
from cowitness.ledger import (
    Action,
    ActionRefused,
    InvalidInput,
    Ledger,
    NotFound,
    Permit,
    Refused,
    Status,
)
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.conditions import CheckedConditions, Conditions
from cowitness.ledger.verbs.permits import Asking
from cowitness.signing.canonical import normal
from cowitness.signing.text import fold, nfc, printable, quoted

_RESULT_CHARACTERS = 1000


class Gatekeeper:
    """Acts as the principal that `ledger` was opened for. Threads may share it."""

    def __init__(self, ledger: Ledger, rules: Rules) -> None:
        self._ledger, self._session, self._rules = ledger, session_of(ledger), rules
        self._name = self._session.name(self._session.registry(), None)

    def check_rules(self) -> list[str]:
        """Raises now what would otherwise wait for the first call under each rule.

        Returns a warning for each rule that any agreement satisfies.
        """
        registry, warnings = self._session.registry(), []
        caller, roles = registry.active(self._name), set[str]()
        for rule in self._rules.rules:
            if not isinstance(gated := rule.then, Gated):
                continue
            policy = registry.policy(gated.policy)
            if gated.action or not has_wildcards(rule.tool):
                _check_action(gated, policy, gated.action or rule.tool)
            for name in (*gated.witnesses, *gated.oracles):
                registry.principal(name)
            CheckedConditions.of({"policy": gated.policy, "when": list(gated.when)})
            _deadline(gated)
            roles |= _roles_for(rule.tool, gated, policy, caller)
            if _any_agreement_permits(rule, gated, policy):
                warnings.append(
                    f"{printable(rule.tool)} runs whatever the witnesses agree on, even a no. "
                    'Give its rule a condition, such as when = ["ok == true"].'
                )
        if lacking := sorted(roles.difference(caller.roles)):
            flags = "".join(f" --role {role}" for role in sorted(roles.union(caller.roles)))
            name = shlex.quote(caller.name)
            raise Refused(
                "missing-role",
                f"Under these rules, {quoted(caller.name)} must also be {' and '.join(lacking)}.",
                hint=f"An admin can run: cowitness enroll {name} --update{flags}",
            )
        if roles:
            self._session.signers.get(caller.name, caller.key)
        return warnings

    def authorise(
        self, rule: Gated, call: ToolCall, cancelled: Event, ref: str | None = None
    ) -> Permit:
        """Waits as long as the rules say. Raises `cancelled`, and what the gate raises."""
        end, ignored = time.monotonic() + self._rules.wait, set(rule.ignore)
        kept = {name: value for name, value in call.arguments.items() if name not in ignored}
        call, arguments = call._replace(arguments=kept), normal(kept)
        action = rule.action or call.tool
        _check_action(rule, self._session.registry().policy(rule.policy), action)
        if rule.approval_only:
            event = self._witness_alone(rule, call)
        else:
            event = rule.event.fill(call, self._rules.secret)
            if rule.open:
                self._join(rule, call, event, list(rule.witnesses))
        conditions = Conditions(
            policy=rule.policy,
            when=list(rule.when),
            idempotent=rule.idempotent,
            allow_single=rule.approval_only,
            ref=ref,
            wait=max(end - time.monotonic(), 0),
        )
        asking = Asking(self._session, event, action, arguments, None, conditions)
        while not cancelled.is_set() and asking.wait_a_little():
            pass
        if cancelled.is_set():
            raise ActionRefused("cancelled", "The call was cancelled.")
        return asking.authorise()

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

    def finish(self, action: Permit | Action, *, failed: bool, output: object) -> None:
        """Keeps the start of the tool's `output` with the outcome."""
        text = output if isinstance(output, str) else spelled(output)
        result = {"error" if failed else "output": printable(text[:_RESULT_CHARACTERS])}
        self._ledger.finish(action.event, action.authorisation, failed=failed, result=result)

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
                deadline=_deadline(rule),
                question=question,
                labels=labels,
            )
            return
        # Another opener may word it otherwise, unless the words hold what the id does not.
        asked = rule.question.arguments if rule.question else set()
        named = asked if ALL in rule.event.arguments else rule.event.arguments
        sides = ((witnesses, status.witnesses), (rule.oracles, status.oracles))
        differing = {
            "another question": not asked <= named and status.question != question,
            "other labels": not labels.items() <= status.labels.items(),
            "other witnesses or oracles": bool(witnesses)
            and any(set(map(fold, own)) != {fold(e.name) for e in its} for own, its in sides),
        }
        for what, differs in differing.items():
            if differs and not status.erased:
                raise ActionRefused("event-exists", f"{quoted(event)} was opened with {what}.")

    def _witness_alone(self, rule: Gated, call: ToolCall) -> str:
        """Returns this very call's event, in which the caller says what it wants to run."""
        secret = self._rules.secret
        own = digest(spelled([self._name, call.spelling()]), secret)
        event = f"{rule.event.fill(call, secret).rpartition('/')[0]}/{own}"
        if rule.repeat:
            event = self._first_not_done(event)
        self._join(rule, call, event, [self._name])
        claim: dict[str, Any] = {"tool": fold(call.tool)}
        self._ledger.attest(
            event, claim | ({"directory": call.directory} if call.directory else {})
        )
        return event

    def _first_not_done(self, first: str) -> str:
        """Of `first`, `first.1`, `first.2` and so on, each opened once the one before is done."""

        def event(number: int) -> str:
            return f"{first}.{number}" if number else first

        def is_unused(number: int) -> bool:
            status = self._status(event(number))
            return status is None or all(each.state != "done" for each in status.actions)

        bound = 0
        while not is_unused(bound):
            bound = 2 * bound + 1
        return event(bisect_left(range(bound), True, key=is_unused))

    def _status(self, event: str) -> Status | None:
        try:
            return self._ledger.status(event)
        except NotFound as error:
            if error.code != "unknown-event":
                raise
            return None


def _check_action(rule: Gated, policy: ConsensusPolicy, action: str) -> None:
    listed, table = policy.action(action), f"[actions.{printable(action)}]"
    if rule.approval_only and not (listed and listed.approvals and not policy.blind):
        raise InvalidInput(
            "bad-rules",
            f"With approval_only, the policy {quoted(policy.name)} needs approvals in {table}, "
            "and cannot be blind.",
        )
    if policy.actions is not None and listed is None:
        raise ActionRefused("unlisted-action", f"The policy {quoted(policy.name)} has no {table}.")


def _roles_for(tool: str, rule: Gated, policy: ConsensusPolicy, caller: Principal) -> set[str]:
    """A witness of an event may act on it, and anyone else needs the role of actor."""
    if rule.approval_only:
        return {"opener", "witness"}
    if not rule.open:
        return {"witness" if caller.holds("witness") else "actor"}
    if not (panel := rule.witnesses or policy.panel):
        raise InvalidInput(
            "bad-rules",
            f"The rule for {quoted(tool)} opens events, but no one is named to witness them.",
            hint='Give it witnesses = ["…"], or its policy a panel.',
        )
    return {"opener", "witness" if fold(caller.name) in map(fold, panel) else "actor"}


def _any_agreement_permits(rule: Rule, gated: Gated, policy: ConsensusPolicy) -> bool:
    if gated.when or policy.actions is None:
        return not gated.when
    return any(
        not (terms.when or terms.arguments or terms.approvals or terms.undoes)
        for action, terms in policy.actions.items()
        if (fold(action) == fold(gated.action) if gated.action else rule.names(action))
    )


def _deadline(rule: Gated) -> float | None:
    try:
        return None if rule.deadline is None else microseconds_in(rule.deadline) / 10**6
    except ValueError as error:
        raise InvalidInput("bad-rules", printable(f"Invalid rules: deadline: {error}.")) from None
