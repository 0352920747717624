"""Takes the event index, the timestamps and the clock's offset into the schema.

A database of revision 0001 may have those tables already, since release 0.2 made them on demand.
Its event index lacks a kind of term, and is made anew. Filling it takes the rules, so
`LocalBackend` does that once this has run.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_OFFSET = "coalesce((SELECT not_before FROM deliveries WHERE destination = '@clock'), 0)"
_GRANTS = sa.text(
    """SELECT format('GRANT %s ON %I TO %s', privilege_type, CAST(:new AS text),
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END)
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = CAST(CAST(:model AS text) AS regclass)"""
)


def upgrade() -> None:
    # This comes first, since writers lock the head before any other table.
    op.add_column(
        "head", sa.Column("clock_offset", sa.BigInteger, nullable=False, server_default="0")
    )
    op.execute(f"UPDATE head SET clock_offset = {_OFFSET}")  # noqa: S608
    op.execute("DELETE FROM deliveries WHERE destination = '@clock'")
    # Memories between the two cursors have outdated terms, and the next search indexes them anew.
    op.execute("DELETE FROM search_cursors WHERE name = 'words'")

    _create_event_index()
    if "timestamps" not in _tables(op.get_bind()):
        op.create_table(
            "timestamps",
            sa.Column("time", sa.BigInteger, primary_key=True),
            sa.Column("size", sa.BigInteger, primary_key=True),
            sa.Column("signer", sa.Text, primary_key=True),
            sa.Column("note", sa.LargeBinary, nullable=False),
            sa.Column("token", sa.LargeBinary, nullable=False),
        )
    if op.get_bind().dialect.name == "postgresql":
        copy_grants("cosigned", to="timestamps")
        copy_grants("marks", to="event_index")
        copy_grants("head", to="event_index_head")


def show_as_upgraded(connection: sa.Connection) -> None:
    """Lets a SQLite file of revision 0001 be read as if upgraded, without writing to it.

    Temporary views hide the tables of the same names, until the transaction is rolled back.
    """
    views = {
        "head": f"SELECT *, {_OFFSET} AS clock_offset FROM main.head",  # noqa: S608
        "event_index_head(id, size)": "SELECT 1, 0",
        "event_index(term, position)": "SELECT '', 0 WHERE 0",
    }
    if "timestamps" not in _tables(connection):
        views["timestamps(time, size, signer, note, token)"] = "SELECT 0, 0, '', x'', x'' WHERE 0"
    for name, query in views.items():
        connection.exec_driver_sql(f"CREATE TEMP VIEW {name} AS {query}")


def _tables(connection: sa.Connection) -> set[str]:
    return set(sa.inspect(connection).get_table_names())


def _create_event_index() -> None:
    index = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    for table in ("event_index", "event_index_head"):
        op.execute(f"DROP TABLE IF EXISTS {table}")
    op.create_table(
        "event_index",
        sa.Column("term", key, primary_key=True),
        sa.Column("position", index, primary_key=True),
        sqlite_with_rowid=False,
    )
    head = op.create_table(
        "event_index_head",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("size", index, nullable=False),
    )
    op.bulk_insert(head, [{"id": 1, "size": 0}])


def copy_grants(model: str, *, to: str) -> None:
    """Every role may do with a new table what it may do with one that is used in the same way."""
    connection = op.get_bind()
    for grant in connection.scalars(_GRANTS, {"model": model, "new": to}).all():
        connection.exec_driver_sql(grant, execution_options={"no_parameters": True})
