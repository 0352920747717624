"""Counts what became of the gated calls, and how long people took to answer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import Request
from cowitness.consensus.records.entries import holds
from cowitness.consensus.records.events import Escalation, Resolution
from cowitness.ledger.gate.past_calls import PastCall, answer_to, calls_on
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.requests import answers_to
from cowitness.ledger.results.views import View


@dataclass(frozen=True, kw_only=True)
class AnswerTimes(View):
    """Internal. In seconds, from a request or a halt to a person's first answer to it."""

    name: str | None
    """None for everyone together."""
    answers: int
    median: float
    longest: float


@dataclass(frozen=True, kw_only=True)
class Activity(View):
    """Internal. `calls` counts each action's calls by their fate, the busiest action first.

    A call ran `alone` or with a `person`'s approval or ruling, `waited` and has not run, was
    `denied` by a person or `refused` by the gate, or ran in `shadow`. Its tries count once.
    """

    calls: list[tuple[str, dict[str, int]]]
    people: list[AnswerTimes]


def activity_in(events: Iterable[tuple[LoadedEvent, Contents]]) -> Activity:
    calls = defaultdict[str, Counter[str]](Counter)
    waits = defaultdict[str | None, list[float]](list)
    for loaded, contents in events:
        for call in calls_on(loaded.state, contents):
            calls[call.action][_fate(call, loaded)] += 1
        for person, microseconds in _waits(loaded):
            for name in (None, person):
                waits[name].append(microseconds / 10**6)
    return Activity(
        calls=[(a, dict(calls[a])) for a in sorted(calls, key=lambda a: -calls[a].total())],
        people=[
            AnswerTimes(name=name, answers=len(times), median=median(times), longest=max(times))
            for name, times in sorted(waits.items(), key=lambda each: -len(each[1]))
        ],
    )


def _fate(call: PastCall, loaded: LoadedEvent) -> str:
    state, entry = loaded.state, call.entry
    if call.is_shadow:
        return "shadow"
    if call.ran:
        ruled = any(each.index < entry.index for each in state.rulings)
        return "person" if ruled or state.attempts[entry.id].approvals else "alone"
    answers = answers_to(loaded, entry) if holds(entry, Request) else []
    last_words = {each.record.by: each.record.answer for each in answers}
    if call.cause == "denied" or "denied" in last_words.values():
        return "denied"
    waits = call.cause == "pending" or answer_to(call.cause or "").answer == "ask"
    return "waited" if waits else "refused"


def _waits(loaded: LoadedEvent) -> Iterator[tuple[str, int]]:
    for request in loaded.state.approvals.filed:
        first = {each.record.by: each.time for each in reversed(answers_to(loaded, request))}
        yield from ((person, time - request.time) for person, time in first.items())
    yield from _ruling_waits(loaded.state)


def _ruling_waits(state: EventState) -> Iterator[tuple[str, int]]:
    halted, heard = None, set[str]()
    for entry in state.entries.values():
        record = entry.record
        if isinstance(record, Escalation):
            halted = halted or entry.time
        elif record.kind in ("reconciliation", "reopening"):
            halted, heard = None, set()
        elif isinstance(record, Resolution) and halted and record.by not in heard:
            heard.add(record.by)
            yield record.by, entry.time - halted
