"""An operator with the ledger's key, who lies about values that the log holds only as digests."""

from contextlib import contextmanager

import pytest

from cowitness.consensus.actions import claim_checks, permission
from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.verdict.values import Values
from cowitness.ledger import Ledger, VerificationFailed, verify_export
from cowitness.ledger.audit.replay import replica
from cowitness.ledger.local.writer import Writer
from tests.permitting.scenes import Team
from tests.support import raises

ABOVE = {"when": ["rate > 0.05"]}


@contextmanager
def lying(monkeypatch, target, name, lie):
    """The writer runs with a rule replaced. Everyone else runs the real one."""
    commit = Writer._commit

    def dishonestly(writer, jobs):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(target, name, lie)
            commit(writer, jobs)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "_commit", dishonestly)
        yield


def audits_fail(ledger, team, tmp_path, code):
    """Whatever has the content fails. What has not passes, and says what it took on trust."""
    ledger.export(tmp_path / "whole")
    for audit in (
        ledger.verify,
        lambda: verify_export(tmp_path / "whole"),
        lambda: ledger.prove(team.event),
    ):
        with raises(code, VerificationFailed):
            audit()
    ledger.export(tmp_path / "redacted", redact=True)
    report = verify_export(tmp_path / "redacted")
    assert report.on_trust > 0
    assert any("on the ledger's word" in line for line in report.not_checked)


@pytest.mark.parametrize(
    ("rates", "places"),
    [((0.07, 0.9), (0, 1, 1)), ((0.07, 0.072), (0, 0, 1)), ((0.07, 0.072), (1, 1, 1))],
    ids=["far as near", "out of order", "near as far"],
)
def test_a_lie_about_which_values_are_near(ledger, monkeypatch, tmp_path, rates, places):
    with lying(monkeypatch, Values, "places", lambda _: {"rate": places}):
        team = Team(ledger).open(*rates, panel="ab")
    for read in (team.start, team.check, lambda: team.status, lambda: ledger.explain(team.event)):
        with raises("wrong-placement", VerificationFailed):
            read()
    audits_fail(ledger, team, tmp_path, "wrong-receipt")


@pytest.mark.parametrize(
    ("rule", "check", "code"),
    [
        (ABOVE, "condition_refusals", "condition-failed"),
        ({"arguments": {"to": "release"}}, "argument_refusals", "wrong-argument"),
    ],
)
def test_a_lie_that_a_condition_or_an_argument_held(
    ledger, monkeypatch, tmp_path, rule, check, code
):
    team = Team(ledger, rule).open(0.01, 0.01)
    with (
        lying(monkeypatch, claim_checks.ClaimChecks, check, lambda *_: iter(())),
        raises(code, VerificationFailed),
    ):
        team.start(arguments={"to": "v1"})
    audits_fail(ledger, team, tmp_path, code)


@pytest.mark.parametrize(
    ("rule", "check", "code"),
    [
        ({"approvals": 1}, "approval_refusals", "needs-approval"),
        (
            {"grants": [{"when": "rate < 5", "approvals": 1}, {"approvals": 1}]},
            "approval_refusals",
            "needs-approval",
        ),
        ({"actors": ["a"]}, "listing_refusals", "unlisted-actor"),
        ({"max_age": "0.001ms"}, "age_refusals", "too-old"),
        ({"once_per": {"label": "on", "for": "1h"}}, "resource_refusals", "resource-busy"),
    ],
)
def test_what_needs_no_content_is_caught_without_it(
    ledger, monkeypatch, tmp_path, rule, check, code
):
    team = Team(ledger, rule)
    if "once_per" in rule:
        team.open(1, 1, labels={"on": "x"}).run()
    team.open(1, 1, labels={"on": "x"})
    with (
        lying(monkeypatch, permission.Permission, check, lambda *_: iter(())),
        raises(code, VerificationFailed),
    ):
        team.start()
    ledger.export(tmp_path / "redacted", redact=True)
    with raises(code, VerificationFailed):
        verify_export(tmp_path / "redacted")


def test_a_lie_about_which_grant_applies(ledger, monkeypatch, tmp_path):
    grants = [{"when": "arguments.amount == 1"}, {"approvals": 1}]
    team = Team(ledger, {"grants": grants}).open(1, 1)
    with monkeypatch.context() as patch:
        patch.setattr(permission.Permission, "condition_refusals", lambda *_: iter(()))
        team.start(arguments={"amount": 4000})
    audits_fail(ledger, team, tmp_path, "stale")


def test_a_lie_that_an_actions_conditions_still_hold(ledger, monkeypatch, tmp_path):
    team = Team(ledger, ABOVE).open(0.051, 0.051)
    team.run()
    with lying(monkeypatch, ActionState, "holding", lambda *_: (0,)):
        team.say("oracle", 0.049)
    with raises("wrong-receipt", VerificationFailed):
        ledger.status(team.event)
    audits_fail(ledger, team, tmp_path, "wrong-receipt")


def test_a_resumed_audit_reads_earlier_values_again(ledger, monkeypatch, tmp_path):
    monkeypatch.setattr(replica, "_CACHED_DOCUMENTS", 1)
    team, state = Team(ledger, ABOVE).open(0.07, 0.2), tmp_path / "state"
    ledger.verify(state=state)
    team.say("c", 0.072)
    team.run()
    ledger.export(tmp_path / "export")
    assert verify_export(tmp_path / "export", state=state).on_trust == 0
    assert b"0.072" not in b"".join(
        each.read_bytes() for each in state.rglob("*") if each.is_file()
    )


def test_proofs_backups_and_erasure(ledger, tmp_path):
    team = Team(ledger, ABOVE | {"once_per": {"label": "on", "for": "1h"}, "approvals": 1})
    team.open(0.07, 0.072, labels={"on": "x"}, question="How bad?").refused("needs-approval")
    team.approve("resolver")
    team.run()
    for redact in (False, True):
        (tmp_path / "proof").write_bytes(ledger.prove(team.event, redact=redact, by="actor"))
        report = verify_export(tmp_path / "proof", trust=ledger.key())
        assert (report.event.verdict, report.on_trust) == ("CONSENSUS_REACHED", 3 * redact)
        assert any("once_per" in line for line in report.not_checked)
    ledger.backup(tmp_path / "backup")
    Ledger.restore(tmp_path / "backup", tmp_path / "restored", keys=tmp_path / "ledger-keys")
    ledger.rebuild()

    ledger.erase(team.event, reason="Asked.")
    ledger.revoke("a", reason="Stolen.", since=0)
    assert (ledger.verify().on_trust, team.status.actions[0].superseded) == (3, True)
