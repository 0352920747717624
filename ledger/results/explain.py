"""An event's story: one step for each entry, told as things stood then."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Closure,
    Outcome,
    Recheck,
    Refusal,
    Release,
    Request,
    Review,
)
from cowitness.consensus.records.base import LEDGER, Record, misfiled
from cowitness.consensus.records.content import read_document
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import (
    Brief,
    Deadline,
    Erasure,
    Failure,
    Finding,
    Manifest,
    ManifestReceipt,
    Placement,
    Reopening,
    Resolution,
    Testimony,
    VerdictReceipt,
    VerifierTimeout,
)
from cowitness.consensus.records.kinds import EventKind
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import VerdictInputs, Word
from cowitness.consensus.verdict.vote import seats
from cowitness.ledger.results import briefs
from cowitness.ledger.results.actions import conditions_of, discounted_approvers
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.status import needs_of
from cowitness.ledger.results.views import View, moment

Details = dict[str, Any]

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
    "already-closed": "a person had closed the action",
    "blind": "it had yet to give its own testimony",
}


@dataclass(frozen=True, kw_only=True)
class Step(View):
    """One entry in a plain sentence.

    A last step of the `kind` "overdue" tells of a deadline or time-out that has passed and has no
    entry yet. It alone has no `index`.

    `details` has those of these that apply and are not erased: `claim`, `evidence`, `claims` (a
    brief's, by label), `question`, `labels`, `reason`, `arguments`, `when`, `result`, and `lost`,
    which lists the claims that lost at this step, each with `by`, `index`, `claim` and `why`.
    """

    index: int | None
    time: datetime
    kind: str
    by: str
    sentence: str
    details: Details


def steps_of(loaded: LoadedEvent, contents: Contents) -> list[Step]:
    loaded.require_whole()
    decision = loaded.confirmed_decision(contents)
    explainer = _Explainer(loaded, contents)
    steps = [explainer.step(entry) for entry in loaded.state.entries.values()]
    if (due := loaded.overdue_since()) is not None:
        steps.append(_overdue(due, decision))
    return steps


def _overdue(due: int, decision: Decision) -> Step:
    what = "The deadline" if decision.inputs.deadline_passed else "The verifier's time"
    why = decision.directive().partition(": ")[2]
    return Step(
        index=None,
        time=moment(due),
        kind="overdue",
        by=LEDGER,
        sentence=f"{what} has passed, though no entry says so yet. {decision.verdict}: {why}.",
        details={},
    )


class _Explainer:
    def __init__(self, loaded: LoadedEvent, contents: Contents) -> None:
        self._loaded, self._contents = loaded, contents
        self._then = EventState(loaded.state.subject)
        self._size = 0

    def step(self, entry: Entry[Record]) -> Step:
        follows = entry.index == self._size
        self._then.add(entry, self._loaded.registry)
        self._size = entry.index + 1
        details = dict(self._document(entry))
        details.pop("spelled", None)
        return Step(
            index=entry.index,
            time=moment(entry.time),
            kind=entry.record.kind,
            by=entry.record.by,
            sentence=self._tell(entry, details, follows),
            details={name: value for name, value in details.items() if value not in (None, [])},
        )

    def _tell(self, entry: Entry[Record], details: Details, follows: bool) -> str:
        record = cast(EventKind, entry.record)
        match record:
            case Manifest():
                oracles = f" and the oracle {_listed(record.oracles)}" if record.oracles else ""
                details["labels"] = dict(record.labels) or None
                return (
                    f"{record.by} {'imported' if record.imported else 'opened'} the event under "
                    f"the policy {record.policy}, naming {_listed(record.witnesses)}{oracles}."
                )
            case Reopening():
                return self._reopening(record, details)
            case Failure():
                return f"{record.by} failed to answer, and keeps its seat."
            case ManifestReceipt():
                return self._terms(record)
            case Testimony():
                return self._testimony(record, details)
            case Brief():
                labels = self._labels(entry.id)
                details["claims"] = {labels[digest]: self._claim(digest) for digest in labels}
                return f"A verifier was asked to judge {len(labels)} claims, without their names."
            case Finding(claim=claim):
                if claim is None:
                    return f"{record.by} {_FINDINGS[record.result]}."
                details["claim"] = self._claim(claim)
                return f"{record.by} upheld claim {self._labels(record.brief)[claim]} of the brief."
            case VerdictReceipt():
                return self._verdict(record, details, follows)
            case Resolution():
                return self._resolution(record, details)
            case Authorisation():
                conditions = self._then.attempts[entry.id].conditions
                details["when"] = conditions_of(conditions, record, details)
                return self._authorisation(entry.id, record)
            case Outcome():
                action = self._then.attempts[record.authorisation].authorisation.record.action
                if record.result == "unknown":
                    return f"{record.by} reported that {action} has ended, though not how."
                ended = "finished" if record.result == "done" else "failed at"
                return f"{record.by} {ended} {action}."
            case Closure():
                return f"{record.by} closed {record.action}, which does not run again."
            case Refusal():
                cause = _CAUSES.get(record.cause, record.cause)
                return f"{record.actor} was refused {record.action}: {cause}."
            case Release():
                return f"{record.by} released {record.action}, so it may run once more."
            case Placement():
                return self._placement(record, details)
            case Request():
                rule = self._then.rule(record.action, self._loaded.registry, entry.index)
                conditions = (*rule.when, *rule.all_grants[record.grant].when)
                details["when"] = conditions_of(conditions, record, details)
                return f"{record.by} asked for approval to run {record.action}."
            case Approval():
                if record.request:
                    asked = self._index(record.request)
                    return f"{record.by} approved {record.action}, as asked at entry {asked}."
                what = "denied" if record.answer == "denied" else "withdrew their word on"
                return f"{record.by} {what} {record.action}."
            case Review():
                return f"{record.by} reviewed {record.action}, whose verdict was superseded."
            case Recheck():
                return self._recheck()
            case Deadline():
                return "The deadline passed; recollections from here on are kept but not counted."
            case VerifierTimeout():
                return "No verifier answered the brief in time."
            case Erasure():
                return f"{record.by} erased the event's content."
            case _:
                misfiled(record)

    def _reopening(self, record: Reopening, details: Details) -> str:
        then = self._then
        what = f"{record.by} reopened the event"
        if record.question:
            what += " with a new question"
            if not self._loaded.state.withheld and not self._loaded.state.erased:
                data = self._contents.blob(self._loaded.state, record.question)
                details["question"] = read_document(record, data)["question"]
        if record.version != then.rounds[-2].version.number:
            what += f", under version {record.version} of its policy"
        return f"{what}; in round {len(then.rounds)}, earlier testimony no longer counts."

    def _terms(self, record: ManifestReceipt) -> str:
        panel = self._then.manifest.record.witnesses
        parts = [f"A verdict {needs_of(self._then)}"]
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
        if not then.unplaced:
            self._note_dissent(word, details)
        return f"{who} {what}."

    def _placement(self, record: Placement, details: Details) -> str:
        then = self._then
        placed = then.entries[record.statement]
        if word := then.word(record.statement):
            self._note_dissent(word, details)
        near = [name for name, (first, _, stop) in record.places.items() if first < stop]
        far = [name for name in record.places if name not in near]
        parts = [f"near an earlier one on {_listed(near)}"] if near else []
        parts += [f"near none on {_listed(far)}"] if far else []
        return f"The ledger compared the claim of {placed.record.by}: it is {', and '.join(parts)}."

    def _note_dissent(self, word: Word, details: Details) -> None:
        """Dissent that leaves the verdict standing gets no receipt, so it is told here."""
        then = self._then
        if then.receipt and then.verdict.proceeds and word.claim != then.receipt.record.claim:
            decision = self._decision()
            if decision.claim == then.receipt.record.claim:
                details["lost"] = self._lost([word], decision)

    def _recheck(self) -> str:
        then = self._then
        return " ".join(
            f"The conditions of {each.authorisation.record.action} "
            f"{'still' if each in then.rechecked else 'no longer'} hold for the new values."
            for each in filter(then.needs_recheck, then.attempts.values())
        )

    def _resolution(self, record: Resolution, details: Details) -> str:
        what = "stated the claim" if record.fields else "ruled the event void"
        if accepted := self._then.word(record.accepts):
            what, details["claim"] = (
                f"accepted the claim of {accepted.record.by}",
                self._of(accepted),
            )
        if record.replaces:
            what += f", overruling entry {self._index(record.replaces)}"
        _, unfinished = self._then.standing_rulings(self._loaded.registry, self._size)
        if unfinished:
            what += f"; it takes {self._then.policy.rulings_needed} people to give the same ruling"
        return f"{record.by}, a person, {what}."

    def _authorisation(self, statement: str, record: Authorisation) -> str:
        now = self._loaded.state
        attempt = now.attempts[statement]
        basis = f"on its own recollection, as a {record.scope} action"
        if record.receipt:
            basis = f"on the verdict at entry {self._index(record.receipt)}"
        if now.is_superseded(attempt):
            basis += ", which has since been superseded"
        if attempt.undone:
            basis += "; it has since been undone"
        if attempt.approvals:
            basis += f"; {_listed([each.record.by for each in attempt.approvals])} had approved"
        if discounted := discounted_approvers(self._loaded, attempt):
            basis += f", but the word of {_listed(discounted)} no longer counts (key revoked)"
        if record.ref:
            basis += f"; its reference is {record.ref}"
        if record.memories:
            basis += f"; it also relied on the memories {_listed(record.memories)}"
        if attempt.state == "in-doubt":
            basis += "; no outcome is on record"
        return f"{record.by} was authorised to run {record.action} {basis}."

    def _verdict(self, record: VerdictReceipt, details: Details, follows: bool) -> str:
        decision = self._decision()
        details["claim"] = self._loaded.claim(self._contents, decision.fields)
        if decision.method:
            words = [word for spoken in self._then.words.values() for word in spoken]
            details["lost"] = self._lost(words, decision)
        notes = [decision.directive().partition(": ")[2]]
        if decision.composite:
            notes.append("field by field, and no one signed the claim whole")
        if not follows:  # only a revocation, which is the registry's entry, causes such a receipt
            notes.append("it was decided again because a key was revoked")
        if record.supersedes:
            notes.append(f"this supersedes entry {self._index(record.supersedes)}")
        return f"{record.verdict}: {'; '.join(notes)}."

    def _lost(self, words: list[Word], decision: Decision) -> list[Details]:
        winner, inputs = decision.fields, decision.inputs
        return [
            {
                "by": word.record.by,
                "index": self._index(word.id),
                "claim": self._of(word),
                "why": self._not_counted(word, inputs) or self._beaten(word, decision),
            }
            for word in words
            if word.claim and (not winner or decision.differs(word.record.fields))
        ]

    def _not_counted(self, word: Word, inputs: VerdictInputs) -> str | None:
        name = word.record.by
        held = inputs.witnesses.get(name) or inputs.oracles[name]
        if self._loaded.registry.discounts(self._then.entries[word.id], self._size):
            return "its key was revoked"
        if self._then.is_late(word):
            return "it came after the deadline"
        if held.equivocated:
            return f"{name} signed two different claims"
        return None if word in held.words else f"{name} amended it"

    def _beaten(self, word: Word, decision: Decision) -> str:
        then, inputs = self._then, decision.inputs
        was_outvoted = decision.left_open and all(map(decision.votes_on, word.record.fields))
        if inputs.ruling and not was_outvoted:
            ruling = then.entries[inputs.ruling.id]
            what = "ruled otherwise" if inputs.ruling.fields else "ruled the event void"
            return f"{ruling.record.by} {what}{self._because(ruling)}"
        if decision.method == "verifier" and not was_outvoted:
            finding = next(f for f in reversed(then.findings) if f.record.claim == decision.chosen)
            return f"{finding.record.by} upheld another claim{self._because(finding)}"
        if decision.method == "oracle":
            oracles = [name for name, held in inputs.oracles.items() if held.fields]
            return f"the oracle ({_listed(oracles)}) gave another claim"
        for seat in seats(tuple(inputs.witnesses), inputs.groups, then.policy):
            said = {held.ballot for name in seat if (held := inputs.witnesses[name]).fields}
            if word.record.by in seat and len(said) > 1 and then.policy.compare == "whole":
                return f"its group ({_listed(seat)}) differed, and so cast no vote"
        counts = []
        for tally in decision.tallies:
            own = word.record.fields.get(tally.field) if tally.field else word.claim
            if own and tally.winner and (scale := inputs.scales.get(tally.field or "")):
                if not scale.near(own, tally.winner):
                    within = then.policy.form.tolerant[tally.field or ""].within
                    counts.append(
                        f"on {tally.field}, where it is not within {within} of the result"
                    )
            elif own and tally.winner and own != tally.winner:
                on = f" on {tally.field}" if tally.field else ""
                counts.append(f"{tally.votes[tally.winner]} to {tally.votes.get(own, 0)}{on}")
        return f"{'outweighed' if decision.method == 'weighted' else 'outvoted'} {_listed(counts)}"

    def _decision(self) -> Decision:
        return self._then.decision(self._loaded.registry, self._size)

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
        return self._contents.document(self._loaded.state, entry)

    def _index(self, statement: str) -> int:
        return self._then.entries[statement].index


def _listed(names: Sequence[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
