"""What every group of shared memory's verbs builds on."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from cowitness.consensus.records.base import Record
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.verbs.base import Verbs
from cowitness.memory.backends.local import LocalMemoryBackend
from cowitness.memory.backends.remote import RemoteMemoryBackend
from cowitness.memory.loader import Loader
from cowitness.memory.views import Conflict, Memory

V = TypeVar("V", Memory, Conflict)


class VerbsOnMemory(Verbs):
    _backend: LocalMemoryBackend | RemoteMemoryBackend

    def _loader(self, by: str | None) -> Loader:
        return Loader(self._session.backend, by or self._session.by, self._session.trusted)

    def _draft_with_reason(
        self,
        kind: type[Record],
        state: SubjectState,
        reason: str | None,
        loader: Loader,
        **fields: Any,
    ) -> Submission:
        """Signs a record whose reason, if it has one, is kept with the content of `state`."""
        blobs = dict([drafting.document(loader.salt(state), reason=reason)]) if reason else {}
        fields["content"] = next(iter(blobs), None)
        return self._session.draft(kind, loader.registry, loader.reader, blobs, **fields)

    def _listed(
        self,
        list_names: Iterable[str],
        describe: Callable[[Loader, Sequence[Any]], list[V]],
        start: int,
        by: str | None,
    ) -> Iterator[V]:
        """What is on these lists, in the log's order."""

        def listed(name: str) -> Iterator[V]:
            for page in self._session.pages(name, by, start):
                loader = self._loader(by)
                loader.take(page)
                yield from describe(loader, list(page.states.values()))

        return heapq.merge(*map(listed, list_names), key=lambda each: each.index)
