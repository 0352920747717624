"""Writes a report as one printable page, with no script and nothing from elsewhere."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib.resources import files
from itertools import islice
from typing import TextIO

from cowitness.common.text import counted, printable
from cowitness.ledger.audit.conclusions import entries
from cowitness.ledger.audit.report.document import ReportDocument, Row, TableRows
from cowitness.ledger.audit.report.tables import OUTCOMES
from cowitness.ledger.wording import verdict_name

MOST_ROWS = 100
MOST_DAYS = 45

_DECIDERS = {
    "human": "a person's ruling",
    "oracle": "an oracle's claim",
    "verifier": "a verifier's finding",
}
_PAGE_COLUMNS = {
    "witnesses": [("rate", "Dissent rate", "number")],
    "verdicts_over_time": [("bar", "", "bar")],
}


def write_html(document: ReportDocument, out: TextIO) -> None:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup is the template's own. Any other text must not be able to hide or reorder itself.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"cell": _cell, "counted": counted, "entries": entries, "when": _when}
    template, style = (
        (files(__package__) / name).read_text("utf-8") for name in ("page.html.jinja", "page.css")
    )
    environment.from_string(template).stream(
        report=document,
        audit=document.audit,
        style=style,
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        shown_columns=_shown_columns,
        shown_rows=_shown_rows,
        MOST_ROWS=MOST_ROWS,
        OUTCOMES=OUTCOMES,
    ).dump(out)  # type: ignore[arg-type]


def _shown_columns(key: str, rows: TableRows) -> list[tuple[str, str, str]]:
    """Returns each column's key, heading and CSS class."""
    return [
        (name, heading, "number" if name in rows.numeric else name)
        for name, (heading, _) in rows.table.columns.items()
        if heading
    ] + _PAGE_COLUMNS.get(key, [])


def _shown_rows(key: str, rows: TableRows, most: int | None) -> Iterable[Row]:
    """Returns a table's first rows, as the page words them. A row's `notes` go under its cells."""
    if key == "verdicts_over_time":
        return _over_time(rows)
    if key == "witnesses":
        return map(_witness, sorted(rows, key=lambda row: -row["dissented"])[:most])
    worded = {"actions": _action, "rulings": _ruling, "reopenings": _with_verdict_named}
    return map(worded.get(key, dict), islice(rows, most))


def _with_verdict_named(row: Row) -> Row:
    """Only what the witnesses' own vote decided is called agreed."""
    method = row["overruled_method"]
    return row | {"overruled": _DECIDERS.get(method) or verdict_name(row["overruled"])}


def _witness(row: Row) -> Row:
    return row | {"rate": f"{row['dissented'] / row['compared']:.1%}" if row["compared"] else None}


def _action(row: Row) -> Row:
    """What few actions have is told in notes, so that the table fits a sheet."""
    terms = [f"policy {row['policy']}"]
    if row["policy_version"] > 1:
        terms.append(f"version {row['policy_version']}")
    if row["grant"]:
        terms.append(f"grant {row['grant']}")
    if row["round"] > 1:
        terms.append(f"round {row['round']}")
    since = [word for word in ("superseded", "undone") if row[word]]
    since += [f"{d} by {by}" for d in ("closed", "released", "reviewed") if (by := row[f"{d}_by"])]
    method = f"ruling of {', '.join(row['ruled_by'])}" if row["ruled_by"] else row["method"]
    notes = {
        "event": ", ".join(terms),
        "by": row["owners"] and f"owner {', '.join(row['owners'])}",
        "action": row["ref"],
        "outcome": ", ".join(since),
        "method": f"entry {row['relied_on']:,}",
    }
    scope = "" if row["scope"] == "shared" else f", as {row['scope']}"
    return row | {"method": method + scope, "notes": notes}


def _ruling(row: Row) -> Row:
    told = {"accepted": f"accepted {row['accepted']}", "stated": "stated a claim", "void": "void"}
    notes = {"event": f"round {row['round']}"} if row["round"] > 1 else {}
    return _with_verdict_named(row) | {"ruling": told[row["ruling"]], "notes": notes}


def _over_time(days: TableRows) -> list[Row]:
    """Sums by month where there are too many days for one sheet, and adds a row with the total."""
    periods: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in days:
        period = row["day"] if len(days) <= MOST_DAYS else row["day"][:7]
        periods[period].update({key: row[key] for key in days.numeric})
    most = max(counts["events"] for counts in periods.values())
    rows: list[Row] = [{**each, "day": period, "scale": most} for period, each in periods.items()]
    total = {key: sum(row[key] for row in rows) for key in days.numeric}
    return [*rows, {"day": "All", **total}] if len(rows) > 1 else rows


def _cell(value: object, column: str = "") -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, int):
        return f"{value:,}"
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return _when(text) if column in ("time", "deadline") else text


def _when(timestamp: str) -> str:
    return timestamp.replace("T", " ").removesuffix("Z")
