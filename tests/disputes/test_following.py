"""Witnesses that answer by themselves, and all three roles following the log."""

import asyncio
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import AsyncLedger, Unavailable
from cowitness.ledger.judging import Finding, Question
from cowitness.ledger.remote import transport
from tests.disputes.forms import refunds
from tests.disputes.scenes import RECEIVED, disputed, standing
from tests.harness import backend_of
from tests.serving import Serving
from tests.support import COWITNESS, eventually, raises

OWED = {"amount": 40}


def owed(question):
    return OWED


def events(answers):
    return [each.event for each in answers]


@pytest.mark.parametrize("blind", [False, True])
def test_a_witness_is_shown_nothing_that_another_said(ledger, blind):
    ledger.add_policy(ConsensusPolicy(name="p", blind=blind))
    ledger.open("e", ["a", "b"], policy="p", question="How much?", labels={"order": "7"})
    ledger.attest("e", OWED, by="a")
    asked = []
    ledger.witness("e", lambda question: asked.append(question) or OWED, by="b")
    assert asked == [Question("e", [], "How much?", None, {"order": "7"})]
    assert standing(ledger) == ("CONSENSUS_REACHED", "unanimous", OWED)
    with raises("not-a-witness"):
        ledger.witness("e", lambda question: pytest.fail("it was asked"), by="admin")


def test_a_command_gets_the_question_and_the_form(ledger, cli):
    ledger.open("e", ["a", "b"], policy=refunds(ledger), question="How much?")
    script = """cat > asked; echo 'I make it ```{"amount": "40.00"}```'"""
    assert cli("witness e --as a --json -- sh -c", script).json["claim"] == OWED
    assert json.loads(Path("asked").read_text()) == {
        "event": "e",
        "fields": ["amount", "due"],
        "question": "How much?",
        "form": ledger.policy("refunds").claim_schema(),
        "budget": 60,
    }
    assert cli("witness --all --as a -- false").out == ""
    assert "failed" in cli("witness --all --as B -- false").out
    ledger.open("weighed", ["c"], oracles=["oracle"])
    assert "weighed: claimed" in cli("consult --all --as oracle -- echo", '{"claim": {"n": 1}}').out
    assert "missing-role" in cli("witness --follow --as oracle -- true", code=2).err


def test_a_witness_that_fails_signs_the_cause_and_goes_on(ledger):
    ledger.open("crash", ["a", "b"])
    ledger.open("form", ["a", "b"], policy=refunds(ledger))
    ledger.open("bare", ["a", "b"], policy="evidence")
    ledger.open("fine", ["a", "b"])
    said = {"form": {"amount": 40, "tip": 1}, "bare": OWED, "fine": OWED}
    answers = list(ledger.follow("witness", lambda asked: said[asked.event], idle=0, by="a"))
    assert [each.result for each in answers] == [*["failed"] * 3, "claimed"]
    for each, cause in zip(answers, ["KeyError", "no field 'tip'", "evidence"], strict=False):
        assert cause in ledger.status(each.event).witnesses[0].failure


def test_a_restart_misses_nothing_and_repeats_nothing(ledger):
    ledger.enroll("a", roles=["witness", "oracle"], update=True)
    for event in "123":
        ledger.open(event, ["a", "b"])
    ledger.open("of others", ["b", "c"])
    ledger.open("as oracle", ["b", "c"], oracles=["a"])
    assert next(ledger.follow("witness", owed, by="a")).event == "1"
    ledger.open("4", ["a", "b"])
    assert events(ledger.follow("witness", owed, idle=0, by="a")) == ["2", "3", "4"]
    assert events(ledger.follow("oracle", owed, idle=0, by="a")) == ["as oracle"]


@pytest.mark.parametrize(
    ("remote", "role", "name", "answerer"),
    [
        (False, "witness", "c", owed),
        (True, "oracle", "oracle", owed),
        (True, "verifier", "verifier", lambda brief: Finding("equal", "both are notes")),
    ],
)
def test_a_follower_is_woken(ledger, request, monkeypatch, remote, role, name, answerer):
    handle = request.getfixturevalue("server").client(name) if remote else ledger
    backend, asleep = backend_of(handle), threading.Event()
    wait = backend.wait
    monkeypatch.setattr(backend, "wait", lambda *until: asleep.set() or wait(*until))
    following = handle.follow(role, answerer, idle=60, by=name)
    with ThreadPoolExecutor() as threads:
        for event in "12":
            asleep.clear()
            answered = threads.submit(next, following)
            assert asleep.wait(60)
            if role == "verifier":
                disputed(ledger, event)
            else:
                ledger.open(event, ["a", "c"], oracles=["oracle"])
            assert answered.result().event == event


def test_a_follower_outlasts_its_server(ledger, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(transport, "RETRY_SECONDS", 0)
    place = tmp_path / "ledger", tmp_path / "ledger-keys"
    ledger.open("e", ["a", "b"])
    with Serving(*place) as first:
        client = type(ledger)(first.url, keys=place[1], by="a")
        client.key()
    with client, ThreadPoolExecutor() as threads:
        with pytest.raises(Unavailable):
            next(client.follow("witness", owed, idle=0))
        answered = threads.submit(next, client.follow("witness", owed, idle=60))
        eventually(lambda: "Trying again" in caplog.text)
        with Serving(*place, port=first.port):
            assert answered.result().claim == OWED


def test_a_closed_event_is_passed_over_but_a_revoked_follower_stops(ledger, caplog):
    for event in ("erased", "fine", "revoked", "never"):
        ledger.open(event, ["a", "b"])

    def answer(question):
        if question.event == "erased":
            ledger.erase("erased", reason="private")
        if question.event == "revoked":
            ledger.revoke("a", reason="stolen")
        return OWED

    following = ledger.follow("witness", answer, idle=0, by="a")
    assert next(following).event == "fine"
    assert "Passed over 'erased'" in caplog.text
    with raises("revoked"):
        next(following)


def test_an_async_follower_runs_on_the_callers_loop_and_can_be_cancelled(ledger):
    async def main():
        loop, answers = asyncio.get_running_loop(), asyncio.Queue()

        async def answer(question):
            return RECEIVED if asyncio.get_running_loop() is loop else None

        async def follow():
            async for each in handle.follow("witness", answer, by="a"):
                answers.put_nowait(each)

        async with AsyncLedger() as handle:
            task = asyncio.create_task(follow())
            await handle.open("e", ["a", "b"])
            assert (await asyncio.wait_for(answers.get(), 60)).claim == RECEIVED
            task.cancel()
            assert (await handle.witness("e", answer, by="b")).claim == RECEIVED

    asyncio.run(main())


def test_the_command_line_follows_a_server_until_it_is_stopped(ledger, server):
    options = ["--as", "a", "--follow", "--json", "--ledger", server.url, "--keys", server.keys]
    line = [*COWITNESS, "witness", *options, "--", "echo", json.dumps({"claim": OWED})]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        try:
            for event in "12":
                ledger.open(event, ["a", "b"])
                assert json.loads(process.stdout.readline())["event"] == event
        finally:
            process.terminate()
    assert process.returncode == 130
