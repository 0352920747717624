"""An operator who holds the ledger's key signs whatever it likes. The rules still hold it."""

from dataclasses import replace

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry
from cowitness.consensus.records.events import ConsensusVerdict, Reconciliation
from cowitness.ledger import VerificationFailed, verify_export
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PrivateKey
from tests.audit.forging import Log, retold
from tests.every_record import DOWN, UP, witness
from tests.support import raises


def swapped(log, old, *new):
    entries = log.parsed()
    return [*entries[: old.index], *new, *entries[old.index + 1 :]]


def forged_verdict(log):
    receipt = log.find("reconciliation", "split")
    minority = log.find("reconciliation", "erased").record.claim
    return swapped(log, receipt, log.forge(receipt, claim=minority)), receipt.index, "wrong-receipt"


def unnamed_dissenter(log):
    receipt = log.find("reconciliation", "split")
    return swapped(log, receipt, log.forge(receipt, dissenters=())), receipt.index, "wrong-receipt"


def dropped_dissenter(log):
    dissent, receipt = (
        log.find("recollection", "split", by="c"),
        log.find("reconciliation", "split"),
    )
    return swapped(log, dissent), receipt.index - 1, "wrong-receipt"


def missing_escalation(log):
    halt = log.find("escalation", "resolved")
    return swapped(log, halt), halt.index, "missing-receipt"


def escalation_as_consensus(log):
    halt = log.find("escalation", "resolved")
    terms = {name: value for name, value in halt.record if name not in ("resolvers", "teams")}
    record = Reconciliation(**terms | {"verdict": ConsensusVerdict.CONSENSUS_REACHED})
    return swapped(log, halt, log.forge(replace(halt, record=record))), halt.index, "wrong-receipt"


def verdict_before_any_testimony(log):
    receipt, first = log.find("reconciliation", "split"), log.find("recollection", "split")
    return swapped(log, first, receipt), first.index, "unearned-receipt"


def _signed_by_operator(log, entry):
    forged = log.forge(entry, log.keyring.newest("ledger"))
    return swapped(log, entry, forged), entry.index, "unknown-key"


def forged_recollection(log):
    return _signed_by_operator(log, log.find("recollection", "split"))


def forged_finding(log):
    return _signed_by_operator(log, log.find("finding"))


def forged_resolution(log):
    return _signed_by_operator(log, log.find("resolution"))


def recollection_from_another_event(log):
    own, other = (log.find("recollection", event, by="b") for event in ("split", "outweighed"))
    moved = log.forge(other, event="split")
    return swapped(log, own, moved), own.index, "wrong-manifest"


def finding_by_a_witness(log):
    finding = log.find("finding")
    forged = log.forge(finding, log.keyring.newest("c"), by="c")
    return swapped(log, finding, forged), finding.index, "missing-role"


def resolution_by_the_admin(log):
    ruling = log.find("resolution")
    forged = log.forge(ruling, log.keyring.newest("admin"), by="admin")
    return swapped(log, ruling, forged), ruling.index, "missing-role"


def action_without_a_verdict(log):
    action, first = log.find("authorisation"), log.find("recollection", "split")
    return swapped(log, first, first, action), first.index + 1, "pending"


def action_on_a_halt(log):
    action = log.find("authorisation")
    halt = log.find("escalation", "resolved")
    forged = log.forge(action, event="resolved", receipt=halt.id)
    return swapped(log, halt, halt, forged), halt.index + 1, "halted"


def action_twice(log):
    action = log.find("authorisation")
    again = log.forge(action, nonce="0" * 32)
    return swapped(log, action, action, again), action.index + 1, "in-doubt"


def wrong_weights(log):
    """Even with the admin's key: the receipt names the policy that it was made under."""
    enacted = log.find("policy")
    lighter = enacted.record.policy.model_copy(update={"weights": {"a": 1}})
    terms = log.find("manifest-receipt", "outweighed")
    return swapped(log, enacted, log.forge(enacted, policy=lighter)), terms.index, "wrong-receipt"


def wrong_tally(log):
    receipt, other = (log.find("reconciliation", event) for event in ("outweighed", "split"))
    forged = log.forge(receipt, tally=other.record.tally)
    return swapped(log, receipt, forged), receipt.index, "wrong-receipt"


def deadline_ahead_of_time(log):
    deadline, first = log.find("deadline"), log.find("recollection", "split")
    early = log.forge(deadline, event="split", manifest=first.record.manifest)
    return swapped(log, first, early), first.index, "unearned-receipt"


def revocation_without_effect(log):
    revocation = log.find("revocation")
    return swapped(log, log.parsed()[revocation.index + 1]), revocation.index + 1, "missing-receipt"


def failure_by_the_operator(log):
    return _signed_by_operator(log, log.find("failure"))


def failure_without_its_halt(log):
    halt = log.find("escalation", "reopened")
    return swapped(log, halt), halt.index, "missing-receipt"


def _changed(log, entry, code, by=None, **changes):
    """Even with the key of its signer, or of another principal."""
    key = by and log.keyring.newest(by)
    forged = log.forge(entry, key, **changes | ({"by": by} if by else {}))
    return swapped(log, entry, forged), entry.index, code


def reopening_with_a_chosen_panel(log):
    return _changed(log, log.find("reopening"), "wrong-panel", witnesses=("a", "c"))


def reopening_under_the_old_version(log):
    return _changed(log, log.find("reopening"), "stale", version=1)


def new_question_by_the_opener(log):
    return _changed(log, log.find("reopening"), "cannot-reopen", "admin", as_resolver=False)


def reopening_from_outside_the_team(log):
    return _changed(log, log.find("reopening"), "not-permitted", "resolver")


def claim_from_the_round_before(log):
    later = log.find("recollection", "reopened", by="b")
    return _changed(log, later, "stale", manifest=log.find("manifest", "reopened").id)


def field_that_is_another_witnesses(log):
    own = log.find("recollection", "reopened", by="b")
    stated = log.find("recollection", "reopened", by="a", manifest=own.record.manifest)
    return _changed(log, own, "unknown-field", fields=stated.record.fields)


def action_without_its_approval(log):
    approval = log.find("approval", "reopened")
    return swapped(log, approval), approval.index, "needs-approval"


def approval_from_outside_the_team(log):
    return _changed(log, log.find("approval", "reopened"), "not-permitted", "resolver")


def approval_by_the_questions_author(log):
    return _changed(log, log.find("approval", "reopened"), "own-ruling", "cy")


def approval_that_has_lapsed(log):
    action = log.find("authorisation", "reopened")
    later = replace(action, time=action.time + 3601 * 10**6)
    return swapped(log, action, later), action.index, "needs-approval"


def approval_used_by_another_actor(log):
    return _changed(log, log.find("authorisation", "reopened"), "stale", "bot")


def action_without_a_condition(log):
    return _changed(log, log.find("authorisation", "split"), "unconditional", any_claim=False)


def undeclared_retry(log):
    action = log.find("authorisation", "reopened")
    return _changed(log, action, "undeclared-idempotent", idempotent=True)


def action_after_an_unknown_outcome(log):
    action, ended = (log.find(kind, "reopened") for kind in ("authorisation", "outcome"))
    again = log.forge(action, nonce="0" * 32)
    return swapped(log, ended, ended, again), ended.index + 1, "already-ran"


def retry_after_a_closure(log):
    closure, action = log.find("closure"), log.find("authorisation", action="note")
    again = log.forge(action, nonce="0" * 32, attempt=2)
    return swapped(log, closure, closure, again), closure.index + 1, "already-closed"


def closure_by_the_owner(log):
    return _changed(log, log.find("closure"), "own-action", "bob")


def action_under_a_changed_policy(log):
    version = log.find("policy", replaces=log.find("policy", minimums={"owed": (1, 0)}).id)
    policy = version.record.policy.model_copy(update={"rule": "unanimous"})
    action = log.find("authorisation", "reopened")
    third = log.forge(version, policy=policy, replaces=version.id)
    return swapped(log, action, third, action), action.index + 1, "policy-changed"


@pytest.mark.parametrize(
    "forgery",
    [
        forged_verdict,
        unnamed_dissenter,
        dropped_dissenter,
        missing_escalation,
        escalation_as_consensus,
        verdict_before_any_testimony,
        forged_recollection,
        forged_finding,
        forged_resolution,
        recollection_from_another_event,
        finding_by_a_witness,
        resolution_by_the_admin,
        action_without_a_verdict,
        action_on_a_halt,
        action_twice,
        wrong_weights,
        wrong_tally,
        deadline_ahead_of_time,
        revocation_without_effect,
        failure_by_the_operator,
        failure_without_its_halt,
        reopening_with_a_chosen_panel,
        reopening_under_the_old_version,
        new_question_by_the_opener,
        reopening_from_outside_the_team,
        claim_from_the_round_before,
        field_that_is_another_witnesses,
        action_without_its_approval,
        approval_from_outside_the_team,
        approval_by_the_questions_author,
        approval_that_has_lapsed,
        approval_used_by_another_actor,
        action_without_a_condition,
        undeclared_retry,
        action_after_an_unknown_outcome,
        retry_after_a_closure,
        closure_by_the_owner,
        action_under_a_changed_policy,
    ],
)
def test_a_forgery_is_named_without_any_checkpoint_or_content(original, tmp_path, forgery):
    entries, index, code = forgery(original.log)
    folder = replace(original.log.rewritten(entries), blobs={}).export(tmp_path / "forged")
    (folder / "redacted").touch()
    with raises(code, VerificationFailed) as caught:
        verify_export(folder, trust=original.key)
    assert caught.value.index == index


def test_a_claim_that_suited_the_round_before_is_checked_against_the_new_form(ledger, tmp_path):
    ledger.add_policy(ConsensusPolicy(name="p"))
    witness(ledger, "e", "p", a={"rate": "high"}, b=None)
    ledger.add_policy(ConsensusPolicy(name="p", fields={"rate": {"type": "number"}}), replace=True)
    ledger.reopen("e", reason="The policy has changed.")
    log = Log.of(ledger)
    again = log.forge(log.find("recollection"), manifest=log.find("reopening").id)
    with pytest.raises(VerificationFailed) as caught:
        verify_export(log.rewritten([*log.parsed(), again]).export(tmp_path / "forged"))
    assert caught.value.index == log.size


def test_rewriting_changes_nothing_by_itself(original):
    log = original.log
    assert log.rewritten(log.parsed()).raws == log.raws


def test_time_may_not_go_backwards(original, tmp_path):
    log = original.log.rewritten(original.log.parsed()[:3])
    first, second, third = log.parsed()
    log.raws[2] = Entry.place(third, 2, second.time - 1, third.previous).raw
    assert first.previous == NO_PREVIOUS
    with raises("time-reversed") as caught:
        verify_export(log.export(tmp_path / "forged"))
    assert caught.value.index == 2


def test_a_checkpoint_by_a_retired_or_strange_key_fails(original, export):
    head = Checkpoint.peek(original.checkpoint.encode())
    retired = original.log.keyring.get("ledger", original.log.parsed()[0].envelope.key)
    for key in (retired, PrivateKey.generate()):
        (export / "checkpoint").write_bytes(head.sign(key))
        with raises("unknown-key"):
            verify_export(export)


def test_a_dissenter_left_out_of_a_sound_history_is_caught_by_its_own_receipt(ledger, tmp_path):
    ledger.open("e", ["a", "b", "c"])
    receipt = ledger.attest("e", UP, by="c")
    for name in "ab":
        ledger.attest("e", DOWN, by=name)
    with retold(ledger, tmp_path / "other", lambda entry: entry.record.by != "c") as other:
        assert other.status("e").dissenters == []
        assert any("cannot be ruled out" in line for line in other.verify().not_checked)
        with raises("split-view"):
            other.verify(trust=ledger.key(), since=receipt)
    assert any("extends your receipt" in line for line in ledger.verify(since=receipt).checked)


def test_a_receipt_for_a_statement_that_was_never_logged_is_caught(ledger):
    receipt = witness(ledger, "e", a=UP)
    with raises("not-included") as caught:
        ledger.verify(since=replace(receipt, statement="0" * 64))
    assert caught.value.index == receipt.index
