"""Routes for the log itself: entries with proofs, tiles, a stream, and the health of it all."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable
from functools import wraps
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from cowitness.common.errors import CowitnessError
from cowitness.interfaces.http.problems import answer_for
from cowitness.interfaces.http.service import Bearer, Reader, Served, Service, Wait
from cowitness.interfaces.listening import Rejected
from cowitness.ledger.serving import ROUTES, ReadToken, ServedLedger, messages

router = APIRouter(tags=["The log"])

_TEXT = "text/plain; charset=utf-8"
_JSON = "application/json"
_BYTES = "application/octet-stream"
_EVENTS = "text/event-stream"
_HEARTBEAT_SECONDS = 15
_REST_SECONDS = 0.05


def proving_routes(served: ServedLedger) -> APIRouter:
    """A route for each method in `ROUTES`. It is a POST if the method takes a message."""
    proving = APIRouter(tags=["Read and check"])
    for name, route in ROUTES.items():
        method = getattr(served, name)
        kinds = [each.annotation for each in inspect.signature(method).parameters.values()]
        has_body = any(inspect.isclass(kind) and issubclass(kind, BaseModel) for kind in kinds)
        add = proving.post if has_body else proving.get
        add(f"/{route.path}", response_model=route.answer)(_endpoint(method))
    return proving


def _endpoint(method: Callable[..., BaseModel]) -> Callable[..., Response]:
    """Takes the method's parameters from the request, and its `reader` only from the token."""

    @wraps(method)
    def endpoint(**arguments: Any) -> Response:
        answer = method(**arguments)  # in a Response, FastAPI does not validate it a second time
        return Response(answer.__pydantic_serializer__.to_json(answer), media_type=_JSON)

    parameters = [
        each.replace(annotation=Reader) if name == "reader" else each
        for name, each in inspect.signature(method).parameters.items()
    ]
    vars(endpoint)["__signature__"] = inspect.Signature(parameters)
    return endpoint


def _gives(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/checkpoint", **_gives(_TEXT))
async def checkpoint(service: Served, after: messages.Position = 0, wait: Wait = 0) -> Response:
    """The signed note over the whole log; with `wait`, once the log is larger than `after`."""
    if wait:
        await service.head.wait(after, wait)
    return Response(await asyncio.to_thread(service.ledger.checkpoint), media_type=_TEXT)


@router.get("/tile/entries/{place:path}", **_gives(_BYTES))
def entry_tile(service: Served, reader: Reader, place: str) -> Response:
    """For auditors: a bundle of entries (c2sp.org/tlog-tiles)."""
    return Response(service.served.entry_tile(place, reader), media_type=_BYTES)


@router.get("/tile/{level:int}/{place:path}", **_gives(_BYTES))
def hash_tile(service: Served, level: int, place: str) -> Response:
    """A tile of hashes (c2sp.org/tlog-tiles)."""
    # Not immutable: a successor may fill the same place with other entries.
    headers = {"Cache-Control": "max-age=60"}
    return Response(service.served.hash_tile(level, place), headers=headers, media_type=_BYTES)


@router.get("/stream", **_gives(_EVENTS))
def stream(
    service: Served,
    reader: Reader,
    token: Bearer,
    start: Annotated[int | None, Query(ge=0, description="Default: the next entry.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0, description="Overrides `start`.")] = None,
) -> StreamingResponse:
    """An event for each entry, whose `id` is its index. It ends with the token, on a `problem`."""
    if last_event_id is not None:
        start = last_event_id + 1
    events = _events(service, token, service.head.size() if start is None else start)
    return StreamingResponse(events, headers={"X-Accel-Buffering": "no"}, media_type=_EVENTS)


async def _events(service: Service, token: ReadToken, start: int) -> AsyncIterator[bytes]:
    # An id at once, so that a client which is cut off before any entry resumes from here.
    yield b"id: %d\n\n" % (start - 1) if start else b":\n\n"
    # The heartbeat keeps its own time, or it would tell when hidden entries were passed over.
    beat = time.monotonic() + _HEARTBEAT_SECONDS
    while not service.head.closing:
        try:
            text, start = await asyncio.to_thread(_next_events, service, token, start)
        except (Rejected, CowitnessError) as error:
            yield b"event: problem\ndata: %b\n\n" % bytes(answer_for(error).body)
            return
        if time.monotonic() >= beat:
            text, beat = text + b":\n\n", time.monotonic() + _HEARTBEAT_SECONDS
        if text:
            yield text
        await asyncio.sleep(_REST_SECONDS)
        await service.head.wait(start, min(beat - time.monotonic(), token.expires - time.time()))


def _next_events(service: Service, token: ReadToken, start: int) -> tuple[bytes, int]:
    entries, stop = service.served.log_for(service.reader(token), start)
    lines = (b"id: %d\ndata: %b\n\n" % (e.index, orjson.dumps(e.to_json())) for e in entries)
    return b"".join(lines), stop


class Health(BaseModel):
    entries: int
    healthy: bool | None = Field(None, description="From `up`, on loopback or for a token.")
    parts: dict[str, str] | None = Field(
        None, description='From `up`, for a token: each part, with "ok" or its trouble.'
    )


@router.get("/health", response_model_exclude_none=True)
async def health(service: Served, request: Request) -> Health:
    """Succeeds if the ledger could take a write: it is not stopped, and its key signs."""
    health = Health(entries=await service.health.size(), healthy=None, parts=None)
    if service.parts:
        parts = service.parts()
        if "authorization" in request.headers:
            await asyncio.to_thread(service.require_monitor, request)
            health.parts = {name: trouble or "ok" for name, trouble in parts.items()}
        if health.parts or not service.is_public:
            health.healthy = not any(parts.values())
    return health


@router.get("/metrics", **_gives("text/plain"))
async def metrics(service: Served, request: Request) -> Response:
    """In Prometheus's text format. Beyond loopback it takes a token, as the manual says."""
    if service.is_public:
        await asyncio.to_thread(service.require_monitor, request)
    if service.parts:
        service.metrics.unhealthy.set(sum(map(bool, service.parts().values())))
    try:
        service.metrics.entries.set(await service.health.size())
        service.metrics.database_up.set(1)
    except CowitnessError:
        service.metrics.database_up.set(0)
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
