"""Queries on the search tables: a cache of the live memories, kept in the ledger's own database.

So every server shares it, and the commit that erases a subject also erases what was derived from
it. A term is a number whose meaning is the caller's, and an item is the index of an entry.
"""
# ruff: noqa: S608 (only constants and integers are formatted into statements)

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cowitness.storage import schema
from cowitness.storage.transaction import END, Transaction

_MOVE = """INSERT INTO search_cursors VALUES (?, ?)
    ON CONFLICT (name) DO UPDATE SET position = excluded.position"""
_HAS = "EXISTS (SELECT 1 FROM search_terms f WHERE f.term = {:d} AND f.idx = p.idx)"


@dataclass(frozen=True, kw_only=True)
class TermFilter:
    """Passes the items before an entry that have all of some terms and none of others."""

    before: int = END
    having: Collection[int] = ()
    lacking: Collection[int] = ()

    def sql(self) -> str:
        lacks = ("NOT " + _HAS.format(term) for term in self.lacking)
        return " AND ".join([f"p.idx < {self.before:d}", *map(_HAS.format, self.having), *lacks])


_ANY = TermFilter()


class SearchTables:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction, self._run = transaction, transaction.run

    def cursor(self, name: str) -> int:
        """The entry up to which an index has read the log."""
        rows = self._run("SELECT position FROM search_cursors WHERE name = ?", name)
        return int(rows[0][0]) if rows else 0

    def advance(self, name: str, start: int, stop: int) -> bool:
        """Moves a cursor from `start` to `stop`. Returns False if another writer has moved it."""
        if is_next := self.cursor(name) == start:
            self._run(_MOVE, name, stop)
        return is_next

    def add(self, items: Mapping[int, str], terms: Sequence[tuple[int, int, int]]) -> None:
        """An item that is there already loses its old terms, and keeps its vectors."""
        self._run("DELETE FROM search_terms WHERE idx IN (?)", list(items))
        self.transaction.insert(schema.search_items, list(items.items()), if_new=True)
        self.transaction.insert(schema.search_terms, terms)

    def add_vectors(self, rows: Sequence[tuple[int, int, bytes]]) -> None:
        self.transaction.insert(schema.search_vectors, rows, if_new=True)

    def clear(self) -> None:
        for table in schema.SEARCH:
            self._run(f"DELETE FROM {table.name}")

    def items(self, start: int, most: int) -> dict[int, str]:
        """The first `most` items from `start` on, with their subjects."""
        return self._pairs(
            f"SELECT * FROM search_items WHERE idx >= {start:d} ORDER BY idx LIMIT {most:d}"
        )

    def subjects(self, items: Collection[int], where: TermFilter = _ANY) -> dict[int, str]:
        """Those of `items` that are still there and pass the filter, with their subjects."""
        listed = ", ".join(f"{item:d}" for item in items) or "NULL"
        return self._pairs(
            f"SELECT idx, subject FROM search_items p WHERE idx IN ({listed}) AND {where.sql()}"
        )

    def vectors(self, space: int, start: int) -> Sequence[tuple[int, bytes]]:
        query = "SELECT idx, data FROM search_vectors WHERE space = ? AND idx >= ? ORDER BY idx"
        return self._run(query, space, start)

    def length(self, *lists: str) -> int:
        """How many subjects are on some of the ledger's lists."""
        return int(self._run("SELECT count(*) FROM marks WHERE mark IN (?)", list(lists))[0][0])

    def last(self, lists: Collection[str], skip: int, most: int) -> list[str]:
        """The subjects on some of the ledger's lists, from the end, after passing over `skip`."""
        query = (
            "SELECT subject FROM marks WHERE mark IN (?) ORDER BY position DESC LIMIT ? OFFSET ?"
        )
        return [subject for (subject,) in self._run(query, list(lists), most, skip)]

    def frequencies(self, terms: Collection[int], most: int) -> dict[int, int]:
        """How many items have each term, counting no further than `most`."""
        if not terms:
            return {}
        wanted = ", ".join(f"({term:d})" for term in terms)
        return self._pairs(
            f"WITH wanted (term) AS (VALUES {wanted}) SELECT term, (SELECT count(*) FROM "
            f"(SELECT 1 FROM search_terms p WHERE p.term = wanted.term LIMIT {most:d}) c) "
            "FROM wanted"
        )

    def rank(
        self, weights: Mapping[int, int], depths: Mapping[int, int], most: int, where: TermFilter
    ) -> dict[int, int]:
        """Items and their scores, best and then newest first.

        Only the newest items of each term in `depths` are scored, which bounds the work.
        """
        candidates = " UNION ".join(
            f"SELECT idx FROM (SELECT p.idx FROM search_terms p WHERE p.term = {term:d} "
            f"AND {where.sql()} ORDER BY p.idx DESC LIMIT {depth:d}) n"
            for term, depth in depths.items()
        )
        score = " + ".join(
            f"{weight:d} * coalesce((SELECT t.weight FROM search_terms t "
            f"WHERE t.term = {term:d} AND t.idx = c.idx), 0)"
            for term, weight in weights.items()
        )
        return self._pairs(
            f"SELECT c.idx, {score or 0} AS score FROM ({candidates}) c "
            f"ORDER BY score DESC, c.idx DESC LIMIT {most:d}"
        )

    def newest(self, term: int, most: int, where: TermFilter = _ANY) -> list[int]:
        """The items that have `term` and pass the filter, newest first."""
        return list(self.rank({}, {term: most}, most, where))

    def _pairs(self, sql: str) -> dict[int, Any]:
        return dict(self._run(sql))
