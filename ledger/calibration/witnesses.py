"""Measures each witness's accuracy, and finds the witnesses that err together."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.stats import hypergeom

from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration.report import Bloc, WitnessAccuracy, as_rate
from cowitness.ledger.calibration.votes import NOBODY, Ints, Votes

_SIGNIFICANCE = 0.01
_LIKENESS = 0.8
"""Every pair in a bloc shares errors at least this fraction as often as its closest pair."""


def records(votes: Votes, policy: ConsensusPolicy) -> list[WitnessAccuracy]:
    """Each witness's weight and share of right answers, the heaviest first."""
    witness, question, option = _checked_answers(votes)
    answers, right = np.zeros((2, *votes.shape), dtype=np.intp)
    cell = witness, votes.question_column[question]
    np.add.at(answers, cell, 1)
    np.add.at(right, cell, votes.option_right[option])
    found = [
        WitnessAccuracy(
            name,
            policy.weight(name),
            as_rate(int(right[at].sum()), int(answers[at].sum())),
            {
                field: as_rate(int(right[at, column]), int(answers[at, column]))
                for column, field in enumerate(votes.columns)
                if field is not None and answers[at, column]
            },
        )
        for at, name in enumerate(votes.witnesses)
    ]
    return sorted(found, key=lambda record: -record.weight)


def blocs(votes: Votes) -> list[Bloc]:
    """Sets in which every pair is wrong at the same time more often than chance explains."""
    pairs = _suspect_pairs(votes)
    links: dict[int, dict[int, Bloc]] = defaultdict(dict)
    for (a, b), pair in pairs.items():
        links[a][b] = links[b][a] = pair

    found, placed = [], set[int]()
    for seed, closest in pairs.items():
        if not placed.isdisjoint(seed):
            continue
        members, loosest = [*seed], closest
        for other in links[seed[0]]:
            if other not in placed and all(member in links[other] for member in members):
                weakest = min((links[other][member] for member in members), key=_share)
                if _share(weakest) >= _LIKENESS * _share(closest):
                    members.append(other)
                    loosest = min(loosest, weakest, key=_share)
        placed.update(members)
        names = tuple(votes.witnesses[at] for at in sorted(members))
        found.append(replace(loosest, witnesses=names))
    return found


def _share(bloc: Bloc) -> float:
    """How often they give the same wrong answer, when either is wrong."""
    return bloc.alike.count / bloc.together.total


def _suspect_pairs(votes: Votes) -> dict[tuple[int, int], Bloc]:
    """Pairs that err together, the closest first, by Fisher's exact test with Bonferroni's rule."""
    witness, question, option = _checked_answers(votes)
    wrong = ~votes.option_right[option]

    def incidence(rows: Ints, columns: Ints) -> Any:
        shape = len(votes.witnesses), len(votes.option_question)
        return csr_array((np.ones(len(rows), dtype=np.intp), (rows, columns)), shape=shape)

    spoke, erred = incidence(witness, question), incidence(witness[wrong], question[wrong])
    backed = incidence(witness[wrong], option[wrong])
    alike = triu(backed @ backed.T, k=1, format="coo")
    if not alike.nnz:
        return {}
    a, b, same = alike.row, alike.col, alike.data
    meetings, errors = spoke @ spoke.T, erred @ spoke.T
    met, of_a, of_b = meetings[a, b], errors[a, b], errors[b, a]
    both = (erred @ erred.T)[a, b]
    either = of_a + of_b - both
    chance = of_a * of_b / met
    tested = triu(meetings, k=1).nnz
    suspect = np.flatnonzero(hypergeom.sf(both - 1, met, of_a, of_b) * tested < _SIGNIFICANCE)
    return {
        (int(a[at]), int(b[at])): Bloc(
            (votes.witnesses[a[at]], votes.witnesses[b[at]]),
            as_rate(int(both[at]), int(either[at])),
            float(chance[at] / (of_a[at] + of_b[at] - chance[at])),
            as_rate(int(same[at]), int(both[at])),
        )
        for at in sorted(suspect, key=lambda at: (-same[at] / either[at], a[at], b[at]))
    }


def _checked_answers(votes: Votes) -> tuple[Ints, Ints, Ints]:
    """The witness, question and option of every answer whose truth is known."""
    seats = votes.question_known[votes.seat_question] & (votes.seat_option != NOBODY)
    return votes.seat_witness[seats], votes.seat_question[seats], votes.seat_option[seats]
