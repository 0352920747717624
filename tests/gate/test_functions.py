"""The decorator, and the gate in async code."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cowitness.ledger import ActionRefused, current_permit
from tests.gate.scenes import BAD, GOOD, ROLLBACK, TERMS, agreed, stage, states
from tests.harness import backend_of, session_of
from tests.support import raises


def test_a_gated_function_runs_once_under_its_name_with_its_arguments_bound(ledger):
    agreed(ledger)

    @ledger.gated(lambda incident: incident, expect=lambda version: {"version": version}, **TERMS)
    def rollback(incident, version, *hosts, force=False):
        """Rolls back."""
        return current_permit().claim

    with raises("divergent-memory"):
        rollback("e", "v40")
    assert rollback("e", "v41", "web-1") == GOOD
    with raises("already-done"):
        rollback(incident="e", version="v41")
    (action,) = ledger.actions()
    bound = {"incident": "e", "version": "v41", "hosts": ["web-1"], "force": False}
    assert (action.action, action.arguments) == ("rollback", bound)
    assert rollback.__doc__ == "Rolls back."
    assert list(inspect.signature(rollback).parameters) == list(bound)
    with raises("not-authorised"):
        current_permit()


def test_a_method_and_arguments_that_are_not_json(ledger):
    agreed(ledger)

    class Deployer:
        @ledger.gated("e", **TERMS)
        def careless(self, client):
            pytest.fail("the action ran")

        @ledger.gated("e", arguments=lambda region: region, **TERMS)
        def careful(self, client, region):
            return region

    with raises("bad-json"):
        Deployer().careless(object())
    assert Deployer().careful(object(), "eu") == "eu"
    assert [each.arguments for each in ledger.actions()] == ["eu"]


def test_an_expectation_that_comes_back_empty_does_not_turn_the_check_off(ledger):
    agreed(ledger)
    with raises("bad-claim"):
        ledger.gated("e", expect=lambda: None, **ROLLBACK)(lambda: pytest.fail("it ran"))()


def test_work_that_would_run_after_the_gate_has_closed_is_refused(ledger):
    agreed(ledger)

    def generator():
        yield

    async def work():
        pytest.fail("the action ran")

    with raises("bad-record"):
        ledger.gated("e", **ROLLBACK)(generator)
    with raises("bad-record"):
        ledger.gated("e", **ROLLBACK)(lambda: work())()
    assert states(ledger) == ["failed"]


def test_a_gate_may_be_left_in_another_context(ledger):
    agreed(ledger)
    gate = ledger.gate("e", **ROLLBACK)
    contextvars.copy_context().run(gate.__enter__)
    gate.__exit__(None, None, None)
    assert states(ledger) == ["done"]


def test_of_many_tasks_that_wait_without_blocking_the_loop_one_runs(ledger):
    stage(ledger, GOOD, BAD)

    @ledger.gated("e", wait=60, **TERMS)
    async def rollback():
        await asyncio.sleep(0)
        return current_permit().claim

    async def scene():
        calls = asyncio.gather(*(rollback() for _ in range(5)), return_exceptions=True)
        await asyncio.sleep(0.05)
        ledger.attest("e", GOOD, by="c")
        return await calls

    results = asyncio.run(scene())
    assert [each for each in results if not isinstance(each, ActionRefused)] == [GOOD]
    assert states(ledger) == ["done"]


async def act(ledger, started, **more):
    async with ledger.gate("e", **ROLLBACK, **more):
        started.set()
        await asyncio.sleep(600)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_a_task_cancelled_while_it_waits_is_never_authorised(ledger, monkeypatch):
    stage(ledger, GOOD)
    waiting, wait = threading.Event(), backend_of(ledger).wait
    monkeypatch.setattr(backend_of(ledger), "wait", lambda *given: waiting.set() or wait(*given))

    async def scene():
        task = asyncio.create_task(act(ledger, asyncio.Event(), wait=600))
        assert await asyncio.to_thread(waiting.wait, 60)
        await cancel(task)
        ledger.attest("e", GOOD, by="b")

    asyncio.run(scene())  # which waits for every thread that the task left
    assert states(ledger) == []


def test_a_task_cancelled_midway_is_recorded_as_failed(ledger):
    agreed(ledger)

    async def scene():
        started = asyncio.Event()
        task = asyncio.create_task(act(ledger, started))
        await started.wait()
        await cancel(task)

    asyncio.run(scene())
    assert states(ledger) == ["failed"]


def test_a_task_cancelled_during_its_request_says_that_it_never_started(ledger, monkeypatch):
    agreed(ledger)
    sending, cancelled, send = threading.Event(), threading.Event(), session_of(ledger).send

    def slowly(submission):
        sending.set()
        cancelled.wait(30)
        return send(submission)

    async def scene():
        started = asyncio.Event()
        task = asyncio.create_task(act(ledger, started))
        await asyncio.to_thread(sending.wait, 30)
        asyncio.get_running_loop().call_later(0.01, cancelled.set)
        await cancel(task)
        assert not started.is_set()

    monkeypatch.setattr(session_of(ledger), "send", slowly)
    asyncio.run(scene())
    (action,) = ledger.actions()
    assert action.result == {"error": "It was cancelled before it started."}


def test_work_that_is_handed_on_is_not_recorded_as_done(ledger):
    agreed(ledger)

    @ledger.gated("e", **TERMS)
    @contextlib.contextmanager
    def block():
        yield

    @ledger.gated("e", **TERMS)
    async def task():
        return asyncio.create_task(asyncio.sleep(1))

    for call in block, lambda: asyncio.run(task()):
        with raises("bad-record"):
            call()
    assert states(ledger) == ["failed", "failed"]


def test_threads_that_share_a_gate_each_close_their_own_attempt(ledger):
    agreed(ledger)
    gate, both = ledger.gate("e", idempotent=True, **ROLLBACK), threading.Barrier(2, timeout=60)
    inside = threading.Event()

    def act(first):
        assert first or inside.wait(60)
        with gate as permit:
            permit.result = permit.authorisation
            inside.set()
            both.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(act, [True, False]))
    actions = ledger.status("e").actions
    assert [(each.state, each.result) for each in actions] == [
        ("done", each.authorisation) for each in actions
    ]
    assert len(actions) == 2
