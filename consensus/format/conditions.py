"""Conditions on a claim and on an action's arguments. They are data, and never run as code."""

import json
import operator
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, model_validator

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, quoted
from cowitness.common.toml import read_toml
from cowitness.consensus.format import limits
from cowitness.consensus.format.fields import ORDERED, is_normal, magnitude, spelled_time
from cowitness.consensus.format.forms import FieldSpec, Form
from cowitness.consensus.format.model import Name, StrictModel
from cowitness.signing.canonical import canonical, normal, parse_canonical

_INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARGUMENTS = "arguments."
_CONDITION = re.compile(
    r"(arguments\.)?(`[^`]+`|[\w.-]+?)\s*(==|!=|<=|>=|<|>|(?<=\s)(?:in|contains)\b)\s*(.+)"
)
_BARE_FIELD = r"(?!(?i:true|false|none|null|inf|nan)$)[^\W\d][\w.-]*"  # never a literal
_FIELD = re.compile(f"`[^`]+`|{_BARE_FIELD}")
_PERCENTAGE = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?) ?%")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")  # some tools read "040" as octal
_HOW = (
    "a condition is a field or arguments.NAME, one of == != < <= > >= in contains, and a literal "
    "or a field, such as approve == true, region == 'eu' or arguments.amount <= owed; "
    "give several as a list, and put an odd name in backticks"
)
MISSING = object()


class Condition(StrictModel):
    """Compares a `field` of the claim, or the `argument` of that name, with a right side.

    The right side is a literal, whose canonical JSON is `value`, or the claim's field `other`.
    """

    field: Name
    op: Literal["==", "!=", "<", "<=", ">", ">=", "in", "contains"]
    value: Annotated[str, Field(max_length=limits.CONDITION_CHARACTERS)] | None = None
    argument: StrictBool = False
    other: Name | None = None

    @model_validator(mode="after")
    def _has_a_right_side(self) -> Self:
        if (self.value is None) == (self.other is None):
            raise ValueError("the right side is either a literal or a field")
        if self.other:
            return self
        literals = _as_list(self.literal)
        if (self.op == "in") != isinstance(self.literal, list) or not literals:
            raise ValueError("`in` takes a list such as ['a', 'b'], and the others one value")
        if not all(isinstance(each, str | int | float) for each in literals):
            raise ValueError("a literal is text, a number, true or false")
        return self

    @classmethod
    def parse(cls, text: object) -> Self:
        """Raises ValueError, with the way to write it."""
        short = isinstance(text, str) and len(text) <= limits.CONDITION_CHARACTERS
        match = _CONDITION.fullmatch(" ".join(str(text).strip().splitlines())) if short else None
        if match and match[4].startswith(_ARGUMENTS):
            raise ValueError(f"{quoted(text)}: an argument goes on the left side only")
        try:
            if match:
                argument, left, op, right = match.groups()
                terms = {"argument": bool(argument), "field": left.strip("`"), "op": op}
                if _FIELD.fullmatch(right):
                    return cls(**terms, other=right.strip("`"))
                return cls(**terms, value=canonical(normal(_literal(right))).decode())
        except InvalidInput as error:
            cause = error.message.removeprefix("Invalid condition: ").rstrip(".")
            raise ValueError(f"{quoted(text)}: {cause}") from None
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"{quoted(text)} cannot be read: {_HOW}")

    @cached_property
    def literal(self) -> Any:
        try:
            return MISSING if self.value is None else parse_canonical(self.value.encode())
        except InvalidInput as error:
            raise ValueError(error.message) from None

    @property
    def claim_fields(self) -> list[str]:
        """The fields of the claim that it reads."""
        return [name for name in (None if self.argument else self.field, self.other) if name]

    @property
    def rulebook(self) -> int:
        return 3 if self.argument or self.other else 2

    def __str__(self) -> str:
        left = (_ARGUMENTS if self.argument else "") + _spelled(self.field, r"[\w.-]+")
        if self.other:
            return f"{left} {self.op} {_spelled(self.other, _BARE_FIELD)}"
        return f"{left} {self.op} {json.dumps(self.literal, ensure_ascii=False)}"

    def check(self, form: Form) -> None:
        """Raises ValueError unless the condition suits the types of its fields."""
        if problem := self._problem(form):
            raise ValueError(f"{quoted(self, 200)}: {problem}")

    def reads_number(self, values: Mapping[str, Any], form: Form) -> bool:
        """Whether it reads an argument as a number, against the claim with these `values`."""
        if not self.argument or self.op == "contains":
            return False
        right = _as_list(self._right(values, form))
        return bool(right) and all(is_normal("number", each) for each in right)

    def holds(self, values: Mapping[str, Any], form: Form, arguments: object = None) -> bool:
        """A side that is missing, or of another JSON type than the other, fails."""
        spec, right = self._spec(form), self._right(values, form)
        if not self.argument:
            left = _exact(signed_value(self.field, values, form))
        elif self.reads_number(values, form):
            left = as_number(argument_at(self.field, arguments))
        else:
            left = _as_signed(argument_at(self.field, arguments), spec)
        if left is MISSING or right is MISSING or (self.op == "in") != isinstance(right, list):
            return False
        options = [_exact(_as_signed(each, spec)) for each in _as_list(right)]
        if self.op == "contains" and isinstance(left, list):
            items = map(_exact, left)
            return any(type(item) is type(options[0]) and item == options[0] for item in items)
        options = [each for each in options if type(each) is type(left)]
        if not options:
            return False
        if self.op == "contains":
            return isinstance(left, str) and options[0] in left
        if self.op not in _INEQUALITIES:
            return (left in options) == (self.op != "!=")
        compare = _INEQUALITIES[self.op]
        if isinstance(left, Decimal):
            return bool(compare(left, options[0]))
        if spec is None or spec.type not in ORDERED:  # it was written for another version's form
            return False
        if not (spec.is_normal(left) and spec.is_normal(options[0])):
            return False
        return bool(compare(magnitude(spec.type, left), magnitude(spec.type, options[0])))

    def _right(self, values: Mapping[str, Any], form: Form) -> Any:
        return signed_value(self.other, values, form) if self.other else self.literal

    def _spec(self, form: Form) -> FieldSpec | None:
        """The type by which the two sides are compared."""
        return next((form.specs[name] for name in self.claim_fields if name in form.specs), None)

    def _problem(self, form: Form) -> str | None:
        ordered = self.op in _INEQUALITIES
        quote = "; if that is text, put it in quotes"
        for name in self.claim_fields:
            if spec := form.specs.get(name):
                if problem := self._problem_with_type(spec, on_right=name == self.other):
                    return problem
            elif form.closed:
                known = quoted(", ".join(form.questions), 400)
                problem = f"the form has no field {quoted(name)}, only {known}"
                return problem + quote if name == self.other else problem
            elif name == self.other and not (ordered or self.argument):
                return f"the policy gives no type to a field {quoted(name)}{quote}"
        spec = self._spec(form)
        if self.other:
            types = {form.specs[name].type for name in self.claim_fields if name in form.specs}
            return "the two fields have different types" if ordered and len(types) > 1 else None
        if spec is None:
            if ordered and not is_normal("number", self.literal):
                return "a field with no type, or an argument, is ordered only against a number"
            return None
        fits = spec.is_member if spec.type == "set" else spec.is_normal
        if not all(fits(_as_signed(each, spec)) for each in _as_list(self.literal)):
            return f"the field is {spec.normal_form()}"
        return None

    def _problem_with_type(self, spec: FieldSpec, *, on_right: bool) -> str | None:
        ordered = self.op in _INEQUALITIES
        if spec.type == "note":
            return "a note is never voted on, so nothing can rest on it"
        if spec.tolerance and not ordered:
            return "a field with a tolerance takes only <, <=, > and >="
        if ordered and spec.type not in ORDERED:
            return f"a {spec.type} field has no order"
        if on_right:
            is_list = spec.type == "set"
            return None if is_list == (self.op == "in") else "`in` goes with a set on the right"
        if spec.type == "set" and self.op != "contains":
            return "a set takes only `contains`"
        if self.op == "contains" and spec.type not in ("set", "text"):
            return "`contains` is for a set or for text"
        return None


def value_at(field: str, values: Mapping[str, Any]) -> Any:
    """The field's value, or MISSING. A dotted name that is no field reaches into one."""
    found: Any = values
    for key in [field] if field in values else field.split("."):
        found = found.get(key, MISSING) if isinstance(found, Mapping) else MISSING
    return found


def argument_at(path: str, arguments: object) -> Any:
    """The argument at a dotted path. It is MISSING if there is none, or it has a decoy."""
    found = arguments
    for step in path.split("."):
        found = found.get(step, MISSING) if isinstance(found, Mapping) else MISSING
    return MISSING if decoy_for(path, arguments) else found


def decoy_for(path: str, arguments: object) -> str | None:
    """A key that spells a step of the path in another way, and that a tool might read instead.

    The actor writes the arguments, and could set {"pay.amount": 1} or {"Amount": 1} beside the
    real one.
    """
    found, steps = arguments, path.split(".")
    for at, step in enumerate(steps):
        if not isinstance(found, Mapping):
            break
        rest = fold(".".join(steps[at:])) + "."
        for key in found:
            if key != step and rest.startswith(f"{fold(key)}."):
                return str(key)
        found = found.get(step)
    return None


def signed_value(field: str, values: Mapping[str, Any], form: Form) -> Any:
    """As `value_at`, but MISSING for a typed field that is not in its normal form.

    That can happen, since a path into a field is signed as it was given.
    """
    value, spec = value_at(field, values), form.specs.get(field)
    return MISSING if spec and not spec.is_normal(value) else value


def as_number(argument: object) -> Any:
    """The exact Decimal in a JSON number or in plain decimal text, or else MISSING."""
    if isinstance(argument, str):
        return Decimal(argument) if _DECIMAL.fullmatch(argument) else MISSING
    return _exact(argument) if is_normal("number", argument) else MISSING


def _exact(value: Any) -> Any:
    """A number as the digits that were signed, and anything else as it is."""
    return Decimal(repr(value)) if type(value) in (int, float) else value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _spelled(name: str, bare: str) -> str:
    return name if re.fullmatch(bare, name) and not name.startswith(_ARGUMENTS) else f"`{name}`"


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
