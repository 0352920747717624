"""What a verdict permits: the checks that a policy's `[actions]`, or a caller, add to the gate.

Each check yields its refusals. The gate raises the first, and a status lists them all.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from cowitness.consensus.events.approvals import OpenRequest
from cowitness.consensus.events.resources import ResourceState
from cowitness.consensus.events.state import EventState
from cowitness.consensus.events.values import Values, Withheld
from cowitness.consensus.format.conditions import MISSING, Condition, value_at
from cowitness.consensus.format.durations import in_words, microseconds_in
from cowitness.consensus.format.permissions import ActionRule, Scope
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import Stance
from cowitness.signing.canonical import canonical
from cowitness.signing.errors import ActionRefused
from cowitness.signing.text import counted, fold, printable, quoted

Refusals = Iterator[ActionRefused]

_UNLISTED = ActionRule()
_DO_NOT = "Do not take this action. If the claim is wrong, a person can rule on the event."


class NotYet(ActionRefused):
    """A refusal that is worth waiting out."""


class Permission:
    """One action on one event, as entry `size` at `time`."""

    def __init__(
        self,
        state: EventState,
        action: str,
        registry: Registry,
        size: int,
        time: int,
        values: Values,
        resource: ResourceState | None,
    ) -> None:
        self.state, self.registry, self.size, self.values = state, registry, size, values
        self._action, self._time, self._resource = action, time, resource
        self.rule = state.policy.action(action) or _UNLISTED
        self.is_retry = fold(action) in state.held

    @cached_property
    def decision(self) -> Decision:
        """The one that conditions and ages are read from."""
        undone = self.state.to_undo(self._action)
        return (undone and undone.basis) or self.state.decision(self.registry, self.size)

    def listed(self, actor: str, scope: Scope) -> Refusals:
        """Invariant 13."""
        policy, action = self.state.policy, quoted(self._action)
        if policy.actions is None:
            return
        if self.rule is _UNLISTED:
            yield ActionRefused(
                "unlisted-action",
                f"The policy {quoted(policy.name)} permits no action {action}.",
                hint=f"It permits only: {_names(list(policy.actions)) or 'none'}.",
            )
        elif self.rule.actors and fold(actor) not in map(fold, self.rule.actors):
            yield ActionRefused(
                "unlisted-actor",
                f"{quoted(actor)} may not run {action}.",
                hint=f"The policy leaves that to {_names(self.rule.actors)}.",
            )
        elif scope not in ("shared", self.rule.scope):
            yield ActionRefused(
                "undeclared-scope",
                f"The policy does not declare {action} to be {scope}.",
                hint="Leave the scope out, and act on the verdict.",
            )

    def undoing(self) -> Refusals:
        """In place of the checks on the standing verdict."""
        state, named = self.state, quoted(self.rule.undoes)
        undone = state.to_undo(self._action)
        if undone is None:
            yield ActionRefused(
                "nothing-to-undo", f"{named} has not run on a verdict of this event."
            )
        elif state.running(self.rule.undoes or ""):
            hint = "Wait for its outcome, or a person checks and uses: cowitness release"
            yield NotYet("still-running", f"{named} is running or in doubt.", hint)
        elif not state.is_void(self.registry, self.size) and (
            not state.verdict.proceeds
            or state.is_supported(undone)
            or (state.only_lacks(self.decision) and not state.ruling(self.registry, self.size))
        ):
            yield NotYet(
                "not-superseded",
                f"No other PROCEED has replaced the one that {named} ran on.",
                hint="A halt is not enough. A person can rule otherwise, or void the event.",
            )

    def independent(self, actor: str | None) -> Refusals:
        """Invariant 16."""
        state, policy = self.state, self.state.policy
        if policy.rulebook == 1:
            return
        standing, _ = state.standing_rulings(self.registry, self.size)
        if not policy.parties_may_rule and any(each.record.by == actor for each in standing):
            message = f"{quoted(actor)} ruled on this event, so someone else must act on it."
            yield ActionRefused("own-ruling", message)
        now = state.decision(self.registry, self.size) if self._unfinished else None
        for ruling in self._unfinished:
            fields = state.ruled(ruling)
            if now and now.fields and (not fields or now.differs(fields)):
                yield self._contested(ruling)

    def conditions(self, own: Sequence[Condition], alone: Stance | None = None) -> Refusals:
        """Invariant 14. `alone` is the actor's stance, if it acts without a verdict."""
        conditions, form = [*self.rule.when, *own], self.state.policy.form
        if not conditions:
            return
        try:
            for condition in own:
                condition.check(form)
        except ValueError as error:
            yield ActionRefused("bad-condition", f"{error}.")
            return
        decision = self.decision
        fields = alone.fields if alone else decision.fields
        whose = "your own claim" if alone else "the reconciled claim"
        if failed := self._failure(conditions, fields, whose):
            yield ActionRefused("condition-failed", f"{failed}.", _DO_NOT)
            return
        if alone:
            return
        inputs = decision.inputs
        if failures := self._failures(conditions):
            named = [each.field for each in conditions]
            tallies = decision.recount(failures, named) if decision.is_vote else []
            if not tallies or not all(tally.winner for tally in tallies):
                hopeful = tallies and all(tally.winnable for tally in tallies)
                yield (NotYet if hopeful and not inputs.deadline_passed else ActionRefused)(
                    "condition-failed",
                    f"{next(iter(failures.values()))}, so the verdict does not establish it.",
                    hint="Do not take this action unless more witnesses, or a person, confirm it.",
                )
        for ruling in self._unfinished:  # near the verdict, and yet on the other side of a limit
            if (ruled := self.state.ruled(ruling)) and self._failure(conditions, ruled, ""):
                yield self._contested(ruling)

    def bound_fields(self, fields: Mapping[str, str]) -> Refusals:
        """`fields` are those of the claim that the action runs on."""
        for name, field in self.rule.arguments.items():
            if self._agreed(field, fields) is MISSING:
                message = f"The argument {quoted(name)} must be the claim's {quoted(field)}"
                yield ActionRefused("wrong-argument", f"{message}, which it lacks.", _DO_NOT)

    def arguments(self, given: Any, fields: Mapping[str, str]) -> Refusals:
        yield from self.bound_fields(fields)
        for name, field in self.rule.arguments.items():
            if (agreed := self._agreed(field, fields)) is MISSING:
                continue
            value = given.get(name, MISSING) if isinstance(given, Mapping) else MISSING
            spec = self.state.policy.form.specs.get(field)
            if value is MISSING or not _same(value, agreed, bool(spec and spec.type == "set")):
                yield ActionRefused(
                    "wrong-argument",
                    f"The argument {quoted(name)} is {_shown(value)}, "
                    f"but the agreed {quoted(field)} is {_shown(agreed)}.",
                    hint="Only the agreed value is permitted.",
                )

    def age(
        self, own_limit: int | None, own: Sequence[Condition] = (), alone: Stance | None = None
    ) -> Refusals:
        """`own_limit` is the caller's, in microseconds."""
        policy_limit = microseconds_in(self.rule.max_age) if self.rule.max_age else None
        limit = min(filter(None, (own_limit, policy_limit)), default=None)
        if limit is None:
            return
        decision = self.decision
        by_vote = decision.is_vote and not alone
        old = [
            each
            for each in ([self._first(alone)] if alone else self._deciding(decision))
            if self._time - each.time > limit or getattr(each.record, "imported", False)
        ]
        if old and by_vote:
            conditions, doubted = [*self.rule.when, *own], {each.record.by for each in old}
            with suppress(Withheld):  # the same witnesses must be recent and meet the conditions
                doubted.update(self._failures(conditions) if conditions else ())
            named = [*self.rule.arguments.values(), *(each.field for each in conditions)]
            if all(t.winner for t in decision.recount(doubted, named)):
                return
        if old:
            newest = max(old, key=lambda each: each.time)
            age = self._time - newest.time
            how = f"is {in_words(age)} old" if age > limit else "was imported"
            yield ActionRefused(
                "too-old",
                f"The verdict needs what {quoted(newest.record.by)} signed, which {how}; "
                f"{quoted(self._action)} allows {in_words(limit)}.",
                hint="To renew it, open a new event.",
            )

    def resource(self) -> Refusals:
        """Invariant 18."""
        once, action = self.rule.once_per, quoted(self._action)
        if once is None or self.is_retry:
            return
        value = self.state.manifest.record.label(once.label)
        if value is None or (once.values and fold(value) not in map(fold, once.values)):
            allowed = f", as one of {_names(once.values)}" if once.values else ""
            yield ActionRefused(
                "missing-label",
                f"{action} runs once per {quoted(once.label)}, so the event needs that label"
                f"{allowed}. It has {quoted(value) if value else 'none'}.",
                hint=f"Open a new event with --label {printable(once.label)}=VALUE.",
            )
            return
        registry, window = self.registry, microseconds_in(once.window)
        waived = self.state.approvals.waived(self._action, registry, self.size)
        what = f"{action} for {quoted(once.label)} = {quoted(value)}"
        hint = "If it must run again now, a person uses: cowitness release --waive"
        for use in reversed(self._resource.uses.values()) if self._resource else ():
            if use.index >= waived and (use.open or self._time - use.time < window):
                how = "is running or in doubt" if use.open else f"may run once in {once.window}"
                since = f"{in_words(max(self._time - use.time, 0))} ago, at entry {use.index}"
                yield ActionRefused(
                    "resource-busy", f"{what} was authorised {since}, and {how}.", hint
                )
                return
        if (
            registry.succeeded_at >= max(waived, 1)
            and self._time - registry.succeeded_time < window
        ):
            message = f"{what} may have run in entries lost less than {once.window} ago."
            yield ActionRefused("resource-busy", message, hint)

    def undenied(self) -> Refusals:
        if denials := self.state.approvals.denying(self._action, self.registry, self.size):
            yield ActionRefused(
                "denied",
                f"{_names([each.record.by for each in denials])} denied {quoted(self._action)}.",
                hint="Do not take this action, with these arguments or others.",
            )

    def approved(self, request: OpenRequest | None, actor: str | None) -> Refusals:
        """Invariant 19."""
        needed = self.rule.approvals
        if needed is None:
            return
        if last := self.state.held.get(fold(self._action)):
            people = {
                e.record.by for e in last.approvals if not self.registry.discounts(e, self.size)
            }
            if len(people) < needed:
                yield ActionRefused(
                    "approval-revoked",
                    f"{quoted(self._action)} was approved with a key that is now revoked.",
                    hint="To ask anew, a person checks, and then uses: cowitness release",
                )
            elif len(people - {actor}) < needed:
                message = f"{quoted(actor)} approved {quoted(self._action)}, so another retries it."
                yield ActionRefused("own-approval", message)
            return
        have = self.approvers(request, actor) if request else []
        if len(have) < needed:
            who = _names(self.rule.approvers) if self.rule.approvers else "the event's resolvers"
            yield NotYet(
                "needs-approval",
                f"{quoted(self._action)} needs {counted(needed, 'approval')} from {who}, "
                f"and has {_names(have) or 'none'}.",
                hint="Ask again, unchanged, once they have used: cowitness approve",
            )

    def approvers(self, request: OpenRequest, actor: str | None) -> list[str]:
        given = self.state.approvals.approving(request.entry, self.registry, self.size)
        return [each.record.by for each in given if each.record.by != actor]

    @cached_property
    def _unfinished(self) -> list[Entry[Any]]:
        return self.state.standing_rulings(self.registry, self.size)[1]

    def _contested(self, ruling: Entry[Record]) -> ActionRefused:
        return NotYet(
            "ruling-unfinished",
            f"{quoted(ruling.record.by)} has ruled against the verdict, at entry {ruling.index}.",
            hint="Wait until enough people give the same ruling, or that person rules again.",
        )

    def _agreed(self, field: str, fields: Mapping[str, str]) -> Any:
        """As in a condition, a typed field that is reached by a path must be in normal form."""
        value = value_at(field, self.values.of(fields))
        spec = self.state.policy.form.specs.get(field)
        return MISSING if spec and not spec.is_normal(value) else value

    def _failures(self, conditions: Sequence[Condition]) -> dict[str, str]:
        """By name, why a voter's or a deciding oracle's claim fails them."""
        decision = self.decision
        deciding = decision.inputs.oracles if decision.method == "oracle" else {}
        return {
            name: failed
            for name, held in (decision.inputs.witnesses if decision.is_vote else deciding).items()
            if held.fields and (failed := self._failure(conditions, held.fields, quoted(name)))
        }

    def _failure(
        self, conditions: Sequence[Condition], fields: Mapping[str, str], whose: str
    ) -> str | None:
        values, form = self.values.of(fields), self.state.policy.form
        for each in conditions:
            if not each.holds(values, form):
                return (
                    f"The condition {printable(str(each)[:300])} fails for {whose}, "
                    f"where {printable(each.field)} is {_shown(value_at(each.field, values))}"
                )
        return None

    def _deciding(self, decision: Decision) -> Sequence[Entry[Record]]:
        """The entries that the decision rests on, or for a vote all that stand."""
        inputs = decision.inputs
        if inputs.ruling:
            return [self.state.entries[each] for each in inputs.ruling.statements]
        stances = (inputs.oracles if decision.method == "oracle" else inputs.witnesses).values()
        upheld = decision.claim if decision.method == "verifier" else None
        return [self._first(s) for s in stances if s.fields and upheld in (None, s.ballot)]

    def _first(self, held: Stance) -> Entry[Record]:
        """Where its speaker first gave the claim, which repeating it does not renew."""
        words = self.state.words[held.words[0].record.by]
        return self.state.entries[next(word.id for word in words if word.claim == held.ballot)]


def _same(value: object, agreed: Any, as_set: bool) -> bool:
    if as_set and isinstance(value, list):
        return sorted(map(canonical, value)) == sorted(map(canonical, agreed))
    return canonical(value) == canonical(agreed)


def _shown(value: object) -> str:
    text = "missing" if value is MISSING else json.dumps(value, ensure_ascii=False)
    return printable(text[:200]) + "…" * (len(text) > 200)


def _names(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:12])) + ", …" * (len(names) > 12)
