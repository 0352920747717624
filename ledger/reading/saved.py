"""Keeps a checked registry in the user's cache folder, so that no process checks an entry twice.

Without it a command takes 1.3 times as long with 1,000 principals, and 3.4 times with 10,000.

It is not kept with the ledger or its keys, since whoever hands those over could then forge it. It
is used only while it matches what the ledger holds, and an audit never uses it.
"""

import hashlib
import marshal
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from cowitness.common.garbage import rare_collections
from cowitness.common.places import cache_home, is_users_alone
from cowitness.consensus import admin, rulebook
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.ledger.reading.stored import open_stored

WORTH_SAVING = 64
"""Fewer entries than this are simply checked again."""

_FORMAT = 3  # raise it when `Registry.save` or a rule of the registry changes
_MOST_FILES = 16


class Saved(NamedTuple):
    registry: Registry
    checkpoint: bytes
    """Of a tree that holds its entries, if they came with proofs."""


class SavedRegistry:
    """One file for each server's `url`, and for each database's first entry.

    Without a folder to write in, everything is only slower.
    """

    def __init__(self, url: str = "") -> None:
        self._name = _name(url)
        self._entries = 0  # how many the file is known to hold

    def replay(
        self,
        registry: Registry,
        raws: Sequence[bytes],
        check: Callable[[bytes], Entry[Record]] = open_stored,
    ) -> Registry:
        """The registry with a database's next entries. All but the very bytes saved are checked."""
        starts = raws and not registry.entries
        if starts:
            self._name = _name(raws[0])
        if starts and len(raws) >= WORTH_SAVING and (saved := self.read()):
            checked = saved.registry.raw_entries()
            if raws[: len(checked)] == checked:
                registry, raws, self._entries = saved.registry, raws[len(checked) :], len(checked)
        with rare_collections():
            rulebook.replay_registry(registry, map(check, raws))
        self.keep(registry)
        return registry

    def read(self) -> Saved | None:
        try:
            with (_folder() / self._name).open("rb") as file:
                if not is_users_alone(os.fstat(file.fileno())):
                    return None
                checksum, data = int.from_bytes(file.read(4)), file.read()
        except (OSError, RuntimeError):
            return None
        if not data or zlib.crc32(data) != checksum:
            return None
        common, principals, checkpoint = marshal.loads(data)  # noqa: S302 (it is this user's own)
        registry = Registry()
        for raw in common:
            admin.add(registry, Entry.parse(raw, verified=True))
        registry.restore(principals)
        return Saved(registry, checkpoint)

    def holds(self, entries: int) -> None:
        """Notes how many of the reader's entries came from the file."""
        self._entries = entries

    def keep(self, registry: Registry, checkpoint: bytes = b"") -> None:
        """Saves it if enough is new. No other thread may be adding to it."""
        if len(registry.entries) < self._entries + WORTH_SAVING:
            return
        self._entries = len(registry.entries)
        data = marshal.dumps(([each.raw for each in registry.common], registry.save(), checkpoint))
        with suppress(OSError, RuntimeError):
            (folder := _folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
            with TemporaryDirectory(dir=folder) as scratch:
                (draft := Path(scratch, self._name)).touch(mode=0o600)
                draft.write_bytes(zlib.crc32(data).to_bytes(4) + data)
                draft.replace(folder / self._name)
            files = sorted(filter(Path.is_file, folder.iterdir()), key=os.path.getmtime)
            for old in files[:-_MOST_FILES]:
                old.unlink()


def _name(source: str | bytes) -> str:
    named = ascii((_FORMAT, LATEST_RULEBOOK, marshal.version, source))
    return hashlib.sha256(named.encode()).hexdigest()[:32]


def _folder() -> Path:
    """Raises RuntimeError for a user without a home."""
    return cache_home() / "cowitness" / "registries"
