"""Checks signatures in bulk, in a second process: this file, run by its path.

A thread would wait for the interpreter's lock after every signature, and `multiprocessing` would
run the caller's script again. The worker answers with the hash of a request in which every
signature holds, so no stray output can pass for approval. Without that, the caller checks them.
"""

import atexit
import hashlib
import marshal
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, cast

from cowitness.signing.envelope import Envelope, Verified
from cowitness.signing.keys import PublicKey

WORTH_A_PROCESS = 500

_idle: list[subprocess.Popen[bytes]] = []
os.register_at_fork(after_in_child=_idle.clear)


def verified_in_turn(pages: Iterator[Sequence[Envelope]], in_all: int) -> Iterator[Verified]:
    """Each page is checked while the caller is busy with the one before it."""
    ready = [each.verify() for each in next(pages, ())]
    for page in pages:
        with checking(page, in_all) as approved:
            yield from ready
            ready = list(map(Verified if approved() else Envelope.verify, page))
    yield from ready


@contextmanager
def checking(envelopes: Sequence[Envelope], in_all: int) -> Iterator[Callable[[], bool]]:
    """Has them checked while the block runs. It gives a function that waits for the answer."""
    worker = _worker() if in_all >= WORTH_A_PROCESS else None
    if worker is None:
        yield lambda: False
        return
    request = marshal.dumps(
        [(e.payload_type, e.payload, e.key.raw, e.signature) for e in envelopes]
    )
    requests, answers = cast(IO[bytes], worker.stdin), cast(IO[bytes], worker.stdout)
    answered: list[bool] = []

    def approved() -> bool:
        answered.append(answers.read(32) == hashlib.sha256(request).digest())
        return answered[0]

    try:
        with suppress(OSError):
            marshal.dump(request, requests)
            requests.flush()
        yield approved
    finally:
        (_idle.append if answered == [True] and not _idle else _end)(worker)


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
    while True:  # until the pipe closes, or a signature fails
        asked = marshal.load(sys.stdin.buffer)  # noqa: S302 (from the parent)
        for kind, payload, key, signature in marshal.loads(asked):  # noqa: S302
            Envelope(kind, payload, PublicKey(key), signature).verify()
        os.write(sys.stdout.fileno(), hashlib.sha256(asked).digest())
