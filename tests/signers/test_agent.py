"""Keys in a real ssh-agent, which sign with no setting."""

import signal

import pytest
import urllib3
from cryptography.hazmat.primitives.asymmetric import ec

from cowitness.interfaces.console.server import ConsoleServer
from cowitness.ledger import Ledger, NotFound, Unavailable
from cowitness.signing.keyfiles import read_public_key
from cowitness.signing.signers import ssh_agent as protocol
from cowitness.signing.signers.keyring import Keyring
from tests.harness import backend_of, registry_of, session_of
from tests.signers.holders import run
from tests.support import raises


def fingerprint(public):
    return run("ssh-keygen", "-lf", public).split()[1]


def test_an_enrolled_key_signs_with_no_setting_and_only_for_its_own_name(agent, cli):
    agent.add("unrelated", key=ec.generate_private_key(ec.SECP256R1()))
    cli("init")
    for name in ("a", "b"):
        cli(f"enroll {name} --public-key", agent.add(name))
    cli("open e --witness a --witness b")
    cli("attest e --as b --claim", '{"up": true}')
    signers = [each["by"] for each in cli("log --json").lines if each["by"] != "ledger"]
    assert signers == ["admin", "admin", "admin", "b"]

    run("ssh-add", "-d", agent.folder / "a.pub")
    said = cli("attest e --as a --claim", '{"up": true}', code=2).err
    assert "no-private-key" in said
    assert "Nor has the ssh-agent." in said


def test_an_agent_that_is_locked_gone_or_silent_is_named(agent, ledger, monkeypatch):
    ledger.enroll("far", key=read_public_key(agent.add("far")))

    def cause():
        with raises("no-private-key", NotFound) as caught:
            ledger.token(by="far")
        return caught.value.message

    with agent.away():
        assert "ssh-add -X" in cause()
    assert ledger.token(by="far")
    monkeypatch.setenv("COWITNESS_SIGNER_SECONDS", "0.05")
    agent.process.send_signal(signal.SIGSTOP)
    assert "gave no answer in 0.05 s" in cause()
    agent.process.kill()
    agent.process.wait()
    assert f"No ssh-agent answers at {agent.socket}" in cause()
    assert ledger.token(by="a")  # a key in the keyring needs no agent


def test_a_key_that_needs_consent(agent, ledger, monkeypatch):
    ledger.enroll("far", key=read_public_key(agent.add("far", "-c")))
    ledger.open("e", ["far"])
    before = ledger.checkpoint()
    agent.askpass("exit 1")
    with raises("signer-failed", Unavailable) as caught:
        ledger.attest("e", {"up": True}, by="far")
    assert "declined" in caught.value.message
    assert "ssh-add -c" in caught.value.hint
    assert ledger.checkpoint() == before

    agent.askpass("exit 0")
    ledger.attest("e", {"up": True}, by="far")

    signer = session_of(ledger).signers.get("far", read_public_key(agent.folder / "far.pub"))
    agent.askpass("sleep 1")
    with pytest.raises(TimeoutError):
        protocol.AgentKey(signer.public, 0.05).sign(b"Nobody is at the desk.")


def test_a_client_finds_its_key_among_many_and_remembers_which(agent, ledger, server, tmp_path):
    asked = agent.folder / "asked"
    ledger.enroll("other", key=read_public_key(agent.add("other")), roles=["auditor"])
    agent.add("personal", "-c")
    agent.askpass(f"echo >> {asked}; exit 1")
    ledger.enroll("far", key=read_public_key(agent.add("far")))
    ledger.open("e", ["far"])
    for _ in range(2):
        with Ledger(server.url, keys=tmp_path / "none", by="far") as remote:
            assert remote.status("e").verdict == "PENDING"
            with raises("missing-role"):
                list(remote.log())  # the auditor's key in the same agent lends it nothing
        assert asked.read_text() == "\n"


def test_a_named_signer_keeps_the_other_keys_from_a_server(agent, ledger, server, tmp_path):
    ledger.enroll("far", key=read_public_key(agent.add("far")))
    terms = {"keys": tmp_path / "none", "by": "far", "signers": {"far": agent.new("next")}}
    with Ledger(server.url, **terms) as remote:
        with raises("unknown-key"):
            remote.principals()
        remote.rotate("far")  # which alone may look for the present key
        assert remote.principals()[-1].key == str(read_public_key(agent.folder / "next.pub"))


def test_a_client_with_only_strangers_keys_is_told_that_it_has_none(agent, server, tmp_path):
    agent.add("personal")
    with Ledger(server.url, keys=tmp_path / "none", by="a") as remote, raises("no-private-key"):
        remote.principals()


def test_an_encrypted_file_that_was_left_behind_is_no_obstacle(agent, ledger, server, tmp_path):
    keyring = Keyring(tmp_path / "own", "secret")
    ledger.enroll("far", key=keyring.create("far"))
    ledger.rotate("far", key=agent.new("far"))
    with Ledger(server.url, keys=keyring.folder, by="far") as remote:
        assert remote.principals()
        backend_of(remote)._tokens.clear()
        with agent.away(), raises("passphrase-needed"):
            remote.principals()


def test_a_server_lends_no_one_the_keys_in_its_agent(agent, ledger, server):
    ledger.rotate("admin", key=agent.new("admin"))
    assert urllib3.request("GET", f"{server.url}/v1/entries?start=0&stop=1").status == 401
    assert server.client().principals()


def test_the_agent_s_keys_are_not_taken_for_the_ledger_s(agent, ledger):
    agent.add("personal")
    signers = session_of(ledger).signers
    assert [each.public for each in signers.all("ledger")] == [
        registry_of(ledger).ledger_keys[-1].key
    ]


def test_a_running_writer_goes_on_once_an_old_ledger_key_is_gone(agent, ledger, tmp_path):
    for each in ("old", "new"):
        ledger.rotate("ledger", key=agent.new(each))
    with Ledger(tmp_path / "ledger") as running:
        running.enroll("f")
        run("ssh-add", "-d", agent.folder / "old.pub")
        with raises("signer-failed", Unavailable):
            running.enroll("g")
        running.enroll("g")
        running.verify()


def test_a_key_is_named_by_its_fingerprint(agent, cli):
    public = agent.add("a")
    printed = cli("key new a --signer", f"a=ssh-agent:{fingerprint(public)}").out
    assert printed.strip() == str(read_public_key(public))
    assert "has no key SHA256:none" in cli("key new a --signer a=ssh-agent:SHA256:none", code=2).err


def test_a_security_key_is_refused_by_name(agent, cli, monkeypatch):
    """An agent lists such a key without its device, so one is added from its public parts."""
    kind, point = protocol._string(b"sk-ssh-ed25519@openssh.com"), protocol._string(bytes(32))
    blob, empty = kind + point + protocol._string(b"ssh:"), protocol._string(b"")
    added = b"\x19" + blob + b"\x01" + protocol._string(b"handle") + empty + empty
    provider = (
        b"\xff" + protocol._string(b"sk-provider@openssh.com") + protocol._string(b"internal")
    )
    assert protocol._ask(added + provider, 30) == b"\x06"
    (public := agent.folder / "sk.pub").write_text(run("ssh-add", "-L"))

    assert protocol.keys(30) == []
    for which, cause in ((public, "FIDO"), (fingerprint(public), "sk-ssh-ed25519@openssh.com")):
        assert cause in cli("key new a --signer", f"a=ssh-agent:{which}", code=2).err


def test_the_console_starts_with_a_key_in_the_agent(agent, ledger, cli, monkeypatch):
    monkeypatch.setattr(ConsoleServer, "serve_forever", lambda server: server._socket.close())
    ledger.enroll("eve", key=read_public_key(agent.add("eve")), roles=["resolver"], human=True)
    assert cli("console --as eve --ledger ledger --port 0 --json").json["as"] == "eve"
    with agent.away() as cause:
        assert cause in cli("console --as eve --ledger ledger --port 0", code=2).err
