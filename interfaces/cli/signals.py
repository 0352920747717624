"""Signal handling for commands that must tidy up, or pass signals to a program that they run."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_TYPED = (signal.SIGINT, signal.SIGQUIT)


@contextmanager
def handled(handler: Callable[[int], object]) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so, for this process and its children."""
    before = {
        number: signal.signal(number, lambda got, _: handler(got))
        for number in _ENDING
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def interrupt(number: int) -> NoReturn:
    """Unwinds as Ctrl-C does."""
    raise KeyboardInterrupt


class Relay:
    """A handler that interrupts until `hold`, and from then on leaves signals to the command."""

    def __init__(self) -> None:
        self._held: list[int] | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, number: int) -> None:
        if self._held is None:
            interrupt(number)
        if self._process is None:
            self._held.append(number)
        elif not (number in _TYPED and _in_foreground()):
            self._process.send_signal(number)

    def hold(self) -> None:
        self._held = []

    def wait_for(self, process: subprocess.Popen[bytes]) -> int:
        self._process = process
        for number in self._held or ():
            process.send_signal(number)
        return process.wait()


def _in_foreground() -> bool:
    """Then Ctrl-C reached the command too, and many take a second one for "stop at any cost"."""
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.tcgetpgrp(terminal) == os.getpgrp()
        finally:
            os.close(terminal)
    except OSError:
        return False
