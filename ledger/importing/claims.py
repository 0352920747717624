"""Turns a table's rows into claims, by reading each cell as its field's type."""

from collections.abc import Iterator
from datetime import date, time
from functools import lru_cache
from typing import Any, NamedTuple

from cowitness.common.errors import InvalidInput
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.claims.fields import read_value
from cowitness.ledger.claims.normalising.conventions import Ambiguous, Conventions, Unreadable
from cowitness.ledger.claims.normalising.values import MAX_SPELLING, explain
from cowitness.ledger.importing.cells import Broken, Place, as_text, at, empty_file, plain
from cowitness.ledger.importing.columns import Columns
from cowitness.ledger.importing.labels import split_labels
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.tables import File, Table, read_table

_CHOICES = {
    "date_order": {
        Conventions(date_order="dmy"): "day first",
        Conventions(date_order="mdy"): "month first",
    },
    "decimal": {
        Conventions(decimal="."): "with a decimal point",
        Conventions(decimal=","): "with a decimal comma",
    },
}
_HINTS = {
    "date_order": "Pass --date-order dmy or --date-order mdy.",
    "decimal": "Pass --decimal . or --decimal , to name the decimal mark.",
    "zone": "Write the offset in each cell, or give the policy a zone.",
}
_TEXTUAL = ("text", "note", "choice", "set")
_SKIP = "With --skip-unreadable such cells count as abstentions."


class ClaimRow(NamedTuple):
    keys: list[str]
    """The event and, in testimony, the agent."""
    claim: dict[str, Any]
    """By field: a dotted name is not yet nested."""
    spelled: dict[str, Any]
    place: Place


class ClaimReader:
    """Reads files one after another, and keeps count of what it met in them."""

    def __init__(
        self, policy: ConsensusPolicy, options: ImportOptions, *, truths: bool = False
    ) -> None:
        self.policy, self.options = policy, options
        self.columns = Columns(policy.form, options, truths=truths)
        self.unreadable = 0
        self.assumed: list[str] = []
        """The date orders and decimal marks that no option named."""
        self._stated: set[str] = set()
        """The fields that had a cell."""
        self._separators: dict[str, set[str]] = {}
        self._only_notes = 0
        # Where claims are compared whole, a row with a skipped cell abstains. Otherwise two rows
        # that lost different values would agree on the rest.
        self._whole = policy.compare == "whole" and not truths
        self._conventions = Conventions(options.date_order, options.decimal)
        self._read_text = lru_cache(maxsize=2**16)(self._try)

    def read(self, file: File) -> Iterator[ClaimRow]:
        with read_table(file, self.columns.required, self.options) as table:
            inferred: dict[str, Conventions | None] = {}
            row = None
            for source in map(self.columns.flat, table.rows()):
                for keys, columns in self.columns.sayings(source):
                    skipped = self.unreadable
                    row = ClaimRow(keys, {}, {}, source.place)
                    for column, name in columns.items():
                        if (cell := source.cells.get(column)) is not None:
                            self._stated.add(name)
                            self._add(row, name, column, cell, table, inferred)
                    if self._is_only_notes(row) or (self._whole and self.unreadable > skipped):
                        row = row._replace(claim={}, spelled={})
                    yield row
            if row is None:
                raise empty_file(table.name)

    def notes(self) -> Iterator[str]:
        """What was assumed, or left out, in all that was read."""
        yield from self.assumed
        yield from self.columns.notes(self._stated)
        for name, separators in self._separators.items():
            at_each = " and ".join(map(repr, sorted(separators)))
            yield f"The labels of {name!r} were split at {at_each}. --separator names another."
        if self._only_notes:
            yield f"Rows with nothing but notes, which abstain without them: {self._only_notes:,}."

    def _is_only_notes(self, row: ClaimRow) -> bool:
        form = self.policy.form
        only = form.closed and {form.specs[name].type for name in row.claim} == {"note"}
        self._only_notes += only
        return only

    def _add(
        self,
        row: ClaimRow,
        name: str,
        column: str,
        cell: object,
        table: Table,
        inferred: dict[str, Conventions | None],
    ) -> None:
        spec = self.policy.form.specs.get(name)
        kind = spec.type if spec else "text"
        if kind in _TEXTUAL and not isinstance(cell, Broken | dict | list):
            cell = cell if table.is_json and not spec else as_text(cell)
        value = plain(cell) if kind in _TEXTUAL and isinstance(cell, str) else cell
        if spec and not isinstance(cell, Broken):
            value = self._read_cell(name, value, self._conventions)
            if isinstance(value, Ambiguous) and value.setting in _CHOICES:
                if column not in inferred:
                    inferred[column] = self._infer(table, column, name, str(value.setting))
                if convention := inferred[column]:
                    value = self._read_cell(name, cell, convention)

        if not isinstance(value, Broken | Unreadable):
            row.claim[name] = value
            written = cell.isoformat() if isinstance(cell, date | time) else cell
            if written != value or isinstance(written, bool) != isinstance(value, bool):
                row.spelled[name] = written
        elif self.options.skip_unreadable:
            self.unreadable += 1
        else:
            raise _refusal(row.place, column, kind, cell, value)

    def _infer(self, table: Table, column: str, name: str, setting: str) -> Conventions | None:
        """The one convention that the column's unambiguous cells follow, if there is just one."""
        choices = _CHOICES[setting]
        shown: dict[Conventions, Place] = {}
        for place, cells, _ in map(self.columns.flat, table.rows()):
            cell = cells.get(column)
            if not isinstance(cell, str) or self._fails(name, cell, self._conventions):
                continue
            fitting = [choice for choice in choices if not self._fails(name, cell, choice)]
            if len(fitting) == 1:
                shown.setdefault(fitting[0], place)
                if len(shown) > 1:
                    return None
        for convention, place in shown.items():
            how = choices[convention]
            self.assumed.append(
                f"{table.name}: column {column!r} was read {how}, as in row {place.row}."
            )
        return next(iter(shown), None)

    def _fails(self, name: str, cell: str, conventions: Conventions) -> bool:
        return isinstance(self._read_cell(name, cell, conventions), Unreadable)

    def _read_cell(self, name: str, cell: object, conventions: Conventions) -> object:
        if isinstance(cell, str) and len(cell) <= MAX_SPELLING:
            return self._read_text(name, cell, conventions)
        return self._try(name, cell, conventions)

    def _try(self, name: str, cell: object, conventions: Conventions) -> object:
        try:
            spec = self.policy.form.specs[name]
            if spec.type == "set" and isinstance(cell, str):
                cell, assumed = split_labels(cell, spec, self.options.separator)
                if assumed:
                    self._separators.setdefault(name, set()).add(assumed)
            return read_value(spec, cell, self.policy, conventions)
        except Unreadable as failure:
            failure.__context__ = None  # it is cached, and must not keep frames alive
            return failure.with_traceback(None)


def _refusal(
    place: Place, column: str, kind: str, cell: object, failure: Broken | Unreadable
) -> InvalidInput:
    if isinstance(failure, Broken):
        error = InvalidInput("unreadable-value", failure.reason, failure.hint)
    else:
        error = explain(kind, cell, failure)
    setting = failure.setting if isinstance(failure, Ambiguous) else None
    hint = _HINTS[setting] if setting else error.hint
    return InvalidInput(error.code, f"{at(place, column)}: {error.message}", f"{hint} {_SKIP}")
