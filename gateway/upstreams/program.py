"""A child process that asyncio can talk to, and that ends with all that it has started."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, cast

from cowitness.common.settings import Secret, Surroundings
from cowitness.common.text import quoted
from cowitness.common.timeouts import kill_group
from cowitness.gateway.calls import MESSAGE_BYTES
from cowitness.gateway.upstreams.connection import UpstreamFailed

KILL_SECONDS = 1.5
"""Between SIGTERM and SIGKILL. Hosts kill the proxy after 2, which would leave the server alive."""


class Program:
    """A program in a session of its own, so that signals reach all that a launcher has started.

    asyncio's subprocesses will not do: their exit is seen only once every pipe has closed, and
    uvloop gives them sockets, on which a script cannot open /dev/stderr. Nor will its pipes, which
    uvloop closes twice, the second time perhaps on a file that another thread has just opened.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, Secret],
        surroundings: Surroundings,
        *,
        reads_errors: bool = False,
    ) -> None:
        """Starts it, or raises `bad-config` or UpstreamFailed."""
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if reads_errors else None,
                cwd=surroundings.folder,
                env=surroundings.environment_with(env),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise UpstreamFailed(f"Cannot start {quoted(command[0], 200)}: {cause}.") from None
        self.input = _InputPipe(cast(IO[bytes], self._process.stdin))
        self._outputs = [_OutputPipe(e) for e in (self._process.stdout, self._process.stderr) if e]
        self.readers = [pipe.reader for pipe in self._outputs]
        """Its output, and then its errors if they are read."""
        self._exited = asyncio.Event()
        threading.Thread(target=self._watch, args=[asyncio.get_running_loop()], daemon=True).start()

    async def wait(self) -> int:
        """The exit code, which is negative if a signal ended it."""
        await self._exited.wait()
        return self._process.returncode

    async def settle(self, seconds: float) -> None:
        """Waits until it has exited and closed its output, which a launcher's child keeps open."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for event in (self._exited, *(pipe.closed for pipe in self._outputs)):
                    await event.wait()

    async def stop(self) -> None:
        """Ends the whole process group, and detaches from it."""
        try:
            for number in (signal.SIGTERM, signal.SIGKILL):
                kill_group(self._process.pid, number)
                await self.settle(KILL_SECONDS)
        except asyncio.CancelledError:
            kill_group(self._process.pid)
            raise
        finally:
            self.detach()

    def detach(self) -> None:
        """Closes the pipes, which a process that has left the group may hold for ever."""
        self.input.unwritten.clear()
        self.input.close()
        for pipe in self._outputs:
            pipe.close()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self._exited.set)


class _InputPipe:
    """Writes without waiting, and keeps what the program has not taken yet."""

    def __init__(self, file: IO[bytes]) -> None:
        os.set_blocking(file.fileno(), False)
        self._file, self._loop = file, asyncio.get_running_loop()
        self.unwritten = bytearray()
        self.is_closing = False

    def write(self, data: bytes) -> None:
        self.unwritten += data
        self._flush()

    def close(self) -> None:
        """Closes it, once all has been written."""
        self.is_closing = True
        if not self._file.closed:
            self._flush()

    def _flush(self) -> None:
        descriptor = self._file.fileno()
        try:
            del self.unwritten[: os.write(descriptor, self.unwritten)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.unwritten.clear()
            self.is_closing = True
        if self.unwritten:
            return self._loop.add_writer(descriptor, self._flush)
        self._loop.remove_writer(descriptor)
        if self.is_closing:
            self._file.close()


class _OutputPipe(asyncio.ReadTransport):
    """Feeds a reader, and says when the other end has closed, however much is still unread."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._loop = file, asyncio.get_running_loop()
        self.reader, self.closed = asyncio.StreamReader(MESSAGE_BYTES), asyncio.Event()
        self.reader.set_transport(self)
        self.resume_reading()

    def resume_reading(self) -> None:
        if not self._file.closed:
            self._loop.add_reader(self._file.fileno(), self._read)

    def pause_reading(self) -> None:
        if not self._file.closed:
            self._loop.remove_reader(self._file.fileno())

    def close(self) -> None:
        self.pause_reading()
        self._file.close()
        self.reader.feed_eof()
        self.closed.set()

    def _read(self) -> None:
        if data := os.read(self._file.fileno(), 2**16):
            self.reader.feed_data(data)
        else:
            self.close()
