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
"""Salts, documents and evidence files, by digest."""

SMALL_BYTES = 16 * 1024
"""An audit holds on to an entry's content only if it has no more."""


@dataclass(slots=True)
class ContentRef:
    """The digests of the salt and the content that one entry names."""

    index: int
    subject: str
    salt: str
    digests: tuple[str, ...]

    def stored_as(self) -> list[tuple[str, str]]:
        """Returns the pairs of subject and digest under which a ledger stores it, salt first."""
        return [(self.subject, digest) for digest in (self.salt, *self.digests)]


def content_refs(
    entries: Iterable[Entry[Record]], salt_of: Callable[[str], str | None]
) -> dict[int, ContentRef]:
    """Returns the content that entries name, by index.

    `salt_of` gives the digest of a subject's salt, as it stood before these entries.
    """
    found, salts = {}, {}
    for entry in entries:
        record = entry.record
        own, digests = record.own_salt(), record.digests()
        if own or digests:
            subject = record.content_subject()
            if own and subject != REGISTRY:
                salts[subject] = own
            salt = own or salts.get(subject) or salt_of(subject) or ""
            found[entry.index] = ContentRef(entry.index, subject, salt, digests)
    return found


def content_keys(record: Record) -> list[tuple[str, str]]:
    """The pairs of subject and digest under which a ledger stores what a record brings."""
    brought = (record.own_salt(), *record.digests())
    return [(record.content_subject(), digest) for digest in brought if digest]


def size_of(blobs: Blobs) -> int:
    return sum(map(len, blobs.values()))


def stretches(start: int, stop: int) -> Iterator[range]:
    """Splits a range of the log where one entry bundle ends and the next begins."""
    for first in range(start - start % TILE_WIDTH, stop, TILE_WIDTH):
        if stretch := range(max(first, start), min(first + TILE_WIDTH, stop)):
            yield stretch


class LogSource(ABC):
    """A log as of one checkpoint. It is read by `stretches`, in order."""

    scope: ClassVar[Scope]
    size: int
    checkpoint: bytes
    cosigned: Sequence[bytes] = ()
    redacted = False
    may_set_aside = True
    """False spares a search for set-aside records. If that is untrue, the replay fails at one."""

    @abstractmethod
    def entries(self, stretch: range) -> list[bytes]: ...

    @abstractmethod
    def content(self, stretch: range, refs: Sequence[ContentRef]) -> Iterator[Blobs]:
        """Yields what there is of each entry's content. Large blobs are read one at a time."""

    def timestamps(self) -> Iterator[Timestamp]:
        return iter(())

    def document(self, ref: ContentRef) -> Blobs:
        """Reads an earlier entry's salt and document again."""
        only = replace(ref, digests=ref.digests[:1])
        return next(self.content(range(ref.index, ref.index + 1), [only]))

    def confirm_unchanged(self) -> None:
        """Raises if an erasure has taken content away since the checkpoint."""
        return
