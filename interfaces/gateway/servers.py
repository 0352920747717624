"""A server behind the gateway: its rules, who may use it, and the client that `/calls` shares."""

import asyncio
import json
import logging
import time
from collections.abc import Collection
from functools import lru_cache

from cowitness.common.errors import CowitnessError, NotFound, Refused
from cowitness.common.settings import Surroundings
from cowitness.common.text import printable, quoted
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.rules import Rules
from cowitness.gateway.upstreams import ToolClient, Upstream
from cowitness.ledger import Ledger

PROBE_SECONDS = 10

_DENY_ALL = Rules.of({"default": "deny"})


class GatedServer:
    """It is changed in place when the file changes, so that the calls that wait go on waiting."""

    def __init__(
        self, ledger: Ledger, name: str, upstream: Upstream, surroundings: Surroundings
    ) -> None:
        self._ledger, self.name = ledger, name
        self.rules, self.agents = _DENY_ALL, frozenset[str]()
        self._gatekeepers: dict[str, Gatekeeper] = {}
        self.trouble: str | None = None
        """Why calls would fail now, for the operator."""
        self.connect_to(upstream, surroundings)

    def connect_to(self, upstream: Upstream, surroundings: Surroundings) -> None:
        """Later calls go there. The caller closes the earlier `client`."""
        self.upstream, self.surroundings = upstream, surroundings
        self.client = ToolClient(upstream, surroundings)
        self._tools: set[object] = set()

    def permit(self, agents: Collection[str], rules: Rules) -> None:
        """The calls that wait are judged again, and those of any other agent are refused."""
        self.rules, self.agents = rules, frozenset(agents)
        for agent, gatekeeper in self._gatekeepers.items():
            gatekeeper.rules = self._rules_for(agent)

    def gatekeeper(self, agent: str) -> Gatekeeper:
        if agent not in self._gatekeepers:
            ledger, rules = self._ledger.acting_as(agent), self._rules_for(agent)
            self._gatekeepers[agent] = Gatekeeper(ledger, rules, self.name, self._check_call)
        return self._gatekeepers[agent]

    def require_open_to(self, agent: str) -> None:
        if agent not in self.agents:
            message = f"{quoted(agent)} may not use the server {quoted(self.name)}."
            raise Refused("not-permitted", message)

    def remark(self, text: str) -> None:
        """Logs a line for the operator."""
        _warn_once(printable(f"servers.{self.name}: {text}"), time.monotonic() // 3600)

    async def require_tool(self, tool: str) -> None:
        """Raises `unknown-tool`. The server is asked only about a tool that it has not listed."""
        if tool not in self._tools:
            self._tools = {each.get("name") for each in await self.client.tools()}
        if tool not in self._tools:
            raise NotFound("unknown-tool", f"{quoted(self.name)} has no tool {quoted(tool)}.")

    async def probe(self) -> None:
        """Keeps `trouble` up to date, until it is cancelled."""
        while True:
            try:
                await asyncio.to_thread(self._check_rules)
                if not self.upstream.is_hook:
                    await self.client.ready()
                self.trouble = None
            except CowitnessError as error:
                self.trouble = str(error)
            await asyncio.sleep(PROBE_SECONDS)

    def _check_call(self, call: ToolCall) -> None:
        if command := self.upstream.commands.get(call.tool):
            # How a fraction was written is no longer known here, so the run itself checks that.
            command.command_line(json.dumps(call.arguments, default=lambda _: 0).encode())

    def _check_rules(self) -> None:
        self.rules.secret()
        for agent in sorted(self.agents):
            Gatekeeper(self._ledger.acting_as(agent), self.rules).check_rules()

    def _rules_for(self, agent: str) -> Rules:
        return self.rules if agent in self.agents else _DENY_ALL


@lru_cache(1024)
def _warn_once(text: str, _hour: float) -> None:
    """Every session would name the same gaps in the rules."""
    logging.getLogger("cowitness.gateway").warning("%s", text)
