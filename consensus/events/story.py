"""What the explanation of an entry draws on, and why a claim lost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import Documents
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import VerdictInputs, Word
from cowitness.consensus.verdict.scale import near
from cowitness.consensus.verdict.vote import seats

Details = dict[str, Any]


@dataclass
class Story:
    """An event as it was `then`, just after the entry being explained, and as it is `now`."""

    then: ActionState
    now: ActionState
    registry: Registry
    log_size: int
    documents: Documents
    details: Details = field(default_factory=dict)
    """What is shown beside the entry's sentence."""

    @property
    def size_then(self) -> int:
        return next(reversed(self.then.entries.values())).index + 1

    def decision(self) -> Decision:
        return self.then.decision(self.registry, self.size_then)

    def index(self, statement: str) -> int:
        return self.then.entries[statement].index

    def part(self, entry: Entry[Record], name: str) -> Any:
        """A part of the entry's document, or None if it has none or is erased."""
        return self.documents(self.now, entry).get(name)

    def claim_of(self, word: Word) -> Any:
        return self.part(self.then.entries[word.id], "claim")

    def claim_with(self, digest: str) -> Any:
        return self.claim_of(next(word for word in self.then.all_words() if word.claim == digest))

    def note_dissent(self, word: Word) -> None:
        """Dissent that leaves the verdict standing gets no receipt, so its own entry tells it."""
        receipt = self.then.receipt
        if receipt and self.then.verdict.proceeds and word.claim != receipt.record.claim:
            decision = self.decision()
            if decision.claim == receipt.record.claim:
                self.note_lost([word], decision)

    def note_lost(self, words: Iterable[Word], decision: Decision) -> None:
        """Adds to the details each of these claims that the decision goes against, and why."""
        self.details["lost"] = [
            {
                "by": word.record.by,
                "index": self.index(word.id),
                "claim": self.claim_of(word),
                "why": self._not_counted(word, decision.inputs) or self._beaten(word, decision),
            }
            for word in words
            if word.claim and (not decision.fields or decision.differs(word.record.fields))
        ]

    def _not_counted(self, word: Word, inputs: VerdictInputs) -> str | None:
        name = word.record.by
        held = inputs.witnesses.get(name) or inputs.oracles[name]
        if self.registry.discounts(self.then.entries[word.id], self.size_then):
            return "its key was revoked"
        if self.then.is_late(word):
            return "it came after the deadline"
        if held.equivocated:
            return f"{name} signed two different claims"
        return None if word in held.words else f"{name} amended it"

    def _beaten(self, word: Word, decision: Decision) -> str:
        then, inputs = self.then, decision.inputs
        was_outvoted = decision.left_open and all(map(decision.votes_on, word.record.fields))
        if inputs.ruling and not was_outvoted:
            ruling = then.entries[inputs.ruling.id]
            what = "ruled otherwise" if inputs.ruling.fields else "ruled the event void"
            return f"{ruling.record.by} {what}{self._because(ruling)}"
        if decision.method == "verifier" and not was_outvoted:
            finding = next(f for f in reversed(then.findings) if f.record.claim == decision.chosen)
            return f"{finding.record.by} upheld another claim{self._because(finding)}"
        if decision.method == "oracle":
            return f"the oracle ({listed(list(decision.deciding_oracles()))}) gave another claim"
        for seat in seats(tuple(inputs.witnesses), inputs.groups, then.policy):
            said = {held.ballot for name in seat if (held := inputs.witnesses[name]).fields}
            if word.record.by in seat and len(said) > 1 and then.policy.compare == "whole":
                return f"its group ({listed(seat)}) differed, and so cast no vote"
        counts = []
        for tally in decision.tallies:
            own = word.record.fields.get(tally.field) if tally.field else word.claim
            if not (own and tally.winner) or near(tally.scale, own, tally.winner):
                continue
            if tally.scale:
                within = then.policy.form.tolerant[tally.field or ""].within
                counts.append(f"on {tally.field}, where it is not within {within} of the result")
            else:
                on = f" on {tally.field}" if tally.field else ""
                counts.append(f"{tally.votes[tally.winner]} to {tally.votes.get(own, 0)}{on}")
        return f"{'outweighed' if decision.method == 'weighted' else 'outvoted'} {listed(counts)}"

    def _because(self, entry: Entry[Record]) -> str:
        reason = self.part(entry, "reason")
        return f": {reason}" if reason else ""


def listed(names: Sequence[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
