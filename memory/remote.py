"""The memory backend that calls a server, and the bodies of its requests."""

from collections.abc import Sequence
from typing import Annotated, TypeVar, cast

from pydantic import BaseModel, Field, ValidationError

from cowitness.common.errors import Unavailable
from cowitness.consensus.format.model import Count, MemoryId, Name
from cowitness.ledger.backend import Backend
from cowitness.ledger.remote.backend import RemoteBackend
from cowitness.ledger.session import PAGE
from cowitness.memory.backend import Matches, PairId, Progress, Query, Supersession, Tally

M = TypeVar("M", bound=BaseModel)


class RoomsWanted(BaseModel):
    rooms: Annotated[list[Name], Field(max_length=PAGE)]


class Tallies(BaseModel):
    tallies: list[Tally]


class GlanceWanted(BaseModel):
    memory: MemoryId


class CheckWanted(BaseModel):
    """`again` includes the memories that were checked. `start` is the last answer's `next`."""

    room: Name
    again: bool = False
    start: Count = 0


class PairWanted(BaseModel):
    a: MemoryId
    b: MemoryId


class RivalsWanted(BaseModel):
    conflict: PairId
    keep: MemoryId


class Supersessions(BaseModel):
    items: list[Supersession]


class RemoteMemoryBackend:
    def __init__(self, backend: Backend) -> None:
        self._backend = cast(RemoteBackend, backend)

    def search(self, query: Query, reader: str | None) -> Matches:
        return _parse(Matches, self._call("search", query, reader))

    def tally(self, rooms: Sequence[str], reader: str | None) -> list[Tally]:
        return _parse(Tallies, self._call("tally", RoomsWanted(rooms=list(rooms)), reader)).tallies

    def check_quickly(self, memory: str, reader: str | None) -> None:
        self._call("glance", GlanceWanted(memory=memory), reader)

    def check_slice(
        self, room: str | None, again: bool, start: int, reader: str | None
    ) -> Progress:
        wanted = CheckWanted(room=room or "", again=again, start=start)
        return _parse(Progress, self._call("check", wanted, reader))

    def compare(self, a: str, b: str, reader: str | None) -> None:
        self._call("compare", PairWanted(a=a, b=b), reader)

    def link_rivals(self, conflict: str, keep: str, reader: str | None) -> list[Supersession]:
        answer = self._call("rivals", RivalsWanted(conflict=conflict, keep=keep), reader)
        return _parse(Supersessions, answer).items

    def _call(self, verb: str, body: BaseModel, reader: str | None) -> bytes:
        return self._backend.call(f"memory/{verb}", {}, body.model_dump(), reader)


def _parse(kind: type[M], answer: bytes) -> M:
    try:
        return kind.model_validate_json(answer)
    except ValidationError:
        raise Unavailable(
            "bad-answer", "The server's answer is malformed.", "Check the URL, and any proxy."
        ) from None
