"""`cowitness demo`."""

import os
import pty
import re
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from cowitness.interfaces.cli import demo
from cowitness.interfaces.cli.demo import scenes
from cowitness.ledger.judging import Finding


@pytest.fixture(autouse=True)
def temporary_folders_here(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary files").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_runs_beside_the_users_ledger_and_its_closing_commands_work(cli, tmp_path, monkeypatch):
    (own := tmp_path / "own").mkdir()
    monkeypatch.chdir(own)
    cli("init")
    monkeypatch.setenv("COWITNESS_LEDGER", str(own / ".cowitness"))
    monkeypatch.setenv("COWITNESS_KEYS", str(own / ".cowitness-keys"))
    monkeypatch.setenv("COWITNESS_TRUST", cli("key show").out.strip())
    monkeypatch.setenv("COWITNESS_PASSPHRASE", "secret")
    before = files(own)

    played = cli("demo")
    assert (played.err, Path.cwd(), os.environ["COWITNESS_PASSPHRASE"]) == ("", own, "secret")
    assert played.out.count("Receipt") >= 6
    story, _, closing = played.out.rpartition("Try:")
    assert max(map(len, story.splitlines())) <= 100
    opening = story.partition("\n4. ")[0]
    assert len(opening.splitlines()) <= 52
    assert re.search(
        r"logs, metrics, traces \(near: within 0.005\).*\(condition-failed\).*\(needs-approval\)"
        r".*1 of 1 approvals.*ls \*.done\n  shed-load.done\n\n",
        opening,
        re.DOTALL,
    )

    change_folder, unset, *commands = map(shlex.split, closing.strip().splitlines())
    assert (change_folder[0], unset[0]) == ("cd", "unset")
    monkeypatch.chdir(change_folder[1])
    for name in unset[1:]:
        monkeypatch.delenv(name)
    printed = [cli("", *words[1:]).out for words in commands if words[0] == "cowitness"]
    assert (len(printed), "sent\n" in printed) == (len(scenes.NEXT), True)
    assert files(own) == before


@pytest.mark.parametrize(("typed", "seconds"), [(b"\n", 600), (b"", 0)])
def test_on_a_terminal_it_waits_after_the_opening_for_enter_but_not_for_ever(
    cli, monkeypatch, typed, seconds
):
    monkeypatch.setattr(scenes, "OPENING", {"First": lambda stage: None})
    monkeypatch.setattr(scenes, "REST", {"Second": lambda stage: None})
    monkeypatch.setattr(demo, "_PAUSE_SECONDS", seconds)
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal) as stdin:
        keys.write(typed)
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "Press Enter" not in cli("demo").out  # as in `cowitness demo | less`
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        assert re.search("First.*Press Enter.*Second", cli("demo").out, re.DOTALL)


def test_it_fails_when_a_scene_does_not_come_out_as_told(cli, monkeypatch):
    monkeypatch.setattr(scenes, "OPENING", {"A short delivery": scenes._delivery})
    monkeypatch.setattr(scenes, "_read_the_documents", lambda brief: Finding("equal", "unread"))
    failed = cli("demo", code=1)
    assert "demo-failed" in failed.err
    assert "Your turn" not in failed.out


def test_it_keeps_out_of_a_folder_that_is_in_use(cli):
    Path("mine").mkdir()
    Path("mine", "order.txt").write_text("mine")
    cli("demo mine", code=2)
    assert files(Path("mine")) == {Path("mine", "order.txt"): b"mine"}
