"""Keeps an actor, and its owner, from having any say in its own action (invariant 16)."""

from cowitness.common.errors import ActionRefused
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions.claim_checks import Refusals
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.format.permissions import Grant
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.vote import VoteCount


def independence_refusals(
    permission: Permission, actor: str, grant: Grant, *, on_verdict: bool
) -> Refusals:
    """Refuses an action for which its actor ruled, decided, chose the panel or gave a release."""
    state, policy, own = permission.state, permission.policy, permission.with_owners(actor)

    def refusal(code: str, who: set[str], did: str) -> ActionRefused:
        me = quoted(actor)
        name = me if actor in who else f"{quoted(min(who))}, who counts as {me},"
        hint = "Do not take this action."
        return ActionRefused(code, f"{name} {did}, so someone else must act on it.", hint)

    checks_rulers = permission.rules.parties_cannot_rule and not state.policy.parties_may_rule
    rulers = state.rulers(permission.registry, permission.size) if checks_rulers else set()
    if who := rulers & {actor, *own}:
        yield refusal("own-ruling", who, "ruled on this event, or reopened it")
    if not own:
        return

    def is_own(name: str) -> bool:
        """A person who acts has no more use of their agent's word than it has of theirs."""
        return name in own or actor in permission.with_owners(name)

    for decision in (permission.decision, permission.present) if on_verdict else ():
        if who := set(filter(is_own, _deciders(permission, decision))):
            yield refusal("own-verdict", who, "decided this event, as its oracle or verifier")
        for tally in _votes(decision):
            voters = [name for name in tally.said if decision.policy.weight(name, tally.field)]
            if all(map(is_own, voters)):
                question = quoted(tally.field) if tally.field else "the claim"
                yield refusal("own-verdict", set(voters), f"alone voted on {question}")
    opener, chose_orgs = state.manifest.record.by, bool(state.manifest.record.orgs)
    listed = policy.permits("opener", opener, permission.teams_of(opener))
    if opener in own and not policy.lets_opener_act(grant, listed=listed, chose_orgs=chose_orgs):
        yield refusal("own-event", {opener}, "opened this event and chose who takes part")
    releases = [each.release for each in state.attempts_at(permission.action)[-1:]]
    releases.append(state.released.get(fold(permission.action)))
    if not permission.holder and (who := own & {each.record.by for each in releases if each}):
        yield refusal("own-release", who, "released this action")


def _deciders(permission: Permission, decision: Decision) -> set[str]:
    """The oracles or verifiers whose word it rests on."""
    inputs, methods = decision.inputs, {each.method for each in decision.layers}
    if "oracle" in methods:
        return {name for name, held in inputs.oracles.items() if held.fields}
    upholding = (each.id for each in inputs.findings if each.result == "upheld")
    return {permission.state.entries[each].record.by for each in upholding if "verifier" in methods}


def _votes(decision: Decision) -> list[VoteCount]:
    """Those that gave it a value. A field with `from` is voted on even by a panel of one."""
    single = decision.policy.form.voters if decision.method == "single" else ()
    won = (tally for tally in decision.tallies if tally.winner)
    return [tally for tally in won if decision.votes_on(tally.field) or tally.field in single]
