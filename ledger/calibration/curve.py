"""Error against escalation, measured on events that the weights were not fitted to."""

from typing import NamedTuple

import numpy as np

from cowitness.ledger.calibration.fitting import fit
from cowitness.ledger.calibration.report import Point, Rate
from cowitness.ledger.calibration.rounding import Weights
from cowitness.ledger.calibration.table import Flags, Floats, Ints, Outcome, Table

FOLDS = 10
_POINTS = 200
_MOST_ESCALATED = 0.8
"""Recipes are compared at every escalation rate up to this."""


class _Fold(NamedTuple):
    held_out: Flags
    outcomes: list[Outcome]
    """Of every event, by each recipe as fitted without the held-out ones."""


class Trial:
    """Cross-validates the whole procedure: the fit, the choice of recipe and the margin."""

    def __init__(self, table: Table, room: int) -> None:
        """Expects the events in an order that has nothing to do with their content."""
        self._table, self._room = table, room
        dealt = np.where(table.judged, np.cumsum(table.judged), np.cumsum(~table.judged)) % FOLDS
        self._folds = [
            _Fold(dealt == k, [table.outcome(w.cells) for w in fit(table.select(dealt != k), room)])
            for k in range(FOLDS)
        ]
        self._costs = [_costs(fold, table.judged) for fold in self._folds]

    def weights(self) -> Weights:
        return fit(self._table, self._room)[_best_recipe(self._costs)]

    def curve(self, lead: Floats) -> list[Point]:
        """`lead` is every event's under the final weights. Its values are the margins on offer."""
        possible = lead[lead >= 1]
        if not len(possible):
            return []
        margins = np.unique(np.quantile(possible, np.linspace(0, 1, _POINTS + 1), method="lower"))
        shares = _share_below(lead, margins)
        counts = sum(self._held_out_counts(k, shares) for k in range(FOLDS))
        events = len(lead)
        return [
            Point(int(margin), Rate.of(events - proceeded, events), Rate.of(wrong, judged))
            for margin, (proceeded, judged, wrong) in zip(
                margins, np.transpose(counts).tolist(), strict=True
            )
        ]

    def _held_out_counts(self, k: int, shares: Floats) -> Ints:
        """How many proceed, are judged, and are wrong, at each share of escalation.

        Each fold has weights of its own, and leads come in clumps, so the final margins mean
        nothing here. The fold takes its margin that escalates as much of its own fitting events.
        """
        held_out, outcomes = self._folds[k]
        lead, wrong = outcomes[_best_recipe(self._costs[:k] + self._costs[k + 1 :])]
        own = np.unique(lead[~held_out].clip(1))
        nearest = np.abs(_share_below(lead[~held_out], own) - shares[:, None]).argmin(axis=1)
        judged = held_out & self._table.judged
        return np.array(
            [_reaching(lead[which], own[nearest]) for which in (held_out, judged, judged & wrong)]
        )


def _reaching(leads: Floats, margins: Floats) -> Ints:
    return len(leads) - np.searchsorted(np.sort(leads), margins)


def _share_below(leads: Floats, margins: Floats) -> Floats:
    return 1 - _reaching(leads, margins) / len(leads)


def _costs(fold: _Fold, judged: Flags) -> Floats:
    """Per recipe and held-out event: what it adds to the area under the curve of error."""
    which, rows = fold.held_out & judged, []
    for lead, wrong in fold.outcomes:
        lead = lead[which]
        rank = (_share_below(lead, lead) + _share_below(lead, lead + 1)) / 2
        rows.append(wrong[which] * -np.log1p(-rank.clip(max=_MOST_ESCALATED)))
    return np.array(rows)


def _best_recipe(costs: list[Floats]) -> int:
    """The one that beats the first by most, after one and a half standard errors are taken off."""
    cost = np.concatenate(costs, axis=1)
    gain = cost[0] - cost
    return int(np.argmax(gain.mean(axis=1) - 1.5 * gain.std(axis=1) / np.sqrt(gain.shape[1])))
