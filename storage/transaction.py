"""The queries on the log, its indexes and its content. Each takes many keys at once."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import (
    Connection,
    Integer,
    Table,
    and_,
    bindparam,
    case,
    column,
    func,
    or_,
    select,
)

from cowitness.common.errors import VerificationFailed
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage.edits import Edit, all_at_once, for_each_row
from cowitness.storage.merkle import Node, leaf_hash, subtree_root
from cowitness.storage.schema import (
    STORED_HEIGHT,
    conflicts,
    content,
    cosigned,
    entries,
    head,
    list_index,
    nodes,
    search_items,
    search_terms,
    search_vectors,
    subject_index,
)

T = TypeVar("T")

END = 2**63 - 1
_KEYS_PER_QUERY = 500
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 10_000, 2**24  # an array must stay far below PostgreSQL's 1 GB

_HEAD = "SELECT size, checkpoint, contested, clock_offset FROM head"
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
# The clock comes with the head, in one round trip, and is read once any lock has been granted.
_TIMED_HEAD = f"SELECT *, {{}} FROM ({_HEAD} {{}}) h"  # noqa: S608
_SET_HEAD = "UPDATE head SET size = ?, checkpoint = ?"
_ENTRIES = "SELECT idx, entry FROM entries WHERE idx >= ? AND idx < ?"
_ENTRIES_AT = select(entries.c.idx, entries.c.entry).where(
    entries.c.idx.in_(bindparam("indexes", expanding=True))
)
_OF_SUBJECTS = """SELECT subject, entry FROM filing JOIN entries USING (idx)
    WHERE filing.idx >= ? AND filing.idx < ? AND subject IN ({}) ORDER BY subject, filing.idx"""
# SQLite scans the table for `(a, b) IN (…)`, and probes every pair for `a IN … AND b IN …`.
# Joining the two columns makes the second test a filter on the rows that the first selects.
_CONTENT = select(content.c.digest, content.c.data).where(
    content.c.subject.in_(bindparam("subjects", expanding=True)),
    (content.c.digest + content.c.subject).in_(bindparam("keys", expanding=True)),
)
_IF_SMALL = case((func.length(content.c.data) <= bindparam("most"), content.c.data))
_SMALL_CONTENT = _CONTENT.with_only_columns(content.c.subject, content.c.digest, _IF_SMALL)
_SMALL_OR_ROW = _CONTENT.with_only_columns(content.c.digest, _IF_SMALL, column("rowid", Integer))
_STARTS = _CONTENT.with_only_columns(
    content.c.digest, func.substr(content.c.data, 1, bindparam("most", type_=Integer))
)
_CONTENT_BYTES = _CONTENT.with_only_columns(func.sum(func.length(content.c.data)))
_LISTED = (
    select(list_index.c.position, list_index.c.subject)
    .where(list_index.c.mark == bindparam("mark"))
    .where(list_index.c.position >= bindparam("start"), list_index.c.position < bindparam("stop"))
    .order_by(list_index.c.position, list_index.c.subject)
    .limit(bindparam("most"))
)
_ERASE = content.delete().where(content.c.subject == bindparam("erased"))
_SEARCHED = select(search_items.c.idx).where(search_items.c.subject == bindparam("gone"))
_FORGET = [
    table.delete().where(table.c.idx.in_(_SEARCHED.correlate(None)))
    for table in (search_terms, search_vectors, search_items)
]


class Head(NamedTuple):
    size: int
    checkpoint: bytes
    contested: bool


@dataclass(slots=True)
class Changes:
    """What one commit writes. Each row is a tuple in the order of its table's columns."""

    entries: list[tuple[int, bytes]] = field(default_factory=list)
    subject_index: list[tuple[str, int]] = field(default_factory=list)
    nodes: list[tuple[int, int, bytes]] = field(default_factory=list)
    content: dict[tuple[str, str], bytes] = field(default_factory=dict)
    listed: list[tuple[str, int, str]] = field(default_factory=list)
    unlisted: list[tuple[str, int, str]] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)


class Transaction:
    def __init__(self, connection: Connection, *, locks_head: bool) -> None:
        self.connection = connection
        self._driver = cast(Any, connection.connection.driver_connection)
        self._on_sqlite = connection.dialect.name == "sqlite"
        self._locks_head = locks_head and not self._on_sqlite
        self._head = _timed_head(self._on_sqlite, self._locks_head)

    def head(self) -> tuple[int, bytes]:
        """The log's size and its checkpoint. In a write, this takes the writers' lock."""
        return self.full_head()[:2]

    def full_head(self) -> Head:
        row = next(iter(self.directly(self._head)), None)
        if row is None or not isinstance(row[0], int) or not isinstance(row[1], bytes):
            raise VerificationFailed("bad-head", "The database has lost the head of its log.")
        self.clock_offset: int = row[3] if isinstance(row[3], int) else 0
        """How far an operator has set the ledger's clock forward. `time` includes it."""
        self._database_time: int | None = row[4]
        return Head(row[0], row[1], bool(row[2]))

    def time(self, own_clock: Callable[[], int]) -> int:
        """The ledger's clock in microseconds, after `head`: PostgreSQL's, or else `own_clock`."""
        return (self._database_time or own_clock()) + self.clock_offset

    def set_clock_offset(self, offset: int) -> None:
        self.connection.execute(head.update().values(clock_offset=offset))

    def keep_alive(self) -> None:
        """For long work between queries: it shows PostgreSQL that this writer has not frozen."""
        if self._locks_head:
            self._driver.keep_alive()

    def entries(self, start: int, stop: int) -> list[bytes]:
        """Every entry from `start` up to `stop`, which must all be there."""
        found = dict(self.directly(_ENTRIES, [(start, stop)]))
        return _all_of(found, range(start, stop))

    def subject_entries(
        self, subjects: Collection[str], start: int = 0, stop: int = END
    ) -> dict[str, list[bytes]]:
        """Each subject's entries within a stretch of the log, in order."""
        found: dict[str, list[bytes]] = {subject: [] for subject in subjects}
        for some in _chunks(list(found)):
            query = _OF_SUBJECTS.format(", ".join("?" * len(some)))
            for subject, entry in self.directly(query, [(start, stop, *some)]):
                found[subject].append(_as_bytes(entry))
        return found

    def content(self, wanted: Collection[tuple[str, str]]) -> dict[str, bytes]:
        """By digest, those of the pairs of subject and digest that are there."""
        found = {}
        for values in _content_keys(wanted):
            rows = self.connection.execute(_CONTENT, values)
            found.update({digest: _as_bytes(data) for digest, data in rows.all()})
        return found

    def small_content(
        self, wanted: Collection[tuple[str, str]], most: int
    ) -> dict[tuple[str, str], bytes | None]:
        """The pairs that are there, with None in place of data longer than `most` bytes."""
        return {
            (subject, digest): None if data is None else _as_bytes(data)
            for values in _content_keys(wanted)
            for subject, digest, data in self.connection.execute(
                _SMALL_CONTENT, {**values, "most": most}
            ).all()
        }

    def content_starts(self, wanted: Collection[tuple[str, str]], most: int) -> dict[str, bytes]:
        """As `content`, but only the first `most` bytes of each. SQLite needs a snapshot."""
        found = {}
        for values in _content_keys(wanted):
            query = _SMALL_OR_ROW if self._on_sqlite else _STARTS
            for digest, data, *row in self.connection.execute(
                query, {**values, "most": most}
            ).all():
                found[digest] = self._blob_start(row[0], most) if data is None else _as_bytes(data)
        return found

    def _blob_start(self, row: int, most: int) -> bytes:
        """SQLite's `substr` would read the whole value."""
        with self._driver.blobopen(content.name, "data", row, readonly=True) as blob:
            return cast(bytes, blob.read(most))

    def content_bytes(self, wanted: Collection[tuple[str, str]]) -> int:
        """How much `content` would return."""
        return sum(self.connection.scalar(_CONTENT_BYTES, v) or 0 for v in _content_keys(wanted))

    def listed(
        self, name: str, start: int = 0, stop: int = END, most: int = END
    ) -> list[tuple[int, str]]:
        """The positions and subjects on one list, in order."""
        values = {"mark": name, "start": start, "stop": stop, "most": min(most, 2**31 - 1)}
        return [(at, subject) for at, subject in self.connection.execute(_LISTED, values).all()]

    def hashes(self, wanted: list[Node]) -> list[bytes]:
        """Tree nodes, for the functions in `merkle`."""
        high: dict[int, list[int]] = {}
        leaves: set[int] = set()
        for height, index in wanted:
            if height >= STORED_HEIGHT:
                high.setdefault(height, []).append(index)
            else:
                leaves.update(range(index << height, (index + 1) << height))
        stored: dict[Node, bytes] = {}
        if high:
            rows = [and_(nodes.c.height == h, nodes.c.idx.in_(at)) for h, at in high.items()]
            for height, index, digest in self.connection.execute(select(nodes).where(or_(*rows))):
                stored[height, index] = _as_bytes(digest)
        raw = {}
        for some in _chunks(sorted(leaves)):
            raw.update(dict(self.connection.execute(_ENTRIES_AT, {"indexes": some}).all()))

        def node(height: int, index: int) -> bytes:
            if height < STORED_HEIGHT:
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
        query = select(cosigned.c.note).order_by(cosigned.c.size.desc())
        return [_as_bytes(note) for note in self.connection.scalars(query)]

    def set_cosigned(self, notes: Sequence[tuple[int, bytes]]) -> None:
        self.connection.execute(cosigned.delete())
        self.insert(cosigned, notes)

    def conflicts(self) -> list[tuple[bytes, bytes]]:
        """Each checkpoint that the log was found to contradict, with its own at the time."""
        return [(_as_bytes(lost), _as_bytes(found)) for *_, lost, found in self.rows(conflicts)]

    def keep_conflict(self, lost: Checkpoint, note: bytes, found: bytes) -> None:
        row = (lost.origin, lost.size, lost.root, note, found)
        self.insert(conflicts, [row], on_conflict=" ON CONFLICT DO NOTHING")

    def contest(self, contested: bool) -> None:
        self.connection.execute(head.update().values(contested=contested))

    def rows(
        self, table: Table, *columns: str, page_size: int = 10_000
    ) -> Iterator[tuple[Any, ...]]:
        """A whole table in the order of its key, a page at a time."""
        key = table.primary_key.columns.keys()
        query = f"SELECT {', '.join(columns or table.c.keys())} FROM {table.name}"  # noqa: S608
        after = f"WHERE ({', '.join(key)}) > ({', '.join('?' * len(key))})"
        order = f"ORDER BY {', '.join(key)} LIMIT {page_size:d}"
        page = self.directly(f"{query} {order}")
        while page:
            yield from page
            page = self.directly(f"{query} {after} {order}", [page[-1][: len(key)]])

    def write(self, changes: Changes, size: int, checkpoint: bytes) -> None:
        blobs = [(*key, data) for key, data in changes.content.items()]
        edits: list[Edit] = [
            ("delete", list_index, changes.unlisted),
            ("insert", entries, changes.entries),
            ("insert", subject_index, changes.subject_index),
            ("insert", nodes, changes.nodes),
            ("insert", list_index, changes.listed),
            ("insert-if-new", content, blobs),
        ]
        self.edit(edits, _SET_HEAD, (size, checkpoint), sum(map(len, changes.content.values())))
        if changes.erased:
            self.connection.execute(_ERASE, [{"erased": subject} for subject in changes.erased])
            self.forget(changes.erased)

    def edit(self, edits: list[Edit], last: str, values: tuple[Any, ...], bulk: int = 0) -> None:
        """The edits, and a `last` statement with its values: on PostgreSQL, in one round trip.

        `bulk` is the bytes of content among them.
        """
        count = 0 if self._on_sqlite else sum(len(rows) for *_, rows in edits)
        if 0 < count <= _ROWS_AT_ONCE and bulk <= _BYTES_AT_ONCE:
            last, arrays = all_at_once([each for each in edits if each[2]], last)
            edits, values = [], (*arrays, *values)
        for kind, table, rows in edits:
            if rows:
                self.directly(for_each_row(kind, table), rows)
        self.directly(last, [values])

    def forget(self, subjects: Sequence[str]) -> None:
        """Takes subjects out of the search tables."""
        for statement in _FORGET if subjects else ():
            self.connection.execute(statement, [{"gone": subject} for subject in subjects])

    def insert(self, table: Table, rows: Sequence[tuple[Any, ...]], on_conflict: str = "") -> None:
        if rows:
            self.directly(for_each_row("insert", table) + on_conflict, rows)

    def insert_all(self, table: Table, rows: Iterator[tuple[Any, ...]], page_size: int) -> None:
        while page := list(islice(rows, page_size)):
            self.insert(table, page)

    def directly(self, sql: str, rows: Sequence[tuple[Any, ...]] = ((),)) -> Sequence[Any]:
        """Straight on the driver, for what every commit runs and for rows by the thousand."""
        cursor, sql = self._driver.cursor(), sql if self._on_sqlite else sql.replace("?", "%s")
        if len(rows) != 1:
            cursor.executemany(sql, rows)
            return ()
        return cursor.fetchall() if cursor.execute(sql, rows[0]).description else ()


@cache
def _timed_head(on_sqlite: bool, locked: bool) -> str:
    return _TIMED_HEAD.format("NULL" if on_sqlite else _NOW, "FOR UPDATE" if locked else "")


def _content_keys(wanted: Collection[tuple[str, str]]) -> Iterator[dict[str, list[str]]]:
    for some in _chunks(sorted(wanted)):
        yield {
            "subjects": list({subject for subject, _ in some}),
            "keys": [digest + subject for subject, digest in some],
        }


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


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _KEYS_PER_QUERY] for at in range(0, len(items), _KEYS_PER_QUERY))
