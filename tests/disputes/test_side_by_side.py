"""A follower that answers events side by side, as `up` runs it."""

import threading
from contextlib import contextmanager
from functools import partial

import pytest

from cowitness.ledger import Ledger
from cowitness.ledger.judging import Finding, following
from cowitness.ledger.serving import AnswerPool
from tests.support import eventually

UP = {"up": True}


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(following, "_LOOK_SECONDS", 0.02)


@contextmanager
def answering(ledger, name, answerer, role="witness"):
    own, stop = ledger.acting_as(name), threading.Event()

    def search():
        found = own.waiting_for(role)
        pool.searches += 1
        return found

    answer = partial(own.answer_if_waiting, role, answerer, 60)
    pool = AnswerPool(name, role, answer, search, own.changes)
    pool.searches, thread = 0, threading.Thread(target=pool.run, args=[stop])
    thread.start()
    try:
        eventually(lambda: pool.searches)
        yield pool
    finally:
        stop.set()
        thread.join()


def test_old_events_that_hang_hold_up_no_new_one_which_takes_no_search(ledger):
    freed, asked = threading.Event(), []

    def look_up(question):
        asked.append(question.event)
        return UP if question.event == "quick" or freed.wait() else None

    for number in range(30):
        ledger.open(f"old-{number}", ["a"])
    with answering(ledger, "a", look_up) as pool:
        try:
            for event, witness in ("slow", "a"), ("another's", "b"), ("quick", "a"):
                ledger.open(event, [witness])
            eventually(lambda: ledger.status("quick").claim == UP)
            assert (pool.searches, len(asked) <= 6) == (1, True)
        finally:
            freed.set()
        eventually(lambda: not ledger.waiting_for("witness", by="a"))
    assert len(asked) == len(set(asked)) == 32


def test_it_comes_back_after_a_failure(ledger, monkeypatch):
    monkeypatch.setattr(following, "_FIRST_RETRY_SECONDS", 0.01)
    answers = {}
    with answering(ledger, "a", lambda question: answers[question.event]) as pool:
        ledger.open("e", ["a"])
        eventually(lambda: "KeyError" in (pool.failure or ""))
        answers["e"] = UP
        eventually(lambda: pool.failure is None)
    assert ledger.status("e").claim == UP


def test_an_event_that_is_reopened_while_it_answers_is_answered_anew(ledger):
    asked, freed = threading.Event(), threading.Event()

    def look_up(question):
        is_first = not asked.is_set()
        asked.set()
        return {"first": is_first and freed.wait()}

    with answering(ledger, "a", look_up) as pool:
        try:
            ledger.open("e", ["a", "b"])
            asked.wait(60)
            ledger.reopen("e", reason="Things have changed.", by="resolver")
            eventually(lambda: pool.searches == 2)
        finally:
            freed.set()
        ledger.attest("e", {"first": False}, by="b")
        eventually(lambda: ledger.status("e").claim == {"first": False})


def test_two_with_one_key_and_different_answers_never_equivocate(ledger, tmp_path):
    together = threading.Barrier(2)

    def look_up(question):
        return {"who": together.wait(60)}

    with (
        Ledger(tmp_path / "ledger") as other,
        answering(ledger, "a", look_up) as one,
        answering(other, "a", look_up) as two,
    ):
        ledger.open("e", ["a"])
        eventually(lambda: ledger.status("e").claim)
    assert [each.kind for each in ledger.history("e")].count("recollection") == 1
    assert (one.failure, two.failure) == (None, None)


def test_a_verifier_is_woken_by_a_brief(ledger):
    with answering(ledger, "verifier", lambda _: Finding("upheld", "So.", "A"), "verifier"):
        ledger.open("e", ["a", "b"], policy="evidence")
        for name in "ab":
            ledger.attest("e", {"who": name}, by=name, evidence=[f"urn:{name}"])
        eventually(lambda: ledger.status("e").claim)
