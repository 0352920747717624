"""Writes python.md, the Python reference, from the docstrings of the exported names."""

import ast
import importlib
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Unpack, get_args, get_origin

PAGE = Path(__file__).with_name("python.md")
PACKAGES = [
    "cowitness.ledger",
    "cowitness.ledger.judging",
    "cowitness.ledger.importing",
    "cowitness.ledger.calibration",
    "cowitness.memory",
    "cowitness.memory.detection",
    "cowitness.consensus",
    "cowitness.signing",
]
HANDLES = ("Ledger", "SharedMemory")
"""The classes whose methods, the verbs, are listed too."""
INPUTS = ("Evidence",)
"""Classes that users make, though they have `to_json` as results do. Results are only named."""

INTRODUCTION = """\
# Python reference

Every exported name, with the start of its docstring; `python docs/write_python.py` writes this \
page. The whole text has the types, the result and the error codes:

```sh
python -m pydoc cowitness.ledger.Ledger.authorise
```

Each process opens its own `Ledger`, after any fork. Long work takes `progress=`, a function that \
is called with the work done and the total, or `None` where that is not known."""


def docstring(package: ModuleType, name: str) -> str:
    """Returns what the source says of an exported name, or "" if it says nothing."""
    value = getattr(package, name)
    if inspect.isclass(value) or inspect.isfunction(value):
        text = value.__doc__ or ""
        return "" if text.startswith(f"{name}(") else text  # as `dataclass` makes one up
    # A type alias cannot carry its docstring, which is the string below its assignment.
    for path in sorted(Path(inspect.getfile(package)).parent.glob("*.py")):
        for statement, below in pairwise(ast.parse(path.read_text()).body):
            match statement, below:
                case ast.Assign([ast.Name(target)]), ast.Expr(ast.Constant(str(text))):
                    if target == name:
                        return text
    return ""


def verbs(handle: type) -> list[tuple[str, object]]:
    found = inspect.getmembers(handle, inspect.isroutine)
    public = [(name, method) for name, method in found if not name.startswith("_")]
    return [each for each in public if not (each[1].__doc__ or "").startswith("Internal.")]


def _paragraph(text: str) -> str:
    return " ".join(text.split("\n\n")[0].split())


def _bare(parameter: inspect.Parameter) -> inspect.Parameter:
    default = parameter.default
    literal = default is parameter.empty or isinstance(default, str | float | int | tuple | None)
    return parameter.replace(annotation=parameter.empty, default=default if literal else ...)


def _spread(parameter: inspect.Parameter) -> list[inspect.Parameter]:
    """The keys of `**options: Unpack[…]`, or else the parameter itself."""
    if get_origin(parameter.annotation) is not Unpack:
        return [parameter]
    (options,) = get_args(parameter.annotation)
    return [
        inspect.Parameter(
            name,
            parameter.KEYWORD_ONLY,
            default=parameter.empty if name in options.__required_keys__ else ...,
        )
        for name in options.__annotations__
    ]


def _function(name: str, function: object) -> str:
    """Its parameters without their types, and its first sentence."""
    parameters = inspect.signature(function).parameters.values()
    bare = [_bare(each) for given in parameters if given.name != "self" for each in _spread(given)]
    sentence = re.split(r"(?<=\.) (?=[A-Z`])", _paragraph(inspect.getdoc(function)))[0]
    signature = str(inspect.Signature(bare)).replace("=Ellipsis", "=…")
    return f"- `{name}{signature}`: {sentence}"


def _section(package: ModuleType) -> Iterator[str]:
    listed, errors, results, handles = [], [], [], []
    for name in sorted(package.__all__):
        value, summary = getattr(package, name), _paragraph(docstring(package, name))
        if summary.startswith("Internal."):
            continue
        if inspect.isfunction(value):
            listed.append(_function(name, value))
        elif name in HANDLES:
            methods = "\n".join(_function(*verb) for verb in verbs(value))
            handles += [f"### {name}", summary, methods]
        elif inspect.isclass(value) and issubclass(value, Exception):
            errors.append(f"- `{name}`: {summary}")
        elif hasattr(value, "to_json") and name not in INPUTS:
            results.append(f"`{name}`")
        else:
            listed.append(f"- `{name}`: {summary}")

    yield from (f"## {package.__name__}", "\n".join(listed))
    if errors:
        yield from ("Errors:", "\n".join(errors))
    if results:
        yield f"Results, which have `to_json()`: {', '.join(results)}."
    yield from handles


def page() -> str:
    parts = [part for name in PACKAGES for part in _section(importlib.import_module(name))]
    return "\n\n".join([INTRODUCTION, *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
