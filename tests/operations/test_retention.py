"""Minimum ages, legal holds, erasing in bulk, finding mentions, and following the log."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from cowitness.consensus.events.retention import RetentionState
from cowitness.ledger import EventFilter, Evidence, Ledger, VerificationFailed, verify_export
from cowitness.memory import SharedMemory
from tests.harness import Clock, backend_of, session_of
from tests.support import COWITNESS, enroll_cast, raises

DAY = 86_400
WHY = {"reason": "The policy says so."}


def witnessed(ledger, event, claim=None, evidence=(), **labels):
    ledger.open(event, ["a"], labels=labels)
    ledger.attest(event, claim or {"up": True}, by="a", evidence=evidence)


def test_erasure_obeys_a_minimum_age_and_legal_holds(database, tmp_path, monkeypatch):
    clock = Clock(monkeypatch)
    with enroll_cast(Ledger.init(database, keys=tmp_path / "keys")) as ledger:
        for event, customer in ("young", "x"), ("labelled", "ACME"), ("named", "x"):
            witnessed(ledger, event, customer=customer)
        ledger.retain(min_age=30 * DAY, **WHY)
        by_label = ledger.retain(labels={"Customer": "acme"}, reason="Case 7.")
        ledger.retain(event="named", **WHY)
        clock.advance(20 * DAY)
        ledger.authorise(
            "young", action="x", policy="majority", any_claim=True, allow_single=True, by="a"
        )
        clock.advance(20 * DAY)
        for event, code in (
            ("young", "too-young"),
            ("labelled", "legal-hold"),
            ("named", "legal-hold"),
        ):
            with raises(code):
                ledger.erase(event, **WHY)
        assert [(each.min_age, each.reason) for each in ledger.retentions()][:2] == [
            (30 * DAY, WHY["reason"]),
            (None, "Case 7."),
        ]

        ledger.lift_retention(by_label.index, reason="It is closed.")
        with raises("unknown-retention"):
            ledger.lift_retention(by_label.index, **WHY)
        ledger.erase("labelled", **WHY)
        assert ledger.verify().erasures == 1
        (tmp_path / "proof").write_bytes(ledger.prove("labelled"))
        assert verify_export(tmp_path / "proof").erasures == 1


def test_only_admins_and_auditors_learn_of_a_hold(ledger, server):
    witnessed(ledger, "e")
    for attempt in (lambda: ledger.retain(by="a", **WHY), lambda: server.client("a").retentions()):
        with raises("missing-role"):
            attempt()
    for age, code in (0, "bad-record"), (101 * 366 * DAY, "bad-duration"), ("1d", "bad-duration"):
        with raises(code):
            ledger.retain(min_age=age, **WHY)
    with raises("unknown-event"):
        ledger.retain(event="misspelt", **WHY)
    ledger.retain(event="e", **WHY)
    assert not session_of(server.client("a")).read(["retention:"]).states["retention:"].entries
    assert [each.event for each in server.client("admin").retentions()] == ["e"]


def test_the_audit_finds_an_erasure_that_a_hold_forbade(ledger, monkeypatch, tmp_path):
    witnessed(ledger, "e")
    ledger.retain(**WHY)
    with monkeypatch.context() as patch:
        patch.setattr(RetentionState, "check_erasure", lambda *_: None)
        erasure = ledger.erase("e", **WHY)
    ledger.export(tmp_path / "export", redact=True)
    with raises("legal-hold", VerificationFailed) as caught:
        verify_export(tmp_path / "export")
    assert caught.value.index == erasure.index


def test_an_event_that_changes_during_the_prompt_is_kept(cli, monkeypatch):
    clock = Clock(monkeypatch)
    with enroll_cast(Ledger.init()) as ledger:
        for event in ("quiet", "spoken", "held", "gone"):
            ledger.open(event, ["a", "b"], deadline=60)
        clock.advance(100 * DAY)

        def meanwhile(plan):
            assert plan.erased == ["quiet", "spoken", "held", "gone"]
            backend_of(ledger).record_deadlines()  # the ledger's own entries renew nothing
            ledger.attest("spoken", {"up": True}, by="a")
            ledger.retain(event="held", **WHY)
            ledger.erase("gone", **WHY)
            return True

        monkeypatch.setattr("cowitness.interfaces.cli.commands.retention._confirmed", meanwhile)
        told = cli("erase --older-than 90d --reason Old.").out
        assert [each.event for each in ledger.events() if each.erased] == ["quiet", "gone"]
    assert "Not erased after all: spoken\nNot erased after all: held\nErased 1 event." in told
    assert "Kept 1 event that changed after the list was made." in told
    assert "Kept 1 event under a legal hold." in told


def test_the_check_after_the_prompt_keeps_what_the_filter_no_longer_selects(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    ledger.open("lapses", ["a", "b"], deadline=3600)
    ledger.open("waits", ["a", "b"])
    pending = EventFilter(verdict="PENDING")
    done = ledger.erase_older(
        0, where=pending, confirm=lambda _: clock.advance(3601) or True, **WHY
    )
    assert (done.erased, done.kept) == (["waits"], {"lapses": "changed"})


def test_old_events_are_erased_in_one_commit_once_that_is_confirmed(cli, monkeypatch):
    clock = Clock(monkeypatch)
    with enroll_cast(Ledger.init()) as ledger:
        for event in ("r/1", "r/2", "r/held", "r/running", "other"):
            witnessed(ledger, event, {"who": f"secret {event}"})
        ledger.authorise(
            "r/running", action="x", policy="majority", any_claim=True, allow_single=True, by="a"
        )
        cli("retention add --legal-hold --event r/held --reason 'Case 7.'")
        clock.advance(100 * DAY)
        witnessed(ledger, "r/new")
        erase, before = "erase --older-than 90d --prefix r/ --reason Old.", ledger.checkpoint()
        plan = cli(f"{erase} --dry-run --json").json
        assert plan == {
            "dry_run": True,
            "erased": ["r/1", "r/2"],
            "kept": {"r/held": "legal-hold", "r/running": "in-doubt"},
        }
        assert "--yes" in cli(erase, code=2).err
        for slip in ("r/1 --dry-run", "r/1 --prefix x", "r/1 --older-than 1d", "--prefix r/ --yes"):
            cli(f"erase {slip} --reason Old.", code=2)
        assert ledger.erase_older(0, confirm=lambda plan: False, **WHY).dry_run
        assert ledger.checkpoint() == before

        assert "Erased 2 events.\nKept 1 event under a legal hold." in cli(f"{erase} --yes").out
        erased = [each.event for each in ledger.events(where=EventFilter()) if each.erased]
        assert (erased, ledger.verify().erasures) == (["r/1", "r/2"], 2)
        assert len({each.time for each in ledger.log() if each.kind == "erasure"}) == 1
        assert "legal hold on r/held" in cli("retention list").out
    assert b"secret r/1" not in b"".join(each.read_bytes() for each in Path(".cowitness").iterdir())


def test_erasing_in_bulk_keeps_each_event_whose_action_runs_or_needs_a_person(ledger):
    def start(event):
        terms = {"policy": "majority", "any_claim": True, "allow_single": True, "idempotent": True}
        return ledger.authorise(event, action="x", by="a", **terms).authorisation

    for event in ("done", "failed", "overtaken", "released", "retried"):
        witnessed(ledger, event)
    ledger.finish("done", start("done"), by="a")
    ledger.finish("failed", start("failed"), failed=True, by="a")
    slow = start("overtaken")
    ledger.release("overtaken", "x", by="resolver", **WHY)
    start("overtaken")
    ledger.finish("overtaken", slow, by="a")
    for event in ("released", "retried"):
        start(event)
        ledger.finish(event, start(event), failed=event == "released", by="a")
    ledger.release("released", "x", by="resolver", **WHY)

    done = ledger.erase_older(0, **WHY)
    assert done.kept == {"failed": "in-doubt", "overtaken": "in-doubt"}
    assert done.erased == ["done", "released", "retried"]


@pytest.mark.parametrize("through_a_server", [False, True])
def test_find_lists_every_mention_and_none_after_erasure(ledger, server, through_a_server):
    witnessed(ledger, "claimed", {"who": {"name": "ZOË\n Quux"}})
    witnessed(ledger, "cited", evidence=Evidence(data="To Zoë Quux,".encode("utf-16")))
    witnessed(ledger, "labelled", customer="zoë quux")
    witnessed(ledger, "unrelated", {"who": "Zoe"})
    memory = SharedMemory(ledger)
    note = memory.add("Zoë Quux moved.", room="r", private=True, by="a")
    reader = server.client("admin") if through_a_server else ledger

    def found():
        return {each.id: bool(each.permanent) for each in reader.find("zoë quux")}

    assert found() == {"claimed": False, "cited": False, "labelled": True, note.id: False}
    for event in ("claimed", "labelled"):
        ledger.erase(event, **WHY)
    ledger.erase("cited", reason="Zoë Quux asked.")
    memory.erase(note.id, **WHY)
    assert found() == {"labelled": True, "cited": True}
    with raises("missing-role"):
        ledger.find("zoë", by="a")


def test_the_log_is_followed_and_resumed_without_a_gap(cli):
    cli("init")
    command = [*COWITNESS, "log", "--follow", "--json", "--cursor", "cursor"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as following:
        try:
            assert json.loads(following.stdout.readline())["kind"] == "genesis"
            cli("enroll a")
            assert json.loads(following.stdout.readline())["record"]["name"] == "a"
            while not Path("cursor").read_text().startswith("1 "):
                time.sleep(0.05)
        finally:
            following.send_signal(signal.SIGTERM)
    assert following.returncode == 0
    cli("enroll b c")
    assert [each["index"] for each in cli("log --json --cursor cursor").lines] == [2, 3]
    assert cli("log --json --cursor cursor").out == ""
    cli("init --ledger other")
    assert "rollback" in cli("log --cursor cursor --ledger other", code=1).err
    Path("cursor").write_text("nonsense")
    assert "bad-cursor" in cli("log --cursor cursor", code=2).err
