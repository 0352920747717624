import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from cowitness.ledger import AsyncLedger
from cowitness.ledger import session as sessions
from cowitness.ledger.results.search import EventFilter
from tests.search.conftest import DOWN, UP, ids, say, stage
from tests.serving import Serving
from tests.support import TICK, raises

ALL = ["db/1", "db/2", "web/3", "web/4", "DB/5", "db%6"]
CASES = [
    ({}, ALL),
    ({"prefix": "db/"}, ["db/1", "db/2"]),
    ({"prefix": "db%"}, ["db%6"]),
    ({"prefix": "db/1x"}, []),
    ({"witness": "D"}, ["web/4", "db%6"]),
    ({"witness": "oracle"}, ["web/4"]),
    ({"policy": "Unanimous"}, ["web/3"]),
    ({"labels": {"ENV": "Prod"}}, ["db/1", "web/3"]),
    ({"labels": {"env": "prod", "team": "data"}}, ["db/1"]),
    ({"labels": {"env": "' OR 1=1 --%?"}}, []),
    ({"verdict": "PENDING"}, ["db%6"]),
    ({"prefix": "web", "witness": "c", "policy": "majority"}, ["web/4"]),
    ({"since": "2200-01-01"}, []),
    ({"since": "1h", "until": "2200-01-01 00:00:00 UTC"}, ALL),
    ({"until": "1960-01-01T00:00+01:00"}, []),
]


def check_filters(ledger):
    opened = {each.event: each.opened for each in ledger.events()}
    timed = ({"since": opened["db/2"], "until": opened["web/4"]}, ["db/2", "web/3"])
    for given, expected in [*CASES, timed]:
        where = EventFilter(**given)
        assert ids(ledger.events(where=where)) == expected, given
        assert ids(ledger.events(where=where, newest_first=True)) == expected[::-1], given
    assert ids(ledger.disputes(newest_first=True)) == ["web/3", "db/2"]
    assert ids(ledger.disputes(where=EventFilter(labels={"env": "prod"}))) == ["web/3"]
    second, first = ledger.actions()
    assert list(ledger.actions(newest_first=True)) == [first, second]
    assert list(ledger.actions(where=EventFilter(witness="d"))) == [first]
    assert list(ledger.actions(where=EventFilter(since=second.time))) == [second]
    assert list(ledger.actions(where=EventFilter(until=second.time), in_doubt=True)) == [first]
    assert ids(ledger.awaiting(by="c")) == ["db/1", "web/4", "DB/5", "db%6"]
    assert ids(ledger.awaiting(by="c", undecided=True)) == ["DB/5", "db%6"]


def test_filters_select_the_same_events_in_either_order(staged, monkeypatch):
    monkeypatch.setattr(sessions, "PAGE", 2)
    check_filters(staged)
    staged.verify()


def test_a_client_searches_as_the_database_does(ledger, server, monkeypatch):
    monkeypatch.setattr(sessions, "PAGE", 2)
    stage(ledger)
    check_filters(server.client())
    assert server.client().witnesses() == ledger.witnesses()


def test_a_client_filters_for_itself_what_a_server_sends(ledger, server, monkeypatch):
    stage(ledger)
    listed = server.backend.listed
    monkeypatch.setattr(server.backend, "listed", lambda *given: listed(*given[:4]))
    client = server.client()
    assert ids(client.events(where=EventFilter(witness="d"))) == ["web/4", "db%6"]
    assert ids(client.awaiting(by="d")) == ["db%6"]
    with raises("bad-answer"):
        list(client.events(newest_first=True))


def test_the_async_ledger_takes_the_same_arguments(ledger, tmp_path):
    async def search():
        async with AsyncLedger(tmp_path / "ledger") as same:
            found = same.events(where=EventFilter(prefix="web"), newest_first=True)
            return [each.event async for each in found]

    stage(ledger)
    assert asyncio.run(search()) == ["web/4", "web/3"]


def test_no_filter_tells_of_a_hidden_event_or_of_a_blind_verdict(staged, database, tmp_path):
    staged.enroll("outsider", roles=["witness"])
    staged.open("DB/7", ["a", "b", "c"], policy="blind")
    with Serving(database, tmp_path / "ledger-keys") as server:
        backend = server.backend
        for given, _ in CASES:
            search = sessions.Search(EventFilter(**given))
            reading, following = backend.listed("events", 0, 1, "outsider", search)
            assert (reading.states, following) == ({}, None)
        for verdict in ("PENDING", "CONSENSUS_REACHED"):
            search = sessions.Search(EventFilter(prefix="DB/", verdict=verdict))
            assert backend.listed("events", 0, 9, "c", search)[0].states == {}
        assert server.client("outsider").witnesses() == []
        assert ids(server.client("c").awaiting(undecided=True)) == ["DB/5", "db%6", "DB/7"]


def test_undecided_leaves_out_what_a_word_cannot_change(ledger):
    ledger.open("overdue", ["a", "b"], oracles=["oracle"], deadline=TICK)
    for event in ("halted", "void", "erased"):
        ledger.open(event, ["a", "b", "c"], policy="unanimous")
        say(ledger, event, b=UP, c=DOWN)
    ledger.resolve("void", void=True, reason="a drill", by="resolver")
    ledger.erase("erased", reason="asked")
    assert ids(ledger.awaiting(by="a")) == ["overdue", "halted"]
    assert ids(ledger.awaiting(by="a", undecided=True)) == ["halted"]
    assert ids(ledger.awaiting(by="oracle", undecided=True)) == ["overdue"]


def test_a_misspelt_name_is_an_error_and_no_empty_list(ledger, server):
    for each in (ledger, server.client()):
        with raises("unknown-principal"):
            list(each.events(where=EventFilter(witness="nobody")))
        with raises("unknown-policy"):
            list(each.disputes(where=EventFilter(policy="majorty")))


@pytest.mark.parametrize(
    "given",
    [
        {"since": "yesterday"},
        {"since": ""},
        {"since": "03/01/2026"},
        {"until": datetime(2026, 3, 1)},  # noqa: DTZ001
        {"until": timedelta(days=-1)},
        {"until": "0001-01-01T00:00+05:00"},
        {"since": 1772323200},
        {"prefix": "a\0"},
        {"prefix": "\udc80"},
        {"witness": ["a"]},
        {"labels": ["env=prod"]},
        {"labels": {"env": 1}},
        {"verdict": "fine"},
    ],
    ids=ascii,
)
def test_a_bad_filter_is_refused_by_name(given):
    with raises("bad-filter") as caught:
        EventFilter(**given)
    assert next(iter(given)) in caught.value.message


def test_times_are_read_as_people_write_them():
    expected = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
    for text in ("2026-03-01T09:30", " 2026-03-01 09:30:00 UTC", "2026-03-01T10:30+01:00"):
        assert EventFilter(since=text).since == expected


def test_each_witness_has_its_record(ledger):
    stage(ledger).resolve("db/2", accept="a", reason="checked", by="resolver")
    ledger.open("overdue", ["a", "d", "e"], deadline=TICK)
    ledger.attest("overdue", UP, by="d")
    ledger.abstain("overdue", by="e")
    counts = {r.name: {k: v for k, v in r.to_json().items() if v} for r in ledger.witnesses()}
    assert list(counts.values()) == [
        {
            "name": "a",
            "asked": 5,
            "spoke": 4,
            "silent": 1,
            "dissented": 1,
            "overruled_by_oracle": 1,
        },
        {"name": "b", "asked": 4, "spoke": 4, "dissented": 2, "overruled_by_person": 1},
        {"name": "c", "asked": 5, "spoke": 1, "silent": 3, "pending": 1, "dissented": 1},
        {"name": "d", "asked": 3, "spoke": 1, "late": 1, "pending": 1},
        {"name": "e", "asked": 1, "late": 1},
    ]
    assert [r.name for r in ledger.witnesses(where=EventFilter(prefix="db%"))] == ["c", "d"]
