"""Appends checked entries to a stored log, with the content, tree and indexes that go with them."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from cowitness.common.errors import VerificationFailed
from cowitness.consensus import rulebook
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.local import searching
from cowitness.ledger.local.cache import StateCache
from cowitness.ledger.results.contents import Contents
from cowitness.signing.canonical import canonical_plain
from cowitness.storage.event_index import EventIndex
from cowitness.storage.merkle import Frontier, leaf_hash
from cowitness.storage.schema import STORED_HEIGHT
from cowitness.storage.transaction import PendingRows, Transaction

_SCAN_PAGE = 2048


class LogAppender(StateCache):
    """The writer appends through one, and the auditor replays into another.

    After any exception but a rule's refusal, it is thrown away. Unless it is `indexed`, it leaves
    the event index behind.
    """

    def __init__(self, *, verified: bool = False, indexed: bool = True) -> None:
        super().__init__(verified=verified)
        self.size = 0
        self.previous, self.time = NO_PREVIOUS, 0  # the last entry's leaf hash, and its time
        self.frontier = Frontier()
        self.set_aside: set[int] = set()
        """The entries to append under no subject, as a later record says."""
        self._indexed = indexed
        self._unindexed: set[str] = set()  # the events written since the index's last step
        self._changes = PendingRows()

    def resume(self, transaction: Transaction, size: int) -> None:
        has_moved = size != self._stored
        super().resume(transaction, size)
        if has_moved:
            self.frontier = Frontier.load(size, transaction.hashes)
            (last,) = transaction.entries(size - 1, size)
            self.size, self.previous, self.time = size, leaf_hash(last), self._open(last).time

    def document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        """An appended entry's document, checked."""
        digest = entry.record.digests()[0]
        unwritten = self._changes.content.get(key := (state.subject, digest))
        blobs = self._transaction.content([key]) if unwritten is None else {digest: unwritten}
        return Contents(blobs | self.salts([state.subject])).document(state, entry)

    def touched_by(self, name: str, since: int) -> list[str]:
        """The subjects on which a principal has signed, from entry `since` on.

        It scans the log: revocations are rare, and an index would slow every other write.
        """
        signer = b'"by":' + canonical_plain(name)
        pages = (
            self._transaction.entries(start, min(start + _SCAN_PAGE, self._stored))
            for start in range(since, self._stored, _SCAN_PAGE)
        )
        raws = chain(chain.from_iterable(pages), (raw for _, raw in self._changes.entries))
        subjects: set[str] = set()
        for entry in (self._open(raw) for raw in raws if signer in raw):
            if entry.record.by == name and entry.index >= since:
                subjects.update(entry.subjects)
        self.preload(subjects)
        return sorted(each for each in subjects if self.get(each).entries)  # or all are set aside

    def append(self, entry: Entry[Record], content: Mapping[str, bytes]) -> list[Record]:
        """Takes in a checked entry, and returns what the ledger must write next."""
        self._transaction.keep_alive()
        record, changes = entry.record, self._changes
        counts = entry.index not in self.set_aside
        required = rulebook.add(self, entry) if counts else []
        self.previous, self.time = leaf_hash(entry.raw), entry.time
        self.size += 1
        changes.entries.append((entry.index, entry.raw))
        for subject in entry.subjects if counts else ():
            changes.subject_index.append((subject, entry.index))
        changes.nodes += self.frontier.append(self.previous)[STORED_HEIGHT:]
        if content:
            subject = record.content_subject()
            for digest, data in content.items():
                changes.content[subject, digest] = data
            if counts and subject != REGISTRY and (salt := record.own_salt()):
                self._slot(subject).salt = content.get(salt)
        if erased := record.erases():
            changes.erased.append(erased)
            self._slot(erased).salt = None
        return required

    def flush(self, checkpoint: bytes) -> None:
        """Writes what was appended into the transaction, which the caller then commits."""
        changes = self._changes
        changed = {each: self._slot(each) for each, _ in changes.subject_index if each != REGISTRY}
        if self._indexed:
            self._unindexed.update(each for each in changed if each.startswith(EVENT))
            if self._verified or searching.ends_step(self._stored, self.size):
                self._update_index()
        for subject, slot in changed.items():
            before, after = slot.places, slot.state.lists()
            if before != after:
                changes.unlisted += [(*place, subject) for place in before.items() - after.items()]
                changes.listed += [(*place, subject) for place in after.items() - before.items()]
            slot.size, slot.places = self.size, after
        self._transaction.write(changes, self.size, checkpoint)
        self._stored, self._changes = self.size, PendingRows()
        self.trim()

    def _update_index(self) -> None:
        """Takes in all that is new to the index, unless that is too much for one commit."""
        index, touched, self._unindexed = EventIndex(self._transaction), self._unindexed, set()
        if searching.is_near(progress := index.progress()):
            with suppress(VerificationFailed):  # a damaged event fails no write about another
                touched |= searching.touched(self._transaction, progress.indexed, self._foreign)
                self.preload(touched)
                searching.extend_index(index, map(self.get, touched), progress.indexed, self.size)
