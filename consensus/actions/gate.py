"""The gate: every check that an action must pass before it starts, in order (invariant 10)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from cowitness.common.errors import ActionRefused, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.actions.claim_checks import ClaimChecks, Refusals
from cowitness.consensus.actions.independence import independence_refusals
from cowitness.consensus.actions.permission import ONLY_A_PERSON, Permission
from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.format import limits
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.permissions import Grant, Scope
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.records.actions import Authorisation, Intent, Refusal, Request
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.content import own_conditions
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import REASONS
from cowitness.consensus.verdict.inputs import SILENT, Stance, VerdictInputs
from cowitness.consensus.verdict.values import Withheld

Document = Callable[[], Mapping[str, Any]]
"""Gives an intent's content. Raises `Withheld`."""


def check_grounds(
    permission: Permission, intent: Intent, document: Document, memories: Iterable[MemoryState]
) -> None:
    """Every check on an action, in order. An actor runs them too, on what it can read."""
    request, grant = check_terms(permission, intent, document)
    for memory in memories:
        if not memory.entries:
            raise _unsound(memory.id, f"is not one that {quoted(intent.by)} may read")
        if doubt := memory.doubt(permission.registry, permission.size):
            raise _unsound(memory.id, doubt)
    if isinstance(intent, Request):
        _check_new_request(permission, intent, grant)
        return
    request = permission.holder.request if permission.holder else request
    _raise_first(permission.denial_refusals(request, grant, intent.by))
    _raise_first(permission.resource_refusals(intent.by))
    _raise_first(permission.approval_refusals(request, grant, intent.by))


def check_terms(
    permission: Permission, intent: Intent, document: Document
) -> tuple[OpenRequest | None, Grant]:
    """The checks that no approval can make up for. Returns the request named, and the grant."""
    state, rule = permission.state, permission.rule
    if state.erased:
        raise ActionRefused("erased", f"The content of {quoted(state.event)} was erased.")
    if state.is_blind_to(intent.by):
        raise ActionRefused("blind", "A witness of a blind event speaks first.", "Attest first.")
    if fold(intent.policy) != fold(state.policy.name):
        raise ActionRefused(
            "wrong-policy",
            f"{quoted(state.event)} is under the policy {quoted(state.policy.name)}, "
            f"not {quoted(intent.policy)}.",
        )
    _raise_first(permission.listing_refusals(intent))
    next_attempt = len(state.attempts_at(intent.action)) + 1
    if isinstance(intent, Authorisation) and intent.attempt not in (0, next_attempt):
        raise ActionRefused("stale", "Another attempt was authorised meanwhile.", "Look again.")
    _raise_first(_ran_in_shadow(state, intent))
    if permission.holder:
        _check_repeat(permission, permission.holder, intent)
    else:
        _raise_first(void_release(state, intent.action, permission.registry, permission.size))
    _raise_first(permission.version_refusals())
    request = _request_behind(permission, intent)
    if intent.grant >= len(rule.all_grants):
        raise _other_grant(0)
    grant, own_stance = rule.all_grants[intent.grant], None
    if intent.recollection is None:
        fields = _check_verdict(permission, intent, request, grant)
        _raise_first(permission.oracle_refusals(intent.by))
    else:
        own_stance = _check_own_recollection(state, intent, permission.present.inputs)
        fields = own_stance.fields
    _raise_first(independence_refusals(permission, intent.by, grant, on_verdict=not own_stance))
    _raise_first(permission.ruling_refusals())
    checks, conditions = permission.claim_checks(own=own_stance), [*rule.when, *grant.when]
    with suppress(Withheld):
        reads_arguments = rule.arguments or any(each.argument for each in rule.conditions)
        content = document() if intent.conditions or reads_arguments else {}
        checks = permission.claim_checks(content.get("arguments"), own_stance)
        own = own_conditions(intent, content) if intent.conditions else []
        conditions += own
        _check_conditions(permission, intent, checks, own)
        _raise_first(checks.argument_refusals(rule.arguments, fields))
    _raise_first(_unconditional(permission, intent, grant, conditions))
    _raise_first(permission.age_refusals(checks, intent.max_age, conditions))
    if len(state.attempts) >= limits.AUTHORISATIONS:
        raise ActionRefused("too-many", f"An event allows {limits.AUTHORISATIONS} authorisations.")
    _raise_first(maybe_lost(state, intent.action, permission.registry))
    return request, grant


def outlook(permission: Permission) -> list[ActionRefused]:
    """What a listed action still lacks, whoever asks for it and with whatever arguments."""
    state, registry, size = permission.state, permission.registry, permission.size
    if state.erased:
        return [ActionRefused("erased", "The event's content was erased.")]
    if permission.holder:
        return [_held(permission.holder)]
    rule, checks = permission.rule, permission.claim_checks()
    grant = rule.all_grants[permission.first_grant(checks, knows_arguments=False)]
    lacking = [*permission.name_refusals(), *permission.version_refusals()]
    lacking = lacking or list(grounds(permission, grant, allow_single=False))
    if not lacking:
        conditions = [each for each in (*rule.when, *grant.when) if not each.argument]
        lacking += [*permission.oracle_refusals(None), *permission.ruling_refusals()]
        lacking += permission.condition_refusals(checks, conditions)
        lacking += checks.bound_field_refusals(rule.arguments, permission.decision.fields)
        lacking += permission.age_refusals(checks, None, conditions)
    lacking += void_release(state, permission.action, registry, size)
    lacking += maybe_lost(state, permission.action, registry)
    for_action = state.approvals.requests_for(permission.action)
    waiting = [each for each in state.requests(registry, size) if each in for_action]
    best = max(waiting, key=lambda each: len(permission.approvers(each, grant, None)), default=None)
    lacking += permission.denial_refusals(best, grant, None)
    lacking += permission.resource_refusals(None)
    lacking += permission.approval_refusals(best, grant, None)
    return lacking


def present_grant(permission: Permission, request: OpenRequest) -> int:
    """The place of the grant that a request falls under now. Raises `Withheld`."""
    if len(permission.rule.all_grants) == 1:
        return 0
    arguments = permission.values.document(request.entry).get("arguments")
    return permission.first_grant(permission.claim_checks(arguments))


def matching_requests(permission: Permission, intent: Intent) -> list[OpenRequest]:
    current = permission.state.requests(permission.registry, permission.size)
    return [each for each in current if each.asks_for(intent)]


def has_proceed(permission: Permission, grant: Grant, allow_single: bool) -> bool:
    """Whether the standing verdict is enough for an actor who does or does not `allow_single`."""
    verdict, policy = permission.state.verdict, permission.state.policy
    if verdict is not ConsensusVerdict.SINGLE_WITNESS:
        return verdict.proceeds
    if permission.policy_sets_terms:
        return policy.admits_single(grant)
    return allow_single or policy.allow_single


def own_claim(permission: Permission, actor: str, scope: Scope, single: bool) -> Stance | None:
    """The actor's own claim, if an action of that scope would rest on it and not on a verdict."""
    own = permission.present.inputs.witnesses.get(actor, SILENT)
    if scope == "shared" or has_proceed(permission, permission.rule.all_grants[0], single):
        return None
    return own if own.fields else None


def check_actor(state: ActionState, name: str, registry: Registry) -> None:
    """Raises unless it is an actor, or one of the event's witnesses."""
    witness = name in state.manifest.record.witnesses and registry.principal(name).holds("witness")
    registry.require(name, "witness" if witness else "actor")


def refusal(
    state: ActionState, request: Authorisation, cause: str, call: str | None
) -> Refusal | None:
    """The record of a refused request, if one is due. `call` is the digest of what it asked."""
    header = {"origin": request.origin, "by": LEDGER, "event": request.event}
    records = (
        Refusal(**header, actor=request.by, action=request.action, cause=cause, content=content)
        for content in (call, None)
    )
    return next((each for each in records if is_new_refusal(state, each)), None)


def is_new_refusal(state: ActionState, record: Refusal) -> bool:
    """An actor's first few calls are each kept. Then there is one refusal per action and cause."""
    action, calls = fold(record.action), state.refused_calls.get(record.actor, ())
    if record.content is None:
        is_new = (record.actor, action, record.cause) not in state.refusals
    else:
        has_room = len(calls) < limits.REFUSED_CALLS and not state.erased
        is_new = has_room and (action, record.cause, record.content) not in calls
    return is_new and len(state.refusals) < limits.REFUSALS


def _ran_in_shadow(state: ActionState, intent: Intent) -> Refusals:
    """Only the actor's own shadow calls count, or any actor could hold up every other."""
    for run in state.unreleased_shadow_runs(intent.action):
        is_done = run.outcome and run.outcome.record.result == "done"
        if run.call.record.by == intent.by and (is_done or not intent.idempotent):
            yield ActionRefused(
                "ran-in-shadow",
                f"{quoted(intent.by)} ran {quoted(intent.action)} at entry {run.call.index}, "
                "without the gate.",
                hint="It runs again only if a person releases it.",
            )


def void_release(state: ActionState, action: str, registry: Registry, size: int) -> Refusals:
    release = state.released.get(fold(action))
    if release is not None and registry.discounts(release, size):
        message = f"{quoted(action)} was released with a key that is now revoked."
        yield ActionRefused("release-revoked", message, ONLY_A_PERSON)


def maybe_lost(state: ActionState, action: str, registry: Registry) -> Refusals:
    release, doubt = state.released.get(fold(action)), registry.doubted.get(state.subject)
    if doubt and (release is None or release.index < doubt.index):
        message = f"Entry {doubt.index} set aside entries of {quoted(state.event)}, so"
        yield ActionRefused("maybe-ran", f"{message} {quoted(action)} may have run.", ONLY_A_PERSON)
    elif (release or state.manifest).index < registry.succeeded_at:
        yield ActionRefused(
            "maybe-ran",
            f"The ledger lost entries after {quoted(state.event)} was opened, "
            f"so {quoted(action)} may have run.",
            hint=ONLY_A_PERSON,
        )


def _raise_first(refusals: Iterable[ActionRefused]) -> None:
    for refusal in refusals:
        raise refusal


def _check_conditions(
    permission: Permission, intent: Intent, checks: ClaimChecks, own: Sequence[Condition]
) -> None:
    """Raises unless the grant that the intent names is the first that holds, with the caller's."""
    rule = permission.rule
    try:
        for condition in own:
            condition.check(permission.state.policy.form)
    except ValueError as error:
        raise ActionRefused("bad-condition", f"{error}.") from None
    _raise_first(checks.unreadable_argument_refusals([*rule.conditions, *own]))
    place = permission.first_grant(checks)
    conditions = [*rule.when, *rule.all_grants[place].when, *own]
    _raise_first(permission.condition_refusals(checks, conditions))
    if place != intent.grant:
        raise _other_grant(place)


def _unconditional(
    permission: Permission, intent: Intent, grant: Grant, conditions: Sequence[Condition]
) -> Refusals:
    """Agreement alone runs nothing, since the witnesses may have agreed on a "no"."""
    if not permission.rules.policy_sets_terms or not permission.rule.runs_on_any_agreement(grant):
        return
    unread = len(conditions) < len(permission.rule.when) + len(grant.when) + intent.conditions
    if intent.expected or unread or any(each.claim_fields for each in conditions):
        return
    has_own_claim = permission.present.inputs.witnesses.get(intent.by, SILENT).fields
    takes_any_claim = intent.any_claim and permission.policy.actions is None
    if takes_any_claim or (intent.scope != "shared" and has_own_claim):
        return
    yield ActionRefused(
        "unconditional",
        f"Nothing says what the witnesses must agree on for {quoted(permission.action)} to run, "
        'and they may have agreed on a "no".',
        hint="Whoever sets this gate up states that, in the policy or with `when` or `expect`.",
    )


def _other_grant(place: int) -> ActionRefused:
    return ActionRefused("stale", f"The grant that applies is at place {place}.", "Try again.")


def _request_behind(permission: Permission, intent: Intent) -> OpenRequest | None:
    if not isinstance(intent, Authorisation) or intent.request is None:
        return None
    for request in matching_requests(permission, intent):
        if request.entry.id == intent.request:
            return request
    raise ActionRefused("stale", "The request is used up, or asks otherwise.", "Try again.")


def _check_new_request(permission: Permission, request: Request, grant: Grant) -> None:
    """After a denial, a corrected call can be put to the person who denied the first."""
    denied = permission.denials(None, grant, request.by)
    if not permission.rules.approvals_are_personal:
        _raise_first(permission.denial_refusals(None, grant, request.by))
    _raise_first(permission.resource_refusals(request.by))
    if not (grant.approvals or denied) or permission.holder or request.recollection:
        raise Refused("needs-no-approval", f"{quoted(request.action)} needs no approval.")
    if matching_requests(permission, request):
        raise Refused("already-requested", "The same request waits already.")
    if len(permission.state.approvals.ever) >= limits.REQUESTS:
        raise ActionRefused("too-many", f"An event allows {limits.REQUESTS} requests.")


def _held(last: Attempt) -> ActionRefused:
    action, actor = quoted(last.action), quoted(last.authorisation.record.by)
    what = f"{action} was authorised for {actor} at entry {last.authorisation.index}, and"
    hint = "It runs again only if a person releases it."
    match last.state:
        case "done":
            return ActionRefused("already-done", f"{what} is done.")
        case "failed":
            return ActionRefused("already-failed", f"{what} failed.", hint)
        case "unknown":
            return ActionRefused("already-ran", f"{what} has ended, though nothing says how.", hint)
        case "closed":
            return ActionRefused("already-closed", f"{what} a person has closed it.", hint)
        case _:
            return ActionRefused("in-doubt", f"{what} is running or in doubt.", hint)


def _check_repeat(permission: Permission, last: Attempt, request: Intent) -> None:
    state, first = permission.state, last.authorisation.record
    may_retry = permission.is_idempotent if permission.policy_sets_terms else first.idempotent
    if last.state in ("done", "closed") or not (may_retry and request.idempotent):
        raise _held(last)
    moved = last.basis and state.verdict.proceeds and not state.is_supported(last)
    differs = (first.content, first.claim) != (request.content, request.claim)
    if moved or (request.claim and differs):
        raise ActionRefused(
            "changed-arguments",
            f"{quoted(request.action)} was authorised for {quoted(first.by)} at entry "
            f"{last.authorisation.index} with other arguments or on another claim.",
            hint="An idempotent action repeats only unchanged; otherwise a person releases it.",
        )


def grounds(permission: Permission, grant: Grant, allow_single: bool) -> Refusals:
    """An undoing rests on a void, or on a PROCEED that would do for any other action."""
    state, event = permission.state, quoted(permission.state.event)
    if permission.rule.undoes:
        lacking = list(permission.undo_refusals())
        if lacking or state.is_void(permission.registry, permission.size):
            yield from lacking
            return
    verdict, reason = permission.present.verdict, permission.present.reason
    if verdict is ConsensusVerdict.PENDING:
        yield ActionRefused("pending", f"{event} has no verdict yet.", "Wait for one.")
    elif not verdict.proceeds:
        yield ActionRefused(
            "halted",
            f"{event} is halted ({verdict}): {REASONS[reason or '']}.",
            hint="Nothing runs on it." if reason == "void" else "A person decides.",
        )
    elif not has_proceed(permission, grant, allow_single):
        message = f"The verdict on {event} rests on one witness, which is not enough here."
        yield ActionRefused("single-witness", message, "Do not take this action.")


def _check_verdict(
    permission: Permission, intent: Intent, request: OpenRequest | None, grant: Grant
) -> Mapping[str, str]:
    """Returns the fields that the action runs on, where the policy has any use for them."""
    state, event = permission.state, quoted(permission.state.event)
    _raise_first(grounds(permission, grant, intent.allow_single))
    if state.receipt is None or intent.receipt != state.receipt.id:
        raise ActionRefused("stale", f"The verdict on {event} changed meanwhile.", "Try again.")
    basis = None
    if permission.rules.actions_rest_on_values:
        behind = request.entry.id if request else None
        basis = state.basis(intent.action, behind, permission.registry, permission.size)
    if intent.claim != (basis or state.receipt.record).claim:
        raise _divergent(f"The reconciled claim of {event} is not the one you expect.")
    return basis.fields if basis else {}


def _check_own_recollection(state: ActionState, request: Intent, inputs: VerdictInputs) -> Stance:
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


def _unsound(memory: str, why: str) -> ActionRefused:
    """One code for every cause, since the refusal is on record for readers outside the room."""
    return ActionRefused(
        "unsound-memory", f"The memory {memory} {why}.", f"See: cowitness memory show {memory}"
    )


def _divergent(message: str) -> ActionRefused:
    return ActionRefused("divergent-memory", message, "Read the status, and update your memory.")
