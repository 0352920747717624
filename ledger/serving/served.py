"""A ledger's database as a service sees it: signed entries with proofs, and others' writes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, NamedTuple, ParamSpec

import orjson
from pydantic import Field, ValidationError

from cowitness.common.background import repeating
from cowitness.common.errors import InvalidInput, NotFound
from cowitness.consensus.records.base import LEDGER, REGISTRY, Record
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.backend import Ack, Changes, Reading, Submission
from cowitness.ledger.cosigning.collecting import collect, read_cosigners
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.remote import messages
from cowitness.ledger.remote.lineage import in_lineage
from cowitness.ledger.remote.messages import EventId, M, Position, Route, Since
from cowitness.ledger.remote.tokens import ReadToken
from cowitness.ledger.results.views import LogEntry, as_log_entry
from cowitness.ledger.serving.proofs import Proofs, Prover
from cowitness.ledger.session import PAGE, subject_of
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.operations import COSIGN_TIMEOUT_SECONDS
from cowitness.signing.keys import Signer
from cowitness.signing.signers.external import tried
from cowitness.signing.syntax import to_base64
from cowitness.signing.trust import Trust
from cowitness.storage import tiles
from cowitness.storage.subject_index import require_protected

P = ParamSpec("P")

ROUTES: dict[str, Route[Any]] = {}
"""The methods of `ServedLedger` that answer a route, by name.

A method's parameters are the route's, and its docstring describes the route. One that takes a
`reader` is for that principal, whom the caller must have authenticated. The others are public.
"""


def _answers(route: Route[M]) -> Callable[[Callable[P, M]], Callable[P, M]]:
    def register(method: Callable[P, M]) -> Callable[P, M]:
        ROUTES[method.__name__] = route
        return method

    return register


class Write(NamedTuple):
    """One client's statements, and the size of the last checkpoint that it saw."""

    submissions: Sequence[Submission]
    since: int


class Commit(NamedTuple):
    """Each write's answer in JSON or its error, the log's size, and the statements that are new."""

    outcomes: list[bytes | Exception]
    size: int
    appended: int


class ServedLedger:
    """A ledger, for a service. Every method blocks on the database, and any thread may call it.

    Raises `needs-database`, which names the `purpose`, if `ledger` is itself a server's client.
    """

    def __init__(self, ledger: Ledger, purpose: str = "Serving") -> None:
        self.backend = session_of(ledger).local(purpose)
        """Internal. For the rest of the ledger."""
        self._prover = Prover(self.backend.store)

    def size(self) -> int:
        """The number of entries in the log."""
        with self.backend.store.reading() as transaction:
            return transaction.head()[0]

    def check_can_start(self) -> None:
        """Raises unless the ledger's private key is at hand, and its index hides no entry."""
        self._signer()
        self.backend.check_index()

    def check_reads(self, reader: str | None = None) -> int:
        """Verifies the checkpoint and returns its size. Raises if `reader` may not read."""
        return self.backend.read([], reader).size

    def check_writes(self) -> None:
        """Raises what would stop any write, unless this is a backup. It writes nothing."""
        if self.backend.store.is_backup():
            return
        with self.backend.store.writing() as transaction:
            transaction.head()
            require_protected(transaction)
        if rollback := self.backend.rollback():
            raise rollback
        tried(self._signer())

    def reader(self, token: ReadToken) -> str:
        """The principal for whom the token speaks, so a revocation holds from the next call on."""
        return token.reader(self.backend.read([], None).registry)

    def record_deadlines(self) -> None:
        """Writes the deadlines that have passed, which no read does. Services call it often."""
        if behind := self.backend.clock_behind():
            raise behind
        self.backend.record_deadlines()

    def cosigning(
        self, policy: Trust | Path, every: float = 60
    ) -> AbstractContextManager[set[str]]:
        """Collects cosignatures and timestamps `every` so many seconds, while the block lasts."""
        trust = read_cosigners(self.backend, policy)

        def failures() -> list[str]:
            done = collect(self.backend, trust, COSIGN_TIMEOUT_SECONDS)
            return [each.message for each in done.failures]

        return repeating("Cosigning", failures, every)

    def append(self, writes: Sequence[Write]) -> Commit:
        """Commits the writes together. Each stands or falls alone, and is durable on return."""
        outcomes = self.backend.submit_each([each.submissions for each in writes])
        acks = [ack for each in outcomes if not isinstance(each, Exception) for ack in each]
        if not acks:
            return Commit([each for each in outcomes if isinstance(each, Exception)], 0, 0)
        indexes, since = (ack.entry.index for ack in acks), (each.since for each in writes)
        proofs = self._prover.prove(acks[0].checkpoint, indexes, since, acks[0].leaves)
        answers = [
            each if isinstance(each, Exception) else _acknowledge(each, write.since, proofs)
            for write, each in zip(writes, outcomes, strict=True)
        ]
        return Commit(answers, proofs.size, sum(not ack.repeated for ack in acks))

    def log_for(self, reader: str, start: int) -> tuple[list[LogEntry], int]:
        """Of a page of the log, the entries that the reader may see, and where the page ends."""
        entries, stop = self.backend.shown(start, messages.ENTRIES, reader)
        return list(map(as_log_entry, entries)), stop

    def entry_tile(self, place: str, reader: str) -> bytes:
        """For auditors: the bundle at tile/entries/`place` (c2sp.org/tlog-tiles)."""
        tile = self._existing_tile(f"tile/entries/{place}")
        start = tile.index * tiles.TILE_WIDTH
        return tiles.pack_entries(self.backend.entries(start, start + tile.width, reader))

    def hash_tile(self, level: int, place: str) -> bytes:
        """The hashes at tile/`level`/`place`, which are public."""
        tile = self._existing_tile(f"tile/{level}/{place}")
        with self.backend.store.reading() as transaction:
            return b"".join(transaction.hashes(tiles.tile_nodes(tile)))

    @_answers(messages.IDENTITY)
    def identity(self, since: Since = 0) -> messages.Identity:
        """The ledger's verifier key, and the entries that tie it to every key it had before."""
        reading = self.backend.read([], None)
        lineage = [each for each in reading.registry_entries() if in_lineage(each.record)]
        proofs = self._prove(reading, lineage, since)
        key = str(reading.registry.ledger_keys[len(lineage) - 1])
        return messages.Identity(**proofs.head(since), key=key, lineage=proofs.proven(lineage))

    @_answers(messages.COSIGNED)
    def cosigned(self) -> messages.CosignedNotes:
        """Checkpoints with cosigners' signatures, newest first."""
        return messages.CosignedNotes(
            checkpoints=[note.decode() for note in self.backend.cosigned()]
        )

    @_answers(messages.TIMESTAMPS)
    def timestamps(self, start: Position = 0) -> messages.TimestampPage:
        """Earlier checkpoints with another party's signed time, oldest first, a page at a time."""
        page, following = self.backend.timestamps(start)
        items = [messages.Timestamped(checkpoint=note, token=token) for note, token in page]
        return messages.TimestampPage(items=items, next=following)

    @_answers(messages.ROLLBACK)
    def rollback(self) -> messages.RollbackState:
        """The loss, if any, for which the ledger has stopped. While it lasts, reads are stale."""
        if (known := self.backend.rollback()) is None:
            return messages.RollbackState(lost=None)
        tree = known.lost
        lost = messages.LostTree(
            origin=tree.origin, size=tree.size, root=tree.root, found=known.size
        )
        return messages.RollbackState(lost=lost)

    @_answers(messages.INCLUSION)
    def inclusion(self, index: Position, size: Position) -> messages.Proof:
        """The RFC 6962 proof that the tree of `size` holds entry `index`."""
        return messages.Proof(proof=b"".join(self.backend.prove_inclusion(index, size, None)))

    @_answers(messages.CONSISTENCY)
    def consistency(self, old: Position, new: Position) -> messages.Proof:
        """The RFC 6962 proof that the tree of size `new` extends that of size `old`."""
        return messages.Proof(proof=b"".join(self.backend.prove_consistency(old, new)))

    @_answers(messages.READ_FILES)
    def read_files(
        self,
        reader: str,
        wanted: messages.FilesWanted,
        since: Since = 0,
        registry_from: Position = 0,
    ) -> messages.Files:
        """Each subject's entries. One that you may not see is empty, like one that is absent."""
        return self._files(self.backend.read(wanted.subjects, reader), since, registry_from)

    @_answers(messages.LIST_FILES)
    def list_files(
        self,
        reader: str,
        list: Annotated[str, Field(max_length=1000, examples=["events", "halted"])],  # noqa: A002
        start: Position = 0,
        limit: Annotated[int, Field(ge=1, le=messages.SUBJECTS)] = PAGE,
        since: Since = 0,
        registry_from: Position = 0,
        search: Annotated[
            str | None, Field(description='For events, JSON such as {"where": {"prefix": "a"}}.')
        ] = None,
    ) -> messages.Files:
        """A page of the subjects on a list that you may see. `next` is the next page's `start`."""
        try:
            wanted = (
                messages.SearchWanted.model_validate_json(search).search(reader) if search else None
            )
        except ValidationError as error:
            raise InvalidInput("bad-filter", f"`search`: {error.errors()[0]['msg']}.") from None
        reading, following = self.backend.listed(list, start, limit, reader, wanted)
        return self._files(reading, since, registry_from, following)

    @_answers(messages.READ_CONTENT)
    def read_content(self, reader: str, asked: messages.ContentWanted) -> messages.Blobs:
        """Salts, documents and evidence by digest. What is absent or not yours is left out."""
        most = messages.CONTENT_BYTES
        found = self.backend.content(asked.wanted, reader, most, first=asked.first)
        return messages.Blobs(content=found)

    @_answers(messages.CHANGES)
    def changes(self, reader: str, after: Position) -> messages.ChangedEvents:
        """The events that have entries which you may see, since the log's size was `after`."""
        found = self.backend.changes(after, 0)
        if found.events:
            found = Changes.of(found.size, self.backend.shown(after, found.size - after, reader)[0])
        events = None if found.events is None else sorted(found.events)
        return messages.ChangedEvents(size=found.size, events=events)

    @_answers(messages.BRIEFS)
    def briefs(self, reader: str) -> messages.BriefedEvents:
        """The events whose brief you may answer as a verifier, and have not."""
        return messages.BriefedEvents(events=self.backend.briefed(reader, recorded_only=True))

    @_answers(messages.BRIEF)
    def brief(self, reader: str, event: EventId, since: Since = 0) -> messages.ShownBrief:
        """The claims and evidence that a verifier is to judge, without names or counts."""
        stored = self.backend.brief(subject_of(event).partition(":")[2], reader, recorded_only=True)
        proofs = self._prove(self.backend.read([], reader), [stored.entry], since)
        return messages.ShownBrief(
            **proofs.head(since),
            brief=proofs.proven([stored.entry])[0],
            exhibits=list(stored.exhibits),
            content=dict(stored.content),
        )

    @_answers(messages.READ_ENTRIES)
    def entries(
        self, reader: str, start: Position, stop: Position, since: Since = 0
    ) -> messages.EntryRange:
        """For auditors: the entries from `start` up to, but not including, `stop`."""
        if not 0 < stop - start <= messages.ENTRIES:
            raise InvalidInput("bad-range", f"Ask for 1 to {messages.ENTRIES} entries at a time.")
        found = self.backend.entries(start, stop, reader)
        proofs = self._prover.prove(self.backend.read([], reader).checkpoint, [stop - 1], [since])
        proof = proofs.inclusion(stop - 1)
        return messages.EntryRange(**proofs.head(since), entries=found, proof=proof)

    def _signer(self) -> Signer:
        return self.backend.signers.get(LEDGER, self.backend.head()[0][-1].key)

    def _existing_tile(self, path: str) -> tiles.Tile:
        tile, size = tiles.Tile.parse(path), self.size()
        height, last = tiles.tile_nodes(tile)[-1]
        if (last + 1) << height > size:
            raise NotFound("missing-tile", f"The log, with {size} entries, has no {tile.path}.")
        return tile

    def _prove(self, reading: Reading, entries: Iterable[Entry[Record]], since: int) -> Proofs:
        return self._prover.prove(reading.checkpoint, (each.index for each in entries), [since])

    def _files(
        self, reading: Reading, since: int, registry_from: int, following: int | None = None
    ) -> messages.Files:
        skipped, news = reading.registry_from(registry_from)
        shown = {
            subject: [] if subject == REGISTRY else list(state.entries.values())
            for subject, state in reading.states.items()
        }
        proofs = self._prove(reading, (e for some in (news, *shown.values()) for e in some), since)
        files = [
            messages.ShownFile(
                subject=subject, partial=state.partial, entries=proofs.proven(shown[subject])
            )
            for subject, state in reading.states.items()
        ]
        return messages.Files(
            **proofs.head(since),
            registry=proofs.proven(news),
            registry_skipped=skipped,
            files=files,
            next=following,
            time=reading.time,
        )


def _acknowledge(acks: list[Ack], since: int, proofs: Proofs) -> bytes:
    """`Acknowledgements` in JSON. Going through the model would slow every write."""
    proven = [
        {
            "entry": ack.entry.raw,
            "proof": proofs.inclusion(ack.entry.index),
            "repeated": ack.repeated,
        }
        for ack in acks
    ]
    return orjson.dumps(proofs.head(since) | {"acks": proven}, default=to_base64)
