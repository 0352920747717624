"""A reader's own copy of the registry, against which it checks everything else it is given."""

from collections.abc import Iterable
from threading import RLock

from cowitness.consensus import rulebook
from cowitness.consensus.entries import Entry
from cowitness.consensus.files import File
from cowitness.consensus.records.base import Record
from cowitness.consensus.registry import Registry
from cowitness.ledger.stored import open_checkpoint, open_stored


class Mirror:
    """Hold `lock` from fetching a head until `advance` has taken it, so heads come in order."""

    size: int
    checkpoint: bytes

    def __init__(self) -> None:
        self.lock = RLock()
        self.clear()

    def advance(self, size: int, checkpoint: bytes, new: Iterable[bytes]) -> Registry:
        """`new` holds the registry's entries from `self.size` up to `size`."""
        if (size, checkpoint) != (self.size, self.checkpoint):
            try:
                rulebook.fold(self.registry, map(open_stored, new), self.registry, size)
                open_checkpoint(checkpoint, self.registry, size)
            except BaseException:
                self.clear()
                raise
            self.size, self.checkpoint = size, checkpoint
        return self.registry

    def clear(self) -> None:
        self.registry = Registry()
        self.size, self.checkpoint = 0, b""


def fold_file(
    subject: str,
    entries: Iterable[Entry[Record]],
    registry: Registry,
    size: int,
    *,
    partial: bool = False,
) -> File:
    file = rulebook.new_file(subject)
    file.partial = partial
    rulebook.fold(file, entries, registry, size)
    return file
