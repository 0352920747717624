"""An event's page holds still, says what would follow and what did, and takes what is typed."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.ledger import Evidence
from tests.audit.forging import corrupt_page, sql
from tests.console.conftest import as_shown, dispute, go, poll, sign
from tests.notify.test_incidents import agree, ask, stage
from tests.support import raises

ACTIONS = {"ship": {"when": ["n > 0"]}, "recall": {"undoes": "ship"}}


def shippable(ledger):
    ledger.add_policy(ConsensusPolicy(name="p", actions=ACTIONS))
    ledger.open("e", ["a", "b"], policy="p")
    for name in "ab":
        ledger.attest("e", {"n": 1}, by=name)


def run(ledger, action):
    with ledger.gate("e", action=action, policy="p", by="actor"):
        pass


def told(preview):
    """The preview's lines, as plain text."""
    return [
        "".join(", ".join(value) if kind == "names" else value for kind, value in parts)
        for parts in preview["effects"]
    ]


def test_a_void_tells_of_the_undo_before_and_after(ledger, visit, expect):
    shippable(ledger)
    page = visit("e", width=390)
    page.get_by_text("Rule on it anyway").click()
    page.get_by_label("Void the event").check()
    page.get_by_label("Reason").fill("a drill")
    expect(page.locator(".preview").first).to_contain_text("recall cannot start.")

    run(ledger, "ship")  # so the void would now start what its preview said it would not
    sign(page).click()
    expect(page.get_by_text("Not recorded. What would follow has changed")).to_be_visible()
    expect(page.get_by_text("recall may start at once.undoes ship")).to_be_visible()
    assert ledger.status("e").ruling is None
    sign(page).click()
    outcome = page.locator(".notice", has_text="Your ruling is recorded")
    expect(outcome).to_contain_text("Free to start: recall.")
    run(ledger, "recall")
    poll(page)
    expect(outcome).not_to_contain_text("Free to start")
    expect(outcome).to_contain_text("recall")


def test_nothing_moves_under_a_ruling_and_its_loser_is_told_who_won(ledger, visit, expect):
    ledger.enroll("ann", roles=["resolver"], human=True)
    dispute(ledger)
    page = visit("e", width=390)
    page.get_by_label("Accept Claim A").check()
    page.get_by_label("Reason").fill("mine")
    expect(sign(page)).to_be_enabled()
    before = page.get_by_role("article").inner_text()
    with raises("halted"):
        ledger.authorise("e", action="go", policy="human", any_claim=True, by="actor")
    poll(page)
    expect(page.locator("#news")).to_contain_text("changed while you were reading")
    assert page.get_by_role("article").inner_text() == before
    expect(sign(page)).to_be_enabled()

    ledger.resolve("e", accept="b", reason="theirs", by="ann")
    ledger.authorise("e", action="go", policy="human", any_claim=True, by="actor")
    page.get_by_role("form", name="Ruling").evaluate("form => form.requestSubmit()")
    expect(page.locator(".problem", has_text="Not recorded")).to_contain_text("ann accepted")
    expect(page.locator("#news")).to_contain_text("ann, a person, accepted the claim of b.")
    expect(page.locator("#news")).to_contain_text(ledger.explain("e")[-1].sentence)
    expect(sign(page)).to_be_disabled()
    page.get_by_role("button", name="Show", exact=True).click()
    expect(page.get_by_text("Overrule this ruling")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("mine")
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)


def test_a_colleagues_begun_ruling_and_a_cancelled_signature_keep_the_form(ledger, visit, expect):
    stage(ledger, rulings_needed=2)
    page = visit("e")
    page.get_by_text("Rule on it anyway").click()
    page.get_by_label("State another claim").check()
    page.get_by_label("owed (number)").fill("1,234")
    expect(page.get_by_text("Write owed in digits, like 1234.5")).to_be_visible()
    for typed, signed in (("-.50", -0.5), ("+007", 7), ("0", 0), ("104.375", 104.375)):
        page.get_by_label("owed (number)").fill(typed)
        expect(page.get_by_text(f'As it will be signed: {{ "owed": {signed} }}')).to_be_visible()
    expect(page.get_by_text("It takes effect only when 2 people")).to_be_visible()
    page.get_by_label("Reason").fill("recounted")
    ledger.resolve("e", claim={"owed": 104.375}, reason="so", by="ann")
    poll(page)
    page.get_by_role("button", name="Show", exact=True).click()
    expect(page.get_by_text("It takes effect only when")).to_have_count(0)

    refusal = {"error": {"code": "cancelled", "message": "It was cancelled.", "hint": ""}}
    page.route("**/api/resolve", lambda route: route.fulfill(status=409, json=refusal), times=1)
    sign(page).click()
    expect(page.get_by_text("Not recorded. It was cancelled.")).to_be_visible()
    sign(page).click()
    expect(page.get_by_text("Your ruling is recorded")).to_be_visible()
    status = ledger.status("e")
    assert (status.claim, status.ruling.reason) == ({"owed": 104.375}, "recounted")


def test_a_preview_tells_what_becomes_of_requests_and_of_the_right_to_approve(ledger):
    stage(ledger)
    ask(ledger, 400)
    ledger.approve("e", "pay", reason="Fine.", by="ann")
    console, whose = ConsoleApi(ledger, "resolver"), "The request of actor for pay"
    assert f"{whose} ends." in told(console.preview("e", void=True))
    assert told(console.preview_reopening("e")) == [
        "Round 2 begins, under version 1 of the policy. Asked again: a, b.",
        "Earlier testimony stops counting. Attempts and denials stay.",
        "pay cannot start. 'e' has no verdict yet.",
        f"{whose} is then stranded, until a verdict has its values again.",
    ]
    assert told(console.preview_reopening("e", "And now?"))[-2:] == [
        f"{whose} ends.",
        "You can then approve no action on this event.",
    ]
    console.reopen(**as_shown(console, "e", "preview_reopening"))
    assert ledger.status("e").requests[0].state == "stranded"
    ledger.attest("e", {"owed": 7770}, by="a")
    assert told(console.preview("e", accept="a"))[-1].startswith(f"{whose} has its approvals")
    agree(ledger)
    assert ledger.status("e").requests[0].state == "approved"


def test_a_ruling_that_settles_nothing_promises_no_action(ledger):
    fields = {"up": {"type": "boolean", "from": ["a"]}, "tag": {"type": "text", "from": ["b"]}}
    ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "b"], fields=fields))
    ledger.open("e", policy="p")
    ledger.attest("e", {"up": True}, by="a")
    lines = told(ConsoleApi(ledger, "resolver").preview("e", accept="a"))
    assert lines[0].startswith("The event is not settled by it.")
    assert lines[-1] == "No action can start on a verdict."


def test_the_form_starts_from_what_the_vote_gave(ledger):
    fields = {"n": {"type": "number", "within": 5}, "who": "text", "host": "text"}
    weights = {"rule": "weighted", "margin": 2, "weights": {"a": 9, "b": 1, "c": 1}}
    panel = {"panel": ["a", "b", "c"], "field_weights": {"who": dict.fromkeys("abc", 1)}}
    ledger.add_policy(ConsensusPolicy(name="p", fields=fields, **weights, **panel))
    for event, names in (("e", "abc"), ("settled", "aaa")):
        ledger.open(event, policy="p")
        for witness, who, n, host in zip("abc", names, (10, 11, 12), "xyy", strict=True):
            ledger.attest(event, {"n": n, "who": who, "host": host}, by=witness)
    draft = ConsoleApi(ledger, "resolver").event("e", "yes")["comparison"]["draft"]
    filled = {each["name"]: each["value"] for each in draft["fields"]}
    assert filled == ledger.status("settled").claim | {"who": None}
    assert filled == {"n": 10, "who": None, "host": "x"}


def test_told_arguments_shadow_calls_and_files_that_were_not_compared_show(ledger, visit, expect):
    ledger.open("e", ["a", "b"], policy="human", arguments={"order": "A-17"})
    for at, name in enumerate("ab"):
        ledger.attest("e", {"n": at}, by=name, evidence=[Evidence(data=b"text", name=name)])
    call = {"action": "refund", "policy": "human", "arguments": {"amount": 40}, "by": "actor"}
    ledger.gate_call("e", **call).shadow(None)
    page = visit("e")
    expect(page.locator("dt:text-is('Told') + dd")).to_contain_text('"order": "A-17"')
    expect(page.locator("section", has_text="Ran in shadow")).to_contain_text("amount40")
    expect(page.get_by_text("not compared")).to_have_count(2)
    lines = told(ConsoleApi(ledger, "resolver").preview("e", accept="a"))
    assert "actor ran refund in shadow, and needs a person's release to run it again." in lines


@pytest.mark.parametrize("damage", ["garbage", "signature", "page"])
def test_no_badge_of_a_pass_outlasts_damage(ledger, serve, visit, expect, tmp_path, damage):
    dispute(ledger)
    with ledger.gate("e", action="go", policy="human", scope="reversible", by="a"):
        pass
    page = visit(server=serve("admin"))
    go(page, "audit")
    page.get_by_role("button", name="Audit the whole log").click()
    expect(page.get_by_role("listitem").filter(has_text="through-halt")).to_contain_text("Ask a.")
    expect(page.get_by_role("main")).not_to_contain_text("--")
    expect(page.get_by_text("That others are shown this same history.")).to_be_visible()
    if damage == "page":
        corrupt_page(tmp_path / "ledger", "tokens")
        ledger.close()  # or the page would be read from a cache
        page.get_by_role("button", name="Audit the whole log").click()
    else:
        note = ledger.checkpoint().encode()
        forged = note[:-9] + bytes([65 + (note[-9] == 65)]) + note[-8:]
        sql(ledger, "UPDATE head SET checkpoint = ?", forged if damage == "signature" else b"\xff")
    poll(page)
    expect(page.locator("#audit-count")).to_have_text("failed")
    expect(page.get_by_role("main")).not_to_contain_text("No fault found")
