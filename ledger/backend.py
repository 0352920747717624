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


@dataclass(frozen=True, slots=True)
class Submission:
    """A statement with the content that it names, by digest."""

    statement: Statement[Record]
    content: Mapping[str, bytes] = field(default_factory=dict)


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


@dataclass(frozen=True, slots=True)
class BriefFile:
    """All that a verifier is shown: no name, no count and no order of arrival."""

    entry: Entry[Brief]
    exhibits: Sequence[Exhibit]
    content: Mapping[str, bytes]


class Backend(Protocol):
    def submit(self, submissions: Sequence[Submission]) -> list[Ack]:
        """Appends all, with the receipts they cause, or none. Durable on return (invariant 9)."""

    def sweep(self, subjects: Sequence[str] | None, reader: str | None) -> None:
        """Records the deadlines that have passed: for these subjects, or for all that wait."""

    def read(self, subjects: Sequence[str], reader: str | None) -> Reading: ...

    def listed(
        self, mark: str, start: int, most: int, reader: str | None
    ) -> tuple[Reading, int | None]:
        """The readable files among the next `most` on a list, and where the next page starts."""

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

    def wait(self, size: int, timeout: float) -> None:
        """Returns when the log has grown past `size`, or at the latest after `timeout` seconds."""

    def close(self) -> None: ...
