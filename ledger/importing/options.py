"""The options of an import: which columns to use, and how to read ambiguous files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from cowitness.common.errors import InvalidInput
from cowitness.ledger.claims.normalising.conventions import Conventions

Progress = Callable[[str, int, int | None], None]
"""Called with the stage, how much of it is done, and its total if that is known."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportOptions:
    """How tables are read.

    Attributes:
        event_column: The events' column, or a path such as data.id. Several are joined by a /.
        agent_column: The agents' column, or several.
        where: Read only the rows with COLUMN=VALUE, or COLUMN!=VALUE. A * stands for any text.
        ignore: A column to leave out of the claims.
        fields: A column to keep, or FIELD=COLUMN to rename it too. By default, all are kept.
        wide: Each agent has a column, which holds this field.
        sheet: The workbook's sheet, or the key of the JSON list, that has the rows.
        encoding: Such as cp1252, for text that is not UTF-8 and has no byte-order mark.
        quotes: Whether quotation marks enclose cells. By default they do, unless that hides rows.
        date_order: Settles dates such as 03/04/2026.
        decimal: The decimal mark. Settles numbers such as 1,234.
        separator: What separates a set's labels in one cell. By default, each cell shows it.
        skip_unreadable: Count an ambiguous or unreadable cell as an abstention.
        skip_conflicting: Have an agent abstain from an event for which its rows differ.
    """

    event_column: str | Sequence[str] = "event"
    agent_column: str | Sequence[str] = "agent"
    where: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    wide: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    skip_unreadable: bool = False
    skip_conflicting: bool = False

    def __post_init__(self) -> None:
        Conventions(self.date_order, self.decimal)
        if self.wide is not None and not self.wide.strip():
            raise InvalidInput("bad-option", "--wide needs a field's name.", "Try --wide label.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InvalidInput(
                    "bad-option",
                    f"There is no text encoding named {self.encoding!r}.",
                    "Use a name such as utf-8, cp1251 or shift_jis.",
                ) from None
