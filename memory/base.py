"""What the groups of verbs in `SharedMemory` share: its constructor, session and backend."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from cowitness.common.errors import InvalidInput
from cowitness.consensus.records.base import Record
from cowitness.ledger import Ledger, Receipt
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.verbs.base import session_of
from cowitness.memory.backend import MemoryBackend
from cowitness.memory.loader import Loader
from cowitness.memory.local import LocalMemoryBackend

if TYPE_CHECKING:
    from cowitness.memory.detection import Embedder, Judge


class MemoryVerbs:
    def __init__(
        self, ledger: Ledger, *, judge: "Judge | None" = None, embedder: "Embedder | None" = None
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
        self._backend: MemoryBackend
        if isinstance(backend, LocalBackend):
            self._backend = LocalMemoryBackend(backend, judge, embedder)
        elif judge or embedder:
            raise InvalidInput(
                "needs-database",
                "A server checks memories with its own detector.",
                hint="Set COWITNESS_DETECTOR where the server runs.",
            )
        else:
            from cowitness.memory.remote import RemoteMemoryBackend

            self._backend = RemoteMemoryBackend(backend)

    def _reader(self, by: str | None) -> str | None:
        return by or self._session.by

    def _loader(self, by: str | None) -> Loader:
        return Loader(self._session.backend, self._reader(by), self._session.trusted)

    def _send(
        self, kind: type[Record], by: str | None, blobs: dict[str, bytes], /, **fields: Any
    ) -> Receipt:
        session = self._session
        return session.send(session.draft(kind, session.registry(by), by, blobs, **fields))

    def _pages(
        self, list_name: str, by: str | None, start: int
    ) -> Iterator[tuple[Loader, list[Any]]]:
        for page in self._session.pages(list_name, by, start):
            loader = self._loader(by)
            loader.take(page)
            yield loader, list(page.states.values())


def backend_of(memory: MemoryVerbs) -> MemoryBackend:
    """For the rest of this project. A method would become part of what `SharedMemory` promises."""
    return memory._backend  # noqa: SLF001
