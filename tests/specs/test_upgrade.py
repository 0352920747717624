"""Ledgers of earlier releases: as they are, and after `upgrade`."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import ActionRefused, Ledger, verify_export
from cowitness.memory import SharedMemory
from tests.every_record import DOWN, UP, fail
from tests.specs.frozen import VECTORS, earlier_release, opened, statuses, within
from tests.support import enroll_cast, raises

WHY = {"reason": "It was checked.", "by": "resolver"}


@pytest.fixture(params=["v1", "v2"])
def frozen(request):
    return VECTORS / request.param


@pytest.fixture
def old(frozen, tmp_path):
    with opened(frozen, tmp_path) as ledger:
        yield ledger


def audit(ledger, frozen):
    report = ledger.verify(trust=frozen / "ledger.vkey", since=frozen / "export/checkpoint")
    assert any("Every row of every index" in line for line in report.checked)
    return report


def test_as_it_is_it_is_read_exported_backed_up_and_audited(old, frozen, tmp_path):
    checkpoint = (frozen / "export/checkpoint").read_text("utf-8")
    assert (
        old.export(tmp_path / "export") == old.backup(tmp_path / "backup").checkpoint == checkpoint
    )
    old.verify(report=tmp_path / "report.html")
    assert verify_export(tmp_path / "export").verdicts == audit(old, frozen).verdicts
    for status in old.events():
        (tmp_path / "proof").write_bytes(old.prove(status.event))
        assert verify_export(tmp_path / "proof").event.story == old.explain(status.event)
    old.rebuild()
    assert audit(old, frozen).checkpoint == checkpoint


def test_as_it_is_it_refuses_every_write(old):
    before = old.checkpoint()
    for write in (
        lambda: old.enroll("new"),
        lambda: old.rotate("b"),
        lambda: old.revoke("b", reason="It left."),
        lambda: old.add_policy(ConsensusPolicy(name="p")),
        lambda: old.open("new", ["a"]),
        lambda: old.attest("afterwards", DOWN, by="a", amend=True),
        lambda: old.resolve("afterwards", void=True, **WHY),
        lambda: old.reopen("afterwards", **WHY),
        lambda: old.authorise("afterwards", action="go", policy="majority", by="actor"),
        lambda: old.erase("afterwards", reason="Asked."),
        lambda: SharedMemory(old).add("Ship today.", room="ops", by="a"),
    ):
        with raises("needs-upgrade") as caught:
            write()
        assert "cowitness upgrade" in caught.value.hint
    with raises("missing-role"):
        old.upgrade(by="a")
    assert (old.upgrade(dry_run=True).index, old.checkpoint()) == (None, before)


def test_an_upgrade_keeps_every_verdict_vote_and_action(old, frozen, tmp_path):
    before = old.verify(state=tmp_path / "state")
    assert [old.upgrade().repeated for _ in range(2)] == [False, True]
    kept = [status | {"requests": []} for status in statuses(frozen)]  # an upgrade ends those
    assert within([status.to_json() for status in old.events()], kept) == kept
    after = audit(old, frozen)
    assert (after.rules, after.verdicts, after.exceptions) == (
        3,
        before.verdicts,
        before.exceptions,
    )
    assert list(old.approvals()) == []
    assert old.verify(state=tmp_path / "state").resumed_at == before.size


def test_an_earlier_event_is_acted_on_and_reopened_under_rulebook_3(old, frozen):
    old.upgrade()
    terms = {"action": "go", "policy": "majority", "by": "actor"}
    with raises("unconditional", ActionRefused):
        old.authorise("afterwards", **terms)
    with old.gate("afterwards", when="status == 'up'", **terms):
        pass
    assert old.reopen("late", reason="No one answered.").round == 2
    fail(old, "late", "a")
    assert old.status("late").verdict == "CONSENSUS_FAILED"
    old.reopen("afterwards", **WHY)
    for name in "ab":
        old.attest("afterwards", UP, by=name)
    with raises("already-done", ActionRefused):
        old.authorise("afterwards", when="status == 'up'", **terms)
    audit(old, frozen)


@pytest.fixture
def busy(database, tmp_path):
    """A ledger of rulebook 2 with work under way, which no frozen one has."""
    with earlier_release(2):
        ledger = enroll_cast(Ledger.init(database, keys=tmp_path / "keys"))
        ledger.enroll("pat", roles=["actor", "resolver"], human=True)
        ledger.add_policy(ConsensusPolicy(name="p", actions={"go": {"approvals": 1}}))
        for event in ("done", "running", "stuck", "denied", "approved"):
            ledger.open(event, ["a", "b"], policy="p")
            for name in "ab":
                ledger.attest(event, UP, by=name)
            refused(ledger, event, "needs-approval")
            (ledger.deny if event == "denied" else ledger.approve)(event, "go", **WHY)
        ledger.finish("done", start(ledger, "done"), by="pat")
        for event in ("running", "stuck"):
            start(ledger, event)
        ledger.open("undecided", ["a", "b"])
    with ledger:
        yield ledger


def start(ledger, event):
    return ledger.authorise(event, action="go", policy="p", by="pat").authorisation


def refused(ledger, event, code):
    with raises(code, ActionRefused):
        start(ledger, event)


def test_work_that_was_under_way(busy):
    told = busy.upgrade()
    assert [each.event for each in told.running] == ["running", "stuck"]
    assert [each.event for each in told.ended if each.approvals] == ["approved"]
    for event, code in [
        ("done", "already-done"),
        ("stuck", "in-doubt"),
        ("denied", "denied"),
        ("approved", "needs-approval"),
    ]:
        refused(busy, event, code)
    busy.finish("running", told.running[0].authorisation, by="pat")
    assert [each.event for each in busy.actions(in_doubt=True)] == ["stuck"]

    for event in ("stuck", "denied"):
        with raises("own-action"):
            busy.release(event, "go", reason="I disagree.", by="pat")
    busy.close_action("stuck", "go", **WHY)
    busy.approve("approved", "go", request=busy.status("approved").requests[0].request, **WHY)
    start(busy, "approved")

    fail(busy, "undecided", "a")
    assert busy.status("undecided").verdict == "PENDING"
    assert busy.verify().exceptions == []
    busy.rebuild()
    busy.verify()


def test_a_backup_from_before_the_upgrade_is_restored_and_upgraded_again(old, frozen, tmp_path):
    old.backup(tmp_path / "backup")
    old.upgrade()
    Ledger.restore(tmp_path / "backup", tmp_path / "restored", keys=tmp_path / "ledger-keys")
    with Ledger(tmp_path / "restored", keys=tmp_path / "ledger-keys") as restored:
        with raises("rollback"):
            restored.upgrade()
        restored.start_successor(reason="The disk was lost.")
        restored.upgrade()
        restored.open("new", ["a"])
        assert audit(restored, frozen).rules == 3
