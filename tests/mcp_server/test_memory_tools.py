"""The four tools for shared memory."""

import pytest

from cowitness.memory import SharedMemory
from tests.memory.company import SlowJudge
from tests.serving import Serving, keyring_of
from tests.support import eventually

TRUE, FALSE = "X is true as of 2026-04-20.", "X is false as of 2026-04-20."


def store(agent, content, **metadata):
    return agent(
        "memory_store", title="X status", content=content, namespace="ops", metadata=metadata
    )["id"]


def check_the_contradiction(alice, bob, charlie):
    first, second = store(alice, TRUE), store(bob, FALSE)
    store(bob, "The canteen opens at noon.")

    (link,) = charlie("memory_detect_contradiction", scope="ops")["links"]
    assert (link["id_a"], link["id_b"], link["relation"]) == (first, second, "contradicts")
    assert charlie("memory_detect_contradiction", id_a=second, id_b=first)["links"] == [link]
    assert charlie("memory_get_links", id=first)["links"] == [link]

    recall = charlie("memory_recall", context="X true", namespace="ops", include_links=True)
    rows = {row["id"]: (row["content"], row["metadata"]["agent_id"]) for row in recall["memories"]}
    assert (rows[first], rows[second]) == ((TRUE, "alice"), (FALSE, "bob"))
    assert (recall["links"], recall["unchecked"]) == ([link], [])


@pytest.mark.slow
def test_charlie_sees_both_sides_on_a_new_ledger_over_stdio(cli, connect, tmp_path):
    cli("init")
    cli("enroll alice bob charlie")
    names = ("alice", "bob", "charlie")
    check_the_contradiction(*(connect(name, tmp_path / ".cowitness", stdio=True) for name in names))
    cli("verify")


def test_charlie_sees_both_sides_through_a_server(ledger, connect, tmp_path):
    names, keys = ("alice", "bob", "charlie"), tmp_path / "ledger-keys"
    ledger.enroll(*names)
    with Serving(tmp_path / "ledger", keys) as server:
        check_the_contradiction(
            *(connect(name, server.url, keyring_of(keys, name, tmp_path)) for name in names)
        )


def test_the_tools_have_exactly_these_arguments(ledger, connect):
    offered = {
        name: list(tool.input_schema["properties"])
        for name, tool in connect("a").tools().items()
        if name.startswith("memory_")
    }
    assert offered == {
        "memory_store": ["title", "content", "namespace", "metadata"],
        "memory_recall": ["context", "namespace", "include_links"],
        "memory_detect_contradiction": ["scope", "id_a", "id_b", "rescan"],
        "memory_get_links": ["id"],
    }


def test_agent_id_is_the_signer_whatever_the_author_says(ledger, connect):
    store(connect("a"), TRUE, agent_id="b", source="ticket 7")
    (row,) = connect("c")("memory_recall", context="X")["memories"]
    assert row["metadata"] == {"agent_id": "a", "source": "ticket 7"}


def test_a_conflict_shows_without_links_until_a_person_settles_it(ledger, connect):
    a = connect("a")
    first, second = store(a, TRUE), store(connect("b"), FALSE)
    recall = a("memory_recall", context="true", include_links=False)
    assert "links" not in recall
    (pair,), again = (row["conflicts"] for row in recall["memories"])
    assert again == [pair]
    SharedMemory(ledger).resolve(pair, keep=second, by="resolver")
    assert [row["id"] for row in a("memory_recall", context="X")["memories"]] == [second]
    assert a("memory_detect_contradiction", scope="ops")["links"] == []
    assert a("memory_get_links", id=first)["links"][0]["closed"]["by"] == "resolver"


def test_an_action_cannot_rest_on_a_contested_memory(ledger, connect):
    ledger.open("e", ["a", "b"])
    for name in "ab":
        ledger.attest("e", {"db": "up"}, by=name)
    a, asked = connect("a", when=("db == 'up'",)), {"event": "e", "policy": "majority"}
    memories = [store(a, TRUE)]
    a("authorise", **asked, action="first", memories=memories)
    store(connect("b"), FALSE)
    error = a.refused("authorise", **asked, action="second", memories=memories)
    assert "contested" in error["message"]


def test_metadata_reaches_keys_replacement_and_privacy(ledger, connect):
    a, b = connect("a"), connect("b")
    mine = store(a, "blue", key="colour", replaces=store(a, "green", key="colour"))
    hidden, theirs = store(a, "pink", private=True), store(b, "red", key="colour")
    (link,) = b("memory_detect_contradiction", scope="ops")["links"]
    assert (link["id_a"], link["id_b"]) == (mine, theirs)
    assert b.refused("memory_get_links", id=hidden)["code"] == "unknown-memory"


def test_another_organisation_is_told_how_to_get_in(ledger, connect):
    ledger.enroll("guest", org="other")
    store(connect("a"), TRUE)
    error = connect("guest").refused("memory_recall", context="X", namespace="ops")
    assert (error["code"], "admit" in error["hint"]) == ("unknown-room", True)


def test_long_memories_do_not_crowd_out_a_short_one(ledger, connect):
    a = connect("a")
    for _ in range(4):
        store(a, "filler", padding="x" * 60_000)
    store(a, TRUE, source="ticket 7")
    short, *long = a("memory_recall", context="")["memories"]
    assert (short["content"], short["metadata"]["source"]) == (TRUE, "ticket 7")
    assert [row["cut"] for row in long] == [["metadata"]] * 4


@pytest.mark.parametrize("given", [{}, {"id_a": "x"}, {"scope": "ops", "id_a": "x", "id_b": "y"}])
def test_detection_takes_a_scope_or_a_pair(ledger, connect, given):
    assert connect("a").refused("memory_detect_contradiction", **given)["code"] == "bad-argument"


@pytest.mark.usefixtures("connect")
def test_the_command_checks_what_a_write_left_to_a_model(ledger, cli, monkeypatch):
    def converse(server):
        for text in TRUE, FALSE:
            server.memory.add(text, room="ops")
        eventually(lambda: not server.memory.room("ops").unchecked)

    monkeypatch.setattr("cowitness.memory.backends.local.default_judge", SlowJudge)
    monkeypatch.setattr("cowitness.interfaces.mcp.server.LedgerServer.run", converse)
    cli("mcp --as a --ledger ledger")
    assert [each.detector for each in SharedMemory(ledger).conflicts()] == [SlowJudge.name]


def test_a_rescan_judges_what_was_checked_and_goes_on_where_it_stopped(
    ledger, connect, monkeypatch
):
    memory, agent = SharedMemory(ledger), connect("a")
    memory.create_room("ops", within_orgs=False, by="a")
    store(agent, TRUE), store(agent, FALSE)
    memory.update_room("ops", within_orgs=True, by="a")
    assert agent("memory_detect_contradiction", scope="ops")["links"] == []

    monkeypatch.setattr("cowitness.interfaces.mcp.memories._CHECK_SECONDS", 0)
    monkeypatch.setattr("cowitness.memory.backends.local.SLICE_SECONDS", 0)
    answers = [agent("memory_detect_contradiction", scope="ops", rescan=True) for _ in range(2)]
    assert [(len(each["links"]), each["finished"]) for each in answers] == [(0, False), (1, True)]
