"""The log as server-sent events: each entry that the reader may see, from any point on."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from cowitness.common.errors import CowitnessError
from cowitness.interfaces.http.problems import answer_for
from cowitness.interfaces.http.service import Bearer, Reader, Served, Service
from cowitness.interfaces.listening import Rejected
from cowitness.ledger.remote.messages import ENTRIES
from cowitness.ledger.remote.tokens import Token
from cowitness.ledger.results.views import as_log_entry

router = APIRouter(tags=["Read as JSON"])

_HEARTBEAT_SECONDS = 15
_REST_SECONDS = 0.05
_MEDIA_TYPE = "text/event-stream"


@router.get(
    "/stream", response_class=StreamingResponse, responses={200: {"content": {_MEDIA_TYPE: {}}}}
)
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
    return StreamingResponse(events, headers={"X-Accel-Buffering": "no"}, media_type=_MEDIA_TYPE)


async def _events(service: Service, token: Token, start: int) -> AsyncIterator[bytes]:
    # An id at once, so that a client which is cut off before any entry resumes from here.
    yield b"id: %d\n\n" % (start - 1) if start else b":\n\n"
    # The heartbeat keeps its own time, or it would tell when hidden entries were passed over.
    beat = time.monotonic() + _HEARTBEAT_SECONDS
    while not service.head.closing:
        try:
            text, start = await asyncio.to_thread(_next_stretch, service, token, start)
        except (Rejected, CowitnessError) as error:
            yield b"event: problem\ndata: %b\n\n" % bytes(answer_for(error).body)
            return
        if time.monotonic() >= beat:
            text, beat = text + b":\n\n", time.monotonic() + _HEARTBEAT_SECONDS
        if text:
            yield text
        await asyncio.sleep(_REST_SECONDS)
        await service.head.wait(start, min(beat - time.monotonic(), token.expires - time.time()))


def _next_stretch(service: Service, token: Token, start: int) -> tuple[bytes, int]:
    entries, stop = service.backend.shown(start, ENTRIES, service.reader(token))
    lines = (
        b"id: %d\ndata: %b\n\n" % (each.index, orjson.dumps(as_log_entry(each).to_json()))
        for each in entries
    )
    return b"".join(lines), stop
