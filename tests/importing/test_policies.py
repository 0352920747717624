"""Imports under policies with panels, teams and versions, and of events that were reopened."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger.importing import import_files
from tests.support import raises

AGREED = "event,agent,n\ne,a,1\ne,b,1\n"


@pytest.fixture
def load(ledger, tmp_path):
    def run(table, by=None, **settings):
        if settings:
            ledger.add_policy(ConsensusPolicy(name="p", **settings), replace=True)
        (tmp_path / "table.csv").write_text(table)
        return import_files(ledger, tmp_path / "table.csv", policy="p", by=by)

    yield run
    ledger.verify()


def test_a_panels_oracles_are_named_and_waited_for(ledger, load):
    report = load(AGREED, panel=["a", "b"], oracles=["oracle"])
    assert (report.verdicts, "oracles" in report.notes[0]) == ({"CONSENSUS_REACHED": 1}, True)
    with raises("pending"):
        ledger.authorise("e", action="go", policy="p", expect={"n": "1"}, by="actor")
    ledger.attest("e", {"n": "2"}, by="oracle")
    assert (ledger.status("e").claim, load(AGREED).new_events) == ({"n": "2"}, 0)


def test_an_opener_may_be_listed_by_its_team(ledger, load):
    ledger.enroll("loader", roles=["opener"], teams=["data"])
    assert load(AGREED, by="loader", openers=[{"team": "data"}]).new_events == 1
    with raises("not-permitted"):
        load(AGREED)


def test_a_witness_fills_in_only_the_fields_that_are_left_to_it(ledger, load):
    fields = {"n": {"type": "number"}, "release": {"type": "text", "from": ["a"]}}
    table = "event,agent,n,release\ne,a,1,v1\ne,b,1,\n"
    with raises("unknown-field") as caught:
        load(f"{table}f,a,1,v1\nf,b,1,v2\n", panel=["a", "b"], fields=fields)
    assert ("row 5" in caught.value.message, list(ledger.events())) == (True, [])
    load(table)
    assert ledger.status("e").claim == {"n": 1, "release": "v1"}


def test_importing_again_leaves_a_reopened_event_as_it_is(ledger, load):
    load(AGREED, panel=["a", "b"])
    ledger.add_policy(ConsensusPolicy(name="p", panel=["b", "c"]), replace=True)
    ledger.reopen("e", reason="A new panel.")
    ledger.attest("e", {"n": "2"}, by="b")
    report = load(f"{AGREED}f,b,3\nf,c,3\n")
    assert (report.new_events, report.verdicts) == (1, {"CONSENSUS_REACHED": 1, "PENDING": 1})
    assert (ledger.status("e").silent, ledger.status("f").policy_version) == (["c"], 2)
    with raises("import-conflict"):
        load("event,agent,n\ne,a,1\ne,b,2\n")


def test_a_conflict_names_the_version_that_read_the_cells_otherwise(load):
    load(AGREED, fields={"n": "text"})
    with raises("import-conflict") as caught:
        load(AGREED, fields={"n": "number"})
    assert "version 1 of the policy" in caught.value.message


def test_an_import_does_not_answer_for_a_witness_that_failed(ledger, load):
    ledger.add_policy(ConsensusPolicy(name="p"))
    ledger.open("e", ["a", "b"], policy="p")
    ledger.attest("e", {"n": "1"}, by="a")
    ledger.witness("e", lambda question: 1 / 0, by="b")
    with raises("import-conflict"):
        load(AGREED)


def test_a_name_that_looks_like_another_stops_it_before_anything_is_written(ledger, load):
    ledger.add_policy(ConsensusPolicy(name="p"))
    before = ledger.checkpoint()
    with raises("lookalike-name"):
        load("event,agent,n\ne,new,1\ne,\u0430,1\n")
    assert ledger.checkpoint() == before
