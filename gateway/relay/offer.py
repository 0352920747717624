"""What the server offers, and what its client is told of that under the rules."""

import asyncio
from collections.abc import Callable, Iterable

from cowitness.common.text import fold
from cowitness.gateway import messages
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.messages import Message, part
from cowitness.gateway.relay.link import ServerLink
from cowitness.gateway.relay.requests import McpRequest
from cowitness.gateway.rules import Gated
from cowitness.gateway.splicing import items, replaced, text_at
from cowitness.gateway.upstreams import UpstreamFailed
from cowitness.gateway.upstreams.protocol import list_tools

_ABOUT_TOOLS = (
    "initialize",
    "ping",
    "server/discover",
    "logging/setLevel",
    "tools/",
    "tasks/",
    messages.LISTEN,
)
_LISTS = {
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_CAPABILITIES = ("result", "capabilities")


class Offer:
    """Lists the server's tools, first and whenever they change, and names the rules' gaps."""

    def __init__(self, link: ServerLink, keeper: Gatekeeper, remark: Callable[[str], None]) -> None:
        self._link, self._keeper, self._remark = link, keeper, remark
        self._params: Message | None = None
        self._has_changed = self._adds_tasks = self._server_lacks_tasks = False
        self._remarked: set[tuple[str, str]] = set()
        self.listing: asyncio.Task[None] | None = None
        self.tools: dict[str, Message] = {}

    def begin(self, meta: Message) -> None:
        if self._params is None:
            self._params = {"_meta": meta} if meta else {}
            self.changed()

    def changed(self) -> None:
        self._has_changed = True
        if self._params is not None and (self.listing is None or self.listing.done()):
            self.listing = asyncio.create_task(self._keep_up(self._params))

    def stands_in_for(self, tool: str) -> bool:
        """Whether the client is told that the tool runs as a task, although the server cannot."""
        rules = self._keeper.rules.rules
        if self._adds_tasks and any(isinstance(e.then, Gated) and e.names(tool) for e in rules):
            support = part(self.tools.get(tool, {}), "execution").get("taskSupport")
            is_unable = tool in self.tools and support not in ("optional", "required")
            return self._server_lacks_tasks or is_unable
        return False

    def withholds(self, request: McpRequest) -> bool:
        """Under `default = "deny"`, answers every request that is not about tools."""
        watched = part(request.params, "notifications").get("resourceSubscriptions")
        if self._keeper.rules.allows_others or (
            request.method.startswith(_ABOUT_TOOLS) and not watched
        ):
            return False
        if name := _LISTS.get(request.method):
            request.reply({name: [], "resultType": "complete", **messages.UNCACHED})
        else:
            request.refuse("The rules allow only this server's tools.", messages.METHOD_NOT_FOUND)
        return True

    def amended(self, method: str, line: bytes, result: Message) -> bytes:
        """An answer without the tools that are always denied, and with tasks for gated ones."""
        if method == "tools/list" and isinstance(result.get("tools"), list):
            return self._amended_tools(line, result["tools"])
        if method == "server/discover" and "capabilities" in result and self._keeper.rules.gated():
            return replaced(line, (*_CAPABILITIES, "extensions", messages.TASKS), {})
        if method == "initialize" and result.get("protocolVersion") == "2025-11-25":
            requests = part(part(part(result, "capabilities"), "tasks"), "requests")
            self._server_lacks_tasks = "call" not in part(requests, "tools")
            self._adds_tasks = bool(self._keeper.rules.gated())
            if self._adds_tasks and self._server_lacks_tasks:
                line = replaced(line, (*_CAPABILITIES, "tasks", "requests", "tools", "call"), {})
                line = replaced(line, (*_CAPABILITIES, "tasks", "cancel"), {})
        return line

    def _amended_tools(self, line: bytes, tools: list[object]) -> bytes:
        self.tools |= _by_name(tools)
        listed, kept = items(text_at(line, "result", "tools")), []
        for text, tool in zip(listed, tools, strict=True):
            name = str(tool.get("name")) if isinstance(tool, dict) else ""
            if self.stands_in_for(name):
                text = replaced(text, ("execution", "taskSupport"), "optional")
            if not self._keeper.rules.always_denies(name):
                kept.append(text)
        if kept == listed:
            return line
        return replaced(line, ("result", "tools"), b"[" + b",".join(kept) + b"]")

    async def _keep_up(self, params: Message) -> None:
        while self._has_changed:
            self._has_changed = False
            await self._list(params)

    async def _list(self, params: Message) -> None:
        async def ask(page: Message) -> Message:
            return (await self._link.call("tools/list", params | page))[1]

        try:
            self.tools = _by_name(await list_tools(ask))
        except UpstreamFailed:
            if not self._link.has_ended:
                self._remark("The server did not list all its tools, so the rules may miss some.")
        else:
            self._remark_on_gaps()

    def _remark_on_gaps(self) -> None:
        rules = self._keeper.rules.rules
        tools = {name: part(part(e, "inputSchema"), "properties") for name, e in self.tools.items()}
        fate = "run unchecked" if self._keeper.rules.allows_others else "are denied"
        gaps = {
            f"Tools with no rule, which {fate}": [
                tool for tool in tools if not any(rule.names(tool) for rule in rules)
            ],
            "Rules that match no tool": [e.tool for e in rules if not any(map(e.names, tools))],
            "Arguments in the rules that the tool does not take": [
                f"{name} of {tool}"
                for rule in rules
                for tool, taken in tools.items()
                if taken and fold(tool) == fold(rule.tool)
                for name in sorted(rule.arguments().difference(taken))
            ],
        }
        for what, names in gaps.items():
            if new := [name for name in dict.fromkeys(names) if (what, name) not in self._remarked]:
                self._remarked.update((what, name) for name in new)
                self._remark(f"{what}: {', '.join(new)}.")


def _by_name(tools: Iterable[object]) -> dict[str, Message]:
    return {str(tool.get("name")): tool for tool in tools if isinstance(tool, dict)}
