"""`cowitness witness NAME --try`."""

import sqlite3
from contextlib import closing

import pytest

FILE = """
[witnesses.orders]
database = "sqlite:///shop.db"
sql = "SELECT owed, paid, typeof(:order) AS kind FROM orders WHERE id = :order"

[witnesses.elsewhere]

[witnesses.shy]
command = ["echo", '{"claim": null, "reason": "not mine"}']

[witnesses.locked]
database = { env = "NOT_SET" }
sql = "SELECT 1"

[oracles.books]
database = "sqlite:///shop.db"
sql = "SELECT typeof(:order) AS kind, :event AS event"

[policies.refunds]
panel = ["orders", "elsewhere"]
fields.owed = { type = "number" }

[policies.payouts]
panel = ["orders", "elsewhere"]
require_evidence = true
fields.paid = { type = "boolean" }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.execute("CREATE TABLE orders AS SELECT 17 AS id, 40.50 AS owed, 1 AS paid")
    (tmp_path / "cowitness.toml").write_text(FILE)


def test_it_answers_in_each_policys_form_and_writes_nothing(cli, tmp_path):
    refunds, payouts = cli("witness orders --try order=17 --json").lines
    assert (refunds["policy"], refunds["claim"], refunds["evidence"]) == (
        "refunds",
        {"owed": 40.5},
        [],
    )
    assert payouts["claim"]["paid"] is True
    assert payouts["evidence"][0]["step"].endswith('{"order": 17}')
    assert (
        'Under refunds, orders would claim {"owed": 40.5}'
        in cli("witness orders --try order=17").out
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cowitness.toml", "shop.db"]


@pytest.mark.parametrize(
    ("value", "kind"),
    [("17", "integer"), ("0.5", "real"), ('"17"', "text"), ("017", "text"), ("9" * 19, "text")],
)
def test_an_oracle_in_another_folders_file(cli, tmp_path, monkeypatch, value, kind):
    monkeypatch.chdir(tmp_path.parent)
    line = f"witness --try event=e books --file {tmp_path}/cowitness.toml --json --try"
    assert cli(line, f"order={value}").json["claim"] == {"kind": kind, "event": "e"}


def test_a_failure_exits_with_2_and_an_abstention_does_not(cli):
    assert (
        "would fail.\n  The query gave no row." in cli("witness orders --try order=1", code=2).out
    )
    assert cli("witness shy --try --json").json["result"] == "abstained"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("elsewhere --try", "It has: orders, shy, locked, books."),
        ("orders --try 17", "NAME=VALUE"),
        ("orders --try --follow", "--try takes"),
        ("locked --try", "witnesses.locked: "),
        ("orders --try --file none.toml", "Cannot read"),
        ("e --as a --file cowitness.toml -- true", "--file goes with --try"),
        ("e -- true", "--as"),
    ],
)
def test_a_mistake_is_named(cli, line, cause):
    assert cause in cli(f"witness {line}", code=2).err
