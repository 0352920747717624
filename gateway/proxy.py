"""`cowitness proxy`: a relay whose client is on standard streams.

Those may be files or a terminal, which asyncio cannot wait for, so a thread serves each.
"""

import asyncio
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO

from cowitness.common.settings import Surroundings
from cowitness.gateway import calls, messages
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.relay.relay import McpRelay
from cowitness.gateway.relay.requests import McpRequest
from cowitness.gateway.upstreams import Connection, Upstream, UpstreamFailed
from cowitness.ledger import InvalidInput

_LAST_LINES_SECONDS = 5.0


def upstream_of(command: list[str], header_variables: Iterable[str]) -> Upstream:
    """From the command line's words, and its `HEADER=VARIABLE` pairs. Raises `bad-config`."""
    is_url = len(command) == 1 and command[0].startswith(("http://", "https://"))
    pairs = (each.partition("=") for each in header_variables)
    headers = {header: {"env": variable} for header, _, variable in pairs}
    where = {"url": command[0]} if is_url else {"command": command}
    return Upstream.read({**where, "headers": headers}, "")


async def connect(upstream: Upstream, surroundings: Surroundings) -> Connection:
    """Raises `no-such-command`, or `bad-config` if a header's variable is not set."""
    try:
        return await upstream.connect(surroundings)
    except UpstreamFailed as error:
        is_one_word = upstream.command and " " in upstream.command[0]
        hint = "Give its arguments as separate words." if is_one_word else ""
        raise InvalidInput("no-such-command", error.message, hint) from None


class Proxy:
    """Stands between one client and one server.

    `client` is the client's output and input. `remark` prints a line for the operator.
    """

    def __init__(
        self,
        keeper: Gatekeeper,
        client: tuple[IO[bytes], IO[bytes]],
        server: Connection,
        remark: Callable[[str], None],
    ) -> None:
        (self._says, self._hears), self._server, self._remark = client, server, remark
        server.renews_sessions = True
        self._relay = McpRelay(keeper, server, self._to_client, remark)
        self._writer = ThreadPoolExecutor(1)
        self._written: Future[None] = self._writer.submit(lambda: None)
        self._failure: Exception | None = None

    async def run(self, interrupted: asyncio.Event) -> int:
        """Relays until either side ends or the event is set, and returns the server's exit code.

        Raises `internal` if the proxy itself could not go on.
        """
        loop, relay = asyncio.get_running_loop(), self._relay
        threading.Thread(target=self._read_client, args=[loop], daemon=True).start()
        jobs = relay.link.write(), self._read_server(), self._close_when(interrupted)
        writing, reading, closing = map(asyncio.create_task, jobs)
        await asyncio.wait([writing, reading, closing], return_when=asyncio.FIRST_COMPLETED)
        relay.stop()
        code = await self._server.close()
        await asyncio.wait([reading], timeout=_LAST_LINES_SECONDS)
        await relay.finish()
        await asyncio.wrap_future(self._written)
        if self._failure:
            raise calls.as_refusal(self._failure)
        return code

    async def _close_when(self, interrupted: asyncio.Event) -> None:
        await interrupted.wait()
        self._relay.stop()
        await self._server.close(0)

    async def _read_server(self) -> None:
        try:
            async for line in self._server:
                if not self._written.done():  # a client that reads slowly slows the server down
                    await asyncio.wrap_future(self._written)
                self._relay.from_server(line)
            if not self._relay.has_stopped:
                self._remark(str(self._server.ending))
        except Exception as error:  # noqa: BLE001 (`run` raises it)
            self._failure = error

    def _read_client(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            for line in messages.lines(self._says):
                loop.call_soon_threadsafe(self._from_client, line)
        except Exception as error:  # noqa: BLE001 (`run` raises it)
            self._failure = error
        with suppress(RuntimeError):  # the loop may have ended first
            loop.call_soon_threadsafe(self._hang_up)

    def _hang_up(self) -> None:
        self._relay.stop()
        self._relay.link.hang_up()

    def _from_client(self, line: bytes) -> None:
        try:
            message = messages.from_client(line)
            if messages.is_request(message):
                self._relay.ask(McpRequest(line, message, self._to_client))
            else:
                self._relay.tell(line, message)
        except InvalidInput as error:
            message = messages.leniently(line, parse_float=lambda _: None)  # memory may be short
            answerable = "method" in message and not self._relay.is_open(str(message.get("id")))
            self._remark(f"Refused a message: {error}")
            asker = messages.id_of(message) if answerable else None
            self._to_client(messages.failure(asker, messages.INVALID_REQUEST, calls.not_run(error)))
        except Exception as error:  # noqa: BLE001 (`run` raises it)
            self._failure = error
            self._hang_up()

    def _to_client(self, line: bytes, _: object = None) -> None:
        self._written = self._writer.submit(self._write, line)

    def _write(self, line: bytes) -> None:
        with suppress(OSError):
            self._hears.write(line if line.endswith(b"\n") else line + b"\n")
            self._hears.flush()
