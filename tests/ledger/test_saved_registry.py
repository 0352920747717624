"""A large registry is checked once, and what is saved of it hides no change."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from cowitness.consensus import ConsensusPolicy, rulebook
from cowitness.ledger import Ledger, VerificationFailed
from cowitness.ledger.reading import saved
from tests.audit.forging import sql
from tests.harness import backend_of, registry_of
from tests.serving import Serving
from tests.support import raises


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(saved, "WORTH_SAVING", 4)
    return tmp_path / "cache" / "cowitness" / "registries"


@pytest.fixture(params=["local", "remote"])
def checked(request, ledger, tmp_path, monkeypatch):
    """Reads through a new handle, and gives how many of the registry's entries that checked."""
    location = request.getfixturevalue("server").url if request.param == "remote" else None
    replays, replay = [], rulebook.replay_registry

    def counted(registry, entries):
        replays.append((registry, entries := list(entries)))
        replay(registry, entries)

    def read():
        replays.clear()
        with Ledger(location or tmp_path / "ledger", keys=tmp_path / "ledger-keys") as fresh:
            assert fresh.principals() == ledger.principals()
            own = registry_of(fresh)
        return sum(len(entries) for registry, entries in replays if registry is own)

    monkeypatch.setattr(rulebook, "replay_registry", counted)
    read()
    return read


def edit(folder, *statements):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as database, database:
        for statement in statements:
            database.execute(statement)


def test_a_loaded_registry_is_the_one_that_was_saved(ledger):
    ledger.add_policy(ConsensusPolicy(name="strict", rule="unanimous"))
    ledger.rotate("a")
    ledger.rotate("ledger")
    ledger.revoke("b", reason="stolen", since=3)
    ledger.enroll("c", roles=["admin"], update=True, org="acme")
    registry = registry_of(ledger)
    file = saved.SavedRegistry("any")
    file.keep(registry)
    loaded = file.read().registry
    assert vars(loaded) == vars(registry)
    assert list(loaded.entries) == list(registry.entries)


def test_only_new_entries_are_checked_again(ledger, checked):
    assert checked() == 0
    ledger.revoke("a", reason="left")
    assert checked() <= 1


def test_a_writer_keeps_every_rule_on_a_saved_registry(ledger, tmp_path):
    ledger.open("e", ["a", "b"])
    ledger.revoke("a", reason="left")
    ledger.enroll("f", "g", "h", "i")
    ledger.principals()
    with Ledger(tmp_path / "ledger") as fresh:
        with raises("revoked"):
            fresh.attest("e", {"up": True}, by="a")
        with raises("name-taken"):
            fresh.enroll("B")
        with raises("last-admin"):
            fresh.revoke("admin", reason="left")
        fresh.attest("e", {"up": True}, by="b")
        fresh.verify()


@pytest.mark.parametrize("damage", ["cut", "flipped", "writable by others", "no folder"])
def test_a_file_that_cannot_be_trusted_is_passed_over(checked, folder, damage):
    for path in list(folder.iterdir()):
        data = path.read_bytes()
        if damage == "writable by others":
            path.chmod(0o666)
        else:
            path.write_bytes(data[:-9] if damage == "cut" else data.replace(b"actor", b"admin"))
    if damage == "no folder":
        shutil.rmtree(folder)
        folder.touch()
    assert checked() == 10


def test_an_entry_edited_after_it_was_saved_is_still_caught(ledger, tmp_path, folder):
    ledger.principals()
    assert any(folder.iterdir())
    forged = "CAST(replace(CAST(entry AS TEXT), 'witness', 'witnesS') AS BLOB)"
    edit(
        tmp_path / "ledger",
        "DROP TRIGGER no_update",
        f"UPDATE entries SET entry = {forged} WHERE idx = 3",
    )
    with pytest.raises(VerificationFailed), Ledger(tmp_path / "ledger") as fresh:
        fresh.principals()


def test_a_revocation_that_a_server_once_left_out_is_not_lost_for_good(ledger, tmp_path):
    def revoked():
        with Ledger(server.url, keys=tmp_path / "ledger-keys") as client:
            return [each.name for each in client.principals() if each.revoked]

    index = ledger.revoke("a", reason="left").index
    ledger.open("e", ["b"])
    with Serving(tmp_path / "ledger", tmp_path / "ledger-keys") as server:
        sql(ledger, "DELETE FROM filing WHERE idx = ?", index)
        backend_of(server.service.ledger).forget()
        assert revoked() == []
        server.service.ledger.rebuild()
        assert revoked() == ["a"]


def test_a_client_does_not_keep_the_registry_of_another_history(ledger, tmp_path):
    keys = [shutil.copytree(tmp_path / "ledger-keys", tmp_path / name) for name in ("k1", "k2")]
    for folder in ("one", "other"):
        ledger.backup(tmp_path / folder)
    port = 0
    for name, own in zip(("one", "other"), keys, strict=True):
        with Ledger(tmp_path / name, keys=own) as fork:
            fork.enroll(name)
        with Serving(tmp_path / name, own, port=port) as server:
            port = server.port
            assert server.client("a").principals()[-1].name == name
