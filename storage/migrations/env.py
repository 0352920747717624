"""Alembic runs this file, with the connection that `upgrade` hands it."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="cowitness_version"
)
context.run_migrations()
