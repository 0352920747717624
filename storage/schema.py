"""Defines the tables: `entries` is the log, and the others index it or hold data beside it."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "0003"
"""The migration after which a database looks like this."""

STORED_HEIGHT = 4
"""Tree nodes below this height are hashed anew from their entries."""

metadata = MetaData()

_Index = BigInteger().with_variant(Integer(), "sqlite")
_Key = Text().with_variant(Text(collation="C"), "postgresql")  # one order on both databases

entries = Table(
    "entries",
    metadata,
    Column("idx", _Index, primary_key=True, autoincrement=False),
    Column("entry", LargeBinary, nullable=False),
)
head = Table(
    "head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("size", _Index, nullable=False),
    Column("checkpoint", LargeBinary, nullable=False),
    Column("contested", Boolean, nullable=False),  # whether writers must look at `conflicts`
    Column("clock_offset", BigInteger, nullable=False, server_default="0"),  # in microseconds
)
cosigned = Table(
    "cosigned",
    metadata,
    Column("size", _Index, primary_key=True, autoincrement=False),
    Column("note", LargeBinary, nullable=False),
)
conflicts = Table(
    "conflicts",
    metadata,
    Column("origin", _Key, primary_key=True),
    Column("size", _Index, primary_key=True),
    Column("root", LargeBinary, primary_key=True),
    Column("lost", LargeBinary, nullable=False),  # a checkpoint that the log contradicted
    Column("found", LargeBinary, nullable=False),  # the log's own at the time
)
timestamps = Table(
    "timestamps",
    metadata,
    Column("time", BigInteger, primary_key=True),
    Column("size", BigInteger, primary_key=True),
    Column("signer", Text, primary_key=True),
    Column("note", LargeBinary, nullable=False),
    Column("token", LargeBinary, nullable=False),
)
deliveries = Table(
    "deliveries",
    metadata,
    Column("destination", _Key, primary_key=True),
    Column("since", _Index, nullable=False),  # the log's size when the destination was first used
    Column("position", _Index, nullable=False),  # the first entry that it has yet to hear of
    Column("failures", Integer, nullable=False),
    Column("sending", Boolean, nullable=False),
    Column("not_before", BigInteger, nullable=False),  # the end of a lease or of a back-off
)
tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires", BigInteger, nullable=False),
    Column("terms", LargeBinary, nullable=False),  # a signed envelope, with the token's hash
)
content = Table(
    "content",
    metadata,
    Column("subject", _Key, primary_key=True),
    Column("digest", _Key, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
# These two keep the names under which they are stored.
subject_index = Table(
    "filing",
    metadata,
    Column("subject", _Key, primary_key=True),
    Column("idx", _Index, primary_key=True),
    sqlite_with_rowid=False,
)
list_index = Table(
    "marks",
    metadata,
    Column("mark", _Key, primary_key=True),
    Column("position", _Index, primary_key=True),
    Column("subject", _Key, primary_key=True),
    sqlite_with_rowid=False,
)
nodes = Table(
    "nodes",
    metadata,
    Column("height", Integer, primary_key=True),
    Column("idx", _Index, primary_key=True),
    Column("hash", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

INDEXES = (subject_index, list_index, nodes)
"""The tables that a replay of the log remakes, row for row."""

event_index = Table(
    "event_index",
    metadata,
    Column("term", _Key, primary_key=True),
    Column("position", _Index, primary_key=True),
    sqlite_with_rowid=False,
)
event_index_head = Table(
    "event_index_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("size", _Index, nullable=False),
)

EVENT_INDEX = (event_index, event_index_head)
"""A replay remakes these too, but a ledger's own may be a few entries behind."""

search_items = Table(
    "search_items",
    metadata,
    Column("idx", _Index, primary_key=True, autoincrement=False),
    Column("subject", _Key, nullable=False),
    Index("search_items_by_subject", "subject"),
)
search_terms = Table(
    "search_terms",
    metadata,
    Column("term", _Index, primary_key=True),
    Column("idx", _Index, primary_key=True),
    Column("weight", Integer, nullable=False),
    # The migration makes these two unordered, so that PostgreSQL never walks one in search of a
    # rare term's newest items. Saying so here would load its dialect for every SQLite command.
    Index("search_terms_by_item", "idx"),
)
search_vectors = Table(
    "search_vectors",
    metadata,
    Column("space", _Index, primary_key=True),
    Column("idx", _Index, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    Index("search_vectors_by_item", "idx"),
)
search_cursors = Table(
    "search_cursors",
    metadata,
    Column("name", _Key, primary_key=True),
    Column("position", _Index, nullable=False),
)

SEARCH = (search_items, search_terms, search_vectors, search_cursors)
"""A cache that is derived from content. Emptied together, the tables fill again on demand."""
