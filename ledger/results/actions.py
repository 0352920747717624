"""Describes an event's actions: those that ran, those that wait for people, and those listed."""

from collections.abc import Iterable
from typing import Any

from cowitness.consensus.events.approvals import OpenRequest
from cowitness.consensus.events.attempts import Attempt
from cowitness.consensus.events.authorising import outlook
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import Approval, Intent
from cowitness.consensus.records.content import own_conditions
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.results import views
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import moment


def actions_in(loaded: LoadedEvent, contents: Contents) -> list[views.Action]:
    return [_action(loaded, contents, attempt) for attempt in loaded.state.attempts.values()]


def discounted_approvers(loaded: LoadedEvent, attempt: Attempt) -> list[str]:
    return [e.record.by for e in attempt.approvals if loaded.registry.discounts(e, loaded.size)]


def requests_of(loaded: LoadedEvent, contents: Contents) -> list[views.ApprovalRequest]:
    return [_request(loaded, contents, each) for each in loaded.state.requests()]


def listed_actions(loaded: LoadedEvent, contents: Contents) -> list[views.ListedAction]:
    return [
        views.ListedAction(
            action=name,
            lacks=[
                views.Lack(**each.to_json())
                for each in outlook(loaded.permission(name, contents), name)
            ],
        )
        for name in loaded.state.policy.actions or ()
        if not loaded.state.withheld
    ]


def conditions_of(state: EventState, intent: Intent, document: dict[str, Any]) -> list[str]:
    rule = state.policy.action(intent.action)
    own = own_conditions(intent, document) if document else []
    return list(map(str, (*(rule.when if rule else ()), *own)))


def _action(loaded: LoadedEvent, contents: Contents, attempt: Attempt) -> views.Action:
    state, entry, outcome = loaded.state, attempt.authorisation, attempt.outcome
    record, document = entry.record, contents.document(state, entry)
    return views.Action(
        event=state.event,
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
        when=conditions_of(state, record, document),
        ref=record.ref,
        approvers=[each.record.by for each in attempt.approvals],
        discounted_approvers=discounted_approvers(loaded, attempt),
        undone=attempt.undone,
        reviewed=state.is_superseded(attempt) and not state.needs_review(attempt),
    )


def _request(
    loaded: LoadedEvent, contents: Contents, request: OpenRequest
) -> views.ApprovalRequest:
    state, entry, record = loaded.state, request.entry, request.entry.record
    rule, document = (
        loaded.permission(record.action, contents).rule,
        contents.document(state, entry),
    )

    def answers(given: Iterable[Entry[Approval]]) -> list[views.PersonsAnswer]:
        return [
            views.PersonsAnswer(
                by=each.record.by,
                index=each.index,
                reason=contents.document(state, each).get("reason"),
            )
            for each in given
        ]

    approvals = answers(state.approvals.approving(entry, loaded.registry, loaded.size))
    denials = answers(state.approvals.denying(record.action, loaded.registry, loaded.size))
    needed = rule.approvals or 0
    return views.ApprovalRequest(
        event=state.event,
        action=record.action,
        request=entry.id,
        by=record.by,
        index=entry.index,
        time=moment(entry.time),
        state="denied" if denials else "approved" if len(approvals) >= needed else "waiting",
        question=contents.document(state, state.manifest).get("question"),
        arguments=document.get("arguments"),
        claim=loaded.claim(contents, request.basis.fields),
        when=conditions_of(state, record, document),
        ref=record.ref,
        idempotent=record.idempotent,
        needed=needed,
        approvers=None if rule.approvers is None else list(rule.approvers),
        approvals=approvals,
        denials=denials,
    )
