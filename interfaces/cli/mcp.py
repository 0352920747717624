"""`cowitness mcp`: the ledger as tools for an agent."""

from contextlib import suppress
from importlib.util import find_spec

from cowitness.interfaces.cli.options import KeysOption, LedgerOption, SignerOption
from cowitness.ledger import Ledger
from cowitness.signing.errors import missing_extra


def mcp(by: SignerOption, location: LedgerOption = None, keys: KeysOption = None) -> None:
    """Serve one agent's tools to an MCP host, on standard input and output."""
    if find_spec("mcp") is None:
        raise missing_extra("mcp", "The MCP server")
    from cowitness.interfaces.mcp.server import LedgerServer

    with Ledger(location, keys=keys, by=by) as ledger, suppress(KeyboardInterrupt):
        server = LedgerServer(ledger, by)
        with server.memory.watching():
            server.run()
