"""The servers behind the gate: a program on standard streams, a URL, or named commands.

An `Upstream` is the settings of one, and makes a `Connection` that carries its messages unchanged.
`ToolClient` calls tools over such a connection, for callers that do not speak MCP themselves.
"""

from cowitness.gateway.upstreams.client import ToolClient
from cowitness.gateway.upstreams.connection import Connection, FailureLine, UpstreamFailed
from cowitness.gateway.upstreams.upstream import Upstream

__all__ = ["Connection", "FailureLine", "ToolClient", "Upstream", "UpstreamFailed"]
