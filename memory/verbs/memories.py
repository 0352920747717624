"""The verbs that write, recall and retire memories."""

import logging
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from cowitness.common.errors import CowitnessError, NotFound, Refused, Unavailable
from cowitness.common.text import fold, printable, quoted
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.lists import RoomList
from cowitness.consensus.memory.notes import MemoryNote
from cowitness.consensus.memory.pairs import PairState
from cowitness.consensus.memory.rooms import party, unknown_room
from cowitness.consensus.records import memory as records
from cowitness.consensus.subjects import Subjects
from cowitness.ledger import Evidence, Receipt
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.evidence import cite
from cowitness.ledger.declarations import verb
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.reading.contents import fetch_blobs
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.retries import retry_on
from cowitness.ledger.verbs.batch import listed
from cowitness.memory.backends.local import LocalMemoryBackend, cause_of
from cowitness.memory.backends.messages import Matches, Query
from cowitness.memory.loader import Loader, checked_id
from cowitness.memory.verbs.conflicts import ConflictVerbs
from cowitness.memory.verbs.rooms import load_room, room_name
from cowitness.memory.views import Conflict, Memory, Recall
from cowitness.signing.canonical import SAFE_INTEGER, normal

_log = logging.getLogger("cowitness.memory")


class MemoryVerbs(ConflictVerbs):
    @verb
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
        """Sign a memory into a room. A new room is made, for the author's organisation alone.

        Args:
            text: What to remember.
            title: A heading.
            key: Names a fact whose value is the text. Two values under one key conflict.
            metadata: An object of your own.
            private: For your organisation alone, and never checked.
            replaces: Retire this memory of your own, so that the two are never a conflict.

        Returns the `Memory`, durable, and checked as far as that takes no model.
        Raises `unknown-room` for a non-member, `bad-evidence`, or for `replaces` `unknown-memory`,
        `not-author`, `wrong-audience` or `not-live`.
        """
        metadata = {} if metadata is None else metadata
        note = MemoryNote(text=text, title=title, key=key, tags=listed(tags), metadata=metadata)
        said = normal(note.model_dump(exclude_defaults=True))
        note.check_size()
        salt_name, salt = drafting.new_salt()
        citations, files = cite(salt, [evidence] if isinstance(evidence, str) else evidence)
        digest, data = drafting.document(salt, memory=said, evidence=citations or None)
        memory = secrets.token_hex(8)
        self._store(
            room,
            note.key,
            {salt_name: salt, digest: data, **files},
            by,
            memory=memory,
            private=private,
            replaces=None if replaces is None else checked_id(replaces),
            salt=salt_name,
            content=digest,
            evidence=len(citations),
            files=sorted(files),
        )
        try:
            self._backend.check_quickly(by or self._session.by, memory)
        except Exception as error:  # noqa: BLE001 (the write stands, and says it is unchecked)
            _log.warning("The memory %s stays unchecked. %s", memory, cause_of(error))
        return self.get(memory, by=by)

    @verb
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
        """Search the live memories, or list the newest. A contested one brings the other side.

        Args:
            room: Default: every room that you may read.
            key: Only with this key.
            tags: Only with all of these.
            limit: The most matches, up to 100. The other sides of each one's three newest open
                conflicts come on top.

        Returns a `Recall`. Raises `unknown-room`, `read-only` for an export, which has no search
        index, or `stale` if conflicts keep closing meanwhile.
        """
        self._session.require_live()
        asked = Query(query=normal(query), room=room, key=key, tags=listed(tags), limit=limit)
        matches = self._backend.search(by or self._session.by, asked)
        if not matches.ids:  # no state will be read, yet a lost log must not pass for an empty room
            self._session.read([], by)
        return self._gather(matches, asked, by)

    @verb
    def get(self, memory: str, *, by: str | None = None) -> Memory:
        """Return one memory by its id, live or not.

        Raises `unknown-memory`.
        """
        loader = self._loader(by)
        return loader.describe([loader.memory(memory)])[0]

    @verb
    def history(self, room: str, *, start: int = 0, by: str | None = None) -> Iterator[Memory]:
        """List all that was written in a room for you to read, live or not, oldest first.

        Yields each `Memory`. Raises `unknown-room`.
        """
        loader = self._loader(by)
        name, reader = loader.room(room_name(room)).terms.room, loader.principal
        own = lists.in_room("memories", name, party(reader.name, reader.org))
        return self._listed([lists.in_room("memories", name), own], Loader.describe, start, by)

    @verb
    def newest(
        self, what: RoomList, room: str | None, skip: int, most: int, *, by: str | None = None
    ) -> tuple[Sequence[Memory | Conflict], int]:
        """Internal. A page of one room's list or of all rooms', newest first, and the total."""
        loader, name = self._loader(by), None if room is None else room_name(room)
        page = self._backend.newest(loader.reader, what, name, min(skip, SAFE_INTEGER), most)
        if what in ("links", "conflicts"):
            return loader.conflicts(page.ids), page.total
        return loader.describe(loader.memories(page.ids)), page.total

    @verb
    def refusals(
        self, found: Sequence[Memory | Conflict], *, by: str | None = None
    ) -> dict[str, str]:
        """Internal. By id, why the reader may not deprecate a memory, or settle a conflict."""
        loader, refused = self._loader(by), {}
        subjects = cast(Subjects, loader)  # neither rule asks what a principal has signed
        signer: dict[str, Any] = {"origin": loader.registry.origin, "by": loader.principal.name}
        pairs = loader.pairs(each.id for each in found if isinstance(each, Conflict))
        loader.memories(side for pair in pairs for side in pair.link.record.memories)  # one query
        states: list[Any] = loader.memories(each.id for each in found if isinstance(each, Memory))
        for state in states + pairs:
            try:
                if isinstance(state, PairState):
                    link = {"memories": state.link.record.memories, "link": state.link.id}
                    state.check_settlement(records.Settlement(**signer, **link), subjects)
                else:
                    state.check_deprecation(loader.principal, subjects)
            except CowitnessError as refusal:
                refused[state.id] = refusal.message
        return refused

    @verb
    def evidence(self, memory: str, digest: str, *, by: str | None = None) -> bytes:
        """Return the bytes of a memory's evidence file, by the digest that the memory lists.

        Args:
            digest: The file's digest.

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

    @verb
    def deprecate(self, memory: str, *, reason: str | None = None, by: str | None = None) -> Memory:
        """As the author's organisation or the room's host, take a memory out of recall.

        Returns the `Memory`.
        Raises `unknown-memory`, `not-permitted`, `not-owner`, `not-live` or `erased`.
        """
        loader = self._loader(by)
        state = loader.memory(memory)
        record = self._draft_with_reason(
            records.Deprecation, state, reason, loader, memory=state.id
        )
        self._session.send(record)
        return self.get(memory, by=by)

    @verb
    def erase(self, memory: str, *, reason: str, by: str | None = None) -> Receipt:
        """As an admin, destroy a memory's content, its links' reasons and its index entries.

        Returns the `Receipt`.
        Raises `missing-role`, `unknown-memory`, or `erased` if that was done before.
        """
        fields, blobs = drafting.explanation(reason)
        session, fields["memory"] = self._session, checked_id(memory)
        try:
            return session.send(
                session.draft(records.MemoryErasure, session.registry(by), by, blobs, **fields)
            )
        except Refused as refusal:
            if refusal.code == "erased" and isinstance(self._session.backend, LocalBackend):
                self._session.backend.store.scrub()  # finishes an erasure that was interrupted
            raise

    @verb
    def reindex(self) -> None:
        """Make the search index anew from the log.

        Raises `needs-database` for a server's URL.
        """
        index = LocalMemoryBackend(self._session.local("Rebuilding the search index")).words
        index.clear()
        index.follow()

    @retry_on(CowitnessError, "unknown-room", "wrong-owner", tries=2)  # the terms just changed
    def _store(
        self, room: str, key: str | None, blobs: dict[str, bytes], by: str | None, **fields: Any
    ) -> None:
        loader = self._loader(by)
        state, registry, author = load_room(loader, room), loader.registry, loader.principal
        batch: list[Submission] = []
        if state.history:
            terms = state.terms
        else:
            first = {"room": room, "host": author.name, "orgs": [author.org]}
            batch.append(self._draft_room(loader, first))
            terms = cast(records.RoomRecord, batch[0].statement.record)
        place = {"room": terms.room, "org": author.org, "owner": terms.owner_of(key)}
        batch.append(self._session.draft(records.NewMemory, registry, by, blobs, **fields, **place))
        try:
            self._session.backend.submit(batch)
        except Refused as refusal:
            if refusal.code == "room-exists":
                raise unknown_room(room, author.name) from None
            raise

    @retry_on(Unavailable, "stale", tries=4)
    def _gather(self, matches: Matches, query: Query, by: str | None) -> Recall:
        """Raises `stale` if a conflict closes as it is read: a match may have ended with it."""
        loader = self._loader(by)
        found = [e for e in loader.describe(loader.memories(matches.ids)) if _fits(e, query)]
        pairs = (pair for memory in found for pair in memory.newest_conflicts)
        conflicts = {each.id: each for each in loader.conflicts(pairs)}
        memories: dict[str, Memory] = {}
        for memory in found:
            memories.setdefault(memory.id, memory)
            for pair in memory.newest_conflicts:
                if pair not in conflicts or conflicts[pair].state != "open":
                    message = "Conflicts kept closing during the recall."
                    raise Unavailable("stale", message, "Try again.")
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
    """Whether a match meets the filters. Neither the index nor a server is trusted with that."""
    return (
        memory.state == "live"
        and (query.room is None or fold(query.room) == fold(memory.room))
        and (query.key is None or fold(query.key) == fold(memory.key or ""))
        and set(map(fold, query.tags)) <= set(map(fold, memory.tags))
    )
