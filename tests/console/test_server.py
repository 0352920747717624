import json
import os
import shutil
import time
from contextlib import ExitStack
from subprocess import PIPE, Popen

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.console import api
from cowitness.interfaces.console.calls import waiting
from cowitness.ledger import Evidence, Ledger, Refused
from tests.console.conftest import Caller, as_shown, dispute
from tests.console.shift import prepare
from tests.harness import session_of
from tests.support import COWITNESS, raises


@pytest.fixture
def caller(serve):
    return Caller(serve().new_link()).sign_in()


def ruling(ledger, **changes):
    return {"event": "e", "seen": ledger.status("e").seen, "reason": "why", **changes}


def test_a_link_works_once_and_a_new_one_cancels_it(serve):
    server = serve()
    cancelled, first = Caller(server.new_link()), Caller(server.new_link()).sign_in()
    for token in (cancelled.token, first.token, "", None, ["x"]):
        assert first.ask("/api/session", {"token": token}).refusal == (401, "bad-token")
    second = Caller(server.new_link()).sign_in()
    assert first.ask("/api/head").status == second.ask("/api/head").status == 200


def test_every_route_needs_the_secret_the_host_and_the_origin(ledger, serve):
    server = serve()
    caller, unused = Caller(server.new_link()).sign_in(), Caller(server.new_link())
    port = server.server_address[1]
    wrong = [
        ("Authorization", "", "no-session"),
        ("Authorization", f"Bearer {unused.token}", "no-session"),
        ("Host", f"rebound.example:{port}", "wrong-host"),
        ("Origin", f"http://127.0.0.1:{port + 1}", "cross-site"),
        ("Origin", "null", "cross-site"),
        ("Sec-Fetch-Site", "same-site", "cross-site"),
    ]
    for method, path in server.routes:
        for header, value, code in wrong:
            answer = caller.ask(path, {} if method == "POST" else None, {header: value})
            assert answer.refusal[1] == code, (path, header)
    assert caller.ask("/", None, {"Host": "rebound.example"}).status == 421
    foreign = unused.ask("/api/session", {"token": unused.token}, {"Origin": "http://a.example"})
    assert foreign.status == 403
    assert unused.sign_in().ask("/api/head").json["person"]["name"] == "resolver"


def test_evidence_is_never_served_as_a_page(ledger, caller):
    dispute(ledger, a=[Evidence(data=b"<script>alert(1)</script>", name="x.html")])
    digest = ledger.status("e").witnesses[0].statements[0].evidence[0]["file"]
    answer = caller.ask(f"/api/evidence?event=e&digest={digest}")
    assert answer.data == b"<script>alert(1)</script>"
    assert answer.headers["Content-Type"] == "application/octet-stream"
    for each in (answer, caller.ask("/"), caller.ask("/../api.py")):
        assert each.headers["Content-Security-Policy"].startswith("default-src 'none';")
        assert each.headers["X-Content-Type-Options"] == "nosniff"
        assert "Set-Cookie" not in each.headers
    assert each.status == 404


def test_bad_rulings_write_nothing(ledger, caller):
    dispute(ledger)
    shown = as_shown(api.ConsoleApi(ledger, "resolver"), "e", claim='{"staet": "up"}')
    before = ledger.checkpoint()
    for body, code in [
        (shown | {"claim": None}, "bad-ruling"),
        (shown | {"seen": "0" * 64}, "stale"),
        (shown | {"foreseen": "0" * 64}, "unforeseen"),
        (shown | {"seen": ""}, "bad-request"),
        (shown | {"by": "admin"}, "bad-request"),
        (shown | {"void": "no"}, "bad-request"),
        (shown | {"claim": "null"}, "bad-claim"),
        (shown, "other-fields"),
        (shown | {"claim": '{"n": 1, "n": 2}'}, "duplicate-key"),
        ([], "bad-request"),
        (b"{", "bad-json"),
    ]:
        assert caller.ask("/api/resolve", body).refusal[1] == code, body
    form = caller.ask("/api/resolve", b"", {"Content-Type": "text/plain"})
    huge = caller.ask("/api/resolve", b"", {"Content-Length": str(10**10)})
    assert (form.status, huge.status) == (415, 413)
    assert ledger.checkpoint() == before


def test_a_release_is_of_the_attempt_that_was_seen(ledger, caller):
    ledger.open("e", "a")
    ledger.attest("e", {"n": 1}, by="a")

    def start():
        terms = {"policy": "majority", "allow_single": True, "when": ["n > 0"], "by": "actor"}
        return ledger.authorise("e", action="go", **terms).authorisation

    def release(seen):
        return caller.ask("/api/release", ruling(ledger, action="go", seen=seen)).refusal

    first = start()
    assert release(first) == (200, None)
    second = start()
    assert release(first) == (409, "stale")
    ledger.finish("e", second, by="actor")
    assert release(second) == (409, "stale")


@pytest.mark.parametrize("signed", ["release", "review", "overruling"])
def test_what_changes_just_after_the_consoles_check_is_not_signed(signed, ledger, monkeypatch):
    def run():
        terms = {"policy": "majority", "allow_single": True, "when": ["n > 0"], "by": "actor"}
        with ledger.gate("e", action="go", **terms):
            pass

    def rule(number):
        return ledger.resolve("e", claim={"n": number}, reason="so", replace=True, by="other")

    def read_and_then_change(*asked):
        monkeypatch.delattr(session, "event")
        loaded = session.event(*asked)
        if signed == "release":
            ledger.release("e", "go", reason="again", by="other")
            run()
        else:
            rule(3)
        return loaded

    ledger.enroll("other", roles=["resolver"], human=True)
    ledger.open("e", "a")
    ledger.attest("e", {"n": 1}, by="a")
    run()
    rule(2)
    console, session = api.ConsoleApi(ledger, "resolver"), session_of(ledger)
    (row,), void = console.actions("all")["items"], as_shown(console, "e", void=True)
    sign = {
        "release": lambda: console.release("e", "go", row["seen"], "why"),
        "review": lambda: console.review("e", "go", row["review"], "why"),
        "overruling": lambda: console.resolve(**void),
    }[signed]
    monkeypatch.setattr(session, "event", read_and_then_change)
    with raises("stale"):
        sign()


def test_counting_stops_and_says_so(ledger, caller, monkeypatch):
    monkeypatch.setattr(waiting, "COUNTED", 2)
    for event, counted in zip("xyz", [(1, False), (2, False), (2, True)], strict=True):
        dispute(ledger, event)
        assert tuple(caller.ask("/api/overview").json["disputes"].values()) == counted


def test_only_the_ruling_that_was_seen_is_overruled(ledger, caller):
    dispute(ledger)
    console, shown = api.ConsoleApi(ledger, "resolver"), []
    for name in "ab":
        shown.append(as_shown(console, "e", void=True))
        ledger.resolve("e", accept=name, reason="so", replace=True, by="resolver")
    for body in shown:
        error = caller.ask("/api/resolve", body).json["error"]
        assert error["code"] == "stale"
        assert error["message"].endswith("resolver accepted the claim of b: so")
    assert caller.ask("/api/resolve", as_shown(console, "e", void=True)).status == 200


def test_no_advice_names_a_flag(ledger, serve):
    dispute(ledger)
    admin = Caller(serve("admin").new_link()).sign_in()
    error = admin.ask("/api/preview", {"event": "e", "void": True}).json["error"]
    with pytest.raises(Refused, match="--update"):
        ledger.resolve("e", void=True, reason="why", by="admin")
    assert (error["code"], error["hint"]) == ("missing-role", "")


def test_a_person_whom_the_policy_bars_is_told_why(ledger):
    ledger.enroll("party", roles=["resolver", "witness"], human=True)
    ledger.enroll("unlisted", roles=["resolver", "auditor"], human=True)
    ledger.add_policy(ConsensusPolicy(name="p", resolvers=["party", "resolver"], rulings_needed=2))
    ledger.open("e", ["a", "party"], policy="p")
    for name, why in (("party", "speaks in it"), ("unlisted", "does not permit")):
        with pytest.raises(Refused, match=why) as refusal:
            ledger.resolve("e", void=True, reason="why", by=name)
        assert api.ConsoleApi(ledger, name).event("e")["barred"] == refusal.value.message
    assert api.ConsoleApi(ledger, "resolver").event("e")["barred"] is None


def test_the_command_refuses_another_ledger_than_the_trusted_one(ledger, cli, tmp_path):
    with Ledger.init(tmp_path / "other") as other:
        key = other.verify().key
    assert "key" in cli("console --as resolver --ledger ledger --trust", key, code=1).err


def test_it_shows_only_what_the_person_may_read(ledger, caller):
    ledger.enroll("x", "y", org="other")
    ledger.enroll("opener", roles=["opener"], org="other")
    ledger.open("theirs", ["x", "y"], orgs=["other"], by="opener")
    ledger.attest("theirs", {"n": 1}, by="x")
    ledger.attest("theirs", {"n": 2}, by="y")
    assert len(list(ledger.disputes())) == 1
    assert caller.ask("/api/overview").json["disputes"]["count"] == 0
    assert caller.ask("/api/event?event=theirs").refusal == (404, "unknown-event")


def test_the_command_fails_early_without_the_person_or_their_key(ledger, cli):
    assert "unknown-principal" in cli("console --as nobody --ledger ledger", code=2).err
    assert "no-private-key" in cli("console --as resolver --ledger ledger --keys k", code=2).err


def test_the_command_on_a_server_with_only_the_persons_key(ledger, server, tmp_path):
    dispute(ledger)
    ledger.enroll("on-call", roles=["resolver", "auditor"], human=True)
    shutil.copytree(tmp_path / "ledger-keys/on-call", tmp_path / "own/on-call")
    keyboard, terminal = os.openpty()
    with ExitStack() as stack:

        def start(*words, **options):
            command = [*COWITNESS, *words, "--json"]
            process = stack.enter_context(Popen(command, stdout=PIPE, **options))
            stack.callback(process.terminate)
            return (json.loads(line)["url"] for line in process.stdout)

        for descriptor in (keyboard, terminal):
            stack.callback(os.close, descriptor)
        where = ["--ledger", server.url, "--keys", tmp_path / "own"]
        links = start("console", "--as", "on-call", *where, stdin=terminal)
        Caller(next(links)).sign_in()
        os.write(keyboard, b"\n")
        caller = Caller(next(links)).sign_in()
        assert caller.ask("/api/overview").json["disputes"]["count"] == 1
        seen = caller.ask("/api/event?event=e").json["status"]["seen"]
        preview = caller.ask("/api/preview", {"event": "e", "accept": "b"}).json
        body = ruling(ledger, seen=seen, foreseen=preview["foreseen"], accept="b")
        assert caller.ask("/api/resolve", body).status == 200
        caller.ask("/api/audit", {})
        while (head := caller.ask("/api/head").json)["audit"]["running"]:
            time.sleep(0.05)
        report = head["audit"]["last"]["report"]
        assert (report["scope"], report["checkpoint"]) == ("server", head["checkpoint"])
    status = ledger.status("e")
    assert (status.ruling.by, status.claim) == ("on-call", {"state": "down"})


def test_a_shift_reads_and_signs_the_same_through_a_server(ledger, server):
    here, there = (
        api.ConsoleApi(each, "resolver") for each in (prepare(ledger), server.client("resolver"))
    )

    def read(console):
        return {
            "overview": console.overview(),
            "settled": console.events("all", verdict="CONSENSUS_REACHED", labels="service=asked"),
            "disputes": console.events(),
            "event": console.event("eu/swap", "yes"),
            "preview": console.preview("eu/swap", '{"lag": 1}'),
            "actions": console.actions(),
            "requests": console.requests(),
            "request": console.request("asked", ledger.status("asked").requests[0].request),
            "activity": console.activity(),
            "conflicts": console.conflicts(),
            "room": [console.room("pilot"), console.room("pilot", "links")],
            "recalled": console.recall("canteen"),
            "witnesses": console.witnesses(),
        }

    shown = read(there)
    assert shown == read(here)
    (request,), (conflict,) = shown["requests"]["items"], shown["conflicts"]["items"]
    mail, refund = shown["actions"]["items"]
    there.resolve(**as_shown(there, "eu/swap", accept="a"))
    there.deny(event="asked", action="failover", reason="why")
    there.review("acted", "mail", mail["review"], "why")
    there.release("acted", "refund", refund["seen"], "why", refund["review"])
    there.review("acted", "refund", refund["review"], "why")
    there.keep(conflict["id"], conflict["memories"][0]["id"], "why")
    there.deprecate(conflict["memories"][0]["id"], "why")
    there.deny(event="asked", action="failover", reason="why", withdraw=True)
    there.approve(event="asked", action="failover", reason="why", request=request["request"])
    there.deny(event="asked", action="failover", reason="on second thoughts")
    there.reopen(**as_shown(there, "form", "preview_reopening"))
    after = read(there)
    assert after == read(here)
    counts = [after["overview"][each]["count"] for each in ("requests", "actions", "conflicts")]
    assert (counts, ledger.status("eu/swap").ruling.accepts) == ([0, 0, 0], "a")
