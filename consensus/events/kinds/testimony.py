"""What witnesses and oracles say, and where the ledger places their values among the others."""

from typing import Literal

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import quoted
from cowitness.consensus import parties
from cowitness.consensus.events.kinds.base import EventRules, LedgerOnlyRules, R
from cowitness.consensus.events.story import Story, listed
from cowitness.consensus.format import limits
from cowitness.consensus.records.events import Failure, Placement, Recollection, Testimony
from cowitness.consensus.subjects import Documents, Subjects
from cowitness.consensus.verdict.inputs import Word


class SpeakerRules(EventRules[R]):
    """For a record that only the event's witnesses and oracles sign."""

    def check_speaker(self, role: Literal["witness", "oracle"]) -> None:
        manifest, name = self.state.manifest.record, self.record.by
        if name not in (manifest.witnesses if role == "witness" else manifest.oracles):
            raise Refused(
                "not-a-witness" if role == "witness" else "not-an-oracle",
                f"The manifest of {quoted(self.record.event)} names no {role} {quoted(name)}.",
            )
        self.registry.require(name, role)


class TestimonyRules(SpeakerRules[Testimony], of=Testimony):
    bears_on_verdict = True

    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, record = self.state, self.record
        is_witness = isinstance(record, Recollection)
        self.check_open()
        self.check_speaker("witness" if is_witness else "oracle")
        self.check_same_round(record.manifest)
        if record.fields and is_witness:
            # An import's blank cell abstains on its field.
            imported = record.imported and state.manifest.record.imported
            state.policy.form.check_names(record.fields, whole=not imported, witness=record.by)
            parties.check_evidence(state.policy, record.evidence)
        elif record.fields:
            state.policy.form.check_names(record.fields)
        earlier = state.words.get(record.by, ())
        if len(earlier) >= limits.STATEMENTS_PER_SPEAKER:
            message = f"One speaker may make {limits.STATEMENTS_PER_SPEAKER} statements an event."
            raise InvalidInput("too-many", message)
        if state.policy.blind and is_witness:
            # A second, different claim is let in: that is equivocation, which costs the vote.
            repeats = any(word.record.fields == record.fields for word in earlier)
            if record.amends is not None or repeats:
                raise Refused(
                    "blind",
                    "A witness who has spoken has seen the others, so its claim and evidence "
                    "stand.",
                    hint="If they were wrong, ask a person to rule on the event.",
                )
        if record.amends is not None:
            amended = state.word(record.amends)
            if amended is None or amended.record.by != record.by:
                message = "An amendment names its signer's earlier statement."
                raise Refused("nothing-to-amend", message)
            if amended.depth >= limits.AMENDMENTS:
                raise InvalidInput("too-many", f"A claim may be amended {limits.AMENDMENTS} times.")

    def apply(self) -> None:
        amended = self.state.word(self.record.amends)
        word = Word.of(self.entry, amended.depth + 1 if amended else 0)
        self.state.words.setdefault(self.record.by, []).append(word)
        self.state.note_values(self.record.fields)

    def explain(self, story: Story) -> str:
        record, spoken = self.record, self.state.words[self.record.by]
        word = spoken[-1]
        who = record.by if isinstance(record, Recollection) else f"The oracle {record.by}"
        what = "gave a claim" if record.fields else "abstained"
        if record.amends:
            what += f", amending entry {story.index(record.amends)}"
        elif any(other.claim != word.claim for other in spoken if not other.depth):
            what += " against its own earlier word, and counts for neither"
        if self.state.is_late(word):
            what += ", too late to count"
        if record.imported:
            what += " (imported)"
        if not self.state.unplaced:
            story.note_dissent(word)
        return f"{who} {what}."


class FailureRules(SpeakerRules[Failure], of=Failure):
    bears_on_verdict = True

    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, name = self.state, self.record.by
        self.check_open()
        self.check_speaker("oracle" if name in state.manifest.record.oracles else "witness")
        self.check_same_round(self.record.manifest)
        if len(state.failures.get(name, ())) >= limits.STATEMENTS_PER_SPEAKER:
            message = f"One speaker may record {limits.STATEMENTS_PER_SPEAKER} failures a round."
            raise InvalidInput("too-many", message)

    def apply(self) -> None:
        self.state.failures.setdefault(self.record.by, []).append(self.entry)

    def explain(self, story: Story) -> str:
        return f"{self.record.by} failed to answer, and keeps its seat."


class PlacementRules(LedgerOnlyRules[Placement], of=Placement):
    bears_on_verdict = True

    def apply(self) -> None:
        state, places = self.state, self.record.places
        if places.keys() != state.unplaced.keys():
            raise Refused("wrong-placement", "It does not place just the values that are new.")
        for name, place in places.items():
            state.scales[name].insert(state.unplaced.pop(name), *place)

    def explain(self, story: Story) -> str:
        record, author = self.record, self.state.entries[self.record.statement].record.by
        if word := self.state.word(record.statement):
            story.note_dissent(word)
        near = [name for name, (first, _, stop) in record.places.items() if first < stop]
        far = [name for name in record.places if name not in near]
        parts = [f"near an earlier one on {listed(near)}"] if near else []
        parts += [f"near none on {listed(far)}"] if far else []
        return f"The ledger compared the claim of {author}: it is {', and '.join(parts)}."
