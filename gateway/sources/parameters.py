"""The values that a source looks things up by. The agent chose them, so none is trusted."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from cowitness.common.text import quoted
from cowitness.ledger.judging import NoAnswer, Question

EVENT = "event"
"""The parameter that every question has: its event's id."""

_CHARACTERS = 4096

Parameter = str | int | float | bool
Parameters = dict[str, Parameter]


def parameters_of(question: Question, names: Iterable[str]) -> Parameters:
    """Each from the told arguments, or else the labels, or else the event. Raises `NoAnswer`."""
    found: Parameters = {}
    for name in sorted(names):
        value = _at(question.arguments, name)
        if value is None:
            value = question.labels.get(name, question.event if name == EVENT else None)
        if value is None or value == "":
            raise NoAnswer(f"The event has no argument or label {quoted(name)}.")
        if not isinstance(value, Parameter):
            raise bad_parameter(name, "is not text, a number or a boolean")
        if len(text := as_text(value)) > _CHARACTERS:
            raise bad_parameter(name, f"has more than {_CHARACTERS:,} characters")
        if "\0" in text:
            raise bad_parameter(name, "holds a zero byte")
        found[name] = value
    return found


def as_text(value: Parameter) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{Decimal(repr(value)):f}" if isinstance(value, float) else str(value)


def bad_parameter(name: str, why: str) -> NoAnswer:
    return NoAnswer(f"The parameter {quoted(name)} {why}.")


def _at(arguments: dict[str, Any], path: str) -> object:
    """The value at a dotted path. A key may be several of its steps."""
    for key, value in arguments.items():
        holds_it = path.startswith(f"{key}.") and isinstance(value, dict)
        if holds_it and (inner := _at(value, path.removeprefix(f"{key}."))) is not None:
            return inner
    return arguments.get(path)
