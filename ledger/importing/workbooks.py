"""Reads xlsx workbooks: checks the zip archive, finds the sheet with the table, reads its cells."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import dropwhile, islice, repeat
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils import column_index_from_string
from openpyxl.utils.escape import unescape

from cowitness.common.errors import CowitnessError, InvalidInput
from cowitness.common.text import listing, printable
from cowitness.ledger.importing.cells import (
    HEADER_WITHIN,
    MAX_ROW,
    BrokenCell,
    Grid,
    error_cell,
    is_header,
    no_header,
)

MAX_UNPACKED = 2 * 2**30
MAX_HELD = 128 * 2**20
"""Bytes in a part that is held in memory, which is any but a sheet."""
MAX_RATIO = 200
"""Sheets shrink some twentyfold when packed, and bombs a thousandfold."""

_CHUNK = 2**20
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".emf", ".wmf", ".bin", ".data")
_FORMULA = re.compile(rb"<(?:\w{1,20}:)?f[ />]")
_MERGE = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
_RECALCULATE = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_STRICT = re.compile(rb"""xmlns(?::\w{1,20})?=["']http://purl\.oclc\.org/ooxml/spreadsheetml/""")
_OTHER_ZIPS = {
    "xl/workbook.bin": "a binary Excel workbook (xlsb)",
    "content.xml": "an OpenDocument file (ods)",
    "Index/Document.iwa": "an Apple Numbers file",
}
_SAVE_AS_CSV = "Save the sheet as CSV and import that."

_MAX_ROWS = 1_048_576  # Excel's own limit
_UNCALCULATED = BrokenCell(
    "The formula has no saved result.", "Open the workbook in a spreadsheet program and save it."
)


@dataclass(slots=True)
class ArchiveScan:
    """What a workbook holds that openpyxl does not report when it streams a sheet."""

    with_formulas: set[str] = field(default_factory=set)
    """The parts that hold a formula."""
    merges: dict[str, list[tuple[str, int, int]]] = field(default_factory=dict)
    """By part: the column, first row and last row of each merged range."""
    never_calculated: bool = False


def scan_archive(path: Path, name: str) -> ArchiveScan:
    scan = ArchiveScan()
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        if "xl/workbook.xml" not in archive.namelist():
            known = (what for part, what in _OTHER_ZIPS.items() if part in archive.namelist())
            raise InvalidInput(
                "unknown-format",
                f"{name} is {next(known, 'a zip archive')} but not an xlsx workbook.",
                "Save the table in it as xlsx or CSV.",
            )
        # zipfile stops at a part's declared size, so these figures can be trusted.
        unpacked = sum(part.file_size for part in parts)
        if unpacked > min(MAX_UNPACKED, max(8 * _CHUNK, MAX_RATIO * path.stat().st_size)) or any(
            part.file_size > MAX_HELD and "worksheets/" not in part.filename for part in parts
        ):
            message = f"{name} unpacks to {unpacked // _CHUNK:,} MiB, too much for a workbook."
            raise InvalidInput("too-large", message, _SAVE_AS_CSV)
        for part in parts:
            if not part.filename.lower().endswith(_MEDIA):
                _scan_part(archive, part, name, scan)
    return scan


def _scan_part(
    archive: zipfile.ZipFile, part: zipfile.ZipInfo, name: str, scan: ArchiveScan
) -> None:
    unfinished = b""  # the last tag and its text, which the next chunk may continue
    with archive.open(part) as file:
        while True:
            chunk = file.read(_CHUNK)
            xml = unfinished + chunk
            cut = max(xml.rfind(b"<"), 0) if chunk else len(xml)
            xml, unfinished = xml[:cut], xml[cut:]
            if len(unfinished) > MAX_ROW:
                message = f"{name} has a cell longer than {MAX_ROW:,} bytes."
                raise InvalidInput("too-large", message, "Shorten the cell.")
            if b"<!ENTITY" in xml.replace(b"\0", b""):
                message = f"{name} declares XML entities, which no spreadsheet program writes."
                raise InvalidInput("malformed-table", message, _SAVE_AS_CSV)
            if part.filename == "xl/workbook.xml" and _STRICT.search(xml):
                raise InvalidInput(
                    "unknown-format",
                    f"{name} is a Strict Open XML workbook.",
                    'Save it as an ordinary "Excel Workbook (.xlsx)", or as CSV.',
                )
            if _FORMULA.search(xml):
                scan.with_formulas.add(part.filename)
            if _RECALCULATE.search(xml):
                scan.never_calculated = True
            scan.merges.setdefault(part.filename, []).extend(
                (column.decode(), int(top), int(bottom))
                for column, top, bottom in _MERGE.findall(xml)
            )
            if not chunk:
                return


class Sheet:
    """The one sheet of a workbook that has the required columns."""

    def __init__(self, path: Path, file: str, required: Sequence[str], wanted: str | None) -> None:
        self._path, self._file, self._required = path, file, required
        with self._damage_explained(), ExitStack() as stack:
            self._scan = scan_archive(path, file)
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
            if part in self._scan.with_formulas:
                sources = self._load(stack, data_only=False)[self._title].iter_rows()
            merges = _Merges(self._scan.merges.get(part, []))
            for number, (cells, source) in enumerate(
                zip(sheet.iter_rows(), sources, strict=False), 1
            ):
                if number > _MAX_ROWS:
                    message = f"{self.name} has more than {_MAX_ROWS:,} rows."
                    raise InvalidInput("too-large", message, _SAVE_AS_CSV)
                values = [_value(cell) for cell in cells]
                for index, written in enumerate(source):
                    if written.data_type == "f" and self._lacks_result(cells[index]):
                        values[index] = _UNCALCULATED
                yield number, merges.fill_down(number, values)

    def _lacks_result(self, cell: Any) -> bool:
        if cell.value is None:
            return bool(cell.data_type != "str")  # a formula may well give empty text
        # Some libraries save 0 for every formula, and ask Excel to work them out on opening.
        return self._scan.never_calculated and cell.value == 0 and cell.data_type == "n"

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
