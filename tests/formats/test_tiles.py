import os

import pytest

from cowitness.ledger.audit.export.files import read_tile
from cowitness.storage.merkle import subtree_root
from cowitness.storage.tiles import (
    Tile,
    pack_entries,
    tile_nodes,
    tiles_at,
    unpack_entries,
)
from tests.formats.example import Tree, fails


def place(folder, tile):
    path = folder / tile.path
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@pytest.mark.parametrize(
    ("tile", "path"),
    [
        (Tile(0, 5, 256), "tile/0/005"),
        (Tile(1, 1000, 1), "tile/1/x001/000.p/1"),
        (Tile(None, 1234067, 255), "tile/entries/x001/x234/067.p/255"),
    ],
)
def test_paths(tile, path):
    assert (tile.path, Tile.parse(path)) == (path, tile)


@pytest.mark.parametrize(
    "path",
    [
        "0/5",
        "00/005",
        "64/005",
        "0/x000/005",
        "0/001/000",
        "0/005.p/0",
        "0/005.p/01",
        "0/005.p/256",
        "0/005.p/257",
        "0/005/",
        "0/../005",
        "0/٠٠٥",
        "8/0/005",
    ],
)
def test_other_spellings_are_refused(path):
    with fails("bad-tile"):
        Tile.parse(f"tile/{path}")


def test_tiles_of_a_size():
    assert list(tiles_at(0)) == []
    assert [t.path for t in tiles_at(256)] == ["tile/entries/000", "tile/0/000", "tile/1/000.p/1"]
    tiles = list(tiles_at(70_000))
    assert len(tiles) == 274 + 274 + 2 + 1
    assert [tile.path for tile in tiles if tile.width < 256] == [
        "tile/entries/273.p/112",
        "tile/0/273.p/112",
        "tile/1/001.p/17",
        "tile/2/000.p/1",
    ]


def test_a_hash_of_one_level_is_the_root_of_a_full_tile_below():
    tree = Tree.of_size(600)
    below = [subtree_root(tree.read(tile_nodes(Tile(0, index, 256)))) for index in (0, 1)]
    assert tree.read(tile_nodes(Tile(1, 0, 2))) == below


def test_bundles_hold_exactly_their_entries():
    entries = [b"", b"x" * 65535, b"y"]
    data = pack_entries(entries)
    assert unpack_entries(data, 3) == entries
    for wrong, width in ((data, 2), (data, 4), (data[:-1], 3), (data + b"\x00", 4)):
        with fails("bad-tile"):
            unpack_entries(wrong, width)
    with fails("entry-too-large"):
        pack_entries([b"x" * 65536])


@pytest.mark.parametrize("width", [3, 9, 256])
def test_a_wider_tile_is_cut_down(tmp_path, width):
    rows = [bytes([number]) * 32 for number in range(width)]
    place(tmp_path, Tile(0, 0, width)).write_bytes(b"".join(rows))
    place(tmp_path, Tile(None, 0, width)).write_bytes(pack_entries(rows))
    assert read_tile(tmp_path, Tile(0, 0, 3)) == b"".join(rows[:3])
    assert read_tile(tmp_path, Tile(None, 0, 3)) == pack_entries(rows[:3])


def test_a_narrower_tile_does_not_stand_in(tmp_path):
    place(tmp_path, Tile(None, 1, 1)).write_bytes(pack_entries([b"x"]))
    with fails("missing-tile", match="entries/001.p/2") as caught:
        read_tile(tmp_path, Tile(None, 1, 2))
    assert caught.value.index == 256


@pytest.mark.parametrize("size", [0, 31, 33, 1 << 32])
def test_a_file_of_the_wrong_size(tmp_path, size):
    with place(tmp_path, Tile(0, 0, 1)).open("wb") as file:
        file.truncate(size)
    with fails("bad-tile", match="tile/0/000.p/1"):
        read_tile(tmp_path, Tile(0, 0, 1))


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("other")])
def test_only_regular_files_are_read(tmp_path, make):
    path = place(tmp_path, Tile(0, 0, 1))
    path.with_name("other").write_bytes(bytes(32))
    make(path)
    with fails("bad-tile", match="regular file"):
        read_tile(tmp_path, Tile(0, 0, 1))


def test_a_linked_folder_is_not_followed(tmp_path):
    place(tmp_path / "elsewhere", Tile(0, 0, 1)).write_bytes(bytes(32))
    (tmp_path / "tile").symlink_to("elsewhere/tile")
    with fails("bad-tile", match="link"):
        read_tile(tmp_path, Tile(0, 0, 1))
