"""Attempts to run an action, and their use of a `once_per` resource that events share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.rulebooks import Rulebook
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Closure,
    Hold,
    Outcome,
    Release,
    Review,
    ShadowCall,
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Subjects, SubjectState
from cowitness.consensus.verdict.decision import Decision

AttemptState = Literal["in-doubt", "done", "failed", "unknown", "closed", "released"]


@dataclass(slots=True, eq=False)
class Attempt:
    """One run of an action. It keeps the terms it started under, since the policy may change."""

    authorisation: Entry[Authorisation]
    idempotency_key: str
    """The id of the action's first authorisation since it was last released."""
    rules: Rulebook
    conditions: Sequence[Condition] = ()
    """The policy's: those of the action, and of the grant that applied."""
    resource: str | None = None
    basis: Decision | None = None
    """The decision that was first approved or acted on, where an action rests on values."""
    request: OpenRequest | None = None
    approvals: Sequence[Entry[Approval]] = ()
    undoes: "Attempt | None" = None
    undone: bool = False
    review: Entry[Review] | None = None
    outcome: Entry[Outcome] | None = None
    closure: Entry[Closure] | None = None
    release: Entry[Release] | None = None

    @property
    def action(self) -> str:
        return self.authorisation.record.action

    @property
    def state(self) -> AttemptState:
        """The ledger cannot tell a running action from a dead one, so both are in doubt."""
        result = self.outcome and self.outcome.record.result
        if self.release:
            return "released"
        if self.closure and result != "done":
            return "closed"
        return result or "in-doubt"

    def discounted_approvers(self, registry: Registry, size: int) -> list[str]:
        return [each.record.by for each in self.approvals if registry.discounts(each, size)]

    def holds_for(self, state: str, cause: Entry[Record], registry: Registry) -> list[Record]:
        """The ledger's note that its use of a `once_per` resource, if any, is now in that state."""
        if self.resource is None:
            return []
        names_person = state == "released" and self.rules.actors_are_independent
        hold = Hold(
            origin=registry.origin,
            by=LEDGER,
            resource=self.resource,
            key=self.idempotency_key,
            state=state,
            cause=cause.id,
            released_by=cause.record.by if names_person else None,
        )
        return [hold]


@dataclass(slots=True, eq=False)
class ShadowRun:
    """One run of an action that was not gated. It is never among an event's attempts."""

    call: Entry[ShadowCall]
    outcome: Entry[Outcome] | None = None
    release: Entry[Release] | None = None


@dataclass(slots=True)
class Use:
    """One action's use of the resource. `index` and `time` are of its latest authorisation."""

    index: int
    time: int
    open: bool
    released_by: str | None = None
    """It then holds up only that person, and their agents."""


class ResourceState(SubjectState):
    """The uses of a `once_per` action, across all the events that share a label."""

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
