"""`cowitness reconcile`: what went around the gate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import table, when
from cowitness.interfaces.cli.tables import reads_tables
from cowitness.ledger.importing import ImportOptions, reconciling

_Column = Annotated[
    str | None, Option(metavar="NAME", help="The column's name in the table, if it has another.")
]


@reads_tables("sheet", "encoding", "quotes", "date_order")
def reconcile(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A row for each run: ref or event, action and time.")
    ],
    call: AsAndJson,
    options: ImportOptions,
    action: Annotated[
        list[str] | None, Option(metavar="NAME", help="The table covers only these. Repeat it.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Its period's start. Default: its first time.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Its period's end. Default: its last time.")
    ] = None,
    zone: Annotated[
        str | None, Option(metavar="NAME", help="For times without one, as in Europe/Paris.")
    ] = None,
    skew: Annotated[str, Option(metavar="1m", help="How far the two clocks may differ.")] = "1m",
    delay: Annotated[
        str, Option(metavar="1h", help="How long after the outcome 'done' a run may be dated.")
    ] = "1h",
    ref_column: _Column = None,
    event_column: _Column = None,
    action_column: _Column = None,
    time_column: _Column = None,
) -> None:
    """Hold another system's list of what ran against the authorisations.

    Lists what ran unauthorised, twice, too early or too late, and what was authorised and is
    missing. Exits with 1 if there is any.
    """
    names = {"ref": ref_column, "event": event_column, "action": action_column, "time": time_column}
    result = reconciling.reconcile(
        call.reading,
        file,
        columns={column: name for column, name in names.items() if name is not None},
        actions=action or (),
        since=since,
        until=until,
        zone=zone,
        skew=duration(skew),
        delay=duration(delay),
        options=options,
    )
    call.report(result, *_lines(result))
    raise Exit(1 if result.discrepancies else 0)


def _lines(result: reconciling.Reconciled) -> Iterator[str]:
    if found := result.discrepancies:
        rows = [
            [str(cell or "-") for cell in (it.code, it.row, it.ref, it.event, it.action, it.detail)]
            for it in found
        ]
        yield from table([["", "row", "ref", "event", "action", ""], *rows])
    yield f"Rows: {result.rows:,}. Matched: {result.matched:,}. Discrepancies: {len(found):,}."
    if not result.timed:
        yield "The table has no column 'time', so no run was checked for being early or late."
    if result.since or result.until:
        since, until = (when(each) if each else "any time" for each in (result.since, result.until))
        yield f"Period: {since} to {until}."
    if result.outside:
        yield (
            f"Authorisations outside it that have no row: {result.outside:,}. "
            "If the table should cover more, say so with --since and --until."
        )
