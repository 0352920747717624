"""A cosigner signs a log's checkpoint only if it extends the last one that it signed."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cowitness.common.errors import InvalidInput, NotFound, Unavailable, VerificationFailed
from cowitness.common.text import quoted
from cowitness.ledger.cosigning.protocol import AddCheckpoint, WrongOldSize, origin_hash
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PrivateKey, Signer
from cowitness.signing.notes import Note, VerifierKey, cosign
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.signing.trust import MAX_TRUST_BYTES, Trust
from cowitness.storage.merkle import EMPTY_ROOT, verify_extension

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


class Cosigner:
    """Cosigns checkpoints, and keeps them in `folder`, which any number of processes may share.

    Its key is there too, unless COWITNESS_SIGNERS has one for `name`. The folder is then made only
    on the caller's word that this is an `unused_key`.

    `logs` are the keys that it accepts, each for the origin that is its name. An origin may have
    several, so that a log can change keys.
    """

    def __init__(
        self, name: str, folder: Path, logs: Iterable[VerifierKey] = (), *, unused_key: bool = False
    ) -> None:
        self.folder = Path(folder)
        self._logs: dict[str, list[VerifierKey]] = {}
        for vkey in logs:
            if vkey.cosigner:
                raise InvalidInput("bad-key", f"{quoted(vkey.name)} is a cosigner, not a log.")
            self._logs.setdefault(vkey.name, []).append(vkey)
        self.vkey, self._key = _identity(name, self.folder, unused_key)
        self._writing = threading.Lock()  # SQLite's own lock would have threads poll for it

    def add_checkpoint(self, body: bytes) -> bytes:
        """Answers a request with a cosignature line, once the checkpoint is durably stored."""
        request = AddCheckpoint.parse(body)
        note, offered = self._authenticate(request.checkpoint)
        if request.old > offered.size:
            raise InvalidInput("bad-request", "The old size is above the checkpoint's size.")

        with self._writing, _transaction(self.folder, write=True) as db:
            now, log = int(time.time()), origin_hash(offered.origin)
            last = _latest(db, log)
            held = Checkpoint.peek(last) if last else Checkpoint(offered.origin, 0, EMPTY_ROOT)
            current = request.old == held.size
            accepted = current and _extends(held, offered, request)
            forked = offered.size == held.size and offered.root != held.root
            bad_proof = current and not accepted and 0 < held.size < offered.size
            if accepted:
                line = cosign(note.text, self.vkey.name, self._key, now)
                db.execute("REPLACE INTO latest VALUES (?, ?)", [log, bytes(note.merge(line))])
            elif last and (forked or bad_proof):
                row = offered.origin, offered.size, offered.root, forked, now, last, bytes(note)
                db.execute("INSERT OR IGNORE INTO conflicts VALUES (?, ?, ?, ?, ?, ?, ?)", row)

        # Refusals are raised only now, so that their evidence is committed.
        if not current:
            raise WrongOldSize(held.size)
        if not accepted:
            raise VerificationFailed(
                "split-view",
                f"The checkpoint of {quoted(offered.origin)} at size {offered.size} is not shown "
                f"to extend the one cosigned at size {held.size}.",
            )
        return line

    def latest(self, log: str) -> bytes | None:
        """The note last cosigned for a log, which is named by its origin's SHA-256 in hex."""
        with _transaction(self.folder) as db:
            return _latest(db, log)

    def _authenticate(self, data: bytes) -> tuple[Note, Checkpoint]:
        """The note without strangers' signature lines, and what it says."""
        origin = Checkpoint.peek(data).origin
        if origin not in self._logs:
            raise NotFound("unknown-log", f"This cosigner does not follow {quoted(origin)}.")
        vkeys = self._logs[origin]
        return Note.parse(data).only(*vkeys), Checkpoint.open(data, *vkeys)


def _extends(held: Checkpoint, offered: Checkpoint, request: AddCheckpoint) -> bool:
    try:
        verify_extension(held.size, offered.size, request.proof, held.root, offered.root)
    except VerificationFailed:
        return False
    return True


def _identity(name: str, folder: Path, unused_key: bool) -> tuple[VerifierKey, Signer]:
    """The cosigner's key. A new folder needs a new one, or the key could sign a fork."""
    signers = Signers(Keyring(folder / "keys"))
    named = signers.newest(name)
    if unused_key and not named:
        raise InvalidInput("bad-signer", f"No signer is named for {quoted(name)}.")
    key = tried(named) if named and unused_key else named or PrivateKey.generate()
    fresh = VerifierKey(name, key.public, cosigner=True)
    with _transaction(folder, write=True, create=True) as db:
        for table in _TABLES:
            db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        row = db.execute("SELECT vkey FROM identity").fetchone()
        if row is None and named and not unused_key:
            raise NotFound(
                "no-cosigner",
                f"{folder} has no record of what this signer has cosigned.",
                hint="If its key has never cosigned, run this once with --init. If the record is "
                "lost, take a new key.",
            )
        if row is None:
            signers.add(name, key)
            db.execute("INSERT INTO identity VALUES (?)", [str(fresh)])
            return fresh, key
    vkey = VerifierKey.parse(row[0])
    if vkey.name != name or unused_key or (named and vkey != fresh):
        raise InvalidInput(
            "wrong-cosigner",
            f"{folder} already belongs to the cosigner {quoted(vkey, 200)}.",
            hint="Use that name and key, without --init, or another folder.",
        )
    return vkey, signers.get(name, vkey.key)


def _latest(db: sqlite3.Connection, log: str) -> bytes | None:
    row = db.execute("SELECT note FROM latest WHERE origin_hash = ?", [log]).fetchone()
    return bytes(row[0]) if row else None


@contextmanager
def _transaction(
    folder: Path, *, write: bool = False, create: bool = False
) -> Iterator[sqlite3.Connection]:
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
            yield connection
            connection.execute("COMMIT")
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(
            "cosigner-state", f"Cannot use the cosigner's state in {folder}: {error}."
        ) from error


def read_conflicts(folder: Path) -> list[ForkEvidence]:
    """The evidence that the cosigner in `folder` has kept, oldest first. This needs no key."""
    if not (folder / _FILE).is_file():
        raise NotFound("no-cosigner", f"There is no cosigner in {folder}.")
    with _transaction(folder) as db:
        query = "SELECT origin, time, proven, cosigned, refused FROM conflicts ORDER BY rowid"
        rows = db.execute(query).fetchall()
    return [ForkEvidence(origin, at, bool(proven), *notes) for origin, at, proven, *notes in rows]


def read_logs(source: str) -> tuple[VerifierKey, ...]:
    """The keys of the logs to follow: those in the file `source`, or else `source` itself."""
    try:
        with Path(source).open("rb") as file:
            return Trust.parse(file.read(MAX_TRUST_BYTES + 1)).logs
    except OSError as error:
        if source.count("+") >= 2:
            return (VerifierKey.parse(source.strip()),)
        message = f"{source!r} is not a verifier key, nor a file to read: {error.strerror}."
        raise InvalidInput("bad-key", message) from None
