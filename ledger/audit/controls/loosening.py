"""Finds the actions that needed a change to the policy, or to a team, after the event opened."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from cowitness.common.text import fold
from cowitness.consensus import parties
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.actions.state import UNLISTED
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.durations import microseconds_in
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.consensus.format.teams import includes
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.actions import Release
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import FindingRecord, Resolution
from cowitness.consensus.registry import Principal, Registry
from cowitness.ledger.audit.controls.duties import is_ruling
from cowitness.ledger.audit.controls.past import last_change, last_tries
from cowitness.ledger.audit.findings import Found, exception

Permits = Callable[[Principal], bool]


def loosened_terms(state: EventState, registry: Registry) -> Found:
    for attempt in last_tries(state):
        yield from _changed_policy(state, attempt, registry)
        yield from _changed_team(state, attempt, registry)


def _changed_policy(state: EventState, attempt: Attempt, registry: Registry) -> Found:
    """Without content, a change is cleared only if it plainly allowed nothing more."""
    action, first = attempt.authorisation, state.rounds[0].version
    used = registry.version(first.policy.name, action.index)
    if used.number == first.number:
        return
    earlier = first.policy.action(action.record.action) or UNLISTED
    later = used.policy.action(action.record.action) or UNLISTED
    if not used.decides_like(first):
        changed = "how events are decided"
    elif (
        (earlier is UNLISTED and first.policy.actions is not None)
        or not _is_as_strict(later, earlier)
        or not any(_meets(attempt, first.policy, earlier, g, registry) for g in earlier.all_grants)
        or _needs_any_claim(later, earlier, action.record.grant)
    ):
        changed = "that action's terms"
    else:
        return
    since = registry.versions(first.policy.name)[first.number : used.number]
    enacted = [registry.entries[each.statement or ""] for each in since]
    admin = enacted[-1].record.by
    detail = (
        f"This event was opened under version {first.number} of {first.policy.name}. "
        f"{action.record.by} ran {action.record.action} under version {used.number}, which "
        f"{admin} added, and which differs in {changed}."
    )
    yield exception(
        "changed-policy", state.event, admin, detail, [state.manifest, *enacted, action]
    )


def _is_as_strict(later: ActionRule, earlier: ActionRule) -> bool:
    """In all but its conditions and approvals."""
    actors = [set(each.actors or ()) for each in (later, earlier)]
    ages = [microseconds_in(each.max_age) if each.max_age else 0 for each in (later, earlier)]
    return (
        later.arguments.items() >= earlier.arguments.items()
        and (not earlier.actors or set() < actors[0] <= actors[1])
        and (not earlier.max_age or 0 < ages[0] <= ages[1])
        and earlier.once_per in (None, later.once_per)
        and later.scope in ("shared", earlier.scope)
        and later.idempotent <= earlier.idempotent
        and later.undoes == earlier.undoes
    )


def _needs_any_claim(later: ActionRule, earlier: ActionRule, place: int) -> bool:
    """Whether it ran on whatever was agreed, where the earlier version wanted a condition."""
    said = later.all_grants[place].any_claim
    return said and any(map(earlier.runs_on_any_agreement, earlier.all_grants))


def _meets(
    attempt: Attempt, policy: ConsensusPolicy, rule: ActionRule, grant: Grant, registry: Registry
) -> bool:
    """Whether the conditions that held and the approvals that it ran on are enough for a grant."""
    counted = [
        each
        for each in attempt.approvals
        if attempt.authorisation.time - each.time <= grant.approval_microseconds
        and parties.may_approve(policy, grant, _signer(each, registry))
    ]
    held = all(each in attempt.conditions for each in (*rule.when, *grant.when))
    return held and len(counted) >= grant.approvals


def _changed_team(state: EventState, attempt: Attempt, registry: Registry) -> Found:
    action, opened = attempt.authorisation, state.manifest.index

    def is_new(word: Entry[Record], permits: Permits) -> bool:
        """Whether its signer could give it only through a team that they had joined since."""
        signer = _signer(word, registry)
        if signer.index < opened:
            return False
        before = registry.history(signer.name, opened, opened)
        then = replace(signer, teams=before[0].teams if before else ())
        return permits(signer) and not permits(then)

    policy = state.newest_policy(registry, action.index)
    rule = state.rule(action.record.action, registry, action.index)
    grant = rule.all_grants[action.record.grant]
    new: list[Entry[Record]] = [
        each
        for each in attempt.approvals
        if is_new(each, partial(parties.may_approve, policy, grant))
    ]
    if len(attempt.approvals) - len(new) >= grant.approvals:
        new = []
    new += [word for word, may in _rights_used(state, attempt, registry) if is_new(word, may)]
    for name in dict.fromkeys(each.record.by for each in new):
        words = [each for each in new if each.record.by == name]
        joined = last_change(name, words[0].index, registry, _joins_team)
        admin = joined.record.by
        detail = (
            f"After this event was opened, {admin} gave {name} a new team. Without it, they could "
            f"not have had their part when {action.record.by} ran {action.record.action}."
        )
        shown = [state.manifest, joined, *words, action]
        yield exception("changed-team", state.event, admin, detail, shown)


def _joins_team(last: Principal, now: Principal) -> bool:
    return not set(now.teams) <= set(last.teams)


def _rights_used(
    state: EventState, attempt: Attempt, registry: Registry
) -> Iterator[tuple[Entry[Record], Permits]]:
    """Yields an action and the statements that it rests on, each with who may sign it."""
    action = attempt.authorisation
    if actors := state.rule(action.record.action, registry, action.index).actors:
        yield action, lambda actor: includes(actors, actor.name, actor.teams)
    began = state.round_at(action.index).start.index
    for entry in state.entries.values():
        if entry.index > action.index:
            return
        if isinstance(entry.record, FindingRecord | Resolution) and entry.index < began:
            continue
        policy = state.round_at(entry.index).version.policy
        if holds(entry, FindingRecord) and entry.record.claim:
            yield entry, partial(_may_verify, policy)
        elif is_ruling(entry):
            yield entry, partial(parties.may_rule, policy)
        elif holds(entry, Release) and fold(entry.record.action) == fold(action.record.action):
            yield entry, partial(parties.may_rule, policy)
            newest = state.newest_policy(registry, entry.index)
            rule = state.rule(entry.record.action, registry, entry.index)
            for grant in rule.all_grants if entry.record.lifts else ():
                yield entry, partial(parties.may_approve, newest, grant)


def _may_verify(policy: ConsensusPolicy, verifier: Principal) -> bool:
    return policy.permits("verifier", verifier.name, verifier.teams)


def _signer(word: Entry[Record], registry: Registry) -> Principal:
    """Returns the signer, as enrolled at the time of signing."""
    return registry.principal_at(word.record.by, word.index)
