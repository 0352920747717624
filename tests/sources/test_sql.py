"""A query as a witness, on SQLite and on PostgreSQL."""

import sqlite3
from contextlib import closing

import pytest

from cowitness.ledger.judging import NoAnswer
from tests.postgres import Postgres, free_port
from tests.support import eventually

ORDERS = """
CREATE TABLE orders (id bigint, code text, owed numeric(10, 2), paid boolean, day date, memo text);
INSERT INTO orders VALUES (17, '17', 40.50, true, '2026-03-04', NULL),
    (1234567890123456789, 'x'' OR ''1''=''1', 1, false, '2026-03-05', '100%'),
    (18, '18', NULL, false, NULL, NULL),
    (19, '19', 1, false, NULL, NULL), (19, '19', 1, false, NULL, NULL);
"""


@pytest.fixture(scope="module")
def on_postgres(postgres):
    url = postgres.new_database()
    postgres.execute(ORDERS + "CREATE SEQUENCE numbers", url.rpartition("/")[2])
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("on_postgres")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript(ORDERS)
    return "sqlite:///shop.db"


def table(url, sql, more=""):
    return f"database = '{url}'\nsql = '''{sql} '''\n{more}"


@pytest.mark.parametrize("column", ["id", "code"])
@pytest.mark.parametrize("order", [17, "17"])
def test_a_row_arrives_in_the_forms_types(source, url, column, order):
    sql = f"SELECT * FROM orders WHERE {column} = :order; -- the rest is not asked for"
    memo = {"type": "text", "optional": True}
    asked = source(table(url, sql), owed="number", paid="boolean", day="date", memo=memo)
    assert asked.claim(order=order) == {"owed": 40.5, "paid": True, "day": "2026-03-04"}


def test_a_value_is_never_sql_and_a_long_id_stays_whole(source, url):
    sql = "SELECT id FROM orders WHERE code = :order.code AND memo LIKE '1%' AND '1:2' <> '\\:a'"
    asked = source(table(url, sql), id="text")
    assert asked.claim(order={"code": "x' OR '1'='1"}) == {"id": "1234567890123456789"}
    assert asked.failure(**{"order.code": "y' OR '1'='1"}) == "The query gave no row."
    assert "without rounding" in source(table(url, sql), id="number").failure(
        order={"code": "x' OR '1'='1"}
    )


def test_anything_but_one_whole_row_is_a_failure(source, url):
    asked = source(table(url, "SELECT owed FROM orders WHERE id = :order"), owed="number")
    assert asked.failure(order=1) == "The query gave no row."
    assert asked.failure(order=19) == "The query gave more than one row."
    assert asked.failure(order=18) == "Its answer has NULL, or no value, for 'owed'."
    assert asked.failure() == "The event has no argument or label 'order'."
    assert "is not text" in asked.failure(order=[17])
    assert "has [owed]" in source(table(url, "SELECT 1 AS owed"), due="number").failure()
    assert "NULL" in source(table(url, "SELECT NULL AS owed")).failure()
    assert "two columns" in source(table(url, "SELECT 1 AS a, 2 AS a"), a="number").failure()


def test_an_argument_comes_before_a_label_and_a_label_before_the_event(source, url):
    asked = source(table(url, "SELECT :a AS a, :b AS b, :event AS event"))
    claim = asked.claim(a="told", labels={"a": "label", "b": "label"})
    assert claim == {"a": "told", "b": "label", "event": "refund/17"}


def test_a_query_of_endless_rows_stops_at_the_second(source, url):
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    assert source(table(url, sql)).failure() == "The query gave more than one row."


def test_the_database_ends_a_query_when_its_time_is_up(source, url):
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    cause = source(table(url, sql, "budget = 0.05")).failure()
    assert "interrupted" in cause or "statement timeout" in cause


@pytest.mark.parametrize(
    "sql",
    [
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT count(*) FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM orders RETURNING id",
        "SELECT nextval('numbers')",
        "SELECT set_config('transaction_read_only', 'off', true), nextval('numbers')",
    ],
)
def test_it_cannot_write(source, url, sql):
    assert source(table(url, sql)).failure().startswith("The query failed")
    assert source(table(url, "SELECT count(*) AS n FROM orders")).claim() == {"n": 5}


def test_a_missing_sqlite_file_is_not_made(source, tmp_path):
    assert "unable to open" in source(table("sqlite:///no.db", "SELECT 1")).failure()
    assert list(tmp_path.iterdir()) == []


def test_the_types_of_postgres(source, on_postgres):
    sql = """SELECT '2026-03-04 16:30:00.5+01'::timestamptz AS at, '15:30'::time AS hour,
        'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid AS id, 1234567890123456800::numeric AS long,
        ARRAY['b', 'a'] AS tags, :amount::numeric + 0.2 AS sum,
        '{"exact": 0.12345678901234567890123, "other": 1}'::jsonb AS inner"""
    form = {"at": "datetime", "hour": "time", "id": "text", "long": "text", "tags": "set"}
    asked = source(table(on_postgres, sql), **form, **{"sum": "number", "inner.exact": "text"})
    assert asked.claim(amount=0.1) == {
        "at": "2026-03-04T15:30:00.5Z",
        "hour": "15:30:00",
        "id": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "long": "1234567890123456800",
        "tags": ["a", "b"],
        "sum": 0.3,
        "inner": {"exact": "0.12345678901234567890123"},
    }
    assert "NaN" in source(table(on_postgres, "SELECT 'NaN'::numeric AS a"), a="text").failure()
    assert "has over" in source(table(on_postgres, "SELECT repeat('x', 2000000)")).failure()


def test_it_keeps_its_connection_and_replaces_one_that_was_ended(source, postgres, on_postgres):
    asked = source(table(on_postgres, "SELECT pg_backend_pid() AS pid"))
    pid = asked.claim()["pid"]
    assert asked.claim() == {"pid": pid}
    states = f"SELECT state FROM pg_stat_activity WHERE pid = {pid}"
    assert postgres.execute(states) == [("idle",)]
    postgres.execute(f"SELECT pg_terminate_backend({pid})")
    eventually(lambda: not postgres.execute(states))
    assert asked.claim() != {"pid": pid}


@pytest.mark.slow
def test_it_outlives_a_restart_and_works_through_a_pooler(source):
    server = Postgres().create().start()
    try:
        asked = source(table(server.url(), "SELECT :n::int AS n"))
        assert asked.claim(n=1) == {"n": 1}
        server.stop()
        assert "refused" in asked.failure(n=2)
        server.start()
        assert asked.claim(n=3) == {"n": 3}
        with server.pooled(server.url()) as pooled:
            asked = source(table(pooled, "SELECT :n::int AS n"))
            assert [asked.claim(n=n)["n"] for n in range(12)] == list(range(12))
    finally:
        server.destroy()


def test_a_password_is_in_no_cause_and_no_evidence(source, on_postgres):
    url = on_postgres.replace("postgres@", "postgres:hunter%402@")
    assert '"***"' in source(table(url, "SELECT 'hunter@2'::int")).failure()
    sql = "SELECT owed FROM orders WHERE id = :order"
    [evidence] = source(table(url, sql, "evidence = true")).answer(order=17).evidence
    assert (evidence.step, evidence.output) == (f'{sql} -- {{"order": 17}}', '{"owed":40.5}')


def test_it_says_whether_the_database_can_be_reached(source, on_postgres):
    source(table(on_postgres, "SELECT 1 / 0")).answerer.check()
    with pytest.raises(NoAnswer, match="refused"):
        source(table(f"postgresql://127.0.0.1:{free_port()}", "SELECT 1")).answerer.check()
