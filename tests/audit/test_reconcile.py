"""Another system's list of what ran, held against the authorisations."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from cowitness.ledger import InvalidInput, Refused
from cowitness.ledger.importing import reconcile

START = datetime(2099, 3, 4, 9, tzinfo=UTC)
HEADER = "ref,event,action,time"


class Office:
    """Gates actions at chosen minutes after `START`, and writes the other system's table."""

    def __init__(self, ledger, folder):
        self.ledger, self.file, self.minute, self.events = ledger, folder / "runs.csv", 0, set()

    def act(self, minute, event, ref=None, *, action="deploy", fails=False, **how):
        self.minute = minute
        if event not in self.events:
            self.events.add(event)
            self.ledger.open(event, witnesses=["a", "b"])
            for witness in "ab":
                self.ledger.attest(event, {"tests": "pass"}, by=witness)
        how |= {"when": "tests == 'pass'"}
        gate = self.ledger.gate(event, action=action, policy="majority", by="a", ref=ref, **how)
        with suppress(ZeroDivisionError), gate:
            if fails:
                raise ZeroDivisionError

    def write(self, *rows, header=HEADER):
        lines = [f"{cells},{START + timedelta(minutes=minute)}" for cells, minute in rows]
        self.file.write_text("\n".join([header, *lines]))
        return self.file

    def found(self, *rows, header=HEADER, **how):
        result = reconcile(self.ledger, self.write(*rows, header=header), **how)
        return [(each.code, each.row, each.event) for each in result.discrepancies]


@pytest.fixture
def office(ledger, tmp_path, monkeypatch):
    made = Office(ledger, tmp_path)
    monkeypatch.setattr(time, "time_ns", lambda: int(START.timestamp() + 60 * made.minute) * 10**9)
    return made


def test_each_kind_is_found_in_a_redacted_export_after_erasure(office, cli, tmp_path, monkeypatch):
    for number, event in enumerate(["fine", "again", "early", "absent", "late"], 1):
        office.act(10 * number, event, f"job-{number}")
    office.ledger.erase("again", reason="Asked for.")
    office.ledger.export(tmp_path / "export", redact=True)
    office.write(
        ("JOB-1,,", 10),
        ("job-2,again,deploy", 20),
        ("job-9,again,deploy", 20),
        ("job-3,early,deploy", 25),
        ("job-5,late,deploy", 500),
        (",,deploy", 60),
        ("job-1,other,deploy", 10),
    )
    monkeypatch.setenv("COWITNESS_TRUST", office.ledger.key())
    result = cli("reconcile runs.csv --ledger export --json", code=1).json
    assert [(each["code"], each["row"], each["event"]) for each in result["discrepancies"]] == [
        ("twice", 4, "again"),
        ("too-early", 5, "early"),
        ("too-late", 6, "late"),
        ("unauthorised", 7, None),
        ("unauthorised", 8, "other"),
        ("missing", None, "absent"),
    ]
    assert (result["rows"], result["matched"]) == (7, 2)


def test_an_idempotent_retry_may_run_once_for_each_authorisation(office):
    office.act(0, "e", "j", idempotent=True, fails=True)
    office.act(10, "e", "j", idempotent=True)
    first, second, period = ("j,e,deploy", 0), ("j,e,deploy", 10), {"since": START}
    assert office.found(first, second) == office.found(second, **period) == []
    assert office.found(first, until=START + timedelta(days=1)) == []
    assert office.found(first, second, second) == [("twice", 4, "e")]
    assert office.found() == [("missing", None, "e")]


def test_a_failed_or_released_attempt_needs_no_run_and_covers_no_later_one(office):
    office.act(0, "e", fails=True)
    assert office.found() == office.found((",e,deploy", 0)) == []
    assert office.found((",e,deploy", 5)) == [("too-late", 2, "e")]
    office.ledger.release("e", "deploy", reason="It never started.", by="resolver")
    office.act(0, "e")
    assert office.found((",e,deploy", 0)) == office.found((",e,deploy", 0), (",e,deploy", 0)) == []
    assert office.found() == [("missing", None, "e")]


def test_the_period_decides_what_is_missing(office, cli):
    for minute, event in [(0, "before"), (2000, "within"), (4000, "after")]:
        office.act(minute, event, event)
    office.write(("within,,", 2000))
    assert "have no row: 2" in cli("reconcile runs.csv --ledger ledger").out
    wider = cli("reconcile runs.csv --ledger ledger --since 2099-03-04 --json", code=1).json
    assert [each["event"] for each in wider["discrepancies"]] == ["before"]
    assert office.found(("before,,", 2000), ("within,,", 2000)) == [("too-late", 2, "before")]


def test_a_shared_ref_needs_a_row_for_each_authorisation(office):
    office.act(0, "e", "j")
    office.act(0, "f", "j", action="migrate")
    row = ("j", 0)
    assert office.found(row, row, header="ref,time") == []
    assert office.found(row, header="ref,time") == [("missing", None, "f")]
    assert office.found(row, header="ref,time", actions=["Deploy"]) == []
    assert office.found(("j,f,migrate", 0), ("j,f,migrate", 0)) == [
        ("twice", 3, "f"),
        ("missing", None, "e"),
    ]


def test_a_spreadsheets_own_names_and_local_times(office, cli):
    office.act(0, "e")
    office.file.write_text("Deployments;Q1\n\nChange;Started\ne;04/03/2099 10:00\n")
    line = "reconcile runs.csv --ledger ledger --event-column change --time-column Started"
    assert "--date-order" in cli(line, code=2).err
    assert "--zone" in cli(f"{line} --date-order dmy", code=2).err
    assert "Matched: 1" in cli(f"{line} --date-order dmy --zone Europe/Paris").out
    assert "no column 'time'" in cli("reconcile runs.csv --ledger ledger --event-column change").out


@pytest.mark.parametrize(
    ("text", "how", "code"),
    [
        ("job,when\n1,2\n", {}, "missing-column"),
        ('{"job": 1}\n', {}, "missing-column"),
        ("ref,when\n1,2\n", {"columns": {"time": "started"}}, "missing-column"),
        ("ref,time\n1,\n", {}, "unreadable-value"),
        ("ref,event\n#REF!,e\n", {}, "unreadable-value"),
        ('{"ref": 1, "time": "2026-01-01T00:00Z"}\n{"ref": 2}\n', {}, "unreadable-value"),
        ("ref,event\n1,e\n", {"zone": "Paris"}, "unknown-zone"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(office, text, how, code):
    office.file.write_text(text)
    with pytest.raises(InvalidInput) as refused:
        reconcile(office.ledger, office.file, **how)
    assert refused.value.code == code


def test_a_reader_who_sees_only_a_part_is_refused(office):
    with pytest.raises(Refused, match="auditor"):
        office.found(by="a")
