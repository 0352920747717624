"""An MCP server that is a program, and speaks on its standard input and output."""

import asyncio
from contextlib import suppress

from cowitness.gateway.calls import MESSAGE_BYTES
from cowitness.gateway.messages import leniently
from cowitness.gateway.upstreams.connection import GRACE_SECONDS, Connection, UpstreamFailed
from cowitness.gateway.upstreams.program import KILL_SECONDS, Program


class StdioConnection(Connection):
    """Ends when the program exits or closes its output, and then ends its whole process group."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program
        self._stopping = asyncio.Event()
        self._reading = self._jobs.start(self._read(*program.readers))
        self._running = self._jobs.start(self._stop_when_due())
        self._jobs.start(self._await_exit())

    async def send(self, line: bytes) -> None:
        pipe = self._program.input
        if pipe.is_closing or len(pipe.unwritten) > MESSAGE_BYTES:
            self._fail(leniently(line), UpstreamFailed("The server does not read its input."))
        else:
            pipe.write(line if line.endswith(b"\n") else line + b"\n")

    async def close(self, grace: float = GRACE_SECONDS) -> int:
        self._stop_after(grace)
        await asyncio.shield(self._running)
        with suppress(TimeoutError):  # so that the last lines come before the end
            await asyncio.wait_for(self._reading, KILL_SECONDS)
        self._end("The connection was closed.")
        return await self._program.wait()

    def _stop_after(self, grace: float) -> None:
        self._program.input.close()
        asyncio.get_running_loop().call_later(grace, self._stopping.set)

    async def _await_exit(self) -> None:
        await self._program.wait()
        self._stopping.set()

    async def _stop_when_due(self) -> None:
        try:
            await self._stopping.wait()
        finally:  # also if the loop is being shut down
            await self._program.stop()

    async def _read(self, output: asyncio.StreamReader) -> None:
        try:
            while line := await output.readline():
                if not line.isspace():
                    await self._deliver(line if line.endswith(b"\n") else line + b"\n")
            self._end("The server has ended.")
            self._stop_after(GRACE_SECONDS)
        except ValueError:
            self._end("The server sent a message of more than 64 MiB.")
            self._stop_after(0)
