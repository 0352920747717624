"""The ledger's receipts for a verdict, and for the actions that ran on an earlier one."""

from cowitness.consensus.events.kinds.base import LedgerOnlyRules
from cowitness.consensus.events.story import Story
from cowitness.consensus.records.actions import Recheck
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import ConsensusVerdict, VerdictReceipt
from cowitness.consensus.verdict.values import Values


class VerdictReceiptRules(LedgerOnlyRules[VerdictReceipt], of=VerdictReceipt):
    def apply(self) -> None:
        state = self.state
        state.receipt = self.entry
        state.was_disputed |= self.record.verdict is ConsensusVerdict.DIVERGENCE_ESCALATED
        if state.attempts or state.approvals.ever:
            state.standing_fields = state.decision(self.registry, self.entry.index).fields
            state.rechecked = []

    def required(self) -> list[Record]:
        state = self.state
        if not state.erased and any(map(state.needs_recheck, state.attempts.values())):
            return [Recheck(**state.header(self.registry), receipt=self.entry.id)]
        return []

    def explain(self, story: Story) -> str:
        record, decision = self.record, story.decision()
        story.details["claim"] = Values(story.now, story.documents).claim(decision.fields)
        if decision.method:
            story.note_lost(self.state.all_words(), decision)
        notes = [decision.grounds()]
        if decision.composite:
            notes.append("field by field, and no one signed the claim whole")
        if not self._follows_own_entry():  # only a revocation, the registry's entry, does that
            notes.append("it was decided again because a key was revoked")
        if record.supersedes:
            notes.append(f"this supersedes entry {story.index(record.supersedes)}")
        return f"{record.verdict}: {'; '.join(notes)}."

    def _follows_own_entry(self) -> bool:
        newest_first = reversed(self.state.entries.values())
        return next(newest_first).index == next(newest_first).index + 1


class RecheckRules(LedgerOnlyRules[Recheck], of=Recheck):
    def apply(self) -> None:
        attempts = dict(enumerate(self.state.attempts.values()))
        self.state.rechecked = [attempts[at] for at in self.record.holding if at in attempts]

    def explain(self, story: Story) -> str:
        state = self.state
        return " ".join(
            f"The conditions of {each.action} "
            f"{'still' if each in state.rechecked else 'no longer'} hold for the new values."
            for each in filter(state.needs_recheck, state.attempts.values())
        )
