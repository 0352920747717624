"""specs/vectors/v2 was written by release 0.2. Every later one must pass this unchanged."""

import json

import jsonschema
import pytest

from cowitness.consensus.records.kinds import KINDS
from cowitness.ledger import ActionRefused, Ledger, verify_export
from tests.specs.frozen import VECTORS, opened, statuses, within
from tests.support import ROOT, raises

FROZEN = VECTORS / "v2"
KEY = FROZEN / "ledger.vkey"
STATUSES = statuses(FROZEN)


@pytest.fixture
def old(tmp_path):
    with opened(FROZEN, tmp_path) as ledger:
        yield ledger


@pytest.fixture(scope="module")
def records():
    """Of both logs: one has the upgrade, and the other a genesis of rulebook 2."""
    found = []
    for export in ("export", "corners"):
        with Ledger(FROZEN / export) as ledger:
            found += [(entry.kind, entry.record) for entry in ledger.log()]
    return found


def schema(kind, version=""):
    path = ROOT / f"specs/schemas/{kind}{version}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def fields(schema):
    """Each field by its table, such as ("ActionRule", "undoes"). The record's own table is ""."""
    tables = {"": schema, **schema.get("$defs", {})}
    return {(table, name) for table, each in tables.items() for name in each.get("properties", ())}


def used(value, schema, tables, table=""):
    """Those of `fields` that a value gives."""
    if reference := schema.get("$ref"):
        table = reference.rpartition("/")[2]
        schema = tables[table]
    inner = [(value, each) for each in schema.get("anyOf", []) + schema.get("oneOf", [])]
    found = set()
    if isinstance(value, list) and "items" in schema:
        inner += [(item, schema["items"]) for item in value]
    elif isinstance(value, dict) and "properties" in schema:
        found = {(table, name) for name in value}
        inner += [(item, schema["properties"][name]) for name, item in value.items()]
    elif isinstance(value, dict) and isinstance(schema.get("additionalProperties"), dict):
        inner += [(item, schema["additionalProperties"]) for item in value.values()]
    return found.union(*(used(*pair, tables) for pair in inner))


def test_it_holds_every_kind_and_field_of_rulebook_2(records):
    kinds = {model.kind for name, model in KINDS.items() if name.endswith(".v2+json")}
    assert {"genesis", "upgrade", "review"} <= kinds
    for kind in kinds:
        new = schema(kind, ".v2")
        given = [used(each, new, new.get("$defs")) for name, each in records if name == kind]
        # A request is refused on its actor's own recollection, and in any scope but the default.
        never = {("", "recollection"), ("", "scope")} if kind == "request" else set()
        assert given, kind
        assert fields(new) - fields(schema(kind)) - set().union(*given) == never, kind
    assert [each["rules"] for kind, each in records if kind == "genesis"] == [1, 2]


def test_every_record_matches_its_published_schema(records):
    for kind, record in records:
        jsonschema.Draft202012Validator(schema(kind, ".v2") or schema(kind)).validate(record)


def test_the_export_and_the_proof_verify():
    report = verify_export(FROZEN / "export", trust=FROZEN / "trust", require_content=True)
    assert (report.rules, report.verdicts) == (2, verify_export(FROZEN / "redacted").verdicts)
    proven = verify_export(FROZEN / "near.proof", trust=KEY)
    assert (proven.event.verdict, proven.kinds["recheck"]) == ("CONSENSUS_FAILED", 1)


def test_the_corner_cases_verify():
    report = verify_export(FROZEN / "corners", trust=FROZEN / "corners.vkey", require_content=True)
    assert (report.kinds["manifest"], report.on_trust) == (14, 0)


def test_the_ledger_opens_whole(old):
    assert old.verify(trust=FROZEN / "trust").checkpoint == (
        FROZEN / "export/checkpoint"
    ).read_text("utf-8")
    assert within([status.to_json() for status in old.events()], STATUSES) == STATUSES
    assert [each.event for each in old.approvals()] == ["waiting"]
    assert [each.labels for each in old.retentions()] == [{"case": "7"}]


def test_the_ledger_goes_on(old):
    terms = {"action": "rollback", "policy": "near", "arguments": {"to": "v41"}, "by": "actor"}
    assert [each.event for each in old.upgrade().ended] == ["waiting"]
    old.attest("waiting", {"rate": 0.074, "release": "v41"}, by="c")
    with raises("needs-approval", ActionRefused):
        old.authorise("waiting", **terms)
    old.approve(
        "waiting",
        "rollback",
        reason="Go ahead.",
        by="resolver",
        request=old.status("waiting").requests[0].request,
    )
    assert old.authorise("waiting", **terms).claim["rate"] == 0.072
    with raises("resource-busy", ActionRefused):
        old.authorise("busy", **terms)
    with raises("legal-hold"):
        old.erase("waiting", reason="Asked.")
    old.verify(trust=KEY, since=FROZEN / "export/checkpoint")


def test_it_restores_into_either_database(old, database, tmp_path):
    location = database if "://" in database else tmp_path / "restored"
    Ledger.restore(tmp_path / "ledger", location, keys=tmp_path / "ledger-keys")
    with Ledger(location, keys=tmp_path / "ledger-keys") as restored:
        assert restored.verify(trust=FROZEN / "trust").checkpoint == old.checkpoint()
