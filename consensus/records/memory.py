"""Records of shared memory: rooms, memories, and the pairs that contradict each other."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cowitness.common.text import fold
from cowitness.consensus.format import limits
from cowitness.consensus.format.model import Count, Digest, Id, MemoryId, Name, Nonce
from cowitness.consensus.records.base import Explained, Observation, Record

ROOM, MEMORY, PAIR = "room:", "memory:", "pair:"

FULL_SCORE = 1000


def room_subject(name: str) -> str:
    return ROOM + fold(name)


def is_memory_id(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch("[0-9a-f]{16}", text) is not None


def pair_id(a: str, b: str) -> str:
    return "-".join(sorted((a, b)))


class RoomRecord(Record, kind="room"):
    """A room's terms, in full. Null in `orgs` admits the principals that have no organisation.

    `owners` maps a key, or a prefix that ends in `*`, to the organisation that owns its facts.
    """

    room: Name
    host: Name
    members: Annotated[tuple[Name, ...], Field(max_length=limits.MEMBERS)] = ()
    orgs: Annotated[tuple[Name | None, ...], Field(max_length=limits.MEMBERS)] = ()
    everyone: bool = False
    within_orgs: bool = True
    owners: Annotated[dict[Id, Name], Field(max_length=limits.OWNED_KEYS)] = {}
    replaces: Digest | None = None
    nonce: Nonce

    @model_validator(mode="after")
    def _has_one_owner_for_a_key(self) -> Self:
        if len(set(map(fold, self.owners))) < len(self.owners):
            raise ValueError("a key is listed twice among the owners")
        if any("*" in pattern[:-1] for pattern in self.owners):
            raise ValueError("an owner's pattern may have a * only at its end")
        return self

    def subjects(self) -> tuple[str, ...]:
        return (room_subject(self.room),)

    def owner_of(self, key: str | None) -> str | None:
        """The key's own rule decides, or else the longest prefix."""
        if key is None:
            return None
        key, rules = fold(key), {fold(pattern): org for pattern, org in self.owners.items()}
        patterns = (key, *(f"{key[:length]}*" for length in range(len(key), -1, -1)))
        return next((rules[pattern] for pattern in patterns if pattern in rules), None)


class MemoryRecord(Record):
    memory: MemoryId

    def subjects(self) -> tuple[str, ...]:
        return (MEMORY + self.memory,)


class NewMemory(MemoryRecord, kind="memory"):
    """`org` is the author's. The key is content, so only its `owner` stands in the log."""

    parts = ("memory", "evidence")

    room: Name
    org: Name | None = None
    private: bool = False
    owner: Name | None = None
    replaces: MemoryId | None = None
    salt: Digest
    content: Digest
    evidence: Annotated[int, Field(ge=0, le=limits.EVIDENCE_ITEMS)] = 0
    files: Annotated[tuple[Digest, ...], Field(max_length=limits.EVIDENCE_ITEMS)] = ()

    def subjects(self) -> tuple[str, ...]:
        return tuple(MEMORY + each for each in (self.memory, self.replaces) if each)


class Check(Observation, MemoryRecord, kind="memory-check"):
    """The memory was compared with this many `candidates`, and every link found is in the log."""

    detector: Id
    version: Id
    candidates: Count


class Deprecation(MemoryRecord, kind="deprecation"):
    content: Digest | None = None


class MemoryErasure(Explained, MemoryRecord, kind="memory-erasure"):
    def erases(self) -> str:
        return MEMORY + self.memory


class PairRecord(Record):
    """About the pair and both memories, so that each of the three subjects is whole alone."""

    memories: tuple[MemoryId, MemoryId]

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.memories[0] >= self.memories[1]:
            raise ValueError("a pair is two different memories, the lower id first")
        return self

    @property
    def pair(self) -> str:
        return pair_id(*self.memories)

    def subjects(self) -> tuple[str, ...]:
        return (PAIR + self.pair, *(MEMORY + each for each in self.memories))


class Link(Observation, PairRecord, kind="link"):
    """`score` is in thousandths. The reason quotes both memories, so it has its own salt."""

    relation: Literal["contradicts"]
    room: Name
    detector: Id
    version: Id
    score: Annotated[int, Field(ge=0, le=FULL_SCORE)]
    salt: Digest
    content: Digest


class Settlement(PairRecord, kind="settlement"):
    """Names the memory that `stands` and supersedes the other or, with none, dismisses the link."""

    link: Digest
    stands: MemoryId | None = None
    content: Digest | None = None


class Lapse(PairRecord, kind="lapse"):
    """The ledger's receipt that one side is no longer live. If it was `erased`, so is the pair."""

    cause: Digest
    erased: bool = False

    def erases(self) -> str | None:
        return PAIR + self.pair if self.erased else None
