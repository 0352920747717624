"""MCP's JSON-RPC: what a client may send, and what a server's answer means."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, printable, quoted
from cowitness.gateway import calls
from cowitness.gateway.calls import ToolOutcome
from cowitness.gateway.splicing import replaced, text_at

Message = dict[str, Any]
Id = str | int

CALL = "tools/call"
CANCELLED = "notifications/cancelled"
LISTEN = "subscriptions/listen"
LOG = "notifications/message"
PROGRESS = "notifications/progress"
TOOLS_CHANGED = "notifications/tools/list_changed"

SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
VERSION = "io.modelcontextprotocol/protocolVersion"
TASKS = "io.modelcontextprotocol/tasks"
REPLAY = "cowitness/replay"
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
NOT_COMPLETED = -32000
HEADER_MISMATCH = -32020
LACKS_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
_URL_ELICITATION_REQUIRED = -32042
_ENVELOPE = ("jsonrpc", "id", "method", "params")
_CALL_PARAMS = ("name", "arguments")
_PER_REQUEST = (VERSION, CLIENT_CAPABILITIES, CLIENT_INFO)


def lines(stream: IO[bytes]) -> Iterator[bytes]:
    """The lines that are not blank. One past the limit is cut just beyond it, to be refused."""
    while line := stream.readline(calls.MESSAGE_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(calls.MESSAGE_BYTES)
        if not line.isspace() or len(line) > calls.MESSAGE_BYTES:
            yield line


def from_client(line: bytes) -> Message:
    """Refuses any line that a server might read otherwise than the proxy does."""
    message = calls.read_object(line)
    if b"\r" in line.removesuffix(b"\n").removesuffix(b"\r"):
        raise InvalidInput(
            "bad-call", "A line holds a carriage return, where a server may split it."
        )
    calls.require_spelling(message, _ENVELOPE)
    if "method" not in message:
        return message
    method = message["method"]
    if not isinstance(method, str) or printable(method).strip() != method:
        raise InvalidInput("bad-call", f"{quoted(method)} cannot be a method.")
    if fold(method) == CALL:
        if method != CALL or id_of(message) is None:
            raise InvalidInput("bad-call", f"A call has the method {CALL}, and an id.")
        calls.require_spelling(part(message, "params"), _CALL_PARAMS)
    elif "id" in message and id_of(message) is None:
        raise InvalidInput("bad-call", "An id is text or a whole number.")
    return message


def leniently(line: bytes, parse_float: Callable[[str], object] = float) -> Message:
    """Reads a line without the checks of `from_client`. Empty if it is no JSON object."""
    with suppress(ValueError, RecursionError, MemoryError):
        message = json.loads(line, parse_int=calls.whole_number, parse_float=parse_float)
        if isinstance(message, dict):
            return message
    return {}


def id_of(message: Message) -> Id | None:
    found = message.get("id")
    return found if isinstance(found, Id) and not isinstance(found, bool) else None


def is_request(message: Message) -> bool:
    return "method" in message and id_of(message) is not None


def part(message: Message, name: str) -> Message:
    found = message.get(name)
    return found if isinstance(found, dict) else {}


def per_request_meta(request: Message) -> Message:
    """The request's `_meta` fields that replace the handshake since MCP 2026-07-28, if any."""
    meta = part(part(request, "params"), "_meta")
    return {key: meta[key] for key in _PER_REQUEST if key in meta}


def encoded(**message: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, default=float).encode() + b"\n"


def failure(request: Id | None, code: int, text: str, **more: object) -> bytes:
    return encoded(id=request, error={"code": code, "message": text, **more})


def tool_result(*texts: str, is_error: bool) -> Message:
    return {"content": [{"type": "text", "text": text} for text in texts], "isError": is_error}


def replayed(answer: str) -> bytes:
    """A recorded result, marked as one."""
    result = replaced(answer.encode(), ["resultType"], "complete")
    return replaced(result, ("_meta", REPLAY), True)


def asks_for_input(response: Message) -> bool:
    """Whether the tool has paused for the user, so that the client will send the call again."""
    return (
        part(response, "result").get("resultType") == "input_required"
        or part(response, "error").get("code") == _URL_ELICITATION_REQUIRED
    )


def body_of(message: Message) -> str:
    return "params" if "method" in message else "result"


def task_in(message: Message) -> Message:
    """The task that a response or a notification describes, in either version's shape."""
    body = part(message, body_of(message))
    task = part(body, "task") or body
    return task if isinstance(task.get("taskId"), str) else {}


def task_outcome(task: Message, text: bytes) -> ToolOutcome | None:
    status = task.get("status")
    if status == "completed" and "result" in task:
        return outcome(task, text)
    if status in ("completed", "failed"):
        output = task.get("error", task.get("statusMessage", status))
        return ToolOutcome("done" if status == "completed" else "failed", output)
    return None


def outcome(response: Message, line: bytes = b"") -> ToolOutcome | None:
    """How a call ended, or None for a kind of result that may not be its end.

    Given the response's `line`, the outcome also has the answer for a retry.
    """
    if response.get("error") is not None:
        return ToolOutcome("failed", response["error"])
    result = response.get("result")
    if not isinstance(result, dict) or result.get("resultType", "complete") != "complete":
        return None
    answer = text_at(line, "result").decode(errors="replace") or None
    return ToolOutcome("failed" if result.get("isError") else "done", result.get("content"), answer)


def text_of(response: Message) -> str:
    """The words of an error, or the first of a tool's result."""
    match response:
        case {"error": {"message": str(text)}} | {"result": {"content": [{"text": str(text)}, *_]}}:
            return text
    return ""
