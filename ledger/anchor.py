"""Checkpoints kept beside the ledger's key, where restoring the database does not reach."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from cowitness.consensus.registry import Registry
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.errors import CowitnessError, Unavailable, VerificationFailed
from cowitness.storage.merkle import ReadNodes, root_at

_FOLDER = "@checkpoints"  # no principal's folder has an '@'
_MOST_BYTES = 64 * 1024


class Rollback(VerificationFailed):
    """The database does not hold a tree that the ledger has signed."""

    def __init__(self, lost: Checkpoint, size: int, source: str) -> None:
        state = f"has only {size:,}" if size < lost.size else "holds another history"
        super().__init__(
            "rollback",
            f"Rollback: the ledger signed {lost.size:,} entries ({source}), but the database "
            f"{state}. Actions in the lost tail may have run.",
            hint="Nothing more is signed until you run `cowitness restore` with a newer backup, "
            "or give the tail up with: cowitness successor --reason TEXT",
        )
        self.lost = lost


def extends(held: Checkpoint, size: int, hashes: ReadNodes) -> bool:
    return held.size <= size and root_at(held.size, hashes) == held.root


def require_extends(held: Checkpoint, size: int, hashes: ReadNodes, source: str) -> None:
    if not extends(held, size, hashes):
        raise Rollback(held, size, source)


class Anchor:
    """Two files for each ledger: a recent checkpoint, and the last that was found to be lost.

    The first is not synced on every commit: after a power cut it may be old, but never wrong.
    """

    def __init__(self, keyring_folder: Path) -> None:
        self._folder = keyring_folder / _FOLDER
        self._warned = False

    def held(self, registry: Registry) -> Iterator[tuple[Path, bytes]]:
        """The checkpoints that the log must extend: not those that a successor has given up."""
        for suffix in ("reported", "latest"):
            path = self._path(registry, suffix)
            try:
                with _locked(path) as file:
                    note = _read(file)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise Unavailable("keyring-unavailable", f"Cannot read {path}: {error}.") from None
            # A power cut can leave a new file empty.
            if note and _peek(path, note).origin not in registry.closed_origins:
                yield path, note

    def check(self, registry: Registry, size: int, head: bytes, hashes: ReadNodes) -> None:
        """Needs the writers' lock, or the files may be ahead of `size` in good faith."""
        for path, note in self.held(registry):
            if note != head:
                require_extends(_peek(path, note), size, hashes, f"see {path}")

    def advance(self, registry: Registry, note: bytes) -> None:
        """The commit is durable by now, so a failure here must not be reported as its failure."""
        with self._warning(), _locked(self._path(registry, "latest"), create=True) as file:
            kept = _read(file)
            if not kept or _supersedes(note, kept, registry):
                _overwrite(file, kept, note)

    def report(self, registry: Registry, note: bytes) -> None:
        """Keeps a checkpoint that the database contradicts, where no further restore drops it."""
        with self._warning(), _locked(self._path(registry, "reported"), create=True) as file:
            if (kept := _read(file)) != note:
                _overwrite(file, kept, note)
                os.fsync(file.fileno())

    @contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            if not self._warned:
                self._warned = True
                logging.getLogger("cowitness").warning(
                    "No checkpoint is kept beside the key, so a restore may go unnoticed: %s", error
                )

    def _path(self, registry: Registry, suffix: str) -> Path:
        return self._folder / f"{genesis_of(registry)[:32]}.{suffix}"


def genesis_of(registry: Registry) -> str:
    """What names a ledger through all its keys and origins: the id of its first statement."""
    return next(iter(registry.entries))


@contextmanager
def _locked(path: Path, *, create: bool = False) -> Iterator[FileIO]:
    """Notes are far shorter than a disk sector, so one written in place is whole or absent."""
    if create and not path.parent.is_dir():
        path.parent.mkdir(mode=0o700, exist_ok=True)
    flags = os.O_RDWR | os.O_CREAT if create else os.O_RDONLY
    with FileIO(os.open(path, flags, 0o600), "r+" if create else "r") as file:
        fcntl.flock(file, fcntl.LOCK_EX if create else fcntl.LOCK_SH)
        yield file


def _supersedes(note: bytes, kept: bytes, registry: Registry) -> bool:
    """Writers get here out of order, and perhaps on either side of a successor's start."""
    origin, size, _ = kept.split(b"\n", 2)
    if origin.decode() == registry.origin:
        return int(size) < int(note.split(b"\n", 2)[1])
    return origin.decode() in registry.closed_origins


def _overwrite(file: FileIO, kept: bytes, note: bytes) -> None:
    file.seek(0)
    file.write(note.ljust(len(kept), b"\0"))


def _read(file: FileIO) -> bytes:
    return file.read(_MOST_BYTES).rstrip(b"\0")


def _peek(path: Path, note: bytes) -> Checkpoint:
    try:
        return Checkpoint.peek(note)
    except CowitnessError as error:
        raise VerificationFailed(
            "bad-checkpoint",
            f"{path} is damaged: {error.message}",
            hint="Audit the ledger against a checkpoint from elsewhere, then delete the file.",
        ) from None
