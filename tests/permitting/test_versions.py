"""Which rulebook a ledger has."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.entries import Entry
from cowitness.ledger import VerificationFailed, verify_export
from cowitness.signing.envelope import Envelope
from tests.audit.forging import Log
from tests.harness import private_key_of
from tests.specs.frozen import VECTORS, opened
from tests.support import raises


@pytest.fixture
def old(tmp_path):
    with opened(VECTORS / "v1", tmp_path) as ledger:
        yield ledger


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
        ("admin", "upgrade.v4", {"rules": 4, "novelty": 1}, "unsupported-version"),
        ("admin", "upgrade.v3", {"rules": 4}, "unsupported-version"),
        ("ledger", "genesis.v4", {"rules": 4, "novelty": 1}, "unsupported-version"),
        ("a", "upgrade.v4", {"rules": 4}, "missing-role"),
        ("admin", "novelty.v4", {"rules": 4}, "unknown-kind"),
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


@pytest.mark.parametrize("settings", [{"min_orgs": 1}, {"actions": {"go": {"any_claim": True}}}])
def test_a_record_of_a_later_rulebook_before_the_upgrade_is_a_fault(old, tmp_path, settings):
    old.upgrade()
    old.add_policy(ConsensusPolicy(name="p", **settings))
    log = Log.of(old)
    log.rewritten([each for each in log.parsed() if each.record.kind != "upgrade"]).export(
        tmp_path / "export"
    )
    with raises("needs-upgrade", VerificationFailed):
        verify_export(tmp_path / "export")


def test_a_new_field_under_the_old_type_is_refused(ledger):
    ledger.open("e", ["a"], labels={"k": "v"})
    entry = Log.of(ledger).find("manifest")
    kind, key = entry.record.payload_type(1), private_key_of(ledger, "admin")
    with raises("not-canonical"):
        Entry.open(Envelope.sign(kind, entry.envelope.payload, key))
