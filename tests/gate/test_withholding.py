"""What `run` and `proxy` keep from their command, and what `run` keeps off the record."""

import os
import subprocess
from pathlib import Path

import pytest

from cowitness.interfaces.actors.secrets import with_digests
from cowitness.interfaces.cli.call import Call
from cowitness.interfaces.cli.environment import inherited
from tests.gate.scenes import GOOD, agreed, stage
from tests.support import COWITNESS

TERMS = "e --as actor --policy majority --action rollback --when 'version == \"v41\"'"
PRIVATE = [
    "COWITNESS_LEDGER",
    "COWITNESS_KEYS",
    "COWITNESS_SIGNERS",
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
]


@pytest.mark.parametrize("passed", [[], ["SSH_AUTH_SOCK", "COWITNESS_LEDGER"]])
@pytest.mark.parametrize("verb", ["run", "proxy"])
def test_no_variable_reaches_keys_or_the_ledger_unless_it_is_passed(ledger, tmp_path, verb, passed):
    agreed(ledger)
    (tmp_path / "rules.toml").write_text('default = "allow"')
    values = [str(tmp_path / "ledger"), str(tmp_path / "ledger-keys"), "", "no-agent", "0"]
    environment = os.environ | dict(zip(PRIVATE, values, strict=True)) | {"PGPASSWORD": "its own"}
    terms = {
        "run": ["e", "--policy", "majority", "--action", "a", "--when", "version == 'v41'"],
        "proxy": ["--rules", "rules.toml"],
    }
    flags = [*terms[verb], "--as", "actor", *(f"--pass-env={name}" for name in passed)]
    line = [*COWITNESS, verb, *flags, "--", "sh", "-c", "env > got"]
    subprocess.run(line, env=environment, cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)
    got = {row.split("=")[0] for row in (tmp_path / "got").read_text().splitlines()}
    assert got & {*PRIVATE, "PGPASSWORD"} == {*passed, "PGPASSWORD"}


@pytest.mark.parametrize("location", ["postgresql://me@localhost/ledger", "dbname=ledger"])
def test_a_ledger_on_postgresql_keeps_its_password(monkeypatch, location):
    for name in ("PGPASSWORD", "PGPASSFILE", "PGTZ"):
        monkeypatch.setenv(name, "x")
    assert inherited(Call(location, None), []).keys() & {"PGPASSWORD", "PGPASSFILE", "PGTZ"} == {
        "PGTZ"
    }
    monkeypatch.setenv("COWITNESS_LEDGER", location)
    assert inherited(Call(None, None), ["PGPASSFILE"]).keys() & {"PGPASSWORD", "PGPASSFILE"} == {
        "PGPASSFILE"
    }


def test_an_approval_holds_for_one_secret_which_is_never_stored(ledger, cli, monkeypatch, tmp_path):
    Path("p.toml").write_text(
        'name = "p"\n[fields]\nversion = "text"\n'
        "[actions.rollback]\napprovals = 1\nwhen = [\"version == 'v41'\"]"
    )
    ledger.add_policy(Path("p.toml"))
    stage(ledger, GOOD, GOOD, policy="p")
    terms = "e --as actor --policy p --action rollback --secret TOKEN"
    command = """-- sh -c 'printf %s "$0" > got' 'key={TOKEN} {OTHER}'"""
    monkeypatch.setenv("TOKEN", "open\\1sesame{TOKEN}")
    assert "needs-approval" in cli(f"run {terms} {command}", code=125).err
    (request,) = ledger.approvals()
    assert request.arguments["command"][-1] == "key={TOKEN} {OTHER}"
    assert list(request.arguments["withheld_secrets"]) == ["TOKEN"]
    ledger.approve("e", "rollback", reason="Fine.", by="resolver")
    with monkeypatch.context() as swapped:
        swapped.setenv("TOKEN", "something else")
        assert "needs-approval" in cli(f"check {terms}", code=125).err
        assert "needs-approval" in cli(f"run {terms} {command}", code=125).err
    assert "needs-approval" in cli(f"run {terms} {command}", code=125).err  # its request had ended
    (request,) = ledger.approvals()
    ledger.approve("e", "rollback", reason="Fine.", request=request.request, by="resolver")
    cli(f"check {terms}")
    cli(f"run {terms} {command}")
    assert Path("got").read_text() == "key=open\\1sesame{TOKEN} {OTHER}"
    stored = b"".join(p.read_bytes() for p in (tmp_path / "ledger").rglob("*") if p.is_file())
    assert (b"key={TOKEN}" in stored, b"sesame" in stored) == (True, False)


def test_one_secret_has_another_digest_on_each_event():
    assert with_digests({}, {"T": "x"}, "e", "a") != with_digests({}, {"T": "x"}, "f", "a")


@pytest.mark.parametrize(
    "mistake",
    [
        "--secret UNSET -- true",
        "--secret sesame -- true",
        "--secret TOKEN -- echo key=sesame",
        """--secret TOKEN --arguments '{"a": {"key": "sesame"}}' -- true""",
        """--arguments '{"withheld_secrets": {}}' -- true""",
        "--pass-env TOKEN=sesame -- true",
    ],
)
def test_a_mistake_is_refused_before_anything_is_recorded(ledger, cli, monkeypatch, mistake):
    agreed(ledger)
    monkeypatch.setenv("TOKEN", "sesame")
    before = ledger.checkpoint()
    told = cli(f"run {TERMS} {mistake}", code=125).err
    assert ("(bad-" in told, "sesame" in told, ledger.checkpoint()) == (True, False, before)
