"""The actions that were requested and taken on an event, on top of its verdict."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from cowitness.common.text import fold
from cowitness.consensus import parties
from cowitness.consensus.actions.approvals import Approvals, OpenRequest
from cowitness.consensus.actions.attempts import Attempt, ShadowRun
from cowitness.consensus.format.digests import digest_of
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.consensus.format.rulebooks import Rulebook
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.actions import Approval, Release
from cowitness.consensus.records.content import own_conditions
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.scale import near
from cowitness.consensus.verdict.state import VerdictState
from cowitness.consensus.verdict.values import Values

UNLISTED = ActionRule()
"""The terms of an action that the policy does not list."""


class ActionState(VerdictState):
    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.attempts: dict[str, Attempt] = {}
        """By the authorisation's id."""
        self.held: dict[str, Attempt] = {}
        """By the action's folded name, the attempt that keeps it from starting afresh: the one that
        is done, or else the latest. A release removes it."""
        self.released: dict[str, Entry[Release]] = {}
        """Each action's last release."""
        self.refusals: set[tuple[str, str, str]] = set()
        """Each as its actor, folded action and cause."""
        self.refused_calls: dict[str, set[tuple[str, str, str]]] = {}
        """By actor, the refusals that hold their call: each as folded action, cause and digest."""
        self.shadow_runs: dict[str, ShadowRun] = {}
        """By the shadow call's id."""
        self.approvals = Approvals()
        self.rechecked: list[Attempt] = []
        """The attempts whose conditions are known to hold for the standing receipt."""
        self.standing_fields: Mapping[str, str] = {}
        """The standing receipt's fields, once an action or a request depends on them."""

    def rules(self, registry: Registry, size: int) -> Rulebook:
        """The rulebook for actions at entry `size`, which may be later than the round's."""
        return registry.rulebook_for(self.policy, size)

    def newest_policy(self, registry: Registry, size: int) -> ConsensusPolicy:
        """The version whose `actions` apply at entry `size`."""
        return registry.version(self.policy.name, size).policy

    def rule(self, action: str, registry: Registry, size: int) -> ActionRule:
        return self.newest_policy(registry, size).action(action) or UNLISTED

    def resource(self, action: str, registry: Registry, size: int) -> str | None:
        """The digest that names what a `once_per` action uses, if the event has the label."""
        if (last := self.held.get(fold(action))) and last.resource:
            return last.resource
        once = self.rule(action, registry, size).once_per
        if once is None or (value := self.manifest.record.label(once.label)) is None:
            return None
        return digest_of("resource", list(map(fold, (action, once.label, value))))

    def owners(self, actor: str, registry: Registry, size: int) -> set[str]:
        """Whoever has owned the actor since the event was opened."""
        history = registry.history(actor, self.manifest.index, size)
        return {each.owner for each in history if each.owner}

    def with_owners(self, actor: str, registry: Registry, size: int) -> set[str]:
        """The actor and, unless the policy lets parties rule, its owners."""
        owners = () if self.policy.parties_may_rule else self.owners(actor, registry, size)
        return {actor, *owners}

    def actors(self, action: str | None = None) -> set[str]:
        """Who has run an action or asked people for it. With None, any action."""
        intents = [*(e.authorisation for e in self.attempts.values()), *self.approvals.filed]
        records = (each.record for each in intents)
        return {each.by for each in records if action is None or fold(each.action) == fold(action)}

    def barred_approvers(self, actor: str, registry: Registry, size: int) -> set[str]:
        """Those whose approval of this actor's request would not be a second opinion."""
        authors = () if self.policy.parties_may_rule else self.authors(registry, size)
        return self.with_owners(actor, registry, size).union(authors)

    def approvals_for(
        self, request: OpenRequest, grant: Grant, time: int, registry: Registry, size: int
    ) -> list[Entry[Approval]]:
        """The approvals of a request that count under a grant, at that time (invariant 19)."""
        given = self.approvals.approving(request.entry, registry, size)
        if not given or not request.rules.approvals_are_personal:
            return given
        may_approve = partial(parties.may_approve, self.newest_policy(registry, size), grant)
        barred = self.barred_approvers(request.entry.record.by, registry, size)
        return [
            each
            for each in given
            if each.record.by not in barred
            and time - each.time <= grant.approval_microseconds
            and all(map(may_approve, registry.signer_since(each, size)))
        ]

    def requests(self, registry: Registry, size: int) -> list[OpenRequest]:
        """The requests that people can still approve."""
        return [each for each in self.open_requests(registry, size) if self._is_current(each)]

    def open_requests(self, registry: Registry, size: int) -> list[OpenRequest]:
        """The requests that nothing has ended, even if the verdict has changed under them."""
        rules = self.rules(registry, size)  # an upgrade ends every request
        return [
            each
            for each in self.approvals.requests.values()
            if not self.erased
            and each.rules is rules
            and each.undoes == self.rule(each.entry.record.action, registry, size).undoes
        ]

    def refused_as(self, cause: str) -> list[tuple[str, str]]:
        """Each actor and action with a refusal on record for that cause, if it has not run."""
        told = ((actor, action) for actor, action, why in self.refusals if why == cause)
        return sorted((actor, action) for actor, action in told if action not in self.held)

    def waiting_for_oracles(self) -> list[tuple[str, str]]:
        """Each actor and action that was told to wait, and may still be kept by an oracle.

        Even one that has answered: a revocation discounts its word, and adds no entry here.
        """
        waits = self.manifest.record.oracles and self.round.rules.actions_wait_for_oracles
        return self.refused_as("pending") if waits and self.verdict.proceeds else []

    def holder(self, action: str) -> tuple[str | None, str | None]:
        """The ids of the authorisation that holds an action, and of its outcome."""
        last = self.held.get(fold(action))
        if last is None:
            return None, None
        return last.authorisation.id, last.outcome.id if last.outcome else None

    def needs_person(self, attempt: Attempt) -> bool:
        """Whether a person must release or close it, since it failed or is in doubt."""
        holder = self.held.get(fold(attempt.action))
        overtaken = holder and holder.idempotency_key != attempt.idempotency_key
        if overtaken and attempt.rules.actions_rest_on_values:
            return attempt.state == "in-doubt" and attempt in self.running(attempt.action)
        return holder is attempt and attempt.state in ("in-doubt", "failed")

    def running(self, action: str) -> list[Attempt]:
        """The action's attempts that have no outcome, unless a retry of them is done."""
        attempts = self.attempts_at(action)
        done = {each.idempotency_key for each in attempts if each.state == "done"}
        return [e for e in attempts if e.state == "in-doubt" and e.idempotency_key not in done]

    def attempts_at(self, action: str) -> list[Attempt]:
        return [each for each in self.attempts.values() if fold(each.action) == fold(action)]

    def unreleased_shadow_runs(self, action: str) -> list[ShadowRun]:
        runs = (each for each in self.shadow_runs.values() if not each.release)
        return [each for each in runs if fold(each.call.record.action) == fold(action)]

    def tries_of(self, attempt: Attempt) -> list[Attempt]:
        """The attempts that share its idempotency key: a first try and its retries."""
        return [e for e in self.attempts.values() if e.idempotency_key == attempt.idempotency_key]

    def last_on_verdict(self, action: str | None) -> Attempt | None:
        """The action's last attempt that ran on a verdict, which is what `undoes` refers to."""
        attempts = self.attempts_at(action) if action else []
        return next((each for each in reversed(attempts) if each.basis), None)

    def basis(self, action: str, request: str | None, registry: Registry, size: int) -> Decision:
        """What an action would run on: the decision first acted on or approved, or the present."""
        earlier = (
            self.held.get(fold(action))
            or self.last_on_verdict(self.rule(action, registry, size).undoes)
            or self.approvals.requests.get(request or "")
        )
        return (earlier and earlier.basis) or self.decision(registry, size)

    def keeps(self, basis: Decision, rules: Rulebook) -> bool:
        """Whether the verdict is a PROCEED with every field of an earlier one, equal or near."""
        now = self.standing_fields
        if rules.added_fields_supersede and not self.policy.form.closed:
            return self.verdict.proceeds and now == basis.fields
        return self.verdict.proceeds and all(
            name in now and near(self.scales.get(name), now[name], then)
            for name, then in basis.fields.items()
        )

    def contradicts_nothing(self, basis: Decision) -> bool:
        """Whether the standing claim only adds fields to it, or lacks optional ones."""
        now, closed = self.standing_fields, self.policy.form.closed
        shared_agree = all(
            near(self.scales.get(name), now.get(name, then), then)
            for name, then in basis.fields.items()
        )
        has_all = now.keys() >= basis.fields.keys()
        return shared_agree and (not has_all if closed else has_all and now != basis.fields)

    def needs_recheck(self, attempt: Attempt) -> bool:
        """Whether its values changed within their tolerance, so its conditions may now fail."""
        basis = attempt.basis
        has_conditions = attempt.conditions or attempt.authorisation.record.conditions
        if basis is None or attempt.undoes or not has_conditions:
            return False
        moved = any(self.standing_fields.get(name) != then for name, then in basis.fields.items())
        return moved and self.keeps(basis, attempt.rules)

    def holding(self, values: Values, fields: Mapping[str, str]) -> tuple[int, ...]:
        """For a recheck: the places of the attempts whose conditions hold for these fields."""
        return tuple(
            place
            for place, attempt in enumerate(self.attempts.values())
            if self.needs_recheck(attempt) and self._still_holds(attempt, values, fields)
        )

    def confirm_values(self, values: Values, fields: Mapping[str, str]) -> None:
        """For a reader: raises unless the values bear out the placements and the last recheck.

        `fields` are the standing receipt's.
        """
        values.confirm_places()
        for attempt in filter(self.needs_recheck, self.attempts.values()):
            if (attempt in self.rechecked) != self._still_holds(attempt, values, fields):
                raise values.untrue("wrong-receipt", "whether an action's conditions hold")

    def _still_holds(self, attempt: Attempt, values: Values, fields: Mapping[str, str]) -> bool:
        """Whether the policy's conditions, and the actor's own, hold for these fields."""
        entry, claim, form = attempt.authorisation, values.of(fields), self.policy.form
        document = values.document(entry)
        conditions = [*attempt.conditions, *own_conditions(entry.record, document)]
        return all(each.holds(claim, form, document.get("arguments")) for each in conditions)

    def is_supported(self, attempt: Attempt) -> bool:
        """Whether the standing verdict still permits what ran (invariant 15)."""
        if attempt.undoes:
            return not self.is_supported(attempt.undoes)
        if attempt.basis is None:
            relied_on = attempt.authorisation.record.receipt
            return relied_on is None or relied_on == (self.receipt and self.receipt.id)
        unmoved = not self.needs_recheck(attempt)
        return self.keeps(attempt.basis, attempt.rules) and (unmoved or attempt in self.rechecked)

    def is_superseded(self, attempt: Attempt) -> bool:
        return not attempt.undone and not self.is_supported(attempt)

    def needs_review(self, attempt: Attempt) -> bool:
        """Whether it is superseded, and no person has looked at it since the last receipt."""
        seen = attempt.review and attempt.review.record.receipt
        return self.is_superseded(attempt) and seen != (self.receipt and self.receipt.id)

    def _is_current(self, request: OpenRequest) -> bool:
        undone = self.last_on_verdict(request.undoes)
        if undone is None:
            return self.keeps(request.basis, request.rules)
        return undone.basis is request.basis and not self.is_supported(undone)
