"""Records about actions that rely on a verdict."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cowitness.consensus.format import limits
from cowitness.consensus.format.model import (
    Code,
    Count,
    Digest,
    Id,
    MemoryId,
    Name,
    Nonce,
    StrictModel,
)
from cowitness.consensus.format.permissions import Scope as Scope
from cowitness.consensus.format.permissions import When
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.events import EventRecord

RESOURCE = "resource:"

Answer = Literal["approved", "denied", "withdrawn"]
Result = Literal["done", "failed", "unknown"]
Steps = tuple[str, ...]
"""A dotted path, as its names."""
MaxAge = Annotated[int, Field(gt=0, le=limits.TIMEOUT_SECONDS * 10**6)]

_SINCE_RULEBOOK_3 = {"grant": 3, "expected": 3, "any_claim": 3, "covered": 3}


class Intent(EventRecord):
    """Relies on a `receipt` or, outside the shared scope, on the actor's own `recollection`.

    `claim` is the digest of what the actor will act on. `content` holds the arguments, and as
    many of the actor's own `conditions`. Each of its `memories` must be live, checked and
    uncontested. `max_age` is in microseconds. `grant` is the place, from 0, of the grant that
    applies. `expected` says that the actor itself gave the claim, and `any_claim` that it means
    to act whatever the claim is. A tool's gate gives the arguments that its own rule `covered`, and
    so leaves the rest for the policy to check. No rule reads that.
    """

    parts = ("arguments", "when")

    action: Name
    policy: Name
    receipt: Digest | None = None
    recollection: Digest | None = None
    claim: Digest | None = None
    content: Digest | None = None
    scope: Scope = "shared"
    allow_single: bool = False
    idempotent: bool = False
    memories: Annotated[tuple[MemoryId, ...], Field(max_length=limits.MEMORIES_PER_ACTION)] = ()
    nonce: Nonce
    conditions: Annotated[int, Field(ge=0, le=limits.CONDITIONS)] = 0
    max_age: MaxAge | None = None
    ref: Id | None = None
    grant: Annotated[int, Field(ge=0, lt=limits.GRANTS)] = 0
    expected: bool = False
    any_claim: bool = False
    covered: tuple[Steps, ...] | None = None

    def rulebook(self) -> int:
        return 3 if self.covered == () else super().rulebook()

    @model_validator(mode="after")
    def _has_its_content(self) -> Self:
        if self.conditions and self.content is None:
            raise ValueError("conditions need content")
        return self


class Authorisation(Intent, kind="authorisation"):
    """The action starts. `request` is the one that people approved.

    `attempt`, if it is given, says which of the action's attempts on the event this is, from 1.
    """

    added = {
        "conditions": 2,
        "max_age": 2,
        "ref": 2,
        "request": 2,
        "attempt": 3,
    } | _SINCE_RULEBOOK_3

    request: Digest | None = None
    attempt: Annotated[int, Field(ge=0, le=limits.AUTHORISATIONS + 1)] = 0


class Request(Intent, kind="request", rulebook=2):
    """The action lacks only people's approval."""

    added = _SINCE_RULEBOOK_3


class Inspection(EventRecord):
    """A person's word on an action. On an erased event, the reason has a `salt` of its own."""

    action: Name
    content: Digest
    salt: Digest | None = None

    def content_subject(self) -> str:
        return REGISTRY if self.salt else super().content_subject()


class Approval(Inspection, kind="approval", rulebook=2):
    """A person approves one `request` for an action, denies all, or withdraws both."""

    added = {"salt": 3}

    answer: Answer
    request: Digest | None = None
    nonce: Nonce

    @model_validator(mode="after")
    def _names_what_it_approves(self) -> Self:
        if (self.answer == "approved") != (self.request is not None):
            raise ValueError("an approval names a request exactly when it approves one")
        if self.salt and self.answer != "withdrawn":
            raise ValueError("an erased event takes no answer but a withdrawal")
        return self


class Recheck(EventRecord, kind="recheck", rulebook=2):
    """A `receipt` moved values that actions ran on. `holding` has the places, among the event's
    authorisations, of those whose conditions hold for the new values.
    """

    receipt: Digest
    holding: Annotated[tuple[Count, ...], Field(max_length=limits.AUTHORISATIONS)] = ()


class Hold(Record, kind="hold", rulebook=2):
    """The ledger's note that the attempts with this idempotency `key` use a `once_per` resource.

    It names no event, since everyone who may want the resource reads it.
    """

    added = {"released_by": 3}

    resource: Digest
    key: Digest
    state: Literal["open", "closed", "released"]
    cause: Digest
    released_by: Name | None = None

    def subjects(self) -> tuple[str, ...]:
        return (RESOURCE + self.resource,)


class Outcome(EventRecord, kind="outcome"):
    """How an attempt, or a shadow call, ended. `unknown`: it has ended, and nothing says how."""

    added = {"result": 3}
    parts = ("result",)

    authorisation: Digest
    result: Result
    content: Digest | None = None

    def rulebook(self) -> int:
        return 3 if self.result == "unknown" else 1


class CallTerms(StrictModel):
    """What a caller asked of the gate beside its arguments, as an `Intent` would have it.

    `claim` is given only if the caller said what it expected.
    """

    when: When = ()
    max_age: MaxAge | None = None
    scope: Scope = "shared"
    allow_single: bool = False
    idempotent: bool = False
    any_claim: bool = False
    claim: Digest | None = None
    covered: tuple[Steps, ...] | None = None


class Refusal(EventRecord, kind="refusal"):
    """The gate refused an actor. `content` holds the call, if that was within the limits."""

    added = {"content": 3}
    parts = ("arguments", "terms")

    actor: Name
    action: Name
    cause: Code
    content: Digest | None = None


class ShadowCall(EventRecord, kind="shadow-call", rulebook=3):
    """An actor says that it runs an action without the gate. It permits nothing.

    `content` holds the call. `cause` is the code with which the actor's own checks would have
    refused it.
    """

    parts = Refusal.parts

    action: Name
    content: Digest | None = None
    cause: Code | None = None
    ref: Id | None = None
    nonce: Nonce


class Release(Inspection, kind="release"):
    """A person lets an action be authorised once more. It names the attempt that holds it,
    and that attempt's `outcome` if it has one.

    After a loss of entries no attempt may be on record, and it names none. It `lifts` the
    denials with these ids, and `waives` the uses of a `once_per` resource before that entry.
    """

    added = {"salt": 2, "lifts": 2, "waives": 2}

    authorisation: Digest | None = None
    outcome: Digest | None = None
    lifts: Annotated[tuple[Digest, ...], Field(max_length=limits.REQUESTS)] = ()
    waives: Count | None = None


class Closure(Inspection, kind="closure", rulebook=3):
    """A person ends a failed or doubtful attempt, and the action does not run again.

    It names the attempt, and its `outcome` if it has one.
    """

    authorisation: Digest
    outcome: Digest | None = None


class Review(Inspection, kind="review", rulebook=2):
    """A person has looked at a superseded action in the light of `receipt`. It permits nothing."""

    receipt: Digest
