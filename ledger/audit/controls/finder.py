"""Runs every control over the events, and holds those on who acts as a person and on follow-up.

The controls need no content. `docs/report.md` lists the codes.
"""

from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from functools import cache

from cowitness.common.text import counted, fold
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Closure,
    Outcome,
    Release,
    Review,
    ShadowCall,
)
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import (
    Attestation,
    Erasure,
    Escalation,
    Failure,
    FindingRecord,
    Recollection,
    Reopening,
    Resolution,
)
from cowitness.consensus.records.memory import NewMemory
from cowitness.consensus.registry import Registry
from cowitness.ledger.audit.controls.duties import actor_and_owners, mixed_duties
from cowitness.ledger.audit.controls.halts import HaltIndex, through_halt
from cowitness.ledger.audit.controls.loosening import loosened_terms
from cowitness.ledger.audit.controls.past import imposed_key, last_change, last_tries
from cowitness.ledger.audit.findings import Found, exception
from cowitness.ledger.audit.replay.replica import Kinds, Replica

DAY = 86_400 * 10**6
EARLY_ERASURE = DAY
NEW_KEY = 30 * DAY

_PEOPLES_STATEMENTS: dict[type[Record], str] = {
    Resolution: "ruled",
    Reopening: "reopened the event",
    Approval: "approved",
    Closure: "closed an action",
    Release: "released an action",
    Review: "reviewed an action",
}
_AGENTS_WORK = (
    Recollection,
    Attestation,
    Failure,
    FindingRecord,
    Authorisation,
    ShadowCall,
    NewMemory,
)


def find_exceptions(replica: Replica, visit: Callable[[EventState], None] | None) -> Found:
    """Yields the exceptions event by event, in the order in which the events were opened.

    `visit` is given every event, so that a report need not load them all again.
    """
    registry, people = replica.cache.registry, _PersonControls(replica)
    with closing(HaltIndex(registry)) as halts:
        # All of them first, since an event may be reopened during the halt of a later one.
        for state in replica.events(having=(Escalation,)):
            halts.add(state)
        kinds: Kinds = (Authorisation, ShadowCall, *_PEOPLES_STATEMENTS)
        for state in replica.events(having=() if visit else kinds):
            yield from _not_gated(state)
            yield from mixed_duties(state, registry)
            for statement in _first_statements(state):
                yield from people.agent_as_person(state, statement)
                yield from people.replaced_key(state, statement)
            for attempt in last_tries(state):
                yield from halts.second_panel(state, attempt)
                yield from _unreviewed(state, attempt, registry, replica.cache.size)
            yield from loosened_terms(state, registry)
            yield from through_halt(state)
            yield from _erased_early(state)
            if visit:
                visit(state)


class _PersonControls:
    """Finds statements that may not be a person's own. It scans the log once for each question."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._registry, self._size = replica.cache.registry, replica.cache.size
        self._first = cache(self._find_first)

    def agent_as_person(self, state: EventState, statement: Entry[Record]) -> Found:
        """Finds a person who was or became an agent. A corrected enrolment passes."""
        name, registry = statement.record.by, self._registry
        made = last_change(name, statement.index, registry, lambda last, _: not last.human)
        later = registry.signer_since(statement, self._size)
        back = next((registry.entries[each.statement] for each in later if not each.human), None)
        enrolled = registry.history(name, 0, statement.index)[0].index
        worked = self._first(name, _AGENTS_WORK, range(enrolled, made.index))
        if back or worked:
            was = f"{name} worked as an agent, and was" if worked else f"{name} was"
            detail = f"{was} made a person by {made.record.by}, and {_did(statement)}."
            detail += f" Then {back.record.by} made it an agent." if back else ""
            shown = [each for each in (worked, made, statement, back) if each]
            yield exception("agent-as-person", state.event, made.record.by, detail, shown)

    def replaced_key(self, state: EventState, statement: Entry[Record]) -> Found:
        """Finds the first use of a key that an admin replaced, and any use within `NEW_KEY`."""
        name, registry = statement.record.by, self._registry
        newest_first = reversed(registry.history(name, 0, statement.index))
        replaced = next(filter(None, (imposed_key(each, registry) for each in newest_first)), None)
        if replaced is None:
            return
        if statement.time - replaced.time > NEW_KEY:
            first = self._first(name, tuple(_PEOPLES_STATEMENTS), range(replaced.index, self._size))
            if first and first.index < statement.index:
                return
        detail = (
            f"{replaced.record.by} replaced the key of {name}, and {_between(replaced, statement)} "
            f"later the new key {_did(statement)}."
        )
        yield exception("replaced-key", state.event, name, detail, [replaced, statement])

    def _find_first(self, name: str, kinds: Kinds, among: range) -> Entry[Record] | None:
        return next(filter(_counts, self._replica.scan(among, kinds, by=name)), None)


def _not_gated(state: EventState) -> Found:
    """Finds each shadow call, and each action that the gate let run after one with no release."""
    for run in state.shadow_runs.values():
        actor, action = run.call.record.by, run.call.record.action
        result = run.outcome.record.result if run.outcome else "not on record"
        detail = f"{actor} ran {action} in shadow, without the gate. Its outcome is {result}."
        yield exception("not-gated", state.event, actor, detail, [run.call])
    for again in (each.authorisation for each in last_tries(state)):
        actor, action = again.record.by, again.record.action
        earlier = [
            run.call
            for run in state.shadow_runs.values()
            if fold(run.call.record.action) == fold(action)
            and run.call.index < again.index
            and not (run.release and run.release.index < again.index)
        ]
        if earlier:
            detail = f"{actor} ran {action}, which {earlier[0].record.by} had run in shadow."
            yield exception("ran-after-shadow", state.event, actor, detail, [earlier[0], again])


def _unreviewed(state: EventState, attempt: Attempt, registry: Registry, size: int) -> Found:
    """Finds a superseded action that no one but its actor, or its owner, has looked at."""
    action, receipt, actor = attempt.authorisation, state.receipt, attempt.authorisation.record.by
    if receipt is None or not state.is_superseded(attempt):
        return
    # Rulebook 1 calls an action superseded even when its very claim has come to stand again.
    if state.verdict.proceeds and receipt.record.claim == action.record.claim:
        return
    # Without rulebook 2 there is no review, and an action can be released only once.
    since = action if registry.rulebook == 1 else receipt
    checks = (state.released.get(fold(action.record.action)), attempt.closure)
    looked: list[Entry[Record]] = [each for each in checks if each and each.index > since.index]
    if attempt.review and not state.needs_review(attempt):
        looked.append(attempt.review)
    for each in looked:
        is_own = each.record.by in actor_and_owners(state, actor, registry, each.index)
        if not is_own and not registry.discounts(each, size):
            return
    detail = (
        f"{actor} ran {action.record.action} on a verdict that no longer stands. "
        "It was not undone, and no one else has reviewed it."
    )
    yield exception("superseded-action", state.event, actor, detail, [action, receipt])


def _erased_early(state: EventState) -> Found:
    last: Entry[Record] | None = None
    for entry in state.entries.values() if state.erased else ():
        if isinstance(entry.record, Authorisation | ShadowCall | Outcome):
            last = entry
        elif holds(entry, Erasure) and last and entry.time - last.time < EARLY_ERASURE:
            detail = (
                f"{entry.record.by} erased this event {_between(last, entry)} after its action."
            )
            yield exception("erased-early", state.event, entry.record.by, detail, [last, entry])


def _first_statements(state: EventState) -> list[Entry[Record]]:
    """Returns each key's first statement of a kind that only a person may make."""
    first: dict[object, Entry[Record]] = {}
    for entry in state.entries.values():
        if type(entry.record) in _PEOPLES_STATEMENTS and _counts(entry):
            first.setdefault(entry.envelope.key.raw, entry)
    return list(first.values())


def _counts(entry: Entry[Record]) -> bool:
    """Leaves out denials, which allow nothing, and reopenings that took no person."""
    if holds(entry, Approval):
        return entry.record.answer == "approved"
    return not holds(entry, Reopening) or entry.record.as_resolver


def _did(statement: Entry[Record]) -> str:
    return _PEOPLES_STATEMENTS[type(statement.record)]


def _between(earlier: Entry[Record], later: Entry[Record]) -> str:
    passed = timedelta(microseconds=later.time - earlier.time)
    for unit in ("day", "hour", "minute"):
        if whole := passed // timedelta(**{f"{unit}s": 1}):
            return counted(whole, unit)
    return "less than a minute"
