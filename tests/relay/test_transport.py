"""`/mcp/SERVER` as Streamable HTTP: what a request must look like, sessions, and who hears what."""

import json
import os

import pytest

from cowitness.interfaces.gateway import mcp, mcp_checks, mcp_streams
from cowitness.ledger.serving import BearerTokens
from tests.relay.hosting import NEW, OLD, heard, last, text_in
from tests.support import eventually


def process_of(client):
    return json.loads(text_in(last(client.call("echo"))))[0]


def has_gone(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def fault(response):
    return response.status_code, last(response)["error"]["code"]


def test_a_request_that_breaks_the_transports_rules_is_refused(host, monkeypatch):
    hosted = host()
    old, new = hosted.client(OLD), hosted.client(NEW)
    port = hosted.url.split(":")[2].partition("/")[0]
    for headers, status in [
        ({"origin": f"http://127.0.0.1:{port}"}, 200),
        ({"host": f"localhost:{port}", "origin": f"http://localhost:{port}"}, 200),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "evil.example", "origin": "http://evil.example"}, 403),
        ({"host": "["}, 403),
        ({"accept": "application/json"}, 406),
        ({"accept": "text/event-stream; q=1, Application/JSON"}, 200),
        ({"content-type": "text/plain"}, 415),
        ({"mcp-method": "tools/list"}, 400),
        ({"mcp-name": "refund"}, 400),
        ({"mcp-protocol-version": "1999-01-01"}, 400),
        ({"authorization": None}, 401),
    ]:
        for client in (old, new):
            assert client.call("echo", headers=headers).status_code == status, headers
    as_json = {"content-type": "application/json"}
    for body, code in [(b"{", -32700), (b'{"a":"\n"}', -32700), (b'{"id":1,"id":2}', -32600)]:
        assert fault(old.request("POST", as_json, content=body)) == (400, code)
    assert (
        old.request("POST", as_json, content=b'{\r\n"id":1,\n"method":"ping"}').status_code == 200
    )
    assert old.tell("resources/read").status_code == 400
    assert [new.request(verb).status_code for verb in ("GET", "DELETE", "PUT")] == [405] * 3
    twice = [*old.headers.items(), ("mcp-method", "ping"), ("mcp-method", "tools/call")]
    assert hosted.http.post(hosted.url, headers=twice, json={"method": "ping"}).status_code == 400
    monkeypatch.setattr(mcp_checks, "BODY_BYTES", 100)
    assert old.call("echo", {"text": "x" * 100}).status_code == 413


def test_without_a_session_the_headers_must_repeat_the_body(host):
    client = host().client(NEW)
    for arguments, headers in [
        ({"region": "eu"}, {"mcp-param-region": "us"}),
        ({"region": "eu"}, {}),
        ({}, {"mcp-param-region": "eu"}),
        ({}, {"mcp-param-region": "=?base64?!?="}),
        ({}, {"mcp-method": None}),
        ({}, {"mcp-name": None}),
        ({}, {"mcp-protocol-version": None}),
        ({}, {"mcp-protocol-version": OLD}),
    ]:
        assert fault(client.call("echo", arguments, headers=headers)) == (400, -32020), headers
    wrapped = {"mcp-param-region": "=?base64?w6k=?=", "mcp-param-unknown": "1"}
    assert "result" in last(client.call("echo", {"region": "é"}, headers=wrapped))
    assert fault(client.request("POST", json={"id": 1, "method": "ping"})) == (400, -32602)
    assert [fault(client.send(each)) for each in ("no/such", "initialize")] == [(404, -32601)] * 2
    client._meta["io.modelcontextprotocol/protocolVersion"] = "2099-01-01"
    error = client.ask("ping", headers={"mcp-protocol-version": "2099-01-01"})["error"]
    assert (error["code"], NEW in error["data"]["supported"]) == (-32022, True)


def test_a_session_is_its_agents_alone_and_ends_with_its_process(host):
    hosted = host()
    mine, theirs = hosted.client(OLD), hosted.client(OLD, "other")
    process = process_of(mine)
    assert process != process_of(theirs)
    stolen = {"mcp-session-id": mine.headers["mcp-session-id"]}
    assert theirs.send("ping", headers=stolen).status_code == 404
    assert [theirs.request(verb, stolen).status_code for verb in ("GET", "DELETE")] == [404, 404]
    assert mine.send("ping", headers={"mcp-session-id": None}).status_code == 400
    news = heard(mine.request("GET"))
    changed = {"method": "notifications/resources/list_changed"}
    assert len(list(heard(mine.call("echo", {"does": {"say": changed}})))) == 1
    assert next(news)["method"] == changed["method"]
    assert mine.request("DELETE").status_code == 204
    assert (list(news), mine.send("ping").status_code) == ([], 404)
    eventually(lambda: has_gone(process))


def test_sessions_are_limited_and_idle_ones_end(host, monkeypatch):
    monkeypatch.setattr(mcp, "SESSIONS", 2)
    monkeypatch.setattr(mcp, "CHECK_SECONDS", 0.01)
    hosted = host()
    first, second, third = (hosted.client(OLD) for _ in range(3))
    assert first.send("ping").status_code == 404
    streams = [each.request("GET") for each in (second, third)]
    assert first.send("initialize").status_code == 429
    processes = process_of(second), process_of(hosted.client(NEW, "other"))
    monkeypatch.setattr(mcp, "IDLE_SECONDS", 0)
    streams[0].close()
    eventually(lambda: all(map(has_gone, processes)))
    assert [each.send("ping").status_code for each in (second, third)] == [404, 200]


def test_a_server_that_dies_or_cannot_start_is_reported(host, caplog):
    hosted = host()
    old, new = hosted.client(OLD), hosted.client(NEW)
    for client in (old, new):
        assert "has ended" in text_in(last(client.call("echo", {"does": {"exit": 1}})))
    assert (old.send("ping").status_code, new.send("ping").status_code) == (404, 200)
    hosted.configure(command=["/no/such/program"])
    response = new.send("ping")
    assert (response.status_code, b"/no/such" in response.read()) == (502, False)
    assert "servers.shop: Cannot start '/no/such/program'" in caplog.text


def test_clients_that_share_a_connection_hear_only_their_own(host, tmp_path):
    hosted = host()
    listening = heard(hosted.client(NEW).send("subscriptions/listen", request=1))
    assert list(next(listening)["params"]["_meta"].values()) == [1]
    log = {"method": "notifications/message", "params": {}}
    plans = [{"until": "0"}, {"until": "1", "say": log}, {"until": "2", "say": {"id": 1}}]
    calls = [heard(hosted.client(NEW).call("echo", {"does": e}, request=1, token=1)) for e in plans]
    assert hosted.client(NEW).tell("notifications/cancelled", requestId=1).status_code == 202
    processes = set()
    for plan, call in reversed(list(zip(plans, calls, strict=True))):
        (tmp_path / plan["until"]).touch()
        *progress, answer = call
        notes = [(e["params"]["progressToken"], e["params"]["message"]) for e in progress]
        assert notes == [(1, json.dumps(plan))] * 2
        process, arguments = json.loads(text_in(answer))
        assert (answer["id"], arguments) == (1, {"does": plan})
        processes.add(process)
    assert len(processes - {process_of(hosted.client(NEW, "other"))}) == 1
    alone = heard(hosted.client(NEW).call("echo", {"does": {"say": log}}))
    assert next(alone)["method"] == log["method"]


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_stream_is_kept_alive_until_its_token_is_revoked(version, host, ledger, monkeypatch):
    monkeypatch.setattr(mcp, "CHECK_SECONDS", 0.01)
    monkeypatch.setattr(mcp_streams, "KEEP_ALIVE_SECONDS", 0.01)
    client = host().client(version)
    stream = client.request("GET") if version == OLD else client.send("subscriptions/listen")
    comments = (line for line in stream.iter_lines() if line.startswith(":"))
    assert [next(comments) for _ in range(3)] == [": waiting"] * 3
    BearerTokens(ledger).revoke("agent")
    list(comments)
    assert stream.is_closed


@pytest.mark.parametrize("version", [OLD, NEW])
def test_what_is_offered_follows_the_rules_as_they_change(version, host):
    hosted = host()
    client = hosted.client(version)

    def offered():
        tools, resources = (client.ask(f"{e}/list")["result"][e] for e in ("tools", "resources"))
        is_read = "result" in client.ask("resources/read", uri="file:///a")
        return [each["name"] for each in tools], len(resources), is_read

    assert offered() == (["echo", "refund"], 1, True)
    wanted = {"notifications": {"toolsListChanged": True}}
    news = (
        client.request("GET") if version == OLD else client.send("subscriptions/listen", **wanted)
    )
    hosted.configure(default="deny")
    assert any(each["method"] == "notifications/tools/list_changed" for each in heard(news))
    assert offered() == (["refund"], 0, False)
    assert "denied-tool" in text_in(last(client.call("echo")))
    hosted.configure(tools='[tools."*"]\nallow = false')
    assert offered() == ([], 1, True)
