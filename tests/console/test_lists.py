"""Lists hold still while they are read, leave nothing out in silence, and keep their filters."""

from cowitness.interfaces.console.api import ConsoleApi
from cowitness.interfaces.console.calls import base, memory, waiting
from cowitness.memory import SharedMemory
from tests.console.conftest import dispute, go, poll, sign
from tests.console.test_requests import PHONE, call, press, shell


def test_no_row_moves_or_joins_until_the_person_asks(ledger, serve, visit, expect, monkeypatch):
    monkeypatch.setattr(waiting, "LISTED", 3)
    shell(ledger)
    for event in ("first", "second", "third"):
        call(ledger, event, f"echo {event}")
    dispute(ledger, "differ")
    page = visit(server=serve("ann"), width=PHONE)
    rows = page.get_by_role("main").get_by_role("listitem")
    expect(rows).to_contain_text(["third", "second", "first", "differ"])
    places = [each.bounding_box() for each in rows.all()]

    ledger.deny("third", "run", reason="No.", by="bob")
    for event in ("fourth", "fifth"):
        call(ledger, event, f"echo {event}")
    poll(page)
    expect(page.get_by_text("2 more")).to_be_visible()
    expect(rows).to_contain_text(["run has left the list", "second", "echo first", "differ"])
    assert [each.bounding_box() for each in rows.all()] == places
    press(page, "Show")
    expect(rows).to_contain_text(["fifth", "fourth", "second", "differ"])
    expect(page.get_by_text("Older requests are not shown here.")).to_be_visible()


def test_settling_a_key_supersedes_only_the_values_that_were_shown(ledger, visit, expect):
    shared = SharedMemory(ledger)
    shared.create_room("ops", everyone=True, by="resolver")
    for name in "ab":
        shared.add(f"db-{name}", room="ops", key="primary", by=name)
    page = visit(width=PHONE)
    go(page, "memory")
    page.get_by_text("Settle…").click()
    page.get_by_role("radio", name="Memory A stands").check()
    page.get_by_label("Reason").fill("checked")

    def add_first(route):
        shared.add("db-c", room="ops", key="primary", by="c")
        route.continue_()

    page.route("**/api/keep", add_first, times=1)
    sign(page).click()
    expect(page.get_by_text("recorded as entry")).to_be_visible()
    assert [[side.text for side in e.memories] for e in shared.conflicts()] == [["db-a", "db-c"]]
    go(page, "room/ops")
    page.get_by_role("main").get_by_label("Show").select_option("Conflicts, open or closed")
    first = page.get_by_role("list", name="History").locator("> li").last
    expect(first.locator("h4")).to_have_text(["Memory Astands", "Memory Bsuperseded"])


def test_a_changed_card_cannot_be_signed_until_it_is_shown(ledger, serve, visit, expect):
    shell(ledger)
    call(ledger, "e", "one\ntwo")
    ledger.approve("e", "run", reason="Fine.", by="bob")
    permit = call(ledger, "e", "one\ntwo")
    page = visit(server=serve("ann"))
    go(page, "actions")
    expect(page.get_by_role("list", name="Arguments").locator("ol > li")).to_have_count(2)
    page.get_by_text("Release or close…").click()
    page.get_by_label("What you checked").fill("half a thou")
    ledger.finish("e", permit.authorisation, failed=True, by="coder")
    poll(page)
    expect(sign(page)).to_be_disabled()
    expect(page.get_by_role("main")).to_contain_text("running or in doubt")
    press(page, "Show")
    expect(page.get_by_role("heading", name="run failed")).to_be_visible()
    expect(page.get_by_label("What you checked")).to_have_value("half a thou")


def test_requests_are_listed_by_their_own_age_state_and_text(
    ledger, serve, visit, expect, monkeypatch
):
    monkeypatch.setattr(base, "PAGE", 2)
    shell(ledger)
    for event in ("old", "denied", "approved", "b", "c"):
        call(ledger, event, f"echo {event}")
    call(ledger, "old", "echo again")
    ledger.deny("denied", "run", reason="No.", by="bob")
    ledger.approve("approved", "run", reason="Fine.", by="bob")
    page = visit(server=serve("ann"))
    go(page, "requests")
    view = page.get_by_role("main")
    rows = view.get_by_role("list", name="Requests").locator("code")
    expect(rows).to_have_text(["command: echo again", "command: echo c"])
    press(page, "Older")
    expect(rows).to_have_text(["command: echo b"])
    ledger.deny("b", "run", reason="No.", by="bob")
    page.reload()
    expect(view.get_by_text("Nothing is left on this page.")).to_be_visible()

    view.get_by_label("Show").select_option("Approved, and not yet run")
    expect(rows).to_have_text(["command: echo approved"])
    view.get_by_label("Show").select_option("Denied")
    view.get_by_text("Filter", exact=True).click()
    view.get_by_label("Text").fill("ECHO DEN")
    page.keyboard.press("Enter")
    page.reload()
    expect(view.get_by_text("Filter: ECHO DEN")).to_be_visible()
    expect(rows).to_have_text(["command: echo denied"])

    console = ConsoleApi(ledger, "ann")
    assert call(ledger, "approved", "echo approved")
    for listed in (console.requests, console.actions):
        assert listed("all", action="RUN", actor="cod", text="echo")["items"]
        for field in ("action", "actor", "text"):
            assert listed("all", **{field: "nothing"})["items"] == []


def test_a_search_says_where_it_stops_and_witnesses_sort(ledger, visit, expect, monkeypatch):
    monkeypatch.setattr(memory, "PAGE", 2)
    for thing in ("canteen", "library", "gym"):
        SharedMemory(ledger).add(f"We have a {thing} upstairs.", room="office", by="a")
    dispute(ledger)
    page = visit()
    go(page, "memory")
    page.get_by_label("Recall by words").fill("upstairs")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.get_by_text("These are the best 2 matches.")).to_be_visible()

    go(page, "witnesses")
    names = page.get_by_role("rowheader")
    expect(names).to_have_text(["a", "b", "c"])
    press(page, "Spoke")
    press(page, "Spoke")
    expect(names).to_have_text(["c", "a", "b"])
