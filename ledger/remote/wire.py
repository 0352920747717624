"""Signed statements in JSON: each a DSSE envelope, and its content in base64 by digest."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from cowitness.common.errors import InvalidInput, Refused
from cowitness.consensus.format import limits
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.content import too_large
from cowitness.consensus.records.entries import Statement
from cowitness.ledger.backend import PAGE, Submission
from cowitness.ledger.reading.signatures import verified_in_turn
from cowitness.signing.envelope import Envelope, Verified, decode_base64
from cowitness.signing.syntax import to_base64

STATEMENTS = 10_000
WRITE_BYTES = 64 * limits.MIB  # room for the largest statement's content, in base64


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": required, "properties": properties}


def _array(items: Any, most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": 1, "maxItems": most}


_BASE64 = {"type": "string", "contentEncoding": "base64"}
_ENVELOPE = _object(
    ["payloadType", "payload", "signatures"],
    payloadType={"type": "string"},
    payload=_BASE64,
    signatures=_array(_object(["keyid", "sig"], keyid={"type": "string"}, sig=_BASE64), 1),
)
_STATEMENT = _object(
    ["envelope"],
    envelope=_ENVELOPE,
    content={"type": "object", "additionalProperties": _BASE64},
    spoken={"type": "integer", "description": "How often the signer has testified on the event."},
)
BATCH_SCHEMA = _object(["statements"], statements=_array(_STATEMENT, STATEMENTS))
"""The JSON Schema of a write's body."""


def write_batch(submissions: list[Submission]) -> bytes:
    body = orjson.dumps({"statements": [write_submission(each) for each in submissions]})
    _check_size(submissions, body)
    return body


def read_batch(body: bytes) -> list[Submission]:
    """The statements in a write's body. Raises `VerificationFailed` for a bad signature."""
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InvalidInput("bad-json", f"The body is not JSON: {error}.") from None
    statements = value.get("statements") if isinstance(value, dict) else None
    if not isinstance(statements, list) or not statements:
        raise InvalidInput("bad-request", 'The body is {"statements": […]}, with at least one.')
    _check_size(statements, body)
    submissions = list(read_submissions(statements))
    if any(each.statement.record.by == LEDGER for each in submissions):
        raise Refused(
            "ledger-only",
            "A server takes no statement in the ledger's own name.",
            hint="Name the ledger's folder or its PostgreSQL URL.",
        )
    return submissions


def _check_size(statements: list[Any], body: bytes) -> None:
    if len(statements) > STATEMENTS or len(body) > WRITE_BYTES:
        most = f"{STATEMENTS:,} statements and {WRITE_BYTES // limits.MIB} MiB"
        message = f"A server takes at most {most} at a time."
        raise InvalidInput("too-large", message, "Send smaller batches.")


def write_submission(submission: Submission) -> dict[str, Any]:
    value: dict[str, Any] = {
        "envelope": submission.statement.envelope.to_json(),
        "content": {name: to_base64(data) for name, data in submission.content.items()},
    }
    return value if submission.spoken is None else value | {"spoken": submission.spoken}


def read_submissions(values: Iterable[object]) -> Iterator[Submission]:
    """Yields each once its signature is verified, with only the content that it names."""
    given = [value if isinstance(value, dict) else {} for value in values]
    pages = (
        [Envelope.from_json(each.get("envelope")) for each in given[start : start + PAGE]]
        for start in range(0, len(given), PAGE)
    )
    return map(_submission, verified_in_turn(pages, len(given)), given)


def _submission(envelope: Verified, given: dict[str, Any]) -> Submission:
    content = given.get("content", {})
    if not isinstance(content, dict) or not all(isinstance(v, str) for v in content.values()):
        raise InvalidInput("bad-envelope", "Content maps each digest to base64 text.")
    if sum(map(len, content.values())) * 3 // 4 > limits.CONTENT_BYTES:
        raise too_large("A statement's content", limits.CONTENT_BYTES)
    spoken = given.get("spoken")
    if spoken is not None and type(spoken) is not int:
        raise InvalidInput("bad-envelope", "`spoken` is a number of statements.")
    statement = Statement.open(envelope)
    named = (statement.record.own_salt(), *statement.record.digests())
    blobs = {name: decode_base64(content[name]) for name in named if name and name in content}
    return Submission(statement, blobs, spoken)
