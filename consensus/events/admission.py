"""Which statements an event admits. Nothing here changes any state."""

from typing import Literal, cast

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import quoted
from cowitness.consensus import parties
from cowitness.consensus.actions import gate, oversight
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events import reopening
from cowitness.consensus.events.retention import RetentionState
from cowitness.consensus.events.state import EventState, event_state
from cowitness.consensus.format import limits
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Closure,
    Inspection,
    Outcome,
    Recheck,
    Refusal,
    Release,
    Request,
    Review,
)
from cowitness.consensus.records.base import Record, misfiled
from cowitness.consensus.records.entries import Entry, narrowed
from cowitness.consensus.records.events import (
    Attestation,
    Brief,
    Deadline,
    Erasure,
    Failure,
    Finding,
    Manifest,
    ManifestReceipt,
    Placement,
    Recollection,
    Reopening,
    Resolution,
    Testimony,
    VerdictReceipt,
    VerifierTimeout,
)
from cowitness.consensus.records.kinds import EventKind
from cowitness.consensus.records.retention import RETENTION
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Subjects
from cowitness.consensus.verdict.values import Documents, Values


def check(
    state: EventState, entry: Entry[Record], subjects: Subjects, documents: Documents
) -> None:
    record, registry = cast(EventKind, entry.record), subjects.registry
    match record:
        case Manifest():
            _check_manifest(state, narrowed(entry, record), registry)
        case Reopening():
            _check_reopening(state, narrowed(entry, record), registry, Values(state, documents))
        case Erasure():
            _ = state.manifest  # raises for an event that does not exist
            registry.require(record.by, "admin")
            _check_not_erased(state)
            cast(RetentionState, subjects.get(RETENTION)).check_erasure(state, entry.time)
        case Authorisation() | Request():
            check_signer(state, record.by, registry)
            gate.check_intent(state, narrowed(entry, record), subjects, documents)
        case Outcome():
            check_signer(state, record.by, registry)
            gate.check_outcome(state, record)
        case Release():
            _check_inspection(state, record, registry)
            oversight.check_release(state, narrowed(entry, record), registry)
        case Closure():
            _check_inspection(state, record, registry)
            oversight.check_closure(state, narrowed(entry, record), registry)
        case Review():
            _check_inspection(state, record, registry)
            oversight.check_review(state, narrowed(entry, record), registry)
        case Approval():
            signer = check_signer(state, record.by, registry)
            _check_salt(state, record)
            values = Values(state, documents)
            permission = Permission(
                state, record.action, registry, entry.index, entry.time, values, None
            )
            oversight.check_answer(permission, signer, record.answer, record.request)
        case Recollection() | Attestation():
            _check_open(state, entry, registry)
            _check_testimony(state, record, registry)
        case Failure():
            _check_open(state, entry, registry)
            _check_failure(state, record, registry)
        case Finding():
            _check_open(state, entry, registry)
            _check_finding(state, record, registry)
        case Resolution():
            require_resolver(state, _check_open(state, entry, registry), registry, ruling=True)
            _check_resolution(state, narrowed(entry, record), registry)
        case (
            ManifestReceipt()
            | Brief()
            | Deadline()
            | VerifierTimeout()
            | VerdictReceipt()
            | Refusal()
            | Placement()
            | Recheck()
        ):
            _check_open(state, entry, registry)
            raise Refused("ledger-only", f"Only the ledger writes a {record.kind}.")
        case _:
            misfiled(record)


class BlindSpeakers:
    """A batch can be made to fail, so within one a blind witness stays blind. Otherwise it could
    try out a claim, read the verdict off a refusal, and have said nothing.
    """

    def __init__(self) -> None:
        self._spoken: set[tuple[str, str]] = set()

    def note(self, record: Record, subjects: Subjects) -> None:
        """For an admitted record, before it is added."""
        if isinstance(record, Testimony):
            state = event_state(subjects, record.event)
            if state.is_blind_to(record.by):
                self._spoken.add((state.subject, record.by))

    def check(self, record: Record) -> None:
        if not isinstance(record, Testimony) and (record.subjects()[0], record.by) in self._spoken:
            raise Refused("blind", "Blind testimony is committed before its signer goes on.")


def check_evidence(policy: ConsensusPolicy, items: int) -> None:
    """For a witness's claim with so many items of evidence."""
    if policy.require_evidence and not items:
        raise Refused(
            "evidence-required",
            f"The claim is incomplete: the policy {quoted(policy.name)} requires evidence.",
            hint="Attest again with the file, URI or tool output that it rests on.",
        )


def check_signer(state: EventState, name: str, registry: Registry) -> Principal:
    manifest, signer = state.manifest, registry.principal(name)
    if signer.replaced_at > manifest.index:
        raise Refused(
            "key-too-new",
            f"An admin replaced the key of {quoted(signer.name)} after this event was opened.",
            hint="The new key counts only in events opened since.",
        )
    parties.check_org(manifest.record, signer)
    return signer


def _check_inspection(state: EventState, record: Inspection, registry: Registry) -> None:
    signer = check_signer(state, record.by, registry)
    _check_salt(state, record)
    require_resolver(state, signer, registry)


def _check_salt(state: EventState, record: Inspection) -> None:
    if record.salt is None:
        _check_not_erased(state)
    elif not state.erased:
        raise Refused("bad-record", f"A {record.kind} brings a salt only to an erased event.")


def _check_open(state: EventState, entry: Entry[Record], registry: Registry) -> Principal:
    """For statements that bear on the verdict. Returns the signer."""
    signer = check_signer(state, entry.record.by, registry)
    _check_not_erased(state)
    if state.is_void(registry, entry.index):
        raise Refused("void", f"{quoted(state.event)} was ruled void.", "Open a new event.")
    return signer


def _check_manifest(state: EventState, entry: Entry[Manifest], registry: Registry) -> None:
    manifest = entry.record
    version = registry.version(manifest.policy, entry.index)
    policy = version.policy
    if manifest.version not in (0, version.number):
        raise Refused("stale", f"The policy {quoted(policy.name)} changed meanwhile.", "Try again.")
    opener = parties.require(registry, policy, "opener", manifest.by)
    if state.entries:
        raise Refused("event-exists", f"{quoted(manifest.event)} is already open on other terms.")
    if manifest.policy != policy.name:
        raise Refused("bad-record", f"The policy's name is spelled {quoted(policy.name)}.")
    parties.check_speakers(manifest, policy, registry)
    if registry.rulebook_for(policy, entry.index).policy_sets_terms:
        parties.check_listed_oracles(policy, manifest.oracles)
    parties.check_org(manifest, opener)


def _check_reopening(
    state: EventState, entry: Entry[Reopening], registry: Registry, values: Values
) -> None:
    record, signer = entry.record, _check_open(state, entry, registry)
    if record.as_resolver:
        require_resolver(state, signer, registry)
        check_impartial(state, record.by, registry, entry.index)
    elif record.question:
        raise Refused("cannot-reopen", "Only a person who may rule can change the question.")
    else:
        reopening.check_opener(state, record.by, values, entry.time, registry, entry.index)
    reopening.check_terms(state, entry, registry)


def _check_testimony(state: EventState, record: Testimony, registry: Registry) -> None:
    manifest = state.manifest
    role: Literal["witness", "oracle"] = "witness" if record.kind == "recollection" else "oracle"
    _check_speaker(state, record, role, registry)
    if record.fields:
        # An import's blank cell abstains on its field.
        imported = role == "witness" and record.imported and manifest.record.imported
        state.policy.form.check_names(
            record.fields, whole=not imported, witness=record.by if role == "witness" else None
        )
        if role == "witness":
            check_evidence(state.policy, record.evidence)
    if len(state.words.get(record.by, ())) >= limits.STATEMENTS_PER_SPEAKER:
        raise InvalidInput(
            "too-many", f"One speaker may make {limits.STATEMENTS_PER_SPEAKER} statements an event."
        )
    if state.policy.blind and role == "witness":
        # A second, different claim is let in: it is equivocation, and costs its signer the vote.
        earlier = [word.record.fields for word in state.words.get(record.by, ())]
        if record.amends is not None or record.fields in earlier:
            raise Refused(
                "blind",
                "A witness who has spoken has seen the others, so its claim and evidence stand.",
                hint="If they were wrong, ask a person to rule on the event.",
            )
    if record.amends is not None:
        amended = state.word(record.amends)
        if amended is None or amended.record.by != record.by:
            raise Refused("nothing-to-amend", "An amendment names its signer's earlier statement.")
        if amended.depth >= limits.AMENDMENTS:
            raise InvalidInput("too-many", f"A claim may be amended {limits.AMENDMENTS} times.")


def _check_failure(state: EventState, record: Failure, registry: Registry) -> None:
    is_oracle = record.by in state.manifest.record.oracles
    _check_speaker(state, record, "oracle" if is_oracle else "witness", registry)
    if len(state.failures.get(record.by, ())) >= limits.STATEMENTS_PER_SPEAKER:
        message = f"One speaker may record {limits.STATEMENTS_PER_SPEAKER} failures a round."
        raise InvalidInput("too-many", message)


def _check_speaker(
    state: EventState,
    record: Testimony | Failure,
    role: Literal["witness", "oracle"],
    registry: Registry,
) -> None:
    manifest = state.manifest.record
    if record.by not in (manifest.witnesses if role == "witness" else manifest.oracles):
        raise Refused(
            "not-a-witness" if role == "witness" else "not-an-oracle",
            f"The manifest of {quoted(record.event)} names no {role} {quoted(record.by)}.",
        )
    registry.require(record.by, role)
    _check_same_manifest(state, record.manifest)


def _check_finding(state: EventState, record: Finding, registry: Registry) -> None:
    state.check_verifier(record.by, registry)
    if state.brief is None or record.brief != state.brief.id:
        raise Refused("stale", "That is not the event's current brief.", "Fetch the brief again.")
    if record.claim and all(record.claim != claim for claim, _ in state.briefs[record.brief]):
        raise Refused("not-in-brief", "The finding upholds a claim that is not in the brief.")
    earlier = [
        each.record.result
        for each in state.findings
        if (each.record.by, each.record.brief) == (record.by, record.brief)
    ]
    # A verifier that was unable may come back once with a real finding.
    if earlier and (earlier != ["unable"] or record.result == "unable"):
        raise Refused("already-found", f"{quoted(record.by)} has answered this brief.")


def _check_resolution(state: EventState, entry: Entry[Resolution], registry: Registry) -> None:
    record = entry.record
    _check_same_manifest(state, record.manifest)
    policy = state.policy
    check_impartial(state, record.by, registry, entry.index)
    if record.fields:
        policy.form.check_names(record.fields)
    standing = state.ruling(registry, entry.index)
    if record.replaces != (standing and standing.id):  # invariant 1
        by = f"{quoted(standing.record.by)} has ruled" if standing else "No ruling stands"
        raise Refused(
            "stale",
            f"{by} on {quoted(record.event)}.",
            hint="Read the status. To overrule a ruling, resolve with --replace.",
        )
    if record.seen != state.inputs(registry, entry.index).testimony():
        raise Refused("stale", "The testimony changed since you read it.", "Read it again.")
    if record.accepts is not None:
        accepted = state.word(record.accepts)
        if accepted is None or accepted.claim is None or record.fields:
            raise Refused("no-such-claim", "A ruling accepts one claim that is on record.")
    if len(state.rulings) >= limits.RULINGS:
        raise InvalidInput("too-many", f"An event may have {limits.RULINGS} rulings.")


def check_impartial(state: EventState, name: str, registry: Registry, size: int) -> None:
    """Raises unless the person is free to rule on the event."""
    if state.policy.parties_may_rule:
        return
    if state.round.rules.parties_cannot_rule and state.is_party(name):
        raise Refused(
            "party-to-event",
            f"{quoted(name)} opened this event or speaks in it, so someone else rules on it.",
        )
    if not state.rules(registry, size).actors_are_independent:
        return
    opener = registry.principal(state.manifest.record.by)
    actors = oversight.actors_of(state, None, size) | (
        {opener.name} if opener.holds("actor") else set()
    )
    for actor in sorted(actors):
        if name in state.with_owners(actor, registry, size):
            who = (
                quoted(name) if actor == name else f"{quoted(actor)}, the agent of {quoted(name)},"
            )
            raise Refused(
                "party-to-event", f"{who} acts on this event, so someone else rules on it."
            )


def require_resolver(
    state: EventState, signer: Principal, registry: Registry, *, ruling: bool = False
) -> None:
    """A `ruling` is part of its round's verdict. For all else, the newest version says who may."""
    policy = state.policy if ruling else registry.policy(state.policy.name)
    parties.require(registry, policy, "resolver", signer.name)
    parties.require_person(signer, blind=state.is_blind_to(signer.name))


def _check_same_manifest(state: EventState, manifest: str) -> None:
    if any(manifest == each.start.id for each in state.rounds[:-1]):
        raise Refused("stale", "The event has been reopened since.", "Read it, and answer anew.")
    if manifest != state.round.start.id:
        raise Refused("wrong-manifest", "The statement was signed for another manifest.")


def _check_not_erased(state: EventState) -> None:
    if state.erased:
        raise Refused("erased", f"The content of {quoted(state.event)} was erased.")
