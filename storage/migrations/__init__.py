"""Alembic migrations. A released one is never edited; a change is a new revision."""

from pathlib import Path
from threading import Lock

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

_ALEMBIC = Lock()  # its context is global


def upgrade(connection: Connection) -> None:
    """Runs inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(config, "head")
