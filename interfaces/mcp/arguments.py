"""Reads a tool's arguments as models write them."""

import inspect
from collections.abc import Callable, Container
from typing import Any

from pydantic import BaseModel, model_validator

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted


class NestedArgument(BaseModel):
    """An object within a tool's arguments, whose blanks count as left out too."""

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: Any) -> Any:
        return without_blanks(given, cls.model_fields) if isinstance(given, dict) else given


def read_arguments(tool: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    """The SDK drops unknown arguments, so a misspelt `expect` would turn its check off."""
    known = inspect.signature(tool).parameters
    if unknown := given.keys() - known:
        raise InvalidInput(
            "bad-argument",
            f"{tool.__name__} has no argument {quoted(min(unknown))}.",
            hint=f"It takes: {', '.join(known) or 'none'}.",
        )
    return without_blanks(given, [n for n, each in known.items() if each.default is not each.empty])


def without_blanks(given: dict[str, Any], optional: Container[str]) -> dict[str, Any]:
    """Many models fill in every argument, with null or "" for those that they have no use for."""
    return {n: value for n, value in given.items() if not (n in optional and value in (None, ""))}
