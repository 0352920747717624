"""The environment for a user's program, without the variables that reach keys or the ledger."""

import os
from collections.abc import Collection

from cowitness.common.errors import InvalidInput

_SSH_AGENT = {"SSH_AUTH_SOCK", "SSH_AGENT_PID"}
_POSTGRES_CREDENTIALS = {"PGPASSWORD", "PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY"}


def environment(passed: Collection[str], *, ledger_on_postgres: bool) -> dict[str, str]:
    """This process's variables, without those that are kept back and not named in `passed`.

    PostgreSQL's credentials are kept back only where they may be the ledger's.
    """
    check_variable_names(passed)
    private = _SSH_AGENT | _POSTGRES_CREDENTIALS if ledger_on_postgres else _SSH_AGENT
    return {
        name: value
        for name, value in os.environ.items()
        if name in passed or not (name in private or name.startswith("COWITNESS_"))
    }


def check_variable_names(passed: Collection[str]) -> None:
    if any("=" in name for name in passed):
        raise InvalidInput("bad-usage", "--pass-env takes a variable's name, without a value.")
