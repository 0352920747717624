"""Which entries of the log make a notice, by topic, and the id of each notice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast, get_args

from cowitness.common.errors import CowitnessError, Refused
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import HALTED, REQUESTED, EventState
from cowitness.consensus.format.rulebooks import LATEST, LATEST_RULEBOOK
from cowitness.consensus.records.actions import Authorisation, Outcome, Request
from cowitness.consensus.records.admin import AboutPrincipal, Enactment, Upgrade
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
from cowitness.ledger.backend import Backend
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import as_log_entry
from cowitness.ledger.serving import notice_data as says
from cowitness.ledger.serving.notice_data import Data, NoticeSource
from cowitness.ledger.serving.notices import Audience, Notice

_PAGE = 100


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
FACTS = ("privilege", "erasure", "retention")
"""These wait for no one, so they are never open."""
TOPICS = {
    "escalation": Topic((Escalation,), "event.escalated", says.escalation),
    HELD_UP: Topic((Manifest, Reopening), "event.held_up", says.held_up),
    "witness-failed": Topic((Failure,), "witness.failed", says.failure),
    "conflict": Topic((Link,), "memory.conflict", says.conflict),
    APPROVAL: Topic((Request,), "action.requested", says.approval, is_news=says.is_new_call),
    STRANDED: Topic((Request,), "action.stranded", says.stranded),
    "superseded": Topic(
        (Reconciliation, Escalation), "action.superseded", says.superseded, lambda r: r.supersedes
    ),
    "failed": Topic((Outcome,), "action.failed", says.unfinished, lambda r: r.result == "failed"),
    IN_DOUBT: Topic((Authorisation,), "action.in_doubt", says.unfinished, is_news=says.is_overdue),
    "privilege": Topic(
        (*get_args(AboutPrincipal), Enactment, Upgrade), "privilege.changed", says.privilege
    ),
    "erasure": Topic((Erasure, MemoryErasure), "content.erased", says.erasure),
    "retention": Topic((Retention, RetentionLift), "retention.changed", says.retention),
}
DEFAULT_TOPICS = tuple(topic for topic in TOPICS if topic not in FACTS)


def notices_of(entry: Entry[Record], backend: Backend, audience: Audience) -> list[Notice]:
    """The notices that an entry makes for this audience: one for each incident."""
    source, record = NoticeSource(entry, backend, audience), entry.record
    if entry.index in source.reading.registry.set_aside:
        return []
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


def waiting_entries(backend: Backend, audience: Audience) -> Iterator[Entry[Any]]:
    """The entries whose notices can become open later, through another entry or by time alone."""
    if STRANDED in audience.topics or APPROVAL in audience.topics:
        for each in _listed(REQUESTED, backend, audience):
            requests = each.state.open_requests(each.registry, each.size)
            yield from (one.entry for one in requests if one.rules is LATEST)
    if HELD_UP in audience.topics:
        waiting = (each.state for each in _listed(HALTED, backend, audience))
        yield from (state.round.start for state in waiting if not state.verdict.halts)


def _listed(list_name: str, backend: Backend, audience: Audience) -> Iterator[LoadedEvent]:
    start: int | None = 0
    while start is not None:
        page, start = backend.listed(list_name, start, _PAGE, audience.reader)
        for state in page.states.values():
            yield page.event(cast(EventState, state), audience.reader)


def _follows(source: NoticeSource) -> str:
    """An event that stays halted, for whatever new reason, is still one incident."""
    first, entries = source.entry, source.event.entries
    while (earlier := entries.get(first.record.supersedes)) and holds(earlier, Escalation):
        first = earlier
    return _id(first, {})


def _id(entry: Entry[Record], data: Data) -> str:
    """One receipt can halt an event, and supersede each of its actions."""
    action = f"_{data['authorisation'][:16]}" if "authorisation" in data else ""
    return f"msg_{entry.id}{action}"
