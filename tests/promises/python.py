"""The exported names. A type that is not exported is known only by the path that leads to it."""

import ast
import dataclasses
import enum
import importlib
import inspect
import textwrap
import typing
from inspect import Parameter

from pydantic import BaseModel

from tests.promises.lines import needs

PACKAGES = [
    "consensus",
    "ledger",
    "ledger.calibration",
    "ledger.importing",
    "ledger.judging",
    "memory",
    "memory.detection",
    "signing",
]
# Callers are handed these, as they are results with `to_json`, so the constructor is no promise.
HANDED_OUT = {"AsyncBatch", "Batch", "Calibration", "Gate"}


def lines(promised):
    modules = {name: importlib.import_module(f"cowitness.{name}") for name in PACKAGES}
    return describe(
        {
            f"{package}.{name}": getattr(module, name)
            for package, module in modules.items()
            for name in module.__all__
        },
        promised,
    )


def describe(exports, promised=()):
    """The lines for `exports`, which maps public names to what they name."""
    reader = _Reader(exports, promised)
    return {f"python {line}" for each in exports.items() for line in reader.export(*each)}


class _Reader:
    def __init__(self, exports, promised):
        # A type that was promised by its path keeps those lines once it is exported.
        self.spelled_out = {line.rpartition(".")[0] for line in promised if line.count(" ") == 1}
        self.names = {value: name for name, value in exports.items() if inspect.isclass(value)}
        self.scope = {name.rpartition(".")[2]: value for name, value in exports.items()}

    def export(self, path, value):
        yield path
        if inspect.isfunction(value):
            yield from self.function(path, value)
        elif typing.is_typeddict(value):
            yield from (f"{path}.{name}" for name in value.__annotations__)
        elif inspect.isclass(value):
            yield from (f"{path} is a {name}" for name in self.kinds(value) if name != path)
            yield from self.members(path, value)
            if typing.Protocol in value.__bases__:
                yield needs(f"{path} implementation", _own(value))
            elif _callers_construct(value):
                yield from self.parameters(f"{path}()", value)

    def kinds(self, kind):
        return [self.names[base] for base in kind.__mro__ if base in self.names]

    def members(self, path, kind):
        if issubclass(kind, enum.Enum):
            yield from (f"{path}.{each.name} = {each.value!r}" for each in kind)
        for name, hint in self.fields(kind).items():
            yield f"{path}.{name}"
            yield from self.value(f"{path}.{name}", hint)
        for name, member in _own(kind).items():
            yield f"{path}.{name}"
            if getter := getattr(member, "fget", None) or getattr(member, "func", None):
                yield from self.value(f"{path}.{name}", self.hint(getter, "return"))
            elif not name.startswith("_") and inspect.isroutine(method := getattr(kind, name)):
                bound = isinstance(member, staticmethod | classmethod)
                yield from self.function(f"{path}.{name}", method, skip=0 if bound else 1)

    def fields(self, kind):
        if issubclass(kind, BaseModel):
            found = {name: field.annotation for name, field in kind.model_fields.items()}
        elif dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
            found = typing.get_type_hints(kind)
        else:
            found = dict.fromkeys(_assigned_in_init(kind))
        return {name: hint for name, hint in found.items() if not name.startswith("_")}

    def function(self, path, function, skip=0):
        yield from self.parameters(f"{path}()", function, skip)
        yield f"{path}() is {'' if inspect.iscoroutinefunction(function) else 'not '}awaited"
        yield from self.value(f"{path}()", self.hint(function, "return"))

    def parameters(self, path, function, skip=0):
        required = []
        for position, each in enumerate([*inspect.signature(function).parameters.values()][skip:]):
            if each.kind is Parameter.VAR_POSITIONAL:
                yield f"{path} takes any number of arguments from #{position + 1}"
            elif each.kind is Parameter.VAR_KEYWORD:
                hint = self.hint(function, each.name)
                unpacked = typing.get_origin(hint) is typing.Unpack
                names = typing.get_args(hint)[0].__annotations__ if unpacked else ["**"]
                yield from (f"{path} takes {name}=" for name in names)
            else:
                if each.kind is not Parameter.KEYWORD_ONLY:
                    yield f"{path} takes {each.name} as #{position + 1}"
                if each.kind is not Parameter.POSITIONAL_ONLY:
                    yield f"{path} takes {each.name}="
                if each.default is Parameter.empty:
                    required.append(each.name)
                elif isinstance(each.default, str | int | float | tuple | None):
                    yield f"{path} takes {each.name}={each.default!r} by default"
        yield needs(path, required)

    def value(self, path, hint):
        """What a result or a field holds, whether alone, optionally or in a collection."""
        if typing.get_origin(hint) is typing.Literal:
            yield from (f"{path} may be {each!r}" for each in typing.get_args(hint))
        elif typing.get_origin(hint):
            for each in typing.get_args(hint):
                yield from self.value(path, each)
        elif inspect.isclass(hint) and _is_ours(hint):
            yield from (f"{path} gives {name}" for name in self.kinds(hint))
            if hint in self.names and f"python {path}" not in self.spelled_out:
                return
            for name, inner in self.fields(hint).items():
                yield f"{path}.{name}"
                yield from self.value(f"{path}.{name}", inner)

    def hint(self, function, name):
        """The exported names stand in for those that a module imports only for type checkers."""
        function = inspect.unwrap(function)
        hint = function.__annotations__.get(name)
        return eval(hint, self.scope | function.__globals__) if isinstance(hint, str) else hint


def _is_ours(kind):
    return kind.__module__.partition(".")[0] in ("cowitness", "tests")


def _own(kind):
    """The public members that no library's base class brings, and the ways to use it in `with`."""
    protocols = ("__enter__", "__aenter__", "__call__", "__iter__", "__len__")
    return {
        name: member
        for base in reversed(kind.__mro__)
        if _is_ours(base)
        for name, member in vars(base).items()
        if name in protocols or not name.startswith(("_", "model_"))
        if not (getattr(member, "__doc__", None) or "").startswith("Internal.")
    }


def _callers_construct(kind):
    result = dataclasses.is_dataclass(kind) and hasattr(kind, "to_json")
    handed_out = result or issubclass(kind, enum.Enum) or kind.__name__ in HANDED_OUT
    return kind.__name__ == "Evidence" or not handed_out


def _assigned_in_init(kind):
    for base in filter(_is_ours, kind.__mro__):
        init = vars(base).get("__init__")
        if inspect.isfunction(init) and not dataclasses.is_dataclass(base) and _is_ours(init):
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(init)))):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        yield name
