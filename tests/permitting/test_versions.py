"""Which rulebook a ledger has."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.entries import Entry
from cowitness.ledger import Ledger, VerificationFailed, verify_export
from cowitness.signing.envelope import Envelope
from tests.audit.forging import Log
from tests.permitting.scenes import Team
from tests.support import enroll_cast, raises

UP = {"up": True}


def at_rulebook_1(location, keys):
    ledger = enroll_cast(Ledger.init(location, keys=keys, rules=1))
    ledger.open("e", ["a", "b"])
    for name in "ab":
        ledger.attest("e", UP, by=name)
    return ledger


@pytest.fixture
def old(tmp_path):
    with at_rulebook_1(tmp_path / "old", tmp_path / "keys") as ledger:
        yield ledger


def test_until_an_admin_upgrades_every_new_record_is_refused_with_the_hint(old):
    gate = {"action": "go", "policy": "majority", "by": "a"}
    new = [
        lambda: old.add_policy(ConsensusPolicy(name="p", rulings_needed=1)),
        lambda: old.open("labelled", ["a"], labels={"k": "v"}),
        lambda: old.open("asked", ["a"], question="Up?"),
        lambda: old.check("e", when="up == true", **gate),
        lambda: old.authorise("e", ref="r", when="up == true", max_age=60, **gate),
    ]
    before = old.checkpoint()
    for attempt in new:
        with raises("needs-upgrade") as caught:
            attempt()
        assert "cowitness upgrade" in caught.value.hint
    with raises("missing-role"):
        old.upgrade(by="a")
    assert (old.checkpoint(), list(old.approvals()), old.verify().rules) == (before, [], 1)

    assert [old.upgrade().repeated for _ in range(2)] == [False, True]
    for attempt in new:
        attempt()
    Team(old).open(0.07, 0.071).run()
    assert old.verify().rules == 2


def appended(log, signer, kind, **fields):
    """The log with one more statement, of a type that this release may not know."""
    origin = log.parsed()[0].record.origin
    payload = json.dumps(
        {"by": signer, "origin": origin} | fields, separators=(",", ":"), sort_keys=True
    )
    envelope = Envelope.sign(
        f"application/vnd.cowitness.{kind}+json", payload.encode(), log.keyring.newest(signer)
    )
    record = SimpleNamespace(kind=kind, by=signer, origin=origin, subjects=tuple)
    return replace(log.parsed()[-1], envelope=envelope, record=record)


@pytest.mark.parametrize(
    ("signer", "kind", "fields", "code"),
    [
        ("admin", "upgrade.v3", {"rules": 3, "novelty": 1}, "unsupported-version"),
        ("admin", "upgrade.v2", {"rules": 3}, "unsupported-version"),
        ("ledger", "genesis.v3", {"rules": 3, "novelty": 1}, "unsupported-version"),
        ("a", "upgrade.v3", {"rules": 3}, "missing-role"),
        ("admin", "novelty.v3", {"rules": 3}, "unknown-kind"),
        ("admin", "upgrade.v1", {"rules": 2}, "unknown-kind"),
    ],
)
def test_only_a_genesis_or_an_admin_makes_a_record_unsupported(
    ledger, tmp_path, signer, kind, fields, code
):
    log = Log.of(ledger)
    earlier = [] if kind.startswith("genesis") else log.parsed()
    log.rewritten([*earlier, appended(log, signer, kind, **fields)]).export(tmp_path / "export")
    with raises(code, VerificationFailed) as caught:
        verify_export(tmp_path / "export")
    assert caught.value.index == len(earlier)


def test_a_record_of_rulebook_2_before_the_upgrade_is_a_fault(old, tmp_path):
    old.upgrade()
    old.add_policy(ConsensusPolicy(name="p", min_orgs=1))
    log = Log.of(old)
    log.rewritten([each for each in log.parsed() if each.record.kind != "upgrade"]).export(
        tmp_path / "export"
    )
    with raises("needs-upgrade", VerificationFailed):
        verify_export(tmp_path / "export")


def test_a_new_field_under_the_old_type_is_refused(ledger):
    ledger.open("e", ["a"], labels={"k": "v"})
    entry = Log.of(ledger).find("manifest")
    kind, key = entry.record.payload_type(1), ledger._session.keyring.newest("admin")
    with raises("not-canonical"):
        Entry.open(Envelope.sign(kind, entry.envelope.payload, key))
