"""A child process that asyncio can talk to, and that ends with all that it has started."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from cowitness.common.settings import Secret, Surroundings
from cowitness.common.text import quoted
from cowitness.gateway.calls import MESSAGE_BYTES
from cowitness.gateway.upstreams.connection import UpstreamFailed

KILL_SECONDS = 1.5
"""Between SIGTERM and SIGKILL. Hosts kill the proxy after 2, which would leave the server alive."""


class Program:
    """A program in a session of its own, so that signals reach all that a launcher has started.

    It is not one of asyncio's subprocesses. Their exit is seen only once every pipe has closed,
    and uvloop gives them sockets for pipes, on which a script cannot open /dev/stderr.
    """

    input: asyncio.WriteTransport

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, Secret],
        surroundings: Surroundings,
        *,
        reads_errors: bool = False,
    ) -> None:
        """Starts it, or raises `bad-config` or UpstreamFailed. Call `attach` next."""
        given = {name: surroundings.reveal(secret) for name, secret in env.items()}
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if reads_errors else None,
                cwd=surroundings.folder,
                env={**surroundings.environment, **given},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise UpstreamFailed(f"Cannot start {quoted(command[0], 200)}: {cause}.") from None
        self._loop = asyncio.get_running_loop()
        self._exited = asyncio.Event()
        self._pipes: list[_Pipe] = []
        threading.Thread(target=self._watch, daemon=True).start()

    async def attach(self) -> list[asyncio.StreamReader]:
        """Connects `input`, and returns the output, and then the errors if they are read."""
        attaching = asyncio.create_task(self._attach())
        try:
            return await asyncio.shield(attaching)
        except asyncio.CancelledError:
            await attaching
            await self.stop()
            raise

    async def wait(self) -> int:
        """The exit code, which is negative if a signal ended it."""
        await self._exited.wait()
        return self._process.returncode

    async def ended_within(self, seconds: float) -> bool:
        """Whether it has exited and closed its output, which a launcher's child keeps open."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for event in (self._exited, *(pipe.closed for pipe in self._pipes)):
                    await event.wait()
                return True
        return False

    async def stop(self) -> None:
        """Ends the whole process group, and detaches from it."""
        try:
            for number in (signal.SIGTERM, signal.SIGKILL):
                self._signal(number)
                await self.ended_within(KILL_SECONDS)
        except asyncio.CancelledError:
            self._signal(signal.SIGKILL)
            raise
        finally:
            self.detach()

    def detach(self) -> None:
        """Closes the pipes, which a process that has left the group may hold for ever."""
        for pipe in self._pipes:
            pipe.transport.close()
        if self.input.get_write_buffer_size():
            self.input.abort()
        self.input.close()

    async def _attach(self) -> list[asyncio.StreamReader]:
        self.input, _ = await self._loop.connect_write_pipe(asyncio.Protocol, self._process.stdin)
        return [await self._read(e) for e in (self._process.stdout, self._process.stderr) if e]

    async def _read(self, file: IO[bytes]) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(MESSAGE_BYTES)
        _, pipe = await self._loop.connect_read_pipe(lambda: _Pipe(reader), file)
        self._pipes.append(pipe)
        return reader

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _watch(self) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._exited.set)


class _Pipe(asyncio.StreamReaderProtocol):
    """Feeds a reader, and says when the other end has closed, however much is still unread."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        super().__init__(reader)
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)
        self.closed.set()
