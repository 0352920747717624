"""Queries on the search tables: a cache of the live memories, kept in the ledger's own database.

So every server shares it, and the commit that erases a subject also erases what was derived from
it. A term is a number whose meaning is the caller's, and an item is the index of an entry.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, func, select

from cowitness.storage.schema import (
    SEARCH,
    list_index,
    search_cursors,
    search_items,
    search_terms,
    search_vectors,
)
from cowitness.storage.transaction import END, Transaction

_CURSOR = select(search_cursors.c.position).where(search_cursors.c.name == bindparam("name"))
_MOVE = " ON CONFLICT (name) DO UPDATE SET position = excluded.position"
_ITEMS = select(search_items).where(search_items.c.idx.in_(bindparam("items", expanding=True)))
_ITEMS_FROM = (
    select(search_items)
    .where(search_items.c.idx >= bindparam("start"))
    .order_by(search_items.c.idx)
    .limit(bindparam("most"))
)
_VECTORS = "SELECT idx, data FROM search_vectors WHERE space = ? AND idx >= ? ORDER BY idx"
_LIST_LENGTH = select(func.count()).where(list_index.c.mark == bindparam("mark"))
_HAS = "EXISTS (SELECT 1 FROM search_terms f WHERE f.term = {:d} AND f.idx = p.idx)"


class Search:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._execute = transaction.connection.execute

    def cursor(self, name: str) -> int:
        """The entry up to which a follower of the log has come."""
        return self._execute(_CURSOR, {"name": name}).scalar() or 0

    def move(self, name: str, position: int) -> None:
        self._transaction.insert(search_cursors, [(name, position)], on_conflict=_MOVE)

    def add(self, items: Sequence[tuple[int, str]], terms: Sequence[tuple[int, int, int]]) -> None:
        """An item that is there already loses its old terms, and keeps its vectors."""
        self._execute(search_terms.delete().where(search_terms.c.idx.in_([i for i, _ in items])))
        self._transaction.insert(search_items, items, on_conflict=" ON CONFLICT DO NOTHING")
        self._transaction.insert(search_terms, terms)

    def add_vectors(self, rows: Sequence[tuple[int, int, bytes]]) -> None:
        self._transaction.insert(search_vectors, rows, on_conflict=" ON CONFLICT DO NOTHING")

    def clear(self) -> None:
        for table in SEARCH:
            self._execute(table.delete())

    def subjects(self, items: Collection[int]) -> dict[int, str]:
        return dict(self._execute(_ITEMS, {"items": list(items)}).all()) if items else {}

    def items(self, start: int, most: int) -> dict[int, str]:
        return dict(self._execute(_ITEMS_FROM, {"start": start, "most": most}).all())

    def vectors(self, space: int, start: int) -> Sequence[tuple[int, bytes]]:
        return self._transaction.directly(_VECTORS, [(space, start)])

    def length(self, list_name: str) -> int:
        """How many subjects are on one of the ledger's lists."""
        return self._execute(_LIST_LENGTH, {"mark": list_name}).scalar_one()

    def frequencies(self, terms: Collection[int], most: int) -> dict[int, int]:
        """How many items have each term, counting no further than `most`."""
        found: dict[int, int] = {}
        ordered = list(terms)
        for at in range(0, len(ordered), 256):
            wanted = ", ".join(f"({term:d})" for term in ordered[at : at + 256])
            found.update(
                self._rows(
                    f"WITH wanted (term) AS (VALUES {wanted}) SELECT term, (SELECT count(*) FROM "  # noqa: S608
                    f"(SELECT 1 FROM search_terms p WHERE p.term = wanted.term LIMIT {most:d}) c) "
                    "FROM wanted"
                )
            )
        return found

    def rank(
        self,
        weights: Mapping[int, int],
        depths: Mapping[int, int],
        most: int,
        *,
        before: int = END,
        having: Collection[int] = (),
        lacking: Collection[int] = (),
    ) -> list[tuple[int, int]]:
        """Items and their scores, best and then newest first.

        Only the newest items of each term in `depths` are scored, which bounds the work. Every
        value is formatted as an integer, so nothing else can enter the statement.
        """
        tests = [f"p.idx < {before:d}", *_tests(having, lacking)]
        candidates = " UNION ".join(
            f"SELECT idx FROM (SELECT p.idx FROM search_terms p WHERE p.term = {term:d} "  # noqa: S608
            f"AND {' AND '.join(tests)} ORDER BY p.idx DESC LIMIT {depth:d}) n"
            for term, depth in depths.items()
        )
        score = " + ".join(
            f"{weight:d} * coalesce((SELECT t.weight FROM search_terms t "  # noqa: S608
            f"WHERE t.term = {term:d} AND t.idx = c.idx), 0)"
            for term, weight in weights.items()
        )
        return self._rows(
            f"SELECT c.idx, {score or 0} AS score FROM ({candidates}) c "  # noqa: S608
            f"ORDER BY score DESC, c.idx DESC LIMIT {most:d}"
        )

    def holders(self, term: int, before: int, lacking: Collection[int]) -> list[str]:
        """The subjects of all items that have `term` and lack the others, newest first."""
        tests = " AND ".join([f"p.term = {term:d}", f"p.idx < {before:d}", *_tests((), lacking)])
        rows = self._rows(
            "SELECT p.idx, i.subject FROM search_terms p JOIN search_items i ON i.idx = p.idx "  # noqa: S608
            f"WHERE {tests} ORDER BY p.idx DESC"
        )
        return [subject for _, subject in rows]

    def sift(
        self, items: Collection[int], having: Collection[int], lacking: Collection[int]
    ) -> set[int]:
        """Those of the items that are still there, and have and lack these terms."""
        if not items:
            return set()
        listed = ", ".join(f"{item:d}" for item in items)
        tests = " AND ".join([f"p.idx IN ({listed})", *_tests(having, lacking)])
        rows = self._rows(f"SELECT p.idx, p.subject FROM search_items p WHERE {tests}")  # noqa: S608
        return {item for item, _ in rows}

    def _rows(self, sql: str) -> list[tuple[Any, Any]]:
        return [(key, value) for key, value in self._transaction.connection.exec_driver_sql(sql)]


def _tests(having: Collection[int], lacking: Collection[int]) -> list[str]:
    return [*map(_HAS.format, having), *("NOT " + _HAS.format(term) for term in lacking)]
