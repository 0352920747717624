"""Reads a ledger in use for an audit or an export: a snapshot of its database, or a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import cast

from cowitness.common.errors import Unavailable
from cowitness.ledger.audit.replay.source import Blobs, Need, Source, stretches
from cowitness.ledger.backend import Backend
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.reading.stored import open_stored
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage.timestamps import Timestamp, Timestamps
from cowitness.storage.transaction import Transaction

_SMALL_BYTES = 64 * 1024
_NEEDS_PER_REQUEST = 32


@contextmanager
def open_live(backend: Backend, reader: str | None, cosigned: Sequence[bytes]) -> Iterator[Source]:
    """`cosigned` was read before this call, so none of it is ahead of the head in good faith."""
    if not isinstance(backend, LocalBackend):
        yield Server(backend, reader, cosigned)
        return
    if reader is not None:
        backend.entries(0, 0, reader)  # refuses anyone but an auditor
    with backend.store.reading(snapshot=True) as transaction:
        yield Snapshot(backend, transaction, cosigned)


class Snapshot(Source):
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

    def content(self, stretch: range, wanted: Sequence[Need]) -> Iterator[Blobs]:
        keys = {(need.subject, digest) for need in wanted for digest in (need.salt, *need.digests)}
        small = self.transaction.small_content(keys, _SMALL_BYTES)
        for need in wanted:
            blobs: Blobs = {}
            for digest in (need.salt, *need.digests):
                if (key := (need.subject, digest)) in small:
                    data = small[key]
                    blobs |= self.transaction.content([key]) if data is None else {digest: data}
            yield blobs


class Server(Source):
    scope = "server"

    def __init__(self, backend: Backend, reader: str | None, cosigned: Sequence[bytes]) -> None:
        self._backend, self._reader, self.cosigned = backend, reader, cosigned
        head = backend.read([], reader)
        self.size, self.checkpoint = head.size, head.checkpoint

    def entries(self, stretch: range) -> list[bytes]:
        return self._backend.entries(stretch.start, stretch.stop, self._reader)

    def content(self, stretch: range, wanted: Sequence[Need]) -> Iterator[Blobs]:
        for some in _requests(wanted):
            found = self._fetch({(n.subject, d) for n in some for d in (n.salt, *n.digests[:1])})
            for need in some:
                blobs = {d: found[d] for d in (need.salt, *need.digests[:1]) if d in found}
                yield blobs | self._fetch({(need.subject, digest) for digest in need.digests[1:]})

    def timestamps(self) -> Iterator[Timestamp]:
        start, following = -1, cast(int | None, 0)
        while following is not None and following > start:
            page, following = self._backend.timestamps(start := following)
            # Collection has gone on since the head was read.
            yield from (each for each in page if Checkpoint.peek(each.note).size <= self.size)

    def require_no_rollback(self) -> None:
        if rollback := self._backend.rollback():
            raise rollback

    def confirm_unchanged(self) -> None:
        newer = map(self.entries, stretches(self.size, self._backend.read([], self._reader).size))
        if any(open_stored(raw).record.erases() for raw in chain.from_iterable(newer)):
            raise Unavailable(
                "erased-meanwhile", "Content was erased while the log was being read.", "Try again."
            )

    def _fetch(self, keys: set[tuple[str, str]]) -> Blobs:
        found = self._backend.content(keys, self._reader) if keys else {}
        return {digest: found[digest] for _, digest in keys if digest in found}


def _requests(wanted: Sequence[Need]) -> Iterator[list[Need]]:
    """Answers come by digest alone, so two subjects that share a salt are asked for apart."""
    some: list[Need] = []
    for need in wanted:
        shared = any(each.salt == need.salt and each.subject != need.subject for each in some)
        if shared or len(some) == _NEEDS_PER_REQUEST:
            yield some
            some = []
        some.append(need)
    yield some
