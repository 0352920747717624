"""The console in Chromium, found by the roles and labels that a screen reader would use."""

import sqlite3
from contextlib import closing

from cowitness.ledger import Evidence
from cowitness.memory import SharedMemory
from tests.console.conftest import dispute, go, poll, sign

SCRIPT = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def test_a_dispute_arrives_live_and_is_resolved_by_keyboard(ledger, visit, expect):
    page = visit()
    go(page, "disputes")
    expect(page.get_by_role("heading", name="No dispute is open")).to_be_visible()
    assert "token" not in page.url
    assert page.context.cookies() == []
    with ledger.batch() as batch:
        dispute(batch, "older")
        dispute(batch, "a/b #1+%", {"db": "db-1.eu", "n": 1}, {"db": "db-2.eu", "n": 1})
    expect(page).to_have_title("(2) Disputes · cowitness")

    page.get_by_role("link", name="older").focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="a/b #1+%")).to_be_focused()
    expect(page.locator("mark")).to_have_text(["1", "2"])
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    for key in ("Tab", "Tab", "ArrowDown", "Tab", *"ok"):
        page.keyboard.press(key)
    expect(sign(page)).to_be_enabled()  # once it has said what would follow
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)

    expect(page.get_by_text("Your ruling is recorded")).to_be_visible()
    expect(page.get_by_text("resolver, a person, accepted the claim of b.")).to_be_visible()
    expect(page.get_by_role("link", name="Disputes 1")).to_be_visible()
    ruling = ledger.status("a/b #1+%").ruling
    assert (ruling.by, ruling.accepts, ruling.reason) == ("resolver", "b", "ok")


def test_new_testimony_changes_neither_what_is_signed_nor_what_is_typed(ledger, visit, expect):
    dispute(ledger)
    page = visit("e")
    page.get_by_label("Accept Claim A").check()
    page.get_by_label("Reason").fill("half a thou")
    expect(sign(page)).to_be_enabled()
    ledger.attest("e", {"state": "swapped"}, by="a", amend=True)

    # As if the click had come just before the page heard of the amendment.
    page.get_by_role("form", name="Ruling").evaluate("form => form.requestSubmit()")
    expect(page.get_by_text("Not recorded. The event changed")).to_be_visible()
    expect(page.get_by_text("changed while you were reading")).to_be_visible()
    expect(sign(page)).to_be_disabled()
    expect(page.get_by_label("Reason")).to_be_focused()
    expect(page.get_by_role("region", name="Claim A")).not_to_contain_text("amended")
    assert ledger.status("e").ruling is None

    page.get_by_role("button", name="Show", exact=True).click()
    expect(page.get_by_role("region", name="Claim A")).to_contain_text("new")
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    expect(page.get_by_label("Reason")).to_have_value("half a thou")
    page.get_by_label("Accept Claim A").check()
    sign(page).click()
    expect(page.get_by_text("Your ruling is recorded")).to_be_visible()
    assert ledger.status("e").claim == {"state": "swapped"}


def test_a_revoked_key_is_told_and_erased_text_goes_at_once(ledger, visit, expect):
    dispute(ledger, "e", {"who": "Jo"}, {"who": "Al"}, a=[Evidence(output="Jo's address")])
    page = visit("e")
    page.get_by_label("Reason").fill("half a thou")
    ledger.revoke("b", since=ledger.status("e").index, reason="stolen")
    poll(page)
    expect(page.get_by_text("A witness's key was revoked.")).to_be_visible()
    expect(sign(page)).to_be_disabled()
    ledger.erase("e", reason="asked to")
    poll(page)
    expect(page.get_by_text("They were erased.")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("Jo")


def test_stating_a_claim_and_voiding_at_phone_width(ledger, visit, expect):
    dispute(ledger, "v" * 200, {"f" * 100: "x" * 5000 + " a"}, {"f" * 100: "x" * 5000 + " b"})
    dispute(ledger)
    page = visit("e", width=320, scheme="dark")
    page.get_by_label("State another claim").check()
    page.get_by_label("Reason").fill("measured")
    page.get_by_label("The claim, as").fill('{"n": 9007199254740993}')
    expect(page.get_by_text("Not ready to sign.")).to_be_visible()
    expect(sign(page)).to_be_disabled()
    page.get_by_label("The claim, as").fill('{"state": "degraded"}')
    sign(page).click()
    page.get_by_role("link", name="Next dispute").click()

    expect(page.locator("mark")).to_have_text(["a", "b"])
    expect(page.get_by_role("button", name="more characters").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_label("Void the event").check()
    page.get_by_label("Reason").fill("a drill")
    page.get_by_role("button", name="void the event for good").click()
    expect(page.get_by_text("No other dispute")).to_be_visible()
    assert ledger.status("e").claim == {"state": "degraded"}
    assert ledger.status("v" * 200).ruling.void


def test_users_text_stays_text_and_files_are_never_rendered(ledger, visit, expect):
    page_file = f"first\n{SCRIPT}\nlast\n".encode()
    evidence = [
        Evidence(data=page_file, name="page.html", lines="2"),
        Evidence(data=b"\x89PNG\0\xff", name="shot.png"),
        Evidence(
            output="\u2764\ufe0f \U0001f469\u200d\U0001f4bb 10\u202fkm\r\nok", step="ordinary"
        ),
        Evidence(uri="javascript:alert(3)", output=SCRIPT, step=SCRIPT),
    ]
    claims = {SCRIPT: "pay\u202eevil\u200b", "__proto__": 1}, {SCRIPT: "payevil\U000e0041\xa0"}
    dispute(ledger, SCRIPT, *claims, a=evidence)
    page = visit(SCRIPT)
    first, second = (page.locator(".field").first.locator(".value").nth(at) for at in (0, 1))
    expect(page.get_by_role("heading", level=1)).to_have_text(SCRIPT)
    expect(first).to_contain_text('"payU+202EevilU+200B"')
    expect(second).to_contain_text('"payevilU+E0041U+00A0"')
    expect(page.get_by_role("group", name="__proto__")).to_contain_text("not stated")
    expect(page.get_by_role("group", name="page.html")).to_have_text(f"2{SCRIPT}")
    page.get_by_role("button", name="Show it whole: page.html").click()
    expect(page.get_by_role("group", name="page.html")).to_have_text(f"1first2{SCRIPT}3last")
    expect(page.locator("pre", has_text="km")).not_to_contain_text("U+")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download: shot.png").click()
    assert download.value.path().read_bytes() == b"\x89PNG\0\xff"
    assert page.locator("body :is(img, script, iframe), a:not([href^='#/'])").count() == 0
    assert not set(page.locator("body").inner_text()) & set("\u202e\u200b\U000e0041")


def test_actions_are_released_and_a_typed_reason_outlives_its_action(ledger, visit, expect):
    ledger.open("e", ["a", "b", "c"])
    for name in "ab":
        ledger.attest("e", {"n": 1}, by=name)
    for each in ("slow", "dead"):
        ledger.authorise("e", action=each, policy="majority", when=["n == 1"], by="actor")
    ledger.attest("e", {"n": 2}, by="b", amend=True)
    page = visit()
    page.get_by_role("link", name="Actions 2").click()
    rows = page.get_by_role("list", name="Actions").get_by_role("listitem")
    for action in ("slow", "dead"):
        rows.filter(has_text=action).get_by_text("Review, release or close…").click()
        rows.filter(has_text=action).get_by_label("What you checked").fill(f"no {action} trace")
    ledger.close_action("e", "slow", reason="Gone.", by="resolver")
    ledger.review("e", "slow", reason="Gone.", by="resolver")
    poll(page)
    expect(page.get_by_text("left the list while you were writing: no slow trace")).to_be_visible()
    rows.get_by_role("radio", name="Release").check()
    sign(rows).click()
    expect(page.get_by_role("link", name="Actions 0")).to_be_visible()
    assert [each.state for each in ledger.status("e").actions] == ["closed", "released"]


def test_rooms_are_counted_and_searched_and_an_auditor_gets_no_form(ledger, serve, visit, expect):
    ledger.enroll("reader", org="elsewhere", human=True, roles=["auditor"])
    memory = SharedMemory(ledger)
    memory.add("The pilot launches on 12 March.", room="pilot", title="<b>Launch</b>", by="a")
    memory.add("The pilot launches on 19 March.", room="pilot", by="b")
    memory.add("The canteen opens at noon.", room="office", by="b")
    page = visit(server=serve("reader"))
    page.get_by_role("link", name="Memory 1").click()
    page.get_by_text("Rooms").click()
    rooms = page.get_by_role("list", name="Rooms").get_by_role("listitem")
    expect(rooms).to_have_text(["pilot: 1 open conflict", "office: 0 open conflicts"])
    expect(page.get_by_text("only as an auditor")).to_be_visible()
    expect(page.get_by_text("Settle…")).to_have_count(0)

    page.get_by_label("Recall by words").fill("12")
    page.keyboard.press("Enter")
    found = page.get_by_role("list", name="Recalled").get_by_role("listitem")
    expect(found).to_contain_text(["<b>Launch</b>", "19 March"])
    expect(found.get_by_text("contested")).to_have_count(2)
    expect(page.get_by_text("Deprecate…")).to_have_count(0)


def test_the_audit_says_what_it_covers_and_when_it_fails(ledger, serve, visit, expect, tmp_path):
    dispute(ledger)
    page = visit("e", server=serve("admin"))
    expect(page.get_by_text("'admin' does not hold the role resolver")).to_be_visible()
    page.get_by_role("link", name="Audit not run").click()
    page.get_by_role("button", name="Audit the whole log").click()
    expect(page.get_by_role("link", name="Audit passed, but…")).to_be_visible()
    expect(page.get_by_text("No fault found, but whose ledger this is")).to_be_visible()
    last = {"report": {"size": 1, "successors": [{}]}, "headline": "…, but", "caveats": ["lost"]}
    badge = "async (head) => (await import('/audit.js')).auditBadge(head)"
    assert page.evaluate(badge, {"audit": {"last": last}, "size": 1})[:2] == ["entries lost", "bad"]
    ledger.enroll("f")
    poll(page)
    expect(page.get_by_text("Not audited: the 1 entry since.")).to_be_visible()
    expect(page.get_by_role("link", name="Audit behind")).to_be_visible()

    with closing(sqlite3.connect(tmp_path / "ledger/ledger.sqlite")) as database, database:
        database.execute("DELETE FROM content")
    page.get_by_role("link", name="Disputes").click()  # they can no longer be listed
    expect(page.get_by_text("Not live.")).to_be_visible()
    page.get_by_role("link", name="Audit").click()
    page.get_by_role("button", name="Audit the whole log").click()
    expect(page.get_by_text("The audit failed.")).to_be_visible()
    expect(page.get_by_text("No fault found")).to_have_count(0)


def test_a_used_link_a_missing_role_and_a_stopped_console_are_named(serve, visit, expect):
    server = serve()
    link = server.new_link()
    page = visit(server=server, link=link)
    page.get_by_role("link", name="Audit").click()
    expect(page.get_by_text("this console cannot vouch for the ledger")).to_be_visible()
    expect(visit(server=server, link=link).get_by_text("was used already")).to_be_visible()
    page.goto(link)
    expect(page.get_by_text("Nothing waits for you.")).to_be_visible()
    server.stop()
    poll(page)
    expect(page.get_by_text("Not live. The console does not answer.")).to_be_visible()


def test_the_report_page_loads_nothing_runs_nothing_and_fits_a_sheet(ledger, browser, tmp_path):
    """Here, to share the browser."""
    dispute(ledger, SCRIPT)
    dispute(ledger, "w" * 200)
    ledger.verify(report=tmp_path / "report.html")
    with browser.new_context(viewport={"width": 688, "height": 900}) as context:  # A4, less margins
        page, heard = context.new_page(), []
        page.on("request", lambda request: heard.append(request.url))
        page.on("console", lambda message: heard.append(message.text))
        page.emulate_media(media="print")
        page.goto(url := (tmp_path / "report.html").as_uri())
        assert page.get_by_role("cell", name=SCRIPT).count() == 1
        assert page.locator("img, script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 688
        assert heard == [url]
