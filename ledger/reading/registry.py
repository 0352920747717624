"""A reader's own copy of the registry, against which it checks everything else it is given."""

from collections.abc import Sequence
from threading import RLock

from cowitness.common.garbage import rare_collections
from cowitness.consensus import rulebook
from cowitness.consensus.registry import Registry
from cowitness.ledger.reading.saved import SavedRegistry
from cowitness.ledger.reading.stored import open_checkpoint, open_stored


class VerifiedRegistry:
    """Hold `lock` from fetching a head until `advance` has taken it, so heads come in order."""

    registry: Registry
    size: int
    checkpoint: bytes

    def __init__(self, saved: SavedRegistry) -> None:
        self.lock, self.saved = RLock(), saved
        self.clear()

    def advance(
        self, size: int, checkpoint: bytes, new: Sequence[bytes], *, proved: bool = False
    ) -> None:
        """Checks and adds `new`, the registry's entries from `self.size` up to `size`.

        A server's are `proved` to be in the checkpoint's tree.
        """
        try:
            if proved:
                with rare_collections():
                    rulebook.replay_registry(self.registry, map(open_stored, new))
            else:
                self.registry = self.saved.replay(self.registry, new)
            open_checkpoint(checkpoint, self.registry, size)
        except BaseException:
            self.clear()
            raise
        self.size, self.checkpoint = size, checkpoint
        if proved:
            self.saved.keep(self.registry, checkpoint)

    def resume(self, registry: Registry, size: int, checkpoint: bytes) -> None:
        """Starts from a saved one, unless another thread has started meanwhile."""
        with self.lock:
            if not self.size:
                self.registry, self.size, self.checkpoint = registry, size, checkpoint
                self.saved.holds(len(registry.entries))

    def clear(self) -> None:
        self.registry = Registry()
        self.size, self.checkpoint = 0, b""
        self.saved.holds(0)
