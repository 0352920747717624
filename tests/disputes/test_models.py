"""Models as witnesses and verifiers: scripted ones, and an OpenAI-compatible server on loopback."""

import asyncio
import json
import logging
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Evidence
from cowitness.ledger.judging import Model, Question
from cowitness.ledger.judging.answering import claim_from
from cowitness.ledger.judging.interface import DoesNotKnow, NoAnswer
from tests.disputes.forms import refunds
from tests.disputes.scenes import ORDERED, RECEIVED, disputed, standing
from tests.support import absent, raises

try:
    from pydantic_ai import ModelAPIError, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.exceptions import ModelRateLimitError
    from pydantic_ai.models.function import FunctionModel
except ImportError:
    FunctionModel = None

OWED = {"amount": 40}


@pytest.fixture(autouse=True)
def installed():
    if FunctionModel is None:
        absent("the llm extra is not installed")


class Scripted(Model):
    """Makes the calls in turn, and then the last again. A call that is a dict is an answer."""

    def __init__(self, *calls, **options):
        self.heard = []

        def reply(messages, info):
            call = calls[min(len(self.heard), len(calls) - 1)]
            self.heard.append(str(messages[-1].parts[-1].content))
            self.info = info
            name, arguments = ("answer", call) if isinstance(call, dict) else call
            return ModelResponse([ToolCallPart(name, arguments)])

        super().__init__(FunctionModel(reply), **options)


def label_of(ledger, claim, event="e"):
    return next(c.label for c in ledger.brief(event, by="verifier").claims if c.claim == claim)


def upholds(label, quote):
    return {"result": "upheld", "claim": label, "reason": "A count.", "quote": quote}


def test_the_form_is_the_schema_and_an_invalid_answer_is_retried(ledger):
    ledger.open("e", ["a", "b"], policy=refunds(ledger), question="How much?")
    ledger.attest("e", {"amount": 977}, by="b")
    model = Scripted({"amount": "lots"}, OWED | {"due": "soonish"}, OWED, instructions="Be brief.")
    assert ledger.witness("e", model, by="a").claim == OWED
    assert json.loads(model.heard[0]) == {"event": "e", "question": "How much?"}
    assert "is not of type 'number'" in model.heard[1]
    assert "Field 'due'" in model.heard[2]
    schema = model.info.output_tools[0].parameters_json_schema
    assert schema["properties"] == ledger.policy("refunds").claim_schema()["properties"]
    assert model.info.instructions.endswith("Be brief.")


def test_a_model_fails_or_abstains_with_the_cause(ledger):
    cancelled = threading.Event()

    async def hangs(messages, info):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    wrong = Scripted(OWED | {"tip": 1})
    witnesses = {"a": wrong, "b": Scripted(("abstain", {"reason": "no invoice"}))}
    status = ledger.ask("e", "How much?", witnesses, policy=refunds(ledger))
    failed, abstained = status.witnesses
    assert (failed.state, "tip" in failed.failure) == ("failed", True)
    assert abstained.statements[0].evidence == [{"output": "It does not know: no invoice"}]
    assert len(wrong.heard) == 3
    ledger.open("late", ["a"])
    assert "within" in ledger.witness("late", Model(FunctionModel(hangs)), budget=1, by="a").reason
    assert cancelled.wait(60)


def test_a_verifier_reads_the_evidence_and_must_quote_it(ledger):
    ledger.open("e", ["a", "b"], policy="evidence")
    long = Evidence(data=b"dock\n" * 4000 + b"received:\n  480 units\n", name="note.txt")
    ledger.attest("e", ORDERED, by="a", evidence=Evidence(output="ordered: 500"))
    ledger.attest("e", RECEIVED, by="b", evidence=long)
    label = label_of(ledger, RECEIVED)
    model = Scripted(
        ("read_evidence", {"item": "../../etc/passwd"}),
        ("search_evidence", {"text": "RECEIVED"}),
        ("read_evidence", {"item": f"{label}-1", "offset": 20_000}),
        upholds(label, "signed for 480"),
        upholds(label, "received: 480 units"),
    )
    answered = ledger.judge("e", model, by="verifier")
    assert answered.reason == f'A count. Evidence {label}-1: "received: 480 units"'
    assert standing(ledger) == ("CONSENSUS_REACHED", "verifier", RECEIVED)
    assert [t.name for t in model.info.function_tools] == ["read_evidence", "search_evidence"]
    prompt, unknown, found, read, retry = model.heard
    assert ("ordered: 500" in prompt, "480 units" in prompt) == (True, False)
    assert ("no such text" in unknown, "480 units" in found) == (True, True)
    assert (read, "not in the evidence" in retry) == ("received:\n  480 units\n", True)


@pytest.mark.parametrize("quote", ["received: 500", "received: 48", "480", " ", "note.txt"])
def test_a_finding_without_a_real_quote_goes_to_a_person(ledger, quote):
    disputed(ledger)
    answered = ledger.judge("e", Scripted(upholds("A", quote)), by="verifier")
    assert (answered.result, "not in the evidence" in answered.reason) == ("unable", True)
    assert standing(ledger) == ("DIVERGENCE_ESCALATED", "no-finding", None)


def test_no_model_is_asked_about_evidence_that_it_cannot_read(ledger):
    ledger.open("e", ["a", "b"], policy="evidence")
    ledger.attest("e", ORDERED, by="a", evidence="erp://po/7")
    ledger.attest("e", RECEIVED, by="b", evidence=Evidence(data=b"\xff\xd8"))
    model = Scripted(upholds("A", "erp://po/7"))
    assert (ledger.judge("e", model, by="verifier").result, model.heard) == ("unable", [])


def fault(status, message="Not now.", code=None, wait=None):
    """Without a status, the connection is dropped."""
    return status, {"message": message, "code": code}, {"Retry-After": wait} if wait else {}


@pytest.fixture
def provider(monkeypatch):
    """Speaks OpenAI's chat completions, over connections that it keeps open."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked.append(asked)
            if server.faults:
                return self.fail(*server.faults.pop(0))
            said = json.dumps(server.says)
            call = {
                "id": "1",
                "type": "function",
                "function": {"name": "answer", "arguments": said},
            }
            message = {"content": said} if "response_format" in asked else {"tool_calls": [call]}
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant"} | message,
            }
            reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
            self.send(200, reply | {"choices": [choice]}, {})

        def fail(self, status, error, headers):
            self.close_connection = status is None
            if status:
                self.send(status, {"error": error}, headers)

        def send(self, status, reply, headers):
            body = json.dumps(reply).encode()
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *line):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.says, server.faults = [], OWED, []
        monkeypatch.setattr("cowitness.ledger.judging.agents.FIRST_PAUSE_SECONDS", 0)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("output", ["tool", "native", "prompted"])
def test_the_command_line_asks_a_provider_for_each_event(ledger, cli, provider, output):
    for event in "12":
        ledger.open(event, ["a", "b"], policy=refunds(ledger), question="How much?")
    printed = cli("witness --all --as a --json --model openai-chat:m --model-output", output)
    assert [each["claim"] for each in printed.lines] == [OWED, OWED]
    assert len(provider.asked) == 2
    assert ("tools" in provider.asked[0]) == (output == "tool")


def check_subset(schema):
    """What OpenAI's strict mode and Anthropic's structured outputs both document."""
    if "anyOf" in schema:
        assert schema.keys() <= {"anyOf", "description"}
        return list(map(check_subset, schema["anyOf"]))
    allowed = {"type", "enum", "items", "properties", "required", "additionalProperties"}
    assert schema.keys() <= allowed | {"description", "title"} and isinstance(schema["type"], str)
    for value in schema.get("enum", ()):
        assert type(value) is {"string": str, "integer": int}[schema["type"]]
    assert schema["type"] != "object" or schema["additionalProperties"] is False
    inner = (
        [schema["items"]] if schema["type"] == "array" else schema.get("properties", {}).values()
    )
    return list(map(check_subset, inner))


@pytest.mark.parametrize("output", ["tool", "native"])
def test_schemas_keep_to_what_providers_take(ledger, provider, output, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")  # which loopback never uses
    monkeypatch.setenv("no_proxy", "")
    fields = {
        "words": {"type": "choice", "of": ["a", "b"]},
        "deep.mixed": {"type": "choice", "of": [1, "none"]},
        "some": {"type": "set", "of": [1, 2]},
        "any": {"type": "set"},
    }
    ledger.add_policy(ConsensusPolicy(name="all", fields=fields))
    ledger.open("typed", ["a", "b"], policy="all")
    model = Model("openai-chat:gpt-4o", output=output)
    provider.says = {"words": "a", "deep": {"mixed": 1}, "some": [2], "any": [1, "x"]}
    assert ledger.witness("typed", model, by="a").claim == provider.says
    ledger.open("e", ["a", "b"], policy="evidence")
    for name, claim in ("a", ORDERED), ("b", RECEIVED):
        ledger.attest("e", claim, by=name, evidence=Evidence(output=f"seen by {name}"))
    provider.says = {"result": "unable", "claim": None, "reason": "Unclear.", "quote": ""}
    assert ledger.judge("e", model, by="verifier").reason == "Unclear."
    for asked in provider.asked:
        if output == "native":
            check_subset(asked["response_format"]["json_schema"]["schema"])
        else:
            (answer,) = (e["function"] for e in asked["tools"] if e["function"]["name"] == "answer")
            check_subset(answer["parameters"])


def test_a_provider_judges_and_answers_a_panel_through_a_server(ledger, cli, provider, server):
    disputed(ledger)
    provider.says = upholds(label_of(ledger, RECEIVED), "received: 480")
    cli("judge e --as verifier --model openai-chat:m --ledger", server.url, "--keys", server.keys)
    assert standing(ledger) == ("CONSENSUS_REACHED", "verifier", RECEIVED)
    provider.says, shared = {"answer": "Oslo"}, Model("openai-chat:m")
    witnesses = {"a": shared, "b": shared, "c": "openai-chat:m"}
    status = server.client().ask("capital", "Of Norway?", witnesses)
    assert [each.claim for each in status.witnesses] == [provider.says] * 3


def test_a_busy_or_broken_provider_is_asked_again(ledger, provider):
    provider.faults = [fault(status) for status in (429, 500, None, 502, 503, 529)]
    ledger.open("e", ["a", "b"], policy=refunds(ledger))
    assert ledger.witness("e", Model("openai-chat:m"), by="a").claim == OWED
    assert provider.asked == [provider.asked[0]] * 7


def test_retry_after_is_waited_for_unless_it_outlasts_the_budget(ledger, provider):
    ledger.open("e", ["a", "b"], policy=refunds(ledger))
    model, provider.faults = Model("openai-chat:m"), [fault(429, "Slow down.", wait="3600")]
    answered = ledger.witness("e", model, by="a")
    assert answered.reason == "Its provider answered with the status 429: Slow down."
    assert len(provider.asked) == 1
    provider.faults, start = [fault(429, wait="1")], time.monotonic()
    assert ledger.witness("e", model, by="b").claim == OWED
    assert time.monotonic() - start >= 1


def test_a_provider_that_stays_down_gives_its_last_cause(ledger, provider):
    provider.faults = [fault(503, f"Down {number}.") for number in range(1, 100)]
    ledger.open("e", ["a", "b"])
    answered = ledger.witness("e", Model("openai-chat:m"), by="a")
    assert (
        answered.reason == f"Its provider answered with the status 503: Down {len(provider.asked)}."
    )
    assert len(provider.asked) == 20


def test_a_budget_that_ends_during_a_retry_keeps_the_providers_cause(ledger):
    faults = [ModelRateLimitError("m", "Slow down.", retry_after=0)]

    async def busy_then_silent(messages, info):
        if faults:
            raise faults.pop()
        await asyncio.Event().wait()

    ledger.open("e", ["a", "b"])
    reason = ledger.witness("e", Model(FunctionModel(busy_then_silent)), budget=2, by="a").reason
    assert reason.startswith("It gave no answer within")
    assert faults or reason.endswith("Slow down.")


def test_a_providers_refusal_is_recorded_in_its_words_without_a_key(
    ledger, provider, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "cowitness")
    monkeypatch.setenv("OPENAI_API_KEY", "opensesame")
    model = Model("openai-chat:m")
    monkeypatch.setenv("OPENAI_API_KEY", "another-one")
    keys = ["opensesame", "another-one", "sk-proj-ab", "gsk_ab****yz", "a1" * 20, "Bearer abc.def"]
    long = "too long " * 55 + "opensesame " * 1000
    provider.faults = [fault(400, f"No: {' '.join(keys)} http://me:pw@proxy/."), fault(400, long)]
    ledger.open("e", ["a", "b"])
    assert ledger.witness("e", model, by="a").reason == (
        f"Its provider answered with the status 400: No: {'[withheld] ' * 6}http://[withheld]@proxy/."
    )
    monkeypatch.setenv("OPENAI_API_KEY", "opensesame")
    reason = ledger.witness("e", Model("openai:m"), by="b").reason
    assert ("openai-chat:NAME" in reason, " opens" in reason, len(reason) < 700) == (
        True,
        False,
        True,
    )
    assert (len(provider.asked), "opensesame" in caplog.text) == (2, False)


@pytest.mark.parametrize(
    ("status", "code", "hint"),
    [
        (401, None, "provider's key"),
        (403, None, "provider's key"),
        (404, None, "model's name"),
        (402, None, "quota"),
        (429, "insufficient_quota", "quota"),
    ],
)
def test_a_wrong_key_name_or_quota_uses_up_no_event(status, code, hint, ledger, cli, provider):
    provider.faults = [fault(status, "No luck with sk-test.", code)] * 100
    disputed(ledger)
    ledger.open("waiting", ["a"])
    before = ledger.checkpoint()
    for line in ("witness --follow --as a", "witness --all --as a", "judge e --as verifier"):
        told = cli(line, "--model", "openai-chat:m", code=2).err
        assert all(part in told for part in ("bad-model", hint, "No luck with"))
        assert "sk-test" not in told
    assert ledger.checkpoint() == before
    assert len(provider.asked) < 6  # one for each line, unless a connection broke


def test_only_a_models_own_abstention_means_that_it_does_not_know():
    def ask(model):
        return claim_from(model, Question("e", []), lambda claim: None, 60, session=None)

    with pytest.raises(DoesNotKnow) as caught:
        ask(Scripted(("abstain", {"reason": "no invoice"})))
    assert caught.value.reason == "no invoice"
    with pytest.raises(NoAnswer) as caught:
        ask(Scripted({"answer": "Oslo", "tip": 1}))
    assert caught.type is NoAnswer


def test_a_model_that_calls_no_tools_or_is_out_of_reach_is_told_apart(ledger):
    def unreachable(messages, info):
        raise ModelAPIError("m", "Connection error.")

    talks = FunctionModel(lambda *_: ModelResponse([TextPart("Paris")]))
    ledger.open("e", ["a", "b"])
    assert "--model-output native" in ledger.witness("e", Model(talks), by="a").reason
    answered = ledger.witness("e", Model(FunctionModel(unreachable)), by="b")
    assert answered.reason == "Its provider could not be reached: Connection error."


def test_a_model_that_cannot_be_used_signs_nothing(ledger, cli, monkeypatch):
    ledger.open("e", ["a"])
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    assert "OPENAI_API_KEY" in cli("witness e --as a --model openai:m", code=2).err
    assert "bad-model" in cli("witness e --as a --model nonesuch", code=2).err
    assert "no command" in cli("witness e --as a --model test -- true", code=2).err
    assert "go with --model" in cli("witness e --as a --instructions x -- true", code=2).err
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with raises("missing-extra"):
        Model("openai:m")
    assert ledger.status("e").silent == ["a"]
