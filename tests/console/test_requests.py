"""A request on a phone: what is read is what will run, and what is promised is what follows."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.interfaces.console.arguments import result_rows, texts_in
from cowitness.interfaces.console.calls import waiting
from cowitness.ledger import ActionRefused, EventFilter
from tests.console.conftest import dispute, go, poll
from tests.harness import Clock

PHONE = 390
SCRIPT = "\n".join(f"echo {at}" for at in range(1, 201))


def shell(ledger, approvals=1, **terms):
    """ann and bob approve what coder, whom the resolver owns, says that it wants to run."""
    ledger.enroll("ann", "bob", roles=["resolver"], human=True, teams=["ops"])
    ledger.enroll("coder", roles=["actor", "witness"], owner="resolver")
    run = {"approvals": approvals, "approvers": [{"team": "ops"}], **terms}
    ledger.add_policy(ConsensusPolicy(name="shell", actions={"run": run}))


def call(ledger, event, command, folder="/srv"):
    """Returns the permit, if there is one."""
    if not any(each.event == event for each in ledger.events()):
        ledger.open(event, ["coder"], policy="shell", labels={"host": "h1"})
        ledger.attest(event, {"directory": folder}, by="coder")
    with suppress(ActionRefused):
        terms = {"policy": "shell", "arguments": {"command": command}, "by": "coder"}
        return ledger.authorise(event, action="run", **terms)
    return None


def request_on(ledger, event):
    return ledger.status(event).requests[0].request


@pytest.fixture
def read(ledger, serve, visit):
    """Follows a notice's link to the event's present request, as ann."""

    def read(event="e"):
        page = visit(server=serve("ann"), width=PHONE)
        go(page, f"requests/{request_on(ledger, event)}?event={event}")
        page.get_by_role("heading", name="Details").wait_for()
        return page

    return read


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def said(page):
    return page.get_by_role("main").locator(".notice")


def test_nothing_takes_the_place_of_the_request_that_is_being_read(ledger, read, expect):
    shell(ledger, approvals=2)
    call(ledger, "e", "git push")
    page = read()
    approve = page.get_by_role("button", name="Approve")
    page.get_by_label("Reason").fill("half a thou")
    place = approve.bounding_box()

    ledger.approve("e", "run", reason="Fine.", by="bob")
    poll(page)
    expect(page.get_by_text("bob answered. It waits for 1 more approval.")).to_be_visible()
    expect(approve).to_be_disabled()
    expect(page.get_by_label("Reason")).to_be_focused()
    assert approve.bounding_box() == place
    press(page, "Show")
    expect(page.get_by_label("Reason")).to_have_value("half a thou")
    expect(page.get_by_role("form")).to_contain_text("starts when coder next tries it")

    def replace_first(route):
        call(ledger, "e", "git push --force")
        route.continue_()

    page.route("**/api/approve", replace_first, times=1)
    approve.click()
    expect(said(page)).to_contain_text(["approval was not recorded", "made a newer request"])
    expect(page.get_by_role("list", name="Arguments")).to_have_text("commandgit push")
    assert ledger.status("e").requests[0].approvals == []
    page.get_by_role("link", name="Read it").click()
    expect(page.locator("mark")).to_have_text(" --force")
    expect(page.get_by_text("Was git push")).to_be_visible()


def test_a_cancelled_signature_keeps_what_was_typed(ledger, read, expect):
    shell(ledger)
    call(ledger, "e", "ls")
    page = read()
    press(page, "Deny")  # which needs a reason
    page.get_by_label("Reason").fill("wrong folder")
    error = {"error": {"code": "cancelled", "message": "It was cancelled.", "hint": ""}}
    page.route("**/api/deny", lambda route: route.fulfill(status=400, json=error), times=1)
    press(page, "Deny")
    expect(page.get_by_text("Not recorded. It was cancelled.")).to_be_visible()
    press(page, "Deny")
    expect(said(page)).to_contain_text(["Your denial is recorded", "ann denied it"])
    assert [each.reason for each in ledger.status("e").requests[0].denials] == ["wrong folder"]


def test_all_that_will_run_is_shown_as_lines_with_what_changed(ledger, read, expect):
    shell(ledger)
    call(ledger, "earlier", SCRIPT)
    sly = "rm\u2009-r \u202e/ \u05d0 > \u05d1\r"
    call(ledger, "e", SCRIPT.replace("echo 150", sly), folder="/")
    page = read()
    lines = page.get_by_role("list", name="Arguments").locator("ol > li")
    expect(lines).to_have_count(200)
    expect(lines.nth(149)).to_have_text("rmU+2009-r U+202E/ \u05d0 > \u05d1U+000D")
    first, second = (each.bounding_box()["x"] for each in lines.locator("bdi").all())
    assert first < second
    expect(lines.filter(has=page.locator("mark"))).to_have_count(1)
    expect(page.get_by_role("list", name="Claim")).to_have_text("directorychanged/Was /srv")
    for text in ("owned by resolver", "Only coder itself", "host=h1", "counts for 24h"):
        expect(page.get_by_text(text)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE

    call(ledger, "long", "true\n" * 2500 + "reboot")
    go(page, f"requests/{request_on(ledger, 'long')}?event=long")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    page.get_by_role("button", name="Show all of it").click()
    expect(lines.last).to_have_text("reboot")
    press(page, "Approve")
    expect(said(page)).to_contain_text(["Your approval is recorded", "It is approved"])
    expect(page.get_by_role("link", name="Next request")).to_be_visible()


SCALARS = st.none() | st.booleans() | st.integers(0, 1) | st.text('1.[]" \n\\a', max_size=3)
VALUES = st.recursive(
    SCALARS | st.sampled_from(["true", "null", "{}", "[]", "[1]"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text("a.[0]", max_size=3), inner)
    ),
    max_leaves=4,
)


@given(st.lists(VALUES, min_size=20, max_size=20))
def test_different_arguments_never_read_alike(values):
    spelled = {}
    for value in values:
        shown = frozenset(texts_in({"argument": value}))
        assert spelled.setdefault(shown, value) == value


@pytest.mark.parametrize("code", [None, "too-old", "resource-busy", "needs-approval", "denied"])
def test_what_is_promised_for_an_approval_is_what_the_gate_then_says(ledger, monkeypatch, code):
    once = {"label": "host", "for": "1h", "values": ["h1"]}
    shell(ledger, 2 if code == "needs-approval" else 1, max_age="1h", once_per=once)
    call(ledger, "e", "ls")
    if code == "too-old":
        Clock(monkeypatch).advance(7200)
    elif code == "resource-busy":
        call(ledger, "other", "ls")
        ledger.approve("other", "run", reason="Fine.", by="bob")
        assert call(ledger, "other", "ls")
    elif code == "denied":
        ledger.deny("e", "run", reason="No.", by="bob")
    console, request, before = (
        ConsoleApi(ledger, "ann"),
        request_on(ledger, "e"),
        ledger.checkpoint(),
    )
    shown = console.request("e", request)
    assert (shown["outlook"]["approve"][2], ledger.checkpoint()) == (code, before)
    assert ("starts when" in str(shown["choices"]["approve"])) == (code is None)

    ledger.approve("e", "run", reason="Fine.", by="ann")
    assert console.request("e", request)["outlook"]["now"] == shown["outlook"]["approve"]
    refused = None
    try:
        ledger.check("e", action="run", policy="shell", arguments={"command": "ls"}, by="coder")
    except ActionRefused as refusal:
        refused = refusal.code
    assert refused == code


def test_whoever_loses_a_race_is_told_what_happened(ledger, read, expect):
    shell(ledger)
    call(ledger, "e", "ls")
    page, permits = read(), []

    def run_first(route):
        ledger.approve("e", "run", reason="Fine.", by="bob")
        permits.append(call(ledger, "e", "ls"))
        route.continue_()

    page.route("**/api/deny", run_first, times=1)
    page.get_by_label("Reason").fill("stop")
    press(page, "Deny")
    expect(said(page)).to_contain_text(["Your denial came too late", "running or in doubt"])
    expect(page.get_by_text("after it had started")).to_be_visible()
    ledger.finish("e", permits[0].authorisation, by="coder")
    poll(page)
    expect(said(page).last).to_contain_text("is done")
    page.reload()
    expect(said(page)).to_contain_text(["is done"])
    expect(page.get_by_role("list", name="Arguments")).to_have_text("commandls")


def test_a_link_still_tells_of_a_request_that_was_voided_erased_or_never_made(ledger, read, expect):
    shell(ledger)
    call(ledger, "e", "cat secret")
    page = read()
    ledger.resolve("e", void=True, reason="A drill.", by="bob")
    page.reload()
    expect(said(page)).to_contain_text(["It did not run. A person voided its event."])
    ledger.erase("e", reason="Asked to.")
    poll(page)
    expect(said(page)).to_contain_text(["Its event was erased."])
    expect(page.get_by_role("main")).not_to_contain_text("secret")
    go(page, "requests/mistyped?event=e")
    expect(said(page)).to_contain_text(["There is no such request"])


def test_an_approver_is_told_of_dissent_and_of_a_ruling(ledger, read, expect):
    shell(ledger)
    ledger.open("e", ["a", "b", "c"], policy="shell")
    for name, directory in zip("abc", ("/srv", "/srv", "/"), strict=True):
        ledger.attest("e", {"directory": directory}, by=name)
    ledger.resolve("e", accept="a", reason="Looked.", by="bob")
    call(ledger, "e", "ls")
    told = "Witnesses: a, b, c. Dissenting: c. bob accepted the claim of a: Looked."
    expect(read().get_by_text(told)).to_be_visible()


def test_the_home_screen_has_only_what_waits_for_this_person(ledger):
    shell(ledger, approvals=2)
    ledger.enroll("reader", roles=["auditor"], human=True)
    for event in ("answered", "open", "denied"):
        call(ledger, event, "ls")
    ledger.approve("answered", "run", reason="Fine.", by="ann")
    ledger.deny("denied", "run", reason="No.", by="ann")
    dispute(ledger, "differ")

    def mine(name):
        kinds = ConsoleApi(ledger, name).overview()["mine"].values()
        return [each["event"] for kind in kinds for each in kind["items"]]

    assert mine("ann") == ["open", "differ"]
    assert mine("bob") == ["open", "answered", "differ"]
    assert mine("resolver") == ["differ"]
    assert mine("reader") == []


def test_the_home_screen_reads_the_latest_requests_and_no_denied_one(ledger, monkeypatch):
    shell(ledger)
    for event in ("corrected", "withdrawn", "older", "newer", "denied"):
        call(ledger, event, "ls")
    for event in ("corrected", "withdrawn", "denied"):
        ledger.deny(event, "run", reason="No.", by="ann")
    ledger.deny("withdrawn", "run", reason="Sorry.", withdraw=True, by="ann")
    call(ledger, "corrected", "ls -l")
    read = [each.event for each in ledger.snapshots("undenied", where=EventFilter())]
    assert read == ["corrected", "newer", "older", "withdrawn"]
    monkeypatch.setattr(waiting, "COUNTED", 2)
    overview = ConsoleApi(ledger, "ann").overview()
    mine = overview["mine"]["requests"]
    assert ([each["event"] for each in mine["items"]], mine["more"]) == (read[:2], True)
    assert overview["requests"] == {"count": 2, "more": True}


def test_a_request_that_a_thief_denied_comes_back_to_the_home_screen(ledger):
    shell(ledger)
    call(ledger, "e", "ls")
    denial = ledger.deny("e", "run", reason="No.", by="ann")
    console = ConsoleApi(ledger, "bob")
    assert console.overview()["mine"]["requests"]["items"] == []
    ledger.revoke("ann", since=denial.index, reason="Her key was stolen.")
    assert [each["event"] for each in console.overview()["mine"]["requests"]["items"]] == ["e"]


@pytest.mark.parametrize(
    ("terms", "is_limited"),
    [
        ({"when": ["n > 0"]}, False),
        ({"when": ["arguments.amount <= n"]}, True),
        ({"arguments": {"amount": "n"}}, True),
    ],
)
def test_a_ruling_promises_no_start_to_arguments_that_the_policy_refuses(ledger, terms, is_limited):
    ledger.add_policy(ConsensusPolicy(name="p", actions={"pay": terms}))
    ledger.open("e", ["a", "b"], policy="p")
    for name, n in ("a", 1), ("b", 2):
        ledger.attest("e", {"n": n}, by=name)
    effects = str(ConsoleApi(ledger, "resolver").preview("e", accept="a")["effects"])
    assert "may start at once" in effects
    assert ("if the policy permits its arguments" in effects) is is_limited


def test_a_tools_answer_is_shown_as_its_lines_and_any_other_result_whole():
    def shown(**result):
        return {row["path"]: row["runs"] for row in result_rows(result)}

    answer = '{"content": [{"text": "one\\ntwo"}]}'
    assert shown(answer=answer, output="one") == {"content[0].text": ["one\ntwo"]}
    assert shown(answer="yes", error="one") == {"answer": ["yes"], "error": ["one"]}
    assert shown(answer="{}", paid=5).keys() == {"answer", "paid"}


def test_calls_are_counted_by_their_fate_and_people_are_timed(
    ledger, serve, visit, expect, monkeypatch
):
    shell(ledger)
    for event in ("approved", "denied", "waits", "waits"):
        call(ledger, event, "ls")
    ledger.open("own", ["a", "b"])
    for name in "ab":
        ledger.attest("own", {"n": 1}, by=name)
    for action, when in (("alone", "n == 1"), ("refused", "n == 2")):
        with suppress(ActionRefused):
            ledger.authorise("own", action=action, policy="majority", when=[when], by="actor")
    ledger.gate_call("own", action="tried", policy="majority", by="actor").shadow(None)
    dispute(ledger, "differ")
    clock = Clock(monkeypatch)
    for minutes, answer in (
        (10, lambda: ledger.approve("approved", "run", reason="Fine.", by="ann")),
        (10, lambda: ledger.deny("denied", "run", reason="No.", by="bob")),
        (40, lambda: ledger.resolve("differ", accept="a", reason="Seen.", by="ann")),
    ):
        clock.advance(minutes * 60)
        answer()
    assert call(ledger, "approved", "ls")

    page = visit(server=serve("ann"), width=PHONE)
    go(page, "activity")
    expect(page.get_by_role("list", name="Calls").locator("b")).to_have_text(["1"] * 6)
    by_action = page.get_by_role("group", name="By action").locator("tbody tr")
    expect(by_action).to_have_text(["run011100", "alone100000", "refused000010", "tried000001"])
    waits = ConsoleApi(ledger, "ann").activity()["people"]
    minutes = [(e["name"], e["answers"], e["median"] // 300, e["longest"] // 300) for e in waits]
    assert minutes == [(None, 3, 4, 12), ("ann", 2, 7, 12), ("bob", 1, 4, 4)]
