"""Files that someone else made. Whatever is wrong with one is a failed verification."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from cowitness.signing.errors import InvalidInput, VerificationFailed
from cowitness.signing.text import quoted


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
def blaming(place: str, index: int | None = None) -> Iterator[None]:
    """Turns bad input into a failed verification of `place`."""
    try:
        yield
    except InvalidInput as error:
        message = f"{place}: {error.message}" if place else error.message
        raise VerificationFailed(error.code, message, error.hint, index) from None


def read_file(folder: Path, name: str, limit: int) -> bytes | None:
    """None if it is not there. A link, a pipe or an oversized file is refused unread."""
    status = _status(folder, name)
    if status is None:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise VerificationFailed("bad-export", f"{name} is not a regular file.")
    if status.st_size > limit:
        raise VerificationFailed("bad-export", f"{name} has more than {limit:,} bytes.")
    with os.fdopen(
        os.open(folder / name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb"
    ) as file:
        return file.read(status.st_size) or b""


def list_folder(folder: Path, name: str) -> Iterator[str]:
    status = _status(folder, name)
    if status is None:
        return
    if not stat.S_ISDIR(status.st_mode):
        raise VerificationFailed("bad-export", f"{name} is not a folder.")
    with os.scandir(folder / name) as found:
        # File managers leave such files wherever someone has looked.
        yield from (each.name for each in found if each.name not in (".DS_Store", "Thumbs.db"))


def _status(folder: Path, name: str) -> os.stat_result | None:
    status = None
    for part in name.split("/"):
        folder /= part
        try:
            status = folder.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(status.st_mode):
            raise VerificationFailed("bad-export", f"{name} is a link, or lies behind one.")
    return status
