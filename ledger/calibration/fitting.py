"""Fits weights, in two steps, and rounds them to fit in a policy.

A conditional logit gives each witness the log-odds that its vote adds to an answer, given all the
others: copiers share one weight between them. The vote, though, looks only at the smallest lead
of an event, so a second step can move the weights to where that lead sorts right from wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_expit

from cowitness.consensus.format import limits
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration.votes import NOBODY, Floats, Votes
from cowitness.signing.canonical import canonical_plain

_WEAK_PRIOR = 0.1
_ESCALATION_RATES = (0.1, 0.3, 0.5, 0.7)

UNIT = 1000
"""The weight of one unit of log-odds."""

_RECORD_BYTES = 1000
"""The statement around the policy, and the settings that calibration adds."""


class Recipe(NamedTuple):
    """How strongly a fit is regularised."""

    shrink: float
    """The precision of the prior that a witness is like the others."""
    tether: float | None
    """How firmly the second step is held to the first. None leaves that step out."""


RECIPES = (Recipe(4, None), Recipe(0.5, None), Recipe(4, 2), Recipe(4, 0.4))
"""The first is cautious, and stands unless cross-validation clearly prefers another."""


@dataclass(frozen=True, slots=True)
class Weights:
    """Whole weights, as a policy will hold them."""

    default: float
    general: Floats
    """Per witness."""
    grid: Floats
    """Per witness and column."""
    crowded: bool
    """Whether some were left at their fallback for want of space."""

    def settings(self, votes: Votes) -> dict[str, Any]:
        def listed(weights: Floats, fallback: Floats | float) -> dict[str, int]:
            return {
                votes.witnesses[at]: int(weights[at])
                for at in np.flatnonzero(weights != fallback).tolist()
            }

        return {
            "default_weight": int(self.default),
            "weights": listed(self.general, self.default),
            "field_weights": {
                field: weights
                for field, column in zip(votes.columns, self.grid.T, strict=True)
                if (weights := listed(column, self.general))
            },
        }


def fit(votes: Votes, room: int) -> list[Weights]:
    """The weights by each recipe, in at most `room` bytes of policy."""
    votes = votes.select(votes.per_event(votes.question_known) > 0)
    logits = {shrink: _logit(votes, shrink) for shrink in {recipe.shrink for recipe in RECIPES}}
    judged = votes.select(votes.judged & votes.quorate)
    fitted = [
        logits[shrink] if tether is None else _sharpen(judged, logits[shrink], tether)
        for shrink, tether in RECIPES
    ]
    return [rounded(votes, weights, room) for weights in fitted]


def _logit(votes: Votes, shrink: float) -> Floats:
    """Fits the conditional logit, on the questions that at least one witness got right."""
    owner, cells = votes.option_question, int(np.prod(votes.shape))
    answered = votes.per_question(votes.option_right) > 0

    def loss(weights: Floats) -> tuple[float, Floats]:
        backing, against = votes.count(weights)
        backing = votes.around(backing)
        of_all, share = _softmax(votes, backing)
        is_true = votes.option_right | ~answered[owner]
        of_true, true_share = _softmax(votes, np.where(is_true, backing, -np.inf))

        grid = weights.reshape(votes.shape)
        general, average = grid.mean(axis=1, keepdims=True), grid.mean()
        # A witness may be good at one field and poor at the next, so fields are held more loosely.
        pull = shrink * ((grid - general) / 4 + general - average)
        pull += _WEAK_PRIOR * (average - 1) / cells
        return (
            (of_all - of_true).sum() + (pull * (grid - 1)).sum() / 2,
            votes.slope(votes.around(share - true_share), np.zeros_like(against)) + pull.ravel(),
        )

    return _minimise(loss, np.full(cells, 0.3), steps=200)


def _softmax(votes: Votes, scores: Floats) -> tuple[Floats, Floats]:
    """The log of each question's summed odds, and each option's share of them."""
    peak = np.maximum.reduceat(scores, votes.first_option)
    odds = np.exp(scores - peak[votes.option_question])
    summed = votes.per_question(odds)
    return np.log(summed) + peak, odds / summed[votes.option_question]


def _sharpen(votes: Votes, start: Floats, tether: float) -> Floats:
    """Minimises a smoothed count of the wrong events that clear each of a few margins."""
    if not len(votes.judged):
        return start
    lead, wrong, _ = votes.outcome(start)
    softness = float(lead.std()) / 4
    if softness < 1 / UNIT:
        return start
    margins = np.quantile(lead, _ESCALATION_RATES)[:, None]
    # Escalating costs what proceeding does at that margin, so moving all leads gains nothing.
    near = np.exp(-(((lead - margins) / (2 * softness)) ** 2) / 2)
    costs = wrong - np.average(np.broadcast_to(wrong, near.shape), 1, near, keepdims=True)

    def loss(weights: Floats) -> tuple[float, Floats]:
        race = votes.race(weights)
        clearance = np.where(votes.question_required, (race.lead - margins) / softness, np.inf)
        proceeds = np.exp([votes.per_event(row) for row in log_expit(clearance)])
        risk = costs * proceeds / len(margins)
        by_lead = (risk[:, votes.question_event] * expit(-clearance)).sum(axis=0) / softness
        by_run = np.zeros((2, len(votes.option_question)))
        by_run.flat[race.first] = by_lead
        contested = race.second != NOBODY
        by_run.flat[race.second[contested]] = -by_lead[contested]
        by_backing = votes.downwards(by_run[0]) + votes.upwards(by_run[1])
        drift = weights - start
        return (
            risk.sum() + tether * (drift**2).sum() / 2,
            votes.slope(by_backing, -by_lead) + tether * drift,
        )

    return _minimise(loss, start, steps=40)


def _minimise(loss: Callable[[Floats], tuple[float, Floats]], start: Floats, steps: int) -> Floats:
    options = {"maxiter": steps, "ftol": 1e-7}
    bounds = Bounds(0, np.inf)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(found.x, dtype=np.float64)


def room_beside(base: ConsensusPolicy, votes: Votes) -> int:
    """A policy is one entry of the log, so its weights get the bytes that its settings leave."""
    rest = base.model_dump(exclude={"weights", "field_weights"})
    headings = sum(len(canonical_plain(field)) + len(":{},") for field in votes.columns)
    return limits.PAYLOAD_BYTES - _RECORD_BYTES - len(canonical_plain(rest)) - headings


def rounded(votes: Votes, log_odds: Floats, room: int) -> Weights:
    """Rounds log-odds to weights. Where a witness or a field has no data, it gets the average."""
    checked = votes.question_known[votes.seat_question]
    seen = np.bincount(votes.seat_cell[checked], minlength=len(log_odds)).reshape(votes.shape)
    grid = np.rint(log_odds * UNIT).clip(0, limits.WEIGHT).reshape(votes.shape)
    spoke = seen.sum(axis=1)
    general = np.rint((grid * seen).sum(axis=1) / spoke.clip(1))
    default = float(np.rint(general[spoke > 0].mean())) if spoke.any() else UNIT

    # Column 0 is the general weight. What moves the most weight most often is listed first.
    worth = np.column_stack([abs(general - default) * spoke, abs(grid - general[:, None]) * seen])
    entry = len(f":{int(grid.max())},")
    size = np.array([len(canonical_plain(name)) + entry for name in votes.witnesses])
    order = np.argsort(-worth, axis=None, kind="stable")
    fits = np.empty(worth.size, dtype=np.bool_)
    fits[order] = np.cumsum(size[order // worth.shape[1]]) <= room
    kept = fits.reshape(worth.shape) & (worth > 0)

    general = np.where(kept[:, 0], general, default)
    grid = np.where(kept[:, 1:], grid, general[:, None])
    return Weights(default, general, grid, crowded=bool(worth[~kept].any()))
