"""Every entry is about a subject, such as an event. Its state is what its entries add up to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from cowitness.common.errors import Refused
from cowitness.consensus import admin
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.content import check_document
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Principal, Registry


class Subjects(Protocol):
    """What the rules may look at."""

    @property
    def registry(self) -> Registry: ...

    def get(self, subject: str) -> SubjectState:
        """The subject's state, which is empty if the log says nothing of it."""

    def touched_by(self, name: str, since: int) -> Sequence[str]:
        """The sorted subjects of what a principal signed from an entry on."""


class SubjectState(ABC):
    def __init__(self, subject: str) -> None:
        self.subject = subject
        self.entries: dict[str, Entry[Record]] = {}
        """By statement id, in the log's order."""
        self.salt: str | None = None
        """The digest of the salt under which this subject's content is kept."""
        self.erased = False
        self.withheld = False
        """Set when it was read from a redacted export that lacks its content."""
        self.partial = False
        """Set when a reader was shown only some of the entries."""

    def add(self, entry: Entry[Record], registry: Registry) -> None:
        self.entries[entry.id] = entry
        self._apply(entry, registry)

    @abstractmethod
    def _apply(self, entry: Entry[Record], registry: Registry) -> None: ...

    def check(self, entry: Entry[Record], subjects: Subjects, documents: Documents) -> None:
        """Raises unless a submitted statement may come next. Changes nothing."""
        raise Refused("ledger-only", f"Only the ledger writes a {entry.record.kind}.")

    def check_content(
        self, record: Record, salt: bytes, blobs: Mapping[str, bytes], subjects: Subjects
    ) -> None:
        """Raises unless content that matches its digests also says what the record says."""
        for digest in record.digests():
            check_document(record, digest, blobs[digest])

    def voted(self, claim: Mapping[str, Any], entry: Entry[Record]) -> Mapping[str, Any]:
        """The values of an entry's claim for which its record has field digests."""
        return claim

    def required_records(self, entry: Entry[Record], registry: Registry) -> list[Record]:
        """What the ledger must write straight after `entry`, which has been added."""
        return []

    def overdue(self, time: int, registry: Registry) -> Record | None:
        """What the ledger must write before anything else goes into this subject at `time`."""
        return None

    def confirm(self, registry: Registry, size: int) -> None:
        """Raises unless the standing receipts are what the rules give for a log of `size`."""
        return

    def lists(self) -> Mapping[str, int]:
        """The lists in which this subject appears, each with its position there."""
        return {}

    def is_blind_to(self, name: str) -> bool:
        """Whether a reader may not even learn if there is more than it is shown."""
        return False

    def known_to(self, principal: Principal, subjects: Subjects) -> bool:
        """Whether a refusal may tell the principal that this subject exists."""
        return principal.holds("admin") or bool(self.shown_to(principal, subjects))

    @abstractmethod
    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        """The entries that a principal may read, and with them their content."""


Documents = Callable[[SubjectState, Entry[Record]], Mapping[str, Any]]
"""Gives an entry's document, checked against its digests. It is empty if it is not at hand."""


class RegistryState(SubjectState):
    """Lets the registry be treated like any other subject."""

    def __init__(self, registry: Registry) -> None:
        super().__init__(REGISTRY)
        self.entries = registry.entries

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        admin.add(registry, entry)

    def check(self, entry: Entry[Record], subjects: Subjects, documents: Documents) -> None:
        admin.check(subjects.registry, entry)

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        """Every principal needs these to check anything else."""
        return list(self.entries.values())
