"""One line of the results."""

from statistics import median


def rate(value):
    return f"{value:,.0f}/s"


def milliseconds(value):
    return f"{value * 1000:,.2f} ms" if value < 0.1 else f"{value * 1000:,.0f} ms"


def megabytes(value):
    return f"{value:,.0f} MB"


def compared(work, ours, reference, theirs, *, unit=rate):
    """`ours` and `theirs` hold a figure for each repeat."""
    ratio = median(one / other for one, other in zip(ours, theirs, strict=True))
    return row(work, unit(median(ours)), f"{reference}, {unit(median(theirs))}", f"{ratio:.2f}")


def row(work, ours, reference="", ratio=""):
    return f"| {work} | {ours} | {reference} | {ratio} |"
