"""The HTTP routes and the MCP tools, as each server describes them to a client."""

import asyncio
import json
import tempfile
from pathlib import Path
from urllib.request import urlopen

from cowitness.ledger import Ledger
from cowitness.memory import SharedMemory
from tests.promises.lines import fields, needs
from tests.serving import Serving


def lines():
    with tempfile.TemporaryDirectory() as folder:
        location, keys = Path(folder, "ledger"), Path(folder, "keys")
        with Ledger.init(location, keys=keys) as ledger:
            ledger.enroll("a", roles=["witness", "opener"])
        with Serving(location, keys) as server, urlopen(f"{server.url}/v1/openapi.json") as answer:
            yield from routes(json.load(answer))
        with Ledger(location, keys=keys, by="a") as ledger:
            SharedMemory(ledger).create_room("r")
            yield from asyncio.run(_tools(ledger))


def routes(openapi):
    """The lines for an OpenAPI document."""
    for address, operations in openapi["paths"].items():
        for method, operation in operations.items():
            path = f"http {method.upper()} {address}"
            yield path
            given = {each["name"]: each for each in operation.get("parameters", ())}
            parameters = {
                "properties": {name: each["schema"] for name, each in given.items()},
                "required": [name for name, each in given.items() if each.get("required")],
            }
            yield from _schema(f"{path} parameters", parameters, openapi, sent=True)
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from _schema(f"{path} body", content["schema"], openapi, sent=True)
            for status, response in operation["responses"].items():
                what = "http problem" if status == "default" else f"{path} answer"
                for content in response.get("content", {}).values():
                    yield from _schema(what, content.get("schema", {}), openapi, sent=False)


async def _tools(ledger):
    from mcp import Client

    from cowitness.interfaces.mcp.server import LedgerServer

    found = []
    async with Client(LedgerServer(ledger, "a", allow_single=True)) as client:
        for tool in (await client.list_tools()).tools:
            path, schema = f"mcp {tool.name}", tool.input_schema
            found += [path, *_schema(f"{path} arguments", schema, schema, sent=True)]

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            found.extend(fields(f"mcp {tool} answer", result.structured_content))
            return result.structured_content

        await call("open", event="e", witnesses=["a"])
        await call("awaiting")
        await call("attest", event="e", claim={"up": True})
        await call("status", event="e")
        await call("events")
        permit = await call(
            "authorise", event="e", action="x", policy="majority", when="up == true"
        )
        await call("finish", event="e", authorisation=permit["authorisation"])
        for content in ("It is 12.", "It is 19."):
            memory = {"title": "Day", "content": content, "metadata": {"key": "day"}}
            stored = await call("memory_store", namespace="r", **memory)
        await call("memory_recall", context="")
        await call("memory_detect_contradiction", scope="r")
        await call("memory_get_links", id=stored["id"])
    return found


def _schema(path, schema, document, *, sent):
    """The lines for a JSON Schema. Only what a caller sends has needs and defaults."""
    if "$ref" in schema:
        target = document
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        schema = target | schema
    if sent and "properties" in schema:
        yield needs(path, schema.get("required", ()))
    if sent and schema.get("default") is not None:
        yield f"{path} is {json.dumps(schema['default'])} by default"
    for value in schema.get("enum", ()):
        yield f"{path} may be {json.dumps(value)}"
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _schema(f"{path}.{name}", inner, document, sent=sent)
    for inner in [*schema.get("anyOf", ()), *schema.get("allOf", ())]:
        yield from _schema(path, inner, document, sent=sent)
    if "items" in schema:
        yield from _schema(path, schema["items"], document, sent=sent)
