"""What a memory backend is asked and answers: ids and counts, since memories come from the log."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from cowitness.consensus.format import limits
from cowitness.consensus.format.model import Id, MemoryId, Name, StrictModel

MOST_RESULTS = 100
QUERY_CHARACTERS = 8192

PairId = Annotated[str, Field(pattern="^[0-9a-f]{16}-[0-9a-f]{16}$")]


class Query(StrictModel):
    """Internal. The arguments of `recall`, checked. They are also its body over HTTP."""

    model_config = ConfigDict(
        defer_build=False,
        json_schema_extra={"description": "With no query, the newest. With no room, all yours."},
    )

    query: Annotated[str, Field(max_length=QUERY_CHARACTERS)] = ""
    room: Name | None = None
    key: Id | None = None
    tags: Annotated[tuple[Name, ...], Field(max_length=limits.TAGS)] = ()
    limit: Annotated[int, Field(ge=1, le=MOST_RESULTS)] = 10


class Matches(BaseModel):
    ids: Annotated[list[MemoryId], Field(max_length=MOST_RESULTS)]
    by_meaning: bool = False
    warning: str | None = None


class RoomCounts(BaseModel):
    open_conflicts: int
    unchecked: int


class Tallies(BaseModel):
    tallies: list[RoomCounts]


class Newest(BaseModel):
    """The ids on one page of a list, and the length of the whole list."""

    ids: list[MemoryId | PairId]
    total: int


class CheckedSlice(BaseModel):
    """A few seconds' checking. `failed` gives each failure's cause, `next` where to go on."""

    examined: int = 0
    linked: list[PairId] = []
    failed: dict[MemoryId, str] = {}
    next: int | None = None


class Supersession(BaseModel):
    """One settlement to sign: of the linked pair of these two, `memory` is superseded."""

    memory: MemoryId
    stands: MemoryId


class Supersessions(BaseModel):
    items: list[Supersession]
