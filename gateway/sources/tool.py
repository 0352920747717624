"""A witness that calls a tool of one of the file's MCP servers."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from cowitness.common.background import shared_loop
from cowitness.common.settings import Surroundings
from cowitness.gateway.sources.lookup import Lookup, read_answer
from cowitness.gateway.sources.parameters import Parameters
from cowitness.gateway.sources.source import Source
from cowitness.gateway.upstreams import ToolClient, Upstream
from cowitness.ledger.judging import NoAnswer

T = TypeVar("T")


class ToolLookup(Lookup):
    """Reads a result's structured content, or else the JSON in its text.

    It has a connection of its own, so no agent's session can change what it is told.
    """

    def __init__(self, source: Source, upstream: Upstream, surroundings: Surroundings) -> None:
        super().__init__(source, surroundings)
        self.secrets.add_url(upstream.url or "")
        self.secrets.add_settings(upstream.headers | upstream.env, surroundings)
        self._client = ToolClient(upstream, surroundings)

    def connect(self) -> None:
        self._in_time(self._client.ready())

    def fetch(self, parameters: Parameters) -> tuple[str, object]:
        arguments = self.json_for(self.source.arguments, parameters)
        response = self._in_time(self._call(arguments))
        return f"{self.source.server}: {self.source.tool} {arguments}", _content(response)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._client.close(), shared_loop()).result()

    def _in_time(self, work: Awaitable[T]) -> T:
        """Work that is late is cancelled, of which the server is told."""
        limited = asyncio.wait_for(work, self.source.budget)
        try:
            return asyncio.run_coroutine_threadsafe(limited, shared_loop()).result()
        except TimeoutError:
            raise NoAnswer.in_time(self.source.budget) from None

    async def _call(self, arguments: str) -> bytes:
        await self._client.ready()
        return await self._client.call(str(self.source.tool), arguments.encode())


def _content(response: bytes) -> object:
    match read_answer(response):
        case {"error": {"message": cause}}:
            raise NoAnswer(f"The server refused the call: {cause}")
        case {"result": {"isError": True} as result}:
            raise NoAnswer(f"The tool failed: {' '.join(_texts(result))}")
        case {"result": {"structuredContent": dict(content)}}:
            return content
        case {"result": dict(result)} if len(texts := _texts(result)) == 1:
            return read_answer(texts[0].encode())
    raise NoAnswer("The tool's result has neither structured content nor exactly one text.")


def _texts(result: dict[Any, Any]) -> list[str]:
    return [str(each["text"]) for each in result.get("content", []) if each["type"] == "text"]
