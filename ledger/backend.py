"""What a `Ledger` needs from where the log is kept: a database, or a server in front of one.

A `reader` is the principal on whose behalf something is read. Without one, a database shows
everything, as it would to anyone who can open it, and a server is asked as the first admin.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cowitness.consensus.entries import Entry, Statement
from cowitness.consensus.files import File
from cowitness.consensus.hearing import Exhibit
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import Brief
from cowitness.consensus.registry import Registry
from cowitness.ledger.anchor import Rollback
from cowitness.signing.notes import VerifierKey


@dataclass(frozen=True, slots=True)
class Submission:
    """A statement with the content that it names, by digest."""

    statement: Statement[Record]
    content: Mapping[str, bytes] = field(default_factory=dict)
    spoken: int | None = None
    """For testimony: refuse it unless its signer has made just so many statements on the event.

    With it, two processes that share a key cannot equivocate by accident (invariant 3).
    """


@dataclass(frozen=True, slots=True)
class Ack:
    """A statement's place in the log. `repeated` says that it was there already."""

    entry: Entry[Record]
    checkpoint: bytes
    repeated: bool


@dataclass(frozen=True, slots=True)
class Reading:
    """Files as they stood in a log of `size`. One that the reader may not see is empty."""

    size: int
    checkpoint: bytes
    registry: Registry
    files: Mapping[str, File]

    def registry_entries(self, start: int = 0) -> list[Entry[Record]]:
        """Those from `start` up to `size`: the registry itself may have moved on since."""
        entries = list(self.registry.entries.values()) if start <= self.registry.last_index else []
        return [entry for entry in entries if start <= entry.index < self.size]


@dataclass(frozen=True, slots=True)
class BriefFile:
    """All that a verifier is shown: no name, no count and no order of arrival."""

    entry: Entry[Brief]
    exhibits: Sequence[Exhibit]
    content: Mapping[str, bytes]


class Backend(Protocol):
    def head(self) -> tuple[Sequence[VerifierKey], bytes]:
        """Every key of the ledger, the current one last, and its checkpoint. Both are public."""

    def submit(self, submissions: Sequence[Submission]) -> list[Ack]:
        """Appends all, with the receipts they cause, or none. Durable on return (invariant 9)."""

    def sweep(self, subjects: Sequence[str] | None, reader: str | None) -> None:
        """Records the deadlines that have passed: for these subjects, or for all that wait."""

    def read(self, subjects: Sequence[str], reader: str | None) -> Reading: ...

    def listed(
        self, mark: str, start: int, most: int, reader: str | None
    ) -> tuple[Reading, int | None]:
        """The next `most` files on a list that the reader sees, and the place of the one after."""

    def content(self, wanted: Collection[tuple[str, str]], reader: str | None) -> dict[str, bytes]:
        """By digest, the pairs of shelf and digest that exist and may be read. Unchecked."""

    def brief(self, event: str, verifier: str) -> BriefFile: ...

    def briefed(self, verifier: str) -> list[str]:
        """The events with a brief that this verifier may answer and has not."""

    def entries(self, start: int, stop: int, reader: str | None) -> list[bytes]:
        """A stretch of the log, for auditors. Unchecked."""

    def prove_inclusion(self, index: int, size: int, reader: str | None) -> list[bytes]: ...

    def prove_consistency(self, old: int, new: int) -> list[bytes]: ...

    def cosigned(self) -> list[bytes]:
        """Checkpoints with cosigners' signatures, newest first. Public, and unchecked."""

    def rollback(self) -> Rollback | None:
        """A loss that the ledger itself knows of, and for which it signs nothing."""

    def wait(self, size: int, timeout: float) -> None:
        """Returns when the log has grown past `size`, or at the latest after `timeout` seconds."""

    def close(self) -> None: ...
