import shutil

from cowitness.ledger import Ledger
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PrivateKey
from cowitness.signing.notes import Note, VerifierKey
from tests.harness import private_key_of
from tests.operations.scenes import agree, copy_keys, size
from tests.support import raises

UP, DOWN = {"status": "up"}, {"status": "down"}


def test_a_rotated_key_carries_on_in_open_events_and_the_old_one_is_dead(ledger):
    ledger.open("x", ["a", "b"])
    ledger.attest("x", UP, by="a")
    stale = ledger.batch().__enter__()
    stale.attest("x", UP, by="b")
    for name in ("a", "b", "admin"):
        ledger.rotate(name)
    with raises("retired-key"), stale:
        pass
    ledger.attest("x", UP, by="b")
    assert ledger.status("x").claim == UP
    with raises("key-taken"):
        ledger.rotate("a", key=private_key_of(ledger, "c"))
    ledger.verify()


def test_the_ledgers_first_key_vouches_for_all_that_follow(ledger, keys, tmp_path):
    first, before = ledger.key(), agree(ledger, "x")
    with Ledger(tmp_path / "ledger", keys=keys) as other:
        agree(other, "y")
        ledger.rotate("ledger")
        both = agree(other, "z").checkpoint.encode()
    for key in (first, ledger.key()):
        assert Checkpoint.open(both, VerifierKey.parse(key)).size == size(ledger)

    (keys / "ledger" / f"{VerifierKey.parse(first).key.raw[:8].hex()}.pem").unlink()
    with Ledger(tmp_path / "ledger", keys=keys) as later:
        assert len(Note.parse(agree(later, "w").checkpoint.encode()).signatures) == 1
        later.verify(trust=first, since=before.checkpoint)


def test_a_server_without_the_new_key_writes_nothing_until_it_has_it(ledger, keys, tmp_path):
    with Ledger(tmp_path / "ledger", keys=copy_keys(keys, tmp_path / "other")) as other:
        agree(other, "x")
        ledger.rotate("ledger")
        with raises("no-private-key"):
            agree(other, "y")
        shutil.copytree(keys / "ledger", tmp_path / "other/ledger", dirs_exist_ok=True)
        agree(other, "y")
        other.verify()


def test_a_plain_revocation_leaves_what_was_signed(ledger):
    agree(ledger, "x")
    ledger.open("y", ["a", "b"])
    assert ledger.revoke("a", reason="Retired.").changed == []
    assert ledger.status("x").verdict == "CONSENSUS_REACHED"
    with raises("revoked"):
        ledger.attest("y", UP, by="a")
    with raises("last-admin"):
        ledger.revoke("admin", reason="Oops.")
    ledger.verify()


def test_a_compromise_undoes_the_verdicts_that_the_key_swayed(ledger):
    agree(ledger, "before")
    since = size(ledger)
    agree(ledger, "swayed")
    ledger.open("spare", ["a", "b", "c"])
    for name in "abc":
        ledger.attest("spare", DOWN, by=name)
    for event in ("before", "swayed", "spare"):
        ledger.authorise(event, action="page", policy="majority", any_claim=True, by="b")

    done = ledger.revoke("a", reason="Leaked.", since=since)
    assert done.changed == ["swayed"]
    assert [(each.event, each.action) for each in done.actions] == [("swayed", "page")]
    assert {each.event: each.verdict.proceeds for each in ledger.events()} == {
        "before": True,
        "swayed": False,
        "spare": True,
    }
    assert ledger.revoke("a", reason="Earlier than we thought.", since=0).changed == ["before"]
    ledger.verify()


def test_manifests_and_enrolments_by_a_compromised_key_stand(ledger):
    ledger.enroll("deputy", roles=["admin", "opener"])
    ledger.enroll("f", by="deputy")
    ledger.open("x", ["a", "f"], by="deputy")
    ledger.revoke("deputy", reason="Leaked.", since=0)
    for name in "af":
        ledger.attest("x", UP, by=name)
    assert ledger.status("x").claim == UP
    ledger.verify()


def test_a_key_that_an_admin_replaced_counts_only_in_later_events(ledger):
    ledger.open("earlier", ["a", "b"])
    ledger.enroll("a", key=PrivateKey.generate(), update=True)
    ledger.rotate("a")  # which must not launder it
    with raises("unknown-event"):
        ledger.attest("earlier", UP, by="a")
    with raises("key-too-new"), ledger.batch() as batch:
        batch.attest("earlier", UP, by="b")  # which shows it the event all the same
        batch.attest("earlier", UP, by="a")
    agree(ledger, "later")
    assert ledger.status("later").claim == DOWN
    ledger.verify()


def test_an_update_says_which_roles_it_took_away(ledger, cli):
    assert "a is no longer: witness." in cli("enroll a --update --role opener --ledger ledger").err
    assert not cli("enroll a --update --role opener --role actor --ledger ledger").err
