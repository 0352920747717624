import pytest

from cowitness.consensus.memory import lists
from cowitness.consensus.memory.rooms import ROOMS
from tests.harness import backend_of, session_of
from tests.memory.company import TWELFTH, disagree, ids
from tests.support import raises


def test_a_new_room_admits_the_authors_organisation_alone(memory):
    added = memory.add("Lunch is at noon.", room="Canteen", by="bob")

    assert ids(memory.recall("lunch", room="canteen", by="bea").memories) == [added.id]
    assert memory.room("canteen", by="bea").host == "bob"
    with raises("unknown-room"):
        memory.add("Lunch is at one.", room="canteen", by="alice")


def test_principals_without_an_organisation_share_rooms_but_not_private_memories(ledger, memory):
    ledger.enroll("x", "y")
    shared = memory.add("The door is red.", room="loose", by="x")
    memory.add("The door code is 1234.", room="loose", private=True, by="x")

    assert ids(memory.recall("door", by="y").memories) == [shared.id]
    assert memory.recall("door", by="alice").memories == []


def test_the_host_or_an_admin_sets_the_terms(memory):
    added = memory.add(TWELFTH, room="pilot", by="bob")
    with raises("not-host"):
        memory.update_room("pilot", everyone=True, by="bob")
    with raises("not-host"):
        memory.create_room("other", host="alice", by="bob")
    with raises("room-exists"):
        memory.create_room("PILOT", by="olga")

    memory.update_room("pilot", members=["OLGA"], orgs=["acme"], by="alice")
    assert memory.get(added.id, by="olga").text == TWELFTH
    with raises("unknown-memory"):
        memory.get(added.id, by="bob")

    room = memory.update_room("pilot", host="bob", by="admin")
    assert (room.host, room.members, room.orgs) == ("bob", ["olga"], ["acme"])


def test_an_outsider_learns_nothing_not_even_a_count(ledger, memory):
    first, second, conflict = disagree(memory)
    disagree(memory)

    assert memory.rooms(by="olga") == list(memory.conflicts(by="olga")) == []
    assert memory.recall("pilot", by="olga").to_json() == memory.recall("xyz", by="olga").to_json()
    for code, ask in [
        ("unknown-room", lambda: memory.room("pilot", by="olga")),
        ("unknown-room", lambda: memory.recall("pilot", room="pilot", by="olga")),
        ("unknown-room", lambda: memory._backend.tally("olga", ["pilot"])),
        ("unknown-room", lambda: memory.newest("memories", "pilot", 0, 5, by="olga")),
        ("unknown-room", lambda: memory._backend.check_slice("olga", "pilot", True, 0)),
        ("unknown-room", lambda: memory.history("pilot", by="olga")),
        ("unknown-memory", lambda: memory.links(first, by="olga")),
        ("unknown-memory", lambda: memory._backend.compare("olga", first, second)),
        ("unknown-conflict", lambda: memory.conflict(conflict, by="olga")),
        ("unknown-conflict", lambda: memory.dismiss(conflict, by="olga")),
    ]:
        with raises(code):
            ask()
    for mark in (lists.in_room("conflicts", "pilot"), lists.WRITTEN):
        assert backend_of(ledger).listed(mark, 0, 1, "admin")[1] is not None
        assert backend_of(ledger).listed(mark, 0, 1, "olga")[1] is None


def test_a_private_memory_stays_in_its_organisation_and_is_never_paired(ledger, memory):
    public = memory.add(TWELFTH, room="pilot", by="alice")
    secret = memory.add("The pilot launches on 2 April.", room="pilot", private=True, by="bob")
    memory.add("Our margin is 40%.", room="pilot", private=True, by="bob")

    assert memory.scan("pilot").conflicts == []
    assert set(ids(memory.recall("pilot", by="bea").memories)) == {public.id, secret.id}
    assert memory.recall("pilot", by="bea").unchecked == []
    assert ids(memory.recall("pilot", by="alice").memories) == [public.id]
    assert ids(memory.history("pilot", by="alice")) == [public.id]
    assert len(list(memory.history("pilot", by="gus"))) == 3
    assert (
        backend_of(ledger).listed(lists.in_room("memories", "pilot", "org globex"), 0, 1, "alice")[
            1
        ]
        is None
    )
    with raises("not-a-pair"):
        memory.compare(public.id, secret.id, by="bob")
    with raises("unknown-memory"):
        memory.deprecate(secret.id, by="alice")


def test_private_memories_sway_no_one_elses_ranking(memory):
    for text in ("walrus report", "heron report", "heron notes"):
        memory.add(text, room="pilot", by="alice")
    before = memory.recall("walrus heron", by="alice").matched
    for number in range(5):
        memory.add(f"walrus {number}", room="pilot", private=True, by="bob")

    assert memory.get(before[0]).text == "walrus report"
    assert memory.recall("walrus heron", by="alice").matched == before


def test_a_rooms_file_does_not_grow_with_its_memories(ledger, memory):
    disagree(memory)
    assert len(session_of(ledger).read(["room:pilot"]).states["room:pilot"].entries) == 1


def test_bad_input_writes_nothing_not_even_the_room(ledger, memory):
    before = ledger.checkpoint()
    for code, options in [
        ("bad-record", {"text": " \n"}),
        ("bad-record", {"text": None}),
        ("too-large", {"text": "x" * 65_537}),
        ("too-large", {"tags": [str(n) for n in range(33)]}),
        ("too-large", {"metadata": {"a": "x" * 70_000}}),
        ("bad-record", {"title": "two\nlines"}),
        ("bad-record", {"room": "a\tb"}),
        ("bad-record", {"room": None}),
        ("bad-record", {"metadata": []}),
        ("unknown-memory", {"replaces": "0" * 16}),
    ]:
        with raises(code):
            memory.add(**{"text": "Fine.", "room": "new", "by": "alice", **options})
        assert ledger.checkpoint() == before, options


def test_paging_through_rooms_tells_nothing_of_those_that_are_hidden(ledger, memory):
    for name in "second", "third":
        memory.create_room(name, orgs=["acme"], by="alice")

    def page(reader):
        reading, following = backend_of(ledger).listed(ROOMS, 0, 1, reader)
        return len(reading.states), following is not None

    assert [page(name) for name in ("olga", "bob", "alice")] == [(0, False), (1, False), (1, True)]


@pytest.mark.parametrize(
    ("code", "owners"),
    [("unknown-organisation", {"price": "glbex"}), ("bad-record", {"*.date": "globex"})],
)
def test_an_owner_that_could_never_apply_is_refused(memory, code, owners):
    with raises(code):
        memory.update_room("pilot", owners=owners, by="alice")
    assert memory.room("pilot").owners == {}


def test_an_owner_that_has_gone_blocks_no_other_change(ledger, memory):
    memory.update_room("pilot", owners={"price": "outside"}, by="alice")
    ledger.enroll("olga", org="renamed", update=True)
    assert memory.update_room("pilot", orgs=["acme"], by="alice").orgs == ["acme"]
