"""The slips of a first day, and the way out that each is given."""

import json
import shutil
from pathlib import Path

import pytest

RUN = "run e --as a --policy majority --action x --"


@pytest.fixture
def opened(cli):
    cli("init")
    cli("enroll a b")
    cli("enroll person --human --role resolver")
    cli("open e --witness a --witness b")
    cli("attest e --as a --claim", '{"v": 1}')
    return cli


@pytest.mark.parametrize(
    ("line", "code", "way_out"),
    [
        ("open f", 2, "--witness NAME"),
        ("open f --witness a,b", 2, "Repeat the flag"),
        ("open f --witness aa", 2, "cowitness principals"),
        ("open f --witness a --policy oracle", 2, "--oracle NAME"),
        ("attest e --as b --claim claim.json", 2, "@FILE"),
        ("resolve e --as person --reason r", 2, "--accept WITNESS"),
        ("resolve e --as person --reason r --accept aa", 2, "cowitness status"),
        ("resolve f --as person --reason r --accept a", 2, "cowitness disputes"),
        (f"{RUN} true", 125, "--wait"),
    ],
)
def test_a_slip_is_told_the_way_out(opened, line, code, way_out):
    assert way_out in opened(line, code=code).err


def test_the_way_out_is_in_the_json_too(opened):
    error = json.loads(opened("open f --json", code=2).err)["error"]
    assert (error["code"], error["hint"]) == ("no-witnesses", "Name each with --witness NAME.")


def test_other_errors_keep_their_own_hint(opened):
    assert "policy list" in opened("open f --witness a --policy majorty", code=2).err


def test_a_script_that_cannot_start_costs_no_authorisation(opened):
    opened("attest e --as b --claim", '{"v": 1}')
    Path("rollback.sh").write_text("#!/bin/sh\n")
    assert "chmod +x" in opened(f"{RUN} rollback.sh", code=125).err
    opened(f"{RUN} true")
    assert "cowitness release" in opened(f"{RUN} true", code=125).err


def test_a_resolver_that_is_no_person_is_warned_and_can_be_mended(opened):
    mend = opened("enroll on-call --role resolver").err.partition(": cowitness ")[2]
    ruling = "resolve e --as on-call --accept a --reason r"
    assert "--human" in opened(ruling, code=2).err
    assert opened(mend).err == ""
    assert "PROCEED" in opened(ruling).out


def test_names_joined_by_a_comma_are_warned_of(opened):
    assert "'c,d' is one name" in opened("enroll c,d").err


def test_an_agent_that_settles_memories_learns_how_to_enrol_a_person(opened, monkeypatch):
    monkeypatch.setenv("COWITNESS_DETECTOR", "rules")
    opened("memory add --as a --room r 'The pilot launches on 12 March.'")
    opened("memory add --as b --room r 'The pilot launches on 19 March.'")
    conflict = opened("memory conflicts --json").json["id"]
    assert "--human" in opened("memory dismiss --as a", conflict, code=2).err


def test_an_auditor_is_told_what_to_name(opened):
    opened("export sent")
    shutil.make_archive("sent", "zip", "sent")
    assert "unpack it" in opened("verify sent.zip", code=1).err
    assert "name its folder" in opened("verify sent/checkpoint", code=1).err
    assert "export's folder" in opened("verify --ledger sent", code=2).err
