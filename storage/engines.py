"""Connects to SQLite, with the settings that make a commit durable."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine

LOCK_WAIT_SECONDS = 60
WAL_BYTES = 4 * 2**20
"""A longer write-ahead log is copied into the database: see `Store._shorten_wal`."""

# A negative cache size is in KiB. A connection takes only as much of it as it needs.
_DURABLE = """PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
    PRAGMA cache_size = -16384;"""
_SCRATCH = "PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA cache_size = -65536;"
_WAL = f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {WAL_BYTES};"


def sqlite_engine(path: Path, *, durable: bool) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode=rw",
            uri=True,
            timeout=LOCK_WAIT_SECONDS,
            check_same_thread=False,
        )
        connection.executescript((_DURABLE if durable else _SCRATCH) + _WAL)
        return connection

    url = URL.create("sqlite", database=str(path))
    return create_engine(url, creator=connect, isolation_level="AUTOCOMMIT", max_overflow=-1)
