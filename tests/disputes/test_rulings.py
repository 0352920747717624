"""What waits for a person, and what a person may rule."""

import pytest

from cowitness.consensus import ConsensusPolicy
from tests.disputes.scenes import ORDERED, RECEIVED, disputed, losers, standing, waiting
from tests.gate.scenes import stage
from tests.support import TICK, raises

RESOLVE = "resolve e --as resolver --reason 'counted by hand'"


@pytest.fixture(autouse=True)
def halt(ledger):
    disputed(ledger, policy="human")


def test_disputes_lists_both_kinds_of_halt_and_nothing_else(ledger, cli):
    stage(ledger, event="silent", deadline=TICK)
    stage(ledger, ORDERED, ORDERED, event="agreed")
    stage(ledger, ORDERED, event="pending")
    assert [each["event"] for each in cli("disputes --json").lines] == ["e", "silent"]
    assert all(word in cli("disputes --as resolver").out for word in ("units *", "500", "480"))
    ledger.erase("silent", reason="asked to")
    cli(f"{RESOLVE} --void")
    assert cli("disputes").out == ""


def test_accepting_a_claim_keeps_the_other_with_the_reason_it_lost(ledger, cli):
    assert "PROCEED" in cli(f"{RESOLVE} --accept B").out
    assert standing(ledger) == ("CONSENSUS_REACHED", "human", RECEIVED)
    loser = ledger.status("e").witnesses[0]
    assert (loser.claim, loser.dissents) == (ORDERED, True)
    assert losers(ledger) == {"a": "resolver ruled otherwise: counted by hand"}
    assert waiting(ledger) == []


def test_another_claim_stands_under_the_resolvers_own_signature(ledger, cli):
    cli(f"{RESOLVE} --claim", '{"units": 490}')
    assert standing(ledger) == ("CONSENSUS_REACHED", "human", {"units": 490})
    signers = [
        e.by for e in ledger.history("e") if (e.content or {}).get("claim") == {"units": 490}
    ]
    assert signers == ["resolver"]
    assert set(losers(ledger)) == {"a", "b"}


def test_a_void_event_is_closed(ledger, cli):
    cli(f"{RESOLVE} --void")
    assert standing(ledger) == ("CONSENSUS_FAILED", "human", None)
    with raises("void"):
        ledger.attest("e", RECEIVED, by="a", amend=True)
    assert "void" in cli(f"{RESOLVE} --accept a --replace", code=2).err


def test_a_ruling_says_one_thing_about_a_real_claim_with_a_reason(ledger, cli):
    for wrong in ("", "--accept a --void", "--accept c", "--claim {}", "--claim null --void"):
        cli(f"{RESOLVE} {wrong}", code=2)
    cli("resolve e --as resolver --accept a --reason ' '", code=2)
    assert waiting(ledger) == ["e"]


def test_only_a_person_whom_the_policy_permits_can_resolve(ledger):
    ledger.enroll("robot", roles=["resolver"])
    ledger.enroll("chief", roles=["resolver", "auditor"], human=True)
    ledger.enroll("bystander", human=True)
    ledger.add_policy(ConsensusPolicy(name="narrow", resolvers=["resolver", "robot"]))
    disputed(ledger, "f", policy="narrow")
    unfit = {"robot": "not-human", "chief": "not-permitted", "bystander": "missing-role"}
    for name, code in (unfit | {"admin": "missing-role"}).items():
        with raises(code):
            ledger.resolve("f", accept="a", reason="mine", by=name)
    ledger.resolve("f", accept="a", reason="mine", by="resolver")
    assert standing(ledger, "f")[2] == ORDERED


def test_overruling_is_deliberate_and_names_the_actions_to_look_at_again(ledger, cli):
    cli(f"{RESOLVE} --accept a")
    cli("run e --as actor --policy human --action pay --when 'units > 0' -- true")
    assert "--replace" in cli(f"{RESOLVE} --accept b", code=2).err
    assert "Look again at pay" in cli(f"{RESOLVE} --accept b --replace").out
    assert standing(ledger)[2] == RECEIVED


def test_a_ruling_on_testimony_that_has_changed_is_refused(ledger, cli):
    seen = ledger.status("e").seen
    ledger.attest("e", {"units": 1}, by="a", amend=True)
    assert "stale" in cli(f"{RESOLVE} --accept a --seen {seen}", code=2).err
    assert waiting(ledger) == ["e"]


def test_seen_tells_apart_two_rounds_without_testimony(ledger, cli):
    ledger.open("quiet", ["a", "b"], policy="human", question="Is it up?")
    seen = ledger.status("quiet").seen
    ledger.reopen("quiet", reason="Wrong question.", question="Is it down?", by="resolver")
    said = f"quiet --as resolver --reason so --seen {seen}"
    assert "stale" in cli(f"resolve {said} --claim", '{"so": true}', code=2).err
    assert "stale" in cli(f"reopen {said}", code=2).err
    assert (ledger.status("quiet").ruling, ledger.status("quiet").round) == (None, 2)


def test_seen_replaces_no_ruling_that_came_later_and_allows_a_repeat(ledger):
    said = {"reason": "So.", "seen": ledger.status("e").seen, "by": "resolver"}
    ledger.resolve("e", accept="a", **said)
    assert ledger.resolve("e", accept="a", **said).repeated
    for replace in (True, False):
        with raises("stale"):
            ledger.resolve("e", accept="b", replace=replace, **said)
