import asyncio

import pytest

from cowitness.gateway.calls import ToolCall, ToolOutcome
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.ledger import Ledger
from tests.gateway.staging import POLICIES, read_rules


@pytest.fixture
def ledger(ledger):
    """The usual cast, the caller `agent`, and a policy for each kind of rule."""
    ledger.enroll("agent", roles=["opener", "witness", "actor"], teams=["bots"])
    for policy in POLICIES:
        ledger.add_policy(policy)
    return ledger


@pytest.fixture
def run(ledger, tmp_path):
    """Takes a call through the gate under those rules, and returns its permit."""
    with Ledger(tmp_path / "ledger", by="agent") as own:

        def run(tools, tool, arguments, directory=None, result="done", ledger=own):
            rules, call = read_rules(tmp_path, tools), ToolCall(tool, arguments, directory)
            gatekeeper = Gatekeeper(ledger, rules)
            permit = asyncio.run(gatekeeper.admit(call))
            if result:
                gatekeeper.finish(permit, ToolOutcome(result, "ok"))
            return permit

        yield run
