"""The log as static files (c2sp.org/tlog-tiles). Nothing here checks a tile against a root."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.signing.syntax import HASH_BYTES, MAX_DECIMAL
from cowitness.storage.merkle import Node

TILE_HEIGHT = 8
TILE_WIDTH = 1 << TILE_HEIGHT
MAX_ENTRY_BYTES = 0xFFFF

_MAX_LEVEL = 63
_LENGTH_BYTES = 2
_PATH = re.compile(r"tile/(entries|\d{1,2})/((?:x\d{3}/){0,6}\d{3})(?:\.p/(\d{1,3}))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Tile:
    """`width` hashes of one level, or with level None a bundle of `width` entries."""

    level: int | None
    index: int
    width: int

    def __post_init__(self) -> None:
        if not (
            0 <= (self.level or 0) <= _MAX_LEVEL
            and 0 <= self.index <= MAX_DECIMAL
            and 1 <= self.width <= TILE_WIDTH
        ):
            raise InvalidInput("bad-tile", f"There can be no {self}.")

    @property
    def path(self) -> str:
        *upper, last = (group.zfill(3) for group in f"{self.index:,}".split(","))
        level = "entries" if self.level is None else self.level
        partial = "" if self.width == TILE_WIDTH else f".p/{self.width}"
        return f"tile/{level}/{''.join(f'x{group}/' for group in upper)}{last}{partial}"

    @property
    def most_bytes(self) -> int:
        return self.width * (_LENGTH_BYTES + MAX_ENTRY_BYTES if self.level is None else HASH_BYTES)

    def cut(self, data: bytes, width: int) -> bytes:
        """The first `width` hashes or entries of `data`, which must be this whole tile."""
        if self.level is None:
            entries = unpack_entries(data, self.width)
            return data if width == self.width else pack_entries(entries[:width])
        if len(data) != self.most_bytes:
            raise InvalidInput("bad-tile", f"{len(data)} bytes are not {self.width} hashes.")
        return data[: width * HASH_BYTES]

    @classmethod
    def parse(cls, path: str) -> Tile:
        """Accepts only the one spelling that `path` gives."""
        if match := _PATH.fullmatch(path):
            level = None if match[1] == "entries" else int(match[1])
            tile = cls(level, int(re.sub("[x/]", "", match[2])), int(match[3] or TILE_WIDTH))
            if tile.path == path:
                return tile
        raise InvalidInput("bad-tile", f"{quoted(path)} is not the path of a tile.")


def tiles_at(size: int) -> Iterator[Tile]:
    """Every tile of a tree, lazily: the entry bundles, then the hashes level by level."""
    if size < 0:
        raise InvalidInput("bad-range", f"A tree cannot have {size} entries.")
    for level in (None, *range(size.bit_length() // TILE_HEIGHT + 1)):
        full, rest = divmod(size >> TILE_HEIGHT * (level or 0), TILE_WIDTH)
        for index in range(full):
            yield Tile(level, index, TILE_WIDTH)
        if rest:
            yield Tile(level, full, rest)


def tile_nodes(tile: Tile) -> list[Node]:
    """The nodes whose hashes a tile holds; for a bundle, the leaves of its entries."""
    height, first = TILE_HEIGHT * (tile.level or 0), TILE_WIDTH * tile.index
    return [(height, index) for index in range(first, first + tile.width)]


def pack_entries(entries: Iterable[bytes]) -> bytes:
    parts = []
    for entry in entries:
        if len(entry) > MAX_ENTRY_BYTES:
            raise InvalidInput(
                "entry-too-large",
                f"An entry has at most {MAX_ENTRY_BYTES:,} bytes, not {len(entry):,}.",
            )
        parts += [len(entry).to_bytes(_LENGTH_BYTES), entry]
    return b"".join(parts)


def unpack_entries(data: bytes, width: int) -> list[bytes]:
    """The entries of a bundle that holds exactly `width` of them."""
    entries, end = [], 0
    for number in range(width):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start])
        if end > len(data):
            raise InvalidInput("bad-tile", f"The bundle ends after {number} of {width} entries.")
        entries.append(data[start:end])
    if end != len(data):
        raise InvalidInput("bad-tile", f"The bundle goes on after its {width} entries.")
    return entries
