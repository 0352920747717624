"""The index by which events are searched: a row for each term that an event has.

Writers extend it in steps, so it has a `size` of its own: the rows are right for every event that
has no entry from there on. An event's `position` is the entry that opened it, as on the lists.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from cowitness.storage.edits import Edit
from cowitness.storage.schema import event_index
from cowitness.storage.transaction import Transaction

Row = tuple[str, int]

_PROGRESS = "SELECT i.size, h.size FROM event_index_head i, head h"
_MOVE = "UPDATE event_index_head SET size = ? WHERE size = ?"
_CHANGED = """SELECT position FROM marks
    WHERE mark = ? AND subject IN (SELECT subject FROM filing WHERE idx >= ?)"""
_POSITIONS = "SELECT min(idx), subject FROM filing WHERE subject IN ({}) GROUP BY subject"

_LISTED = "SELECT position FROM marks WHERE mark = ?"
_WITH_TERM = "SELECT position FROM event_index WHERE term = ?"
_HAS_TERM = "EXISTS (SELECT 1 FROM event_index e WHERE e.term = ? AND e.position = m.position)"
_ACTIONS = "SELECT position FROM event_index WHERE term >= ? AND term < ?"
_SPAN = f"SELECT min(position), max(position) FROM ({_ACTIONS}) a"  # noqa: S608
_ACTIVE = "EXISTS (SELECT 1 FROM filing f WHERE f.subject = m.subject AND idx >= ? AND idx < ?)"
_OPENED = """SELECT min(idx) AS position FROM filing WHERE subject >= ? AND subject < ?
    GROUP BY subject"""
_BEGINS = "m.subject >= ? AND m.subject < ?"
_MANY = 1000  # rows, beyond which it does not pay to count on


class _Condition(NamedTuple):
    rows: str
    """A query for the positions that meet it."""
    test: str
    """The same, as a test of the list's row `m`."""
    values: tuple[Any, ...]
    ordered: bool = True
    """Whether its rows are stored by position, so that a page need not read them all."""
    test_values: tuple[Any, ...] = ()
    """Where they are not the same."""


class Progress(NamedTuple):
    indexed: int
    log: int


def action_term(index: int) -> str:
    """For the action at an entry. These sort as entries do, so a stretch is a range of terms."""
    return f"action:{index:019d}"


class EventIndex:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction, self._run = transaction, transaction.directly

    def progress(self) -> Progress:
        """If the index has lost its size, it counts as -1, which no search or audit accepts."""
        indexed, log = next(iter(self._run(_PROGRESS)), (None, 0))
        return Progress(indexed if isinstance(indexed, int) else -1, log)

    def change(self, removed: Sequence[Row], added: Sequence[Row], start: int, stop: int) -> None:
        """Takes in the entries from `start` up to `stop`. If it is behind those, it stays so."""
        edits: list[Edit] = [
            ("delete", event_index, removed),
            ("insert-if-new", event_index, added),
        ]
        self._transaction.edit(edits, _MOVE, (stop, start))

    def changed_since(self, list_name: str, start: int) -> set[int]:
        """The positions on a list whose subjects have an entry from `start` on."""
        return {position for (position,) in self._run(_CHANGED, [(list_name, start)])}

    def positions(self, subjects: Collection[str]) -> list[tuple[int, str]]:
        """Of a few hundred events at most."""
        query = _POSITIONS.format(", ".join("?" * len(subjects)))
        return list(map(tuple, self._run(query, [tuple(subjects)]))) if subjects else []

    def find(
        self,
        list_name: str,
        positions: range,
        most: int,
        *,
        descending: bool = False,
        prefix: str | None = None,
        terms: Collection[str] = (),
        acted: range | None = None,
    ) -> list[tuple[int, str]]:
        """The positions and subjects on a list that have all `terms`.

        With `acted`, those with an action among these entries, and perhaps some with another entry.
        It walks the condition with the fewest rows, and looks each of them up in the others.
        """
        listed = _Condition(_LISTED, "m.mark = ?", (list_name,))
        conditions = [_Condition(_WITH_TERM, _HAS_TERM, (term,)) for term in sorted(terms)]
        # If all have many rows, the first is walked. A list has the subjects for a prefix at hand.
        conditions.insert(0 if prefix else len(conditions), listed)
        if acted is not None:
            between = (action_term(acted.start), action_term(acted.stop))
            first, last = self._run(_SPAN, [between])[0]
            if first is None:
                return []
            positions = range(max(positions.start, first), min(positions.stop, last + 1))
            active = _Condition(_ACTIONS, _ACTIVE, between, False, (acted.start, acted.stop))
            conditions.append(active)
        if prefix:
            conditions.append(_Condition(_OPENED, _BEGINS, (prefix, f"{prefix}\U0010ffff"), False))
        walked = listed
        if len(conditions) > 1:
            walked = min(conditions, key=lambda each: self._count(each, positions))
        if walked is listed:
            source, order, values = "marks m WHERE", "m.position", []
        else:
            rows = walked.rows if walked.ordered else f"SELECT DISTINCT * FROM ({walked.rows}) r"  # noqa: S608
            # Without "+ 0", SQLite applies the bounds to the list too, and scans it for each row.
            source = f"({rows}) w CROSS JOIN marks m WHERE m.position = w.position + 0 AND"
            order, values = "w.position", [*walked.values]
        tests = [each for each in conditions if each is listed or each is not walked]
        values += [
            positions.start,
            positions.stop,
            *(v for each in tests for v in each.test_values or each.values),
        ]
        found = self._run(
            f"SELECT m.position, m.subject FROM {source} {order} >= ? AND {order} < ? "  # noqa: S608
            f"AND {' AND '.join(each.test for each in tests)} "
            f"ORDER BY {order} {'DESC' if descending else 'ASC'} LIMIT {most:d}",
            [tuple(values)],
        )
        return [(position, subject) for position, subject in found]

    def _count(self, condition: _Condition, positions: range) -> int:
        rows, values = condition.rows, condition.values
        if condition.ordered:
            rows += " AND position >= ? AND position < ?"
            values += (positions.start, positions.stop)
        query = f"SELECT count(*) FROM ({rows} LIMIT {_MANY}) c"  # noqa: S608
        return int(self._run(query, [values])[0][0])
