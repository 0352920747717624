"""The settings with which an MCP host, or curl, calls the gateway."""

import json
import shlex
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_ANSWER_SECONDS = 600  # on top of a call's wait, for the tool itself


class McpHost(NamedTuple):
    """Where a host keeps its MCP servers, outside any repository, and how it spells one."""

    file: str
    table: str = "mcpServers"
    url: str = "url"
    headers: str = "headers"
    is_typed: bool = False
    timeout: tuple[str, int] | None = None
    """The setting that limits a call, and how many of its units make a second."""

    def settings(self, url: str, token: str, waits: Mapping[str, float]) -> list[str]:
        """The lines for its file. `waits` says how long a call of each server may wait."""
        servers = {n: self._server(f"{url}/mcp/{n}", token, wait) for n, wait in waits.items()}
        if self.file.endswith(".toml"):
            import tomli_w

            return tomli_w.dumps({self.table: servers}).splitlines()
        return json.dumps({self.table: servers}, indent=2).splitlines()

    def _server(self, url: str, token: str, wait: float) -> dict[str, Any]:
        settings: dict[str, Any] = {"type": "http"} if self.is_typed else {}
        settings |= {self.url: url, self.headers: {"Authorization": f"Bearer {token}"}}
        if self.timeout:
            settings[self.timeout[0]] = round(wait + _ANSWER_SECONDS) * self.timeout[1]
        return settings


MCP_HOSTS = {
    "claude-code": McpHost("~/.claude.json", is_typed=True),
    "codex": McpHost(
        "~/.codex/config.toml",
        "mcp_servers",
        headers="http_headers",
        timeout=("tool_timeout_sec", 1),
    ),
    "gemini": McpHost("~/.gemini/settings.json", url="httpUrl", timeout=("timeout", 1000)),
    "cursor": McpHost("~/.cursor/mcp.json"),
    "vscode": McpHost("the mcp.json of your user profile", "servers", is_typed=True),
}


def curl_lines(url: str, token: str, servers: Iterable[str]) -> list[str]:
    lines = [f"URL:   {url}", f"Token: {token}"]
    for name in servers:
        curl = ["curl", "-H", f"Authorization: Bearer {token}", "-d", "{}"]
        lines += ["", f"MCP:   {url}/mcp/{name}", shlex.join([*curl, f"{url}/calls/{name}/TOOL"])]
    return lines
