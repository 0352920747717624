"""All the proofs for an answer, or for a whole commit, from one visit to the database."""

from collections.abc import Iterable

from cowitness.consensus.entries import Entry
from cowitness.consensus.records.base import Record
from cowitness.ledger.remote.messages import Proven
from cowitness.storage import merkle
from cowitness.storage.store import Store


class Proofs:
    """For the tree of `size`: that it holds `indexes`, and that it extends each size in `since`."""

    def __init__(
        self, store: Store, size: int, indexes: Iterable[int], since: Iterable[int]
    ) -> None:
        self._size = size
        self._hashes: dict[merkle.Node, bytes] = {}
        wanted = {node for index in indexes for node in merkle.inclusion_nodes(index, size)}
        for old in set(since):
            wanted.update(merkle.consistency_nodes(old, size) if old < size else ())
        if nodes := list(wanted):
            with store.reading() as transaction:
                self._hashes = dict(zip(nodes, transaction.hashes(nodes), strict=True))

    def inclusion(self, index: int) -> bytes:
        return b"".join(merkle.inclusion_proof(index, self._size, self._read))

    def consistency(self, since: int) -> bytes:
        """Empty for a client that is ahead, which will know what to make of that."""
        if since >= self._size:
            return b""
        return b"".join(merkle.consistency_proof(since, self._size, self._read))

    def proven(self, entries: Iterable[Entry[Record]]) -> list[Proven]:
        return [Proven(entry=each.raw, proof=self.inclusion(each.index)) for each in entries]

    def _read(self, nodes: list[merkle.Node]) -> list[bytes]:
        return [self._hashes[node] for node in nodes]
