"""Stores a cosigner's identity, latest checkpoints and evidence of forks in one SQLite file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cowitness.common.errors import NotFound, Unavailable
from cowitness.ledger.cosigning.protocol import origin_hash
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import VerifierKey

_FILE = "cosigner.db"
_LOCK_WAIT_SECONDS = 10
_TABLES = (
    "identity (vkey TEXT NOT NULL)",
    "latest (origin_hash TEXT PRIMARY KEY, note BLOB NOT NULL)",
    # At most two rows for each checkpoint that a log signed, so strangers cannot fill the disk.
    """conflicts (
        origin TEXT NOT NULL, size INTEGER NOT NULL, root BLOB NOT NULL, proven INTEGER NOT NULL,
        time INTEGER NOT NULL, cosigned BLOB NOT NULL, refused BLOB NOT NULL,
        UNIQUE (origin, size, root, proven)
    )""",
)


@dataclass(frozen=True, slots=True)
class ForkEvidence:
    """Two checkpoints signed by one log, which the cosigner could not join.

    `proven` means that they have one size and two roots, which shows anyone that the log forked.
    Otherwise only the proof between them failed, and anyone can send a bad proof: the log clears
    itself by giving a good one.
    """

    origin: str
    time: int
    proven: bool
    cosigned: bytes
    refused: bytes


class CosignerState:
    """The state as one transaction sees it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def create_tables(self) -> None:
        for table in _TABLES:
            self._execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def identity(self) -> VerifierKey | None:
        row = self._execute("SELECT vkey FROM identity").fetchone()
        return VerifierKey.parse(row[0]) if row else None

    def set_identity(self, vkey: VerifierKey) -> None:
        self._execute("INSERT INTO identity VALUES (?)", [str(vkey)])

    def latest(self, log: str) -> bytes | None:
        """The note last cosigned for the origin with this hash."""
        row = self._execute("SELECT note FROM latest WHERE origin_hash = ?", [log]).fetchone()
        return bytes(row[0]) if row else None

    def set_latest(self, origin: str, note: bytes) -> None:
        self._execute("REPLACE INTO latest VALUES (?, ?)", [origin_hash(origin), note])

    def conflicts(self) -> list[ForkEvidence]:
        rows = self._execute(
            "SELECT origin, time, proven, cosigned, refused FROM conflicts ORDER BY rowid"
        )
        return [
            ForkEvidence(origin, time, bool(proven), *notes)
            for origin, time, proven, *notes in rows
        ]

    def add_conflict(self, conflict: ForkEvidence) -> None:
        refused = Checkpoint.peek(conflict.refused)
        identity = (conflict.origin, refused.size, refused.root, conflict.proven)
        self._execute(
            "INSERT OR IGNORE INTO conflicts VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*identity, conflict.time, conflict.cosigned, conflict.refused),
        )


@contextmanager
def transaction(
    folder: Path, *, write: bool = False, create: bool = False
) -> Iterator[CosignerState]:
    """Writers exclude each other across processes. Their work is durable once the block ends."""
    try:
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        uri = f"{(folder / _FILE).absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        with closing(
            sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
        ) as connection:
            # Deleting the journal is the commit, and only EXTRA syncs the folder after that.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield CosignerState(connection)
            connection.execute("COMMIT")
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(
            "cosigner-state", f"Cannot use the cosigner's state in {folder}: {error}."
        ) from error


def read_conflicts(folder: Path) -> list[ForkEvidence]:
    """The evidence that the cosigner in `folder` has kept, oldest first. This needs no key."""
    if not (folder / _FILE).is_file():
        raise NotFound("no-cosigner", f"There is no cosigner in {folder}.")
    with transaction(folder) as state:
        return state.conflicts()
