"""Runs every control over the events, and holds those on who acts as a person and on follow-up.

The controls need no content. `docs/report.md` lists the codes.
"""

from contextlib import closing
from datetime import timedelta
from itertools import chain, takewhile
from typing import cast

from cowitness.common.text import counted, fold
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.records.actions import (
    Approval,
    Authorisation,
    Closure,
    Outcome,
    Release,
    Review,
)
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import (
    Attestation,
    Erasure,
    Escalation,
    Failure,
    Finding,
    Recollection,
    Reopening,
    Resolution,
)
from cowitness.consensus.records.memory import Memory
from cowitness.ledger.audit.controls.duties import actor_and_owners, mixed_duties
from cowitness.ledger.audit.controls.halts import HaltIndex, through_halt
from cowitness.ledger.audit.controls.loosening import loosened_terms
from cowitness.ledger.audit.controls.past import (
    PrincipalHistory,
)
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
_AGENTS_WORK = (Recollection, Attestation, Failure, Finding, Authorisation, Memory)


def find_exceptions(replica: Replica) -> Found:
    """Yields the exceptions event by event, in the order in which the events were opened."""
    relevant: Kinds = (Authorisation, *_PEOPLES_STATEMENTS)
    if not any(replica.counts.kinds[each.kind] for each in relevant):
        return
    history = PrincipalHistory(replica.cache.registry)
    with closing(HaltIndex(replica.cache.registry, history)) as halts:
        # All of them first, since an event may be reopened during the halt of a later one.
        if replica.counts.kinds[Escalation.kind]:
            for state in replica.states(EVENTS, having=(Escalation,)):
                halts.add(cast(EventState, state))
        finder = _Finder(replica, history, halts)
        for state in replica.states(EVENTS, having=relevant):
            yield from finder.examine(cast(EventState, state))


class _Finder:
    def __init__(self, replica: Replica, history: PrincipalHistory, halts: HaltIndex) -> None:
        self._replica, self._history, self._halts = replica, history, halts
        self._registry, self._size = replica.cache.registry, replica.cache.size
        self._firsts: dict[tuple[object, ...], Entry[Record] | None] = {}

    def examine(self, state: EventState) -> Found:
        yield from mixed_duties(state, self._registry)
        for statement in _first_statements(state):
            yield from chain(
                self._agent_as_person(state, statement), self._replaced_key(state, statement)
            )
        for attempt in {each.idempotency_key: each for each in state.attempts.values()}.values():
            yield from chain(
                self._halts.second_panel(state, attempt), self._unreviewed(state, attempt)
            )
        yield from loosened_terms(state, self._registry, self._history)
        yield from chain(through_halt(state), _erased_early(state))

    def _agent_as_person(self, state: EventState, statement: Entry[Record]) -> Found:
        """Finds a person who was or became an agent. A corrected enrolment passes."""
        name = statement.record.by
        earlier = self._history.until(name, statement.index)
        later = self._history.versions[name][len(earlier) :]
        *_, made = takewhile(lambda each: each.principal.human, reversed(earlier))
        back = next((each.entry for each in later if not each.principal.human), None)
        worked = self._first(name, _AGENTS_WORK, earlier[0].entry.index, made.entry.index)
        if back or worked:
            was = f"{name} worked as an agent, and was" if worked else f"{name} was"
            detail = f"{was} made a person by {made.entry.record.by}, and {_did(statement)}."
            detail += f" Then {back.record.by} made it an agent." if back else ""
            shown = [each for each in (worked, made.entry, statement, back) if each]
            yield exception("agent-as-person", state.event, made.entry.record.by, detail, shown)

    def _replaced_key(self, state: EventState, statement: Entry[Record]) -> Found:
        """Finds the first use of a key that an admin replaced, and any use within `NEW_KEY`."""
        name = statement.record.by
        replaced = self._history.until(name, statement.index)[-1].replaced
        if replaced is None:
            return
        if statement.time - replaced.time > NEW_KEY:
            first = self._first(name, tuple(_PEOPLES_STATEMENTS), replaced.index, self._size)
            if first and first.index < statement.index:
                return
        detail = (
            f"{replaced.record.by} replaced the key of {name}, and {_between(replaced, statement)} "
            f"later the new key {_did(statement)}."
        )
        yield exception("replaced-key", state.event, name, detail, [replaced, statement])

    def _unreviewed(self, state: EventState, attempt: Attempt) -> Found:
        action, receipt = attempt.authorisation, state.receipt
        if receipt is None or not state.is_superseded(attempt):
            return
        # Rulebook 1 calls an action superseded even when its very claim has come to stand again.
        if state.verdict.proceeds and receipt.record.claim == action.record.claim:
            return
        looked: list[Entry[Record] | None] = [
            None if state.needs_review(attempt) else attempt.review
        ]
        # Without rulebook 2 there is no review, and an action can be released only once.
        since = action if self._registry.rulebook == 1 else receipt
        checks = (state.released.get(fold(action.record.action)), attempt.closure)
        looked += [each for each in checks if each and each.index > since.index]
        others = (
            each
            for each in looked
            if each
            and each.record.by
            not in actor_and_owners(state, action.record.by, each, self._registry)
        )
        if any(not self._registry.discounts(each, self._size) for each in others):
            return
        detail = (
            f"{action.record.by} ran {action.record.action} on a verdict that no longer stands. "
            "It was not undone, and no one else has reviewed it."
        )
        yield exception(
            "superseded-action", state.event, action.record.by, detail, [action, receipt]
        )

    def _first(self, name: str, kinds: Kinds, start: int, stop: int) -> Entry[Record] | None:
        if (key := (name, kinds, start, stop)) not in self._firsts:
            signed = self._replica.scan(range(start, stop), kinds, by=name)
            self._firsts[key] = next(filter(_counts, signed), None)
        return self._firsts[key]


def _erased_early(state: EventState) -> Found:
    last: Entry[Record] | None = None
    for entry in state.entries.values() if state.erased else ():
        if isinstance(entry.record, Authorisation | Outcome):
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
