"""Loads each subject's state from the database, caches it, and writes back what is appended."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cowitness.common.errors import VerificationFailed
from cowitness.consensus import rulebook
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import RegistryState, SubjectState
from cowitness.ledger.local import searching
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.results.contents import Contents
from cowitness.signing.canonical import canonical_plain
from cowitness.storage.event_index import EventIndex
from cowitness.storage.merkle import Frontier, leaf_hash
from cowitness.storage.schema import STORED_HEIGHT
from cowitness.storage.transaction import Changes, Transaction

_CACHED_ENTRIES = 8192
_SCAN_PAGE = 2048


@dataclass(slots=True)
class _Slot:
    state: SubjectState
    size: int = 0
    """The state holds every entry about its subject below this index."""
    places: Mapping[str, int] = field(default_factory=dict)
    """As they are stored."""
    weight: int = 0
    salt: bytes | None = None


class StateCache:
    """The writer appends through one, and the auditor replays into another.

    After any exception but a rule's refusal, it is thrown away. `verified` is for a store that
    holds only what this process has checked. Unless it is `indexed`, the event index stays behind.
    """

    def __init__(self, *, verified: bool = False, indexed: bool = True) -> None:
        self.registry = Registry()
        self.size = 0
        self.previous = NO_PREVIOUS
        self.time = 0
        self._verified, self._indexed = verified, indexed
        self._unindexed: set[str] = set()  # the events written since the index's last step
        self._slots: OrderedDict[str, _Slot] = OrderedDict()
        self._at_hand: dict[str, SubjectState] = {}  # those asked for since the last commit
        self._weight = 0
        self._stored = 0  # the size of the log in the store
        self._foreign = 0  # its size after the last commit that someone else made
        self._changes = Changes()
        self._unwritten: dict[str, bytes] = {}  # the content among the changes, by digest
        self._appended: list[Entry[Record]] = []  # their rows are made at once, which is quicker
        self._frontier = Frontier()
        self._leaves: list[bytes] = []  # those that the frontier has yet to take in

    @property
    def frontier(self) -> Frontier:
        for leaf in self._leaves:
            self._changes.nodes += self._frontier.append(leaf)[STORED_HEIGHT:]
        self._leaves.clear()
        return self._frontier

    def resume(self, transaction: Transaction, size: int) -> None:
        """Goes on in a new transaction, with a log of `size`: no fewer entries than known."""
        self._transaction = transaction
        self._at_hand.clear()
        if size == self._stored:
            return
        raws = transaction.subject_entries([REGISTRY], self._stored, size)[REGISTRY]
        rulebook.replay_registry(self.registry, map(self._open, raws))
        self._frontier = Frontier.load(size, transaction.hashes)
        (last,) = transaction.entries(size - 1, size)
        self.previous, self.time = leaf_hash(last), self._open(last).time
        self.size = self._stored = self._foreign = size

    def get(self, subject: str) -> SubjectState:
        if state := self._at_hand.get(subject):
            return state
        if subject == REGISTRY:
            return RegistryState(self.registry)
        return self._at_hand.setdefault(subject, self._slot(subject).state)

    def preload(self, subjects: Iterable[str]) -> None:
        """Brings many subjects up to date with one query."""
        slots, behind = self._slots, {}
        for subject in subjects:
            slot = slots.get(subject)
            if subject != REGISTRY and (slot is None or slot.size < self._foreign):
                behind[subject] = slot or _Slot(rulebook.new_state(subject))
        if not behind:
            return
        start = min(slot.size for slot in behind.values())
        for subject, raws in self._transaction.subject_entries(behind, start, self._stored).items():
            slot = behind[subject]
            self._forget(subject)  # so that a state which fails to load is not kept half made
            new = [entry for entry in map(self._open, raws) if entry.index >= slot.size]
            if new:
                rulebook.replay_subject(slot.state, new, self.registry, self._stored)
            slot.size, slot.places = self._stored, slot.state.lists()
            slot.salt = None if slot.state.erased else slot.salt
            slots[subject] = slot
            self._weigh(slot)

    def salts(self, subjects: Iterable[str]) -> dict[str, bytes]:
        """By digest, the salts that are there, read with one query."""
        slots = {subject: self._slot(subject) for subject in subjects if subject != REGISTRY}
        wanted = {
            (subject, slot.state.salt): slot
            for subject, slot in slots.items()
            if slot.state.salt and slot.salt is None and not slot.state.erased
        }
        if wanted:
            found = self._transaction.content(wanted)
            for (_, digest), slot in wanted.items():
                slot.salt = found.get(digest)
        return {s.state.salt: s.salt for s in slots.values() if s.state.salt and s.salt}

    def salt(self, subject: str) -> dict[str, bytes]:
        """As `salts`, for one subject."""
        slot = self._slot(subject) if subject != REGISTRY else None
        if slot and slot.salt and slot.state.salt:
            return {slot.state.salt: slot.salt}
        return self.salts([subject])

    def document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        """An appended entry's document, checked."""
        digest = entry.record.digests()[0]
        if digest in self._unwritten:
            blobs = {digest: self._unwritten[digest]}
        else:
            blobs = self._transaction.content([(state.subject, digest)])
        return Contents(blobs | self.salt(state.subject)).document(state, entry)

    def touched_by(self, name: str, since: int) -> list[str]:
        """Scans the log. Revocations are rare, and an index would slow every other write."""
        signer = b'"by":' + canonical_plain(name)
        subjects: set[str] = set()

        def scan(stretch: Iterable[bytes]) -> None:
            for entry in (self._open(raw) for raw in stretch if signer in raw):
                if entry.record.by == name and entry.index >= since:
                    subjects.update(entry.subjects)

        for start in range(since, self._stored, _SCAN_PAGE):
            scan(self._transaction.entries(start, min(start + _SCAN_PAGE, self._stored)))
        scan(entry.raw for entry in self._appended)
        self.preload(subjects)
        return sorted(subjects)

    def append(self, entry: Entry[Record], content: Mapping[str, bytes]) -> list[Record]:
        """Takes in a checked entry, and returns what the ledger must write next."""
        self._transaction.keep_alive()
        record, changes = entry.record, self._changes
        required = rulebook.add(self, entry)
        self.previous, self.time = leaf_hash(entry.raw), entry.time
        self.size += 1
        self._appended.append(entry)
        self._leaves.append(self.previous)
        if content:
            subject = record.content_subject()
            self._unwritten |= content
            for digest, data in content.items():
                changes.content[subject, digest] = data
            if subject != REGISTRY and (salt := record.own_salt()):
                self._slots[subject].salt = content.get(salt)
        if erased := record.erases():
            changes.erased.append(erased)
            self._slots[erased].salt = None
        return required

    def flush(self, checkpoint: bytes) -> None:
        """Writes what was appended into the transaction, which the caller then commits."""
        changes, appended = self._changes, self._appended
        changes.entries = [(entry.index, entry.raw) for entry in appended]
        changes.subject_index = [(each, e.index) for e in appended for each in e.subjects]
        dirty = {each: self._slots[each] for each, _ in changes.subject_index if each != REGISTRY}
        if self._indexed:
            self._unindexed.update(each for each in dirty if each.startswith(EVENT))
            if self._verified or searching.ends_step(self._stored, self.size):
                self._update_index()
        for subject, slot in dirty.items():
            before, slot.places = slot.places.items(), slot.state.lists()
            changes.unlisted += [(*place, subject) for place in before - slot.places.items()]
            changes.listed += [(*place, subject) for place in slot.places.items() - before]
            slot.size = self.size
            self._weigh(slot)
        self._transaction.write(changes, self.frontier.size, checkpoint)
        self._stored, self._changes, self._appended = self.size, Changes(), []
        self._unwritten = {}
        self.trim()

    def trim(self) -> None:
        """Drops the states used longest ago. Nothing may be waiting for `flush`."""
        self._at_hand.clear()
        while self._weight > _CACHED_ENTRIES:
            self._forget(next(iter(self._slots)))

    def _update_index(self) -> None:
        """Takes in all that is new to the index, unless that is too much for one commit."""
        index, touched, self._unindexed = EventIndex(self._transaction), self._unindexed, set()
        if searching.is_near(progress := index.progress()):
            with suppress(VerificationFailed):  # a damaged event fails no write about another
                touched |= searching.touched(self._transaction, progress.indexed, self._foreign)
                self.preload(touched)
                rows = searching.renewed(map(self.get, touched), progress.indexed)
                index.change(*rows, progress.indexed, self.size)

    def _slot(self, subject: str) -> _Slot:
        slot = self._slots.get(subject)
        if slot is None or slot.size < self._foreign:
            self.preload([subject])
            return self._slots[subject]
        self._slots.move_to_end(subject)
        return slot

    def _weigh(self, slot: _Slot) -> None:
        weight = len(slot.state.entries) + 1
        self._weight += weight - slot.weight
        slot.weight = weight

    def _forget(self, subject: str) -> None:
        if slot := self._slots.pop(subject, None):
            self._weight -= slot.weight
            slot.weight = 0

    def _open(self, raw: bytes) -> Entry[Record]:
        self._transaction.keep_alive()
        return Entry.parse(raw, verified=True) if self._verified else open_stored(raw)
