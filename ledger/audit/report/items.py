"""Finds the items that the report's tables list, such as actions and rulings.

They come from the auditor's own replica, so a report holds only what the audit has checked.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Generic, NamedTuple, TypeVar, cast

from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.pairs import PairState
from cowitness.consensus.memory.rooms import ROOMS, RoomState
from cowitness.consensus.records.actions import Approval, Authorisation, Request
from cowitness.consensus.records.admin import (
    Enactment,
    Enrolment,
    Genesis,
    Invitation,
    KeyAddition,
    Revocation,
    Rotation,
    Upgrade,
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import Escalation, Failure, Reopening, Resolution
from cowitness.consensus.records.memory import Link
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.verdict.decision import REASONS
from cowitness.consensus.verdict.inputs import Blank
from cowitness.ledger.audit.controls import past
from cowitness.ledger.audit.replay.checks import is_persons_erasure
from cowitness.ledger.audit.replay.replica import Replica
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import key_id

R = TypeVar("R", bound=Record)


class AuditedEvent:
    """An event as it stands at the audit's checkpoint, whose last entry is of that `time`."""

    def __init__(self, state: EventState, registry: Registry, size: int, time: int) -> None:
        self.state, self.registry, self.size, self.time = state, registry, size, time
        self.decision = state.decision(registry, size)
        heard = {*state.words, *state.failures}
        self.silent = [name for name in self.decision.inputs.witnesses if name not in heard]

    def entries(self, kind: type[R]) -> Iterator["EventEntry[R]"]:
        return (EventEntry(self, each) for each in self.state.entries.values() if holds(each, kind))

    @property
    def outcome(self) -> str:
        decision = self.decision
        if decision.method == "human":
            return "ruled" if decision.fields else "void"
        if decision.verdict.proceeds:
            return "single" if decision.method == "single" else "agreed"
        return "halted" if decision.verdict.halts else "pending"

    def ever_halted(self) -> bool:
        entries = self.state.entries.values()
        return any(holds(each, Escalation) and each.record.reason != "void" for each in entries)


@dataclass
class EventEntry(Generic[R]):
    """One entry of an event. If it stands for a wait, `reason` says why the event waits."""

    event: AuditedEvent
    entry: Entry[R]
    reason: str | None = None

    def __post_init__(self) -> None:
        self.state, self.record = self.event.state, self.entry.record
        self.round = sum(each.start.index <= self.entry.index for each in self.state.rounds)
        self.receipt = past.receipt_before(self.state, self.entry.index)
        self.verdict_before = self.receipt.record.verdict if self.receipt else "PENDING"
        self.in_round = self.state.round_at(self.entry.index)

    def is_oracles(self) -> bool:
        return self.record.by in self.in_round.start.record.oracles


class ActionEntry(EventEntry[Authorisation]):
    """An action, with the decision and the rulings that it rested on when it started."""

    def __init__(self, event: AuditedEvent, attempt: Attempt) -> None:
        super().__init__(event, attempt.authorisation)
        state, registry, index = self.state, event.registry, self.entry.index
        self.attempt, self.basis = attempt, past.basis_of(state, attempt, registry)
        self.version = registry.version(state.policy.name, index)
        self.rule = state.rule(self.record.action, registry, index)
        self.owners = sorted(state.owners(self.record.by, registry, index))
        self.outcome = attempt.outcome.record.result if attempt.outcome else "in-doubt"
        self.witnesses = past.supporters(self.basis) if self.basis else [self.record.by]
        ruling = self.basis.inputs.ruling if self.basis else None
        cited = [state.entries[each] for each in ruling.statements] if ruling else []
        self.rulings = [each for each in cited if holds(each, Resolution)]
        later = (attempt.outcome, attempt.closure, attempt.release, attempt.review)
        self.related = sorted(e.index for e in (*self.rulings, *attempt.approvals, *later) if e)


class RulingEntry(EventEntry[Resolution]):
    """A ruling, with the testimony that it `accepted` and the speakers that it went `against`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        state, registry, size = self.state, self.event.registry, self.event.size
        # The ledger's own records follow a ruling, and one of them places its values.
        after = (each for each in state.entries.values() if each.index > self.entry.index)
        stop = next((each.index for each in after if each.record.by != LEDGER), size)
        then = past.state_before(state, stop, registry)
        ruled = then.decision(registry, stop)
        ruled.fields = then.ruled(self.entry)
        self.accepted = then.word(self.record.accepts)
        self.ruling = "accepted" if self.accepted else "stated" if self.record.fields else "void"
        self.replaced = state.entries.get(self.record.replaces or "")
        self.against = [name for name in past.claims(ruled) if name not in past.supporters(ruled)]
        self.stands = self.entry.id in (e.id for e in state.standing_rulings(registry, size)[0])


class RequestEntry(EventEntry[Request]):
    """A request that has not run, with the approvals that count and the denials that block it."""

    def __init__(self, event: AuditedEvent, request: OpenRequest) -> None:
        super().__init__(event, request.entry)
        state, registry, size = self.state, event.registry, event.size
        loaded = LoadedEvent(state, registry, size, None, event.time)
        permission = loaded.permission(self.record.action, Contents({}))
        grants = permission.rule.all_grants
        self.grant = grants[min(self.record.grant, len(grants) - 1)]
        self.approvals = state.approvals_for(request, self.grant, event.time, registry, size)
        self.denials = permission.denials(request, self.grant, self.record.by)
        self.is_current = request in state.requests(registry, size)


class DenialEntry(EventEntry[Approval]):
    def stands(self) -> bool:
        registry, size = self.event.registry, self.event.size
        standing = self.state.approvals.denying(self.record.action, registry, size)
        return any(each is self.entry for each in standing)


class WitnessPart:
    """What one witness did in an event's last round."""

    def __init__(self, event: AuditedEvent, name: str) -> None:
        state, decision = event.state, event.decision
        self.event, self.name, self.held = event, name, decision.inputs.witnesses[name]
        self.abstained = self.held.ballot is Blank.ABSTAINED
        self.late = [word for word in state.words.get(name, []) if state.is_late(word)]
        claims = [word.record.fields for word in self.late if word.claim]
        spoke = self.held.fields or self.held.equivocated or claims
        self.compared = bool(decision.fields and spoke)
        self.dissented = self.compared and (
            name in decision.dissenters() or any(map(decision.differs, claims))
        )


def actions(event: AuditedEvent, only: Callable[[Attempt], object] = bool) -> Iterator[ActionEntry]:
    return (ActionEntry(event, each) for each in event.state.attempts.values() if only(each))


def open_requests(event: AuditedEvent) -> Iterator[RequestEntry]:
    for each in event.state.open_requests(event.registry, event.size):
        if event.outcome != "void" or each.undoes:
            yield RequestEntry(event, each)


def denials(event: AuditedEvent) -> Iterator[DenialEntry]:
    answers = event.state.approvals.answers
    return (DenialEntry(event, each) for each in answers if each.record.answer == "denied")


def escalation(event: AuditedEvent) -> Iterator[EventEntry[Record]]:
    """Yields the entry that leaves an event waiting for a person, if one does."""
    state, decision = event.state, event.decision
    if state.erased:
        return
    if event.outcome == "halted" and state.receipt:
        yield EventEntry(event, state.receipt, REASONS[decision.reason or ""])
    elif why := LoadedEvent(state, event.registry, event.size, None).held_up(decision):
        entries = list(state.entries.values())
        causes = [e for e in entries if isinstance(e.record, Resolution | Reopening | Failure)]
        yield EventEntry(event, (causes or entries)[-1], why)  # an oracle's silence has no entry


def pending(event: AuditedEvent) -> Iterator[EventEntry[Record]]:
    if event.outcome == "pending" and not event.state.erased:
        yield EventEntry(event, event.state.manifest, REASONS[event.decision.reason or ""])


def imported(event: AuditedEvent) -> Iterator[tuple[EventState, list[int]]]:
    """Yields the event with the indexes of its imported records, if it has any."""
    entries = event.state.entries.values()
    if found := [each.index for each in entries if vars(each.record).get("imported")]:
        yield event.state, found


@dataclass
class LoggedEntry(Generic[R]):
    """An entry that a table lists apart from any event."""

    entry: Entry[R]


def revocations(replica: Replica) -> Iterator[LoggedEntry[Revocation]]:
    entries = replica.cache.registry.entries.values()
    return (LoggedEntry(each) for each in entries if holds(each, Revocation))


def erasures(replica: Replica) -> Iterator[LoggedEntry[Record]]:
    entries = replica.scan(range(replica.cache.size))
    found = (LoggedEntry(each) for each in entries if is_persons_erasure(each.record))
    return islice(found, replica.counts.erasures)


def open_conflicts(replica: Replica) -> Iterator[LoggedEntry[Link]]:
    for room in (cast(RoomState, state).terms.room for state in replica.states(ROOMS)):
        for pair in replica.states(lists.in_room("conflicts", room)):
            yield LoggedEntry(cast(PairState, pair).link)


class PrivilegeChange(NamedTuple):
    """A change to who may do what. `principal` is as the change left it."""

    entry: Entry[Record]
    change: str
    detail: str | None = None
    principal: Principal | None = None


def privilege_changes(replica: Replica) -> Iterator[PrivilegeChange]:
    registry = replica.cache.registry
    for entry in registry.entries.values():
        match record := entry.record:
            case Enactment(policy=policy, replaces=None):
                yield PrivilegeChange(entry, "policy-added", policy.name)
            case Enactment(policy=policy):
                number = registry.version(policy.name, entry.index + 1).number
                yield PrivilegeChange(entry, "policy-replaced", f"{policy.name}, version {number}")
            case Upgrade(rules=rules):
                yield PrivilegeChange(entry, "upgraded", f"rulebook {rules}")
            case (
                Genesis(admin=who)
                | Enrolment(name=who)
                | Rotation(by=who)
                | KeyAddition(by=who)
                | Invitation(name=who)
                | Revocation(name=who)
            ):
                *last, now = registry.history(who, entry.index - 1, entry.index + 1)
                yield PrivilegeChange(entry, *_change(record, last[0] if last else None, now), now)


def _change(record: Record, last: Principal | None, now: Principal) -> tuple[str, str | None]:
    if isinstance(record, Rotation):
        return "key-rotated", None
    if isinstance(record, KeyAddition):
        return "key-added", f"key {key_id(record.key)}"
    is_replaced = now.replaced_at == now.index
    if isinstance(record, Invitation):
        return "key-replaced" if is_replaced else "invited", f"invited to {record.site}"
    if isinstance(record, Revocation):
        since = "" if record.since is None else f"from entry {record.since} on"
        if record.key:
            return "key-revoked", f"key {key_id(record.key)} {since}".strip()
        return "revoked", since or None
    before = last or replace(now, teams=(), org=None, group=None, owner=None)
    parts = [f"gained {role}" for role in now.roles if role not in before.roles]
    parts += [f"lost {role}" for role in before.roles if role not in now.roles]
    if now.keys and not before.keys and not is_replaced:
        parts.append("given a first key")
    if now.human != before.human:
        parts.append("made a person" if now.human else "made an agent")
    parts += [f"joined team {team}" for team in now.teams if team not in before.teams]
    parts += [f"left team {team}" for team in before.teams if team not in now.teams]
    for trait in ("org", "group", "owner"):
        if (value := getattr(now, trait)) != getattr(before, trait):
            parts.append(f"{trait} {value}" if value else f"no {trait}")
    change = "enrolled" if last is None else "key-replaced" if is_replaced else "changed"
    return change, ", ".join(parts) or None
