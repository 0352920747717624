"""Which entries of the log make a notice, and what each notice says."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from cowitness.consensus import rulebook
from cowitness.consensus.events.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.pairs import PairState
from cowitness.consensus.records.actions import Authorisation, Intent, Outcome, Recheck, Request
from cowitness.consensus.records.admin import (
    Enactment,
    Enrolment,
    Genesis,
    Revocation,
    Rotation,
    Upgrade,
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import Erasure, Escalation, Reconciliation, VerdictReceipt
from cowitness.consensus.records.memory import Link, MemoryErasure
from cowitness.consensus.records.retention import Retention, RetentionLift
from cowitness.consensus.registry import FOUNDING_ROLES
from cowitness.consensus.verdict.decision import REASONS
from cowitness.interfaces.notify.notices import Audience, Notice
from cowitness.ledger.backend import Backend
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.requests import requests_of
from cowitness.ledger.results.status import status_of
from cowitness.ledger.results.views import as_log_entry
from cowitness.signing.errors import CowitnessError, Refused
from cowitness.signing.text import fold

CONTENT_CHARACTERS = 16_000
"""Beyond this a message goes without its content, lest a receiver refuse it for ever."""

Data = dict[str, Any]


class _Source:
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
        return LoadedEvent(self.event, self.reading.registry, self.reading.size, None)

    @cached_property
    def contents(self) -> Contents:
        return fetch_contents(self._backend, self.states, self.audience.reader)

    def content(self, read: Callable[[], Data]) -> Data:
        """Nothing, unless the audience has asked for it."""
        if not self.audience.content:
            return {}
        content = read()
        return {"content": content if len(json.dumps(content)) <= CONTENT_CHARACTERS else None}


def _escalation(source: _Source) -> Iterator[Data]:
    record, state = source.entry.record, source.event

    def claims() -> Data:
        status = status_of(source.loaded, source.contents)
        return {
            each.name: each.claim for each in (*status.witnesses, *status.oracles) if each.claim
        }

    if not state.manifest.record.imported:  # an import of history would bury today's pages
        stands = state.receipt is not None and state.receipt.id == source.entry.id
        yield {
            "open": stands and not state.erased,
            "event": record.event,
            "verdict": str(record.verdict),
            "reason": record.reason,
            "directive": f"HALT: {REASONS[record.reason or '']}",
            "policy": state.policy.name,
            "witnesses": list(state.manifest.record.witnesses),
            "resolvers": None if record.resolvers is None else list(record.resolvers),
        } | source.content(claims)


def _conflict(source: _Source) -> Iterator[Data]:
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


def _approval(source: _Source) -> Iterator[Data]:
    entry, rule = source.entry, source.event.policy.action(source.entry.record.action)
    requests = requests_of(source.loaded, source.contents)
    current = next((each for each in requests if each.request == entry.id), None)
    yield {
        "open": current is not None and current.state == "waiting",
        "needed": rule and rule.approvals,
        "approvers": list(rule.approvers) if rule and rule.approvers else None,
    } | _intent(source, entry, claim=current and current.claim)


def _superseded(source: _Source) -> Iterator[Data]:
    """The actions that this receipt took the ground from, whatever has happened since."""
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


def _failed(source: _Source) -> Iterator[Data]:
    attempt = source.event.attempts[source.entry.record.authorisation]
    yield {"open": source.event.needs_person(attempt)} | _attempt(source, attempt)


def _in_doubt(source: _Source) -> Iterator[Data]:
    attempt = source.event.attempts[source.entry.id]
    if attempt.state == "in-doubt" and source.event.needs_person(attempt):
        yield {"open": True} | _attempt(source, attempt)


def _attempt(source: _Source, attempt: Attempt) -> Data:
    started = attempt.authorisation
    return {"authorisation": started.id, "state": attempt.state} | _intent(source, started)


def _intent(source: _Source, entry: Entry[Any], **more: Any) -> Data:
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


def _privilege(source: _Source) -> Iterator[Data]:
    record = source.entry.record
    data: Data = {"open": None, "kind": record.kind, "by": record.by}
    match record:
        case Enrolment():
            before = _terms_before(source.states[0].entries.values(), source.entry)
            data |= {"name": record.name, "before": before, "after": _terms(record)}
        case Rotation():
            data["name"] = record.by
        case Revocation():
            data["name"] = record.name
        case Enactment():
            data["name"] = record.policy.name
        case _:
            data["name"] = f"rulebook {record.rules}"
    yield data


def _terms(record: Enrolment) -> Data:
    return record.model_dump(mode="json", include={"key", "roles", "human", "org", "group"})


def _terms_before(registry: Iterable[Entry[Record]], entry: Entry[Enrolment]) -> Data | None:
    terms: Data | None = None
    name = fold(entry.record.name)
    for each in registry if entry.record.replaces else ():
        match record := each.record:
            case _ if each.index >= entry.index:
                break
            case Genesis() if fold(record.admin) == name:
                terms = {"key": record.admin_key, "roles": list(FOUNDING_ROLES)}
                terms |= {"org": None, "group": None, "human": False}
            case Enrolment() if fold(record.name) == name:
                terms = _terms(record)
            case Rotation() if terms and fold(record.by) == name:
                terms["key"] = record.key
    return terms


def _erasure(source: _Source) -> Iterator[Data]:
    record = source.entry.record
    what = {"event": record.event} if isinstance(record, Erasure) else {"memory": record.memory}
    yield {"open": None, "by": record.by} | what


def _retention(source: _Source) -> Iterator[Data]:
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


@dataclass(frozen=True)
class Topic:
    """`describe` yields the data of each notice that an entry of one of the `kinds` makes."""

    kinds: tuple[type[Record], ...]
    notice: str
    describe: Callable[[_Source], Iterator[Data]]
    applies: Callable[[Any], object] = lambda _: True
    """What can be told from the record alone, which spares most entries a reading."""

    def payload_types(self) -> set[str]:
        versions = range(1, LATEST_RULEBOOK + 1)
        return {kind.payload_type(version) for kind in self.kinds for version in versions}

    def concerns(self, record: Record) -> bool:
        return isinstance(record, self.kinds) and bool(self.applies(record))


IN_DOUBT = "in-doubt"
DEFAULT_TOPICS = ("escalation", "conflict")
TOPICS = {
    "escalation": Topic((Escalation,), "event.escalated", _escalation),
    "conflict": Topic((Link,), "memory.conflict", _conflict),
    "approval": Topic((Request,), "action.requested", _approval),
    "superseded": Topic(
        (Reconciliation, Escalation), "action.superseded", _superseded, lambda r: r.supersedes
    ),
    "failed": Topic((Outcome,), "action.failed", _failed, lambda r: r.result == "failed"),
    IN_DOUBT: Topic((Authorisation,), "action.in_doubt", _in_doubt),
    "privilege": Topic(
        (Enrolment, Rotation, Revocation, Enactment, Upgrade), "privilege.changed", _privilege
    ),
    "erasure": Topic((Erasure, MemoryErasure), "content.erased", _erasure),
    "retention": Topic((Retention, RetentionLift), "retention.changed", _retention),
}


def notices_of(entry: Entry[Record], backend: Backend, audience: Audience) -> list[Notice]:
    """Those that are for this audience: one for each incident."""
    source, record = _Source(entry, backend, audience), entry.record
    try:
        source.reading.registry.check_signer(entry)
        if isinstance(record, VerdictReceipt | Link) and record.by != LEDGER:
            raise Refused("ledger-only", f"Only the ledger writes a {record.kind}.")
    except CowitnessError as error:
        raise rulebook.failure(entry.index, error) from None
    if entry.id not in source.states[0].entries:
        return []
    place = {"origin": record.origin, "index": entry.index, "statement": entry.id}
    time = as_log_entry(entry).to_json()["time"]
    return [
        Notice(
            _id(entry, data),
            topic.notice,
            time,
            place | data,
            _follows(source) if name == "escalation" else "",
        )
        for name, topic in TOPICS.items()
        if name in audience.topics and topic.concerns(record)
        for data in topic.describe(source)
    ]


def _follows(source: _Source) -> str:
    """An event that stays halted, for whatever new reason, is still one incident."""
    first = source.entry
    while (earlier := source.event.entries.get(first.record.supersedes)) and holds(
        earlier, Escalation
    ):
        first = earlier
    return _id(first, {})


def _id(entry: Entry[Record], data: Data) -> str:
    """One receipt can halt an event, and supersede each of its actions."""
    action = f"_{data['authorisation'][:16]}" if "authorisation" in data else ""
    return f"msg_{entry.id}{action}"
