"""Invariant 10: at most once, whoever asks and however it ends."""

import multiprocessing
import os
import signal

import pytest

from cowitness.ledger import ActionRefused, Ledger
from tests.gate.scenes import BAD, ROLLBACK, agreed, authorise, overrulable, refused, states
from tests.support import LONG, enroll_cast, raises

RACERS = 20 if LONG else 6
forking = multiprocessing.get_context("fork")


@pytest.fixture
def place(database, tmp_path):
    """A closed ledger with an agreed event, since no connection may cross a fork."""
    where = {"location": database, "keys": tmp_path / "keys"}
    with enroll_cast(Ledger.init(**where)) as ledger:
        ledger.enroll(*(f"actor-{n}" for n in range(RACERS // 2)), roles=["actor"])
        agreed(ledger)
    yield where
    with Ledger(**where) as ledger:
        ledger.verify()


def race(place, name, number, start, effects, answers):
    terms = ROLLBACK | {"by": name}
    with Ledger(**place) as ledger:
        start.wait(60)
        try:
            with ledger.gate("e", arguments=number, **terms), effects.open("a") as file:
                file.write(f"{name}\n")
        except ActionRefused as refusal:
            answers.put((refusal.code, refusal.message))


def test_of_racing_processes_one_runs_and_the_rest_learn_who(place, tmp_path):
    """Two race under each name."""
    shared = forking.Barrier(RACERS), tmp_path / "effects", forking.SimpleQueue()
    racers = [
        forking.Process(target=race, args=(place, f"actor-{n // 2}", n, *shared), daemon=True)
        for n in range(RACERS)
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join(120)
    assert [racer.exitcode for racer in racers] == [0] * RACERS
    _, effects, answers = shared
    (winner,) = effects.read_text().split()
    for _ in range(RACERS - 1):
        code, message = answers.get()
        assert code in ("in-doubt", "already-done")
        assert f"authorised for '{winner}'" in message
    with Ledger(**place) as ledger:
        assert [(each.by, each.state) for each in ledger.actions()] == [(winner, "done")]


def die_midway(place):
    with Ledger(**place) as ledger, ledger.gate("e", **ROLLBACK):
        os.kill(os.getpid(), signal.SIGKILL)


def test_an_actor_killed_midway_leaves_the_action_in_doubt_until_a_person_releases_it(place):
    actor = forking.Process(target=die_midway, args=(place,))
    actor.start()
    actor.join(60)
    assert actor.exitcode == -signal.SIGKILL
    with Ledger(**place) as ledger:
        assert [each.action for each in ledger.actions(in_doubt=True)] == ["rollback"]
        for attempt in ({}, {"by": "a"}, {"idempotent": True}, {"scope": "local", "by": "a"}):
            refused(ledger, "in-doubt", **attempt)
        ledger.release("e", "rollback", reason="nothing had changed", by="resolver")
        assert not list(ledger.actions(in_doubt=True))
        with ledger.gate("e", **ROLLBACK):
            pass
        refused(ledger, "already-done")
        assert states(ledger) == ["released", "done"]


def test_a_failure_is_recorded_and_never_reruns_by_itself(ledger):
    agreed(ledger)
    with pytest.raises(OSError, match="no route"), ledger.gate("e", **ROLLBACK):
        raise OSError("no route")
    (action,) = ledger.actions(in_doubt=True)
    assert (action.state, action.result) == ("failed", {"error": "OSError: no route"})
    refused(ledger, "already-failed")


def test_neither_other_arguments_nor_another_spelling_make_it_another_action(ledger):
    agreed(ledger)
    authorise(ledger, arguments=1)
    refused(ledger, "in-doubt", arguments=2)
    refused(ledger, "in-doubt", action="ROLLBACK")
    authorise(ledger, action="notify")


def test_an_idempotent_action_repeats_with_the_same_key_until_it_is_done(ledger):
    agreed(ledger)
    agreed(ledger, "f")
    dead = authorise(ledger, idempotent=True, arguments=1)
    failed = authorise(ledger, idempotent=True, arguments=1, by="a")
    ledger.finish("e", failed.authorisation, failed=True, by="a")
    refused(ledger, "already-failed", arguments=1)
    refused(ledger, "changed-arguments", idempotent=True, arguments=2)
    with ledger.gate("e", idempotent=True, arguments=1, **ROLLBACK) as last:
        assert last.idempotency_key == failed.idempotency_key == dead.idempotency_key
    refused(ledger, "already-done", idempotent=True, arguments=1)
    assert not list(ledger.actions(in_doubt=True))
    others = authorise(ledger, "f", idempotent=True), authorise(ledger, action="notify")
    assert len({each.idempotency_key for each in (dead, *others)}) == 3


def test_an_idempotent_action_does_not_repeat_on_another_claim(ledger):
    overrulable(ledger)
    authorise(ledger, idempotent=True)
    ledger.attest("e", BAD, by="oracle", amend=True)
    refused(ledger, "changed-arguments", idempotent=True)


def test_an_overtaken_idempotent_attempt_that_finishes_ends_the_action(ledger):
    agreed(ledger)
    slow = authorise(ledger, idempotent=True)
    authorise(ledger, idempotent=True)
    ledger.finish("e", slow.authorisation, by="actor")
    refused(ledger, "already-done", idempotent=True)


def test_a_release_lapses_if_the_actor_was_only_slow(ledger):
    agreed(ledger)
    slow = authorise(ledger)
    ledger.release("e", "rollback", reason="it looks dead", by="resolver")
    ledger.finish("e", slow.authorisation, by="actor")
    refused(ledger, "already-done")
    ledger.release("e", "rollback", reason="do it again", by="resolver")
    assert authorise(ledger).idempotency_key != slow.idempotency_key


def test_only_a_person_releases_with_a_reason_and_only_what_is_held(ledger, cli):
    ledger.enroll("robot", roles=["resolver"])
    agreed(ledger)
    with raises("nothing-to-release"):
        ledger.release("e", "rollback", reason="why not", by="resolver")
    authorise(ledger)
    for name, reason, code in [
        ("actor", "mine", "missing-role"),
        ("robot", "beep", "not-human"),
        ("resolver", " ", "reason-required"),
    ]:
        with raises(code):
            ledger.release("e", "rollback", reason=reason, by=name)
    assert "in doubt" in cli("actions --in-doubt").out
    cli("release e --as resolver --action rollback --reason checked")
    assert states(ledger) == ["released"]


def test_only_the_actor_records_the_outcome_and_only_once(ledger):
    agreed(ledger)
    permit = authorise(ledger)
    with raises("not-authorised"):
        ledger.finish("e", permit.authorisation, by="a")
    ledger.finish("e", permit.authorisation, failed=True, by="actor")
    with raises("already-closed"):
        ledger.finish("e", permit.authorisation, by="actor")


def test_a_result_that_is_not_json_does_not_cost_the_outcome(ledger):
    agreed(ledger)
    with ledger.gate("e", **ROLLBACK) as permit:
        permit.result = object()
    (action,) = ledger.actions()
    assert (action.state, list(action.result)) == ("done", ["unrecorded"])
