"""Writing. A statement's signature is its authority, so no token is needed."""

import asyncio
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from cowitness.consensus.records.base import LEDGER
from cowitness.interfaces.http.problems import Rejected
from cowitness.interfaces.http.service import Since, as_json, service_of
from cowitness.ledger.backend import Submission
from cowitness.ledger.remote.messages import STATEMENTS, Acknowledgements, batch_too_large
from cowitness.ledger.wire import read_submission
from cowitness.signing.errors import InvalidInput, Refused, VerificationFailed

router = APIRouter(tags=["Write"])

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
_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _BATCH}}}}


@router.post("/statements", response_model=Acknowledgements, openapi_extra=_BODY)
async def submit(request: Request, since: Since = 0) -> Response:
    """Appends all the statements or none, durably. Sending the same again is safe."""
    service, body = await service_of(request), await request.body()
    submissions = _read(body) if len(body) <= _QUICK_BYTES else await asyncio.to_thread(_read, body)
    return as_json(await service.commits.submit(submissions, since))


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
        submissions = [read_submission(each) for each in statements]
    except VerificationFailed as error:
        raise Rejected(400, error) from None
    if any(each.statement.record.by == LEDGER for each in submissions):
        raise Refused(
            "ledger-only",
            "A server takes no statement in the ledger's own name.",
            hint="Name the ledger's folder or its PostgreSQL URL.",
        )
    return submissions
