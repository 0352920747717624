"""A rollback is noticed with no keyring, or with one that cannot be written."""

import os
import shutil
from pathlib import Path

import pytest

from cowitness.ledger import Ledger
from cowitness.ledger.remote.pins import PinFile
from cowitness.signing import PrivateKey
from tests.support import raises


@pytest.fixture
def signers():
    return {name: PrivateKey.generate() for name in ("ledger", "admin")}


def enroll(location, name, **terms):
    with Ledger(location, **terms) as ledger:
        ledger.enroll(name, key=PrivateKey.generate().public)


def block(folder):
    """As a read-only folder, even for root."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.touch()


def test_with_no_keyring_from_any_working_folder(signers, tmp_path, caplog):
    one, two = ({"keys": tmp_path / each / ".cowitness-keys", "signers": signers} for each in "12")
    Ledger.init(tmp_path / "ledger", **one).close()
    shutil.copytree(tmp_path / "ledger", tmp_path / "old")
    one["keys"].mkdir(parents=True)  # as a principal's key would
    enroll(tmp_path / "ledger", "a", **one)
    with raises("rollback"):
        enroll(tmp_path / "old", "b", **two)
    assert not caplog.text


def test_with_a_read_only_keyring(ledger, tmp_path, caplog):
    keys = tmp_path / "ledger-keys"
    ledger.backup(tmp_path / "old")
    block(keys / "@checkpoints")
    for name in "fg":
        enroll(tmp_path / "ledger", name)
    assert caplog.text.count("an earlier restore would have gone unnoticed") == 1
    with raises("rollback") as caught:
        enroll(tmp_path / "old", "h", keys=keys)
    assert os.environ["XDG_STATE_HOME"] in caught.value.message


def test_with_no_place_at_all_it_says_so_each_time_that_begins(ledger, tmp_path, caplog):
    folder, state = tmp_path / "ledger-keys/@checkpoints", Path(os.environ["XDG_STATE_HOME"])
    for times in (1, 2):
        block(folder)
        block(state / "cowitness/@checkpoints")
        for name in "xy":
            ledger.enroll(f"{name}{times}")
        assert caplog.text.count("No checkpoint can be kept") == times
        folder.unlink()
        ledger.enroll(f"z{times}")


def test_a_pin_in_a_read_only_keyring_holds_and_a_new_keyring_has_none(tmp_path, monkeypatch):
    assert PinFile(tmp_path / "keys", "url", "key").swap(b"", b"first")
    access = os.access

    def read_only(path, mode):
        return access(path, mode) and not (mode == os.W_OK and "keys" in Path(path).parts)

    monkeypatch.setattr(os, "access", read_only)
    assert (slot := PinFile(tmp_path / "keys", "url", "key")).get() == b"first"
    assert slot.swap(b"first", b"second")
    assert slot.path.is_relative_to(os.environ["XDG_STATE_HOME"])
    assert PinFile(tmp_path / "keys", "url", "key").get() == b"second"
    assert PinFile(tmp_path / "new", "url", "key").get() == b""


def test_what_a_client_has_seen_outlasts_it_on_a_read_only_keyring(tmp_path, caplog):
    block(tmp_path / "keys/@servers")
    assert PinFile(tmp_path / "keys", "url", "key").swap(b"", b"seen")
    assert PinFile(tmp_path / "keys", "url", "key").get() == b"seen"
    assert not caplog.text

    block(Path(os.environ["XDG_STATE_HOME"], "cowitness/@servers"))
    assert (slot := PinFile(tmp_path / "keys", "url", "key")).swap(b"", b"seen")
    assert slot.get() == b"seen"
    assert "will not outlive" in caplog.text
