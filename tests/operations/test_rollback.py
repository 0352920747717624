"""A database that is set back signs nothing more, until it is mended or succeeded."""

import json
import shutil
import sqlite3
from contextlib import ExitStack, closing
from itertools import count

import pytest

from cowitness.ledger import Ledger
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PrivateKey
from tests.harness import backend_of, private_key_of, registry_of
from tests.operations.scenes import agree, copy_keys, size
from tests.serving import Serving
from tests.support import TICK, enroll_cast, raises

ACTION = {"action": "refund", "policy": "majority", "any_claim": True, "by": "actor"}


@pytest.fixture
def reopen(tmp_path, keys):
    """Opens a copy of a backup, as if its file had been put back by hand."""
    places = (tmp_path / f"copy{n}" for n in count())
    with ExitStack() as stack:

        def put_back(backup, keyring=keys):
            place = shutil.copytree(backup.folder, next(places))
            return stack.enter_context(Ledger(place, keys=keyring))

        yield put_back


@pytest.fixture
def backup(ledger, tmp_path):
    agree(ledger, "x")
    return ledger.backup(tmp_path / "backup")


def test_a_successor_ends_a_rollback_and_earlier_actions_need_a_release(database, tmp_path, keys):
    with enroll_cast(Ledger.init(tmp_path / "first", keys=keys)) as first:
        agree(first, "x")
        key, kept = first.key(), first.backup(tmp_path / "backup")
        first.authorise("x", **ACTION)
        lost = first.checkpoint()
    Ledger.restore(tmp_path / "backup", database, keys=keys)
    with Ledger(database, keys=keys, trust=key) as ledger:
        for attempt in (lambda: ledger.authorise("x", **ACTION), ledger.verify):
            with raises("rollback") as caught:
                attempt()
            assert "Actions in the lost tail may have run." in caught.value.message
        assert ledger.checkpoint() == kept.checkpoint
        assert [each.state for each in ledger.rollbacks()] == ["open"]

        done = ledger.start_successor(reason="The disk died.", origin="example.com/second")
        assert done.key == ledger.key()
        assert done.checkpoint.startswith("example.com/second\n")
        with raises("maybe-ran"):
            ledger.authorise("x", **ACTION)
        ledger.release("x", "refund", reason="It was never paid.", by="resolver")
        ledger.authorise("x", **ACTION)
        agree(ledger, "y")
        ledger.authorise("y", **ACTION)

        (loss,) = ledger.rollbacks()
        assert (loss.state, loss.lost, loss.found) == ("succeeded", lost, kept.checkpoint)
        assert not ledger.compare_checkpoint(lost).included
        assert ledger.compare_checkpoint(kept.checkpoint).included
        ledger.verify(trust=key)


def test_writers_with_other_keyrings_stop_and_go_on_together(database, tmp_path, keys):
    with enroll_cast(Ledger.init(tmp_path / "first", keys=keys)) as first:
        first.backup(tmp_path / "backup")
        receipt = agree(first, "x")
    here, there = copy_keys(keys, tmp_path / "here"), copy_keys(keys, tmp_path / "there")
    assert Ledger.restore(tmp_path / "backup", database, keys=here).rollback is None
    with Ledger(database, keys=here) as one, Ledger(database, keys=there) as other:
        for n in range(3):
            agree(other, f"unnoticed{n}")
        with raises("rollback") as caught:
            one.compare_checkpoint(receipt.checkpoint)
        assert "another history" in caught.value.message
        with raises("split-view"):
            other.verify()
        with raises("rollback"):
            agree(other, "y")
        one.start_successor(reason="Restored by mistake.")
        agree(other, "y")
    with Ledger(database, keys=keys) as third:
        agree(third, "z")
        third.verify()


def test_a_reported_checkpoint_outlasts_a_second_restore(ledger, backup, reopen, keys, tmp_path):
    other = copy_keys(keys, tmp_path / "other")
    with raises("rollback"):
        reopen(backup, other).compare_checkpoint(agree(ledger, "y").checkpoint)
    with raises("rollback"):
        reopen(backup, other).enroll("f")


def test_a_running_process_notices_with_no_file_beside_the_key(ledger, backup, keys, tmp_path):
    agree(ledger, "y")
    ledger.backup(tmp_path / "whole")
    shutil.rmtree(keys / "@checkpoints")
    with (
        closing(sqlite3.connect(tmp_path / "backup/ledger.sqlite")) as old,
        closing(sqlite3.connect(tmp_path / "ledger/ledger.sqlite")) as live,
    ):
        old.backup(live)
    with raises("rollback"):
        ledger.enroll("f")
    assert Ledger.restore(tmp_path / "whole", tmp_path / "ledger").rollback is None
    ledger.enroll("f")
    assert [each.state for each in ledger.rollbacks()] == ["restored"]
    ledger.verify()


def test_a_stopped_ledger_can_be_read_and_records_no_deadline(ledger, reopen, tmp_path):
    ledger.open("due", ["a", "b"], deadline=TICK)
    backup = ledger.backup(tmp_path / "backup")
    ledger.enroll("f")
    old = reopen(backup)
    backend_of(old).record_deadlines()
    assert [(each.verdict, each.receipt) for each in old.events()] == [("CONSENSUS_FAILED", None)]
    assert size(old) == backup.size


def test_a_restore_to_before_a_rotation(ledger, backup, reopen, keys, tmp_path):
    first = registry_of(ledger).ledger_keys[0].key
    ledger.rotate("ledger")
    lost = Checkpoint.peek(agree(ledger, "y").checkpoint.encode())
    by_new_key_alone = lost.sign(private_key_of(ledger, "ledger"))
    old = reopen(backup, copy_keys(keys, tmp_path / "other"))
    with raises("rollback"):
        old.compare_checkpoint(by_new_key_alone)
    old.start_successor(reason="The disk died.")
    assert registry_of(old).ledger_keys[-1].key == first
    old.rotate("ledger")
    old.verify()


def test_a_revoked_key_gains_nothing_from_a_restore(ledger, backup, reopen):
    ledger.open("y", ["a"])
    ledger.revoke("a", reason="Leaked.")
    with raises("rollback"):
        reopen(backup).attest("x", {"status": "up"}, by="a", amend=True)


def test_a_restore_to_before_a_successor(ledger, backup, reopen, keys, tmp_path):
    agree(ledger, "y")
    whole_first = ledger.backup(tmp_path / "whole")
    second = reopen(backup)
    second.start_successor(reason="Once.", origin="second")
    lagging = shutil.copytree(keys, tmp_path / "lagging")
    agree(second, "z")

    third = reopen(whole_first)  # all that the first origin ever signed, and none of the second
    with raises("rollback"):
        third.enroll("f")
    with raises("origin-used"):
        third.start_successor(reason="Twice.", origin="second")
    done = third.start_successor(reason="Twice.")
    (entry,) = third.log(start=done.index)
    assert (entry.record["lost_origin"], entry.record["lost_size"]) == ("second", size(second))
    third.enroll("f")
    third.verify()
    reopen(third.backup(tmp_path / "third"), lagging).enroll("g")
    with raises("rollback"):
        second.enroll("f")


def test_only_the_ledgers_own_signature_stops_it(ledger, keys, tmp_path):
    origin = ledger.key().partition("+")[0]
    with Ledger.init(tmp_path / "neighbour", keys=keys) as neighbour:
        for note, code in [
            (Checkpoint(origin, 999, bytes(32)).sign(PrivateKey.generate()), "unknown-key"),
            (ledger.checkpoint().replace(f"\n{size(ledger)}\n", "\n999\n"), "bad-signature"),
            (neighbour.checkpoint(), "unknown-key"),
            ("hello", "bad-note"),
        ]:
            with raises(code):
                ledger.compare_checkpoint(note)
    ledger.enroll("f")
    assert ledger.rollbacks() == []


def test_a_successor_needs_an_admin_and_a_cause(ledger):
    with raises("no-rollback"):
        ledger.start_successor(reason="Why not?")
    with raises("missing-role"):
        ledger.start_successor(reason="All was lost.", force=True, by="a")
    ledger.start_successor(reason="All was lost.", force=True)
    ledger.verify()


def test_a_server_stops_and_then_follows_a_successor(ledger, backup, keys, tmp_path):
    receipt = agree(ledger, "y")
    Ledger.restore(backup.folder, tmp_path / "served")
    with (
        Serving(tmp_path / "served", keys) as server,
        Ledger(tmp_path / "served", keys=keys) as own,
    ):
        client = server.client(trust=ledger.key())
        assert client.status("x").verdict.proceeds
        with raises("rollback"):
            own.compare_checkpoint(receipt.checkpoint)
        with raises("rollback"):
            client.open("z", ["a"])
        own.start_successor(reason="The disk died.")
        client.open("z", ["a"])
        with raises("needs-database"):
            client.backup(tmp_path / "remote")


def test_the_commands(ledger, cli, keys, tmp_path, monkeypatch):
    assert cli("backup backup --ledger ledger --json").json["size"] == size(ledger)
    (tmp_path / "receipt.json").write_text(json.dumps(agree(ledger, "x").to_json()))
    assert "holds all" in cli("compare-checkpoint receipt.json --ledger ledger").out
    assert "warning: Rollback" in cli("restore backup --ledger known --keys ledger-keys").err

    monkeypatch.setenv("COWITNESS_KEYS", str(copy_keys(keys, tmp_path / "other")))
    assert "compare-checkpoint" in cli("restore backup").out
    assert "No rollback" in cli("rollbacks").err
    assert "may have run" in cli("compare-checkpoint receipt.json", code=1).err
    assert "error (rollback)" in cli("enroll f", code=1).err
    assert "signs nothing" in cli("rollbacks").out
    assert "Repeat any erasure" in cli("successor --reason 'The disk died.'").out
    cli("enroll f")
    (tmp_path / "empty.json").write_text("{}")
    assert "bad-checkpoint" in cli("compare-checkpoint empty.json", code=2).err
