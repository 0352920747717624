"""One attempt to run an action, from its authorisation to its end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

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
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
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
