"""Turns a table's rows into claims or truths, by reading each cell as its field's type."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, time
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.format.forms import FieldSpec
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.claims.normalising.conventions import Ambiguous, Conventions, Unreadable
from cowitness.ledger.claims.normalising.times import zone_in
from cowitness.ledger.claims.normalising.values import MAX_SPELLING, explain, option_for, read_value
from cowitness.ledger.importing.cells import BrokenCell, Place, Row, as_text, at, empty_file, plain
from cowitness.ledger.importing.columns import Columns
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.selection import RowSelection
from cowitness.ledger.importing.tables import File, OpenTable, open_table
from cowitness.signing.canonical import canonical, normal, parse_json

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

_SEPARATORS = {
    "#": re.compile(r"#(?=\w)|(?<=\s)#(?=\s)"),  # not the one in C#
    ";": re.compile(";"),
    "|": re.compile(r"\|"),
    ",": re.compile(r"[,\uff0c\u3001]"),
    "\n": re.compile(r"[\n\t]"),
}
_WITH_OPTIONS = (re.compile("/"), re.compile(r"\+"), re.compile(r"\s"), re.compile(r"[#;|,\n\t]"))
"""Separators that also occur inside labels, so they count only if every part is a known option."""
_LISTED = r""" *+(?:"(?:[^"]|"")*+"|'[^']*+'|(?!')[^"\[\]{},]*+) *+"""
_PRINTED_LIST = re.compile(rf"{_LISTED}(?:,{_LISTED})*+")
_AS_A_LIST = 'Write the labels as a JSON list, like ["a", "b"].'


class ClaimRow(NamedTuple):
    """One agent's claim, or one truth, with its values in normal form."""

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
        self._where = () if truths else options.where
        self._left_out = 0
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
        # Cells repeat. Without this cache, importing the same files again takes 1.24 times as long.
        self._read_text = lru_cache(maxsize=2**16)(self._try)

    def read(self, file: File) -> Iterator[ClaimRow]:
        with open_table(file, self.columns.required, self.options) as table:
            infer = cache(partial(self._infer, table))  # once for each column
            row, selection = None, RowSelection(self.columns.wanted, self._where)
            for source in selection.rows(table.rows()):
                for keys, columns in self.columns.by_agent(source):
                    skipped = self.unreadable
                    row = ClaimRow(keys, {}, {}, source.place)
                    for column, name in columns.items():
                        if column in source.cells:
                            self._stated.add(name)
                            self._add(row, name, source, column, table.is_json, infer)
                    if self._is_only_notes(row) or (self._whole and self.unreadable > skipped):
                        row = row._replace(claim={}, spelled={})
                    yield row
            self._left_out += selection.left_out
            if row is None and selection.left_out:
                raise InvalidInput("empty-file", f"--where leaves out every row of {table.name}.")
            if row is None:
                raise empty_file(table.name)

    def notes(self) -> Iterator[str]:
        """What was assumed, or left out, in all that was read."""
        yield from self.assumed
        yield from self.columns.notes(self._stated)
        for name, separators in self._separators.items():
            at_each = " and ".join(map(repr, sorted(separators)))
            yield f"The labels of {name!r} were split at {at_each}. --separator names another."
        if self._left_out:
            yield f"Rows that --where left out: {self._left_out:,}."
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
        source: Row,
        column: str,
        is_json: bool,
        infer: Callable[[str, str, str, Conventions], Conventions | None],
    ) -> None:
        spec, cell = self.policy.form.specs.get(name), source.cells[column]
        kind, given = spec.type if spec else "text", self._conventions
        if kind == "datetime":
            given = replace(given, zone=zone_in(source.header[column]))
        if isinstance(cell, dict | list) or (is_json and not isinstance(cell, BrokenCell)):
            try:
                cell = normal(cell)
            except InvalidInput as error:
                message = f"{at(row.place, column)}: {error.message}"
                raise InvalidInput(error.code, message, error.hint) from None
        if kind in _TEXTUAL and not isinstance(cell, BrokenCell | dict | list):
            cell = cell if is_json and not spec else as_text(cell)
        value = plain(cell) if kind in _TEXTUAL and isinstance(cell, str) else cell
        if spec and not isinstance(cell, BrokenCell):
            value = self._read_cell(name, value, given)
            setting = value.setting if isinstance(value, Ambiguous) else ""
            if setting in _CHOICES and (convention := infer(column, name, setting, given)):
                value = self._read_cell(name, cell, convention)

        if not isinstance(value, BrokenCell | Unreadable):
            row.claim[name] = value
            written = cell.isoformat() if isinstance(cell, date | time) else cell
            if written != value or isinstance(written, bool) != isinstance(value, bool):
                row.spelled[name] = written
        elif self.options.skip_unreadable:
            self.unreadable += 1
        else:
            raise _refusal(row.place, column, kind, cell, value)

    def _infer(
        self, table: OpenTable, column: str, name: str, setting: str, given: Conventions
    ) -> Conventions | None:
        """The one convention that the column's unambiguous cells follow, if there is just one."""
        choices = {replace(each, zone=given.zone): how for each, how in _CHOICES[setting].items()}
        shown: dict[Conventions, Place] = {}
        for place, cells, _ in RowSelection(self.columns.wanted, self._where).rows(table.rows()):
            cell = cells.get(column)
            if not isinstance(cell, str) or self._fails(name, cell, given):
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
            if spec.type == "set" and isinstance(cell, dict):
                cell = _choices(cell)
            elif spec.type == "set" and isinstance(cell, str):
                cell, assumed = split_labels(cell, spec, self.options.separator)
                if assumed:
                    self._separators.setdefault(name, set()).add(assumed)
            return read_value(spec, cell, self.policy, conventions)
        except Unreadable as failure:
            failure.__context__ = None  # it is cached, and must not keep frames alive
            return failure.with_traceback(None)


def _refusal(
    place: Place, column: str, kind: str, cell: object, failure: BrokenCell | Unreadable
) -> InvalidInput:
    if isinstance(failure, BrokenCell):
        error = InvalidInput("unreadable-value", failure.reason, failure.hint)
    else:
        error = explain(kind, cell, failure)
        error.hint = _HINTS.get(failure.setting, error.hint)
    return InvalidInput(
        error.code, f"{at(place, column)}: {error.message}", f"{error.hint} {_SKIP}"
    )


def read_truths(
    file: File,
    policy: ConsensusPolicy,
    *,
    options: ImportOptions = ImportOptions(),  # noqa: B008 (frozen)
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Reads a table with a row for each event and no agents. A row of blanks gives no truth.

    Returns each event's true claim, and notes on what was assumed or left out.
    """
    truths: dict[str, tuple[dict[str, Any], Place]] = {}
    reader = ClaimReader(policy, options, truths=True)
    doubtful: dict[str, str] = {}
    for (event,), claim, _, place in reader.read(file):
        earlier, earlier_place = truths.setdefault(event, (claim, place))
        if earlier is not claim and canonical(earlier) != canonical(claim):
            doubtful.setdefault(event, f"{earlier_place} and {place}")
    if doubtful and not options.skip_conflicting:
        event, places = next(iter(doubtful.items()))
        raise InvalidInput(
            "conflicting-rows",
            f"The event {quoted(event)} has two different truths: {places}. "
            f"Such events in all: {len(doubtful):,}.",
            "Keep one truth of each, or pass --skip-conflicting to take them as unknown.",
        )
    unknown = {"Unreadable cells": reader.unreadable, "Conflicting events": len(doubtful)}
    notes = [
        f"{what} of the truth file taken as unknown: {n:,}." for what, n in unknown.items() if n
    ]
    found = {e: claim for e, (claim, _) in truths.items() if claim and e not in doubtful}
    return found, reader.assumed + notes


def split_labels(text: str, spec: FieldSpec, stated: str | None) -> tuple[list[Any], str | None]:
    """The labels, and the separator if one had to be assumed. Raises `Unreadable`."""
    if not stated and option_for(spec, text) is not None:
        return [text], None
    if text[:1] + text[-1:] in ("[]", "{}"):
        with suppress(InvalidInput):
            value = parse_json(text)
            return _choices(value) if isinstance(value, dict) else value, None
        if not stated:
            return _listed(text), None
    if stated:
        return _whole_labels(text.split(stated), spec), None
    for pattern in (*_SEPARATORS.values(), *_WITH_OPTIONS) if spec.of else ():
        labels = _trimmed(pattern.split(text))
        if labels and all(option_for(spec, label) is not None for label in labels):
            return labels, None
    found = [name for name, pattern in _SEPARATORS.items() if pattern.search(text)]
    if len(found) > 1:
        either = " or ".join(map(repr, found))
        raise Ambiguous(f"{either} could part its labels", "Name one with --separator.")
    parts = _SEPARATORS[found[0]].split(text) if found else [text]
    return _whole_labels(parts, spec), next(iter(found), None)


def _choices(cell: dict[str, Any]) -> list[Any]:
    """Reads {"choices": [...]}, as Label Studio writes a set."""
    labels = cell.get("choices") if cell else []
    if len(cell) > 1 or not isinstance(labels, list):
        raise Unreadable(
            "it is a JSON object", "Name the list in it with --field FIELD=COLUMN.KEY."
        )
    return labels


def _listed(text: str) -> list[str]:
    """Reads a list as Python or PostgreSQL prints one."""
    inner = " ".join(text[1:-1].splitlines()).strip()
    mark, other = "'\"" if inner.startswith("'") else "\"'"
    if not _PRINTED_LIST.fullmatch(inner) or re.search(rf", *+{other}", inner):
        raise Unreadable("it is not a plain list", _AS_A_LIST)
    return _trimmed(next(csv.reader([inner], quotechar=mark, skipinitialspace=True)))


def _whole_labels(parts: list[str], spec: FieldSpec) -> list[str]:
    """Refuses what is left of a list in an unknown notation, or of a label that was cut in two."""
    labels = _trimmed(parts)
    for label in () if spec.of else labels:
        is_open = any(label.count(opens) > label.count(ends) for opens, ends in ("()", "[]", "{}"))
        if is_open or (len(labels) > 1 and label[0] == label[-1] in "\"'"):
            raise Unreadable(f"{quoted(label)} does not seem to be a whole label", _AS_A_LIST)
    return labels


def _trimmed(labels: list[str]) -> list[str]:
    return list(filter(None, map(str.strip, labels)))
