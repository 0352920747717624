"""The route that takes writes. A statement's signature is its authority, so it needs no token."""

import asyncio
import re

from fastapi import APIRouter, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cowitness.common.errors import VerificationFailed
from cowitness.interfaces.http.problems import answer_for
from cowitness.interfaces.http.service import Served, Service
from cowitness.interfaces.listening import Rejected
from cowitness.ledger.serving import BATCH_SCHEMA, Write, messages, read_batch

router = APIRouter(tags=["Write"])

PATH = f"/v1/{messages.SUBMIT.path}"
_USUAL_QUERY = re.compile(b"(?:since=([0-9]{1,15}))?")
_QUICK_BYTES = 16 * 1024  # checked sooner than a thread could be handed the work
_BODY = {"required": True, "content": {"application/json": {"schema": BATCH_SCHEMA}}}


@router.post(
    f"/{messages.SUBMIT.path}",
    response_model=messages.SUBMIT.answer,
    openapi_extra={"requestBody": _BODY},
)
async def submit(service: Served, request: Request, since: messages.Since = 0) -> Response:
    """Appends all the statements or none, durably. Sending the same again is safe."""
    return await _append(service, request.receive, since)


async def _append(service: Service, receive: Receive, since: int) -> Response:
    body = (await receive())["body"]  # `Admission` has made it one message
    try:
        is_quick = len(body) <= _QUICK_BYTES
        batch = read_batch(body) if is_quick else await asyncio.to_thread(read_batch, body)
    except VerificationFailed as error:  # the client's fault, and not the server's
        raise Rejected(400, error) from None
    answer = await service.commits.submit(Write(batch, since))
    return Response(answer, media_type="application/json")


def with_shortcut(app: ASGIApp, service: Service) -> ASGIApp:
    """Answers an ordinary write ahead of FastAPI, through which it takes 1.4 times the CPU."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        is_write = scope.get("path") == PATH and scope["method"] == "POST"
        if not (is_write and (query := _USUAL_QUERY.fullmatch(scope["query_string"]))):
            return await app(scope, receive, send)
        try:
            answer = await _append(service, receive, int(query[1] or 0))
        except Exception as error:  # noqa: BLE001 (each becomes a problem)
            answer = answer_for(error)
        return await answer(scope, receive, send)

    return route
