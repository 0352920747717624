"""How a dispute is settled: a verifier's brief and finding, or a person's ruling."""

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import quoted
from cowitness.consensus.events.kinds.base import EventRules, LedgerOnlyRules
from cowitness.consensus.events.story import Story
from cowitness.consensus.format import limits
from cowitness.consensus.records.events import (
    BriefRecord,
    FindingRecord,
    Resolution,
    VerifierTimeout,
)
from cowitness.consensus.subjects import Documents, Subjects
from cowitness.consensus.verdict.inputs import exhibit_labels

_FINDINGS = {
    "equal": "found the evidence equal",
    "neither": "found that none of the claims holds",
    "unable": "was unable to judge",
}


class BriefRules(LedgerOnlyRules[BriefRecord], of=BriefRecord):
    def apply(self) -> None:
        state, entry = self.state, self.entry
        state.briefs[entry.id] = state.inputs(self.registry, entry.index).exhibits()
        state.brief, state.brief_lapsed, state.was_disputed = entry, False, True

    def explain(self, story: Story) -> str:
        labels = exhibit_labels(self.state.briefs[self.entry.id])
        story.details["claims"] = {labels[digest]: story.claim_with(digest) for digest in labels}
        return f"A verifier was asked to judge {len(labels)} claims, without their names."


class VerifierTimeoutRules(LedgerOnlyRules[VerifierTimeout], of=VerifierTimeout):
    bears_on_verdict = True

    def apply(self) -> None:
        self.state.brief_lapsed = True

    def explain(self, story: Story) -> str:
        return "No verifier answered the brief in time."


class FindingRules(EventRules[FindingRecord], of=FindingRecord):
    bears_on_verdict = True

    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, record = self.state, self.record
        self.check_open()
        state.check_verifier(record.by, self.registry)
        if state.brief is None or record.brief != state.brief.id:
            message = "That is not the event's current brief."
            raise Refused("stale", message, "Fetch the brief again.")
        if record.claim and all(record.claim != claim for claim, _ in state.briefs[record.brief]):
            raise Refused("not-in-brief", "The finding upholds a claim that is not in the brief.")
        earlier = [
            each.record.result
            for each in state.findings
            if (each.record.by, each.record.brief) == (record.by, record.brief)
        ]
        # A verifier that was unable may come back once with a real finding.
        if earlier and (earlier != ["unable"] or record.result == "unable"):
            raise Refused("already-found", f"{quoted(record.by)} has answered this brief.")

    def apply(self) -> None:
        self.state.findings.append(self.entry)

    def explain(self, story: Story) -> str:
        record = self.record
        if record.claim is None:
            return f"{record.by} {_FINDINGS[record.result]}."
        story.details["claim"] = story.claim_with(record.claim)
        label = exhibit_labels(self.state.briefs[record.brief])[record.claim]
        return f"{record.by} upheld claim {label} of the brief."


class ResolutionRules(EventRules[Resolution], of=Resolution):
    bears_on_verdict = True

    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, record, registry, size = self.state, self.record, self.registry, self.entry.index
        self.check_resolver(self.check_open(), ruling=True)
        self.check_same_round(record.manifest)
        self.check_free_to_rule()
        if record.fields:
            state.policy.form.check_names(record.fields)
        standing = state.ruling(registry, size)
        if record.replaces != (standing and standing.id):  # invariant 1
            by = f"{quoted(standing.record.by)} has ruled" if standing else "No ruling stands"
            raise Refused(
                "stale",
                f"{by} on {quoted(record.event)}.",
                hint="Read the status. To overrule a ruling, resolve with --replace.",
            )
        if record.seen != state.inputs(registry, size).testimony():
            raise Refused("stale", "The testimony changed since you read it.", "Read it again.")
        if record.accepts is not None:
            accepted = state.word(record.accepts)
            if accepted is None or accepted.claim is None or record.fields:
                raise Refused("no-such-claim", "A ruling accepts one claim that is on record.")
        if len(state.rulings) >= limits.RULINGS:
            raise InvalidInput("too-many", f"An event may have {limits.RULINGS} rulings.")

    def apply(self) -> None:
        state, registry, size = self.state, self.registry, self.entry.index
        ruled, before = state.ruled(self.entry), state.decision(registry, size)
        proceed = before if before.fields else state.earlier_proceed
        overturns = proceed and proceed.is_overturned_by(ruled)
        if overturns or not state.was_given(ruled, registry, size):
            state.round_authors.add(self.record.by)
        state.rulings.append(self.entry)
        state.note_values(self.record.fields)
        if registry.rulebook_for(state.policy, size).lists_begun_rulings:
            state.needs_more_rulings = (state.policy.rulings_needed or 1) > 1

    def explain(self, story: Story) -> str:
        state, record = self.state, self.record
        what = "stated the claim" if record.fields else "ruled the event void"
        if accepted := state.word(record.accepts):
            what = f"accepted the claim of {accepted.record.by}"
            story.details["claim"] = story.claim_of(accepted)
        if record.replaces:
            what += f", overruling entry {story.index(record.replaces)}"
        _, unfinished = state.standing_rulings(self.registry, story.size_then)
        if unfinished:
            what += f"; it takes {state.policy.rulings_needed} people to give the same ruling"
        return f"{record.by}, a person, {what}."
