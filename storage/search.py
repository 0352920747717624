"""Queries on the search tables: a cache of the live memories, kept in the ledger's own database.

So every server shares it, and the commit that erases a subject also erases what was derived from
it. A term is a number whose meaning is the caller's, and an item is the index of an entry.
"""
# ruff: noqa: S608 (only integers are formatted into statements)

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from cowitness.storage import schema
from cowitness.storage.transaction import END, Transaction

_MOVE = " ON CONFLICT (name) DO UPDATE SET position = excluded.position"
_KEEP = " ON CONFLICT DO NOTHING"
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
        self.transaction = transaction
        self._execute = transaction.connection.execute

    def cursor(self, name: str) -> int:
        """The entry up to which an index has read the log."""
        rows = self.transaction.directly(
            "SELECT position FROM search_cursors WHERE name = ?", [(name,)]
        )
        return int(rows[0][0]) if rows else 0

    def advance(self, name: str, start: int, stop: int) -> bool:
        """Moves a cursor from `start` to `stop`. Returns False if another writer has moved it."""
        if is_next := self.cursor(name) == start:
            self.transaction.insert(schema.search_cursors, [(name, stop)], _MOVE)
        return is_next

    def add(self, items: Mapping[int, str], terms: Sequence[tuple[int, int, int]]) -> None:
        """An item that is there already loses its old terms, and keeps its vectors."""
        self._execute(schema.search_terms.delete().where(schema.search_terms.c.idx.in_(items)))
        self.transaction.insert(schema.search_items, list(items.items()), _KEEP)
        self.transaction.insert(schema.search_terms, terms)

    def add_vectors(self, rows: Sequence[tuple[int, int, bytes]]) -> None:
        self.transaction.insert(schema.search_vectors, rows, _KEEP)

    def clear(self) -> None:
        for table in schema.SEARCH:
            self._execute(table.delete())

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
        return self.transaction.directly(query, [(space, start)])

    def length(self, *lists: str) -> int:
        """How many subjects are on some of the ledger's lists."""
        query = select(func.count()).where(schema.list_index.c.mark.in_(lists))
        return self._execute(query).scalar_one()

    def last(self, lists: Collection[str], skip: int, most: int) -> list[str]:
        """The subjects on some of the ledger's lists, from the end, after passing over `skip`."""
        row = schema.list_index.c
        query = select(row.subject).where(row.mark.in_(lists)).order_by(row.position.desc())
        return list(self._execute(query.offset(skip).limit(most)).scalars())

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
        return dict(self.transaction.directly(sql))
