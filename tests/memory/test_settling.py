from tests.harness import backend_of
from tests.memory.company import NINETEENTH, THIRTIETH, TWELFTH, disagree, ids
from tests.support import raises


def test_resolving_supersedes_the_other_and_keeps_the_history(ledger, memory):
    first, second, conflict = disagree(memory)
    with raises("not-human"):
        memory.resolve(conflict, keep=first, by="alice")
    with raises("not-in-conflict"):
        memory.resolve(conflict, keep="0" * 16, by="gus")

    settled = memory.resolve(conflict, keep=first, reason="The contract says so.", by="gus")

    assert (settled.state, settled.closed.by, settled.closed.stands) == ("resolved", "gus", first)
    found = memory.recall("pilot", by="bob")
    assert (ids(found.memories), found.conflicts) == ([first], [])
    _, old = memory.history("pilot", by="bob")
    assert (old.id, old.text, old.state) == (second, NINETEENTH, "superseded")
    assert old.ended == settled.closed
    assert old.ended.reason == "The contract says so."
    assert memory.room("pilot").open_conflicts == 0
    with raises("already-closed"):
        memory.resolve(conflict, keep=second, by="ann")
    ledger.verify()


def test_superseding_closes_the_losers_other_conflicts_only(ledger, memory):
    first, second, conflict = disagree(memory)
    third = memory.add(THIRTIETH, room="pilot", by="bea").id

    memory.resolve(conflict, keep=first, by="ann")

    states = {frozenset(ids(c.memories)): c.state for c in memory.conflicts(closed=True)}
    assert states == {
        frozenset([first, second]): "resolved",
        frozenset([first, third]): "open",
        frozenset([second, third]): "lapsed",
    }
    ledger.verify()


def test_a_dismissal_is_for_good(memory):
    first, second, conflict = disagree(memory)
    memory.dismiss(conflict, by="ann")

    assert memory.scan("pilot").conflicts == list(memory.conflicts()) == []
    assert memory.compare(first, second).state == "dismissed"
    assert set(memory.recall("pilot").matched) == {first, second}


def test_only_the_owner_of_a_key_settles_it(ledger, memory):
    memory.update_room("pilot", owners={"*": "acme", "Launch.*": "Globex"}, by="alice")
    first, _, conflict = disagree(memory, key="launch.date")
    memory.update_room("pilot", owners={"*": "acme"}, by="alice")  # too late to seize it

    assert memory.conflict(conflict).owners == ["Globex"]
    with raises("not-owner"):
        memory.resolve(conflict, keep=first, by="ann")
    with raises("not-owner"):
        memory.dismiss(conflict, by="ann")
    assert memory.resolve(conflict, keep=first, by="gus").state == "resolved"
    assert not any(b"launch.date" in raw for raw in backend_of(ledger).entries(0, 15, None))


def test_of_two_owners_each_may_only_give_way(memory):
    memory.update_room("pilot", owners={"ours": "acme", "theirs": "globex"}, by="alice")
    first = memory.add(TWELFTH, key="ours", room="pilot", by="alice")
    second = memory.add(NINETEENTH, key="theirs", room="pilot", by="bob")

    with raises("not-owner"):
        memory.resolve(second.conflicts[0], keep=first.id, by="ann")
    memory.resolve(second.conflicts[0], keep=second.id, by="ann")


def test_the_authors_organisation_or_the_host_deprecates(memory):
    first, second, conflict = disagree(memory)
    with raises("not-permitted"):
        memory.deprecate(first, by="gus")
    with raises("not-permitted"):
        memory.deprecate(second, by="amir")

    gone = memory.deprecate(first, reason="Outdated.", by="amir")
    assert (gone.state, gone.ended.by, gone.ended.reason) == ("deprecated", "amir", "Outdated.")
    assert memory.conflict(conflict).state == "lapsed"
    assert memory.get(second).conflicts == []
    memory.deprecate(second, by="alice")
    assert memory.recall("pilot").memories == []
    with raises("not-live"):
        memory.deprecate(second, by="bob")


def test_an_author_replaces_its_own_fact_without_a_conflict(ledger, memory):
    old = memory.add(TWELFTH, key="launch", room="pilot", by="alice")
    again = {"key": "launch", "room": "pilot", "replaces": old.id}
    with raises("not-author"):
        memory.add(NINETEENTH, by="amir", **again)
    with raises("wrong-audience"):
        memory.add(NINETEENTH, by="alice", private=True, **again)

    new = memory.add(NINETEENTH, by="alice", **again)

    assert (new.checked, list(memory.conflicts(closed=True))) == (True, [])
    assert memory.recall(key="launch").matched == [new.id]
    assert (memory.get(old.id).state, memory.get(old.id).ended.stands) == ("replaced", new.id)
    with raises("not-live"):
        memory.add(THIRTIETH, by="alice", **again)
    ledger.verify()


def test_a_host_cannot_win_over_an_owned_fact_by_deprecating(ledger, memory):
    memory.update_room("pilot", owners={"launch.*": "globex"}, by="alice")
    first, second, _ = disagree(memory, key="launch.date")
    with raises("not-owner"):
        memory.deprecate(second, by="alice")
    memory.update_room("pilot", host="bob", by="alice")
    with raises("not-owner"):  # nor may the owner's agent
        memory.deprecate(first, by="bob")
    memory.update_room("pilot", host="alice", by="bob")
    memory.deprecate(first, by="alice")
    with raises("not-owner"):  # uncontested, it is still the owner's word
        memory.deprecate(second, by="alice")
    ledger.verify()


def test_an_auditor_reads_a_conflict_and_is_told_why_it_cannot_settle_it(ledger, memory):
    ledger.enroll("audrey", human=True, roles=["auditor"])
    *_, conflict = disagree(memory)
    with raises("not-a-member"):
        memory.dismiss(conflict, by="audrey")
