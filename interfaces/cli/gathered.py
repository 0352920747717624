"""Lets commands share a group of flags, which each takes as one parameter."""

from collections.abc import Callable, Collection
from functools import wraps
from inspect import Signature, signature
from typing import Any

Command = Callable[..., None]


def gathered(
    name: str, gather: Callable[..., object], only: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Shows Typer the parameters of `gather` in place of `name`, which gets what that returns.

    With `only`, the other parameters keep their defaults.
    """
    flags = {n: each for n, each in signature(gather).parameters.items() if n in only or not only}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            value = gather(**{flag: given.pop(flag) for flag in flags})
            command(**given, **{name: value})

        own = [each for each in signature(command).parameters.values() if each.name != name]
        shown = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *flags.values())]
        vars(run)["__signature__"] = Signature(shown)
        return run

    return decorate
