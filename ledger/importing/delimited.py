"""Reads CSV and TSV. The separator is the one under which some line is the header."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from cowitness.common.errors import InvalidInput
from cowitness.ledger.importing.cells import (
    FENCE,
    HEADER_WITHIN,
    MAX_COLUMNS,
    MAX_ROW,
    Grid,
    Place,
    column_key,
    is_header,
    no_header,
    too_long,
)

Lines = Iterator[tuple[int, str]]

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=([^"\s]|\t)"?[,;\s]*', re.IGNORECASE)
_MARKDOWN_RULE = re.compile(r" *+\|?(?: *+:?-++:? *+\|)++(?: *+:?-++:?)?\s*+")
_NO_QUOTES = "If its quotation marks are plain text, as in many TSV files, pass --no-quotes."


def read_delimited(lines: Lines, file: str, required: Sequence[str], quotes: bool | None) -> Grid:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))  # there is none per reader
    separators = _SEPARATORS
    tried: list[list[str]] = []
    for number, line in islice(lines, HEADER_WITHIN):
        if hint := _EXCEL_HINT.fullmatch(line):
            separators = hint[1] + _SEPARATORS
            continue
        for separator in separators:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if is_header(cells[:MAX_COLUMNS], required):
                keys = set(map(column_key, required))
                places = [at for at, cell in enumerate(cells) if column_key(cell) in keys]
                shape = _Shape(separator, len(cells), places, f"{separator} " in line)
                return chain([(number, cells)], _records(lines, file, shape, quotes))
            tried.append([cell[:100] for cell in cells[:20]])
    raise no_header(file, required, tried)


class _Shape(NamedTuple):
    """What the header says of every row."""

    separator: str
    width: int
    keys: Sequence[int]
    padded: bool

    def hides_cells(self, lines: Sequence[str], cells: Sequence[str]) -> bool:
        """Whether two marks that are mere text may have joined cells, and the rows between."""
        if sum(line.count(self.separator) for line in lines) < len(cells):
            return False
        if len(lines) == 1:
            return self.separator == "\t" and lines[0].count("\t") + 1 == self.width
        return self._is_row(lines[0]) and self._is_row(lines[-1])

    def _is_row(self, line: str) -> bool:
        """Whether a line is like a row. Prose has many commas, before a space, and few tabs."""
        cells = line.split(self.separator)
        fewest = max(1, *self.keys) + 1 if self.separator == "\t" else self.width
        if not fewest <= len(cells) <= self.width:
            return False
        is_prose = not self.padded and all(cell.startswith(" ") for cell in cells[1:])
        return not is_prose and all(cells[at].strip() for at in self.keys)


def _records(lines: Lines, file: str, shape: _Shape, quotes: bool | None) -> Grid:
    record: list[str] = []
    start = size = 0

    def feed() -> Iterator[str]:
        nonlocal start, size
        for number, line in lines:
            if not record:
                start, size = number, 0
            size += len(line)
            if size > MAX_ROW:
                raise too_long(Place(file, start))
            record.append(line)
            yield line

    # A lenient reader lets a stray quotation mark swallow the rows after it, and a strict one
    # refuses padding after a closing mark. So read leniently, and check the quoting apart.
    gap = re.escape(shape.separator)
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+| *+(?!")[^{gap}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{gap}{cell})*+\n?")
    mark = None if quotes is False else '"'
    for cells in csv.reader(
        feed(), delimiter=shape.separator, quotechar=mark, skipinitialspace=True
    ):
        if mark and mark in record[0]:
            if not well_quoted.fullmatch("".join(record)):
                raise InvalidInput(
                    "malformed-table",
                    f"{Place(file, start)} has a quotation mark that does not close at its "
                    "cell's end.",
                    f'Quote the whole cell, and double each mark in it: "a ""b"" c". {_NO_QUOTES}',
                )
            if quotes is None and shape.hides_cells(record, cells):
                raise InvalidInput(
                    "malformed-table",
                    f"{Place(file, start)} has a quotation mark that closes in row "
                    f"{start + len(record) - 1}, and makes one cell of what seem to be several.",
                    f"{_NO_QUOTES} If it is one cell, pass --quotes.",
                )
        is_markup = FENCE.fullmatch(record[0]) or _MARKDOWN_RULE.fullmatch(record[0])
        record.clear()
        if not is_markup:
            yield start, cells
