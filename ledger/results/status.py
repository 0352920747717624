"""Describes an event's state as the `Status` that callers get."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from cowitness.consensus.events.state import EventState
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import Manifest, Resolution
from cowitness.consensus.verdict.inputs import REVOKED, Blank, Stance, VerdictInputs, Word
from cowitness.consensus.verdict.scale import agreed
from cowitness.consensus.verdict.values import Withheld
from cowitness.consensus.verdict.vote import needs_in_words
from cowitness.ledger.results import views
from cowitness.ledger.results.actions import actions_in, listed_actions, requests_of, ungated_calls
from cowitness.ledger.results.contents import Abridged, Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import moment


def status_of(loaded: LoadedEvent, contents: Contents) -> views.Status:
    state, manifest = loaded.state, loaded.state.manifest
    loaded.require_whole()
    decision = loaded.confirmed_decision(contents)
    inputs, specs = decision.inputs, state.policy.form.tolerant
    standing, unfinished = state.standing_rulings(loaded.registry, loaded.size)
    seen = inputs.testimony()
    differing = state.dissenters(decision)
    witnesses, oracles = (
        [_speaker(loaded, contents, name, held, name in differing) for name, held in side]
        for side in (inputs.witnesses.items(), inputs.oracles.items())
    )
    deadline = state.terms and state.terms.deadline
    question, arguments = contents.asked(state)
    return views.Status(
        event=state.event,
        verdict=decision.verdict,
        method=decision.method,
        claim=_claim(loaded, contents, decision.fields),
        dissenters=[each.name for each in witnesses if each.dissents],
        silent=[each.name for each in witnesses if each.state == "silent"],
        directive=decision.directive(),
        reason=decision.reason,
        policy=state.policy.name,
        needs=state.needs(),
        claim_digest=decision.claim,
        composite=decision.composite,
        differing_fields=_differing_fields(state, inputs),
        imported=manifest.record.imported or any(w.record.imported for w in state.all_words()),
        erased=state.erased,
        closed=state.erased or decision.reason == "void",
        opened=moment(manifest.time),
        opened_by=manifest.record.by,
        index=manifest.index,
        deadline=moment(deadline) if isinstance(deadline, int) else None,
        deadline_passed=inputs.deadline_passed,
        witnesses=witnesses,
        oracles=oracles,
        tally=[
            views.Count(
                field=tally.field,
                votes=sorted(tally.votes.values(), reverse=True),
                silent=tally.silent,
                spoiled=tally.spoiled,
                decided=tally.winner is not None,
                required=tally.required,
                camps=tally.camps(),
                within=specs[tally.field].within if tally.field in specs else None,
            )
            for tally in decision.tallies
        ],
        findings=[
            views.FindingInfo(
                index=each.index,
                by=each.record.by,
                result=each.record.result,
                claim_digest=each.record.claim,
                reason=contents.document(state, each).get("reason"),
            )
            for each in state.findings
        ],
        ruling=_ruling(loaded, contents, standing, None) if standing else None,
        receipt=_receipt(state),
        actions=actions_in(loaded, contents),
        seen=loaded.seen(),
        question=question,
        arguments=arguments,
        labels=dict(manifest.record.labels),
        undecided=[
            tally.field
            for tally in decision.tallies
            if tally.field and tally.required and not (tally.winner or decision.method)
        ],
        rulings_needed=state.policy.rulings_needed or 1,
        unfinished_rulings=[_ruling(loaded, contents, [each], seen) for each in unfinished],
        listed_actions=listed_actions(loaded, contents),
        requests=requests_of(loaded, contents),
        abridged=isinstance(contents, Abridged),
        withheld=state.withheld,
        round=len(state.rounds),
        policy_version=state.round.version.number,
        failed=state.failed(),
        held_up=loaded.held_up(decision),
        not_gated=ungated_calls(loaded, contents),
    )


def terms_of(state: EventState, contents: Contents, speaker: str | None = None) -> views.Terms:
    """As they are put to the `speaker`, if one is named. Of the content, it needs the question."""
    entry, began = state.manifest, moment(state.round.start.time)
    terms = manifest_terms(entry.record, state.policy, entry.index, began, *contents.asked(state))
    if state.policy.form.voters and speaker in entry.record.witnesses:
        terms = replace(terms, form=state.policy.form.for_witness(speaker).schema())
    return replace(terms, needs=state.needs(), round=len(state.rounds))


def manifest_terms(
    manifest: Manifest,
    policy: ConsensusPolicy,
    index: int,
    opened: datetime,
    question: str | None,
    arguments: dict[str, Any],
) -> views.Terms:
    """For a policy that counts neither groups nor organisations, which the ledger fixes."""
    return views.Terms(
        event=manifest.event,
        policy=policy.name,
        witnesses=list(manifest.witnesses),
        oracles=list(manifest.oracles),
        needs=needs_in_words(manifest, policy),
        deadline=opened + timedelta(microseconds=manifest.timeout) if manifest.timeout else None,
        index=index,
        question=question,
        arguments=arguments,
        labels=dict(manifest.labels),
        form=policy.claim_schema() if policy.fields else None,
    )


def _claim(
    loaded: LoadedEvent, contents: Contents, fields: Mapping[str, str]
) -> dict[str, Any] | None:
    try:
        return loaded.claim(contents, fields)
    except Withheld:  # it is too long for an abridged status
        return None


def _speaker(
    loaded: LoadedEvent, contents: Contents, name: str, held: Stance, dissents: bool
) -> views.Speaker:
    state = loaded.state
    words = state.words.get(name, [])
    statements = [_said(loaded, contents, word, held) for word in words]
    shown = next((said for said in statements if said.standing == "counted"), None)
    word_state: views.SpeakerState = "claimed"
    if held.equivocated:
        word_state = "equivocated"
    elif held is REVOKED:
        word_state = "revoked"
    elif held.ballot is Blank.ABSTAINED:
        word_state = "abstained"
    elif not held.words:
        word_state, shown = ("late", statements[-1]) if statements else ("silent", None)
    failure = None
    if name in state.failures and not words:
        word_state = "failed"
        failure = contents.document(state, state.failures[name][-1]).get("reason")
    panel = state.manifest.record.witnesses
    groups = [[panel[at] for at in group] for group in state.terms.groups] if state.terms else []
    return views.Speaker(
        name=name,
        state=word_state,
        claim=shown.claim if shown else None,
        dissents=dissents,
        group=next((group for group in groups if name in group), []),
        statements=statements,
        failure=failure,
    )


def _said(loaded: LoadedEvent, contents: Contents, word: Word, held: Stance) -> views.Said:
    entry = loaded.state.entries[word.id]
    document = contents.document(loaded.state, entry)
    standing: views.Standing = "counted" if word in held.words else "amended"
    if loaded.registry.discounts(entry, loaded.size):
        standing = "discounted"
    elif loaded.state.is_late(word):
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


def _differing_fields(state: EventState, inputs: VerdictInputs) -> list[str]:
    stances = (*inputs.witnesses.values(), *inputs.oracles.values())
    words = [word for held in stances for word in held.words]
    words += [word for word in state.all_words() if state.is_late(word)]
    claims = [word.record.fields for word in words if word.claim]
    said: dict[str, set[str]] = {}
    for fields in claims:
        for name, digest in fields.items():
            said.setdefault(name, set()).add(digest)
    differing = {name for name in said if not agreed(state.scales.get(name), said[name])}
    if state.policy.compare == "whole":
        stated = Counter(name for fields in claims for name in fields)
        differing.update(name for name in said if stated[name] < len(claims))
    return sorted(differing)


def _ruling(
    loaded: LoadedEvent, contents: Contents, same: Sequence[Entry[Resolution]], seen: str | None
) -> views.RulingInfo:
    state, ruling = loaded.state, same[-1]
    accepted = state.word(ruling.record.accepts)
    return views.RulingInfo(
        index=ruling.index,
        by=ruling.record.by,
        accepts=accepted.record.by if accepted else None,
        void=not state.ruled(ruling),
        reason=contents.document(state, ruling).get("reason"),
        people=[each.record.by for each in same],
        claim=_claim(loaded, contents, state.ruled(ruling)),
        current=seen in (None, ruling.record.seen),
    )


def _receipt(state: EventState) -> views.VerdictReceiptInfo | None:
    if state.receipt is None:
        return None
    entry, record = state.receipt, state.receipt.record
    earlier = state.entries.get(record.supersedes or "")
    panel = state.round_at(entry.index).start.record.witnesses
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
