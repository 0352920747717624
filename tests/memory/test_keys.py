"""Many values under one key."""

from itertools import combinations

import pytest

from cowitness.consensus.format import limits
from cowitness.ledger import ActionRefused, Ledger, NotFound
from cowitness.memory import SharedMemory
from cowitness.memory.backends.messages import Supersession, Supersessions
from cowitness.memory.linking import settling
from tests.memory.company import enroll_companies, ids, open_pilot
from tests.serving import Serving
from tests.support import raises


def write(memory, values, by="alice", key="colour"):
    return [memory.add(str(value), key=key, room="pilot", by=by).id for value in values]


def live(memory):
    return {each.id: each for each in memory.history("pilot", by="bob") if each.state == "live"}


def test_links_grow_in_line_and_one_decision_settles_the_key(database, tmp_path):
    with enroll_companies(Ledger.init(database, keys=tmp_path / "keys")) as ledger:
        memory = open_pilot(SharedMemory(ledger))
        made, elsewhere = write(memory, range(9)), write(memory, "xy", key="other")
        twin = write(memory, ["7"], key="COLOUR")
        assert all(each.conflicts for each in live(memory).values())
        assert memory.room("pilot").open_conflicts == 1 + 2 * 8 + 1
        assert memory.scan("pilot").conflicts == []

        settled = memory.resolve(
            memory.get(made[7]).conflicts[0], keep=made[7], reason="Seven.", by="gus"
        )

        assert set(live(memory)) == {made[7], *twin, *elsewhere}
        assert set(settled.superseded) == set(made) - {made[7]}
        ended = memory.get(made[8]).ended
        assert (ended.by, ended.reason, ended.time) == ("gus", "Seven.", settled.closed.time)
        assert memory.room("pilot").open_conflicts == 1
        ledger.verify()


def test_one_dissenter_contests_every_memory_and_recall_stays_bounded(memory):
    write(memory, ["red"] * 70)
    (blue,) = write(memory, ["blue"])

    assert all(each.conflicts for each in live(memory).values())
    found = memory.recall("blue", limit=1)
    assert (found.matched, len(found.memories), len(found.conflicts)) == ([blue], 4, 3)
    assert len(found.memories[0].conflicts) == 70


@pytest.mark.parametrize("ending", ["deprecate", "replace", "erase", "dismiss"])
def test_the_commit_that_closes_the_last_conflict_links_the_next_rival(ledger, memory, ending):
    first, *linked, last = write(memory, ["red", "green", "blue", "pink"])
    assert len(memory.get(first).conflicts) == len(linked)
    ledger.open("go", ["alice", "bob"])
    for name in ("alice", "bob"):
        ledger.attest("go", {"ready": True}, by=name)
    memory._backend.check_quickly = lambda *_: None  # nothing after the commit may help
    memory._backend.words.clear()  # nor the index

    for other, pair in zip(linked, memory.get(first).conflicts, strict=True):
        if ending == "deprecate":
            memory.deprecate(other, by="alice")
        elif ending == "replace":
            memory.add("red", key="colour", room="pilot", replaces=other, by="alice")
        elif ending == "erase":
            memory.erase(other, reason="Asked.")
        else:
            memory.dismiss(pair, by="gus")

    (conflict,) = map(memory.conflict, memory.get(first).conflicts)
    assert ids(conflict.memories) == [first, last]
    assert conflict.time == memory.conflict(pair).closed.time
    with raises("unsound-memory", ActionRefused):
        ledger.authorise(
            "go", action="a", policy="majority", when="ready == true", memories=[first], by="alice"
        )
    ledger.verify()


def test_a_replacement_that_differs_leaves_no_gap(memory):
    first, second = write(memory, ["red", "blue"])
    memory._backend.check_quickly = lambda *_: None
    third = memory.add("green", key="colour", room="pilot", replaces=second, by="alice")
    assert memory.get(first).conflicts == third.conflicts != []


def test_a_key_with_every_pair_linked_is_settled_by_one_decision(ledger, memory):
    made = write(memory, range(5))
    for pair in combinations(made, 2):
        memory.compare(*pair)
    assert memory.room("pilot").open_conflicts == 10

    memory.resolve(memory.get(made[0]).conflicts[0], keep=made[0], by="gus")

    assert (list(live(memory)), memory.room("pilot").open_conflicts) == (made[:1], 0)
    ledger.verify()


def test_a_key_with_more_values_than_a_memory_has_links(ledger, memory, monkeypatch):
    monkeypatch.setattr(limits, "LINKS", 10)
    monkeypatch.setattr(settling, "DIRECT", 5)
    made = write(memory, range(12))

    memory.resolve(memory.get(made[0]).conflicts[0], keep=made[0], by="gus")

    assert list(live(memory)) == made[:1]
    write(memory, ["late"])
    assert memory.get(made[0]).conflicts
    ledger.verify()


def test_a_memory_whose_only_rival_has_no_link_left_stays_unchecked(memory, monkeypatch):
    monkeypatch.setattr(limits, "LINKS", 2)
    *_, late = write(memory, ["blue", "red", "red", "red"])
    assert (memory.get(late).conflicts, memory.get(late).checked) == ([], False)


def test_a_decision_leaves_what_its_signer_may_not_settle_and_a_refusal_links_nothing(memory):
    memory.update_room("pilot", owners={"colour": "acme"}, by="alice")
    (owned,) = write(memory, ["black"])
    memory.update_room("pilot", owners={}, by="alice")
    made = write(memory, range(5))
    conflict, before = memory.get(made[4]).conflicts[0], memory.room("pilot").open_conflicts
    with raises("not-human"):
        memory.resolve(conflict, keep=made[4], by="bob")
    assert memory.room("pilot").open_conflicts == before

    memory.resolve(conflict, keep=made[4], by="gus")

    assert set(live(memory)) == {owned, made[4]}
    assert all(each.conflicts for each in live(memory).values())


def test_a_room_that_pairs_only_across_organisations(memory):
    memory.update_room("pilot", within_orgs=False, by="alice")
    ours, theirs = write(memory, ["red", "blue"]), write(memory, ["red", "green"], by="bob")

    memory.resolve(memory.get(ours[0]).conflicts[0], keep=ours[0], by="gus")

    assert set(live(memory)) == {ours[0], theirs[0]}


def test_a_value_that_ends_during_a_decision_does_not_stop_it(memory):
    made, propose = write(memory, range(4)), memory._backend.link_rivals

    def racing(*asked):
        plan = propose(*asked)
        if made[3] in live(memory):
            memory.deprecate(made[3], by="alice")
        return plan

    memory._backend.link_rivals = racing
    settled = memory.resolve(memory.get(made[0]).conflicts[0], keep=made[0], by="gus")
    assert set(settled.superseded) == set(made[1:3])


def test_through_a_server_which_is_not_trusted_with_what_to_supersede(ledger, memory, tmp_path):
    made, others = write(memory, range(7)), write(memory, "xy", key="other")
    with Serving(tmp_path / "ledger", tmp_path / "ledger-keys") as server:
        alice, gus = (SharedMemory(server.client(name)) for name in ("alice", "gus"))
        for memory_id in made[1:3]:
            alice.deprecate(memory_id)
        (conflict,) = gus.get(made[0]).conflicts

        gus._backend.link_rivals = lambda *_: Supersessions(
            items=[Supersession(memory=others[0], stands=others[1])]
        )
        with raises("bad-answer"):
            gus.resolve(conflict, keep=made[0])
        del gus._backend.link_rivals
        with raises("unknown-conflict", NotFound):
            SharedMemory(server.client("olga"))._backend.link_rivals("olga", conflict, made[0])

        assert set(gus.resolve(conflict, keep=made[0]).superseded) == set(made[3:])
    assert set(live(memory)) == {made[0], *others}
    ledger.verify()


def test_on_the_command_line(cli):
    cli("init")
    cli("enroll gus --human")
    add = "memory add --as gus --key k --room"
    assert "Made the new room 'pilot'.\n" in cli(add, "pilot", "red").out
    assert not any("Made" in cli(add, "Pilot", "red").out for _ in range(3))
    assert "Did you mean 'pilot'?" in cli(add, "pilto", "red", "--json").err
    assert "Made the new room" in cli("memory room other --as gus --everyone").out
    assert "is in 4 open conflicts" in cli(add, "pilot", "blue").out
    assert "is in 4 open conflicts" in cli("memory recall blue --as gus").out

    blue = cli("memory recall blue --as gus --json").json["memories"][0]
    said = cli(f"memory resolve {blue['conflicts'][0]} --keep {blue['id']} --as gus").out
    assert "Also superseded under that key: 3 memories." in said
