"""Draws a calibration report with matplotlib."""

import warnings
from io import BytesIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cowitness.common.text import clipped, printable
from cowitness.ledger.calibration.report import Point, Report

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#555555"
_WITNESSES = 25
_NAME_LENGTH = 30
_FEWEST_PLOTTED = 10
"""With fewer events behind it, a point's interval would set the scale and say nothing."""


def draw(report: Report, suffix: str) -> bytes:
    picture = BytesIO()
    # Names are text, never formulas; and the same report gives the same file.
    style = {"text.parse_math": False, "text.usetex": False, "svg.hashsalt": "cowitness"}
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix)
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(12, 5.5), dpi=130, layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        _curve(left, report)
        _records(right, report)
        for axes in (left, right):
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.savefig(picture, format=suffix, metadata=undated)
    return picture.getvalue()


def _curve(axes: Axes, report: Report) -> None:
    points = [point for point in report.curve if point.error.total >= _FEWEST_PLOTTED]
    points.sort(key=_place)
    rates, errors = [_place(p)[0] for p in points], [_place(p)[1] for p in points]
    low, high = [p.error.low for p in points], [p.error.high for p in points]
    axes.plot(rates, errors, ".-", color=_BLUE, markersize=3, label="weighted, by margin")
    axes.fill_between(rates, low, high, color=_BLUE, alpha=0.15, lw=0, label="95% interval")
    for (rule, point), marker in zip(report.baselines.items(), "sD", strict=True):
        if point.error.total:
            _mark(axes, point, marker, _GREY, rule)
    if report.chosen and report.chosen.error.total:
        _mark(axes, report.chosen, "o", _ORANGE, f"margin {report.chosen.margin}, chosen")
    if report.max_error is not None:
        axes.axhline(report.max_error, color=_ORANGE, ls=":", label="target")
    if report.escalate is not None:
        axes.axvline(report.escalate, color=_ORANGE, ls=":", label="target")
    axes.set_title(
        f"Error against escalation, cross-validated on {report.judged:,} events", loc="left"
    )
    axes.set(xlabel="Events escalated", ylabel="Wrong, of the events that proceed", xlim=(-0.02, 1))
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2, frameon=False)


def _mark(axes: Axes, point: Point, marker: str, colour: str, label: str) -> None:
    rate, error = _place(point)
    axes.errorbar(
        rate,
        error,
        [[error - point.error.low], [point.error.high - error]],
        marker=marker,
        color=colour,
        ls="",
        label=f"{label}: {rate:.0%} escalated, {error:.1%} wrong",
    )


def _place(point: Point) -> tuple[float, float]:
    return point.escalated.value or 0, point.error.value or 0


def _records(axes: Axes, report: Report) -> None:
    checked = [record for record in report.witnesses if record.right.total]
    shown = sorted(checked, key=lambda record: -record.right.total)[:_WITNESSES]
    shown.sort(key=lambda record: record.right.value or 0)
    rows = range(len(shown))
    axes.hlines(rows, [r.right.low for r in shown], [r.right.high for r in shown], color=_BLUE)
    axes.plot([r.right.value or 0 for r in shown], rows, "o", color=_BLUE, markersize=4)
    axes.set_yticks(rows, [printable(clipped(r.name, _NAME_LENGTH)) for r in shown], fontsize=8)
    weights = axes.secondary_yaxis("right")
    weights.set_yticks(rows, [str(record.weight) for record in shown], fontsize=8)
    weights.set_ylabel("Weight")
    busiest = f"The {len(shown)} busiest of {len(checked):,} witnesses"
    axes.set_title("Witnesses" if len(shown) == len(checked) else busiest, loc="left")
    axes.set_xlabel("Answers that were right, with 95% interval")
