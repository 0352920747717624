"""What all table formats share: rows, limits, column names, and how a header names the cells."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, listing, nfc, printable, quoted
from cowitness.signing.canonical import is_exact, normal, unique_keys

MAX_ROW = 4 * 2**20
"""Characters in a row: room for the largest claim, however it is quoted."""
MAX_COLUMNS = 16_384
HEADER_WITHIN = 100
"""The header must be among this many rows from the top."""

FENCE = re.compile(r"\s*+(?:```++|~~~++) ?\w*+\s*+")
"""The line above or below a table that was copied from a chat or a README."""

WIDE_HINT = "It seems to have a column for each agent. Read that with --wide FIELD."

_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060\xad\0"
_ODD_SPACES = "\xa0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_PLAIN = str.maketrans(_ODD_SPACES, " " * len(_ODD_SPACES), _INVISIBLE)
# A spreadsheet exports its errors as text, in the language of its menus.
_ERROR = re.compile(
    r"#(?:N/[ADB]|NV|N/A N/A|Н/Д|SAKNAS!|I/T|BRAK|GETTING_DATA|#{4,})|Err: ?[57]\d\d"  # noqa: RUF001
    r"|#[¡¿]?(?:\w{3,7}/0|VALUE|REF|NAME|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN"
    r"|PYTHON|ERROR|WERT|BEZUG|ZAHL|ÜBERLAUF|VALEUR|NOM|NOMBRE|NUL|VALOR|NULO|NOME|NÚM|VALORE|RIF"
    r"|NULLO|WAARDE|VERW|NAAM|GETAL|LEEG|ARG|ADR|NAZWA|LICZBA|VÄRDEFEL|ЗНАЧ|ССЫЛКА|ИМЯ|ЧИСЛО)[!?]"
)


def _fraction(literal: str) -> float | Decimal:
    return float(literal) if is_exact(number := Decimal(literal)) else number


JSON = json.JSONDecoder(object_pairs_hook=unique_keys, parse_float=_fraction)
"""It rounds nothing. A number that a claim cannot carry is refused only if it is to be signed."""

Grid = Iterator[tuple[int, Sequence[object]]]
"""Numbered rows, starting with the header."""


class Place(NamedTuple):
    """Where a row is, for messages."""

    file: str
    row: int
    """As a spreadsheet numbers it, the line on which it starts, or its place in a JSON list."""

    def __str__(self) -> str:
        return f"{self.file}, row {self.row}"


class Row(NamedTuple):
    """One row of a table, in any format."""

    place: Place
    cells: dict[str, object]
    """By `column_name`. Text has lost its padding, and blank cells are left out."""
    header: Mapping[str, str]
    """Every column's name as it was written, by `column_name`."""

    def text(self, column: str) -> str | None:
        """A cell as plain text, or None if it is blank. Raises unless it is one value."""
        cell = self.cells.get(column)
        if isinstance(cell, dict | list):
            inner = f"{column}.{next(iter(cell), 'id') if isinstance(cell, dict) else 0}"
            hint = f"Name a value inside it, as in {quoted(inner)}."
            cell = BrokenCell("It is a JSON object or array.", hint)
        if isinstance(cell, BrokenCell):
            message = f"{at(self.place, column)}: {cell.reason}"
            raise InvalidInput("unreadable-value", message, cell.hint)
        return None if cell is None else plain(normal(as_text(cell)))


@dataclass(frozen=True, slots=True)
class BrokenCell:
    """A spreadsheet cell that is neither blank nor a value."""

    reason: str
    hint: str


def unpad(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def plain(text: str) -> str:
    """In NFC, with ordinary spaces, and without the characters that no one sees in a cell."""
    return text if text.isascii() else nfc(text.translate(_PLAIN).strip())


def content(cell: object) -> object:
    """The cell's value, which is None if it is blank."""
    if not isinstance(cell, str):
        return cell
    text = unpad(cell)
    return error_cell(text) if _ERROR.fullmatch(text) else text or None


def error_cell(shown: object) -> BrokenCell:
    error = printable(str(shown)[:20])
    return BrokenCell(f"The cell shows the spreadsheet error {error}.", "Correct it.")


def as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(cell).removesuffix(".0")


def column_name(header: object) -> str:
    """A header cell as a name, without case and padding, which must not change a field's name."""
    text = "" if header is None or isinstance(header, BrokenCell) else str(header)
    return nfc(" ".join(plain(unpad(text)).split()).lower())


def column_key(header: object) -> str:
    """Equal for any two ways of writing one column's name."""
    return fold(column_name(header))


def column_names(given: str | Sequence[str]) -> list[str]:
    """The one column or the several that an option names."""
    return [column_name(each) for each in ([given] if isinstance(given, str) else given)]


def parents_of(name: str) -> list[str]:
    """The columns that a dotted name may reach into: a and a.b for a.b.c."""
    return [name[:place] for place, character in enumerate(name) if character == "."]


def is_header(cells: Sequence[object], required: Sequence[str]) -> bool:
    names = {column_key(cell) for cell in cells if cell} - {""}
    keys = map(column_key, required)
    return len(names) > 1 and all(names.intersection([key, *parents_of(key)]) for key in keys)


def at(place: Place, column: str) -> str:
    return f"{place}, column {printable(column[:60])}"


def no_header(file: str, required: Sequence[str], top: Iterable[Sequence[object]]) -> InvalidInput:
    """The error for a table without a header. It cites the likeliest of the `top` rows."""
    rows = [[name for cell in row if (name := column_name(cell))] for row in top]
    wanted = set(map(column_name, required))
    likeliest = max(
        rows, key=lambda row: (len(row) > 1 and not wanted.isdisjoint(row), len(row)), default=[]
    )
    if not likeliest:
        return empty_file(file)
    hint = "Name the columns to use with --event-column and --agent-column."
    if len(required) > 1 and column_name(required[1]) not in likeliest and looks_wide(rows):
        hint = f"{WIDE_HINT} --event-column and --agent-column name other columns."
    return InvalidInput(
        "missing-column",
        f"{file} has no header row with {' and '.join(map(repr, required))} in its first "
        f"{HEADER_WITHIN} rows. The likeliest header has: {listing(likeliest)}.",
        hint,
    )


def looks_wide(rows: Iterable[Sequence[object]]) -> bool:
    """Whether each agent seems to have a column: they agree, so many rows hold a value twice."""
    repeats = [len(set(map(str, row[1:]))) < len(row) - 1 for row in rows if len(row) > 2]
    return 4 * sum(repeats) >= len(repeats) > 0


def empty_file(file: str) -> InvalidInput:
    return InvalidInput("empty-file", f"{file} holds no rows.", "Check the export that made it.")


def too_long(place: Place) -> InvalidInput:
    return InvalidInput(
        "too-large",
        f"{place} is longer than {MAX_ROW:,} characters.",
        "Look for a quotation mark that is never closed, or shorten the row.",
    )


def name_cells(grid: Grid, file: str, required: Sequence[str]) -> Iterator[Row]:
    number, header = next(grid)
    names = _names(header, Place(file, number))
    written = {name: unpad(str(cell)) for name, cell in zip(names, header, strict=False) if name}
    for number, values in grid:
        place = Place(file, number)
        cells: dict[str, object] = {}
        first = next(filter(None, values), None)
        if isinstance(first, str) and column_name(first) in written and is_header(values, required):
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


def json_row(place: Place, record: Mapping[str, object], beside: tuple[str, ...] = ()) -> Row:
    """A JSON object as a row. Its header begins with the columns that it stands `beside`."""
    try:
        header = _json_header((*beside, *record))
    except InvalidInput as error:
        raise InvalidInput(error.code, f"{place}: {error.message}", error.hint) from None
    named = zip(list(header)[len(beside) :], map(content, record.values()), strict=True)
    return Row(place, {name: cell for name, cell in named if cell is not None}, header)


@lru_cache(maxsize=64)  # rows repeat their keys
def _json_header(keys: tuple[str, ...]) -> Mapping[str, str]:
    names = [column_name(normal(key)) for key in keys]
    check_distinct(names, "It")
    if "" in names:
        raise InvalidInput("malformed-table", "It has a blank key.", "Name it.")
    return dict(zip(names, map(unpad, keys), strict=True))


def _names(header: Sequence[object], place: Place) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InvalidInput("too-large", f"{place} has more than {MAX_COLUMNS:,} columns.")
    names = [column_name(cell) for cell in header]
    while not names[-1]:
        names.pop()
    check_distinct([name for name in names if name], place)
    return names


def check_distinct(names: Iterable[str], place: Place | str) -> None:
    seen = set()
    for name in names:
        if (key := column_key(name)) in seen:
            raise InvalidInput(
                "duplicate-column",
                f"{place} has two columns named {column_name(name)[:60]!r}.",
                "Rename or remove one. Case and padding do not tell columns apart.",
            )
        seen.add(key)
