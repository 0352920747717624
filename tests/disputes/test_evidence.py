"""Evidence, the brief that a verifier gets, and what its finding does."""

import json
from pathlib import Path

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Evidence
from tests.disputes.scenes import NOTE, ORDER, ORDERED, RECEIVED, disputed, find, standing, waiting
from tests.harness import Clock, backend_of
from tests.support import raises


def test_evidence_holds_a_file_a_uri_lines_output_and_the_step(ledger, tmp_path):
    (path := tmp_path / "note.txt").write_bytes(b"received: 480\n")
    ledger.open("e", ["a", "b"], policy="evidence")
    cited = [Evidence.file(path, lines="1", step="scan"), "erp://po/7", Evidence(output="480")]
    ledger.attest("e", RECEIVED, by="a", evidence=cited)
    path.unlink()
    file, uri, output = ledger.status("e").witnesses[0].statements[0].evidence
    assert (file["name"], file["lines"], file["step"]) == ("note.txt", "1", "scan")
    assert (uri, output) == ({"uri": "erp://po/7"}, {"output": "480"})
    assert ledger.evidence("e", file["file"]) == b"received: 480\n"


def test_a_claim_without_evidence_is_sent_back_and_not_weighed(ledger):
    ledger.open("e", ["a", "b"], policy="evidence")
    with raises("evidence-required") as caught:
        ledger.attest("e", ORDERED, by="a")
    assert "incomplete" in caught.value.message
    with raises("bad-evidence"):  # text is never taken for a path to read
        ledger.attest("e", ORDERED, by="a", evidence=__file__)
    for nothing in ({"step": "I remember"}, {"data": "text"}):
        with raises("bad-evidence"):
            Evidence(**nothing)
    assert ledger.status("e").silent == ["a", "b"]


def test_a_brief_holds_no_name_and_no_count(ledger):
    crowd = ["witness-1", "witness-2", "witness-3"]
    ledger.enroll(*crowd, "witness-4")
    ledger.open("e", [*crowd, "witness-4"], policy="evidence")
    for name in crowd:
        ledger.attest("e", ORDERED, by=name, evidence=ORDER)
    ledger.attest("e", RECEIVED, by="witness-4", evidence=NOTE)
    brief = ledger.brief("e", by="verifier")
    shown = {each.claim["units"]: each.evidence for each in brief.claims}
    assert shown == {500: [ORDER], 480: [NOTE]}
    assert set(brief.to_json()) == {"event", "statement", "claims"}
    sent = backend_of(ledger).brief("e", "verifier")  # all that a server would send
    assert len(sent.exhibits) == 2
    assert "witness-" not in f"{brief} {brief.to_json()} {sent}"
    for look in (ledger.status, ledger.explain, ledger.history):
        with raises("unknown-event"):
            look("e", by="verifier")


def test_a_briefs_order_does_not_tell_who_spoke_first(ledger):
    first = set()
    for event in map(str, range(40)):  # by chance alone, one run in 2**39 fails
        disputed(ledger, event)
        claims = ledger.brief(event, by="verifier").claims
        assert [each.label for each in claims] == ["A", "B"]
        first.add(claims[0].claim["units"])
        if len(first) == 2:
            break
    assert first == {480, 500}


def test_a_finding_beats_the_numbers(ledger):
    ledger.open("e", ["a", "b", "c"], policy="evidence")
    ledger.attest("e", ORDERED, by="a", evidence=ORDER)
    ledger.attest("e", ORDERED, by="b", evidence=ORDER)
    ledger.attest("e", RECEIVED, by="c", evidence=NOTE)
    assert standing(ledger) == ("PENDING", "awaiting-verifier", None)
    assert ledger.briefs(by="verifier") == ["e"]
    find(ledger, "upheld", RECEIVED)
    assert standing(ledger) == ("CONSENSUS_REACHED", "verifier", RECEIVED)
    assert ledger.status("e").dissenters == ["a", "b"]
    assert ledger.briefs(by="verifier") == []
    with raises("already-found"):
        find(ledger, "upheld", ORDERED)


@pytest.mark.parametrize(
    ("result", "why"),
    [("equal", "evidence-equal"), ("neither", "evidence-fails"), ("unable", "no-finding")],
)
def test_any_other_finding_goes_to_a_person(ledger, result, why):
    disputed(ledger)
    assert waiting(ledger) == []
    find(ledger, result)
    assert standing(ledger) == ("DIVERGENCE_ESCALATED", why, None)
    assert waiting(ledger) == ["e"]


def test_findings_that_differ_go_to_a_person(ledger):
    ledger.enroll("second", roles=["verifier"])
    disputed(ledger)
    find(ledger, "upheld", RECEIVED)
    find(ledger, "upheld", ORDERED, by="second")
    assert standing(ledger) == ("DIVERGENCE_ESCALATED", "findings-differ", None)


def test_a_brief_that_no_one_answers_in_time_goes_to_a_person(ledger, monkeypatch):
    hasty = {"rule": "unanimous", "on_dispute": "verifier", "verifier_timeout": 1}
    ledger.add_policy(ConsensusPolicy(name="hasty", **hasty))
    disputed(ledger, policy="hasty")
    Clock(monkeypatch).advance(1)
    assert waiting(ledger) == ["e"]
    find(ledger, "upheld", RECEIVED)
    assert "No verifier answered" in ledger.explain("e")[-4].sentence
    assert standing(ledger) == ("CONSENSUS_REACHED", "verifier", RECEIVED)


def test_a_party_to_the_event_cannot_verify(ledger):
    for name, role in [("a", "witness"), ("oracle", "oracle"), ("d", "opener")]:
        ledger.enroll(name, roles=[role, "verifier"], update=True)
    disputed(ledger, oracles=["oracle"], by="d")
    brief = ledger.brief("e", by="verifier")
    for party in ("a", "oracle", "d"):
        assert ledger.briefs(by=party) == []
        with raises("party-to-event"):
            ledger.brief("e", by=party)
        with raises("party-to-event"):
            ledger.file_finding(brief, "upheld", claim="A", reason="mine", by=party)
    with raises("missing-role"):
        ledger.file_finding(brief, "equal", reason="why not", by="actor")


def test_a_finding_on_a_brief_that_has_changed_is_refused(ledger, cli):
    disputed(ledger)
    old = ledger.brief("e", by="verifier")
    ledger.attest("e", {"units": 490}, by="a", evidence="erp://po/7", amend=True)
    with raises("stale"):
        ledger.file_finding(old, "upheld", claim="A", reason="read before", by="verifier")
    line = f"finding e --as verifier --uphold A --reason old --brief {old.statement[:12]}"
    assert "stale" in cli(line, code=2).err
    assert standing(ledger)[0] == "PENDING"


def test_a_verifier_works_from_the_command_line(ledger, cli):
    ledger.open("e", ["a", "b"], policy="evidence")
    Path("note.txt").write_text("dock 4\nreceived: 480\x1b[2J\n")
    Path("scan.png").write_bytes(b"\x89PNG\0")
    cli("attest e --as a --evidence scan.png --claim", json.dumps(ORDERED))
    cli("attest e --as b --evidence note.txt#L2 --claim", json.dumps(RECEIVED))
    assert cli("brief --as verifier --json").lines == [{"event": "e"}]
    text = cli("brief e --as verifier").out
    assert "2 | received: 480\\x1b[2J" in text
    assert "dock 4" not in text
    claims = {c["claim"]["units"]: c for c in cli("brief e --as verifier --json").json["claims"]}
    assert claims[500]["evidence"] == [{"name": "scan.png", "base64": "iVBORwA="}]
    for wrong in ("", "--equal --neither", "--uphold Z"):
        cli(f"finding e --as verifier --reason signed {wrong}", code=2)
    cli(f"finding e --as verifier --reason signed --uphold {claims[480]['label']}")
    assert standing(ledger) == ("CONSENSUS_REACHED", "verifier", RECEIVED)
