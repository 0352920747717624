"""The records that the ledger must write straight after an entry about an event."""

from typing import cast

from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events import situations
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Closure,
    Hold,
    Outcome,
    Recheck,
    Refusal,
    Release,
    Request,
    Review,
)
from cowitness.consensus.records.admin import Revocation
from cowitness.consensus.records.base import LEDGER, Record, misfiled
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import (
    Brief,
    Deadline,
    Erasure,
    Escalation,
    Failure,
    Finding,
    Manifest,
    ManifestReceipt,
    Placement,
    Reconciliation,
    Reopening,
    Resolution,
    Testimony,
    VerdictReceipt,
    VerifierTimeout,
)
from cowitness.consensus.records.kinds import EventKind
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import exhibits_digest


def required_records(state: EventState, entry: Entry[Record], registry: Registry) -> list[Record]:
    """A placement and a recheck come blank, since only the event's content can fill them in."""
    record = cast("EventKind | Revocation", entry.record)
    match record:
        case Testimony() | Resolution() if state.unplaced:
            return [Placement(**state.header(registry), statement=entry.id)]
        case Manifest() | Reopening():
            return [_manifest_receipt(state, registry)]
        case Testimony() | ManifestReceipt() | Placement() | Finding() | Resolution():
            return _receipts(state, registry, entry.index + 1)
        case Failure() | Deadline() | VerifierTimeout() | Revocation():
            return _receipts(state, registry, entry.index + 1)
        case VerdictReceipt():
            if not state.erased and any(map(state.needs_recheck, state.attempts.values())):
                return [Recheck(**state.header(registry), receipt=entry.id)]
            return []
        case Authorisation():
            return _holds(state.attempts[entry.id], "open", entry, registry)
        case Outcome():
            attempt = state.attempts[record.authorisation]
            closes = attempt.release is None and not _is_still_tried(state, attempt)
            return _holds(attempt, "closed", entry, registry) if closes else []
        case Closure():
            return _holds(state.attempts[record.authorisation], "closed", entry, registry)
        case Release():
            freed = {e.idempotency_key: e for e in state.attempts.values() if _frees(entry, e)}
            return [h for e in freed.values() for h in _holds(e, "released", entry, registry)]
        case Brief() | Erasure() | Refusal() | Request() | Approval() | Recheck() | Review():
            return []
        case _:
            misfiled(record)


def _holds(
    attempt: Attempt, becomes: str, cause: Entry[Record], registry: Registry
) -> list[Record]:
    if attempt.resource is None:
        return []
    values = {"resource": attempt.resource, "key": attempt.idempotency_key, "state": becomes}
    names_person = becomes == "released" and attempt.rules.actors_are_independent
    person = cause.record.by if names_person else None
    return [Hold(origin=registry.origin, by=LEDGER, cause=cause.id, released_by=person, **values)]


def _frees(release: Entry[Record], attempt: Attempt) -> bool:
    return attempt.release is not None and attempt.release.id == release.id


def _is_still_tried(state: EventState, attempt: Attempt) -> bool:
    """Whether it failed while another try with its key may be running."""
    running = state.running(attempt.authorisation.record.action)
    return any(each.idempotency_key == attempt.idempotency_key for each in running)


def _receipts(state: EventState, registry: Registry, size: int) -> list[Record]:
    situation = situations.of(state, registry, size)
    if situation and situations.is_known_to_stand(situation):
        return []
    decision = state.decision(registry, size)
    required: list[Record] = []
    if not state.stands(decision):  # invariant 6
        required.append(_verdict_receipt(state, decision, registry))
    if decision.needs_verifier and not state.erased:
        exhibits = decision.inputs.exhibits()
        if state.brief is None or state.briefs[state.brief.id] != exhibits:
            number = state.round.version.number
            brief = Brief(
                **state.header(registry),
                exhibits=exhibits_digest(exhibits),
                salt=state.manifest.record.salt,
                supersedes=state.brief and state.brief.id,
                policy=state.policy.name if state.round.rules.briefs_name_policy else None,
                version=number if number > 1 else 0,
                reopening=state.round.start.id if len(state.rounds) > 1 else None,
                question=state.manifest.record.content,
            )
            required.append(brief)
    elif situation and not required:
        situations.stands(situation)
    return required


def _manifest_receipt(state: EventState, registry: Registry) -> ManifestReceipt:
    start = state.round.start
    timeout, witnesses = start.record.timeout, start.record.witnesses
    return ManifestReceipt(
        **state.header(registry),
        manifest=start.id,
        policy=state.policy.digest,
        groups=[group for group in registry.sharing("group", witnesses) if len(group) > 1],
        orgs=registry.sharing("org", witnesses) if state.policy.min_orgs else (),
        deadline=None if timeout is None else start.time + timeout,
    )


def _verdict_receipt(state: EventState, decision: Decision, registry: Registry) -> VerdictReceipt:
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
