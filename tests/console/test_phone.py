"""The hosted console in Chromium, whose virtual authenticator stands for a phone's."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import segno

from cowitness.ledger import Ledger, verify_export
from cowitness.memory import SharedMemory
from tests.console.conftest import WAIT_MS, dispute, poll
from tests.console.test_event import run, shippable
from tests.deployment.running import FILE, Up, acts, make_shop
from tests.notify.receivers import SECRET, Receiver
from tests.notify.test_delivery import contradict
from tests.notify.test_incidents import agree, ask, policy
from tests.postgres import free_port
from tests.support import eventually

AUTHENTICATOR = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


class Phone:
    """A browser of its own. It keeps all that it sends, and counts its touches."""

    def __init__(self, context, faults):
        self.page, self.sent, self.touches = context.new_page(), [], 0
        self.page.set_default_timeout(WAIT_MS)
        self.page.on("pageerror", lambda error: faults.append(error))
        self.page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        self.page.on("request", self._keep)
        self.devtools = context.new_cdp_session(self.page)
        self.devtools.on("WebAuthn.credentialAsserted", self._count)
        self.devtools.send("WebAuthn.enable")
        self._id = self.devtools.send(
            "WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR}
        )

    def _keep(self, request):
        self.sent.append(f"{request.url.partition('#')[0]} {request.headers} {request.post_data}")

    def _count(self, _):
        self.touches += 1

    def recognises_its_owner(self, does):
        self.devtools.send("WebAuthn.setUserVerified", self._id | {"isUserVerified": does})

    def tap(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def sees(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def accept(self, link, label="Phone"):
        self.page.goto(link)
        self.page.get_by_label("A name for this device").fill(label)
        self.sees("Make your passkey")
        self.tap("Make a passkey")
        self.sees("Your passkey is ready")
        return self


@pytest.fixture
def phone(browser):
    faults = []
    with ExitStack() as stack:

        def new():
            context = browser.new_context(viewport={"width": 390, "height": 800})
            stack.callback(context.close)
            return Phone(context, faults)

        yield new
    assert faults == []


@pytest.fixture
def ann(ledger, hosted, phone):
    """She has followed her invitation, and is signed in."""
    ledger.enroll("ann", roles=["resolver"], human=True, teams=["finance"])
    return phone().accept(ledger.invite("ann", url=hosted.site, replace=True).link)


@pytest.mark.slow
def test_from_an_invitation_and_a_notice_to_an_action_and_its_audit(database, tmp_path, phone):
    port = free_port()
    url, receiver = f"http://localhost:{port}", Receiver()
    notify = f'[notify.chat]\nwebhook = "http://{receiver.address}/"\nsecret = "{SECRET}"\n'
    database = database if "://" in database else str(tmp_path / ".cowitness")
    make_shop(tmp_path, f'url = "{url}"\nledger = {json.dumps(database)}\n{FILE}\n{notify}')
    with Up(tmp_path, "--listen", f"127.0.0.1:{port}") as up, ThreadPoolExecutor() as pool:
        token = up.token(database)
        link = up.started["invitations"]["ann"]
        ann = phone().accept(link)
        ann.page.goto(f"{url}/#/keys")
        ann.tap("Sign out")
        ann.sees("No passkey yet?")

        call = pool.submit(up.call, token, "waive", order=7)
        eventually(lambda: receiver.requests)
        ann.page.goto("about:blank")
        ann.page.goto(receiver.messages()[0]["data"]["link"])
        ann.tap("Sign in with a passkey")
        ann.sees("Your answer")
        assert acts(tmp_path) == []
        ann.tap("Approve")
        ann.sees("Your approval is recorded")
        assert call.result().status == 200
        up.call(token, "waive", order=7)
        assert acts(tmp_path) == ["waive 7"]
        assert ann.touches == 3  # the new passkey's consent, the sign-in and the approval
        with up.ledger(database) as ledger:
            key = ledger.key()
            ledger.export(tmp_path / "export")
        up.stop()
    receiver.close()

    seed = link.rpartition("/")[2][:40]
    assert seed not in up.log + "".join(ann.sent)
    assert verify_export(tmp_path / "export", trust=key).size
    with Ledger(tmp_path / "export", keys=tmp_path / "no-keys", trust=key) as export:
        (approval,) = (each for each in export.history("waive/7") if each.kind == "approval")
        (only_key,) = export.list_keys("ann")
    assert (approval.by, only_key.kind, only_key.site) == ("ann", "passkey", url)


def test_a_denial_a_ruling_and_a_settlement_each_take_a_touch(ledger, hosted, ann):
    ledger.add_policy(policy())
    ledger.open("e", ["a", "b"], policy="p")
    agree(ledger)
    ask(ledger)
    dispute(ledger, "d")
    conflict = contradict(ledger)
    page, size = ann.page, len(list(ledger.log()))

    page.goto(f"{hosted.site}/#/requests/{next(ledger.approvals()).request}?event=e")
    page.get_by_label("Reason").fill("Too much.")
    ann.recognises_its_owner(False)
    ann.tap("Deny")
    ann.sees("Not recorded. The passkey was not used")
    assert len(list(ledger.log())) == size
    ann.recognises_its_owner(True)
    ann.tap("Deny")
    ann.sees("Your denial is recorded")
    assert [(e.by, e.reason) for e in ledger.status("e").requests[0].denials] == [
        ("ann", "Too much.")
    ]

    page.goto(f"{hosted.site}/#/event/d")
    page.get_by_label("Accept Claim B").check()
    page.get_by_label("Reason").first.fill("It is down.")
    ann.tap("Sign as")
    ann.sees("recorded as entry")
    assert (ledger.status("d").ruling.by, ledger.status("d").claim) == ("ann", {"state": "down"})

    page.goto(f"{hosted.site}/#/memory")
    page.get_by_text("Settle…").click()
    page.get_by_label("Memory B stands").check()
    page.get_by_label("Reason").fill("It moved.")
    ann.tap("Sign as")
    ann.sees(f"Settlement of {conflict.id}: recorded as entry")
    assert list(SharedMemory(ledger).conflicts()) == []
    assert ann.touches == 1 + 3


def test_a_reopening_keeps_what_was_typed_through_a_failed_touch(ledger, hosted, ann):
    dispute(ledger)
    ann.page.goto(f"{hosted.site}/#/event/e")
    ann.page.get_by_text("Reopen…").click()
    ann.page.get_by_label("A new question").fill("And now?")
    ann.page.get_by_label("Why").fill("It was restarted.")
    for is_recognised, said in ((False, "Not recorded."), (True, "Your reopening is recorded")):
        ann.recognises_its_owner(is_recognised)
        ann.tap("Sign as ann: reopen")
        ann.sees(said)
    assert (ledger.status("e").round, ledger.status("e").question) == (2, "And now?")


def test_a_void_is_dropped_if_it_would_start_an_undo_by_the_end_of_its_touch(ledger, hosted, ann):
    shippable(ledger)
    page = ann.page
    page.goto(f"{hosted.site}/#/event/e")
    page.get_by_text("Rule on it anyway").click()
    page.get_by_label("Void the event").check()
    page.get_by_label("Reason").fill("A drill.")
    ann.sees("recall cannot start.")
    page.expose_function("meanwhile", lambda: run(ledger, "ship"))
    page.evaluate(
        """() => {
          const get = navigator.credentials.get.bind(navigator.credentials);
          navigator.credentials.get = (options) => meanwhile().then(() => get(options));
        }"""
    )
    ann.tap("Sign as")
    ann.sees("Not recorded. What would follow has changed")
    assert ledger.status("e").ruling is None


def test_a_second_device_is_added_and_a_removed_key_is_shut_out(ledger, hosted, ann, phone, expect):
    ann.page.goto(f"{hosted.site}/#/keys")
    ann.tap("Add a device")
    ann.sees("Open this on your other device")
    link = ann.page.locator(".invitation code").inner_text()
    assert link.rpartition("/")[2][:40] not in "".join(ann.sent)

    laptop = phone().accept(link, "Laptop")
    poll(ann.page)
    expect(ann.page.get_by_role("img", name="QR code")).to_be_hidden()
    laptop.page.goto(f"{hosted.site}/#/keys")
    laptop.page.get_by_role("listitem").filter(has_text="Phone").get_by_text("Remove…").click()
    laptop.sees("It will no longer sign")
    laptop.tap("Remove this key")
    laptop.sees("Phone: removed at entry")
    assert [each.label for each in ledger.list_keys("ann") if each.ended is None] == ["Laptop"]

    ann.sees("Your session has ended")
    assert "Laptop" not in ann.page.content()
    ann.tap("Sign in with a passkey")
    ann.sees("That passkey is not enrolled here")
    ledger.revoke("ann", reason="She left.")
    laptop.sees("Your session has ended")


def test_a_link_that_cannot_serve_says_why(ledger, hosted, phone, monkeypatch):
    ledger.enroll("ann", roles=["resolver"], human=True)
    replaced, link = (ledger.invite("ann", url=hosted.site, replace=True).link for _ in range(2))
    ann, at = phone(), len(link) - 70
    swapped = link[:at] + ("a" if link[at] != "a" else "b") + link[at + 1 :]
    for each, said in {
        swapped: "This link is no invitation",
        replaced: "This invitation has lapsed",
        link[:-9]: "This link is no invitation",
    }.items():
        ann.page.goto(each)
        ann.sees(said)
    ann.accept(link)
    history = ann.devtools.send("Page.getNavigationHistory")["entries"]
    assert not any("invitation" in each["url"] for each in history)
    ann.page.goto(link)
    ann.sees("This invitation has been used")

    old = phone()
    old.page.add_init_script("delete window.PublicKeyCredential")
    old.page.goto(link)
    old.sees("This browser cannot use passkeys")


def test_a_qr_code_is_the_one_that_a_library_draws(hosted, phone):
    """At its full length, since the library pads a shorter text with one byte more."""
    text, page = (f"{hosted.site}/#/invitation/" + "aB3_-" * 50)[:230], phone().page
    page.goto(hosted.site)
    drawn = page.evaluate(
        """async (text) => {
          const pen = (await import("./qr.js")).qrCode(text).getContext("2d");
          const isDark = (x, y) => +(pen.getImageData(22 + 5 * x, 22 + 5 * y, 1, 1).data[0] < 128);
          return [...Array(53).keys()].map((y, _, all) => all.map((x) => isDark(x, y)));
        }""",
        text,
    )
    wanted = segno.make_qr(text, error="L", version=9, mask=0, boost_error=False)
    assert drawn == list(map(list, wanted.matrix))
