"""The queries on the log, its indexes and its content. Each takes many keys at once."""
# ruff: noqa: S608 (only constants and integers are formatted into statements)

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import Connection, Table

from cowitness.common.errors import VerificationFailed
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage import schema
from cowitness.storage.merkle import Node, leaf_hash, subtree_root

T = TypeVar("T")

END = 2**63 - 1
_KEYS_PER_QUERY = 500
_ROWS_AT_ONCE = 2000
_ARRAY_TYPES = {int: "bigint", str: "text", bytes: "bytea", bool: "boolean"}

_HEAD = "SELECT size, checkpoint, contested, clock_offset FROM head"
_DATABASE_TIME = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"


@dataclass(slots=True)
class PendingRows:
    """What one commit writes. Each row is a tuple in the order of its table's columns."""

    entries: list[tuple[int, bytes]] = field(default_factory=list)
    subject_index: list[tuple[str, int]] = field(default_factory=list)
    nodes: list[tuple[int, int, bytes]] = field(default_factory=list)
    content: dict[tuple[str, str], bytes] = field(default_factory=dict)
    listed: list[tuple[str, int, str]] = field(default_factory=list)
    unlisted: list[tuple[str, int, str]] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)


class _Edit(NamedTuple):
    """Rows to insert into a table, or the primary keys of rows to delete from it."""

    table: Table
    rows: Sequence[tuple[Any, ...]]
    if_new: bool = False
    deletes: bool = False

    def for_one_row(self) -> str:
        row = f"({', '.join('?' * len(self.rows[0]))})"
        return self._deletion(f"= {row}") if self.deletes else self._insertion(f"VALUES {row}")

    def for_arrays(self) -> str:
        """For PostgreSQL, which gets an array for each column."""
        columns = self.table.primary_key if self.deletes else self.table.c
        arrays = ", ".join(f"%b::{_ARRAY_TYPES[each.type.python_type]}[]" for each in columns)
        rows = f"SELECT * FROM unnest({arrays})"
        return self._deletion(f"IN ({rows})") if self.deletes else self._insertion(rows)

    def exceeds_array(self) -> bool:
        """Whether it is much content. The limit is far below PostgreSQL's own, of 1 GB."""
        is_content = self.table is schema.content and not self.deletes
        return is_content and sum(len(data) for *_, data in self.rows) > 2**24

    def _deletion(self, test: str) -> str:
        key = ", ".join(self.table.primary_key.columns.keys())
        return f"DELETE FROM {self.table.name} WHERE ({key}) {test}"

    def _insertion(self, rows: str) -> str:
        end = "ON CONFLICT DO NOTHING" if self.if_new else ""
        return f"INSERT INTO {self.table.name} {rows} {end}"


class Transaction:
    """One read or write of the database, as `Store` begins it."""

    def __init__(self, connection: Connection, *, locks_head: bool) -> None:
        self.connection = connection
        self._driver = cast(Any, connection.connection.driver_connection)
        self.on_sqlite = connection.dialect.name == "sqlite"
        self._locks_head = locks_head and not self.on_sqlite

    def head(self) -> tuple[int, bytes]:
        """The log's size and its checkpoint. In a write, this takes the writers' lock.

        It also reads `contested`, `clock_offset` and the database's clock.
        """
        clock = "NULL" if self.on_sqlite else _DATABASE_TIME
        lock = "FOR UPDATE" if self._locks_head else ""
        # The outer query reads the clock only once the inner one has been granted its lock.
        rows = self.run(f"SELECT *, {clock} FROM ({_HEAD} {lock}) h")
        if not (rows and isinstance((row := rows[0])[0], int) and isinstance(row[1], bytes)):
            raise VerificationFailed("bad-head", "The database has lost the head of its log.")
        self.contested = bool(row[2])
        """Whether a checkpoint on record contradicts the log."""
        self.clock_offset: int = row[3] if isinstance(row[3], int) else 0
        """How far an operator has set the ledger's clock forward. `time` includes it."""
        self._database_time: int | None = row[4]
        return row[0], row[1]

    def time(self, own_clock: Callable[[], int]) -> int:
        """The ledger's clock in microseconds, after `head`: PostgreSQL's, or else `own_clock`."""
        return (self._database_time or own_clock()) + self.clock_offset

    def set_clock_offset(self, offset: int) -> None:
        self.run("UPDATE head SET clock_offset = ?", offset)

    def keep_alive(self) -> None:
        """For long work between queries: it shows PostgreSQL that this writer has not frozen."""
        if self._locks_head:
            self._driver.keep_alive()

    def entries(self, start: int, stop: int) -> list[bytes]:
        """Every entry from `start` up to `stop`, which must all be there."""
        rows = self.run("SELECT idx, entry FROM entries WHERE idx >= ? AND idx < ?", start, stop)
        return _all_of(dict(rows), range(start, stop))

    def subject_entries(
        self, subjects: Collection[str], start: int = 0, stop: int = END
    ) -> dict[str, list[bytes]]:
        """Each subject's entries within a stretch of the log, in order."""
        found: dict[str, list[bytes]] = {subject: [] for subject in subjects}
        query = """SELECT subject, entry FROM filing JOIN entries USING (idx)
            WHERE filing.idx >= ? AND filing.idx < ? AND subject IN (?)
            ORDER BY subject, filing.idx"""
        for some in _chunks(list(found)):
            for subject, entry in self.run(query, start, stop, some):
                found[subject].append(_as_bytes(entry))
        return found

    def content(self, wanted: Collection[tuple[str, str]]) -> dict[str, bytes]:
        """By digest, those of the pairs of subject and digest that are there."""
        return {digest: _as_bytes(data) for _, digest, data in self._content("data", wanted)}

    def content_starts(self, wanted: Collection[tuple[str, str]], most: int) -> dict[str, bytes]:
        """As `content`, but only the first `most` bytes of each."""
        rows = self._content(f"substr(data, 1, {most:d})", wanted)
        # SQLite gives NULL for the start of an empty value.
        return {digest: b"" if data is None else _as_bytes(data) for _, digest, data in rows}

    def small_content(
        self, wanted: Collection[tuple[str, str]], most: int
    ) -> dict[tuple[str, str], bytes | None]:
        """The pairs that are there, with None in place of data longer than `most` bytes."""
        rows = self._content(f"CASE WHEN length(data) <= {most:d} THEN data END", wanted)
        return {(s, digest): None if data is None else _as_bytes(data) for s, digest, data in rows}

    def content_bytes(self, wanted: Collection[tuple[str, str]]) -> int:
        """How much `content` would return."""
        return sum(length for *_, length in self._content("length(data)", wanted))

    def _content(self, expression: str, wanted: Collection[tuple[str, str]]) -> Iterator[Any]:
        # SQLite scans the table for `(a, b) IN (…)`, and probes every pair for `a IN … AND b IN …`.
        # Joining the two columns makes the second test a filter on the rows that the first selects.
        query = f"""SELECT subject, digest, {expression} FROM content
            WHERE subject IN (?) AND digest || subject IN (?)"""
        for some in _chunks(sorted(wanted)):
            subjects = list({subject for subject, _ in some})
            yield from self.run(query, subjects, [digest + subject for subject, digest in some])

    def listed(
        self, name: str, start: int = 0, stop: int = END, most: int = END
    ) -> list[tuple[int, str]]:
        """The positions and subjects on one list, in order."""
        query = """SELECT position, subject FROM marks
            WHERE mark = ? AND position >= ? AND position < ? ORDER BY position, subject LIMIT ?"""
        return self.run(query, name, start, stop, min(most, END))

    def hashes(self, wanted: list[Node]) -> list[bytes]:
        """Tree nodes, for the functions in `merkle`."""
        high: dict[int, list[int]] = {}
        leaves: set[int] = set()
        for height, index in wanted:
            if height >= schema.STORED_HEIGHT:
                high.setdefault(height, []).append(index)
            else:
                leaves.update(range(index << height, (index + 1) << height))
        stored: dict[Node, bytes] = {}
        if high:
            tests = " OR ".join(f"(height = {height:d} AND idx IN (?))" for height in high)
            rows = self.run(f"SELECT height, idx, hash FROM nodes WHERE {tests}", *high.values())
            stored = {(height, index): _as_bytes(digest) for height, index, digest in rows}
        raw: dict[int, object] = {}
        for some in _chunks(sorted(leaves)):
            raw.update(self.run("SELECT idx, entry FROM entries WHERE idx IN (?)", some))

        def node(height: int, index: int) -> bytes:
            if height < schema.STORED_HEIGHT:
                below = _all_of(raw, range(index << height, (index + 1) << height))
                return subtree_root([leaf_hash(entry) for entry in below])
            if (height, index) not in stored:
                raise VerificationFailed(
                    "bad-index", "The tree's index lacks a node.", "Run: cowitness rebuild"
                )
            return stored[height, index]

        return [node(height, index) for height, index in wanted]

    def cosigned(self) -> list[bytes]:
        """Cosigned checkpoints, newest first."""
        rows = self.run("SELECT note FROM cosigned ORDER BY size DESC")
        return [_as_bytes(note) for (note,) in rows]

    def set_cosigned(self, notes: Sequence[tuple[int, bytes]]) -> None:
        self.run("DELETE FROM cosigned")
        self.insert(schema.cosigned, notes)

    def conflicts(self) -> list[tuple[bytes, bytes]]:
        """Each checkpoint that the log was found to contradict, with its own at the time."""
        rows = self.rows(schema.conflicts)
        return [(_as_bytes(lost), _as_bytes(found)) for *_, lost, found in rows]

    def keep_conflict(self, lost: Checkpoint, note: bytes, found: bytes) -> None:
        row = (lost.origin, lost.size, lost.root, note, found)
        self.insert(schema.conflicts, [row], if_new=True)

    def contest(self, contested: bool) -> None:
        """Sets whether every writer must check the log against `conflicts` before it signs."""
        self.run("UPDATE head SET contested = ?", contested)

    def rows(
        self, table: Table, *columns: str, page_size: int = 10_000
    ) -> Iterator[tuple[Any, ...]]:
        """A whole table in the order of its key, a page at a time."""
        key = table.primary_key.columns.keys()
        query = f"SELECT {', '.join(columns or table.c.keys())} FROM {table.name}"
        after = f"WHERE ({', '.join(key)}) > (?)"
        order = f"ORDER BY {', '.join(key)} LIMIT {page_size:d}"
        page = self.run(f"{query} {order}")
        while page:
            yield from page
            page = self.run(f"{query} {after} {order}", list(page[-1][: len(key)]))

    def write(self, changes: PendingRows, size: int, checkpoint: bytes) -> None:
        """Stores one commit's changes, and the log's new head."""
        blobs = [(*key, data) for key, data in changes.content.items()]
        edits = [
            _Edit(schema.list_index, changes.unlisted, deletes=True),
            _Edit(schema.entries, changes.entries),
            _Edit(schema.subject_index, changes.subject_index),
            _Edit(schema.nodes, changes.nodes),
            _Edit(schema.list_index, changes.listed),
            _Edit(schema.content, blobs, if_new=True),
        ]
        self._edit(edits, "UPDATE head SET size = ?, checkpoint = ?", size, checkpoint)
        if changes.erased:
            self._run_for_each("DELETE FROM content WHERE subject = ?", [*zip(changes.erased)])
            self.forget(changes.erased)

    def forget(self, subjects: Sequence[str]) -> None:
        """Takes subjects out of the search tables."""
        items = "SELECT idx FROM search_items WHERE subject IN (?)"
        for some in _chunks(subjects):
            for table in (schema.search_terms, schema.search_vectors, schema.search_items):
                self.run(f"DELETE FROM {table.name} WHERE idx IN ({items})", some)

    def insert(
        self, table: Table, rows: Sequence[tuple[Any, ...]], *, if_new: bool = False
    ) -> None:
        """With `if_new`, a row whose key is there already is skipped."""
        self._edit([_Edit(table, rows, if_new=if_new)])

    def insert_all(self, table: Table, rows: Iterator[tuple[Any, ...]], page_size: int) -> None:
        while page := list(islice(rows, page_size)):
            self.insert(table, page)

    def delete(self, table: Table, keys: Sequence[tuple[Any, ...]]) -> None:
        """Removes the rows with these primary keys."""
        self._edit([_Edit(table, keys, deletes=True)])

    def _edit(self, edits: list[_Edit], last: str = "", *values: Any) -> None:
        """Makes the edits, no two of which are of one row, and then runs any `last` statement.

        On PostgreSQL a small commit is one statement, and any other goes in arrays. With a
        statement for each row or table, a server takes about 1.2 times as long over a write.
        """
        edits = [each for each in edits if each.rows]
        by_row = self.on_sqlite or any(each.exceeds_array() for each in edits)
        if last and not by_row and 0 < sum(len(each.rows) for each in edits) <= _ROWS_AT_ONCE:
            parts = ", ".join(f"e{at} AS ({each.for_arrays()})" for at, each in enumerate(edits))
            arrays = [array for each in edits for array in _columns(each.rows)]
            self._driver.execute(f"WITH {parts} {self._for_driver(last)}", [*arrays, *values])
            return
        for each in edits:
            if by_row:
                self._run_for_each(each.for_one_row(), each.rows)
            else:
                for some in _chunks(each.rows):
                    self._driver.execute(each.for_arrays(), _columns(some))
        if last:
            self.run(last, *values)

    def run(self, sql: str, *values: Any) -> list[Any]:
        """Runs a statement, and returns any rows. A list fills one `?` with its items: `IN (?)`."""
        if list in map(type, values):
            lists = [each if isinstance(each, list) else [each] for each in values]
            sql = sql.replace("?", "{}").format(*(", ".join("?" * len(v)) or "NULL" for v in lists))
            values = tuple(chain.from_iterable(lists))
        try:
            cursor = self._driver.execute(self._for_driver(sql), values)
            return cursor.fetchall() if cursor.description else []
        except Exception as error:
            vars(error)["engine"] = self.connection.engine  # so that no other store takes the blame
            raise

    def damage(self) -> str | None:
        """The first fault in any page of SQLite's file. PostgreSQL's operator checks its own."""
        found: str = self.run("PRAGMA quick_check(1)")[0][0] if self.on_sqlite else "ok"
        return None if found == "ok" else found.splitlines()[-1]

    def _run_for_each(self, sql: str, rows: Sequence[tuple[Any, ...]]) -> None:
        self._driver.cursor().executemany(self._for_driver(sql), rows)

    def _for_driver(self, sql: str) -> str:
        return sql if self.on_sqlite else sql.replace("?", "%s")


def _columns(rows: Sequence[tuple[Any, ...]]) -> list[list[Any]]:
    return [list(column) for column in zip(*rows, strict=True)]


def _all_of(found: dict[int, Any], indexes: range) -> list[bytes]:
    for index in indexes:
        if index not in found:
            raise VerificationFailed(
                "missing-entry", f"Entry {index}: It is not in the database.", index=index
            )
    return [_as_bytes(found[index]) for index in indexes]


def _as_bytes(value: object) -> bytes:
    """SQLite lets anyone with the file put text or a number in any column."""
    return value if isinstance(value, bytes) else str(value).encode()


def _chunks(items: Sequence[T]) -> Iterator[list[T]]:
    return (list(items[at : at + _KEYS_PER_QUERY]) for at in range(0, len(items), _KEYS_PER_QUERY))
