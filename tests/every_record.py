"""A small ledger that holds every kind of record, and every field of rulebook 3."""

import pytest

from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records import memory
from cowitness.ledger import ActionRefused, Evidence, GateCall, Ledger
from cowitness.ledger.claims import drafting
from cowitness.ledger.serving import Member, Roster
from tests.harness import Clock, SoftwarePasskey, backend_of, private_key_of, session_of, signed_by
from tests.specs.frozen import earlier_release
from tests.support import TICK, enroll_cast

UP, DOWN = {"status": "up"}, {"status": "down"}
ERASED_TEXT = "a customer's home address"
PICTURE = b"\x89PNG\r\n\x1a\n\xff not text"
PHONE = SoftwarePasskey()


def build(location, keys=None):
    """Returns the open ledger. Its events are named after what happens in them."""
    with earlier_release(1):
        ledger = enroll_cast(Ledger.init(location, keys=keys))
        witness(ledger, "earlier", a=UP, b=UP)
    ledger.upgrade()
    ledger.add_policy(ConsensusPolicy(name="weighted", rule="weighted", margin=2, weights={"a": 5}))
    ledger.add_policy(ConsensusPolicy(name="hasty", on_dispute="verifier", verifier_timeout=1))
    _verdicts(ledger)
    _actions(ledger)
    _time_outs(ledger)
    _memories(ledger)
    _near_values(ledger)
    _rounds(ledger)
    _corners(ledger)
    _keys(ledger)
    return ledger


def witness(ledger, event, policy="majority", **claims):
    with ledger.batch() as batch:
        batch.open(event, list(claims), policy=policy)
        for name, claim in claims.items():
            if claim:
                batch.attest(event, claim, by=name)
    return batch.receipts[-1]


def fail(ledger, event, name):
    def crashes(terms):
        raise RuntimeError("The database is down.")

    assert ledger.witness(event, crashes, by=name).result == "failed"


def _verdicts(ledger):
    witness(ledger, "split", c=UP, a=DOWN, b=DOWN)
    witness(ledger, "outweighed", "weighted", b=UP, c=UP, a=DOWN)

    ledger.open("overruled", ["a"], oracles=["oracle"])
    ledger.attest("overruled", UP, by="a")
    ledger.attest("overruled", DOWN, by="oracle")

    witness(ledger, "resolved", a=UP, b=DOWN)
    ledger.resolve("resolved", accept="b", reason="The graphs show it.", by="resolver")

    ledger.open("judged", ["a", "b"], policy="evidence")
    ledger.attest("judged", UP, by="a", evidence=Evidence(output="200 OK"))
    ledger.attest("judged", DOWN, by="b", evidence=Evidence(data=PICTURE, name="graph.png"))
    brief = ledger.brief("judged", by="verifier")
    (down,) = (each for each in brief.claims if each.claim == DOWN)
    ledger.file_finding(brief, "upheld", claim=down, reason="It is newer.", by="verifier")

    witness(ledger, "erased", a={"who": ERASED_TEXT})
    ledger.erase("erased", reason="The customer asked.")


def _actions(ledger):
    terms = {"action": "restart", "policy": "majority", "any_claim": True, "by": "actor"}
    permit = ledger.authorise("split", arguments={"host": "db1"}, **terms)
    ledger.finish("split", permit.authorisation, failed=True, result="timed out", by="actor")
    with pytest.raises(ActionRefused):
        ledger.authorise("split", **terms)
    ledger.release("split", action="restart", reason="It never started.", by="resolver")


def _time_outs(ledger):
    ledger.open("late", ["a", "b"], deadline=TICK)
    backend_of(ledger).record_deadlines()
    witness(ledger, "unjudged", "hasty", a=UP, b=DOWN)
    with pytest.MonkeyPatch.context() as patch:
        Clock(patch).advance(1)
        backend_of(ledger).record_deadlines()


def _memories(ledger):
    def send(kind, by, blobs=None, **fields):
        return signed_by(ledger, private_key_of(ledger, by), kind, by, blobs, **fields)

    def link(*memories):
        fields, blobs = drafting.explanation("They name different days.")
        terms = {"relation": "contradicts", "room": "ops", "score": 900, **detector}
        return send(memory.Link, "ledger", blobs, memories=memories, **terms, **fields)

    detector = {"detector": "rules", "version": "1"}
    send(memory.RoomRecord, "a", room="ops", host="a", everyone=True, nonce=drafting.new_nonce())
    first, second, third = ids = [digit * 16 for digit in "123"]
    for each, text in zip(ids, ["Ship on Monday.", "Ship on Friday.", ERASED_TEXT], strict=True):
        name, salt = drafting.new_salt()
        digest, data = drafting.document(salt, memory={"text": text})
        blobs = {name: salt, digest: data}
        send(memory.NewMemory, "a", blobs, memory=each, room="ops", salt=name, content=digest)
    settled, _ = link(first, second), link(first, third)
    send(memory.Check, "ledger", memory=first, candidates=2, **detector)
    send(memory.Settlement, "resolver", memories=(first, second), link=settled.statement)
    fields, blobs = drafting.explanation("It was personal.")
    send(memory.MemoryErasure, "admin", blobs, memory=third, **fields)
    send(memory.Deprecation, "a", memory=second)


def _near_values(ledger):
    once = {"label": "service", "for": "30m"}
    rule = {"when": "rate > 0.05", "arguments": {"to": "release"}, "approvals": 1, "once_per": once}
    fields = {"rate": {"type": "number", "within": 0.005}, "release": "text"}
    actions = {"rollback": rule}
    ledger.add_policy(
        ConsensusPolicy(name="near", openers=["admin"], fields=fields, actions=actions)
    )
    ledger.open("near", list("abc"), policy="near", question="How bad?", labels={"service": "api"})
    for name, rate in ("a", 0.07), ("b", 0.072):
        ledger.attest("near", {"rate": rate, "release": "v41"}, by=name)
    terms = {"action": "rollback", "policy": "near", "arguments": {"to": "v41"}, "by": "actor"}
    with pytest.raises(ActionRefused):
        ledger.authorise("near", **terms)
    ledger.approve("near", "rollback", reason="Go ahead.", by="resolver")
    with ledger.gate("near", ref="deploy-7", **terms):
        ledger.attest("near", {"rate": 0.074, "release": "v41"}, by="c")
    ledger.resolve("near", void=True, reason="A drill.", by="resolver")
    held = ledger.retain(event="near", reason="A case is open.")
    ledger.lift_retention(held.index, reason="The case is closed.")
    ledger.review("near", "rollback", reason="It did no harm.", by="resolver")


def _rounds(ledger):
    ledger.enroll("ann", "bob", "cy", roles=["resolver"], human=True, teams=["finance"])
    ledger.enroll("bot", roles=["actor"], owner="bob")
    finance = [{"team": "finance"}]
    grants = [
        {"when": "arguments.amount <= 10", "any_claim": True},
        {"approvals": 1, "approvers": finance, "approval_lasts": "1h"},
    ]
    refund = {"when": ["arguments.amount > 0", "arguments.amount <= owed"], "grants": grants}
    note = {"idempotent": True, "any_claim": True, "approval_lasts": "2h"}
    settings = {
        "name": "refunds",
        "panel": ["a", "b"],
        "openers": ["admin", *finance],
        "verifiers": finance,
        "resolvers": finance,
        "fields": {"owed": {"type": "number", "from": ["a"]}, "order": "text"},
        "actions": {"refund": refund, "note": note},
    }
    ledger.add_policy(ConsensusPolicy(**settings))
    ledger.open("reopened", policy="refunds", question="What is owed?")
    ledger.attest("reopened", {"owed": 50, "order": "7"}, by="a")
    fail(ledger, "reopened", "b")
    # In the next version "order" is not voted on, so each round's claims suit only its own form.
    settings["fields"] |= {"order": {"type": "note"}, "paid": "boolean"}
    ledger.add_policy(ConsensusPolicy(**settings), replace=True)
    ledger.resolve("reopened", accept="a", reason="b is down.", by="ann")
    ledger.reopen("reopened", reason="It is back.", question="And now?", deadline=86_400, by="cy")
    ledger.attest("reopened", {"owed": 50, "paid": True, "order": "7"}, by="a")
    ledger.attest("reopened", {"paid": True}, by="b")

    terms = {"action": "refund", "policy": "refunds", "arguments": {"amount": 40}, "by": "actor"}
    terms |= {"expect": {"owed": 50, "paid": True}, "any_claim": True}
    refund = ledger.gate_call("reopened", [("order",)], **terms)
    with pytest.raises(ActionRefused):
        refund.authorise()
    ledger.approve("reopened", "refund", reason="It is owed.", by="ann")
    permit = refund.authorise()
    ledger.finish("reopened", permit.authorisation, unknown=True, by="actor")
    note = {"action": "note", "policy": "refunds", "by": "bot"}
    GateCall(session_of(ledger), "reopened", note, attempt=1).authorise()
    ungated = ledger.gate_call("reopened", ref="try-1", **terms).shadow("already-ran")
    ledger.finish("reopened", ungated.authorisation, result="Paid.", by="actor")
    ledger.close_action("reopened", "note", reason="It is not needed.", by="ann")


def _corners(ledger):
    """An oracle and a brief in a second round, and what people sign on an erased event."""
    settings = {"name": "checked", "oracles": ["oracle"], "on_dispute": "verifier"}
    ledger.add_policy(ConsensusPolicy(**settings))
    ledger.open("briefed", ["a", "b"], oracles=["oracle"], policy="checked")
    ledger.add_policy(ConsensusPolicy(rule="unanimous", **settings), replace=True)
    ledger.reopen("briefed", reason="The policy has changed.")
    ledger.abstain("briefed", by="oracle")
    for name, claim in ("a", UP), ("b", DOWN):
        ledger.attest("briefed", claim, by=name)

    witness(ledger, "given up", a=UP, b=UP)
    permit = ledger.authorise("given up", action="go", policy="majority", expect=UP, by="actor")
    ledger.finish("given up", permit.authorisation, failed=True, by="actor")
    ledger.erase("given up", reason="The customer asked.")
    ledger.close_action("given up", "go", reason="It is too late.", by="resolver")

    ledger.open("denied", list("ab"), policy="near", labels={"service": "web"})
    for name in "ab":
        ledger.attest("denied", {"rate": 0.07, "release": "v41"}, by=name)
    terms = {"action": "rollback", "policy": "near", "arguments": {"to": "v41"}, "by": "actor"}
    with pytest.raises(ActionRefused):
        ledger.authorise("denied", **terms)
    ledger.approve("denied", "rollback", reason="Go ahead.", by="resolver")
    ledger.authorise("denied", **terms)
    ledger.release("denied", "rollback", reason="It never started.", by="resolver")
    ledger.deny("denied", "rollback", reason="Not again.", by="resolver")
    ledger.erase("denied", reason="The customer asked.")
    ledger.deny("denied", "rollback", withdraw=True, reason="It is over.", by="resolver")


def _keys(ledger):
    ledger.rotate("a")
    ledger.rotate("ledger")
    witness(ledger, "swayed", d=UP, e=UP)
    ledger.revoke("e", reason="Its key leaked.", since=0)
    _passkeys(ledger)
    ledger.start_successor(reason="A disk was lost.", force=True)
    witness(ledger, "afterwards", a=UP, b=UP)


def _passkeys(ledger):
    """An invited person, whose passkey approves, withdraws, and is then revoked."""
    ledger.apply_roster(Roster([Member("people.dee", "dee", ["resolver"], human=True)], []))
    phone = PHONE.accept(ledger, ledger.invite("dee", url=PHONE.public.site).link, "phone")
    ledger.open("touched", list("ab"), policy="near", labels={"service": "db"})
    for name in "ab":
        ledger.attest("touched", {"rate": 0.07, "release": "v41"}, by=name)
    terms = {"action": "rollback", "policy": "near", "arguments": {"to": "v41"}, "by": "actor"}
    with pytest.raises(ActionRefused):
        ledger.authorise("touched", **terms)
    answer = {"event": "touched", "action": "rollback", "reason": "Read it.", "by": "dee"}
    approval = phone.write(ledger, "dee", lambda it: it.approve(**answer))
    phone.write(ledger, "dee", lambda it: it.deny(withdraw=True, **answer))
    ledger.revoke("dee", key=str(phone.public), since=approval.index, reason="It was stolen.")
