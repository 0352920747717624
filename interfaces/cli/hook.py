"""`cowitness hook`: the gate as a coding agent's hook. `main` answers most hooks without this."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.common.text import quoted
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.hook import HOSTS, Hook, HookOptions
from cowitness.gateway.rules import Rules
from cowitness.interfaces.cli.call import Call, SignerOnly
from cowitness.interfaces.cli.proxy import RulesOption
from cowitness.ledger import InvalidInput
from cowitness.ledger.session import locate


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
    is exit code 2, which blocks the call. A rule that matches a shell
    command's text can be evaded by writing the command another way.
    """
    if host not in HOSTS:
        raise InvalidInput("bad-usage", f"{quoted(host)} is none of {', '.join(HOSTS)}.")
    keys = str(call.keys) if call.keys else None
    options = HookOptions(
        HOSTS[host], str(call.by), str(rules_file.absolute()), call.location, keys
    )
    if not print_config:
        raise Exit(Hook(options).answer())
    Gatekeeper(call.ledger, Rules.read(options.rules)).check_rules()
    # With -P, no file that the agent writes in its folder can stand in for a module.
    words = [sys.executable, "-P", "-m", str(__package__), "hook", host]
    words += ["--as", options.by, "--rules", options.rules, *_ledger_flags(call)]
    words += [word for each in call.signers or () for word in ("--signer", each)]
    print(json.dumps(options.host.settings(shlex.join(words)), indent=2))
    call.remark(f"Merge this into {options.host.file}, and trust the hooks if the host asks.")


def _ledger_flags(call: Call) -> list[str]:
    """Whole paths, as a hook runs in any folder. A URL in the environment may hold a password."""
    location, keys = locate(call.location, call.keys)
    if "://" not in location:
        return ["--ledger", str(Path(location).absolute()), "--keys", str(keys)]
    return [*(["--ledger", location] if call.location else []), "--keys", str(keys)]
