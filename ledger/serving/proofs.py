"""Builds the Merkle proofs for an answer or a commit, with at most one database read."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any

from cowitness.common.errors import VerificationFailed
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.remote.messages import ProvenEntry
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage import merkle
from cowitness.storage.store import Store

_KEPT_NODES = 100_000
_KEPT_SECONDS = 60  # so that a rebuilt index takes effect

_peek = lru_cache(maxsize=16)(Checkpoint.peek)


@dataclass(frozen=True, slots=True)
class Proofs:
    """Proofs about one signed checkpoint, from hashes that are already at hand."""

    checkpoint: bytes
    size: int
    _read: merkle.ReadNodes
    _extensions: dict[int, bytes] = field(default_factory=dict)

    def inclusion(self, index: int) -> bytes:
        return b"".join(merkle.inclusion_proof(index, self.size, self._read))

    def head(self, since: int) -> dict[str, Any]:
        """The fields of `Checkpointed`. The proof is empty for a client that is ahead."""
        if since < self.size and since not in self._extensions:
            hashes = merkle.consistency_proof(since, self.size, self._read)
            self._extensions[since] = b"".join(hashes)
        proof = self._extensions.get(since, b"")
        return {"checkpoint": self.checkpoint.decode(), "consistency": proof}

    def proven(self, entries: Iterable[Entry[Record]]) -> list[ProvenEntry]:
        return [ProvenEntry(entry=each.raw, proof=self.inclusion(each.index)) for each in entries]


class Prover:
    """Caches the tree's nodes, for as long as each checkpoint is of the same history as the last.

    Without the cache, a write over HTTP takes 1.4 times the CPU.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = Lock()
        self._until = 0.0
        self._largest: Checkpoint | None = None
        self._hashes: dict[merkle.Node, bytes] = {}

    def prove(
        self,
        checkpoint: bytes,
        indexes: Iterable[int],
        since: Iterable[int],
        leaves: Mapping[int, bytes] | None = None,
    ) -> Proofs:
        """Proves that the checkpoint's tree holds `indexes`, and extends each size in `since`.

        With the `leaves` that a commit added to a tree that it knows, it reads nothing.
        """
        head, new = _peek(checkpoint), {(0, at): leaf for at, leaf in (leaves or {}).items()}
        wanted = {node for index in indexes for node in merkle.inclusion_nodes(index, head.size)}
        for old in set(since):
            wanted.update(merkle.consistency_nodes(old, head.size) if old < head.size else ())
        with self._lock:
            now = time.monotonic()
            if (
                len(self._hashes) > _KEPT_NODES
                or now > self._until
                or not self._joins(head, wanted, new)
            ):
                self._until = now + _KEPT_SECONDS
                self._largest, self._hashes = head, new
                self._fetch(wanted)
            return Proofs(checkpoint, head.size, self._reader())

    def _joins(
        self, head: Checkpoint, wanted: set[merkle.Node], leaves: Mapping[merkle.Node, bytes]
    ) -> bool:
        """Whether the cache is of `head`'s history, as it is unless the database was restored.

        If so, it now holds the `wanted` nodes.
        """
        if self._largest is None or any(at < self._largest.size for _, at in leaves):
            return False
        self._hashes.update(leaves)
        old, new = sorted((self._largest, head), key=lambda each: each.size)
        try:
            self._fetch(wanted.union(merkle.consistency_nodes(old.size, new.size)))
            proof = merkle.consistency_proof(old.size, new.size, self._reader())
            merkle.verify_consistency(old.size, new.size, proof, old.root, new.root)
        except VerificationFailed:
            return False
        self._largest = new
        return True

    def _reader(self) -> merkle.ReadNodes:
        """Reads the hashes that are cached now, even after the cache has been replaced."""
        hashes = self._hashes
        return lambda nodes: [hashes[node] for node in nodes]

    def _fetch(self, wanted: set[merkle.Node]) -> None:
        if missing := [node for node in wanted if not self._known(node)]:
            with self._store.reading() as transaction:
                self._hashes.update(zip(missing, transaction.hashes(missing), strict=True))

    def _known(self, node: merkle.Node) -> bytes | None:
        """Its hash, if that or the hashes below it are at hand."""
        height, index = node
        if node not in self._hashes and height:
            left = self._known((height - 1, 2 * index))
            if left and (right := self._known((height - 1, 2 * index + 1))):
                self._hashes[node] = merkle.node_hash(left, right)
        return self._hashes.get(node)
