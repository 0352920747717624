"""Conditions on a claim: a field, an operator and a literal. Nothing is evaluated as code."""

import json
import operator
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cowitness.consensus.format import limits
from cowitness.consensus.format.fields import ORDERED, is_normal, magnitude, spelled_time
from cowitness.consensus.format.forms import FieldSpec, Form
from cowitness.consensus.format.model import Model, Name
from cowitness.consensus.format.toml import read_toml
from cowitness.signing.canonical import canonical, normal, parse_canonical
from cowitness.signing.errors import InvalidInput
from cowitness.signing.text import fold, quoted

_INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"(`[^`]+`|[\w.-]+?)\s*(==|!=|<=|>=|<|>|(?<=\s)(?:in|contains)\b)\s*(.+)")
_PERCENTAGE = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?) ?%")
_HOW = (
    "a condition is a field, one of == != < <= > >= in contains, and a literal, such as "
    "rate > 0.05, region == 'eu' or approve == true; give several as a list, "
    "and put an odd name in backticks"
)
MISSING = object()


class Condition(Model):
    """`value` is the literal in canonical JSON."""

    field: Name
    op: Literal["==", "!=", "<", "<=", ">", ">=", "in", "contains"]
    value: Annotated[str, Field(max_length=limits.CONDITION_CHARACTERS)]

    @model_validator(mode="after")
    def _has_a_literal(self) -> Self:
        if (self.op == "in") != isinstance(self.literal, list) or not self._literals:
            raise ValueError("`in` takes a list such as ['a', 'b'], and the others one value")
        if not all(isinstance(each, str | int | float) for each in self._literals):
            raise ValueError("a literal is text, a number, true or false")
        return self

    @classmethod
    def parse(cls, text: object) -> Self:
        """Raises ValueError, with the way to write it."""
        short = isinstance(text, str) and len(text) <= limits.CONDITION_CHARACTERS
        match = _CONDITION.fullmatch(" ".join(str(text).strip().splitlines())) if short else None
        try:
            if match:
                value = canonical(normal(_literal(match[3]))).decode()
                return cls(field=match[1].strip("`"), op=match[2], value=value)
        except InvalidInput as error:
            cause = error.message.removeprefix("Invalid condition: ").rstrip(".")
            raise ValueError(f"{quoted(text)}: {cause}") from None
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"{quoted(text)} cannot be read: {_HOW}")

    @cached_property
    def literal(self) -> Any:
        try:
            return parse_canonical(self.value.encode())
        except InvalidInput as error:
            raise ValueError(error.message) from None

    def __str__(self) -> str:
        plain = re.fullmatch(r"[\w.-]+", self.field)
        literal = json.dumps(self.literal, ensure_ascii=False)
        return f"{self.field if plain else f'`{self.field}`'} {self.op} {literal}"

    def check(self, form: Form) -> None:
        """Raises ValueError unless the condition suits its field's type."""
        spec = form.specs.get(self.field)
        if problem := self._problem(spec) if spec else self._problem_without_type(form):
            raise ValueError(f"{quoted(self, 200)}: {problem}")

    def holds(self, values: Mapping[str, Any], form: Form) -> bool:
        """A field that is missing, or of another JSON type than the literal, fails."""
        value, spec = value_at(self.field, values), form.specs.get(self.field)
        if spec and not spec.is_normal(value):  # a path into a field is signed as it was given
            return False
        literals = [_as_signed(each, spec) for each in self._literals]
        if self.op == "contains" and isinstance(value, list):
            return any(_alike(item, literals[0]) and item == literals[0] for item in value)
        literals = [each for each in literals if _alike(value, each)]
        if not literals:
            return False
        if self.op == "contains":
            return isinstance(value, str) and literals[0] in value
        if compare := _INEQUALITIES.get(self.op):
            kind = spec.type if spec else "number"
            return bool(compare(magnitude(kind, value), magnitude(kind, literals[0])))
        return (value in literals) == (self.op != "!=")

    @property
    def _literals(self) -> list[Any]:
        return self.literal if isinstance(self.literal, list) else [self.literal]

    def _problem(self, spec: FieldSpec) -> str | None:
        ordered = self.op in _INEQUALITIES
        if spec.type == "note":
            return "a note is never voted on, so nothing can rest on it"
        if spec.tolerance and not ordered:
            return "a field with a tolerance takes only <, <=, > and >="
        if ordered and spec.type not in ORDERED:
            return f"a {spec.type} field has no order"
        if spec.type == "set" and self.op != "contains":
            return "a set takes only `contains`"
        if self.op == "contains" and spec.type not in ("set", "text"):
            return "`contains` is for a set or for text"
        fits = spec.is_member if spec.type == "set" else spec.is_normal
        if not all(fits(_as_signed(each, spec)) for each in self._literals):
            return f"the field is {spec.normal_form()}"
        return None

    def _problem_without_type(self, form: Form) -> str | None:
        if form.closed:
            return f"the form has no such field, only {quoted(', '.join(form.questions), 400)}"
        if self.op in _INEQUALITIES and not is_normal("number", self.literal):
            return "a field with no type is ordered only against a number"
        return None


def value_at(field: str, values: Mapping[str, Any]) -> Any:
    """The field's value, or MISSING. A dotted name that is no field reaches into one."""
    found: Any = values
    for key in [field] if field in values else field.split("."):
        found = found.get(key, MISSING) if isinstance(found, Mapping) else MISSING
    return found


def _literal(text: str) -> Any:
    """As TOML writes it, or a percentage."""
    if percentage := _PERCENTAGE.fullmatch(text):
        return _json(Decimal(f"{percentage[1]}e-2"))
    return _json(read_toml(f"literal = {text}")["literal"])


def _json(value: Any) -> Any:
    if isinstance(value, list):
        return [_json(item) for item in value]
    if isinstance(value, Decimal):
        if Decimal(repr(float(value))) != value:
            raise InvalidInput("bad-number", "JSON cannot carry that number without rounding")
        return float(value)
    return spelled_time(value) if isinstance(value, date | time) else value


def _as_signed(literal: Any, spec: FieldSpec | None) -> Any:
    folds = spec and spec.ignore_case and not spec.of and isinstance(literal, str)
    return fold(literal) if folds else literal


def _alike(value: object, literal: object) -> bool:
    numbers = (int, float)
    return type(value) is type(literal) or (type(value) in numbers and type(literal) in numbers)
