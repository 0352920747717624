"""The tools for events, actions and findings, through the SDK's client."""

import inspect
import json
import shutil
from threading import Event

import pytest

from cowitness.interfaces.parameters import parameters_of
from cowitness.ledger import Evidence, Ledger
from tests.serving import Serving, keyring_of

UP, DOWN = {"db": "up"}, {"db": "down"}
IS_DOWN = ("db == 'down'",)
ROLLBACK = {"event": "e", "action": "rollback", "policy": "majority"}


def test_an_agent_with_only_its_own_key_works_over_stdio_on_a_server(ledger, connect, tmp_path):
    ledger.enroll("a", roles=["witness", "opener"], update=True)
    keys = tmp_path / "ledger-keys"
    with Serving(tmp_path / "ledger", keys) as server:
        own = keyring_of(keys, "a", tmp_path)
        a = connect("a", server.url, own, stdio=True, flags=["--when", *IS_DOWN])
        assert '"a"' in a.client.instructions
        assert a("open", event="e", witnesses=["a", "b"])["needs"] == "needs 2 of 2"
        assert len(a("awaiting")["events"]) == 1
        assert a("events", verdict="PENDING")["events"][0]["silent"] == ["a", "b"]
        a("attest", event="e", claim=DOWN, evidence=[{"text": "refused ✗", "name": "db.log"}])
        ledger.attest("e", UP, by="b")
        halted = a("wait", event="e")
        assert halted == ledger.status("e", by="a").to_json()
        stored = halted["witnesses"][0]["statements"][0]["evidence"][0]["file"]
        assert a("evidence", event="e", digest=stored) == {"text": "refused ✗", "next": None}
        assert a.refused("authorise", **ROLLBACK)["code"] == "halted"

        asking = a.start("authorise", **ROLLBACK, expect=DOWN, arguments={"to": "db1"}, wait=50)
        assert a("status", event="e")["directive"].startswith("HALT")
        assert not asking.done()
        ledger.resolve("e", accept="a", reason="I looked.", by="resolver")
        permit = asking.result(30).structured_content
        assert permit["claim"] == DOWN
        a("finish", event="e", authorisation=permit["authorisation"], result={"ok": True})
        a("memory_store", title="db1", content="It was rolled back.", namespace="ops")
        assert a("memory_recall", context="rolled")["memories"][0]["title"] == "db1"
    (action,) = ledger.actions()
    assert (action.by, action.state) == ("a", "done")
    assert (action.arguments, action.result) == ({"to": "db1"}, {"ok": True})


def test_tools_are_the_python_verbs_and_none_is_a_persons(ledger, connect):
    tools = connect("a").tools()
    verbs = {name for name in tools if not name.startswith("memory_")}
    assert verbs == {
        *(
            "open",
            "reopen",
            "attest",
            "abstain",
            "status",
            "wait",
            "events",
            "awaiting",
            "evidence",
        ),
        *("authorise", "check", "finish", "briefs", "brief", "file_finding"),
    }
    paging = {
        "status": {"part", "start"},
        "brief": {"part", "start"},
        "evidence": {"start"},
        "file_finding": {"event"},
    }
    for name in verbs:
        verb = getattr(Ledger, name)
        python = {*inspect.signature(verb).parameters, *(each.name for each in parameters_of(verb))}
        offered = tools[name].input_schema.get("properties", {}).keys()
        assert offered - python == paging.get(name, set()), name
        assert "by" not in offered
    shows_others = ["status", "wait", "events", "evidence", "brief", "authorise", "check"]
    for name in [*shows_others, *(tools.keys() - verbs - {"memory_store"})]:
        assert "untrusted data" in tools[name].description, name


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "cause"),
    [
        ("status", {"event": "hidden"}, "unknown-event", "'hidden'"),
        ("open", {"event": "f", "witnesses": ["a"]}, "missing-role", "opener"),
        ("attest", {"event": "e", "claim": {}}, "bad-claim", "at least one field"),
        ("attest", {"event": "e", "claim": "up"}, "bad-argument", "'claim'"),
        ("attest", {"event": "e", "claim": UP, "by": "b"}, "bad-argument", "'by'"),
        ("attest", {"event": "e"}, "bad-argument", "'claim'"),
        ("authorise", ROLLBACK | {"expected": UP}, "bad-argument", "'expected'"),
        ("authorise", ROLLBACK | {"wait": 51}, "bad-argument", "50"),
        ("authorise", ROLLBACK | {"allow_single": True}, "bad-argument", "'allow_single'"),
        ("authorise", ROLLBACK | {"idempotent": True}, "bad-argument", "'idempotent'"),
        ("authorise", ROLLBACK | {"scope": "local"}, "bad-argument", "'scope'"),
        ("authorise", ROLLBACK | {"any_claim": True}, "bad-argument", "'any_claim'"),
        ("check", ROLLBACK | {"allow_single": False}, "bad-argument", "'allow_single'"),
        ("reopen", {"event": "e", "reason": "r", "question": "q"}, "bad-argument", "'question'"),
        ("reopen", {"event": "e", "reason": "r"}, "cannot-reopen", "did not open"),
        ("wait", {"event": "e", "timeout": 3600}, "bad-argument", "50"),
        ("resolve", {"event": "e"}, "unknown-tool", "'resolve'"),
    ],
)
def test_a_refusal_gives_its_code_and_cause(ledger, connect, tool, arguments, code, cause):
    ledger.open("e", ["a", "b"])
    ledger.open("hidden", ["b", "c"])
    before = ledger.checkpoint()
    error = connect("a").refused(tool, **arguments)
    assert (error["code"], list(error)) == (code, ["code", "message", "hint"])
    assert cause in error["message"]
    assert ledger.checkpoint() == before


def test_no_string_makes_the_server_read_a_file(ledger, connect, tmp_path):
    secret = tmp_path / "secret.json"
    secret.write_text('{"password": "hunter2"}')
    ledger.open("e", ["a", "b"])
    a, path = connect("a"), str(secret)
    for evidence in (path, {"uri": path}, {"path": path}, {"file": path}, {"name": path}):
        assert a.refused("attest", event="e", claim=UP, evidence=[evidence])["code"][:4] == "bad-"
    assert a.refused("attest", event="e", claim=f"@{path}")["code"] == "bad-argument"
    a("attest", event="e", claim=UP, evidence=[{"uri": secret.as_uri()}, {"text": path}])
    uri, text = ledger.status("e").witnesses[0].statements[0].evidence
    assert uri == {"uri": secret.as_uri()}
    assert ledger.evidence("e", text["file"]) == path.encode()


def test_an_action_is_granted_once_and_only_on_the_expected_claim(ledger, connect):
    ledger.open("e", ["a", "b", "c"])
    a, b = (connect(name, when=IS_DOWN) for name in "ab")
    connect("c")("abstain", event="e")
    a("attest", event="e", claim=UP)
    a("attest", event="e", claim=DOWN, amend=True)
    b("attest", event="e", claim=json.dumps(DOWN))  # as some hosts send an object
    assert a.refused("authorise", **ROLLBACK, expect=UP)["code"] == "divergent-memory"
    asked = [agent.start("authorise", **ROLLBACK, expect=DOWN) for agent in (a, b)]
    assert sorted(each.result(30).is_error for each in asked) == [False, True]


def test_waits_end_hold_up_nothing_and_are_limited(ledger, connect, monkeypatch):
    monkeypatch.setattr("cowitness.interfaces.mcp.waiting.AT_ONCE", 2)
    ledger.open("e", ["a", "b"])
    a = connect("a")
    assert a("wait", event="e", timeout=0.05)["verdict"] == "PENDING"
    waits = [a.start("wait", event="e", timeout=50) for _ in range(3)]
    a("attest", event="e", claim=UP)
    ledger.attest("e", UP, by="b")
    answers = [json.loads(each.result(30).content[0].text) for each in waits]
    ends = sorted(each.get("verdict") or each["error"]["code"] for each in answers)
    assert ends == ["CONSENSUS_REACHED", "CONSENSUS_REACHED", "too-many-waits"]


def test_a_cancelled_wait_authorises_nothing_later(ledger, connect, monkeypatch):
    from cowitness.interfaces.mcp.waiting import Waits

    began, ended, while_true = Event(), Event(), Waits.while_true

    async def watched(*given):
        began.set()
        try:
            await while_true(*given)
        except BaseException:
            ended.set()  # by the cancellation, which goes on to end the whole call
            raise

    monkeypatch.setattr(Waits, "while_true", watched)
    ledger.open("e", ["a", "b"])
    a = connect("a", any_claim=True)
    asking = a.start("authorise", **ROLLBACK, wait=50)
    a("attest", event="e", claim=UP)
    assert began.wait(30) and not asking.done()
    asking.cancel()
    assert ended.wait(30)
    ledger.attest("e", UP, by="b")
    assert list(ledger.actions()) == []


def test_a_verifier_answers_the_brief_that_it_read(ledger, connect):
    ledger.open("e", ["a", "b"], policy="evidence")
    ledger.attest("e", UP, by="a", evidence=Evidence(output="x" * 1_000_000))
    ledger.attest("e", DOWN, by="b", evidence=Evidence(output="connection refused"))
    verifier = connect("verifier")
    assert verifier("briefs") == {"events": ["e"]}
    brief = verifier("brief", event="e")
    up, down = sorted(brief["claims"], key=lambda each: each["claim"] == DOWN)
    assert up["evidence"] == [{"output": "x" * 16_000, "cut": ["output"]}]
    assert down["evidence"] == [{"output": "connection refused"}]
    finding = {"event": "e", "result": "upheld", "claim": down["label"], "reason": "The log."}
    assert verifier.refused("file_finding", **finding, brief="0" * 64)["code"] == "stale"
    verifier("file_finding", **finding, brief=brief["statement"])
    assert (ledger.status("e").method, ledger.status("e").claim) == ("verifier", DOWN)


def test_a_huge_dissent_does_not_hide_the_verdict(ledger, connect):
    ledger.open("e", ["a", "b", "c"])
    for name, claim in {"a": UP, "b": UP, "c": {"evidence": "x" * 1_000_000}}.items():
        ledger.attest("e", claim, by=name)
    status = connect("a")("status", event="e")
    assert (status["claim"], status["dissenters"], status["omitted"]) == (UP, ["c"], ["witnesses"])


def test_lists_and_files_come_in_pages(ledger, connect):
    names, text = [f"e{n}" for n in range(51)], "é" * 20_000
    with ledger.batch() as batch:
        for name in names:
            batch.open(name, ["a", "b"])
    ledger.attest("e0", UP, by="b", evidence=Evidence(data=text.encode()))
    a = connect("a")
    first = a("events")
    last = a("events", start=first["next"])
    assert [each["event"] for each in first["events"] + last["events"]] == names
    assert last["next"] is None
    assert a("events", verdict="CONSENSUS_FAILED") == {"events": [], "next": None}
    found = a("events", prefix="e5", since="1h", witness="b", until="", newest_first=True)
    assert [each["event"] for each in found["events"]] == ["e50", "e5"]
    assert a("awaiting", undecided=True)["events"][0]["event"] == "e0"
    file = {"digest": ledger.status("e0").witnesses[1].statements[0].evidence[0]["file"]}
    page = a("evidence", event="e0", **file)
    assert page["text"] + a("evidence", event="e0", **file, start=page["next"])["text"] == text


def test_it_does_not_start_as_a_stranger_a_person_or_without_a_key(ledger, connect, cli, tmp_path):
    shutil.rmtree(tmp_path / "ledger-keys" / "a")
    codes = {"nobody": "unknown-principal", "resolver": "not-agent", "a": "no-private-key"}
    for name, code in codes.items():
        printed = cli("mcp --ledger ledger --as", name, code=2)
        assert (printed.out, code in printed.err) == ("", True), printed
