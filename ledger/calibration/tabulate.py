"""Builds the arrays of `Votes` from cases, and decides which events their truths can judge."""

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
from cowitness.ledger.calibration.cases import Case
from cowitness.ledger.calibration.votes import NOBODY, Flags, Votes
from cowitness.ledger.claims.drafting import Claim
from cowitness.signing.canonical import canonical, normal


def as_voted(case: Case, form: Form) -> Case:
    """The case as a form votes on it: its claims and its truth by dotted field, without notes."""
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


def tabulate(cases: Sequence[Case], policy: ConsensusPolicy) -> Votes:
    """Expects cases that `as_voted` has returned."""
    builder = _Builder(cases, policy)
    for case in cases:
        builder.add(case)
    return builder.votes()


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
        arrays = Votes.__dataclass_fields__.keys() - {"witnesses", "columns"}
        self.rows: dict[str, list[int]] = {name: [] for name in arrays}

    def votes(self) -> Votes:
        arrays: dict[str, Any] = {
            name: np.array(row, dtype=np.bool_ if Votes.__annotations__[name] is Flags else np.intp)
            for name, row in self.rows.items()
        }
        return Votes(self.witnesses, self.columns, **arrays)

    def add(self, case: Case) -> None:
        panel = sorted((*case.claims, *case.silent), key=self.place.__getitem__)
        if len({self.place[name] for name in panel}) < len(panel):
            raise InvalidInput("bad-case", f"Event {quoted(case.event)} lists a witness twice.")
        questions = list(self._questions(case))
        for question in questions:
            self._add_question(
                question, [n for n in panel if n in question.answers or n in case.silent]
            )
        heard = min((len(each.answers) for each in questions if each.required), default=0)
        complete = _stated(case).issuperset(self.policy.form.required)
        self.rows["quorate"].append(complete and heard >= self.policy.min_witnesses)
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

    def _questions(self, case: Case) -> Iterator[_Question]:
        claims = {name: claim for name, claim in case.claims.items() if claim is not None}
        truth = case.truth or {}
        answers: dict[str, Any]
        if self.policy.compare == "fields":
            for field in sorted(_stated(case)):
                spec = self.policy.form.tolerant.get(field)
                key = partial(magnitude, spec.type) if spec else _key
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

    def _add_question(self, asked: _Question, seated: Sequence[str]) -> None:
        rows, spec = self.rows, asked.tolerant
        question = len(rows["question_event"])
        rows["question_event"].append(len(rows["judged"]))
        rows["question_column"].append(asked.column)
        rows["question_known"].append(asked.right is not None)
        rows["question_required"].append(asked.required)
        rows["question_quorate"].append(len(asked.answers) >= self.policy.min_witnesses)
        rows["question_ordered"].append(spec is not None)

        distinct = list(dict.fromkeys(asked.answers[n] for n in seated if n in asked.answers))
        if spec:
            distinct.sort()
        option = {answer: at for at, answer in enumerate(distinct, len(rows["option_question"]))}
        lowest = [_lowest_near(spec, distinct, at) for at in range(len(distinct))]
        for at, answer in enumerate(distinct):
            rows["option_question"].append(question)
            rows["option_right"].append(answer in (asked.right or ()))
            rows["option_below"].append(at - lowest[at])
            rows["option_above"].append(bisect_left(lowest, at + 1) - at - 1)

        for name in seated:
            rows["seat_question"].append(question)
            rows["seat_option"].append(option.get(asked.answers.get(name), NOBODY))
            rows["seat_witness"].append(self.place[name])


def _lowest_near(spec: FieldSpec | None, ordered: Sequence[Fraction], at: int) -> int:
    return bisect_left(ordered, True, hi=at, key=partial(spec.near, ordered[at])) if spec else at


def _stated(case: Case) -> set[str]:
    return {field for claim in case.claims.values() for field in claim or ()}


def _key(value: object) -> bytes:
    """Equal where digests are: 1 and 1.0 are one value, 1 and true are two."""
    return canonical(normal(value))


def _whole(claim: Claim) -> tuple[tuple[str, bytes], ...]:
    return tuple((field, _key(claim[field])) for field in sorted(claim))
