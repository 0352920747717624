"""What a person signs about an action: an approval or denial, a release, a closure, a review."""

from typing import TypeVar

from cowitness.common.errors import Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions import gate, oversight
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events import admission
from cowitness.consensus.events.kinds.base import EventRules
from cowitness.consensus.events.story import Story
from cowitness.consensus.records.actions import Approval, Closure, Inspection, Release, Review
from cowitness.consensus.records.base import Record
from cowitness.consensus.registry import Principal
from cowitness.consensus.subjects import Documents, Subjects
from cowitness.consensus.verdict.values import Values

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
        record, size = self.record, self.entry.index
        oversight.check_not_own_action(self.state, record.by, record.action, self.registry, size)


class ApprovalRules(InspectionRules[Approval], of=Approval):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, entry, record, signer = self.state, self.entry, self.record, self.check_signer()
        values = Values(state, documents)
        permission = Permission(
            state, record.action, self.registry, entry.index, entry.time, values
        )
        oversight.check_answer(permission, signer, record.answer, record.request)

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
        admission.require_resolver(state, signer, registry)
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
            or release.lifts
            or release.waives is not None
        )
        lifts_after_erasure = release.lifts and state.rules(registry, size).approvals_are_personal
        if not (held or blocked or lifts_after_erasure):
            hint = "To let it past `once_per`, add --waive." if has_resource else ""
            raise Refused("nothing-to-release", f"No one holds the action {quoted(action)}.", hint)
        self.check_not_own_action()
        for denial in map(denials.__getitem__, release.lifts):
            if not oversight.may_lift(state, signer, denial, registry, size):
                raise Refused(
                    "not-permitted",
                    f"{quoted(signer.name)} may not approve all that {quoted(denial.record.by)} "
                    f"may, and so cannot lift their denial of {quoted(action)}.",
                    hint="Its author can withdraw it.",
                )

    def apply(self) -> None:
        state, entry, action = self.state, self.entry, fold(self.record.action)
        state.released[action] = entry
        if freed := state.held.pop(action, None):
            freed.release = entry
        if state.rules(self.registry, entry.index).actions_rest_on_values:
            for attempt in state.running(action):
                attempt.release = entry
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
        admission.require_resolver(state, self.check_signer(), self.registry)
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
        admission.require_resolver(state, self.check_signer(), self.registry)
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
