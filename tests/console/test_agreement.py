"""The console offers what the ledger would admit, and foretells what the gate would say."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.format import limits
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.ledger import ActionRefused, CowitnessError
from tests.console.conftest import Caller, dispute
from tests.support import raises


def refusal(write, *given, **more):
    with pytest.raises(CowitnessError) as raised:
        write(*given, **more)
    return raised.value.message


def agreed(ledger, event, **terms):
    ledger.open(event, ["a", "b"], **terms)
    for name in "ab":
        ledger.attest(event, {"n": 1}, by=name)


def test_an_owner_is_offered_no_review_of_their_agents_action(ledger):
    ledger.enroll("owner", roles=["resolver"], human=True)
    ledger.enroll("actor", owner="owner", update=True)
    agreed(ledger, "e")
    with ledger.gate("e", action="go", policy="majority", when=["n == 1"], by="actor"):
        pass
    ledger.resolve("e", claim={"n": 2}, reason="Recounted.", by="resolver")
    own, other = (
        ConsoleApi(ledger, name).event("e")["actions"][0] for name in ("owner", "resolver")
    )
    why = refusal(ledger.review, "e", "go", reason="Fine.", by="owner")
    assert (own["choices"]["review"], other["choices"]["review"]) == (why, None)


def test_reopening_is_for_the_newest_versions_resolvers(ledger):
    ledger.enroll("new", roles=["resolver", "auditor"], human=True)
    ledger.add_policy(ConsensusPolicy(name="p", resolvers=["resolver"]))
    agreed(ledger, "e", policy="p")
    ledger.add_policy(ConsensusPolicy(name="p", resolvers=["new"]), replace=True)
    assert not ConsoleApi(ledger, "resolver").event("e")["reopenable"]
    refusal(ledger.reopen, "e", reason="Again.", by="resolver")
    shown = ConsoleApi(ledger, "new").event("e")
    assert (shown["reopenable"], shown["may_reword"], bool(shown["barred"])) == (True, True, True)
    assert ledger.reopen("e", reason="Again.", question="Net of tax?", by="new").round == 2


def test_no_form_is_offered_past_an_events_limits(ledger, monkeypatch):
    dispute(ledger)
    monkeypatch.setattr(limits, "ROUNDS", 1)
    monkeypatch.setattr(limits, "RULINGS", 0)
    shown = ConsoleApi(ledger, "resolver").event("e")
    assert not shown["reopenable"]
    assert shown["barred"] == refusal(ledger.resolve, "e", void=True, reason="So.", by="resolver")


@pytest.mark.parametrize(
    ("event", "n", "code"),
    [("ran", 2, "already-done"), ("same", 2, "resource-busy"), ("free", 9, "condition-failed")],
)
def test_a_preview_blocks_what_the_gate_then_refuses(ledger, event, n, code):
    go = {"when": ["n < 5"], "once_per": {"label": "host", "for": "1h", "values": ["h1", "h2"]}}
    fields = {"n": {"type": "number", "within": 0.1}}
    ledger.add_policy(ConsensusPolicy(name="p", fields=fields, actions={"go": go}))
    for each, host in (("ran", "h1"), ("same", "h1"), ("free", "h2")):
        agreed(ledger, each, policy="p", labels={"host": host})
    with ledger.gate("ran", action="go", policy="p", by="actor"):
        pass
    console, before = ConsoleApi(ledger, "resolver"), ledger.checkpoint()
    assert console.preview("free", '{"n": 2}')["actions"][0]["blocked"] is None
    (foretold,) = console.preview(event, f'{{"n": {n}}}')["actions"]
    assert (ledger.checkpoint(), ledger.status(event).ruling) == (before, None)

    ledger.resolve(event, claim={"n": n}, reason="Recounted.", by="resolver")
    with pytest.raises(ActionRefused) as refused:
        ledger.check(event, action="go", policy="p", by="actor")
    assert refused.value.code == code
    assert foretold["blocked"].split(" was authorised")[0] in refused.value.message


def test_asking_needs_no_key_and_writes_nothing(ledger, tmp_path):
    dispute(ledger)
    before = ledger.checkpoint()
    (tmp_path / "ledger-keys/resolver").rename(tmp_path / "elsewhere")
    assert ConsoleApi(ledger, "resolver").event("e")["barred"] is None
    assert ledger.checkpoint() == before
    with raises("no-private-key"):
        ledger.resolve("e", void=True, reason="So.", by="resolver")


def test_a_call_that_is_just_a_verb_takes_no_more_than_it_lists(ledger, serve):
    caller, said = (
        Caller(serve().new_link()).sign_in(),
        {"event": "e", "action": "go", "reason": "r"},
    )
    for path, more in (
        ("approve", {}),
        ("approve", {"request": ""}),
        ("close", {}),
        ("deny", {"by": "admin"}),
    ):
        assert caller.ask(f"/api/{path}", said | more).refusal == (400, "bad-request"), more


def test_a_dry_run_signs_nothing_sends_nothing_and_changes_no_reading(ledger):
    dispute(ledger)
    shown = ledger.snapshot("e", by="resolver")
    before = ledger.checkpoint(), shown.ledger.status("e"), shown.ledger.explain("e")
    assert shown.preview(lambda it: it.resolve("e", accept="a", reason="Seen.")).claim
    assert shown.refusal(lambda it: it.reopen("e", reason="Again.")) is None
    for signs_without_a_draft in (lambda it: it.token(), lambda it: it.rotate("resolver")):
        with pytest.raises(AttributeError, match="signers"):
            shown.refusal(signs_without_a_draft)
    assert (ledger.checkpoint(), shown.ledger.status("e"), shown.ledger.explain("e")) == before
    assert ledger.status("e", by="resolver") == before[1]
