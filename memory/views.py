"""The verbs' results. `to_json()` is the form that the command line, HTTP and MCP share."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from cowitness.common.text import when
from cowitness.consensus.memory.memories import MemoryStatus
from cowitness.consensus.memory.pairs import PairStatus
from cowitness.ledger.results.views import View
from cowitness.ledger.wording import Part, Phrase, because, names


@dataclass(frozen=True, kw_only=True)
class Room(View):
    """A room's terms and counts. None among `orgs` admits those who have no organisation."""

    name: str
    host: str
    members: list[str]
    orgs: list[str | None]
    everyone: bool
    within_orgs: bool
    owners: dict[str, str]
    open_conflicts: int
    unchecked: int


@dataclass(frozen=True, kw_only=True)
class Ending(View):
    """Who ended a memory's life or closed a conflict, and the memory that `stands` instead."""

    by: str
    time: datetime
    index: int
    reason: str | None
    stands: str | None

    @property
    def phrase(self) -> Phrase:
        """Internal. What follows the word for the new state, on terminal and page."""
        stands = self.stands and Phrase("; ", Part("code", self.stands, self.stands), " stands")
        reason = self.reason and because(self.reason)
        return Phrase("by ", names(self.by), f" at {when(self.time)}", stands, reason)


@dataclass(frozen=True, kw_only=True)
class Memory(View):
    """A memory. After erasure `text` is None, and all else that its author wrote is empty."""

    id: str
    room: str
    text: str | None
    title: str | None
    key: str | None
    tags: list[str]
    metadata: dict[str, Any]
    """The author's own. Nothing in it is vouched for: the signer is `author`."""
    evidence: list[dict[str, Any]]
    author: str
    org: str | None
    time: datetime
    index: int
    private: bool
    owner: str | None
    """The organisation that owned its key when it was written."""
    replaces: str | None
    state: MemoryStatus
    ended: Ending | None
    checked: bool
    """Never true of a private memory."""
    checked_by: str | None
    compromised: bool
    """A key that was revoked since wrote it, or settled one of its conflicts."""
    conflicts: list[str]
    """The ids of its open conflicts."""

    @property
    def newest_conflicts(self) -> list[str]:
        """Internal. The open conflicts whose other sides are shown with it."""
        return self.conflicts[-3:]

    @property
    def flags(self) -> list[str]:
        """Internal. What a reader should notice, in the words that terminal and page show."""
        flags = {
            "private": self.private,
            "contested": self.conflicts,
            "unchecked": self.state == "live" and not (self.checked or self.private),
            "revoked key": self.compromised,
        }
        return [flag for flag, raised in flags.items() if raised]


@dataclass(frozen=True, kw_only=True)
class Conflict(View):
    """Two memories that contradict each other, the older first. Erasing one erases `reason`."""

    id: str
    relation: Literal["contradicts"]
    room: str
    state: PairStatus
    memories: list[Memory]
    detector: str
    version: str
    score: float
    reason: str | None
    time: datetime
    index: int
    owners: list[str]
    """The organisations whose people may settle it. Empty if any human member may."""
    closed: Ending | None
    superseded: list[str] = field(default_factory=list, compare=False)
    """Only in the result of `resolve`: the ids of all the memories that it superseded."""

    @property
    def finding(self) -> Phrase:
        """Internal. Why the two conflict, and which detector says so, on terminal and page."""
        reason = Part("text", self.reason, self.reason) if self.reason else "the reason was erased"
        detector = names(f"{self.detector}/{self.version}")
        return Phrase(reason, " (", detector, f", score {self.score:.2f})")


@dataclass(frozen=True, kw_only=True)
class Recall(View):
    """`memories` holds the matches, best first, each followed by a few that contradict it."""

    memories: list[Memory]
    matched: list[str]
    conflicts: list[Conflict]
    unchecked: list[str]
    """The shared ones among `memories` that may have conflicts which are not found yet."""
    by_meaning: bool
    warning: str | None
    """Why the search may have missed something, such as a model that did not load."""


@dataclass(frozen=True, kw_only=True)
class Checked(View):
    """How many memories were examined, and the conflicts that this was the first to find."""

    examined: int
    conflicts: list[Conflict]
