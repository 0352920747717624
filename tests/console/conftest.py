import json
import shutil
from contextlib import ExitStack
from http.client import HTTPConnection
from importlib.util import find_spec

import pytest

from cowitness.interfaces.console.api import ConsoleApi
from cowitness.interfaces.console.hosted import HostedConsole
from cowitness.interfaces.console.server import ConsoleServer
from cowitness.interfaces.http.admission import Limits
from cowitness.interfaces.http.server import HttpServer
from tests.postgres import free_port
from tests.serving import running
from tests.support import absent

WAIT_MS = 15_000
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture(scope="package")
def browser():
    """Not for the whole session: Playwright holds this thread's event loop while it is open."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not (program and find_spec("playwright")):
        absent("Chromium is not on PATH, or Playwright is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def serve(ledger):
    """Starts a console, by default the resolver's."""
    with ExitStack() as stack:

        def start(name="resolver", of=ledger):
            return stack.enter_context(running(ConsoleServer(ConsoleApi(of, name))))

        yield start


@pytest.fixture
def host():
    """Starts a server that hosts the console, at its own address or at another server's `site`."""
    with ExitStack() as stack:

        def start(of, site=None):
            port = free_port()  # a passkey's address has the port in it
            site = site or f"http://localhost:{port}"
            server = HttpServer(of, "127.0.0.1", port, Limits(), console=HostedConsole(of, site))
            server.site = site
            return stack.enter_context(running(server))

        yield start


@pytest.fixture
def hosted(ledger, host):
    return host(ledger)


@pytest.fixture(scope="package")
def spare_pages():
    """Opening a window costs more than most tests do. A console's port has its own storage."""
    return []


@pytest.fixture
def visit(browser, spare_pages, serve):
    """Follows a console's link. Any script error, or request to elsewhere, fails the test."""
    faults = []

    def follow(event=None, *, server=None, link=None, width=1280, scheme="light"):
        server = server or serve()
        page = spare_pages.pop() if spare_pages else browser.new_page()
        page.set_default_timeout(WAIT_MS)
        page.set_viewport_size({"width": width, "height": 720})
        page.emulate_media(color_scheme=scheme)
        stack.callback(put_back, page)
        for name, listener in {
            "pageerror": lambda error: faults.append(error),
            "request": lambda asked: server.url in asked.url or faults.append(asked.url),
            "console": lambda said: "Policy" in said.text and faults.append(said.text),
        }.items():
            page.on(name, listener)
            stack.callback(page.remove_listener, name, listener)
        page.goto(link or server.new_link())
        if event:
            go(page, "disputes")
            page.get_by_label("Open any event").fill(event)
            page.keyboard.press("Enter")
            page.get_by_role("heading", name="Timeline").wait_for()
        return page

    def put_back(page):
        if not page.is_closed():
            page.goto("about:blank")
            spare_pages.append(page)

    with ExitStack() as stack:
        yield follow
    assert faults == []


def go(page, place):
    """Follows a link to that place, once the page has signed in."""
    page.locator("#identity b").wait_for()
    page.evaluate("place => location.hash = `#/${place}`", place)


def poll(page):
    """Saves waiting for the page's next poll."""
    page.evaluate("dispatchEvent(new Event('refresh'))")


def sign(page):
    return page.get_by_role("button", name="Sign as")


def dispute(ledger, event="e", *claims, **evidence):
    """Witnesses a and b differ, and c is silent."""
    ledger.open(event, ["a", "b", "c"], policy="human")
    for name, claim in zip("ab", claims or ({"state": "up"}, {"state": "down"}), strict=True):
        ledger.attest(event, claim, by=name, evidence=evidence.get(name, ()))


def as_shown(console, event, preview="preview", **choice):
    """What the page sends with a ruling, or a reopening, to say what was on screen."""
    foreseen = getattr(console, preview)(event, **choice)["foreseen"]
    seen = console.event(event)["status"]["seen"]
    return {"event": event, "seen": seen, "foreseen": foreseen, "reason": "why", **choice}


class Caller:
    """A client that is no browser."""

    def __init__(self, link):
        address, _, self.token = link.removeprefix("http://").partition("/#token=")
        self.address, self.headers = address, {}

    def sign_in(self):
        secret = self.ask("/api/session", {"token": self.token}).json["secret"]
        self.headers = {"Authorization": f"Bearer {secret}"}
        return self

    def ask(self, path, body=None, headers=()):
        connection = HTTPConnection(self.address, timeout=20)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        sent = {"Content-Type": "application/json", **self.headers, **dict(headers)}
        connection.request("GET" if body is None else "POST", path, data, sent)
        answer = connection.getresponse()
        answer.data = answer.read()
        connection.close()
        if answer.headers["Content-Type"].endswith("json"):
            answer.json = json.loads(answer.data)
            answer.refusal = answer.status, answer.json.get("error", answer.json).get("code")
        return answer
