"""A user's command as a signer, and the example of one for Vault."""

import os
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from cowitness.ledger import Ledger, Unavailable
from cowitness.signing import PrivateKey
from cowitness.signing.signers.external import NamedSigner
from cowitness.signing.signers.lookup import as_signer
from tests.harness import backend_of
from tests.signers.holders import installed, private_keys_under, run, script
from tests.support import ROOT, TICK, eventually, raises

PUBLIC = f'[ "$1" = public ] && echo {PrivateKey.generate().public} && exit'


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ("echo hello", "signer-failed", "its output holds no public key"),
        ("exit 1", "signer-failed", "exited with 1: it said nothing"),
        (r"printf 'bad\033[2J\ntoken' >&2; exit 2", "signer-failed", r"2: bad\x1b[2J token"),
        (f"{PUBLIC}; echo hvs.secret", "signer-failed", "is not base64"),
        (f"{PUBLIC}; head -c 64 /dev/zero | base64", "wrong-signer", "no Ed25519 signature"),
        (f"{PUBLIC}; true", "wrong-signer", "no Ed25519 signature"),
    ],
)
def test_a_command_that_cannot_sign_makes_no_ledger(tmp_path, text, code, cause):
    signers = {"admin": f"command:{script(tmp_path / 'signer', text)}"}
    with raises(code, Unavailable) as caught:
        Ledger.init(tmp_path / "ledger", signers=signers)
    assert cause in caught.value.message
    assert "secret" not in str(caught.value)
    assert private_keys_under(tmp_path) == []
    Ledger.init(tmp_path / "ledger").close()


def test_a_slow_command_is_ended_with_its_children(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    program = script(tmp_path / "signer", f"(echo started; sleep 600) > {pipe} & wait")
    monkeypatch.setenv("COWITNESS_SIGNER_SECONDS", "0.2")
    with open(reader, "rb") as file:  # noqa: PTH123
        while not file.read():  # a busy machine may need longer even to start it
            with raises("signer-timeout", Unavailable) as caught:
                as_signer("a", f"command:{program}")
        eventually(lambda: file.read() == b"")  # no writer is left
    assert "'a' gave no answer in 0.2 s" in caught.value.message


def test_it_gets_no_secret_of_ours_and_nothing_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("COWITNESS_PIN", "4711")
    monkeypatch.setenv("PATH", f".:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    program = script(tmp_path / "signer", 'echo "[$PWD$COWITNESS_PIN] $1" >&2; exit 1')
    for text, cause in ((f"{program} '$HOME;x'", "[/] $HOME;x"), ("signer", "no program")):
        with raises("signer-failed") as caught:
            as_signer("a", f"command:{text}")
        assert cause in caught.value.message

    Path(program).chmod(0o777)
    with raises("signer-failed") as caught:
        as_signer("a", f"command:{program}")
    assert "Other users may change" in caught.value.message


def test_a_signer_is_reached_only_for_its_own_name(program, ledger, tmp_path):
    with Ledger(tmp_path / "ledger", signers={"far": program.new("far")}) as named:
        named.open("e", ["a"])
        named.verify()
        assert not (program.folder / "calls").exists()
        named.enroll("far")
    assert (program.folder / "calls").read_text() == "far public\nfar sign\n"


def test_deadlines_wait_for_a_signer_that_is_away_which_is_said_once(program, tmp_path, caplog):
    signers = {"ledger": program.new("ledger")}
    with Ledger.init(tmp_path / "ledger", signers=signers) as ledger:
        ledger.enroll("a")
        ledger.open("e", ["a"], deadline=TICK)
    with Ledger(tmp_path / "ledger", signers=signers) as reader:
        with program.away() as cause:
            for _ in range(2):
                backend_of(reader).record_deadlines()
            assert reader.status("e").receipt is None
        assert caplog.text.count(cause) == 1
        backend_of(reader).record_deadlines()
        assert reader.status("e").receipt.verdict == "CONSENSUS_FAILED"


def test_a_signer_that_hung_is_not_waited_for_again_at_once(monkeypatch):
    def hang(*arguments):
        calls.append(arguments)
        raise TimeoutError

    calls = []
    monkeypatch.setattr("cowitness.signing.signers.command.CommandKey", hang)
    named = NamedSigner("a", "command:sign")
    for _ in range(2):
        with raises("signer-timeout"):
            named.open()
    assert len(calls) == 1
    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 31)
    monkeypatch.setattr("cowitness.signing.signers.external.time", later)
    with raises("signer-timeout"):
        named.open()
    assert len(calls) == 2


@pytest.mark.slow
def test_the_example_signs_with_vault(cli, settings, tmp_path, monkeypatch):
    installed("vault", "jq")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    monkeypatch.setenv("VAULT_ADDR", f"http://{address}")
    monkeypatch.setenv("VAULT_TOKEN", "root")
    example = ROOT / "examples/keys/vault-signer"
    serve = ["vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]
    with subprocess.Popen(
        [*serve, f"-dev-listen-address={address}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as vault:
        try:
            assert any(b"Root Token" in line for line in vault.stdout)
            run("vault", "secrets", "enable", "transit")
            run("vault", "write", "transit/keys/ledger", "type=ed25519")
            policy = [
                line[1:] for line in example.read_text().split("\n") if "capabilities" in line
            ]
            run("vault", "policy", "write", "signer", "-", given="\n".join(policy).encode())
            least = run("vault", "token", "create", "-policy=signer", "-field=token")
            monkeypatch.setenv("VAULT_TOKEN", least)

            cli("init")
            settings(f"ledger=command:{example} ledger 1")
            Path(cli("key rotate ledger --json").json["old_key_file"]).unlink()
            run("vault", "write", "-f", "transit/keys/ledger/rotate", VAULT_TOKEN="root")
            cli("enroll a")
            settings(*(f"ledger=command:{example} ledger {version}" for version in (1, 2)))
            cli("key rotate ledger")
            cli("verify")

            run("vault", "operator", "seal", VAULT_TOKEN="root")
            assert "Vault is sealed" in cli("enroll b", code=2).err
        finally:
            vault.kill()
