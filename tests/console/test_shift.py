"""A shift in the console, on one shared ledger."""

import threading
from importlib.util import find_spec

import pytest

from cowitness.interfaces.console.calls import base
from cowitness.ledger import Ledger
from cowitness.memory import SharedMemory
from tests.console.conftest import go, poll, sign
from tests.console.shift import prepare
from tests.harness import backend_of
from tests.support import absent, enroll_cast

BY_LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]
"""The rules whose result a width or a colour scheme can change."""


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "PAGE", 4)
        with Ledger.init(tmp_path_factory.mktemp("shift") / "ledger") as made:
            yield prepare(enroll_cast(made), older=5)


def answer(card, opener, choice=None):
    card.get_by_text(opener).click()
    if choice:
        card.get_by_role("radio", name=choice).check()
    card.get_by_role("textbox").fill("checked")
    sign(card).click()


@pytest.mark.slow
def test_every_screen_passes_an_accessibility_check_and_fits(ledger, serve, visit, expect):
    if not find_spec("axe_playwright_python"):
        absent("axe-playwright-python is not installed")
    from axe_playwright_python.sync_playwright import Axe

    def check(place, width, scheme, rules=None):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        options = {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {})
        assert page.evaluate("asked => axe.run(asked)", options)["violations"] == [], place
        assert page.evaluate("document.documentElement.scrollWidth") == width, place

    page = visit(server=serve("lead"))
    page.evaluate(Axe().axe_script)
    for place, text in {
        "event/eu/swap": "10:00:46",
        "event/form": "Timeline",
        "": "To approve",
        "requests": "0 of 2 approvals",
        f"requests/{ledger.status('asked').requests[0].request}?event=asked": "If you approve",
        "activity": "Ran with no person",
        "actions": "verdict superseded",
        "memory": "Memory A",
        "room/pilot": "canteen",
        "witnesses": "Dissented",
        "audit": "No audit has been run",
    }.items():
        go(page, place)
        expect(page.get_by_role("main").get_by_text(text).first).to_be_visible()
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        check(place, 1280, "light")
        check(place, 360, "dark", BY_LOOKS)


def test_the_real_difference_leads_under_the_verifiers_letters(ledger, visit, expect):
    page = visit(" eu/swap ")
    brief = next(step for step in ledger.explain("eu/swap")[::-1] if step.kind == "brief")
    roles = [brief.details["claims"][letter]["roles"]["db-1"] for letter in "AB"]
    first = page.locator(".field").first
    expect(first).to_have_accessible_name("roles.db-1")
    expect(first.locator(".value")).to_have_text([f'A"{roles[0]}"', f'B"{roles[1]}"'])
    expect(first.locator("mark")).to_have_text(roles)
    expect(page.get_by_role("group", name="engine")).to_be_hidden()
    shown = page.get_by_role("group", name="db.log").first
    expect(shown.locator(".number")).to_have_text(["45", "46", "47"])
    shown.get_by_role("button", name="Show 44 equal lines").click()
    expect(shown.locator(".number")).to_have_count(47)
    expect(page.locator("dt:text-is('Failed') + dd")).to_contain_text("did not answer")
    expect(page.locator(".claim", has_text="amended it")).to_contain_text("a stale cache")

    page.get_by_label("State another claim").check()
    box = page.get_by_label("The claim, as")
    box.fill(box.input_value().replace("?", '"down"').replace("engine", "engnie"))
    page.get_by_label("Reason").fill("both are down")
    expect(page.get_by_text("It leaves out engine. No witness gave engnie.")).to_be_visible()
    sign(page).click()
    box.fill(box.input_value().replace("engnie", "engine"))
    sign(page).click()
    expect(page.get_by_text("Your ruling is recorded")).to_be_visible()
    claim = ledger.status("eu/swap").claim
    assert (claim["engine"], claim["roles"]) == ("postgres", {"db-1": "down", "db-2": "down"})

    page.get_by_text("Overrule this ruling").click()
    page.get_by_label("Accept Claim B").check()
    page.get_by_label("Reason").fill("they came back")
    sign(page).click()
    expect(page.get_by_role("region", name="Claim B")).to_contain_text("stands")
    page.get_by_role("link", name="Next dispute").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("form")


def test_two_people_fill_in_a_form_and_approve(ledger, serve, visit, expect):
    page = visit("form")
    expect(page.locator(".field").first).to_contain_text("primaryundecided Not won: a against b")
    expect(page.get_by_role("group", name="error_rate")).to_contain_text("near: within 0.005")
    expect(page.get_by_role("group", name="hosts").get_by_text("differs")).to_have_count(0)
    page.get_by_label("State another claim").check()
    expect(page.get_by_label("error_rate (number)")).to_have_value("0.071")
    page.get_by_label("primary (choice)").select_option("db-3")
    expect(page.get_by_text("failover may start once it has 2 approvals.")).to_be_visible()
    expect(page.get_by_text("relax cannot start")).to_be_visible()
    page.get_by_label("Reason").fill("asked the database")
    sign(page).click()
    expect(page.get_by_text("It waits for another person.")).to_be_visible()

    second = visit("form", server=serve("lead"))
    second.get_by_label("State the same claim as resolver").check()
    second.get_by_label("Reason").fill("so did I")
    sign(second).click()
    expect(second.get_by_text("Settled", exact=True)).to_be_visible()
    agreed = {"error_rate": 0.071, "paged": True, "hosts": ["h1"]}
    assert ledger.status("form").claim == {**agreed, "primary": "db-3"}

    page.get_by_role("link", name="For you").click()
    page.get_by_role("list", name="To approve").get_by_role("link", name="failover").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status").get_by_text("It waits for 1 more approval.")).to_be_visible()
    second.get_by_role("link", name="Requests 1").click()
    second.get_by_role("link", name="1 of 2 approvals").click()
    second.get_by_label("Reason").fill("not now")
    second.get_by_role("button", name="Deny").click()
    expect(second.get_by_text("Your denial is recorded")).to_be_visible()
    poll(page)
    expect(page.get_by_role("link", name="Requests 0")).to_be_visible()
    assert ledger.status("asked").requests[0].state == "denied"


def test_lists_are_paged_and_filtered_and_the_badges_return_to_zero(ledger, visit, expect):
    page = visit()
    go(page, "disputes")
    inbox = page.get_by_role("navigation", name="Events")
    inbox.get_by_role("button", name="Older").click()
    expect(inbox.get_by_role("link").last).to_contain_text("old-0")
    inbox.get_by_label("Show").select_option("Settled events")
    inbox.get_by_text("Filter", exact=True).click()
    inbox.get_by_label("Witness").fill("nobody")
    page.keyboard.press("Enter")
    expect(inbox.locator(".problem")).to_contain_text("nobody")
    inbox.get_by_role("button", name="Clear").click()
    inbox.get_by_label("Labels").fill("service=asked")
    page.keyboard.press("Enter")
    expect(inbox.locator("li b")).to_have_text(["asked"])

    page.get_by_role("link", name="Actions 2").click()
    cards = page.get_by_role("list", name="Actions").get_by_role("listitem")
    answer(cards.filter(has_text="mail"), "Review or release…", "Mark as reviewed")
    answer(cards.filter(has_text="refund"), "Review or release…", "Release")
    expect(page.get_by_role("link", name="Actions 0")).to_be_visible()
    assert [each.state for each in ledger.status("acted").actions] == ["released", "done"]
    page.get_by_role("button", name="Dismiss message").click()
    expect(page.get_by_text("recorded as entry")).to_have_count(0)

    page.get_by_role("link", name="Witnesses").click()
    record = next(each for each in ledger.witnesses() if each.name == "c")
    expect(page.get_by_role("row").last.get_by_role("cell").first).to_have_text(str(record.asked))


def test_memory_is_browsed_settled_and_deprecated_and_follows_the_log(ledger, visit, expect):
    memory, page = SharedMemory(ledger), visit()
    page.get_by_role("link", name="Memory 1").click()
    card = page.get_by_role("list", name="Open conflicts").get_by_role("listitem")
    expect(card.locator("mark")).to_have_text(["12", "19"])
    answer(card, "Settle…", "Memory B stands")
    page.get_by_text("Rooms", exact=True).click()
    page.get_by_role("list", name="Rooms").get_by_role("link", name="pilot").click()
    expect(page.get_by_text("3 in all.")).to_be_visible()
    cards = page.get_by_role("list", name="History").get_by_role("listitem")
    expect(cards.last).to_contain_text("superseded by resolver")
    answer(cards.filter(has_text="19 March"), "Deprecate…")
    expect(cards.filter(has_text="19 March")).to_contain_text("deprecated by resolver")
    page.get_by_role("main").get_by_label("Show").select_option("Conflicts, open or closed")
    expect(cards).to_contain_text(["stands: checked"])
    expect(cards.locator("h4")).to_have_text(["Memory Asuperseded", "Memory Bdeprecated"])

    page.get_by_label("Recall by words").fill("canteen")
    page.keyboard.press("Enter")
    expect(page.get_by_text("opens at noon")).to_be_visible()
    memory.erase(memory.recall("canteen").matched[0], reason="private")
    poll(page)
    expect(page.get_by_text("opens at noon")).to_have_count(0)


def test_a_hung_ledger_and_a_late_failure_are_told(ledger, visit, expect, monkeypatch):
    page, backend, going = visit("old-0"), backend_of(ledger), threading.Event()
    page.clock.install()
    page.get_by_label("Accept Claim A").check()
    page.get_by_label("Reason").fill("too late")
    ledger.attest("old-0", {"state": "other"}, by="c")
    read = backend.read
    monkeypatch.setattr(backend, "read", lambda *asked: going.wait() and read(*asked))
    try:
        page.get_by_role("form", name="Ruling").evaluate("form => form.requestSubmit()")
        expect(page.get_by_text("Signing…")).to_be_visible()
        poll(page)
        page.clock.fast_forward("07")
        expect(page.get_by_text("Not live.")).to_be_visible()
        expect(page.get_by_text("No answer yet.")).to_be_visible()
        page.get_by_role("link", name="Audit").click()
    finally:
        going.set()
    expect(page.get_by_text("Ruling on old-0: Not recorded.")).to_be_visible()
    poll(page)
    expect(page.get_by_text("Not live.")).to_have_count(0)
    page.close()  # no other test is to get its clock
