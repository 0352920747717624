"""A shop in which two witnesses say what is owed, and the finance team approves large refunds."""

import json
from pathlib import Path

from cowitness.ledger import ActionRefused, Ledger
from tests.support import raises

POLICY = """
name = "refunds"
rule = "unanimous"
panel = ["a", "b"]
fields.owed = { type = "number" }

[actions.refund]
when = ["arguments.amount > 0", "arguments.amount <= owed"]

[[actions.refund.grants]]
when = ["arguments.amount <= 10"]

[[actions.refund.grants]]
approvals = 1
approvers = [{ team = "finance" }]
approval_lasts = "2h"
"""
SETUP = (
    "init",
    "enroll a b",
    "enroll ann bob --human --role resolver --team finance",
    "enroll cy --human --role resolver",
    "enroll agent other --role actor --owner cy",
)


def add_policy(cli, text=POLICY, flags="", code=0):
    Path("policy.toml").write_text(text)
    return cli(f"policy add policy.toml {flags}", code=code)


def agree(cli, names="ab"):
    for name in names:
        cli(f"attest e --as {name} --claim", '{"owed": 5000}')


def open_shop(cli):
    add_policy(cli)
    cli("open e --policy refunds --question 'What is owed on order 7?'")
    agree(cli)
    return cli


def refund(cli, amount, *, by="agent", verb="run", command="true", code=125):
    terms = f"{verb} e --as {by} --policy refunds --action refund --arguments"
    return cli(terms, json.dumps({"amount": amount}), "--", command, code=code)


def ask_meanwhile(amount):
    """Files a request without the command line, which is busy asking a person."""
    with Ledger() as ledger, raises("needs-approval", ActionRefused):
        arguments = {"amount": amount, "command": ["true"]}
        ledger.authorise("e", action="refund", policy="refunds", arguments=arguments, by="agent")
