"""`cowitness calibrate`: prints a fitted policy, and reports on it to standard error."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cowitness.common.text import fold
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.interfaces.cli.call import AsOnly, Call
from cowitness.interfaces.cli.output import progress, say, say_bytes, say_json
from cowitness.interfaces.cli.tables import reads_tables
from cowitness.ledger import InvalidInput, calibration
from cowitness.ledger.calibration.entry import check_plot, check_request
from cowitness.ledger.importing import ImportOptions
from cowitness.ledger.verbs.policies import read_policy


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
