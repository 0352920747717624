"""Finds where one person had two parts that rulebook 3 keeps apart (invariant 16).

The rules allow that under `parties_may_rule`, and allowed much of it before an upgrade.
"""

from collections import defaultdict

from cowitness.common.text import fold
from cowitness.consensus.actions.independence import independence_refusals
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.rulebooks import LATEST
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Closure,
    Intent,
    Refusal,
    Release,
)
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import (
    Attestation,
    FindingRecord,
    Reopening,
    Resolution,
    Testimony,
)
from cowitness.consensus.registry import Registry
from cowitness.consensus.rulebook import no_documents
from cowitness.consensus.verdict.values import Values
from cowitness.ledger.audit.controls.past import replayed
from cowitness.ledger.audit.findings import Found, exception

Entries = list[Entry[Record]]

_DID: dict[type[Record], str] = {Approval: "approved", Release: "released", Closure: "closed"}


def mixed_duties(state: EventState, registry: Registry) -> Found:
    rulings: defaultdict[str, Entries] = defaultdict(list)
    for entry in filter(is_ruling, state.entries.values()):
        rulings[entry.record.by].append(entry)
    for name, own in rulings.items():
        yield from _ruled_own_event(state, name, own, registry)
    if rulings and state.approvals.answers:
        yield from _approved_own_ruling(state, rulings, registry)
    yield from _own_action(state, registry)
    yield from _own_verdict(state, registry)


def actor_and_owners(state: EventState, actor: str, registry: Registry, *until: int) -> set[str]:
    """Returns an actor, and whoever owned it from the event's opening to the last of `until`."""
    return {actor, *state.owners(actor, registry, max(until))}


def is_ruling(entry: Entry[Record]) -> bool:
    """A reopening that takes a resolver's right counts as one."""
    return holds(entry, Resolution) or (holds(entry, Reopening) and entry.record.as_resolver)


def _ruled_own_event(state: EventState, name: str, rulings: Entries, registry: Registry) -> Found:
    opener, last = state.manifest.record.by, rulings[-1].index
    parts: defaultdict[str, Entries] = defaultdict(list)
    opener_then = registry.principal_at(opener, last)
    if name == opener:
        parts["its opener"].append(state.manifest)
    elif name in actor_and_owners(state, opener, registry, last) and opener_then.holds("actor"):
        parts[f"the owner of {opener}"].append(state.manifest)
    for start in (each.start for each in state.rounds):
        if name in (*start.record.witnesses, *start.record.oracles):
            parts["a witness" if name in start.record.witnesses else "an oracle"].append(start)
    for intent in (each for each in state.entries.values() if isinstance(each.record, Intent)):
        actor = intent.record.by
        if name in actor_and_owners(state, actor, registry, intent.index, last):
            parts["an actor" if actor == name else f"the owner of {actor}"].append(intent)
    if parts:
        did = "ruled on" if any(holds(each, Resolution) for each in rulings) else "reopened"
        detail = f"{name} {did} this event, and was also {' and '.join(parts)}."
        spoken = (each for each in state.entries.values() if isinstance(each.record, Testimony))
        shown = [*rulings, *(each for each in spoken if each.record.by == name)]
        shown += [each for entries in parts.values() for each in entries]
        yield exception("ruled-own-event", state.event, name, detail, shown)


def _approved_own_ruling(
    state: EventState, rulings: dict[str, Entries], registry: Registry
) -> Found:
    """An approval is looked at when it is given, and again when an action runs on it."""
    found: defaultdict[tuple[str, str], Entries] = defaultdict(list)
    for then, entry in replayed(state, registry):
        given = list(state.attempts[entry.id].approvals) if entry.id in state.attempts else []
        if holds(entry, Approval) and entry.record.request:
            given = [entry]
        given = [each for each in given if each.record.by in rulings]
        authors = then.authors(registry, entry.index) if given else ()
        for approval in (each for each in given if each.record.by in authors):
            name, action = approval.record.by, approval.record.action
            earlier = (each for each in rulings[name] if each.index < entry.index)
            found[name, fold(action)] += [approval, entry, *earlier]
    for (name, action), shown in found.items():
        detail = f"{name} put their own word in the witnesses' place, and also approved {action}."
        yield exception("approved-own-ruling", state.event, name, detail, shown)


def _own_action(state: EventState, registry: Registry) -> Found:
    found: defaultdict[tuple[str, str, str, str], Entries] = defaultdict(list)
    for word in state.entries.values():
        if isinstance(record := word.record, Approval | Release | Closure):
            for actor, tried in _tries(state, word, record).items():
                if record.by in actor_and_owners(state, actor, registry, word.index, tried.index):
                    found[record.by, _DID[type(record)], record.action, actor] += [word, tried]
    for (name, did, action, actor), shown in found.items():
        whose = "their own action" if actor == name else f"the action of their agent {actor}"
        detail = f"{name} {did} {action}, which was {whose}."
        yield exception("own-action", state.event, name, detail, shown)


def _tries(
    state: EventState, word: Entry[Record], record: Approval | Release | Closure
) -> dict[str, Entry[Record]]:
    """Returns by actor the request, run or refusal that a person's statement is about."""
    if isinstance(record, Approval):
        request = state.entries.get(record.request or "")
        return {request.record.by: request} if request else {}
    tries: dict[str, Entry[Record]] = {}
    for entry in state.entries.values():
        tried = entry.record
        if isinstance(tried, Intent | Refusal) and fold(tried.action) == fold(record.action):
            freed = isinstance(record, Release) and isinstance(tried, Authorisation)
            if entry.index < word.index or freed:
                tries[tried.actor if isinstance(tried, Refusal) else tried.by] = entry
    return tries


def _own_verdict(state: EventState, registry: Registry) -> Found:
    """Runs the gate's independence checks again, as if the policy exempted no one."""
    judged = [
        e for e in state.entries.values() if isinstance(e.record, Attestation | FindingRecord)
    ]
    judges = {each.record.by for each in judged}
    doubted = {
        entry.id: entry
        for entry in (each.authorisation for each in state.attempts.values())
        if entry.record.by in judges or state.owners(entry.record.by, registry, entry.index)
    }
    for then, entry in replayed(state, registry) if doubted else ():
        if (action := doubted.get(entry.id)) and (did := _exempted(then, action, registry)):
            actor = action.record.by
            own = actor_and_owners(state, actor, registry, action.index)
            who = " or ".join([actor, *(f"its owner {each}" for each in sorted(own - {actor}))])
            detail = f"{actor} ran {action.record.action}, and {who} had {did}."
            shown = [each for each in then.entries.values() if each.record.by in own]
            yield exception("own-verdict", state.event, actor, detail, [*shown, action])


def _exempted(then: EventState, action: Entry[Authorisation], registry: Registry) -> str | None:
    """Returns what the actor or its owner did that would otherwise have stopped the action."""
    record, values = action.record, Values(then, no_documents)
    asked = _StrictPermission(
        then, record.action, registry, action.index, action.time, values, None
    )
    asked.rules, on_verdict = LATEST, record.receipt is not None
    grant = asked.rule.all_grants[record.grant]
    refusals = independence_refusals(asked, record.by, grant, on_verdict=on_verdict)
    codes = {each.code for each in refusals}
    if "own-verdict" in codes:
        return "decided the event, as its oracle, its verifier or a field's only voter"
    if then.owners(record.by, registry, action.index):
        if "own-event" in codes:
            return "opened the event and chosen who takes part"
        if on_verdict and any(asked.oracle_refusals(record.by)):
            return "set the deadline that an oracle missed"
    return None


class _StrictPermission(Permission):
    """The gate's checks, with an owner counted as its agent whatever the policy says."""

    def with_owners(self, actor: str | None) -> set[str]:
        return {actor, *self.state.owners(actor, self.registry, self.size)} if actor else set()
