"""The settings that say where a server is, and how to connect to it."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from cowitness.common.network import USE_HTTPS, allows_plain_http, split_url
from cowitness.common.settings import Secret, SecretHeaders, Section, Surroundings
from cowitness.gateway.upstreams.command_server import CommandConnection
from cowitness.gateway.upstreams.connection import Connection
from cowitness.gateway.upstreams.named_command import NamedCommand
from cowitness.gateway.upstreams.program import Program
from cowitness.gateway.upstreams.stdio import StdioConnection

_TRANSPORT_HEADERS = ("accept", "connection", "content-", "last-event-id", "mcp-", "transfer-")


class Upstream(Section):
    """A server: a `command` that speaks MCP, a `url`, or named `commands`.

    With none of them, its tools are a coding agent's own, which that agent's hook asks about.
    """

    command: Annotated[list[str], Field(min_length=1)] | None = None
    url: str | None = Field(default=None, repr=False)
    commands: dict[str, NamedCommand] = {}
    env: dict[str, Secret] = {}
    headers: SecretHeaders = {}
    ca_file: str | None = None

    @property
    def is_hook(self) -> bool:
        return not (self.command or self.url or self.commands)

    async def connect(self, surroundings: Surroundings) -> Connection:
        """Raises `bad-config` for a missing secret or file, or UpstreamFailed for a program."""
        if self.command:
            return StdioConnection(Program(self.command, self.env, surroundings))
        if self.url is None:
            return CommandConnection(self.commands, self.env, surroundings)
        from cowitness.gateway.upstreams.http import HttpConnection

        headers = surroundings.headers(self.headers)
        return HttpConnection(self.url, headers, surroundings.trusting(self.ca_file))

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not (parts := split_url(url)):
            raise ValueError("it takes http:// or https:// and a host, in ASCII, with no password")
        if parts.scheme == "http" and not allows_plain_http(parts.hostname or ""):
            raise ValueError(f"plain HTTP is only for this machine. {USE_HTTPS}")
        return url

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, Secret]) -> dict[str, Secret]:
        for name in headers:
            if name.lower().startswith(_TRANSPORT_HEADERS):
                raise ValueError(f"{name} belongs to the protocol, and cannot be set")
        return headers

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = sum(map(bool, (self.command, self.url, self.commands)))
        if kinds > 1 or (self.model_fields_set and not kinds):
            raise ValueError("a server has exactly one of `command`, `url` and `commands`")
        if self.url and self.env:
            raise ValueError("`env` is for a program; give a `url` its secrets in `headers`")
        if not self.url and (self.headers or self.ca_file):
            raise ValueError("`headers` and `ca_file` are for a `url`")
        return self
