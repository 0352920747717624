"""`SharedMemory`, and its form for asyncio."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, cast

from cowitness.common.errors import InvalidInput
from cowitness.ledger import AsyncLedger, Ledger
from cowitness.ledger.declarations import Threaded, parts_of, unchanged
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.verbs.base import session_of
from cowitness.memory.backends.local import LocalMemoryBackend
from cowitness.memory.backends.remote import RemoteMemoryBackend
from cowitness.memory.backends.watching import watching
from cowitness.memory.detection import Embedder, Judge
from cowitness.memory.verbs.memories import MemoryVerbs

if TYPE_CHECKING:
    from cowitness.ledger.remote.backend import RemoteBackend


class SharedMemory(MemoryVerbs):
    """The rooms of one ledger. One handle serves any number of threads, and closes with it.

    `by` names who signs or reads, and defaults to the ledger's own default. What a reader may not
    see is reported as unknown. Any verb may raise what any verb of the `Ledger` may, such as
    `unknown-principal` or `revoked`, and `bad-record` or `too-large` for a malformed argument.
    """

    def __init__(
        self, ledger: Ledger, *, judge: Judge | None = None, embedder: Embedder | None = None
    ) -> None:
        """Opens the shared memory of `ledger`. `judge` and `embedder` replace the defaults.

        Raises `bad-argument` if it is no `Ledger`, or `needs-database` if either is given for a
        server, which uses its own.
        """
        if not isinstance(ledger, Ledger):
            raise InvalidInput(
                "bad-argument",
                f"SharedMemory takes a Ledger, not a {type(ledger).__name__}.",
                hint="For an AsyncLedger, there is AsyncSharedMemory.",
            )
        self._session = session_of(ledger)
        backend = self._session.backend
        if isinstance(backend, LocalBackend):
            self._backend = LocalMemoryBackend(backend, judge, embedder)
        elif judge or embedder:
            raise InvalidInput(
                "needs-database",
                "A server checks memories with its own detector.",
                hint="Set COWITNESS_DETECTOR where the server runs.",
            )
        else:
            self._backend = RemoteMemoryBackend(cast("RemoteBackend", backend))

    def watching(self) -> AbstractContextManager[None]:
        """Returns a block in which a thread checks new memories, unless a server does that."""
        backend = self._backend
        return watching(backend) if isinstance(backend, LocalMemoryBackend) else nullcontext()


class AsyncSharedMemory(Threaded[SharedMemory], MemoryVerbs):
    """`SharedMemory`, on the ledger's threads. `history` and `conflicts` take `async for`."""

    def __init__(
        self, ledger: AsyncLedger, *, judge: Judge | None = None, embedder: Embedder | None = None
    ) -> None:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidInput("bad-argument", "AsyncSharedMemory takes an AsyncLedger.")
        blocking, threads = parts_of(ledger)
        super().__init__(SharedMemory(blocking, judge=judge, embedder=embedder), threads)

    watching = unchanged(SharedMemory.watching)
