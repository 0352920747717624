"""The log against what the auditor knows from elsewhere: keys, checkpoints, cosigners, state."""

import json
import shutil
import time

import pytest

from cowitness.ledger import Ledger, VerificationFailed, verify_export
from cowitness.signing.keys import PrivateKey
from cowitness.signing.notes import Note, VerifierKey, cosign
from tests.audit.forging import Log, retold, sql
from tests.every_record import DOWN, UP, witness
from tests.harness import registry_of
from tests.support import raises


def says(lines, words):
    return any(words in line for line in lines)


def test_any_key_in_the_chain_may_be_the_trusted_one(original, full):
    first, rotated, succeeded = map(str, registry_of(full).ledger_keys)
    for key, words in (first, "2 recorded changes"), (rotated, "1 recorded"), (succeeded, "signed"):
        report = verify_export(original.export, trust=key)
        assert (report.trusted_key, report.key) == (key, succeeded)
        assert says(report.checked, words)
    assert says(report.notes, "successor at entry")


def test_an_unknown_key_is_not_called_tampering(original, ledger, monkeypatch, tmp_path):
    (tmp_path / "key").write_text(ledger.key() + "\r\n", encoding="utf-16")
    monkeypatch.setenv("COWITNESS_TRUST", str(tmp_path / "key"))
    with raises("unknown-key", VerificationFailed) as caught:
        verify_export(original.export)
    assert "sound in itself" in caught.value.message and caught.value.index is None
    assert ledger.verify().trusted_key == ledger.key()


def test_since_catches_a_cut_tail_and_a_replaced_log(ledger, tmp_path):
    ledger.export(tmp_path / "old")
    receipt = witness(ledger, "e", a=UP)
    for since in (receipt, json.dumps(receipt.to_json()), ledger.checkpoint().strip()):
        ledger.verify(since=since)
        with raises("rollback"):
            verify_export(tmp_path / "old", since=since)
    with Ledger.init(tmp_path / "new") as new, raises("unknown-key"):
        new.verify(since=receipt)


def test_an_emptied_log_fails(ledger):
    since = ledger.checkpoint()
    sql(ledger, "DELETE FROM entries")
    with raises("missing-entry"):
        ledger.verify(since=since)
    sql(ledger, "UPDATE head SET size = 0, checkpoint = x''")
    with raises("no-genesis", VerificationFailed):
        ledger.verify(since=since)


def test_a_checkpoint_that_was_edited_proves_nothing(ledger):
    with raises("bad-signature"):
        ledger.verify(since=ledger.checkpoint().replace("\n10\n", "\n9\n"))


def test_a_restored_database_is_a_rollback_even_after_a_successor(ledger, tmp_path):
    before = witness(ledger, "kept", a=UP)
    ledger.backup(tmp_path / "backup")
    lost = witness(ledger, "lost", a=UP)
    with Ledger(tmp_path / "backup", keys=tmp_path / "ledger-keys") as restored:
        with raises("rollback") as caught:
            restored.verify()
        assert "may have run" in caught.value.message
        with raises("rollback"):
            restored.enroll("late")  # a read leaves a backup as it is, and a write marks it
        with Ledger(tmp_path / "backup", keys=tmp_path / "none") as keyless, raises("rollback"):
            keyless.verify()

        successor = restored.start_successor(reason="The disk died.")
        witness(restored, "later", a=UP, b=UP, c=UP)
        assert restored.verify(since=before).successors == 1
        with raises("lost-history") as caught:
            restored.verify(since=lost)
        assert caught.value.index == successor.index and "owns up" in caught.value.message


class Cosigners:
    def __init__(self, ledger):
        self.keys = {name: PrivateKey.generate() for name in "xyz"}
        lines = [
            f"witness {name} {VerifierKey(name, key.public, cosigner=True)}"
            for name, key in self.keys.items()
        ]
        self.policy = "\n".join([f"log {ledger.key()}", *lines, "group two 2 x y z", "quorum two"])

    def sign(self, note, names):
        parsed = Note.parse(note.encode())
        for name in names:
            parsed = parsed.merge(cosign(parsed.text, name, self.keys[name], int(time.time())))
        return bytes(parsed)


def test_a_quorum_vouches_for_the_prefix_that_it_covers(ledger, tmp_path):
    cosigners = Cosigners(ledger)

    def keep(names):
        note = cosigners.sign(ledger.checkpoint(), names)
        sql(ledger, "INSERT INTO cosigned VALUES (?, ?)", Log.of(ledger).size, note)

    witness(ledger, "first", a=UP)
    keep("x")
    with raises("no-quorum"):
        ledger.verify(trust=cosigners.policy)
    witness(ledger, "second", a=UP)
    keep("y")
    ledger.export(tmp_path / "export")
    for report in (
        ledger.verify(trust=cosigners.policy),
        verify_export(tmp_path / "export", trust=cosigners.policy),
    ):
        assert (report.cosigned, report.size) == (14, 18)
        assert says(report.not_checked, "The last 4 entries: not yet cosigned")

    def proven(event):
        (tmp_path / "proof").write_bytes(ledger.prove(event))
        return verify_export(tmp_path / "proof", trust=cosigners.policy)

    assert not says(proven("first").not_checked, "not yet cosigned")
    ledger.authorise(
        "first", action="go", policy="majority", any_claim=True, allow_single=True, by="a"
    )
    assert says(proven("first").not_checked, "not yet cosigned")
    with raises("no-quorum"):
        proven("second")


def test_a_cosigned_fork_is_a_split_view(ledger, tmp_path):
    cosigners = Cosigners(ledger)
    witness(ledger, "e", a=UP, b=UP, c=DOWN)
    with retold(ledger, tmp_path / "other", lambda entry: entry.record.by != "c") as other:
        forked = cosigners.sign(other.checkpoint(), "xy")
    ledger.export(tmp_path / "export")
    (tmp_path / "export/cosigned").mkdir()
    (tmp_path / "export/cosigned/0").write_bytes(forked)
    with raises("split-view"):
        verify_export(tmp_path / "export", trust=cosigners.policy)


def test_a_saved_state_reads_only_what_is_new(ledger, tmp_path):
    state = tmp_path / "state"
    witness(ledger, "e", a=UP, b=DOWN, c=None)
    witness(ledger, "gone", a={"secret": "hunter2"})
    first = ledger.verify(state=state)
    assert not any(b"hunter2" in p.read_bytes() for p in state.rglob("*") if p.is_file())
    ledger.attest("e", DOWN, by="c")
    ledger.erase("gone", reason="It is a password.")
    ledger.export(tmp_path / "export")
    whole = ledger.verify()

    sql(ledger, "UPDATE entries SET entry = 'junk' WHERE idx = 3")
    shutil.copytree(state, tmp_path / "copy")
    for report in (
        ledger.verify(state=state),
        verify_export(tmp_path / "export", state=tmp_path / "copy"),
    ):
        assert report.resumed_at == first.size and says(report.not_checked, "not read again")
        assert (report.kinds, report.verdicts, report.erasures) == (whole.kinds, whole.verdicts, 1)
    assert ledger.verify(state=state).resumed_at == whole.size


def test_a_saved_state_catches_forks_and_survives_failures(ledger, tmp_path):
    state = tmp_path / "state"
    ledger.export(tmp_path / "old")
    witness(ledger, "e", a=UP, b=UP, c=DOWN)
    size = ledger.verify(state=state).size
    with raises("rollback"):
        verify_export(tmp_path / "old", state=state)
    with retold(ledger, tmp_path / "other", lambda entry: entry.record.by != "c") as other:
        witness(other, "more", a=UP)
        with raises("split-view"):
            other.verify(state=state)
        with raises("unknown-key"):
            Ledger.init(tmp_path / "new").verify(state=state)
    witness(ledger, "next", a=UP)
    with raises("split-view"):  # a failure after the replay, which had taken the new entries in
        ledger.verify(state=state, since=other.checkpoint())
    assert ledger.verify(state=state).resumed_at == size


def test_a_state_made_from_a_redacted_export_remembers_that(ledger, tmp_path):
    witness(ledger, "e", a=UP)
    ledger.export(tmp_path / "redacted", redact=True)
    ledger.export(tmp_path / "whole")
    verify_export(tmp_path / "redacted", state=tmp_path / "state")
    assert verify_export(tmp_path / "whole", state=tmp_path / "state").withheld == 2
    with raises("redacted"):
        verify_export(tmp_path / "whole", state=tmp_path / "state", require_content=True)


@pytest.mark.parametrize("name", ["ledger", "ledger-keys", "ledger/ledger.sqlite"])
def test_a_state_is_never_put_over_something_else(ledger, tmp_path, name):
    with raises("bad-state"):
        ledger.verify(state=tmp_path / name)
