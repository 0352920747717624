import json

import pytest
from hypothesis import given, settings

from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger import VerificationFailed, verify_export
from cowitness.storage.proofs import InclusionProof
from tests.audit.forging import Log, damaged, damages
from tests.every_record import DOWN, UP, fail, witness
from tests.formats.example import verify_proof
from tests.harness import registry_of
from tests.permitting.scenes import Team, enroll_people
from tests.support import LONG, raises


@pytest.fixture
def check(tmp_path):
    def verify(bundle, **options):
        (tmp_path / "proof").write_bytes(bundle)
        return verify_export(tmp_path / "proof", **options)

    return verify


def lines_of(bundle):
    return [json.loads(line) for line in bundle.splitlines()]


def joined(header, *lines):
    spelled = (
        json.dumps(line, separators=(",", ":"), ensure_ascii=False)
        for line in (header | {"entries": len(lines)}, *lines)
    )
    return "".join(f"{line}\n" for line in spelled).encode()


def test_every_event_is_proven_as_its_status_has_it(full, original, check):
    for status in full.events():
        for redact in (False, True):
            report = check(full.prove(status.event, redact=redact), trust=original.key)
            proven = report.event
            assert (proven.verdict, proven.dissenters) == (status.verdict, status.dissenters)
            assert proven.claim == (None if redact else status.claim)
            assert report.redacted == redact and "superseded" in report.not_checked[0]


def test_a_proof_tells_every_round_as_the_ledger_does(full, check):
    proven = check(full.prove("reopened", by="a")).event
    assert (proven.round, proven.policy_version, proven.story) == (2, 2, full.explain("reopened"))
    full.erase("reopened", reason="Asked.")
    assert check(full.prove("reopened")).event.story == full.explain("reopened")


def test_a_proof_holds_the_owners_teams_and_versions_that_its_action_needed(ledger, check):
    enroll_people(ledger).enroll("bot", roles=["actor"], owner="ann")
    ledger.enroll("bob", "cy", teams=["finance"], update=True)
    team = Team(ledger, {"approvals": 2, "approvers": [{"team": "finance"}]}).open(1, 1)
    team.replace({"approvals": 1, "approvers": [{"team": "finance"}]})
    team.refused("needs-approval", by="bot")
    team.approve("bob")
    team.run(by="bot")
    fail(ledger, team.event, "c")
    header, *lines = lines_of(ledger.prove(team.event))
    report = check(joined(header, *lines))
    assert (report.event.failed, report.exception_count) == (["c"], None)
    assert "a version of the policy or a change of team or owner" in report.not_checked[0]
    assert not any('"name":"cy"' in line["entry"] for line in lines)
    for needed in ('"name":"ann"', '"teams":["finance"]', '"approvals":1'):
        with pytest.raises(VerificationFailed):
            check(joined(header, *(line for line in lines if needed not in line["entry"])))


def test_a_proof_shows_nothing_of_others(full):
    bundle = full.prove("resolved", by="b")
    for stranger in (
        b'"name\\":\\"c',
        b"outweighed",
        b"weighted",
        b"disk was lost",
        b"verifier",
        b"finance",
    ):
        assert stranger not in bundle
    assert b'"name\\":\\"b' in bundle and b"The graphs show it." in bundle
    assert not any(
        "salt" in line or "text" in line for line in lines_of(full.prove("resolved", redact=True))
    )
    with raises("unknown-event"):
        full.prove("resolved", by="c")


def test_a_blind_witness_gets_no_proof(ledger):
    ledger.add_policy(ConsensusPolicy(name="blind", blind=True))
    witness(ledger, "e", "blind", a=UP, b=None)
    with raises("blind"):
        ledger.prove("e", by="b")


def test_each_line_holds_a_standard_proof(full):
    _, *lines = lines_of(full.prove("split"))
    for line in lines:
        proof = InclusionProof.parse(line["proof"].encode())
        verify_proof(proof, line["entry"].encode(), registry_of(full).ledger_keys[-1])


def test_a_proof_survives_changes_among_the_admins(ledger, check):
    ledger.enroll("second", roles=["admin", "opener"])
    witness(ledger, "e", a=UP)
    ledger.revoke("admin", reason="She left.", by="second")
    assert check(ledger.prove("e", by="a")).event.claim == UP


def test_a_proof_leaves_out_the_memories_that_an_action_cites(full, check):
    witness(full, "e", a=UP, b=UP)
    full.authorise("e", action="ship", policy="majority", expect=UP, by="a", memories=["1" * 16])
    bundle = full.prove("e")
    assert b"Monday" not in bundle
    assert any("memories" in line for line in check(bundle).not_checked)


def test_nothing_that_a_verdict_rests_on_can_be_left_out(ledger, check):
    witness(ledger, "e", c=UP, a=DOWN, b=DOWN)
    header, *lines = lines_of(ledger.prove("e"))
    assert check(joined(header, *lines)).event.dissenters == ["c"]
    for at in range(len(lines)):
        with pytest.raises(VerificationFailed):
            check(joined(header, *lines[:at], *lines[at + 1 :]))


def test_a_proof_fails_for_another_key_event_or_claim(full, ledger, check):
    bundle = full.prove("split")
    with raises("unknown-key"):
        check(bundle, trust=ledger.key())
    with raises("misfiled"):
        check(bundle.replace(b'"event":"split"', b'"event":"other"'))
    with raises("wrong-content"):
        check(bundle.replace(b'\\"down\\"', b'\\"fine\\"'))
    with raises("stray-content"):
        header, *lines = lines_of(bundle)
        check(joined(header | {"redacted": True}, *lines))
    with raises("redacted"):
        check(full.prove("split", redact=True), require_content=True)
    with raises("needs-log"):
        check(bundle, since=full.checkpoint())


def test_a_forged_verdict_fails_though_it_is_in_the_signed_tree(ledger, check):
    witness(ledger, "e", c=UP, a=DOWN, b=DOWN)
    header, *lines = lines_of(ledger.prove("e"))
    log = Log.of(ledger)
    *earlier, receipt = log.parsed()
    forged = log.rewritten([*earlier, log.forge(receipt, dissenters=())])
    for line in lines:
        index = InclusionProof.parse(line["proof"].encode()).index
        line |= {"entry": forged.raws[index].decode(), "proof": forged.proof(index)}
    with raises("wrong-receipt") as caught:
        check(joined(header | {"checkpoint": forged.checkpoint.decode()}, *lines))
    assert caught.value.index == receipt.index


def test_no_damage_to_a_proof_passes(full, check):
    bundle = full.prove("judged")

    @settings(max_examples=5000 if LONG else 50)
    @given(damages)
    def fails(damage):
        with pytest.raises(VerificationFailed):
            check(damaged(bundle, damage))

    fails()
