"""Works out how an event, or a principal, stood at an earlier entry."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise

from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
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


def last_tries(state: EventState) -> Iterable[Attempt]:
    """Returns one attempt for each action that ran: its last, if it was tried again."""
    return {each.idempotency_key: each for each in state.attempts.values()}.values()


def last_change(
    name: str, index: int, registry: Registry, matters: Callable[[Principal, Principal], bool]
) -> Entry[Record]:
    """Returns the last entry before `index` that changed a principal in a way that `matters`.

    That is given the principal before and after each change. Its first enrolment always matters.
    """
    versions = registry.history(name, 0, index)
    changed = [versions[0], *(now for last, now in pairwise(versions) if matters(last, now))]
    return registry.entries[changed[-1].statement]


def imposed_key(version: Principal, registry: Registry) -> Entry[Record] | None:
    """Returns the entry that made this version, if by it someone else replaced the key."""
    entry = registry.entries[version.statement]
    return entry if version.replaced_at == entry.index and entry.record.by != version.name else None
