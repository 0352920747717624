"""Policies, rules and calls that the proxy's and the hook's tests share."""

import json
import shutil
import tomllib

from cowitness.consensus import ConsensusPolicy
from cowitness.gateway.rules import Rules

POLICIES = [
    ConsensusPolicy(
        name="refunds",
        panel=["a", "b"],
        fields={"owed": {"type": "number"}},
        actions={"refund": {"arguments": {"amount": "owed"}}},
    ),
    ConsensusPolicy(
        name="checked",
        panel=["a", "b"],
        oracles=["oracle"],
        actions={"refund": {"arguments": {"amount": "owed"}}},
    ),
    ConsensusPolicy(name="people", actions={"push": {"approvals": 1}}),
]

REFUND = """
[tools.refund]
policy = "refunds"
event = "refund/{order}"
open = true
question = "How much is owed on order {order}?"
"""
PUSH = """
[tools.shell]
match = { command = "git push*" }
policy = "people"
action = "push"
approval_only = true
ignore = ["description"]
"""
MAJORITY = REFUND.replace('"refunds"', '"majority"') + 'witnesses = ["a", "b"]\nfree = "amount"\n'
QUESTION = "How much is owed on order 7?"
OWED = {"order": "7", "amount": 40}


def refund_rule(**settings):
    """`REFUND`, with settings added or replaced. None takes one out."""
    rule = tomllib.loads(REFUND)["tools"]["refund"] | settings
    given = (f"{name} = {json.dumps(value)}\n" for name, value in rule.items() if value is not None)
    return "[tools.refund]\n" + "".join(given)


def write_rules(folder, tools=REFUND + PUSH, wait=0, default="allow"):
    path = folder / "rules.toml"
    path.write_text(f'default = "{default}"\nwait = {wait}\n{tools}')
    return path


def read_rules(folder, *settings, **more):
    return Rules.read(str(write_rules(folder, *settings, **more)))


def agree(ledger, order=7, owed=40, policy="refunds"):
    event = f"refund/{order}"
    ledger.open(event, ["a", "b"], policy=policy, question=f"How much is owed on order {order}?")
    for witness in "ab":
        ledger.attest(event, {"owed": owed}, by=witness)


def agents_keyring(folder):
    """A keyring with only the keys that a local hook needs: its caller's and the ledger's."""
    for name in ("agent", "ledger"):
        shutil.copytree(folder / "ledger-keys" / name, folder / "agent-keys" / name)
    return folder / "agent-keys"


def states(ledger):
    return [each.state for each in ledger.actions()]


def approve(ledger):
    (request,) = ledger.approvals()
    ledger.approve(request.event, request.action, reason="Read it.", by="resolver")
    return request


def deny(ledger):
    (request,) = ledger.approvals()
    ledger.deny(request.event, request.action, reason="Not that.", by="resolver")
    return request


def replace(ledger, name, **settings):
    ledger.add_policy(ConsensusPolicy(name=name, **settings), replace=True)
