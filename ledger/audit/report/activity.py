"""The rows that say who did what, and on whose word."""

from collections.abc import Iterator

from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import Refusal
from cowitness.consensus.records.admin import (
    Enactment,
    Enrolment,
    Genesis,
    Revocation,
    Rotation,
    Upgrade,
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import Failure, Reopening, Resolution
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.inputs import VerdictInputs
from cowitness.ledger.audit.controls.past_states import (
    basis_of,
    receipt_before,
    state_before,
    supporters,
)
from cowitness.ledger.audit.controls.privileges import Privileges, Terms
from cowitness.ledger.audit.report.document import Row

Rows = Iterator[tuple[Entry[Record], Row]]


def actions(state: EventState, registry: Registry) -> Rows:
    for attempt in state.attempts.values():
        entry, basis = attempt.authorisation, basis_of(state, attempt, registry)
        record, rulings = entry.record, _standing(state, basis.inputs) if basis else []
        receipt = receipt_before(state, entry.index)
        rule = state.rule(record.action, registry, entry.index)
        later = (attempt.outcome, attempt.closure, attempt.release, attempt.review)
        yield (
            entry,
            {
                "event": state.event,
                "action": record.action,
                "ref": record.ref,
                "by": record.by,
                "outcome": attempt.outcome.record.result if attempt.outcome else "in-doubt",
                "policy": state.policy.name,
                "policy_version": registry.version(state.policy.name, entry.index).number,
                "grant": record.grant + 1 if rule.grants else None,
                "round": _round_of(state, entry),
                "owners": sorted(state.owners(record.by, registry, entry.index)),
                "scope": record.scope,
                "verdict": receipt.record.verdict if receipt else "PENDING",
                "method": basis.method if basis else "own word",
                "relied_on": state.entries[record.receipt or record.recollection or ""].index,
                "witnesses": supporters(basis) if basis else [record.by],
                "ruled_by": [each.record.by for each in rulings],
                "approved_by": [each.record.by for each in attempt.approvals],
                "closed_by": attempt.closure and attempt.closure.record.by,
                "released_by": attempt.release and attempt.release.record.by,
                "reviewed_by": attempt.review and attempt.review.record.by,
                "superseded": state.is_superseded(attempt),
                "undone": attempt.undone,
                "entries": sorted(
                    each.index for each in (*rulings, *attempt.approvals, *later) if each
                ),
            },
        )


def rulings(state: EventState, registry: Registry, size: int) -> Rows:
    standing, _ = state.standing_rulings(registry, size)
    for entry in (each for each in state.entries.values() if holds(each, Resolution)):
        record, receipt = entry.record, receipt_before(state, entry.index)
        # With the ledger's own records of it, one of which places its values.
        after = (e for e in state.entries.values() if e.index > entry.index)
        stop = next((each.index for each in after if each.record.by != LEDGER), size)
        then = state_before(state, stop, registry)
        ruled = then.decision(registry, stop)
        claims = {name: held.fields for name, held in ruled.inputs.witnesses.items()}
        claims |= {name: held.fields for name, held in ruled.inputs.oracles.items()}
        ruled.fields = then.ruled(entry)
        accepted = then.word(record.accepts)
        yield (
            entry,
            {
                "event": state.event,
                "by": record.by,
                "round": _round_of(state, entry),
                "ruling": "accepted" if accepted else "stated" if record.fields else "void",
                "accepted": accepted and accepted.record.by,
                "overruled": receipt.record.verdict if receipt else "PENDING",
                "overruled_entry": receipt and receipt.index,
                "against": [
                    name
                    for name, fields in claims.items()
                    if fields and (not ruled.fields or ruled.differs(fields))
                ],
                "replaces": record.replaces and state.entries[record.replaces].record.by,
                "stands": entry.id in (each.id for each in standing),
            },
        )


def reopenings(state: EventState) -> Rows:
    for number, later in enumerate(state.rounds[1:], start=2):
        if holds(entry := later.start, Reopening):
            receipt = receipt_before(state, entry.index)
            yield (
                entry,
                {
                    "event": state.event,
                    "by": entry.record.by,
                    "round": number,
                    "as_resolver": entry.record.as_resolver,
                    "new_question": entry.record.question is not None,
                    "policy_version": later.version.number,
                    "overruled": receipt.record.verdict if receipt else "PENDING",
                },
            )


def failures(state: EventState) -> Rows:
    for entry in state.entries.values():
        if holds(entry, Failure):
            name, asked = entry.record.by, state.round_at(entry.index)
            row = {"event": state.event, "by": name, "round": _round_of(state, entry)}
            role = "oracle" if name in asked.start.record.oracles else "witness"
            yield entry, row | {"role": role, "answered": name in asked.words}


def refusals(state: EventState) -> Rows:
    for entry in state.entries.values():
        if holds(entry, Refusal):
            record = entry.record
            row = {"event": state.event, "action": record.action, "by": record.actor}
            yield entry, row | {"cause": record.cause}


def privilege_changes(registry: Registry) -> Rows:
    privileges = Privileges(registry)
    for entry in registry.entries.values():
        row: Row = {"by": entry.record.by, "principal": None, "roles": [], "human": None}
        match record := entry.record:
            case Enactment():
                change, detail = "policy-added", record.policy.name
                if record.replaces:
                    number = registry.version(detail, entry.index + 1).number
                    change, detail = "policy-replaced", f"{detail}, version {number}"
                yield entry, row | {"change": change, "detail": detail}
                continue
            case Upgrade():
                yield entry, row | {"change": "upgraded", "detail": f"rulebook {record.rules}"}
                continue
            case Genesis(admin=name) | Enrolment(name=name) | Rotation(by=name):
                pass
            case Revocation():
                name = registry.principal(record.name).name
            case _:
                continue
        *earlier, now = privileges.until(name, entry.index + 1)
        change, what = _change(earlier[-1] if earlier else None, now)
        row |= {"principal": name, "roles": list(now.roles), "human": now.human}
        yield entry, row | {"change": change, "detail": what}


def _change(last: Terms | None, now: Terms) -> tuple[str, str | None]:
    record = now.entry.record
    if isinstance(record, Rotation):
        return "key-rotated", None
    if isinstance(record, Revocation):
        return "revoked", None if record.since is None else f"from entry {record.since} on"
    before = last or Terms(now.entry, now.name, now.key, now.roles, now.human)
    parts = [f"gained {role}" for role in now.roles if role not in before.roles]
    parts += [f"lost {role}" for role in before.roles if role not in now.roles]
    if now.human != before.human:
        parts.append("made a person" if now.human else "made an agent")
    parts += [f"joined team {team}" for team in now.teams if team not in before.teams]
    parts += [f"left team {team}" for team in before.teams if team not in now.teams]
    for trait in ("org", "group", "owner"):
        if (value := getattr(now, trait)) != getattr(before, trait):
            parts.append(f"{trait} {value}" if value else f"no {trait}")
    change = "enrolled" if last is None else "changed" if last.key == now.key else "key-replaced"
    return change, ", ".join(parts) or None


def _standing(state: EventState, inputs: VerdictInputs) -> list[Entry[Resolution]]:
    ids = inputs.ruling.statements if inputs.ruling else ()
    return [each for each in map(state.entries.__getitem__, ids) if holds(each, Resolution)]


def _round_of(state: EventState, entry: Entry[Record]) -> int:
    return sum(each.start.index <= entry.index for each in state.rounds)
