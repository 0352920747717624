"""Scans a workbook's zip archive for size, formulas and merged cells, before it is parsed."""

import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from cowitness.common.errors import InvalidInput
from cowitness.ledger.importing.cells import MAX_ROW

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
SAVE_AS_CSV = "Save the sheet as CSV and import that."


@dataclass(slots=True)
class Survey:
    with_formulas: set[str] = field(default_factory=set)
    """The parts that hold a formula."""
    merges: dict[str, list[tuple[str, int, int]]] = field(default_factory=dict)
    """By part: the column, first row and last row of each merged range."""
    never_calculated: bool = False


def survey_archive(path: Path, name: str) -> Survey:
    survey = Survey()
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
            raise InvalidInput("too-large", message, SAVE_AS_CSV)
        for part in parts:
            if not part.filename.lower().endswith(_MEDIA):
                _scan(archive, part, name, survey)
    return survey


def _scan(archive: zipfile.ZipFile, part: zipfile.ZipInfo, name: str, survey: Survey) -> None:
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
                raise InvalidInput("malformed-table", message, SAVE_AS_CSV)
            if part.filename == "xl/workbook.xml" and _STRICT.search(xml):
                raise InvalidInput(
                    "unknown-format",
                    f"{name} is a Strict Open XML workbook.",
                    'Save it as an ordinary "Excel Workbook (.xlsx)", or as CSV.',
                )
            if _FORMULA.search(xml):
                survey.with_formulas.add(part.filename)
            if _RECALCULATE.search(xml):
                survey.never_calculated = True
            survey.merges.setdefault(part.filename, []).extend(
                (column.decode(), int(top), int(bottom))
                for column, top, bottom in _MERGE.findall(xml)
            )
            if not chunk:
                return
