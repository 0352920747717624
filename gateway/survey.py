"""Compares the rules with the tools that the server really has."""

import secrets
from collections.abc import Callable

from cowitness.gateway import messages
from cowitness.gateway.messages import Message, part
from cowitness.gateway.rules import Rules

TOOL_PAGES = 100


class Survey:
    """Asks the server for its tools as soon as it can answer, and remarks on the rules' gaps."""

    def __init__(
        self, rules: Rules, send: Callable[[bytes], None], remark: Callable[[str], None]
    ) -> None:
        self._rules, self._send, self._remark = rules, send, remark
        self._prefix, self._pages = f"cowitness-{secrets.token_hex(8)}-", 0
        self._params: Message | None = None
        self._tools: dict[str, Message | None] = {}

    def begin(self, meta: Message) -> None:
        if self._params is None:
            self._params = {"_meta": meta} if meta else {}
            self._ask(self._params)

    def takes(self, message: Message) -> bool:
        """Whether that answers the survey, and so is not for the client."""
        if self._params is None or not str(message.get("id")).startswith(self._prefix):
            return False
        result = part(message, "result")
        if not isinstance(tools := result.get("tools"), list):
            self._remark("The server did not list its tools, so the rules may leave some out.")
            return True
        for tool in tools:
            if isinstance(tool, dict):
                arguments = part(part(tool, "inputSchema"), "properties")
                self._tools[str(tool.get("name"))] = arguments or None
        if result.get("nextCursor") and self._pages < TOOL_PAGES:
            self._ask(self._params | {"cursor": result["nextCursor"]})
        else:
            for gap in self._rules.gaps(self._tools):
                self._remark(gap)
        return True

    def _ask(self, params: Message) -> None:
        self._pages += 1
        request = f"{self._prefix}{self._pages}"
        self._send(messages.encoded(id=request, method="tools/list", params=params))
