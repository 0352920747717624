"""The content of an audit's report, apart from the format in which it is written."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from operator import add
from typing import IO, Any

from cowitness.common.errors import CowitnessError, VerificationFailed
from cowitness.ledger.audit.expectations import Period
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.audit.report.tables import ReportTable, timestamp
from cowitness.ledger.results.views import moment

Row = dict[str, Any]


def tool() -> str:
    return f"cowitness {version('cowitness')}"


class TableRows:
    """The rows of one table, all added before any is read.

    They are kept in a file, so that a table of any length takes no memory. Only totals do.
    """

    def __init__(self, table: ReportTable[Any], file: IO[str]) -> None:
        self.table, self._file, self._written = table, file, 0
        self._totals: dict[tuple[str, ...], Row] = {}
        self.numeric: set[str] = set()
        """The columns that hold numbers."""

    def add(self, items: Iterable[Any], period: Period | None = None) -> None:
        """Adds a row for each item. A table that goes by period takes only those in `period`."""
        table = self.table
        for item in items:
            if period and table.by_period and moment(item.entry.time) not in period:
                continue
            row: Row = {key: value(item) for key, (_, value) in table.columns.items()}
            if table.totals_by:
                self._add_to_totals(row)
                continue
            self.numeric.update(key for key, value in row.items() if type(value) is int)
            self._file.write(json.dumps(row) + "\n")
            self._written += 1

    def _add_to_totals(self, row: Row) -> None:
        group = {key: row.pop(key) for key in self.table.totals_by}
        total = self._totals.setdefault(tuple(group.values()), group)
        self.numeric.update(row)
        for key, value in row.items():
            combine = self.table.combine.get(key, add)
            total[key] = combine(total[key], value) if key in total else int(value)

    def __len__(self) -> int:
        return self._written + len(self._totals)

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        yield from map(json.loads, self._file)
        groups = sorted(self._totals) if self.table.sorts_totals else self._totals
        yield from (self._totals[group] for group in groups)


@dataclass(frozen=True, kw_only=True)
class ReportDocument:
    """Only a report that passed has an `audit` and `tables`: no other vouches for any figure."""

    source: str
    origin: str | None = None
    error: CowitnessError | None = None
    audit: AuditReport | None = None
    span: Sequence[str] = ()
    """The times of the log's first entry and its last."""
    period: Period = field(default_factory=Period)
    trusted_cosigners: Sequence[str] = ()
    tables: Mapping[str, TableRows] = field(default_factory=dict)
    made: str = field(default_factory=lambda: timestamp(datetime.now(UTC)))
    tool: str = field(default_factory=tool)

    @property
    def result(self) -> str:
        if self.audit:
            return "passed"
        return "failed" if isinstance(self.error, VerificationFailed) else "unfinished"

    @property
    def headline(self) -> str:
        if self.audit:
            return self.audit.headline
        if self.result == "failed":
            return "The audit FAILED. Do not rely on what was audited."
        return "The audit did NOT FINISH. Nothing is vouched for."

    def facts(self) -> Row:
        """Returns all but the tables, the result first."""
        passed = self.audit and {
            **{key: value for key, value in self.audit.to_json().items() if key != "exceptions"},
            "period_from": self.period.start and timestamp(self.period.start),
            "period_until": self.period.stop and timestamp(self.period.stop),
            "first_entry_time": self.span[0],
            "last_entry_time": self.span[1],
            "trusted_cosigners": list(self.trusted_cosigners),
        }
        return {
            "result": self.result,
            "headline": self.headline,
            "error": self.error and self.error.to_json(),
            "format": 1,
            "made": self.made,
            "tool": self.tool,
            "source": self.source,
            "origin": self.origin,
            **(passed or {}),
        }
