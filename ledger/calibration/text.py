"""Formats a calibration report for a terminal."""

from collections.abc import Iterator, Sequence
from textwrap import fill

from cowitness.common.text import printable
from cowitness.ledger.calibration.report import Point, Report

_WIDTH = 96
_WITNESSES = 40
_BLOCS = 8


def describe(report: Report) -> str:
    """Returns `report`, a calibration's, as text for a terminal. Raises no error code."""
    sections = (_summary, _curve, _witnesses, _blocs, _caveats)
    return "\n\n".join(filter(None, ("\n".join(section(report)) for section in sections)))


def _summary(report: Report) -> Iterator[str]:
    yield (
        f"Calibrated on {report.events:,} events, {report.judged:,} of them with a truth, "
        f"and {len(report.witnesses):,} witnesses."
    )
    if chosen := report.chosen:
        yield f"With a margin of {chosen.margin}, expect on new events:"
        yield f"  {chosen.escalated} to escalate"
        yield f"  {chosen.error} of those that proceed to be wrong"
    yield "Figures are cross-validated, with 95% intervals in brackets."


def _curve(report: Report) -> Iterator[str]:
    def row(label: str, point: Point) -> list[str]:
        mark = "<- chosen" if point is report.chosen else ""
        return [label, str(point.escalated), str(point.error), mark]

    def nearest(rate: float) -> Point:
        return min(report.curve, key=lambda point: abs((point.escalated.value or 0) - rate))

    # One row for each tenth of escalation, and the chosen margin in place of its own tenth.
    shown = [nearest(tenth / 10) for tenth in range(10) if report.curve]
    if shown and report.chosen:
        shown[min(round(10 * (report.chosen.escalated.value or 0)), 9)] = report.chosen
    yield "Error against escalation"
    yield from _columns(
        ["rule", "escalated", "wrong, of the rest", ""],
        *(row(f"margin {point.margin}", point) for point in report.curve if point in shown),
        *(row(rule, point) for rule, point in report.baselines.items()),
    )


def _witnesses(report: Report) -> Iterator[str]:
    busiest = sorted(report.witnesses, key=lambda record: -record.right.total)[:_WITNESSES]
    names = {record.name for record in busiest}
    yield "Witnesses"
    yield from _columns(
        ["name", "weight", "answers", "right"],
        *(
            [printable(r.name), str(r.weight), f"{r.right.total:,}", str(r.right)]
            for r in report.witnesses
            if r.name in names
        ),
    )
    if rest := len(report.witnesses) - len(names):
        yield f"  and {rest:,} with fewer answers, whom the JSON report lists"


def _blocs(report: Report) -> Iterator[str]:
    if not report.blocs:
        yield "No witnesses were found to err together more than chance explains."
        return
    shown = report.blocs[:_BLOCS]
    heading, *rows = _columns(
        ["both wrong", "by chance", "same answer"],
        *([str(b.together), f"{b.by_chance:.0%}", f"{b.alike.value:.0%}"] for b in shown),
    )
    yield "Who errs together: how often, when one of a pair is wrong, both are"
    yield f"{heading}  witnesses, rated by their least alike pair"
    for row, bloc in zip(rows, shown, strict=True):
        yield _wrapped(f"{row}  {', '.join(bloc.witnesses)}", indent=len(row) + 2)
    if len(report.blocs) > _BLOCS:
        yield f"  and {len(report.blocs) - _BLOCS:,} looser sets, which the JSON report lists"


def _caveats(report: Report) -> Iterator[str]:
    if report.caveats:
        yield "Caveats"
    for caveat in report.caveats:
        yield _wrapped(f"  - {caveat.message}")


def _wrapped(line: str, indent: int = 4) -> str:
    return fill(printable(line), _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)


def _columns(*rows: Sequence[str]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        cells = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        yield "  ".join(["", first.ljust(widths[0]), *cells]).rstrip()
