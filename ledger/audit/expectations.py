"""Reads what the auditor supplies: the keys that they trust, and checkpoints that they kept."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import cast

from cowitness.common.errors import InvalidInput
from cowitness.common.text import unfenced
from cowitness.ledger.reading.trust import Given, given_text, read_trust
from cowitness.ledger.results.search import EventFilter, Time
from cowitness.ledger.results.views import Receipt
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import pasted_note
from cowitness.signing.trust import Trust

Since = Given | Receipt | Iterable[Given | Receipt]
Times = tuple[Time | None, Time | None]


@dataclass(frozen=True, slots=True)
class Period:
    """From `start` on, and before `stop`."""

    start: datetime | None = None
    stop: datetime | None = None

    @classmethod
    def of(cls, times: Times | None) -> "Period":
        """Reads them as a list's filter does."""
        if times is not None and not (isinstance(times, tuple | list) and len(times) == 2):
            raise InvalidInput("bad-filter", "A period is a pair of times. Either may be None.")
        read = EventFilter(since=times[0], until=times[1]) if times else EventFilter()
        start, stop = cast(tuple[datetime | None, ...], (read.since, read.until))
        if start and stop and stop <= start:
            raise InvalidInput("bad-filter", "The period ends before it begins.")
        return cls(start, stop)

    def __bool__(self) -> bool:
        return bool(self.start or self.stop)

    def __contains__(self, time: datetime) -> bool:
        return (not self.start or self.start <= time) and (not self.stop or time < self.stop)

    def __str__(self) -> str:
        ends = {"from": self.start, "until before": self.stop}
        return " ".join(f"{word} {t:%Y-%m-%d %H:%M:%S}" for word, t in ends.items() if t) + " UTC"


@dataclass(frozen=True, slots=True)
class Kept:
    """A checkpoint from earlier. A receipt also says which statement stands at which index."""

    note: bytes
    statement: tuple[int, str] | None = None


@dataclass(frozen=True, slots=True)
class Expectations:
    trust: Trust | None = None
    kept: tuple[Kept, ...] = ()
    require_content: bool = False
    period: Period = field(default_factory=Period)
    exceptions: bool | None = None
    """Whether to look for them. By default an audit does, unless it resumes from saved state."""

    @classmethod
    def of(
        cls, trust: Given | Trust | None, since: Since | None, require_content: bool = False
    ) -> "Expectations":
        if trust is None:
            trust = os.environ.get("COWITNESS_TRUST") or None
        if trust is not None and not isinstance(trust, Trust):
            trust = read_trust(trust)
        return cls(trust, tuple(map(_kept, each_of(since))), require_content)

    def asking(self, period: Times | None, exceptions: bool | None) -> "Expectations":
        return replace(self, period=Period.of(period), exceptions=exceptions)


def each_of(since: Since | None) -> list[Given | Receipt]:
    return [since] if isinstance(since, str | bytes | os.PathLike | Receipt) else list(since or ())


def _kept(given: Given | Receipt) -> Kept:
    if isinstance(given, Receipt):
        return Kept(given.checkpoint.encode(), (given.index, given.statement))
    text = unfenced(given_text(given, "bad-checkpoint", "the checkpoint"))
    kept = _from_json(text) if text.lstrip().startswith("{") else Kept(pasted_note(text))
    try:
        Checkpoint.peek(kept.note)
    except InvalidInput as error:
        message = f"The earlier checkpoint is unreadable. {error.message}"
        raise InvalidInput("bad-checkpoint", message, _HOW_TO_KEEP) from None
    return kept


_HOW_TO_KEEP = "Give what `cowitness checkpoint` printed, or a receipt printed with --json."


def _from_json(text: str) -> Kept:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    match value:
        case {"checkpoint": str(note), "index": int(index), "statement": str(statement)}:
            return Kept(pasted_note(note), (index, statement))
        case {"checkpoint": str(note)} | {"note": str(note)}:
            return Kept(pasted_note(note))
    raise InvalidInput("bad-checkpoint", "That JSON holds no checkpoint.", _HOW_TO_KEEP)
