"""What holds for a key in an ssh-agent, in a PKCS#11 token and behind a command alike."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cowitness.ledger import Unavailable
from cowitness.ledger.remote import transport
from cowitness.ledger.serving import Cosigner
from cowitness.signing import PrivateKey
from cowitness.signing.notes import Note, VerifierKey
from tests.cosigning.logs import Log
from tests.formats.example import LOG
from tests.serving import Serving
from tests.signers.holders import private_keys_under
from tests.support import raises


def test_a_ledger_is_made_and_used_with_no_private_key_on_disk(holder, cli, settings, tmp_path):
    lines = [f"{name}={holder.new(name)}" for name in ("ledger", "admin", "a")]
    made = cli("init --signer", lines[0], "--signer", lines[1])
    assert "not in the keyring" in made.out
    assert os.environ["COWITNESS_SIGNERS"] == str(settings(*lines))  # the flags left no trace

    cli("enroll a")
    cli("open e --witness a")
    cli("attest e --as a --claim", '{"up": true}')
    assert cli("status e --json").json["claim"] == {"up": True}
    cli("verify")
    state = Path(os.environ["XDG_STATE_HOME"])
    assert private_keys_under(tmp_path) + private_keys_under(state) == []
    assert not (tmp_path / ".cowitness-keys").exists()
    assert len(list(state.rglob("*.latest"))) == 1

    assert "no-new-key" in cli("key rotate a", code=2).err
    assert private_keys_under(tmp_path) == []


def test_rotation_moves_keys_out_of_files_and_survives_an_outage(holder, cli, settings, tmp_path):
    cli("init")
    files = private_keys_under(tmp_path)
    (stranger := tmp_path / "stranger.pub").write_text(str(PrivateKey.generate().public))
    settings(*(f"{name}={holder.new(name)}" for name in ("ledger", "admin")))
    before = cli("checkpoint").out
    with holder.away() as cause:
        assert cause in cli("key rotate ledger", code=2).err
        assert cli("checkpoint").out == before
        cli("enroll early --public-key", stranger)  # the files still sign

    told = cli("key rotate admin").out
    (admins,) = (file for file in files if file.parent.name == "admin")
    assert f"The old key is still in {admins}\nThe ledger no longer accepts it." in told
    ledgers = cli("key rotate ledger --json").json["old_key_file"]
    assert sorted([admins, Path(ledgers)]) == sorted(files) == sorted(private_keys_under(tmp_path))
    assert len(Note.parse(cli("checkpoint").out.encode()).signatures) == 2

    for file in files:
        file.unlink()
    cli("enroll b")
    assert len(Note.parse(cli("checkpoint").out.encode()).signatures) == 1
    cli("verify")


def test_a_server_follows_a_rotation_answers_503_and_recovers(
    holder, settings, ledger, tmp_path, monkeypatch, caplog
):
    ledger.open("e", list("abcde"))
    with Serving(tmp_path / "ledger", tmp_path / "ledger-keys") as server:
        settings(f"ledger={holder.new('ledger')}")
        ledger.rotate("ledger")
        ledger.rotate("a", key=(own := holder.new("a")))
        client = server.client(signers={"a": own})
        client.attest("e", {"up": True}, by="a")
        before = ledger.checkpoint()

        monkeypatch.setattr(transport, "RETRY_SECONDS", 0)
        with holder.away() as cause:
            with raises("signer-failed", Unavailable) as caught:
                client.attest("e", {"up": True}, by="b")
            assert cause in caplog.text
            assert cause not in caught.value.message
            assert client.status("e").verdict == "PENDING"
        assert ledger.checkpoint() == before

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: client.attest("e", {"up": True}, by=name), "bcde"))
        assert client.status("e", by="a").claim == {"up": True}
    ledger.verify()


def test_a_cosigner_s_key_gets_a_memory_only_once(holder, cli, settings, tmp_path):
    settings(f"audit={holder.new('audit')}")
    assert "--init" in cli("cosigner audit --show-key", code=2).err
    vkey = VerifierKey.parse(cli("cosigner audit --init").out.strip())
    assert "wrong-cosigner" in cli("cosigner audit --init", code=2).err

    cosigner = Cosigner("audit", tmp_path / ".cowitness-cosigner", [LOG])
    with holder.away(), raises("signer-failed", Unavailable):
        cosigner.add_checkpoint(Log().request(0, 5))
    line = cosigner.add_checkpoint(Log().request(0, 5))
    assert Note.parse(Log().checkpoint(5)).merge(line).cosigned_at(vkey)
    assert private_keys_under(tmp_path) == []

    other = f"audit={holder.new('other')}"
    assert "wrong-cosigner" in cli("cosigner audit --show-key --signer", other, code=2).err
