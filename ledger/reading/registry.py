"""A reader's own copy of the registry, against which it checks everything else it is given."""

from collections.abc import Sequence
from threading import RLock

from cowitness.consensus import rulebook
from cowitness.consensus.registry import Registry
from cowitness.ledger.reading.stored import open_checkpoint, open_stored


class VerifiedRegistry:
    """Hold `lock` from fetching a head until `advance` has taken it, so heads come in order."""

    registry: Registry
    size: int
    checkpoint: bytes

    def __init__(self) -> None:
        self.lock = RLock()
        self.clear()

    def advance(self, size: int, checkpoint: bytes, new: Sequence[bytes]) -> Registry:
        """Checks and adds `new`, the registry's entries from `self.size` up to `size`."""
        if (size, checkpoint) != (self.size, self.checkpoint):
            try:
                rulebook.replay_registry(self.registry, map(open_stored, new))
                open_checkpoint(checkpoint, self.registry, size)
            except BaseException:
                self.clear()
                raise
            self.size, self.checkpoint = size, checkpoint
        return self.registry

    def clear(self) -> None:
        self.registry = Registry()
        self.size, self.checkpoint = 0, b""
