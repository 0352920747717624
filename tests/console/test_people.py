"""Failures, rounds, versions, stranded requests, denials and closures, as a person meets them."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.ledger import Refused
from tests.console.conftest import as_shown, sign
from tests.console.test_shift import answer
from tests.notify.test_incidents import agree, ask, fail, policy, stage
from tests.specs import frozen
from tests.support import raises


def fact(page, term):
    return page.locator(f"dt:text-is('{term}') + dd")


def start(ledger, by="actor"):
    terms = {"policy": "p", "arguments": {"amount": 5}, "by": by}
    return ledger.authorise("e", action="pay", **terms).authorisation


def test_a_halt_by_a_failure_is_reopened_under_a_newer_version(ledger, visit, expect):
    ledger.enroll("ann", roles=["resolver"], human=True, teams=["finance"])
    ledger.add_policy(policy())
    ledger.open("e", ["a", "b"], policy="p", question="What is owed?")
    ledger.attest("e", {"owed": 7}, by="b")
    fail(ledger)
    ledger.add_policy(policy(blind=True), replace=True)
    page = visit("e")
    expect(page.get_by_role("navigation", name="Events")).to_contain_text("Failed: a")
    expect(fact(page, "Failed")).to_contain_text("confidential cause")
    expect(fact(page, "Policy")).to_contain_text("version 2 is newer")
    page.get_by_text("Reopen…").click()
    form = page.get_by_role("form", name="Reopening")
    form.get_by_label("A new question").fill("What is owed today?")
    form.get_by_label("Why").fill("a is back")
    sign(form).click()
    expect(fact(page, "Round")).to_contain_text("2.")
    expect(fact(page, "Question")).to_have_text("What is owed today?")
    expect(fact(page, "Policy")).to_contain_text("p (version 2),")
    expect(fact(page, "Failed")).to_have_count(0)
    earlier = page.locator(".timeline li", has_text="earlier round, not counted")
    expect(earlier).to_contain_text(['"owed": 7', "confidential cause"])


def test_a_reopening_is_of_the_event_and_the_version_that_were_shown(ledger):
    stage(ledger)
    console = ConsoleApi(ledger, "resolver")
    shown = as_shown(console, "e", "preview_reopening")
    ledger.resolve("e", accept="a", reason="So.", by="ann")
    with raises("stale"):
        console.reopen(**shown)
    shown = as_shown(console, "e", "preview_reopening")
    ledger.add_policy(policy(blind=True), replace=True)
    with raises("unforeseen"):
        console.reopen(**shown)
    index = console.reopen(**as_shown(console, "e", "preview_reopening"))["index"]
    assert [e.index for e in ledger.explain("e") if e.kind == "reopening"] == [index]


def test_reopening_is_offered_just_where_the_ledger_takes_it(ledger):
    ledger.enroll("opener", roles=["opener"], human=True)
    offered = []
    for name in ("opener", "resolver", "actor"):
        for how in ("failed", "disputed"):
            event = f"{name} {how}"
            ledger.open(event, ["a", "b"], by="opener")
            ledger.attest(event, {"n": 1}, by="a")
            if how == "failed":
                ledger.witness(event, lambda *_: 1 / 0, by="b")
            else:
                ledger.attest(event, {"n": 2}, by="b")
            if ConsoleApi(ledger, name).event(event)["reopenable"]:
                offered.append(event)
                ledger.reopen(event, reason="Why.", by=name)
            else:
                with pytest.raises(Refused):
                    ledger.reopen(event, reason="Why.", by=name)
    assert offered == ["opener failed", "resolver failed", "resolver disputed"]


def test_a_begun_overrule_is_listed_as_held_up(ledger, visit, expect):
    stage(ledger, rulings_needed=2, resolvers=["resolver", {"team": "finance"}])
    ledger.resolve("e", claim={"owed": 1}, reason="Recounted.", by="ann")
    page = visit()
    expect(page.get_by_role("link", name="Disputes 1")).to_be_visible()
    page.get_by_role("link", name="Held up: ann has begun to overrule").click()
    expect(page.locator(".verdict .tag")).to_have_text("Held up")
    expect(fact(page, "May rule")).to_have_text("team finance, resolver")
    page.get_by_label("State the same claim as ann").check()
    said = "pay may start at once or once it has 1 approval, as its arguments decide."
    expect(page.get_by_text(said)).to_be_visible()


def test_a_corrected_call_is_approved_and_then_stranded(ledger, serve, visit, expect):
    stage(ledger)
    ask(ledger, 400)
    ledger.deny("e", "pay", reason="Too much.", by="ann")
    ask(ledger, 40)
    page = visit("e", server=serve("ann"))
    expect(page.locator("#identity")).to_contain_text("ann (finance)")
    expect(page.get_by_role("listitem").filter(has_text="It stands until")).to_have_count(1)
    page.get_by_role("link", name="amount: 40").click()
    expect(fact(page, "May answer")).to_have_text("team finance")
    expect(page.get_by_text("the approval of ann, who denied an earlier call")).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    expect(fact(page, "Approved")).to_contain_text("Lapses at")
    assert ledger.status("e").requests[0].state == "approved"
    ledger.add_policy(policy(blind=True), replace=True)
    page.get_by_role("link", name="Requests").click()
    page.get_by_role("main").get_by_label("Show").select_option("Stranded: cannot run")
    expect(page.get_by_role("list", name="Requests")).to_contain_text("policy-changed")


def test_a_denial_is_withdrawn_with_no_request_and_after_leaving_the_team(
    ledger, serve, visit, expect
):
    stage(ledger)
    ledger.deny("e", "pay", reason="Not today.", by="ann")
    ledger.enroll("ann", teams=["sales"], update=True)
    other = ConsoleApi(ledger, "resolver")
    assert [each["withdrawable"] for each in other.event("e")["denials"]] == [False]
    assert "ann" in other.preview("e", '{"owed": 9}')["actions"][0]["blocked"]
    page = visit("e", server=serve("ann"))
    card = page.get_by_role("listitem").filter(has_text="It stands until")
    answer(card, "Withdraw…", "Withdraw")
    expect(card).to_have_count(0)
    assert start(ledger)


def test_an_owner_may_deny_their_agents_request_and_no_more(ledger):
    stage(ledger)
    ledger.enroll("bob", roles=["resolver"], human=True, teams=["finance"])
    ledger.enroll("actor", owner="ann", update=True)
    ask(ledger)

    consoles = [ConsoleApi(ledger, name) for name in ("ann", "bob", "resolver")]
    request = ledger.status("e").requests[0].request
    offered = [list(each.request("e", request)["choices"]) for each in consoles]
    assert offered == [["deny"], ["approve", "deny"], []]
    start(ledger)
    rows = [each.event("e")["actions"][0]["choices"] for each in consoles[:2]]
    assert [[e for e in row if not row[e]] for row in rows] == [[], ["release", "close"]]


def test_an_attempt_is_closed_and_an_unknown_one_waits_for_no_one(ledger, visit, expect):
    ledger.open("e", ["a", "b"])
    agree(ledger)
    terms = {"policy": "majority", "when": ["owed > 0"], "by": "actor"}
    ledger.authorise("e", action="hung", **terms)
    ended = ledger.authorise("e", action="ended", **terms).authorisation
    ledger.finish("e", ended, unknown=True, by="actor")
    page = visit()
    page.get_by_role("link", name="Actions 1").click()
    answer(page.get_by_role("list", name="Actions"), "Release or close…", "Close")
    expect(page.get_by_role("link", name="Actions 0")).to_be_visible()
    page.get_by_role("main").get_by_label("Show").select_option("All actions, by event")
    tags = page.get_by_role("list", name="Actions").locator(".tag")
    expect(tags).to_have_text(["ended with an unknown outcome", "closed by a person"])
    assert [each.state for each in ledger.status("e").actions] == ["closed", "unknown"]


def test_a_field_names_its_witnesses_and_accepting_a_claim_leaves_the_rest(ledger, visit, expect):
    fields = {
        "down": {"type": "boolean", "from": ["a", "b"]},
        "last_good": {"type": "text", "from": ["c"]},
    }
    actions = {"roll_back": {"when": ["down == true"], "arguments": {"to": "last_good"}}}
    ledger.add_policy(ConsensusPolicy(name="p", panel=list("abc"), fields=fields, actions=actions))
    ledger.open("e", policy="p")
    for name, down in (("a", True), ("b", False)):
        ledger.attest("e", {"down": down}, by=name)
    ledger.attest("e", {"last_good": "v7"}, by="c")
    page = visit("e")
    row = page.get_by_role("group", name="down")
    expect(row).to_contain_text("from a, b")
    expect(row.locator(".value")).to_have_text(["Atrue", "Bfalse", "Cnot asked"])
    expect(page.locator(".option code")).to_have_text(
        ["down: true", "down: false", 'last_good: "v7"']
    )
    page.get_by_label("Accept Claim A").check()
    expect(page.locator(".preview").first).to_contain_text(
        "It leaves last_good to other witnesses."
    )
    page.get_by_label("Reason").fill("it is down")
    sign(page).click()
    expect(fact(page, "Stands")).to_contain_text('"last_good": "v7"')
    assert ledger.status("e").claim == {"down": True, "last_good": "v7"}


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_an_older_ledger_is_shown_with_no_form_until_it_is_upgraded(
    tmp_path, serve, visit, expect, release
):
    with frozen.opened(frozen.VECTORS / release, tmp_path / "old") as old:
        name = next(e.name for e in old.principals() if e.human and "resolver" in e.roles)
        console = ConsoleApi(old, name)
        events = [each["event"] for each in console.events("all")["items"]]
        assert all(console.event(each, "yes")["steps"] for each in events)
        assert console.requests("stranded")["items"] == []
        event = next(each.event for each in old.events(by=name) if not each.closed)
        assert not any(console.event(each)["reopenable"] for each in events)
        page = visit(event, server=serve(name, old))
        expect(page.get_by_text("This ledger is read-only until")).to_be_visible()
        expect(page.get_by_text("Reopen…")).to_be_hidden()
        expect(sign(page)).to_have_count(0)
        old.upgrade()
        expect(page.get_by_text("Reopen…")).to_be_visible()
        expect(page.get_by_text("This ledger is read-only until")).to_be_hidden()
        page.goto("about:blank")
