"""The variables that a user's program gets from this process."""

from collections.abc import Collection
from typing import Annotated

from typer import Option

from cowitness.common.environment import environment
from cowitness.common.places import is_postgres, locate
from cowitness.interfaces.cli.call import Call

PassEnvOption = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Pass on a variable that is otherwise kept back. Repeatable."),
]


def inherited(call: Call, passed: Collection[str]) -> dict[str, str]:
    """This process's variables, without those that are kept back and not named in `passed`."""
    location, _ = locate(call.location, call.keys)
    return environment(passed, ledger_on_postgres=is_postgres(location))
