"""Commands that an agent's host runs: the MCP server, the proxy and the hook."""

import json
import os
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

from cowitness.common.errors import missing_extra
from cowitness.common.places import locate
from cowitness.common.text import quoted
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.hook import HOSTS, Hook
from cowitness.gateway.rules import Rules
from cowitness.interfaces import cli
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.app import CommandExit
from cowitness.interfaces.cli.call import Call, SignerOnly
from cowitness.interfaces.cli.environment import PassEnvOption, inherited
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import say
from cowitness.ledger import InvalidInput, Ledger

commands = Commands("Serve")


@commands.add(
    "mcp", Ledger.authorise, only=["when", "any_claim", "allow_single", "idempotent", "scope"]
)
def mcp(call: SignerOnly, **given: Any) -> None:
    """Serve one agent's tools to an MCP host, on standard input and output.

    These flags hold for every action, and the model cannot loosen them. Say what the witnesses
    must agree on in the policy, or with --when; otherwise the model must. Under a written policy,
    --scope applies only to the actions that it declares local or reversible.
    """
    if find_spec("mcp") is None:
        raise missing_extra("mcp", "The MCP server")
    from cowitness.interfaces.mcp.server import LedgerServer

    with suppress(KeyboardInterrupt):
        server = LedgerServer(call.ledger, cast(str, call.by), **given)
        with server.memory.watching():
            server.run()


RulesOption = Annotated[
    Path, Option("--rules", metavar="FILE", help="Which calls are allowed, denied or gated.")
]


@commands.add("proxy")
def proxy(
    command: Annotated[
        list[str],
        Argument(
            metavar="-- COMMAND…", help="The server's command, run without a shell, or its URL."
        ),
    ],
    call: SignerOnly,
    rules_file: RulesOption,
    pass_env: PassEnvOption = None,
    header_env: Annotated[
        list[str] | None,
        Option(
            metavar="HEADER=VARIABLE",
            help="Send a URL this header, with that variable's value. Repeatable.",
        ),
    ] = None,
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
    import asyncio

    from cowitness.common.settings import Surroundings
    from cowitness.gateway.proxy import Proxy, connect, upstream_of

    upstream = upstream_of(command, header_env or ())
    gatekeeper = Gatekeeper(call.ledger, Rules.read(str(rules_file)))
    gatekeeper.check_rules()
    if notice := gatekeeper.rules.shadow_notice():
        _remark(notice)
    surroundings = Surroundings(Path.cwd(), inherited(call, pass_env or ()))
    # Not sys.stdin and sys.stdout, which Python cannot close while a thread waits on them.
    client = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")

    async def relay() -> int:
        interrupted, loop = asyncio.Event(), asyncio.get_running_loop()
        with signals.handled(lambda _: loop.call_soon_threadsafe(interrupted.set)):
            server = await connect(upstream, surroundings)
            return await Proxy(gatekeeper, client, server, _remark).run(interrupted)

    code = asyncio.run(relay())
    raise CommandExit(code if code >= 0 else 128 - code)


def _remark(text: str) -> None:
    say(f"cowitness: {text}", err=True)


@commands.add("hook")
def hook(
    host: Annotated[str, Argument(metavar="HOST", help=f"One of {', '.join(HOSTS)}.")],
    call: SignerOnly,
    rules_file: RulesOption,
    print_config: Annotated[
        bool, Option("--print-config", help="Check the rules, and print the host's settings.")
    ] = False,
) -> None:
    """Gate a coding agent's tool calls, as its hook before and after each.

    It reads the host's JSON on standard input. Every refusal and every error
    is exit code 2, which blocks the call.
    """
    if host not in HOSTS:
        raise InvalidInput("bad-usage", f"{quoted(host)} is none of {', '.join(HOSTS)}.")
    by, rules = str(call.by), str(rules_file.absolute())
    if not print_config:
        keys = str(call.keys) if call.keys else None
        raise Exit(Hook(host, by, rules, call.location, keys).answer())
    Gatekeeper(call.ledger, Rules.read(rules)).check_rules()
    # With -P, no file that the agent writes in its folder can stand in for a module.
    words = [sys.executable, "-P", "-m", cli.__name__, "hook", host]
    words += ["--as", by, "--rules", rules, *_ledger_flags(call)]
    words += [word for each in call.signers or () for word in ("--signer", each)]
    print(json.dumps(HOSTS[host].settings(shlex.join(words)), indent=2))
    call.remark(f"Merge this into {HOSTS[host].file}, and trust the hooks if the host asks.")


def _ledger_flags(call: Call) -> list[str]:
    """The flags, with whole paths. A URL from the environment is left out: it may hold a secret."""
    location, keys = locate(call.location, call.keys)
    if "://" not in location:
        return ["--ledger", str(Path(location).absolute()), "--keys", str(keys)]
    return [*(["--ledger", location] if call.location else []), "--keys", str(keys)]
