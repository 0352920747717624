"""Commands that read tables: import, reconcile and calibrate."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cowitness.common.text import counted, listing, when
from cowitness.interfaces.cli.call import AsAndJson, AsOnly
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import progress, say, say_bytes, say_json, table
from cowitness.ledger import InvalidInput, calibration, importing

commands = Commands("Tables")


@commands.add("import", importing.import_files, without=["ledger"])
def import_tables(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="CSV, TSV, JSON or xlsx: event, agent, and fields."),
    ],
    call: AsAndJson,
    **given: Any,
) -> None:
    with _stages() as show:
        done = importing.import_files(call.ledger, files, progress=show, **given)
    call.report(done, *_summary(done))


@contextmanager
def _stages() -> Iterator[Callable[[str, int, int | None], None]]:
    """Shows one progress bar at a time, for the current stage."""
    with ExitStack() as stack:
        bars = {}

        def show(stage: str, done: int, total: int | None) -> None:
            if stage not in bars:
                stack.close()
                bars[stage] = stack.enter_context(progress(stage))
            bars[stage](done, total)

        yield show


def _summary(done: importing.ImportReport) -> Iterator[str]:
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


_Column = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="Its name in the table, a path such as objectRef.name, or '' for none. Repeat it to "
        "join columns.",
    ),
]
_OF_THE_TABLE = ["file", "where", "sheet", "encoding", "quotes", "date_order"]
_OF_THE_RUNS = ["actions", "since", "until", "zone", "skew", "delay"]


@commands.add("reconcile", importing.reconcile, only=_OF_THE_TABLE + _OF_THE_RUNS)
def reconcile(
    call: AsAndJson,
    ref_column: _Column = None,
    event_column: _Column = None,
    action_column: _Column = None,
    time_column: _Column = None,
    **given: Any,
) -> None:
    names = {"ref": ref_column, "event": event_column, "action": action_column, "time": time_column}
    columns = {column: name for column, name in names.items() if name}
    result = importing.reconcile(call.reading, columns=columns, **given)
    call.report(result, *_lines(result))
    raise Exit(1 if result.discrepancies else 0)


def _lines(result: importing.Reconciled) -> Iterator[str]:
    if found := result.discrepancies:
        rows = [
            [str(cell or "-") for cell in (it.code, it.row, it.ref, it.event, it.action, it.detail)]
            for it in found
        ]
        yield from table([["", "row", "ref", "event", "action", ""], *rows])
    yield f"Rows: {result.rows:,}. Matched: {result.matched:,}. Discrepancies: {len(found):,}."
    yield from result.notes
    if any(each.code == "unauthorised" for each in found):
        yield (
            "If the table also lists other activity, choose its rows with --where COLUMN=VALUE. "
            "If its 'action' or 'event' means something else, pass '' as that column's name."
        )
    if not result.timed:
        yield (
            "The table has no column 'time', so no run was checked for being early or late. "
            "--time-column names another."
        )
    if result.since or result.until:
        since, until = (when(each) if each else "any time" for each in (result.since, result.until))
        yield f"Period: {since} to {until}."
    if result.outside:
        yield (
            f"Authorisations outside it that have no row: {result.outside:,}. "
            "If the table should cover more, say so with --since and --until."
        )


@commands.add(
    "calibrate", calibration.calibrate, also=calibration.cases_from_files, without=["cases", "base"]
)
def calibrate(
    call: AsOnly,
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="FILE",
            help="Past claims, as for import. Without any, the ledger's events are used, and its "
            "oracles' and people's rulings are the truths.",
        ),
    ] = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="One row per event, with its true fields.")
    ] = None,
    policy: Annotated[
        str,
        Option(metavar="NAME|FILE", help="The policy to keep everything from but the vote rule."),
    ] = "majority",
    under: Annotated[
        list[str] | None,
        Option(metavar="POLICY", help="From the ledger, only events opened under this policy."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the report as .png, .svg or .pdf.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one object: the report, and the policy as 'toml'.")
    ] = False,
    **given: Any,
) -> None:
    if bool(files) != bool(truth) or (files and under):
        raise InvalidInput(
            "bad-option",
            "Files of claims and --truth go together, and without --under.",
            "Give both, or neither to calibrate from the ledger's rulings.",
        )
    options = given.pop("options")
    base = calibration.find_base(policy, lambda name: call.ledger.policy(name))
    calibration.check_request(base=base, **given)
    if plot:
        calibration.check_plot(plot)

    def show(report: calibration.Report, toml: str | None) -> None:
        if plot:
            calibration.write_plot(report, plot)
        if as_json:
            say_json({"toml": toml, **report.to_json()})
        else:
            say_bytes((toml or "").encode())
            say(*calibration.describe(report).splitlines(), err=True)

    try:
        with progress("Calibrating"):
            if files and truth:
                cases = calibration.cases_from_files(files, truth=truth, base=base, options=options)
            else:
                cases = calibration.cases_from_ledger(call.ledger, under=under or (), base=base)
            result = calibration.calibrate(cases, base=base, **given)
    except calibration.TargetUnmet as unmet:
        show(unmet.report, None)
        raise
    show(result.report, result.policy.to_toml())
