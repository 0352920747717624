"""Results are plain text, in which what users wrote can be told from the rest."""

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import wording
from tests.support import raises

LONG = "<b>" + "x" * 5000


def test_a_phrase_is_plain_text_and_only_its_long_values_are_cut(ledger):
    ledger.open("e", ["a", "b"], question=LONG[:900])
    ledger.resolve("e", claim={"n": LONG}, reason="<i>so</i>", by="resolver")
    status = ledger.status("e")
    facts = dict([*wording.terms(status), *wording.outcome(status)])
    assert facts["Ruling"] == facts["Ruling"].clipped(8) == "resolver stated the claim: <i>so</i>"
    assert [kind for kind, *_ in facts["Ruling"].parts if kind != "words"] == ["names", "reason"]
    assert (facts["Question"], facts["Question"].clipped(6)) == (LONG[:900], "<b>xx…")
    assert facts["Stands"].parts == [("json", f'{{"n": "{LONG}"}}', {"n": LONG})]


def test_a_request_is_told_whole_for_its_approver_and_cut_in_a_line(ledger):
    ledger.add_policy(ConsensusPolicy(name="p", actions={"go": {"approvals": 1}}))
    ledger.open("e", ["a", "b"], policy="p")
    for name in "ab":
        ledger.attest("e", {"n": 1}, by=name)
    with raises("needs-approval"):
        ledger.authorise("e", action="go", policy="p", arguments=LONG, by="actor")
    (request,) = ledger.approvals()
    assert dict(wording.request_facts(request))["Arguments"] == f'"{LONG}"'
    assert wording.request_line(request).endswith("x…: 0 of 1 approvals")
