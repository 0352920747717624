"""Calibration's result: the policy, the figures that describe it, and their text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from textwrap import fill
from typing import Any

from cowitness.common.errors import Refused
from cowitness.common.text import printable
from cowitness.consensus.policy import ConsensusPolicy

_TAIL = 0.025

_WIDTH = 96
_WITNESSES = 40
_BLOCS = 8


@dataclass(frozen=True, slots=True)
class Rate:
    """`count` out of `total`, with its exact (Clopper-Pearson) 95% interval."""

    count: int
    total: int
    value: float | None
    low: float
    high: float

    def __str__(self) -> str:
        if self.value is None:
            return "unknown"
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"


def as_rate(count: int, total: int) -> Rate:
    from scipy.special import betaincinv

    rest = total - count
    low = float(betaincinv(count, rest + 1, _TAIL)) if count else 0.0
    high = float(betaincinv(count + 1, rest, 1 - _TAIL)) if rest else 1.0
    return Rate(count, total, count / total if total else None, low, high)


@dataclass(frozen=True, slots=True)
class Point:
    """The escalation and error under one margin or rule.

    `error` is among the events that proceed and whose truth is known.
    """

    margin: int | None
    escalated: Rate
    error: Rate


@dataclass(frozen=True, slots=True)
class WitnessAccuracy:
    """A witness's fitted weight, and how often it was right: in all, and in each field."""

    name: str
    weight: int
    right: Rate
    fields: Mapping[str, Rate]


@dataclass(frozen=True, slots=True)
class Bloc:
    """Witnesses that err together. The figures are those of its least alike pair."""

    witnesses: Sequence[str]
    together: Rate
    """Of the questions that either got wrong, those that both did."""
    by_chance: float
    """What that share would be if they erred independently."""
    alike: Rate
    """Of the questions that both got wrong, those where they gave the same answer."""


@dataclass(frozen=True, slots=True)
class Caveat:
    """A warning about the data or the fit."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Report:
    """What each margin would do, each witness's record, and the caveats."""

    events: int
    """The number of events that go to a vote."""
    judged: int
    """How many of those have a known truth."""
    escalate: float | None
    max_error: float | None
    chosen: Point | None
    curve: Sequence[Point]
    baselines: Mapping[str, Point]
    """The rules `majority` and `unanimous` on the same events."""
    witnesses: Sequence[WitnessAccuracy]
    blocs: Sequence[Bloc]
    caveats: Sequence[Caveat]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, slots=True)
class Calibration:
    """The fitted `policy`, which is not yet in any ledger, and its `report`."""

    policy: ConsensusPolicy
    report: Report


class TargetUnmet(Refused):
    """No margin meets the target. `report` shows what each margin would do."""

    def __init__(self, code: str, message: str, hint: str, report: Report) -> None:
        super().__init__(code, message, hint)
        self.args += (report,)
        self.report = report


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
