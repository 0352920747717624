"""Reads a verb's parameters and help from its signature and docstring, for every interface.

The help is the docstring's `Args:` section. A parameter that is a dataclass, such as `where`, or
`**terms: Unpack[SomeTypedDict]`, stands for that class's fields, with their `Attributes:` section.
"""

import dataclasses
import inspect
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import wraps
from types import NoneType, UnionType
from typing import Any, Literal, Union, Unpack, get_args, get_origin, get_type_hints

from cowitness.common.errors import InvalidInput

Function = Callable[..., Any]
Kind = Literal["plain", "duration", "time", "list", "labels", "json", "path"]

REQUIRED: Any = inspect.Parameter.empty

_NEVER_OFFERED = ("self", "by", "progress")  # each interface has its own way to know who asks
_COMMON_HELP = {
    "event": "The event's id.",
    "action": "The action's name.",
    "memory": "The memory's id.",
    "conflict": "The conflict's id.",
    "room": "The room's name.",
    "reason": "Why. It is signed and kept.",
    "start": "Begin at this entry.",
    "newest_first": "Begin with the latest event.",
    "short": "In the JSON, abridge testimony of 16 KiB or more.",
}
_HELP_ENTRY = re.compile(r"^    (\w+): (.+(?:\n {8}.+)*)", re.MULTILINE)
_FOR_PYTHON_ONLY = re.compile(r"\n\n(?:Args:|Returns|Yields|Raises)\s")


@dataclasses.dataclass(frozen=True)
class Parameter:
    """One parameter of a verb. `type` is that of a plain value, or of the items of a list."""

    name: str
    kind: Kind
    type: Any
    default: Any
    help: str
    positional: bool = False
    group: tuple[str, type] | None = None
    """The verb's own parameter and its dataclass, if this is a field of one."""

    @property
    def singular(self) -> str:
        """Its name where it is repeated for each item, as in `--witness a --witness b`."""
        if self.kind not in ("list", "labels"):
            return self.name
        return re.sub(r"(?<=ss)es$|s$", "", re.sub(r"ies$", "y", self.name))

    @property
    def json_type(self) -> Any:
        """Its type in a JSON document. A duration is in seconds."""
        if self.kind == "path":
            raise TypeError(f"{self.name} is a path, which only the command line may take")
        types = {"duration": float, "time": str, "list": tuple[self.type, ...]}  # type: ignore[name-defined]
        found = {**types, "labels": dict[str, str]}.get(self.kind, self.type)
        return found | None if self.default is None and found is not Any else found


@dataclasses.dataclass(frozen=True)
class Offered:
    """A parameter as one interface offers it, and how a value of that form becomes the verb's."""

    name: str
    annotation: Any
    default: Any
    read: Callable[[Any], Any] = lambda value: value


def description_of(verb: Function) -> str:
    """A verb's docstring, up to where it turns to Python's arguments, results and errors."""
    return _FOR_PYTHON_ONLY.split(inspect.getdoc(verb) or "")[0]


def parameters_of(verb: Function, names: Collection[str] | None = None) -> list[Parameter]:
    """The parameters with these `names`, or all. The name of a dataclass gives all its fields."""
    declared = [each for each in _declared(verb) if each.name not in _NEVER_OFFERED]
    if names is None:
        return declared
    by_name = [(name, each) for each in declared for name in (each.name, *(each.group or ())[:1])]
    if unknown := set(names).difference(name for name, _ in by_name):
        raise TypeError(f"{verb.__name__} has no parameter {min(unknown)}")
    return [each for name, each in by_name if name in names]


def with_parameters(
    function: Function, derived: Iterable[Parameter], offer: Callable[[Parameter], Offered]
) -> Function:
    """Shows `derived` in the signature of `function`, in place of its `**given`.

    There it gets them as the verb takes them. Those without a value are left to the verb's default.
    """
    offered = {each.name: (each, offer(each)) for each in derived}

    def read(values: dict[str, Any]) -> dict[str, Any]:
        groups: dict[tuple[str, type] | None, dict[str, Any]] = {None: {}}
        for name, (parameter, form) in offered.items():
            group = groups.setdefault(parameter.group, {})
            if (value := values.pop(form.name, None)) is not None:
                group[name] = form.read(value)
        made = {group[0]: group[1](**fields) for group, fields in groups.items() if group}
        return values | groups[None] | made

    def call(*args: Any, **values: Any) -> Any:
        return function(*args, **read(values))

    async def call_async(*args: Any, **values: Any) -> Any:
        return await function(*args, **read(values))

    own = inspect.signature(function, eval_str=True)
    kept = [each for each in own.parameters.values() if each.kind is not each.VAR_KEYWORD]
    keyword = inspect.Parameter.KEYWORD_ONLY
    shown = [
        *(each for each in kept if each.name == "self"),
        *(
            inspect.Parameter(form.name, keyword, default=form.default, annotation=form.annotation)
            for _, form in offered.values()
        ),
        *(each.replace(kind=keyword) for each in kept if each.name != "self"),
    ]
    wrapper = wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    vars(wrapper)["__signature__"] = own.replace(parameters=shown)
    wrapper.__annotations__ = {each.name: each.annotation for each in shown if each.name != "self"}
    wrapper.__annotations__["return"] = own.return_annotation
    return wrapper


def read_labels(pairs: Iterable[str], code: str = "bad-record") -> dict[str, str]:
    """Labels from KEY=VALUE texts, as a command line and a query string give them."""
    split = [each.partition("=") for each in pairs]
    labels = {key.strip(): value.strip() for key, _, value in split}
    if len(labels) < len(split) or not all(labels.values()):
        raise InvalidInput(code, "Give each label once, as KEY=VALUE.")
    return labels


def _declared(verb: Function, group: tuple[str, type] | None = None) -> Iterator[Parameter]:
    """The parameters of a function, or the fields of a dataclass."""
    helps = _helps(verb)
    for name, each in inspect.signature(verb).parameters.items():
        if name in _NEVER_OFFERED:
            continue
        hint = each.annotation
        hint = get_type_hints(verb)[name] if isinstance(hint, str) else hint
        first = _alternatives(hint)[0]
        if get_origin(hint) is Unpack:
            yield from _keys_of(get_args(hint)[0])
        elif isinstance(first, type) and dataclasses.is_dataclass(first) and _helps(first):
            yield from _declared(first, (name, first))
        else:
            hint = Iterable[hint] if each.kind is each.VAR_POSITIONAL else hint  # type: ignore[valid-type]
            required = each.default is REQUIRED
            positional = required and each.kind is not each.KEYWORD_ONLY
            # An empty collection, or a dataclass's factory, is as good as no default.
            default = (
                each.default if required or isinstance(each.default, str | int | float) else None
            )
            text = helps.get(name) or _COMMON_HELP.get(name, "")
            yield Parameter(name, *_kind_of(hint), default, text, positional, group)


def _keys_of(typed_dict: Any) -> Iterator[Parameter]:
    helps = _helps(typed_dict)
    for name, hint in get_type_hints(typed_dict).items():
        default = REQUIRED if name in typed_dict.__required_keys__ else None
        default = False if hint is bool else default
        yield Parameter(
            name, *_kind_of(hint), default, helps.get(name) or _COMMON_HELP.get(name, "")
        )


def _helps(declared: Any) -> dict[str, str]:
    entries = _HELP_ENTRY.findall(inspect.getdoc(declared) or "")
    return {name: " ".join(text.split()) for name, text in entries}


def _alternatives(hint: Any) -> list[Any]:
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return [each for each in members if each is not NoneType]


def _kind_of(hint: Any) -> tuple[Kind, Any]:
    """Sorts a Python type by how other interfaces must spell its values."""
    members = _alternatives(hint)
    if datetime in members:
        return "time", str
    if timedelta in members:
        return "duration", float
    for member in members:
        origin, arguments = get_origin(member) or member, get_args(member)
        if origin is Any:
            return "json", Any
        if not isinstance(origin, type) or issubclass(origin, str | bytes):
            continue
        if issubclass(origin, Mapping):
            return ("labels", str) if arguments[1] is str else ("json", dict[str, Any])
        if issubclass(origin, Iterable) and arguments:
            return "list", arguments[0]
        if issubclass(origin, os.PathLike):
            return "path", str
    return "plain", str if str in members else members[0]
