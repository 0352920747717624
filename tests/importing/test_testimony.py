import pytest

from cowitness.common.errors import InvalidInput
from cowitness.consensus import ConsensusPolicy
from cowitness.ledger.importing.claims import read_truths
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.testimony import read_testimony


@pytest.fixture
def load(tmp_path):
    def read(*contents, fields=None, zone=None, fields_kept=(), **options):
        files = [tmp_path / f"{name}.csv" for name, _ in zip("abc", contents, strict=False)]
        for file, content in zip(files, contents, strict=True):
            file.write_text(content, encoding="utf-8")
        settings = ImportOptions(fields=fields_kept, **options)
        policy = ConsensusPolicy(compare="fields", fields=fields or {}, zone=zone)
        with read_testimony(files, policy, options=settings) as testimony:
            return testimony, list(testimony)

    return read


def claims(events):
    return [(event.event, row.agent, row.claim) for event in events for row in event.rows]


def values(events, name):
    return [row.claim[name] for event in events for row in event.rows]


def test_an_events_rows_are_gathered_from_every_file(load):
    testimony, events = load(
        "event,agent,x,y\nz,bob,1,\na,Ann,007,b\nz,ANN,,\n", "Y;Agent;Event\nc;cy;z\n"
    )
    assert claims(events) == [
        ("z", "bob", {"x": "1"}),
        ("z", "Ann", None),
        ("z", "cy", {"y": "c"}),
        ("a", "Ann", {"x": "007", "y": "b"}),
    ]
    assert (testimony.events, testimony.rows) == (2, 4)
    assert str(events[0].rows[2].place).endswith("b.csv, row 2")


def test_fields_take_the_policys_spelling_and_keep_what_was_written(load):
    fields = {"errorRate": "number", "at": "time", "absent": "date"}
    testimony, events = load("event,agent, ERRORRATE ,At\ne,a,0.50,15:30:00\n", fields=fields)
    (row,) = events[0].rows
    assert (row.claim, row.spelled) == ({"errorRate": 0.5, "at": "15:30:00"}, {"errorRate": "0.50"})
    assert testimony.notes == ("No row has a value for the policy's field 'absent'.",)


def test_options_name_and_ignore_columns(load):
    options = {"event_column": "Ticket", "agent_column": "model", "ignore": ("Latency",)}
    _, events = load("ticket,model,latency,event\nt1,m,12,outage\n", **options)
    assert claims(events) == [("t1", "m", {"event": "outage"})]


def test_json_values_keep_their_types(load):
    _, events = load('{"event": 7, "agent": "a", "n": 0, "ok": false, "tags": ["x"], "s": "1"}')
    assert claims(events) == [("7", "a", {"n": 0, "ok": False, "tags": ["x"], "s": "1"})]


def test_a_repeated_row_counts_once_however_it_is_spelled(load):
    table = "event,agent,n\ne,a,1.50\ne,b,2\n"
    testimony, events = load(table, table.replace("a,1.50", "A,1.5"), fields={"n": "number"})
    assert (values(events, "n"), testimony.rows, testimony.repeated) == ([1.5, 2], 2, 2)


@pytest.mark.parametrize("second", ["2", ""])
def test_two_different_rows_of_one_agent_are_both_named(load, second):
    with pytest.raises(InvalidInput, match=r"a\.csv, row 2 and .*b\.csv, row 3") as caught:
        load("event,agent,n\ne,ann,1\n", f"event,agent,n\nf,ann,1\ne,Ann,{second}\n")
    assert caught.value.code == "conflicting-rows"


def test_each_files_own_cells_settle_its_date_order_and_decimal_mark(load):
    testimony, events = load(
        "event;agent;day;n\ne;a;03/04/2026;1,234\ne;b;25/12/2026;12,5\n",
        "event;agent;day;n\ne;c;03/04/2026;1,234\ne;d;12/25/2026;12.5\n",
        fields={"day": "date", "n": "number"},
    )
    assert values(events, "day") == ["2026-04-03", "2026-12-25", "2026-03-04", "2026-12-25"]
    assert values(events, "n") == [1.234, 12.5, 1234, 12.5]
    assert testimony.notes[0].endswith("column 'day' was read day first, as in row 3.")


@pytest.mark.parametrize(
    ("kind", "cells", "way_out"),
    [
        ("date", ["03/04/2026", "2026-12-25", "25 Dec 2026"], "--date-order"),
        ("date", ["03/04/2026", "25/12/2026", "12/25/2026"], "--date-order"),
        ("number", ["1,234", "17"], "--decimal"),
        ("number", ["1,234", "1,5", "1.5"], "--decimal"),
        ("datetime", ["2026-03-04 15:30"], "zone"),
    ],
)
def test_an_unsettled_cell_stops_with_file_row_column_and_way_out(load, kind, cells, way_out):
    table = "event;agent;v\n" + "".join(f"e;a{n};{cell}\n" for n, cell in enumerate(cells))
    with pytest.raises(InvalidInput, match=r"a\.csv, row 2, column v: ") as caught:
        load(table, fields={"v": kind})
    assert caught.value.code == "ambiguous-value"
    assert way_out in caught.value.hint


def test_stated_conventions_and_the_zone_settle_cells(load):
    _, events = load(
        "event;agent;at;n\ne;a;03/04/2026 15:30;1.234\n",
        fields={"at": "datetime", "n": "number"},
        zone="Europe/Paris",
        date_order="dmy",
        decimal=",",
    )
    assert claims(events) == [("e", "a", {"at": "2026-04-03T13:30:00Z", "n": 1234})]


def test_skipped_cells_are_counted_and_abstain(load):
    table, fields = "event,agent,n,m\ne,a,n/a,2\ne,b,1.234,?\n", {"n": "number", "m": "number"}
    with pytest.raises(InvalidInput, match="--skip-unreadable"):
        load(table, fields=fields)
    testimony, events = load(table, fields=fields, skip_unreadable=True)
    assert claims(events) == [("e", "a", {"m": 2}), ("e", "b", None)]
    assert testimony.unreadable == 3


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ("event,agent,n\ne,a,1\nTotal,,1\n", "row 3 has no 'agent'"),
        ("event,agent,n\n", "holds no rows"),
        ('{"event": "e", "agent": "a"}\n{"event": "e", "agent": "b", "n": NaN}', "row 2, "),
        ('{"event": ["e"], "agent": "a"}', "column event"),
    ],
)
def test_faults_that_no_flag_skips(load, table, says):
    with pytest.raises(InvalidInput, match=says):
        load(table, skip_unreadable=True)


def test_messages_carry_no_control_characters(load):
    with pytest.raises(InvalidInput) as caught:
        load("event,agent,n\x1b[2J\ne,a,\x1b[31mred\n", fields={"n\x1b[2J": "number"})
    assert str(caught.value).isprintable()


def test_truths_are_read_like_claims(tmp_path):
    file = tmp_path / "truth.csv"
    file.write_text("Truth\nEvent;AT\ne;3:30 PM\nf;\ne;15:30\n")
    assert read_truths(file, ConsensusPolicy(fields={"at": "time"}))[0] == {"e": {"at": "15:30:00"}}
    with pytest.raises(InvalidInput, match=r"two different truths: .*row 3 and .*row 5"):
        read_truths(file, ConsensusPolicy())
    assert (
        read_truths(file, ConsensusPolicy(), options=ImportOptions(skip_conflicting=True))[0] == {}
    )
