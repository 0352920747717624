"""The one set of rules that writer, reader and auditor run (invariant 8)."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from typing import Any

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus import admin
from cowitness.consensus.actions import gate
from cowitness.consensus.actions.attempts import ResourceState
from cowitness.consensus.events.retention import RetentionState
from cowitness.consensus.events.state import EventState, event_state
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.pairs import PairState
from cowitness.consensus.memory.rooms import RoomState
from cowitness.consensus.records import content
from cowitness.consensus.records.actions import RESOURCE, Recheck, Refusal
from cowitness.consensus.records.admin import Genesis, Revocation, Rotation
from cowitness.consensus.records.base import LEDGER, REGISTRY, Observation, Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import EVENT, Placement
from cowitness.consensus.records.memory import MEMORY, PAIR, ROOM
from cowitness.consensus.records.retention import RETENTION
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import Documents, Subjects, SubjectState
from cowitness.consensus.verdict.values import Values, Withheld

_STATES: Mapping[str, Callable[[str], SubjectState]] = {
    EVENT: EventState,
    ROOM: RoomState,
    MEMORY: MemoryState,
    PAIR: PairState,
    RESOURCE: ResourceState,
    RETENTION: RetentionState,
}
_UNASKED = (Genesis, Rotation, Observation)  # what the ledger signs without the rules asking


def no_documents(state: SubjectState, entry: Entry[Record]) -> Mapping[str, Any]:
    return {}


def new_state(subject: str) -> SubjectState:
    for prefix, kind in _STATES.items():
        if subject.startswith(prefix):
            return kind(subject)
    raise InvalidInput("bad-subject", f"There is no such kind of subject: {quoted(subject)}.")


def check_as_if_absent(subjects: Subjects, entry: Entry[Record]) -> None:
    """For a refused statement about a subject hidden from its signer: raises what the rules
    would if there were no such subject, so that no one finds one by writing to it.
    """
    check_signer(subjects.registry, entry)
    subject = entry.subjects[0]
    if not subjects.get(subject).known_to(subjects.registry.principal(entry.record.by), subjects):
        new_state(subject).check(entry, subjects, no_documents)


def check_signer(registry: Registry, entry: Entry[Record]) -> None:
    if registry.origin and entry.record.origin != registry.origin:
        raise Refused(
            "wrong-ledger",
            f"The statement is for {quoted(entry.record.origin)}, not {quoted(registry.origin)}.",
        )
    registry.check_signer(entry)
    registry.check_version(entry.record)


def check(subjects: Subjects, entry: Entry[Record], documents: Documents = no_documents) -> None:
    """Raises unless a submitted statement may be the next entry."""
    check_signer(subjects.registry, entry)
    if entry.record.by == LEDGER and not isinstance(entry.record, _UNASKED):
        raise Refused("ledger-only", "The ledger writes its own records when the rules ask.")
    subjects.get(entry.subjects[0]).check(entry, subjects, documents)


def complete(subjects: Subjects, record: Record, size: int, documents: Documents) -> Record:
    """Fills in a required record from the values, for entry `size`. Raises `Withheld`."""
    if not isinstance(record, Placement | Recheck):
        return record
    state = event_state(subjects, record.event)
    values = Values(state, documents)
    if isinstance(record, Placement):
        return record.model_copy(update={"places": values.places()})
    fields = state.decision(subjects.registry, size).fields
    return record.model_copy(update={"holding": state.holding(values, fields)})


def salt_name(subjects: Subjects, record: Record) -> str | None:
    """The digest of the salt that a record's content needs, if it has any."""
    return record.own_salt() or (
        subjects.get(record.content_subject()).salt if record.digests() else None
    )


def check_content(
    subjects: Subjects, record: Record, blobs: Mapping[str, bytes]
) -> dict[str, bytes]:
    """The content that the record brings, checked. `blobs` holds it and the salt, by digest."""
    own = record.own_salt()
    if own is None and not record.digests():
        return {}
    salt, named = content.check_digests(record, salt_name(subjects, record), blobs)
    subjects.get(record.subjects()[0]).check_content(record, salt, named, subjects)
    return {own: salt, **named} if own else named


def add(subjects: Subjects, entry: Entry[Record]) -> list[Record]:
    """Puts an admitted entry into its subjects, and returns what the ledger must write next."""
    registry = subjects.registry
    record, touched = entry.record, list(map(subjects.get, entry.subjects))
    for state in touched:
        _check_not_repeated(entry, state)  # or no reader could load the subject afterwards
        state.add(entry, registry)
    if isinstance(record, Revocation) and record.since is not None:
        name = registry.principal(record.name).name
        touched = list(map(subjects.get, subjects.touched_by(name, record.since)))
    return [due for state in touched for due in state.required_records(entry, registry)]


def replay_registry(registry: Registry, entries: Iterable[Entry[Record]]) -> None:
    """Adds the registry's next entries, each under the rules that admitted it."""
    for entry in entries:
        try:
            _check_belongs(entry, REGISTRY, registry.entries)
            check_signer(registry, entry)
            admin.check(registry, entry)
            admin.add(registry, entry)
        except CowitnessError as error:
            raise failure(entry.index, error) from None


def replay_subject(
    state: SubjectState, entries: Iterable[Entry[Record]], registry: Registry, size: int
) -> None:
    """Brings one subject up to a log of `size`, without a replay of the rest of the log.

    It checks whose key signed each entry and that the standing receipts follow from them.
    Whether each was admissible, and that none is hidden, takes an audit.
    """
    for entry in entries:
        try:
            _check_belongs(entry, state.subject, state.entries)
            registry.check_signer(entry)
            state.add(entry, registry)
        except CowitnessError as error:
            raise failure(entry.index, error) from None
        except (KeyError, AttributeError):
            cause = Refused("missing-entry", "It builds on an entry that is not there.")
            raise failure(entry.index, cause) from None
    try:
        if not state.partial:
            state.confirm(registry, size)
    except VerificationFailed:
        raise
    except CowitnessError as error:
        raise VerificationFailed("missing-entry", f"Entries are missing. {error.message}") from None


def load_subject(
    subject: str,
    entries: Iterable[Entry[Record]],
    registry: Registry,
    size: int,
    *,
    partial: bool = False,
) -> SubjectState:
    state = new_state(subject)
    state.partial = partial
    replay_subject(state, entries, registry, size)
    return state


def failure(index: int, cause: CowitnessError) -> VerificationFailed:
    """The same fault, found in the log rather than in a request."""
    return VerificationFailed(cause.code, f"Entry {index}: {cause.message}", index=index)


class LogReplay:
    """Checks entries in the log's order, and that the ledger wrote just what the rules ask."""

    def __init__(self, subjects: Subjects, documents: Documents = no_documents) -> None:
        self._subjects, self._documents = subjects, documents
        self.on_trust = 0
        """How many entries rest on values that were not at hand, and so on the ledger's word."""
        self._counted = -1
        self._required: deque[Record] = deque()

    @property
    def due(self) -> Record | None:
        """The record that the ledger must write next."""
        return self._required[0] if self._required else None

    def check(self, entry: Entry[Record]) -> None:
        """Raises the cause. The caller then adds the entry, and passes the result to `require`."""
        subjects, record = self._subjects, entry.record
        if self._required:
            check_signer(subjects.registry, entry)
            _check_is(entry, self._completed(self._required.popleft(), entry))
            return
        state = subjects.get(entry.subjects[0])
        _check_not_repeated(entry, state)
        if overdue := state.overdue(entry.time, subjects.registry):
            check_signer(subjects.registry, entry)
            _check_is(entry, overdue)
        elif holds(entry, Refusal) and record.by == LEDGER:
            check_signer(subjects.registry, entry)
            state = event_state(subjects, entry.record.event)
            gate.check_actor(state, entry.record.actor, subjects.registry)
            if not gate.is_new_refusal(state, entry.record):
                raise Refused("repeated", "The event has such a refusal.")
        elif record.by == LEDGER and not isinstance(record, _UNASKED):
            raise Refused("unearned-receipt", f"Nothing in the log calls for this {record.kind}.")
        else:
            check(subjects, entry, partial(self._document, entry))

    def _completed(self, expected: Record, entry: Entry[Record]) -> Record:
        try:
            return complete(self._subjects, expected, entry.index, partial(self._document, entry))
        except Withheld:
            given = {k: v for k, v in entry.record if k in ("places", "holding")}
            return expected.model_copy(update=given if type(entry.record) is type(expected) else {})

    def _document(
        self, checked: Entry[Record], state: SubjectState, entry: Entry[Record]
    ) -> Mapping[str, Any]:
        document = self._documents(state, entry)
        if not document and self._counted != checked.index:
            self.on_trust, self._counted = self.on_trust + 1, checked.index
        return document

    def require(self, records: list[Record]) -> None:
        self._required.extendleft(reversed(records))

    def finish(self) -> None:
        if self.due:
            raise Refused("missing-receipt", f"The log ends without {_describe(self.due)}.")


def _check_belongs(entry: Entry[Record], subject: str, known: Container[str]) -> None:
    if subject not in entry.subjects or entry.id in known:
        raise Refused("misfiled", "The index lists it under the wrong subject.")


def _check_not_repeated(entry: Entry[Record], state: SubjectState) -> None:
    if entry.id in state.entries:
        raise Refused("repeated", f"It repeats entry {state.entries[entry.id].index}.")


def _check_is(entry: Entry[Record], due: Record) -> None:
    """Raises unless the entry holds the record that is due, byte for byte."""
    found = entry.record
    if type(found) is type(due) and entry.envelope.payload == due.payload():
        return
    if found.by != LEDGER or found.subjects() != due.subjects():
        raise Refused("missing-receipt", f"The rules call for {_describe(due)} here.")
    if type(found) is not type(due):
        message = f"It is a {found.kind}; the rules call for {_describe(due)}."
        raise Refused("wrong-receipt", message)
    name = next(key for key, value in due if getattr(found, key) != value)
    said = f"The {found.kind} says {name} = {quoted(getattr(found, name))}"
    raise Refused("wrong-receipt", f"{said}; the rules give {quoted(getattr(due, name))}.")


def _describe(record: Record) -> str:
    return f"the {record.kind} for {quoted(record.subjects()[0].partition(':')[2])}"
