import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import pytest
from sqlalchemy import Engine, event

from cowitness.consensus.records.entries import Entry
from cowitness.ledger import CowitnessError, Ledger, Unavailable
from cowitness.ledger.reading.stored import open_stored
from cowitness.storage.transaction import Transaction
from tests.harness import backend_of, store_of
from tests.operations.scenes import agree, size, start
from tests.storage.forks import Child, audit
from tests.support import raises

DOWN = {"status": "down"}


@pytest.fixture
def keys(tmp_path):
    return tmp_path / "keys"


@pytest.fixture
def ledger(database, keys):
    with start(database, keys) as made:
        yield made


@contextmanager
def queries():
    seen = []

    def note(connection, cursor, statement, *rest):
        seen.append(statement)

    def noted(transaction, sql, *rows, run=Transaction.run):
        seen.append(sql)
        return run(transaction, sql, *rows)

    def noted_many(transaction, sql, rows, run=Transaction._run_for_each):
        seen.append(sql)
        return run(transaction, sql, rows)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        with patch.multiple(Transaction, run=noted, _run_for_each=noted_many):
            yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


def fill(ledger, events):
    with ledger.batch() as batch:
        for name in events:
            batch.open(name, ["a", "b"])
            batch.attest(name, DOWN, by="a")
            batch.attest(name, DOWN, by="b")
    return batch.receipts


def test_threads_and_processes_write_one_chain(ledger, database, keys):
    events = [f"e{n}" for n in range(6)]
    names = [f"w{n}" for n in range(6)]
    ledger.enroll(*names)
    for each in events:
        ledger.open(each, names, policy="unanimous")

    def witness(some, acknowledge):
        def attest(name):
            for each in events:
                acknowledge(ledger.attest(each, DOWN, by=name))

        with ThreadPoolExecutor() as pool:
            list(pool.map(attest, some))

    children = [Child(partial(witness, names[n::3])) for n in range(3)]
    assert [each.join() for each in children] == [0, 0, 0]
    receipts = [receipt for each in children for receipt in each.receipts]
    assert len({each["index"] for each in receipts}) == 36
    audit(database, keys, receipts)
    assert [each.method for each in ledger.events()] == ["unanimous"] * 6


def test_two_handles_see_each_others_writes(ledger, database, keys):
    with Ledger(database, keys=keys) as other:
        ledger.open("x", ["a", "b", "c"])
        other.attest("x", DOWN, by="a")
        ledger.attest("x", DOWN, by="b")
        other.authorise("x", action="page", policy="majority", expect=DOWN, by="a")
        with raises("in-doubt"):
            ledger.authorise("x", action="page", policy="majority", expect=DOWN, by="b")
        other.revoke("c", reason="Gone.")
        with raises("revoked"):
            ledger.attest("x", DOWN, by="c")
    ledger.verify()


@pytest.mark.parametrize("fault", [Unavailable("disk", "It failed."), KeyboardInterrupt()])
def test_a_failed_write_does_not_break_the_next(ledger, monkeypatch, fault):
    ledger.open("x", ["a", "b", "c"])
    ledger.attest("x", DOWN, by="a")
    before, write = ledger.checkpoint(), Transaction.write

    def write_and_fail(*arguments):
        write(*arguments)
        raise fault

    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(Transaction, "write", write_and_fail)
        ledger.attest("x", DOWN, by="b")
    assert ledger.checkpoint() == before
    ledger.attest("x", DOWN, by="c")
    assert ledger.status("x").silent == ["b"]
    ledger.verify()


def test_a_batch_is_all_or_nothing_and_one_commit(ledger):
    before = ledger.checkpoint()
    with raises("not-a-witness"), ledger.batch() as batch:
        batch.open("x", ["a", "b"])
        batch.attest("x", DOWN, by="a")
        batch.attest("x", DOWN, by="c")
    assert ledger.checkpoint() == before
    with queries() as seen:
        receipts = fill(ledger, "xyz")
    assert seen.count("COMMIT") == 1
    assert {each.checkpoint for each in receipts} == {ledger.checkpoint()}
    ledger.verify()


def test_waiting_threads_share_a_commit_and_one_refusal_spoils_no_other(ledger, monkeypatch):
    writer, write = backend_of(ledger).writer, Transaction.write
    holding = threading.Event()

    def write_once_all_wait(*arguments):
        monkeypatch.undo()
        holding.set()
        end = time.monotonic() + 20
        while len(writer._queue) < 3 and time.monotonic() < end:
            time.sleep(0.001)
        write(*arguments)

    def refused():
        with ledger.batch() as batch:
            batch.open("bad", ["a"])
            batch.attest("bad", DOWN, by="c")

    monkeypatch.setattr(Transaction, "write", write_once_all_wait)
    with ThreadPoolExecutor(4) as pool:
        pool.submit(agree, ledger, "first")
        holding.wait(20)
        x, bad, y = map(
            pool.submit, [partial(agree, ledger, "x"), refused, partial(agree, ledger, "y")]
        )
    assert x.result().checkpoint == y.result().checkpoint
    assert isinstance(bad.exception(), CowitnessError)
    assert sorted(each.event for each in ledger.events()) == ["first", "x", "y"]
    ledger.verify()


def test_no_query_is_made_per_row(ledger, monkeypatch):
    monkeypatch.setattr("cowitness.ledger.local.searching.STEP", 1)

    def cost(events):
        with queries() as seen:
            fill(ledger, events)
            list(ledger.events())
            list(ledger.log())
        return len(seen)

    few = cost(["a", "b", "c", "d"])
    assert cost([f"e{n}" for n in range(40)]) <= few + 2


def test_opening_replays_nothing(ledger, database, keys, monkeypatch):
    parsed, parse = [], Entry.parse
    monkeypatch.setattr(Entry, "parse", lambda raw, **how: parsed.append(raw) or parse(raw, **how))

    def cost(name):
        open_stored.cache_clear()
        parsed.clear()
        with queries() as seen, Ledger(database, keys=keys) as fresh:
            agree(fresh, name)
            fresh.status(name)
        return len(parsed), len(seen)

    fill(ledger, "abcd")
    entries, asked = cost("early")
    fill(ledger, [f"e{n}" for n in range(50)])
    later = cost("late")
    assert later[0] == entries < size(ledger) / 10
    assert later[1] <= asked + 2


def test_a_writer_checks_an_enrolment_that_changed_after_it_was_read(tmp_path, keys):
    start(tmp_path / "ledger", keys).close()
    with Ledger(tmp_path / "ledger", keys=keys) as fresh:
        fresh.principals()
        with store_of(fresh).writing() as transaction:
            (raw,) = transaction.entries(1, 2)
            changed = raw.replace(b'"name":"', b'"name":"x')
            transaction.run("DROP TRIGGER no_update")
            transaction.run("UPDATE entries SET entry = ? WHERE idx = 1", changed)
        with raises("bad-signature"):
            fresh.open("event", ["b"])
