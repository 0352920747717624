"""`ask`, and scripts that can be run twice."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import AsyncLedger, Ledger
from cowitness.ledger.judging import Command
from cowitness.signing.keys import PrivateKey
from tests.support import eventually, raises


def panel(answers, calls):
    def witness(name, answer):
        return lambda question: calls.append(name) or (answer and {"n": answer})

    return {name: witness(name, answer) for name, answer in zip("abcde", answers, strict=False)}


@pytest.mark.parametrize("remote", [False, True])
def test_all_are_asked_at_once_and_none_again_once_it_has_answered(ledger, request, remote):
    handle = request.getfixturevalue("server").client() if remote else ledger
    together = threading.Barrier(2, timeout=60)

    def meets(question):
        together.wait()
        return {"asked": question.question}

    witnesses = {"a": meets, "B": meets, "c": Command("false")}
    status = handle.ask("e", "Which?", witnesses)
    assert status.claim == {"asked": "Which?"}
    assert [each.state for each in status.witnesses] == ["claimed", "claimed", "failed"]
    calls = []
    status = handle.ask("e", "Which?", panel([1, 1, 1], calls))
    assert (calls, status.claim) == (["c"], {"asked": "Which?"})
    assert handle.ask("e", "Which?", panel([1, 1, 1], calls)) == status
    assert calls == ["c"]


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_halt_for_want_of_answers_is_explained_and_can_be_mended(ledger, caplog, stop_early):
    def after_c(answer):
        """Two abstentions that arrive together would halt the event before c is asked."""
        return lambda question: eventually(lambda: "c" in calls) or answer(question)

    for answers, asked in [([None] * 3, "abc"), ([1, None, None], "abc"), ([2, 1, None], "bc")]:
        caplog.clear()
        witnesses = panel(answers, calls := [])
        witnesses["b"] = after_c(witnesses["b"])
        status = ledger.ask("e", "?", witnesses, stop_early=stop_early)
        assert "".join(sorted(calls)) == asked
        assert "'c' gave no claim: It does not know." in caplog.text
    assert (status.verdict, status.claim) == ("CONSENSUS_REACHED", {"n": 1})


@pytest.mark.parametrize("blind", [False, True])
def test_no_one_is_asked_again_if_blind_or_after_a_ruling(ledger, blind):
    ledger.add_policy(ConsensusPolicy(name="p", blind=blind))
    ledger.ask("e", "?", panel([None] * 2, []), policy="p")
    if not blind:
        ledger.resolve("e", void=True, reason="No one knows.", by="resolver")
    ledger.ask("e", "?", panel([1, 1], calls := []), policy="p")
    assert calls == []


def test_a_late_witness_fails(ledger):
    done = threading.Event()
    status = ledger.ask("e", "Which?", {"a": lambda question: done.wait(60)}, budget=0.05)
    done.set()
    assert "within 0.05 s" in status.witnesses[0].failure


def test_a_mistake_opens_nothing(ledger):
    ledger.enroll("far", key=PrivateKey.generate().public)
    for code, witnesses in [
        ("no-private-key", {"a": print, "far": print}),
        ("unknown-principal", {"nobody": print}),
        ("bad-record", {"a": 7}),
        ("bad-record", ["a"]),
        ("listed-twice", {"a": print, "A": print}),
        ("no-witnesses", {}),
    ]:
        with raises(code):
            ledger.ask("e", "Which?", witnesses)
    assert list(ledger.events()) == []


WEIGHTED = {"rule": "weighted", "margin": 2, "weights": {"a": 1, "b": 1, "c": 1, "d": 3, "e": 4}}
NEAR = {"fields": {"n": {"type": "number", "within": 1}}}


@pytest.mark.parametrize(
    ("settings", "answers", "asked"),
    [
        ({}, [1, 1, 1, 2, 2], "abc"),
        ({}, [1, 2, 1, 1, 2], "abcd"),
        ({}, [1, None, 1, 1, 2], "abcd"),
        ({}, [1, 2, 3, 4, 5], "abcd"),
        ({"rule": "unanimous"}, [1, 1, 2, 1, 1], "abc"),
        (NEAR, [1, 2, 9, 2, 2], "abcd"),
        (WEIGHTED, [2, 2, 2, 1, 1], "de"),
    ],
)
def test_stopping_early_leaves_the_rest_unasked(ledger, settings, answers, asked):
    ledger.add_policy(ConsensusPolicy(name="p", **settings))
    for _ in range(2):
        status = ledger.ask("e", "?", panel(answers, calls := []), policy="p", stop_early=True)
        assert status.verdict != "PENDING"
        assert "".join(sorted(calls)) == asked
        asked = ""


@pytest.mark.parametrize("settings", [{}, WEIGHTED, NEAR, {"rule": "unanimous"}])
def test_stopping_early_never_changes_whether_an_event_proceeds(ledger, settings):
    ledger.add_policy(ConsensusPolicy(name="p", **settings))
    chance = random.Random(1)
    for event in "1234":
        witnesses = panel(chance.choices([1, 1, 1, 2, 5, None], k=5), [])
        early = ledger.ask(event, "?", witnesses, policy="p", stop_early=True)
        whole = ledger.ask(event, "?", witnesses, policy="p")
        assert (early.verdict.proceeds, whole.silent) == (whole.verdict.proceeds, [])
        assert early.claim == whole.claim or settings is NEAR


def test_an_opener_who_is_a_blind_witness_speaks_first(ledger):
    ledger.enroll("e", roles=["witness", "opener"], update=True)
    ledger.add_policy(ConsensusPolicy(name="p", blind=True))
    witnesses = panel([1] * 5, calls := [])
    assert ledger.ask("e", "?", witnesses, policy="p", stop_early=True, by="e").claim == {"n": 1}
    assert sorted(calls) == ["a", "b", "e"]


def test_an_async_script_can_be_run_twice(tmp_path):
    async def script():
        loop = asyncio.get_running_loop()

        async def answer(question):
            return {"at home": asyncio.get_running_loop() is loop}

        async with await AsyncLedger.init(tmp_path / "new", exist_ok=True) as ledger:
            await ledger.enroll("a", "b", exist_ok=True)
            status = await ledger.ask("e", "?", witnesses={"a": answer, "b": answer})
            return status.claim, await ledger.checkpoint()

    first = asyncio.run(script())
    assert (first[0], asyncio.run(script())) == ({"at home": True}, first)


def test_what_exists_is_accepted_only_as_described(ledger, cli):
    before = ledger.checkpoint()
    assert "There is a ledger" in cli("init --exist-ok").out
    cli("enroll a B --exist-ok")
    cli("enroll resolver --role resolver --human --exist-ok")
    assert "Its origin is" in cli("init --exist-ok --origin other/ledger", code=2).err
    for options, how in [
        ("--role actor", "other roles"),
        ("--org x", "another organisation"),
        ("--group x", "another group"),
        ("--human", "as an agent"),
    ]:
        assert how in cli(f"enroll new a --exist-ok {options}", code=2).err
    with raises("name-taken"):
        ledger.enroll("a", key=PrivateKey.generate(), exist_ok=True)
    assert ledger.checkpoint() == before
    enrolled = ledger.enroll("a", "new", org="x", update=True, exist_ok=True)
    assert [each.org for each in enrolled] == ["x", "x"]
    ledger.revoke("a", reason="stolen")
    assert "revoked" in cli("enroll a --exist-ok", code=2).err


def test_copies_of_a_script_may_start_together(tmp_path):
    together = threading.Barrier(3, timeout=60)

    def script(_):
        together.wait()
        with Ledger.init(tmp_path / "new", exist_ok=True) as ledger:
            together.wait()
            ledger.enroll("a", "b", exist_ok=True)
            together.wait()
            return ledger.ask("e", "?", panel([1, 1], [])).claim

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(script, range(3))) == [{"n": 1}] * 3
