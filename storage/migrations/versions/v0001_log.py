"""The log, its content and its indexes, and triggers that keep the log append-only."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_REFUSAL = "the log is append-only"
_TRIGGERS = {
    "sqlite": [
        f"CREATE TRIGGER no_update BEFORE UPDATE ON entries BEGIN "
        f"SELECT RAISE(ABORT, '{_REFUSAL}'); END",
        f"CREATE TRIGGER no_delete BEFORE DELETE ON entries BEGIN "
        f"SELECT RAISE(ABORT, '{_REFUSAL}'); END",
        # INSERT OR REPLACE deletes without running the trigger above.
        f"CREATE TRIGGER no_replace BEFORE INSERT ON entries "  # noqa: S608
        f"WHEN EXISTS (SELECT 1 FROM entries WHERE idx = NEW.idx) BEGIN "
        f"SELECT RAISE(ABORT, '{_REFUSAL}'); END",
    ],
    "postgresql": [
        f"CREATE FUNCTION cowitness_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$",
        "CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON entries "
        "FOR EACH STATEMENT EXECUTE FUNCTION cowitness_refuse()",
        "ALTER TABLE entries ENABLE ALWAYS TRIGGER append_only",
    ],
}


def upgrade() -> None:
    index = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "entries",
        sa.Column("idx", index, primary_key=True, autoincrement=False),
        sa.Column("entry", sa.LargeBinary, nullable=False),
    )
    head = op.create_table(
        "head",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("size", index, nullable=False),
        sa.Column("checkpoint", sa.LargeBinary, nullable=False),
        sa.Column("contested", sa.Boolean, nullable=False),
        sa.CheckConstraint("id = 1", name="one_head"),
    )
    op.create_table(
        "cosigned",
        sa.Column("size", index, primary_key=True, autoincrement=False),
        sa.Column("note", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "conflicts",
        sa.Column("origin", key, primary_key=True),
        sa.Column("size", index, primary_key=True),
        sa.Column("root", sa.LargeBinary, primary_key=True),
        sa.Column("lost", sa.LargeBinary, nullable=False),
        sa.Column("found", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("destination", key, primary_key=True),
        sa.Column("since", index, nullable=False),
        sa.Column("position", index, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("sending", sa.Boolean, nullable=False),
        sa.Column("not_before", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "content",
        sa.Column("subject", key, primary_key=True),
        sa.Column("digest", key, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "filing",
        sa.Column("subject", key, primary_key=True),
        sa.Column("idx", index, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "marks",
        sa.Column("mark", key, primary_key=True),
        sa.Column("position", index, primary_key=True),
        sa.Column("subject", key, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "nodes",
        sa.Column("height", sa.Integer, primary_key=True),
        sa.Column("idx", index, primary_key=True),
        sa.Column("hash", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "search_items",
        sa.Column("idx", index, primary_key=True, autoincrement=False),
        sa.Column("subject", key, nullable=False),
        sa.Index("search_items_by_subject", "subject"),
    )
    op.create_table(
        "search_terms",
        sa.Column("term", index, primary_key=True),
        sa.Column("idx", index, primary_key=True),
        sa.Column("weight", sa.Integer, nullable=False),
        sa.Index("search_terms_by_item", "idx", postgresql_using="hash"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "search_vectors",
        sa.Column("space", index, primary_key=True),
        sa.Column("idx", index, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.Index("search_vectors_by_item", "idx", postgresql_using="hash"),
    )
    op.create_table(
        "search_cursors",
        sa.Column("name", key, primary_key=True),
        sa.Column("position", index, nullable=False),
    )
    op.bulk_insert(head, [{"id": 1, "size": 0, "checkpoint": b"", "contested": False}])
    for trigger in _TRIGGERS[op.get_bind().dialect.name]:
        op.execute(trigger)
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics hold whole values, and would keep them after an erasure.
        for table in ("content", "search_vectors"):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN data SET STATISTICS 0")
