"""The few names from `typing` that a hook's modules use, without importing it.

A hook starts before each of an agent's tool calls, and `typing` would add a sixth to its work.
A type checker sees the real names. Do not annotate with these what pydantic or Typer must read.
"""

from collections import namedtuple

__all__ = ["TYPE_CHECKING", "Any", "Literal", "NamedTuple", "NoReturn"]

TYPE_CHECKING = False

if TYPE_CHECKING:
    from typing import Any, Literal, NamedTuple, NoReturn
else:
    Any = NoReturn = object
    Literal = tuple  # which can be subscripted

    class _NamedTupleMaker(type):
        def __new__(cls, name, _bases, body):
            fields = type(name, (), body).__annotations__
            defaults = [body.pop(field) for field in fields if field in body]
            base = namedtuple(name, fields, defaults=defaults)
            return type(name, (base,), body | {"__slots__": ()})

    NamedTuple = type.__new__(_NamedTupleMaker, "NamedTuple", (), {})
