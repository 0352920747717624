"""Loads rooms, memories and linked pairs for one reader, and builds the verbs' results."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, cast

from cowitness.consensus.memory.memories import MemoryState, unknown_memory
from cowitness.consensus.memory.notes import MemoryNote
from cowitness.consensus.memory.pairs import PairState, owners_of, unknown_conflict
from cowitness.consensus.memory.rooms import RoomState, unknown_room
from cowitness.consensus.records import memory as records
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.memory import is_memory_id, pair_id
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.backend import Backend, Reading
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.views import moment
from cowitness.memory.views import Conflict, Ending, Memory


class Loader:
    """Serves one call. It reads each state once, so that the call's answer agrees with itself.

    With no `reader` it reads everything. `trusted` checks that a reading is of the right ledger.
    """

    def __init__(
        self,
        backend: Backend,
        reader: str | None = None,
        trusted: Callable[[Reading], Reading] = lambda reading: reading,
    ) -> None:
        self.backend, self.reader, self._trusted = backend, reader, trusted
        self._states: dict[str, SubjectState] = {}
        self._contents: dict[str, Contents] = {}

    @cached_property
    def _reading(self) -> Reading:
        return self._trusted(self.backend.read([], self.reader))

    @property
    def registry(self) -> Registry:
        return self._reading.registry

    @property
    def principal(self) -> Principal:
        return self.registry.principal(self.reader or self.registry.founder)

    def take(self, reading: Reading) -> None:
        self._reading = self._trusted(reading)
        self._states.update(reading.states)

    def get(self, subject: str) -> SubjectState:
        """The state is empty if the subject does not exist, or if the reader may not see it."""
        self.load([subject])
        return self._states[subject]

    def load(self, subjects: Iterable[str]) -> list[Any]:
        """The states of those that exist and may be read, in the order given, with one query."""
        wanted = list(dict.fromkeys(subjects))
        if new := [subject for subject in wanted if subject not in self._states]:
            self.take(self.backend.read(new, self.reader))
        return [self._states[subject] for subject in wanted if self._states[subject].entries]

    def may_read(self, room: RoomState) -> bool:
        return bool(room.history) and (self.reader is None or room.is_open_to(self.principal))

    def room(self, name: str) -> RoomState:
        """Raises `unknown-room` unless the reader may read it."""
        state = cast(RoomState, self.get(records.room_subject(name)))
        if not self.may_read(state):
            raise unknown_room(name, self.reader)
        return state

    def room_of(self, memory: MemoryState) -> records.RoomRecord:
        return self.room(memory.written.record.room).terms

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
        return self.load(records.MEMORY + each for each in ids)

    def pairs(self, ids: Iterable[str]) -> list[PairState]:
        return self.load(records.PAIR + each for each in ids)

    def notes(self, states: Sequence[MemoryState]) -> dict[str, MemoryNote]:
        """What each memory says, by its id. Erased ones are left out."""
        self._fetch(states)
        return {
            state.id: MemoryNote(**self._document(state, state.written).get("memory", {}))
            for state in states
            if not state.erased
        }

    def salt(self, state: SubjectState) -> bytes:
        self._fetch([state])
        return self._contents[state.subject].salt(state)

    def describe(self, states: Sequence[MemoryState]) -> list[Memory]:
        notes = self.notes(states)
        endings = [state.ended.record for state in states if state.ended]
        self._fetch(self.pairs(e.pair for e in endings if isinstance(e, records.Settlement)))
        return [self._memory(state, notes.get(state.id)) for state in states]

    def describe_pairs(self, pairs: Sequence[PairState]) -> list[Conflict]:
        self._fetch(pairs)
        sides = self.memories(side for pair in pairs for side in pair.link.record.memories)
        views = {view.id: view for view in self.describe(sides)}
        return [
            self._conflict(pair, [views[side] for side in pair.link.record.memories])
            for pair in pairs
            if views.keys() >= set(pair.link.record.memories)
        ]

    def conflicts(self, ids: Iterable[str]) -> list[Conflict]:
        return self.describe_pairs(self.pairs(ids))

    def _fetch(self, states: Sequence[SubjectState]) -> None:
        """Loads their content with one query, which also updates a state that was just erased."""
        new = [state for state in states if state.subject not in self._contents]
        contents = fetch_contents(self.backend, new, self.reader)
        for state in new:
            if state.withheld:
                contents.salt(state)  # raises `redacted`
            self._contents[state.subject] = contents

    def _document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        return self._contents[state.subject].document(state, entry)

    def _memory(self, state: MemoryState, note: MemoryNote | None) -> Memory:
        entry, record, check = state.written, state.written.record, state.checked
        return Memory(
            id=state.id,
            room=record.room,
            text=note.text if note else None,
            title=note.title if note else None,
            key=note.key if note else None,
            tags=list(note.tags) if note else [],
            metadata=note.metadata if note else {},
            evidence=self._document(state, entry).get("evidence", []),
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
            compromised=state.is_compromised(self.registry, self._reading.size),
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
        record, reason, stands = entry.record, None, None
        if isinstance(record, records.NewMemory):
            stands = record.memory
        elif isinstance(record, records.Settlement):
            stands = record.stands
        if isinstance(record, records.Settlement | records.Deprecation):
            for state in self.load([record.content_subject()]):
                reason = self._document(state, entry).get("reason")
        return Ending(
            by=record.by, time=moment(entry.time), index=entry.index, reason=reason, stands=stands
        )


def checked_id(memory: str) -> str:
    if not is_memory_id(memory):
        raise unknown_memory(memory)
    return memory
