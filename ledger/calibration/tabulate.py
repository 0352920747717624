"""Turns cases into a `Table`, and settles what each truth can judge."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, quoted
from cowitness.consensus.format.fields import magnitude
from cowitness.consensus.format.forms import FieldSpec, Form
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration.case import Case, Claim
from cowitness.ledger.calibration.table import NOBODY, Flags, Table
from cowitness.signing.canonical import canonical, normal


def as_voted(case: Case, form: Form) -> Case:
    """With its claims and its truth by dotted field, and without notes."""
    if not form.closed:
        return case

    def voted(claim: Claim | None) -> Claim | None:
        values = form.voted(claim or {})
        for name in form.tolerant.keys() & values.keys():
            if not form.specs[name].is_normal(values[name]):
                hint = "Read the cases with the same base policy."
                raise InvalidInput("bad-case", f"{quoted(name)} is not in its normal form.", hint)
        return values or None

    try:
        claims = {name: voted(claim) for name, claim in case.claims.items()}
        return replace(case, claims=claims, truth=voted(case.truth))
    except InvalidInput as error:
        message = f"Event {quoted(case.event)}: {error.message}"
        raise InvalidInput("bad-case", message, error.hint) from None


def tabulate(cases: Sequence[Case], policy: ConsensusPolicy) -> Table:
    """Expects cases `as_voted`."""
    builder = _Builder(cases, policy)
    for case in cases:
        builder.add(case)
    return builder.table()


class _Question(NamedTuple):
    column: int
    answers: dict[str, Any]
    right: set[Any] | None
    """The answers that are right, or None where the truth is unknown."""
    required: bool = True
    tolerant: FieldSpec | None = None
    """With a tolerance, the answers are magnitudes."""


class _Builder:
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
        arrays = Table.__dataclass_fields__.keys() - {"witnesses", "columns", "min_orgs"}
        self._magnitudes: dict[tuple[str, Any], Fraction] = {}
        self.rows: dict[str, list[int]] = {name: [] for name in arrays}

    def table(self) -> Table:
        arrays: dict[str, Any] = {
            name: np.array(row, dtype=np.bool_ if Table.__annotations__[name] is Flags else np.intp)
            for name, row in self.rows.items()
        }
        return Table(self.witnesses, self.columns, self.policy.min_orgs or 0, **arrays)

    def add(self, case: Case) -> None:
        seats = self._seats(case)
        asked = [(self._add_question(case, seats, each), each) for each in self._questions(case)]
        quorate = [heard for heard, question in asked if question.required]
        complete = _stated(case).issuperset(self.policy.form.required)
        self.rows["quorate"].append(complete and min(quorate, default=False))
        self.rows["judged"].append(self._is_judged(case))

    def _is_judged(self, case: Case) -> bool:
        # With part of the truth an outcome can be shown wrong but never right. Counting such
        # events either way would bend the error rate, so they only teach the weights.
        if not case.truth or self.checked.isdisjoint(case.truth):
            return False
        if self.policy.compare == "whole" and case.truth_is_whole:
            return True
        to_check = set(filter(self._is_required, _stated(case))) & self.checked
        return bool(to_check) and to_check <= case.truth.keys()

    def _is_required(self, field: str) -> bool:
        return not self.policy.form.closed or self.policy.form.specs[field].required

    def _magnitude(self, spec: FieldSpec, value: Any) -> Fraction:
        if (spec.type, value) not in self._magnitudes:
            self._magnitudes[spec.type, value] = magnitude(spec.type, value)
        return self._magnitudes[spec.type, value]

    def _questions(self, case: Case) -> Iterator[_Question]:
        claims = {name: claim for name, claim in case.claims.items() if claim is not None}
        truth = case.truth or {}
        answers: dict[str, Any]
        if self.policy.compare == "fields":
            for field in sorted(_stated(case)):
                spec = self.policy.form.tolerant.get(field)
                key = partial(self._magnitude, spec) if spec else _key
                answers = {name: key(c[field]) for name, c in claims.items() if field in c}
                right: set[Any] | None = {key(truth[field])} if field in truth else None
                if spec and right:
                    right = set(filter(partial(spec.near, right.pop()), set(answers.values())))
                yield _Question(self.column[field], answers, right, self._is_required(field), spec)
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
        # In the panel's order, which decides between members of equal weight.
        seats = sorted([name for name in panel if name in group] for group in groups)
        return [*((name,) for name in panel if name not in grouped), *seats]

    def _add_question(self, case: Case, seats: list[Sequence[str]], asked: _Question) -> bool:
        """Returns whether enough seats cast a vote."""
        rows, answers, silent = self.rows, asked.answers, set(case.silent)
        question = len(rows["question_event"])
        rows["question_event"].append(len(rows["judged"]))
        rows["question_column"].append(asked.column)
        rows["question_known"].append(asked.right is not None)
        rows["question_required"].append(asked.required)
        rows["question_ordered"].append(asked.tolerant is not None)

        options = self._add_options(question, asked)
        org = {name: at for at, members in enumerate(case.orgs) for name in members}
        heard = 0
        for seat in seats:
            said = sorted(options[name] for name in seat if name in answers)
            is_split = said and said[-1] - said[0] > rows["option_above"][said[0]]
            if is_split or not silent.isdisjoint(seat):
                backed = NOBODY
            elif said:
                backed, heard = said[(len(said) - 1) // 2], heard + 1
            else:
                continue
            for name in seat:
                rows["member_seat"].append(len(rows["seat_option"]))
                rows["member_cell"].append(self.place[name] * len(self.columns) + asked.column)
                rows["member_org"].append(org.get(name, NOBODY) if name in answers else NOBODY)
            rows["seat_question"].append(question)
            rows["seat_option"].append(backed)
        rows["question_quorate"].append(heard >= self.policy.min_witnesses)
        return heard >= self.policy.min_witnesses

    def _add_options(self, question: int, asked: _Question) -> dict[str, int]:
        """Returns the option of each witness who answers."""
        rows, spec = self.rows, asked.tolerant
        names = sorted(asked.answers, key=self.place.__getitem__)
        distinct = list(dict.fromkeys(asked.answers[name] for name in names))
        if spec:
            distinct.sort()
        option = {answer: at for at, answer in enumerate(distinct, len(rows["option_question"]))}
        lowest = [_lowest_near(spec, distinct, at) for at in range(len(distinct))]
        for at, answer in enumerate(distinct):
            rows["option_question"].append(question)
            rows["option_right"].append(answer in (asked.right or ()))
            rows["option_below"].append(at - lowest[at])
            rows["option_above"].append(bisect_left(lowest, at + 1) - at - 1)
        chosen = {name: option[asked.answers[name]] for name in names}
        rows["answer_option"] += chosen.values()
        rows["answer_witness"] += map(self.place.__getitem__, names)
        return chosen


def _lowest_near(spec: FieldSpec | None, ordered: Sequence[Fraction], at: int) -> int:
    return bisect_left(ordered, True, hi=at, key=partial(spec.near, ordered[at])) if spec else at


def _stated(case: Case) -> set[str]:
    return {field for claim in case.claims.values() for field in claim or ()}


def _key(value: object) -> str | bytes:
    """Equal where digests are: 1 and 1.0 are one value, 1 and true are two."""
    return value if isinstance(value, str) and value.isascii() else canonical(normal(value))


def _whole(claim: Claim) -> tuple[tuple[str, str | bytes], ...]:
    return tuple((field, _key(claim[field])) for field in sorted(claim))
