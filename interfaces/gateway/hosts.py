"""The settings with which a host, its hook or curl calls the gateway."""

import json
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cowitness.gateway.hook import folder
from cowitness.gateway.hook.hosts import HOSTS

_START = "from cowitness.interfaces.cli import main; raise SystemExit(main())"  # quicker than -m
_KEPT_VARIABLES = ("COWITNESS_TRUST", "COWITNESS_CA_FILE", "COWITNESS_ALLOW_HTTP")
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

    def settings(self, url: str, token: str, waits: Mapping[str, float]) -> dict[str, Any]:
        """`waits` says how long a call of each server may wait."""
        servers = {n: self._server(f"{url}/mcp/{n}", token, wait) for n, wait in waits.items()}
        return {self.table: servers}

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


def hook_settings(host: str, flags: Sequence[str] = ()) -> dict[str, Any]:
    """They name this Python, and keep the variables that say whom to trust. They hold no token."""
    variables = (
        f"{name}={shlex.quote(str(Path(value).absolute()) if os.path.isfile(value) else value)} "  # noqa: PTH113 (it never raises)
        for name in _KEPT_VARIABLES
        if (value := os.environ.get(name))
    )
    # With -P, no file that the agent writes in its folder can stand in for a module.
    words = [sys.executable, "-P", "-c", _START, "hook", host, *flags]
    return HOSTS[host].settings("".join(variables) + shlex.join(words))


def hook_advice(host: str) -> list[str]:
    return [
        HOSTS[host].trust,
        f"Have the agent run a command, and then: cowitness hook {host} --check",
    ]


def host_files(
    host: str, url: str, token: str, waits: Mapping[str, float], *, has_hook: bool
) -> dict[str, str]:
    """By the file that they go in, all the settings that the host needs."""
    files = {}
    if waits or not has_hook:
        files[MCP_HOSTS[host].file] = MCP_HOSTS[host].settings(url, token, waits)
    if has_hook:
        files.setdefault(HOSTS[host].file, {}).update(hook_settings(host))
        files[f"{folder.FOLDER}/{host}.json"] = {"url": url, "token": token}
    return {name: _written(name, settings) for name, settings in files.items()}


def _written(file: str, settings: dict[str, Any]) -> str:
    if file.endswith(".toml"):
        import tomli_w

        return tomli_w.dumps(settings)
    return json.dumps(settings, indent=2)


def curl_lines(url: str, token: str, servers: Iterable[str]) -> list[str]:
    lines = [f"URL:   {url}", f"Token: {token}"]
    for name in servers:
        curl = ["curl", "-H", f"Authorization: Bearer {token}", "-d", "{}"]
        lines += ["", f"MCP:   {url}/mcp/{name}", shlex.join([*curl, f"{url}/calls/{name}/TOOL"])]
    return lines
