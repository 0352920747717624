"""Gated calls through `/mcp/SERVER`: progress, tasks, replays, and what ends a wait."""

import json

import pytest

from cowitness.gateway.relay import relay
from cowitness.interfaces.gateway import mcp
from cowitness.ledger.serving import BearerTokens
from tests.gateway.staging import OWED, agree, states
from tests.relay.hosting import NEW, OLD, PLAIN, TAKES_TASKS, heard, last, text_in
from tests.support import eventually

both_versions = pytest.mark.parametrize("version", [OLD, NEW])


def witness_it(ledger):
    eventually(lambda: list(ledger.events()))
    for witness in "ab":
        ledger.attest("refund/7", {"owed": 40}, by=witness)


def waiting_call(client, **more):
    call = heard(client.call("refund", OWED, token="t", **more))
    assert next(call)["params"]["message"].startswith("Waiting (pending)")
    return call


def test_a_tools_name_in_another_case_does_not_use_up_its_action(host, ledger):
    agree(ledger)
    client = host().client(NEW)
    assert "is spelled 'refund'" in text_in(last(client.call("REFUND", OWED)))
    assert states(ledger) == []


@both_versions
def test_progress_rises_through_the_wait_and_a_retry_is_replayed(
    version, host, ledger, monkeypatch
):
    monkeypatch.setattr(relay, "PROGRESS_SECONDS", 0.01)
    client = host().client(version)
    call = waiting_call(client)
    early = [next(call), next(call)]
    witness_it(ledger)
    *later, answer = call
    steps = [each["params"]["progress"] for each in early + later]
    assert (steps, steps[-1]) == (sorted(set(steps)), 1)
    assert states(ledger) == ["done"]
    again = last(client.call("refund", OWED))["result"]
    assert again == answer["result"] | {"_meta": {"cowitness/replay": True}}
    assert states(ledger) == ["done"]


@both_versions
def test_changed_rules_reach_a_waiting_call(version, host, ledger):
    hosted = host()
    call = waiting_call(hosted.client(version))
    hosted.configure(wait=50)
    hosted.configure(tools="")
    assert json.loads(text_in(list(call)[-1]))[1] == OWED
    assert states(ledger) == []


@both_versions
@pytest.mark.parametrize("how", ["stops", "moves"])
def test_waiting_calls_are_told_to_call_again_and_running_ones_recorded(
    version, how, host, ledger, tmp_path
):
    hosted = host()
    client = hosted.client(version)
    waiting = waiting_call(client)
    agree(ledger, 8)
    running = client.call("refund", OWED | {"order": "8", "does": {"until": "go"}}, token=1)
    hosted.begin_closing() if how == "stops" else hosted.configure(command=[*PLAIN, "moved"])
    assert text_in(list(waiting)[-1]).startswith("Not run yet")
    (tmp_path / "go").touch()
    assert "isError" not in last(running)["result"]
    assert states(ledger) == ["done"]


def test_a_call_that_outlasts_the_shutdown_is_in_doubt(host, ledger, monkeypatch):
    monkeypatch.setattr(mcp, "SHUTDOWN_SECONDS", 0)
    hosted = host()
    agree(ledger)
    running = hosted.client(NEW).call("refund", OWED | {"does": {"until": "never"}}, token=1)
    hosted.begin_closing()
    assert (text_in(last(running))[:8], states(ledger)) == ("In doubt", ["in-doubt"])


@both_versions
def test_a_client_that_leaves_ends_a_wait_but_no_run(version, host, ledger, tmp_path):
    hosted = host()
    client = hosted.client(version)
    client.call("refund", OWED, token=1).close()
    keeper = hosted._gateway._servers["shop"].gatekeeper("agent")
    eventually(lambda: not keeper._waiting)
    witness_it(ledger)
    client.call("refund", OWED | {"does": {"until": "go"}}, token=2).close()
    assert states(ledger) == ["in-doubt"]
    client.request("DELETE")
    (tmp_path / "go").touch()
    eventually(lambda: states(ledger) == ["done"])


def test_a_cancelled_calls_stream_ends(host):
    client = host().client(OLD)
    call = waiting_call(client, request=1)
    assert client.send("ping", request="1").status_code == 400
    client.tell("notifications/cancelled", requestId=1)
    assert all("id" not in each for each in call)


@both_versions
def test_no_permit_is_spent_on_a_remote_server_that_has_gone(version, host, ledger, monkeypatch):
    monkeypatch.setattr(relay, "SILENCE_SECONDS", 0)
    remote = host(lends_token=True, tools="")
    client = host(url=remote.url).client(version)
    agree(ledger, 8)
    assert "isError" not in last(client.call("refund", OWED | {"order": "8"}))["result"]
    call = heard(client.call("refund", OWED, token=1))
    remote.stop()
    for witness in "ab":
        ledger.attest("refund/7", {"owed": 40}, by=witness)
    assert text_in(list(call)[-1]).startswith("Not run yet")
    assert states(ledger) == ["done"]


def test_a_revoked_token_authorises_nothing(host, ledger):
    call = waiting_call(host().client(NEW))
    BearerTokens(ledger).revoke("agent")
    witness_it(ledger)
    assert ("token" in str(list(call)[-1]), states(ledger)) == (True, [])


def test_under_the_old_protocol_a_server_without_tasks_is_given_them(host, ledger):
    hosted = host()
    client = hosted.client(OLD)
    assert client.greeting["capabilities"]["tasks"]["requests"] == {"tools": {"call": {}}}
    tools = client.ask("tools/list")["result"]["tools"]
    assert [each.get("execution") for each in tools] == [None, {"taskSupport": "optional"}]
    task = last(client.call("refund", OWED, request=1, task={}))["result"]["task"]
    assert (task["status"], task["ttl"] > 60_000) == ("working", True)
    named = {"taskId": task["taskId"]}
    eventually(lambda: "pending" in str(client.ask("tasks/get", request=1, **named)))
    assert hosted.client(OLD, "other").ask("tasks/get", **named)["error"]["code"] == -32602
    assert [each["taskId"] for each in client.ask("tasks/list")["result"]["tasks"]] == [
        task["taskId"]
    ]
    witness_it(ledger)
    answer = client.ask("tasks/result", **named)
    assert json.loads(text_in(answer))[1] == OWED
    assert answer["result"]["_meta"] == {"io.modelcontextprotocol/related-task": named}
    assert client.ask("tasks/get", **named)["result"]["status"] == "completed"
    assert "error" in client.ask("tasks/cancel", **named)
    assert states(ledger) == ["done"]
    refused = last(client.call("refund", {}, task={}))["result"]["task"]
    assert "bad-call" in text_in(client.ask("tasks/result", taskId=refused["taskId"]))


def test_under_the_new_protocol_a_wait_becomes_a_task(host, ledger):
    hosted = host()
    client = hosted.client(NEW, capabilities=TAKES_TASKS)
    assert client.ask("server/discover")["result"]["capabilities"] == {"tools": {}} | TAKES_TASKS
    task, other = (last(client.call("refund", OWED | {"order": e}))["result"] for e in "78")
    assert (task["resultType"], task["pollIntervalMs"]) == ("task", 2000)

    def state(task):
        return client.ask("tasks/get", taskId=task["taskId"])["result"]

    assert "pending" in state(task)["statusMessage"]
    assert "error" in hosted.client(NEW, "other").ask("tasks/cancel", taskId=task["taskId"])
    client.ask("tasks/cancel", taskId=other["taskId"])
    for witness in "ab":
        ledger.attest("refund/8", {"owed": 40}, by=witness)
    witness_it(ledger)
    eventually(lambda: state(task)["status"] == "completed")
    assert json.loads(text_in(state(task)))[1] == OWED
    assert (state(other)["status"], states(ledger)) == ("cancelled", ["done"])


def test_a_servers_own_task_is_its_agents_alone_and_is_recorded_though_never_fetched(host, ledger):
    hosted = host()
    agree(ledger)
    made = {"result": {"resultType": "task", "taskId": "t", "status": "working"}}
    assert last(hosted.client(NEW).call("refund", OWED | {"does": made}))["result"]["taskId"] == "t"
    stranger = hosted.client(OLD, "other")
    assert "error" in stranger.ask("tasks/get", taskId="t")
    assert stranger.ask("tasks/list")["result"]["tasks"] == []
    hosted.begin_closing().result(60)
    assert states(ledger) == ["done"]
