"""Works out how an event, or a principal, stood at an earlier entry."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.admin import Enrolment, Genesis, Revocation, Rotation
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import VerdictReceipt
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.verdict.decision import Decision


def receipt_before(state: EventState, index: int) -> Entry[VerdictReceipt] | None:
    earlier = (each for each in reversed(state.entries.values()) if each.index < index)
    return next((each for each in earlier if holds(each, VerdictReceipt)), None)


def replayed(state: EventState, registry: Registry) -> Iterator[tuple[EventState, Entry[Record]]]:
    """Yields each entry with the event as it stood before it: one state, which keeps changing."""
    then = EventState(state.subject)
    for entry in state.entries.values():
        yield then, entry
        then.add(entry, registry)


def state_before(state: EventState, index: int, registry: Registry) -> EventState:
    return next((then for then, entry in replayed(state, registry) if entry.index >= index), state)


def basis_of(state: EventState, attempt: Attempt, registry: Registry) -> Decision | None:
    """Returns the decision when an action started, or None if it ran on its actor's own word."""
    if attempt.authorisation.record.receipt is None:
        return None
    index = attempt.authorisation.index
    return state_before(state, index, registry).decision(registry, index)


def claims(decision: Decision) -> dict[str, Mapping[str, str]]:
    """Returns the field digests of each claim that was counted, by witness or oracle."""
    speakers = (*decision.inputs.witnesses.items(), *decision.inputs.oracles.items())
    return {name: held.fields for name, held in speakers if held.fields}


def supporters(decision: Decision) -> list[str]:
    """Returns the witnesses and oracles whose counted claims agree with the decision."""
    counted = claims(decision) if decision.fields else {}
    return [name for name, fields in counted.items() if not decision.differs(fields)]


class PrincipalVersion(NamedTuple):
    """A principal as one `entry` left it."""

    entry: Entry[Record]
    principal: Principal
    replaced: Entry[Record] | None
    """The last entry at which someone else gave it a key, without the old key's consent."""


class PrincipalHistory:
    """Every version of every principal, with the entry that made it."""

    def __init__(self, registry: Registry) -> None:
        self.versions: defaultdict[str, list[PrincipalVersion]] = defaultdict(list)
        self.changed_at: dict[int, Principal] = {}
        for entry in registry.entries.values():
            match entry.record:
                case Genesis(admin=n) | Enrolment(name=n) | Rotation(by=n) | Revocation(name=n):
                    now = self.changed_at[entry.index] = registry.principal_at(n, entry.index + 1)
                    versions = self.versions[now.name]
                    replaced = versions[-1].replaced if versions else None
                    if now.replaced_at == entry.index and entry.record.by != now.name:
                        replaced = entry
                    versions.append(PrincipalVersion(entry, now, replaced))

    def until(self, name: str, index: int) -> list[PrincipalVersion]:
        versions = self.versions[name]
        return versions[: bisect_left(versions, index, key=lambda each: each.entry.index)]

    def before(self, name: str, index: int) -> Principal | None:
        return next((each.principal for each in reversed(self.until(name, index))), None)
