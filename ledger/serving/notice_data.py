"""What each kind of notice says: one function for a topic, which yields each notice's data."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.pairs import PairState
from cowitness.consensus.records.actions import RESOURCE, Intent, Outcome, Recheck
from cowitness.consensus.records.admin import (
    Enactment,
    Enrolment,
    Invitation,
    KeyAddition,
    Revocation,
    Rotation,
)
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import ConsensusVerdict, Erasure, Failure
from cowitness.consensus.records.retention import RetentionLift
from cowitness.consensus.registry import Principal
from cowitness.consensus.verdict.decision import REASONS
from cowitness.ledger.backend import Backend
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.results.actions import requests_of
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.status import status_of
from cowitness.ledger.results.views import ApprovalRequest, key_id
from cowitness.ledger.serving.notices import Audience

CONTENT_CHARACTERS = 16_000
"""Beyond this a message goes without its content, lest a receiver refuse it for ever."""

Data = dict[str, Any]


class NoticeSource:
    """An entry, and its subjects as they stand now for one audience."""

    def __init__(self, entry: Entry[Any], backend: Backend, audience: Audience) -> None:
        self.entry, self.audience, self._backend = entry, audience, backend
        self.reading = backend.read(entry.record.subjects(), audience.reader)
        self.states = [self.reading.states[subject] for subject in entry.record.subjects()]

    @property
    def event(self) -> EventState:
        return cast(EventState, self.states[0])

    @property
    def loaded(self) -> LoadedEvent:
        return self.reading.event(self.event, self.audience.reader)

    @property
    def is_closed(self) -> bool:
        """Whether the event is erased or void, so that it waits for no one."""
        return self.event.erased or self.event.is_void(self.reading.registry, self.reading.size)

    @cached_property
    def request(self) -> ApprovalRequest | None:
        """How the entry, which is a request, stands now. None once it has ended."""
        loaded, action = self.loaded, self.entry.record.action
        if resource := self.event.resource(action, loaded.registry, loaded.size):
            uses = self._backend.read([RESOURCE + resource], self.audience.reader)
            loaded = replace(loaded, resources=uses.states)
        requests = requests_of(loaded, self.contents)
        return next((each for each in requests if each.request == self.entry.id), None)

    @cached_property
    def contents(self) -> Contents:
        return fetch_contents(self._backend, self.states, self.audience.reader)

    def content(self, read: Callable[[], Data]) -> Data:
        """The notice's `content` member, which is left out unless the audience asked for it."""
        if not self.audience.content:
            return {}
        content = read()
        return {"content": content if len(json.dumps(content)) <= CONTENT_CHARACTERS else None}


def escalation(source: NoticeSource) -> Iterator[Data]:
    record, state = source.entry.record, source.event

    def claims() -> Data:
        status = status_of(source.loaded, source.contents)
        return {
            each.name: each.claim for each in (*status.witnesses, *status.oracles) if each.claim
        }

    if not state.manifest.record.imported:  # an import of history would bury today's pages
        stands = state.receipt is not None and state.receipt.id == source.entry.id
        yield {
            "open": stands and not source.is_closed,
            "event": record.event,
            "verdict": str(record.verdict),
            "reason": record.reason,
            "directive": f"HALT: {REASONS[record.reason or '']}",
            "policy": state.policy.name,
            "witnesses": list(state.round_at(source.entry.index).start.record.witnesses),
            "resolvers": None if record.resolvers is None else list(record.resolvers),
            "teams": list(record.teams),
        } | source.content(claims)


def held_up(source: NoticeSource) -> Iterator[Data]:
    """Whether the round that the entry began is held up now, and why."""
    state, resolvers, loaded = source.event, source.event.policy.resolvers, source.loaded
    is_present = state.round.start.id == source.entry.id and not (state.partial or source.is_closed)
    why = loaded.held_up(loaded.confirmed_decision(source.contents)) if is_present else None
    yield {
        "open": why is not None,
        "event": state.event,
        "why": why,
        "policy": state.policy.name,
        "resolvers": None if resolvers is None else names_in(resolvers),
        "teams": teams_in(resolvers),
    }


def failure(source: NoticeSource) -> Iterator[Data]:
    """One for a speaker's first failure in a round, however often it tries again."""
    entry, record, state = source.entry, source.entry.record, source.event
    failures = (each for each in state.entries.values() if holds(each, Failure))
    own = (e for e in failures if (e.record.by, e.record.manifest) == (record.by, record.manifest))
    if next(own).id != entry.id:
        return
    is_oracle = record.by in state.round_at(entry.index).start.record.oracles
    is_unanswered = record.manifest == state.round.start.id and record.by in state.failed()
    is_open: bool | None = is_unanswered and not source.is_closed
    is_ruled = state.ruling(source.reading.registry, source.reading.size) is not None
    if is_open and (is_ruled or (state.verdict.proceeds and not is_oracle)):
        is_open = None  # the event was decided without it, so there is nothing to settle
    yield {
        "open": is_open,
        "event": record.event,
        "policy": state.policy.name,
        "witness": record.by,
        "oracle": is_oracle,
    } | source.content(lambda: {"cause": source.contents.document(state, entry).get("reason")})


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


def unfinished(source: NoticeSource) -> Iterator[Data]:
    """The attempt that the entry began, or whose failure it reports."""
    entry, state = source.entry, source.event
    started = entry.record.authorisation if holds(entry, Outcome) else entry.id
    if attempt := state.attempts.get(started):  # a shadow call waits for no one
        yield {"open": state.needs_person(attempt)} | _attempt(source, attempt)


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


def conflict(source: NoticeSource) -> Iterator[Data]:
    link, memories = source.entry.record, cast(list[MemoryState], source.states[1:])

    def texts() -> Data:
        read = source.contents.document
        return {m.id: read(m, m.written)["memory"]["text"] for m in memories if not m.erased}

    yield {
        "open": cast(PairState, source.states[0]).state == "open",
        "conflict": link.pair,
        "room": link.room,
        "memories": [
            {"id": each.id, "by": each.written.record.by, "org": each.written.record.org}
            for each in memories
        ],
        "detector": link.detector,
    } | source.content(texts)


def privilege(source: NoticeSource) -> Iterator[Data]:
    record, index, registry = source.entry.record, source.entry.index, source.reading.registry
    data: Data = {"open": None, "kind": record.kind, "by": record.by}
    match record:
        case Enrolment():
            *before, after = map(_terms, registry.history(record.name, index - 1, index + 1))
            data |= {"name": record.name, "before": before[-1] if before else None, "after": after}
        case Rotation():
            data["name"] = record.by
        case KeyAddition():
            data |= {"name": record.by, "key": key_id(record.key)}
        case Invitation():
            (invited,) = registry.history(record.name, index, index + 1)
            data |= {"name": record.name, "replaces_keys": invited.replaced_at == index}
        case Revocation():
            data |= {"name": record.name} | ({"key": key_id(record.key)} if record.key else {})
        case Enactment():
            version = registry.version(record.policy.name, index + 1)
            data |= {"name": record.policy.name, "version": version.number}
        case _:
            data["name"] = f"rulebook {record.rules}"
    yield data


def _terms(principal: Principal) -> Data:
    key = str(principal.key) if principal.key else None
    terms: Data = {"key": key, "roles": list(principal.roles), "org": principal.org}
    terms |= {"group": principal.group, "human": principal.human, "teams": list(principal.teams)}
    return terms | {"owner": principal.owner}


def erasure(source: NoticeSource) -> Iterator[Data]:
    record = source.entry.record
    what = {"event": record.event} if isinstance(record, Erasure) else {"memory": record.memory}
    yield {"open": None, "by": record.by} | what


def retention(source: NoticeSource) -> Iterator[Data]:
    """A lift is told with the terms that it ends."""
    record = source.entry.record
    lifted = isinstance(record, RetentionLift)
    entry: Entry[Any] = source.states[0].entries[record.retention] if lifted else source.entry
    yield {
        "open": None,
        "by": record.by,
        "lifted": lifted,
        "retention": entry.index,
        "event": entry.record.event,
        "labels": dict(entry.record.labels),
        "min_age": entry.record.min_age and entry.record.min_age / 10**6,
    }
