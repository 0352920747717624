"""What a person signs about an action: an approval or denial, a release, a closure, a review."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus import parties
from cowitness.consensus.actions import gate
from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events.kinds.base import EventRules, actor_in_words
from cowitness.consensus.events.story import Story
from cowitness.consensus.format import limits
from cowitness.consensus.format.permissions import Grant
from cowitness.consensus.records.actions import Approval, Closure, Inspection, Release, Review
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Principal
from cowitness.consensus.subjects import Documents, Subjects
from cowitness.consensus.verdict.values import Values, Withheld

R = TypeVar("R", bound=Inspection)


class InspectionRules(EventRules[R]):
    """For a person's word on an action, which even an erased event may need."""

    def check_signer(self) -> Principal:
        signer = super().check_signer()
        if self.record.salt is None:
            self.check_not_erased()
        elif not self.state.erased:
            message = f"A {self.record.kind} brings a salt only to an erased event."
            raise Refused("bad-record", message)
        return signer

    def check_not_own_action(self) -> None:
        """No one releases, closes or reviews an action that they, or their agent, tried to run."""
        state, person, action = self.state, self.record.by, self.record.action
        if not state.rules(self.registry, self.entry.index).actors_are_independent:
            return
        refused = {actor for actor, name, _ in state.refusals if name == fold(action)}
        ungated = {each.call.record.by for each in state.unreleased_shadow_runs(action)}
        for actor in sorted(state.actors(action) | refused | ungated):
            if person in state.with_owners(actor, self.registry, self.entry.index):
                whose = "their own" if actor == person else f"that of their agent {quoted(actor)}"
                why = f"For {quoted(person)}, {quoted(action)} is {whose}"
                raise Refused("own-action", f"{why}, so someone else decides.")


class ApprovalRules(InspectionRules[Approval], of=Approval):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, record, registry, size = self.state, self.record, self.registry, self.entry.index
        signer, action, values = self.check_signer(), record.action, Values(state, documents)
        permission = Permission(state, action, registry, size, self.entry.time, values)
        personal, grants = permission.rules.approvals_are_personal, permission.rule.all_grants
        if record.answer == "withdrawn" and personal:
            if not state.approvals.can_withdraw(signer.name, action, registry, size):
                message = f"{quoted(signer.name)} has no answer on {quoted(action)} to withdraw."
                raise Refused("nothing-to-withdraw", message)
            return
        parties.require_person(signer, blind=state.is_blind_to(signer.name))
        denials = state.approvals.denying(action, registry, size)
        # Whoever has denied the action can lift that for a request, whichever grant it falls under.
        has_denied = personal and any(each.record.by == signer.name for each in denials)
        if not has_denied:
            _require_approver(permission, signer, grants)
        if record.request is not None:
            request = self._waiting_request()
            _check_impartial(permission, signer.name, request.entry.record.by)
            with suppress(Withheld):
                if not has_denied:
                    grant = grants[gate.present_grant(permission, request)]
                    _require_approver(permission, signer, [grant])
        given = [e.record.answer for e in state.approvals.answers if e.record.by == signer.name]
        # Counted by kind, so that an actor's requests cannot use up a person's denials.
        if (given.count(record.answer) if personal else len(given)) >= limits.ANSWERS_PER_PERSON:
            message = f"One person may answer {limits.ANSWERS_PER_PERSON} times an event."
            raise InvalidInput("too-many", message)

    def _waiting_request(self) -> OpenRequest:
        request = self.state.approvals.requests.get(self.record.request or "")
        if request not in self.state.requests(self.registry, self.entry.index):
            hint = "It has run, or the request or the verdict has changed. See: cowitness approvals"
            raise Refused("stale", "That request no longer waits.", hint)
        if fold(request.entry.record.action) != fold(self.record.action):
            raise Refused("bad-record", f"That request is not for {quoted(self.record.action)}.")
        return request

    def apply(self) -> None:
        self.state.approvals.answer(self.entry, self.state.rules(self.registry, self.entry.index))

    def explain(self, story: Story) -> str:
        record = self.record
        if record.request:
            index = story.index(record.request)
            return f"{record.by} approved {record.action}, as asked at entry {index}."
        what = "denied" if record.answer == "denied" else "withdrew their word on"
        return f"{record.by} {what} {record.action}."


class ReleaseRules(InspectionRules[Release], of=Release):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, release, registry, size = self.state, self.record, self.registry, self.entry.index
        signer, action = self.check_signer(), release.action
        self.check_resolver(signer)
        held, outcome = state.holder(action)
        denials = {each.id: each for each in state.approvals.denying(action, registry, size)}
        changed = (release.authorisation, release.outcome) != (held, outcome)
        if changed or not denials.keys() >= set(release.lifts) or (release.waives or 0) > size:
            raise Refused("stale", f"{quoted(action)} changed meanwhile.", "Read the status.")
        has_resource = state.resource(action, registry, size)
        if release.waives is not None and not has_resource:
            raise Refused("nothing-to-release", f"{quoted(action)} has no `once_per` to waive.")
        blocked = not state.erased and (
            any(gate.void_release(state, action, registry, size))
            or any(gate.maybe_lost(state, action, registry))
            or state.unreleased_shadow_runs(action)
            or release.lifts
            or release.waives is not None
        )
        lifts_after_erasure = release.lifts and state.rules(registry, size).approvals_are_personal
        if not (held or blocked or lifts_after_erasure):
            hint = "To let it past `once_per`, add --waive." if has_resource else ""
            raise Refused("nothing-to-release", f"No one holds the action {quoted(action)}.", hint)
        self.check_not_own_action()
        for denial in map(denials.__getitem__, release.lifts):
            if not self._may_lift(signer, denial):
                raise Refused(
                    "not-permitted",
                    f"{quoted(signer.name)} may not approve all that {quoted(denial.record.by)} "
                    f"may, and so cannot lift their denial of {quoted(action)}.",
                    hint="Its author can withdraw it.",
                )

    def _may_lift(self, signer: Principal, denial: Entry[Approval]) -> bool:
        """Whether the signer may approve under every grant that the denier may, or could since."""
        state, registry, size = self.state, self.registry, self.entry.index
        if not state.rules(registry, size).approvals_are_personal:
            return True
        policy = state.newest_policy(registry, size)
        rule = state.rule(denial.record.action, registry, size)
        grants = [each for each in rule.all_grants if each.approvals]
        denier = registry.signer_since(denial, size)
        theirs = [g for g in grants if any(parties.may_approve(policy, g, each) for each in denier)]
        return all(parties.may_approve(policy, each, signer) for each in theirs or grants)

    def apply(self) -> None:
        state, entry, action = self.state, self.entry, fold(self.record.action)
        state.released[action] = entry
        if freed := state.held.pop(action, None):
            freed.release = entry
        if state.rules(self.registry, entry.index).actions_rest_on_values:
            for attempt in state.running(action):
                attempt.release = entry
        for run in state.unreleased_shadow_runs(action):
            run.release = entry
        state.approvals.releases.append(entry)

    def required(self) -> list[Record]:
        entry, attempts = self.entry, self.state.attempts.values()
        freed = {e.idempotency_key: e for e in attempts if e.release and e.release.id == entry.id}
        return [
            hold for e in freed.values() for hold in e.holds_for("released", entry, self.registry)
        ]

    def explain(self, story: Story) -> str:
        return f"{self.record.by} released {self.record.action}, so it may run once more."


class ClosureRules(InspectionRules[Closure], of=Closure):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, closure, action = self.state, self.record, quoted(self.record.action)
        self.check_resolver(self.check_signer())
        attempt = state.attempts.get(closure.authorisation)
        if attempt not in state.attempts_at(closure.action) or not state.needs_person(attempt):
            raise Refused("nothing-to-close", f"No such attempt of {action} is failed or in doubt.")
        if closure.outcome != (attempt.outcome and attempt.outcome.id):
            raise Refused("stale", f"{action} changed meanwhile.", "Read the status.")
        self.check_not_own_action()

    def apply(self) -> None:
        for attempt in self.state.tries_of(self.state.attempts[self.record.authorisation]):
            attempt.closure = self.entry

    def required(self) -> list[Record]:
        attempt = self.state.attempts[self.record.authorisation]
        return attempt.holds_for("closed", self.entry, self.registry)

    def explain(self, story: Story) -> str:
        return f"{self.record.by} closed {self.record.action}, which does not run again."


class ReviewRules(InspectionRules[Review], of=Review):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, review = self.state, self.record
        self.check_resolver(self.check_signer())
        if not any(map(state.needs_review, state.attempts_at(review.action))):
            message = f"No superseded run of {quoted(review.action)} waits for a review."
            raise Refused("nothing-to-review", message, "See: cowitness actions --superseded")
        if review.receipt != (state.receipt and state.receipt.id):
            raise Refused("stale", "The verdict changed since you read it.", "Read it again.")
        self.check_not_own_action()

    def apply(self) -> None:
        for attempt in filter(self.state.is_superseded, self.state.attempts_at(self.record.action)):
            attempt.review = self.entry

    def explain(self, story: Story) -> str:
        return f"{self.record.by} reviewed {self.record.action}, whose verdict was superseded."


def _require_approver(permission: Permission, person: Principal, grants: Sequence[Grant]) -> None:
    action, asking = quoted(permission.action), [each for each in grants if each.approvals]
    if not asking:
        raise Refused("needs-no-approval", f"The event's policy asks no one to approve {action}.")
    if any(parties.may_approve(permission.policy, each, person) for each in asking):
        return
    if all(each.approvers is None for each in asking):
        parties.require(permission.registry, permission.policy, "resolver", person.name)
    raise Refused("not-permitted", f"The policy does not list {quoted(person.name)} for {action}.")


def _check_impartial(permission: Permission, person: str, actor: str) -> None:
    """Raises if the person's approval of the actor's request would not be a second opinion."""
    state, action = permission.state, quoted(permission.action)
    if person == actor or person in permission.with_owners(actor):
        who = actor_in_words(actor, person)
        raise Refused("own-request", f"{who} asked for {action}, so others approve.")
    bars_authors = permission.rules.actors_are_independent and not state.policy.parties_may_rule
    if bars_authors and person in state.authors(permission.registry, permission.size):
        why = f"{quoted(person)} put their word in the witnesses' place"
        raise Refused("own-ruling", f"{why}, so others approve {action}.")
