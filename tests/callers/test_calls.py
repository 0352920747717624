"""`POST /calls`, over real HTTP."""

import json
import socket
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from cowitness.gateway import calls
from tests.harness import Clock
from tests.support import eventually

OWED = {"order": "7", "amount": 40}


def told(response):
    return response.status, response.json()["code"]


def sent_raw(site, arguments):
    """A socket on which a refund has been asked for."""
    body = json.dumps(arguments)
    head = f"Host: localhost\r\nAuthorization: Bearer {site.token}\r\nPrefer: wait=600"
    client = socket.create_connection(site.listener.server_address)
    request = f"POST /calls/shop/refund HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}"
    client.sendall(f"{request}\r\n\r\n{body}".encode())
    return closing(client)


def test_numbers_go_both_ways_exactly_and_the_token_goes_nowhere(site):
    numbers = "[12345678901234567890123, 0.10000000000000000001, 1E+2]"
    answer = site.call("echo", f'{{\r\n"n": {numbers}\n}}\n'.encode())
    assert (answer.status, answer.json()["id"]) == (200, 2**70 + 1)
    [line] = site.ran()
    assert numbers in line
    assert site.token not in line
    assert site.call("echo", b"").status == 200


def test_each_refusal_has_its_status_and_runs_nothing(site, monkeypatch):
    other = site.cli("connect other --json").json["token"]
    monkeypatch.setattr(calls, "MESSAGE_BYTES", 2000)
    answers = {
        (401, "no-token"): site.call("echo", authorization="Basic YTpi"),
        (401, "bad-token"): site.call("echo", token="cwt_1", server="none"),
        (403, "not-permitted"): site.call("echo", token=other),
        (403, "denied-tool"): site.call("secret"),
        (403, "unchecked-argument"): site.call("refund", OWED | {"payee": "mallory"}),
        (403, "other-site"): site.call("echo", origin="https://elsewhere.example"),
        (404, "unknown-server"): site.call("echo", server="none"),
        (404, "unknown-tool"): site.call("REFUND", OWED),
        (404, "unknown-route"): site.call(""),
        (405, "wrong-method"): site.call("echo", method="GET"),
        (400, "bad-json"): site.call("echo", b'{}, "name": "refund"'),
        (400, "duplicate-key"): site.call("echo", b'{"a": 1, "a": 2}'),
        (400, "bad-call"): site.call("refund", {"amount": 40}),
        (413, "too-large"): site.call("echo", {"a": "x" * 2000}),
    }
    assert list(map(told, answers.values())) == list(answers)
    assert not any(each.json().get("hint") for each in answers.values())
    assert answers[401, "no-token"].headers["www-authenticate"] == "Bearer"
    assert (site.ran(), list(site.ledger.events())) == ([], [])


def test_a_call_waits_for_witnesses_and_runs_once_however_often_it_is_sent(site):
    waits = site.call("refund", OWED, prefer="respond-async, wait=0")
    assert (told(waits), waits.headers["retry-after"]) == ((202, "pending"), "1")
    Path("hold").touch()
    first = site.start("refund", OWED)
    site.agree()
    eventually(site.ran)
    assert told(site.call("refund", OWED, prefer="wait=0")) == (202, "still-running")
    second = site.start("refund", OWED, prefer="wait=60")
    Path("hold").unlink()
    answers = [first.result(), second.result(), site.call("refund", OWED)]
    assert [each.status for each in answers] == [200] * 3
    assert [each.json() for each in answers] == [answers[0].json()] * 3
    assert [each.headers.get("idempotent-replayed") for each in answers] == [None, "true", "true"]
    assert site.call("refund", OWED | {"amount": 41}).status == 403
    assert (len(site.ran()), site.states()) == (1, ["done"])


def test_it_does_not_wait_for_people_unless_the_client_prefers(site, monkeypatch):
    monkeypatch.setattr("cowitness.interfaces.gateway.calls.WAIT_SECONDS", 3600)
    waits = site.call("push")
    assert (told(waits), waits.headers["retry-after"]) == ((202, "needs-approval"), "5")
    held = site.start("push", prefer="wait=60")
    (request,) = site.ledger.approvals()
    site.ledger.add_key("ann")
    site.ledger.approve(request.event, "push", reason="Read it.", by="ann")
    assert (held.result().status, site.states()) == (200, ["done"])


@pytest.mark.parametrize("order", ["fail", "error"])
def test_a_tool_that_failed_is_502_and_is_not_run_again(site, order):
    call = site.waiting(order)
    site.agree(order)
    first, again = call.result(), site.call("refund", OWED | {"order": order})
    assert (first.status, again.status, first.json()["isError"]) == (502, 502, True)
    assert (again.json(), again.headers["idempotent-replayed"]) == (first.json(), "true")
    assert (len(site.ran()), site.states()) == (1, ["failed"])


def test_a_server_that_dies_leaves_its_call_in_doubt_and_spends_no_other(site, monkeypatch):
    monkeypatch.setattr("cowitness.gateway.admission._RUNS_ELSEWHERE", timedelta(0))
    call, dying = site.waiting(), site.waiting("die")
    Path("down").touch()
    site.agree("die")
    assert told(dying.result()) == (502, "upstream-lost")
    site.agree()
    assert told(call.result()) == (502, "upstream-unavailable")
    site.reload()
    eventually(lambda: site.gateway.health()["servers.shop"])
    assert site.states() == ["in-doubt"]
    Path("down").unlink()
    assert site.call("refund", OWED).status == 200
    assert told(site.call("refund", OWED | {"order": "die"})) == (403, "in-doubt")


def test_a_server_that_never_came_up_is_502_at_once_but_hides_no_recorded_result(site):
    call = site.waiting()
    site.agree()
    result = call.result().json()
    Path("down").touch()
    site.reload('"-S"', '"-S", "-B"')
    assert site.call("refund", OWED).json() == result
    for _ in "before", "after the verdict":
        assert told(site.call("refund", OWED | {"order": "8"})) == (502, "upstream-unavailable")
        site.agree("8")
    assert (site.call("echo").status, site.states()) == (502, ["done"])


def test_a_client_that_leaves_ends_its_wait_but_not_its_running_call(site):
    with sent_raw(site, OWED):
        site.opened("7")
    eventually(lambda: not site.listener.uvicorn.server_state.tasks)
    site.agree()
    assert site.states() == []
    Path("hold").touch()
    with sent_raw(site, OWED):
        eventually(site.ran)
    eventually(lambda: not site.listener.uvicorn.server_state.connections)
    Path("hold").unlink()
    eventually(lambda: site.states() == ["done"])


@pytest.mark.parametrize("how", ["disconnect", "revoke", "expire", "leave", "shut out"])
def test_a_waiting_call_does_not_run_once_its_token_has_ended(site, how, monkeypatch):
    token = site.cli("connect support --json --expires 1m").json["token"]
    call = site.waiting(token=token)
    match how:
        case "disconnect":
            site.cli("disconnect support")
        case "revoke":
            site.ledger.revoke("support", reason="It misbehaved.")
        case "expire":
            Clock(monkeypatch).advance(61)
        case "leave":
            site.reload("support = {}", "", '["support"]', "[]")
        case "shut out":
            site.reload('["support"]', '["other"]')
    assert site.call("echo", token=token).status == (403 if how == "shut out" else 401)
    site.agree()
    assert call.result().status in (401, 403)
    site.reload()
    assert (site.ran(), site.states()) == ([], [])
    assert site.call("echo", token=token).status == (200 if how == "shut out" else 401)


def test_calls_that_wait_or_run_outlive_a_change_of_their_server(site):
    waiting = site.waiting()
    Path("hold").touch()
    running = site.start("echo")
    eventually(site.ran)
    site.reload('"-S"', '"-S", "-B"')
    site.agree()
    eventually(lambda: len(site.ran()) == 2)
    Path("hold").unlink()
    assert (running.result().status, waiting.result().status) == (200, 200)


def test_stopping_sends_a_waiting_call_away_and_records_a_running_one(site):
    waiting, running = site.waiting("8"), site.waiting()
    Path("hold").touch()
    site.agree()
    eventually(site.ran)
    waiting.add_done_callback(lambda _: Path("hold").unlink())
    site.close()
    assert (told(waiting.result()), running.result().status) == ((202, "stopping"), 200)
    assert site.states() == ["done"]
