"""Reads a text file as numbered lines of bounded length."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path

from cowitness.common.errors import InvalidInput
from cowitness.ledger.importing.cells import MAX_ROW, Place, too_long

_WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
_NAME_IT = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 for Excel's CSV."

# Undecodable bytes become a lone surrogate, so that the error can name their row.
codecs.register_error("cowitness-surrogate", lambda error: ("\udcff", getattr(error, "end", 0)))


def encoding_of(first_bytes: bytes, stated: str | None) -> str:
    """What a byte-order mark says, or else what the user `stated`, or else Unicode.

    A legacy encoding is never guessed, since misread text would be signed and kept for good.
    """
    unicode = json.detect_encoding(first_bytes)
    return unicode if unicode in _WITH_BOM else stated or unicode


def read_lines(path: Path, name: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, with every kind of line end turned into a line feed."""
    number = 1
    try:
        with path.open(encoding=encoding, errors="cowitness-surrogate") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), 1):
                if len(line) > MAX_ROW:
                    raise too_long(Place(name, number))
                line.encode()  # raises at a surrogate
                yield number, line.removeprefix("\ufeff")  # not only on line 1: files get joined
    except UnicodeError:
        message = f"{Place(name, number)} is not valid {encoding}."
        raise InvalidInput("unknown-encoding", message, _NAME_IT) from None
