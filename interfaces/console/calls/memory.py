"""Browsing and searching shared memory, settling its conflicts, and deprecating."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Literal

from cowitness.common.text import fold
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.rooms import party
from cowitness.consensus.records.memory import is_memory_id
from cowitness.consensus.registry import Principal
from cowitness.interfaces.console.calls.base import PAGE, Calls, Json, position
from cowitness.interfaces.console.differences import marked
from cowitness.interfaces.console.excerpts import Excerpts
from cowitness.ledger import Ledger
from cowitness.memory import Conflict, Memory, SharedMemory
from cowitness.memory.conflicts import newest_conflicts
from cowitness.memory.rooms import load_room


class MemoryCalls(Calls):
    """In these lists, which are newest first, `start` is how many to pass over."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self._memory = SharedMemory(ledger)
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        self._counting = threading.Lock()

    def conflicts(self, room: str = "", start: str = "0") -> Json:
        """The open ones."""
        memory, by, first = self._memory, self._name, position(start)
        rooms = [memory.room(room.strip(), by=by)] if room.strip() else memory.rooms(by=by)
        total = sum(each.open_conflicts for each in rooms)
        contested = [each.name for each in rooms if each.open_conflicts]
        found = newest_conflicts(memory, contested, first + PAGE, by)[first:]
        return _page(self._conflict_rows(found), first, total)

    def room(
        self, room: str, show: Literal["memories", "links"] = "memories", start: str = "0"
    ) -> Json:
        """All that it ever held, live or not."""
        memory, by, first = self._memory, self._name, position(start)
        room = memory.room(room.strip(), by=by).name
        names = [lists.in_room(show, room)]
        if show == "memories":
            person = self._session.registry(by).principal(by)
            names.append(lists.in_room(show, room, party(person.name, person.org)))
        places = sorted((at for name in names for at in self._places_on(name)), reverse=True)
        wanted, rows = places[first : first + PAGE], []
        if wanted and show == "memories":
            memories = memory.history(room, start=wanted[-1], by=by)
            rows = self._memory_rows(islice(memories, len(wanted)))
        elif wanted:
            conflicts = memory.conflicts(room, closed=True, start=wanted[-1], by=by)
            rows = self._conflict_rows(islice(conflicts, len(wanted)))
        return _page(rows[::-1], first, len(places))

    def recall(self, query: str = "", room: str = "") -> Json:
        """What an agent would recall or, for a memory's id, that memory."""
        memory, by, query = self._memory, self._name, query.strip()
        if is_memory_id(query):
            return {"items": self._memory_rows([memory.get(query, by=by)]), "next": None}
        found = memory.recall(query, room=room.strip() or None, by=by)
        return {"items": self._memory_rows(found.memories), "next": None, "note": found.warning}

    def memory_evidence(self, memory: str, digest: str) -> bytes:
        return self._memory.evidence(memory, digest, by=self._name)

    def keep(self, conflict: str, memory: str, reason: str) -> Json:
        return self._memory.resolve(conflict, keep=memory, reason=reason, by=self._name).to_json()

    def dismiss(self, conflict: str, reason: str) -> Json:
        return self._memory.dismiss(conflict, reason=reason, by=self._name).to_json()

    def deprecate(self, memory: str, reason: str) -> Json:
        return self._memory.deprecate(memory, reason=reason, by=self._name).to_json()

    def _places_on(self, list_name: str) -> list[int]:
        """The entries on a list that only grows. Each is read once."""
        with self._counting:
            places = self._places[list_name]
            for page in self._session.pages(list_name, self._name, places[-1] + 1 if places else 0):
                places += [state.lists()[list_name] for state in page.states.values()]
            return list(places)

    def _hosts(self, rooms: Iterable[str]) -> dict[str, str]:
        """Of those of the rooms in which the person is a member."""
        loaded = {room: load_room(self._session, room, self._name) for room in set(rooms)}
        return {
            room: state.terms.host
            for room, (state, registry) in loaded.items()
            if state.admits(registry.principal(self._name))
        }

    def _memory_rows(self, found: Iterable[Memory]) -> list[Json]:
        memories, person = list(found), self._session.registry(self._name).principal(self._name)
        hosts = self._hosts(each.room for each in memories)
        return [
            _shown(each, None)
            | {"deprecable": each.room in hosts and _may_deprecate(each, person, hosts[each.room])}
            for each in memories
        ]

    def _conflict_rows(self, found: Iterable[Conflict]) -> list[Json]:
        conflicts, person = list(found), self._session.registry(self._name).principal(self._name)
        hosts = self._hosts(each.room for each in conflicts)
        return [
            each.to_json()
            | {
                "memories": list(map(_shown, each.memories, each.memories[::-1])),
                "barred": _why_not_settle(each, person, member=each.room in hosts),
            }
            for each in conflicts
        ]


def _why_not_settle(conflict: Conflict, person: Principal, *, member: bool) -> str | None:
    """Like `_may_deprecate`, this only chooses the forms to show. The ledger decides."""
    if not person.human:
        return "you are enrolled as an agent, and this takes a person"
    if not member:
        return "you read this room as an auditor, and settling takes a member"
    if conflict.owners and fold(person.org or "") not in map(fold, conflict.owners):
        return f"this fact is owned by {' and '.join(conflict.owners)}"
    return None


def _may_deprecate(memory: Memory, person: Principal, host: str) -> bool:
    """For a member of the memory's room."""
    author = party(memory.author, memory.org)
    owned = memory.owner and (memory.conflicts or author == party(memory.author, memory.owner))
    ours = author == party(person.name, person.org)
    return memory.state == "live" and (ours or (person.name == host and not owned))


def _shown(memory: Memory, rival: Memory | None) -> Json:
    texts, items = ([rival.text] if rival.text else [], rival.evidence) if rival else ([], [])
    return memory.to_json() | {
        "text": None if memory.text is None else marked(memory.text, texts),
        "evidence": [Excerpts().shown(item, items) for item in memory.evidence],
    }


def _page(items: list[Json], first: int, total: int) -> Json:
    return {"items": items, "total": total, "next": first + PAGE if first + PAGE < total else None}
