"""Commands that an agent's host runs: the MCP server, the proxy and the hook."""

import json
import os
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

from cowitness.common.errors import missing_extra
from cowitness.common.places import is_folder, locate
from cowitness.common.text import quoted
from cowitness.gateway.checks import check_approvers_are_elsewhere
from cowitness.gateway.facts.reading import RULE_SETS, rule_set
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.hook.answering import Hook
from cowitness.gateway.hook.hosts import HOSTS
from cowitness.gateway.hook.local import LocalGate
from cowitness.gateway.hook.remote import RemoteGate, read_rules
from cowitness.gateway.rules import Rules
from cowitness.interfaces.cli import hook_checks, signals
from cowitness.interfaces.cli.app import CommandExit
from cowitness.interfaces.cli.call import Call, MaybeSigner, SignerOnly
from cowitness.interfaces.cli.environment import PassEnvOption, inherited
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import say
from cowitness.interfaces.gateway.hosts import hook_advice, hook_settings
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
    try:
        gatekeeper.rules.require_no_facts()
    except ValueError as error:
        raise InvalidInput("bad-rules", f"Invalid rules for a proxy: {error}.") from None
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


@commands.add("rules")
def rules(
    name: Annotated[str, Argument(metavar="SET", help=f"One of {', '.join(RULE_SETS)}.")],
) -> None:
    """Print a rule set for a hook, which a rules file takes in with use.SET = "POLICY"."""
    try:
        print(rule_set(name), end="")
    except ValueError as error:
        raise InvalidInput("bad-usage", f"{error}.") from None


def _remark(text: str) -> None:
    say(f"cowitness: {text}", err=True)


@commands.add("hook")
def hook(
    call: MaybeSigner,
    host: Annotated[
        str | None, Argument(metavar="HOST", help=f"One of {', '.join(HOSTS)}.")
    ] = None,
    rules_file: Annotated[
        Path | None,
        Option("--rules", metavar="FILE", help="With --as, for a hook that has no gateway."),
    ] = None,
    print_config: Annotated[
        bool, Option("--print-config", help="Check the rules, and print the host's settings.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Show when the host last called, or exit with 1.")
    ] = False,
    explain: Annotated[
        str | None, Option(metavar="LINE", help="Say which rule applies to each of its commands.")
    ] = None,
) -> None:
    """Gate a coding agent's tool calls, as its hook before and after each.

    It reads the host's JSON on standard input. Every refusal and every error
    is exit code 2, which blocks the call. Without --rules it asks the gateway,
    with the token that `cowitness connect AGENT HOST` gives.
    """
    if host not in (None, *HOSTS):
        raise InvalidInput("bad-usage", f"{quoted(host)} is none of {', '.join(HOSTS)}.")
    if explain is not None:
        return hook_checks.explain(explain, host, rules_file, call.by)
    if host is None:
        raise InvalidInput("bad-usage", f"Name the host: one of {', '.join(HOSTS)}.")
    if check:
        raise Exit(0 if hook_checks.check(host) else 1)
    is_local = call.by or rules_file or call.location or call.keys or call.signers
    if is_local and not (call.by and rules_file):
        raise InvalidInput("bad-usage", "A hook with no gateway needs both --as and --rules.")
    by, rules, flags = str(call.by), str(rules_file and rules_file.absolute()), []
    if not print_config:
        keys = str(call.keys) if call.keys else None
        gate = LocalGate(by, rules, call.location, keys) if is_local else RemoteGate(host)
        raise Exit(Hook(host, gate).answer())
    if is_local:
        Gatekeeper(call.ledger, read := Rules.read(rules)).check_rules()
        check_approvers_are_elsewhere(call.ledger, read.gated())
        flags = ["--as", by, "--rules", rules, *_ledger_flags(call)]
    else:
        read_rules(RemoteGate(host).fetch_rules())
    print(json.dumps(hook_settings(host, flags), indent=2))
    call.remark(f"Merge this into {HOSTS[host].file}.", *hook_advice(host))
    return None


def _ledger_flags(call: Call) -> list[str]:
    """The flags with whole paths, also where a variable gave them, which a host may not pass on."""
    location, keys = locate(call.location, call.keys)
    if is_folder(location):
        location = str(Path(location).absolute())
    elif re.search(r"://[^/@]*:[^/@]*@|password\s*=", location):
        message = "The ledger's password would be in the host's settings, and on a command line."
        raise InvalidInput("bad-usage", message, "Move it to ~/.pgpass, or use the gateway.")
    named = os.environ.get("COWITNESS_SIGNERS", "").splitlines()  # --signer has added to it
    signers = (word for each in named if each.strip() for word in ("--signer", each))
    return ["--ledger", location, "--keys", str(keys), *signers]
