"""One event's file: what the log says of it, and what the ledger owes in return."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from cowitness.consensus import admission, content
from cowitness.consensus.attempts import Attempt
from cowitness.consensus.decision import Decision, decide, dissenters
from cowitness.consensus.entries import Entry, holds
from cowitness.consensus.files import File, Files
from cowitness.consensus.hearing import (
    REVOKED,
    SILENT,
    Exhibit,
    Hearing,
    Opinion,
    Ruling,
    Word,
    exhibits_digest,
    stance,
)
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.actions import Authorisation, Outcome, Refusal, Release
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.events import (
    EVENT,
    Brief,
    ConsensusVerdict,
    Deadline,
    Erasure,
    Escalation,
    Finding,
    Manifest,
    ManifestReceipt,
    Reconciliation,
    Resolution,
    Testimony,
    VerdictReceipt,
    VerifierTimeout,
)
from cowitness.consensus.registry import Principal, Registry
from cowitness.signing.errors import NotFound, Refused, VerificationFailed
from cowitness.signing.text import fold, quoted

# The lists that an event can appear in.
EVENTS, HALTED, DUE = "events", "halted", "due"
BRIEFED, IN_DOUBT, SUPERSEDED = "briefed", "in-doubt", "superseded"
READABLE_LISTS = (EVENTS, HALTED, IN_DOUBT, SUPERSEDED)  # the other two are the ledger's own

_NOT_FOR_A_VERDICT = {Authorisation, Outcome, Refusal, Release, Erasure, Brief, VerdictReceipt}


class Dossier(File):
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

    def ruling(self, registry: Registry, size: int) -> Entry[Resolution] | None:
        counted = (each for each in reversed(self.rulings) if not registry.discounts(each, size))
        return next(counted, None)

    def hearing(self, registry: Registry, size: int) -> Hearing:
        """What counts in a log of `size`, which must hold all of this file."""
        manifest = self.manifest.record
        witnesses = dict.fromkeys(manifest.witnesses, SILENT)
        oracles = dict.fromkeys(manifest.oracles, SILENT)
        for name, words in self.words.items():
            timely = [word for word in words if not self.is_late(word)] if self.deadline else words
            counted = [w for w in timely if not registry.discounts(self.entries[w.id], size)]
            if timely:
                side = witnesses if name in witnesses else oracles
                side[name] = stance(counted) if counted else REVOKED
        hearing = Hearing(self.manifest.id, witnesses, oracles)
        hearing.groups = self.terms.groups if self.terms else ()
        hearing.deadline_passed = self.deadline is not None
        if self.brief:
            hearing.lapsed_brief = self.briefs[self.brief.id] if self.brief_lapsed else None
            hearing.opinions = [
                Opinion(each.id, each.record.result, each.record.claim, self.briefs[brief])
                for each in self.findings
                if (brief := each.record.brief) and not registry.discounts(each, size)
            ]
        if self.rulings and (ruling := self.ruling(registry, size)):
            accepted = self.word(ruling.record.accepts)
            fields = accepted.record.fields if accepted else ruling.record.fields
            hearing.ruling = Ruling(ruling.id, fields)
        return hearing

    def word(self, statement: str | None) -> Word | None:
        entry = self.entries.get(statement or "")
        spoken = self.words.get(entry.record.by, ()) if entry else ()
        return next((word for word in spoken if word.id == statement), None)

    def holder(self, action: str) -> tuple[str | None, str | None]:
        """The ids of the authorisation that holds an action, and of its outcome."""
        last = self.held.get(fold(action))
        if last is None:
            return None, None
        return last.authorisation.id, last.outcome.id if last.outcome else None

    def needs_person(self, attempt: Attempt) -> bool:
        holds_it = self.held.get(fold(attempt.authorisation.record.action)) is attempt
        return holds_it and attempt.state != "done"

    def is_blind_to(self, name: str) -> bool:
        """Whether a witness must still speak before it may learn anything."""
        return (
            self.policy.blind and name not in self.words and name in self.manifest.record.witnesses
        )

    def awaits_finding(self, verifier: str, registry: Registry, size: int) -> bool:
        if self.brief is None or self.erased:
            return False
        answered = {(each.record.by, each.record.brief) for each in self.findings}
        needed = decide(self.hearing(registry, size), self.policy).needs_verifier
        return needed and (verifier, self.brief.id) not in answered

    def check(self, entry: Entry[Record], files: Files) -> None:
        admission.check(self, entry, files)

    def check_content(
        self, record: Record, salt: bytes, blobs: Mapping[str, bytes], files: Files
    ) -> None:
        if not isinstance(record, Testimony):
            super().check_content(record, salt, blobs, files)
        if isinstance(record, Testimony | Resolution):
            content.check_claim(record, self.policy, salt, blobs)

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        if holds(entry, Testimony):
            amended = self.word(entry.record.amends)
            word = Word.of(entry, amended.depth + 1 if amended else 0)
            self.words.setdefault(entry.record.by, []).append(word)
        elif holds(entry, VerdictReceipt):
            self.receipt = entry
        elif holds(entry, Manifest):
            self._manifest, self.salt = entry, entry.record.salt
            self.policy = registry.policy(entry.record.policy)
        elif holds(entry, ManifestReceipt):
            self.terms = entry.record
        elif holds(entry, Deadline):
            self.deadline = entry
        elif holds(entry, Brief):
            self.briefs[entry.id] = self.hearing(registry, entry.index).exhibits()
            self.brief, self.brief_lapsed = entry, False
        elif holds(entry, VerifierTimeout):
            self.brief_lapsed = True
        elif holds(entry, Finding):
            self.findings.append(entry)
        elif holds(entry, Resolution):
            self.rulings.append(entry)
        elif holds(entry, Erasure):
            self.erased = True
        else:
            self._apply_action(entry)

    def _apply_action(self, entry: Entry[Record]) -> None:
        if holds(entry, Authorisation):
            action = fold(entry.record.action)
            last = self.held.get(action)
            attempt = Attempt(entry, last.idempotency_key if last else entry.id)
            self.attempts[entry.id] = self.held[action] = attempt
        elif holds(entry, Outcome):
            attempt = self.attempts[entry.record.authorisation]
            attempt.outcome = entry
            if entry.record.result == "done":  # even if it was taken for dead, or overtaken
                attempt.release = None
                self.held[fold(attempt.authorisation.record.action)] = attempt
        elif holds(entry, Release):
            self.released[fold(entry.record.action)] = entry
            if freed := self.held.pop(fold(entry.record.action), None):
                freed.release = entry
        elif holds(entry, Refusal):
            self.refusals.add((entry.record.actor, fold(entry.record.action), entry.record.cause))

    def owed(self, entry: Entry[Record], registry: Registry) -> list[Record]:
        if holds(entry, Manifest):
            return [self._manifest_receipt(registry)]
        if not _NOT_FOR_A_VERDICT.isdisjoint(type(entry.record).__mro__):
            return []
        hearing = self.hearing(registry, entry.index + 1)
        decision = decide(hearing, self.policy)
        owed: list[Record] = []
        if not self._stands(decision):  # invariant 6
            owed.append(self._verdict_receipt(hearing, decision, registry))
        if decision.needs_verifier and not self.erased:
            exhibits = hearing.exhibits()
            if self.brief is None or self.briefs[self.brief.id] != exhibits:
                brief = Brief(
                    **self._header(registry),
                    exhibits=exhibits_digest(exhibits),
                    salt=self.manifest.record.salt,
                    supersedes=self.brief and self.brief.id,
                )
                owed.append(brief)
        return owed

    def overdue(self, time: int, registry: Registry) -> Record | None:
        deadline, lapse = self._deadline_due(), self._lapse_due()
        if deadline is not None and time >= deadline:
            return Deadline(**self._header(registry), manifest=self.manifest.id)
        if self.brief and lapse is not None and time >= lapse:
            return VerifierTimeout(**self._header(registry), brief=self.brief.id)
        return None

    def confirm(self, registry: Registry, size: int) -> None:
        if self.entries and not (
            self.terms and self._stands(decide(self.hearing(registry, size), self.policy))
        ):
            raise VerificationFailed(
                "wrong-receipt",
                f"The standing receipt of {quoted(self.event)} is not what its statements give.",
                hint="Audit the ledger with: cowitness verify",
                index=self.receipt.index if self.receipt else None,
            )

    def marks(self) -> Mapping[str, int]:
        if self._manifest is None:
            return {}
        opened = self._manifest.index
        marks = {EVENTS: opened}
        if self.verdict.halts:
            marks[HALTED] = opened
        if self.brief and not self.verdict.proceeds:
            marks[BRIEFED] = opened
        if self.verdict is ConsensusVerdict.PENDING:
            times = [time for time in (self._deadline_due(), self._lapse_due()) if time is not None]
            if times:
                marks[DUE] = min(times)
        if any(map(self.needs_person, self.held.values())):
            marks[IN_DOUBT] = opened
        if any(map(self.is_superseded, self.attempts.values())):
            marks[SUPERSEDED] = opened
        return marks

    def is_superseded(self, attempt: Attempt) -> bool:
        relied_on = attempt.authorisation.record.receipt
        return relied_on is not None and relied_on != (self.receipt and self.receipt.id)

    def known_to(self, principal: Principal, files: Files) -> bool:
        """A verifier learns of an event from its brief."""
        if self.brief:
            with suppress(Refused):
                admission.check_verifier(self, principal.name, files.registry)
                return True
        return super().known_to(principal, files)

    def shown_to(self, reader: Principal, files: Files) -> list[Entry[Record]]:
        if self._manifest is None or reader.revoked:
            return []
        manifest, entries = self._manifest.record, list(self.entries.values())
        if reader.holds("auditor") and not self.is_blind_to(reader.name):
            return entries
        takes_part = (
            reader.name in (manifest.by, *manifest.witnesses, *manifest.oracles)
            or reader.holds("actor")
            or (reader.holds("resolver") and self.policy.permits("resolver", reader.name))
        )
        if not takes_part or not manifest.admits(reader.org):
            return []
        if reader.replaced_at > self._manifest.index:
            return []
        if self.is_blind_to(reader.name):
            return entries[:2] + [each for each in entries if holds(each, Erasure)]
        return entries

    def _stands(self, decision: Decision) -> bool:
        claim = self.receipt.record.claim if self.receipt else None
        return (decision.verdict, decision.claim) == (self.verdict, claim)

    def _deadline_due(self) -> int | None:
        return self.terms.deadline if self.terms and not self.deadline else None

    def _lapse_due(self) -> int | None:
        if self.brief is None or self.brief_lapsed or self.verdict is not ConsensusVerdict.PENDING:
            return None
        return self.brief.time + self.policy.verifier_timeout * 10**6

    def _header(self, registry: Registry) -> dict[str, Any]:
        return {"origin": registry.origin, "by": LEDGER, "event": self.event}

    def _manifest_receipt(self, registry: Registry) -> ManifestReceipt:
        manifest = self.manifest
        timeout = manifest.record.timeout
        return ManifestReceipt(
            **self._header(registry),
            manifest=manifest.id,
            policy=self.policy.digest,
            groups=registry.groups(manifest.record.witnesses),
            deadline=None if timeout is None else manifest.time + timeout,
        )

    def _verdict_receipt(
        self, hearing: Hearing, decision: Decision, registry: Registry
    ) -> VerdictReceipt:
        differing = set(dissenters(hearing, self.policy, decision))
        values = self._header(registry) | {
            "verdict": decision.verdict,
            "method": decision.method,
            "reason": decision.reason,
            "claim": decision.claim,
            "composite": decision.composite,
            "dissenters": [at for at, name in enumerate(hearing.witnesses) if name in differing],
            "inputs": hearing.inputs(self.policy.digest),
            "tally": decision.tally_digest(),
            "supersedes": self.receipt and self.receipt.id,
        }
        if decision.verdict.halts and decision.method is None:
            return Escalation(**values, resolvers=self.policy.resolvers)
        return Reconciliation(**values)


def dossier_of(files: Files, event: str) -> Dossier:
    return cast(Dossier, files.get(EVENT + event))
