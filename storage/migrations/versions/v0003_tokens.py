"""Adds the table of bearer tokens, and makes the index `filing` append-only."""

import sqlalchemy as sa
from alembic import op

from cowitness.storage.migrations.versions.v0002_side_tables import copy_grants
from cowitness.storage.subject_index import protect
from cowitness.storage.transaction import Transaction

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    protect(Transaction(op.get_bind(), locks_head=False))
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("expires", sa.BigInteger, nullable=False),
        sa.Column("terms", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        copy_grants("marks", to="tokens")
