"""A log's halts, found by what they were about. They are kept on disk, not in memory."""

import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from cowitness.common.text import fold
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.entries import holds
from cowitness.consensus.records.events import VerdictReceipt
from cowitness.storage.transaction import END

_TABLE = """CREATE TABLE halts (matter, time, start, stop, event, PRIMARY KEY (matter, time, start))
    WITHOUT ROWID"""
_LATEST = """SELECT start, event FROM halts
    WHERE matter = ? AND time BETWEEN ? AND ? AND start < ? AND stop > ?
    ORDER BY time DESC, start DESC LIMIT 1"""


class Halt(NamedTuple):
    entry: int
    event: str


class Halts:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a temporary file, gone when it is closed
        self._database.execute(_TABLE)

    def close(self) -> None:
        self._database.close()

    def add(self, state: EventState) -> None:
        """A halt lasts until a PROCEED, or until a person rules the event void."""
        spans: list[list[int]] = []
        for entry in state.entries.values():
            if holds(entry, VerdictReceipt):
                lasting, void = bool(spans) and spans[-1][-1] == END, entry.record.reason == "void"
                if lasting and (void or entry.record.verdict.proceeds):
                    spans[-1][-1] = entry.index
                elif entry.record.verdict.halts and not (lasting or void):
                    spans.append([entry.time, entry.index, END])
        refused = {f"action:{action}" for _, action, _ in state.refusals}
        matters = {*refused, *_matters(state)} if spans else ()
        rows = [(matter, *span, state.event) for matter in matters for span in spans]
        self._database.executemany("INSERT INTO halts VALUES (?, ?, ?, ?, ?)", rows)

    def like(
        self, state: EventState, action: str, times: tuple[int, int], before: int, still_at: int
    ) -> Halt | None:
        """The latest within `times` and `before` an entry that lasted `still_at` another.

        It refused the same action, or has the same labels or a field of the same name.
        """
        found = [
            Halt(*row)
            for matter in {f"action:{fold(action)}", *_matters(state)}
            for row in self._database.execute(_LATEST, (matter, *times, before, still_at))
        ]
        return max(found, default=None)


def _matters(state: EventState) -> Iterator[str]:
    if labels := state.manifest.record.labels:
        yield json.dumps(sorted((fold(key), fold(value)) for key, value in labels.items()))
    for words in (words for each in state.rounds for words in each.words.values()):
        yield from (f"field:{fold(name)}" for word in words for name in word.record.fields)
