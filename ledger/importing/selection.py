"""Reaches into nested JSON for columns such as `objectRef.name`, and chooses rows by `--where`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import translate

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, listing, quoted
from cowitness.ledger.importing.cells import (
    JSON,
    Row,
    at,
    column_key,
    column_name,
    json_row,
    parents_of,
)


class RowSelection:
    """Gives the `wanted` dotted names their columns, and keeps the rows that meet `where`."""

    def __init__(self, wanted: Iterable[str], where: Sequence[str] = ()) -> None:
        self.left_out = 0
        self._seen: dict[str, str] = {}
        self._header: Mapping[str, str] = {}
        self._allowed: dict[str, list[re.Pattern[str]]] = {}
        self._barred: dict[str, list[re.Pattern[str]]] = {}
        for condition in where:
            column, equals, value = condition.partition("=")
            if not (equals and (name := column_name(column.removesuffix("!")))):
                message = f"--where takes COLUMN=VALUE or COLUMN!=VALUE, not {quoted(condition)}."
                raise InvalidInput("bad-option", message)
            pattern = translate(re.sub(r"[\[?]", r"[\g<0>]", fold(value.strip())))  # only * is wild
            patterns = self._barred if column.endswith("!") else self._allowed
            patterns.setdefault(name, []).append(re.compile(pattern))
        self._wanted = {*map(column_name, wanted), *self._allowed, *self._barred}
        self._by_key = {column_key(name): name for name in self._wanted}
        self._parents = sorted({each for name in self._wanted for each in parents_of(name)})
        splits = (name.rpartition(".") for name in self._wanted.union(self._parents))
        self._indexed = {parent for parent, _, last in splits if last.isdecimal()}

    def rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        for source in rows:
            for row in self._opened(self._respelled(source), self._parents, None):
                if row.header is not self._header:
                    self._header = row.header
                    self._seen.update(row.header)
                if self._is_chosen(row):
                    yield row
                else:
                    self.left_out += 1
        self.require([*self._allowed, *self._barred], "Correct the name in --where.")

    def has(self, column: str) -> bool:
        """Whether any row so far had the column."""
        return column_name(column) in self._seen

    def require(self, columns: Iterable[str], hint: str) -> None:
        """Refuses a table with rows, unless some row had each of the columns."""
        if self._seen and (absent := [each for each in columns if not self.has(each)]):
            wanted, found = " or ".join(map(quoted, absent)), listing(self._seen.values(), 40)
            message = f"The table has no column {wanted}. It has: {found}."
            raise InvalidInput("missing-column", message, hint)

    def _respelled(self, row: Row) -> Row:
        """Gives a column its wanted name, if the two differ only in their Unicode form."""
        if "".join([*row.header, *self._wanted]).isascii():
            return row
        names = {name: self._by_key.get(fold(name), name) for name in row.header}
        cells = {names[name]: cell for name, cell in row.cells.items()}
        header = {names[name]: written for name, written in row.header.items()}
        return row if header == row.header else Row(row.place, cells, header)

    def _is_chosen(self, row: Row) -> bool:
        def matches(test: tuple[str, list[re.Pattern[str]]]) -> bool:
            column, patterns = test
            return any(each.match(fold(row.text(column) or "")) for each in patterns)

        allowed, barred = self._allowed.items(), self._barred.items()
        return all(map(matches, allowed)) and not any(map(matches, barred))

    def _opened(self, row: Row, parents: list[str], within: str | None) -> Iterator[Row]:
        """Gives the `parents`' members their own columns, and each item of a list its own row."""
        for place, parent in enumerate(parents, 1):
            cell = _nested(row, parent)
            if isinstance(cell, list) and parent in self._indexed:
                cell = {str(index): item for index, item in enumerate(cell)}
            elif isinstance(cell, list) and len(cell) > 1:
                if within and within not in parents_of(parent):
                    raise InvalidInput(
                        "bad-option",
                        f"{row.place} has two lists, {quoted(within)} and {quoted(parent)}, and "
                        "only one can give a row for each item.",
                        f"Name one item of the other, as in {quoted(parent + '.0')}.",
                    )
                for item in cell:
                    yield from self._opened(self._with(row, parent, item), parents[place:], parent)
                return
            elif isinstance(cell, list):
                cell = next(iter(cell), None)  # an empty list must not hide its row
            row = self._with(row, parent, cell)
        yield row

    def _with(self, row: Row, parent: str, members: object) -> Row:
        """The row with an object's members in place of the object."""
        if parent not in row.header or not isinstance(members, dict | None):
            return row
        dropped = None if parent in self._wanted else parent
        header = {name: written for name, written in row.header.items() if name != dropped}
        inner = {f"{row.header[parent]}.{key}": value for key, value in (members or {}).items()}
        added = json_row(row.place, inner, beside=tuple(header.values()))
        cells = {name: cell for name, cell in row.cells.items() if name != dropped}
        return Row(row.place, cells | added.cells, added.header)


def _nested(row: Row, column: str) -> object:
    """A cell, decoded if it is JSON written as text, as a CSV file holds it."""
    cell = row.cells.get(column)
    if not (isinstance(cell, str) and re.match(r'\[\s*["{\]]|\{\s*["}]', cell)):
        return cell
    try:
        return JSON.decode(cell)
    except (ValueError, ArithmeticError, RecursionError, InvalidInput) as error:
        message = f"{at(row.place, column)} begins as JSON, but is not: {error}."
        raise InvalidInput("unreadable-value", message) from None
