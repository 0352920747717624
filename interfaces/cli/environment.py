"""The environment of a gated command or server, less whatever reaches keys or the ledger.

This is no sandbox: the program runs as the same user, and can read that user's files.
"""

import os
from collections.abc import Collection
from typing import Annotated

from typer import Option

from cowitness.interfaces.cli.call import Call
from cowitness.ledger import InvalidInput
from cowitness.ledger.session import locate
from cowitness.storage.engines import is_postgres

PassEnvOption = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Pass on a variable that is otherwise kept back. Repeatable."),
]

_SSH_AGENT = {"SSH_AUTH_SOCK", "SSH_AGENT_PID"}
_POSTGRES_CREDENTIALS = {"PGPASSWORD", "PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY"}


def inherited(call: Call, passed: Collection[str]) -> dict[str, str]:
    """This process's variables, without those that are kept back and not named in `passed`."""
    if any("=" in name for name in passed):
        raise InvalidInput("bad-usage", "--pass-env takes a variable's name, without a value.")
    location, _ = locate(call.location, call.keys)
    private = _SSH_AGENT | _POSTGRES_CREDENTIALS if is_postgres(location) else _SSH_AGENT
    return {
        name: value
        for name, value in os.environ.items()
        if name in passed or not (name in private or name.startswith("COWITNESS_"))
    }
