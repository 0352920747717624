"""Exports in the shapes of GitHub, Kubernetes, CloudTrail, Stripe, Argo CD and Label Studio."""

import csv
import io
import json
from datetime import timedelta

import pytest

from cowitness.ledger.claims.normalising.times import zone_in
from cowitness.ledger.importing import ImportOptions, json_rows, reconcile, tables
from tests.audit import test_reconcile
from tests.audit.test_reconcile import START
from tests.importing import test_tables, test_testimony
from tests.importing.test_forms import labels
from tests.importing.test_tables import cells, refusal
from tests.importing.test_testimony import values

office, save, load = test_reconcile.office, test_tables.save, test_testimony.load

AT, SECONDS = f"{START:%Y-%m-%dT%H:%M:%SZ}", int(START.timestamp())
RUN = {"id": 7, "event": "push", "created_at": AT, "pull_requests": [{"id": 1}], "n": 2**63 - 1}
BY_ID = "--ref-column id --time-column created_at"
PATCH = {"verb": "patch", "objectRef": {"namespace": "shop", "name": "api"}, "stageTimestamp": AT}
CALL = {"eventName": "UpdateService", "eventTime": AT, "requestParameters": {"service": "shop/api"}}
HISTORY = {"history": [{"id": 7, "deployedAt": AT}], "resources": [{"kind": "Service"}]}
APP = {"metadata": {"namespace": "shop", "name": "api"}, "status": HISTORY}


def lines(*records):
    return "\n".join(map(json.dumps, records))


def sheet(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


EXPORTS = {
    "GitHub, a list": (json.dumps([RUN], indent=2), BY_ID),
    "GitHub, in an object": (lines({"total_count": 1, "workflow_runs": [RUN]}), BY_ID),
    "GitHub, pages": (lines({"runs": [RUN]}, {"runs": []}).replace("\n", ""), BY_ID),
    "GitHub, a list of pages": (lines([{"runs": []}, {"runs": [RUN]}]), f"{BY_ID} --sheet runs"),
    "GitHub, one run": (lines(RUN), BY_ID),
    "pasted": (f"```json\n// Runs\n{lines([RUN])}\n```".replace("id", "\uff49d"), BY_ID),
    "GitHub's audit log": (
        lines(
            {"action": "org.add_member", "@timestamp": 1},
            {"action": "workflows.completed", "run_id": 7, "@timestamp": SECONDS * 1000 + 1},
        ),
        "--ref-column run_id --time-column @timestamp --where 'action=workflows.*'",
    ),
    "Kubernetes": (
        lines({"verb": "get"}, PATCH | {"stage": "RequestReceived"}, PATCH),
        "--event-column objectRef.namespace --event-column objectRef.name --action deploy "
        "--time-column stageTimestamp --where verb=patch --where verb=update "
        "--where 'stage!=RequestReceived'",
    ),
    "CloudTrail": (
        lines({"Records": [{"eventName": "ListTasks", "requestParameters": None}, CALL]}),
        "--event-column requestParameters.service --time-column eventTime "
        "--where eventName=UpdateService",
    ),
    "CloudTrail, as text in a cell": (
        sheet(["Event history"], ["time", "raw"], [AT, lines(CALL | {"n": 2**63 - 1})]),
        "--event-column raw.requestParameters.service",
    ),
    "Stripe's API": (
        lines({"data": [{"created": SECONDS, "metadata": {"job": "7"}}], "has_more": False}),
        "--ref-column metadata.job --time-column created",
    ),
    "pages in any order, whose last still has a link": (
        lines(
            {"meta": {"has_more": False}, "links": {"next": "/3"}, "runs": [RUN]},
            {"meta": {"has_more": True}, "runs": []},
        ),
        BY_ID,
    ),
    "a row with a next of its own": (lines(RUN | {"next": 8}), BY_ID),
    "Stripe's dashboard": (
        sheet(["id", "Created date (UTC)"], [7, f"{START:%Y-%m-%d %H:%M:%S}"]),
        "--ref-column id --time-column 'Created date (UTC)' --zone Etc/UTC",
    ),
    "a date beside its time": (
        sheet(["ref", "Date", "Time (UTC+05:30)"], [7, START.date(), "14:30"]),
        "--time-column Date --time-column 'Time (UTC+05:30)'",
    ),
    "Argo CD, one application": (lines(APP), "--ref-column id --time-column deployedAt"),
    "Argo CD, a list": (
        lines([APP]),
        "--event-column metadata.namespace --event-column metadata.name "
        "--time-column status.history.deployedAt",
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_services_export_is_reconciled_as_it_comes(office, cli, export):
    office.act(0, "shop/api", "7")
    text, flags = EXPORTS[export]
    office.file.write_text(text)
    result = cli(f"reconcile runs.csv --ledger ledger --json {flags}").json
    assert (result["rows"], result["matched"], result["since"][:19]) == (1, 1, AT[:19])


def test_a_column_that_names_the_ledgers_events_is_still_compared(office):
    office.act(0, "e", "1")
    office.act(0, "f", "2")
    how = {"header": "job,event,time", "columns": {"ref": "job"}}
    assert office.found(("1,e", 0), ("2,x", 0), **how)[0] == ("unauthorised", 3, "x")
    assert office.found(("1,push", 0), ("2,push", 0), **how) == []
    assert "'event'" in reconcile(office.ledger, office.file, columns=how["columns"]).notes[0]
    how["columns"]["event"] = "event"
    assert office.found(("1,push", 0), **how)[0] == ("unauthorised", 2, "push")


@pytest.mark.parametrize(
    ("text", "flags", "says"),
    [
        (
            "ref,At (UTC)\n1,2099-03-04 09:00",
            "--time-column 'At (UTC)' --zone Europe/Paris",
            "says",
        ),
        ("ref,at_utc\n1,2099-03-04T09:00+01:00", "--time-column at_utc", "its column is in UTC"),
        ("ref,at (IST)\n1,2099-03-04 09:00", "--time-column 'at (IST)'", "--zone"),
        ("ref,time\n1,179819520000", "", "seconds or milliseconds"),
        ("ref,time\n1,2026122510", "", "a date with an hour"),
        ("ref,verb\n1,get", "--where verbs=get", "no column 'verbs'"),
        (
            "ref,At (Pacific Time)\n1,2099-03-04 09:00",
            "--time-column 'At (Pacific Time)' --zone UTC",
            "America/Los_Angeles",
        ),
        ('[["ref", "time"], [7, 1798195200]]', "", "no header row"),
        (lines({"data": [{"ref": 1}], "has_more": True}), "", "'has_more' says"),
        (lines({"data": [{"id": 1}], "has_more": True}), "--ref-column data.id", "'has_more'"),
        (lines(*[{"NextToken": "x", "Events": [{"ref": 1}]}] * 2), "", "'NextToken'"),
        (lines({"a": {"nodes": [{"ref": 1}], "pageInfo": {"hasNextPage": True}}}), "", "a part"),
        (lines({"metadata": {"continue": "x"}, "items": [{"ref": 1}]}), "", "a part"),
        (lines([{"total_count": 3, "runs": [{"ref": 1}]}] * 2), "--sheet runs", "2 of 3 rows"),
        ("ref,verb\n1,get", "--where verb", "COLUMN=VALUE"),
        ('ref,raw\n1,"{""verb"": ""ge"', "--where raw.verb=get", "begins as JSON"),
        (lines(PATCH), "--event-column objectRef", "'objectref.namespace'"),
        (lines(PATCH), "--event-column objectRef.nam", "objectRef.name"),
        (lines({"id": 1, "runs": [{"id": 2}]}), "--ref-column id", "--sheet"),
        (lines([{"a": [{}, {}], "b": [{}, {}]}]), "--ref-column a.x --event-column b.x", "'b.0'"),
    ],
)
def test_an_export_in_doubt_is_refused_with_the_cause(office, cli, text, flags, says):
    office.file.write_text(text)
    assert says in cli(f"reconcile runs.csv --ledger ledger {flags}", code=2).err


def test_no_run_is_lost_to_an_empty_list_or_a_bracket(office):
    rows = [{"by": "ci[bot]", "hosts": each} for each in ([], [{"id": "a"}, {"id": "b"}])]
    office.file.write_text(lines([*rows, {"by": "cib"}]))
    how = {"columns": {"event": "hosts.id"}, "options": ImportOptions(where=("by=ci[bot]",))}
    result = reconcile(office.ledger, office.file, **how)
    assert [(each.row, each.event) for each in result.discrepancies] == [
        (1, None),
        (2, "a"),
        (2, "b"),
    ]
    assert result.notes == ["Rows that --where left out: 1."]


def test_a_list_is_read_across_the_pieces_of_its_file(save, monkeypatch):
    for module in (tables, json_rows):
        monkeypatch.setattr(module, "MAX_ROW", 60)
    rows = [{"event": "e" * (n % 9 + 1), "agent": 10 ** (n % 7)} for n in range(200)]
    assert cells(save(json.dumps({"other": [{"n": 1}] * 50, "rows": rows}, indent=1))) == rows
    for long in ("e" * 500, [1] * 500):
        assert refusal(cells, save(lines([*rows, {"event": long}]))).code == "too-large"


def test_label_studios_tasks_give_a_claim_for_each_annotation(cli, tmp_path):
    def task(number, *answers):
        annotations = [
            {"id": 9, "completed_by": by, "result": [{"value": {"choices": each}}] if each else []}
            for by, each in enumerate(answers, 1)
        ]
        return {"id": number, "project": 3, "annotations": annotations, "data": {"text": "…"}}

    both = ["billing", "refund"]
    (tmp_path / "tasks.json").write_text(lines([task(1, both, both[::-1], None), task(2, both)]))
    (tmp_path / "p.toml").write_text('name = "p"\nfields.topics.type = "set"')
    cli("init")
    cli("policy add p.toml")
    done = cli(
        "import tasks.json --policy p --event-column project --event-column id --where id=1 "
        "--agent-column annotations.completed_by --field topics=annotations.result.value.choices"
    )
    assert "1 event with 3 rows" in done.out
    assert cli("status 3/1 --json").json["claim"] == {"topics": both}


def test_joined_cells_never_merge_two_events(load):
    table = "a,b,agent,n\nx/y,z,w,1\nx/y,z,v,1\n"
    assert len(values(load(table, event_column=["a", "b"])[1], "n")) == 2
    assert "one id" in refusal(load, table + "x,y/z,u,1\n", event_column=["a", "b"]).message


def test_a_set_may_come_as_label_studio_writes_it(load):
    cell = {"choices": ["refund", "billing"]}
    for given, how in ((cell, {}), (lines(cell), {}), (lines(cell), {"separator": ","})):
        assert labels(load, given, **how) == ["billing", "refund"]


@pytest.mark.parametrize(
    "cell",
    [
        "{'choices': ['a', 'b']}",
        '{"a": true, "b": false}',
        '{"choices": ["a"], "text": ["b"]}',
        '["a", "b"',
        "['a' 'b']",
        "('a', 'b')",
        '"a", "b"',
        "[[a, b]]",
        "late (lost, stolen), refund",
    ],
)
def test_a_set_in_another_notation_is_not_cut_into_labels(load, cell):
    assert refusal(labels, load, cell).code == "unreadable-value"


@pytest.mark.parametrize(
    ("header", "cell", "fraction"),
    [
        ("at", SECONDS, ""),
        ("at", SECONDS + 0.25, ".25"),
        ("at (CET)", f"{SECONDS}250", ".25"),
        ("at", f"{SECONDS}000000001", ".000000001"),
        ("At (America/New_York)", f"{START - timedelta(hours=5):%Y-%m-%d %H:%M}", ""),
    ],
)
def test_an_imported_time_is_read_by_its_digits_or_its_header(load, header, cell, fraction):
    table = lines({"event": "e", "agent": "a", header: cell})
    events = load(table, fields={"at": "datetime"}, fields_kept=(f"at={header}",))[1]
    assert values(events, "at") == [f"{AT[:-1]}{fraction}Z"]


def test_a_header_names_a_zone_only_if_it_plainly_does():
    for header in ("Created (UTC)", "created_utc", "createdUtc", "TimeGenerated [UTC]", "GMT time"):
        assert zone_in(header) == "UTC"
    assert zone_in("Time (GMT \u22125)") == "UTC-5"
    assert zone_in("Time (+02:00)") == "UTC+02:00"
    assert zone_in("Time (PST)") == "PST"
    assert zone_in("Time (ET)") == "America/New_York"
    for header in ("outcome", "OUTCOME", "Arrival (est)", "EST ARRIVAL", "LATEST", "run-2026"):
        assert zone_in(header) is None
