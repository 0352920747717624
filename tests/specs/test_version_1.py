"""specs/vectors/v1 was written by the first release. Every later one must pass this unchanged."""

import json

import jsonschema
import pytest

from cowitness.ledger import Ledger, verify_export
from cowitness.memory import SharedMemory
from tests.specs.frozen import VECTORS, opened, statuses, within
from tests.support import ROOT

FROZEN = VECTORS / "v1"
KEY = FROZEN / "ledger.vkey"
STATUSES = statuses(FROZEN)
KINDS = """genesis enrolment rotation revocation policy successor manifest manifest-receipt
    recollection attestation brief finding resolution deadline verifier-timeout reconciliation
    escalation erasure authorisation outcome refusal release room memory memory-check deprecation
    memory-erasure link settlement lapse"""


@pytest.fixture
def old(tmp_path):
    with opened(FROZEN, tmp_path) as ledger:
        yield ledger


def test_the_export_and_the_proof_verify():
    report = verify_export(FROZEN / "export", trust=KEY, require_content=True)
    assert set(report.kinds) == set(KINDS.split())
    assert verify_export(FROZEN / "judged.proof", trust=KEY).event.claim == {"status": "down"}


def test_the_corner_cases_verify():
    report = verify_export(FROZEN / "corners", trust=FROZEN / "corners.vkey", require_content=True)
    assert report.kinds["manifest"] == 8


def test_the_ledger_opens_whole(old):
    assert old.verify(trust=KEY).checkpoint == (FROZEN / "export/checkpoint").read_text("utf-8")
    assert within([status.to_json() for status in old.events()], STATUSES) == STATUSES
    found = SharedMemory(old).recall("ship", by="a").memories
    assert [each.text for each in found] == ["Ship on Monday."]


def test_the_ledger_goes_on(old):
    old.upgrade()
    old.attest("afterwards", {"status": "down"}, by="a", amend=True)
    assert old.status("afterwards").verdict == "DIVERGENCE_ESCALATED"
    old.verify(trust=KEY, since=FROZEN / "export/checkpoint")


def test_it_restores_into_either_database(old, database, tmp_path):
    location = database if "://" in database else tmp_path / "restored"
    Ledger.restore(tmp_path / "ledger", location, keys=tmp_path / "ledger-keys")
    with Ledger(location, keys=tmp_path / "ledger-keys") as restored:
        assert restored.verify(trust=KEY).checkpoint == old.checkpoint()


def test_every_record_matches_its_published_schema(old):
    for entry in old.log():
        schema = json.loads((ROOT / f"specs/schemas/{entry.kind}.json").read_text())
        jsonschema.Draft202012Validator(schema).validate(entry.record)
