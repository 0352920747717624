"""Works out what each column of a table is: the event, the agent, a field, or nothing."""

from collections.abc import Collection, Iterator, Mapping

from cowitness.common.errors import InvalidInput
from cowitness.common.text import listing, quoted
from cowitness.consensus.format.forms import Form
from cowitness.ledger.importing.cells import (
    WIDE_HINT,
    Row,
    at,
    check_distinct,
    column_key,
    column_name,
    content,
    looks_wide,
    plain,
)
from cowitness.ledger.importing.options import ImportOptions


class Columns:
    """The columns of all the files that are read together. A file of `truths` has no agents."""

    def __init__(self, form: Form, options: ImportOptions, *, truths: bool) -> None:
        self._options, self._form = options, form
        self._wide = None if truths or options.wide is None else column_name(options.wide)
        self.required = [options.event_column]
        """The columns that every table must have."""
        if not truths and not self._wide:
            self.required.append(options.agent_column)
        self._keys = list(map(column_key, self.required))
        if len(set(self._keys)) < len(self._keys) or "" in self._keys:
            raise InvalidInput("bad-option", "The event and the agent each need their own column.")
        self._ignored = set(map(column_key, options.ignore))
        self._kept = set(map(column_key, () if truths and options.wide else options.fields))
        self._field_names: dict[str, list[str]] = {}
        self._parents = set(map(column_key, form.parents)) - self._ignored - set(self._keys)
        self._found: set[str] = set()
        for name in form.specs:
            self._field_names.setdefault(column_key(name), []).append(name)
        self.written: dict[str, str] = {}
        """Each column's name as it was first written, by `column_key`."""
        self._header: Mapping[str, str] = {}
        self._layout: tuple[list[str], dict[str, str]] = [], {}

    def flat(self, row: Row) -> Row:
        """Gives each member of a JSON object that a dotted field reaches into its own column."""
        for column in row.header if self._parents else ():
            inner = row.cells.get(column, {})
            if column_key(column) in self._parents and isinstance(inner, dict):
                names = [column_name(f"{column}.{key}") for key in inner]
                check_distinct([*row.header, *names], row.place)
                header = {**row.header, **dict(zip(names, names, strict=True))}
                cells = row.cells | dict(zip(names, map(content, inner.values()), strict=True))
                del header[column]
                cells = {n: cell for n, cell in cells.items() if n != column and cell is not None}
                return self.flat(Row(row.place, cells, header))
        return row

    def by_agent(self, row: Row) -> Iterator[tuple[list[str], Mapping[str, str]]]:
        """For each claim in a row: its event and agent, and its columns, each with its field."""
        if row.header is not self._header:
            self._header, self._layout = row.header, self._lay_out(row)
        key_columns, fields = self._layout
        keys = [self._key(row, *each) for each in zip(key_columns, self.required, strict=True)]
        if self._wide:
            for column, field in fields.items():
                yield [*keys, plain(row.header[column])], {column: field}
        else:
            yield keys, fields

    def check_complete(self) -> None:
        """Once all is read, refuses a misspelt name that would leave out a field or an agent."""
        columns = f"The columns are: {listing(self.written.values(), 40)}."
        if absent := [n for n in self._options.fields if column_key(n) not in self.written]:
            message = f"--field names what is no column: {listing(absent)}."
            raise InvalidInput("missing-column", message, columns)
        if absent := [name for name in self._form.required if name not in self._found]:
            message = f"No column gives these fields, which the form needs: {listing(absent)}."
            raise InvalidInput("missing-column", message, f"Add them, or keep them. {columns}")

    def notes(self, stated: Collection[str]) -> Iterator[str]:
        """Notes on fields and ignored columns that never occurred, which may be misspelt."""
        for name in self._form.specs:
            if name not in stated:
                yield f"No row has a value for the policy's field {name!r}."
        for name in self._options.ignore:
            if column_key(name) not in self.written:
                yield f"No row has a value for the ignored column {name!r}."

    def _lay_out(self, row: Row) -> tuple[list[str], dict[str, str]]:
        """The columns of the event and the agent, and the field of each other column."""
        columns = {column_key(column): column for column in row.header}
        for key, column in columns.items():
            self.written.setdefault(key, row.header[column])
        fields = {
            column: self._field(self._wide or column_name(self.written[key]))
            for key, column in columns.items()
            if key not in self._keys
            and key not in self._ignored
            and (key in self._kept or not self._kept)
        }
        if self._wide and (not fields or columns.get(column_key("agent")) in fields):
            raise InvalidInput(
                "bad-option",
                f"With --wide each column but the event's is an agent, but {row.place.file} has: "
                f"{listing(row.header.values())}.",
                "Leave --wide out for a table that has a row for each agent.",
            )
        keys = [columns.get(key, "") for key in self._keys]
        if self._form.closed and all(keys):
            self._check_known(row, fields)
        self._found.update(fields.values())
        return keys, fields

    def _check_known(self, row: Row, fields: Mapping[str, str]) -> None:
        specs = self._form.specs
        if unknown := [row.header[c] for c, field in fields.items() if field not in specs]:
            unknown = [self._wide] if self._wide else unknown
            way_out = "Leave those columns out with --ignore, or keep the others with --field."
            raise InvalidInput(
                "unknown-field",
                f"{row.place.file}: The policy's form has no field for: {listing(unknown, 40)}.",
                f"Its fields are: {listing(specs, 40)}. "
                + ("Give --wide one of them." if self._wide else way_out),
            )

    def _field(self, column: str) -> str:
        names = self._field_names.get(column_key(column), [column])
        if len(names) > 1:
            raise InvalidInput(
                "duplicate-column",
                f"The column {quoted(column)} matches several of the policy's fields: "
                f"{listing(names)}.",
                "Use a policy whose field names differ by more than case.",
            )
        return names[0]

    def _key(self, row: Row, column: str, wanted: str) -> str:
        if isinstance(row.cells.get(column), dict | list):
            message = f"{at(row.place, column)}: It is a JSON object or array."
            raise InvalidInput("unreadable-value", message, "Write a name.")
        if (text := row.text(column)) is None:
            hint = (
                "Fill it in, or remove the row if it is a total or a remark. "
                "--event-column and --agent-column name other columns."
            )
            if not column and wanted != self.required[0] and looks_wide([[*row.cells.values()]]):
                hint = WIDE_HINT
            message = f"{row.place} has no {wanted!r}. It has values for: {listing(row.cells)}."
            raise InvalidInput("missing-value", message, hint)
        return text
