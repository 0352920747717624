"""A tool of an MCP server, a command and a model as witnesses."""

import json
import sys

import pytest

from cowitness.gateway.upstreams import Upstream
from tests.support import eventually, require

SERVER = """
import asyncio, os, pathlib
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")

@server.tool()
async def get_order(id: int | str) -> dict[str, object]:
    if id == "slow":
        try:
            await asyncio.sleep(600)
        finally:
            pathlib.Path("cancelled").touch()
    if id == "crash":
        os._exit(1)
    if id != 17:
        raise ToolError(f"no such order for {os.environ['SHOP']}")
    return {"refund": {"amount": 40.5}, "key": os.environ["SHOP"]}

server.run()
"""

PROGRAM = """
import json, os, sys
asked = json.load(sys.stdin)
seen = {"words": sys.argv[1:], "told": asked["arguments"], "folder": os.getcwd()}
print(json.dumps({"claim": seen | {"env": [os.getenv("OWN"), os.getenv("OTHER")]}}))
"""


def test_a_tool_of_a_real_server(source, tmp_path, monkeypatch):
    require("mcp")
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    table = {"command": [sys.executable, "-c", SERVER], "env": {"SHOP": {"env": "SHOP_KEY"}}}
    asked = source(
        """tool = "get_order"
        server = "shop"
        arguments = { id = "{order}" }
        fields = { owed = "refund.amount" }
        evidence = true
        """,
        {"shop": Upstream.read(table, "")},
        owed="number",
    )
    answer = asked.answer(order=17)
    assert answer.claim == {"owed": 40.5}
    assert answer.evidence[0].step == 'shop: get_order {"id": 17}'
    assert json.loads(answer.evidence[0].output) == {"refund": {"amount": 40.5}, "key": "***"}
    assert asked.failure(order=18).endswith("no such order for ***")

    asked.answerer.source = asked.source.model_copy(update={"budget": 0.2})
    assert asked.failure(order="slow") == "It gave no answer within 0.2 s."
    eventually((tmp_path / "cancelled").exists)

    asked.answerer.source = asked.source
    assert "has ended" in asked.failure(order="crash")
    assert asked.claim(order=17) == {"owed": 40.5}


@pytest.fixture
def program(tmp_path):
    (script := tmp_path / "check.py").write_text(f"#!{sys.executable}\n{PROGRAM}")
    script.chmod(0o700)
    return 'command = ["./check.py", "{order.id}"]\n'


def test_a_command_runs_in_the_files_folder_with_only_its_own_secrets(
    source, program, tmp_path, monkeypatch
):
    monkeypatch.setenv("OTHER", "not for it")
    answer = source(program + 'env.OWN = "own"\nevidence = true').answer(order={"id": "a; $(b)"})
    assert answer.claim == {
        "words": ["a; $(b)"],
        "told": {"order": {"id": "a; $(b)"}},
        "folder": str(tmp_path),
        "env": ["own", None],
    }
    [evidence] = answer.evidence
    assert evidence.step == './check.py {"arguments": {"order": {"id": "a; $(b)"}}}'
    assert json.loads(evidence.output) == answer.claim


def test_a_command_that_prints_its_secret_fails(source, program, monkeypatch):
    monkeypatch.setenv("SHOP_URL", "postgresql://ann:hunter2@db/shop")
    cause = source(program + 'env.OWN = { env = "SHOP_URL" }').failure(order={"id": 17})
    assert cause == "Its answer cannot be used. It holds one of the secrets in its `env`."


def test_a_value_is_never_an_option(source, program):
    assert "cannot begin with -" in source(program).failure(order={"id": "--help"})
    assert "no argument or label 'order.id'" in source(program).failure(order=17)


def test_a_model_cites_its_own_answer_only_if_it_is_told_to(source):
    require("pydantic_ai")
    strict = {"settings": {"require_evidence": True}, "km": "number"}
    assert "requires evidence" in source('model = "test"', **strict).failure()
    answer = source('model = "test"\nevidence = true', **strict).answer()
    assert (answer.claim, json.loads(answer.evidence[0].output)) == ({"km": 0}, {"km": 0})
