"""`cowitness demo`."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from cowitness.interfaces.cli.demo import scenes
from cowitness.ledger.judging import Finding
from tests.support import COWITNESS


@pytest.fixture(autouse=True)
def temporary_folders_here(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary files").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_runs_twice_beside_the_users_ledger_and_its_closing_commands_work(
    cli, tmp_path, monkeypatch
):
    (own := tmp_path / "own").mkdir()
    monkeypatch.chdir(own)
    cli("init")
    monkeypatch.setenv("COWITNESS_LEDGER", str(own / ".cowitness"))
    monkeypatch.setenv("COWITNESS_KEYS", str(own / ".cowitness-keys"))
    monkeypatch.setenv("COWITNESS_TRUST", cli("key show").out.strip())
    monkeypatch.setenv("COWITNESS_PASSPHRASE", "secret")
    before = files(own)

    first, second = cli("demo"), cli("demo")
    assert (first.err, Path.cwd(), os.environ["COWITNESS_PASSPHRASE"]) == ("", own, "secret")
    assert first.out.count("Receipt") >= 6
    assert max(len(scene.splitlines()) for scene in first.out.split("\n\n\n")) <= 60

    closing = second.out.rpartition("Try:")[2]
    script = f'cowitness() {{ {shlex.join(COWITNESS)} "$@"; }}\n{closing}'
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "sent" in done.stdout.splitlines()
    assert files(own) == before


def test_it_fails_when_a_scene_does_not_come_out_as_told(cli, monkeypatch):
    monkeypatch.setattr(scenes, "SCENES", {"A short delivery": scenes._delivery})
    monkeypatch.setattr(scenes, "_read_the_documents", lambda brief: Finding("equal", "unread"))
    failed = cli("demo", code=1)
    assert "demo-failed" in failed.err
    assert "Your turn" not in failed.out


def test_it_keeps_out_of_a_folder_that_is_in_use(cli):
    Path("mine").mkdir()
    Path("mine", "order.txt").write_text("mine")
    cli("demo mine", code=2)
    assert files(Path("mine")) == {Path("mine", "order.txt"): b"mine"}
