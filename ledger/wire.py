"""A submission in JSON: a DSSE envelope, and its content in base64 by digest."""

from typing import Any

from cowitness.consensus import limits
from cowitness.consensus.content import too_large
from cowitness.consensus.entries import Statement
from cowitness.ledger.backend import Submission
from cowitness.signing.envelope import Envelope, decode_base64, encode_base64
from cowitness.signing.errors import InvalidInput


def write_submission(submission: Submission) -> dict[str, Any]:
    return {
        "envelope": submission.statement.envelope.to_json(),
        "content": {name: encode_base64(data) for name, data in submission.content.items()},
    }


def read_submission(value: object) -> Submission:
    """Checks the signature, and keeps only the content that the statement names."""
    given = value if isinstance(value, dict) else {}
    content = given.get("content", {})
    if not isinstance(content, dict) or not all(isinstance(v, str) for v in content.values()):
        raise InvalidInput("bad-envelope", "Content maps each digest to base64 text.")
    if sum(map(len, content.values())) * 3 // 4 > limits.CONTENT_BYTES:
        raise too_large("A statement's content", limits.CONTENT_BYTES)
    statement = Statement.open(Envelope.from_json(given.get("envelope")).verify())
    named = (statement.record.own_salt(), *statement.record.digests())
    return Submission(
        statement, {n: decode_base64(content[n]) for n in named if n and n in content}
    )
