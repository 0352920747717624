"""When an action may start, end and be released (invariant 10)."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, cast

from cowitness.consensus.events import parties
from cowitness.consensus.events.approvals import OpenRequest
from cowitness.consensus.events.attempts import Attempt
from cowitness.consensus.events.permitting import Permission, Refusals
from cowitness.consensus.events.resources import ResourceState
from cowitness.consensus.events.state import EventState
from cowitness.consensus.events.values import Documents, Values, Withheld
from cowitness.consensus.format import limits
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.memory.memories import MemoryState, memory_state
from cowitness.consensus.records.actions import (
    RESOURCE,
    Approval,
    Authorisation,
    Intent,
    Outcome,
    Refusal,
    Release,
    Request,
    Review,
)
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.content import own_conditions
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import Subjects
from cowitness.consensus.verdict.decision import REASONS
from cowitness.consensus.verdict.inputs import Stance, VerdictInputs
from cowitness.signing.errors import ActionRefused, InvalidInput, Refused
from cowitness.signing.text import fold, quoted


def check_intent(
    state: EventState, entry: Entry[Intent], subjects: Subjects, documents: Documents
) -> None:
    """For an authorisation, what this raises as `ActionRefused` goes on record as a refusal."""
    intent, registry = entry.record, subjects.registry
    check_actor(state, intent.by, registry)
    actor, values = registry.principal(intent.by), Values(state, documents)
    named = (memory_state(subjects, name) for name in intent.memories)
    memories = (m if m.is_open_to(actor, subjects) else MemoryState(m.subject) for m in named)
    name = state.resource(intent.action)
    resource = cast(ResourceState, subjects.get(RESOURCE + name)) if name else None
    asked = Permission(state, intent.action, registry, entry.index, entry.time, values, resource)
    check_grounds(asked, intent, lambda: values.document(entry), memories)


def check_grounds(
    asked: Permission,
    intent: Intent,
    document: Callable[[], Mapping[str, Any]],
    memories: Iterable[MemoryState],
) -> None:
    """Every check on an action, in order. An actor runs them too, on what it can read."""
    state, registry, size = asked.state, asked.registry, asked.size
    if state.erased:
        raise ActionRefused("erased", f"The content of {quoted(state.event)} was erased.")
    if state.is_blind_to(intent.by):
        raise ActionRefused("blind", "A witness of a blind event speaks first.", "Attest first.")
    if fold(intent.policy) != fold(state.policy.name):
        raise ActionRefused(
            "wrong-policy",
            f"{quoted(state.event)} is under the policy {quoted(state.policy.name)}, "
            f"not {quoted(intent.policy)}.",
            hint="Open a new event under the policy that this action needs.",
        )
    _raise_first(asked.listed(intent.by, intent.scope))
    if last := state.held.get(fold(intent.action)):
        _check_repeat(state, last, intent)
    else:
        _raise_first(_void_release(state, intent.action, registry, size))
    request = _request_behind(state, intent)
    alone = None
    if intent.recollection is None:
        fields = _check_verdict(asked, intent, request)
    else:
        alone = _check_own_recollection(state, intent, state.inputs(registry, size))
        fields = alone.fields
    _raise_first(asked.independent(intent.by))
    own: list[Condition] = []
    with suppress(Withheld):
        own = own_conditions(intent, document()) if intent.conditions else []
        _raise_first(asked.conditions(own, alone))
        if asked.rule.arguments:
            _raise_first(asked.arguments(document().get("arguments"), fields))
    _raise_first(asked.age(intent.max_age, own, alone))
    if len(state.attempts) >= limits.AUTHORISATIONS:
        raise ActionRefused("too-many", f"An event allows {limits.AUTHORISATIONS} authorisations.")
    _raise_first(_maybe_lost(state, intent.action, registry))
    for memory in memories:
        if not memory.entries:
            raise _unsound(memory.id, f"is not one that {quoted(intent.by)} may read")
        if doubt := memory.doubt(registry, size):
            raise _unsound(memory.id, doubt)
    _raise_first(chain(asked.undenied(), asked.resource()))
    if isinstance(intent, Request):
        _check_new_request(asked, intent)
    else:
        _raise_first(asked.approved(request, intent.by))


def outlook(asked: Permission, action: str) -> list[ActionRefused]:
    """What a listed action still lacks, whoever asks for it and with whatever arguments."""
    state = asked.state
    if state.erased:
        return [ActionRefused("erased", "The event's content was erased.")]
    if last := state.held.get(fold(action)):
        return [_held(last)]
    lacking = list(_grounds(asked, allow_single=False))
    if not lacking:
        lacking += [*asked.independent(None), *asked.conditions(())]
        lacking += [*asked.bound_fields(asked.decision.fields), *asked.age(None)]
    lacking += _void_release(state, action, asked.registry, asked.size)
    lacking += _maybe_lost(state, action, asked.registry)
    requests = [each for each in state.requests() if each in state.approvals.requests_for(action)]
    best = max(requests, key=lambda each: len(asked.approvers(each, None)), default=None)
    return [*lacking, *asked.undenied(), *asked.resource(), *asked.approved(best, None)]


def matching_requests(state: EventState, intent: Intent) -> list[OpenRequest]:
    """There are several if the verdict moved away from one, and then came between the two."""
    return [each for each in state.requests() if each.asks_for(intent)]


def has_proceed(state: EventState, allow_single: bool) -> bool:
    """Whether the standing verdict is enough for an actor who does or does not `allow_single`."""
    if state.verdict is ConsensusVerdict.SINGLE_WITNESS:
        return allow_single or state.policy.allow_single
    return state.verdict.proceeds


def check_actor(state: EventState, name: str, registry: Registry) -> None:
    registry.require(name, "witness" if _acts_as_witness(state, name, registry) else "actor")


def refusal(state: EventState, request: Authorisation, cause: str) -> Refusal | None:
    """The record of a refused request: one for each actor, action and cause."""
    record = Refusal(
        origin=request.origin,
        by=LEDGER,
        event=request.event,
        actor=request.by,
        action=request.action,
        cause=cause,
    )
    return record if is_new_refusal(state, record) else None


def is_new_refusal(state: EventState, record: Refusal) -> bool:
    known = (record.actor, fold(record.action), record.cause) in state.refusals
    return not known and len(state.refusals) < limits.REFUSALS


def check_outcome(state: EventState, outcome: Outcome) -> None:
    attempt = state.attempts.get(outcome.authorisation)
    if attempt is None or attempt.authorisation.record.by != outcome.by:
        raise Refused("not-authorised", f"{quoted(outcome.by)} holds no such authorisation.")
    if attempt.outcome:
        raise Refused(
            "already-closed", f"The action was closed as {attempt.outcome.record.result}."
        )
    if state.erased and outcome.content:
        raise Refused("erased", "An erased event takes an outcome, but no content with it.")


def check_release(state: EventState, entry: Entry[Release], registry: Registry) -> None:
    release, action = entry.record, entry.record.action
    held, outcome = state.holder(action)
    if (release.authorisation, release.outcome) != (held, outcome):
        raise Refused("stale", f"{quoted(action)} changed meanwhile.", "Read the status.")
    denials = {each.id for each in state.approvals.denying(action, registry, entry.index)}
    if not denials.issuperset(release.lifts) or (release.waives or 0) > entry.index:
        raise Refused("stale", f"{quoted(action)} changed meanwhile.", "Read the status.")
    if release.waives is not None and not state.resource(action):
        raise Refused("nothing-to-release", f"{quoted(action)} has no `once_per` to waive.")
    blocked = not state.erased and (
        [
            *_void_release(state, action, registry, entry.index),
            *_maybe_lost(state, action, registry),
        ]
        or release.lifts
        or release.waives is not None
    )
    if not (held or blocked):
        hint = "To let it past `once_per`, add --waive." if state.resource(action) else ""
        raise Refused("nothing-to-release", f"No one holds the action {quoted(action)}.", hint)


def check_review(state: EventState, review: Review) -> None:
    if not any(map(state.needs_review, state.attempts_at(review.action))):
        message = f"No superseded run of {quoted(review.action)} waits for a review."
        raise Refused("nothing-to-review", message, "See: cowitness actions --superseded")
    if review.receipt != (state.receipt and state.receipt.id):
        raise Refused("stale", "The verdict changed since you read it.", "Read it again.")


def check_approval(state: EventState, record: Approval, registry: Registry) -> None:
    check_approver(state, record.by, record.action, record.request, registry)


def check_approver(
    state: EventState, person: str, name: str, request_id: str | None, registry: Registry
) -> None:
    """Whether `person` may answer for the action `name`, whatever their answer."""
    rule, action = state.policy.action(name), quoted(name)
    if rule is None or not rule.approvals:
        raise Refused("needs-no-approval", f"The event's policy asks no one to approve {action}.")
    if rule.approvers is None:
        parties.require(registry, state.policy, "resolver", person)
    elif fold(person) not in map(fold, rule.approvers):
        raise Refused("not-permitted", f"The policy does not list {quoted(person)} for {action}.")
    if request_id is not None:
        request = state.approvals.requests.get(request_id)
        if request is None or request not in state.requests():
            hint = "The action has run, or the verdict has changed. See: cowitness approvals"
            raise Refused("stale", "That request no longer waits.", hint)
        if fold(request.entry.record.action) != fold(name):
            raise Refused("bad-record", f"That request is not for {action}.")
        if request.entry.record.by == person:
            raise Refused("own-request", f"{quoted(person)} asked for {action}, so others approve.")
    if (
        sum(each.record.by == person for each in state.approvals.answers)
        >= limits.ANSWERS_PER_PERSON
    ):
        message = f"One person may answer {limits.ANSWERS_PER_PERSON} times an event."
        raise InvalidInput("too-many", message)


def _raise_first(refusals: Refusals) -> None:
    for refusal in refusals:
        raise refusal


def _request_behind(state: EventState, intent: Intent) -> OpenRequest | None:
    if not isinstance(intent, Authorisation) or intent.request is None:
        return None
    for request in matching_requests(state, intent):
        if request.entry.id == intent.request:
            return request
    raise ActionRefused("stale", "The request is used up, or asks otherwise.", "Try again.")


def _check_new_request(asked: Permission, request: Request) -> None:
    if not asked.rule.approvals or asked.is_retry:
        raise Refused("needs-no-approval", f"{quoted(request.action)} needs no approval.")
    if matching_requests(asked.state, request):
        raise Refused("already-requested", "The same request waits already.")
    if asked.state.approvals.filed >= limits.REQUESTS:
        raise ActionRefused("too-many", f"An event allows {limits.REQUESTS} requests.")


def _acts_as_witness(state: EventState, name: str, registry: Registry) -> bool:
    return name in state.manifest.record.witnesses and registry.principal(name).holds("witness")


def _void_release(state: EventState, action: str, registry: Registry, size: int) -> Refusals:
    release = state.released.get(fold(action))
    if release is not None and registry.discounts(release, size):
        yield ActionRefused(
            "release-revoked",
            f"{quoted(action)} was released with a key that is now revoked.",
            hint="A person checks, and then uses: cowitness release",
        )


def _held(last: Attempt) -> ActionRefused:
    first = last.authorisation
    who = f"{quoted(first.record.action)} was authorised for {quoted(first.record.by)}"
    if last.state == "done":
        return ActionRefused("already-done", f"{who} at entry {first.index}, and is done.")
    how = "failed" if last.outcome else "is running or in doubt"
    return ActionRefused(
        "already-failed" if last.outcome else "in-doubt",
        f"{who} at entry {first.index}, and {how}.",
        hint="It runs again only after a person has checked, and used: cowitness release",
    )


def _check_repeat(state: EventState, last: Attempt, request: Intent) -> None:
    first = last.authorisation.record
    if last.state == "done" or not (first.idempotent and request.idempotent):
        raise _held(last)
    moved = last.basis and state.verdict.proceeds and not state.is_supported(last)
    if moved or (
        request.claim and (first.content, first.claim) != (request.content, request.claim)
    ):
        raise ActionRefused(
            "changed-arguments",
            f"{quoted(request.action)} was authorised for {quoted(first.by)} at entry "
            f"{last.authorisation.index} with other arguments or on another claim.",
            hint="An idempotent action repeats only unchanged; otherwise a person releases it.",
        )


def _grounds(asked: Permission, allow_single: bool) -> Refusals:
    """An undoing rests on a void, or on a PROCEED that would do for any other action."""
    if asked.rule.undoes:
        lacking = list(asked.undoing())
        if lacking or asked.state.is_void(asked.registry, asked.size):
            return iter(lacking)
    return _verdict(asked.state, allow_single)


def _verdict(state: EventState, allow_single: bool) -> Refusals:
    event, receipt = quoted(state.event), state.receipt
    if receipt is None or state.verdict is ConsensusVerdict.PENDING:
        yield ActionRefused("pending", f"{event} has no verdict yet.", "Wait for one.")
    elif not state.verdict.proceeds:
        yield ActionRefused(
            "halted",
            f"{event} is halted ({state.verdict}): {REASONS[receipt.record.reason or '']}.",
            hint="A person decides; see: cowitness disputes"
            if receipt.record.reason != "void"
            else "Nothing runs on it. If the matter stands, open a new event.",
        )
    elif not has_proceed(state, allow_single):
        yield ActionRefused(
            "single-witness",
            f"The verdict on {event} rests on one witness.",
            hint="If that is enough, allow it in the policy or with --allow-single.",
        )


def _check_verdict(
    asked: Permission, intent: Intent, request: OpenRequest | None
) -> Mapping[str, str]:
    """Returns the fields that the action runs on, where the policy has any use for them."""
    state, event = asked.state, quoted(asked.state.event)
    _raise_first(_grounds(asked, intent.allow_single))
    if state.receipt is None or intent.receipt != state.receipt.id:
        raise ActionRefused("stale", f"The verdict on {event} changed meanwhile.", "Try again.")
    basis = None
    if state.policy.rulebook > 1:
        behind = request.entry.id if request else None
        basis = state.basis(intent.action, behind, asked.registry, asked.size)
    if intent.claim != (basis or state.receipt.record).claim:
        raise _divergent(f"The reconciled claim of {event} is not the one you expect.")
    return basis.fields if basis else {}


def _check_own_recollection(state: EventState, request: Intent, inputs: VerdictInputs) -> Stance:
    if request.scope == "shared" or request.receipt is not None:
        raise ActionRefused("needs-verdict", "Only a local or reversible action needs no verdict.")
    if inputs.ruling and not inputs.ruling.fields:
        raise ActionRefused("halted", f"{quoted(state.event)} was ruled void.")
    own = inputs.witnesses.get(request.by)
    if own is None or not own.fields or all(w.id != request.recollection for w in own.words):
        raise ActionRefused("stale", "That is not the actor's standing recollection.", "Try again.")
    if request.claim != own.ballot:
        raise _divergent("Your own recollection is not the claim you expect.")
    return own


def _maybe_lost(state: EventState, action: str, registry: Registry) -> Refusals:
    if state.released.get(fold(action), state.manifest).index < registry.succeeded_at:
        yield ActionRefused(
            "maybe-ran",
            f"The ledger lost entries after {quoted(state.event)} was opened, "
            f"so {quoted(action)} may have run.",
            hint="A person checks, and then uses: cowitness release",
        )


def _unsound(memory: str, why: str) -> ActionRefused:
    """One code for every cause, since the refusal is on record for readers outside the room."""
    return ActionRefused(
        "unsound-memory", f"The memory {memory} {why}.", f"See: cowitness memory show {memory}"
    )


def _divergent(message: str) -> ActionRefused:
    return ActionRefused("divergent-memory", message, "Read the status, and update your memory.")
