"""A PostgreSQL that restarts, pauses, sits behind a pooler, or serves a writer that has frozen."""

import itertools
import os
import signal
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from cowitness.ledger import Ledger
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction
from tests.harness import store_of
from tests.operations.scenes import agree, size, start
from tests.postgres import Postgres
from tests.serving import Serving
from tests.storage.forks import Child
from tests.support import eventually, raises

PAGE = {"action": "page", "policy": "majority", "expect": {"status": "down"}, "by": "a"}


@pytest.fixture(scope="module")
def own():
    """A server that no other module uses."""
    server = Postgres().create().start()
    yield server
    server.destroy()


@pytest.fixture
def url(own):
    return own.new_database()


@pytest.fixture
def keys(tmp_path):
    return tmp_path / "keys"


@pytest.fixture
def ledger(url, keys):
    with start(url, keys) as made:
        yield made


@pytest.fixture
def shorten(monkeypatch):
    """Sets bounds of `storage.postgres`, so that no test sits through them."""

    def to(**bounds):
        for name, seconds in bounds.items():
            monkeypatch.setattr(f"cowitness.storage.postgres.{name}", seconds)

    return to


def status_of(server, route):
    try:
        with urllib.request.urlopen(f"{server.url}/v1/{route}", timeout=60) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_a_restart_between_two_calls_goes_unnoticed(own, ledger):
    agree(ledger, "x")
    own.stop()
    with raises("database-unavailable"):
        ledger.status("x")
    own.start()
    agree(ledger, "y")
    own.stop()
    own.start()
    agree(ledger, "z")
    ledger.verify()


@pytest.mark.parametrize("through", ["database", "server"])
def test_a_gate_waits_and_records_through_restarts(own, url, ledger, keys, through, monkeypatch):
    monkeypatch.setattr("cowitness.ledger.verbs.actions.OUTCOME_SECONDS", 60)
    ledger.open("x", ["a", "b"])
    running, may_end, runs = threading.Event(), threading.Event(), []

    def act(actor):
        with actor.gate("x", **PAGE, wait=60) as permit:
            runs.append(permit.authorisation)
            running.set()
            may_end.wait(60)
            permit.result = "paged"

    def restart(meanwhile):
        own.stop()
        meanwhile()
        time.sleep(0.6)
        own.start()

    with Serving(url, keys) as server, ThreadPoolExecutor(1) as pool:
        acting = pool.submit(act, server.client("a") if through == "server" else ledger)
        restart(lambda: None)
        for name in "ab":
            ledger.attest("x", {"status": "down"}, by=name)
        eventually(lambda: running.is_set() or acting.done())
        restart(may_end.set)
        acting.result()
    assert [(each.authorisation, each.state) for each in ledger.actions()] == [(*runs, "done")]


def test_commits_whose_answers_are_lost_are_sent_again_and_count_once(ledger, monkeypatch):
    agree(ledger, "x")
    run, lose = Transaction.run, itertools.cycle([True, False])

    def losing(transaction, sql, *rows):
        answer = run(transaction, sql, *rows)
        if sql == "COMMIT" and next(lose):
            transaction.run("SELECT pg_terminate_backend(pg_backend_pid())")
        return answer

    monkeypatch.setattr(Transaction, "run", losing)
    before = size(ledger)
    with ledger.gate("x", **PAGE) as permit:
        permit.result = "paged"
    assert (size(ledger), [each.state for each in ledger.actions()]) == (before + 2, ["done"])


def test_an_action_that_outlasts_its_idle_connection_is_recorded(own, url, keys):
    name = url.rpartition("/")[2]
    with start(url, keys) as ledger:
        agree(ledger, "x")
    own.execute(f"ALTER DATABASE {name} SET idle_session_timeout = '500ms'")
    sessions = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{name}'"
    with Ledger(url, keys=keys) as ledger:
        with ledger.gate("x", **PAGE):
            eventually(lambda: not own.execute(sessions))
        assert [action.state for action in ledger.actions()] == ["done"]


def test_every_call_ends_while_the_database_is_paused(own, url, ledger, keys, shorten, tmp_path):
    agree(ledger, "x")
    shorten(ANSWER_SECONDS=1, _PING_SECONDS=0.3, CONNECT_SECONDS=2)
    calls = [
        lambda: ledger.status("x"),
        lambda: ledger.enroll("d"),
        lambda: ledger.backup(tmp_path / "backup"),
        lambda: Ledger(url, keys=keys),
        ledger.verify,
    ]
    with ThreadPoolExecutor(len(calls)) as pool, own.paused():
        for each in [pool.submit(call) for call in calls]:
            assert each.exception(timeout=30).code == "database-unavailable"
    agree(ledger, "y")


def test_a_pause_within_a_write_ends_it_and_leaves_nothing(own, ledger, shorten):
    shorten(ANSWER_SECONDS=0.5, LOCK_SECONDS=0.2)
    store = store_of(ledger)
    with raises("database-unavailable") as caught, store.writing() as transaction:
        transaction.set_clock_offset(7)
        with own.paused():
            transaction.head()
    assert "no answer" in caught.value.message
    with store.reading() as transaction:
        assert transaction.head() and transaction.clock_offset == 0


@contextmanager
def frozen_writer(url, within_a_statement=False):
    def freeze(_):
        with Store.open(url).writing() as transaction:
            transaction.head()
            if within_a_statement:  # as between two rows of one insertion
                driver = transaction.connection.connection.driver_connection
                pipeline = driver.pipeline()
                pipeline.__enter__()
                driver.execute("UPDATE head SET size = 0 RETURNING size").fetchall()
            os.kill(os.getpid(), signal.SIGSTOP)

    with Child(freeze) as child:
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        yield child


def test_a_frozen_writer_loses_its_turn(url, ledger, shorten):
    shorten(IDLE_SECONDS=1)
    with frozen_writer(url) as child:
        agree(ledger, "x")
        os.kill(child.pid, signal.SIGCONT)
        assert child.join() == 1  # it cannot commit
    ledger.verify()


def test_a_writer_frozen_within_a_statement_is_ended_by_the_next(url, ledger, shorten):
    shorten(IDLE_SECONDS=1, LOCK_SECONDS=1.5)
    with frozen_writer(url, within_a_statement=True):
        with raises("database-unavailable"):
            agree(ledger, "x")
        agree(ledger, "x")
    ledger.verify()


def test_a_slow_writer_that_makes_progress_keeps_its_turn(ledger, shorten):
    shorten(IDLE_SECONDS=1)
    with store_of(ledger).writing() as transaction:
        before = transaction.head()
        for _ in range(30):
            time.sleep(0.05)
            transaction.keep_alive()
        assert transaction.head() == before


def test_health_fails_while_paused_or_locked(own, url, ledger, keys, monkeypatch):
    monkeypatch.setattr("cowitness.interfaces.http.shared._TURN_EVERY_SECONDS", 0)
    monkeypatch.setattr("cowitness.interfaces.http.shared.HEALTH_SECONDS", 0.3)

    @contextmanager
    def locked():
        with store_of(ledger).writing() as transaction:
            yield transaction.head()

    with Serving(url, keys) as server:
        for trouble in (own.paused, locked):
            eventually(lambda: status_of(server, "health")[0] == 200)
            with trouble():
                assert status_of(server, "health")[0] == 503
                assert "cowitness_database_up 0.0" in status_of(server, "metrics")[1]
        eventually(lambda: "cowitness_database_up 1.0" in status_of(server, "metrics")[1])


def test_writes_through_pgbouncer_succeed_and_are_durable(own, url, keys, tmp_path):
    name = url.rpartition("/")[2]
    own.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
    with own.pooled(url) as pooled, start(pooled, keys) as ledger:
        own.execute(
            """CREATE TABLE seen (setting text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL;
            END $$;
            CREATE TRIGGER note AFTER UPDATE ON head EXECUTE FUNCTION note()""",
            name,
        )
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda n: agree(ledger, f"e{n}"), range(12)))
        with ledger.gate("e0", **PAGE):
            ledger.erase("e1", reason="Asked to.")
        assert ledger.backup(tmp_path / "backup").size == ledger.verify().size
    assert own.execute("SELECT DISTINCT setting FROM seen", name) == [("on",)]


@pytest.mark.parametrize(
    "form",
    [
        "host=127.0.0.1 port={port} user=postgres password=hunter2 dbname={name}",
        " sslmode = disable password='a hunter2' host={folder} port={port} user=postgres"
        " dbname={name}",
        "host={folder}/none,127.0.0.1 port={port} user=postgres dbname={name}",
        "postgresql://postgres:hunter2@{socket}%2Fnone:{port},127.0.0.1:{port}/{name}",
        "postgres://postgres:hunter2@{socket}:{port}/{name}",
        "postgresql:///{name}?host={folder}&port={port}&user=postgres&password=hunter2",
        "postgresql+psycopg://postgres:a/hunter2@/{name}?host=127.0.0.1:{port}&host=127.0.0.1:{port}",
    ],
)
def test_what_psql_takes_names_a_ledger(own, url, cli, tmp_path, form):
    socket = str(own.folder).replace("/", "%2F")
    where = form.format(
        port=own.port, name=url.rpartition("/")[2], folder=own.folder, socket=socket
    )
    printed = cli("init --ledger", where)
    assert "hunter2" not in printed.out + printed.err
    assert [path.name for path in tmp_path.iterdir()] == [".cowitness-keys"]
    with Ledger(url) as ledger:
        assert size(ledger) >= 1
        with raises("bad-location"):
            ledger.backup(where)


@pytest.mark.parametrize(
    "where", ["host=127.0.0.1 password=my hunter2", "password='hunter2", "postgres://u:hunter2@[,"]
)
def test_a_malformed_location_is_refused_without_its_password(own, cli, tmp_path, where):
    printed = cli("init --ledger", where, code=None)
    assert "bad-location" in printed.err and "hunter2" not in printed.err
    assert not list(tmp_path.iterdir())


def test_a_folder_with_an_equals_sign_stays_a_folder(cli, tmp_path):
    cli("init --ledger env=prod")
    (tmp_path / "env=prod").rename(tmp_path / "host=old")
    cli("verify --ledger host=old")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_refused(own, keys, encoding):
    url = own.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with raises("bad-location") as caught:
        Ledger.init(url, keys=keys)
    assert encoding in caught.value.message
