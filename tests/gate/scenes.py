"""Events in the states that an action can meet."""

from cowitness.ledger import ActionRefused
from tests.support import raises

GOOD, BAD = {"version": "v41"}, {"version": "v40"}
KNOWN = 'version in ["v40", "v41"]'
TERMS = {"policy": "majority", "by": "actor", "when": KNOWN}
ROLLBACK = {"action": "rollback", **TERMS}


def stage(ledger, *claims, event="e", witnesses="abc", **terms):
    """The witnesses give the claims in turn; any others stay silent."""
    with ledger.batch() as batch:
        batch.open(event, list(witnesses), **terms)
        for name, claim in zip(witnesses, claims, strict=False):
            batch.attest(event, claim, by=name)


def agreed(ledger, event="e"):
    stage(ledger, GOOD, GOOD, event=event)


def overrulable(ledger):
    """Agreed, with an oracle that abstains, so that no action waits for it and it can yet amend."""
    stage(ledger, GOOD, GOOD, oracles=["oracle"])
    ledger.abstain("e", by="oracle")


def halted(ledger, event="e"):
    stage(ledger, GOOD, BAD, event=event, witnesses="ab")


def authorise(ledger, event="e", **changes):
    return ledger.authorise(event, **ROLLBACK | changes)


def refused(ledger, code, event="e", **changes):
    with raises(code, ActionRefused) as caught, ledger.gate(event, **ROLLBACK | changes):
        raise AssertionError("the action ran")
    return caught.value


def states(ledger, event="e"):
    return [action.state for action in ledger.status(event).actions]


def records(ledger, kind, event="e"):
    return [entry for entry in ledger.history(event) if entry.kind == kind]
