"""Declares commands, and derives their arguments and flags from the verbs that they call."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Argument, Option

from cowitness.interfaces.cli.options import duration, json_object, json_value
from cowitness.interfaces.parameters import (
    REQUIRED,
    Function,
    Offered,
    Parameter,
    description_of,
    parameters_of,
    read_labels,
    with_parameters,
)

_PLACEHOLDERS = {
    "duration": "10m",
    "time": "TIME",
    "labels": "KEY=VALUE",
    "json": "JSON",
    "path": "PATH",
}
# By parameter, where neither its kind nor its own name says what to type.
_OWN_PLACEHOLDERS = {
    **dict.fromkeys(
        ["witnesses", "oracles", "witness", "accept", "admin", "owner", "host"], "NAME"
    ),
    **dict.fromkeys(["seen", "request", "keep", "replaces", "memories"], "ID"),
    **dict.fromkeys(["fields", "ignore", "event_column", "agent_column"], "COLUMN"),
    **dict.fromkeys(["escalate", "max_error"], "SHARE"),
    "disclose": "EVENT",
    "index": "ENTRY",
    "min_age": "365d",
    "when": "CONDITION",
    "where": "COLUMN=VALUE",
    "wide": "FIELD",
}
_FLAGS = {"start": "--from"}


class Commands:
    """The commands of one module, which `cowitness --help` lists under `heading`."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        self.by_name: dict[str, Callable[[], Function]] = {}
        """For each command, what makes the function that Typer reads. Only one is ever run."""

    def add(
        self,
        name: str,
        verb: Function | None = None,
        *,
        only: Collection[str] | None = None,
        also: Function | None = None,
        without: Collection[str] = (),
        flags: Mapping[str, str] | None = None,
    ) -> Callable[[Function], Function]:
        """Declares a command, such as "policy add".

        Given a `verb`, the command takes its parameters as `**given`, and by default its help. A
        required positional parameter becomes an argument, and any other a flag.

        Args:
            only: The parameters to take, if not all.
            also: A second verb that the command calls, and whose parameters it takes too.
            without: Parameters to leave out. So are those that the command declares itself.
            flags: Other spellings, by parameter: {"action": "--action"}.
        """

        def declare(command: Function) -> Function:
            spelled = _FLAGS | dict(flags or {})
            self.by_name[name] = lambda: _with_call(
                _derived(command, verb, also, only, without, spelled)
            )
            return command

        return declare


def _derived(
    command: Function,
    verb: Function | None,
    also: Function | None,
    only: Collection[str] | None,
    without: Collection[str],
    flags: dict[str, str],
) -> Function:
    if verb is None:
        return command
    own = {*without, *inspect.signature(command).parameters}
    declared = parameters_of(verb, only) + (parameters_of(also) if also else [])
    taken = [each for each in declared if each.name not in own]
    for each in taken:
        if not each.positional:
            flags.setdefault(each.name, f"--{each.singular.replace('_', '-')}")
    derived = with_parameters(command, taken, partial(_offer, flags=flags))
    derived.__doc__ = command.__doc__ or _naming_flags(description_of(verb), flags)
    return derived


def _offer(parameter: Parameter, flags: Mapping[str, str]) -> Offered:
    """A parameter as Typer must be told of it."""
    kind, default, flag = parameter.kind, parameter.default, flags.get(parameter.name)
    text = _naming_flags(parameter.help, flags)
    placeholder = _PLACEHOLDERS.get(kind, (flag or parameter.singular).lstrip("-").upper())
    read: Callable[[Any], Any] = lambda value: value  # noqa: E731
    given: Any = parameter.type
    settings: dict[str, Any] = {}
    if kind in ("list", "labels"):
        given, text = list[str], f"{text} Repeatable." if flag else text
        code = "bad-filter" if parameter.group else "bad-record"
        read = partial(read_labels, code=code) if kind == "labels" else tuple
        default = [default] if isinstance(default, str) else default
    elif kind == "duration":
        given, read = str, duration
        if isinstance(default, int | float):
            default = f"{default // 60:g}m" if default and not default % 60 else f"{default:g}s"
    elif kind == "json":
        may_be_null = given is Any or parameter.name == "metadata"
        given, read = str, json_value if may_be_null else json_object
        text = f"{text} @FILE or - reads it from a file or standard input."
    elif kind == "path":
        given = Path
    elif given is int:
        placeholder, settings = "N", {"min": 0}
    elif get_origin(given) is Literal or (issubclass(given, str) and given is not str):
        placeholder, settings = "", {"case_sensitive": False}  # Typer lists the choices
    elif given is bool and default is None and flag and "/" not in flag:
        flag = f"{flag}/--no-{flag.removeprefix('--')}"
    placeholder = _OWN_PLACEHOLDERS.get(parameter.name, placeholder)
    settings |= {"metavar": placeholder or None, "help": text.strip() or None}
    form = Option(flag, **settings) if flag else Argument(**settings)
    given = given | None if default is None else given
    return Offered(parameter.name, Annotated[given, form], default, read)


def _naming_flags(text: str, flags: Mapping[str, str]) -> str:
    """Turns `replace` into --replace."""
    return re.sub(r"`(\w+)`", lambda name: flags.get(name[1], name[0]), text)


def _with_call(command: Function) -> Function:
    """Shows Typer the flags that a command's `call` stands for, and gathers their values again."""
    own = inspect.signature(command).parameters
    if "call" not in own:
        return command
    make_call, *flags = get_args(own["call"].annotation)

    @wraps(command)
    def gathering(**given: object) -> object:
        with make_call(**{flag.name: given.pop(flag.name) for flag in flags}) as call:
            return command(call=call, **given)

    others = [each.replace(kind=each.KEYWORD_ONLY) for each in own.values() if each.name != "call"]
    shown = sorted([*others, *flags], key=lambda each: each.default is not REQUIRED)
    vars(gathering)["__signature__"] = inspect.Signature(shown)
    gathering.__annotations__ = {each.name: each.annotation for each in shown}
    return gathering
