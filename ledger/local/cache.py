"""Loads subjects' states from a database, and keeps the recent ones from commit to commit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from cachetools import LRUCache

from cowitness.consensus import rulebook
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import RegistryState, SubjectState
from cowitness.ledger.reading.saved import SavedRegistry
from cowitness.ledger.reading.stored import open_stored
from cowitness.storage.transaction import Transaction

_CACHED_ENTRIES = 8192


@dataclass(slots=True)
class _Slot:
    state: SubjectState
    size: int = 0
    """The state holds every entry about its subject below this index."""
    places: Mapping[str, int] = field(default_factory=dict)
    """Its position on each list, as the database has it."""
    salt: bytes | None = None


class StateCache:
    """The registry and the subjects' states.

    `verified` skips signatures, for a store that holds only what this process has checked.
    """

    def __init__(self, *, verified: bool) -> None:
        self.registry = Registry()
        self._verified, self._saved = verified, None if verified else SavedRegistry()
        self._in_use: dict[str, _Slot] = {}  # asked for since the last commit, so never evicted
        self._idle = LRUCache[str, _Slot](_CACHED_ENTRIES, lambda slot: len(slot.state.entries) + 1)
        self._stored = 0  # the size of the log in the store
        self._foreign = 0  # its size after the last commit that someone else made

    def resume(self, transaction: Transaction, size: int) -> None:
        """Goes on in a new transaction, with a log of `size`: no fewer entries than known."""
        self._transaction = transaction
        self.trim()
        if size != self._stored:
            raws = transaction.subject_entries([REGISTRY], self._stored, size)[REGISTRY]
            if self._saved:
                self.registry = self._saved.replay(self.registry, raws, self._open)
            else:
                rulebook.replay_registry(self.registry, map(self._open, raws))
            self._stored = self._foreign = size

    def get(self, subject: str) -> SubjectState:
        if slot := self._in_use.get(subject):
            return slot.state
        return RegistryState(self.registry) if subject == REGISTRY else self._slot(subject).state

    def preload(self, subjects: Iterable[str]) -> None:
        """Brings many subjects up to date with one query."""
        behind = {}
        for subject in set(subjects).difference(self._in_use, [REGISTRY]):
            slot = self._idle.pop(subject, None)  # so a state that fails to load is not kept
            if slot and slot.size >= self._foreign:
                self._in_use[subject] = slot
            else:
                behind[subject] = slot or _Slot(rulebook.new_state(subject))
        if not behind:
            return
        start = min(slot.size for slot in behind.values())
        for subject, raws in self._transaction.subject_entries(behind, start, self._stored).items():
            slot = behind[subject]
            if new := [entry for entry in map(self._open, raws) if entry.index >= slot.size]:
                rulebook.replay_subject(slot.state, new, self.registry, self._stored)
            slot.size, slot.places = self._stored, slot.state.lists()
            slot.salt = None if slot.state.erased else slot.salt
            self._in_use[subject] = slot

    def salts(self, subjects: Iterable[str]) -> dict[str, bytes]:
        """By digest, the salts that are there. Those not yet known are read with one query."""
        salts, unread = {}, {}
        for slot in (self._slot(subject) for subject in subjects if subject != REGISTRY):
            if (digest := slot.state.salt) and slot.salt:
                salts[digest] = slot.salt
            elif digest and not slot.state.erased:
                unread[slot.state.subject, digest] = slot
        if unread:
            salts |= self._transaction.content(unread)
            for (_, digest), slot in unread.items():
                slot.salt = salts.get(digest)
        return salts

    def trim(self) -> None:
        """Lets the states in use be evicted. All their changes must have been written."""
        for subject, slot in self._in_use.items():
            if len(slot.state.entries) < _CACHED_ENTRIES:  # else it alone would not fit
                self._idle[subject] = slot
        self._in_use.clear()

    def _slot(self, subject: str) -> _Slot:
        if subject not in self._in_use:
            self.preload([subject])
        return self._in_use[subject]

    def _open(self, raw: bytes) -> Entry[Record]:
        self._transaction.keep_alive()
        return Entry.parse(raw, verified=True) if self._verified else open_stored(raw)
