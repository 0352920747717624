"""Shared memory. Writes are signed statements like any other, and go to `/statements`."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from cowitness.interfaces.http.reads import _page, plain
from cowitness.interfaces.http.service import Position, Reader, Served, as_json
from cowitness.ledger.session import PAGE
from cowitness.memory import Conflict, Memory, Recall, Room, backend, remote
from cowitness.memory.base import backend_of

router = APIRouter(prefix="/memory", tags=["Shared memory"])

Text = Annotated[str, Query(max_length=1000)]
Limit = Annotated[int, Query(ge=1, le=PAGE, description="The most items on a page.")]


class RoomList(BaseModel):
    items: list[Room]


class Memories(BaseModel):
    """`next` is the following page's `start`, or null on the last."""

    items: list[Memory]
    next: int | None


class Conflicts(BaseModel):
    items: list[Conflict]
    next: int | None


@router.get("/rooms", response_model=RoomList)
def rooms(service: Served, reader: Reader) -> Response:
    """The rooms that you may read, each with its number of open conflicts."""
    return plain({"items": [room.to_json() for room in service.memory.rooms(by=reader)]})


@router.post("/recall", response_model=Recall)
def recall(service: Served, reader: Reader, asked: backend.Query) -> Response:
    """Live memories that match, each with the other side of its newest open conflicts.

    It changes nothing, and is a POST so that the query stays out of access logs.
    """
    return plain(service.memory.recall(**asked.model_dump(), by=reader).to_json())


@router.get("/show", response_model=Memory)
def show_memory(service: Served, reader: Reader, memory: Text) -> Response:
    """One memory, live or not."""
    return plain(service.memory.get(memory, by=reader).to_json())


@router.get("/links", response_model=Conflicts)
def links(service: Served, reader: Reader, memory: Text) -> Response:
    """Every link to one memory, open or closed."""
    found = service.memory.links(memory, by=reader)
    return plain({"items": [each.to_json() for each in found], "next": None})


@router.get("/history", response_model=Memories)
def room_history(
    service: Served, reader: Reader, room: Text, start: Position = 0, limit: Limit = PAGE
) -> Response:
    """All that was written in a room, oldest first."""
    found = service.memory.history(room, start=start, by=reader)
    return _page(((each.index, [each]) for each in found), limit)


@router.get("/conflicts", response_model=Conflicts)
def conflicts(
    service: Served,
    reader: Reader,
    room: Annotated[str | None, Query(max_length=1000)] = None,
    closed: bool = False,
    start: Position = 0,
    limit: Limit = PAGE,
) -> Response:
    """The open conflicts, oldest first; with `closed`, all of them."""
    found = service.memory.conflicts(room, closed=closed, start=start, by=reader)
    return _page(((each.index, [each]) for each in found), limit)


@router.post("/search", response_model=backend.Matches)
def search(service: Served, reader: Reader, asked: backend.Query) -> Response:
    """The ids that `/recall` would match, for clients that read and verify the entries."""
    return as_json(backend_of(service.memory).search(asked, reader))


@router.post("/tally", response_model=remote.Tallies)
def tally(service: Served, reader: Reader, wanted: remote.RoomsWanted) -> Response:
    """For each room, its numbers of open conflicts and of unchecked memories."""
    return as_json(remote.Tallies(tallies=backend_of(service.memory).tally(wanted.rooms, reader)))


@router.post("/glance")
def glance(service: Served, reader: Reader, wanted: remote.GlanceWanted) -> Response:
    """Does at once as much of a new memory's check as needs no model."""
    backend_of(service.memory).check_quickly(wanted.memory, reader)
    return plain({})


@router.post("/check", response_model=backend.Progress)
def check(service: Served, reader: Reader, wanted: remote.CheckWanted) -> Response:
    """Checks a room for a few seconds. Repeat it from `next` until that is null."""
    done = backend_of(service.memory).check_slice(wanted.room, wanted.again, wanted.start, reader)
    return as_json(done)


@router.post("/compare")
def compare(service: Served, reader: Reader, wanted: remote.PairWanted) -> Response:
    """Judges two memories. If they conflict, `/links` shows it afterwards."""
    backend_of(service.memory).compare(wanted.a, wanted.b, reader)
    return plain({})


@router.post("/rivals", response_model=remote.Supersessions)
def rivals(service: Served, reader: Reader, wanted: remote.RivalsWanted) -> Response:
    """Links the other values under a conflict's key, so that one batch can settle them all.

    Sign a settlement for each item in order, then one for the conflict. The list is empty unless
    you may settle the conflict.
    """
    items = backend_of(service.memory).link_rivals(wanted.conflict, wanted.keep, reader)
    return as_json(remote.Supersessions(items=items))
