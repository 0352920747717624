"""Which events a list is to hold, and the terms under which an index finds them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, nfc, quoted
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format import limits
from cowitness.consensus.format.durations import microseconds_in
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.registry import Registry
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import moment
from cowitness.storage.event_index import action_term

Time = datetime | timedelta | str

ACTED = "acted"

_TEXT_CHARACTERS = 1000
_TERM_CHARACTERS = 200  # PostgreSQL bounds a key's size. A cut term only finds more to look at.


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

    prefix: str | None = None
    since: Time | None = None
    until: Time | None = None
    witness: str | None = None
    policy: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    verdict: ConsensusVerdict | None = None

    def __post_init__(self) -> None:
        settle = partial(object.__setattr__, self)
        for name in ("prefix", "witness", "policy"):
            if (text := getattr(self, name)) is not None:
                settle(name, _text(name, text))
        for name in ("since", "until"):
            if (time := getattr(self, name)) is not None:
                settle(name, _time(name, time))
        if not isinstance(self.labels, Mapping) or len(self.labels) > limits.LABELS:
            raise _bad(f"`labels` maps at most {limits.LABELS} keys to their values.")
        settle("labels", {_text("labels", k): _text("labels", v) for k, v in self.labels.items()})
        if self.verdict is not None:
            if self.verdict not in list(ConsensusVerdict):
                raise _bad(f"`verdict` is one of {', '.join(ConsensusVerdict)}.")
            settle("verdict", ConsensusVerdict(self.verdict))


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

    @classmethod
    def of(cls, where: EventFilter | None, newest_first: bool, **more: Any) -> "Search":
        if not isinstance(where, EventFilter | None):
            raise _bad(f"`where` is an EventFilter, not a {type(where).__name__}.")
        return cls(where or EventFilter(), newest_first, **more)

    def check(self, registry: Registry) -> None:
        """Raises for a misspelt name, which must not pass for "no such events"."""
        if self.where.witness is not None:
            registry.principal(self.where.witness)
        if self.where.policy is not None:
            registry.policy(self.where.policy)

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

    def terms(self) -> set[str]:
        """Those that every match has. Events that have them all are only candidates."""
        where = self.where
        named = {"witness": where.witness, "policy": where.policy, "verdict": where.verdict}
        named["needs" if self.undecided else "awaits"] = self.awaiting
        terms = {_term(kind, value) for kind, value in named.items() if value is not None}
        return terms | {_term("label", f"{key}={value}") for key, value in where.labels.items()}

    def matches(self, loaded: LoadedEvent) -> bool:
        """Judges the state as the reader is shown it, so that a match tells of nothing else."""
        state, where, manifest = loaded.state, self.where, loaded.state.manifest.record
        timed = [a.authorisation for a in state.attempts.values()] if self.acted else None
        named = map(fold, state.speakers())
        return (
            state.event.startswith(where.prefix or "")
            and any(self.covers(e.time) for e in ([state.manifest] if timed is None else timed))
            and (where.witness is None or fold(where.witness) in named)
            and (where.policy is None or fold(where.policy) == fold(manifest.policy))
            and all(
                (own := manifest.label(key)) is not None and fold(own) == fold(value)
                for key, value in where.labels.items()
            )
            and (where.verdict is None or (where.verdict is loaded.verdict() and not state.partial))
            and (
                self.awaiting is None
                or (
                    self.awaiting in _unheard(state)
                    and (not self.undecided or _needs(state, self.awaiting))
                    and not state.is_void(loaded.registry, loaded.size)
                )
            )
        )


def terms_in(state: EventState) -> set[str]:
    """The terms that an event has now. They follow from its own entries alone."""
    manifest, unheard = state.manifest.record, _unheard(state)
    return {
        _term("policy", manifest.policy),
        _term("verdict", state.verdict),
        *(_term("witness", name) for name in state.speakers()),
        *(_term("label", f"{key}={value}") for key, value in manifest.labels.items()),
        *(_term("awaits", name) for name in unheard),
        *(_term("needs", name) for name in unheard if _needs(state, name)),
        *(action_term(each.authorisation.index) for each in state.attempts.values()),
        *[ACTED] * bool(state.attempts),
    }


def passing_terms(state: EventState) -> set[str]:
    """Every term that the event can have had, and lost."""
    names = state.speakers()
    return {
        *(_term("verdict", each) for each in ConsensusVerdict),
        *(_term(kind, name) for kind in ("awaits", "needs") for name in names),
    }


def _unheard(state: EventState) -> list[str]:
    manifest = state.manifest.record
    named = () if state.erased else (*manifest.witnesses, *manifest.oracles)
    return [name for name in named if name not in state.words]


def _needs(state: EventState, unheard: str) -> bool:
    """A blind witness is always needed, or it would learn whether the others agree."""
    if unheard in state.manifest.record.oracles:
        return not state.verdict.proceeds
    return state.policy.blind or not (state.verdict.proceeds or state.deadline)


def _term(kind: str, value: str) -> str:
    return f"{kind}:{fold(value)}"[:_TERM_CHARACTERS]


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


def _bad(message: str, hint: str = "") -> InvalidInput:
    return InvalidInput("bad-filter", message, hint)
