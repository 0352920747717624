"""An actor's records: it requests approval, starts an action or is refused, and reports back.

It may also say that it runs an action in shadow, without the gate.
"""

from typing import TypeVar

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions import gate
from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.actions.attempts import Attempt, ShadowRun
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events.kinds.base import EventRules, LedgerOnlyRules
from cowitness.consensus.events.story import Story, listed
from cowitness.consensus.format import limits
from cowitness.consensus.memory.memories import MemoryState, memory_state
from cowitness.consensus.records.actions import (
    Authorisation,
    CallTerms,
    Intent,
    Outcome,
    Refusal,
    Request,
    ShadowCall,
)
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.content import conditions_of
from cowitness.consensus.subjects import Documents, Subjects
from cowitness.consensus.verdict.values import Values

R = TypeVar("R", bound=Intent)


class IntentRules(EventRules[R]):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        """For an authorisation, what this raises as `ActionRefused` goes on record as a refusal."""
        state, entry, intent, registry = self.state, self.entry, self.record, self.registry
        actor, values = self.check_signer(), Values(state, documents)
        gate.check_actor(state, intent.by, registry)
        named = (memory_state(subjects, name) for name in intent.memories)
        memories = (m if m.is_open_to(actor, subjects) else MemoryState(m.subject) for m in named)
        permission = Permission(
            state, intent.action, registry, entry.index, entry.time, values, subjects.get
        )
        gate.check_grounds(permission, intent, lambda: values.document(entry), memories)


class RequestRules(IntentRules[Request], of=Request):
    def apply(self) -> None:
        state, registry, size = self.state, self.registry, self.entry.index
        basis = state.basis(self.record.action, None, registry, size)
        undoes = state.rule(self.record.action, registry, size).undoes
        state.approvals.file(OpenRequest(self.entry, basis, state.rules(registry, size), undoes))
        state.standing_fields = state.decision(registry, size).fields

    def explain(self, story: Story) -> str:
        record = self.record
        rule = self.state.rule(record.action, self.registry, self.entry.index)
        conditions = (*rule.when, *rule.all_grants[record.grant].when)
        story.details["when"] = conditions_of(conditions, record, story.details)
        return f"{record.by} asked for approval to run {record.action}."


class AuthorisationRules(IntentRules[Authorisation], of=Authorisation):
    def apply(self) -> None:
        state, entry, registry, size = self.state, self.entry, self.registry, self.entry.index
        record, action = self.record, self.record.action
        last, rule = state.held.get(fold(action)), state.rule(action, registry, size)
        grant = dict(enumerate(rule.all_grants))[record.grant]
        attempt = Attempt(
            entry,
            last.idempotency_key if last else entry.id,
            state.rules(registry, size),
            (*rule.when, *grant.when),
            state.resource(action, registry, size),
        )
        if attempt.rules.actions_rest_on_values and record.recollection is None:
            attempt.basis = state.basis(action, record.request, registry, size)
            attempt.undoes = state.last_on_verdict(rule.undoes)
            state.standing_fields = state.decision(registry, size).fields
            state.rechecked.append(attempt)
            attempt.request = state.approvals.requests.get(record.request or "")
            if attempt.request:
                given = state.approvals_for(attempt.request, grant, entry.time, registry, size)
                attempt.approvals = [each for each in given if each.record.by != record.by]
            elif last:
                attempt.request, attempt.approvals = last.request, last.approvals
            state.approvals.end(action)
        if last and not last.resource:  # `once_per` may have come between the tries
            for earlier in state.tries_of(last):
                earlier.resource = attempt.resource
        state.attempts[entry.id] = state.held[fold(action)] = attempt

    def required(self) -> list[Record]:
        return self.state.attempts[self.entry.id].holds_for("open", self.entry, self.registry)

    def explain(self, story: Story) -> str:
        record, attempt = self.record, story.now.attempts[self.entry.id]
        story.details["when"] = conditions_of(attempt.conditions, record, story.details)
        basis = f"on its own recollection, as a {record.scope} action"
        if record.receipt:
            basis = f"on the verdict at entry {story.index(record.receipt)}"
        if story.now.is_superseded(attempt):
            basis += ", which has since been superseded"
        if attempt.undone:
            basis += "; it has since been undone"
        if attempt.approvals:
            basis += f"; {listed([each.record.by for each in attempt.approvals])} had approved"
        if discounted := attempt.discounted_approvers(self.registry, story.log_size):
            basis += f", but the word of {listed(discounted)} no longer counts (key revoked)"
        if record.ref:
            basis += f"; its reference is {record.ref}"
        if record.memories:
            basis += f"; it also relied on the memories {listed(record.memories)}"
        if attempt.state == "in-doubt":
            basis += "; no outcome is on record"
        return f"{record.by} was authorised to run {record.action} {basis}."


class ShadowCallRules(EventRules[ShadowCall], of=ShadowCall):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, actor = self.state, self.check_signer().name
        gate.check_actor(state, actor, self.registry)
        if self.record.content:
            self.check_not_erased()
        own = [each for each in state.shadow_runs.values() if each.call.record.by == actor]
        if len(own) >= limits.SHADOW_CALLS:
            message = f"One actor may make {limits.SHADOW_CALLS} shadow calls on an event."
            raise InvalidInput("too-many", message)

    def apply(self) -> None:
        self.state.shadow_runs[self.entry.id] = ShadowRun(self.entry)

    def explain(self, story: Story) -> str:
        record = self.record
        _show_conditions(story)
        what = f"NOT GATED: {record.by} ran {record.action} in shadow, and nothing authorised it"
        if record.cause:
            what += f"; it says that its gate would have refused it as {record.cause}"
        return f"{what}."


class OutcomeRules(EventRules[Outcome], of=Outcome):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        self.check_signer()
        state, record, started = self.state, self.record, self.record.authorisation
        attempt = state.attempts.get(started) or state.shadow_runs.get(started)
        if attempt is None or state.entries[started].record.by != record.by:
            raise Refused("not-authorised", f"{quoted(record.by)} holds no such authorisation.")
        if attempt.outcome:
            message = f"The action was closed as {attempt.outcome.record.result}."
            raise Refused("already-closed", message)
        if state.erased and record.content:
            raise Refused("erased", "An erased event takes an outcome, but no content with it.")

    def apply(self) -> None:
        if run := self.state.shadow_runs.get(self.record.authorisation):
            run.outcome = self.entry
            if self.record.result == "done":
                run.release = None
            return
        attempt = self.state.attempts[self.record.authorisation]
        attempt.outcome = self.entry
        if self.record.result == "done":  # even if it was taken for dead, or overtaken
            attempt.release = None
            self.state.held[fold(attempt.action)] = attempt
            for each in self.state.tries_of(attempt.undoes) if attempt.undoes else ():
                each.undone = True

    def required(self) -> list[Record]:
        """The resource stays in use while another try with the same key may be running."""
        if self.record.authorisation in self.state.shadow_runs:
            return []
        attempt = self.state.attempts[self.record.authorisation]
        running = {each.idempotency_key for each in self.state.running(attempt.action)}
        if attempt.release or attempt.idempotency_key in running:
            return []
        return attempt.holds_for("closed", self.entry, self.registry)

    def explain(self, story: Story) -> str:
        state, record = self.state, self.record
        if run := state.shadow_runs.get(record.authorisation):
            action = f"{run.call.record.action} (not gated)"
        else:
            action = state.attempts[record.authorisation].action
        if record.result == "unknown":
            return f"{record.by} reported that {action} has ended, though not how."
        return f"{record.by} {'finished' if record.result == 'done' else 'failed at'} {action}."


class RefusalRules(LedgerOnlyRules[Refusal], of=Refusal):
    def apply(self) -> None:
        record = self.record
        self.state.refusals.add((record.actor, fold(record.action), record.cause))
        if record.content:
            calls = self.state.refused_calls.setdefault(record.actor, set())
            calls.add((fold(record.action), record.cause, record.content))

    def explain(self, story: Story) -> str:
        record = self.record
        _show_conditions(story)
        cause = CAUSES.get(record.cause, record.cause)
        return f"{record.actor} was refused {record.action}: {cause}."


def _show_conditions(story: Story) -> None:
    story.details["when"] = list(map(str, CallTerms(**story.details.pop("terms", {})).when))


CAUSES = {
    "pending": "there was no verdict yet",
    "halted": "the event was halted",
    "wrong-policy": "the event is not under the policy that it named",
    "single-witness": "the verdict rested on one witness",
    "divergent-memory": "it expected another claim",
    "stale": "what it relied on had changed",
    "needs-verdict": "a shared action needs a verdict",
    "already-done": "the action was already done",
    "already-failed": "the action had failed, and no one had released it",
    "in-doubt": "the action was running or in doubt",
    "changed-arguments": "an idempotent action repeats only unchanged",
    "maybe-ran": "the action may have run in entries that were lost",
    "unsound-memory": "a memory that it relied on was in doubt",
    "too-many": "the event allows no more authorisations",
    "erased": "the event was erased",
    "unlisted-action": "the policy does not list the action",
    "unlisted-actor": "the policy does not list it as an actor",
    "undeclared-scope": "the policy does not declare that scope",
    "condition-failed": "a condition did not hold",
    "bad-condition": "a condition of its own did not suit the form",
    "wrong-argument": "an argument was not the agreed value",
    "too-old": "the verdict rested on words that were too old",
    "own-ruling": "it had ruled on the event itself",
    "ruling-unfinished": "a person had begun to rule against the verdict",
    "missing-label": "the event lacked the label that it runs once for",
    "resource-busy": "it had run, or was running, for the same label",
    "denied": "a person had denied it",
    "needs-approval": "people had yet to approve it",
    "own-approval": "it would have retried on its own approval",
    "approval-revoked": "the approvals that it first ran on no longer counted",
    "release-revoked": "it was released with a key that was later revoked",
    "nothing-to-undo": "there was nothing to undo",
    "still-running": "what it undoes was running or in doubt",
    "not-superseded": "what it undoes had not been superseded",
    "unconditional": "nothing said what the witnesses must agree on",
    "undeclared-idempotent": "the policy does not declare it idempotent",
    "policy-changed": "the policy had changed since the witnesses were asked",
    "oracle-failed": "an oracle had failed to answer",
    "reopening-revoked": "the event was reopened with a key that was later revoked",
    "own-verdict": "the verdict rested on its own word",
    "own-event": "it had opened the event and chosen the witnesses",
    "own-release": "it had released the action itself",
    "already-ran": "the action had run, with an unknown outcome",
    "other-spelling": "it spelled the event otherwise than the first call",
    "event-exists": "the event had been opened on other terms",
    "ran-in-shadow": "it had already run the action, in shadow",
    "already-closed": "a person had closed the action",
    "blind": "it had yet to give its own testimony",
}
