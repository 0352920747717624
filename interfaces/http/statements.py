"""The route that takes writes. A statement's signature is its authority, so it needs no token."""

import asyncio
import re
from typing import Any
from urllib.parse import parse_qsl

import orjson
from fastapi import HTTPException, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cowitness.common.errors import InvalidInput, Refused, VerificationFailed
from cowitness.consensus.records.base import LEDGER
from cowitness.interfaces.http import problems
from cowitness.interfaces.http.commits import Commits
from cowitness.interfaces.listening import Rejected
from cowitness.ledger.backend import Submission
from cowitness.ledger.remote.messages import STATEMENTS, batch_too_large
from cowitness.ledger.remote.wire import read_submissions

PATH = "/v1/statements"

_SIZE = re.compile("[0-9]{1,20}")
_QUICK_BYTES = 16 * 1024  # checked sooner than a thread could be handed the work


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": required, "properties": properties}


def _array(items: Any, most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": 1, "maxItems": most}


_BASE64 = {"type": "string", "contentEncoding": "base64"}
_SIGNATURE = _object(["keyid", "sig"], keyid={"type": "string"}, sig=_BASE64)
_ENVELOPE = _object(
    ["payloadType", "payload", "signatures"],
    payloadType={"type": "string"},
    payload=_BASE64,
    signatures=_array(_SIGNATURE, 1),
)
_STATEMENT = _object(
    ["envelope"],
    envelope=_ENVELOPE,
    content={"type": "object", "additionalProperties": _BASE64},
    spoken={"type": "integer", "description": "How often the signer has testified on the event."},
)
_BATCH = _object(["statements"], statements=_array(_STATEMENT, STATEMENTS))
_ANSWER = {"$ref": "#/components/schemas/Acknowledgements"}
OPERATION = {
    "operationId": "submit",
    "tags": ["Write"],
    "summary": "Submit",
    "description": "Appends all the statements or none, durably. Sending the same again is safe.",
    "parameters": [{"name": "since", "in": "query", "schema": {"type": "integer", "minimum": 0}}],
    "requestBody": {"required": True, "content": {"application/json": {"schema": _BATCH}}},
    "responses": {
        "200": {"description": "Durable.", "content": {"application/json": {"schema": _ANSWER}}},
        **problems.DESCRIBED,
    },
}


class Statements:
    """Answers `PATH` ahead of the framework, which would cost more than the commit does."""

    def __init__(self, app: ASGIApp, commits: Commits) -> None:
        self._app, self._commits = app, commits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != PATH:
            return await self._app(scope, receive, send)
        try:
            answer = await self._submit(scope, receive)
        except Exception as error:  # noqa: BLE001 (each becomes a problem)
            answer = problems.answer_for(error)
        return await answer(scope, receive, send)

    async def _submit(self, scope: Scope, receive: Receive) -> Response:
        if scope["method"] != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        since = dict(parse_qsl(scope["query_string"].decode("latin-1"), True)).get("since", "0")
        if not _SIZE.fullmatch(since):
            raise InvalidInput("bad-request", "`since` is the size of a checkpoint.")
        body = (await receive()).get("body", b"")  # `Admission` has made it one message
        batch = _read(body) if len(body) <= _QUICK_BYTES else await asyncio.to_thread(_read, body)
        answer = await self._commits.submit(batch, int(since))
        return Response(answer, media_type="application/json")


def _read(body: bytes) -> list[Submission]:
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InvalidInput("bad-json", f"The body is not JSON: {error}.") from None
    statements = value.get("statements") if isinstance(value, dict) else None
    if not isinstance(statements, list) or not statements:
        raise InvalidInput("bad-request", 'The body is {"statements": […]}, with at least one.')
    if len(statements) > STATEMENTS:
        raise batch_too_large()
    try:
        submissions = list(read_submissions(statements))
    except VerificationFailed as error:
        raise Rejected(400, error) from None
    if any(each.statement.record.by == LEDGER for each in submissions):
        raise Refused(
            "ledger-only",
            "A server takes no statement in the ledger's own name.",
            hint="Name the ledger's folder or its PostgreSQL URL.",
        )
    return submissions
