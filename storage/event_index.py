"""The index by which events are searched: a row for each term that an event has.

Writers extend it in steps, so it has a `size` of its own: the rows are right for every event that
has no entry from there on. An event's `position` is the entry that opened it, as on the lists.
"""
# ruff: noqa: S608 (only constants and integers are formatted into statements)

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, cast

from cowitness.storage.schema import event_index
from cowitness.storage.transaction import Transaction

Row = tuple[str, int]
"""A term, and the position of an event that has it."""

_POSITIONS = "SELECT min(idx), subject FROM filing WHERE subject IN ({}) GROUP BY subject"


class IndexProgress(NamedTuple):
    """How many entries the index covers, and how many the log has."""

    indexed: int
    log: int


def action_term(index: int) -> str:
    """For the action at an entry. These sort as entries do, so a stretch is a range of terms."""
    return f"action:{index:019d}"


class EventIndex:
    """The queries on the index, within one transaction."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction, self._run = transaction, transaction.run

    def progress(self) -> IndexProgress:
        """If the index has lost its size, it counts as -1, which no search or audit accepts."""
        rows = self._run("SELECT i.size, h.size FROM event_index_head i, head h")
        indexed, log = rows[0] if rows else (None, 0)
        return IndexProgress(indexed if isinstance(indexed, int) else -1, log)

    def change(self, removed: Sequence[Row], added: Sequence[Row], start: int, stop: int) -> None:
        """Takes in the entries from `start` up to `stop`. If it is behind those, it stays so."""
        self._transaction.delete(event_index, removed)
        self._transaction.insert(event_index, added, if_new=True)
        self._run("UPDATE event_index_head SET size = ? WHERE size = ?", stop, start)

    def changed_since(self, list_name: str, start: int) -> set[int]:
        """The positions on a list whose subjects have an entry from `start` on."""
        query = """SELECT position FROM marks
            WHERE mark = ? AND subject IN (SELECT subject FROM filing WHERE idx >= ?)"""
        return {position for (position,) in self._run(query, list_name, start)}

    def positions(self, subjects: Collection[str]) -> list[tuple[int, str]]:
        """The position of each of these events, with its subject. For a few hundred at most."""
        return self._run(_POSITIONS.format("?"), list(subjects))

    def due(self, list_name: str, time: int) -> list[tuple[int, str]]:
        """The same for the events that a list ordered by time has at or before `time`."""
        subjects = "SELECT subject FROM marks WHERE mark = ? AND position <= ?"
        return self._run(_POSITIONS.format(subjects), list_name, time)

    def last_due(self, list_name: str, time: int) -> int | None:
        """The latest time among those. While it and the log stay the same, so do they."""
        query = "SELECT max(position) FROM marks WHERE mark = ? AND position <= ?"
        return cast(int | None, self._run(query, list_name, time)[0][0])

    def find(
        self,
        list_name: str,
        positions: range,
        most: int,
        *,
        descending: bool = False,
        prefix: str | None = None,
        terms: Sequence[str] = (),
        acted: range | None = None,
    ) -> list[tuple[int, str]]:
        """The positions and subjects on a list that have all `terms`, which are best rarest first.

        `prefix` is how the subject begins, and `acted` the entries among which it has an action.
        """
        # SQLite has no statistics: it goes through the tables of a CROSS JOIN in their order, and
        # uses no index for a column with "+ 0". Without that, it would scan a table for each row.
        tables = [*(f"event_index t{at}" for at in range(len(terms))), "marks m"]
        position = "t0.position" if terms else "m.position"
        bounded = position if acted is None else f"{position} + 0"
        tests: dict[str, list[Any]] = {
            f"{bounded} >= ? AND {bounded} < ?": [positions.start, positions.stop],
            f"m.mark = ? AND m.position = {position} + 0": [list_name],
        }
        for at, term in enumerate(terms):
            tests[f"t{at}.term = ? AND t{at}.position = {position} + 0"] = [term]
        if prefix:
            tests["m.subject >= ? AND m.subject < ?"] = [prefix, f"{prefix}\U0010ffff"]
        if acted is not None:
            actions = "SELECT position FROM event_index WHERE term >= ? AND term < ?"
            tests[f"{position} IN ({actions})"] = [*map(action_term, (acted.start, acted.stop))]
        query = f"""SELECT m.position, m.subject FROM {" CROSS JOIN ".join(tables)}
            WHERE {" AND ".join(tests)}
            ORDER BY {position} {"DESC" if descending else "ASC"} LIMIT {most:d}"""
        return self._run(query, *(value for values in tests.values() for value in values))
