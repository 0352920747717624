"""Reads the files of an export or a proof. Any fault in one is a failed verification."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from cowitness.common.errors import InvalidInput, Unavailable, VerificationFailed
from cowitness.common.text import quoted
from cowitness.storage.tiles import TILE_WIDTH, Tile

_CODE = "bad-export"
_DEEPEST = 16


class Line(BaseModel):
    """A line of JSON that has one spelling, so no two parsers can read it differently."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    def __bytes__(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_defaults=True) + b"\n"


L = TypeVar("L", bound=Line)


def parse_line(kind: type[L], data: bytes, code: str) -> L:
    try:
        line = kind.model_validate_json(data)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = f" in {quoted(first['loc'][0])}" if first["loc"] else ""
        raise InvalidInput(code, f"It is malformed{place}: {quoted(first['msg'])}.") from None
    if bytes(line) != data:
        hint = "Copy the file as binary, with its LF line ends." if b"\r" in data else ""
        raise InvalidInput(code, "It is not spelled as it was written.", hint)
    return line


@contextmanager
def blaming(place: str | Callable[[], str]) -> Iterator[None]:
    """Turns bad input into a failed verification of a place, or of the one reached by then."""
    try:
        yield
    except InvalidInput as error:
        message = f"{place() if callable(place) else place}: {error.message}"
        raise VerificationFailed(error.code, message, error.hint) from None


def read_file(folder: Path, name: str, limit: int, code: str = _CODE) -> bytes | None:
    """Returns None if it is not there. A link, a pipe or an oversized file is refused unread."""
    status = _status(folder, name, code)
    if status is None:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise VerificationFailed(code, f"{name} is not a regular file.")
    if status.st_size > limit:
        raise VerificationFailed(code, f"{name} has more than {limit:,} bytes.")
    # It may have become a pipe or a link since it was looked at.
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
    with os.fdopen(os.open(folder / name, flags), "rb") as file:
        return file.read(status.st_size) or b""


def read_tile(folder: Path, tile: Tile) -> bytes:
    """Reads the tile or part of a wider one, since a log drops partial tiles that it outgrew."""
    for width in (tile.width, *range(TILE_WIDTH, tile.width, -1)):
        stored = replace(tile, width=width)
        try:
            data = read_file(folder, stored.path, stored.most_bytes, "bad-tile")
        except OSError as error:
            message = f"Cannot read {stored.path}: {error.strerror}."
            raise Unavailable("unreadable-tile", message) from error
        if data is not None:
            with blaming(stored.path):
                return stored.cut(data, tile.width)
    raise VerificationFailed(
        "missing-tile",
        f"{tile.path} is missing, though the checkpoint covers it.",
        hint="Ask for a complete export.",
        index=TILE_WIDTH * tile.index if tile.level is None else None,
    )


def list_folder(folder: Path, name: str) -> Iterator[str]:
    status = _status(folder, name, _CODE)
    if status is None:
        return
    if not stat.S_ISDIR(status.st_mode):
        raise VerificationFailed(_CODE, f"{name} is not a folder.")
    with os.scandir(folder / name) as found:
        # File managers leave such files wherever someone has looked.
        yield from (each.name for each in found if each.name not in (".DS_Store", "Thumbs.db"))


def digests_below(folder: Path, name: str, limit: int) -> Iterator[tuple[str, str]]:
    """Yields in order each path in a folder of the export, with the digest of a file's bytes."""
    if name.count("/") > _DEEPEST:
        raise VerificationFailed(_CODE, f"{quoted(name, 200)} lies too deep.")
    for path in sorted(f"{name}/{each}" for each in list_folder(folder, name)):
        if (folder / path).is_dir():
            yield path, ""
            yield from digests_below(folder, path, limit)
        else:
            yield path, hashlib.sha256(read_file(folder, path, limit) or b"").hexdigest()


def _status(folder: Path, name: str, code: str) -> os.stat_result | None:
    status = None
    for part in name.split("/"):
        folder /= part
        try:
            status = folder.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(status.st_mode):
            raise VerificationFailed(code, f"{name} is not a regular file, or lies behind a link.")
    return status
