"""`SharedMemory`, with the verbs that write, recall and retire memories."""

import heapq
import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from cowitness.common.errors import NotFound, Refused, Unavailable
from cowitness.common.text import fold, printable, quoted
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.notes import Note
from cowitness.consensus.memory.rooms import party, unknown_room
from cowitness.consensus.records import memory as records
from cowitness.ledger import Evidence, Receipt
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.evidence import cite
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.reading.contents import fetch_blobs
from cowitness.ledger.results.contents import Contents
from cowitness.memory.backend import Matches, Query
from cowitness.memory.conflicts import Conflicts
from cowitness.memory.loader import Loader, checked_id
from cowitness.memory.local import LocalMemoryBackend, cause_of
from cowitness.memory.rooms import load_room, several
from cowitness.memory.views import Memory, Recall
from cowitness.signing.canonical import normal

BROUGHT = 3
"""A match comes with the other side of this many of its open conflicts, the newest."""
_READINGS = 4
_log = logging.getLogger("cowitness.memory")


class SharedMemory(Conflicts):
    """The rooms of one ledger. One handle serves any number of threads, and closes with it.

    `by` names who signs or reads, and defaults to the ledger's own default. What a reader may not
    see is reported as unknown. Any verb may raise what any verb of the `Ledger` may, such as
    `unknown-principal` or `revoked`, and `bad-record` or `too-large` for a malformed argument.
    """

    def add(
        self,
        text: str,
        *,
        room: str,
        title: str | None = None,
        key: str | None = None,
        tags: Iterable[str] = (),
        metadata: Mapping[str, Any] | None = None,
        evidence: Iterable[Evidence | Path | str] = (),
        private: bool = False,
        replaces: str | None = None,
        by: str | None = None,
    ) -> Memory:
        """Signs `text` into `room`. A new room is made, for the author's organisation alone.

        `key` names a fact whose value is the text; `title`, `tags`, `metadata` and `evidence` go
        with it. A `private` memory is for the author's party, and is never checked. `replaces`
        retires one of the author's own in the same entry, so that the two are never a conflict.
        Returns the `Memory`, durable, and checked as far as that takes no model.
        Raises `unknown-room` for a non-member, `bad-evidence`, or for `replaces` `unknown-memory`,
        `not-author`, `wrong-audience` or `not-live`.
        """
        metadata = {} if metadata is None else metadata
        note = Note(text=text, title=title, key=key, tags=several(tags), metadata=metadata)
        said = normal(note.model_dump(exclude_defaults=True))
        note.check_size()
        salt_name, salt = drafting.new_salt()
        citations, files = cite(salt, [evidence] if isinstance(evidence, str) else evidence)
        digest, data = drafting.document(salt, memory=said, evidence=citations or None)
        fields: dict[str, Any] = {
            "memory": secrets.token_hex(8),
            "private": private,
            "replaces": None if replaces is None else checked_id(replaces),
            "salt": salt_name,
            "content": digest,
            "evidence": len(citations),
            "files": sorted(files),
        }
        self._store(room, note.key, fields, {salt_name: salt, digest: data, **files}, by)
        try:
            self._backend.check_quickly(fields["memory"], self._reader(by))
        except Exception as error:  # noqa: BLE001 (the write stands, and says it is unchecked)
            _log.warning("The memory %s stays unchecked. %s", fields["memory"], cause_of(error))
        return self.get(fields["memory"], by=by)

    def recall(
        self,
        query: str = "",
        *,
        room: str | None = None,
        key: str | None = None,
        tags: Iterable[str] = (),
        limit: int = 10,
        by: str | None = None,
    ) -> Recall:
        """Searches the live memories for `query`, or without one for the newest.

        Only those in `room`, with `key` and with all `tags` match. Returns a `Recall` of up to
        `limit` matches (at most 100), each with the other side of its three newest open conflicts.
        Raises `unknown-room`, `read-only` for an export, which has no search index, or `stale` if
        conflicts keep closing meanwhile.
        """
        self._session.require_live()
        asked = Query(query=normal(query), room=room, key=key, tags=several(tags), limit=limit)
        matches = self._backend.search(asked, self._reader(by))
        if not matches.ids:  # no state will be read, yet a lost log must not pass for an empty room
            self._session.read([], by)
        for _ in range(_READINGS):
            if recalled := _gather(self._loader(by), matches, asked):
                return recalled
        raise Unavailable("stale", "Conflicts kept closing during the recall.", "Try again.")

    def get(self, memory: str, *, by: str | None = None) -> Memory:
        """Returns the `Memory` with the id `memory`, live or not. Raises `unknown-memory`."""
        loader = self._loader(by)
        return loader.describe([loader.memory(memory)])[0]

    def history(self, room: str, *, start: int = 0, by: str | None = None) -> Iterator[Memory]:
        """Yields each `Memory` of `room` that is shared with the reader, live or not, oldest first.

        `start` leaves out those written before that entry. Raises `unknown-room`.
        """
        name, registry = self.room(room, by=by).name, self._session.registry(by)
        reader = registry.principal(self._session.name(registry, by))

        def listed(private_to: str | None) -> Iterator[Memory]:
            for loader, states in self._pages(
                lists.in_room("memories", name, private_to), by, start
            ):
                yield from loader.describe(states)

        own = party(reader.name, reader.org)
        return heapq.merge(listed(None), listed(own), key=lambda memory: memory.index)

    def evidence(self, memory: str, digest: str, *, by: str | None = None) -> bytes:
        """Returns the bytes of the file that the evidence of `memory` lists under `digest`.

        Raises `unknown-memory`, `unknown-evidence` or `erased`.
        """
        loader = self._loader(by)
        state = loader.memory(memory)
        if digest not in state.written.record.files:
            raise NotFound("unknown-evidence", f"The memory {memory} has no file {quoted(digest)}.")
        wanted = [(state.subject, name) for name in (digest, state.written.record.salt)]
        contents = Contents(fetch_blobs(self._session.backend, [state], wanted, loader.reader))
        contents.salt(state)  # says so if it was erased
        return contents.blob(state, digest)

    def deprecate(self, memory: str, *, reason: str | None = None, by: str | None = None) -> Memory:
        """As the author's organisation or the room's host, takes `memory` out of recall.

        `reason` is kept with it. Returns the `Memory`.
        Raises `unknown-memory`, `not-permitted`, `not-owner`, `not-live` or `erased`.
        """
        loader = self._loader(by)
        state = loader.memory(memory)
        blobs = dict([drafting.document(loader.salt(state), reason=reason)]) if reason else {}
        self._send(records.Deprecation, by, blobs, memory=state.id, content=next(iter(blobs), None))
        return self.get(memory, by=by)

    def erase(self, memory: str, *, reason: str, by: str | None = None) -> Receipt:
        """As an admin, destroys the content of `memory`, its links' reasons and its index entries.

        `reason` is kept for good. Returns the `Receipt`.
        Raises `missing-role`, `unknown-memory`, or `erased` if that was done before.
        """
        fields, blobs = drafting.explanation(reason)
        try:
            return self._send(records.MemoryErasure, by, blobs, memory=checked_id(memory), **fields)
        except Refused as refusal:
            if refusal.code == "erased" and isinstance(self._session.backend, LocalBackend):
                self._session.backend.store.scrub()  # finishes an erasure that was interrupted
            raise

    def reindex(self) -> None:
        """Makes the search index anew from the log. Raises `needs-database` for a server's URL."""
        LocalMemoryBackend(self._session.local("Rebuilding the search index")).reindex()

    def _store(
        self,
        room: str,
        key: str | None,
        fields: dict[str, Any],
        blobs: dict[str, bytes],
        by: str | None,
        *,
        retry: bool = True,
    ) -> None:
        state, registry = load_room(self._session, room, by)
        author = registry.principal(self._session.name(registry, by))
        batch: list[Submission] = []
        if state.history:
            terms = state.terms
        else:
            first = {"room": room, "host": author.name, "orgs": [author.org]}
            batch.append(self._draft_room(registry, by, first))
            terms = cast(records.Room, batch[0].statement.record)
        place = {"room": terms.room, "org": author.org, "owner": terms.owner_of(key)}
        batch.append(self._session.draft(records.Memory, registry, by, blobs, **fields, **place))
        try:
            self._session.backend.submit(batch)
        except Refused as refusal:
            if retry and refusal.code in ("room-exists", "wrong-owner"):  # the terms just changed
                self._store(room, key, fields, blobs, by, retry=False)
            elif refusal.code == "room-exists":
                raise unknown_room(room, author.name) from None
            else:
                raise


def _gather(loader: Loader, matches: Matches, query: Query) -> Recall | None:
    """None if a conflict closed while it was being read, since a match may have ended with it."""
    found = [each for each in loader.describe(loader.memories(matches.ids)) if _fits(each, query)]
    pairs = (pair for memory in found for pair in memory.conflicts[-BROUGHT:])
    conflicts = {each.id: each for each in loader.conflicts(pairs)}
    memories: dict[str, Memory] = {}
    for memory in found:
        memories.setdefault(memory.id, memory)
        for pair in memory.conflicts[-BROUGHT:]:
            if pair not in conflicts or conflicts[pair].state != "open":
                return None
            memories.update({side.id: side for side in conflicts[pair].memories})
    return Recall(
        memories=list(memories.values()),
        matched=[memory.id for memory in found],
        conflicts=list(conflicts.values()),
        unchecked=[each.id for each in memories.values() if not (each.checked or each.private)],
        by_meaning=matches.by_meaning,
        warning=matches.warning and printable(matches.warning),
    )


def _fits(memory: Memory, query: Query) -> bool:
    """Neither the index nor a server has the last word on what is returned."""
    return (
        memory.state == "live"
        and (query.room is None or fold(query.room) == fold(memory.room))
        and (query.key is None or fold(query.key) == fold(memory.key or ""))
        and set(map(fold, query.tags)) <= set(map(fold, memory.tags))
    )
