"""The verbs that find, list and settle conflicts."""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from cowitness.common.errors import InvalidInput, Refused, Unavailable
from cowitness.common.text import printable, quoted
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.pairs import PairState, unknown_conflict
from cowitness.consensus.records.memory import Settlement, pair_id
from cowitness.ledger.claims import drafting
from cowitness.memory.backend import MemoryBackend, Progress, Supersession
from cowitness.memory.keys import same_key
from cowitness.memory.loader import Loader
from cowitness.memory.local import LocalMemoryBackend
from cowitness.memory.rooms import Rooms
from cowitness.memory.views import Checked, Conflict
from cowitness.memory.watching import Watcher

OnProgress = Callable[[int, int | None], None]

_ATTEMPTS = 3


class Conflicts(Rooms):
    def conflicts(
        self,
        room: str | None = None,
        *,
        closed: bool = False,
        start: int = 0,
        by: str | None = None,
    ) -> Iterator[Conflict]:
        """Yields each open `Conflict`, oldest first, in `room` or in all the reader's.

        `closed` adds the closed ones, and `start` leaves out those linked before that entry.
        Raises `unknown-room`.
        """

        def listed(name: str) -> Iterator[Conflict]:
            list_name = lists.in_room("links" if closed else "conflicts", name)
            for loader, pairs in self._pages(list_name, by, start):
                yield from loader.describe_pairs(pairs)

        return heapq.merge(*map(listed, self._room_names(room, by)), key=lambda each: each.index)

    def conflict(self, conflict: str, *, by: str | None = None) -> Conflict:
        """Returns the `Conflict` with that id, open or closed. Raises `unknown-conflict`."""
        loader = self._loader(by)
        for view in loader.describe_pairs([loader.pair(conflict)]):
            return view
        raise unknown_conflict(conflict)

    def links(self, memory: str, *, by: str | None = None) -> list[Conflict]:
        """Returns each `Conflict` of `memory`, open or closed. Raises `unknown-memory`."""
        loader = self._loader(by)
        return loader.conflicts(loader.memory(memory).links)

    def resolve(
        self, conflict: str, *, keep: str, reason: str | None = None, by: str | None = None
    ) -> Conflict:
        """As a person, settles `conflict`: the memory `keep` stands, and the other is superseded.

        If the two share a key, so is every other value under it that the signer may settle, in the
        same commit. `reason` is kept with each. Returns the `Conflict`, with their ids.
        Raises `not-in-conflict` if `keep` is neither side, or what `dismiss` raises.
        """
        if keep not in str(conflict).split("-"):
            raise InvalidInput(
                "not-in-conflict",
                f"{quoted(keep)} is not a side of {quoted(conflict)}.",
                hint="Name the id of the memory that stands.",
            )
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._resolve(conflict, keep, reason, by)
            except Refused as refusal:  # perhaps one of the other values ended meanwhile
                if refusal.code not in ("already-closed", "erased"):
                    raise
        return self._resolve(conflict, keep, reason, by)

    def dismiss(
        self, conflict: str, *, reason: str | None = None, by: str | None = None
    ) -> Conflict:
        """As a person, closes `conflict` for good because its sides agree. Both stay live.

        `reason` is kept with it. Returns the `Conflict`.
        Raises `unknown-conflict`, `not-a-member`, `already-closed`, `not-human`, `not-owner` or
        `erased`.
        """
        loader = self._loader(by)
        return self._settle(loader, [(loader.pair(conflict), None)], reason, by)

    def check(
        self,
        room: str | None = None,
        *,
        by: str | None = None,
        progress: OnProgress | None = None,
    ) -> Checked:
        """Checks the unchecked memories in `room`, or in all the reader's, and waits for that.

        `progress` is called with the number checked so far, and None. Returns `Checked`.
        Raises `unknown-room`, `check-incomplete` if some memory could not be checked, or the
        detector's `bad-detector`, `missing-extra`, `model-unavailable` or `model-mismatch`.
        """
        return self._check(self._room_names(room, by), False, by, progress)

    def scan(
        self, room: str, *, by: str | None = None, progress: OnProgress | None = None
    ) -> Checked:
        """Checks every live shared memory of `room` again, as after a change of detector.

        `progress`, the result and the errors are those of `check`.
        """
        return self._check([self.room(room, by=by).name], True, by, progress)

    def compare(self, a: str, b: str, *, by: str | None = None) -> Conflict | None:
        """Returns the `Conflict` of the memories `a` and `b`, open or closed, or else None.

        If they have no link, they are judged first.
        Raises `unknown-memory`, `not-a-pair`, `not-live`, or the detector's errors as `check` does.
        """
        loader = self._loader(by)
        pair = pair_id(loader.memory(a).id, loader.memory(b).id)
        if not loader.pairs([pair]):
            self._backend.compare(a, b, loader.reader)
        return next(iter(self._loader(by).conflicts([pair])), None)

    def watching(self) -> AbstractContextManager[None]:
        """Returns a block in which a thread checks new memories, unless a server does that."""
        return (
            Watcher(self._backend)
            if isinstance(self._backend, LocalMemoryBackend)
            else nullcontext()
        )

    def _room_names(self, room: str | None, by: str | None) -> list[str]:
        return [
            each.name for each in (self.rooms(by=by) if room is None else [self.room(room, by=by)])
        ]

    def _resolve(self, conflict: str, keep: str, reason: str | None, by: str | None) -> Conflict:
        loader = self._loader(by)
        pair, plan = loader.pair(conflict), []
        (other,) = set(pair.link.record.memories) - {keep}
        notes = loader.notes(loader.memories([keep, other]))
        if len(notes) == 2 and same_key(*notes.values()):
            plan = self._backend.link_rivals(pair.id, keep, loader.reader)
        if plan:
            _check_rivals(loader, keep, plan)
        plan.append(Supersession(memory=other, stands=keep))
        ids = [pair_id(each.memory, each.stands) for each in plan]
        loader.pairs(ids)  # with one query
        decisions = [(loader.pair(name), each.stands) for name, each in zip(ids, plan, strict=True)]
        settled = self._settle(loader, decisions, reason, by)
        return replace(settled, superseded=[each.memory for each in reversed(plan)])

    def _settle(
        self,
        loader: Loader,
        decisions: Sequence[tuple[PairState, str | None]],
        reason: str | None,
        by: str | None,
    ) -> Conflict:
        """Signs for each pair the memory that stands, in one commit. Returns the last conflict."""
        session, batch = self._session, []
        registry = session.registry(by)
        for pair, stands in decisions:
            blobs = dict([drafting.document(loader.salt(pair), reason=reason)]) if reason else {}
            link = {"memories": pair.link.record.memories, "link": pair.link.id}
            said = {"stands": stands, "content": next(iter(blobs), None)}
            batch.append(session.draft(Settlement, registry, by, blobs, **link, **said))
        session.backend.submit(batch)
        return self.conflict(pair.id, by=by)

    def _check(
        self, rooms: list[str], again: bool, by: str | None, progress: OnProgress | None
    ) -> Checked:
        done = check_rooms(self._backend, rooms, again, self._reader(by), progress=progress)
        conflicts = self._loader(by).conflicts(done.linked)
        return Checked(examined=done.examined, conflicts=conflicts)


def _check_rivals(loader: Loader, keep: str, plan: list[Supersession]) -> None:
    """A server proposes what to sign, and must get no other memory superseded that way."""
    from cowitness.memory.detection import values_differ

    notes = loader.notes(loader.memories([keep, *(each.memory for each in plan)]))
    for each in plan:
        if not notes.keys() >= {keep, each.memory}:
            raise Refused("erased", "A memory under the key was erased meanwhile.", "Try again.")
        kept, rival = notes[keep], notes[each.memory]
        if not (same_key(kept, rival) and values_differ(kept.text, rival.text)):
            raise Unavailable(
                "bad-answer", f"The server would supersede {each.memory}, which is no rival."
            )


def newest_conflicts(
    memory: Conflicts, rooms: list[str], most: int, by: str | None
) -> list[Conflict]:
    """The newest `most` open conflicts, newest first. The older ones' memories are not loaded."""
    pairs: list[PairState] = []
    for room in rooms:
        pages = memory._pages(lists.in_room("conflicts", room), by, 0)  # noqa: SLF001
        pairs += deque((pair for _, page in pages for pair in page), most)
    newest = heapq.nlargest(most, pairs, key=lambda pair: pair.link.index)
    found = memory._loader(by).conflicts(pair.id for pair in newest)  # noqa: SLF001
    return [each for each in found if each.state == "open"]


def check_rooms(
    backend: MemoryBackend,
    rooms: list[str],
    again: bool,
    reader: str | None,
    *,
    start: int = 0,
    seconds: float = math.inf,
    progress: OnProgress | None = None,
) -> Progress:
    """Checks slice after slice, and adds them up. A room that outlasts `seconds` leaves `next`."""
    done, end = Progress(), time.monotonic() + seconds
    for room in rooms:
        done.next = start
        while done.next is not None:
            step = backend.check_slice(room, again, done.next, reader)
            done.examined += step.examined
            done.linked += step.linked
            done.failed |= step.failed
            done.next = step.next
            if progress:
                progress(done.examined, None)
            if time.monotonic() > end:
                break
    for memory, cause in done.failed.items():
        raise Unavailable(
            "check-incomplete",
            f"{len(done.failed)} of {len(done.failed) + done.examined} memories could not be "
            f"checked; the first is {memory}. {printable(cause)}",
            hint="What was found is on record. Check again when the cause is gone.",
        )
    return done
