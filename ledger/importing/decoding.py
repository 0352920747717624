"""Turns a text file into lines of bounded length. chardet says which encoding it has."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import chardet

from cowitness.ledger.importing.cells import MAX_ROW, Place, too_long
from cowitness.signing.errors import InvalidInput

_WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
UNICODE = (*_WITH_BOM, "ascii", "utf-8", "utf-16-le", "utf-16-be")
_WINDOWS = "cp1252"  # a few accents do not tell one such encoding from another
# Records are for good. A run of accents is another alphabet, and UTF-8 among them a second file.
_NOT_WESTERN = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{5}|[\xc0-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2[\x80\x82][\x80-\xbf]"
    rb"|\xef\xbb\xbf"
)
_EXAMINED = 2**28
_NAME_IT = "Save it as UTF-8, or name its encoding with --encoding (such as cp1251 or utf-16-le)."

# Undecodable bytes become a lone surrogate, so that the error can name their row.
codecs.register_error("cowitness-surrogate", lambda error: ("\udcff", getattr(error, "end", 0)))


def encoding_of(path: Path, name: str, stated: str | None) -> str:
    """A byte-order mark overrides what is `stated`. The default is UTF-8."""
    with path.open("rb") as file:
        data = file.read(_EXAMINED + 1)
    found = chardet.detect(
        data, max_bytes=_EXAMINED, include_encodings=(*UNICODE, _WINDOWS), compat_names=False
    )["encoding"]
    if found == _WINDOWS and not stated and _NOT_WESTERN.search(data):
        message = f"{name} is neither all Unicode nor all Windows-1252."
        raise InvalidInput("unknown-encoding", message, _NAME_IT)
    return found if found in _WITH_BOM else stated or found or "utf-8"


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
