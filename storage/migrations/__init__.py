"""Alembic migrations. A released one is never edited; a change is a new revision."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from cowitness.signing.errors import Refused


def upgrade(connection: Connection) -> None:
    """Runs inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise Refused(
            "newer-ledger", f"This release cannot open the ledger: {error}.", "Upgrade cowitness."
        ) from None
