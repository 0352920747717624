"""Gives the cells of a grid, delimited or spreadsheet, the names in its header."""

from collections.abc import Container, Iterator, Sequence

from cowitness.common.errors import InvalidInput
from cowitness.ledger.importing.cells import (
    MAX_COLUMNS,
    Place,
    Row,
    column_key,
    column_name,
    content,
    is_header,
    unpad,
)

Grid = Iterator[tuple[int, Sequence[object]]]
"""Numbered rows, starting with the header."""


def name_cells(grid: Grid, file: str, required: Sequence[str]) -> Iterator[Row]:
    number, header = next(grid)
    names = _names(header, Place(file, number))
    written = {name: unpad(str(cell)) for name, cell in zip(names, header, strict=False) if name}
    for number, values in grid:
        place = Place(file, number)
        cells: dict[str, object] = {}
        if _repeats_header(values, written, required):
            if _names(values, place) != names:
                raise InvalidInput(
                    "malformed-table",
                    f"{place} starts another table, with other columns.",
                    "Put each table in a file of its own.",
                )
            continue
        for index, value in enumerate(map(content, values)):
            if value is None:
                continue
            if index < len(names) and names[index]:
                cells[names[index]] = value
            elif index > 0 or not str(value).isdigit():  # pandas and R number rows in column 1
                raise InvalidInput(
                    "malformed-table",
                    f"{place} has a value in column {index + 1}, which has no name in the header.",
                    "Name the column, or put quotation marks around a value that holds the "
                    "separator.",
                )
        if cells:
            yield Row(place, cells, written)


def _repeats_header(
    values: Sequence[object], names: Container[str], required: Sequence[str]
) -> bool:
    first = next((value for value in values if value), None)
    return isinstance(first, str) and column_name(first) in names and is_header(values, required)


def _names(header: Sequence[object], place: Place) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InvalidInput("too-large", f"{place} has more than {MAX_COLUMNS:,} columns.")
    names = [column_name(cell) for cell in header]
    while not names[-1]:
        names.pop()
    check_distinct([name for name in names if name], place)
    return names


def check_distinct(names: Sequence[str], place: Place) -> None:
    seen = set()
    for name in names:
        if (key := column_key(name)) in seen:
            raise InvalidInput(
                "duplicate-column",
                f"{place} has two columns named {column_name(name)[:60]!r}.",
                "Rename or remove one. Case and padding do not tell columns apart.",
            )
        seen.add(key)
