"""Checks on who signs a statement about an event, which several kinds of record share."""

from cowitness.common.errors import Refused
from cowitness.common.text import quoted
from cowitness.consensus import parties
from cowitness.consensus.actions import oversight
from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import (
    Testimony,
)
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Subjects


class BlindSpeakers:
    """Keeps a blind witness blind until the batch with its testimony is committed.

    Otherwise it could try out a claim, read the verdict off a refusal, and make the batch fail.
    """

    def __init__(self) -> None:
        self._spoken: set[tuple[str, str]] = set()

    def note(self, record: Record, subjects: Subjects) -> None:
        """For an admitted record, before it is added."""
        if isinstance(record, Testimony):
            state = subjects.get(record.subjects()[0])
            if state.is_blind_to(record.by):
                self._spoken.add((state.subject, record.by))

    def check(self, record: Record) -> None:
        if not isinstance(record, Testimony) and (record.subjects()[0], record.by) in self._spoken:
            raise Refused("blind", "Blind testimony is committed before its signer goes on.")


def check_evidence(policy: ConsensusPolicy, items: int) -> None:
    """Raises if the policy requires evidence, and a witness's claim has no items of it."""
    if policy.require_evidence and not items:
        raise Refused(
            "evidence-required",
            f"The claim is incomplete: the policy {quoted(policy.name)} requires evidence.",
            hint="Attest again with the file, URI or tool output that it rests on.",
        )


def check_signer(state: ActionState, name: str, registry: Registry) -> Principal:
    manifest, signer = state.manifest, registry.principal(name)
    if signer.replaced_at > manifest.index:
        raise Refused(
            "key-too-new",
            f"An admin replaced the key of {quoted(signer.name)} after this event was opened.",
            hint="The new key counts only in events opened since.",
        )
    parties.check_org(manifest.record, signer)
    return signer


def check_impartial(state: ActionState, name: str, registry: Registry, size: int) -> None:
    """Raises unless the person is free to rule on the event."""
    if state.policy.parties_may_rule:
        return
    if state.round.rules.parties_cannot_rule and state.is_party(name):
        raise Refused(
            "party-to-event",
            f"{quoted(name)} opened this event or speaks in it, so someone else rules on it.",
        )
    if not state.rules(registry, size).actors_are_independent:
        return
    opener = registry.principal(state.manifest.record.by)
    actors = oversight.actors_of(state, None, size) | (
        {opener.name} if opener.holds("actor") else set()
    )
    for actor in sorted(actors):
        if name in state.with_owners(actor, registry, size):
            who = (
                quoted(name) if actor == name else f"{quoted(actor)}, the agent of {quoted(name)},"
            )
            raise Refused(
                "party-to-event", f"{who} acts on this event, so someone else rules on it."
            )


def require_resolver(
    state: ActionState, signer: Principal, registry: Registry, *, ruling: bool = False
) -> None:
    """Raises unless the newest policy, or for a `ruling` the round's, lets this person decide."""
    policy = state.policy if ruling else registry.policy(state.policy.name)
    parties.require(registry, policy, "resolver", signer.name)
    parties.require_person(signer, blind=state.is_blind_to(signer.name))
