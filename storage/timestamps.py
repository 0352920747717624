"""Stores timestamps: signatures by which cosigners and authorities date a checkpoint."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cowitness.storage import schema
from cowitness.storage.transaction import Transaction

PAGE = 256


class Timestamp(NamedTuple):
    """A signed checkpoint with an RFC 3161 response for it, or else with a cosignature in it."""

    note: bytes
    token: bytes = b""


class TimestampLabel(NamedTuple):
    """A timestamp's key: its time in microseconds, the log's size, and who signed it.

    It is not signed itself, so an audit reads these from the timestamp.
    """

    time: int
    size: int
    signer: str


class Timestamps:
    """The table of timestamps. Changing it needs the writers' lock."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def __iter__(self) -> Iterator[tuple[TimestampLabel, Timestamp]]:
        for row in self._transaction.rows(schema.timestamps, page_size=PAGE):
            yield TimestampLabel._make(row[:3]), _timestamp(*row[3:])

    def labels(self) -> list[TimestampLabel]:
        """Oldest first."""
        rows = self._transaction.rows(schema.timestamps, *TimestampLabel._fields)
        return list(map(TimestampLabel._make, rows))

    def page(self, start: int) -> tuple[list[Timestamp], int | None]:
        """Those from the time `start` on, and where the next page starts. It may repeat a few."""
        query = """SELECT time, note, token FROM timestamps WHERE time >= ?
            ORDER BY time, size, signer LIMIT ?"""
        rows = self._transaction.run(query, start, PAGE)
        following = max(rows[-1][0], start + 1) if len(rows) == PAGE else None
        return [_timestamp(note, token) for _, note, token in rows], following

    def add(self, timestamps: Iterable[tuple[TimestampLabel, Timestamp]]) -> None:
        for label, timestamp in timestamps:
            self._transaction.insert(schema.timestamps, [(*label, *timestamp)], if_new=True)

    def remove(self, labels: Iterable[TimestampLabel]) -> None:
        self._transaction.delete(schema.timestamps, list(labels))


def _timestamp(note: object, token: object) -> Timestamp:
    """SQLite lets any column hold any type."""
    return Timestamp(*(each if isinstance(each, bytes) else b"" for each in (note, token)))
