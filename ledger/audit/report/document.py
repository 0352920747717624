"""The content of an audit's report, apart from the format in which it is written."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import IO, Any, Literal

from cowitness.common.errors import CowitnessError
from cowitness.ledger.audit.conclusions import to_review
from cowitness.ledger.audit.expectations import Period
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.results.views import moment

Row = dict[str, Any]
Result = Literal["passed", "failed", "unfinished"]


def timestamp(time: int | datetime) -> str:
    return f"{time if isinstance(time, datetime) else moment(time):%Y-%m-%dT%H:%M:%SZ}"


def tool() -> str:
    try:
        return f"cowitness {version('cowitness')}"
    except PackageNotFoundError:
        return "cowitness"


class Table:
    """Its rows are kept in a file, so a table of any length takes no memory.

    `columns` maps each key of a row to its heading. All rows are added before any is read.
    """

    def __init__(self, title: str, about: str, columns: Mapping[str, str], file: IO[str]) -> None:
        self.title, self.about, self.columns = title, about, columns
        self.count, self._file = 0, file

    def add(self, **row: object) -> None:
        self._file.write(json.dumps({key: row[key] for key in self.columns}) + "\n")
        self.count += 1

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        return map(json.loads, self._file)


@dataclass(frozen=True, kw_only=True)
class Document:
    """Only one that passed has an `audit` and `tables`: a failed audit vouches for no figure."""

    result: Result
    source: str
    origin: str | None = None
    error: CowitnessError | None = None
    audit: AuditReport | None = None
    span: tuple[str, str] | None = None
    """The times of the log's first entry and its last."""
    period: Period = field(default_factory=Period)
    trusted_cosigners: Sequence[str] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    made: str = field(default_factory=lambda: timestamp(datetime.now(UTC)))

    @property
    def headline(self) -> str:
        if self.result == "failed":
            return "The audit FAILED. Do not rely on what was audited."
        if self.audit is None:
            return "The audit did NOT FINISH. Nothing is vouched for."
        but = f", but {' and '.join(self.caveats)}" if self.caveats else ""
        return f"No fault found{but}."

    @property
    def caveats(self) -> list[str]:
        """What no reader of a pass may overlook."""
        audit, found = self.audit, []
        if audit and audit.exception_count:
            found.append(to_review(audit.exception_count))
        if audit and audit.successors:
            found.append("the ledger admits that it lost entries")
        if audit and audit.trusted_key is None:
            found.append("whose ledger this is was not checked")
        return found

    def facts(self) -> Row:
        """All but the tables, the result first."""
        first, last = self.span or (None, None)
        passed = self.audit and {
            **{key: value for key, value in self.audit.to_json().items() if key != "exceptions"},
            "period_from": self.period.start and timestamp(self.period.start),
            "period_until": self.period.stop and timestamp(self.period.stop),
            "first_entry_time": first,
            "last_entry_time": last,
            "trusted_cosigners": list(self.trusted_cosigners),
        }
        return {
            "result": self.result,
            "headline": self.headline,
            "error": self.error and self.error.to_json(),
            "format": 1,
            "made": self.made,
            "tool": tool(),
            "source": self.source,
            "origin": self.origin,
            **(passed or {}),
        }
