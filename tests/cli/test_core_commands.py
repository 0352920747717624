import json
import subprocess
from pathlib import Path

from cowitness.interfaces.cli.app import TOPICS, commands_of
from tests.support import COWITNESS, absent

SETUP = ("init", "enroll a b c", "open e --witness a --witness b --witness c")


def attest(cli, name, claim, *more, code=0):
    return cli(f"attest e --as {name} --claim", json.dumps(claim), *more, code=code)


def test_status_tells_the_verdict_by_its_exit_code(opened):
    assert "needs 2 of 3" in opened(SETUP[-1]).out
    assert opened("status e --json", code=4).json["silent"] == ["a", "b", "c"]
    for name, lag in {"a": 1, "b": 2, "c": 3}.items():
        attest(opened, name, {"host": "db-1", "lag": lag})
    assert "DIVERGENCE_ESCALATED" in opened("status e", code=3).out
    attest(opened, "c", {"host": "db-1", "lag": 1}, code=2)
    attest(opened, "c", {"host": "db-1", "lag": 1}, "--amend")
    status = opened("status e --json").json
    assert {key: status[key] for key in ("event", "verdict", "method", "claim", "dissenters")} == {
        "event": "e",
        "verdict": "CONSENSUS_REACHED",
        "method": "majority",
        "claim": {"host": "db-1", "lag": 1},
        "dissenters": ["b"],
    }
    assert opened("events --json").lines == [status]
    rows = [line.split() for line in opened("status e").out.splitlines()]
    assert ["lag", "*", "host"] in rows
    assert ["b", "2", '"db-1"', "dissents"] in rows


def test_a_claim_cannot_drive_the_terminal(opened):
    hostile = "\x1b]0;x\x07\x9b2J\u202e\n[red]"
    for name in "ab":
        attest(opened, name, {"note": hostile})
    for command in ("status e", "status e --json", "events", "log", "explain e"):
        assert not set(opened(command).out) & set("\x1b\x07\x9b\u202e")
    assert "\x1b" not in opened("status", hostile, code=2).err


def test_an_error_names_its_code_and_the_way_out(cli):
    assert "cowitness init" in cli("status e", code=2).err
    assert not list(Path().iterdir())
    cli("init")
    assert json.loads(cli("init --json", code=2).err)["error"]["code"] == "ledger-exists"
    assert "bad-duration" in cli("open e --witness a --deadline 10", code=2).err
    assert "bad-json" in cli("attest e --as a --claim {up}", code=2).err
    assert "bad-policy" in cli("policy add nowhere.toml", code=2).err
    printed = cli("--json attest e --as a --claim @nowhere.json", code=2)
    assert json.loads(printed.err)["error"]["code"] == "io-error"
    assert cli("status -h").out == cli("status --help").out
    assert "bad-location" in cli("status e --ledger mysql://host/db", code=2).err


def test_a_password_is_never_printed(cli):
    printed = cli("status e --ledger postgresql://me:hunter2@127.0.0.1:1/db", code=2)
    assert "hunter2" not in printed.err


def test_the_ledger_is_named_before_or_after_the_verb_or_in_the_environment(cli, monkeypatch):
    key = cli("--ledger books --keys secrets init --json").json["key"]
    assert cli("key show --ledger books").out == cli("--ledger=books key show").out == f"{key}\n"
    assert cli("--signer a=command:/bin/false key show --ledger books").out == f"{key}\n"
    monkeypatch.setenv("COWITNESS_LEDGER", "books")
    assert "no-private-key" in cli("enroll a", code=2).err
    monkeypatch.setenv("COWITNESS_KEYS", "secrets")
    assert cli("enroll a --json").json["roles"] == ["witness"]


def test_evidence_and_claims_come_from_files(opened):
    Path("claim.json").write_bytes('{"ok": true}\r\n'.encode("utf-16"))
    Path("app.log").write_text("one\ntwo\n")
    opened(
        "attest e --as a --claim @claim.json --evidence app.log#L1-2 --evidence s3://b/k --step cat"
    )
    (said,) = opened("status e --json", code=4).json["witnesses"][0]["statements"]
    stored, linked = said["evidence"]
    assert (said["claim"], stored["name"], stored["lines"]) == ({"ok": True}, "app.log", "1-2")
    assert linked == {"uri": "s3://b/k", "step": "cat"}
    assert opened("evidence e", stored["file"]).out == "one\ntwo\n"


def test_a_policy_is_added_shown_and_used(opened):
    Path("p.toml").write_text('name = "strict"\nconsensus_threshold = 0.75\n')
    assert "Added" in opened("policy add p.toml").out
    assert "already has" in opened("policy add p.toml").out
    assert 'consensus_threshold = "3/4"' in opened("policy show strict").out
    assert opened("policy list --json").lines[-1]["name"] == "strict"
    assert (
        "needs 3 of 3" in opened("open f --policy strict --witness a --witness b --witness c").out
    )


def test_a_witness_keeps_its_own_key(opened):
    Path("x.pub").write_text(opened("key new x --keys theirs").out)
    opened("enroll x --public-key x.pub")
    opened("open f --witness x")
    assert "no-private-key" in opened("""attest f --as x --claim '{"a": 1}'""", code=2).err


def test_an_encrypted_openssh_key_signs(opened, monkeypatch):
    try:
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-a1", "-N", "secret", "-f", "id"], check=True
        )
    except FileNotFoundError:
        absent("ssh-keygen is not installed")
    assert "passphrase" in opened("enroll x --private-key id", code=2).err
    monkeypatch.setenv("COWITNESS_PASSPHRASE", "secret")
    opened("enroll x --private-key id")
    opened("open f --witness x")
    assert "SINGLE_WITNESS" in opened("""attest f --as x --claim '{"a": 1}'""").out


def test_the_log_and_the_checkpoint_agree(opened):
    entries = opened("log --json").lines
    assert [entry["index"] for entry in entries] == list(range(6))
    head = opened("checkpoint --json").json
    assert (head["size"], head["note"]) == (6, opened("checkpoint").out)


def test_every_command_explains_itself(cli):
    for name in (name for topic in TOPICS for name in commands_of(topic).by_name):
        printed = cli(f"{name} --help").out
        assert (f"cowitness {name}" in printed, "<bool>" in printed) == (True, False), name
    assert "Act and settle" in cli("--help").out


def test_status_loads_nothing_heavy(opened):
    command = [COWITNESS[0], "-X", "importtime", *COWITNESS[1:], "status", "e"]
    done = subprocess.run(command, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "sqlalchemy" in loaded) == (4, True)
    assert not loaded & {"alembic", "cryptography", "numpy", "fastapi", "httpx", "psycopg", "pint"}
