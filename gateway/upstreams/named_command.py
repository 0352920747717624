"""A command line with placeholders, offered as a tool, and what may be put into it."""

import json
import re
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Literal, Self
from urllib.parse import quote

import regex
from pydantic import Field, field_validator, model_validator

from cowitness.common.errors import InvalidInput
from cowitness.common.settings import Secret, Section
from cowitness.common.text import quoted
from cowitness.consensus.format.durations import Seconds
from cowitness.gateway.messages import Message

# ${NAME}, and curl's %{name} and {{name}}, are left to the program.
_PLACEHOLDER = re.compile(r"(?<![$%{])\{([A-Za-z_][\w-]*)\}", re.ASCII)
_ORIGIN = re.compile(r"https?://[^/?#]*", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_BEFORE_CODE = re.compile(
    r"-l?c|-e|--command|--eval|--execute|(.*/)?((ba|da|z)?sh|python[\d.]*|node|perl|ruby|php|awk"
    r"|env|sudo|doas|nohup|nice|exec|xargs|npx|uvx)"
)
"""What is commonly followed by a program or by code. It catches a slip, and cannot catch all."""
_MATCH_SECONDS = 0.1


class _Numeral(str):
    """A JSON number as it was written, so that the program gets what was approved."""


class CommandArgument(Section):
    """One argument of a command. With no `type`, it is text or a number."""

    type: Literal["string", "number", "integer", "boolean", "array", "object"] | None = None
    description: str | None = None
    enum: Annotated[list[str], Field(min_length=1)] | None = None
    pattern: str | None = None
    optional: bool = False

    @property
    def is_limited(self) -> bool:
        """Whether the operator has said which texts it takes."""
        return bool(self.enum or self.pattern)

    def json_schema(self) -> Message:
        found = self.model_dump(exclude_none=True, exclude={"optional"})
        anchored = {"pattern": f"^(?:{self.pattern})$"} if self.pattern else {}
        return {"type": self._types[0] if len(self._types) == 1 else self._types} | found | anchored

    def check(self, name: str, value: object) -> None:
        """Raises `bad-call`."""
        if not set(self._types) & _types_of(value):
            raise _refusal(name, f"takes a value of the type {' or '.join(self._types)}")
        if self.enum and value not in self.enum:
            raise _refusal(name, f"takes one of {', '.join(self.enum)}")
        if self.pattern and not regex.fullmatch(self.pattern, str(value), timeout=_MATCH_SECONDS):
            raise _refusal(name, f"must match {self.pattern}")

    @property
    def _types(self) -> list[str]:
        if self.type:
            return [self.type]
        return ["string"] if self.is_limited else ["string", "number"]

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.is_limited and self._types != ["string"]:
            raise ValueError("`enum` and `pattern` are for the type string")
        try:
            regex.compile(self.pattern or "")
        except regex.error as error:
            raise ValueError(f"its pattern is no regular expression: {error}") from None
        return self


class NamedCommand(Section):
    """`run` is the program and its arguments. A list alone is short for a table with only that."""

    run: Annotated[list[str], Field(min_length=1)]
    description: str | None = None
    arguments: dict[str, CommandArgument] = {}
    env: dict[str, Secret] = {}
    timeout: Seconds = 600.0

    def as_tool(self, name: str) -> Message:
        """Its entry in tools/list, which says nothing of the command line."""
        taken = self._taken()
        schema = {
            "type": "object",
            "properties": {name: argument.json_schema() for name, argument in taken.items()},
            "required": [name for name, argument in taken.items() if not argument.optional],
            "additionalProperties": False,
        }
        return {"name": name, "description": self.description or name, "inputSchema": schema}

    def command_line(self, arguments_json: bytes) -> list[str]:
        """`run` with its placeholders filled from a JSON object. Raises `bad-call`."""
        given = json.loads(arguments_json, parse_int=_Numeral, parse_float=_Numeral)
        given = {name: value for name, value in given.items() if value is not None}
        taken = self._taken()
        if unknown := sorted(given.keys() - taken.keys()):
            raise _refusal(unknown[0], "is not one that this tool takes")
        for name, argument in taken.items():
            if name in given:
                argument.check(name, given[name])
            elif not argument.optional:
                raise _refusal(name, "is missing")

        def fill(place: re.Match[str]) -> str:
            return self._text_for(place, given[place[1]], taken[place[1]])

        return [_PLACEHOLDER.sub(fill, item) for item in self.run]

    def _text_for(self, place: re.Match[str], value: str | bool, argument: CommandArgument) -> str:
        """The value as it may stand in that place, where it can only be read as a value."""
        name, item = place[1], place.string
        text = str(value).lower() if isinstance(value, bool) else value
        if not text or not text.isprintable():
            raise _refusal(name, "cannot be empty, or hold a control character")
        if isinstance(text, _Numeral) and "e" in text.lower():
            raise _refusal(name, "must be written without an exponent")
        if _ORIGIN.match(item):
            if {".", ".."} & set(re.split(r"[/\\;]", text)):
                raise _refusal(name, "cannot lead to another path")
            return quote(text, safe="")
        if text.lstrip().startswith(("-", "@")):
            raise _refusal(name, "cannot begin with - or @, which would name an option or a file")
        # Text around the value has a syntax that is not known here: JSON, a form, a script. And
        # ssh joins its arguments into a line for a shell.
        is_whole = place[0] == item and all(PurePath(each).name != "ssh" for each in self.run)
        if not (is_whole or argument.is_limited or _WORD.fullmatch(text)):
            raise _refusal(name, "takes a letter or digit, followed by those or by . _ -")
        return text

    def _placeholders(self) -> list[str]:
        return [name for item in self.run for name in _PLACEHOLDER.findall(item)]

    def _taken(self) -> dict[str, CommandArgument]:
        return dict.fromkeys(self._placeholders(), CommandArgument()) | self.arguments

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: object) -> object:
        return {"run": value} if isinstance(value, list) else value

    @field_validator("run")
    @classmethod
    def _check_run(cls, run: list[str]) -> list[str]:
        origins = [origin[0] for item in run if (origin := _ORIGIN.match(item))]
        if any(map(_PLACEHOLDER.search, [run[0], *origins])):
            raise ValueError("a placeholder cannot be part of the program, or of a URL's host")
        return run

    @model_validator(mode="after")
    def _check_placeholders(self) -> Self:
        for name in self._placeholders():
            argument = self.arguments.get(name)
            if argument and (argument.optional or argument.type in ("array", "object")):
                raise ValueError(f"{name} is in `run`, so it is one value, and cannot be optional")
        for before, item in pairwise(self.run):
            if not _BEFORE_CODE.fullmatch(before):
                continue
            place = _PLACEHOLDER.match(item)
            if place and not self._taken()[place[1]].is_limited:
                cause = f"after {before}, {place[1]} may be run as code"
                raise ValueError(f"{cause}; give it an `enum` or a `pattern`")
            if before.startswith("-"):
                break  # the code was this item, and the rest are its arguments
        return self


def _types_of(value: object) -> set[str]:
    if isinstance(value, _Numeral):
        return {"number", "integer"} if value.removeprefix("-").isdigit() else {"number"}
    return {{str: "string", bool: "boolean", list: "array", dict: "object"}[type(value)]}


def _refusal(name: str, cause: str) -> InvalidInput:
    return InvalidInput("bad-call", f"The argument {quoted(name)} {cause}.")
