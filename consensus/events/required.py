"""The records that the ledger must write after an entry that bears on a verdict."""

from cowitness.consensus.events.patterns import pattern_of
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import (
    BriefRecord,
    Escalation,
    Placement,
    Reconciliation,
    VerdictReceipt,
)
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import exhibits_digest
from cowitness.consensus.verdict.state import VerdictState

_MOST_PATTERNS = 16_384


def receipts_due(state: VerdictState, registry: Registry, cause: Entry[Record]) -> list[Record]:
    """A receipt if the verdict has changed, and a brief if a verifier is needed.

    New values are placed first. The placement comes blank, since only the content can fill it in.
    """
    if state.unplaced:
        return [Placement(**state.header(registry), statement=cause.id)]
    pattern = pattern_of(state, registry, cause.index + 1)
    if pattern in registry.quiet_patterns:
        return []
    decision = state.decision(registry, cause.index + 1)
    due: list[Record] = []
    if not state.stands(decision):  # invariant 6
        due.append(_verdict_receipt(state, decision, registry))
    if decision.needs_verifier and not state.erased:
        exhibits = decision.inputs.exhibits()
        if state.brief is None or state.briefs[state.brief.id] != exhibits:
            due.append(_brief(state, exhibits_digest(exhibits), registry))
    elif pattern and not due and len(registry.quiet_patterns) < _MOST_PATTERNS:
        registry.quiet_patterns.add(pattern)
    return due


def _brief(state: VerdictState, exhibits: str, registry: Registry) -> BriefRecord:
    number = state.round.version.number
    return BriefRecord(
        **state.header(registry),
        exhibits=exhibits,
        salt=state.manifest.record.salt,
        supersedes=state.brief and state.brief.id,
        policy=state.policy.name if state.round.rules.briefs_name_policy else None,
        version=number if number > 1 else 0,
        reopening=state.round.start.id if len(state.rounds) > 1 else None,
        question=state.manifest.record.content,
    )


def _verdict_receipt(state: VerdictState, decision: Decision, registry: Registry) -> VerdictReceipt:
    inputs, differing = decision.inputs, set(decision.dissenters())
    values = state.header(registry) | {
        "verdict": decision.verdict,
        "method": decision.method,
        "reason": decision.reason,
        "claim": decision.claim,
        "composite": decision.composite,
        "dissenters": [at for at, name in enumerate(inputs.witnesses) if name in differing],
        "inputs": inputs.digest(state.policy.digest),
        "tally": decision.tally_digest(),
        "supersedes": state.receipt and state.receipt.id,
    }
    if decision.verdict.halts and decision.method is None:
        listed = state.policy.resolvers
        return Escalation(**values, resolvers=listed and names_in(listed), teams=teams_in(listed))
    return Reconciliation(**values)
