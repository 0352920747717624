"""The story of an event."""

from cowitness.consensus import ConsensusPolicy
from tests.disputes.scenes import ORDERED, RECEIVED, disputed, find, losers
from tests.gate.scenes import authorise, refused, stage
from tests.harness import equivocate
from tests.support import TICK, raises


def whole_story(ledger):
    disputed(ledger)
    find(ledger, "equal", reason="both are signed")
    refused(ledger, "halted", policy="evidence")
    ledger.resolve("e", accept="b", reason="I counted\x1b[2J", by="resolver")
    permit = authorise(ledger, policy="evidence", arguments={"pay": 480}, expect=RECEIVED, when=())
    ledger.finish("e", permit.authorisation, failed=True, result="timeout", by="actor")
    ledger.release("e", "rollback", reason="nothing was paid", by="resolver")


def test_it_tells_everything_in_order(ledger, cli):
    whole_story(ledger)
    steps = ledger.explain("e")
    assert [step.index for step in steps] == [entry.index for entry in ledger.history("e")]
    halt, verdict = steps[6].index, steps[9].index
    assert [step.sentence for step in steps] == [
        "admin opened the event under the policy evidence, naming a and b.",
        "A verdict needs 2 of 2.",
        "a gave a claim.",
        "b gave a claim.",
        "A verifier was asked to judge 2 claims, without their names.",
        "verifier found the evidence equal.",
        "DIVERGENCE_ESCALATED: a verifier found the evidence equal.",
        "actor was refused rollback: the event was halted.",
        "resolver, a person, accepted the claim of b.",
        f"CONSENSUS_REACHED: a person ruled; this supersedes entry {halt}.",
        f"actor was authorised to run rollback on the verdict at entry {verdict}.",
        "actor failed at rollback.",
        "resolver released rollback, so it may run once more.",
    ]
    brief = ledger.brief("e", by="verifier")
    assert steps[4].details["claims"] == {each.label: each.claim for each in brief.claims}
    assert cli("explain e --json").lines == [step.to_json() for step in steps]
    text = cli("explain e").out
    for told in ("note.txt, lines 2", "both are signed", '{"pay": 480}', "lost: resolver ruled"):
        assert told in text
    assert "\x1b" not in text


def test_an_erased_event_keeps_its_story_and_loses_its_content(ledger, cli):
    whole_story(ledger)
    before = [step.sentence for step in ledger.explain("e")]
    ledger.erase("e", reason="asked to")
    steps = ledger.explain("e")
    assert [step.sentence for step in steps] == [*before, "admin erased the event's content."]
    told = repr([step.details for step in steps]) + cli("explain e").out
    assert not any(word in told for word in ("units", "note.txt", "counted\\", "pay", "signed"))


def test_why_a_claim_lost_a_vote_before_or_after_the_verdict(ledger):
    stage(ledger, RECEIVED, ORDERED, ORDERED, event="before")
    stage(ledger, ORDERED, ORDERED, RECEIVED, event="after")
    assert losers(ledger, "before") == {"a": "outvoted 2 to 1"}
    assert losers(ledger, "after") == {"c": "outvoted 2 to 1"}


def test_why_a_claim_lost_on_weights_or_on_one_field(ledger):
    ledger.add_policy(ConsensusPolicy(name="w", rule="weighted", margin=2, weights={"c": 5}))
    stage(ledger, ORDERED, ORDERED, RECEIVED, policy="w")
    assert losers(ledger) == dict.fromkeys("ab", "outweighed 5 to 2")
    ledger.add_policy(ConsensusPolicy(name="f", compare="fields"))
    stage(ledger, {"x": 1, "y": 2}, {"x": 2, "y": 1}, {"x": 1, "y": 1}, policy="f", event="f")
    assert losers(ledger, "f") == {"a": "outvoted 2 to 1 on y", "b": "outvoted 2 to 1 on x"}


def test_why_a_claim_lost_to_an_oracle_or_a_verifier(ledger):
    stage(ledger, ORDERED, ORDERED, RECEIVED, oracles=["oracle"], event="o")
    ledger.attest("o", RECEIVED, by="oracle")
    last = ledger.explain("o")[-1].details["lost"]
    why = "the oracle (oracle) gave another claim"
    assert [(each["by"], each["why"]) for each in last] == [("a", why), ("b", why)]
    disputed(ledger)
    find(ledger, "upheld", RECEIVED)
    assert losers(ledger) == {"a": "verifier upheld another claim: the note is signed"}


def test_why_a_claim_did_not_count(ledger):
    stage(ledger, RECEIVED)
    ledger.attest("e", ORDERED, by="a", amend=True)
    ledger.attest("e", ORDERED, by="b")
    assert losers(ledger) == {"a": "a amended it"}

    stage(ledger, event="late", deadline=TICK, oracles=["oracle"])
    ledger.attest("late", ORDERED, by="oracle")
    ledger.attest("late", RECEIVED, by="a")
    assert losers(ledger, "late") == {"a": "it came after the deadline"}

    stage(ledger, event="twice")
    ledger.attest("twice", {"units": 1}, by="c")
    equivocate(ledger, "twice", RECEIVED, "c")
    with raises("ambiguous-claim"):
        ledger.resolve("twice", accept="c", reason="which?", by="resolver")
    assert "counts for neither" in ledger.explain("twice")[-1].sentence
    for name in "ab":
        ledger.attest("twice", ORDERED, by=name)
    assert losers(ledger, "twice") == {"c": "c signed two different claims"}


def test_a_verdict_that_a_revocation_changed_says_so(ledger):
    stage(ledger, ORDERED, ORDERED, oracles=["oracle"])
    ledger.attest("e", RECEIVED, by="oracle")
    ledger.revoke("oracle", reason="stolen", since=0)
    last = ledger.explain("e")[-1]
    assert "because a key was revoked" in last.sentence
    assert [each["why"] for each in last.details["lost"]] == ["its key was revoked"]


def test_a_blind_witness_is_told_nothing(ledger):
    ledger.add_policy(ConsensusPolicy(name="blind", blind=True))
    stage(ledger, ORDERED, policy="blind")
    with raises("blind"):
        ledger.explain("e", by="b")
