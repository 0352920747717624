"""A short delivery, which two witnesses count differently."""

from cowitness.ledger import Evidence

ORDERED, RECEIVED = {"units": 500}, {"units": 480}
ORDER = Evidence(data=b"ordered: 500\n", name="order.txt")
NOTE = Evidence(data=b"dock 4\nreceived: 480\n", name="note.txt", lines="2", step="scan")


def disputed(ledger, event="e", policy="evidence", **terms):
    with ledger.batch() as batch:
        batch.open(event, ["a", "b"], policy=policy, **terms)
        batch.attest(event, ORDERED, by="a", evidence=ORDER)
        batch.attest(event, RECEIVED, by="b", evidence=NOTE)


def find(ledger, result, claim=None, event="e", by="verifier", reason="the note is signed"):
    brief = ledger.brief(event, by=by)
    upheld = next((each for each in brief.claims if each.claim == claim), None)
    return ledger.file_finding(brief, result, claim=upheld, reason=reason, by=by)


def standing(ledger, event="e"):
    status = ledger.status(event)
    return status.verdict, status.method or status.reason, status.claim


def waiting(ledger):
    return [status.event for status in ledger.disputes()]


def losers(ledger, event="e"):
    """The last word on why each claim lost."""
    steps = ledger.explain(event)
    return {lost["by"]: lost["why"] for step in steps for lost in step.details.get("lost", ())}
