"""An event's state: what the log says of it, and what follows from that without its content."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any, cast

from cowitness.consensus.events import parties
from cowitness.consensus.events.approvals import Approvals, OpenRequest
from cowitness.consensus.events.attempts import Attempt
from cowitness.consensus.format.digests import digest_of
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records import content
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Outcome,
    Recheck,
    Refusal,
    Release,
    Request,
    Review,
)
from cowitness.consensus.records.base import LEDGER, Record, misfiled
from cowitness.consensus.records.entries import Entry, holds, narrowed
from cowitness.consensus.records.events import (
    EVENT,
    Attestation,
    Brief,
    ConsensusVerdict,
    Deadline,
    Erasure,
    Escalation,
    Finding,
    Manifest,
    ManifestReceipt,
    Placement,
    Recollection,
    Reconciliation,
    Resolution,
    Testimony,
    VerdictReceipt,
    VerifierTimeout,
)
from cowitness.consensus.records.kinds import EventKind
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Subjects, SubjectState
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.gates import decide
from cowitness.consensus.verdict.inputs import (
    REVOKED,
    SILENT,
    Exhibit,
    Ruling,
    VerdictInputs,
    WeighedFinding,
    Word,
    stance,
)
from cowitness.consensus.verdict.scale import Scale, near
from cowitness.signing.errors import NotFound, Refused, VerificationFailed
from cowitness.signing.text import fold, quoted

# The lists that an event can appear in.
EVENTS, HALTED, DUE = "events", "halted", "due"
BRIEFED, IN_DOUBT, SUPERSEDED = "briefed", "in-doubt", "superseded"
REQUESTED = "requested"
READABLE_LISTS = (EVENTS, HALTED, IN_DOUBT, SUPERSEDED, REQUESTED)  # the rest are the ledger's own


class EventState(SubjectState):
    policy: ConsensusPolicy

    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.event = subject.removeprefix(EVENT)
        self._manifest: Entry[Manifest] | None = None
        self.terms: ManifestReceipt | None = None
        self.words: dict[str, list[Word]] = {}
        self.deadline: Entry[Deadline] | None = None
        self.briefs: dict[str, frozenset[Exhibit]] = {}
        self.brief: Entry[Brief] | None = None
        self.brief_lapsed = False
        self.findings: list[Entry[Finding]] = []
        self.rulings: list[Entry[Resolution]] = []
        self.receipt: Entry[VerdictReceipt] | None = None
        self.attempts: dict[str, Attempt] = {}
        """By the authorisation's id."""
        self.held: dict[str, Attempt] = {}
        """By the action's folded name: since its last release, the attempt that is done, or else
        the latest."""
        self.released: dict[str, Entry[Release]] = {}
        """Each action's last release."""
        self.refusals: set[tuple[str, str, str]] = set()
        self.approvals = Approvals()
        self.rechecked: list[Attempt] = []
        """Those whose conditions are known to hold for the standing receipt."""
        self.scales: dict[str, Scale] = {}
        self.unplaced: dict[str, str] = {}
        """The last statement's new values, until the ledger has placed them."""
        self.magnitudes: dict[str, Fraction] = {}
        """By digest, the values that have been read from content to place another."""
        self._standing: Mapping[str, str] = {}
        """The standing receipt's fields, once an action or a request depends on them."""
        self._checked: tuple[object, ...] = ()

    @property
    def manifest(self) -> Entry[Manifest]:
        if self._manifest is None:
            raise NotFound(
                "unknown-event",
                f"There is no event {quoted(self.event)}.",
                hint="Open it first, or check the spelling.",
            )
        return self._manifest

    @property
    def verdict(self) -> ConsensusVerdict:
        return self.receipt.record.verdict if self.receipt else ConsensusVerdict.PENDING

    def is_late(self, word: Word) -> bool:
        """Invariant 7. Oracles are never late."""
        return (
            self.deadline is not None
            and self.entries[word.id].index > self.deadline.index
            and word.record.kind == "recollection"
        )

    def standing_rulings(
        self, registry: Registry, size: int
    ) -> tuple[list[Entry[Resolution]], list[Entry[Resolution]]]:
        """The last rulings of which enough were the same, and each person's last one since."""
        standing: list[Entry[Resolution]] = []
        unfinished: dict[str, Entry[Resolution]] = {}
        for ruling in self.rulings:
            if not registry.discounts(ruling, size):
                unfinished.pop(ruling.record.by, None)
                unfinished[ruling.record.by] = ruling
                same = [r for r in unfinished.values() if self._gist(r) == self._gist(ruling)]
                if len(same) >= (self.policy.rulings_needed or 1):
                    standing, unfinished = same, {}
        return standing, list(unfinished.values())

    def ruling(self, registry: Registry, size: int) -> Entry[Resolution] | None:
        """The one with which the standing ruling had enough people."""
        standing = self.rulings and self.standing_rulings(registry, size)[0]
        return standing[-1] if standing else None

    def ruled(self, ruling: Entry[Resolution]) -> Mapping[str, str]:
        """The field digests of the claim that it accepts or states. None voids the event."""
        accepted = self.word(ruling.record.accepts)
        return accepted.record.fields if accepted else ruling.record.fields

    def inputs(self, registry: Registry, size: int) -> VerdictInputs:
        """What counts in a log of `size`, which must hold all of this event's entries."""
        manifest = self.manifest.record
        witnesses = dict.fromkeys(manifest.witnesses, SILENT)
        oracles = dict.fromkeys(manifest.oracles, SILENT)
        for name, words in self.words.items():
            timely = [word for word in words if not self.is_late(word)] if self.deadline else words
            counted = [w for w in timely if not registry.discounts(self.entries[w.id], size)]
            if timely:
                side = witnesses if name in witnesses else oracles
                side[name] = stance(counted) if counted else REVOKED
        inputs = VerdictInputs(self.manifest.id, witnesses, oracles, scales=self.scales)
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
            inputs.claims = {w.claim: w.record.fields for ws in self.words.values() for w in ws}
        if self.rulings and (standing := self.standing_rulings(registry, size)[0]):
            inputs.ruling = Ruling([each.id for each in standing], self.ruled(standing[-1]))
        return inputs

    def decision(self, registry: Registry, size: int) -> Decision:
        """What the rulebook of the event's policy makes of a log of `size`."""
        return decide(self.inputs(registry, size), self.policy)

    def decision_at(self, time: int, registry: Registry, size: int) -> Decision:
        """What the decision will be once the ledger has recorded all that is overdue at `time`."""
        inputs, deadline, lapse = (
            self.inputs(registry, size),
            self._deadline_due(),
            self._lapse_due(),
        )
        inputs.deadline_passed |= deadline is not None and time >= deadline
        if self.brief and lapse is not None and time >= lapse:
            inputs.lapsed_brief = self.briefs[self.brief.id]
        return decide(inputs, self.policy)

    def is_void(self, registry: Registry, size: int) -> bool:
        ruling = self.ruling(registry, size)
        return ruling is not None and not self.ruled(ruling)

    def word(self, statement: str | None) -> Word | None:
        if (entry := self.entries.get(statement or "")) is None:
            return None
        spoken = self.words.get(entry.record.by, ())
        return next((word for word in spoken if word.id == statement), None)

    def holder(self, action: str) -> tuple[str | None, str | None]:
        """The ids of the authorisation that holds an action, and of its outcome."""
        last = self.held.get(fold(action))
        if last is None:
            return None, None
        return last.authorisation.id, last.outcome.id if last.outcome else None

    def needs_person(self, attempt: Attempt) -> bool:
        action = attempt.authorisation.record.action
        holder = self.held.get(fold(action), attempt)
        if self.policy.rulebook > 1 and holder.idempotency_key != attempt.idempotency_key:
            return attempt.state == "in-doubt" and attempt in self.running(action)
        return self.held.get(fold(action)) is attempt and attempt.state != "done"

    def running(self, action: str) -> list[Attempt]:
        """Its attempts in doubt, but for those of which a retry is done."""
        attempts = self.attempts_at(action)
        done = {each.idempotency_key for each in attempts if each.state == "done"}
        return [e for e in attempts if e.state == "in-doubt" and e.idempotency_key not in done]

    def is_blind_to(self, name: str) -> bool:
        """Whether a witness must still speak before it may learn anything."""
        return (
            self.policy.blind and name not in self.words and name in self.manifest.record.witnesses
        )

    def awaits_finding(self, verifier: str, registry: Registry, size: int) -> bool:
        if self.brief is None or self.erased or not self._may_verify(verifier, registry):
            return False
        answered = {(each.record.by, each.record.brief) for each in self.findings}
        needed = self.decision(registry, size).needs_verifier
        return needed and (verifier, self.brief.id) not in answered

    def check_content(
        self, record: Record, salt: bytes, blobs: Mapping[str, bytes], subjects: Subjects
    ) -> None:
        if isinstance(record, Testimony):
            # Witnesses who agree often bring the very same content, which the digests have shown.
            brought = (record.content, record.fields, record.evidence, record.files)
            if brought != self._checked:
                content.check_claim(record, self.policy, salt, blobs)
                self._checked = brought
            return
        super().check_content(record, salt, blobs, subjects)
        if isinstance(record, Resolution):
            content.check_claim(record, self.policy, salt, blobs)

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        record = cast(EventKind, entry.record)
        match record:
            case Recollection() | Attestation():
                amended = self.word(record.amends)
                word = Word.of(narrowed(entry, record), amended.depth + 1 if amended else 0)
                self.words.setdefault(record.by, []).append(word)
                self._meet(record.fields)
            case Reconciliation() | Escalation():
                self.receipt, self.rechecked = narrowed(entry, record), []
                if self.policy.rulebook > 1 and (self.attempts or self.approvals.requests):
                    self._standing = self.decision(registry, entry.index).fields
            case Manifest():
                self._manifest, self.salt = narrowed(entry, record), record.salt
                self.policy = registry.policy(record.policy)
            case ManifestReceipt():
                self.terms = record
            case Deadline():
                self.deadline = narrowed(entry, record)
            case Brief():
                self.briefs[entry.id] = self.inputs(registry, entry.index).exhibits()
                self.brief, self.brief_lapsed = narrowed(entry, record), False
            case VerifierTimeout():
                self.brief_lapsed = True
            case Finding():
                self.findings.append(narrowed(entry, record))
            case Resolution():
                self.rulings.append(narrowed(entry, record))
                self._meet(record.fields)
            case Erasure():
                self.erased, self.magnitudes = True, {}
            case Placement():
                self._place(record)
            case Authorisation():
                self._start(narrowed(entry, record), registry)
            case Outcome():
                self._close(narrowed(entry, record))
            case Release():
                self._release(narrowed(entry, record))
            case Request():
                basis = self.basis(record.action, None, registry, entry.index)
                self.approvals.file(narrowed(entry, record), basis)
                self._standing = self.decision(registry, entry.index).fields
            case Review():
                for attempt in filter(self.is_superseded, self.attempts_at(record.action)):
                    attempt.review = narrowed(entry, record)
            case Approval():
                self.approvals.answers.append(narrowed(entry, record))
            case Recheck():
                attempts = dict(enumerate(self.attempts.values()))
                self.rechecked = [attempts[at] for at in record.holding if at in attempts]
            case Refusal():
                self.refusals.add((record.actor, fold(record.action), record.cause))
            case _:
                misfiled(record)

    def _meet(self, fields: Mapping[str, str]) -> None:
        for name in self.policy.form.tolerant:
            if digest := fields.get(name):
                if name not in self.scales:
                    self.scales[name] = Scale(digest)
                elif digest not in self.scales[name].place:
                    self.unplaced[name] = digest

    def _place(self, record: Placement) -> None:
        if record.places.keys() != self.unplaced.keys():
            raise Refused("wrong-placement", "It does not place just the values that are new.")
        for name, place in record.places.items():
            self.scales[name].insert(self.unplaced.pop(name), *place)

    def _start(self, entry: Entry[Authorisation], registry: Registry) -> None:
        record = entry.record
        last, rule = self.held.get(fold(record.action)), self.policy.action(record.action)
        attempt = Attempt(entry, last.idempotency_key if last else entry.id)
        if self.policy.rulebook > 1 and record.recollection is None:
            attempt.basis = self.basis(record.action, record.request, registry, entry.index)
            attempt.conditioned = bool(record.conditions or (rule and rule.when))
            attempt.undoes = self.to_undo(record.action)
            self._standing = self.decision(registry, entry.index).fields
            self.rechecked.append(attempt)
            if request := self.approvals.requests.get(record.request or ""):
                given = self.approvals.approving(request.entry, registry, entry.index)
                attempt.approvals = [each for each in given if each.record.by != record.by]
            elif last:
                attempt.approvals = last.approvals
            self.approvals.use_up(record.action)
        self.attempts[entry.id] = self.held[fold(record.action)] = attempt

    def _close(self, entry: Entry[Outcome]) -> None:
        attempt = self.attempts[entry.record.authorisation]
        attempt.outcome = entry
        if entry.record.result == "done":  # even if it was taken for dead, or overtaken
            attempt.release = None
            self.held[fold(attempt.authorisation.record.action)] = attempt
            if undone := attempt.undoes:
                for each in self.attempts_at(undone.authorisation.record.action):
                    each.undone |= each.idempotency_key == undone.idempotency_key

    def _release(self, entry: Entry[Release]) -> None:
        action = fold(entry.record.action)
        self.released[action] = entry
        if freed := self.held.pop(action, None):
            freed.release = entry
        for attempt in self.running(action) if self.policy.rulebook > 1 else ():
            attempt.release = entry
        self.approvals.releases.append(entry)

    def overdue(self, time: int, registry: Registry) -> Record | None:
        deadline, lapse = self._deadline_due(), self._lapse_due()
        if deadline is not None and time >= deadline:
            return Deadline(**self.header(registry), manifest=self.manifest.id)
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

    def lists(self) -> Mapping[str, int]:
        if self._manifest is None:
            return {}
        opened = self._manifest.index
        places = {EVENTS: opened}
        if self.verdict.halts:
            places[HALTED] = opened
        if self.brief and not self.verdict.proceeds:
            places[BRIEFED] = opened
        if self.verdict is ConsensusVerdict.PENDING:
            times = [time for time in (self._deadline_due(), self._lapse_due()) if time is not None]
            if times:
                places[DUE] = min(times)
        if any(map(self.needs_person, self.attempts.values())):
            places[IN_DOUBT] = opened
        if any(map(self.needs_review, self.attempts.values())):
            places[SUPERSEDED] = opened
        if self.approvals.requests and self.requests():
            places[REQUESTED] = opened
        return places

    def basis(self, action: str, request: str | None, registry: Registry, size: int) -> Decision:
        """What an action would run on: the decision first acted on or approved, or the present."""
        earlier = (
            self.held.get(fold(action))
            or self.to_undo(action)
            or self.approvals.requests.get(request or "")
        )
        return (earlier and earlier.basis) or self.decision(registry, size)

    def to_undo(self, action: str) -> Attempt | None:
        """The attempt that an action with `undoes` would undo."""
        rule = self.policy.action(action)
        attempts = self.attempts_at(rule.undoes) if rule and rule.undoes else []
        return next((each for each in reversed(attempts) if each.basis), None)

    def attempts_at(self, action: str) -> list[Attempt]:
        named = ((each, each.authorisation.record.action) for each in self.attempts.values())
        return [each for each, name in named if fold(name) == fold(action)]

    def keeps(self, basis: Decision) -> bool:
        """Whether a PROCEED stands that has every field of an earlier one, equal or near."""
        now = self._standing
        return self.verdict.proceeds and all(
            name in now and near(self.scales.get(name), now[name], then)
            for name, then in basis.fields.items()
        )

    def only_lacks(self, basis: Decision) -> bool:
        """Whether the standing claim differs from it only by leaving optional fields out."""
        now = self._standing
        return (
            self.policy.form.closed
            and not now.keys() >= basis.fields.keys()
            and all(near(self.scales.get(n), now.get(n, v), v) for n, v in basis.fields.items())
        )

    def needs_recheck(self, attempt: Attempt) -> bool:
        """Whether its values have moved a little, so that only they can say if it still holds."""
        basis = attempt.basis
        if basis is None or attempt.undoes or not attempt.conditioned or not self.keeps(basis):
            return False
        return any(self._standing[name] != then for name, then in basis.fields.items())

    def is_supported(self, attempt: Attempt) -> bool:
        """Whether the standing verdict still permits what ran (invariant 15)."""
        if attempt.undoes:
            return not self.is_supported(attempt.undoes)
        if attempt.basis is None:
            relied_on = attempt.authorisation.record.receipt
            return relied_on is None or relied_on == (self.receipt and self.receipt.id)
        unmoved = not self.needs_recheck(attempt)
        return self.keeps(attempt.basis) and (unmoved or attempt in self.rechecked)

    def is_superseded(self, attempt: Attempt) -> bool:
        return not attempt.undone and not self.is_supported(attempt)

    def needs_review(self, attempt: Attempt) -> bool:
        """Whether it is superseded, and no person has looked at it since the last receipt."""
        seen = attempt.review and attempt.review.record.receipt
        return self.is_superseded(attempt) and seen != (self.receipt and self.receipt.id)

    def requests(self) -> list[OpenRequest]:
        """Those that people can still approve."""
        return [
            each
            for each in self.approvals.requests.values()
            if not self.erased and self._is_current(each)
        ]

    def resource(self, action: str) -> str | None:
        """The digest that names what a `once_per` action uses, if the event has the label."""
        rule = self.policy.action(action)
        if rule is None or rule.once_per is None:
            return None
        value = self.manifest.record.label(rule.once_per.label)
        return value and digest_of(
            "resource", list(map(fold, (action, rule.once_per.label, value)))
        )

    def voted(self, claim: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.policy.form.voted(claim)

    def known_to(self, principal: Principal, subjects: Subjects) -> bool:
        """A verifier learns of an event from its brief."""
        briefed = self.brief is not None and self._may_verify(principal.name, subjects.registry)
        return briefed or super().known_to(principal, subjects)

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        if self._manifest is None or reader.revoked:
            return []
        manifest, entries = self._manifest.record, list(self.entries.values())
        if reader.holds("auditor") and not self.is_blind_to(reader.name):
            return entries
        takes_part = (
            manifest.names(reader.name)
            or reader.holds("actor")
            or (reader.holds("resolver") and self.policy.permits("resolver", reader.name))
            or (reader.human and self.policy.names_approver(reader.name))
        )
        if not takes_part or not manifest.admits(reader.org):
            return []
        if reader.replaced_at > self._manifest.index:
            return []
        if self.is_blind_to(reader.name):
            return entries[:2] + [each for each in entries if holds(each, Erasure)]
        return entries

    def _is_current(self, request: OpenRequest) -> bool:
        undone = self.to_undo(request.entry.record.action)
        if undone is None:
            return self.keeps(request.basis)
        return undone.basis is request.basis and not self.is_supported(undone)

    def _gist(self, ruling: Entry[Resolution]) -> tuple[object, ...]:
        return self.ruled(ruling), ruling.record.seen, ruling.record.replaces

    def _may_verify(self, name: str, registry: Registry) -> bool:
        with suppress(Refused):
            parties.check_verifier(self.manifest.record, self.policy, name, registry)
            return True
        return False

    def stands(self, decision: Decision) -> bool:
        claim = self.receipt.record.claim if self.receipt else None
        return (decision.verdict, decision.claim) == (self.verdict, claim)

    def _deadline_due(self) -> int | None:
        return self.terms.deadline if self.terms and not self.deadline else None

    def _lapse_due(self) -> int | None:
        if self.brief is None or self.brief_lapsed or self.verdict is not ConsensusVerdict.PENDING:
            return None
        return self.brief.time + self.policy.verifier_timeout * 10**6

    def header(self, registry: Registry) -> dict[str, Any]:
        return {"origin": registry.origin, "by": LEDGER, "event": self.event}


def event_state(subjects: Subjects, event: str) -> EventState:
    return cast(EventState, subjects.get(EVENT + event))
