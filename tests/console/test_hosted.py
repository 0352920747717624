"""The hosted console's sessions, with a software passkey and no browser."""

import os
import subprocess
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import pytest
from starlette.responses import Response

from cowitness.interfaces.console import hosted as hosting
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.interfaces.console.server import routes_of
from cowitness.ledger import Ledger
from cowitness.ledger.serving import BearerTokens
from tests.console.conftest import Caller, as_shown, dispute
from tests.deployment.running import make_shop
from tests.harness import Clock, SoftwarePasskey, passkey_for
from tests.notify.test_incidents import ask, stage
from tests.postgres import free_port
from tests.support import COWITNESS, enroll_cast, eventually, raises


class Visitor(Caller):
    def __init__(self, server):
        super().__init__(server.url)
        self.headers = {"Host": server.site.removeprefix("http://")}

    def proof(self, passkey):
        asked = self.ask("/api/challenge", {}).json
        return {"nonce": asked["nonce"], "credential": passkey.get(asked["options"])}

    def sign_in(self, passkey):
        self.secret = self.ask("/api/session", self.proof(passkey)).json["secret"]
        self.headers["Authorization"] = f"Bearer {self.secret}"
        return self


@pytest.fixture
def passkey(ledger, hosted):
    stage(ledger)
    return passkey_for(ledger, "ann", hosted.site)


@pytest.fixture
def ann(hosted, passkey):
    return Visitor(hosted).sign_in(passkey)


def test_servers_share_a_session_and_none_takes_a_sign_in_twice(database, tmp_path, host):
    with ExitStack() as stack:
        ledger = stack.enter_context(enroll_cast(Ledger.init(database, keys=tmp_path / "keys")))
        first = host(ledger)
        second = host(stack.enter_context(Ledger(database, keys=tmp_path / "keys")), first.site)
        one, other = Visitor(first), Visitor(second)
        proof = one.proof(passkey_for(ledger, "resolver", first.site))
        session = {"Authorization": f"Bearer {other.ask('/api/session', proof).json['secret']}"}
        for each in one, other:
            assert each.ask("/api/head", None, session).json["person"]["name"] == "resolver"
            assert each.ask("/api/session", proof).refusal == (409, "bad-token")
        one.ask("/api/sign_out", {}, session)
        assert other.ask("/api/head", None, session).refusal == (401, "no-session")
        assert other.ask("/api/session", proof).refusal == (409, "bad-token")
        for each in first, second:
            each.stop()


def test_a_challenge_and_a_session_run_out(passkey, ann, monkeypatch):
    proof, clock = ann.proof(passkey), Clock(monkeypatch)
    clock.advance(11 * 60)
    assert ann.ask("/api/session", proof).refusal == (409, "bad-token")
    assert ann.ask("/api/head").status == 200
    clock.advance(hosting.SESSION_SECONDS)
    assert ann.ask("/api/head").refusal == (401, "no-session")


def test_a_session_alone_signs_nothing_though_the_server_holds_the_person_s_key(ledger, hosted):
    passkey = passkey_for(ledger, "resolver", hosted.site, by="resolver")
    dispute(ledger)
    person, before = Visitor(hosted).sign_in(passkey), ledger.checkpoint()
    ruling = as_shown(ConsoleApi(ledger, "resolver"), "e", void=True)
    draft = person.ask("/api/resolve", ruling).json

    def submit(credential):
        return person.ask(
            "/api/submit", {"statement": draft["statement"], "credential": credential}
        )

    assert submit(person.proof(passkey)["credential"]).refusal == (409, "bad-signature")
    assert submit(SoftwarePasskey(hosted.site).get(draft["options"])).refusal[1] == "unknown-key"
    assert ledger.checkpoint() == before
    touch = passkey.get(draft["options"])
    assert submit(touch).json["index"] == ledger.status("e").ruling.index
    assert submit(touch).refusal == (409, "repeated")


def test_every_route_needs_a_session_the_host_and_the_origin(ledger, ann):
    wrong = [
        ("Authorization", "", "no-session"),
        ("Authorization", f"Bearer {BearerTokens(ledger).issue('actor', 60)[0]}", "no-session"),
        ("Host", ann.address, "wrong-host"),
        ("Origin", "http://localhost:1", "cross-site"),
        ("Sec-Fetch-Site", "same-site", "cross-site"),
    ]
    own = [("POST", f"/api/{name}") for name in ("submit", "add_device", "remove_key", "sign_out")]
    for method, path in [*routes_of(ConsoleApi(ledger, "ann")), ("GET", "/api/keys"), *own]:
        for header, value, code in wrong:
            answer = ann.ask(path, {} if method == "POST" else None, {header: value})
            assert answer.refusal[1] == code, (path, header)
    for answer in map(ann.ask, ("/", "/api/head", "/api/nothing")):
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["Cache-Control"] == "no-store"
    assert ann.ask("/v1/principals").status == 401
    with raises("bad-token"):
        BearerTokens(ledger).holder(ann.secret)


def test_a_session_sees_only_what_its_person_may(ledger, hosted):
    ledger.enroll("eve", roles=["witness"], human=True)
    stage(ledger)
    ask(ledger)
    dispute(ledger, "d")
    eve = Visitor(hosted).sign_in(passkey_for(ledger, "eve", hosted.site))
    assert eve.ask("/api/event?event=d").refusal == (404, "unknown-event")
    assert eve.ask("/api/event?event=d&by=admin").refusal == (400, "bad-request")
    for path in "events?show=all", "requests", "actions?show=all":
        assert eve.ask(f"/api/{path}").json["items"] == []
    eve.ask("/api/audit", {})
    eventually(lambda: eve.ask("/api/head").json["audit"]["trouble"])
    assert eve.ask("/api/head").json["audit"]["last"] is None


@pytest.mark.parametrize("change", ["revoked", "key revoked", "invited anew", "rotated"])
def test_a_session_ends_with_its_key(ledger, hosted, ann, change):
    own = ledger.list_keys("ann")[-1].id
    {
        "revoked": lambda: ledger.revoke("ann", reason="Left."),
        "key revoked": lambda: ledger.revoke("ann", key=own, reason="Lost."),
        "invited anew": lambda: ledger.invite("ann", url=hosted.site, replace=True),
        "rotated": lambda: ledger.rotate("ledger"),
    }[change]()
    assert ann.ask("/api/head").refusal == (401, "no-session")


def test_signing_in_is_limited_and_reading_is_not(ann, monkeypatch):
    monkeypatch.setattr(hosting, "TRIES_A_MINUTE", 5)
    assert [ann.ask("/api/challenge", {}).status for _ in range(4)] == [200, 200, 200, 429]
    assert ann.ask("/api/invitation", {"key": "x"}).refusal == (429, "rate-limited")
    assert float(ann.ask("/api/head").headers["Poll-After"]) >= 0


@pytest.mark.parametrize("text", ["", "é!", "AAAA"])
def test_bad_input_at_a_door_is_no_fault_of_the_server(hosted, text):
    credential = {"id": text, "response": dict.fromkeys(("publicKey", "signature"), text)}
    bodies = {
        "session": {"nonce": text, "credential": credential},
        "invitation": {"key": text},
        "consent": {"key": text, "created": credential},
        "acceptance": {"key": text, "created": credential, "consent": None, "label": text},
        "accept": {"key": text, "statement": {}, "signature": text},
    }
    for door, body in bodies.items():
        answer = Visitor(hosted).ask(f"/api/{door}", body)
        assert answer.json.get("state") == "unknown" or 400 <= answer.status < 500


def test_the_more_pages_read_the_longer_each_waits(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1000, thread_time=count(step=0.01).__next__)
    monkeypatch.setattr(hosting, "time", clock)
    pace = hosting.Pace()

    def wait():
        return float(pace.read(Response, is_poll=True).headers["Poll-After"])

    assert [wait() for _ in range(300)][::299] == [0.05, 15]
    clock.monotonic = lambda: 1020
    assert wait() == 0.05


def test_a_crowd_of_polls_is_put_off_and_a_person_is_not():
    pace = hosting.Pace()

    def among(polls, is_poll):
        """A read that is made while so many polls are under way."""
        if not polls:
            return pace.read(Response, is_poll=is_poll)
        return pace.read(lambda: among(polls - 1, is_poll), is_poll=True)

    assert [among(*each).status_code for each in ((4, True), (4, False), (3, True))] == [
        429,
        200,
        200,
    ]


@pytest.mark.slow
def test_up_invites_once_and_never_into_the_journal(tmp_path):
    port = free_port()
    make_shop(tmp_path, f'url = "http://localhost:{port}"\n[people]\nann = {{}}\n')

    def printed(is_journal):
        reading, writing = os.pipe()
        stream = os.fstat(writing)
        inherited = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino * is_journal}"}
        command = [*COWITNESS, "up", tmp_path / "cowitness.toml"]
        with (
            subprocess.Popen(command, stdout=writing, stderr=writing, env=inherited) as up,
            os.fdopen(reading) as out,
        ):
            os.close(writing)
            text = ""
            while "Serving at" not in text and (line := out.readline()):
                text += line
            up.terminate()
            up.wait()
        assert f"The console is at http://localhost:{port}" in text
        return text.count("/#/invitation/"), "cowitness invite NAME" in text

    assert list(map(printed, (True, False, False))) == [(0, True), (1, False), (0, False)]
