"""Content lives beside the log. These checks tie it to the digests that the log holds."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.digests import (
    SALT_BYTES,
    content_digest,
    field_digests,
    salt_digest,
)
from cowitness.consensus.format.model import Count, Digest, StrictModel
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.actions import CallTerms, Intent, Refusal
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import Reopening, Resolution, Testimony
from cowitness.consensus.records.memory import NewMemory
from cowitness.signing.canonical import MAX_DEPTH, canonical, normal, parse_canonical

URI_PATTERN = r"[A-Za-z][A-Za-z0-9+.-]+:[^\x00-\x20]+"
LINES_PATTERN = r"[0-9]{1,9}(-[0-9]{1,9})?"


class Citation(StrictModel):
    """An item of evidence as a document holds it. `file` is the digest of a stored file."""

    name: str | None = None
    file: Digest | None = None
    size: Count | None = None
    uri: Annotated[str, Field(pattern=f"^{URI_PATTERN}$")] | None = None
    lines: Annotated[str, Field(pattern=f"^{LINES_PATTERN}$")] | None = None
    output: str | None = None
    step: str | None = None


_PARTS: Mapping[str, type] = {
    "claim": dict,
    "spelled": dict,
    "evidence": list,
    "reason": str,
    "arguments": object,
    "result": object,
    "memory": dict,
    "question": str,
    "when": list,
    "terms": dict,
}


def check_digests(
    record: Record, salt_name: str | None, blobs: Mapping[str, bytes]
) -> tuple[bytes, dict[str, bytes]]:
    """The salt, and the content that the record names, once each matches its digest."""
    salt = blobs.get(salt_name or "")
    if salt is None:
        raise _missing(record, "salt")
    if len(salt) != SALT_BYTES or salt_digest(salt) != salt_name:
        raise _wrong(record, "its salt does not match the digest")
    named, size = {}, 0
    for digest in record.digests():
        if digest not in blobs:
            raise _missing(record, "content")
        named[digest] = blob = blobs[digest]
        if (size := size + len(blob)) > limits.CONTENT_BYTES:
            raise too_large("A statement's content", limits.CONTENT_BYTES)
        if content_digest(salt, blob) != digest:
            raise _wrong(record, "it does not match the digest")
    return salt, named


def read_document(record: Record, data: bytes) -> dict[str, Any]:
    """The JSON object that a record's `content` names."""
    document = parse_canonical(data, depth=MAX_DEPTH + 1)
    if not isinstance(document, dict):
        raise _wrong(record, "it is not a JSON object")
    for part, value in document.items():
        if part not in record.parts or not isinstance(value, _PARTS[part]):
            raise _wrong(record, f"it has a stray or malformed part {quoted(part)}")
    return document


def check_document(record: Record, digest: str, data: bytes) -> None:
    """For records whose content is a reason, a question, arguments or a result."""
    if len(data) > limits.CLAIM_BYTES:
        raise too_large(f"The content of a {record.kind}", limits.CLAIM_BYTES)
    document = read_document(record, data)
    if isinstance(record, Reopening) and digest == record.question:
        if digest == record.content or document.keys() != {"question"}:
            raise _wrong(record, "its question is not a document of its own")
    elif "reason" in record.parts and not document.get("reason", "").strip():
        raise InvalidInput("reason-required", f"A {record.kind} needs a reason.", "Say why.")
    if isinstance(record, Intent):
        own_conditions(record, document)
    elif "terms" in document:
        CallTerms(**document["terms"])
    if isinstance(record, Refusal) and len(data) > limits.REFUSED_CALL_BYTES:
        raise _wrong(record, "it is larger than a refused call may be")


def call_of(intent: Intent, document: Mapping[str, Any]) -> dict[str, Any]:
    """An intent and its document, as the document of a refusal or of a shadow call."""
    given = {name: value for name, value in intent if name in CallTerms.model_fields}
    given |= {"when": document.get("when", ()), "claim": intent.claim if intent.expected else None}
    terms = normal(CallTerms(**given).model_dump(exclude_defaults=True))
    return {"terms": terms} | {part: document[part] for part in document.keys() & {"arguments"}}


def own_conditions(record: Intent, document: Mapping[str, Any]) -> list[Condition]:
    """The conditions that an actor adds to the policy's."""
    given = document.get("when", [])
    counted = len(given) == record.conditions and ("when" in document) == bool(given)
    if not counted or not all(isinstance(each, dict) for each in given):
        raise _wrong(record, "its conditions are not what the record counts")
    return [Condition(**each) for each in given]


def conditions_of(
    of_policy: Iterable[Condition], intent: Intent, document: Mapping[str, Any]
) -> list[str]:
    """The policy's conditions, and the actor's own, as text."""
    return list(map(str, (*of_policy, *(own_conditions(intent, document) if document else ()))))


def check_claim(
    record: Testimony | Resolution, policy: ConsensusPolicy, salt: bytes, blobs: Mapping[str, bytes]
) -> None:
    if record.content is None:
        return
    data = blobs[record.content]
    document = read_document(record, data)
    claim = document.get("claim", {})
    if len(data) > limits.CLAIM_BYTES and len(canonical(claim)) > limits.CLAIM_BYTES:
        raise too_large("A claim", limits.CLAIM_BYTES)
    if field_digests(salt, policy.form.voted(claim)) != record.fields:
        raise _wrong(record, "its claim does not match the field digests")
    policy.form.check_normal(claim)
    if isinstance(record, Testimony):
        check_evidence(record, document.get("evidence", []), blobs)


def too_large(what: str, limit: int) -> InvalidInput:
    return InvalidInput("too-large", f"{what} may have at most {limit // limits.MIB} MiB.")


def check_evidence(
    record: Testimony | NewMemory, items: list[Any], blobs: Mapping[str, bytes]
) -> None:
    if len(items) != record.evidence or not all(isinstance(item, dict) for item in items):
        raise _wrong(record, "its evidence is not what the record counts")
    citations = [Citation(**item) for item in items]
    if not all(each.file or each.uri or each.output for each in citations):
        raise _wrong(record, "an item of evidence has no file, URI or output")
    cited = {(each.file, each.size) for each in citations if each.file}
    if cited != {(digest, len(blobs[digest])) for digest in record.files}:
        raise _wrong(record, "its evidence names other files")


def _missing(record: Record, what: str) -> InvalidInput:
    return InvalidInput("missing-content", f"The {record.kind}'s {what} is missing.")


def _wrong(record: Record, why: str) -> InvalidInput:
    return InvalidInput("wrong-content", f"The {record.kind}'s content is wrong: {why}.")
