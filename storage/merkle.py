"""The Merkle tree of RFC 6962, with no I/O.

A store keeps the hash of every perfect subtree. Each function here works out which of them it
needs and asks for them all in one call, so a root or a proof costs one query.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from hashlib import sha256
from itertools import chain, islice, starmap

from cowitness.common.errors import InvalidInput, VerificationFailed
from cowitness.signing.syntax import HASH_BYTES

EMPTY_ROOT = sha256(b"").digest()

Node = tuple[int, int]
"""(height, index): the perfect subtree over leaves [index << height, (index + 1) << height)."""

ReadNodes = Callable[[list[Node]], list[bytes]]
"""Returns the hashes of the nodes, in the order asked. No node is asked for twice."""

_Span = tuple[int, int]  # the leaves [start, end) of a subtree, perfect or not


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a tree: all that is needed to append to it and to know its root."""

    __slots__ = ("_peaks", "size")

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []  # one perfect subtree for each set bit of size, tallest first

    @classmethod
    def load(cls, size: int, read: ReadNodes) -> Frontier:
        if size < 0:
            raise InvalidInput("bad-range", f"A tree cannot have {size} entries.")
        frontier = cls()
        frontier.size = size
        frontier._peaks = _read(list(_cover(0, size)), read)
        return frontier

    def root(self) -> bytes:
        return _join_peaks(self._peaks)

    def append(self, leaf_hash: bytes) -> list[tuple[int, int, bytes]]:
        """Returns (height, index, hash) of each node that this leaf completes, the leaf first."""
        height, index, digest = 0, self.size, leaf_hash
        completed = [(height, index, digest)]
        while index & 1:
            digest = node_hash(self._peaks.pop(), digest)
            height += 1
            index >>= 1
            completed.append((height, index, digest))
        self._peaks.append(digest)
        self.size += 1
        return completed


def subtree_root(hashes: Sequence[bytes]) -> bytes:
    """The root over a row of hashes whose number is a power of two."""
    if len(hashes).bit_count() != 1:
        raise InvalidInput("bad-range", f"A perfect subtree cannot have {len(hashes)} leaves.")
    while len(hashes) > 1:
        hashes = list(map(node_hash, hashes[::2], hashes[1::2]))
    return hashes[0]


def root_at(size: int, read: ReadNodes) -> bytes:
    return Frontier.load(size, read).root()


def inclusion_proof(index: int, size: int, read: ReadNodes) -> list[bytes]:
    """The hashes that lead from a leaf to the root at `size`, the leaf's sibling first."""
    return _hash_spans(_inclusion_spans(index, size), read)


def inclusion_nodes(index: int, size: int) -> list[Node]:
    """What `inclusion_proof` reads, so that many proofs can share one query."""
    return [node for span in _inclusion_spans(index, size) for node in _cover(*span)]


def _inclusion_spans(index: int, size: int) -> list[_Span]:
    if not 0 <= index < size:
        raise InvalidInput("bad-range", f"A tree of {size} entries has no entry {index}.")
    return _siblings((index, index + 1), size)


def consistency_proof(old: int, new: int, read: ReadNodes) -> list[bytes]:
    """Shows that the tree at size `new` extends that at `old`. From size 0 it is empty."""
    return _hash_spans(_consistency_spans(old, new), read)


def consistency_nodes(old: int, new: int) -> list[Node]:
    """What `consistency_proof` reads."""
    return [node for span in _consistency_spans(old, new) for node in _cover(*span)]


def _consistency_spans(old: int, new: int) -> list[_Span]:
    if not 0 <= old <= new:
        raise InvalidInput("bad-range", f"A tree cannot grow from {old} entries to {new}.")
    if old in (0, new):
        return []
    seed = _last_peak(old)
    # If that peak is the whole old tree, the verifier has its hash already.
    return ([seed] if seed[0] else []) + _siblings(seed, new)


def verify_inclusion(
    leaf_hash: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> None:
    roots = _climb((index, index + 1), size, [leaf_hash, *proof]) if 0 <= index < size else None
    if roots is None or roots[1] != root:
        raise VerificationFailed(
            "not-included",
            f"The proof does not place this entry at index {index} in the tree of size {size}.",
            index=index,
        )


def verify_consistency(
    old_size: int, new_size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes
) -> None:
    """Refuses `old_size` 0, from which a proof shows nothing. `verify_extension` allows it."""
    if 0 < old_size < new_size:
        seed = _last_peak(old_size)
        hashes = proof if seed[0] else [old_root, *proof]
        holds = _climb(seed, new_size, hashes) == (old_root, new_root)
    else:
        holds = 0 < old_size == new_size and not proof and old_root == new_root
    if not holds:
        raise _inconsistent(old_size, new_size)


def verify_extension(
    old_size: int, new_size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes
) -> None:
    """`verify_consistency`, except that every tree extends the empty one, with an empty proof."""
    if old_size != 0:
        verify_consistency(old_size, new_size, proof, old_root, new_root)
    elif proof or old_root != EMPTY_ROOT or (new_size <= 0 and new_root != EMPTY_ROOT):
        raise _inconsistent(old_size, new_size)


def _climb(subtree: _Span, size: int, hashes: Sequence[bytes]) -> tuple[bytes, bytes] | None:
    """The roots of the tree that ends with `subtree`, and of the tree of `size`.

    `hashes` are the subtree's and then its siblings'. Returns None if they are malformed.
    """
    siblings = _siblings(subtree, size)
    if len(hashes) != 1 + len(siblings) or not _are_hashes(*hashes):
        return None
    before = after = hashes[0]
    for (start, _), other in zip(siblings, hashes[1:], strict=True):
        if start < subtree[0]:
            before, after = node_hash(other, before), node_hash(other, after)
        else:
            after = node_hash(after, other)
    return before, after


def _inconsistent(old_size: int, new_size: int) -> VerificationFailed:
    return VerificationFailed(
        "inconsistent",
        f"The proof does not show that the tree of size {new_size} extends size {old_size}.",
    )


def _are_hashes(*values: bytes) -> bool:
    return set(map(len, values)) <= {HASH_BYTES}


def _last_peak(size: int) -> _Span:
    """The smallest perfect subtree on the right edge of a tree."""
    return size & (size - 1), size


def _siblings(subtree: _Span, size: int) -> list[_Span]:
    """What stands beside the path from a perfect subtree to the root, lowest first."""
    siblings = []
    start, end = 0, size
    while (start, end) != subtree:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        if subtree[0] < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return siblings[::-1]


@lru_cache(maxsize=256)  # the proofs for one size share the tree's right edge
def _cover(start: int, end: int) -> tuple[Node, ...]:
    """The perfect subtrees that make up a span, tallest first."""
    nodes = []
    while start < end:
        height = (end - start).bit_length() - 1
        nodes.append((height, start >> height))
        start += 1 << height
    return tuple(nodes)


def _join_peaks(peaks: list[bytes]) -> bytes:
    if not peaks:
        return EMPTY_ROOT
    return reduce(lambda right, left: node_hash(left, right), reversed(peaks))


def _hash_spans(spans: list[_Span], read: ReadNodes) -> list[bytes]:
    covers = list(starmap(_cover, spans))
    hashes = iter(_read(list(chain.from_iterable(covers)), read))
    return [_join_peaks(list(islice(hashes, len(cover)))) for cover in covers]


def _read(nodes: list[Node], read: ReadNodes) -> list[bytes]:
    hashes = list(read(nodes)) if nodes else []
    if len(hashes) != len(nodes) or not _are_hashes(*hashes):
        raise VerificationFailed("missing-node", "The stored tree lacks hashes that it must have.")
    return hashes
