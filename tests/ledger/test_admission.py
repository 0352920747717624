"""What the ledger refuses, and that a refusal writes nothing."""

import gc
from contextlib import contextmanager
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.format import limits
from cowitness.consensus.records.entries import Entry, Statement
from cowitness.consensus.records.events import Reconciliation
from cowitness.consensus.records.kinds import KINDS
from cowitness.ledger import CowitnessError, Evidence, Ledger
from cowitness.ledger.backend import Submission
from cowitness.ledger.remote.wire import read_submissions, write_submission
from cowitness.signing import PrivateKey, PublicKey
from cowitness.signing.envelope import Envelope
from tests.harness import (
    as_attestation,
    backend_of,
    heedless,
    private_key_of,
    registry_of,
    resigned,
    session_of,
)
from tests.support import raises

UP = {"state": "up"}


@pytest.fixture
def refused(ledger):
    ledger.open("e", ["a", "b", "c"])

    @contextmanager
    def expect(code):
        before = ledger.checkpoint()
        with raises(code):
            yield
        assert ledger.checkpoint() == before

    return expect


def test_a_panel_has_distinct_enrolled_witnesses(ledger, refused):
    for panel, code in [
        ([], "no-witnesses"),
        (["a", "A"], "listed-twice"),
        (["a", "nobody"], "unknown-principal"),
        (["a", "actor"], "missing-role"),
    ]:
        with refused(code):
            ledger.open("f", panel)
    with refused("missing-role"):
        ledger.open("f", ["a", "b"], by="a")
    with refused("oracle-required"):
        ledger.open("f", ["a", "b"], policy="oracle")


def test_one_key_is_one_principal_and_one_name_has_one_spelling(ledger, refused):
    ledger.enroll("Zo\u00eb")
    for name in ("ZOE\u0308", "Ledger"):
        with refused("name-taken"):
            ledger.enroll(name)
    for owner in ("a", "ledger"):
        with refused("key-taken"):
            ledger.enroll("twin", key=private_key_of(ledger, owner).public)
    with refused("bad-record"):
        ledger.enroll(["x", "y"])
    with refused("bad-key"):
        ledger.enroll("weak", key=PublicKey(b"\x01" + bytes(31)))


@pytest.mark.parametrize(
    "name", ["", " a", "a\n", "a\x1b[2J", "a\u202eb", "a\u200bb", "a\U000e0041", "x" * 201]
)
def test_a_name_cannot_hide_or_pose(ledger, refused, name):
    with pytest.raises(CowitnessError):
        ledger.enroll(name)
    with refused("bad-record"):
        ledger.open(name, ["a"])
    with refused("bad-record"):
        ledger.attest("e", {name: 1}, by="a")


def test_a_policy_can_fix_who_takes_part(ledger, refused):
    ledger.enroll("planner", roles=["opener"])
    ledger.add_policy(ConsensusPolicy(name="fixed", panel=["a", "b"], openers=["planner"]))
    with refused("not-permitted"):
        ledger.open("f", ["a", "b"], policy="fixed")
    with refused("wrong-panel"):
        ledger.open("f", ["a", "c"], policy="fixed", by="planner")
    with refused("not-permitted"):
        ledger.open("f", policy="fixed", oracles=["oracle"], by="planner")
    assert ledger.open("f", policy="fixed", by="planner").witnesses == ["a", "b"]
    with refused("policy-exists"):
        ledger.add_policy(ConsensusPolicy(name="FIXED"))


def test_a_signature_counts_only_where_it_was_meant(ledger, refused, tmp_path):
    ledger.open("f", ["a", "b"])
    honest = heedless(ledger, "e", UP, "a")
    for code, forged in [
        ("wrong-manifest", resigned(ledger, honest, event="f")),
        ("unknown-event", resigned(ledger, honest, event="g")),
        ("wrong-ledger", resigned(ledger, honest, origin="example.com/other")),
        ("unknown-key", resigned(ledger, honest, key=private_key_of(ledger, "b"))),
        ("unknown-key", resigned(ledger, honest, key=PrivateKey.generate())),
        ("not-a-witness", resigned(ledger, honest, by="d")),
        ("not-an-oracle", as_attestation(ledger, honest, "oracle")),
        ("not-an-oracle", as_attestation(ledger, honest, "a")),
        ("nothing-to-amend", resigned(ledger, honest, amends="0" * 64)),
    ]:
        with refused(code):
            ledger.submit([write_submission(forged)])
    with Ledger.init(tmp_path / "other", keys=tmp_path / "ledger-keys") as other:
        other.enroll("a", key=private_key_of(ledger, "a").public)
        other.open("e", ["a"])
        with raises("wrong-ledger"):
            other.submit([write_submission(honest)])


def test_no_one_hands_the_ledger_a_verdict(ledger, refused):
    origin, zeros = registry_of(ledger).origin, "0" * 64
    for name in ("a", "admin", "ledger"):
        verdict = Reconciliation(
            origin=origin,
            by=name,
            event="e",
            verdict="CONSENSUS_REACHED",
            inputs=zeros,
            tally=zeros,
        )
        with refused("ledger-only"):
            session_of(ledger).send(
                Submission(Statement.sign(verdict, private_key_of(ledger, name)))
            )


def test_content_must_be_what_the_digests_say(ledger, refused):
    up, down = (heedless(ledger, "e", {"state": state}, "a") for state in ("up", "down"))
    (digest,) = up.content
    for code, forged in [
        ("missing-content", replace(up, content={})),
        ("wrong-content", replace(up, content={digest: next(iter(down.content.values()))})),
        ("wrong-content", resigned(ledger, up, fields=down.statement.record.fields)),
        ("wrong-content", resigned(ledger, up, evidence=1)),
    ]:
        with refused(code):
            session_of(ledger).send(forged)


def test_only_the_normal_form_of_a_typed_field_is_accepted(ledger, refused):
    ledger.add_policy(ConsensusPolicy(name="typed", fields={"at": "time"}))
    ledger.open("t", ["a", "b"], policy="typed")
    with refused("not-normal"), ledger.batch() as batch:
        batch._drafts.testify("t", {"at": "2pm"}, {}, "a", (), False)
    with refused("unreadable-value"):
        ledger.attest("t", {"at": "soon"}, by="a")


def test_a_payload_has_one_spelling(ledger, refused):
    envelope = heedless(ledger, "e", UP, "a").statement.envelope
    for payload in (
        envelope.payload + b" ",
        b'{"by":"b",' + envelope.payload[1:],
        b'{"amends":null,' + envelope.payload[1:],
    ):
        other = Envelope.sign(envelope.payload_type, payload, private_key_of(ledger, "a"))
        with refused("not-canonical"):
            ledger.submit([{"envelope": other.to_json()}])
    with refused("bad-signature"):
        ledger.submit([{"envelope": replace(envelope, signature=bytes(64)).to_json()}])


def nested(depth):
    return {"x": nested(depth - 1)} if depth else 1


def test_the_stated_limits_fit(ledger):
    panel = [f"{n:03}".ljust(limits.NAME_BYTES, "w") for n in range(256)]
    with ledger.batch() as batch:
        for name in panel:
            ledger.enroll(name, key=PrivateKey.generate().public)
        batch.open("wide", [*panel, "a"])
    assert len(ledger.status("wide").silent) == 257

    big = {"text": "x" * limits.MIB, "deep": nested(98)}
    big |= {f"{n:03}".ljust(limits.NAME_BYTES, "f"): n for n in range(limits.FIELDS - 2)}
    ledger.open("big", ["a"])
    ledger.attest("big", big, by="a", evidence=Evidence(data=bytes(limits.EVIDENCE_BYTES)))
    status = ledger.status("big")
    assert status.claim == big
    (cited,) = status.witnesses[0].statements[0].evidence
    assert ledger.evidence("big", cited["file"]) == bytes(limits.EVIDENCE_BYTES)
    ledger.verify()


def test_input_past_a_limit_is_refused(ledger, refused):
    for code, claim, evidence in [
        ("too-large", {"text": "x" * limits.CLAIM_BYTES}, ()),
        ("too-large", dict.fromkeys(map(str, range(limits.FIELDS + 1)), 1), ()),
        ("too-deep", nested(101), ()),
        ("too-large", UP, [Evidence(data=bytes(limits.EVIDENCE_BYTES + 1))]),
        ("too-large", UP, ["https://example.com"] * (limits.EVIDENCE_ITEMS + 1)),
        ("bad-claim", {}, ()),
        ("bad-claim", [1], ()),
        ("inexact-number", {"id": 9007199254740993}, ()),
        ("bad-evidence", UP, "/etc/hostname"),
    ]:
        with refused(code):
            ledger.attest("e", claim, by="a", evidence=evidence)
    with refused("too-large"):
        ledger.open("f", ["a"] * (limits.WITNESSES + 1))


def test_amendments_are_capped(ledger, refused):
    for number in range(limits.AMENDMENTS + 1):
        ledger.attest("e", {"n": number}, by="a", amend=number > 0)
    with refused("too-many"):
        ledger.attest("e", {"n": -1}, by="a", amend=True)


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["envelope", "content", "payload", "payloadType", "signatures", "sig"]),
            inner,
        )
    ),
)


@given(JSON)
def test_junk_is_not_a_submission(value):
    with pytest.raises(CowitnessError):
        list(read_submissions([value]))


@settings(suppress_health_check=list(HealthCheck))
@given(st.data())
def test_a_damaged_entry_or_payload_gives_a_clear_error(ledger, data):
    raw = data.draw(
        st.sampled_from(range(3)).map(lambda at: backend_of(ledger).entries(0, 3, None)[at])
    )
    at = data.draw(st.integers(0, len(raw) - 1))
    damaged = raw[:at] + data.draw(st.binary(max_size=4)) + raw[at + 1 :]
    try:
        entry = Entry.parse(damaged)
    except CowitnessError:
        kind = data.draw(st.sampled_from(sorted(KINDS)))
        signed = Envelope.sign(kind, damaged.split(b"\n", 3)[-1], PrivateKey(bytes(32)))
        try:
            assert Statement.open(signed).record.payload() == signed.payload
        except CowitnessError as error:
            assert error.code in ("bad-record", "not-canonical")
    else:
        assert entry.id == Entry.parse(raw).id  # only the unsigned header changed


@pytest.mark.parametrize("place", [0, 70, 127])
@pytest.mark.parametrize("worth_a_process", [1, 500])
def test_every_signature_in_a_large_batch_is_checked(
    ledger, refused, monkeypatch, place, worth_a_process
):
    monkeypatch.setattr("cowitness.ledger.reading.signatures.WORTH_A_PROCESS", worth_a_process)
    batch = ledger.batch().__enter__()
    for number in range(128):
        batch.open(f"event-{number}", ["a"])
    statements = [write_submission(each) for each in batch._drafts.submissions]
    signatures = [each["envelope"]["signatures"] for each in statements]
    statements[place]["envelope"]["signatures"] = signatures[place - 1]
    with refused("bad-signature"):
        ledger.submit(statements)
    statements[place]["envelope"]["signatures"] = signatures[place]
    thresholds = gc.get_threshold()
    assert len({receipt.index for receipt in ledger.submit(statements)}) == 128
    assert gc.get_threshold() == thresholds
