"""The uses of a `once_per` action, across all the events that share a label."""

from dataclasses import dataclass
from typing import cast

from cowitness.consensus.records.actions import Hold
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Subjects, SubjectState


@dataclass(slots=True)
class Use:
    """One action's use of the resource. `index` and `time` are of its latest authorisation."""

    index: int
    time: int
    open: bool
    released_by: str | None = None
    """It then holds up only that person, and their agents."""


class ResourceState(SubjectState):
    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.uses: dict[str, Use] = {}
        """By idempotency key."""

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        hold = cast(Hold, entry.record)
        use = self.uses.get(hold.key)
        if use and hold.released_by:
            use.open, use.released_by = False, hold.released_by
        elif hold.state == "released":
            self.uses.pop(hold.key, None)
        elif hold.state == "open" or use is None or use.released_by:
            self.uses[hold.key] = Use(entry.index - 1, entry.time, hold.state == "open")
        else:
            use.open = False

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        """It holds only digests and times, and any actor must be able to check it."""
        return list(self.entries.values())
