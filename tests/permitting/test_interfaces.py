"""Conditions and approvals from the command line, through a server, and between processes."""

import asyncio
import json
import multiprocessing
from pathlib import Path

from cowitness.ledger import ActionRefused, AsyncLedger, Ledger
from tests.http.calling import call
from tests.permitting.scenes import Team, enroll_people
from tests.serving import Serving
from tests.support import LONG, enroll_cast, raises

POLICY = """
name = "p"
[fields]
rate = { type = "number", within = 0.005 }
release = "text"
[actions.rollback]
when = ["rate > 0.05"]
arguments = { to = "release" }
approvals = 1
"""
ASKED = """e --as a --policy p --action rollback --arguments '{"to": "v41"}'"""
RACERS = 20 if LONG else 5
forking = multiprocessing.get_context("fork")


def test_a_shift_on_the_command_line(cli):
    Path("p.toml").write_text(POLICY)
    for line in ("init", "enroll a b", "enroll ann --role resolver --human"):
        cli(line)
    cli("policy add p.toml")
    assert cli("policy show p --schema").json["required"] == ["rate", "release"]
    cli("open e --witness a --witness b --policy p --label a=1 --label a=2", code=2)
    cli("open e --witness a --witness b --policy p --question 'How bad?' --label on=a=b")
    assert "How bad?" in cli("awaiting --as a").out
    for name, rate in ("a", 0.071), ("b", "7%"):
        cli(f"attest e --as {name} --claim", json.dumps({"rate": rate, "release": "v41"}))

    before = cli("checkpoint").out
    assert "needs-approval" in cli(f"check {ASKED}", code=125).err
    assert "rate is 0.07" in cli(f"check {ASKED} --when 'rate > 0.5'", code=125).err
    cli(f"check {ASKED} --no-such-flag", code=125)
    assert cli("checkpoint").out == before
    run = f"run {ASKED} --max-age 10m --ref d-7 -- sh -c 'echo $COWITNESS_ARGUMENTS'"
    assert cli(run, code=125).out == ""
    status = cli("status e").out
    assert all(
        text in status for text in ("on=a=b", "b, a (near: within 0.005)", "needs 1 approval")
    )
    (request,) = cli("approvals --json").lines
    assert f"--request {request['request'][:12]}" in cli("approvals").out

    cli("deny e --action rollback --as ann --reason Wait.")
    assert "denied" in cli(run, code=125).err
    cli("approve e --action rollback --as ann --reason Go. --request 0000000000", code=2)
    assert "1 of 1 approvals" in cli("approve e --action rollback --as ann --reason Go.").out
    assert cli(f"check {ASKED} --max-age 10m --json").json["claim"] == {
        "rate": 0.07,
        "release": "v41",
    }
    cli(f"check {ASKED} --max-age 10m -- rm -rf other", code=125)
    assert cli(run).json == {"to": "v41"}
    assert "approved by ann, ref d-7" in cli("actions").out
    assert "ann approved rollback" in cli("explain e").out
    cli("verify")


def test_check_without_a_command_asks_about_the_one_that_would_be_retried(cli):
    for line in (
        "init",
        "enroll a",
        "open e --witness a",
        """attest e --as a --claim '{"x": 1}'""",
    ):
        cli(line)
    asked = "e --as a --policy majority --action go --when 'x == 1' --allow-single --idempotent"
    cli(f"run {asked} -- false", code=1)
    cli(f"check {asked}")
    for other in ("-- true", """--arguments '{"n": 1}'"""):
        assert "changed-arguments" in cli(f"check {asked} {other}", code=125).err


def test_arguments_are_an_object_that_leaves_the_command_alone(cli):
    for given in ("[1]", '{"command": 1}', "nonsense"):
        run = "run e --as a --policy p --action x --arguments"
        assert "bad-json" in cli(run, given, "--", "true", code=125).err


def test_each_with_its_own_key_through_a_server(tmp_path):
    database = str(tmp_path / "ledger")
    with enroll_people(enroll_cast(Ledger.init(database, keys=tmp_path / "keys"))) as ledger:
        rule = {"when": ["rate > 0.05"], "approvals": 1, "once_per": {"label": "on", "for": "1h"}}
        team = Team(ledger, rule)
        with Serving(database, tmp_path / "keys") as server:
            team.open(labels={"on": "api"})
            for name, rate in ("a", 0.07), ("b", 0.072):
                team.ledger = server.client(name)
                team.say(name, rate)
            team.ledger = server.client("actor")
            team.refused("needs-approval")

            async def approve():
                async with AsyncLedger(server.url, keys=tmp_path / "keys", by="ann") as ann:
                    async for each in ann.approvals():
                        await ann.approve(
                            each.event, each.action, reason="Go.", request=each.request
                        )

            asyncio.run(approve())
            assert team.run().claim["rate"] == 0.07
            team.ledger = ledger
            team.open(0.07, 0.07, labels={"on": "api"}).ledger = server.client("actor")
            team.refused("resource-busy")
            assert server.client("admin").verify().on_trust == 0


def test_the_routes_for_clients_that_take_the_servers_word(ledger, server):
    team, token = Team(ledger, {"approvals": 1}).open(0.07, 0.07), ledger.token(by="actor")
    wish = {"event": team.event, "action": "go", "policy": team.name}
    assert call(server, "check", body=wish, token=token).json["code"] == "needs-approval"
    with raises("needs-approval"):
        team.start()
    assert [each["action"] for each in call(server, "approvals", token=token).json["items"]] == [
        "go"
    ]
    assert call(server, "approvals", token=ledger.token(by="e")).json["items"] == []
    team.approve("resolver")
    assert call(server, "check", body=wish, token=token).json["claim"]["rate"] == 0.07
    assert call(server, "form", policy=team.name, token=token).json["required"] == [
        "rate",
        "release",
    ]


def race(place, policy, event, start, effects):
    with Ledger(**place) as ledger:
        start.wait(60)
        try:
            with (
                ledger.gate(event, action="go", policy=policy, by="actor"),
                effects.open("a") as file,
            ):
                file.write(f"{event}\n")
        except ActionRefused as refusal:
            assert refusal.code == "resource-busy"


def test_of_racing_processes_on_as_many_events_with_one_label_one_runs(database, tmp_path):
    place = {"location": database, "keys": tmp_path / "keys"}
    with enroll_cast(Ledger.init(**place)) as ledger:
        team = Team(ledger, {"once_per": {"label": "service", "for": "30m"}})
        events = [team.open(1, 1, labels={"service": "api"}).event for _ in range(RACERS)]
    shared = forking.Barrier(RACERS), tmp_path / "effects"
    racers = [
        forking.Process(target=race, args=(place, team.name, each, *shared), daemon=True)
        for each in events
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join(120)
    assert [racer.exitcode for racer in racers] == [0] * RACERS
    with Ledger(**place) as ledger:
        assert [each.event for each in ledger.actions()] == shared[1].read_text().split()
        assert ledger.verify().kinds["authorisation"] == 1
