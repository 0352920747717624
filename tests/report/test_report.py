import csv
import json
import re
import shutil
import stat
from dataclasses import replace
from datetime import datetime
from html import unescape

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger, VerificationFailed, verify_export
from cowitness.ledger.audit.replay import replica
from cowitness.ledger.audit.report import page
from cowitness.ledger.importing import import_files
from cowitness.memory import SharedMemory
from tests import every_record
from tests.harness import backend_of
from tests.permitting.scenes import Team, enroll_people
from tests.support import enroll_cast, raises

FORMATS = ("html", "json", "csv")


def say(ledger, event, policy="majority", **claims):
    ledger.open(event, ["a", "b", "c"], policy=policy)
    for name, value in claims.items():
        ledger.attest(event, {"secret": f"hush-{value}"}, by=name)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """One of everything that a report tells."""
    folder = tmp_path_factory.mktemp("story")
    with enroll_cast(Ledger.init(folder / "ledger")) as ledger:
        ledger.first_key = ledger.key()
        say(ledger, "agreed", a=1, b=1, c=2)
        ledger.authorise("agreed", action="hangs", policy="majority", any_claim=True, by="actor")
        say(ledger, "open", a=1, b=2, c=3)
        say(ledger, "pending", a=1)
        ledger.abstain("pending", by="b")
        say(ledger, "ruled", a=1, b=1, c=2)
        with ledger.gate("ruled", action="ran", policy="majority", any_claim=True, by="actor"):
            pass
        ledger.resolve("ruled", accept="c", reason="hush", by="resolver")
        say(ledger, "void", "human", a=1, b=2)
        ledger.resolve("void", void=True, reason="hush", by="resolver")
        say(ledger, "erased", "human", a=1, b=2)
        ledger.erase("erased", reason="hush")
        (folder / "old.csv").write_text("event,agent,secret\nimported,d,hush\n")
        import_files(ledger, folder / "old.csv")
        memory = SharedMemory(ledger)
        for day in (12, 19):
            memory.add(f"The pilot launches on {day} March.", room="pilot", by="a")
        memory.erase(memory.add("hush", room="pilot", by="a").id, reason="hush")
        ledger.revoke("e", reason="hush")
        ledger.rotate("ledger")
        yield ledger


def read(path):
    return json.loads(path.read_text())


def columns(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_tables_tell_what_happened(story, tmp_path, monkeypatch):
    monkeypatch.setattr(replica, "_SUBJECTS_PER_PAGE", 2)
    story.verify(trust=story.first_key, report=tmp_path / "r.json")
    report = read(tmp_path / "r.json")
    tables = report["tables"]
    assert (report["result"], report["headline"]) == (
        "passed",
        "No fault found, but 1 exception needs review.",
    )
    assert columns(tables["ledger_keys"], "key", "trusted") == [
        (story.first_key, True),
        (story.key(), False),
    ]
    days = tables["verdicts_over_time"]
    assert {key: sum(day[key] for day in days) for key in days[0] if key != "day"} == {
        "events": 7,
        "agreed": 1,
        "ruled": 1,
        "single": 1,
        "pending": 1,
        "halted": 2,
        "void": 1,
        "ever_halted": 3,
    }
    counted = ("witness", "events", "compared", "dissented", "silent", "abstained")
    assert columns(tables["witnesses"], *counted) == [
        ("a", 6, 2, 1, 0, 0),
        ("b", 6, 2, 1, 0, 1),
        ("c", 6, 2, 1, 3, 0),
        ("d", 1, 1, 0, 0, 0),
    ]
    assert columns(tables["open_escalations"], "event", "entry") == [
        ("open", story.status("open").receipt.index)
    ]
    assert columns(tables["actions_in_doubt"], "event", "action") == [("agreed", "hangs")]
    assert columns(tables["actions_superseded"], "action", "state") == [("ran", "done")]
    assert [row["subject"].partition(":")[0] for row in tables["erasures"]] == ["event", "memory"]
    assert columns(tables["imports"], "events", "records") == [(1, report["imported"])]
    assert columns(tables["open_conflicts"], "room") == [("pilot",)]
    assert columns(tables["exceptions"], "code", "event") == [("superseded-action", "ruled")]
    assert columns(tables["actions"], "action", "outcome", "witnesses", "superseded") == [
        ("hangs", "in-doubt", ["a", "b"], False),
        ("ran", "done", ["a", "b"], True),
    ]
    assert columns(tables["rulings"], "event", "accepted", "overruled", "against") == [
        ("ruled", "c", "CONSENSUS_REACHED", ["a", "b"]),
        ("void", None, "DIVERGENCE_ESCALATED", ["a", "b"]),
    ]
    assert columns(tables["pending_events"], "event", "awaits") == [("pending", ["c"])]
    assert columns(tables["privilege_changes"][-2:], "change", "principal") == [
        ("revoked", "e"),
        ("key-rotated", "ledger"),
    ]
    assert columns(tables["revocations"], "principal", "since") == [("e", None)]


def test_the_tables_tell_of_rounds_versions_and_people(tmp_path):
    with every_record.build(tmp_path / "ledger") as ledger:
        ledger.enroll("bot", owner="ann", update=True)
        ledger.enroll("bob", teams=["sales"], update=True)
        ledger.verify(report=[tmp_path / f"r.{suffix}" for suffix in FORMATS])
    tables = read(tmp_path / "r.json")["tables"]
    told = ("action", "outcome", "round", "policy_version", "grant", "owners", "closed_by")
    reopened = [row for row in tables["actions"] if row["event"] == "reopened"]
    assert columns(reopened, *told) == [
        ("refund", "unknown", 2, 2, 2, [], None),
        ("note", "in-doubt", 2, 2, None, ["bob"], "ann"),
    ]
    assert tables["actions_in_doubt"] == []
    told = ("event", "by", "round", "as_resolver", "new_question", "policy_version", "overruled")
    assert columns(tables["reopenings"], *told) == [
        ("reopened", "cy", 2, True, True, 2, "CONSENSUS_REACHED"),
        ("briefed", "admin", 2, False, False, 2, "PENDING"),
    ]
    assert columns(tables["failures"], "event", "by", "role", "round", "answered") == [
        ("reopened", "b", "witness", 1, False)
    ]
    assert {
        ("enrolled", "bot", "owner bob"),
        ("changed", "bot", "owner ann"),
        ("changed", "bob", "joined team sales, left team finance"),
        ("policy-replaced", None, "refunds, version 2"),
    } < set(columns(tables["privilege_changes"], "change", "principal", "detail"))
    html = (tmp_path / "r.html").read_text()
    for words in ("policy refunds, version 2, grant 2, round 2", "closed by ann", "owner bob"):
        assert words in html
    assert "The database is down" not in html


def test_an_earlier_rounds_ruling_and_an_event_that_is_held_up_are_listed(ledger, tmp_path):
    team = Team(enroll_people(ledger)).open(1, 2, 3)
    ledger.resolve(team.event, accept="a", reason="hush", by="ann")
    team.run()
    team.reopen(1, by="bob")
    every_record.fail(ledger, team.event, "b")
    ledger.open("held", ["a", "b"], oracles=["oracle"])
    for name in "ab":
        ledger.attest("held", {"x": 1}, by=name)
    ledger.consult("held", lambda terms: 1 / 0, by="oracle")
    ledger.verify(report=tmp_path / "r.json")
    tables = read(tmp_path / "r.json")["tables"]
    assert columns(tables["rulings"], "round", "accepted", "against", "stands") == [
        (1, "a", ["b", "c"], False)
    ]
    assert columns(tables["actions"], "round", "ruled_by") == [(1, ["ann"])]
    assert columns(tables["pending_events"], "awaits") == [(["c"],)]
    assert columns(tables["witnesses"], "witness", "silent", "failed")[1] == ("b", 0, 1)
    assert columns(tables["open_escalations"], "event", "reason") == [
        ("held", "the oracle oracle failed")
    ]


def test_the_headline_owns_up_to_lost_entries(story):
    audit = replace(story.verify(trust=story.key()), successors=1, exception_count=0)
    assert audit.headline == "No fault found, but the ledger admits that it lost entries."


def test_every_source_gives_the_same_tables_and_none_any_content(story, tmp_path):
    story.export(tmp_path / "whole")
    story.export(tmp_path / "redacted", redact=True)
    story.verify(state=tmp_path / "state")

    def files(name):
        return [tmp_path / f"{name}.{suffix}" for suffix in FORMATS]

    story.verify(report=files("live"))
    story.verify(state=tmp_path / "state", report=files("resumed"))
    for name in ("whole", "redacted"):
        verify_export(tmp_path / name, report=files(name))
    live = read(tmp_path / "live.json")
    assert "whose ledger this is was not checked" in live["headline"]
    for name in ("live", "resumed", "whole", "redacted"):
        html, data, table = files(name)
        assert read(data)["tables"] == live["tables"]
        assert not any("hush" in file.read_text() for file in files(name))
        assert ("content is withheld for" in html.read_text()) == (name == "redacted")
        sections = [row["section"] for row in sheet(table)]
        assert all(sections.count(key) == len(rows) for key, rows in live["tables"].items())


def test_a_failure_comes_first_and_replaces_the_last_report(story, tmp_path, cli):
    story.export(tmp_path / "export")
    options = " ".join(f"--report r.{suffix}" for suffix in FORMATS)
    cli(f"verify export {options}")
    (tmp_path / "r.html").chmod(0o640)
    shutil.rmtree(tmp_path / "export/content")
    cli(f"verify export {options}", code=1)
    report, html = read(tmp_path / "r.json"), (tmp_path / "r.html").read_text()
    assert (next(iter(report.items())), report["tables"]) == (("result", "failed"), {})
    assert report["error"]["code"] == "missing-content"
    assert sheet(tmp_path / "r.csv")[0] == {"section": "audit", "name": "result", "value": "failed"}
    assert '<main>\n<header class="failed"><h1>The audit FAILED.' in html
    assert "No fault" not in html
    assert stat.S_IMODE((tmp_path / "r.html").stat().st_mode) == 0o640


def test_an_audit_that_cannot_be_made_leaves_no_passing_report(ledger, cli, tmp_path):
    say(ledger, "e")
    (tmp_path / "proof").write_bytes(ledger.prove("e"))
    ledger.verify(report=tmp_path / "passed.json")
    absent = [f"{option} absent" for option in ("--ledger", "", "--trust", "--since")]
    for line in (*absent, "--as a", "proof"):
        shutil.copy(tmp_path / "passed.json", tmp_path / "r.json")
        cli(f"verify --ledger ledger --report r.json {line}", code=2)
        report = read(tmp_path / "r.json")
        assert report["result"] == "unfinished" and report["error"]["message"], line


def test_the_last_report_is_gone_before_the_audit_starts(ledger, tmp_path):
    path, seen = tmp_path / "r.json", []
    ledger.verify(report=path)
    ledger.verify(report=path, progress=lambda *_: seen.append(read(path)["result"]))
    assert (set(seen), read(path)["result"]) == ({"unfinished"}, "passed")
    with raises("unknown-key", VerificationFailed), Ledger.init(tmp_path / "other") as other:
        ledger.verify(trust=other.key(), report=path)
    assert read(path)["result"] == "failed"


def test_a_report_serves_as_the_next_checkpoint_and_is_not_lost_as_one(ledger, cli, tmp_path):
    cli("verify --ledger ledger --report first.json")
    assert "extends your checkpoint" in cli("verify --ledger ledger --since first.json").out
    for line, code in [
        ("--since first.json --report ./first.json", "bad-report"),
        ("--report r.pdf", "bad-report"),
        ("--report absent/r.html", "io-error"),
    ]:
        assert code in cli(f"verify --ledger ledger {line}", code=2).err
    assert read(tmp_path / "first.json")["result"] == "passed"


def test_an_event_that_only_a_silent_oracle_holds_up_is_reported(ledger, tmp_path):
    ledger.open("held", ["a", "b"], oracles=["oracle"])
    for name in "ab":
        ledger.attest("held", {"x": 1}, by=name)
    with raises("pending"):
        ledger.authorise("held", action="go", policy="majority", when="x == 1", by="actor")
    refusal = ledger.history("held")[-1]
    ledger.revoke("oracle", reason="It is retired.")
    ledger.verify(report=tmp_path / "r.json")
    assert columns(read(tmp_path / "r.json")["tables"]["open_escalations"], "reason", "entry") == [
        ("an action waits for the oracle oracle, which has not answered", refusal.index)
    ]


def test_names_stay_text_in_a_spreadsheet_and_a_long_list_is_whole(ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_ROWS", 2)
    guarded = ["<b>&", "=1+1", "+1", "-1", "@SUM(A1)", "＝1", "007", "TRUE", "MAR1", "'x"]
    cells = {name: f"'{name}" for name in guarded} | {'é,"q"': 'é,"q"', "a;=1": "a;'=1"}
    for event in cells:
        say(ledger, event, "human", a=1, b=2)
    ledger.verify(report=[tmp_path / "r.csv", tmp_path / "r.html"])
    listed = [row for row in sheet(tmp_path / "r.csv") if row["section"] == "open_escalations"]
    assert [row["event"] for row in listed] == list(cells.values())
    html = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;&amp;" in html
    assert "These are the first 2 of 12." in html
    assert "@SUM" not in html


def test_many_days_are_shown_by_month(ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_DAYS", 2)
    for day in ("2090-01-30", "2090-01-31", "2090-02-01"):
        time = int(datetime.fromisoformat(f"{day}T23:59:59Z").timestamp()) * 10**6
        monkeypatch.setattr(backend_of(ledger).writer, "_clock", lambda time=time: time)
        say(ledger, day)
    ledger.verify(report=tmp_path / "r.html")
    rows = re.findall(r'"day">([-\d]+)</td><td[^>]*>(\d+)', (tmp_path / "r.html").read_text())
    assert rows == [("2090-01", "2"), ("2090-02", "1")]


@pytest.mark.parametrize("suffix", FORMATS)
def test_only_an_earlier_report_is_replaced(ledger, tmp_path, suffix):
    path = tmp_path / f"file.{suffix}"
    with raises("bad-trust"):  # this leaves an unfinished report
        ledger.verify(report=path, trust="no-such-file")
    for _ in range(2):
        ledger.verify(report=path)
    path.write_text("event,agent\n")
    with raises("file-exists"):
        ledger.verify(report=path)
    assert path.read_text() == "event,agent\n"


def test_imports_are_listed_in_the_order_of_the_log(tmp_path):
    with Ledger.init(tmp_path / "ledger") as ledger:
        for policy in ("unanimous", "majority"):
            rows = "".join(f"{policy},{agent},1\n" for agent in "abc")
            (tmp_path / "old.csv").write_text(f"event,agent,n\n{rows}")
            import_files(ledger, tmp_path / "old.csv", policy=policy)
        ledger.verify(report=tmp_path / "r.json")
    imports = read(tmp_path / "r.json")["tables"]["imports"]
    assert columns(imports, "policy") == [("unanimous",), ("majority",)]


def test_a_ruling_that_was_overruled_or_set_aside_is_not_called_agreed(ledger, tmp_path):
    say(ledger, "e", a=1, b=1, c=2)
    for name in "ca":
        ledger.resolve("e", accept=name, reason="hush", replace=True, by="resolver")
    ledger.reopen("e", reason="hush", by="resolver")
    ledger.verify(report=[tmp_path / "r.html", tmp_path / "r.json"])
    shown = re.findall(r'class="overruled">([^<]*)</td>', (tmp_path / "r.html").read_text())
    assert list(map(unescape, shown)) == ["agreed", "a person's ruling", "a person's ruling"]
    rulings = read(tmp_path / "r.json")["tables"]["rulings"]
    assert columns(rulings, "overruled_method") == [("majority",), ("human",)]


def test_open_requests_denials_and_what_the_log_cannot_show_are_told(ledger, tmp_path):
    ledger.enroll("ann", roles=["resolver"], human=True)
    ledger.add_policy(ConsensusPolicy(name="p", actions={"pay": {"approvals": 1}}))
    for event in ("waits", "approved", "denied", "forgiven", "void", "ran"):
        say(ledger, event, "p", a=1, b=1)
        with raises("needs-approval"):
            ledger.authorise(event, action="pay", policy="p", by="actor")
    for event in ("approved", "ran"):
        ledger.approve(event, "pay", reason="hush", by="ann")
    for event in ("denied", "forgiven"):
        ledger.deny(event, "pay", reason="hush", by="ann")
    ledger.deny("forgiven", "pay", reason="hush", withdraw=True, by="ann")
    ledger.resolve("void", void=True, reason="hush", by="ann")
    ledger.authorise("ran", action="pay", policy="p", by="actor")
    ledger.export(tmp_path / "export", redact=True)
    verify_export(tmp_path / "export", report=[tmp_path / "r.html", tmp_path / "r.json"])
    tables = read(tmp_path / "r.json")["tables"]
    assert columns(tables["open_requests"], "event", "needed", "approved_by", "denied_by") == [
        ("waits", 1, [], []),
        ("approved", 1, ["ann"], []),
        ("denied", 1, [], ["ann"]),
        ("forgiven", 1, [], []),
    ]
    assert columns(tables["denials"], "event", "stands") == [("denied", True), ("forgiven", False)]
    assert "cowitness reconcile" in (tmp_path / "r.html").read_text()
