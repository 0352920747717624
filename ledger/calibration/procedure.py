"""Runs a calibration: fits weights, picks the margin for the target, and builds the report."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration import caveats, witnesses
from cowitness.ledger.calibration.cases import Case, History
from cowitness.ledger.calibration.curve import Candidate, candidates
from cowitness.ledger.calibration.fitting import room_beside
from cowitness.ledger.calibration.report import (
    Calibration,
    Caveat,
    Point,
    Report,
    TargetUnmet,
    as_rate,
)
from cowitness.ledger.calibration.tabulate import as_voted, tabulate
from cowitness.ledger.calibration.votes import Flags, Votes

FEWEST_JUDGED = 30


def run(
    cases: Iterable[Case], draft: ConsensusPolicy, escalate: float | None, max_error: float | None
) -> Calibration:
    """`draft` is the policy in all but its weights and margin. Expects exactly one target."""
    every = [as_voted(case, draft.form) for case in _shuffled(cases)]
    voted = [case for case in every if len(case.claims) + len(case.silent) != 1]
    votes = tabulate(voted, draft)
    _require_truths(votes, len(every) - len(voted))

    offers = candidates(votes, room_beside(draft, votes))
    if max_error is None:
        candidate, chosen = _nearest(offers, escalate or 0)
    else:
        candidate = next(offers)
        chosen = _most_lenient(candidate, votes, max_error)
    settings = draft.model_dump(exclude_defaults=True) | candidate.weights.settings(votes)
    report = Report(
        events=len(voted),
        judged=int(votes.judged.sum()),
        escalate=escalate,
        max_error=max_error,
        chosen=chosen,
        curve=candidate.curve,
        baselines=_baselines(votes),
        witnesses=witnesses.records(votes, ConsensusPolicy(**settings)),
        blocs=witnesses.blocs(votes),
        caveats=(),
    )
    notes = cases.notes if isinstance(cases, History) else ()
    found = [
        *caveats.of_result(report, candidate.weights),
        *caveats.of_cases(every, votes),
        *(Caveat("input", note) for note in notes),
    ]
    report = replace(report, caveats=found)
    if report.chosen is None:
        raise _unmet(report)
    return Calibration(ConsensusPolicy(**settings | {"margin": report.chosen.margin}), report)


def _shuffled(cases: Iterable[Case]) -> list[Case]:
    """Sorts by the hash of the event, so that the order of rows and files changes nothing."""
    by_event: dict[str, Case] = {}
    for case in cases:
        if case.event in by_event:
            raise InvalidInput("bad-case", f"Event {quoted(case.event)} is given twice.")
        by_event[case.event] = case
    order = sorted(by_event, key=lambda event: hashlib.sha256(event.encode()).digest())
    return [by_event[event] for event in order]


def _require_truths(votes: Votes, single: int) -> None:
    judged = int(votes.judged.sum())
    if judged < FEWEST_JUDGED:
        alone = f" Another {single:,} have a single witness, and so no vote." if single else ""
        raise InvalidInput(
            "too-little-data",
            f"Too little data: the truth of every field is known for {judged:,} of "
            f"{len(votes.judged):,} events, and calibration needs at least {FEWEST_JUDGED}.{alone}",
            "Gather a few hundred, and check that the truths name events and fields as the "
            "claims do.",
        )
    if not votes.option_right.any():
        raise InvalidInput(
            "truth-mismatch",
            f"No witness agrees with the truth in any of {judged:,} events.",
            "If claims and truths spell values differently, give the base policy field types.",
        )


def _nearest(offers: Iterable[Candidate], escalate: float) -> tuple[Candidate, Point | None]:
    """The first candidate that comes near the target, or else the one that comes nearest."""

    def miss(point: Point | None) -> float:
        return abs((point.escalated.value or 0) - escalate) if point else 1

    found = [(offer, min(offer.curve, key=miss, default=None)) for offer in offers]
    return min(found, key=lambda pair: max(miss(pair[1]), caveats.NEAR_TARGET))


def _most_lenient(candidate: Candidate, votes: Votes, max_error: float) -> Point | None:
    lead, _, wrong_at = candidate.fitted
    for point in candidate.curve:
        # The folds' weights are not quite the final ones, which must therefore pass as well.
        margin = point.margin or 0
        as_fitted = _point(votes, lead >= margin, wrong_at(margin))
        if max(point.error.high, as_fitted.error.high) <= max_error:
            return point
    return None


def _baselines(votes: Votes) -> dict[str, Point]:
    agreement, wrong, wrong_at = votes.agreement()
    return {
        "majority": _point(votes, agreement > 0.5, wrong),
        "unanimous": _point(votes, agreement == 1, wrong_at(1)),
    }


def _point(votes: Votes, proceeds: Flags, wrong: Flags) -> Point:
    judged = proceeds & votes.judged
    return Point(
        None,
        as_rate(int(np.sum(~proceeds)), len(proceeds)),
        as_rate(int(np.sum(judged & wrong)), int(np.sum(judged))),
    )


def _unmet(report: Report) -> TargetUnmet:
    measured = [point for point in report.curve if point.error.total]
    if report.max_error is None or not measured:
        return TargetUnmet(
            "target-unmet",
            "The target cannot be met: no margin lets an event proceed.",
            "Check the witnesses' records, and the base policy's min_witnesses.",
            report,
        )
    best = min(measured, key=lambda point: point.error.high)
    goal = f"The target of at most {100 * report.max_error:g}% error cannot be met"
    closest = (
        f"The closest margin escalates {best.escalated.value:.1%} and is wrong on "
        f"{best.error.count:,} of {best.error.total:,} events, which allows an error of up to "
        f"{best.error.high:.1%}."
    )
    if (best.error.value or 0) < report.max_error:
        message = f"{goal} with so little data. {closest}"
        hint = "Gather more events with their truth, or allow more error."
    else:
        message = f"{goal} by these witnesses. {closest}"
        hint = "Allow more error, add witnesses that err differently, or ask an oracle."
    return TargetUnmet("target-unmet", message, hint, report)
