import asyncio
import json
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from cowitness.consensus.records.memory import Check
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.ledger import AsyncLedger, CowitnessError
from cowitness.memory import AsyncSharedMemory, SharedMemory
from tests.harness import registry_of, session_of
from tests.memory.company import NINETEENTH, THIRTIETH, TWELFTH, disagree, ids
from tests.support import eventually, raises


def test_the_command_line(cli):
    cli("init")
    cli("enroll alice --org acme")
    cli("enroll bob --org globex")
    cli("enroll gus --org globex --human")
    assert "shared with alice, all of acme" in cli("memory add --as alice --room r", TWELFTH).out
    assert "--org ORG" in cli("memory add --as bob --room r", NINETEENTH, code=2).err
    room = cli("memory room r --as alice --org globex --owner 'launch*=globex' --json").json
    assert (room["orgs"], room["owners"]) == (["acme", "globex"], {"launch*": "globex"})

    assert "the date differs" in cli("memory add --as bob --room r", NINETEENTH).out
    (conflict,) = cli("memory conflicts --as gus --json").lines
    first, second = (each["id"] for each in conflict["memories"])
    assert "open conflicts: 1" in cli("memory rooms --as bob").out
    recalled = cli("memory recall 12 --as bob").out
    assert recalled.count("[contested]") == 2 and NINETEENTH in recalled

    cli("open go --witness alice")
    cli("""attest go --as alice --claim '{"ok": 1}'""")
    terms = "--policy majority --action a --allow-single --when 'ok == 1'"
    run = f"run go --as alice {terms} --memory {first} --"
    assert "contested" in cli(run, sys.executable, "-V", code=125).err
    assert "resolved by gus" in cli(f"memory resolve {conflict['id']} --keep {first} --as gus").out
    cli(run, sys.executable, "-V")

    assert "[superseded]" in cli(f"memory show {second}").out
    third = cli("memory add --as bob --room r --json", THIRTIETH).json
    cli(f"memory dismiss {third['conflicts'][0]} --as gus --reason 'Two pilots.'")
    cli(f"memory deprecate {third['id']} --as gus")
    cli(f"memory erase {second} --reason Asked.")
    states = [each["state"] for each in cli("memory history --room r --json").lines]
    assert states == ["live", "erased", "deprecated"]
    assert cli("memory scan --room r --json").json == {"examined": 1, "conflicts": []}
    cli("memory reindex")
    cli("enroll root --role admin")
    assert cli("memory room r --as root --host bob --json").json["orgs"] == ["acme", "globex"]
    cli("verify")

    cli("memory add --as bob --room r", "Hi\x1b[2J\nConflict 1 in r: open")
    assert "  | Hi\\x1b[2J\n  | Conflict 1" in cli("memory recall hi").out


def test_clients_with_only_their_own_keys(ledger, memory, server):
    alice, bob, gus, olga = (
        SharedMemory(server.client(n)) for n in ("alice", "bob", "gus", "olga")
    )
    first = alice.add(TWELFTH, room="pilot")
    second = bob.add(NINETEENTH, room="pilot")

    found = gus.recall("12")
    assert (ids(found.memories), ids(found.conflicts)) == (ids([first, second]), second.conflicts)
    assert found.to_json() == SharedMemory(ledger).recall("12", by="gus").to_json()
    assert (gus.room("pilot").open_conflicts, gus.scan("pilot").examined) == (1, 2)
    assert olga.rooms() == olga.recall("pilot").memories == list(olga.conflicts()) == []
    with raises("unknown-room"):
        olga.add("Hello.", room="pilot")
    with raises("unknown-memory"):
        olga.compare(first.id, second.id)

    gus.resolve(gus.compare(first.id, second.id).id, keep=second.id, reason="Agreed.")
    assert [each.state for each in alice.history("pilot")] == ["superseded", "live"]
    SharedMemory(server.client()).erase(first.id, reason="Asked.")
    assert bob.links(second.id)[0].reason is None
    ledger.verify()


def test_the_server_checks_what_no_client_asks_it_to_and_answers_in_json(ledger, memory, server):
    bob = SharedMemory(server.client("bob"))
    bob._backend.check_quickly = lambda *_: None
    made = [bob.add(text, room="pilot").id for text in (TWELFTH, NINETEENTH, THIRTIETH)]
    eventually(lambda: not bob.room("pilot").unchecked)

    def ask(path, body=None, by="bea"):
        headers = {
            "Authorization": f"Bearer {server.token(by)}",
            "Content-Type": "application/json",
        }
        data = body and json.dumps(body).encode()
        try:
            with urlopen(Request(f"{server.url}/v1/memory/{path}", data, headers)) as answer:
                return json.load(answer)
        except HTTPError as error:
            with error:
                return error.code, json.load(error)["code"]

    assert ask("recall", {"query": "12"}) == bob.recall("12").to_json()
    assert ask("rooms")["items"][0]["open_conflicts"] == 3
    page = ask("conflicts?limit=2")
    assert len(page["items"] + ask(f"conflicts?start={page['next']}")["items"]) == 3
    assert [each["id"] for each in ask("history?room=pilot")["items"]] == made
    assert len(ask(f"links?memory={made[0]}")["items"]) == 2
    assert ask(f"show?memory={made[0]}", by="olga") == (404, "unknown-memory")
    assert ask("recall", {"limit": 0})[0] in (400, 422)

    fields = {"memory": made[0], "detector": "mine", "version": "1", "candidates": 0}
    with raises("ledger-only"):
        session_of(server.client()).send(
            session_of(ledger).draft(Check, registry_of(ledger), "ledger", **fields)
        )


def test_every_verb_has_an_async_twin(ledger, memory, server):
    async def disagree_and_recall():
        async with AsyncLedger(server.url, keys=server.keys) as handle:
            with raises("bad-argument"):
                SharedMemory(handle)
            twin = AsyncSharedMemory(handle)
            await twin.add(TWELFTH, room="pilot", by="alice")
            await twin.add(NINETEENTH, room="pilot", by="bob")
            return await twin.recall("12", by="gus"), [c async for c in twin.conflicts()]

    found, conflicts = asyncio.run(disagree_and_recall())
    assert (len(found.memories), found.conflicts) == (2, conflicts)
    with raises("bad-argument"):
        AsyncSharedMemory(ledger)
    assert {n for n in set(dir(SharedMemory)) ^ set(dir(AsyncSharedMemory)) if n[0] != "_"} == set()


def test_the_console_pages_from_the_newest_and_shows_no_other_partys_secret(
    ledger, memory, server, monkeypatch
):
    monkeypatch.setattr("cowitness.interfaces.console.calls.memory.PAGE", 2)
    made = [memory.add(text, room="pilot", by="bob").id for text in (TWELFTH, NINETEENTH)]
    memory.add("Our margin is 40%.", room="pilot", private=True, by="alice")
    made.append(memory.add("Our margin is 30%.", room="pilot", private=True, by="bob").id)

    for handle in (ledger, server.client("gus")):
        console = ConsoleApi(handle, "gus")
        first, second = console.room("pilot"), console.room("pilot", start="2")
        assert [row["id"] for row in first["items"] + second["items"]] == made[::-1]
        assert (first["total"], first["next"], second["next"]) == (3, 2, None)
        assert [row["flags"] for row in first["items"]] == [["private"], ["contested"]]
        assert console.conflicts()["total"] == len(console.room("pilot", "links")["items"]) == 1
    assert ConsoleApi(ledger, "olga").conflicts() == {"items": [], "total": 0, "next": None}


def test_the_console_bars_just_what_the_ledger_refuses(ledger, memory):
    memory.update_room("pilot", owners={"date": "globex"}, by="alice")
    _, second, conflict = disagree(memory, key="date")

    def barred(name):
        console = ConsoleApi(ledger, name)
        return [page["items"][0]["barred"] for page in (console.room("pilot"), console.conflicts())]

    for name in ("alice", "ann", "admin"):
        with pytest.raises(CowitnessError) as deprecating:
            memory.deprecate(second, by=name)
        with pytest.raises(CowitnessError) as settling:
            memory.dismiss(conflict, by=name)
        assert barred(name) == [deprecating.value.message, settling.value.message]
    assert barred("gus") == [None, None]
