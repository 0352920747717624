"""Finds the weaknesses of the data and the fit that a report must warn of."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.stats import ks_2samp

from cowitness.common.text import quoted
from cowitness.ledger.calibration.cases import Case
from cowitness.ledger.calibration.fitting import Weights
from cowitness.ledger.calibration.report import Caveat, Report
from cowitness.ledger.calibration.votes import Votes

_ENOUGH_EVENTS = 200
_ENOUGH_ANSWERS = 20
NEAR_TARGET = 0.02
_UNLIKE = 0.1
"""The gap between two distributions of agreement from which one does not stand for the other."""


def of_result(report: Report, weights: Weights) -> Iterator[Caveat]:
    if report.chosen and report.escalate is not None:
        rates = [point.escalated.value or 0 for point in report.curve]
        reached = report.chosen.escalated.value or 0
        if abs(reached - report.escalate) > NEAR_TARGET:
            beyond = [r for r in rates if (r > report.escalate) != (reached > report.escalate)]
            other = min(beyond, key=lambda rate: abs(rate - reached), default=None)
            yield Caveat(
                "target-missed",
                f"The target of {100 * report.escalate:g}% escalation cannot be met. This margin "
                f"escalates {reached:.1%}, which is the nearest"
                + ("." if other is None else f": events tie, and the next step is {other:.1%}."),
            )
    if report.judged < _ENOUGH_EVENTS:
        yield Caveat(
            "little-data",
            f"Too little data for firm figures: {report.judged} events have a truth, and "
            f"{_ENOUGH_EVENTS} or more are advisable. Go by the intervals.",
        )
    if thin := sum(record.right.total < _ENOUGH_ANSWERS for record in report.witnesses):
        yield Caveat(
            "short-records",
            f"Witnesses with fewer than {_ENOUGH_ANSWERS} checked answers, whose weights stay "
            f"near the default: {thin:,} of {len(report.witnesses):,}.",
        )
    if weights.crowded:
        yield Caveat(
            "weights-left-out",
            "One policy cannot hold every weight. Those that matter least were left at their "
            "fallback, and the figures allow for that.",
        )


def of_cases(cases: Sequence[Case], votes: Votes) -> Iterator[Caveat]:
    """`votes` holds those of `cases` that go to a vote."""
    if _truths_are_a_skewed_sample(votes):
        yield Caveat(
            "skewed-truths",
            "Witnesses agree more, or less, on the events with a truth than on the rest, as when "
            "only disputes get a ruling. The error holds for the former alone, whatever its "
            "interval says. Find the truth of a random sample of events.",
        )
    if single := len(cases) - len(votes.judged):
        yield Caveat(
            "single-witness", f"Events left out because one witness makes no vote: {single:,}."
        )
    if partial := np.sum((votes.per_event(votes.question_known) > 0) & ~votes.judged):
        yield Caveat(
            "partial-truths",
            f"Events with part of their truth, which teach the weights but are not counted in "
            f"the error: {partial:,}.",
        )
    yield from _of_fields(cases, votes)


def _of_fields(cases: Sequence[Case], votes: Votes) -> Iterator[Caveat]:
    stated: set[str] = set()
    told: set[str] = set()
    matches: Counter[str] = Counter()
    for case in cases:
        truth = case.truth or {}
        told.update(truth)
        for claim in filter(None, case.claims.values()):
            stated.update(claim)
            matches.update(field for field in truth if claim.get(field, claim) == truth[field])
    near = np.unique(votes.question_column[votes.option_question[votes.option_right]])
    matches.update(filter(None, (votes.columns[at] for at in near.tolist())))
    for code, fields, message in (
        (
            "unjudged-fields",
            stated - told,
            "No truth gives these fields, so no error in them is counted",
        ),
        ("unclaimed-fields", told - stated, "No witness states these fields of the truths"),
        (
            "truth-mismatch",
            (stated & told) - matches.keys(),
            "No witness ever agrees with the truth in these fields, which may need a type",
        ),
    ):
        if fields:
            yield Caveat(code, f"{message}: {_some(fields)}.")


def _truths_are_a_skewed_sample(votes: Votes) -> bool:
    agreement, rest = votes.agreement().lead, ~votes.judged
    if not rest.any():
        return False
    test = ks_2samp(agreement[votes.judged], agreement[rest], method="asymp")
    return bool(test.statistic * rest.mean() > _UNLIKE and test.pvalue < 0.01)


def _some(names: Iterable[str], most: int = 5) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(map(quoted, listed[:most])) + more
