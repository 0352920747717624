"""An event as one reader loaded it, with the registry and the time that the rules need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cowitness.common.errors import Refused
from cowitness.common.text import quoted
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events.state import DUE, HALTED, EventState
from cowitness.consensus.format.digests import digest_of
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import SubjectState
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import VerdictInputs
from cowitness.consensus.verdict.values import Values
from cowitness.ledger.results.contents import Contents

_ORACLE_SILENCE = 15 * 60 * 10**6
"""Microseconds for which an oracle with no deadline may be silent before people hear of it."""


@dataclass(frozen=True, slots=True)
class LoadedEvent:
    """The event's state and the registry, in a log of `size`."""

    state: EventState
    registry: Registry
    size: int
    reader: str | None
    time: int | None = None
    """When it was read, by the ledger's clock. Without that, it is taken as of its last entry."""
    resources: Mapping[str, SubjectState] = field(default_factory=dict)
    """By subject, those that its `once_per` actions use."""

    def values(self, contents: Contents) -> Values:
        return Values(self.state, contents.document)

    def claim(
        self, contents: Contents, fields: Mapping[str, str], policy: ConsensusPolicy | None = None
    ) -> dict[str, Any] | None:
        return self.values(contents).claim(fields, policy)

    def confirmed_decision(self, contents: Contents) -> Decision:
        """The decision, after checking the order that the ledger signed against the real values."""
        decision = self.decision()
        if self.state.scales and not (self.state.erased or self.state.withheld):
            self.state.confirm_values(self.values(contents), decision.fields)
        return decision

    def permissions(self, contents: Contents) -> Callable[[str], Permission]:
        """As `permission`, for many actions. They share one decision and one reading of values."""
        return self.permission("", contents).for_action

    def permission(self, action: str, contents: Contents) -> Permission:
        """The gate's checks on one action, as of this reading."""
        state, values = self.state, self.values(contents)
        time = max(self.time or 0, next(reversed(state.entries.values())).time)
        return Permission(state, action, self.registry, self.size, time, values, self.resources.get)

    def inputs(self) -> VerdictInputs:
        return self.state.inputs(self.registry, self.size)

    def seen(self, *, with_ruling: bool = True) -> str:
        """Names what a person weighs: the testimony, the round, and the ruling that stands."""
        state, testimony = self.state, self.inputs().testimony()
        more = [state.round.start.id] if len(state.rounds) > 1 else []
        ruling = state.ruling(self.registry, self.size) if with_ruling else None
        if ruling and self.registry.rulebook_for(state.policy, ruling.index).seen_names_ruling:
            more.append(ruling.id)
        return digest_of("seen", [testimony, *more]) if more else testimony

    def require_seen(self, seen: str | None, *, with_ruling: bool = True) -> None:
        """Raises `stale` unless the event is as someone has `seen` it, where they say so."""
        if seen not in (None, self.seen(), self.seen(with_ruling=with_ruling)):
            message = "The testimony, the ruling or the round changed since you read it."
            raise Refused("stale", message, "Read it again.")

    def decision(self) -> Decision:
        """Counts a deadline or a verifier's time-out that has passed, whether recorded or not."""
        return self.state.decision_at(self.time or 0, self.registry, self.size)

    def overdue_since(self) -> int | None:
        """When a deadline or a time-out ended the event's wait, if no entry says so yet."""
        due = None if self.state.partial else self.state.lists().get(DUE)
        return due if due is not None and due <= (self.time or 0) else None

    def verdict(self) -> ConsensusVerdict:
        """The decision's verdict. It is the standing receipt's unless something is overdue."""
        return self.state.verdict if self.overdue_since() is None else self.decision().verdict

    def held_up(self, decision: Decision) -> str | None:
        """Why only a person, or a failed oracle's answer, can move an event that is not halted."""
        state = self.state
        if decision.verdict.halts:
            return None
        permission, registry, size = self.permission("", Contents({})), self.registry, self.size
        permission.present = decision
        # A claim may be near the verdict and fail a condition, which only a refusal reveals.
        contradicts = (lambda claim: True) if state.refused_as("ruling-unfinished") else None
        for refusal in permission.ruling_refusals(contradicts):
            return refusal.summary
        for actor, _ in () if decision.inputs.ruling else state.refused_as("own-ruling"):
            if own := state.rulers(registry, size) & state.with_owners(actor, registry, size):
                return f"{min(own)} reopened it, and is the actor or owns it"
        for name in decision.unheard_oracles():
            if name in state.failures:
                return f"the oracle {name} failed"
            if self._waits_in_vain(name, decision):
                return f"an action waits for the oracle {name}, which has not answered"
        return None

    def _waits_in_vain(self, oracle: str, decision: Decision) -> bool:
        """Whether an action is refused for a silent oracle, and waiting is unlikely to help."""
        state, waited = self.state, (self.time or 0) - self.state.round.start.time
        if state.manifest.record.timeout is not None:
            is_over = decision.inputs.deadline_passed
        else:
            may_answer = self.registry.principal(oracle).holds("oracle")
            is_over = waited > _ORACLE_SILENCE or not may_answer
        return is_over and any(
            any(self.permission(action, Contents({})).oracle_refusals(actor))
            for actor, action in state.waiting_for_oracles()
        )

    def is_halted_or_held_up(self) -> bool:
        if self.verdict().halts:
            return True
        may_be = HALTED in self.state.lists() and not self.state.partial
        return may_be and self.held_up(self.decision()) is not None

    def require_whole(self) -> None:
        """Raises for a blind witness, who is shown only the manifest."""
        if self.state.partial:
            raise Refused(
                "blind",
                f"Testimony on {quoted(self.state.event)} is blind until you have given your own.",
                hint="Attest or abstain first.",
            )
