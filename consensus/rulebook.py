"""Rulebook 1: the one set of rules that writer, reader and auditor run (invariant 8)."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

from cowitness.consensus import authorising, content
from cowitness.consensus.dossier import READABLE_LISTS, Dossier, dossier_of
from cowitness.consensus.entries import Entry, holds
from cowitness.consensus.files import File, Files
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.memories import MemoryFile
from cowitness.consensus.memory.pairs import PairFile
from cowitness.consensus.memory.rooms import ROOMS, RoomFile
from cowitness.consensus.records.actions import Refusal
from cowitness.consensus.records.admin import Genesis, Revocation, Rotation
from cowitness.consensus.records.base import LEDGER, REGISTRY, Observation, Record
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.records.memory import MEMORY, PAIR, ROOM
from cowitness.consensus.registry import Registry
from cowitness.signing.errors import CowitnessError, InvalidInput, Refused, VerificationFailed
from cowitness.signing.text import quoted

_FILES: Mapping[str, Callable[[str], File]] = {
    EVENT: Dossier,
    ROOM: RoomFile,
    MEMORY: MemoryFile,
    PAIR: PairFile,
}
_UNASKED = (Genesis, Rotation, Observation)  # what the ledger signs without the rules asking


def new_file(subject: str) -> File:
    if subject == REGISTRY:
        return Registry()
    for prefix, kind in _FILES.items():
        if subject.startswith(prefix):
            return kind(subject)
    raise InvalidInput("bad-subject", f"There is no such kind of subject: {quoted(subject)}.")


def check_list(mark: str) -> None:
    """Raises unless readers may page through such a list."""
    if (mark not in (*READABLE_LISTS, ROOMS) and not mark.startswith(lists.PREFIX)) or "\0" in mark:
        raise InvalidInput("unknown-list", f"There is no list {quoted(mark)}.")


def check_as_if_absent(files: Files, entry: Entry[Record]) -> None:
    """For a refused statement about a subject hidden from its signer: raises what the rules
    would if there were no such subject, so that no one finds one by writing to it.
    """
    check_signer(files.registry, entry)
    subject = entry.record.subjects()[0]
    if not files.get(subject).known_to(files.registry.principal(entry.record.by), files):
        new_file(subject).check(entry, files)


def check_signer(registry: Registry, entry: Entry[Record]) -> None:
    if registry.origin and entry.record.origin != registry.origin:
        raise Refused(
            "wrong-ledger",
            f"The statement is for {quoted(entry.record.origin)}, not {quoted(registry.origin)}.",
        )
    registry.check_signer(entry)


def check(files: Files, entry: Entry[Record]) -> None:
    """Raises unless a submitted statement may be the next entry."""
    check_signer(files.registry, entry)
    if entry.record.by == LEDGER and not isinstance(entry.record, _UNASKED):
        raise Refused("ledger-only", "The ledger writes its own records when the rules ask.")
    files.get(entry.record.subjects()[0]).check(entry, files)


def salt_name(files: Files, record: Record) -> str | None:
    """The digest of the salt that a record's content needs, if it has any."""
    return record.own_salt() or (files.get(record.shelf()).salt if record.digests() else None)


def check_content(files: Files, record: Record, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    """The content that the record brings, checked. `blobs` holds it and the salt, by digest."""
    own = record.own_salt()
    if own is None and not record.digests():
        return {}
    salt, named = content.check_digests(record, salt_name(files, record), blobs)
    files.get(record.subjects()[0]).check_content(record, salt, named, files)
    return {own: salt, **named} if own else named


def add(files: Files, entry: Entry[Record]) -> list[Record]:
    """Puts an admitted entry into its files, and returns what the ledger must write next."""
    registry = files.registry
    touched = [files.get(subject) for subject in entry.record.subjects()]
    for file in touched:
        file.add(entry, registry)
    if holds(entry, Revocation) and entry.record.since is not None:
        name = registry.principal(entry.record.name).name
        swayed = files.touched_by(name, entry.record.since)
        return [owed for subject in swayed for owed in files.get(subject).owed(entry, registry)]
    return [owed for file in touched for owed in file.owed(entry, registry)]


def fold(file: File, entries: Iterable[Entry[Record]], registry: Registry, size: int) -> None:
    """Brings a file up to a log of `size`, without a replay of the rest of the log.

    It checks whose key signed each entry and that the standing receipts follow from them.
    Whether each was admissible, and that none is hidden, takes an audit.
    """
    for entry in entries:
        try:
            if file.subject not in entry.record.subjects() or entry.id in file.entries:
                raise Refused("misfiled", "The index lists it under the wrong subject.")
            if file is registry:
                check_signer(registry, entry)
                registry.check(entry, _RegistryAlone(registry))
            else:
                registry.check_signer(entry)
            file.add(entry, registry)
        except CowitnessError as error:
            raise failure(entry.index, error) from None
        except (KeyError, AttributeError):
            cause = Refused("missing-entry", "It builds on an entry that is not there.")
            raise failure(entry.index, cause) from None
    try:
        if not file.partial:
            file.confirm(registry, size)
    except VerificationFailed:
        raise
    except CowitnessError as error:
        raise VerificationFailed("missing-entry", f"Entries are missing. {error.message}") from None


def failure(index: int, cause: CowitnessError) -> VerificationFailed:
    """The same fault, found in the log rather than in a request."""
    return VerificationFailed(cause.code, f"Entry {index}: {cause.message}", index=index)


class Replay:
    """Checks entries in the log's order, and that the ledger wrote just what the rules ask."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._owed: deque[Record] = deque()

    @property
    def settled(self) -> bool:
        return not self._owed

    def check(self, entry: Entry[Record]) -> None:
        """Raises the cause. The caller then adds the entry, and hands what it `owes` back."""
        files, record = self._files, entry.record
        if self._owed:
            check_signer(files.registry, entry)
            expected = self._owed.popleft()
            if type(record) is not type(expected) or entry.envelope.payload != expected.payload():
                raise _not_as_owed(record, expected)
            return
        file = files.get(record.subjects()[0])
        if entry.id in file.entries:
            raise Refused("repeated", f"It repeats entry {file.entries[entry.id].index}.")
        overdue = file.overdue(entry.time, files.registry)
        if overdue is not None:
            check_signer(files.registry, entry)
            if record != overdue:
                raise _not_as_owed(record, overdue)
        elif holds(entry, Refusal) and record.by == LEDGER:
            check_signer(files.registry, entry)
            dossier = dossier_of(files, entry.record.event)
            authorising.check_actor(dossier, entry.record.actor, files.registry)
            if not authorising.is_new_refusal(dossier, entry.record):
                raise Refused("repeated", "The event has such a refusal.")
        elif record.by == LEDGER and not isinstance(record, _UNASKED):
            raise Refused("unearned-receipt", f"Nothing in the log calls for this {record.kind}.")
        else:
            check(files, entry)

    def owes(self, records: list[Record]) -> None:
        self._owed.extendleft(reversed(records))

    def finish(self) -> None:
        if self._owed:
            raise Refused("missing-receipt", f"The log ends without {_describe(self._owed[0])}.")


class _RegistryAlone:
    """The registry's rules look at no other file."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    def get(self, subject: str) -> File:
        return self.registry if subject == REGISTRY else new_file(subject)

    def touched_by(self, name: str, since: int) -> list[str]:
        return []


def _not_as_owed(found: Record, expected: Record) -> Refused:
    if found.by != LEDGER or found.subjects() != expected.subjects():
        return Refused("missing-receipt", f"The rules call for {_describe(expected)} here.")
    if type(found) is not type(expected):
        return Refused(
            "wrong-receipt", f"It is a {found.kind}; the rules call for {_describe(expected)}."
        )
    name = next(key for key, value in expected if getattr(found, key) != value)
    return Refused(
        "wrong-receipt",
        f"The {found.kind} says {name} = {quoted(getattr(found, name))}; "
        f"the rules give {quoted(getattr(expected, name))}.",
    )


def _describe(record: Record) -> str:
    return f"the {record.kind} for {quoted(record.subjects()[0].partition(':')[2])}"
