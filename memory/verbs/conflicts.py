"""The verbs that find, list and settle conflicts."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cowitness.common.errors import InvalidInput, Refused, Unavailable
from cowitness.common.text import printable, quoted
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.pairs import PairState, unknown_conflict
from cowitness.consensus.records.memory import Settlement, pair_id
from cowitness.ledger.declarations import verb
from cowitness.ledger.retries import retry_on
from cowitness.memory.backends.messages import CheckedSlice, Supersession
from cowitness.memory.detection import values_differ
from cowitness.memory.linking.links import same_key
from cowitness.memory.loader import Loader
from cowitness.memory.verbs.rooms import RoomVerbs, room_name
from cowitness.memory.views import Checked, Conflict

OnProgress = Callable[[int, int | None], None]


class ConflictVerbs(RoomVerbs):
    @verb
    def conflicts(
        self,
        room: str | None = None,
        *,
        closed: bool = False,
        start: int = 0,
        by: str | None = None,
    ) -> Iterator[Conflict]:
        """List the open conflicts, oldest first.

        Args:
            room: Default: every room that you may read.
            closed: Also those that are closed.

        Yields each `Conflict`. Raises `unknown-room`.
        """
        kind: lists.RoomList = "links" if closed else "conflicts"
        names = [lists.in_room(kind, name) for name in self._room_names(room, by)]
        return self._listed(names, Loader.describe_pairs, start, by)

    @verb
    def conflict(self, conflict: str, *, by: str | None = None) -> Conflict:
        """Return the `Conflict` with that id, open or closed. Raises `unknown-conflict`."""
        loader = self._loader(by)
        for view in loader.describe_pairs([loader.pair(conflict)]):
            return view
        raise unknown_conflict(conflict)

    @verb
    def links(self, memory: str, *, by: str | None = None) -> list[Conflict]:
        """Return each `Conflict` of `memory`, open or closed. Raises `unknown-memory`."""
        loader = self._loader(by)
        return loader.conflicts(loader.memory(memory).links)

    @verb
    @retry_on(Refused, "already-closed", "erased")  # perhaps another value ended meanwhile
    def resolve(
        self,
        conflict: str,
        *,
        keep: str,
        only_pair: bool = False,
        reason: str | None = None,
        by: str | None = None,
    ) -> Conflict:
        """As a person, settle a conflict: one memory stands, and the other is superseded.

        If the two share a key, so is every other value under it that the signer may settle, in the
        same commit.

        Args:
            keep: The id of the memory that stands.
            only_pair: Leave the key's other values contested, and sign for these two alone.

        Returns the `Conflict`, with the ids of those superseded.
        Raises `not-in-conflict` if `keep` is neither side, or what `dismiss` raises.
        """
        if keep not in str(conflict).split("-"):
            raise InvalidInput(
                "not-in-conflict",
                f"{quoted(keep)} is not a side of {quoted(conflict)}.",
                hint="Name the id of the memory that stands.",
            )
        loader = self._loader(by)
        pair, plan = loader.pair(conflict), []
        (other,) = set(pair.link.record.memories) - {keep}
        notes = loader.notes(loader.memories([keep, other]))
        if len(notes) == 2 and same_key(*notes.values()):
            plan = self._backend.link_rivals(loader.reader, pair.id, keep).items
            plan = [] if only_pair else plan  # they are linked all the same, so none goes unnoticed
            _check_rivals(loader, keep, plan)
        plan.append(Supersession(memory=other, stands=keep))
        ids = [pair_id(each.memory, each.stands) for each in plan]
        loader.pairs(ids)  # with one query
        decisions = [(loader.pair(name), each.stands) for name, each in zip(ids, plan, strict=True)]
        settled = self._settle(loader, decisions, reason)
        return replace(settled, superseded=[each.memory for each in reversed(plan)])

    @verb
    def dismiss(
        self, conflict: str, *, reason: str | None = None, by: str | None = None
    ) -> Conflict:
        """As a person, close a conflict for good because its sides agree. Both stay live.

        Returns the `Conflict`. Raises `unknown-conflict`, `not-a-member`, `already-closed`,
        `not-human`, `not-owner` or `erased`.
        """
        loader = self._loader(by)
        return self._settle(loader, [(loader.pair(conflict), None)], reason)

    @verb
    def check(
        self, room: str | None = None, *, by: str | None = None, progress: OnProgress | None = None
    ) -> Checked:
        """Check the memories that are still unchecked, and wait for that.

        Args:
            room: Default: every room that you may read.
            progress: Is called with the number checked so far, and None.

        Returns `Checked`. Raises `unknown-room`, `check-incomplete` if some memory could not be
        checked, or the detector's `bad-detector`, `missing-extra`, `model-unavailable` or
        `model-mismatch`.
        """
        return self._checked(self.check_for(math.inf, room, by=by, progress=progress), by)

    @verb
    def scan(
        self, room: str, *, by: str | None = None, progress: OnProgress | None = None
    ) -> Checked:
        """Check every live shared memory of a room again, as after a change of detector.

        Returns and raises what `check` does, and calls `progress` likewise.
        """
        done = self.check_for(math.inf, room_name(room), again=True, by=by, progress=progress)
        return self._checked(done, by)

    @verb
    def check_for(
        self,
        seconds: float,
        room: str | None,
        *,
        again: bool = False,
        start: int = 0,
        by: str | None = None,
        progress: OnProgress | None = None,
    ) -> CheckedSlice:
        """Internal. `check` or, `again`, `scan`. A room that outlasts `seconds` leaves `next`."""
        done, end = CheckedSlice(), time.monotonic() + seconds
        for name in self._room_names(room, by):
            done.next = start
            while done.next is not None:
                step = self._backend.check_slice(by or self._session.by, name, again, done.next)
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

    @verb
    def compare(self, a: str, b: str, *, by: str | None = None) -> Conflict | None:
        """Return the `Conflict` of the memories `a` and `b`, open or closed, or else None.

        If they have no link, they are judged first.
        Raises `unknown-memory`, `not-a-pair`, `not-live`, or the detector's errors as `check` does.
        """
        loader = self._loader(by)
        pair = pair_id(loader.memory(a).id, loader.memory(b).id)
        if not loader.pairs([pair]):
            self._backend.compare(loader.reader, a, b)
        return next(iter(self._loader(by).conflicts([pair])), None)

    def _room_names(self, room: str | None, by: str | None) -> list[str]:
        rooms = self.rooms(by=by) if room is None else [self.room(room, by=by)]
        return [each.name for each in rooms]

    def _checked(self, done: CheckedSlice, by: str | None) -> Checked:
        return Checked(examined=done.examined, conflicts=self._loader(by).conflicts(done.linked))

    def _settle(
        self, loader: Loader, decisions: Sequence[tuple[PairState, str | None]], reason: str | None
    ) -> Conflict:
        """Signs for each pair the memory that stands, in one commit. Returns the last conflict."""
        batch = []
        for pair, stands in decisions:
            fields = {"memories": pair.link.record.memories, "link": pair.link.id, "stands": stands}
            batch.append(self._draft_with_reason(Settlement, pair, reason, loader, **fields))
        self._session.backend.submit(batch)
        return self.conflict(pair.id, by=loader.reader)


def _check_rivals(loader: Loader, keep: str, plan: list[Supersession]) -> None:
    """Refuses a server's plan if it would supersede a memory that is no rival of `keep`."""
    notes = loader.notes(loader.memories([keep, *(each.memory for each in plan)]))
    for each in plan:
        if not notes.keys() >= {keep, each.memory}:
            raise Refused("erased", "A memory under the key was erased meanwhile.", "Try again.")
        kept, rival = notes[keep], notes[each.memory]
        if not (same_key(kept, rival) and values_differ(kept.text, rival.text)):
            raise Unavailable(
                "bad-answer", f"The server would supersede {each.memory}, which is no rival."
            )
