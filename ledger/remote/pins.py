"""Stores, for a client, each server's key and each ledger's last seen checkpoint."""

import fcntl
import hashlib
import logging
import os
from io import FileIO
from pathlib import Path
from threading import Lock

from cowitness.common.disk import sync
from cowitness.common.errors import Unavailable
from cowitness.common.places import checkpoint_places

FOLDER = "@servers"  # no principal's folder has an '@'
_MOST_BYTES = 64 * 1024


class PinFile:
    """A short value that threads and processes share. With no place to write, it lives in memory.

    It is shorter than a disk sector, so after a power cut it may be old, but is never wrong.
    """

    def __init__(self, keyring_folder: Path, name: str, suffix: str) -> None:
        file = f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.{suffix}"
        paths = [place / FOLDER / file for place in checkpoint_places(keyring_folder)]
        self.path = next(filter(_can_write, paths), paths[0])
        # Until it is first written, a read-only keyring's value holds.
        self._sources = dict.fromkeys([self.path, paths[0]])
        self._lock = Lock()
        self._last = b""
        self._on_disk = True

    def get(self) -> bytes:
        with self._lock:
            for path in self._sources if self._on_disk else ():
                try:
                    with FileIO(path) as file:
                        fcntl.flock(file, fcntl.LOCK_SH)
                        self._last = _read(file) or self._last
                    break
                except (FileNotFoundError, NotADirectoryError):
                    pass
                except OSError as error:
                    message = f"Cannot read {path}: {error.strerror}."
                    raise Unavailable("keyring-unavailable", message) from None
            return self._last

    def swap(self, old: bytes, new: bytes) -> bool:
        """Sets the value, unless someone has changed it from `old`."""
        with self._lock:
            try:
                if self._on_disk:
                    with _create(self.path) as file:
                        fcntl.flock(file, fcntl.LOCK_EX)
                        kept = _read(file)
                        if kept not in (old, b""):
                            return False
                        os.pwrite(file.fileno(), new.ljust(len(kept), b"\0"), 0)
                        self._last = old
            except OSError as error:
                self._on_disk = False
                logging.getLogger("cowitness").warning(
                    "What this process learns of the server will not outlive it: %s", error
                )
            if self._last != old:
                return False
            self._last = new
            return True

    def keep_conflict(self, held: bytes, offered: bytes) -> str:
        """Saves two conflicting checkpoints beside this file for good, and says where."""
        folder = self.path.with_name(f"conflict-{hashlib.sha256(held).hexdigest()[:16]}")
        try:
            for label, note in (("held", held), ("offered", offered)):
                with _create(folder / label) as file:
                    fcntl.flock(file, fcntl.LOCK_EX)
                    if not _read(file):
                        file.write(note)
                        sync(file.fileno())
        except OSError as error:
            return f"They could not be kept ({error.strerror}): {held!r} {offered!r}"
        return f"Both signed checkpoints are kept in {folder}."


def _can_write(path: Path) -> bool:
    nearest = next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
    return os.access(nearest, os.W_OK) and (nearest == path or nearest.is_dir())


def _create(path: Path) -> FileIO:
    flags = os.O_RDWR | os.O_CREAT
    try:
        return FileIO(os.open(path, flags, 0o600), "r+")
    except FileNotFoundError:
        for folder in reversed(path.parents):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
        return FileIO(os.open(path, flags, 0o600), "r+")


def _read(file: FileIO) -> bytes:
    return file.read(_MOST_BYTES).rstrip(b"\0")
