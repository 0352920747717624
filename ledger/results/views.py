"""What the verbs return. `to_json()` is the form that the command line, HTTP and MCP share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, Literal, get_args

from cowitness.consensus.actions.attempts import AttemptState
from cowitness.consensus.records.actions import Result, Scope
from cowitness.consensus.records.admin import Role
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import ConsensusVerdict, FindingResult, Method

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

SpeakerState = Literal["claimed", "abstained", "silent", "failed", "equivocated", "revoked", "late"]
Fate = Literal["run", "ask", "refuse", "unknown"]
ANSWERS = get_args(Fate)
Standing = Literal["counted", "amended", "equivocation", "late", "discounted"]


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


@dataclass(frozen=True, kw_only=True)
class View:
    def to_json(self) -> dict[str, Any]:
        return {each.name: _json(getattr(self, each.name)) for each in fields(self)}


def _json(value: object) -> Any:
    if isinstance(value, View):
        return value.to_json()
    if isinstance(value, list | tuple):
        return [_json(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return str(value) if isinstance(value, ConsensusVerdict) else value


@dataclass(frozen=True, kw_only=True)
class Receipt(View):
    """A statement is durably in the log.

    Keep `checkpoint`: `verify --since` then fails for any history that leaves the statement out.
    """

    index: int
    time: datetime
    kind: str
    statement: str
    repeated: bool
    checkpoint: str


@dataclass(frozen=True, kw_only=True)
class LogEntry(View):
    """`content` is what the record's digests stand for, where it was asked for and not erased."""

    index: int
    time: datetime
    kind: str
    by: str
    statement: str
    record: Mapping[str, Any]
    content: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class PrincipalInfo(View):
    """A principal as it is enrolled now, with its first Ed25519 `key`. A person may have none."""

    name: str
    key: str | None
    roles: list[Role]
    org: str | None
    group: str | None
    human: bool
    revoked: bool
    teams: list[str] = field(default_factory=list)
    owner: str | None = None


@dataclass(frozen=True, kw_only=True)
class KeyInfo(View):
    """A principal's key, which entry `index` brought and entry `ended` withdrew.

    A passkey signs only at its `site`.
    """

    id: str
    key: str
    kind: Literal["ed25519", "passkey", "invitation"]
    label: str | None
    site: str | None
    index: int
    added: datetime
    ended: int | None


def key_id(key: object) -> str:
    """A short name for a key, from its text. It is unique only among one principal's keys."""
    return sha256(str(key).encode()).hexdigest()[:16]


@dataclass(frozen=True, kw_only=True)
class Invited(Receipt):
    """An invitation. Its `link` holds a private key, which is kept nowhere else."""

    name: str
    link: str = field(repr=False)
    expires: datetime


@dataclass(frozen=True, kw_only=True)
class Said(View):
    """One signed statement of a witness or oracle. `claim` is None if it abstains or is erased."""

    index: int
    statement: str
    standing: Standing
    claim: dict[str, Any] | None
    claim_digest: str | None
    spelled: dict[str, Any]
    evidence: list[dict[str, Any]]
    imported: bool


@dataclass(frozen=True, kw_only=True)
class Speaker(View):
    """`claim` is the one that counts, or a late one. `statements` has this round's testimony."""

    name: str
    state: SpeakerState
    claim: dict[str, Any] | None
    dissents: bool
    group: list[str]
    statements: list[Said]
    failure: str | None = None
    """The cause of its last failure, while it has given no answer."""


@dataclass(frozen=True, kw_only=True)
class Count(View):
    """One question's tally, in seats or weights. `field` is None for the claim as a whole.

    Each of the `camps` names witnesses whose answers are all equal or near, the largest first.
    """

    camps: list[list[str]] = field(default_factory=list)
    field: str | None
    votes: list[int]
    silent: int
    spoiled: int
    decided: bool
    required: bool = True
    within: str | None = None


@dataclass(frozen=True, kw_only=True)
class VerdictReceiptInfo(View):
    """The method and dissenters are as they were at `index`."""

    index: int
    time: datetime
    statement: str
    kind: str
    verdict: ConsensusVerdict
    method: Method | None
    dissenters: list[str]
    supersedes: int | None


@dataclass(frozen=True, kw_only=True)
class FindingInfo(View):
    """A verifier's answer to a brief. `claim_digest` is that of the claim that it upheld."""

    index: int
    by: str
    result: FindingResult
    claim_digest: str | None
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class RulingInfo(View):
    """`people` gave this same ruling. One that is not `current` was of other testimony."""

    index: int
    by: str
    accepts: str | None
    void: bool
    reason: str | None
    people: list[str] = field(default_factory=list)
    claim: dict[str, Any] | None = None
    current: bool = True


@dataclass(frozen=True, kw_only=True)
class Action(View):
    """One authorisation. `receipt` is the entry it relied on; None means its own recollection."""

    event: str
    action: str
    by: str
    state: AttemptState
    needs_person: bool
    index: int
    time: datetime
    authorisation: str
    receipt: int | None
    superseded: bool
    scope: Scope
    idempotent: bool
    memories: list[str]
    arguments: Any
    result: Any
    when: list[str] = field(default_factory=list)
    """The policy's conditions, and the actor's own."""
    ref: str | None = None
    approvers: list[str] = field(default_factory=list)
    discounted_approvers: list[str] = field(default_factory=list)
    """Those of `approvers` whose approval no longer counts, since their key was found stolen."""
    undone: bool = False
    reviewed: bool = False
    """It is superseded, and a person has looked at it since."""
    event_index: int = 0
    """The entry that opened its event. A list's `start` goes by this."""


@dataclass(frozen=True, kw_only=True)
class UngatedCall(View):
    """An actor's word that it ran an action in shadow. Nothing authorised it.

    `cause` is the code with which its gate would have refused it before asking the ledger.
    """

    event: str
    action: str
    by: str
    index: int
    time: datetime
    statement: str
    arguments: Any
    cause: str | None
    outcome: Result | None
    result: Any
    released: bool
    ref: str | None


@dataclass(frozen=True, kw_only=True)
class PersonsAnswer(View):
    """A person's last word on a request, or on its action."""

    by: str
    index: int
    reason: str | None
    lapses: datetime | None = None
    """When an approval stops counting."""


@dataclass(frozen=True, kw_only=True)
class Lack(View):
    """What the gate would refuse with."""

    code: str
    message: str
    hint: str


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest(View):
    """An action that lacks only approvals. It would run with `arguments`, on `claim`.

    Those in `approvers` or `teams` may approve or, where `approvers` is None, the event's
    resolvers. One that is `stranded` would not run even if they did, and `obstacle` says why. One
    that waits with `denials` is a corrected call, which those who denied the first must approve.
    """

    event: str
    action: str
    request: str
    by: str
    index: int
    time: datetime
    state: Literal["waiting", "approved", "denied", "stranded"]
    question: str | None
    arguments: Any
    claim: dict[str, Any] | None
    when: list[str]
    ref: str | None
    idempotent: bool
    needed: int
    approvers: list[str] | None
    approvals: list[PersonsAnswer]
    denials: list[PersonsAnswer]
    teams: list[str] = field(default_factory=list)
    obstacle: Lack | None = None
    approval_lasts: str | None = None
    """For how long an approval counts, such as "24h"."""
    event_index: int = 0
    """The entry that opened its event. A list's `start` goes by this."""


@dataclass(frozen=True, kw_only=True)
class ListedAction(View):
    """An action that the policy lists. It `lacks` nothing if a permitted actor can run it now."""

    action: str
    lacks: list[Lack]


@dataclass(frozen=True, kw_only=True)
class ActionOutlook(View):
    """Internal. What the gate would say of an action: why it is `blocked`, or else its `approvals`.

    That has several numbers where the action's arguments decide between grants.
    """

    action: str
    blocked: str | None
    approvals: list[int]
    limits_arguments: bool
    undoes: str | None


@dataclass(frozen=True, kw_only=True)
class Preview(View):
    """Internal. An event's `status` after a ruling or a reopening, and its listed `actions` then.

    A ruling has its `claim` as it would be signed, and the fields that are `left_open` to other
    witnesses. If it `waits` for more people, all this is as it would be once they have given it.
    """

    status: Status
    claim: dict[str, Any]
    left_open: list[str]
    actions: list[ActionOutlook] | None
    waits: bool
    bars_approving: bool
    """Whether its signer could then approve no action on the event."""


@dataclass(frozen=True, kw_only=True)
class Allowed(View):
    """The gate would let the action run now, on `claim`. This is no permit."""

    event: str
    action: str
    by: str
    claim: dict[str, Any]
    receipt: int | None


@dataclass(frozen=True, kw_only=True)
class CallAnswer(View):
    """What a policy does with a call: `run` it, `ask` a person, or `refuse` it.

    It is `unknown` where the record cannot tell. `code` is the gate's.
    """

    answer: Fate
    code: str | None = None
    why: str | None = None


@dataclass(frozen=True, kw_only=True)
class TriedCall(View):
    """A past call, with the policy's answer `before` and the candidate's `after`.

    One that was `shadowed` ran without the gate, and `before` is the present policy's answer.
    """

    event: str
    action: str
    by: str
    index: int
    time: datetime
    arguments: Any
    shadowed: bool
    before: CallAnswer
    after: CallAnswer
    changes: bool


@dataclass(frozen=True, kw_only=True)
class PolicyTrial(View):
    """`calls` are those that change or are unknown, and the shadowed ones that would not have run.

    `before` and `after` count the answers to all the calls, and `shadowed` the present policy's
    answers to the shadowed ones.
    """

    calls: list[TriedCall]
    total: int
    changed: int
    before: dict[str, int]
    after: dict[str, int]
    shadowed: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class RefusedAction(View):
    """A policy's action that the gate will refuse as `code`, `unless` something is so."""

    policy: str
    action: str
    code: str
    unless: str


@dataclass(frozen=True, kw_only=True)
class Upgraded(View):
    """The ledger has had the rulebook `rules` since entry `index`, which a dry run lacks.

    The `running` attempts can still be finished. The `ended` requests must be filed again.
    """

    rules: int
    index: int | None
    repeated: bool
    running: list[Action] = field(default_factory=list)
    ended: list[ApprovalRequest] = field(default_factory=list)
    refused: list[RefusedAction] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Rotated(Receipt):
    """A key was rotated. If the old one is in the keyring, it is still there, at `old_key_file`."""

    old_key_file: str | None


@dataclass(frozen=True, kw_only=True)
class Revoked(Receipt):
    """The events whose verdict the revocation changed, and the actions that relied on them.

    The `policies` count on the principal. It had filed or approved the `requests`, which are shown
    as they were before.
    """

    changed: list[str]
    actions: list[Action]
    policies: list[str] = field(default_factory=list)
    requests: list[ApprovalRequest] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Status(View):
    """An event as it stands. With `seen`, `resolve` and `reopen` detect a change since."""

    event: str
    verdict: ConsensusVerdict
    method: Method | None
    claim: dict[str, Any] | None
    dissenters: list[str]
    silent: list[str]
    directive: str
    reason: str | None
    policy: str
    needs: str
    claim_digest: str | None
    composite: bool
    differing_fields: list[str]
    imported: bool
    erased: bool
    closed: bool
    opened: datetime
    opened_by: str
    index: int
    deadline: datetime | None
    deadline_passed: bool
    witnesses: list[Speaker]
    oracles: list[Speaker]
    tally: list[Count]
    findings: list[FindingInfo]
    ruling: RulingInfo | None
    receipt: VerdictReceiptInfo | None
    actions: list[Action]
    seen: str
    question: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    """What the witnesses are told beside the question."""
    labels: dict[str, str] = field(default_factory=dict)
    undecided: list[str] = field(default_factory=list)
    """Without a PROCEED, the fields that a verdict needs and that no vote has won."""
    rulings_needed: int = 1
    unfinished_rulings: list[RulingInfo] = field(default_factory=list)
    listed_actions: list[ListedAction] = field(default_factory=list)
    requests: list[ApprovalRequest] = field(default_factory=list)
    abridged: bool = False
    """In a `short` list: testimony of 16 KiB or more lacks its evidence, notes and spellings, and
    a claim that is itself so long is None. `status` has it all."""
    withheld: bool = False
    """It was read from a redacted export, which lacks its content."""
    round: int = 1
    """One more than the times that it was reopened. Testimony and rulings are of this round."""
    policy_version: int = 1
    failed: list[str] = field(default_factory=list)
    """The witnesses and oracles who have failed, and not answered since."""
    held_up: str | None = None
    """Why it waits for a person although it is not halted."""
    not_gated: list[UngatedCall] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class WitnessRecord(View):
    """Of the events for which a witness was `asked`, those in which it did each thing.

    The next six add up to that. Silence is `pending` while the event is. Whoever `equivocated`
    has also `dissented`, as has whoever was overruled: an oracle's or a person's claim stands.
    """

    name: str
    asked: int = 0
    spoke: int = 0
    abstained: int = 0
    late: int = 0
    failed: int = 0
    silent: int = 0
    pending: int = 0
    dissented: int = 0
    equivocated: int = 0
    overruled_by_oracle: int = 0
    overruled_by_person: int = 0


@dataclass(frozen=True, kw_only=True)
class Terms(View):
    """An event as it was opened, or last reopened. `needs` says what a verdict will take."""

    event: str
    policy: str
    witnesses: list[str]
    oracles: list[str]
    needs: str
    deadline: datetime | None
    index: int
    question: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    """What the witnesses are told beside the question."""
    labels: dict[str, str] = field(default_factory=dict)
    form: dict[str, Any] | None = None
    """A JSON Schema for the claim, if the policy gives fields a type. `awaiting` gives a witness
    only its own fields."""
    round: int = 1


@dataclass(frozen=True, kw_only=True)
class Opened(Terms):
    """`repeated` says that it was open already."""

    repeated: bool


@dataclass(frozen=True, kw_only=True)
class CosignerFailure(View):
    cosigner: str
    code: str
    message: str
    hint: str


@dataclass(frozen=True, kw_only=True)
class Cosigning(View):
    """One round: `checkpoint` carries the signatures of `cosigners`."""

    size: int
    cosigners: list[str]
    failures: list[CosignerFailure]
    quorum: bool
    checkpoint: str
    timestamped_by: list[str] = field(default_factory=list)
    """The URLs of the timestamp authorities that answered."""
    in_doubt: bool = False
    """The quorum is not met, no authority answered, a cosigner objects or a clock is wrong."""


@dataclass(frozen=True, kw_only=True)
class Backup(View):
    """The `folder` that a backup made, and the `size` and `checkpoint` of the log in it."""

    folder: str
    size: int
    checkpoint: str


@dataclass(frozen=True, kw_only=True)
class RefusedEntry(View):
    """An entry that got into the log against the rules. `detail` says what it did, in words."""

    index: int
    subjects: list[str]
    detail: str


@dataclass(frozen=True, kw_only=True)
class Restored(View):
    """`rollback` says what is still missing, if anything is known to be: then nothing is signed."""

    size: int
    added: int
    key: str
    rollback: str | None


@dataclass(frozen=True, kw_only=True)
class ClockCheck(View):
    """The ledger's `clock`, which `offset_seconds` has set forward, and its last entry's time.

    Both are in ISO 8601. While the clock is `behind`, `warning` says what that means.
    """

    clock: str
    last_entry: str
    offset_seconds: int
    behind: bool
    accepted: bool
    warning: str | None


@dataclass(frozen=True, kw_only=True)
class Comparison(View):
    """If the log has not `included` the checkpoint, a successor has put that loss on record."""

    origin: str
    size: int
    included: bool


@dataclass(frozen=True, kw_only=True)
class Loss(View):
    """Two checkpoints that the ledger signed: one that was `lost`, and the one `found` instead."""

    state: Literal["open", "restored", "succeeded"]
    size: int
    lost: str
    found: str


@dataclass(frozen=True, kw_only=True)
class Succession(Receipt):
    """`key` is the verifier key under the new origin, which cosigners must be given."""

    key: str


def as_log_entry(entry: Entry[Record], content: Mapping[str, Any] | None = None) -> LogEntry:
    return LogEntry(
        index=entry.index,
        time=moment(entry.time),
        kind=entry.record.kind,
        by=entry.record.by,
        statement=entry.id,
        record=entry.record.model_dump(mode="json", exclude_defaults=True),
        content=content or None,
    )
