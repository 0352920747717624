import threading

import pytest

from cowitness.consensus.events.kinds.attempts import IntentRules
from cowitness.ledger import ActionRefused, VerificationFailed
from cowitness.memory import SharedMemory
from tests.memory.company import TWELFTH, SlowJudge, disagree
from tests.support import raises

TERMS = {"policy": "majority", "expect": {"ready": True}}


@pytest.fixture
def authorise(ledger):
    ledger.open("go", ["alice", "bob"])
    for name in ("alice", "bob"):
        ledger.attest("go", {"ready": True}, by=name)

    def ask(*memories, by="alice", action="announce", **more):
        return ledger.authorise("go", action=action, memories=memories, by=by, **TERMS, **more)

    return ask


def refused(authorise, why, *memories, **options):
    with raises("unsound-memory", ActionRefused) as caught:
        authorise(*memories, **options)
    assert why in caught.value.message


def test_an_action_needs_its_memories_live_checked_and_uncontested(ledger, memory, authorise):
    slow = SharedMemory(ledger, judge=SlowJudge())
    first, second, conflict = disagree(slow)
    refused(authorise, "not been checked", first)
    slow.check()
    refused(authorise, "contested", first)
    memory.resolve(conflict, keep=first, by="gus")
    refused(authorise, "superseded", first, second)
    refused(authorise, "may read", first, by="olga")
    refused(authorise, "may read", "0" * 16)
    refused(authorise, "private", memory.add("Hush.", room="pilot", private=True, by="alice").id)

    permit = authorise(first)

    assert next(ledger.log(start=permit.index)).record["memories"] == [first]
    assert [each.memories for each in ledger.actions()] == [[first]]
    ledger.verify()


def test_a_stolen_keys_settlement_clears_nothing(ledger, memory, authorise):
    _, second, conflict = disagree(memory)
    settled = memory.resolve(conflict, keep=second, by="gus")
    ledger.revoke("gus", reason="The laptop was stolen.", since=settled.closed.index)

    refused(authorise, "revoked", second)
    assert memory.get(second).compromised


def test_waiting_covers_a_settlement_but_not_a_dead_memory(memory, authorise):
    first, second, conflict = disagree(memory)
    person = threading.Timer(0.1, memory.resolve, [conflict], {"keep": first, "by": "gus"})
    person.start()
    authorise(first, wait=60)
    person.join()
    refused(authorise, "superseded", second, action="other", wait=3600)


def test_a_string_is_no_list_of_memories(ledger, memory, authorise):
    added = memory.add(TWELFTH, room="pilot", by="alice")
    for wrong in (added.id, None, [added], ["nonsense"]):
        with raises("bad-record"):
            ledger.authorise("go", action="a", memories=wrong, by="alice", **TERMS)


def test_actor_and_auditor_both_catch_a_ledger_that_skips_the_check(
    ledger, memory, authorise, monkeypatch
):
    first, _, _ = disagree(memory)
    with monkeypatch.context() as patch, raises("unsound-memory", VerificationFailed):
        patch.setattr(IntentRules, "check", lambda *_: None)
        authorise(first)
    with raises("unsound-memory", VerificationFailed):
        ledger.verify()
