"""The filters that choose events. Each is declared once, as a field of `EventFilter`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, nfc, quoted
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format import limits
from cowitness.consensus.format.durations import microseconds_in
from cowitness.consensus.format.spellings import loosely
from cowitness.consensus.records.actions import Approval
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import ConsensusVerdict, Manifest
from cowitness.consensus.registry import Registry
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import moment
from cowitness.storage.event_index import action_term

Time = datetime | timedelta | str

_DENIED = "denied"
ACTED = "acted"
"""The term of every event that has an action."""

_PADDING = re.compile(r"[\s0./\0]")  # PostgreSQL stores no NUL
_TEXT_CHARACTERS = 1000
_TERM_CHARACTERS = 200  # PostgreSQL bounds a key's size. A cut term only finds more to look at.


def _text(name: str, text: object) -> str:
    if isinstance(text, str) and len(text) <= _TEXT_CHARACTERS and "\0" not in text:
        with suppress(UnicodeError):
            return nfc(text.encode().decode())
    raise _bad(f"`{name}` takes text that an event could have, not {quoted(text)}.")


def _time(name: str, time: object) -> datetime:
    with suppress(ValueError, OverflowError):
        given = time
        if isinstance(given, str):
            text = given.strip().removesuffix(" UTC")
            if text[-1:] in ("s", "m", "h", "d"):
                given = timedelta(microseconds=microseconds_in(text))
            else:
                read = datetime.fromisoformat(text)
                given = read if read.tzinfo else read.replace(tzinfo=UTC)
        if isinstance(given, timedelta) and given >= timedelta():
            return datetime.now(UTC) - given
        if isinstance(given, datetime) and given.utcoffset() is not None:
            return given.astimezone(UTC)
    raise _bad(
        f"`{name}` cannot be {quoted(time)}.",
        "Write it like 2026-03-01, 2026-03-01T09:30Z or 24h (ago). A datetime needs a time zone.",
    )


def _labels(name: str, labels: object) -> dict[str, str]:
    if not isinstance(labels, Mapping) or len(labels) > limits.LABELS:
        raise _bad(f"`{name}` maps at most {limits.LABELS} keys to their values.")
    return {_text(name, key): _text(name, value) for key, value in labels.items()}


def _verdict(name: str, verdict: Any) -> ConsensusVerdict:
    if verdict not in list(ConsensusVerdict):
        raise _bad(f"`{name}` is one of {', '.join(ConsensusVerdict)}.")
    return ConsensusVerdict(verdict)


def _has_labels(labels: Mapping[str, str], event: LoadedEvent) -> bool:
    label = event.state.manifest.record.label
    return all((own := label(key)) is not None and fold(own) == fold(labels[key]) for key in labels)


def _label_terms(labels: Mapping[str, str]) -> list[str]:
    return [_term("label", f"{key}={value}") for key, value in labels.items()]


@dataclass(frozen=True)
class _Filter:
    """How one field of `EventFilter` works. Without terms, a search tests every event.

    Terms are stored and audited, so new ones need a migration that empties the event index.
    """

    test: Callable[[Any, LoadedEvent], bool]
    """Whether an event matches the field's value."""
    read: Callable[[str, Any], Any] = _text
    """Given the field's name and the caller's value, returns its plain form or raises."""
    look_up: Callable[[Registry, Any], object] = lambda *_: None
    """Raises for a misspelt name, which must not pass for "no such events"."""
    terms: Callable[[Any], Iterable[str]] = lambda _: ()
    """The terms that every event which matches a value has in the index."""
    indexed: Callable[[EventState], Iterable[Any]] = lambda _: ()
    """The values under whose terms an event is indexed."""


def _declare(**how: Any) -> dict[str, _Filter]:
    return {"filter": _Filter(**how)}


@dataclass(frozen=True, kw_only=True)
class EventFilter:
    """The events that meet all that is given. Only `prefix` minds case. Raises `bad-filter`.

    `since` and `until` bound when an event was opened or, for `actions`, when an action was
    authorised. In Python each may also be a datetime with a zone, or a timedelta before now.

    Attributes:
        prefix: The start of the event's id.
        since: From this time: 2026-03-01, 2026-03-01T09:30 (UTC without an offset) or 24h (ago).
        until: Before this time.
        witness: The event names this witness or oracle, in any round.
        policy: The event has this policy.
        labels: The event has these labels.
        verdict: The event has this verdict.
    """

    prefix: str | None = field(
        default=None,
        metadata=_declare(test=lambda prefix, event: event.state.event.startswith(prefix)),
    )
    # `Search.covers` tests these two together, since one action must meet both.
    since: Time | None = field(default=None, metadata=_declare(test=lambda *_: True, read=_time))
    until: Time | None = field(default=None, metadata=_declare(test=lambda *_: True, read=_time))
    witness: str | None = field(
        default=None,
        metadata=_declare(
            test=lambda name, event: fold(name) in map(fold, event.state.speakers()),
            look_up=Registry.principal,
            terms=lambda name: [_term("witness", name)],
            indexed=EventState.speakers,
        ),
    )
    policy: str | None = field(
        default=None,
        metadata=_declare(
            test=lambda name, event: fold(name) == fold(event.state.manifest.record.policy),
            look_up=Registry.policy,
            terms=lambda name: [_term("policy", name)],
            indexed=lambda state: [state.manifest.record.policy],
        ),
    )
    labels: Mapping[str, str] = field(
        default_factory=dict,
        metadata=_declare(
            test=_has_labels,
            read=_labels,
            terms=_label_terms,
            indexed=lambda state: [state.manifest.record.labels],
        ),
    )
    verdict: ConsensusVerdict | None = field(
        default=None,
        metadata=_declare(
            test=lambda verdict, event: verdict is event.verdict() and not event.state.partial,
            read=_verdict,
            terms=lambda verdict: [_term("verdict", verdict)],
            indexed=lambda state: [state.verdict],
        ),
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            if (value := getattr(self, each.name)) is not None or each.default is not None:
                object.__setattr__(self, each.name, _FILTERS[each.name].read(each.name, value))


_FILTERS: dict[str, _Filter] = {each.name: each.metadata["filter"] for each in fields(EventFilter)}


@dataclass(frozen=True)
class Search:
    """A filter, with what the list verbs add to it. The default leaves a list as it is."""

    where: EventFilter = field(default_factory=EventFilter)
    newest_first: bool = False
    acted: bool = False
    """Only events with an action. The filter's times are then the action's."""
    awaiting: str | None = None
    """Only events on which this witness or oracle has yet to speak."""
    undecided: bool = False
    """And of those, only the ones for which its word is still needed."""
    resembling: str | None = None
    """Only events whose id may be another spelling of this one."""
    denied: bool = False
    """Only events on which a person has ever denied an action."""

    @classmethod
    def of(cls, where: EventFilter | None, newest_first: bool, **more: Any) -> "Search":
        if not isinstance(where, EventFilter | None):
            raise _bad(f"`where` is an EventFilter, not a {type(where).__name__}.")
        return cls(where or EventFilter(), newest_first, **more)

    def check(self, registry: Registry) -> None:
        """Raises for a misspelt name, which must not pass for "no such events"."""
        for how, value in self._given():
            how.look_up(registry, value)

    def times(self) -> tuple[int | None, int | None]:
        """`since` and `until`, in the ledger's microseconds."""
        since, until = (
            (each - moment(0)) // timedelta(microseconds=1) if isinstance(each, datetime) else None
            for each in (self.where.since, self.where.until)
        )
        return since, until

    def covers(self, time: int) -> bool:
        since, until = self.times()
        return (since is None or since <= time) and (until is None or time < until)

    def terms(self) -> list[str]:
        """Those that every match has, the likely rarest first. They find only candidates."""
        terms = [term for how, value in self._given() for term in how.terms(value)]
        if self.awaiting is not None:
            terms.append(_term("needs" if self.undecided else "awaits", self.awaiting))
        if self.resembling is not None:
            terms.append(_spelling_term(self.resembling))
        if self.denied:
            terms.append(_DENIED)
        return terms[::-1]

    def can_make_a_match(self) -> Callable[[Record], bool]:
        """A test for the records that the index has yet to take in, which spares loading events."""
        if self.acted or len(terms := self.terms()) != 1:
            return lambda _: True
        if self.resembling is not None:
            return lambda r: isinstance(r, Manifest) and _spelling_term(r.event) == terms[0]
        return _is_denial if self.denied else lambda _: True

    def matches(self, loaded: LoadedEvent) -> bool:
        """Judges the state as the reader is shown it, so that a match tells of nothing else."""
        state = loaded.state
        timed = (
            [a.authorisation for a in state.attempts.values()] if self.acted else [state.manifest]
        )
        return (
            any(self.covers(entry.time) for entry in timed)
            and all(how.test(value, loaded) for how, value in self._given())
            and (self.awaiting is None or self._awaits(self.awaiting, loaded))
            and (self.resembling is None or _spelling_term(state.event) in self.terms())
            and (not self.denied or _was_denied(state))
        )

    def _awaits(self, name: str, loaded: LoadedEvent) -> bool:
        return (
            name in _unheard(loaded.state)
            and (not self.undecided or _needs(loaded.state, name))
            and not loaded.state.is_void(loaded.registry, loaded.size)
        )

    def _given(self) -> Iterator[tuple[_Filter, Any]]:
        return ((_FILTERS[name], v) for name, v in vars(self.where).items() if v is not None)


def terms_in(state: EventState) -> set[str]:
    """The terms that an event has now. They follow from its own entries alone."""
    terms = {term for how in _FILTERS.values() for v in how.indexed(state) for term in how.terms(v)}
    terms.add(_spelling_term(state.event))
    if _was_denied(state):
        terms.add(_DENIED)
    for name in _unheard(state):
        terms.add(_term("awaits", name))
        if _needs(state, name):
            terms.add(_term("needs", name))
    for attempt in state.attempts.values():
        terms |= {ACTED, action_term(attempt.authorisation.index)}
    return terms


def passing_terms(state: EventState) -> set[str]:
    """Every term that the event may once have had, and may since have lost."""
    names = state.speakers()
    return {
        *(_term("verdict", each) for each in ConsensusVerdict),
        *(_term(kind, name) for kind in ("awaits", "needs") for name in names),
    }


def _was_denied(state: EventState) -> bool:
    return any(_is_denial(each.record) for each in state.approvals.answers)


def _is_denial(record: Record) -> bool:
    return isinstance(record, Approval) and record.answer == "denied"


def _unheard(state: EventState) -> list[str]:
    manifest = state.manifest.record
    named = () if state.erased else (*manifest.witnesses, *manifest.oracles)
    return [name for name in named if name not in state.words]


def _needs(state: EventState, unheard: str) -> bool:
    """A blind witness is always needed, or it would learn whether the others agree."""
    if unheard in state.manifest.record.oracles:
        return not state.verdict.proceeds
    return state.policy.blind or not (state.verdict.proceeds or state.deadline)


def _spelling_term(event: str) -> str:
    """The same for ids whose parts are spelled `loosely` alike, and for some others."""
    parts = (loosely(unquote(part)) for part in event.split("/"))
    return _term("id", _PADDING.sub("", "".join(parts)))


def _term(kind: str, value: str) -> str:
    return f"{kind}:{fold(value)}"[:_TERM_CHARACTERS]


def _bad(message: str, hint: str = "") -> InvalidInput:
    return InvalidInput("bad-filter", message, hint)
