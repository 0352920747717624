"""The proxy, with the test as both the client and the server."""

import threading

import pytest

from cowitness.gateway import calls, messages
from cowitness.gateway.relay import relay
from cowitness.ledger import Unavailable
from cowitness.ledger.gate.permits import GateCall
from tests.gateway.staging import (
    OWED,
    agree,
    approve,
    refund_rule,
    replace,
    states,
    write_rules,
)
from tests.relay.hosting import TAKES_TASKS
from tests.relay.wires import DONE
from tests.support import eventually

META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}


def opened(ledger):
    eventually(lambda: list(ledger.events()))


def test_all_else_is_relayed_byte_for_byte(wires):
    lines = [
        b'{"id":1, "method":"tools/call","params":{"name":"sum","arguments":{"n":1e400}}}\r\n',
        '{"id":"\u2028","method":"new/method","extra":0.1000000000000000000001}\n'.encode(),
        b'{"id":1,"result":{"action":"accept"}}\n',
        b'{"method":"notifications/progress"}\n',
    ]
    for line in lines:
        wires.client.output.write(line)
        assert wires.server.line() == line
    for line in [*lines, b"not JSON\n"]:
        wires.server.output.write(line)
        assert wires.client.line() == line


def test_a_wrong_amount_is_refused_and_the_right_one_runs_once(wires, ledger):
    wires.call(1, OWED | {"amount": 400})
    assert wires.refusal().startswith("Not run (wrong-argument)")
    wires.call(2, name="REFUND")
    wires.answer(result=DONE)
    (action,) = ledger.actions()
    assert (action.state, action.arguments) == ("done", OWED)
    assert "Paid." in action.result["output"]
    wires.call(3)
    assert "already-done" in wires.refusal()
    wires.nothing_else_came()


def test_of_calls_that_race_one_runs(wires):
    for request in range(5):
        wires.call(request)
    assert all("in-doubt" in wires.refusal() for _ in range(4))
    wires.answer(result=DONE)
    wires.nothing_else_came()


@pytest.mark.parametrize("response", [{"result": {"isError": True}}, {"error": {"code": -1}}])
def test_a_failure_is_recorded(response, wires, ledger):
    wires.call()
    wires.answer(**response)
    assert states(ledger) == ["failed"]


CALL = '"method":"tools/call","params":{"name":"refund"}'


AMBIGUOUS = [
    ('{"id":1,"method":"ping","x":\r{"id":2,' + CALL + "}\r}", 1),
    ('{"id":1,' + CALL + ',"method":"ping"}', 1),
    ('{"id":1,"method":"tools/call","params":{"name":"refund","n\\u0061me":"sum"}}', 1),
    ('{"id":1,"method":"tools/call","params":{"name":"sum","Name":"refund"}}', 1),
    ('{"id":1,"method":"tools/call","params":{"name":"sum"},"paramſ":{}}', 1),
    ('{"id":1,' + CALL.replace("method", "Method") + "}", None),
    ('{"id":1,' + CALL.replace("tools", "Tools") + "}", 1),
    ('{"id":1,' + CALL.replace("call", "call ") + "}", 1),
    ('{"id":1,"method":["tools/call"]}', 1),
    ('[{"id":1,' + CALL + "}]", None),
    ("{" + CALL + "}", None),
    ('{"id":null,' + CALL + "}", None),
    ('{"id":true,' + CALL + "}", None),
    ('{"id":1.0,"method":"ping"}', None),
    ('{"method":"ping"}{"id":1,' + CALL + "}", None),
    ('{"id":1,"method":"ping","x":NaN}', 1),
    ("[" * 5000, None),
]


def test_a_line_that_a_server_might_read_otherwise_is_refused(start):
    wires = start()
    for line, answered in AMBIGUOUS:
        wires.client.output.write(line.encode() + b"\n")
        answer = wires.client.hear()
        assert (answer["id"], answer["error"]["code"]) == (answered, -32600), line
        wires.nothing_else_came()


def test_no_part_of_a_line_past_the_limit_is_relayed(start, monkeypatch):
    monkeypatch.setattr(calls, "MESSAGE_BYTES", 100)
    wires = start()
    wires.client.output.write(b" " * 101 + b'{"method":"ping"}\n')
    assert "too-large" in wires.client.hear()["error"]["message"]
    wires.nothing_else_came()


def test_a_number_is_not_rounded_to_the_agreed_one(wires):
    line = '{"id":1,' + CALL[:-1] + ',"arguments":{"order":7,"amount":40.000000000000000001}}}\n'
    wires.client.output.write(line.encode())
    assert "wrong-argument" in wires.refusal()


def test_a_number_of_any_length_gets_through_in_a_call_and_in_its_result(start, ledger):
    agree(ledger)
    wires = start(tools=refund_rule(free="n"))
    digits = "9" * 5000
    call = '{"id":1,' + CALL[:-1] + ',"arguments":{"order":7,"amount":40,"n":' + digits + "}}}\n"
    wires.client.output.write(call.encode())
    assert wires.server.line() == call.encode()
    wires.server.output.write(('{"id":1,"result":{"content":[' + digits + "]}}\n").encode())
    wires.client.line()
    assert [(each.state, each.arguments["n"]) for each in ledger.actions()] == [("done", digits)]


def test_a_running_proxy_takes_up_a_replaced_policy(wires, ledger):
    wires.call(1, OWED | {"order": "8"})
    assert "pending" in wires.refusal()
    replace(ledger, "refunds", panel=["b", "c"], actions={"refund": {"approvals": 1}})
    wires.call(2)
    assert "policy-changed" in wires.refusal()
    wires.call(3, OWED | {"order": "9"})
    assert "pending" in wires.refusal()
    status = ledger.status("refund/9")
    assert (status.policy_version, status.silent) == (2, ["b", "c"])

    ledger.reopen("refund/7", reason="The policy changed.")
    for witness in "bc":
        ledger.attest("refund/7", {"owed": 40}, by=witness)
    wires.call(4)
    assert "needs-approval" in wires.refusal()
    approve(ledger)
    wires.call(5)
    wires.answer(result=DONE)
    assert wires.remarks == []

    replace(ledger, "refunds", actions={"refund": {"approvals": 1}})
    wires.call(6, OWED | {"order": "10"})
    assert "Give it witnesses" not in wires.refusal()
    assert ["Give it witnesses" in each for each in wires.remarks] == [True]


def test_no_other_answer_passes_for_the_outcome(wires, ledger):
    wires.call(1)
    wires.server.hear()
    wires.client.say(id="1", method="ping")
    assert "in use" in wires.client.hear()["error"]["message"]
    wires.server.say(id=1, method="elicitation/create")
    assert wires.client.hear()["method"] == "elicitation/create"
    assert states(ledger) == ["in-doubt"]


def test_a_denied_tool_does_not_run(start):
    wires = start(default="deny")
    wires.call(name="edit_file")
    assert "denied-tool" in wires.refusal()
    wires.nothing_else_came()


def test_a_waiting_call_blocks_no_other_and_runs_once_the_witnesses_agree(start, ledger):
    wires = start(wait=40)
    wires.call()
    opened(ledger)
    wires.nothing_else_came()
    for witness in "ab":
        ledger.attest("refund/7", {"owed": 40}, by=witness)
    wires.answer(result=DONE)
    assert states(ledger) == ["done"]


def test_after_its_wait_a_call_is_told_to_call_again(start):
    wires = start(wait=0.1)
    wires.call()
    text = wires.refusal()
    assert text.startswith("Not run yet (pending)")
    assert "Call again" in text


def test_a_stuck_ledger_delays_no_answer_and_authorises_nothing_later(wires, ledger, monkeypatch):
    monkeypatch.setattr(calls, "ANSWER_SECONDS", 0.05)
    free, authorise = threading.Event(), GateCall.authorise
    monkeypatch.setattr(GateCall, "authorise", lambda *given: free.wait(60) and authorise(*given))
    wires.call()
    assert wires.refusal().startswith("Not run yet (timed-out)")
    free.set()
    wires.end_server()
    assert states(ledger) == []


def test_only_so_many_calls_wait(start, monkeypatch):
    monkeypatch.setattr(relay, "WAITING_CALLS", 1)
    wires = start(wait=40)
    wires.call(1)
    wires.call(2)
    assert "busy" in wires.refusal()


@pytest.mark.parametrize("how", ["cancels", "leaves"])
def test_nothing_is_authorised_after_the_client(how, start, ledger):
    wires = start(wait=40)
    wires.call()
    opened(ledger)
    if how == "cancels":
        wires.client.say(method="notifications/cancelled", params={"requestId": 1})
        assert wires.server.hear()["method"] == "notifications/cancelled"
    else:
        wires.client.output.close()
        assert "cancelled" in wires.refusal()
    for witness in "ab":
        ledger.attest("refund/7", {"owed": 40}, by=witness)
    if how == "cancels":
        wires.nothing_else_came()
    wires.end_server()
    assert (wires.server.line(), states(ledger)) == (b"", [])


def test_a_call_cancelled_while_it_is_being_authorised_is_not_sent(wires, ledger, monkeypatch):
    authorise = GateCall.authorise

    def cancelled_meanwhile(*given):
        permit = authorise(*given)
        wires.client.say(method="notifications/cancelled", params={"requestId": 1})
        wires.server.hear()
        return permit

    monkeypatch.setattr(GateCall, "authorise", cancelled_meanwhile)
    wires.call()
    eventually(lambda: states(ledger) == ["failed"])
    wires.nothing_else_came()


@pytest.mark.parametrize(
    ("response", "state"), [({"error": {"code": 0}}, "in-doubt"), ({"result": DONE}, "done")]
)
def test_a_call_cancelled_as_it_runs_ends_only_by_a_result(response, state, wires, ledger):
    wires.call()
    wires.server.hear()
    wires.client.say(method="notifications/cancelled", params={"requestId": 1})
    wires.server.hear()
    wires.server.say(id=1, **response)
    wires.client.hear()
    assert states(ledger) == [state]


def test_if_the_server_dies_the_action_is_in_doubt(wires, ledger):
    wires.call()
    wires.server.hear()
    wires.end_server()
    assert wires.refusal().startswith("In doubt")
    assert states(ledger) == ["in-doubt"]
    assert "'refund/7' has no outcome" in wires.remarks[-1]


def test_a_result_is_relayed_though_it_cannot_be_recorded(wires, ledger, monkeypatch):
    def away(*_, **__):
        raise Unavailable("database-unavailable", "It is away.")

    monkeypatch.setattr(wires.gatekeeper, "finish", away)
    wires.call()
    wires.answer(result=DONE)
    assert states(ledger) == ["in-doubt"]
    assert "It is away." in wires.remarks[0]


PAUSE = {"resultType": "input_required", "requestState": "s"}


def test_input_required_keeps_the_permit_for_that_retry_alone(wires, ledger):
    wires.call(1)
    wires.answer(result=PAUSE)
    assert states(ledger) == ["in-doubt"]
    wires.call(2, OWED | {"amount": 400}, requestState="s")
    assert "in-doubt" in wires.refusal()
    wires.call(3)
    assert "in-doubt" in wires.refusal()
    wires.call(4, requestState="s", inputResponses={})
    wires.answer(result=DONE)
    assert states(ledger) == ["done"]
    wires.call(5, requestState="s")
    assert "already-done" in wires.refusal()


def test_a_call_that_must_first_visit_a_page_keeps_its_permit_too(wires, ledger):
    for response in ({"error": {"code": -32042}}, {"result": DONE}):
        wires.call()
        wires.answer(**response)
    assert states(ledger) == ["done"]


@pytest.mark.parametrize("change", ["released", "void"])
def test_a_paused_call_does_not_outlast_its_grounds(change, wires, ledger):
    wires.call(1)
    wires.answer(result=PAUSE)
    if change == "released":
        ledger.release("refund/7", "refund", reason="It never ran.", by="resolver")
    else:
        ledger.resolve("refund/7", void=True, reason="A fraud.", by="resolver")
    wires.call(2, requestState="s")
    assert "stale" in wires.refusal()


WORKING = {"taskId": "t", "status": "working"}
NESTED, FLAT = {"task": WORKING}, {"resultType": "task", **WORKING}


@pytest.mark.parametrize(
    ("created", "method", "end", "state"),
    [
        (NESTED, "tasks/result", DONE, "done"),
        (NESTED, "tasks/result", {"isError": True}, "failed"),
        (FLAT, "tasks/get", {"taskId": "t", "status": "completed", "result": DONE}, "done"),
        (
            FLAT,
            "tasks/get",
            {"taskId": "t", "status": "completed", "result": {"isError": 1}},
            "failed",
        ),
        (FLAT, "tasks/get", {"taskId": "other", "status": "completed"}, "in-doubt"),
        (NESTED, "notifications/tasks/status", {"taskId": "t", "status": "failed"}, "failed"),
    ],
)
def test_a_task_is_followed_to_its_end(created, method, end, state, wires, ledger):
    wires.call()
    wires.answer(result=created)
    wires.client.say(id=2, method="tasks/get", params={"taskId": "t"})
    wires.answer(result=WORKING)
    assert states(ledger) == ["in-doubt"]
    if method.startswith("tasks/"):
        wires.client.say(id=3, method=method, params={"taskId": "t"})
        wires.answer(result=end)
    else:
        wires.server.say(method=method, params=end)
        wires.client.hear()
    assert states(ledger) == [state]


def test_a_cancelled_task_is_in_doubt_whatever_the_server_says_next(wires, ledger):
    wires.call()
    wires.answer(result=NESTED)
    wires.client.say(id=2, method="tasks/cancel", params={"taskId": "t"})
    wires.answer(result={"taskId": "t", "status": "cancelled"})
    wires.client.say(id=3, method="tasks/result", params={"taskId": "t"})
    wires.answer(result={"isError": True})
    assert states(ledger) == ["in-doubt"]
    assert "'refund/7' has no outcome" in wires.remarks[0]


def test_a_client_that_asks_for_a_task_is_refused_with_an_error(start):
    wires = start()
    wires.call(task={})
    assert "Not run yet" in wires.client.hear()["error"]["message"]


def test_an_unknown_kind_of_result_is_no_outcome(wires, ledger):
    wires.call()
    wires.answer(result={"resultType": "later"})
    assert states(ledger) == ["in-doubt"]


@pytest.mark.parametrize("meta", [{}, {"_meta": META}])
def test_the_gaps_in_the_rules_are_named_at_the_start(meta, start):
    wires = start()
    if meta:
        wires.client.say(id=1, method="server/discover", params=meta)
        wires.answer(result={})
    else:
        wires.client.say(method="notifications/initialized")
        wires.server.hear()
    pages = [({}, "Refund", {"nextCursor": "c"}), ({"cursor": "c"}, "edit_file", {})]
    for cursor, tool, more in pages:
        request = wires.server.hear()
        assert (request["method"], request["params"]) == ("tools/list", meta | cursor)
        listed = {"name": tool, "inputSchema": {"properties": {"order_id": {}}}}
        wires.server.say(id=request["id"], result={"tools": [listed], **more})
    wires.nothing_else_came()
    assert wires.remarks == [
        "Tools with no rule, which run unchecked: edit_file.",
        "Rules that match no tool: shell.",
        "Arguments in the rules that the tool does not take: order of Refund.",
    ]


def test_tools_after_an_empty_cursor_or_a_change_are_checked_too(start):
    wires = start(tools="")

    def page(params, *tools, **more):
        request = wires.server.hear()
        assert (request["method"], request["params"]) == ("tools/list", params)
        wires.server.say(id=request["id"], result={"tools": [{"name": t} for t in tools], **more})

    def change():
        wires.server.say(method="notifications/tools/list_changed")
        assert wires.client.hear()["method"] == "notifications/tools/list_changed"

    wires.client.say(method="notifications/initialized")
    wires.server.hear()
    page({}, "one", nextCursor="")
    change()  # in the middle of a listing
    page({"cursor": ""}, "two", nextCursor="")
    page({}, "one", "two", "three")
    change()
    page({}, "one", "four")
    wires.nothing_else_came()
    assert [each.partition(": ")[2] for each in wires.remarks] == ["one, two.", "three.", "four."]


def test_a_line_that_there_is_no_memory_for_is_refused(start, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    wires = start()
    with monkeypatch.context() as patch:
        patch.setattr(calls._STRICT, "decode", exhausted)
        wires.call()
        assert "too-large" in wires.client.hear()["error"]["message"]
    wires.nothing_else_came()


def test_a_proxy_that_cannot_go_on_says_so_and_fails(cli, ledger, tmp_path, monkeypatch):
    def exhausted(_):
        raise MemoryError

    write_rules(tmp_path)
    monkeypatch.setattr(messages, "lines", exhausted)
    printed = cli("proxy --ledger ledger --as agent --rules rules.toml -- cat", code=2)
    assert ("MemoryError" in printed.err, "Traceback" in printed.err) == (True, False)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('"refunds"', '"refundz"', "unknown-policy"),
        ("tools.refund", "tools.pay", "unlisted-action"),
        ("open = true", 'open = true\ndeadline = "soon"', "bad-rules"),
        ("open = true", 'open = true\nwhen = ["owed"]', "bad-condition"),
        ('"refunds"', '"majority"\nany_claim = true', "no one is named to witness"),
        ('"refunds"', '"majority"\nwitnesses = "a"', "run whatever the witnesses agree on"),
        ("", "", "no-such-command"),
    ],
)
def test_a_mistake_stops_the_proxy_at_its_start(old, new, code, cli, ledger, tmp_path):
    path = write_rules(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    printed = cli("proxy --ledger ledger --as agent --rules rules.toml -- ./no-server", code=2)
    assert (printed.out, code in printed.err) == ("", True), printed


def test_a_tool_that_is_always_denied_is_not_listed(start):
    wires = start(default="deny")
    for tools in (b'{"name":"rm"}, {"name":"refund", "n":1e400}', b'{"name":"refund", "n":1e400}'):
        wires.client.say(id=1, method="tools/list")
        wires.server.hear()
        wires.server.output.write(b'{"id":1, "result":{"tools":[%s]}}\n' % tools)
        assert (
            wires.client.line() == b'{"id":1, "result":{"tools":[{"name":"refund", "n":1e400}]}}\n'
        )


def test_a_retry_is_refused_with_the_result(wires):
    wires.call()
    wires.answer(result=DONE)
    wires.call()
    text = wires.refusal()
    assert (text.startswith("Not run (already-done)"), "Paid." in text) == (True, True)


def admitted_as_a_task(wires, ledger, **more):
    """The client's task, and the call as the server then gets it."""
    wires.call(**more)
    result = wires.client.hear()["result"]
    for witness in "ab":
        ledger.attest("refund/7", {"owed": 40}, by=witness)
    return {"taskId": result.get("task", result)["taskId"]}, wires.server.hear()


def test_the_servers_task_takes_over_from_the_proxys(start, ledger):
    wires = start(wait=60)
    named, call = admitted_as_a_task(wires, ledger, task={})
    wires.client.say(id=1, method="tasks/result", params=named)
    wires.nothing_else_came()
    wires.server.say(id=call["id"], result=NESTED)
    assert wires.server.hear()["params"] == {"taskId": "t"}
    wires.server.say(method="notifications/tasks/status", params=WORKING)
    assert wires.client.hear()["params"] == WORKING | named
    wires.server.say(id=1, result=DONE)
    assert (wires.client.hear()["result"], states(ledger)) == (DONE, ["done"])


def test_a_task_asks_for_the_input_that_its_call_pauses_for(start, ledger):
    wires = start(wait=60)
    meta = META | {"io.modelcontextprotocol/clientCapabilities": TAKES_TASKS}
    named, call = admitted_as_a_task(wires, ledger, _meta=meta)

    def state():
        wires.client.say(id=1, method="tasks/get", params=named)
        return wires.client.hear()["result"]

    questions, answers = {"q": {"method": "elicitation/create"}}, {"q": {"action": "accept"}}
    wires.server.say(id=call["id"], result=PAUSE | {"inputRequests": questions})
    eventually(lambda: state().get("inputRequests") == questions)
    wires.client.say(id=2, method="tasks/update", params=named | {"inputResponses": answers})
    wires.client.hear()
    again = wires.server.hear()
    assert again["params"] == call["params"] | {"requestState": "s", "inputResponses": answers}
    wires.server.say(id=again["id"], result=DONE)
    eventually(lambda: state().get("result") == DONE)
    assert states(ledger) == ["done"]
