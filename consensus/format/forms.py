"""A policy's typed fields. A closed form also says which fields a claim has."""

import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, model_validator

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, quoted
from cowitness.consensus.format import durations, limits
from cowitness.consensus.format.fields import NORMAL_FORMS, ORDERED, FieldType, is_normal
from cowitness.consensus.format.model import Id, Name, StrictModel
from cowitness.signing.canonical import SAFE_INTEGER

Option = Annotated[StrictInt, Field(ge=-SAFE_INTEGER, le=SAFE_INTEGER)] | Id
Voters = Annotated[tuple[Name, ...], Field(min_length=1, max_length=limits.WITNESSES)]

_AMOUNT = re.compile(r"[0-9]{1,30}(\.[0-9]{1,30})?%?")
_JSON_TYPES = {"number": "number", "boolean": "boolean"}
_HOW_WRITTEN = {
    "date": "A date, like 2026-03-04.",
    "time": "A time of day, like 15:30:00.",
    "datetime": "A date and time with its offset, like 2026-03-04T15:30:00Z.",
    "note": "Free text, which is shown and never voted on.",
}


def _tolerance(within: object) -> str:
    if isinstance(within, float | Decimal) and abs(Decimal(str(within)).adjusted()) <= 30:
        return f"{Decimal(str(within)):f}"
    return durations.spelled(within)


class FieldSpec(StrictModel):
    """One field of a form. `voters`, written `from`, are the only witnesses who state it."""

    model_config = {"serialize_by_alias": True}

    type: Literal[FieldType, "choice", "set", "note"]
    of: Annotated[tuple[Option, ...], Field(min_length=1, max_length=limits.CHOICES)] | None = None
    ignore_case: StrictBool = False
    within: Annotated[str, BeforeValidator(_tolerance)] | None = None
    optional: StrictBool = False
    voters: Voters | None = Field(None, alias="from")

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.type == "choice" and not self.of:
            raise ValueError('a choice needs its options, such as of = ["yes", "no"]')
        if self.of and self.type not in ("choice", "set"):
            raise ValueError('`of` needs type = "choice" or "set"')
        if self.of and len({fold(str(option)) for option in self.of}) < len(self.of):
            raise ValueError("an option is listed twice; case is ignored")
        if self.ignore_case and self.type not in ("text", "set", "choice"):
            raise ValueError('ignore_case needs type = "text" or "set"')
        if self.within is not None and self.type not in ORDERED:
            raise ValueError("within needs the type number, date, time or datetime")
        if self.voters and self.type == "note":
            raise ValueError("no one votes on a note, so leave `from` out")
        if self.voters and len(set(map(fold, self.voters))) < len(self.voters):
            raise ValueError("`from` lists a witness twice")
        _ = self.tolerance
        return self

    @cached_property
    def tolerance(self) -> Fraction:
        """An amount, a share or seconds. With none, values agree only if they are equal."""
        within = self.within or "0"
        if self.type != "number":
            try:
                return Fraction() if within == "0" else durations.seconds_in(within)
            except ValueError as error:
                raise ValueError(f"within {error}") from None
        if not _AMOUNT.fullmatch(within) or ("%" in within and Fraction(within[:-1]) >= 100):
            raise ValueError('within takes an amount, such as 0.005, or a share below "100%"')
        return Fraction(within[:-1]) / 100 if "%" in within else Fraction(within)

    @property
    def required(self) -> bool:
        return not self.optional and self.type != "note"

    def near(self, a: Fraction, b: Fraction) -> bool:
        """For two magnitudes (invariant 11)."""
        of = max(abs(a), abs(b)) if "%" in (self.within or "") else 1
        return abs(a - b) <= self.tolerance * of

    def is_normal(self, value: object) -> bool:
        match self.type:
            case "set":
                members = isinstance(value, list) and all(map(self.is_member, value))
                return members and isinstance(value, list) and value == as_set(value)
            case "choice" | "note":
                return self.is_member(value) if self.of else is_normal("text", value)
            case "text" if self.ignore_case:
                return isinstance(value, str) and fold(value) == value
            case kind:
                return is_normal(kind, value)

    def is_member(self, value: object) -> bool:
        """Whether a choice may be this, or a set hold it."""
        if self.of:
            return type(value) in (str, int) and value in self.of
        if isinstance(value, str) and self.ignore_case:
            return fold(value) == value
        return is_normal("text", value) or is_normal("number", value)

    def normal_form(self) -> str:
        """In words, for a message."""
        each = f"one of {quoted(', '.join(map(str, self.of)), 400)}" if self.of else "text"
        if self.ignore_case and not self.of:
            each += " in lower case"
        if self.type == "set":
            return f"a sorted list without repeats, each item {each}"
        return each if self.of or self.ignore_case else NORMAL_FORMS.get(self.type, each)

    def schema_of_values(self) -> dict[str, Any]:
        if self.type == "set":
            any_member = {"anyOf": [{"type": "string"}, {"type": "number"}]}
            return {"type": "array", "items": schema_of_options(self.of) if self.of else any_member}
        if self.of:
            return schema_of_options(self.of)
        how = {"description": _HOW_WRITTEN[self.type]} if self.type in _HOW_WRITTEN else {}
        return {"type": _JSON_TYPES.get(self.type, "string"), **how}


def schema_of_options(options: Collection[str | int | None]) -> dict[str, Any]:
    """JSON Schema in which each `enum` has one `type`, as the providers of models require."""
    branches: list[dict[str, Any]] = [
        {"type": name, "enum": some}
        for name, kind in (("string", str), ("integer", int))
        if (some := [each for each in options if isinstance(each, kind)])
    ]
    if None in options:
        branches.append({"type": "null"})
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def as_set(members: Iterable[Any]) -> list[Any]:
    """A set's normal form: numbers by value, then text by code point."""
    return sorted(set(members), key=lambda member: (isinstance(member, str), member))


class Form:
    """A policy's fields. In a closed form, a dotted name reaches into a nested claim."""

    def __init__(self, fields: Mapping[str, FieldType | FieldSpec]) -> None:
        self.closed = any(isinstance(spec, FieldSpec) for spec in fields.values())
        self.specs = {
            name: FieldSpec(type=spec) if isinstance(spec, str) else spec
            for name, spec in fields.items()
        }
        self.tolerant = {name: spec for name, spec in self.specs.items() if spec.tolerance}
        self.questions = sorted(name for name, spec in self.specs.items() if spec.type != "note")
        self.required = [name for name, spec in self.specs.items() if spec.required and self.closed]
        self.voters = {n: frozenset(map(fold, s.voters)) for n, s in self.specs.items() if s.voters}
        """For each field with `from`, the folded names of the witnesses who vote on it."""
        dotted = fields if self.closed else {}
        self.parents = {name[:at] for name in dotted for at, dot in enumerate(name) if dot == "."}

    def may_state(self, witness: str, field: str) -> bool:
        return field not in self.voters or fold(witness) in self.voters[field]

    def left_to_others(self, witnesses: Collection[str]) -> list[str]:
        """The fields that none of these witnesses may state."""
        return [name for name in self.voters if not any(self.may_state(w, name) for w in witnesses)]

    def for_witness(self, witness: str | None) -> "Form":
        """The part of the form that a witness fills in. Without one, the whole form."""
        if witness is None or not self.voters:
            return self
        return Form({n: spec for n, spec in self.specs.items() if self.may_state(witness, n)})

    def flat(self, claim: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """The claim's values by field. Raises for one that a closed form does not have."""
        if not self.closed:
            return dict(claim)
        found: dict[str, Any] = {}
        for key, value in claim.items():
            name = f"{prefix}{key}"
            if name in self.specs:
                more = {name: value}
            elif name not in self.parents:
                raise self._unknown(name)
            elif isinstance(value, Mapping | None):  # a model writes null for what it leaves out
                more = self.flat(value or {}, f"{name}.")
            else:
                inner = ", ".join(each for each in self.specs if each.startswith(f"{name}."))
                message = f"{quoted(name)} must be an object, which holds {quoted(inner, 600)}."
                raise InvalidInput("bad-claim", message)
            if twice := found.keys() & more.keys():
                raise InvalidInput("bad-claim", f"The claim gives {quoted(min(twice))} twice.")
            found |= more
        return found

    def nested(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The claim that has these values."""
        claim: dict[str, Any] = {}
        for name, value in values.items():
            *path, last = name.split(".") if self.closed else [name]
            inner = claim
            for key in path:
                inner = inner.setdefault(key, {})
            inner[last] = value
        return claim

    def voted(self, claim: Mapping[str, Any]) -> Mapping[str, Any]:
        """The values that have a field digest: all but the notes."""
        if not self.closed:
            return claim
        return {n: value for n, value in self.flat(claim).items() if self.specs[n].type != "note"}

    def check_names(
        self, names: Iterable[str], *, whole: bool = True, witness: str | None = None
    ) -> None:
        """For the fields that a claim votes on. Unless it must be `whole`, it may lack any."""
        if not self.closed:
            return
        given = set(names)
        if unknown := given.difference(self.questions):
            raise self._unknown(min(unknown))
        own = self.for_witness(witness)
        if others := given.difference(own.questions):
            raise InvalidInput(
                "unknown-field",
                f"The policy leaves the field {quoted(min(others))} to other witnesses.",
                hint=f"The fields of {quoted(witness)} are {quoted(', '.join(own.specs), 600)}.",
            )
        if missing := [name for name in own.required if name not in given and whole]:
            wanted = "; ".join(f"{quoted(n)} ({self.specs[n].normal_form()})" for n in missing[:8])
            raise InvalidInput(
                "missing-field",
                f"The claim lacks {wanted}{' and more' if len(missing) > 8 else ''}.",
                hint="Give every field of the form that is not optional, or abstain.",
            )

    def check_normal(self, claim: Mapping[str, Any]) -> None:
        values = self.flat(claim) if self.closed else claim
        for name, spec in self.specs.items():
            if name in values and not spec.is_normal(values[name]):
                raise InvalidInput(
                    "not-normal",
                    f"The field {quoted(name)} is not a {spec.type} in its normal form.",
                    hint=f"That is {spec.normal_form()}.",
                )
        if self.closed and self.nested(values) != claim:
            raise InvalidInput(
                "not-normal",
                "The claim is not nested as its dotted fields are.",
                hint='For "a.b", that is {"a": {"b": …}}, with no empty object.',
            )

    def schema(self, prefix: str = "") -> dict[str, Any]:
        """JSON Schema for a claim."""
        properties: dict[str, Any] = {}
        required: dict[str, None] = {}
        for name, spec in self.specs.items():
            if name.startswith(prefix):
                rest = name.removeprefix(prefix)
                key = rest.partition(".")[0] if self.closed else rest
                if key == rest:
                    properties[key] = spec.schema_of_values()
                elif key not in properties:
                    properties[key] = self.schema(f"{prefix}{key}.")
                if name in self.required:
                    required[key] = None
        schema = {"type": "object", "properties": properties, "required": list(required)}
        return schema | {"additionalProperties": not self.closed}

    def _unknown(self, name: str) -> InvalidInput:
        hint = f"Its fields are {quoted(', '.join(self.specs), 600)}."
        return InvalidInput("unknown-field", f"The form has no field {quoted(name)}.", hint)
