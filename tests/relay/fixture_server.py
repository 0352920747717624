"""A server on the SDK, with the tools, resources and prompts that the conformance suite calls."""

import asyncio
import base64
import json

import mcp_types as types
from mcp.server.mcpserver import Audio, Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.prompts.base import UserMessage

server = MCPServer("fixtures", log_level="ERROR")
PNG, WAV = b"\x89PNG\r\n\x1a\n", b"RIFF\x04\0\0\0WAVE"
ADDRESS_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}


def embedded(uri):
    text = types.TextResourceContents(uri=uri, mime_type="text/plain", text="A resource.")
    return types.EmbeddedResource(type="resource", resource=text)


def add_tool(name, result):
    server.add_tool(lambda: result, name, description="Gives a fixed result.")


add_tool("test_simple_text", "Some text.")
add_tool("test_image_content", Image(data=PNG, format="png"))
add_tool("test_audio_content", Audio(data=WAV, format="wav"))
add_tool("test_embedded_resource", embedded("test://embedded-resource"))
add_tool(
    "test_multiple_content_types", ["Text.", Image(data=PNG, format="png"), embedded("test://a")]
)
add_tool("json_schema_2020_12_tool", "Some text.")
server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = ADDRESS_SCHEMA


@server.tool(description="Fails.")
def test_error_handling():
    raise ToolError("It failed on purpose.")


@server.tool(description="Logs three times.")
async def test_tool_with_logging(ctx: Context):
    for step in ("started", "processing data", "completed"):
        await ctx.info(f"Tool execution {step}")
        await asyncio.sleep(0.05)
    return "Logged."


@server.tool(description="Reports progress three times.")
async def test_tool_with_progress(ctx: Context):
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Reported."


@server.tool(description="Asks the client's model.")
async def test_sampling(prompt: str, ctx: Context):
    asked = types.SamplingMessage(role="user", content=types.TextContent(type="text", text=prompt))
    answer = await ctx.session.create_message([asked], max_tokens=100)
    return f"LLM response: {answer.content.text}"


async def elicit(ctx, properties):
    answer = await ctx.session.elicit_form("Fill in.", {"type": "object", "properties": properties})
    return f"Elicitation completed: action={answer.action}, content={json.dumps(answer.content)}"


@server.tool(description="Asks the user.")
async def test_elicitation(message: str, ctx: Context):
    return await elicit(ctx, dict.fromkeys(("username", "email"), {"type": "string"}))  # noqa: RUF024


@server.tool(description="Asks the user, with defaults.")
async def test_elicitation_sep1034_defaults(ctx: Context):
    properties = {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    }
    return await elicit(ctx, properties)


@server.tool(description="Asks the user, with each kind of choice.")
async def test_elicitation_sep1330_enums(ctx: Context):
    def choice(prefix):
        return {"type": "string", "enum": [f"{prefix}{n}" for n in (1, 2, 3)]}

    titled = [{"const": each, "title": each.title()} for each in choice("value")["enum"]]
    properties = {
        "untitledSingle": choice("option"),
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": choice("opt") | {"enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": choice("option")},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return await elicit(ctx, properties)


@server.resource("test://static-text", description="Text.", mime_type="text/plain")
def static_text():
    return "Some text."


@server.resource("test://static-binary", description="An image.", mime_type="image/png")
def static_binary():
    return PNG


@server.resource("test://template/{id}/data", description="Data.", mime_type="application/json")
def data(id: str):  # noqa: A002
    return json.dumps({"id": id})


@server.prompt(description="Fixed.")
def test_simple_prompt():
    return "A prompt."


@server.prompt(description="Repeats its arguments.")
def test_prompt_with_arguments(arg1: str, arg2: str):
    return f"arg1='{arg1}', arg2='{arg2}'"


@server.prompt(description="Embeds a resource.")
def test_prompt_with_embedded_resource(resourceUri: str):
    return [UserMessage(embedded(resourceUri))]


@server.prompt(description="Embeds an image.")
def test_prompt_with_image():
    data = base64.b64encode(PNG).decode()
    return [UserMessage(types.ImageContent(type="image", data=data, mime_type="image/png"))]


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[])


async def acknowledge(context, params):
    return types.EmptyResult()


for method, params in {
    "logging/setLevel": types.SetLevelRequestParams,
    "resources/subscribe": types.SubscribeRequestParams,
    "resources/unsubscribe": types.UnsubscribeRequestParams,
}.items():
    server._lowlevel_server.add_request_handler(method, params, acknowledge)

if __name__ == "__main__":
    server.run()
