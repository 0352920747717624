"""MCP's versions, its list of tools, and the HTTP headers that repeat parts of a message."""

import re
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Iterator
from importlib.metadata import version

from cowitness.common.settings import HEADER_NAME
from cowitness.gateway.messages import CALL, VERSION, Message, part
from cowitness.gateway.upstreams.connection import UpstreamFailed

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSION = "2026-07-28"
"""It has no handshake and no session. Each request names the version in its `_meta`."""
SESSION_HEADER, VERSION_HEADER = "mcp-session-id", "mcp-protocol-version"
IMPLEMENTATION = {"name": "cowitness", "version": version("cowitness")}

_TOOL_PAGES = 100
_NAMED_BY = {CALL: "name", "prompts/get": "name", "resources/read": "uri"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")


def version_named_by(message: Message) -> str | None:
    """The version that a stateless request names, or None for a message of a session."""
    named = part(part(message, "params"), "_meta").get(VERSION)
    return named if isinstance(named, str) else None


async def list_tools(ask: Callable[[Message], Awaitable[Message]]) -> list[Message]:
    """Every page of tools. `ask` sends tools/list with some params, and returns the response."""
    tools: list[Message] = []
    params: Message = {}
    for _ in range(_TOOL_PAGES):
        result = part(await ask(params), "result")
        page, cursor = result.get("tools"), result.get("nextCursor")
        if not isinstance(page, list):
            break
        tools += [tool for tool in page if isinstance(tool, dict)]
        if not isinstance(cursor, str) or cursor == params.get("cursor"):  # "" is a cursor too
            return tools
        params = {"cursor": cursor}
    raise UpstreamFailed("The server did not list all its tools.")


def mirrored(message: Message, input_schema: Message | None = None) -> dict[str, str]:
    """The headers that a stateless request must have, in lower case and with plain values.

    A call's `input_schema` says which of its arguments are among them.
    """
    method, params = str(message.get("method")), part(message, "params")
    headers = {
        VERSION_HEADER: version_named_by(message),
        "mcp-method": method,
        "mcp-name": params.get(_NAMED_BY[method]) if method in _NAMED_BY else None,
        **dict(argument_headers(input_schema or {}, part(params, "arguments"))),
    }
    return {name: value for name, value in headers.items() if isinstance(value, str)}


def to_header(value: str) -> str:
    """Wraps a value in base64 if a header could not carry it as it is."""
    is_plain = value.isascii() and value.isprintable() and value == value.strip()
    if is_plain and not _WRAPPED.fullmatch(value):
        return value
    return f"=?base64?{b64encode(value.encode(errors='replace')).decode()}?="


def from_header(value: str) -> str | None:
    """The reverse of `to_header`, or None if the wrapping is broken."""
    wrapped = _WRAPPED.fullmatch(value)
    try:
        return b64decode(wrapped[1], validate=True).decode() if wrapped else value
    except ValueError:
        return None


def argument_headers(schema: Message, arguments: Message) -> Iterator[tuple[str, str | None]]:
    """Each header that a tool's schema declares, with its value, or None if it is left out."""
    for name, described in part(schema, "properties").items():
        if isinstance(described, dict):
            yield from argument_headers(described, part(arguments, name))
            value, header = arguments.get(name), described.get("x-mcp-header")
            if isinstance(header, str) and HEADER_NAME.fullmatch(header):
                text = str(value).lower() if isinstance(value, bool) else str(value)
                is_plain = not isinstance(value, dict | list | None)
                yield f"mcp-param-{header.lower()}", text if is_plain else None
