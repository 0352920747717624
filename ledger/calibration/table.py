"""Cases as flat arrays, and the ledger's weighted vote on all of them at once.

An event asks one question, or one per field. A question has options, the distinct answers given.
A seat is a witness, or a group that counts once, and backs one option or stands against them all.
A cell is one weight: a witness's, in one column. Each array is sorted by the level above it.
"""

from collections.abc import Sequence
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
    """Per question: the leading option, the runner-up (or NOBODY), and the lead that counts."""

    first: Ints
    second: Ints
    lead: Floats


class Outcome(NamedTuple):
    """Per event: the largest margin under which it proceeds, and whether it then is wrong."""

    lead: Floats
    wrong: Flags


@dataclass(frozen=True)
class Table:
    witnesses: Sequence[str]
    columns: Sequence[str | None]
    """The fields, or just None when claims are compared whole."""
    judged: Flags
    """Per event: whether the truth is known well enough to call any outcome right or wrong."""
    quorate: Flags
    question_event: Ints
    question_column: Ints
    question_known: Flags
    option_question: Ints
    option_right: Flags
    seat_question: Ints
    seat_option: Ints
    member_seat: Ints
    member_cell: Ints
    answer_option: Ints
    answer_witness: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.witnesses), len(self.columns)

    def outcome(self, weights: Floats) -> Outcome:
        """`weights` has one entry per cell. Whole numbers give exactly the ledger's result."""
        race = self.race(weights)
        return self._weakest(race.lead, race.first)

    def agreement(self) -> Outcome:
        """Under equal weights, with the leader's share of the seats in place of its lead."""
        backing, against = self.count(np.ones(np.prod(self.shape)))
        first, top = self._best(backing)
        return self._weakest(top / (self.per_question(backing) + against), first)

    def race(self, weights: Floats) -> Race:
        backing, against = self.count(weights)
        first, top = self._best(backing)
        backing[first] = NOBODY
        second, rest = self._best(backing)
        return Race(first, np.where(rest < 0, NOBODY, second), top - rest.clip(0) - against)

    def count(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weight behind each option, and the weight against each question's leader."""
        options = len(self.option_question)
        sums = _total(self._seat_pile, weights[self._seat_cell(weights)], self._piles)
        return sums[:options], sums[options:]

    def slope(self, weights: Floats, by_backing: Floats, by_against: Floats) -> Floats:
        """Carries a gradient back through `count`."""
        by_seat = np.concatenate([by_backing, by_against])[self._seat_pile]
        return _total(self._seat_cell(weights), by_seat, len(weights))

    def per_event(self, by_question: Floats | Flags) -> Floats:
        return _total(self.question_event, by_question, len(self.judged))

    def per_question(self, by_option: Floats | Flags) -> Floats:
        return _total(self.option_question, by_option, len(self.question_event))

    def select(self, events: Flags) -> "Table":
        questions = events[self.question_event]
        options, seats = questions[self.option_question], questions[self.seat_question]
        members, answers = seats[self.member_seat], options[self.answer_option]
        event, question, option, seat = (
            np.cumsum(kept) - 1 for kept in (events, questions, options, seats)
        )
        backed = self.seat_option[seats]
        return Table(
            self.witnesses,
            self.columns,
            judged=self.judged[events],
            quorate=self.quorate[events],
            question_event=event[self.question_event[questions]],
            question_column=self.question_column[questions],
            question_known=self.question_known[questions],
            option_question=question[self.option_question[options]],
            option_right=self.option_right[options],
            seat_question=question[self.seat_question[seats]],
            seat_option=np.where(backed == NOBODY, NOBODY, option[backed]),
            member_seat=seat[self.member_seat[members]],
            member_cell=self.member_cell[members],
            answer_option=option[self.answer_option[answers]],
            answer_witness=self.answer_witness[answers],
        )

    @cached_property
    def first_option(self) -> Ints:
        return _starts(self.option_question)

    @property
    def _piles(self) -> int:
        return len(self.option_question) + len(self.question_event)

    @cached_property
    def _seat_pile(self) -> Ints:
        against = len(self.option_question) + self.seat_question
        return np.where(self.seat_option == NOBODY, against, self.seat_option)

    def _weakest(self, by_question: Floats, first: Ints) -> Outcome:
        lead = np.full(len(self.judged), np.inf)
        np.minimum.at(lead, self.question_event, by_question)
        missed = self.question_known & ~self.option_right[first]
        return Outcome(np.where(self.quorate, lead, 0), self.per_event(missed) > 0)

    def _seat_cell(self, weights: Floats) -> Ints:
        if len(self.member_cell) == len(self.seat_option):
            return self.member_cell
        heaviest, _ = _largest(
            weights[self.member_cell], self.member_seat, _starts(self.member_seat)
        )
        return self.member_cell[heaviest]

    def _best(self, backing: Floats) -> tuple[Ints, Floats]:
        return _largest(backing, self.option_question, self.first_option)


def _total(owner: Ints, values: Floats | Flags, owners: int) -> Floats:
    return np.bincount(owner, values, owners).astype(np.float64, copy=False)


def _starts(owner: Ints) -> Ints:
    return np.flatnonzero(np.diff(owner, prepend=NOBODY))


def _largest(values: Floats, owner: Ints, starts: Ints) -> tuple[Ints, Floats]:
    """Each owner's largest value, and where it stands."""
    most = np.maximum.reduceat(values, starts)
    places = np.where(values == most[owner], np.arange(len(values)), 0)
    return np.maximum.reduceat(places, starts), most
