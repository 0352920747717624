"""An MCP server in this process, whose tools are named commands."""

import asyncio
from collections.abc import Mapping
from functools import partial

from cowitness.common.errors import InvalidInput
from cowitness.common.settings import Secret, Surroundings
from cowitness.common.text import quoted
from cowitness.gateway import calls, messages
from cowitness.gateway.messages import (
    CALL,
    Message,
    encoded,
    is_request,
    leniently,
    part,
    tool_result,
)
from cowitness.gateway.splicing import text_at
from cowitness.gateway.upstreams import protocol
from cowitness.gateway.upstreams.connection import ExchangeConnection, UpstreamFailed, one_line
from cowitness.gateway.upstreams.named_command import NamedCommand
from cowitness.gateway.upstreams.program import Program
from cowitness.gateway.upstreams.redaction import Redactor

OUTPUT_BYTES = 256 * 1024
"""What is kept of a command's output, and as much again of its errors."""

_LAST_OUTPUT_SECONDS = 1.0  # a service that it started may keep the pipes open
_CAPABILITIES: Message = {"capabilities": {"tools": {}}}


class CommandConnection(ExchangeConnection):
    """Answers with a handshake or without, and runs one program for each call."""

    most_exchanges = 64

    def __init__(
        self,
        commands: Mapping[str, NamedCommand],
        env: Mapping[str, Secret],
        surroundings: Surroundings,
    ) -> None:
        """Raises `bad-config` if a secret is missing, so that no call is authorised in vain."""
        super().__init__()
        self._commands, self._env, self._surroundings = commands, env, surroundings
        for name in commands:
            self._secrets_of(name)

    async def send(self, line: bytes) -> None:
        message = leniently(line)
        if is_request(message):
            self._exchange(message, lambda: self._answer(line, message))
        elif cancelled := self._cancelled_by(message):
            cancelled.cancel()

    async def _answer(self, line: bytes, request: Message) -> bytes:
        params, version = part(request, "params"), protocol.version_named_by(request)
        error = partial(messages.failure, request["id"])
        if version not in (None, protocol.STATELESS_VERSION):
            data = {"supported": [protocol.STATELESS_VERSION], "requested": version}
            return error(messages.UNSUPPORTED_VERSION, "Unsupported protocol version", data=data)
        name = params.get("name")
        result: Message
        match request["method"]:
            case "initialize":
                asked, known = params.get("protocolVersion"), protocol.HANDSHAKE_VERSIONS
                result = {"protocolVersion": asked if asked in known else known[-1]}
                result |= {"serverInfo": protocol.IMPLEMENTATION, **_CAPABILITIES}
            case "server/discover":
                result = {"supportedVersions": [protocol.STATELESS_VERSION]}
                result |= _CAPABILITIES | messages.UNCACHED
            case "ping":
                result = {}
            case "tools/list":
                result = {"tools": [each.as_tool(name) for name, each in self._commands.items()]}
                result |= messages.UNCACHED if version else {}
            case method if method != CALL:
                return error(messages.METHOD_NOT_FOUND, "This server has only tools.")
            case _ if isinstance(name, str) and name in self._commands:
                result = await self._call(name, text_at(line, "params", "arguments"))
            case _:
                return error(messages.INVALID_PARAMS, f"There is no tool {quoted(name)}.")
        if version:
            meta = {messages.SERVER_INFO: protocol.IMPLEMENTATION}
            result |= {"resultType": "complete", "_meta": meta}
        return encoded(id=request["id"], result=result)

    async def _call(self, name: str, arguments_json: bytes) -> Message:
        command = self._commands[name]
        arguments_json = b"{}" if arguments_json in (b"", b"null") else arguments_json
        try:
            calls.read_object(arguments_json)
            command_line, secrets = command.command_line(arguments_json), self._secrets_of(name)
            env = {**self._env, **command.env}
            program = Program(command_line, env, self._surroundings, reads_errors=True)
        except InvalidInput as error:
            return tool_result(calls.not_run(error), is_error=True)
        code, outputs = await _run(program, one_line(arguments_json), command.timeout)
        output, errors = (_shown(each, secrets) for each in outputs)
        notes = [errors, f"The command exited with code {code}." if code else ""]
        return tool_result(output, *filter(None, notes), is_error=code != 0)

    def _secrets_of(self, name: str) -> Redactor:
        secrets = Redactor()
        secrets.add_settings({**self._env, **self._commands[name].env}, self._surroundings)
        return secrets


async def _run(program: Program, given: bytes, seconds: float) -> tuple[int, list[bytes]]:
    """The exit code, and the output and errors. Unless it exits by itself, its group is ended."""
    reading = asyncio.gather(*map(_beginning_of, program.readers))
    try:
        async with asyncio.timeout(seconds):
            program.input.write(given)
            program.input.close()
            code = await program.wait()
        if code < 0:
            raise UpstreamFailed(f"Signal {-code} ended the command.", may_have_run=True)
        await program.settle(_LAST_OUTPUT_SECONDS)
    except BaseException as error:
        await program.stop()
        if isinstance(error, TimeoutError):
            cause = f"The command was ended after {seconds:g} seconds."
            raise UpstreamFailed(cause, may_have_run=True) from None
        raise
    program.detach()
    return code, await reading


async def _beginning_of(reader: asyncio.StreamReader) -> bytes:
    """Reads to the end, so that the program is never stuck, and keeps one byte past the limit."""
    kept = bytearray()
    while chunk := await reader.read(OUTPUT_BYTES):
        kept += chunk[: OUTPUT_BYTES + 1 - len(kept)]
    return bytes(kept)


def _shown(output: bytes, secrets: Redactor) -> str:
    text = output.decode(errors="replace")
    if len(output) > OUTPUT_BYTES:
        return f"{secrets.mask_beginning(text)}\n[The rest is left out.]"
    return secrets.mask(text)
