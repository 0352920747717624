"""Loads the states and content of memories and pairs for one reader, and builds their views."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from cowitness.common.errors import VerificationFailed
from cowitness.consensus.memory.memories import MemoryState, unknown_memory
from cowitness.consensus.memory.notes import Note
from cowitness.consensus.memory.pairs import PairState, owners_of, unknown_conflict
from cowitness.consensus.records import memory as records
from cowitness.consensus.records.base import Record, misfiled
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.kinds import MemoryKind
from cowitness.consensus.records.memory import is_memory_id, pair_id
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.backend import Backend, Reading
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.views import moment
from cowitness.memory.views import Conflict, Ending, Memory

S = TypeVar("S", bound=SubjectState)


class Loader:
    """Serves one call. It reads each state once, so that the call's answer agrees with itself."""

    def __init__(
        self,
        backend: Backend,
        reader: str | None,
        trusted: Callable[[Reading], Reading] | None = None,
    ) -> None:
        self._backend, self.reader, self._trusted = backend, reader, trusted
        self._states: dict[str, SubjectState] = {}
        self._contents: dict[str, Contents] = {}

    def take(self, reading: Reading) -> None:
        self._reading = self._trusted(reading) if self._trusted else reading
        self._states.update(reading.states)

    def memory(self, memory: str) -> MemoryState:
        for state in self.memories([checked_id(memory)]):
            return state
        raise unknown_memory(memory)

    def pair(self, conflict: str) -> PairState:
        """A conflict's id is its two memories' ids with a hyphen between, in either order."""
        a, _, b = str(conflict).partition("-")
        for pair in self.pairs([pair_id(a, b)] if is_memory_id(a) and is_memory_id(b) else []):
            return pair
        raise unknown_conflict(conflict)

    def memories(self, ids: Iterable[str]) -> list[MemoryState]:
        """Those that exist and may be read, in the order given."""
        return cast(list[MemoryState], self._load([records.MEMORY + each for each in ids]))

    def pairs(self, ids: Iterable[str]) -> list[PairState]:
        return cast(list[PairState], self._load([records.PAIR + each for each in ids]))

    def notes(self, states: Sequence[MemoryState]) -> dict[str, Note]:
        """By id, what those say that are not erased."""
        return {
            state.id: Note(**self._document(state, state.written).get("memory", {}))
            for state in self._with_content(states)
            if not state.erased
        }

    def salt(self, state: SubjectState) -> bytes:
        (state,) = self._with_content([state])
        return self._contents[state.subject].salt(state)

    def describe(self, states: Sequence[MemoryState]) -> list[Memory]:
        states = self._with_content(states)
        endings = [state.ended.record for state in states if state.ended]
        self._with_content(self.pairs(e.pair for e in endings if isinstance(e, records.Settlement)))
        return [self._memory(state) for state in states]

    def describe_pairs(self, pairs: Sequence[PairState]) -> list[Conflict]:
        pairs = self._with_content(pairs)
        sides = self.memories(side for pair in pairs for side in pair.link.record.memories)
        views = {view.id: view for view in self.describe(sides)}
        return [
            self._conflict(pair, [views[side] for side in pair.link.record.memories])
            for pair in pairs
            if views.keys() >= set(pair.link.record.memories)
        ]

    def conflicts(self, ids: Iterable[str]) -> list[Conflict]:
        return self.describe_pairs(self.pairs(ids))

    def _load(self, subjects: Sequence[str]) -> list[SubjectState]:
        wanted = list(dict.fromkeys(subjects))
        if new := [subject for subject in wanted if subject not in self._states]:
            self.take(self._backend.read(new, self.reader))
        return [self._states[subject] for subject in wanted if self._states[subject].entries]

    def _with_content(self, states: Sequence[S]) -> list[S]:
        """The same states, but read again where an erasure came between a state and its content."""
        if new := [state for state in states if state.subject not in self._contents]:
            contents = fetch_contents(self._backend, new, self.reader)
            self._contents.update({state.subject: contents for state in new})
            if gone := [state.subject for state in new if _lacks_salt(state, contents)]:
                self.take(self._backend.read(gone, self.reader))
        return cast(list[S], self._load([state.subject for state in states]))

    def _document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        return self._contents[state.subject].document(state, entry)

    def _memory(self, state: MemoryState) -> Memory:
        entry, record, check = state.written, state.written.record, state.checked
        document = self._document(state, entry)
        note = None if state.erased else Note(**document.get("memory", {}))
        return Memory(
            id=state.id,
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
            state=state.state,
            ended=self._ending(state.ended),
            checked=check is not None,
            checked_by=f"{check.record.detector}/{check.record.version}" if check else None,
            compromised=state.is_compromised(self._reading.registry, self._reading.size),
            conflicts=state.conflicts,
        )

    def _conflict(self, pair: PairState, sides: list[Memory]) -> Conflict:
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
        record, reason, stands = cast(MemoryKind, entry.record), None, None
        match record:
            case records.Memory():
                stands = record.memory
            case records.Settlement():
                reason, stands = self._reason(entry), record.stands
            case records.Deprecation():
                reason = self._reason(entry)
            case records.MemoryErasure() | records.Lapse() | records.Link() | records.Check():
                pass
            case _:
                misfiled(record)
        return Ending(
            by=record.by, time=moment(entry.time), index=entry.index, reason=reason, stands=stands
        )

    def _reason(self, entry: Entry[Record]) -> str | None:
        states = self._load([entry.record.content_subject()])
        return self._document(states[0], entry).get("reason") if states else None


def checked_id(memory: str) -> str:
    if not is_memory_id(memory):
        raise unknown_memory(memory)
    return memory


def _lacks_salt(state: SubjectState, contents: Contents) -> bool:
    try:
        return not state.erased and not contents.salt(state)
    except VerificationFailed:
        return True
