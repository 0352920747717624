"""Opens a table in any format, which its content decides. Reads text files and JSON Lines."""

import codecs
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
from cowitness.common.text import encoding_of, printable
from cowitness.ledger.importing.cells import (
    FENCE,
    HEADER_WITHIN,
    MAX_ROW,
    Place,
    Row,
    check_distinct,
    column_name,
    content,
    name_cells,
    too_long,
    unpad,
)
from cowitness.ledger.importing.delimited import read_delimited
from cowitness.ledger.importing.options import ImportOptions
from cowitness.signing.canonical import parse_json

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

_ONE_A_LINE = "Write one JSON object a line. `jq -c '.[]'` turns an array into that."


@dataclass(frozen=True, slots=True)
class OpenTable:
    """A table whose format is known, and which can be read more than once."""

    name: str
    rows: Callable[[], Iterator[Row]]
    """Streams the rows that are not blank, from the top at each call."""
    is_json: bool = False


@contextmanager
def open_table(path: File, required: Sequence[str], options: ImportOptions) -> Iterator[OpenTable]:
    """Opens a table, whose header is the first row that has the `required` columns.

    Of the `options`, the sheet, the encoding and the quotes apply. A cell may be `BrokenCell`.
    """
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


def _open(path: Path, name: str, required: Sequence[str], options: ImportOptions) -> OpenTable:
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
            hint = "Convert it to CSV, TSV, JSON Lines or xlsx."
            raise InvalidInput("unknown-format", f"{name} is {what}.", hint)

    encoding = encoding_of(head, options.encoding)
    if encoding == "utf-8" and b"\0" in head[:4]:  # UTF-16 without its mark can pass for UTF-8
        raise InvalidInput(
            "unknown-encoding",
            f"{name}, row 1 is not text in utf-8: it has a zero byte.",
            "Save it as UTF-8, or name its encoding, such as --encoding utf-16-le.",
        )
    lines = partial(read_lines, path, name, encoding)
    if _is_json(lines()):
        return OpenTable(name, lambda: read_json_lines(lines(), name), is_json=True)
    grid = partial(read_delimited, file=name, required=required, quotes=options.quotes)
    return OpenTable(name, lambda: name_cells(grid(lines()), name, required))


def _is_json(lines: Iterator[tuple[int, str]]) -> bool:
    for _, line in islice(lines, HEADER_WITHIN):
        text = unpad(line)
        if text and not text.startswith(("//", "#", "```", "~~~")):
            return text in ("[", "{") or text[:40].replace(" ", "").startswith(('{"', "[{", "{}"))
    return False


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


def read_json_lines(lines: Iterator[tuple[int, str]], file: str) -> Iterator[Row]:
    keys: list[str] = []
    names: list[str] = []
    header: dict[str, str] = {}
    for number, line in lines:
        text = unpad(line)
        if not text or FENCE.fullmatch(text):
            continue
        place = Place(file, number)
        if not (text.startswith("{") and text.endswith("}")):
            raise InvalidInput("malformed-table", f"{place} is not a JSON object.", _ONE_A_LINE)
        try:
            record = parse_json(text)
        except InvalidInput as error:
            raise InvalidInput(error.code, f"{place}: {error.message}", error.hint) from None
        if list(record) != keys:
            keys = list(record)
            names = [column_name(key) for key in keys]
            check_distinct(names, place)
            if "" in names:
                raise InvalidInput("malformed-table", f"{place} has a blank key.", "Name it.")
            header = dict(zip(names, map(unpad, keys), strict=True))
        values = map(content, record.values())
        cells = {n: v for n, v in zip(names, values, strict=True) if v is not None}
        if cells:
            yield Row(place, cells, header)
