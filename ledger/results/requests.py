"""One request from its filing to its end, for the person who is asked to answer it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cowitness.common.errors import NotFound, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions import gate
from cowitness.consensus.records.actions import Answer, Approval, Authorisation, Request
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.results.actions import actions_in, intent_of, requests_of
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Action, ApprovalRequest, Lack, View, moment


@dataclass(frozen=True, kw_only=True)
class GivenAnswer(View):
    """Internal. What a person signed. One that is `late` came after the action had started."""

    by: str
    answer: Answer
    index: int
    time: datetime
    reason: str | None
    late: bool


@dataclass(frozen=True, kw_only=True)
class RequestStory(View):
    """Internal. A request, whatever became of it.

    Until it ends it is `open`, and `refusal` is what the gate would now tell its actor. It ends
    with an `attempt` at its action, or with its `successor`, the actor's next request.
    """

    event: str
    action: str
    request: str
    by: str
    owner: str | None
    index: int
    time: datetime
    state: str
    """That of an open request, or else "started", "replaced", "void", "erased" or "ended"."""
    question: str | None
    labels: dict[str, str]
    arguments: Any
    claim: dict[str, Any] | None
    memories: list[str]
    max_age: str | None
    answers: list[GivenAnswer]
    open: ApprovalRequest | None
    refusal: Lack | None
    attempt: Action | None
    successor: str | None


def story_of(loaded: LoadedEvent, contents: Contents, request: str) -> RequestStory:
    state, registry = loaded.state, loaded.registry
    if (asked := state.approvals.ever.get(request)) is None:
        message = f"There is no such request on {quoted(state.event)}."
        raise NotFound("no-request", message, "Check that the link is whole.")
    entry, record = asked.entry, asked.entry.record
    still_open = next((e for e in requests_of(loaded, contents) if e.request == request), None)
    end = None if still_open else _end_of(loaded, entry)
    attempt = next((e for e in actions_in(loaded, contents) if end and e.index == end.index), None)
    if still_open:
        standing: str = still_open.state
    elif end and attempt:
        standing = "started" if state.attempts[end.id].request is asked else "ended"
    elif end:
        standing = "replaced"
    elif state.erased:
        standing = "erased"
    else:
        standing = "void" if state.is_void(registry, loaded.size) else "ended"
    return RequestStory(
        event=state.event,
        action=record.action,
        request=request,
        by=record.by,
        owner=registry.principal(record.by).owner,
        index=entry.index,
        time=moment(entry.time),
        state=standing,
        question=contents.document(state, state.round_at(entry.index).start).get("question"),
        labels=dict(state.manifest.record.labels),
        arguments=contents.document(state, entry).get("arguments"),
        claim=loaded.claim(contents, asked.basis.fields, asked.basis.policy),
        memories=list(record.memories),
        max_age=state.rule(record.action, registry, loaded.size).max_age,
        answers=[
            GivenAnswer(
                by=each.record.by,
                answer=each.record.answer,
                index=each.index,
                time=moment(each.time),
                reason=contents.document(state, each).get("reason"),
                late=attempt is not None and each.index > attempt.index,
            )
            for each in answers_to(loaded, entry)
        ],
        open=still_open,
        refusal=_refusal(loaded, contents, request) if still_open else None,
        attempt=attempt,
        successor=end.id if end and not attempt else None,
    )


def answers_to(loaded: LoadedEvent, request: Entry[Request]) -> list[Entry[Approval]]:
    """Its approvals, and the action's denials and withdrawals until its actor asked again."""
    action, successor = fold(request.record.action), _successor(loaded, request)
    span = range(request.index, successor.index if successor else loaded.size)
    return [
        each
        for each in loaded.state.approvals.answers
        if each.record.request == request.id
        or (not each.record.request and fold(each.record.action) == action and each.index in span)
    ]


def own_requests(loaded: LoadedEvent, action: str, actor: str) -> list[Entry[Request]]:
    filed = loaded.state.approvals.filed_for(action, loaded.size)
    return [each for each in filed if each.record.by == actor]


def _successor(loaded: LoadedEvent, request: Entry[Request]) -> Entry[Request] | None:
    own = own_requests(loaded, request.record.action, request.record.by)
    return next((each for each in own if each.index > request.index), None)


def _end_of(
    loaded: LoadedEvent, request: Entry[Request]
) -> Entry[Request] | Entry[Authorisation] | None:
    """The actor's next request, or anyone's authorisation of the action, whichever came first."""
    attempts = (each.authorisation for each in loaded.state.attempts_at(request.record.action))
    started = next((each for each in attempts if each.index > request.index), None)
    successor = _successor(loaded, request)
    return successor if successor and not (started and started.index < successor.index) else started


def _refusal(loaded: LoadedEvent, contents: Contents, request: str) -> Lack | None:
    asked = loaded.state.approvals.requests[request]
    permission = loaded.permission(asked.entry.record.action, contents)
    intent = intent_of(permission, asked, gate.present_grant(permission, asked))
    try:
        gate.check_grounds(permission, intent, lambda: permission.values.document(asked.entry), ())
    except Refused as refusal:
        return Lack(**refusal.to_json())
    return None
