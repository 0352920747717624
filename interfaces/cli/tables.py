"""The flags of every command that reads tables, as one parameter: `options`."""

from collections.abc import Callable
from typing import Annotated, Any, cast

from typer import Option

from cowitness.interfaces.cli.flags import Command, gathered
from cowitness.ledger.importing import ImportOptions


def _options(
    event_column: Annotated[str, Option(metavar="NAME", help="The events' column.")] = "event",
    agent_column: Annotated[str, Option(metavar="NAME", help="The agents' column.")] = "agent",
    wide: Annotated[
        str | None, Option(metavar="FIELD", help="Each agent has a column, which holds this field.")
    ] = None,
    field: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Keep only these. Repeat it for each.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave it out. Repeat it for each.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="If not UTF-8 or UTF-16, such as cp1252.")
    ] = None,
    quotes: Annotated[
        bool | None,
        Option("--quotes/--no-quotes", help="Quotation marks enclose cells, or are plain text."),
    ] = None,
    date_order: Annotated[
        str | None, Option(metavar="dmy|mdy", help="Settles dates such as 03/04/2026.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="The decimal mark. Settles numbers such as 1,234.")
    ] = None,
    separator: Annotated[
        str | None, Option(metavar="TEXT", help="What parts a set's labels in one cell.")
    ] = None,
    skip_unreadable: Annotated[
        bool, Option("--skip-unreadable", help="Ambiguous and unreadable cells abstain.")
    ] = False,
    skip_conflicting: Annotated[
        bool, Option("--skip-conflicting", help="An agent abstains where its own rows differ.")
    ] = False,
) -> ImportOptions:
    return ImportOptions(
        event_column=event_column,
        agent_column=agent_column,
        wide=wide,
        fields=tuple(field or ()),
        ignore=tuple(ignore or ()),
        sheet=sheet,
        encoding=encoding,
        quotes=quotes,
        date_order=cast(Any, date_order and date_order.lower()),  # ImportOptions checks both
        decimal=cast(Any, decimal),
        separator=separator,
        skip_unreadable=skip_unreadable,
        skip_conflicting=skip_conflicting,
    )


def reads_tables(*only: str) -> Callable[[Command], Command]:
    """Shows Typer these flags, or all, in place of a command's `options`."""
    return gathered("options", _options, only)
