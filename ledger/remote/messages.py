"""The routes between client and server, their JSON messages, and the limits on their size."""

from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, WithJsonSchema

from cowitness.common import errors
from cowitness.common.text import printable
from cowitness.consensus.format.limits import MIB
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.signing.envelope import decode_base64
from cowitness.signing.syntax import to_base64

M = TypeVar("M", bound=BaseModel)
H = TypeVar("H", bound="Checkpointed")

QUERY_BYTES = 1 * MIB
CONTENT_BYTES = 48 * MIB  # in one answer, before base64
ANSWER_BYTES = 256 * MIB
SUBJECTS = 500
DIGESTS = 1000
ENTRIES = 256
WAIT_SECONDS = 60


def _from_base64(value: object) -> object:
    try:
        return decode_base64(value) if isinstance(value, str) else value
    except errors.InvalidInput:
        raise ValueError("it is not base64") from None


Binary = Annotated[
    bytes,
    BeforeValidator(_from_base64),
    PlainSerializer(to_base64, return_type=str),
    WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
]
Subject = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
EventId = Annotated[str, Field(min_length=1, max_length=1000, description="The event's id.")]
Position = Annotated[int, Field(ge=0, le=2**53 - 1)]  # every JSON reader carries these exactly
Since = Annotated[Position, Field(description="The size of the last checkpoint that you saw.")]


class ProvenEntry(BaseModel):
    """An entry, and the hashes of its RFC 6962 inclusion proof back to back."""

    entry: Binary
    proof: Binary


class Acknowledged(ProvenEntry):
    """`repeated` says that the statement was in the log already."""

    repeated: bool


class Checkpointed(BaseModel):
    """The checkpoint that all proofs lead to, and the proof that it extends the size `since`."""

    checkpoint: str
    consistency: Binary


class Identity(Checkpointed):
    """The verifier key, and the genesis, rotations and successors that lead to it."""

    key: str
    lineage: list[ProvenEntry]


class Acknowledgements(Checkpointed):
    acks: list[Acknowledged]


class ShownFile(BaseModel):
    """`partial` says that entries are withheld, as from a blind witness."""

    subject: str
    partial: bool
    entries: list[ProvenEntry]


class Files(Checkpointed):
    """`registry` holds the registry's entries from `registry_from` on, and so skips some.

    `time` is the ledger's clock in microseconds, by which a deadline may be overdue.
    """

    registry: list[ProvenEntry]
    registry_skipped: int
    files: list[ShownFile]
    next: int | None = None
    time: int


class EntryRange(Checkpointed):
    """`proof` is for the last entry. Each entry holds the hash of the one before it."""

    entries: list[Binary]
    proof: Binary


class Blobs(BaseModel):
    content: dict[str, Binary]


class ShownBrief(Checkpointed):
    """Each exhibit is the digest of a claim and that of a document which states it."""

    brief: ProvenEntry
    exhibits: list[tuple[str, str]]
    content: dict[str, Binary]


class ChangedEvents(BaseModel):
    size: int
    events: list[str] | None = Field(description="Null if any may have changed.")


class BriefedEvents(BaseModel):
    events: list[str]


class CosignedNotes(BaseModel):
    checkpoints: list[str]


class Timestamped(BaseModel):
    """`token` is an RFC 3161 response, or empty where a cosignature gives the time."""

    checkpoint: Binary
    token: Binary


class TimestampPage(BaseModel):
    items: list[Timestamped]
    next: int | None


class LostTree(BaseModel):
    """A tree that the ledger signed, and that its database of `found` entries does not hold."""

    origin: str
    size: int
    root: Binary
    found: int


class RollbackState(BaseModel):
    lost: LostTree | None


class Proof(BaseModel):
    proof: Binary


class FilesWanted(BaseModel):
    subjects: Annotated[list[Subject], Field(max_length=SUBJECTS)]


class ContentWanted(BaseModel):
    """Pairs of a subject and a digest. With `first`, only that many bytes of each."""

    wanted: Annotated[list[tuple[Subject, Digest]], Field(max_length=DIGESTS)]
    first: Annotated[int, Field(ge=1, le=CONTENT_BYTES // DIGESTS)] | None = None


class SearchWanted(BaseModel, extra="forbid"):
    """A list's filter and order. `awaiting` keeps the events that wait for the reader."""

    where: EventFilter = EventFilter()
    newest_first: bool = False
    acted: bool = False
    awaiting: bool = False
    undecided: bool = False
    resembling: str | None = None
    denied: bool = False

    @classmethod
    def of(cls, search: Search) -> "SearchWanted":
        return cls(**vars(search) | {"awaiting": search.awaiting is not None})

    def search(self, reader: str) -> Search:
        given: dict[str, Any] = vars(self) | {"awaiting": reader if self.awaiting else None}
        return Search(**given)


class Route(NamedTuple, Generic[M]):
    """A path under /v1/, and the message that a server answers with."""

    path: str
    answer: type[M]


IDENTITY = Route("ledger", Identity)
SUBMIT = Route("statements", Acknowledgements)
READ_FILES = Route("files/read", Files)
LIST_FILES = Route("files", Files)
READ_CONTENT = Route("content/read", Blobs)
BRIEF = Route("brief", ShownBrief)
CHANGES = Route("changes", ChangedEvents)
BRIEFS = Route("briefs", BriefedEvents)
READ_ENTRIES = Route("entries", EntryRange)
INCLUSION = Route("proofs/inclusion", Proof)
CONSISTENCY = Route("proofs/consistency", Proof)
COSIGNED = Route("cosigned", CosignedNotes)
TIMESTAMPS = Route("timestamps", TimestampPage)
ROLLBACK = Route("rollback", RollbackState)

Kind = Literal[
    "invalid-input", "not-found", "action-refused", "refused", "verification-failed", "unavailable"
]
KINDS: dict[Kind, type[errors.CowitnessError]] = {
    "invalid-input": errors.InvalidInput,
    "not-found": errors.NotFound,
    "action-refused": errors.ActionRefused,  # before its base class
    "refused": errors.Refused,
    "verification-failed": errors.VerificationFailed,
    "unavailable": errors.Unavailable,
}


class Problem(BaseModel):
    """RFC 9457. `code` is stable; `kind` is its family; `hint` is the way out."""

    title: str
    status: int
    detail: str
    code: Annotated[str, Field(pattern="^[a-z0-9-]{1,60}$")]
    kind: Kind
    hint: str = ""
    index: int | None = None

    def error(self) -> errors.CowitnessError:
        error = KINDS[self.kind](
            self.code, printable(self.detail[:4000]), printable(self.hint[:4000])
        )
        if isinstance(error, errors.VerificationFailed):
            error.index = self.index
        return error


def split_hashes(data: bytes) -> list[bytes]:
    return [data[start : start + 32] for start in range(0, len(data), 32)]
