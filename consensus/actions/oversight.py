"""Which people may approve or deny an action, lift a denial, or decide on an attempt."""

from contextlib import suppress

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus import parties
from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.actions.gate import present_grant
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.format import limits
from cowitness.consensus.format.permissions import Grant
from cowitness.consensus.records.actions import Answer, Approval
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.verdict.values import Withheld


def check_answer(
    permission: Permission, person: Principal, answer: Answer, request_id: str | None
) -> None:
    """Raises unless the person may give that answer on the action."""
    state, registry, size, action = (
        permission.state,
        permission.registry,
        permission.size,
        permission.action,
    )
    personal = permission.rules.approvals_are_personal
    if answer == "withdrawn" and personal:
        if not state.approvals.can_withdraw(person.name, action, registry, size):
            message = f"{quoted(person.name)} has no answer on {quoted(action)} to withdraw."
            raise Refused("nothing-to-withdraw", message)
        return
    parties.require_person(person, blind=state.is_blind_to(person.name))
    denials = state.approvals.denying(action, registry, size)
    # Whoever has denied the action can lift that for a request, whichever grant it falls under.
    has_denied = personal and any(each.record.by == person.name for each in denials)
    if not has_denied:
        _require_approver(permission, person, permission.rule.all_grants)
    if request_id is not None:
        request = _waiting_request(permission, request_id)
        _check_impartial(permission, person.name, request)
        with suppress(Withheld):
            if not has_denied:
                _require_approver(
                    permission,
                    person,
                    (permission.rule.all_grants[present_grant(permission, request)],),
                )
    given = [
        each.record.answer for each in state.approvals.answers if each.record.by == person.name
    ]
    # Counted by kind, so that an actor cannot use up a person's denials by asking for approvals.
    if (given.count(answer) if personal else len(given)) >= limits.ANSWERS_PER_PERSON:
        message = f"One person may answer {limits.ANSWERS_PER_PERSON} times an event."
        raise InvalidInput("too-many", message)


def may_lift(
    state: ActionState, signer: Principal, denial: Entry[Approval], registry: Registry, size: int
) -> bool:
    """Whether the signer may approve under every grant that the denier may, or could since."""
    if not state.rules(registry, size).approvals_are_personal:
        return True
    policy = state.newest_policy(registry, size)
    rule = state.rule(denial.record.action, registry, size)
    grants = [each for each in rule.all_grants if each.approvals]
    denier = registry.history(denial.record.by, denial.index, size)
    theirs = [g for g in grants if any(parties.may_approve(policy, g, each) for each in denier)]
    return all(parties.may_approve(policy, each, signer) for each in theirs or grants)


def actors_of(state: ActionState, action: str | None, size: int) -> set[str]:
    """Who has run an action or asked people for it. With None, any action."""
    intents = [*(e.authorisation for e in state.attempts.values()), *state.approvals.filed]
    records = (each.record for each in intents if each.index < size)
    return {each.by for each in records if action is None or fold(each.action) == fold(action)}


def check_not_own_action(
    state: ActionState, person: str, action: str, registry: Registry, size: int
) -> None:
    """No one releases, closes or reviews an action that they, or their agent, ran or tried to."""
    if not state.rules(registry, size).actors_are_independent:
        return
    refused = {actor for actor, name, _ in state.refusals if name == fold(action)}
    for actor in sorted(actors_of(state, action, size) | refused):
        if person in state.with_owners(actor, registry, size):
            whose = "their own" if actor == person else f"that of their agent {quoted(actor)}"
            message = f"For {quoted(person)}, {quoted(action)} is {whose}, so someone else decides."
            raise Refused("own-action", message)


def _require_approver(permission: Permission, person: Principal, grants: tuple[Grant, ...]) -> None:
    action, asking = quoted(permission.action), [each for each in grants if each.approvals]
    if not asking:
        raise Refused("needs-no-approval", f"The event's policy asks no one to approve {action}.")
    if any(parties.may_approve(permission.policy, each, person) for each in asking):
        return
    if all(each.approvers is None for each in asking):
        parties.require(permission.registry, permission.policy, "resolver", person.name)
    raise Refused("not-permitted", f"The policy does not list {quoted(person.name)} for {action}.")


def _waiting_request(permission: Permission, request_id: str) -> OpenRequest:
    request = permission.state.approvals.requests.get(request_id)
    if request is None or request not in permission.state.requests(
        permission.registry, permission.size
    ):
        hint = "It has run, or the request or the verdict has changed. See: cowitness approvals"
        raise Refused("stale", "That request no longer waits.", hint)
    if fold(request.entry.record.action) != fold(permission.action):
        raise Refused("bad-record", f"That request is not for {quoted(permission.action)}.")
    return request


def _check_impartial(permission: Permission, person: str, request: OpenRequest) -> None:
    state, actor, action = permission.state, request.entry.record.by, quoted(permission.action)
    if person == actor or person in permission.with_owners(actor):
        who = (
            quoted(person)
            if person == actor
            else f"{quoted(actor)}, the agent of {quoted(person)},"
        )
        raise Refused("own-request", f"{who} asked for {action}, so others approve.")
    bars_authors = permission.rules.actors_are_independent and not state.policy.parties_may_rule
    if bars_authors and person in state.authors(permission.registry, permission.size):
        message = (
            f"{quoted(person)} put their word in the witnesses' place, so others approve {action}."
        )
        raise Refused("own-ruling", message)
