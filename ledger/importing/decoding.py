"""Finds a text file's encoding, and reads its lines with a bound on their length."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from cowitness.ledger.importing.cells import MAX_ROW, Place, too_long
from cowitness.signing.errors import InvalidInput

WINDOWS = "cp1252"

_CHUNK = 2**20
_MARKS = (  # UTF-32's mark begins like UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Western text has an accent here and there. A run of them is another alphabet, and a UTF-8
# sequence among them means that two files were joined.
_NOT_WESTERN = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{5}|[\xc0-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2[\x80\x82][\x80-\xbf]"
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_NAME_IT = "Save it as UTF-8, or name its encoding with --encoding (such as cp1251 or shift_jis)."

# Undecodable bytes become a lone surrogate, so that the error can name their row.
codecs.register_error("cowitness-mark", lambda error: ("\udcff", getattr(error, "end", 0)))


def detect_encoding(path: Path, name: str, stated: str | None) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if stated:
        return stated
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) // 8:  # the high bytes of ASCII characters
        return "utf-16-le" if odd > even else "utf-16-be"
    if _is_utf8(path):
        return "utf-8"
    if any(_NOT_WESTERN.search(chunk) for chunk in _chunks(path)):
        raise InvalidInput(
            "unknown-encoding",
            f"{name} is not all UTF-8, and does not look like Windows-1252.",
            _NAME_IT,
        )
    return WINDOWS


def read_lines(path: Path, name: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, with every kind of line end turned into a line feed."""
    with path.open(encoding=encoding, errors="cowitness-mark") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), 1):
            if len(line) > MAX_ROW:
                raise too_long(Place(name, number))
            if not line.isascii():
                if _SURROGATE.search(line):
                    message = f"{Place(name, number)} is not valid {encoding}."
                    raise InvalidInput("unknown-encoding", message, _NAME_IT)
                line = line.removeprefix("\ufeff")  # not only on line 1: files get joined
            yield number, line


def _is_utf8(path: Path) -> bool:
    try:
        for _ in codecs.iterdecode(_chunks(path), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_CHUNK), b"")
