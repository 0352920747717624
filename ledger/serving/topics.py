"""Which entries of the log make a notice, and what each notice says."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

from cowitness.common.errors import CowitnessError, Refused
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import HALTED, REQUESTED, EventState
from cowitness.consensus.format.rulebooks import LATEST, LATEST_RULEBOOK
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.pairs import PairState
from cowitness.consensus.records.actions import Authorisation, Outcome, Request
from cowitness.consensus.records.admin import (
    Enactment,
    Enrolment,
    Revocation,
    Rotation,
    Upgrade,
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import (
    Erasure,
    Escalation,
    Failure,
    Manifest,
    Reconciliation,
    Reopening,
    VerdictReceipt,
)
from cowitness.consensus.records.memory import Link, MemoryErasure
from cowitness.consensus.records.retention import Retention, RetentionLift
from cowitness.consensus.registry import Principal
from cowitness.ledger.backend import Backend
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import as_log_entry
from cowitness.ledger.serving import action_notices, event_notices
from cowitness.ledger.serving.notice_source import Data, NoticeSource
from cowitness.ledger.serving.notices import Audience, Notice
from cowitness.ledger.serving.served import ServedLedger

_PAGE = 100


def _conflict(source: NoticeSource) -> Iterator[Data]:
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


def _privilege(source: NoticeSource) -> Iterator[Data]:
    record, index, registry = source.entry.record, source.entry.index, source.reading.registry
    data: Data = {"open": None, "kind": record.kind, "by": record.by}
    match record:
        case Enrolment():
            *before, after = map(_terms, registry.history(record.name, index - 1, index + 1))
            data |= {"name": record.name, "before": before[-1] if before else None, "after": after}
        case Rotation():
            data["name"] = record.by
        case Revocation():
            data["name"] = record.name
        case Enactment():
            version = registry.version(record.policy.name, index + 1)
            data |= {"name": record.policy.name, "version": version.number}
        case _:
            data["name"] = f"rulebook {record.rules}"
    yield data


def _terms(principal: Principal) -> Data:
    terms: Data = {"key": str(principal.key), "roles": list(principal.roles), "org": principal.org}
    terms |= {"group": principal.group, "human": principal.human, "teams": list(principal.teams)}
    return terms | {"owner": principal.owner}


def _erasure(source: NoticeSource) -> Iterator[Data]:
    record = source.entry.record
    what = {"event": record.event} if isinstance(record, Erasure) else {"memory": record.memory}
    yield {"open": None, "by": record.by} | what


def _retention(source: NoticeSource) -> Iterator[Data]:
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
    """One kind of notice. `describe` yields the data of each that an entry of the `kinds` makes."""

    kinds: tuple[type[Record], ...]
    notice: str
    describe: Callable[[NoticeSource], Iterator[Data]]
    applies: Callable[[Any], object] = lambda _: True
    """A test on the record alone, so that most entries need no reading of their subject."""
    is_news: Callable[[NoticeSource, Data], bool] = lambda *_: True
    """Whether it is worth sending to a destination that has not heard of it."""

    def payload_types(self) -> set[str]:
        versions = range(1, LATEST_RULEBOOK + 1)
        return {kind.payload_type(version) for kind in self.kinds for version in versions}

    def concerns(self, record: Record) -> bool:
        return isinstance(record, self.kinds) and bool(self.applies(record))


IN_DOUBT, APPROVAL, STRANDED, HELD_UP = "in-doubt", "approval", "stranded", "held-up"
UNRECORDED = (STRANDED, HELD_UP)
"""No one entry says that these have begun, so only a look at the ledger's lists finds them."""
DEFAULT_TOPICS = ("escalation", HELD_UP, "witness-failed", STRANDED, "conflict")
TOPICS = {
    "escalation": Topic((Escalation,), "event.escalated", event_notices.escalation),
    HELD_UP: Topic((Manifest, Reopening), "event.held_up", event_notices.held_up),
    "witness-failed": Topic((Failure,), "witness.failed", event_notices.failure),
    "conflict": Topic((Link,), "memory.conflict", _conflict),
    APPROVAL: Topic(
        (Request,), "action.requested", action_notices.approval, is_news=action_notices.is_new_call
    ),
    STRANDED: Topic((Request,), "action.stranded", action_notices.stranded),
    "superseded": Topic(
        (Reconciliation, Escalation),
        "action.superseded",
        action_notices.superseded,
        lambda r: r.supersedes,
    ),
    "failed": Topic(
        (Outcome,), "action.failed", action_notices.failed, lambda r: r.result == "failed"
    ),
    IN_DOUBT: Topic(
        (Authorisation,),
        "action.in_doubt",
        action_notices.in_doubt,
        is_news=action_notices.is_overdue,
    ),
    "privilege": Topic(
        (Enrolment, Rotation, Revocation, Enactment, Upgrade), "privilege.changed", _privilege
    ),
    "erasure": Topic((Erasure, MemoryErasure), "content.erased", _erasure),
    "retention": Topic((Retention, RetentionLift), "retention.changed", _retention),
}


def notices_of(entry: Entry[Record], served: ServedLedger, audience: Audience) -> list[Notice]:
    """The notices that an entry makes for this audience: one for each incident."""
    source, record = NoticeSource(entry, served.backend, audience), entry.record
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
            _id(entry, data) + (f"_{name}" if name in UNRECORDED else ""),
            topic.notice,
            time,
            place | data,
            _follows(source) if name == "escalation" else "",
            topic.is_news(source, data),
        )
        for name, topic in TOPICS.items()
        if name in audience.topics and topic.concerns(record)
        for data in topic.describe(source)
    ]


def waiting_entries(served: ServedLedger, audience: Audience) -> Iterator[Entry[Any]]:
    """The entries whose notices can become open later, through another entry or by time alone."""
    if STRANDED in audience.topics or APPROVAL in audience.topics:
        for each in _listed(REQUESTED, served.backend, audience):
            requests = each.state.open_requests(each.registry, each.size)
            yield from (one.entry for one in requests if one.rules is LATEST)
    if HELD_UP in audience.topics:
        waiting = (each.state for each in _listed(HALTED, served.backend, audience))
        yield from (state.round.start for state in waiting if not state.verdict.halts)


def _listed(list_name: str, backend: Backend, audience: Audience) -> Iterator[LoadedEvent]:
    start: int | None = 0
    while start is not None:
        page, start = backend.listed(list_name, start, _PAGE, audience.reader)
        for state in page.states.values():
            yield page.event(cast(EventState, state), audience.reader)


def _follows(source: NoticeSource) -> str:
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
