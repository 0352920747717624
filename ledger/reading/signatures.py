"""Checks signatures in bulk, in a second process: this file, run by its path.

A thread would wait for the interpreter's lock after every signature, and `multiprocessing` would
run the caller's script again. If every signature in a request holds, the worker answers with the
envelopes' digests, under a tag made from a nonce, so no stray output can pass for approval. Without
that answer, the caller checks them itself. Without the worker, an audit takes 1.4 times as long.
"""

import atexit
import fcntl
import hashlib
import marshal
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import IO, TypeVar, cast

from cowitness.signing.envelope import Envelope, Verified
from cowitness.signing.passkeys import key_from_raw

T = TypeVar("T")

WORTH_A_PROCESS = 500

_FIELDS = attrgetter("payload_type", "payload", "key.raw", "signature")
_WITHOUT_SHARING = 2  # marshal's version: later ones keep a table of every object
_NONCE_BYTES, _TAG_BYTES, _DIGEST_LINE_BYTES = 16, 32, 65
_PIPE_BYTES = 2**20


def verified_in_turn(pages: Iterable[Sequence[Envelope]], in_all: int) -> Iterator[Verified]:
    for page, digests in checked_ahead(pages, lambda page: page, in_all):
        yield from list(map(Verified if digests else Envelope.verify, page))


def checked_ahead(
    pages: Iterable[T], envelopes: Callable[[T], Sequence[Envelope]], in_all: int
) -> Generator[tuple[T, list[str]], None, None]:
    """Each page with its envelopes' digests, or with none if the caller has to check them.

    The next pages are checked meanwhile: enough that neither process waits for an uneven other.
    """
    worker = _take_worker() if in_all >= WORTH_A_PROCESS else None
    if worker is None:
        yield from ((page, []) for page in pages)
        return
    asked: deque[T] = deque()
    try:
        for page in pages:
            signed = list(map(_FIELDS, envelopes(page)))
            request, ready = marshal.dumps(signed, _WITHOUT_SHARING), []
            while not worker.has_room_for(request):
                ready.append((asked.popleft(), worker.answer()))
            worker.ask(request, len(signed))
            asked.append(page)
            yield from ready
        yield from ((page, worker.answer()) for page in asked)
    finally:
        if worker.is_ready() and not _idle:
            _idle.append(worker)
        else:
            worker.end()


class _Worker:
    def __init__(self) -> None:
        # With -P, no folder that someone else filled can supply a module.
        command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self._process, self._failed, self._room = process, False, 0
        self._requests = cast(IO[bytes], process.stdin)
        self._answers = cast(IO[bytes], process.stdout)
        self._unanswered: deque[tuple[bytes, int, int]] = deque()  # nonce, envelopes, bytes
        if sys.platform == "linux":
            with suppress(OSError):
                for each in (self._requests, self._answers):
                    fcntl.fcntl(each, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
                self._room = _PIPE_BYTES

    def is_ready(self) -> bool:
        return not self._failed and not self._unanswered

    def has_room_for(self, request: bytes) -> bool:
        """Answers are shorter than requests, so the two processes cannot both wait to write."""
        waiting = sum(size for _, _, size in self._unanswered)
        return not waiting or waiting + _TAG_BYTES + len(request) <= self._room

    def ask(self, request: bytes, envelopes: int) -> None:
        nonce = os.urandom(_NONCE_BYTES)
        self._unanswered.append((nonce, envelopes, _TAG_BYTES + len(request)))
        with suppress(OSError):
            if not self._failed:
                marshal.dump((nonce, request), self._requests)
                self._requests.flush()

    def answer(self) -> list[str]:
        """To the oldest request. After one failure, it approves nothing."""
        nonce, envelopes, _ = self._unanswered[0]
        lines = b""
        if not self._failed:
            lines = self._answers.read(_DIGEST_LINE_BYTES * envelopes)
            self._failed = self._answers.read(_TAG_BYTES) != _tag(nonce, lines)
        self._unanswered.popleft()  # only now, or an interrupted worker would seem ready
        return [] if self._failed else lines.decode().split()

    def end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _end_idle() -> None:
    for worker in _idle:
        worker.end()


def _take_worker() -> _Worker | None:
    with suppress(IndexError):
        return _idle.pop()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if cores > 1 and sys.executable and not getattr(sys, "frozen", False):
        with suppress(OSError):
            return _Worker()
    return None


def _tag(nonce: bytes, lines: bytes) -> bytes:
    return hashlib.sha256(nonce + lines).digest()


def _serve() -> None:
    while True:  # until the pipe closes, or a signature fails
        nonce, request = marshal.load(sys.stdin.buffer)  # noqa: S302 (from the parent)
        signed = marshal.loads(request)  # noqa: S302
        envelopes = (
            Envelope(kind, data, key_from_raw(key), sig) for kind, data, key, sig in signed
        )
        lines = "".join(f"{each.verify().digest()}\n" for each in envelopes).encode()
        sys.stdout.buffer.write(lines + _tag(nonce, lines))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
