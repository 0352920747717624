"""`cowitness mcp`: the ledger as tools for an agent."""

from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated, cast

from typer import Option

from cowitness.common.errors import missing_extra
from cowitness.consensus.records.actions import Scope
from cowitness.interfaces.cli.call import SignerOnly


def mcp(
    call: SignerOnly,
    when: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="What the claim must meet for any action. Repeatable."),
    ] = None,
    any_claim: Annotated[
        bool,
        Option(
            "--any-claim",
            help="Where a policy lists no actions, let them run on whatever the witnesses agree, "
            "even a no.",
        ),
    ] = False,
    allow_single: Annotated[
        bool,
        Option("--allow-single", help="Under a built-in policy, accept a verdict of one witness."),
    ] = False,
    idempotent: Annotated[
        bool,
        Option("--idempotent", help="Under a built-in policy, let a failed action run again."),
    ] = False,
    scope: Annotated[
        Scope,
        Option(
            help="Let actions rest on the agent's own claim: all of them under a built-in policy, "
            "and those that a written one declares local or reversible."
        ),
    ] = "shared",
) -> None:
    """Serve one agent's tools to an MCP host, on standard input and output.

    The model cannot loosen the terms of an action. Say what the witnesses
    must agree on in the policy, or with --when; otherwise the model must.
    """
    if find_spec("mcp") is None:
        raise missing_extra("mcp", "The MCP server")
    from cowitness.interfaces.mcp.server import LedgerServer
    from cowitness.interfaces.mcp.terms import OperatorTerms

    terms = OperatorTerms(
        allow_single=allow_single,
        idempotent=idempotent,
        scope=scope,
        any_claim=any_claim,
        when=tuple(when or ()),
    )
    with suppress(KeyboardInterrupt):
        server = LedgerServer(call.ledger, cast(str, call.by), terms)
        with server.memory.watching():
            server.run()
