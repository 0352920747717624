"""Keeps checkpoints in files outside the database, so that restoring an old backup shows."""

import fcntl
import logging
import os
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from cowitness.common import disk
from cowitness.common.errors import CowitnessError, Unavailable, VerificationFailed
from cowitness.common.places import checkpoint_places
from cowitness.consensus.registry import Registry
from cowitness.signing.checkpoints import Checkpoint

_FOLDER = "@checkpoints"  # no principal's folder has an '@'
_REPORTED, _LATEST = _SUFFIXES = ".reported", ".latest"
_MOST_BYTES = 8192

_log = logging.getLogger("cowitness")


class CheckpointFile:
    """Two files for each ledger: a recent checkpoint, and the last that was found to be lost.

    The first is not synced on every commit: after a power cut it may be old, but never wrong.
    They are kept in the first of `checkpoint_places` that takes them, and in any that has them.
    """

    def __init__(self, keyring_folder: Path) -> None:
        self._folders = [place / _FOLDER for place in checkpoint_places(keyring_folder)]
        self._genesis = ""
        self._used: list[str] = []  # paths without their suffix, as text: every commit needs them
        self._spare: list[str] = []
        self._none_kept = self._warned = False

    def held(self, registry: Registry, but: bytes = b"") -> Iterator[tuple[str, bytes]]:
        """The checkpoints that the log must extend: not those that a successor has given up."""
        for stem, suffix in product(self._stems(registry), _SUFFIXES):
            path = stem + suffix
            try:
                note = _read_locked(path)
            except OSError as error:
                raise Unavailable("keyring-unavailable", f"Cannot read {path}: {error}.") from None
            # A power cut can leave a new file empty.
            if note not in (b"", but) and _peek(path, note).origin not in registry.closed_origins:
                yield path, note

    def advance(self, registry: Registry, note: bytes) -> None:
        """The commit is durable by now, so a failure here must not be reported as its failure."""
        path = self._keep(registry, _LATEST, note, lambda kept: _supersedes(note, kept, registry))
        if path and self._none_kept:
            self._none_kept = False
            if Checkpoint.peek(note).size > 1:
                _log.warning(
                    "No checkpoint of this ledger was kept here, so an earlier restore would have "
                    "gone unnoticed. From now on there is one in %s",
                    path,
                )

    def report(self, registry: Registry, note: bytes) -> None:
        """Keeps a checkpoint that the database contradicts, where no further restore drops it."""
        self._keep(registry, _REPORTED, note, lambda kept: kept != note)

    def _keep(
        self, registry: Registry, suffix: str, note: bytes, wanted: Callable[[bytes], bool]
    ) -> str | None:
        """Returns a path that has it, or else warns."""
        done, faults = None, []
        for stem in (used := self._stems(registry)):
            try:
                _rewrite(stem + suffix, note, wanted, sync=suffix == _REPORTED)
                done = stem + suffix
            except (OSError, ValueError) as error:
                faults.append(str(error))
                if not done and self._spare:
                    used.append(self._spare.pop())  # which this loop goes on to
        if not (done or self._warned):
            _log.warning(
                "No checkpoint can be kept, so a restore may go unnoticed: %s. Set XDG_STATE_HOME "
                "to a folder that can be written.",
                "; ".join(faults),
            )
        self._warned = not done
        return done

    def _stems(self, registry: Registry) -> list[str]:
        if (genesis := genesis_of(registry)) != self._genesis:
            stems = [f"{folder}/{genesis[:32]}" for folder in self._folders]
            kept = [s for s in stems if any(os.access(s + end, os.F_OK) for end in _SUFFIXES)]
            self._used = [stem for stem in stems if stem == stems[0] or stem in kept]
            self._spare = [stem for stem in stems if stem not in self._used]
            self._genesis, self._none_kept = genesis, not kept
        return self._used


def genesis_of(registry: Registry) -> str:
    """The id of a ledger's first statement, which identifies it through every key and origin."""
    return registry.common[0].id


def _read_locked(path: str) -> bytes:
    try:
        file = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    try:
        fcntl.flock(file, fcntl.LOCK_SH)
        return _read(file)
    finally:
        os.close(file)


def _rewrite(path: str, note: bytes, wanted: Callable[[bytes], bool], *, sync: bool) -> None:
    """Notes are far shorter than a disk sector, so one written in place is whole or absent."""
    try:
        file = os.open(path, os.O_RDWR)
    except FileNotFoundError:
        Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        kept = _read(file)
        if not kept or wanted(kept):
            os.pwrite(file, note.ljust(len(kept), b"\0"), 0)
            if sync:
                disk.sync(file)
    finally:
        os.close(file)


def _supersedes(note: bytes, kept: bytes, registry: Registry) -> bool:
    """Writers get here out of order, and perhaps on either side of a successor's start."""
    origin, size, _ = kept.split(b"\n", 2)
    if origin.decode() == registry.origin:
        return int(size) < int(note.split(b"\n", 2)[1])
    return origin.decode() in registry.closed_origins


def _read(file: int) -> bytes:
    return os.pread(file, _MOST_BYTES, 0).rstrip(b"\0")


def _peek(path: str, note: bytes) -> Checkpoint:
    try:
        return Checkpoint.peek(note)
    except CowitnessError as error:
        raise VerificationFailed(
            "bad-checkpoint",
            f"{path} is damaged: {error.message}",
            hint="Audit the ledger against a checkpoint from elsewhere, then delete the file.",
        ) from None
