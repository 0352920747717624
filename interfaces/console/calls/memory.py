"""Browsing and searching shared memory, settling its conflicts, and deprecating."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

from cowitness.common.text import fold
from cowitness.consensus.records.memory import is_memory_id
from cowitness.interfaces.console.calls.base import PAGE, Calls, Json, parts, position
from cowitness.interfaces.console.differences import marked
from cowitness.interfaces.console.excerpts import Excerpts
from cowitness.ledger import Ledger
from cowitness.memory import Conflict, Memory, SharedMemory

_RIVALS_SHOWN = 20


class MemoryCalls(Calls):
    """In these lists, which are newest first, `start` is how many to pass over."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self._memory = SharedMemory(ledger)

    def conflicts(self, room: str = "", start: str = "0") -> Json:
        """The open ones."""
        return self._newest("conflicts", room.strip() or None, position(start))

    def room(
        self, room: str, show: Literal["memories", "links"] = "memories", start: str = "0"
    ) -> Json:
        """All that it ever held, live or not."""
        return self._newest(show, room.strip(), position(start))

    def recall(self, query: str = "", room: str = "") -> Json:
        """What an agent would recall or, for a memory's id, that memory."""
        memory, by, query = self._memory, self._name, query.strip()
        if is_memory_id(query):
            return {"items": self._memory_rows([memory.get(query, by=by)]), "next": None}
        found = memory.recall(query, room=room.strip() or None, limit=PAGE, by=by)
        cut = f"These are the best {PAGE} matches. There may be more."
        note = " ".join(filter(None, [cut if len(found.matched) == PAGE else None, found.warning]))
        return {"items": self._memory_rows(found.memories), "next": None, "note": note}

    def memory_evidence(self, memory: str, digest: str) -> bytes:
        return self._memory.evidence(memory, digest, by=self._name)

    def keep(self, conflict: str, memory: str, reason: str, only: list[str]) -> Json:
        """`only` are the memories that were shown. No other is superseded."""
        settle = self._memory.resolve
        return settle(conflict, keep=memory, only=only, reason=reason, by=self._name).to_json()

    def dismiss(self, conflict: str, reason: str) -> Json:
        return self._memory.dismiss(conflict, reason=reason, by=self._name).to_json()

    def deprecate(self, memory: str, reason: str) -> Json:
        return self._memory.deprecate(memory, reason=reason, by=self._name).to_json()

    def _newest(
        self, what: Literal["memories", "links", "conflicts"], room: str | None, skip: int
    ) -> Json:
        found, total = self._memory.newest(what, room, skip, PAGE, by=self._name)
        following = skip + PAGE if skip + PAGE < total else None
        return {"items": self._memory_rows(found), "total": total, "next": following}

    def _memory_rows(self, found: Sequence[Memory | Conflict]) -> list[Json]:
        """`barred` says why the person cannot deprecate a memory, or settle a conflict."""
        refusals = self._memory.refusals(found, by=self._name)
        under_key = cache(self._under_key)
        return [_row(each, under_key) | {"barred": refusals.get(each.id)} for each in found]

    def _under_key(self, room: str, key: str) -> list[Json]:
        found = self._memory.recall(room=room, key=key, limit=_RIVALS_SHOWN, by=self._name)
        live = (each for each in found.memories if each.id in found.matched)
        return [{"id": each.id, "author": each.author, "text": each.text} for each in live]


def _row(found: Memory | Conflict, under_key: Callable[[str, str], list[Json]]) -> Json:
    """An open conflict's `rivals` are the other memories that settling it could supersede."""
    if isinstance(found, Memory):
        return _shown(found, None)
    first, second = found.memories
    key = None if found.closed else first.key
    keyed = under_key(found.room, key) if key and fold(key) == fold(second.key or "") else []
    return found.to_json() | {
        "rivals": [each for each in keyed if each["id"] not in (first.id, second.id)],
        "erased": None in (first.text, second.text),
        "memories": list(map(_shown, found.memories, found.memories[::-1])),
        "finding": parts(found.finding),
        "ending": found.closed and parts(found.closed.phrase),
    }


def _shown(memory: Memory, rival: Memory | None) -> Json:
    texts, items = ([rival.text] if rival.text else [], rival.evidence) if rival else ([], [])
    return memory.to_json() | {
        "flags": memory.flags,
        "erased": memory.text is None,
        "ending": memory.ended and parts(memory.ended.phrase),
        "text": None if memory.text is None else marked(memory.text, texts),
        "evidence": [Excerpts().shown(item, items) for item in memory.evidence],
    }
