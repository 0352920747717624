"""What notices say of requests and of attempts."""

from collections.abc import Iterator
from typing import Any, cast

from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.consensus.records.actions import Intent, Recheck
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.ledger.serving.notice_source import Data, NoticeSource


def approval(source: NoticeSource) -> Iterator[Data]:
    request = source.request
    yield {"open": request is not None and request.state == "waiting"} | _request(source)


def is_new_call(source: NoticeSource, data: Data) -> bool:
    """False for a call that was denied, and is then filed again unchanged."""
    entry, approvals = source.entry, source.event.approvals
    action, content = entry.record.action, entry.record.content
    return data["open"] or not any(
        earlier.record.content == content
        for denial in approvals.denying(action, source.reading.registry, entry.index)
        for earlier in approvals.filed_for(action, denial.index)
    )


def stranded(source: NoticeSource) -> Iterator[Data]:
    """An obstacle's message may quote arguments and claims, so it is content."""
    request, state = source.request, source.event
    obstacle = request.obstacle if request and request.state == "stranded" else None
    if state.round.start.index > source.entry.index and state.verdict is ConsensusVerdict.PENDING:
        obstacle = None  # the witnesses are being asked again, and their answer may restore it
    said = {"open": obstacle is not None, "obstacle": obstacle and obstacle.code}
    yield said | _request(source, obstacle=obstacle and obstacle.message)


def _request(source: NoticeSource, **more: Any) -> Data:
    """A request, with the grant that applies now or, once it has ended, its original grant."""
    entry, request = source.entry, source.request
    people: Data
    if request:
        people = {"needed": request.needed, "approvers": request.approvers, "teams": request.teams}
    else:
        rule = source.event.rule(entry.record.action, source.reading.registry, entry.index)
        grant = rule.all_grants[entry.record.grant]
        names = None if grant.approvers is None else names_in(grant.approvers)
        people = {"needed": grant.approvals, "approvers": names, "teams": teams_in(grant.approvers)}
    return people | _intent(source, entry, claim=request and request.claim, **more)


def superseded(source: NoticeSource) -> Iterator[Data]:
    """The actions whose verdict this receipt superseded, whatever has happened since."""
    entry, state = source.entry, source.event
    if not state.attempts:
        return
    then, before = EventState(state.subject), set()
    for each in state.entries.values():
        if each.index == entry.index:
            before = {n for n, attempt in then.attempts.items() if then.is_superseded(attempt)}
        if each.index <= entry.index or (holds(each, Recheck) and each.record.receipt == entry.id):
            then.add(each, source.reading.registry)
    # The retries of an idempotent action are one run.
    runs = {
        attempt.idempotency_key: state.attempts[name]
        for name, attempt in then.attempts.items()
        if name not in before and then.is_superseded(attempt)
    }
    for attempt in runs.values():
        verdict = {"open": state.needs_review(attempt), "verdict": str(entry.record.verdict)}
        yield verdict | _attempt(source, attempt)


def failed(source: NoticeSource) -> Iterator[Data]:
    attempt = source.event.attempts[source.entry.record.authorisation]
    yield {"open": source.event.needs_person(attempt)} | _attempt(source, attempt)


def in_doubt(source: NoticeSource) -> Iterator[Data]:
    attempt = source.event.attempts[source.entry.id]
    yield {"open": source.event.needs_person(attempt)} | _attempt(source, attempt)


def is_overdue(_: NoticeSource, data: Data) -> bool:
    return bool(data["open"] and data["state"] == "in-doubt")


def _attempt(source: NoticeSource, attempt: Attempt) -> Data:
    started = attempt.authorisation
    return {"authorisation": started.id, "state": attempt.state} | _intent(source, started)


def _intent(source: NoticeSource, entry: Entry[Any], **more: Any) -> Data:
    record, state = cast(Intent, entry.record), source.event

    def content() -> Data:
        question = source.contents.document(state, state.manifest).get("question")
        arguments = source.contents.document(state, entry).get("arguments")
        parts = {"question": question, "arguments": arguments, **more}
        return {name: part for name, part in parts.items() if part is not None}

    return {
        "event": record.event,
        "action": record.action,
        "actor": record.by,
        "ref": record.ref,
        "policy": state.policy.name,
        "labels": dict(state.manifest.record.labels),
    } | source.content(content)
