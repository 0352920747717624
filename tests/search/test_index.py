"""The event index, as writers keep it and as people edit it."""

from contextlib import closing

import pytest

from cowitness.ledger import Ledger
from cowitness.ledger.local import backend as local
from cowitness.ledger.local import searching
from cowitness.ledger.results.search import EventFilter
from cowitness.storage.event_index import EventIndex, action_term
from cowitness.storage.schema import list_index, subject_index
from cowitness.storage.store import Store
from tests.harness import store_of
from tests.search.conftest import UP, ids, stage
from tests.search.test_filters import check_filters
from tests.support import enroll_cast, raises


@pytest.fixture(autouse=True)
def at_every_commit(monkeypatch):
    monkeypatch.setattr(searching, "STEP", 1)


@pytest.fixture
def ledger(tmp_path):
    """A new one, which is indexed at every commit from the first."""
    with enroll_cast(Ledger.init(tmp_path / "ledger")) as made:
        yield made


def run(ledger, *statements):
    with store_of(ledger).writing() as transaction:
        for statement in statements:
            transaction.run(statement)


def progress(ledger):
    with store_of(ledger).reading() as transaction:
        return EventIndex(transaction).progress()


def is_current(ledger):
    indexed, size = progress(ledger)
    return indexed == size


@pytest.mark.parametrize("step", [3, 8, 21, 1000])
def test_a_search_finds_what_the_index_has_yet_to_take_in(ledger, tmp_path, monkeypatch, step):
    monkeypatch.setattr(searching, "STEP", step)
    stage(ledger)
    before = progress(ledger)
    check_filters(ledger)
    assert progress(ledger) == before
    assert before.log - before.indexed < step
    ledger.verify()


def test_writers_index_each_other_s_entries(staged, database, tmp_path, monkeypatch):
    monkeypatch.setattr(searching, "STEP", 5)
    pending, waiting = EventFilter(verdict="PENDING"), ["db%6"]
    with Ledger(database, keys=tmp_path / "ledger-keys") as other:
        for number in range(6):
            staged.open(event := f"new-{number}", ["a", "b"])
            other.attest(event, UP, by="a")
            if number % 2:
                staged.attest(waiting.pop(), UP, by="b")
            waiting.append(event)
            assert ids(other.events(where=pending)) == waiting
            indexed, size = progress(staged)
            assert size - indexed < 5
    staged.verify()


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM event_index WHERE term = 'witness:d'",
        "INSERT INTO event_index SELECT 'witness:e', position FROM marks WHERE mark = 'halted'",
        "UPDATE event_index_head SET size = size + 1",
    ],
)
def test_the_audit_finds_an_edited_index_and_rebuild_mends_it(ledger, edit):
    run(stage(ledger), edit)
    assert ids(ledger.events(where=EventFilter(witness="e"))) == []
    with raises("bad-index") as caught:
        ledger.verify()
    assert "event_index" in caught.value.message
    ledger.rebuild()
    ledger.verify()
    check_filters(ledger)


@pytest.mark.parametrize(
    "edit", ["DELETE FROM event_index_head", "UPDATE event_index_head SET size = 'many'"]
)
def test_an_index_that_has_lost_its_size_is_not_used(ledger, tmp_path, edit):
    run(stage(ledger), edit, "DELETE FROM event_index")
    with Ledger(tmp_path / "ledger") as fresh:
        check_filters(fresh)
        fresh.open("new", ["a"])
        with raises("bad-index"):
            fresh.verify()
        fresh.rebuild()
        fresh.verify()


def test_the_kinds_of_terms_are_those_that_stored_indexes_have(ledger):
    """A new kind needs a migration that empties the index, or searches would miss old events."""
    with store_of(stage(ledger)).reading() as transaction:
        kinds = {
            term.partition(":")[0] for (term,) in transaction.run("SELECT term FROM event_index")
        }
    of_filters = {"label", "policy", "verdict", "witness"}
    assert kinds == {"acted", "action", "awaits", "id", "needs", *of_filters}


def test_a_backup_and_a_restore_have_the_index(staged, tmp_path):
    keys = tmp_path / "ledger-keys"
    staged.backup(tmp_path / "backup")
    Ledger.restore(tmp_path / "backup", tmp_path / "restored", keys=keys)
    for folder in ("backup", "restored"):
        with Ledger(tmp_path / folder, keys=keys) as copy:
            assert is_current(copy)
            copy.verify()


def test_a_search_loads_only_the_events_that_it_finds(ledger, monkeypatch):
    loaded, load = [], local.load_subject
    second, _ = stage(ledger).actions()
    monkeypatch.setattr(local, "load_subject", lambda s, *rest: loaded.append(s) or load(s, *rest))
    list(ledger.awaiting(by="d"))
    list(ledger.events(where=EventFilter(prefix="web", witness="b")))
    list(ledger.actions(where=EventFilter(since=second.time)))
    assert set(loaded) == {"event:db%6", "event:web/3", "event:db/1"}


@pytest.mark.parametrize(
    "conditions",
    [
        {"terms": ["rare"]},
        {"terms": ["rare", "common"]},
        {"terms": ["common"], "prefix": "event:"},
        {"terms": ["common"], "acted": range(10**6)},
    ],
    ids=str,
)
@pytest.mark.parametrize("descending", [False, True])
def test_sqlite_takes_no_more_steps_for_a_page_of_a_longer_list(tmp_path, conditions, descending):
    def steps(size):
        (tmp_path / str(size)).mkdir()
        rare, taken = range(size // 2, size // 2 + 10), []
        events = [(f"event:{'rare' * (at in rare)}{at}", at) for at in range(size)]
        with closing(Store.scratch(tmp_path / str(size))) as store, store.writing() as transaction:
            index = EventIndex(transaction)
            rows = [(term, at) for at in rare for term in ("rare", action_term(at))]
            index.change([], rows + [("common", at) for at in range(size)], 0, 0)
            transaction.insert(subject_index, events)
            transaction.insert(list_index, [("events", at, subject) for subject, at in events])
            driver = transaction.connection.connection.driver_connection
            driver.set_progress_handler(lambda: taken.append(1), 100)
            assert (
                len(index.find("events", range(size), 10, descending=descending, **conditions))
                == 10
            )
            return len(taken)

    assert steps(6000) <= steps(1500) + 2
