"""Reads xlsx workbooks: finds the sheet with the table, and the values of its cells."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, time, timedelta
from itertools import dropwhile, islice, repeat
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils import column_index_from_string
from openpyxl.utils.escape import unescape

from cowitness.common.errors import CowitnessError, InvalidInput
from cowitness.common.text import printable
from cowitness.ledger.importing.archives import SAVE_AS_CSV, survey_archive
from cowitness.ledger.importing.cells import (
    HEADER_WITHIN,
    Broken,
    error_cell,
    is_header,
    listing,
    no_header,
)
from cowitness.ledger.importing.grids import Grid

_MAX_ROWS = 1_048_576  # Excel's own limit
_UNCALCULATED = Broken(
    "The formula has no saved result.", "Open the workbook in a spreadsheet program and save it."
)


class Sheet:
    """The one sheet of a workbook that has the required columns."""

    def __init__(self, path: Path, file: str, required: Sequence[str], wanted: str | None) -> None:
        self._path, self._file, self._required = path, file, required
        with self._damage_explained(), ExitStack() as stack:
            self._survey = survey_archive(path, file)
            sheets = self._load(stack, data_only=True).worksheets
            self._title: str = self._choose(sheets, wanted)
        self.name = file if len(sheets) == 1 else f"{file}, sheet {printable(self._title)}"

    def grid(self) -> Grid:
        with self._damage_explained():
            yield from dropwhile(lambda row: not is_header(row[1], self._required), self._rows())

    def _choose(self, sheets: list[Any], wanted: str | None) -> Any:
        if wanted is None:
            offered = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        else:
            offered = [s for s in sheets if s.title.strip().lower() == wanted.strip().lower()]
            if not offered:
                raise InvalidInput(
                    "unknown-sheet",
                    f"{self._file} has no sheet named {wanted!r}.",
                    f"Its sheets are: {listing(sheet.title for sheet in sheets)}.",
                )
        tops = {
            s.title: list(islice(s.iter_rows(values_only=True), HEADER_WITHIN)) for s in offered
        }
        tables = [t for t, top in tops.items() if any(is_header(r, self._required) for r in top)]
        if not tables:
            if wanted is None and (hidden := [s.title for s in sheets if s not in offered]):
                raise InvalidInput(
                    "missing-column",
                    f"{self._file} has no visible sheet with the columns "
                    f"{listing(self._required)}. These are hidden: {listing(hidden)}.",
                    "Choose a sheet with --sheet.",
                )
            raise no_header(self._file, self._required, (r for top in tops.values() for r in top))
        if len(tables) > 1:
            raise InvalidInput(
                "ambiguous-sheet",
                f"{self._file} has a table on several sheets: {listing(tables)}.",
                "Choose one with --sheet.",
            )
        return tables[0]

    def _rows(self) -> Grid:
        with ExitStack() as stack:
            sheet = self._load(stack, data_only=True)[self._title]
            part = sheet._worksheet_path  # noqa: SLF001 (openpyxl has no public name for it)
            # openpyxl shows either a formula or its result, so telling them apart takes both.
            sources: Iterator[Sequence[Any]] = repeat(())
            if part in self._survey.with_formulas:
                sources = self._load(stack, data_only=False)[self._title].iter_rows()
            merges = _Merges(self._survey.merges.get(part, []))
            for number, (cells, source) in enumerate(
                zip(sheet.iter_rows(), sources, strict=False), 1
            ):
                if number > _MAX_ROWS:
                    message = f"{self.name} has more than {_MAX_ROWS:,} rows."
                    raise InvalidInput("too-large", message, SAVE_AS_CSV)
                values = [_value(cell) for cell in cells]
                for index, written in enumerate(source):
                    if written.data_type == "f" and self._lacks_result(cells[index]):
                        values[index] = _UNCALCULATED
                yield number, merges.fill_down(number, values)

    def _lacks_result(self, cell: Any) -> bool:
        if cell.value is None:
            return bool(cell.data_type != "str")  # a formula may well give empty text
        # Some libraries save 0 for every formula, and ask Excel to work them out on opening.
        return self._survey.never_calculated and cell.value == 0 and cell.data_type == "n"

    def _load(self, stack: ExitStack, *, data_only: bool) -> Any:
        file = stack.enter_context(self._path.open("rb"))  # openpyxl judges a path by its suffix
        with warnings.catch_warnings(action="ignore"):  # about styles and the like
            workbook = openpyxl.load_workbook(file, True, data_only=data_only, keep_links=False)
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers understate them, which would drop rows
        return workbook

    @contextmanager
    def _damage_explained(self) -> Iterator[None]:
        try:
            yield
        except CowitnessError:
            raise
        except Exception as error:  # openpyxl raises whatever a damaged part happens to cause
            raise InvalidInput(
                "malformed-table",
                f"{self._file} is a damaged workbook ({printable(str(error)[:100])}).",
                "Open it in a spreadsheet program and save it again.",
            ) from error


class _Merges:
    """A cell merged downwards is stored once, but belongs to each row that it spans."""

    def __init__(self, ranges: list[tuple[str, int, int]]) -> None:
        self._starting: dict[int, list[tuple[int, int]]] = {}
        self._open: dict[int, tuple[int, object]] = {}
        for column, top, bottom in ranges:
            index = column_index_from_string(column) - 1
            self._starting.setdefault(top, []).append((index, bottom))

    def fill_down(self, number: int, values: list[object]) -> list[object]:
        self._open = {index: span for index, span in self._open.items() if span[0] >= number}
        for index, (_, value) in self._open.items():
            values.extend([None] * (index + 1 - len(values)))
            values[index] = value
        for index, bottom in self._starting.get(number, ()):
            if index < len(values):
                self._open[index] = (bottom, values[index])
        return values


def _value(cell: Any) -> object:
    value = cell.value
    if value is None:
        return None
    if cell.data_type == "e":
        return error_cell(value)
    if isinstance(value, str):
        if "_x" in value:  # such as _x000D_, in UTF-16 code units
            value = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value.replace("\r\n", "\n").replace("\r", "\n")
    if isinstance(value, timedelta):
        return str(value) if value.days else (datetime.min + value).time()  # noqa: DTZ901
    if isinstance(value, datetime) and value.time() == time():
        return value.date() if is_datetime(cell.number_format.lower()) == "date" else value
    return value
