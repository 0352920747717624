"""Turns cases into a `Table`, and settles what each truth can judge."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration.case import Case, Claim
from cowitness.ledger.calibration.table import NOBODY, Table
from cowitness.signing.canonical import canonical, normal
from cowitness.signing.errors import InvalidInput
from cowitness.signing.text import fold, quoted


def tabulate(cases: Sequence[Case], policy: ConsensusPolicy) -> Table:
    builder = _Builder(cases, policy)
    for case in cases:
        builder.add(case)
    return builder.table()


class _Question(NamedTuple):
    column: int
    answers: dict[str, Any]
    right: set[Any] | None
    """The answers that are right, or None where the truth is unknown."""


class _Builder:
    _FLAGS = ("judged", "quorate", "question_known", "option_right")

    def __init__(self, cases: Sequence[Case], policy: ConsensusPolicy) -> None:
        self.policy = policy
        names = sorted({name for case in cases for name in (*case.claims, *case.silent)})
        self.witnesses = sorted({fold(name): name for name in reversed(names)}.values(), key=fold)
        place = {fold(name): at for at, name in enumerate(self.witnesses)}
        self.place = {name: place[fold(name)] for name in names}
        stated = {field for case in cases for field in _stated(case)}
        self.columns = [*sorted(stated)] if policy.compare == "fields" else [None]
        self.column = {field: at for at, field in enumerate(self.columns)}
        # A field that no truth ever gives, such as a comment, is voted on but never judged.
        self.checked = stated & {field for case in cases for field in case.truth or ()}
        arrays = Table.__dataclass_fields__.keys() - {"witnesses", "columns"}
        self.rows: dict[str, list[int]] = {name: [] for name in arrays}

    def table(self) -> Table:
        arrays: dict[str, Any] = {
            name: np.array(row, dtype=np.bool_ if name in self._FLAGS else np.intp)
            for name, row in self.rows.items()
        }
        return Table(self.witnesses, self.columns, **arrays)

    def add(self, case: Case) -> None:
        seats = self._seats(case)
        heard = [self._add_question(case, seats, question) for question in self._questions(case)]
        self.rows["quorate"].append(min(heard, default=0) >= self.policy.min_witnesses)
        self.rows["judged"].append(self._is_judged(case))

    def _is_judged(self, case: Case) -> bool:
        # With part of the truth an outcome can be shown wrong but never right. Counting such
        # events either way would bend the error rate, so they only teach the weights.
        if not case.truth or self.checked.isdisjoint(case.truth):
            return False
        if self.policy.compare == "whole" and case.truth_is_whole:
            return True
        to_check = _stated(case) & self.checked
        return bool(to_check) and to_check <= case.truth.keys()

    def _questions(self, case: Case) -> Iterator[_Question]:
        claims = {name: claim for name, claim in case.claims.items() if claim is not None}
        truth = case.truth or {}
        answers: dict[str, Any]
        if self.policy.compare == "fields":
            for field in sorted(_stated(case)):
                answers = {name: _key(c[field]) for name, c in claims.items() if field in c}
                right = {_key(truth[field])} if field in truth else None
                yield _Question(self.column[field], answers, right)
        elif claims:
            answers = {name: _whole(claim) for name, claim in claims.items()}
            true = _whole({field: truth[field] for field in self.checked & truth.keys()})
            right = {
                answer
                for answer in answers.values()
                if tuple(pair for pair in answer if pair[0] in self.checked) == true
            }
            yield _Question(0, answers, right if self._is_judged(case) else None)

    def _seats(self, case: Case) -> list[Sequence[str]]:
        panel = sorted((*case.claims, *case.silent), key=self.place.__getitem__)
        groups = [*case.groups] if self.policy.groups_count_once else []
        grouped = [name for group in groups for name in group]
        if len({self.place[name] for name in panel}) < len(panel):
            raise InvalidInput("bad-case", f"Event {quoted(case.event)} lists a witness twice.")
        if len(set(grouped).intersection(panel)) < len(grouped):
            raise InvalidInput(
                "bad-case",
                f"The groups of event {quoted(case.event)} must name its witnesses, each once.",
            )
        return [*((name,) for name in panel if name not in grouped), *groups]

    def _add_question(self, case: Case, seats: list[Sequence[str]], asked: _Question) -> int:
        """Returns how many seats cast a vote."""
        rows, answers, silent = self.rows, asked.answers, set(case.silent)
        question = len(rows["question_event"])
        rows["question_event"].append(len(rows["judged"]))
        rows["question_column"].append(asked.column)
        rows["question_known"].append(asked.right is not None)

        options: dict[Any, int] = {}
        for name in sorted(answers, key=self.place.__getitem__):
            if answers[name] not in options:
                options[answers[name]] = len(rows["option_question"])
                rows["option_question"].append(question)
                rows["option_right"].append(answers[name] in (asked.right or ()))
            rows["answer_option"].append(options[answers[name]])
            rows["answer_witness"].append(self.place[name])

        heard = 0
        for seat in seats:
            said = {options[answers[name]] for name in seat if name in answers}
            if len(said) > 1 or not silent.isdisjoint(seat):
                backed = NOBODY
            elif said:
                backed, heard = said.pop(), heard + 1
            else:
                continue
            for name in seat:
                rows["member_seat"].append(len(rows["seat_option"]))
                rows["member_cell"].append(self.place[name] * len(self.columns) + asked.column)
            rows["seat_question"].append(question)
            rows["seat_option"].append(backed)
        return heard


def _stated(case: Case) -> set[str]:
    return {field for claim in case.claims.values() for field in claim or ()}


def _key(value: object) -> str | bytes:
    """Equal where digests are: 1 and 1.0 are one value, 1 and true are two."""
    return value if isinstance(value, str) and value.isascii() else canonical(normal(value))


def _whole(claim: Claim) -> tuple[tuple[str, str | bytes], ...]:
    return tuple((field, _key(claim[field])) for field in sorted(claim))
