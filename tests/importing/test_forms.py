"""Import under a policy with a form."""

import json

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import verify_export
from cowitness.ledger.importing import ImportOptions, import_files
from tests.importing import test_testimony
from tests.importing.test_tables import refusal
from tests.importing.test_testimony import values

load = test_testimony.load

FORM = {
    "primary": {"type": "choice", "of": ["db-1", "db-2"]},
    "region": {"type": "text", "ignore_case": True},
    "error_rate": {"type": "number", "within": 0.005},
    "replica.lag": "number",
    "hosts": {"type": "set", "optional": True},
    "summary": "note",
}
TABLE = """Event;Agent;Primary;Region;Error_Rate;Replica.Lag;Hosts;Summary
e;a;DB-2;EU-West;0,071;4;web#db;looks bad
e;b;db-2;eu-west;7,2 %;4;db, web;
e;c;db-2;;0,07;;;the disk
e;d;;;;;;no idea
"""
CLAIM = {
    "primary": "db-2",
    "region": "eu-west",
    "error_rate": 0.071,
    "replica": {"lag": 4},
    "hosts": ["db", "web"],
}


@pytest.fixture
def run(ledger, tmp_path):
    ledger.add_policy(ConsensusPolicy(name="form", fields=FORM))

    def import_table(content, policy="form", **options):
        (tmp_path / "table").write_text(content, encoding="utf-8")
        how = ImportOptions(**options)
        return import_files(ledger, tmp_path / "table", policy=policy, options=how)

    return import_table


def test_a_form_is_imported_and_verifies(ledger, run, tmp_path):
    report = run(TABLE)
    status = ledger.status("e")
    assert (status.claim, status.dissenters) == (CLAIM, [])
    first, second = (each.statements[0] for each in status.witnesses[:2])
    assert (first.claim["summary"], second.spelled["error_rate"]) == ("looks bad", "7,2 %")
    assert status.witnesses[3].state == "abstained"
    assert report.notes == [
        "The labels of 'hosts' were split at '#' and ','. --separator names another.",
        "Rows with nothing but notes, which abstain without them: 1.",
    ]
    assert run(TABLE).new_events == 0
    ledger.export(tmp_path / "export")
    assert verify_export(tmp_path / "export", trust=ledger.key()).imported


def test_json_may_nest_a_dotted_field_or_not(ledger, run):
    flat = {name: value for name, value in CLAIM.items() if name != "replica"}
    rows = [CLAIM, flat | {"replica.lag": "4.0"}, flat | {"replica": None}]
    run("\n".join(json.dumps({"event": "e", "agent": f"w{n}"} | r) for n, r in enumerate(rows)))
    assert ledger.status("e").claim == CLAIM
    for more, says in (
        ({"replica": {"lag": 4, "host": "x"}}, "no field for: replica.host"),
        ({"replica": 4}, "no field for: replica"),
        ({"replica.lag": 5}, "two columns named 'replica.lag'"),
    ):
        assert says in refusal(run, json.dumps({"event": "f", "agent": "a"} | CLAIM | more)).message


@pytest.mark.parametrize(
    ("table", "code", "says"),
    [
        (TABLE.replace("Hosts;Summary", "HITId;Cost"), "unknown-field", "for: HITId, Cost."),
        (TABLE.replace("c;db-2", "c;db-3"), "unreadable-value", "row 4, column primary"),
        ("event,agent,primary,region\ne,a,db-1,eu\n", "missing-column", "error_rate, replica.lag"),
    ],
)
def test_a_table_that_does_not_fit_the_form_writes_nothing(ledger, run, table, code, says):
    before = ledger.checkpoint()
    error = refusal(run, table)
    assert (error.code, says in error.message, ledger.checkpoint()) == (code, True, before)


def test_a_percentage_follows_its_columns_decimal_mark(load):
    table = "event;agent;n\ne;a;1,250%\ne;b;2,5%\n"
    assert values(load(table, fields={"n": {"type": "number"}})[1], "n") == [0.0125, 0.025]
    assert values(load(table, fields={"n": "number"})[1], "n") == [0.0125, 0.025]
    assert (
        refusal(load, "event;agent;n\ne;a;1,250%\n", fields={"n": "number"}).code
        == "ambiguous-value"
    )


def labels(load, cell, of=None, **options):
    table = json.dumps({"event": "e", "agent": "a", "s": cell})
    return values(load(table, fields={"s": {"type": "set", "of": of}}, **options)[1], "s")[0]


@pytest.mark.parametrize(
    "cell",
    [
        *(f"refund{gap}billing" for gap in ("#", ";", "; ", ", ", " | ", "\n", " # ", "\uff0c")),
        "#billing #refund",
        "billing;refund;billing;",
        '["refund", "billing"]',
        "['refund', 'billing']",
        "{billing,refund}",
        ["refund", "billing"],
    ],
)
@pytest.mark.parametrize("of", [None, ["billing", "refund", "other"]])
def test_labels_in_one_cell_are_a_set(load, cell, of):
    assert labels(load, cell, of) == ["billing", "refund"]


def test_a_separator_within_a_label_is_not_guessed_at(load):
    assert labels(load, "C#;F#") == ["C#", "F#"]
    assert labels(load, "CI/CD") == ["CI/CD"]
    assert labels(load, "[]") == []
    cell = "late, lost#refund"
    assert "--separator" in refusal(labels, load, cell).hint
    both = ["late, lost", "refund"]
    assert labels(load, cell, separator="#") == labels(load, cell, both) == both
    assert "'gone' is not an option" in refusal(labels, load, "refund#gone", both).message
