"""Memories and pairs as one reader finds them, checked against the log and turned into views."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from cowitness.consensus.entries import Entry
from cowitness.consensus.files import File
from cowitness.consensus.memory.memories import MemoryFile
from cowitness.consensus.memory.notes import Note
from cowitness.consensus.memory.pairs import PairFile, owners_of
from cowitness.consensus.records import memory as records
from cowitness.consensus.records.base import Record
from cowitness.ledger.backend import Backend, Reading
from cowitness.ledger.contents import Contents
from cowitness.ledger.views import moment
from cowitness.memory.views import Conflict, Ending, Memory
from cowitness.signing.errors import VerificationFailed

F = TypeVar("F", bound=File)


class Library:
    """Serves one call. It reads each file once, so that the call's answer agrees with itself."""

    def __init__(
        self,
        backend: Backend,
        reader: str | None,
        trusted: Callable[[Reading], Reading] | None = None,
    ) -> None:
        self._backend, self.reader, self._trusted = backend, reader, trusted
        self._files: dict[str, File] = {}
        self._contents: dict[str, Contents] = {}

    def take(self, reading: Reading) -> None:
        self._reading = self._trusted(reading) if self._trusted else reading
        self._files.update(reading.files)

    def memories(self, ids: Iterable[str]) -> list[MemoryFile]:
        """Those that exist and may be read, in the order given."""
        return cast(list[MemoryFile], self._load([records.MEMORY + each for each in ids]))

    def pairs(self, ids: Iterable[str]) -> list[PairFile]:
        return cast(list[PairFile], self._load([records.PAIR + each for each in ids]))

    def notes(self, files: Sequence[MemoryFile]) -> dict[str, Note]:
        """By id, what those say that are not erased."""
        return {
            file.id: Note(**self._document(file, file.written).get("memory", {}))
            for file in self._with_content(files)
            if not file.erased
        }

    def salt(self, file: File) -> bytes:
        (file,) = self._with_content([file])
        return self._contents[file.subject].salt(file)

    def describe(self, files: Sequence[MemoryFile]) -> list[Memory]:
        files = self._with_content(files)
        endings = [file.ended.record for file in files if file.ended]
        self._with_content(self.pairs(e.pair for e in endings if isinstance(e, records.Settlement)))
        return [self._memory(file) for file in files]

    def describe_pairs(self, pairs: Sequence[PairFile]) -> list[Conflict]:
        pairs = self._with_content(pairs)
        sides = self.memories(side for pair in pairs for side in pair.link.record.memories)
        views = {view.id: view for view in self.describe(sides)}
        return [
            self._conflict(pair, [views[side] for side in pair.link.record.memories])
            for pair in pairs
            if views.keys() >= set(pair.link.record.memories)
        ]

    def _load(self, subjects: Sequence[str]) -> list[File]:
        wanted = list(dict.fromkeys(subjects))
        if new := [subject for subject in wanted if subject not in self._files]:
            self.take(self._backend.read(new, self.reader))
        return [self._files[subject] for subject in wanted if self._files[subject].entries]

    def _with_content(self, files: Sequence[F]) -> list[F]:
        """The same files, but read again where an erasure came between a file and its content."""
        if new := [file for file in files if file.subject not in self._contents]:
            contents = Contents.fetch(self._backend, new, self.reader)
            self._contents.update({file.subject: contents for file in new})
            if gone := [file.subject for file in new if _lacks_salt(file, contents)]:
                self.take(self._backend.read(gone, self.reader))
        return cast(list[F], self._load([file.subject for file in files]))

    def _document(self, file: File, entry: Entry[Record]) -> dict[str, Any]:
        return self._contents[file.subject].document(file, entry)

    def _memory(self, file: MemoryFile) -> Memory:
        entry, record, check = file.written, file.written.record, file.checked
        document = self._document(file, entry)
        note = None if file.erased else Note(**document.get("memory", {}))
        return Memory(
            id=file.id,
            room=record.room,
            text=note.text if note else None,
            title=note.title if note else None,
            key=note.key if note else None,
            tags=list(note.tags) if note else [],
            metadata=note.metadata if note else {},
            evidence=document.get("evidence", []),
            author=record.by,
            org=record.org,
            time=moment(entry.time),
            index=entry.index,
            private=record.private,
            owner=record.owner,
            replaces=record.replaces,
            state=file.state,
            ended=self._ending(file.ended),
            checked=check is not None,
            checked_by=f"{check.record.detector}/{check.record.version}" if check else None,
            compromised=file.is_compromised(self._reading.registry, self._reading.size),
            conflicts=file.conflicts,
        )

    def _conflict(self, pair: PairFile, sides: list[Memory]) -> Conflict:
        link = pair.link.record
        return Conflict(
            id=pair.id,
            relation=link.relation,
            room=link.room,
            state=pair.state,
            memories=sorted(sides, key=lambda side: side.index),
            detector=link.detector,
            version=link.version,
            score=link.score / records.FULL_SCORE,
            reason=self._document(pair, pair.link).get("reason"),
            time=moment(pair.link.time),
            index=pair.link.index,
            owners=owners_of(self.memories(link.memories)),
            closed=self._ending(pair.closed),
        )

    def _ending(self, entry: Entry[Record] | None) -> Ending | None:
        if entry is None:
            return None
        record, reason, stands = entry.record, None, None
        if isinstance(record, records.Memory):
            stands = record.memory
        elif isinstance(record, records.Settlement):
            stands = record.stands
        if isinstance(record, records.Settlement | records.Deprecation):
            for shelf in self._load([record.shelf()]):
                reason = self._document(shelf, entry).get("reason")
        return Ending(
            by=record.by, time=moment(entry.time), index=entry.index, reason=reason, stands=stands
        )


def _lacks_salt(file: File, contents: Contents) -> bool:
    try:
        return not file.erased and not contents.salt(file)
    except VerificationFailed:
        return True
