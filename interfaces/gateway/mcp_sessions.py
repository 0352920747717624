"""One agent's relay to one server, with the HTTP streams that are open on it."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from cowitness.gateway import messages
from cowitness.gateway.calls import as_refusal
from cowitness.gateway.messages import TOOLS_CHANGED, Message, part
from cowitness.gateway.relay.relay import ENDED, McpRelay
from cowitness.gateway.upstreams import Connection
from cowitness.interfaces.gateway.callers import Caller
from cowitness.interfaces.gateway.mcp_streams import Stream
from cowitness.interfaces.gateway.servers import GatedServer

RUNNING_SECONDS = 3600.0
"""How long the server of a session that has ended is kept for the calls that still run."""

_KEPT_LINES = 100
_CLOSING_SECONDS = 1.0


class McpSession:
    """A client's session under MCP 2025-11-25. One that `is_shared` serves the later protocol."""

    def __init__(self, agent: str, server: GatedServer, is_shared: bool) -> None:
        self.agent, self.server, self.upstream = agent, server, server.upstream
        self.streams: dict[Stream, None] = {}  # in the order of their arrival
        self.used = time.monotonic()
        self.is_shared = is_shared
        self._kept: deque[bytes] = deque(maxlen=_KEPT_LINES)  # while no stream can take them
        self._ended, self._out_of_time = asyncio.Event(), asyncio.Event()
        self._why = ENDED
        self._relay: McpRelay | None = None
        self._connected = asyncio.Event()
        self.life = asyncio.create_task(self._live())

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    @property
    def is_idle(self) -> bool:
        return not (self.streams or (self._relay and self._relay.tasks))

    def belongs_to(self, caller: Caller) -> bool:
        return self.agent == caller.name and self.server is caller.server

    async def relay(self) -> McpRelay | None:
        """None if the server could not be started."""
        self.used = time.monotonic()
        await self._connected.wait()
        return self._relay

    def end(self, why: str, seconds: float = RUNNING_SECONDS) -> None:
        """Tells waiting calls to call again, and gives those that run some time to finish."""
        self._why = why
        self._ended.set()
        if self._relay:
            self._relay.stop(why)
        timer = asyncio.get_running_loop().call_later(seconds, self._out_of_time.set)
        self.life.add_done_callback(lambda _: timer.cancel())

    @contextmanager
    def carrying(self, stream: Stream) -> Iterator[None]:
        self.streams[stream] = None
        if self.life.done():
            stream.end()
        while self._kept and (not stream.request or stream.request.method == "tasks/result"):
            stream.deliver(self._kept.popleft())
        try:
            yield
        finally:
            del self.streams[stream]
            self.used = time.monotonic()
            if stream.request and self._relay and not stream.is_answered:
                self._relay.abandon(stream.request)

    def told(self, message: Message) -> None:
        """A client expects no answer to a request that it has cancelled."""
        if message.get("method") == messages.CANCELLED:
            for stream in self.streams:
                if stream.request and stream.request.is_cancelled:
                    stream.end()

    def rules_reloaded(self) -> None:
        """Tells the clients that listen for it that other tools may be listed now."""
        self._unasked(messages.encoded(method=TOOLS_CHANGED), {"method": TOOLS_CHANGED})
        for request in filter(None, (stream.request for stream in self.streams)):
            if part(request.params, "notifications").get("toolsListChanged"):
                params = {"_meta": {messages.SUBSCRIPTION: request.message["id"]}}
                request.deliver(messages.encoded(method=TOOLS_CHANGED, params=params), False)

    async def _live(self) -> None:
        try:
            keeper = self.server.gatekeeper(self.agent)
            connection = await self.upstream.connect(self.server.surroundings)
            self._relay = McpRelay(
                keeper,
                connection,
                self._unasked,
                self.server.remark,
                in_gateway=True,
                is_shared=self.is_shared,
            )
            self._connected.set()
            await self._run(self._relay, connection)
        except Exception as error:  # noqa: BLE001 (one session's failure ends no other)
            self.server.remark(str(as_refusal(error)))
        finally:
            self._ended.set()
            self._connected.set()
            for stream in self.streams:
                stream.end()

    async def _run(self, relay: McpRelay, connection: Connection) -> None:
        async def read() -> None:
            async for line in connection:
                relay.from_server(line)

        async def wind_down() -> None:
            await self._ended.wait()
            relay.stop(self._why)
            await relay.drain()

        steps = read(), relay.link.write(), wind_down(), self._out_of_time.wait()
        reading, *others = jobs = [asyncio.ensure_future(step) for step in steps]
        try:
            await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
            if not self.has_ended:
                self.server.remark(str(connection.ending))
            self._ended.set()
            relay.stop()
            await connection.close(_CLOSING_SECONDS)
            await reading
        finally:
            for job in others:
                job.cancel()
            await relay.finish()

    def _unasked(self, line: bytes, message: Message) -> None:
        """A server's request or log goes with the newest call, and other news on the GET stream."""
        if self.is_shared or "method" not in message:
            return
        is_news = "id" not in message and message["method"] != messages.LOG
        streams = [each for each in reversed(self.streams) if not each.has_ended]
        if streams:
            max(streams, key=lambda each: (each.request is None) == is_news).deliver(line)
        else:
            self._kept.append(line)
