"""Opens a table in any format, which its content decides. Decodes text files."""

import codecs
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

from cowitness.common.errors import InvalidInput
from cowitness.common.text import encoding_of, printable
from cowitness.ledger.importing.cells import MAX_ROW, Place, Row, name_cells, too_long
from cowitness.ledger.importing.delimited import read_delimited
from cowitness.ledger.importing.json_rows import LOOKS_LIKE_JSON, open_json
from cowitness.ledger.importing.options import ImportOptions

File = str | os.PathLike[str]

_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (xls), or one with a password",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF",
    b"PAR1": "a Parquet file",
    b"SQLite format 3\0": "a SQLite database",
}

_NAME_IT = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 for Excel's CSV."

# Undecodable bytes become a lone surrogate, so that the error can name their row.
codecs.register_error("cowitness-surrogate", lambda error: ("\udcff", getattr(error, "end", 0)))


@dataclass(frozen=True, slots=True)
class OpenTable:
    """A table whose format is known, and which can be read more than once."""

    name: str
    rows: Callable[[], Iterator[Row]]
    """Streams the rows that are not blank, from the top at each call."""
    is_json: bool = False


@contextmanager
def open_table(
    path: File, required: Sequence[str], options: ImportOptions, optional: Sequence[str] = ()
) -> Iterator[OpenTable]:
    """Opens a table, whose header is the first row that has the `required` columns.

    The `optional` ones help to find the rows in JSON.
    Of the `options`, the sheet, the encoding and the quotes apply. A cell may be `BrokenCell`.
    """
    name = printable(os.fspath(path))
    with ExitStack() as stack:
        try:
            table = _open(_rereadable(Path(path), stack), name, required, optional, options)
        except OSError as error:
            raise InvalidInput(
                "unreadable-file",
                f"{name} cannot be read: {error.strerror}.",
                "Give the path of a CSV, TSV, JSON or xlsx file.",
            ) from None
        yield table


def _rereadable(path: Path, stack: ExitStack) -> Path:
    if not path.is_fifo():
        return path
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _open(
    path: Path, name: str, required: Sequence[str], optional: Sequence[str], options: ImportOptions
) -> OpenTable:
    with path.open("rb") as file:
        head = file.read(16)
    if not path.is_file():
        raise InvalidInput("unreadable-file", f"{name} is a device.", "Give a file or a pipe.")
    if head.startswith(b"PK\x03\x04"):
        from cowitness.ledger.importing.workbooks import Sheet

        found = Sheet(path, name, required, options.sheet)
        return OpenTable(found.name, lambda: name_cells(found.grid(), found.name, required))
    for magic, what in _FOREIGN.items():
        if head.startswith(magic):
            hint = "Convert it to CSV, TSV, JSON or xlsx."
            raise InvalidInput("unknown-format", f"{name} is {what}.", hint)

    encoding = encoding_of(head, options.encoding)
    if encoding == "utf-8" and b"\0" in head[:4]:  # UTF-16 without its mark can pass for UTF-8
        raise InvalidInput(
            "unknown-encoding",
            f"{name}, row 1 is not text in utf-8: it has a zero byte.",
            "Save it as UTF-8, or name its encoding, such as --encoding utf-16-le.",
        )
    chunks = partial(_read, path, name, encoding, lambda file: file.read(MAX_ROW))
    if LOOKS_LIKE_JSON.match(next(chunks(), "")):
        rows = open_json(chunks, name, [*required, *optional], options.sheet)
        return OpenTable(name, rows, is_json=True)
    grid = partial(read_delimited, file=name, required=required, quotes=options.quotes)
    return OpenTable(name, lambda: name_cells(grid(_lines(path, name, encoding)), name, required))


def _lines(path: Path, name: str, encoding: str) -> Iterator[tuple[int, str]]:
    lines = _read(path, name, encoding, lambda file: file.readline(MAX_ROW + 1))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ROW:
            raise too_long(Place(name, number))
        yield number, line.removeprefix("\ufeff")  # not only on line 1: files get joined


def _read(path: Path, name: str, encoding: str, piece: Callable[[TextIO], str]) -> Iterator[str]:
    """The file's text, a `piece` at a time, with every kind of line end turned into a line feed."""
    number, text = 1, ""
    try:
        with path.open(encoding=encoding, errors="cowitness-surrogate") as file:
            while text := piece(file):
                text.encode()  # raises at a surrogate
                number += text.count("\n")
                yield text
    except UnicodeError:
        number += text.partition("\udcff")[0].count("\n")
        message = f"{Place(name, number)} is not valid {encoding}."
        raise InvalidInput("unknown-encoding", message, _NAME_IT) from None
