"""Commands that read tables: import, reconcile and calibrate."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

from cowitness.common.text import counted, fold
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.interfaces.cli.call import AsAndJson, AsOnly, Call
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.gathered import Command, gathered
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import progress, say, say_bytes, say_json, table, when
from cowitness.ledger import InvalidInput, calibration
from cowitness.ledger.calibration.entry import check_plot, check_request
from cowitness.ledger.importing import ImportOptions, ImportReport, import_files, reconciling
from cowitness.ledger.importing.cells import listing
from cowitness.ledger.importing.options import Progress
from cowitness.ledger.verbs.policies import read_policy

commands = Commands("Tables")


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


@commands.add("import")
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


_Column = Annotated[
    str | None, Option(metavar="NAME", help="The column's name in the table, if it has another.")
]


@commands.add("reconcile")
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


@commands.add("calibrate")
@reads_tables()
def calibrate(
    name: Annotated[str, Option("--name", metavar="NAME", help="The new policy's name.")],
    call: AsOnly,
    options: ImportOptions,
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
    escalate: Annotated[
        float | None, Option(metavar="0.3", help="Escalate about this share of events.")
    ] = None,
    max_error: Annotated[
        float | None,
        Option(metavar="0.05", help="Be wrong on at most this share of what proceeds."),
    ] = None,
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
) -> None:
    """Fit witnesses' weights and a winning margin to past claims and truths."""
    if bool(files) != bool(truth) or (files and under):
        raise InvalidInput(
            "bad-option",
            "Files of claims and --truth go together, and without --under.",
            "Give both, or neither to calibrate from the ledger's rulings.",
        )
    base = _base(policy, call)
    check_request(name, base, escalate, max_error)
    if plot:
        check_plot(plot)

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
            result = calibration.calibrate(
                cases, name=name, base=base, escalate=escalate, max_error=max_error
            )
    except calibration.TargetUnmet as unmet:
        show(unmet.report, None)
        raise
    show(result.report, result.policy.to_toml())


def _base(policy: str, call: Call) -> ConsensusPolicy:
    if fold(policy) in BUILT_IN:
        return BUILT_IN[fold(policy)]
    if policy.lower().endswith(".toml") or Path(policy).is_file():
        return read_policy(policy)
    return call.ledger.policy(policy)
