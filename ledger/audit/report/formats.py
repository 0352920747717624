"""Writes a report as JSON and as CSV. Both hold every row."""

import csv
import json
import re
from collections.abc import Iterator
from typing import TextIO

from cowitness.common.text import printable
from cowitness.ledger.audit.report.document import ReportDocument

# A letter starts no formula, and no number but those that are spelled as dates or booleans.
_PLAIN = re.compile(
    r"(?!(?:true|false)\s*$|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)"
    r"[^\W\d_]",
    re.IGNORECASE,
)
# Where the list separator is a semicolon, a spreadsheet starts a new cell at each one.
_AFTER_SEMICOLON = re.compile(r";(?=[\s\"]*[=+@-])")
_MOMENTS = ("day", "time", "deadline")
_OWN_TIMES = ("made", "_time", "period_from", "period_until")


def write_json(document: ReportDocument, out: TextIO) -> None:
    out.write("{\n")
    for key, value in document.facts().items():
        out.write(f"  {json.dumps(key)}: {json.dumps(value)},\n")
    out.write('  "tables": {')
    for place, (key, table) in enumerate(document.tables.items()):
        out.write(f"{',' if place else ''}\n    {json.dumps(key)}: [")
        for number, row in enumerate(table):
            out.write(f"{',' if number else ''}\n      {json.dumps(row)}")
        out.write("]")
    out.write("}\n}\n")


def write_csv(document: ReportDocument, out: TextIO) -> None:
    """Writes one header for all tables. A row fills the columns of its `section`."""
    columns = dict.fromkeys(key for rows in document.tables.values() for key in rows.table.columns)
    out.write("\ufeff")  # without it, Excel does not read UTF-8
    writer = csv.DictWriter(out, ["section", "name", "value", *columns])
    writer.writeheader()
    for name, value in _flattened("", document.facts()):
        # The audit's own sentences may begin with a count, and need no guard for that.
        prose = name in ("checked", "not_checked", "notes") and str(value)[:1].isdigit()
        cell = _cell(value, own=prose or name.endswith(_OWN_TIMES))
        writer.writerow({"section": "audit", "name": name, "value": cell})
    for section, table in document.tables.items():
        for row in table:
            cells = {key: _cell(value, own=key in _MOMENTS) for key, value in row.items()}
            writer.writerow({"section": section, **cells})


def _flattened(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}".lstrip("."), inner)
    elif isinstance(value, list):
        yield from ((name, each) for each in value)
    elif value is not None:
        yield name, value


def _cell(value: object, *, own: bool) -> object:
    """An apostrophe makes a spreadsheet take what follows as text."""
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if not isinstance(value, str) or not value:
        return value
    text = _AFTER_SEMICOLON.sub(";'", printable(value))
    return text if own or _PLAIN.match(text) else f"'{text}"
