"""Measures error against escalation by cross-validation, and chooses among the fitted weights."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cowitness.ledger.calibration.fitting import Weights, fit
from cowitness.ledger.calibration.report import Point, as_rate
from cowitness.ledger.calibration.votes import Flags, Floats, Ints, VoteResult, Votes

_FOLDS = 10
_POINTS = 200
_MOST_ESCALATED = 0.8
"""Recipes are compared at every rate of escalation up to this."""
_NEARLY_AS_GOOD = 1.2


class Candidate(NamedTuple):
    """One set of weights, and what each margin would do under it."""

    weights: Weights
    fitted: VoteResult
    """The outcome on the events that the weights were fitted to, which understates the error."""
    curve: list[Point]


def candidates(votes: Votes, room: int) -> Iterator[Candidate]:
    """The best weights, then any that are nearly as good, whose leads may tie elsewhere.

    Expects the events in an order that has nothing to do with their content.
    """
    dealt = np.where(votes.judged, np.cumsum(votes.judged), np.cumsum(~votes.judged)) % _FOLDS
    folds = [dealt == k for k in range(_FOLDS)]
    outcomes = [[votes.outcome(w.grid) for w in fit(votes.select(~out), room)] for out in folds]
    costs = [_costs(found, out & votes.judged) for found, out in zip(outcomes, folds, strict=True)]
    final = fit(votes, room)

    def candidate(recipe: int, by_fold: Sequence[int]) -> Candidate:
        fitted = votes.outcome(final[recipe].grid)
        trials = [(folds[k], outcomes[k][chosen]) for k, chosen in enumerate(by_fold)]
        return Candidate(final[recipe], fitted, _curve(fitted.lead, trials, votes.judged))

    # Choosing a recipe is part of the fit, so each fold is judged by the other folds' choice.
    best = _best_recipe(costs)
    yield candidate(best, [_best_recipe(costs[:k] + costs[k + 1 :]) for k in range(_FOLDS)])
    cost = np.concatenate(costs, axis=1).mean(axis=1)
    for recipe in np.argsort(cost, kind="stable").tolist():
        if recipe != best and cost[recipe] <= _NEARLY_AS_GOOD * cost[best]:
            yield candidate(recipe, [recipe] * _FOLDS)


def _curve(lead: Floats, trials: list[tuple[Flags, VoteResult]], judged: Flags) -> list[Point]:
    """Escalation and error for each margin. The margins are the leads under the final weights.

    Leads come in clumps, which lie elsewhere under each fold's weights. So a fold takes its own
    margin that escalates the same share of its fitting events. It tells the error there, and how
    many more of its held-out events escalate than that share.
    """
    possible = lead[lead >= 1]
    if not len(possible):
        return []
    margins = _spread(possible, _POINTS)
    shares = _share_below(lead, margins)
    escalated = shares * len(lead)
    proceeded, wrong = np.zeros((2, len(margins)), dtype=np.intp)
    for held_out, trial in trials:
        offered = _spread(trial.lead[~held_out].clip(1), 10 * _POINTS)
        own_shares = _share_below(trial.lead[~held_out], offered)
        nearest = np.abs(own_shares - shares[:, None]).argmin(axis=1)
        own = offered[nearest]
        surplus = _share_below(trial.lead[held_out], own) - own_shares[nearest]
        escalated += surplus * held_out.sum()
        checked = held_out & judged
        proceeded += _reaching(trial.lead[checked], own)
        wrong += [np.sum(checked & (trial.lead >= each) & trial.wrong_at(each)) for each in own]
    escalated = np.rint(escalated).clip(0, len(lead))
    return [
        Point(int(margin), as_rate(int(halted), len(lead)), as_rate(int(erred), int(passed)))
        for margin, halted, erred, passed in zip(margins, escalated, wrong, proceeded, strict=True)
    ]


def _spread(leads: Floats, steps: int) -> Floats:
    return np.unique(np.quantile(leads, np.linspace(0, 1, steps + 1), method="lower"))


def _reaching(leads: Floats, margins: Floats) -> Ints:
    return len(leads) - np.searchsorted(np.sort(leads), margins)


def _share_below(leads: Floats, margins: Floats) -> Floats:
    return 1 - _reaching(leads, margins) / len(leads)


def _costs(by_recipe: list[VoteResult], events: Flags) -> Floats:
    """Per recipe and event: what it adds to the area under the curve of error."""
    rows = []
    for lead, wrong, _ in by_recipe:
        lead = lead[events]
        rank = (_share_below(lead, lead) + _share_below(lead, lead + 1)) / 2
        rows.append(wrong[events] * -np.log1p(-rank.clip(max=_MOST_ESCALATED)))
    return np.array(rows)


def _best_recipe(costs: list[Floats]) -> int:
    """The recipe that beats the first by most, less one and a half standard errors."""
    cost = np.concatenate(costs, axis=1)
    gain = cost[0] - cost
    return int(np.argmax(gain.mean(axis=1) - 1.5 * gain.std(axis=1) / np.sqrt(gain.shape[1])))
