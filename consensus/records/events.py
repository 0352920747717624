"""Records about one event: its terms, what was said of it, and the verdicts."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cowitness.common.text import fold
from cowitness.consensus.format import limits
from cowitness.consensus.format.model import Code, Count, Digest, Id, Name
from cowitness.consensus.records.base import Explained, Record

EVENT = "event:"

Witnesses = Annotated[tuple[Name, ...], Field(min_length=1, max_length=limits.WITNESSES)]
Oracles = Annotated[tuple[Name, ...], Field(max_length=limits.ORACLES)]
Timeout = Annotated[int, Field(gt=0, le=limits.TIMEOUT_SECONDS * 10**6)]
Fields = Annotated[dict[Name, Digest], Field(max_length=limits.FIELDS)]
Method = Literal["human", "single", "oracle", "verifier", "unanimous", "majority", "weighted"]
FindingResult = Literal["upheld", "equal", "neither", "unable"]


class ConsensusVerdict(StrEnum):
    """An event's verdict. `proceeds` says whether an action may rely on it."""

    CONSENSUS_REACHED = "CONSENSUS_REACHED"
    SINGLE_WITNESS = "SINGLE_WITNESS"
    PENDING = "PENDING"
    DIVERGENCE_ESCALATED = "DIVERGENCE_ESCALATED"
    CONSENSUS_FAILED = "CONSENSUS_FAILED"

    @property
    def proceeds(self) -> bool:
        return self in (self.CONSENSUS_REACHED, self.SINGLE_WITNESS)

    @property
    def halts(self) -> bool:
        return self in (self.DIVERGENCE_ESCALATED, self.CONSENSUS_FAILED)


class EventRecord(Record):
    event: Id

    def subjects(self) -> tuple[str, ...]:
        return (EVENT + self.event,)


class Manifest(EventRecord, kind="manifest"):
    """`timeout` is in microseconds from this entry's time, so only the ledger's clock matters.

    `content` holds the question, and the arguments that the witnesses are told. The `labels` stay
    in the log for good. The event takes the policy's newest version, and an opener who gives
    `version` is refused if that is another.
    """

    added = {"content": 2, "labels": 2, "version": 3}
    parts = ("question", "arguments")

    policy: Name
    witnesses: Witnesses
    oracles: Oracles = ()
    orgs: Annotated[tuple[Name, ...], Field(max_length=limits.WITNESSES)] = ()
    timeout: Timeout | None = None
    imported: bool = False
    salt: Digest
    content: Digest | None = None
    labels: dict[Name, Id] = Field(  # a plain default would be deep-copied for every event
        default_factory=dict, max_length=limits.LABELS, json_schema_extra={"default": {}}
    )
    version: Count = 0

    @model_validator(mode="after")
    def _has_each_label_once(self) -> Self:
        if len(self.labels) > 1 and len(set(map(fold, self.labels))) < len(self.labels):
            raise ValueError("a label is given twice; case is ignored")
        return self

    def label(self, key: str) -> str | None:
        return next((value for name, value in self.labels.items() if fold(name) == fold(key)), None)

    def admits(self, org: str | None) -> bool:
        return not self.orgs or (org is not None and fold(org) in map(fold, self.orgs))


class Reopening(EventRecord, kind="reopening", rulebook=3):
    """Ends the round that `manifest` began, and begins the next under the policy's `version`.

    From then on, statements name this one as their `manifest`. `content` holds the reason, and
    `question` a new question. It is signed `as_resolver` where the opener's right is not enough.
    `rulings` counts those of the ending round, so that none is set aside unseen.
    """

    parts = ("reason", "question")

    manifest: Digest
    version: Count
    witnesses: Witnesses
    oracles: Oracles = ()
    timeout: Timeout | None = None
    as_resolver: bool = False
    rulings: Count = 0
    content: Digest
    question: Digest | None = None

    def digests(self) -> tuple[str, ...]:
        return (self.content, self.question) if self.question else (self.content,)

    def documents(self) -> tuple[str, ...]:
        return self.digests()


class ManifestReceipt(EventRecord, kind="manifest-receipt"):
    """Fixes what a manifest, or a reopening, leaves to the ledger.

    `groups` holds places in its witnesses. So does `orgs`, for each organisation, where the policy
    counts those.
    """

    added = {"orgs": 2}

    manifest: Digest
    policy: Digest
    groups: tuple[tuple[Count, ...], ...] = ()
    deadline: Count | None = None
    orgs: tuple[tuple[Count, ...], ...] = ()


class Testimony(EventRecord):
    """A claim as field digests or, with no fields, an abstention. `evidence` counts its items."""

    parts = ("claim", "spelled", "evidence")

    manifest: Digest
    fields: Fields = {}
    content: Digest | None = None
    evidence: Annotated[int, Field(ge=0, le=limits.EVIDENCE_ITEMS)] = 0
    files: Annotated[tuple[Digest, ...], Field(max_length=limits.EVIDENCE_ITEMS)] = ()
    amends: Digest | None = None
    imported: bool = False

    @model_validator(mode="after")
    def _has_its_content(self) -> Self:
        if (self.fields or self.evidence) and self.content is None:
            raise ValueError("a claim or evidence needs content")
        if len(self.files) > self.evidence:
            raise ValueError("every file is an item of evidence")
        return self


class Recollection(Testimony, kind="recollection"):
    """A witness's testimony."""


class Attestation(Testimony, kind="attestation"):
    """An oracle's testimony."""


class Failure(EventRecord, kind="failure", rulebook=3):
    """A witness or an oracle was asked, and could not answer. `content` holds the cause."""

    manifest: Digest
    content: Digest


class Placement(EventRecord, kind="placement", rulebook=2):
    """Where a `statement`'s new values lie among the earlier ones, for fields with a tolerance.

    Of a field's distinct values in order, it says how many are below the new one and not near
    it, how many are below it, and how many are below it or near it.
    """

    statement: Digest
    places: Annotated[dict[Name, tuple[Count, Count, Count]], Field(max_length=limits.FIELDS)] = {}


class BriefRecord(EventRecord, kind="brief"):
    """`exhibits` is the digest of the sorted pairs of claim and content digests to be judged.

    A verifier sees no manifest, so the brief names the `policy`, its `version` if that is not the
    first, and any `question`. After a `reopening` it names that, or it could repeat an earlier one.
    """

    added = {"policy": 2, "question": 2, "version": 3, "reopening": 3}
    parts = (*Testimony.parts, *Manifest.parts)

    exhibits: Digest
    salt: Digest
    supersedes: Digest | None = None
    policy: Name | None = None
    question: Digest | None = None
    version: Count = 0
    reopening: Digest | None = None

    def own_salt(self) -> None:
        """Its `salt` only names the event's."""


class FindingRecord(EventRecord, kind="finding"):
    """A verifier's answer to a brief. `claim` is the digest of the one that it upholds."""

    brief: Digest
    result: FindingResult
    claim: Digest | None = None
    content: Digest

    @model_validator(mode="after")
    def _names_what_it_upholds(self) -> Self:
        if (self.result == "upheld") != (self.claim is not None):
            raise ValueError("a finding names a claim exactly when it upholds one")
        return self


class Resolution(EventRecord, kind="resolution"):
    """Accepts a statement's claim, states another in `fields`, or with neither voids the event.

    `seen` is the digest of the testimony that the resolver had before them.
    """

    parts = ("reason", "claim", "spelled")

    manifest: Digest
    seen: Digest
    accepts: Digest | None = None
    fields: Fields = {}
    replaces: Digest | None = None
    content: Digest


class Deadline(EventRecord, kind="deadline"):
    manifest: Digest


class VerifierTimeout(EventRecord, kind="verifier-timeout"):
    brief: Digest


class VerdictReceipt(EventRecord):
    """`dissenters` holds places in the manifest. `composite`: no one signed the claim whole."""

    verdict: ConsensusVerdict
    method: Method | None = None
    reason: Code | None = None
    claim: Digest | None = None
    composite: bool = False
    dissenters: tuple[Count, ...] = ()
    inputs: Digest
    tally: Digest
    supersedes: Digest | None = None


class Reconciliation(VerdictReceipt, kind="reconciliation"):
    """A verdict that waits for no person."""


class Escalation(VerdictReceipt, kind="escalation"):
    """A halt. Those in `resolvers` or `teams` may rule or, without `resolvers`, any resolver."""

    added = {"teams": 3}

    resolvers: tuple[Name, ...] | None = None
    teams: tuple[Name, ...] = ()


class Erasure(Explained, EventRecord, kind="erasure"):
    def erases(self) -> str:
        return EVENT + self.event
