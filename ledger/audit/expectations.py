"""Reads what an auditor supplies: trusted keys, earlier checkpoints, a period and other options."""

import json
import os
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import cast

from cowitness.common.errors import InvalidInput
from cowitness.common.text import unfenced
from cowitness.ledger.audit.findings import AuditOptions, Progress, Times, each_of
from cowitness.ledger.reading.trust import Given, given_text, read_trust
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.results.views import Receipt
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import pasted_note
from cowitness.signing.trust import Trust


@dataclass(frozen=True, slots=True)
class Period:
    """From `start` on, and before `stop`."""

    start: datetime | None = None
    stop: datetime | None = None

    @classmethod
    def of(cls, times: Times | None) -> "Period":
        """Reads a start and an end, each as an `EventFilter` reads its times."""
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
class KeptCheckpoint:
    """A checkpoint from earlier. A receipt also says which statement stands at which index."""

    note: bytes
    statement: tuple[int, str] | None = None


@dataclass(frozen=True, slots=True)
class Expectations:
    """An auditor's options, once they are read and checked."""

    trust: Trust | None = None
    kept: tuple[KeptCheckpoint, ...] = ()
    require_content: bool = False
    period: Period = field(default_factory=Period)
    exceptions: bool | None = None
    """Whether to look for exceptions. By default an audit does, unless it resumes."""
    state: Path | None = None
    progress: Progress | None = None

    @classmethod
    def of(cls, options: AuditOptions, require_content: bool = False) -> "Expectations":
        if (trust := options.get("trust")) is None:
            trust = os.environ.get("COWITNESS_TRUST") or None
        return cls(
            trust if trust is None or isinstance(trust, Trust) else read_trust(trust),
            tuple(map(read_kept, each_of(options.get("since")))),
            require_content,
            Period.of(options.get("period")),
            bool(options.get("report")) or options.get("exceptions"),
            None if (state := options.get("state")) is None else Path(state),
            options.get("progress"),
        )


def read_kept(given: Given | Receipt) -> KeptCheckpoint:
    """A checkpoint as someone kept it: by itself, in a receipt or in a tlog-proof."""
    if isinstance(given, Receipt):
        return KeptCheckpoint(given.checkpoint.encode(), (given.index, given.statement))
    text = unfenced(given_text(given, "bad-checkpoint", "the checkpoint"))
    kept = _from_json(text) if text.lstrip().startswith("{") else KeptCheckpoint(pasted_note(text))
    if kept.note.startswith(b"c2sp.org/tlog-proof@"):
        kept = KeptCheckpoint(kept.note.partition(b"\n\n")[2])
    try:
        Checkpoint.peek(kept.note)
    except InvalidInput as error:
        message = f"The earlier checkpoint is unreadable. {error.message}"
        raise InvalidInput("bad-checkpoint", message, _HOW_TO_KEEP) from None
    return kept


_HOW_TO_KEEP = "Give what `cowitness checkpoint` printed, or a receipt printed with --json."


def _from_json(text: str) -> KeptCheckpoint:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    match value:
        case {"checkpoint": str(note), "index": int(index), "statement": str(statement)}:
            return KeptCheckpoint(pasted_note(note), (index, statement))
        case {"checkpoint": str(note)} | {"note": str(note)}:
            return KeptCheckpoint(pasted_note(note))
    raise InvalidInput("bad-checkpoint", "That JSON holds no checkpoint.", _HOW_TO_KEEP)
