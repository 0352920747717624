"""The options of an import: which columns to use, and how to read ambiguous files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from cowitness.common.errors import InvalidInput
from cowitness.ledger.claims.normalising.conventions import Conventions

Progress = Callable[[str, int, int | None], None]
"""Called with the stage, how much of it is done, and its total if that is known."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportOptions:
    """How tables are read, as by the flags of `cowitness import`."""

    event_column: str = "event"
    agent_column: str = "agent"
    ignore: tuple[str, ...] = ()
    """Columns that are no part of the claim."""
    fields: tuple[str, ...] = ()
    """The only columns to keep, besides the event and the agent. By default, all are kept."""
    wide: str | None = None
    """The one field of a table that has a column for each agent."""
    sheet: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    """Whether quotation marks enclose cells. By default they do, unless they would hide rows."""
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    """What parts the labels of a set in one cell. By default, each cell shows it."""
    skip_unreadable: bool = False
    """Treat an ambiguous or unreadable cell as blank, and count it."""
    skip_conflicting: bool = False
    """Have an agent abstain from an event for which it has differing rows, and count it."""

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
