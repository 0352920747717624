"""`cowitness proxy`: the gate before an MCP server's tools."""

import os
import subprocess
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cowitness.common.text import quoted
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.proxy import Proxy
from cowitness.gateway.rules import Rules
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.app import CommandExit
from cowitness.interfaces.cli.call import SignerOnly
from cowitness.interfaces.cli.environment import PassEnvOption, inherited
from cowitness.interfaces.cli.output import say
from cowitness.ledger import InvalidInput

RulesOption = Annotated[
    Path, Option("--rules", metavar="FILE", help="Which calls are allowed, denied or gated.")
]


def proxy(
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND…", help="The server. It is run without a shell.")
    ],
    call: SignerOnly,
    rules_file: RulesOption,
    pass_env: PassEnvOption = None,
) -> None:
    """Stand before an MCP server, and let a gated tool run only if the verdict permits it.

    Give a host this command in place of the server's, with whole paths and
    --ledger. The server gets no variable that reaches keys or the ledger,
    SSH_AUTH_SOCK among them, without --pass-env. The exit code is the
    server's. These rules let a commit run once two witnesses say ok:

    default = "allow"
    [ tools.git_commit ]
    policy = "majority"
    event = "commit/{message}"
    open = true
    witnesses = ["ci", "review"]
    when = ["ok == true"]
    """
    rules = Rules.read(str(rules_file))
    gatekeeper = Gatekeeper(call.ledger, rules)
    gatekeeper.check_rules()
    environment = inherited(call, pass_env or ())
    # Not sys.stdin and sys.stdout, which Python cannot close while a thread waits on them.
    client = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with signals.handled(signals.interrupt):
        try:
            server = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
        except OSError as error:
            message = f"Cannot start {quoted(command[0])}: {error.strerror}."
            hint = "Give its arguments as separate words." if " " in command[0] else ""
            raise InvalidInput("no-such-command", message, hint) from None
        code = Proxy(rules, gatekeeper, client, server, _remark).run()
    raise CommandExit(code if code >= 0 else 128 - code)


def _remark(text: str) -> None:
    say(f"cowitness: {text}", err=True)
