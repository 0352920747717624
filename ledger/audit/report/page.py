"""A report as one printable page, with no script and nothing from elsewhere."""

import base64
import hashlib
import html
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from itertools import chain, islice
from typing import TextIO

from cowitness.common.text import counted, printable
from cowitness.ledger.audit.conclusions import entries
from cowitness.ledger.audit.expectations import Period
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.audit.report.document import Document, Row, Table, tool
from cowitness.ledger.audit.report.tables import OF_THE_PERIOD, OUTCOMES

MOST_ROWS = 100
MOST_DAYS = 45

_ATTENTION = (
    *("exceptions", "open_escalations", "open_conflicts", "actions_in_doubt"),
    "actions_superseded",
)
_NUMBERS = {
    *(*OUTCOMES, "abstained", "compared", "dissented", "entry", "equivocated", "events"),
    *("ever_halted", "first_entry", "last_entry", "late", "overruled_entry", "rate", "records"),
    *("failed", "policy_version", "relied_on", "round", "silent", "since"),
}
_OF_AN_ACTION = ("event", "action", "by", "outcome", "method", "witnesses", "approved_by")
_CHECKS = ("closed", "released", "reviewed")
_VERDICTS = {
    "CONSENSUS_REACHED": "agreed",
    "SINGLE_WITNESS": "one witness",
    "PENDING": "pending",
    "DIVERGENCE_ESCALATED": "halted: claims differed",
    "CONSENSUS_FAILED": "halted: no consensus",
}
_SCOPES = {"database": "the database itself", "server": "a server, and not its database"}
_KEYS = "ledger_keys"


class Markup(str):
    """Made by `_tag` alone. Any other string is escaped on its way into the page."""


def _tag(name: str, /, *children: object, **attributes: object) -> Markup:
    spelled = "".join(f' {k.rstrip("_")}="{html.escape(str(v))}"' for k, v in attributes.items())
    inner = (
        child if isinstance(child, Markup) else html.escape(printable(str(child)))
        for child in children
        if child is not None
    )
    return Markup(f"<{name}{spelled}>{''.join(inner)}</{name}>")


def write_html(document: Document, out: TextIO) -> None:
    style = (files(__package__) / "page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    title = _tag("title", f"{document.headline} Audit of {document.origin or document.source}")
    out.write(
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="generator" content="cowitness">\n'
        '<meta http-equiv="Content-Security-Policy" '
        f"content=\"default-src 'none'; style-src 'sha256-{digest}'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{title}\n<style>{style}</style>\n<main>\n"
    )
    body = _passed(document, document.audit) if document.audit else _not_passed(document)
    out.writelines(f"{part}\n" for part in chain([_heading(document)], body))
    out.write("</main>\n</html>\n")


def _heading(document: Document) -> Markup:
    tone = "failed" if document.audit is None else "qualified" if document.caveats else "passed"
    about = f"Audit of {document.origin or document.source}, {_when(document.made)} UTC"
    return _tag("header", _tag("h1", document.headline), _tag("p", about), class_=tone)


def _not_passed(document: Document) -> Iterator[Markup]:
    error = document.error
    yield _facts(
        {
            "Fault" if document.result == "failed" else "Cause": error.message
            if error
            else "It is still running, or was stopped before it ended.",
            "Code": error and _tag("code", error.code),
            "Next": error and (error.hint or None),
            "Read from": document.source,
            "Made by": tool(),
        }
    )
    yield _tag(
        "p",
        "An audit stops at its first fault, so there may be more. " * (document.result == "failed"),
        "This report gives no figures, because none can be vouched for.",
    )


def _passed(document: Document, audit: AuditReport) -> Iterator[Markup]:
    tables = document.tables
    yield _tag("ul", *(_attention(key, tables[key]) for key in _ATTENTION), class_="attention")
    yield from (_tag("p", note, class_="note") for note in audit.notes)
    links = (_tag("a", each.title, href=f"#{key}") for key, each in tables.items() if each.count)
    yield _tag("nav", *links)
    yield from _section("exceptions", tables["exceptions"], document.period)
    yield _tag("h2", "Scope")
    yield _facts(_scope(document, audit))
    yield from _section(_KEYS, tables[_KEYS], document.period)
    if document.trusted_cosigners:
        keys = (_tag("code", key) for key in document.trusted_cosigners)
        yield from (_tag("p", "Cosigners that the auditor trusts:"), _list(keys))
    yield from (_tag("h2", "Checks made"), _list(audit.checked))
    yield from (_tag("h2", "Checks not made"), _list([*audit.not_checked, _NEVER_CHECKED]))
    for key, table in tables.items():
        if key not in (_KEYS, "exceptions"):
            yield from _section(key, table, document.period)
    yield _tag(
        "section",
        _tag("h2", "Checkpoint"),
        _tag(
            "p",
            "The ledger's signature over all that was audited. Give it to the next audit with "
            "--since, which then fails for any history that departs from this one.",
        ),
        _tag("pre", *(Markup(f"{_tag('span', line)}\n") for line in audit.checkpoint.splitlines())),
        _tag("p", f"Made by {tool()}. This page is not signed; an audit can be repeated."),
        class_="whole",
    )


_NEVER_CHECKED = "Whether any claim is true, or an action did what its actor said."


def _attention(key: str, table: Table) -> Markup:
    link = _tag("a", _tag("b", f"{table.count:,}"), " ", table.title, href=f"#{key}")
    return _tag("li", link, class_="some" if table.count else "none")


def _scope(document: Document, audit: AuditReport) -> dict[str, object]:
    first, last = map(_when, document.span or ("", ""))
    content = f"Yes: content is withheld for {entries(audit.withheld)}" if audit.withheld else None
    return {
        "Ledger": audit.origin,
        "Read from": _SCOPES.get(audit.scope, document.source),
        "Log": f"{entries(audit.size)}, {counted(sum(audit.verdicts.values()), 'event')}",
        "Written": f"{first} to {last} UTC",
        "Period": str(document.period) if document.period else None,
        "Resumed": f"At entry {audit.resumed_at:,}, from saved state" if audit.resumed_at else None,
        "Redacted": content or ("Yes" if audit.redacted else "No"),
    }


def _section(key: str, table: Table, period: Period) -> Iterator[Markup]:
    """Only with a period does the page hold every row."""
    title = f"{table.title} in the period" if period and key in OF_THE_PERIOD else table.title
    if not table.count:
        yield _tag("h2", title, _tag("small", " None."), id=key)
        return
    yield _tag(
        "h2", title, _tag("small", f" {table.count:,}") if key in OF_THE_PERIOD else None, id=key
    )
    yield _tag("p", table.about, class_="about")
    if key == "verdicts_over_time":
        yield from _over_time(table)
        return
    most = table.count if period or key == "exceptions" else MOST_ROWS
    rows: Iterable[Row] = islice(table, most)
    columns = dict(table.columns)
    if key == "witnesses":
        columns["rate"] = "Dissent rate"
        rows = sorted(table, key=lambda row: -row["dissented"])[:most]
        for row in rows:
            row["rate"] = f"{row['dissented'] / row['compared']:.1%}" if row["compared"] else None
    elif key == "actions":
        columns = {name: columns[name] for name in (*_OF_AN_ACTION, "entry", "time")}
        rows = map(_action, rows)
    elif key == "rulings":
        columns = {n: heading for n, heading in columns.items() if n not in ("accepted", "round")}
        rows = map(_ruling, rows)
    elif key == "reopenings":
        rows = (row | {"overruled": _VERDICTS[row["overruled"]]} for row in rows)
    yield from _table(columns, rows)
    if table.count > most:
        shown = f"These are the first {most} of {table.count:,}."
        rest = " The JSON and CSV reports list all, as does a page made with --from or --until."
        yield _tag("p", shown, rest, class_="note")


def _action(row: Row) -> Row:
    """What few actions have is told under a cell, so that the table fits a sheet."""
    since = [word for word in ("superseded", "undone") if row[word]]
    since += [f"{did} by {by}" for did in _CHECKS if (by := row[f"{did}_by"])]
    method = f"ruling of {', '.join(row['ruled_by'])}" if row["ruled_by"] else row["method"]
    method += "" if row["scope"] == "shared" else f", as {row['scope']}"
    terms = [f"policy {row['policy']}"]
    terms += [f"version {row['policy_version']}"] * (row["policy_version"] > 1)
    terms += [f"grant {row['grant']}"] * bool(row["grant"])
    terms += [f"round {row['round']}"] * (row["round"] > 1)
    return row | {
        "event": _noted(row["event"], ", ".join(terms)),
        "by": _noted(row["by"], f"owner {', '.join(row['owners'])}" if row["owners"] else None),
        "action": _noted(row["action"], row["ref"]),
        "outcome": _noted(row["outcome"], ", ".join(since)),
        "method": _noted(method, f"entry {row['relied_on']:,}"),
    }


def _ruling(row: Row) -> Row:
    told = {"accepted": f"accepted {row['accepted']}", "stated": "stated a claim", "void": "void"}
    return row | {
        "event": _noted(row["event"], f"round {row['round']}" if row["round"] > 1 else None),
        "ruling": told[row["ruling"]],
        "overruled": _VERDICTS[row["overruled"]],
    }


def _noted(text: str, note: str | None) -> Markup:
    return _tag("span", text, _tag("small", " ", note) if note else None)


def _over_time(table: Table) -> Iterator[Markup]:
    """By day, or by month where there are too many days for one sheet."""
    periods: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in table:
        day = row.pop("day")
        periods[day if table.count <= MOST_DAYS else day[:7]].update(row)
    most = max(counts["events"] for counts in periods.values())
    rows: list[Row] = [
        {**counts, "day": period, "bar": _bar(counts, most)} for period, counts in periods.items()
    ]
    if len(rows) > 1:
        rows.append({"day": _tag("b", "All"), **sum(periods.values(), Counter[str]())})
    yield from _table(
        {**table.columns, "bar": ""}, [dict.fromkeys(table.columns, 0) | row for row in rows]
    )


def _bar(counts: Counter[str], most: int) -> Markup:
    parts, start = [], 0
    for outcome in OUTCOMES:
        parts.append(_tag("rect", x=start, width=counts[outcome], height=1, class_=outcome))
        start += counts[outcome]
    shape = {"viewBox": f"0 0 {most} 1", "preserveAspectRatio": "none", "aria-hidden": "true"}
    return _tag("svg", *parts, **shape)


def _table(columns: Mapping[str, object], rows: Iterable[Row]) -> Iterator[Markup]:
    """A row at a time. A narrow screen shows each as a card, with its cells' `data-heading`."""
    kinds = {key: "number" if key in _NUMBERS else key for key in columns}
    head = (
        _tag("th", _heading_of(key, columns[key]), scope="col", class_=kind)
        for key, kind in kinds.items()
    )
    yield Markup(f'<div class="wide"><table>{_tag("thead", _tag("tr", *head))}<tbody>')
    for row in rows:
        cells = (
            _tag("td", _cell(key, row.get(key)), **{"data-heading": columns[key], "class": kind})
            for key, kind in kinds.items()
        )
        yield _tag("tr", *cells)
    yield Markup("</tbody></table></div>")


def _heading_of(key: str, heading: object) -> object:
    return _tag("span", heading, class_=f"key {key}") if key in OUTCOMES else heading


def _cell(key: str, value: object) -> object:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return _when(str(value)) if value and key in ("time", "deadline") else value


def _when(timestamp: str) -> str:
    return timestamp.replace("T", " ").removesuffix("Z")


def _facts(facts: Row) -> Markup:
    given = ((term, value) for term, value in facts.items() if value is not None)
    return _tag("dl", *(part for t, v in given for part in (_tag("dt", t), _tag("dd", v))))


def _list(items: Iterable[object]) -> Markup:
    return _tag("ul", *(_tag("li", item) for item in items))
