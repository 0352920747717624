"""Other parties' signed word on when the log had which checkpoint."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlalchemy import select

from cowitness.storage import schema
from cowitness.storage.transaction import Transaction

PAGE = 256

_table = schema.timestamps
_REMOVE = "DELETE FROM timestamps WHERE time = ? AND size = ? AND signer = ?"


class Timestamp(NamedTuple):
    """A signed checkpoint with an RFC 3161 response for it, or else with a cosignature in it."""

    note: bytes
    token: bytes = b""


class Label(NamedTuple):
    """What a timestamp says, in microseconds and entries. An audit goes by the signed bytes."""

    time: int
    size: int
    signer: str


class Timestamps:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction, self._connection = transaction, transaction.connection

    def __iter__(self) -> Iterator[tuple[Label, Timestamp]]:
        for row in self._transaction.rows(_table, page_size=PAGE):
            yield Label._make(row[:3]), _timestamp(*row[3:])

    def labels(self) -> list[Label]:
        """Oldest first."""
        query = select(*_table.primary_key).order_by(*_table.primary_key)
        return list(map(Label._make, self._connection.execute(query)))

    def page(self, start: int) -> tuple[list[Timestamp], int | None]:
        """Those from the time `start` on, and where the next page starts. It may repeat a few."""
        query = select(_table).where(_table.c.time >= start).order_by(*_table.primary_key)
        rows = self._connection.execute(query.limit(PAGE)).all()
        following = max(rows[-1].time, start + 1) if len(rows) == PAGE else None
        return [_timestamp(row.note, row.token) for row in rows], following

    def add(self, timestamps: Iterable[tuple[Label, Timestamp]]) -> None:
        """Hold the writers' lock."""
        for label, timestamp in timestamps:
            self._transaction.insert(_table, [(*label, *timestamp)], " ON CONFLICT DO NOTHING")

    def remove(self, labels: Iterable[Label]) -> None:
        if rows := [tuple(label) for label in labels]:
            self._transaction.directly(_REMOVE, rows)


def _timestamp(note: object, token: object) -> Timestamp:
    """SQLite lets any column hold any type."""
    return Timestamp(*(each if isinstance(each, bytes) else b"" for each in (note, token)))
