"""Describes an event's actions: those that are listed, those that ran, and those requested."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Literal

from cowitness.common.errors import Refused
from cowitness.common.text import counted, quoted
from cowitness.consensus import parties
from cowitness.consensus.actions import gate
from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.actions.claim_checks import NotYet
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events import reopening
from cowitness.consensus.format.permissions import APPROVAL_LASTS, Grant
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.consensus.records.actions import Approval, Authorisation
from cowitness.consensus.records.content import conditions_of
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.verdict.values import Withheld
from cowitness.ledger.results import views
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import moment


def actions_in(loaded: LoadedEvent, contents: Contents) -> list[views.Action]:
    return [_action(loaded, contents, attempt) for attempt in loaded.state.attempts.values()]


def ungated_calls(loaded: LoadedEvent, contents: Contents) -> list[views.UngatedCall]:
    state = loaded.state
    return [
        views.UngatedCall(
            event=state.event,
            action=run.call.record.action,
            by=run.call.record.by,
            index=run.call.index,
            time=moment(run.call.time),
            statement=run.call.id,
            arguments=contents.document(state, run.call).get("arguments"),
            cause=run.call.record.cause,
            outcome=run.outcome.record.result if run.outcome else None,
            result=contents.document(state, run.outcome).get("result") if run.outcome else None,
            released=run.release is not None,
            ref=run.call.record.ref,
        )
        for run in state.shadow_runs.values()
    ]


def listed_actions(loaded: LoadedEvent, contents: Contents) -> list[views.ListedAction]:
    permission = loaded.permissions(contents)
    return [
        views.ListedAction(
            action=name,
            lacks=[views.Lack(**each.to_json()) for each in gate.outlook(permission(name))],
        )
        for name in loaded.state.newest_policy(loaded.registry, loaded.size).actions or ()
        if not loaded.state.withheld
    ]


def _action(loaded: LoadedEvent, contents: Contents, attempt: Attempt) -> views.Action:
    state, entry, outcome = loaded.state, attempt.authorisation, attempt.outcome
    record, document = entry.record, contents.document(state, entry)
    return views.Action(
        event=state.event,
        event_index=state.manifest.index,
        action=record.action,
        by=record.by,
        state=attempt.state,
        needs_person=state.needs_person(attempt),
        index=entry.index,
        time=moment(entry.time),
        authorisation=entry.id,
        receipt=state.entries[record.receipt].index if record.receipt else None,
        superseded=state.is_superseded(attempt),
        scope=record.scope,
        idempotent=record.idempotent,
        memories=list(record.memories),
        arguments=document.get("arguments"),
        result=contents.document(state, outcome).get("result") if outcome else None,
        when=conditions_of(attempt.conditions, record, document),
        ref=record.ref,
        approvers=[each.record.by for each in attempt.approvals],
        discounted_approvers=attempt.discounted_approvers(loaded.registry, loaded.size),
        undone=attempt.undone,
        reviewed=state.is_superseded(attempt) and not state.needs_review(attempt),
    )


def requests_of(loaded: LoadedEvent, contents: Contents) -> list[views.ApprovalRequest]:
    """Those that have not run. The ones that a person ended by voiding the event are left out."""
    state, registry, size = loaded.state, loaded.registry, loaded.size
    listed = current = state.requests(registry, size)
    if state.rules(registry, size).approvals_are_personal and not state.is_void(registry, size):
        listed = state.open_requests(registry, size)
    permission = loaded.permissions(contents)
    return [
        _request(loaded, contents, permission(each.entry.record.action), each, each in current)
        for each in listed
    ]


def _request(
    loaded: LoadedEvent,
    contents: Contents,
    permission: Permission,
    request: OpenRequest,
    is_current: bool,
) -> views.ApprovalRequest:
    state, entry, record = loaded.state, request.entry, request.entry.record
    document = contents.document(state, entry)
    place = min(record.grant, len(permission.rule.all_grants) - 1)
    with suppress(Withheld):
        place = gate.present_grant(permission, request) if is_current else place
    grant = permission.rule.all_grants[place]
    is_personal = permission.rules.approvals_are_personal
    lasts = (grant.approval_lasts or APPROVAL_LASTS) if is_personal else None

    def answers(given: Iterable[Entry[Approval]]) -> list[views.PersonsAnswer]:
        return [
            views.PersonsAnswer(
                by=each.record.by,
                index=each.index,
                reason=contents.document(state, each).get("reason"),
                lapses=moment(each.time + grant.approval_microseconds)
                if lasts and each.record.request
                else None,
            )
            for each in given
        ]

    approvals = state.approvals_for(request, grant, permission.time, loaded.registry, loaded.size)
    denials = permission.denials(request, grant, record.by)
    obstacle = _obstacle(permission, request, place, is_current, len(approvals))
    standing: Literal["waiting", "approved", "denied", "stranded"] = "waiting"
    if any(_was_denied(permission, request, each) for each in denials):
        standing = "denied"
    elif obstacle:
        standing = "stranded"
    elif len(approvals) >= grant.approvals and not denials:
        standing = "approved"
    return views.ApprovalRequest(
        event=state.event,
        event_index=state.manifest.index,
        action=record.action,
        request=entry.id,
        by=record.by,
        index=entry.index,
        time=moment(entry.time),
        state=standing,
        question=contents.document(state, state.manifest).get("question"),
        arguments=document.get("arguments"),
        claim=loaded.claim(contents, request.basis.fields, request.basis.policy),
        when=conditions_of((*permission.rule.when, *grant.when), record, document),
        ref=record.ref,
        idempotent=record.idempotent,
        needed=grant.approvals,
        approvers=None if grant.approvers is None else names_in(grant.approvers),
        teams=teams_in(grant.approvers),
        approvals=answers(approvals),
        denials=answers(denials),
        approval_lasts=lasts,
        obstacle=views.Lack(**obstacle.to_json()) if obstacle else None,
    )


def intent_of(permission: Permission, request: OpenRequest, grant: int) -> Authorisation:
    """What the actor would sign now, to run what it requested."""
    entry, receipt = request.entry, permission.state.receipt
    now = {"receipt": receipt and receipt.id, "request": entry.id, "grant": grant}
    return Authorisation(**(dict(entry.record) | now))


def _was_denied(permission: Permission, request: OpenRequest, denial: Entry[Approval]) -> bool:
    """Whether the denier saw these very arguments. If not, it is a corrected call, which waits."""
    earlier = permission.state.approvals.filed_for(permission.action, denial.index)
    same = any(each.record.content == request.entry.record.content for each in earlier)
    return same or not permission.rules.approvals_are_personal


def _obstacle(
    permission: Permission, request: OpenRequest, place: int, is_current: bool, approvals: int
) -> Refused | None:
    """Why it would not run even if everyone who may approve it did."""
    state, entry, actor = permission.state, request.entry, request.entry.record.by
    if not permission.rules.approvals_are_personal:
        return None
    if not is_current:
        verdict = permission.present.verdict
        how = "another claim" if state.verdict.proceeds else f"no PROCEED ({verdict})"
        return Refused("verdict-changed", f"The event now has {how}.")
    intent = intent_of(permission, request, place)
    try:
        gate.check_actor(state, actor, permission.registry)
        gate.check_terms(permission, intent, lambda: permission.values.document(entry))
    except NotYet:
        pass
    except Refused as refusal:
        # The gateway and a follower have the witnesses asked again once it is approved.
        if refusal.code != "too-old" or not reopening.may_renew(permission, actor):
            return refusal
    grant = permission.rule.all_grants[place]
    if approvals < grant.approvals and not _has_enough_people(permission, grant, actor):
        needs = f"{quoted(permission.action)} needs {counted(grant.approvals, 'approval')}"
        return Refused("too-few-approvers", f"{needs}, and too few people are free to give one.")
    return next(permission.resource_refusals(actor), None)


def _has_enough_people(permission: Permission, grant: Grant, actor: str) -> bool:
    barred = permission.state.barred_approvers(actor, permission.registry, permission.size)
    people = (e for e in permission.registry.principals() if e.human and e.name not in barred)
    free = (each for each in people if parties.may_approve(permission.policy, grant, each))
    return len(list(islice(free, grant.approvals))) == grant.approvals
