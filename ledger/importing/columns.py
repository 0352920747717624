"""Works out what each column of a table is: the event, the agent, a field, or nothing."""

from collections.abc import Collection, Iterator, Mapping

from cowitness.common.errors import InvalidInput
from cowitness.common.text import listing, quoted
from cowitness.consensus.format.forms import Form
from cowitness.ledger.importing.cells import (
    WIDE_HINT,
    Row,
    check_distinct,
    column_key,
    column_name,
    column_names,
    looks_wide,
    plain,
)
from cowitness.ledger.importing.options import ImportOptions


class Columns:
    """The columns of all the files that are read together. A file of `truths` has no agents."""

    def __init__(self, form: Form, options: ImportOptions, *, truths: bool) -> None:
        self._options, self._form = options, form
        self._wide = None if truths or options.wide is None else column_name(options.wide)
        self._groups = [column_names(options.event_column)]
        """The columns that make up the event's id, and those that make up the agent's name."""
        if not truths and not self._wide:
            self._groups.append(column_names(options.agent_column))
        self.required = [name for group in self._groups for name in group]
        """The columns that every table must have."""
        self._keys = list(map(column_key, self.required))
        if len(set(self._keys)) < len(self._keys) or "" in self._keys or [] in self._groups:
            raise InvalidInput("bad-option", "The event and the agent each need their own column.")
        self._ignored = tuple(f"{column_key(name)}." for name in options.ignore)  # members too
        self._kept: dict[str, str] = {}
        """By `column_key`: the columns that --field keeps, each with its new name if it has one."""
        for each in () if truths and options.wide else options.fields:
            name, _, column = each.partition("=")
            self._kept[column_key(each)] = ""
            if column:
                self._kept |= dict.fromkeys(map(column_key, [column, name][: 1 + truths]), name)
        self.wanted = [*self.required, *options.ignore, *self._kept, *form.specs]
        """The names that may reach into a nested value."""
        self._joined: dict[tuple[str, ...], list[str]] = {}
        self._field_names: dict[str, list[str]] = {}
        self._found: set[str] = set()
        for name in form.specs:
            self._field_names.setdefault(column_key(name), []).append(name)
        self.written: dict[str, str] = {}
        """Each column's name as it was first written, by `column_key`."""
        self._header: Mapping[str, str] = {}
        self._layout: tuple[list[list[str]], dict[str, str]] = [], {}

    def by_agent(self, row: Row) -> Iterator[tuple[list[str], Mapping[str, str]]]:
        """For each claim in a row: its event and agent, and its columns, each with its field."""
        if row.header is not self._header:
            self._header, self._layout = row.header, self._lay_out(row)
        key_columns, fields = self._layout
        keys = [self._id(row, columns) for columns in key_columns]
        if self._wide:
            for column, field in fields.items():
                yield (
                    [*keys, self._kept.get(column_key(column)) or plain(row.header[column])],
                    {column: field},
                )
        else:
            yield keys, fields

    def check_complete(self) -> None:
        """Once all is read, refuses a misspelt name that would leave out a field or an agent."""
        columns = f"The columns are: {listing(self.written.values(), 40)}."
        found = {name for key, name in self._kept.items() if key in self.written}
        fields = [each for each in self._options.fields if each.partition("=")[0] not in found]
        if absent := [each for each in fields if column_key(each) not in self.written]:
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

    def _lay_out(self, row: Row) -> tuple[list[list[str]], dict[str, str]]:
        """The columns of the event and the agent, and the field of each other column."""
        columns = {column_key(column): column for column in row.header}
        for key, column in columns.items():
            self.written.setdefault(key, row.header[column])
        fields = {
            column: self._field(self._wide or column_name(self._kept.get(key) or self.written[key]))
            for key, column in columns.items()
            if key not in self._keys
            and not f"{key}.".startswith(self._ignored)
            and (key in self._kept or not self._kept)
        }
        if self._wide and (not fields or columns.get(column_key("agent")) in fields):
            raise InvalidInput(
                "bad-option",
                f"With --wide each column but the event's is an agent, but {row.place.file} has: "
                f"{listing(row.header.values())}.",
                "Leave --wide out for a table that has a row for each agent.",
            )
        if not self._wide:
            check_distinct(fields.values(), row.place)
        keys = [[columns.get(column_key(name), name) for name in group] for group in self._groups]
        if self._form.closed and columns.keys() >= set(self._keys):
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

    def _id(self, row: Row, columns: list[str]) -> str:
        """Joins the columns' cells, unless other cells have made the same id."""
        parts = [self._part(row, column) for column in columns]
        joined = "/".join(parts)
        if 1 < len(parts) <= joined.count("/"):
            earlier = self._joined.setdefault((joined, *columns), parts)
            if earlier != parts:
                message = f"{row.place}: {quoted(parts)} and {quoted(earlier)} would be one id."
                raise InvalidInput("bad-name", message, "Name the columns in another order.")
        return joined

    def _part(self, row: Row, column: str) -> str:
        if (text := row.text(column)) is None:
            hint = (
                "Fill it in, or leave the row out with --where if it is a total or a remark. "
                "--event-column and --agent-column name other columns."
            )
            lacks_agent = column not in row.header and column not in self._groups[0]
            if lacks_agent and looks_wide([[*row.cells.values()]]):
                hint = WIDE_HINT
            message = f"{row.place} has no {column!r}. It has values for: {listing(row.cells)}."
            raise InvalidInput("missing-value", message, hint)
        return text
