"""From an event's file to its status."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from cowitness.consensus.decision import Decision, decide, differs, dissenters
from cowitness.consensus.dossier import Dossier
from cowitness.consensus.hearing import REVOKED, Hearing, Stance, Word
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import Manifest
from cowitness.consensus.vote import Blank, needed, seats
from cowitness.ledger import views
from cowitness.ledger.client import Case
from cowitness.ledger.contents import Contents
from cowitness.ledger.views import moment
from cowitness.signing.errors import Refused
from cowitness.signing.text import quoted

Groups = Sequence[Sequence[int]]


def status(case: Case, contents: Contents) -> views.Status:
    dossier, manifest = case.dossier, case.dossier.manifest
    require_whole(case)
    hearing = case.hearing()
    decision = decide(hearing, dossier.policy)
    differing = set(dissenters(hearing, dossier.policy, decision))
    witnesses, oracles = (
        [_speaker(case, contents, decision, name, held, name in differing) for name, held in side]
        for side in (hearing.witnesses.items(), hearing.oracles.items())
    )
    deadline = dossier.terms and dossier.terms.deadline
    return views.Status(
        event=dossier.event,
        verdict=decision.verdict,
        method=decision.method,
        claim=claim_of(case, contents, decision.fields),
        dissenters=[each.name for each in witnesses if each.dissents],
        silent=[each.name for each in witnesses if each.state == "silent"],
        directive=decision.directive(),
        reason=decision.reason,
        policy=dossier.policy.name,
        needs=needs(dossier),
        claim_digest=decision.claim,
        composite=decision.composite,
        differing_fields=_differing_fields(dossier, hearing),
        imported=manifest.record.imported
        or any(word.record.imported for spoken in dossier.words.values() for word in spoken),
        erased=dossier.erased,
        closed=dossier.erased or decision.reason == "void",
        opened=moment(manifest.time),
        opened_by=manifest.record.by,
        index=manifest.index,
        deadline=moment(deadline) if isinstance(deadline, int) else None,
        deadline_passed=hearing.deadline_passed,
        witnesses=witnesses,
        oracles=oracles,
        tally=[
            views.Count(
                field=tally.field,
                votes=sorted(tally.votes.values(), reverse=True),
                silent=tally.silent,
                spoiled=tally.spoiled,
                decided=tally.winner is not None,
            )
            for tally in decision.tallies
        ],
        findings=[
            views.FindingInfo(
                index=each.index,
                by=each.record.by,
                result=each.record.result,
                claim_digest=each.record.claim,
                reason=contents.document(dossier, each).get("reason"),
            )
            for each in dossier.findings
        ],
        ruling=_ruling(case, contents),
        receipt=_receipt(dossier),
        actions=actions(dossier, contents),
        seen=hearing.testimony(),
    )


def require_whole(case: Case) -> None:
    if case.dossier.partial:
        raise Refused(
            "blind",
            f"Testimony on {quoted(case.dossier.event)} is blind until you have given your own.",
            hint="Attest or abstain first.",
        )


def claim_of(case: Case, contents: Contents, fields: Mapping[str, str]) -> dict[str, Any] | None:
    """The values behind field digests, each from a statement that signed it (invariant 4)."""
    dossier = case.dossier
    if not fields or dossier.erased:
        return None
    claim: dict[str, Any] = {}
    for entry in dossier.entries.values():
        signed = getattr(entry.record, "fields", {})
        if names := [n for n in signed if n not in claim and fields.get(n) == signed[n]]:
            values = contents.document(dossier, entry)["claim"]
            claim.update((name, values[name]) for name in names)
    return {name: claim[name] for name in fields}


def terms(dossier: Dossier) -> views.Terms:
    entry, groups = dossier.manifest, dossier.terms.groups if dossier.terms else ()
    return terms_of(entry.record, dossier.policy, groups, entry.index, moment(entry.time))


def terms_of(
    manifest: Manifest, policy: ConsensusPolicy, groups: Groups, index: int, opened: datetime
) -> views.Terms:
    return views.Terms(
        event=manifest.event,
        policy=policy.name,
        witnesses=list(manifest.witnesses),
        oracles=list(manifest.oracles),
        needs=_needs(manifest, policy, groups),
        deadline=opened + timedelta(microseconds=manifest.timeout) if manifest.timeout else None,
        index=index,
    )


def needs(dossier: Dossier) -> str:
    return terms(dossier).needs


def _needs(manifest: Manifest, policy: ConsensusPolicy, groups: Groups) -> str:
    if policy.require_oracle:
        return "needs the oracle"
    if len(manifest.witnesses) == 1:
        return "needs its one witness"
    total = len(seats(manifest.witnesses, groups, policy))
    each = " on each field" if policy.compare == "fields" else ""
    if policy.margin is not None:
        return f"needs a lead of {policy.margin} in weight{each}"
    votes = " votes, a group counting once" if total < len(manifest.witnesses) else ""
    least = max(needed(policy, total), policy.min_witnesses)
    return f"needs {least} of {total}{votes}{each}" + ", so no vote can decide it" * (least > total)


def actions(dossier: Dossier, contents: Contents) -> list[views.Action]:
    found = []
    for attempt in dossier.attempts.values():
        entry, outcome = attempt.authorisation, attempt.outcome
        record = entry.record
        found.append(
            views.Action(
                event=dossier.event,
                action=record.action,
                by=record.by,
                state=attempt.state,
                needs_person=dossier.needs_person(attempt),
                index=entry.index,
                time=moment(entry.time),
                authorisation=entry.id,
                receipt=dossier.entries[record.receipt].index if record.receipt else None,
                superseded=dossier.is_superseded(attempt),
                scope=record.scope,
                idempotent=record.idempotent,
                memories=list(record.memories),
                arguments=contents.document(dossier, entry).get("arguments"),
                result=contents.document(dossier, outcome).get("result") if outcome else None,
            )
        )
    return found


def _speaker(
    case: Case, contents: Contents, decision: Decision, name: str, held: Stance, dissents: bool
) -> views.Speaker:
    dossier = case.dossier
    words = dossier.words.get(name, [])
    statements = [_said(case, contents, word, held) for word in words]
    shown = next((said for said in statements if said.standing == "counted"), None)
    state: views.SpeakerState = "claimed"
    if held.equivocated:
        state = "equivocated"
    elif held is REVOKED:
        state = "revoked"
    elif held.ballot is Blank.ABSTAINED:
        state = "abstained"
    elif held.ballot is Blank.SILENT:
        state, shown = ("late", statements[-1]) if statements else ("silent", None)
    if decision.fields:  # invariant 5: dissent shows, however late it came
        late = [word.record.fields for word in words if word.claim and dossier.is_late(word)]
        dissents = dissents or any(differs(dossier.policy, each, decision.fields) for each in late)
    panel = dossier.manifest.record.witnesses
    groups = (
        [[panel[at] for at in group] for group in dossier.terms.groups] if dossier.terms else []
    )
    return views.Speaker(
        name=name,
        state=state,
        claim=shown.claim if shown else None,
        dissents=dissents,
        group=next((group for group in groups if name in group), []),
        statements=statements,
    )


def _said(case: Case, contents: Contents, word: Word, held: Stance) -> views.Said:
    entry = case.dossier.entries[word.id]
    document = contents.document(case.dossier, entry)
    standing: views.Standing = "counted" if word in held.words else "amended"
    if case.registry.discounts(entry, case.size):
        standing = "discounted"
    elif case.dossier.is_late(word):
        standing = "late"
    elif held.equivocated:
        standing = "equivocation"
    return views.Said(
        index=entry.index,
        statement=entry.id,
        standing=standing,
        claim=document.get("claim") or None,
        claim_digest=word.claim,
        spelled=document.get("spelled", {}),
        evidence=document.get("evidence", []),
        imported=word.record.imported,
    )


def _differing_fields(dossier: Dossier, hearing: Hearing) -> list[str]:
    stances = (*hearing.witnesses.values(), *hearing.oracles.values())
    words = [word for held in stances for word in held.words]
    words += [word for spoken in dossier.words.values() for word in spoken if dossier.is_late(word)]
    claims = [word.record.fields for word in words if word.claim]
    ignored = {None} if dossier.policy.compare == "fields" else set()
    names = {name for fields in claims for name in fields}
    return sorted(n for n in names if len({fields.get(n) for fields in claims} - ignored) > 1)


def _ruling(case: Case, contents: Contents) -> views.RulingInfo | None:
    ruling = case.dossier.ruling(case.registry, case.size)
    if ruling is None:
        return None
    accepted = case.dossier.word(ruling.record.accepts)
    return views.RulingInfo(
        index=ruling.index,
        by=ruling.record.by,
        accepts=accepted.record.by if accepted else None,
        void=not accepted and not ruling.record.fields,
        reason=contents.document(case.dossier, ruling).get("reason"),
    )


def _receipt(dossier: Dossier) -> views.VerdictReceiptInfo | None:
    if dossier.receipt is None:
        return None
    entry, record = dossier.receipt, dossier.receipt.record
    earlier = dossier.entries.get(record.supersedes or "")
    panel = dossier.manifest.record.witnesses
    return views.VerdictReceiptInfo(
        index=entry.index,
        time=moment(entry.time),
        statement=entry.id,
        kind=record.kind,
        verdict=record.verdict,
        method=record.method,
        dissenters=[name for place, name in enumerate(panel) if place in record.dissenters],
        supersedes=earlier.index if earlier else None,
    )
