"""The command that imports testimony from tables."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cowitness.common.text import counted
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.output import progress, table
from cowitness.interfaces.cli.tables import reads_tables
from cowitness.ledger.importing import ImportOptions, ImportReport, import_files
from cowitness.ledger.importing.cells import listing
from cowitness.ledger.importing.options import Progress


@reads_tables()
def import_tables(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="CSV, TSV, JSON Lines or xlsx: event, agent, and fields."),
    ],
    call: AsAndJson,
    options: ImportOptions,
    policy: Annotated[
        str, Option(metavar="NAME", help="How events are decided, and their fields' types.")
    ] = "majority",
) -> None:
    """Record testimony from tables, signed with keys that you hold and marked as imported."""
    with _stages() as show:
        done = import_files(call.ledger, files, policy=policy, options=options, progress=show)
    call.report(done, *_summary(done))


@contextmanager
def _stages() -> Iterator[Progress]:
    """One bar at a time, for the stage in hand."""
    with ExitStack() as stack:
        bars = {}

        def show(stage: str, done: int, total: int | None) -> None:
            if stage not in bars:
                stack.close()
                bars[stage] = stack.enter_context(progress(stage))
            bars[stage](done, total)

        yield show


def _summary(done: ImportReport) -> Iterator[str]:
    if done.new_events:
        written = f"{counted(done.new_events, 'event')} with {counted(done.new_rows, 'row')}"
        yield f"Imported {written} under {done.policy}."
    if present := done.events - done.new_events:
        lead = "" if done.new_events else "Nothing new. "
        yield f"{lead}Already in the ledger: {counted(present, 'event')}."
    yield from table([(name, f"{n:,}") for name, n in done.verdicts.items()], indent="  ")
    if done.enrolled:
        yield f"Enrolled {counted(len(done.enrolled), 'agent')}: {listing(done.enrolled, 6)}"
    if done.unreadable:
        yield f"Skipped {counted(done.unreadable, 'unreadable cell')}, as abstentions."
    if done.conflicting:
        yield f"Counted {counted(done.conflicting, 'pair')} of conflicting rows as abstentions."
    if done.repeated_rows:
        yield f"Left out {counted(done.repeated_rows, 'repeated row')}."
    yield from (f"Note: {note}" for note in done.notes)
    if done.new_events:
        yield "The records are marked as imported, since you hold the keys that signed them."
        yield "List the verdicts with: cowitness events"
