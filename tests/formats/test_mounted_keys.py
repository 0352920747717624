"""Keys that something else put in the keyring, and syncing those that we write."""

import errno
import fcntl
import os

import pytest

from cowitness.ledger import Ledger
from cowitness.signing.keyfiles import private_key_pem
from cowitness.signing.keys import PrivateKey
from cowitness.signing.signers.keyring import Keyring
from tests.support import raises

KEY, OTHER = PrivateKey(b"1" * 32), PrivateKey(b"2" * 32)


def mount(folder, mode=0o440, **files):
    """As the kubelet lays a secret out: each file is a link, through a link, to a dated folder."""
    dated = folder / "..2026_04_20_10_00_00.123"
    dated.mkdir(parents=True)
    (folder / "..data").symlink_to(dated.name)
    for name, data in files.items():
        (dated / name).write_bytes(data)
        (dated / name).chmod(mode)
        (folder / name).symlink_to(f"..data/{name}")
    folder.chmod(0o555)


@pytest.mark.parametrize("under", ["alice", "."])
def test_a_mounted_secret_signs_locally_and_through_a_server(ledger, server, tmp_path, under):
    pems = {"a": private_key_pem(OTHER), "ssh-privatekey": private_key_pem(KEY)}
    mount(tmp_path / "pod" / under, readme=b"No key.", **pems)
    ledger.enroll("alice", key=KEY.public)
    ledger.open("e", ["alice"])
    with Ledger(server.url, keys=tmp_path / "pod", by="alice") as alice:
        alice.attest("e", {"up": True})
        assert alice.status("e").claim == {"up": True}


def test_the_ledgers_own_key_can_be_mounted(ledger, tmp_path):
    held = Keyring(tmp_path / "ledger-keys")
    for name in ("ledger", "admin"):
        mount(tmp_path / "pod" / name, key=private_key_pem(held.newest(name)))
    with Ledger(tmp_path / "ledger", keys=tmp_path / "pod") as mounted:
        mounted.enroll("alice")
    ledger.verify()


@pytest.mark.parametrize(
    ("mode", "passphrase", "code"),
    [(0o644, None, "exposed-key"), (0o460, None, "exposed-key"), (0o440, "x", "passphrase-needed")],
)
def test_a_mounted_key_that_cannot_be_used_says_why(tmp_path, mode, passphrase, code):
    mount(tmp_path / "alice", mode, key=private_key_pem(KEY, passphrase))
    with raises(code):
        Keyring(tmp_path).get("alice", KEY.public)
    with raises(code):
        Keyring(tmp_path).all("alice")


def test_only_the_key_that_was_asked_for_is_taken(tmp_path):
    mount(tmp_path / "pod", key=private_key_pem(OTHER))
    keyring = Keyring(tmp_path / "pod")
    assert (keyring.has("alice", OTHER.public), keyring.has("alice", KEY.public)) == (True, False)
    assert (keyring.newest("admin"), keyring.all("ledger")) == (None, [])
    with raises("no-private-key"):
        keyring.get("alice", KEY.public)


@pytest.mark.parametrize("fault", [None, errno.ENOTSUP, errno.EIO])
def test_a_new_key_is_flushed_from_the_drives_cache_where_there_is_a_call_for_it(
    tmp_path, monkeypatch, fault
):
    full, plain = [], []

    def control(descriptor, command):
        if fault:
            raise OSError(fault, os.strerror(fault))
        full.append((os.fstat(descriptor).st_ino, command))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", plain.append)
    if fault == errno.EIO:
        with raises("keyring-unavailable"):
            Keyring(tmp_path).add("a", KEY)
        return
    Keyring(tmp_path).add("a", KEY)
    (path,) = tmp_path.glob("a/*")
    wanted = {(each.stat().st_ino, 51) for each in (path, path.parent, tmp_path)}
    assert (wanted <= set(full), bool(plain)) == (not fault, bool(fault))
