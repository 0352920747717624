"""Derives a tool's arguments from its verb, and reads them as models write them."""

import inspect
from collections.abc import Callable, Container
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.interfaces.parameters import (
    Function,
    Offered,
    Parameter,
    parameters_of,
    with_parameters,
)


def takes(verb: Function, *names: str) -> Callable[[Function], Function]:
    """Gives a tool these parameters of a verb, as `**given`. A model is offered no others."""
    return lambda tool: with_parameters(tool, parameters_of(verb, names), _offer)


def _offer(parameter: Parameter) -> Offered:
    text = f"In seconds. {parameter.help}" if parameter.kind == "duration" else parameter.help
    field = Field(description=text or None, gt=0 if parameter.kind == "duration" else None)
    shape = dict[str, Any] | None if parameter.json_type is Any else parameter.json_type
    annotation: Any = Annotated[shape, field]
    if parameter.kind == "list":  # a model may leave out the brackets around one item
        annotation = Annotated[annotation, BeforeValidator(lambda v: [v] if type(v) is str else v)]
    return Offered(parameter.name, annotation, parameter.default)


class NestedArgument(BaseModel):
    """An object within a tool's arguments, whose blanks count as left out too."""

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: Any) -> Any:
        return without_blanks(given, cls.model_fields) if isinstance(given, dict) else given


def read_arguments(tool: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    """Refuses unknown arguments: the SDK drops them, so a misspelt `expect` would check nothing."""
    known = inspect.signature(tool).parameters
    if unknown := given.keys() - known:
        raise InvalidInput(
            "bad-argument",
            f"{tool.__name__} has no argument {quoted(min(unknown))}.",
            hint=f"It takes: {', '.join(known) or 'none'}.",
        )
    return without_blanks(given, [n for n, each in known.items() if each.default is not each.empty])


def without_blanks(given: dict[str, Any], optional: Container[str]) -> dict[str, Any]:
    """Drops optional arguments that are null or "", since many models fill in every one."""
    return {n: value for n, value in given.items() if not (n in optional and value in (None, ""))}
