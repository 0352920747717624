"""The interface through which an audit or an export reads an untrusted log and its content."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.audit.findings import Scope
from cowitness.storage.tiles import TILE_WIDTH
from cowitness.storage.timestamps import Timestamp

Blobs = dict[str, bytes]
Progress = Callable[[int, int], None]
"""Called with the entries done, and the entries in all."""

SMALL_BYTES = 16 * 1024
"""An audit holds on to an entry's content only if it has no more."""


@dataclass(slots=True)
class Need:
    """The content that one entry names."""

    index: int
    subject: str
    salt: str
    digests: tuple[str, ...]


def needs(entries: Iterable[Entry[Record]], salt_of: Callable[[str], str | None]) -> list[Need]:
    """`salt_of` gives the digest of a content subject's salt, as it stood before these entries."""
    found, salts = [], {}
    for entry in entries:
        record = entry.record
        own, digests = record.own_salt(), record.digests()
        if own or digests:
            subject = record.content_subject()
            if own and subject != REGISTRY:
                salts[subject] = own
            salt = own or salts.get(subject) or salt_of(subject) or ""
            found.append(Need(entry.index, subject, salt, digests))
    return found


def size_of(blobs: Blobs) -> int:
    return sum(map(len, blobs.values()))


def stretches(start: int, stop: int) -> Iterator[range]:
    """A part of the log, cut where one entry bundle ends and the next begins."""
    for first in range(start - start % TILE_WIDTH, stop, TILE_WIDTH):
        if stretch := range(max(first, start), min(first + TILE_WIDTH, stop)):
            yield stretch


class Source(ABC):
    """A log as of one checkpoint. It is read by `stretches`, in order."""

    scope: ClassVar[Scope]
    size: int
    checkpoint: bytes
    cosigned: Sequence[bytes] = ()
    redacted = False

    @abstractmethod
    def entries(self, stretch: range) -> list[bytes]: ...

    @abstractmethod
    def content(self, stretch: range, wanted: Sequence[Need]) -> Iterator[Blobs]:
        """For each need in turn, what there is of it. Large blobs are read one at a time."""

    def timestamps(self) -> Iterator[Timestamp]:
        return iter(())

    def document(self, need: Need) -> Blobs:
        """One entry's salt and document, out of turn."""
        only = replace(need, digests=need.digests[:1])
        return next(self.content(range(need.index, need.index + 1), [only]))

    def replayed(self, stretch: range, leaves: list[bytes]) -> None:
        """Is told the leaf hashes of entries that have passed."""
        return

    def confirm_unchanged(self) -> None:
        """Raises if an erasure has taken content away since the checkpoint."""
        return
