"""The part of an event's state that gives its verdict: rounds, testimony and rulings."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import takewhile
from typing import Any

from cowitness.common.errors import NotFound, Refused, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus import parties
from cowitness.consensus.format.rulebooks import Rulebook
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records import content
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import (
    EVENT,
    BriefRecord,
    ConsensusVerdict,
    Deadline,
    Failure,
    FindingRecord,
    Manifest,
    ManifestReceipt,
    Reopening,
    Resolution,
    Testimony,
    VerdictReceipt,
    VerifierTimeout,
)
from cowitness.consensus.registry import EnactedPolicy, Registry
from cowitness.consensus.subjects import Subjects, SubjectState
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.gates import decide
from cowitness.consensus.verdict.inputs import (
    FAILED,
    REVOKED,
    SILENT,
    Exhibit,
    Ruling,
    VerdictInputs,
    WeighedFinding,
    Word,
    stance,
)
from cowitness.consensus.verdict.scale import Scale
from cowitness.consensus.verdict.vote import needs_in_words

Rulings = list[Entry[Resolution]]
RoundStart = Entry[Manifest] | Entry[Reopening]


@dataclass(slots=True)
class Round:
    """The testimony given since the manifest, or since a reopening, and its rules."""

    start: RoundStart
    version: EnactedPolicy
    rules: Rulebook
    words: dict[str, list[Word]] = field(default_factory=dict)


class VerdictState(SubjectState):
    policy: ConsensusPolicy
    """The version that decides the present round."""

    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.event = subject.removeprefix(EVENT)
        self._manifest: Entry[Manifest] | None = None
        self.rounds: list[Round] = []
        self.receipt: Entry[VerdictReceipt] | None = None
        self.scales: dict[str, Scale] = {}
        self.unplaced: dict[str, str] = {}
        """The last statement's new values, until the ledger has placed them."""
        self.magnitudes: dict[str, Fraction] = {}
        """By digest, the values that have been read from content to place another."""
        self.set_aside: list[Mapping[str, str]] = []
        """See `claims_set_aside`."""
        self.earlier_proceed: Decision | None = None
        """The last PROCEED that a reopening ended."""
        self.earlier_authors: set[str] = set()
        self.words: dict[str, list[Word]] = {}
        self._checked: tuple[object, ...] = ()
        self.clear_round()

    def clear_round(self) -> None:
        """Resets what belongs to the present round alone."""
        self.terms: ManifestReceipt | None = None
        self.failures: dict[str, list[Entry[Failure]]] = {}
        self.deadline: Entry[Deadline] | None = None
        self.briefs: dict[str, frozenset[Exhibit]] = {}
        self.brief: Entry[BriefRecord] | None = None
        self.brief_lapsed = False
        self.findings: list[Entry[FindingRecord]] = []
        self.rulings: Rulings = []
        self.was_disputed = False
        self.round_authors: set[str] = set()
        self.needs_more_rulings = False

    @property
    def manifest(self) -> Entry[Manifest]:
        """The entry that opened it. Its record has the present round's panel and question."""
        if self._manifest is None:
            raise NotFound(
                "unknown-event",
                f"There is no event {quoted(self.event)}.",
                hint="Open it first, or check the spelling.",
            )
        return self._manifest

    @property
    def round(self) -> Round:
        _ = self.manifest  # raises for an event that does not exist
        return self.rounds[-1]

    @property
    def verdict(self) -> ConsensusVerdict:
        return self.receipt.record.verdict if self.receipt else ConsensusVerdict.PENDING

    def round_at(self, index: int) -> Round:
        return next(each for each in reversed(self.rounds) if each.start.index <= index)

    def speakers(self) -> set[str]:
        """Everyone who was named as a witness or an oracle, in any round."""
        starts = (each.start.record for each in self.rounds)
        return {name for start in starts for name in (*start.witnesses, *start.oracles)}

    def all_words(self) -> list[Word]:
        """The present round's testimony, speaker by speaker."""
        return [word for spoken in self.words.values() for word in spoken]

    def needs(self) -> str:
        return needs_in_words(self.manifest.record, self.policy, self.terms)

    def is_party(self, name: str) -> bool:
        return name == self.manifest.record.by or name in self.speakers()

    def failed(self) -> list[str]:
        """The witnesses and oracles who have failed in this round, and given no answer."""
        return [name for name in self.failures if name not in self.words]

    def is_late(self, word: Word) -> bool:
        """Whether a witness spoke after the deadline (invariant 7). Oracles are never late."""
        return (
            self.deadline is not None
            and self.entries[word.id].index > self.deadline.index
            and word.record.kind == "recollection"
        )

    def dissenters(self, decision: Decision) -> set[str]:
        """The decision's dissenters, and those whose late claim differs from it (invariant 5)."""
        late = (word.record for word in self.all_words() if word.claim and self.is_late(word))
        differing = (each.by for each in late if decision.fields and decision.differs(each.fields))
        return {*decision.dissenters(), *differing}

    def standing_rulings(self, registry: Registry, size: int) -> tuple[Rulings, Rulings]:
        """The rulings that stand, and those that still wait for more people to agree."""
        standing: Rulings = []
        unfinished: Rulings = []
        for ruling in self.rulings:
            if not registry.discounts(ruling, size):
                others = [each for each in unfinished if each.record.by != ruling.record.by]
                unfinished = [*self._still_ruling(others, registry, ruling.index), ruling]
                ruled = self._what_is_ruled(ruling)
                same = [each for each in unfinished if self._what_is_ruled(each) == ruled]
                if len(same) >= (self.policy.rulings_needed or 1):
                    standing, unfinished = same, []
        return standing, self._still_ruling(unfinished, registry, size)

    def ruling(self, registry: Registry, size: int) -> Entry[Resolution] | None:
        """The ruling that stands. Where it took several people, this is the last of theirs."""
        standing = self.rulings and self.standing_rulings(registry, size)[0]
        return standing[-1] if standing else None

    def ruled(self, ruling: Entry[Resolution]) -> Mapping[str, str]:
        """The field digests of the claim that it accepts or states. Empty voids the event."""
        accepted = self.word(ruling.record.accepts)
        return accepted.record.fields if accepted else ruling.record.fields

    def rulers(self, registry: Registry, size: int) -> set[str]:
        """Who gave the standing ruling or, with none, a reopening that is in force."""
        standing = self.standing_rulings(registry, size)[0] or self._reopenings_in_force()
        return {each.record.by for each in standing}

    def authors(self, registry: Registry, size: int) -> set[str]:
        """The people who overrode the witnesses, and so cannot approve acting on the result.

        They overruled a PROCEED, stated a claim that no one had given, or changed the question.
        """
        reopenings = (each.record for each in self._resolvers_reopenings())
        authors = self.round_authors | {each.by for each in reopenings if each.question}
        if standing := self.standing_rulings(registry, size)[0]:
            authors |= self.earlier_authors  # or they could reopen it and rule the same again
            ruled = self.ruled(standing[-1])
            unruled = decide(replace(self.inputs(registry, size), ruling=None), self.policy)
            if unruled.is_overturned_by(ruled) or not self.was_given(ruled, registry, size):
                authors.update(each.record.by for each in standing)
        return authors

    def claims_set_aside(self, decision: Decision) -> list[Mapping[str, str]]:
        """The claims that one person ended by reopening, where a ruling takes several people.

        Until enough people have ruled again, no action may go against them. An empty one, as for a
        new question, goes against everything.
        """
        return [] if decision.inputs.ruling else self.set_aside

    def revoked_reopening(
        self, decision: Decision, registry: Registry, size: int
    ) -> Entry[Reopening] | None:
        """A reopening in force whose key is now revoked, unless people have ruled since."""
        in_force = () if decision.inputs.ruling else self._reopenings_in_force()
        return next((each for each in in_force if registry.discounts(each, size)), None)

    def inputs(self, registry: Registry, size: int) -> VerdictInputs:
        """What counts in a log of `size`, which must hold all of this event's entries."""
        manifest, present = self.manifest.record, self.rounds[-1]
        witnesses = dict.fromkeys(manifest.witnesses, SILENT)
        oracles = dict.fromkeys(manifest.oracles, SILENT)
        for name in self.failures if present.rules.failures_count else ():
            (witnesses if name in witnesses else oracles)[name] = FAILED
        for name, words in self.words.items():
            timely = [word for word in words if not self.is_late(word)] if self.deadline else words
            counted = [w for w in timely if not registry.discounts(self.entries[w.id], size)]
            if timely:
                side = witnesses if name in witnesses else oracles
                side[name] = stance(counted) if counted else REVOKED
        inputs = VerdictInputs(present.start.id, witnesses, oracles, scales=self.scales)
        inputs.rules, inputs.minimums = present.rules, present.version.minimums
        if self.terms:
            inputs.groups, inputs.orgs = self.terms.groups, self.terms.orgs
        inputs.deadline_passed = self.deadline is not None
        if self.brief:
            inputs.lapsed_brief = self.briefs[self.brief.id] if self.brief_lapsed else None
            inputs.findings = [
                WeighedFinding(each.id, each.record.result, each.record.claim, self.briefs[brief])
                for each in self.findings
                if (brief := each.record.brief) and not registry.discounts(each, size)
            ]
            inputs.claims = {word.claim: word.record.fields for word in self.all_words()}
        if self.rulings and (standing := self.standing_rulings(registry, size)[0]):
            accepted = self.word(standing[-1].record.accepts)
            witness = accepted.record.by if accepted and accepted.record.by in witnesses else None
            inputs.ruling = Ruling([e.id for e in standing], self.ruled(standing[-1]), witness)
        return inputs

    def decision(self, registry: Registry, size: int) -> Decision:
        """What the present round's rulebook makes of a log of `size`."""
        return decide(self.inputs(registry, size), self.policy)

    def decision_at(self, time: int, registry: Registry, size: int) -> Decision:
        """What the decision will be once the ledger has recorded all that is overdue at `time`."""
        inputs, lapse = self.inputs(registry, size), self._lapse_due()
        inputs.deadline_passed = self.is_past_deadline(time)
        if self.brief and lapse is not None and time >= lapse:
            inputs.lapsed_brief = self.briefs[self.brief.id]
        return decide(inputs, self.policy)

    def is_past_deadline(self, time: int) -> bool:
        """Whether or not the ledger has recorded that yet."""
        due = self._deadline_due()
        return self.deadline is not None or (due is not None and time >= due)

    def deadline_set_by(self) -> str:
        """Who chose the length of the present deadline. A reopening often keeps the last."""
        starts = [each.start.record for each in reversed(self.rounds)]
        *_, first = takewhile(lambda start: start.timeout == starts[0].timeout, starts)
        return first.by

    def is_void(self, registry: Registry, size: int) -> bool:
        ruling = self.ruling(registry, size)
        return ruling is not None and not self.ruled(ruling)

    def word(self, statement: str | None) -> Word | None:
        """The testimony with that id, if it is of the present round."""
        if (entry := self.entries.get(statement or "")) is None:
            return None
        spoken = self.words.get(entry.record.by, ())
        return next((word for word in spoken if word.id == statement), None)

    def is_blind_to(self, name: str) -> bool:
        """Whether a witness must still speak before it may learn anything."""
        is_silent = self.policy.blind and name not in self.words
        return is_silent and name in self.manifest.record.witnesses

    def awaits_finding(self, verifier: str, registry: Registry, size: int) -> bool:
        if self.brief is None or self.erased or not self.may_verify(verifier, registry):
            return False
        answered = {(each.record.by, each.record.brief) for each in self.findings}
        needed = self.decision(registry, size).needs_verifier
        return needed and (verifier, self.brief.id) not in answered

    def check_verifier(self, name: str, registry: Registry) -> None:
        verifier = parties.require(registry, self.policy, "verifier", name)
        parties.check_org(self.manifest.record, verifier)
        if self.is_party(name):
            raise Refused("party-to-event", f"{quoted(name)} is a party, so it cannot verify.")

    def may_verify(self, name: str, registry: Registry) -> bool:
        with suppress(Refused):
            self.check_verifier(name, registry)
            return True
        return False

    def check_content(
        self, record: Record, salt: bytes, blobs: Mapping[str, bytes], subjects: Subjects
    ) -> None:
        if isinstance(record, Testimony):
            # Witnesses who agree often bring the very same content, so it is checked once.
            # Otherwise a batch of claims with 200 fields takes 1.3 times as long.
            brought = record.manifest, record.content, record.fields, record.evidence, record.files
            if brought != self._checked:
                content.check_claim(record, self._policy_of(record), salt, blobs)
                self._checked = brought
            return
        super().check_content(record, salt, blobs, subjects)
        if isinstance(record, Resolution):
            content.check_claim(record, self._policy_of(record), salt, blobs)

    def voted(self, claim: Mapping[str, Any], entry: Entry[Record]) -> Mapping[str, Any]:
        return self.round_at(entry.index).version.policy.form.voted(claim)

    def overdue(self, time: int, registry: Registry) -> Record | None:
        deadline, lapse = self._deadline_due(), self._lapse_due()
        if deadline is not None and time >= deadline:
            return Deadline(**self.header(registry), manifest=self.round.start.id)
        if self.brief and lapse is not None and time >= lapse:
            return VerifierTimeout(**self.header(registry), brief=self.brief.id)
        return None

    def confirm(self, registry: Registry, size: int) -> None:
        whole = self.terms and not self.unplaced
        if self.entries and not (whole and self.stands(self.decision(registry, size))):
            raise VerificationFailed(
                "wrong-receipt",
                f"The standing receipt of {quoted(self.event)} is not what its statements give.",
                hint="Audit the ledger with: cowitness verify",
                index=self.receipt.index if self.receipt else None,
            )

    def stands(self, decision: Decision) -> bool:
        claim = self.receipt.record.claim if self.receipt else None
        return (decision.verdict, decision.claim) == (self.verdict, claim)

    def header(self, registry: Registry) -> dict[str, Any]:
        return {"origin": registry.origin, "by": LEDGER, "event": self.event}

    def begin_round(self, start: RoundStart, manifest: Entry[Manifest], registry: Registry) -> None:
        version = registry.version(manifest.record.policy, start.index)
        new = Round(start, version, registry.rulebook_for(version.policy, start.index))
        self.rounds.append(new)
        self._manifest, self.policy, self.words = manifest, version.policy, new.words

    def was_given(self, claim: Mapping[str, str], registry: Registry, size: int) -> bool:
        """Whether it is made of whole claims that witnesses or oracles gave in this round."""
        return claim.keys() == {
            name
            for word in self.all_words()
            if word.record.fields.items() <= claim.items()
            and not registry.discounts(self.entries[word.id], size)
            for name in word.record.fields
        }

    def note_values(self, fields: Mapping[str, str]) -> None:
        """Starts a scale at a tolerant field's first value, and leaves later ones `unplaced`."""
        for name in self.policy.form.tolerant:
            if digest := fields.get(name):
                if name not in self.scales:
                    self.scales[name] = Scale(digest)
                elif digest not in self.scales[name].place:
                    self.unplaced[name] = digest

    def _still_ruling(self, rulings: Rulings, registry: Registry, size: int) -> Rulings:
        """Those whose authors have been free to rule ever since."""
        if not rulings or not self.round.rules.rulers_must_remain:
            return rulings
        may_rule = partial(parties.may_rule, self.policy)
        return [each for each in rulings if all(map(may_rule, registry.signer_since(each, size)))]

    def _policy_of(self, record: Testimony | Resolution) -> ConsensusPolicy:
        """The policy of the round that it answers, which in an audit may have ended by now."""
        rounds = reversed(self.rounds)
        return next(each.version.policy for each in rounds if each.start.id == record.manifest)

    def _resolvers_reopenings(self) -> list[Entry[Reopening]]:
        starts = (each.start for each in self.rounds[1:])
        return [each for each in starts if holds(each, Reopening) and each.record.as_resolver]

    def _reopenings_in_force(self) -> list[Entry[Reopening]]:
        """The reopening that set the present question, and the last one by a resolver."""
        reopenings = self._resolvers_reopenings()
        return [each for each in reopenings if each.record.question][-1:] + reopenings[-1:]

    def _what_is_ruled(self, ruling: Entry[Resolution]) -> tuple[object, ...]:
        return self.ruled(ruling), ruling.record.seen, ruling.record.replaces

    def _deadline_due(self) -> int | None:
        return self.terms.deadline if self.terms and not self.deadline else None

    def _lapse_due(self) -> int | None:
        if self.brief is None or self.brief_lapsed or self.verdict is not ConsensusVerdict.PENDING:
            return None
        return self.brief.time + self.policy.verifier_timeout * 10**6
