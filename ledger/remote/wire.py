"""A submission in JSON: a DSSE envelope, and its content in base64 by digest."""

from collections.abc import Iterable, Iterator
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.consensus.format import limits
from cowitness.consensus.records.content import too_large
from cowitness.consensus.records.entries import Statement
from cowitness.ledger.backend import PAGE, Submission
from cowitness.ledger.reading.signatures import verified_in_turn
from cowitness.signing.envelope import Envelope, Verified, decode_base64
from cowitness.signing.syntax import to_base64


def write_submission(submission: Submission) -> dict[str, Any]:
    value: dict[str, Any] = {
        "envelope": submission.statement.envelope.to_json(),
        "content": {name: to_base64(data) for name, data in submission.content.items()},
    }
    return value if submission.spoken is None else value | {"spoken": submission.spoken}


def read_submissions(values: Iterable[object]) -> Iterator[Submission]:
    """Each once its signature holds, and with only the content that it names."""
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
