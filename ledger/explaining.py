"""From an event's file to its story: one step for each entry, told as things stood then."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cowitness.consensus.decision import Decision, decide, differs
from cowitness.consensus.dossier import Dossier
from cowitness.consensus.entries import Entry, holds
from cowitness.consensus.hearing import Hearing, Word
from cowitness.consensus.records.actions import Authorisation, Outcome, Refusal, Release
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import (
    Brief,
    Finding,
    Manifest,
    ManifestReceipt,
    Resolution,
    Testimony,
    VerdictReceipt,
)
from cowitness.consensus.vote import seats
from cowitness.ledger import briefs, describing
from cowitness.ledger.client import Case
from cowitness.ledger.contents import Contents
from cowitness.ledger.views import View, moment

Details = dict[str, Any]

_ALWAYS = {
    "deadline": "The deadline passed; recollections from here on are kept but not counted.",
    "verifier-timeout": "No verifier answered the brief in time.",
}
_FINDINGS = {
    "equal": "found the evidence equal",
    "neither": "found that none of the claims holds",
    "unable": "was unable to judge",
}
_CAUSES = {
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
    "blind": "it had yet to give its own testimony",
}


@dataclass(frozen=True, kw_only=True)
class Step(View):
    """One entry in a plain sentence.

    `details` has those of these that apply and are not erased: `claim`, `evidence`, `claims` (a
    brief's, by label), `reason`, `arguments`, `result`, and `lost`, which lists the claims that
    lost at this step, each with `by`, `index`, `claim` and `why`.
    """

    index: int
    time: datetime
    kind: str
    by: str
    sentence: str
    details: Details


def explain(case: Case, contents: Contents) -> list[Step]:
    describing.require_whole(case)
    teller = _Teller(case, contents)
    return [teller.step(entry) for entry in case.dossier.entries.values()]


class _Teller:
    def __init__(self, case: Case, contents: Contents) -> None:
        self._case, self._contents = case, contents
        self._then = Dossier(case.dossier.subject)
        self._size = 0

    def step(self, entry: Entry[Record]) -> Step:
        follows = entry.index == self._size
        self._then.add(entry, self._case.registry)
        self._size = entry.index + 1
        details = dict(self._document(entry))
        details.pop("spelled", None)
        return Step(
            index=entry.index,
            time=moment(entry.time),
            kind=entry.record.kind,
            by=entry.record.by,
            sentence=self._verdict(entry.record, details, follows)
            if holds(entry, VerdictReceipt)
            else self._tell(entry, details),
            details={name: value for name, value in details.items() if value not in (None, [])},
        )

    def _tell(self, entry: Entry[Record], details: Details) -> str:
        record = entry.record
        match record:
            case Manifest():
                oracles = f" and the oracle {_listed(record.oracles)}" if record.oracles else ""
                return (
                    f"{record.by} {'imported' if record.imported else 'opened'} the event under "
                    f"the policy {record.policy}, naming {_listed(record.witnesses)}{oracles}."
                )
            case ManifestReceipt():
                return self._terms(record)
            case Testimony():
                return self._testimony(record, details)
            case Brief():
                labels = self._labels(entry.id)
                details["claims"] = {labels[digest]: self._claim(digest) for digest in labels}
                return f"A verifier was asked to judge {len(labels)} claims, without their names."
            case Finding(claim=str(claim)):
                details["claim"] = self._claim(claim)
                return f"{record.by} upheld claim {self._labels(record.brief)[claim]} of the brief."
            case Finding():
                return f"{record.by} {_FINDINGS[record.result]}."
            case Resolution():
                return self._resolution(record, details)
            case Authorisation():
                return self._authorisation(entry.id, record)
            case Outcome():
                action = self._then.attempts[record.authorisation].authorisation.record.action
                ended = "finished" if record.result == "done" else "failed at"
                return f"{record.by} {ended} {action}."
            case Refusal():
                cause = _CAUSES.get(record.cause, record.cause)
                return f"{record.actor} was refused {record.action}: {cause}."
            case Release():
                return f"{record.by} released {record.action}, so it may run once more."
        return _ALWAYS.get(record.kind) or f"{record.by} erased the event's content."

    def _terms(self, record: ManifestReceipt) -> str:
        panel = self._then.manifest.record.witnesses
        parts = [f"A verdict {describing.needs(self._then)}"]
        if record.deadline:
            parts.append(f"the deadline is {moment(record.deadline):%Y-%m-%d %H:%M:%S} UTC")
        for group in record.groups if self._then.policy.groups_count_once else ():
            parts.append(f"{_listed([panel[at] for at in group])} share one vote")
        return "; ".join(parts) + "."

    def _testimony(self, record: Testimony, details: Details) -> str:
        then = self._then
        word = then.words[record.by][-1]
        who = f"The oracle {record.by}" if record.kind == "attestation" else record.by
        what = "gave a claim" if record.fields else "abstained"
        if record.amends:
            what += f", amending entry {self._index(record.amends)}"
        elif any(other.claim != word.claim for other in then.words[record.by] if not other.depth):
            what += " against its own earlier word, and counts for neither"
        if then.is_late(word):
            what += ", too late to count"
        if record.imported:
            what += " (imported)"
        # Dissent that leaves the verdict standing gets no receipt, so it is told here.
        if then.receipt and then.verdict.proceeds and word.claim != then.receipt.record.claim:
            hearing, decision = self._weigh()
            if decision.claim == then.receipt.record.claim:
                details["lost"] = self._lost([word], hearing, decision)
        return f"{who} {what}."

    def _resolution(self, record: Resolution, details: Details) -> str:
        what = "stated the claim" if record.fields else "ruled the event void"
        if accepted := self._then.word(record.accepts):
            what, details["claim"] = (
                f"accepted the claim of {accepted.record.by}",
                self._of(accepted),
            )
        if record.replaces:
            what += f", overruling entry {self._index(record.replaces)}"
        return f"{record.by}, a person, {what}."

    def _authorisation(self, statement: str, record: Authorisation) -> str:
        now = self._case.dossier
        attempt = now.attempts[statement]
        basis = f"on its own recollection, as a {record.scope} action"
        if record.receipt:
            basis = f"on the verdict at entry {self._index(record.receipt)}"
        if now.is_superseded(attempt):
            basis += ", which has since been superseded"
        if record.memories:
            basis += f"; it also relied on the memories {_listed(record.memories)}"
        if attempt.state == "in-doubt":
            basis += "; no outcome is on record"
        return f"{record.by} was authorised to run {record.action} {basis}."

    def _verdict(self, record: VerdictReceipt, details: Details, follows: bool) -> str:
        hearing, decision = self._weigh()
        details["claim"] = describing.claim_of(self._case, self._contents, decision.fields)
        if decision.method:
            words = [word for spoken in self._then.words.values() for word in spoken]
            details["lost"] = self._lost(words, hearing, decision)
        notes = [decision.directive().partition(": ")[2]]
        if decision.composite:
            notes.append("field by field, and no one signed the claim whole")
        if not follows:  # only a revocation, which is filed elsewhere, causes such a receipt
            notes.append("it was decided again because a key was revoked")
        if record.supersedes:
            notes.append(f"this supersedes entry {self._index(record.supersedes)}")
        return f"{record.verdict}: {'; '.join(notes)}."

    def _lost(self, words: list[Word], hearing: Hearing, decision: Decision) -> list[Details]:
        winner, policy = decision.fields, self._then.policy
        return [
            {
                "by": word.record.by,
                "index": self._index(word.id),
                "claim": self._of(word),
                "why": self._not_counted(word, hearing) or self._beaten(word, hearing, decision),
            }
            for word in words
            if word.claim and (not winner or differs(policy, word.record.fields, winner))
        ]

    def _not_counted(self, word: Word, hearing: Hearing) -> str | None:
        name = word.record.by
        held = hearing.witnesses.get(name) or hearing.oracles[name]
        if self._case.registry.discounts(self._then.entries[word.id], self._size):
            return "its key was revoked"
        if self._then.is_late(word):
            return "it came after the deadline"
        if held.equivocated:
            return f"{name} signed two different claims"
        return None if word in held.words else f"{name} amended it"

    def _beaten(self, word: Word, hearing: Hearing, decision: Decision) -> str:
        then = self._then
        if hearing.ruling:
            ruling = then.entries[hearing.ruling.id]
            what = "ruled otherwise" if hearing.ruling.fields else "ruled the event void"
            return f"{ruling.record.by} {what}{self._because(ruling)}"
        if decision.method == "verifier":
            finding = next(f for f in reversed(then.findings) if f.record.claim == decision.claim)
            return f"{finding.record.by} upheld another claim{self._because(finding)}"
        if decision.method == "oracle":
            oracles = [name for name, held in hearing.oracles.items() if held.fields]
            return f"the oracle ({_listed(oracles)}) gave another claim"
        for seat in seats(tuple(hearing.witnesses), hearing.groups, then.policy):
            said = {held.ballot for name in seat if (held := hearing.witnesses[name]).fields}
            if word.record.by in seat and len(said) > 1 and then.policy.compare == "whole":
                return f"its group ({_listed(seat)}) differed, and so cast no vote"
        counts = []
        for tally in decision.tallies:
            own = word.record.fields.get(tally.field) if tally.field else word.claim
            if own and tally.winner and own != tally.winner:
                on = f" on {tally.field}" if tally.field else ""
                counts.append(f"{tally.votes[tally.winner]} to {tally.votes.get(own, 0)}{on}")
        return f"{'outweighed' if decision.method == 'weighted' else 'outvoted'} {_listed(counts)}"

    def _weigh(self) -> tuple[Hearing, Decision]:
        hearing = self._then.hearing(self._case.registry, self._size)
        return hearing, decide(hearing, self._then.policy)

    def _labels(self, brief: str) -> dict[str, str]:
        return briefs.labels(self._then.briefs[brief])

    def _claim(self, digest: str) -> Details | None:
        words = (word for spoken in self._then.words.values() for word in spoken)
        return self._of(next(word for word in words if word.claim == digest))

    def _of(self, word: Word) -> Details | None:
        return self._document(self._then.entries[word.id]).get("claim")

    def _because(self, entry: Entry[Record]) -> str:
        reason = self._document(entry).get("reason")
        return f": {reason}" if reason else ""

    def _document(self, entry: Entry[Record]) -> Details:
        return self._contents.document(self._case.dossier, entry)

    def _index(self, statement: str) -> int:
        return self._then.entries[statement].index


def _listed(names: Sequence[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
