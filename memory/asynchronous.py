"""Shared memory for asyncio: the same verbs, each awaited."""

from typing import TYPE_CHECKING

from cowitness.common.errors import InvalidInput
from cowitness.ledger.asynchronous import AsyncLedger
from cowitness.ledger.declarations import Threaded, awaited, parts_of, unchanged, verb
from cowitness.memory.shared import SharedMemory

if TYPE_CHECKING:
    from cowitness.memory.detection import Embedder, Judge


class AsyncSharedMemory(Threaded[SharedMemory]):
    """`SharedMemory`, on the ledger's threads. `history` and `conflicts` take `async for`."""

    def __init__(
        self,
        ledger: AsyncLedger,
        *,
        judge: "Judge | None" = None,
        embedder: "Embedder | None" = None,
    ) -> None:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidInput("bad-argument", "AsyncSharedMemory takes an AsyncLedger.")
        blocking, threads = parts_of(ledger)
        super().__init__(SharedMemory(blocking, judge=judge, embedder=embedder), threads)

    add = awaited(SharedMemory.add)
    check = awaited(SharedMemory.check)
    compare = awaited(SharedMemory.compare)
    conflict = awaited(SharedMemory.conflict)
    create_room = awaited(SharedMemory.create_room)
    deprecate = awaited(SharedMemory.deprecate)
    dismiss = awaited(SharedMemory.dismiss)
    erase = awaited(SharedMemory.erase)
    evidence = awaited(SharedMemory.evidence)
    get = awaited(SharedMemory.get)
    links = awaited(SharedMemory.links)
    recall = awaited(SharedMemory.recall)
    reindex = awaited(SharedMemory.reindex)
    resolve = awaited(SharedMemory.resolve)
    room = awaited(SharedMemory.room)
    rooms = awaited(SharedMemory.rooms)
    scan = awaited(SharedMemory.scan)
    update_room = awaited(SharedMemory.update_room)
    conflicts = verb(SharedMemory.conflicts)
    history = verb(SharedMemory.history)
    watching = unchanged(SharedMemory.watching)
