"""The slips of a first day, and the way out that each is given."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import COWITNESS

RUN = "run e --as a --policy majority --action x --when 'v == 1' --"
SETUP = (
    "init",
    "enroll a b",
    "enroll person --human --role resolver",
    "open e --witness a --witness b",
    """attest e --as a --claim '{"v": 1}'""",
)


@pytest.mark.parametrize(
    ("line", "code", "way_out"),
    [
        ("audit export", 2, "cowitness verify"),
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
    assert "already-done" in opened(f"{RUN} true", code=125).err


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
    assert "Unpack it" in opened("verify sent.zip", code=2).err
    assert "export's folder" in opened("verify sent/checkpoint", code=2).err
    assert "No fault found in this export" in opened("verify --ledger sent").out


def test_a_proof_overwrites_nothing(opened):
    assert "file-exists" in opened("prove e -o .cowitness/ledger.sqlite", code=2).err
    opened("verify")


def test_a_file_with_a_line_number_is_not_taken_for_a_uri(opened):
    Path("Makefile").write_text("all:\n")
    for cited in "app.log:120", "Makefile:1":
        assert (
            "bad-evidence"
            in opened(f"attest e --as b --evidence {cited} --claim", '{"v": 1}', code=2).err
        )


def test_long_values_are_shown_where_they_differ(opened):
    opened("open f --witness a --witness b")
    for name in "ab":
        image = f"registry.example.com/{'payments/' * 12}api:v4-{name}-{'0' * 99}"
        opened(f"attest f --as {name} --claim", json.dumps({"image": image}))
    shown = opened("status f", code=3).out
    assert all(text in shown for text in ("api:v4-a-", "api:v4-b-", "long values are cut"))


def test_a_usage_error_is_json_when_json_is_asked_for(opened):
    assert json.loads(opened("attest e --json", code=2).err)["error"]["code"] == "bad-usage"


@pytest.mark.parametrize(("wiring", "code"), [("> >(:)", 141), (">&-", 0)])
def test_lost_output_is_not_a_failed_audit(opened, wiring, code):
    script = f'exec {wiring}; wait $! 2> /dev/null; PYTHONUNBUFFERED=1 "$@" verify'
    done = subprocess.run(["bash", "-c", script, "-", *COWITNESS], capture_output=True)
    assert (done.returncode, done.stderr) == (code, b"")


def test_what_reports_or_copies_a_restored_ledger_warns(opened):
    shutil.copytree(".cowitness", "old")
    opened("attest e --as b --claim", '{"v": 1}')
    assert "warning" not in opened("actions").err
    reports = ("actions", "status e", "principals", "memory recall x", "checkpoint")
    for line in (*reports, "export exported", "backup saved"):
        printed = opened(f"{line} --ledger old --keys .cowitness-keys", code=None)
        assert "may have run" in printed.err, line
