"""Opens a table in whatever format it turns out to be. The content decides, not the suffix."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from cowitness.common.errors import InvalidInput
from cowitness.common.text import printable
from cowitness.ledger.importing.cells import HEADER_WITHIN, Row, unpad
from cowitness.ledger.importing.decoding import encoding_of, read_lines
from cowitness.ledger.importing.delimited import read_delimited
from cowitness.ledger.importing.grids import name_cells
from cowitness.ledger.importing.json_lines import read_json_lines
from cowitness.ledger.importing.options import ImportOptions

File = str | os.PathLike[str]

_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (xls), or one with a password",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF",
    b"PAR1": "a Parquet file",
    b"SQLite format 3\0": "a SQLite database",
}


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    rows: Callable[[], Iterator[Row]]
    """Streams the rows that are not blank, from the top at each call."""
    is_json: bool = False


def read_rows(path: File, required: Sequence[str], options: ImportOptions) -> Iterator[Row]:
    """The rows of any table, whose header is the first row that has the `required` columns.

    Of the `options`, the sheet, the encoding and the quotes apply. A cell may be `Broken`.
    """
    with read_table(path, required, options) as table:
        yield from table.rows()


@contextmanager
def read_table(path: File, required: Sequence[str], options: ImportOptions) -> Iterator[Table]:
    """As `read_rows`, for a caller that reads more than once."""
    name = printable(os.fspath(path))
    with ExitStack() as stack:
        try:
            table = _open(_rereadable(Path(path), stack), name, required, options)
        except OSError as error:
            raise InvalidInput(
                "unreadable-file",
                f"{name} cannot be read: {error.strerror}.",
                "Give the path of a CSV, TSV, JSON Lines or xlsx file.",
            ) from None
        yield table


def _rereadable(path: Path, stack: ExitStack) -> Path:
    if not path.is_fifo():
        return path
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _open(path: Path, name: str, required: Sequence[str], options: ImportOptions) -> Table:
    with path.open("rb") as file:
        head = file.read(16)
    if not path.is_file():
        raise InvalidInput("unreadable-file", f"{name} is a device.", "Give a file or a pipe.")
    if head.startswith(b"PK\x03\x04"):
        from cowitness.ledger.importing.workbooks import Sheet

        found = Sheet(path, name, required, options.sheet)
        return Table(found.name, lambda: name_cells(found.grid(), found.name, required))
    for magic, what in _FOREIGN.items():
        if head.startswith(magic):
            hint = "Convert it to CSV, TSV, JSON Lines or xlsx."
            raise InvalidInput("unknown-format", f"{name} is {what}.", hint)

    lines = partial(read_lines, path, name, encoding_of(head, options.encoding))
    if _is_json(lines()):
        return Table(name, lambda: read_json_lines(lines(), name), is_json=True)
    grid = partial(read_delimited, file=name, required=required, quotes=options.quotes)
    return Table(name, lambda: name_cells(grid(lines()), name, required))


def _is_json(lines: Iterator[tuple[int, str]]) -> bool:
    for _, line in islice(lines, HEADER_WITHIN):
        text = unpad(line)
        if text and not text.startswith(("//", "#", "```", "~~~")):
            return text in ("[", "{") or text[:40].replace(" ", "").startswith(('{"', "[{", "{}"))
    return False
