"""The protocol by which a `Ledger` reads and writes its log, in a database or on a server.

A `reader` is the principal on whose behalf something is read. Without one, a database shows
everything, as it would to anyone who can open it, and a server is asked as the first admin.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Protocol

from cowitness.common.errors import VerificationFailed
from cowitness.consensus.events.state import HALTED, EventState
from cowitness.consensus.records.actions import RESOURCE
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import Entry, Statement
from cowitness.consensus.records.events import (
    EVENT,
    BriefRecord,
    ConsensusVerdict,
    Manifest,
    Reopening,
)
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.results.briefs import StoredBrief
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import Search
from cowitness.ledger.results.views import Receipt, moment
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import VerifierKey
from cowitness.storage.timestamps import Timestamp

PAGE = 64
"""How many statements of a long batch are read, checked and admitted at a time."""


@dataclass(slots=True)
class Submission:
    """A statement with the content that it names, by digest."""

    statement: Final[Statement[Record]]
    content: Final[Mapping[str, bytes]] = field(default_factory=dict)
    spoken: Final[int | None] = None
    """For testimony: refuse it unless its signer has made just so many statements on the event.

    With it, two processes that share a key cannot equivocate by accident (invariant 3).
    """


@dataclass(slots=True)
class Ack:
    """A statement's place in the log. `repeated` says that it was there already."""

    entry: Final[Entry[Record]]
    checkpoint: Final[bytes]
    repeated: Final[bool]
    verdict: Final[ConsensusVerdict | None] = None
    """For a manifest, from a database: where its event stood when the batch ended."""
    leaves: Final[Mapping[int, bytes] | None] = None
    """From a database: by index, the leaf hashes of the whole commit, from which proofs follow."""

    def receipt(self) -> Receipt:
        return Receipt(
            index=self.entry.index,
            time=moment(self.entry.time),
            kind=self.entry.record.kind,
            statement=self.entry.id,
            repeated=self.repeated,
            checkpoint=self.checkpoint.decode(),
        )


@dataclass(frozen=True, slots=True)
class Reading:
    """Subjects as they stood in a log of `size`. One that the reader may not see is empty."""

    size: int
    checkpoint: bytes
    registry: Registry
    states: Mapping[str, SubjectState]
    time: int
    """The ledger's clock when they were read. A server's is taken on its word, as in entries."""

    def event(self, state: EventState, reader: str | None) -> LoadedEvent:
        return LoadedEvent(state, self.registry, self.size, reader, self.time)

    def place(self, state: SubjectState, list_name: str) -> int | None:
        """Its position on a list. An overdue event is halted before any entry says so."""
        if list_name == HALTED and isinstance(state, EventState):
            return state.manifest.index if self.event(state, None).is_halted_or_held_up() else None
        return state.lists().get(list_name)

    def registry_entries(self) -> list[Entry[Record]]:
        """The registry's entries about the ledger itself, up to `size`."""
        return [entry for entry in self.registry.common if entry.index < self.size]

    def registry_from(self, start: int) -> tuple[int, list[Entry[Record]]]:
        """How many of the registry's entries come before `start`, and the rest up to `size`.

        The registry itself may have moved on since.
        """
        entries = self.registry.entries
        ids = list(entries)
        first, stop = (
            bisect_left(ids, at, key=lambda each: entries[each].index) for at in (start, self.size)
        )
        return first, [entries[each] for each in ids[first:stop]]


@dataclass(frozen=True, slots=True)
class Changes:
    """Internal. What was appended before the log reached `size`."""

    size: int
    events: frozenset[str] | None
    """The events with new entries. None if any may have changed, as when the registry has."""
    resources: bool = False
    """Whether something that a `once_per` guards was taken or freed."""
    opened: Sequence[Manifest] = ()
    asks_again: bool = False
    """Whether an event that was open before was reopened, or got a brief."""

    @classmethod
    def of(cls, size: int, entries: Sequence[Entry[Record]]) -> "Changes":
        subjects = {subject for each in entries for subject in each.subjects}
        events = frozenset(s.removeprefix(EVENT) for s in subjects if s.startswith(EVENT))
        resources = any(subject.startswith(RESOURCE) for subject in subjects)
        opened = [each.record for each in entries if isinstance(each.record, Manifest)]
        asks_again = any(isinstance(each.record, Reopening | BriefRecord) for each in entries)
        return cls(size, None if REGISTRY in subjects else events, resources, opened, asks_again)


class Rollback(VerificationFailed):
    """The database does not hold a tree that the ledger has signed."""

    def __init__(self, lost: Checkpoint, size: int, source: str) -> None:
        state = f"has only {size:,}" if size < lost.size else "holds another history"
        super().__init__(
            "rollback",
            f"Rollback: the ledger signed {lost.size:,} entries ({source}), but the database "
            f"{state}. Actions in the lost tail may have run.",
            hint="Nothing more is signed until you run `cowitness restore` with a newer backup, "
            "or give the tail up with: cowitness successor --reason TEXT",
        )
        self.lost, self.size = lost, size


class Backend(Protocol):
    def head(self) -> tuple[Sequence[VerifierKey], bytes]:
        """Every key of the ledger, the current one last, and its checkpoint. Both are public."""

    def submit(self, submissions: Iterable[Submission]) -> list[Ack]:
        """Appends all, with the receipts they cause, or none. Durable on return (invariant 9)."""

    def read(self, subjects: Sequence[str], reader: str | None) -> Reading:
        """The subjects' states. Like every method but `submit`, it appends nothing to the log."""

    def listed(
        self,
        list_name: str,
        start: int,
        most: int,
        reader: str | None,
        search: Search | None = None,
    ) -> tuple[Reading, int | None]:
        """The next `most` subjects of a list that the reader sees, and the next one's place.

        Only lists of events take a `search`. If that is newest first, a `start` of 0 is the end.
        """

    def content(
        self, wanted: Collection[tuple[str, str]], reader: str | None, *, first: int | None = None
    ) -> dict[str, bytes]:
        """By digest, the pairs of subject and digest that exist and may be read. Unchecked.

        With `first`, that many bytes of each will do.
        """

    def brief(self, event: str, verifier: str) -> StoredBrief:
        """The claims and evidence that a verifier is to judge."""

    def briefed(self, verifier: str) -> list[str]:
        """The events with a brief that this verifier may answer and has not."""

    def entries(self, start: int, stop: int, reader: str | None) -> list[bytes]:
        """A stretch of the log, for auditors. Unchecked."""

    def prove_inclusion(self, index: int, size: int, reader: str | None) -> list[bytes]: ...

    def prove_consistency(self, old: int, new: int) -> list[bytes]: ...

    def cosigned(self) -> list[bytes]:
        """Checkpoints with cosigners' signatures, newest first. Public, and unchecked."""

    def timestamps(self, start: int) -> tuple[list[Timestamp], int | None]:
        """A page of them from a time on, and where the next starts. Public, and unchecked."""

    def rollback(self) -> Rollback | None:
        """A loss that the ledger itself knows of, and for which it signs nothing."""

    def wait(self, size: int, timeout: float) -> None:
        """Returns when the log has grown past `size`, or at the latest after `timeout` seconds."""

    def changes(self, after: int, timeout: float, reader: str | None) -> Changes:
        """Waits as `wait` does, and says what was appended. Unchecked."""

    def close(self) -> None: ...
