"""Lets a backup be searched in full without being written to."""

import shutil
import tempfile
import weakref
from pathlib import Path

from sqlalchemy import event

from cowitness.common.places import DATABASE_FILE
from cowitness.storage.engines import sqlite_engine
from cowitness.storage.schema import SEARCH, head, metadata
from cowitness.storage.store import Store


def copy_of_index(backup: Store) -> Store:
    """A temporary store with the head and the search tables, which hold no text.

    SQLite finds every other table in the backup, which is attached for reading only.
    """
    path = Path(tempfile.mkdtemp(prefix="cowitness-"), DATABASE_FILE)
    path.touch()
    engine = sqlite_engine(path, durable=False)
    store = Store(engine, path, backup.name)
    weakref.finalize(store, shutil.rmtree, path.parent, ignore_errors=True)
    weakref.finalize(store, engine.dispose)
    source = f"{Path(backup.path or '').absolute().as_uri()}?mode=ro"
    event.listen(engine, "connect", lambda new, _: new.execute("ATTACH ? AS backup", [source]))
    with backup.reading() as original:  # the file's own head may be of an older revision
        heads = list(original.rows(head))
    with store.writing() as transaction:
        metadata.create_all(transaction.connection, [head, *SEARCH], checkfirst=False)
        transaction.insert(head, heads)
        for table in SEARCH:
            transaction.run(f"INSERT INTO main.{table} SELECT * FROM backup.{table}")  # noqa: S608
    return store
