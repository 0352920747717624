"""A brief as a verifier reads it, checked against the entry that the ledger signed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cowitness.common.errors import InvalidInput, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus.format.digests import (
    claim_digest,
    content_digest,
    field_digests,
    salt_digest,
)
from cowitness.consensus.format.forms import Form
from cowitness.consensus.records import content, events
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.inputs import Exhibit, exhibit_labels, exhibits_digest
from cowitness.ledger.claims.evidence import Evidence, from_citation


@dataclass(frozen=True, slots=True)
class StoredBrief:
    """All that a verifier is shown: no name, no count and no order of arrival."""

    entry: Entry[events.BriefRecord]
    exhibits: Sequence[Exhibit]
    content: Mapping[str, bytes]


@dataclass(frozen=True, kw_only=True)
class BriefClaim:
    """`label` is "A", "B" and so on, in the order of the salted digests, which means nothing."""

    label: str
    digest: str
    claim: dict[str, Any]
    evidence: list[Evidence]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"evidence": [item.to_json() for item in self.evidence]}


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What a verifier judges: conflicting claims and their evidence, without names or counts."""

    event: str
    statement: str
    claims: list[BriefClaim]
    _salt: bytes = field(repr=False)
    question: str | None = None
    form: dict[str, Any] | None = None
    """A JSON Schema for the claims. Their notes are left out, so that no one wins by tone."""

    def to_json(self) -> dict[str, Any]:
        claims = [each.to_json() for each in self.claims]
        asked = {name: value for name in ("question", "form") if (value := getattr(self, name))}
        return {"event": self.event, "statement": self.statement, "claims": claims} | asked


def find_claim(brief: Brief, claim: BriefClaim | str) -> BriefClaim:
    for each in brief.claims:
        if claim in (each, each.label, each.digest):
            return each
    labels = ", ".join(each.label for each in brief.claims)
    raise InvalidInput("not-in-brief", f"The brief has claims {labels}, not {quoted(claim)}.")


def salt_of(brief: Brief) -> bytes:
    """A verifier's own code is handed the brief, and has no use for this."""
    return brief._salt  # noqa: SLF001


def open_brief(event: str, stored: StoredBrief, registry: Registry) -> Brief:
    record, blobs = stored.entry.record, stored.content
    registry.check_signer(stored.entry)
    salt = blobs.get(record.salt, b"")
    _require((record.by, record.event, record.salt) == (LEDGER, event, salt_digest(salt)))
    _require(exhibits_digest(stored.exhibits) == record.exhibits)
    _require(all(n == record.salt or content_digest(salt, b) == n for n, b in blobs.items()))
    form = Form({})
    if record.policy:
        form = registry.numbered(record.policy, record.version or 1).policy.form
    _require(record.question is None or record.question in blobs)
    asked = content.read_document(record, blobs[record.question]) if record.question else {}
    claims: dict[str, BriefClaim] = {}
    label = exhibit_labels(stored.exhibits)
    for digest, name in sorted(stored.exhibits):
        _require(name in blobs)
        document = content.read_document(record, blobs[name])
        voted = form.voted(document.get("claim", {}))
        _require(claim_digest(field_digests(salt, voted)) == digest)
        claim = form.nested(voted)
        new = BriefClaim(label=label[digest], digest=digest, claim=claim, evidence=[])
        evidence = claims.setdefault(digest, new).evidence
        for item in document.get("evidence", []):
            citation = content.Citation(**item)
            _require(citation.file is None or citation.file in blobs)
            if (cited := from_citation(citation, blobs)) not in evidence:
                evidence.append(cited)
    return Brief(
        event=event,
        statement=stored.entry.id,
        claims=list(claims.values()),
        _salt=salt,
        question=asked.get("question"),
        form=form.schema() if form.specs else None,
    )


def _require(holds: bool) -> None:
    if not holds:
        raise VerificationFailed(
            "wrong-content", "The brief is not the one that the ledger signed."
        )
