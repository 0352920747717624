"""Reads a ledger in use for an audit or an export: a snapshot of its database, or a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import cast

from cowitness.common.errors import Unavailable
from cowitness.ledger.audit.replay.source import Blobs, ContentRef, LogSource, stretches
from cowitness.ledger.backend import Backend
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.reading.stored import open_stored
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage.timestamps import Timestamp, Timestamps
from cowitness.storage.transaction import Transaction

_SMALL_BYTES = 64 * 1024
_REFS_PER_REQUEST = 32


@contextmanager
def open_live(backend: Backend, reader: str | None) -> Iterator[LogSource]:
    cosigned = backend.cosigned()  # before the head, so that no honest one is ahead of it
    if not isinstance(backend, LocalBackend):
        yield ServerSource(backend, reader, cosigned)
        return
    if reader is not None:
        backend.entries(0, 0, reader)  # refuses anyone but an auditor
    with backend.store.reading(snapshot=True) as transaction:
        yield DatabaseSource(backend, transaction, cosigned)


class DatabaseSource(LogSource):
    """The log as one transaction on its database sees it."""

    scope = "database"

    def __init__(
        self, backend: LocalBackend, transaction: Transaction, cosigned: Sequence[bytes] = ()
    ) -> None:
        self.backend, self.transaction, self.cosigned = backend, transaction, cosigned
        self.size, self.checkpoint = transaction.head()

    def entries(self, stretch: range) -> list[bytes]:
        return self.transaction.entries(stretch.start, stretch.stop)

    def timestamps(self) -> Iterator[Timestamp]:
        return (timestamp for _, timestamp in Timestamps(self.transaction))

    def content(self, stretch: range, refs: Sequence[ContentRef]) -> Iterator[Blobs]:
        keys = {key for ref in refs for key in ref.stored_as()}
        small = self.transaction.small_content(keys, _SMALL_BYTES)
        for ref in refs:
            blobs: Blobs = {}
            for key in filter(small.__contains__, ref.stored_as()):
                data = small[key]
                blobs |= self.transaction.content([key]) if data is None else {key[1]: data}
            yield blobs


class ServerSource(LogSource):
    """The log on a server, up to the head that it showed first."""

    scope = "server"

    def __init__(self, backend: Backend, reader: str | None, cosigned: Sequence[bytes]) -> None:
        self.backend, self._reader, self.cosigned = backend, reader, cosigned
        head = backend.read([], reader)
        self.size, self.checkpoint = head.size, head.checkpoint
        self.may_set_aside = bool(head.registry.set_aside)

    def entries(self, stretch: range) -> list[bytes]:
        return self.backend.entries(stretch.start, stretch.stop, self._reader)

    def content(self, stretch: range, refs: Sequence[ContentRef]) -> Iterator[Blobs]:
        for some in _requests(refs):
            found = self._fetch({key for ref in some for key in ref.stored_as()[:2]})
            for ref in some:  # evidence files may be large, so each entry's are fetched apart
                blobs = {
                    digest: found[digest] for _, digest in ref.stored_as()[:2] if digest in found
                }
                yield blobs | self._fetch(set(ref.stored_as()[2:]))

    def timestamps(self) -> Iterator[Timestamp]:
        start, following = -1, cast(int | None, 0)
        while following is not None and following > start:
            page, following = self.backend.timestamps(start := following)
            # Collection has gone on since the head was read.
            yield from (each for each in page if Checkpoint.peek(each.note).size <= self.size)

    def confirm_unchanged(self) -> None:
        newer = map(self.entries, stretches(self.size, self.backend.read([], self._reader).size))
        if any(open_stored(raw).record.erases() for raw in chain.from_iterable(newer)):
            raise Unavailable(
                "erased-meanwhile", "Content was erased while the log was being read.", "Try again."
            )

    def _fetch(self, keys: set[tuple[str, str]]) -> Blobs:
        found = self.backend.content(keys, self._reader) if keys else {}
        return {digest: found[digest] for _, digest in keys if digest in found}


def _requests(refs: Sequence[ContentRef]) -> Iterator[list[ContentRef]]:
    """Answers come by digest alone, so two subjects that share a salt are asked for apart."""
    some: list[ContentRef] = []
    for ref in refs:
        shared = any(each.salt == ref.salt and each.subject != ref.subject for each in some)
        if shared or len(some) == _REFS_PER_REQUEST:
            yield some
            some = []
        some.append(ref)
    yield some
