"""Hosts that fill in every argument, and that cut long results. `Agent` checks each size."""

import json

import pytest

from cowitness.memory import SharedMemory


def read(call, field, tool, **arguments):
    pages = [call(tool, **arguments)]
    while pages[-1]["next"] is not None:
        pages.append(call(tool, **arguments, start=pages[-1]["next"]))
    assert len(pages) > 1
    return [each[field] for each in pages]


@pytest.mark.parametrize("blank", [None, ""])
def test_a_blank_optional_argument_is_one_left_out(ledger, connect, blank):
    ledger.enroll("opener", roles=["opener"])
    a, opener = connect("a", when=("note == ''",)), connect("opener")
    tools = a.tools()

    def call(agent, tool, **given):
        return agent(tool, **dict.fromkeys(tools[tool].input_schema["properties"], blank) | given)

    assert call(opener, "open", event="e", witnesses=["a", "b"])["policy"] == "majority"
    assert call(a, "awaiting")["events"][0]["event"] == "e"
    cited = dict.fromkeys(("uri", "text", "name", "lines", "step"), blank) | {"output": "ok"}
    call(a, "attest", event="e", claim={"note": ""}, evidence=[cited])
    ledger.attest("e", {"note": ""}, by="b")
    assert call(a, "wait", event="e")["claim"] == {"note": ""}
    kept = call(a, "status", event="e")["witnesses"][0]["statements"][0]["evidence"]
    assert kept == [{"output": "ok"}]
    assert len(call(a, "events")["events"]) == 1
    permit = call(a, "authorise", event="e", action="x", policy="majority")
    call(a, "finish", event="e", authorisation=permit["authorisation"])
    metadata = dict.fromkeys(("key", "tags", "private", "replaces", "ours"), blank)
    row = call(a, "memory_store", title="t", content="It is up.", namespace="n", metadata=metadata)
    assert (row["key"], row["metadata"]) == (None, {"ours": blank, "agent_id": "a"})
    assert len(call(a, "memory_recall", context="")["memories"]) == 1
    assert call(a, "memory_detect_contradiction", scope="n")["finished"]
    a.refused("authorise", event="e", action="y", policy=blank)
    assert a.refused("status", event="e", misspelt=blank)["code"] == "bad-argument"


def test_what_does_not_fit_can_be_read_in_pages(ledger, connect):
    claim = {"text": '語"\n' * 10_000}
    ledger.open("e", ["a"])
    ledger.attest("e", claim, by="a")
    a = connect("a")
    status = a("status", event="e")
    assert (status["directive"][:7], "claim" in status["omitted"]) == ("PROCEED", True)
    assert json.loads("".join(read(a, "json", "status", event="e", part="claim"))) == claim
    assert "claim" in a.refused("status", event="e", part="nothing")["hint"]


@pytest.mark.parametrize("tool", ["events", "awaiting"])
def test_long_rows_make_shorter_pages_and_none_is_lost(ledger, connect, tool):
    witnesses = ["a", *(f"{n}".ljust(99, "w") for n in range(9))]
    names = [f"{n}".ljust(200, "e") for n in range(40)]
    ledger.enroll(*witnesses[1:])
    with ledger.batch() as batch:
        for name in names:
            batch.open(name, witnesses)
    pages = read(connect("a"), "events", tool)
    assert [row["event"] for page in pages for row in page] == names


def test_many_conflicts_still_give_links_and_say_that_there_are_more(ledger, connect):
    memory = SharedMemory(ledger)
    for n in range(12):
        memory.add(f"{n} {'語' * 900}", room="ops", key="leader", by="a")
    a = connect("a")
    for answer in (a("memory_detect_contradiction", scope="ops"), a("memory_recall", context="")):
        sides = {side for link in answer["links"] for side in (link["id_a"], link["id_b"])}
        assert answer["more"]
        assert len(sides) > 1
        assert sides <= {row["id"] for row in answer["memories"]}
