"""specs/vectors/v1 was written by the first release. Every later one must pass this unchanged."""

import json
import shutil

import jsonschema
import pytest

from cowitness.ledger import Ledger, verify_export
from cowitness.memory import SharedMemory
from tests.support import ROOT

FROZEN = ROOT / "specs/vectors/v1"
KEY = FROZEN / "ledger.vkey"
STATUSES = [json.loads(line) for line in (FROZEN / "statuses.jsonl").read_text().splitlines()]
KINDS = """genesis enrolment rotation revocation policy successor manifest manifest-receipt
    recollection attestation brief finding resolution deadline verifier-timeout reconciliation
    escalation erasure authorisation outcome refusal release room memory memory-check deprecation
    memory-erasure link settlement lapse"""


@pytest.fixture
def old(tmp_path):
    for name in ("ledger", "ledger-keys"):
        shutil.copytree(FROZEN / name, tmp_path / name)
    for key in tmp_path.rglob("*.pem"):
        key.chmod(0o600)  # git does not keep modes
    with Ledger(tmp_path / "ledger") as ledger:
        yield ledger


def within(found, frozen):
    """What `found` says of the frozen keys: a later release may add others."""
    if isinstance(frozen, dict) and isinstance(found, dict):
        return {key: within(found[key], value) for key, value in frozen.items()}
    if isinstance(frozen, list) and isinstance(found, list):
        return [within(*pair) for pair in zip(found, frozen, strict=True)]
    return found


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
