"""Describes an event's actions: those that ran, and those that the policy lists."""

from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.actions.gate import outlook
from cowitness.consensus.records.content import conditions_of
from cowitness.ledger.results import views
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import moment


def actions_in(loaded: LoadedEvent, contents: Contents) -> list[views.Action]:
    return [_action(loaded, contents, attempt) for attempt in loaded.state.attempts.values()]


def listed_actions(loaded: LoadedEvent, contents: Contents) -> list[views.ListedAction]:
    permission = loaded.permissions(contents)
    return [
        views.ListedAction(
            action=name,
            lacks=[views.Lack(**each.to_json()) for each in outlook(permission(name))],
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
