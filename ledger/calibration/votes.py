"""Holds cases as flat arrays, to run the weighted vote on all of them at once.

Fitting needs thousands of votes on every case, and their gradients, so it cannot call the ledger's
own vote. Tests hold the two equal. The terms, from the top down:

- An event asks one *question*, or one per field. A *column* is that field, or None.
- A question's *options* are the distinct answers given. With a tolerance they are in order.
- A *camp* is an option and the near options above it. Without a tolerance it is the option alone.
- A *seat* is one witness in one question. It backs an option, or is silent and counts against all.
- A *cell* is one weight: a witness's, in one column.

An array such as `option_question` gives each option's question, and is sorted by that question.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

NOBODY = -1


class Race(NamedTuple):
    """Who leads each question, and by how much."""

    first: Ints
    """Per question: the leading camp."""
    second: Ints
    """Per question: the runner-up, as a place among the upward and downward runs, or NOBODY."""
    lead: Floats
    """Per question."""
    camp_lead: Floats


class VoteResult(NamedTuple):
    """Per event: the largest margin under which it proceeds, and whether it then is wrong."""

    lead: Floats
    wrong: Flags
    """Under the smallest margin."""
    wrong_at: Callable[[float], Flags]
    """The margin says which camps and optional fields win, and so can change the result."""


@dataclass(frozen=True)
class Votes:
    """Every seat in every question of the cases, as `tabulate` builds it."""

    witnesses: Sequence[str]
    columns: Sequence[str | None]
    """The fields, or just None when claims are compared whole."""
    judged: Flags
    """Per event: whether the truth is known well enough to call any outcome right or wrong."""
    quorate: Flags
    """Per event: whether every required question has `min_witnesses` answers."""
    question_event: Ints
    question_column: Ints
    question_known: Flags
    question_required: Flags
    question_quorate: Flags
    question_ordered: Flags
    option_question: Ints
    option_right: Flags
    option_below: Ints
    option_above: Ints
    """These two count the options below and above it that are within its tolerance."""
    seat_question: Ints
    seat_option: Ints
    """NOBODY for a silent witness."""
    seat_witness: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.witnesses), len(self.columns)

    def outcome(self, weights: Floats) -> VoteResult:
        """`weights` has one entry per cell. Whole numbers give exactly the ledger's result."""
        race, (backing, _) = self.race(weights.ravel()), self.count(weights.ravel())

        def in_winning_camps(margin: float) -> Floats:
            enough = np.minimum(race.lead, margin)[self.option_question]
            return backing * (self.downwards(np.where(race.camp_lead >= enough, 1.0, 0.0)) > 0)

        return self._outcome(race.lead, race.first, in_winning_camps, least=1)

    def agreement(self) -> VoteResult:
        """Under equal weights, with the leader's share of the seats in place of its lead."""
        backing, against = self.count(np.ones(np.prod(self.shape)))
        first, top = self._best(self.upwards(backing))
        share = top / (self.per_question(backing) + against).clip(1)
        return self._outcome(share, first, lambda _: backing, least=np.nextafter(0.5, 1))

    def race(self, weights: Floats) -> Race:
        backing, against = self.count(weights)
        owner, options = self.option_question, len(backing)
        runs = np.concatenate([self.upwards(backing), self.downwards(backing), [NOBODY]])
        # The runner-up lies wholly below a camp or wholly above it. The places wrap to NOBODY.
        own, stop = np.arange(options), self._stop
        below = options + _running_best(runs[options:-1], owner)[own - 1]
        above = options - 1 - _running_best(runs[:options][::-1], -owner[::-1])[::-1]
        below = np.where(own > self.first_option[owner], below, NOBODY)
        above = np.where(np.append(owner, NOBODY)[stop] == owner, above[stop % options], NOBODY)
        rival = np.where(runs[above] >= runs[below], above, below)
        leads = runs[:options] - runs[rival].clip(0) - against[owner]
        first, lead = self._best(leads)
        return Race(first, rival[first], lead, leads)

    def upwards(self, by_option: Floats) -> Floats:
        """For each option, the sum over it and the near ones above it."""
        return _sums(by_option, np.arange(len(by_option)), self._stop) if self._near else by_option

    def downwards(self, by_option: Floats) -> Floats:
        """The same below, which also carries a gradient back through `upwards`."""
        own = np.arange(len(by_option))
        return _sums(by_option, own - self.option_below, own + 1) if self._near else by_option

    def around(self, by_option: Floats) -> Floats:
        """For each option, the sum over all that are near it. It is its own transpose."""
        return self.upwards(by_option) + (self.downwards(by_option) - by_option)

    def count(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weight behind each option, and the weight against each question's leader."""
        options = len(self.option_question)
        sums = _total(self._seat_pile, weights[self.seat_cell], options + len(self.question_event))
        return sums[:options], sums[options:]

    def slope(self, by_backing: Floats, by_against: Floats) -> Floats:
        """Carries a gradient back through `count`."""
        by_seat = np.concatenate([by_backing, by_against])[self._seat_pile]
        return _total(self.seat_cell, by_seat, int(np.prod(self.shape)))

    def per_event(self, by_question: Floats | Flags) -> Floats:
        return _total(self.question_event, by_question, len(self.judged))

    def per_question(self, by_option: Floats | Flags) -> Floats:
        return _total(self.option_question, by_option, len(self.question_event))

    def select(self, events: Flags) -> "Votes":
        """The same arrays for only some of the events."""
        questions = events[self.question_event]
        options, seats = questions[self.option_question], questions[self.seat_question]
        event, question, option = (np.cumsum(kept) - 1 for kept in (events, questions, options))
        backed = self.seat_option[seats]
        return Votes(
            self.witnesses,
            self.columns,
            judged=self.judged[events],
            quorate=self.quorate[events],
            question_event=event[self.question_event[questions]],
            question_column=self.question_column[questions],
            question_known=self.question_known[questions],
            question_required=self.question_required[questions],
            question_quorate=self.question_quorate[questions],
            question_ordered=self.question_ordered[questions],
            option_question=question[self.option_question[options]],
            option_right=self.option_right[options],
            option_below=self.option_below[options],
            option_above=self.option_above[options],
            seat_question=question[self.seat_question[seats]],
            seat_option=np.where(backed == NOBODY, NOBODY, option[backed]),
            seat_witness=self.seat_witness[seats],
        )

    @cached_property
    def first_option(self) -> Ints:
        return np.flatnonzero(np.diff(self.option_question, prepend=NOBODY))

    @cached_property
    def seat_cell(self) -> Ints:
        return self.seat_witness * len(self.columns) + self.question_column[self.seat_question]

    @cached_property
    def _seat_pile(self) -> Ints:
        """Where `count` adds each seat's weight: the options come first, then the questions."""
        against = len(self.option_question) + self.seat_question
        return np.where(self.seat_option == NOBODY, against, self.seat_option)

    @cached_property
    def _near(self) -> bool:
        """Whether any tolerance applies. A fit takes 1.4 times as long if it always assumes so."""
        return bool(self.option_above.any())

    @cached_property
    def _stop(self) -> Ints:
        return np.arange(len(self.option_question)) + self.option_above + 1

    def _outcome(
        self, leads: Floats, first: Ints, votes_at: Callable[[float], Floats], least: float
    ) -> VoteResult:
        """`votes_at` gives the votes whose median is the value of a field with a tolerance."""
        required, ordered = self.question_required, self.question_ordered
        lead = np.full(len(self.judged), np.inf)
        np.minimum.at(lead, self.question_event[required], leads[required])

        def wrong_at(margin: float) -> Flags:
            value = (
                np.where(ordered, self._median(votes_at(margin)), first) if self._near else first
            )
            stated = required | (self.question_quorate & (leads >= margin))
            return self.per_event(stated & self.question_known & ~self.option_right[value]) > 0

        return VoteResult(np.where(self.quorate, lead, 0), wrong_at(least), wrong_at)

    def _median(self, weights: Floats) -> Ints:
        """Per question: the lower weighted median of its options."""
        owner, so_far = self.option_question, np.cumsum(weights)
        so_far -= (so_far - weights)[self.first_option][owner]
        short = self.per_question(2 * so_far < self.per_question(weights)[owner])
        return self.first_option + short.astype(np.intp)

    def _best(self, by_option: Floats) -> tuple[Ints, Floats]:
        """Per question: the last option with the largest value, and that value."""
        most = np.maximum.reduceat(by_option, self.first_option)
        places = np.where(by_option == most[self.option_question], np.arange(len(by_option)), 0)
        return np.maximum.reduceat(places, self.first_option), most


def _total(owner: Ints, values: Floats | Flags, owners: int) -> Floats:
    return np.bincount(owner, values, owners).astype(np.float64, copy=False)


def _sums(values: Floats, starts: Ints, stops: Ints) -> Floats:
    return np.add.reduceat(np.append(values, 0), np.column_stack([starts, stops]).ravel())[::2]


def _running_best(values: Floats, owner: Ints) -> Ints:
    """For each place, where its owner's largest value so far stands."""
    lifted = values + owner * (values.max(initial=0) + 1)
    is_best = lifted == np.maximum.accumulate(lifted)
    return np.maximum.accumulate(np.where(is_best, np.arange(len(values)), 0))
