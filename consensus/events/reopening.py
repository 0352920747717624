"""When an opener or an actor may have the witnesses asked again, and who is then asked."""

from itertools import chain

from cowitness.common.errors import Refused
from cowitness.common.text import quoted
from cowitness.consensus import parties
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.actions.state import UNLISTED, ActionState
from cowitness.consensus.format.teams import includes
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict, Manifest
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.values import Values, Withheld

_TOO_FEW_WORDS = ("too-few", "too-few-orgs", "no-oracle")


def next_speakers(before: Manifest, policy: ConsensusPolicy) -> tuple[list[str], list[str]]:
    """The witnesses and oracles of a new round under that version. No one gets to choose them."""
    if policy.panel:
        return list(policy.panel), list(policy.fixed_oracles())
    witnesses = [name for name in before.witnesses if policy.permits("witness", name)]
    if not witnesses:
        raise Refused("no-witnesses", "The policy now permits none of the event's witnesses.")
    return witnesses, [name for name in before.oracles if parties.admits_oracle(policy, name)]


def check_opener(
    state: ActionState, name: str, values: Values, time: int, registry: Registry, size: int
) -> None:
    """Raises unless the opener, or an actor, may reopen it. That is never to get another answer."""
    newest = registry.version(state.policy.name, size)
    renews = _renews_a_yes(state, name, values, time, registry, size)
    if not renews:
        if name != state.manifest.record.by:
            hint = "An agent in an action's `actors` can too, to renew a yes that is outdated."
            raise _only_a_person(f"{quoted(name)} did not open {quoted(state.event)}", hint)
        parties.require(registry, newest.policy, "opener", name)
    if state.is_blind_to(name):
        raise Refused("blind", "A witness of a blind event speaks first.", "Attest or abstain.")
    decision = state.decision_at(time, registry, size)
    if any(state.standing_rulings(registry, size)):
        raise _only_a_person("A person has ruled on the event")
    if decision.verdict is ConsensusVerdict.DIVERGENCE_ESCALATED or decision.needs_verifier:
        raise _only_a_person("The event is in dispute")
    actions = {each.action for each in state.attempts.values()}
    if any(map(state.running, actions)):
        raise _only_a_person("An action on the event is running or in doubt")
    if renews or newest.number != state.round.version.number:
        return
    if decision.reason in _TOO_FEW_WORDS:
        # Either would let it turn an answer that does not suit it into a lack of answers.
        if state.was_disputed:
            raise _only_a_person("The event has been in dispute")
        own = state.with_owners(name, registry, size)
        for speaker, held in (*decision.inputs.witnesses.items(), *decision.inputs.oracles.items()):
            if not held.fields and own & state.with_owners(speaker, registry, size):
                raise _only_a_person("The opener, or its owner's agent, withheld its own answer")
        return
    for action in newest.policy.actions or () if decision.verdict.proceeds else ():
        permission = Permission(state, action, registry, size, time, values)
        is_over = permission.holder and permission.holder.state in ("done", "closed")
        if not (is_over or permission.rule.undoes) and any(
            permission.age_refusals(permission.claim_checks())
        ):
            return
    raise _only_a_person(
        "The event did not halt for too few answers, is not too old for an action, and has the "
        "policy's newest version"
    )


def may_renew(permission: Permission, name: str) -> bool:
    """Whether an actor that is refused as `too-old` is one that can ask the witnesses again."""
    state, registry, size = permission.state, permission.registry, permission.size
    return name == state.manifest.record.by or _renews_a_yes(
        state, name, permission.values, permission.time, registry, size
    )


def said_yes(permission: Permission) -> bool:
    """Whether the claim alone meets a grant, in the version that the witnesses were asked under.

    Without the content this cannot be checked, as for an authorisation.
    """
    rule, checks = (
        permission.state.policy.action(permission.action) or UNLISTED,
        permission.claim_checks(),
    )
    try:
        return not all(
            any(checks.condition_refusals([*rule.when, *e.when])) for e in rule.all_grants
        )
    except Withheld:
        return True


def _renews_a_yes(
    state: ActionState, name: str, values: Values, time: int, registry: Registry, size: int
) -> bool:
    """Whether it is an agent in the `actors` of an action that has a yes, only an outdated one.

    Asking again cannot turn a no into a yes for that action, and may do the opposite.
    """
    actor = registry.principal_at(name, size)
    if actor.human or not actor.holds("actor") or not state.verdict.proceeds:
        return False
    for action, rule in (state.newest_policy(registry, size).actions or {}).items():
        permission = Permission(state, action, registry, size, time, values)
        is_over = permission.holder and permission.holder.state in ("done", "closed")
        is_its = includes(rule.actors or (), name, actor.teams)
        if is_over or rule.undoes or not is_its or any(permission.name_refusals()):
            continue
        outdated = chain(
            permission.version_refusals(), permission.age_refusals(permission.claim_checks())
        )
        if any(outdated) and said_yes(permission):
            return True
    return False


def _only_a_person(why: str, hint: str = "") -> Refused:
    return Refused(
        "cannot-reopen", f"{why}, so only a person who may rule on it can reopen it.", hint
    )
