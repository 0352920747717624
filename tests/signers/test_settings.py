"""How signers are named, and who may name them."""

import os

import pytest

from cowitness.ledger import InvalidInput, Ledger, Unavailable
from cowitness.signing.signers.lookup import SignerSettings
from tests.signers.holders import private_keys_under
from tests.support import raises


def names():
    return [each.name for each in SignerSettings().current()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_and_files_as_people_write_them(settings, monkeypatch, encoding):
    file = settings()
    text = "# Ours\r\n\r\n  Zoë Ames = command:sign --key=a=command:b \r\na=b=ssh-agent:a.pub"
    file.write_text(text, encoding=encoding)
    monkeypatch.setenv("COWITNESS_SIGNERS", f"first=command:sign\n{file}\n")
    assert names() == ["first", "Zoë Ames", "a=b"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pkcs11:token=t?pin-value=4711", "is not NAME=SIGNER"),
        ("a=vault:4711", "is not NAME=SIGNER"),
        ("signers-4711", "by its whole path"),
        ("/no/such/file", "No such file"),
        ("/", "Is a directory"),
        ("admin=command:", "empty"),
        ("admin=command:sign '4711", "open quote"),
        ("admin=command:./sign 4711", "whole path"),
        ("admin=ssh-agent:", "none of the known forms"),
    ],
)
def test_a_bad_line_is_refused_without_being_repeated(cli, tmp_path, line, cause):
    said = cli("init --signer", line, code=2).err
    assert "bad-signer" in said
    assert cause in said
    assert "4711" not in said
    assert list(tmp_path.iterdir()) == []
    assert "COWITNESS_SIGNERS" not in os.environ


def test_a_slip_in_a_name_puts_no_key_on_disk(cli, tmp_path):
    assert "'admn'" in cli("init --signer admn=command:sign", code=2).err
    assert "'b'" in cli("key new a --signer b=command:sign", code=2).err
    assert private_keys_under(tmp_path) == []
    cli("init")
    for line in ("enroll a", "key rotate admin", "cosigner audit --show-key"):
        assert "bad-signer" in cli(f"{line} --signer b=command:sign", code=2).err
    assert len(private_keys_under(tmp_path)) == 2
    assert "keeps its key" in cli("enroll admin --update --signer admin=command:sign").err


def test_a_file_that_others_may_change_is_refused(settings, tmp_path, monkeypatch):
    file = settings("a=command:sign")
    (shared := tmp_path / "shared").mkdir()
    (shared / "link").symlink_to(file)
    monkeypatch.setenv("COWITNESS_SIGNERS", str(shared / "link"))
    for path, mode in ((file, 0o620), (file, 0o602), (tmp_path, 0o770), (shared, 0o707)):
        path.chmod(mode)
        with raises("bad-signer", InvalidInput) as caught:
            names()
        assert f"Other users may change {path}," in caught.value.message
        path.chmod(0o700)
    shared.chmod(0o1777)
    assert names() == ["a"]

    if os.geteuid() == 0:
        os.chown(file, 1, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: -1)
    with raises("bad-signer"):
        names()


def test_a_file_that_goes_bad_is_an_outage_until_it_is_mended(ledger, settings, tmp_path):
    with Ledger(tmp_path / "ledger") as running:
        settings("", "half a line")
        with raises("signer-failed", Unavailable) as caught:
            running.enroll("f")
        assert "Line 2 of" in caught.value.message
        settings()
        running.enroll("f")


@pytest.mark.parametrize("given", ["0", "-1", "nan", "inf", "soon"])
def test_a_time_limit_is_a_number_of_seconds(monkeypatch, cli, given):
    monkeypatch.setenv("COWITNESS_SIGNER_SECONDS", given)
    assert "COWITNESS_SIGNER_SECONDS" in cli("init --signer admin=command:sign", code=2).err
