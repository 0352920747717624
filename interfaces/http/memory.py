"""Shared memory. Writes are signed statements like any other, and go to `/statements`."""

import inspect
from typing import Any

from fastapi import APIRouter, Response

from cowitness.interfaces.http.reads import Page, add_route, plain, takes
from cowitness.interfaces.http.service import Reader, Served
from cowitness.memory import BackendRoute, Conflict, Query, Recall, SharedMemory

router = APIRouter(prefix="/memory", tags=["Shared memory"])

add_route(SharedMemory.rooms, router, "memory")
add_route(SharedMemory.get, router, "memory", path="/show", name="show_memory")
add_route(SharedMemory.history, router, "memory", name="room_history")
add_route(SharedMemory.conflicts, router, "memory")


@router.post("/recall", response_model=Recall)
def recall(service: Served, reader: Reader, asked: Query) -> Response:
    """Live memories that match, each with the other side of its newest open conflicts.

    It changes nothing, and is a POST so that the query stays out of access logs.
    """
    return plain(service.memory.recall(**asked.model_dump(), by=reader).to_json())


@router.get("/links", response_model=Page[Conflict])
@takes(SharedMemory.links, "memory")
def links(service: Served, reader: Reader, **given: Any) -> Response:
    """Every link to one memory, open or closed."""
    found = service.memory.links(**given, by=reader)
    return plain({"items": [each.to_json() for each in found], "next": None})


def _add_backend_route(route: BackendRoute[..., Any]) -> None:
    def answer(service: Served, reader: Reader, body: route.body) -> Any:  # type: ignore[name-defined]
        return route.serve(service.memory, reader, body) or {}

    text = inspect.getdoc(route.method)
    router.post(f"/{route.name}", name=route.name, description=text, response_model=route.answer)(
        answer
    )


for _route in BackendRoute.declared:
    _add_backend_route(_route)
