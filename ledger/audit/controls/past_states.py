"""An event as it stood at one of its entries."""

from collections.abc import Iterator

from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import VerdictReceipt
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision


def receipt_before(state: EventState, index: int) -> Entry[VerdictReceipt] | None:
    earlier = (each for each in reversed(state.entries.values()) if each.index < index)
    return next((each for each in earlier if holds(each, VerdictReceipt)), None)


def replayed(state: EventState, registry: Registry) -> Iterator[tuple[EventState, Entry[Record]]]:
    """Each entry, with the event as it stood before it. That one state changes as this goes on."""
    then = EventState(state.subject)
    for entry in state.entries.values():
        yield then, entry
        then.add(entry, registry)


def state_before(state: EventState, index: int, registry: Registry) -> EventState:
    return next((then for then, entry in replayed(state, registry) if entry.index >= index), state)


def basis_of(state: EventState, attempt: Attempt, registry: Registry) -> Decision | None:
    """The decision when an action started. None if it ran on its actor's own recollection."""
    if attempt.authorisation.record.receipt is None:
        return None
    index = attempt.authorisation.index
    return state_before(state, index, registry).decision(registry, index)


def supporters(decision: Decision) -> list[str]:
    """The witnesses and oracles whose counted claims agree with it."""
    speakers = (*decision.inputs.witnesses.items(), *decision.inputs.oracles.items())
    claims = {name: held.fields for name, held in speakers if held.fields and decision.fields}
    return [name for name, fields in claims.items() if not decision.differs(fields)]
