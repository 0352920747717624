"""Browsing and searching shared memory, settling its conflicts, and deprecating."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from cowitness.consensus.records.memory import is_memory_id
from cowitness.interfaces.console.calls.base import PAGE, Calls, Json, parts, position
from cowitness.interfaces.console.differences import marked
from cowitness.interfaces.console.excerpts import Excerpts
from cowitness.ledger import Ledger
from cowitness.memory import Conflict, Ending, Memory, SharedMemory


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

    def keep(self, conflict: str, memory: str, reason: str) -> Json:
        """It supersedes only the other side that was shown, and not all values under their key."""
        settle = partial(self._memory.resolve, keep=memory, only_pair=True)
        return _entry(settle(conflict, reason=reason, by=self._name).closed)

    def dismiss(self, conflict: str, reason: str) -> Json:
        return _entry(self._memory.dismiss(conflict, reason=reason, by=self._name).closed)

    def deprecate(self, memory: str, reason: str) -> Json:
        return _entry(self._memory.deprecate(memory, reason=reason, by=self._name).ended)

    def _newest(
        self, what: Literal["memories", "links", "conflicts"], room: str | None, skip: int
    ) -> Json:
        found, total = self._memory.newest(what, room, skip, PAGE, by=self._name)
        following = skip + PAGE if skip + PAGE < total else None
        return {"items": self._memory_rows(found), "total": total, "next": following}

    def _memory_rows(self, found: Sequence[Memory | Conflict]) -> list[Json]:
        """`barred` says why the person cannot deprecate a memory, or settle a conflict."""
        refusals = self._memory.refusals(found, by=self._name)
        return [_row(each) | {"barred": refusals.get(each.id)} for each in found]


def _entry(ending: Ending | None) -> Json:
    return {"index": ending and ending.index}


def _row(found: Memory | Conflict) -> Json:
    if isinstance(found, Memory):
        return _shown(found, None)
    return found.to_json() | {
        "erased": any(each.text is None for each in found.memories),
        "memories": list(map(_shown, found.memories, found.memories[::-1])),
        "finding": parts(found.finding),
        "ending": found.closed and parts(found.closed.phrase),
    }


def _shown(memory: Memory, rival: Memory | None) -> Json:
    texts = [rival.text] if rival and rival.text else []
    rivals = [("the other memory", rival.evidence)] if rival else []
    return memory.to_json() | {
        "flags": memory.flags,
        "erased": memory.text is None,
        "ending": memory.ended and parts(memory.ended.phrase),
        "text": None if memory.text is None else marked(memory.text, texts),
        "evidence": Excerpts().shown(memory.evidence, rivals),
    }
