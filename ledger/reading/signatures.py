"""Checks signatures in bulk, in a second process: this file, run by its path.

A thread would wait for the interpreter's lock after every signature, and `multiprocessing` would
run the caller's script again. If every signature holds, the worker answers with the envelopes'
digests, under a tag made from a nonce, so no stray output can pass for approval. Without that
answer, the caller checks them itself.
"""

import atexit
import hashlib
import marshal
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import IO, cast

from cowitness.signing.envelope import Envelope, Verified
from cowitness.signing.keys import PublicKey

WORTH_A_PROCESS = 500

_FIELDS = attrgetter("payload_type", "payload", "key.raw", "signature")
_WITHOUT_SHARING = 2  # marshal's version: later ones keep a table of every object
_DIGEST_LINE_BYTES = 65

_idle: list[subprocess.Popen[bytes]] = []
os.register_at_fork(after_in_child=_idle.clear)


def verified_in_turn(pages: Iterator[Sequence[Envelope]], in_all: int) -> Iterator[Verified]:
    """Each page is checked while the caller is busy with the one before it."""
    ready = [each.verify() for each in next(pages, ())]
    for page in pages:
        with checking(page, in_all) as digests:
            yield from ready
            ready = list(map(Verified if digests() else Envelope.verify, page))
    yield from ready


@contextmanager
def checking(envelopes: Sequence[Envelope], in_all: int) -> Iterator[Callable[[], list[str]]]:
    """Has them checked while the block runs.

    It gives a function that waits for the answer: each one's digest if all hold, or else none.
    """
    worker = _worker() if envelopes and in_all >= WORTH_A_PROCESS else None
    if worker is None:
        yield list
        return
    nonce, signed = os.urandom(16), list(map(_FIELDS, envelopes))
    request = marshal.dumps((nonce, signed), _WITHOUT_SHARING)
    requests, answers = cast(IO[bytes], worker.stdin), cast(IO[bytes], worker.stdout)
    approved: list[str] = []

    def digests() -> list[str]:
        lines = answers.read(_DIGEST_LINE_BYTES * len(envelopes))
        if answers.read(32) == _tag(nonce, lines):
            approved.extend(lines.decode().split())
        return approved

    try:
        with suppress(OSError):
            marshal.dump(request, requests)
            requests.flush()
        yield digests
    finally:
        (_idle.append if approved and not _idle else _end)(worker)


def _tag(nonce: bytes, lines: bytes) -> bytes:
    return hashlib.sha256(nonce + lines).digest()


def _serve() -> None:
    while True:  # until the pipe closes, or a signature fails
        nonce, signed = marshal.loads(marshal.load(sys.stdin.buffer))  # noqa: S302 (the parent's)
        envelopes = (Envelope(kind, data, PublicKey(key), mark) for kind, data, key, mark in signed)
        lines = "".join(f"{each.verify().digest()}\n" for each in envelopes).encode()
        sys.stdout.buffer.write(lines + _tag(nonce, lines))
        sys.stdout.buffer.flush()


def _worker() -> subprocess.Popen[bytes] | None:
    with suppress(IndexError):
        return _idle.pop()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if cores > 1 and sys.executable and not getattr(sys, "frozen", False):
        with suppress(OSError):  # with -P, no folder that someone else filled can supply a module
            command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
            return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    return None


def _end(*workers: subprocess.Popen[bytes]) -> None:
    for worker in workers:
        with suppress(OSError), worker:
            worker.kill()


atexit.register(lambda: _end(*_idle))

if __name__ == "__main__":
    _serve()
