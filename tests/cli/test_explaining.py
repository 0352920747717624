"""What `status` and `explain` say of an action."""

import re

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.events.kinds import attempts
from tests.support import ROOT, raises


def test_an_approver_whose_key_was_stolen_is_marked(ledger, cli):
    ledger.enroll("left", "robbed", roles=["resolver"], human=True)
    ledger.add_policy(ConsensusPolicy(name="p", actions={"pay": {"approvals": 2}}))
    ledger.open("e", ["a", "b"], policy="p")
    for name in "ab":
        ledger.attest("e", {"owed": 1}, by=name)
    with raises("needs-approval"):
        ledger.authorise("e", action="pay", policy="p", by="actor")
    for name in "left", "robbed":
        approval = ledger.approve("e", "pay", reason="Fine.", by=name)
    ledger.authorise("e", action="pay", policy="p", by="actor")
    ledger.revoke("left", reason="Their earlier word stands.")
    assert "approved by left, robbed\n" in cli("status e --ledger ledger").out

    ledger.revoke("robbed", reason="Stolen.", since=approval.index)
    (action,) = cli("status e --ledger ledger --json").json["actions"]
    assert (action["approvers"], action["discounted_approvers"]) == (["left", "robbed"], ["robbed"])
    assert "left, robbed (KEY REVOKED, no longer counts)" in cli("status e --ledger ledger").out
    assert "the word of robbed no longer counts" in cli("explain e --ledger ledger").out


def test_every_refusal_of_the_rules_is_put_in_words():
    rules = "".join(path.read_text() for path in (ROOT / "consensus/actions").glob("*.py"))
    codes = set(re.findall(r'(?:ActionRefused|NotYet)\)?\(\s*"([a-z-]+)"', rules))
    assert (len(codes) > 30, codes - attempts.CAUSES.keys()) == (True, set())
