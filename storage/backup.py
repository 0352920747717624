"""Backs up either kind of database, as one SQLite file in a ledger folder."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from cowitness.common.disk import sync_if_readable
from cowitness.common.errors import Refused, Unavailable
from cowitness.common.places import DATABASE_FILE
from cowitness.common.text import printable
from cowitness.storage.schema import content, metadata
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction

_ROWS = 2048
_CONTENT_ROWS = 32  # one may hold 16 MiB


def back_up(store: Store, folder: Path) -> bytes:
    """Returns the copy's checkpoint. The file is whole and durable, or absent. Writers go on."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.glob(f"{DATABASE_FILE}*")):
            raise Refused(
                "backup-exists",
                f"{printable(str(folder))} holds a ledger, and a backup never replaces one.",
                hint="Name a new folder.",
            )
        with TemporaryDirectory(dir=folder, prefix=".unfinished-") as scratch:
            draft = Path(scratch) / DATABASE_FILE
            draft.touch(mode=0o600)
            with store.reading(snapshot=True) as source:
                _, checkpoint = source.head()
                (_copy_pages if store.path else _copy_rows)(source, draft)
            with closing(sqlite3.connect(draft)) as copy:
                # A backup that is put to use must not bring back a token that was since revoked.
                if copy.execute("PRAGMA table_info(tokens)").fetchall():
                    copy.executescript("DELETE FROM tokens")
                # Without a write-ahead log it can be read from a disk that is read-only.
                copy.execute("PRAGMA journal_mode = DELETE")
            sync_if_readable(draft)
            draft.rename(folder / DATABASE_FILE)
        sync_if_readable(folder)
        sync_if_readable(folder.absolute().parent)
    except OSError as error:
        message = f"Cannot write a backup to {folder}: {error.strerror}."
        raise Unavailable("backup-failed", printable(message)) from None
    return checkpoint


def _copy_pages(source: Transaction, draft: Path) -> None:
    try:
        with closing(sqlite3.connect(draft)) as copy:
            cast(sqlite3.Connection, source.connection.connection.driver_connection).backup(copy)
    except sqlite3.Error as error:
        raise OSError(None, str(error)) from None


def _copy_rows(source: Transaction, draft: Path) -> None:
    copy = Store.open(str(draft.parent), create=True, durable=False)
    with closing(copy), copy.writing() as target:
        for table in metadata.sorted_tables:
            target.connection.execute(table.delete())  # a new database has its two heads
            most = _CONTENT_ROWS if table is content else _ROWS
            target.insert_all(table, source.rows(table, page_size=most), most)
