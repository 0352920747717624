"""The quarter example, audited with nothing but what it hands over."""

import hashlib
import json
import runpy
import shutil
import subprocess
import sys

import pytest

from cowitness.ledger.audit.report import page
from tests.support import ROOT, absent

PLAY = [sys.executable, str(ROOT / "examples/quarter/play.py")]
VERIFY = "verify export --trust ledger.vkey"


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quarter") / "evidence"
    subprocess.run([*PLAY, folder], check=True, timeout=300)
    return folder


@pytest.fixture
def auditor(evidence, cli, tmp_path, monkeypatch):
    assert {each.name for each in evidence.iterdir()} == {
        "export",
        "ledger.vkey",
        "deployments.csv",
    }
    shutil.copytree(evidence, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COWITNESS_TRUST", "ledger.vkey")
    return cli


def tables(auditor, tmp_path, *more):
    auditor(f"{VERIFY} --report r.json --report r.html", *more)
    return json.loads((tmp_path / "r.json").read_text())["tables"]


def test_the_auditor_finds_every_insider(auditor, tmp_path):
    assert "9 exceptions need review" in auditor(VERIFY, "--fail-on-exception", code=1).out
    found = tables(auditor, tmp_path)
    assert {row["event"]: row["code"] for row in found["exceptions"]} == {
        "billing/7": "ruled-own-event",
        "billing/8": "agent-as-person",
        "auth/21": "second-panel",
        "dns/4": "through-halt",
        "cart/32": "superseded-action",
        "payroll/2": "erased-early",
        "search/90": "changed-policy",
        "search/91": "changed-team",
        "billing/9": "replaced-key",
    }
    listed = (tmp_path / "deployments.csv").read_text().splitlines()[1:]
    refs = {row["ref"] for row in found["actions"]}
    assert [row.split(",")[1] for row in listed if row.split(",")[0] not in refs] == ["payroll/3"]
    assert "eli approved deploy" in auditor("explain billing/9 --ledger export").out


def test_without_insiders_there_is_no_exception(cli, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/quarter")
    monkeypatch.setattr(sys, "argv", ["play.py", "evidence", "--honest"])
    runpy.run_path(PLAY[1], run_name="__main__")
    report = cli("verify evidence/export --fail-on-exception --json").json
    assert (report["exception_count"], report["kinds"]["authorisation"]) == (0, 15)


def test_the_report_says_on_whose_word_each_action_ran(auditor, tmp_path):
    found = tables(auditor, tmp_path)
    told = {
        (row["event"], row["action"]): (row["witnesses"], row["ruled_by"], row["approved_by"])
        for row in found["actions"]
    }
    assert told["web/1", "deploy"] == (["ci", "staging"], [], ["eli"])  # though it is erased
    assert told["search/88", "deploy"] == (["ci"], ["eli"], ["dana"])
    assert told["cart/31", "roll-back"] == ([], ["eli"], [])
    refused = [row["event"] for row in found["refusals"] if row["cause"] == "halted"]
    assert refused == ["search/88", "auth/20", "dns/4"]
    changes = [(row["change"], row["principal"]) for row in found["privilege_changes"]]
    assert changes[-1] == ("key-replaced", "eli")


def test_a_period_is_shown_in_full(auditor, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_ROWS", 2)
    whole = tables(auditor, tmp_path)
    assert "These are the first 2 of 24." in (tmp_path / "r.html").read_text()
    year = whole["actions"][0]["time"][:4]
    found = tables(auditor, tmp_path, "--from", f"{year}-02-01", "--until", f"{year}-03-01")
    for key in ("actions", "rulings", "refusals", "exceptions", "privilege_changes"):
        assert found[key] == [row for row in whole[key] if row["time"][5:7] == "02"] != []
    html = (tmp_path / "r.html").read_text()
    assert all(row["ref"] in html for row in found["actions"])
    assert "3 exceptions need review" in html
    assert "Outside the period, 6" in html


def test_anyone_can_draw_the_sample_again(auditor, tmp_path):
    actions = auditor("actions --ledger export --prefix web/ --json").lines
    root = (tmp_path / "export/checkpoint").read_text().splitlines()[2]
    actions.sort(key=lambda a: hashlib.sha256(f"{root}\nplum\n{a['index']}\n".encode()).digest())
    drawn = auditor("sample 5 --seed plum --ledger export --prefix web/ --json").lines
    assert drawn == sorted(actions[:5], key=lambda action: action["index"])
    assert len(auditor("sample 500 --seed plum --ledger export --json").lines) == 24


def test_a_proof_tells_the_story(auditor):
    auditor("prove search/88 --ledger export -o proof")
    story, _, _ = auditor("explain search/88 --ledger export").out.partition("\n\n")
    assert "eli, a person, accepted the claim of ci" in story
    assert story in auditor("verify proof").out


@pytest.mark.slow
def test_the_page_fits_a_phone(auditor, tmp_path):
    if not (program := shutil.which("chromium")):
        absent("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    from tests.console.conftest import QUIET

    tables(auditor, tmp_path)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program, args=QUIET).new_page()
        tab.goto((tmp_path / "r.html").as_uri())
        for width in (320, 1280):
            tab.set_viewport_size({"width": width, "height": 800})
            spill = "all => Math.max(...all.map(each => each.scrollWidth - each.clientWidth))"
            assert tab.locator("html, .wide").evaluate_all(spill) == 0
            assert tab.locator("thead").first.is_visible() == (width > 320)
