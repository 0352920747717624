"""Finds what the rules allowed and an auditor must still ask about. It needs no content.

`docs/report.md` lists the codes.
"""

from collections.abc import Iterator, Sequence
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
    ConsensusVerdict,
    Erasure,
    Escalation,
    Failure,
    Finding,
    Recollection,
    Reopening,
    Resolution,
    VerdictReceipt,
)
from cowitness.consensus.records.memory import Memory
from cowitness.consensus.verdict.decision import Decision
from cowitness.ledger.audit.controls.duties import mixed_duties, one_with
from cowitness.ledger.audit.controls.halts import Halts
from cowitness.ledger.audit.controls.loosening import loosened_terms
from cowitness.ledger.audit.controls.past import (
    PrincipalHistory,
    PrincipalVersion,
    basis_of,
    receipt_before,
    supporters,
)
from cowitness.ledger.audit.findings import AuditException, exception
from cowitness.ledger.audit.replay.replica import Kinds, Replica

DAY = 86_400 * 10**6
EARLY_ERASURE = DAY
SECOND_PANEL = 7 * DAY
NEW_KEY = 30 * DAY

_PEOPLES_WORDS: dict[type[Record], str] = {
    Resolution: "ruled",
    Reopening: "reopened the event",
    Approval: "approved",
    Closure: "closed an action",
    Release: "released an action",
    Review: "reviewed an action",
}
_AGENTS_WORK = (Recollection, Attestation, Failure, Finding, Authorisation, Memory)

Found = Iterator[AuditException]


def find_exceptions(replica: Replica) -> Found:
    """By event, in the order in which those were opened."""
    telling: Kinds = (Authorisation, *_PEOPLES_WORDS)
    if not any(replica.counts.kinds[each.kind] for each in telling):
        return
    with closing(Halts()) as halts:
        # All of them first, since an event may be reopened during the halt of a later one.
        if replica.counts.kinds[Escalation.kind]:
            for state in replica.states(EVENTS, having=(Escalation,)):
                halts.add(cast(EventState, state))
        finder = _Finder(replica, halts)
        for state in replica.states(EVENTS, having=telling):
            yield from finder.examine(cast(EventState, state))


class _Finder:
    def __init__(self, replica: Replica, halts: Halts) -> None:
        self._replica, self._halts = replica, halts
        self._registry, self._size = replica.cache.registry, replica.cache.size
        self._history = PrincipalHistory(self._registry)
        self._firsts: dict[tuple[object, ...], Entry[Record] | None] = {}

    def examine(self, state: EventState) -> Found:
        yield from mixed_duties(state, self._registry)
        for word in _first_words(state):
            yield from chain(self._agent_as_person(state, word), self._replaced_key(state, word))
        for attempt in {each.idempotency_key: each for each in state.attempts.values()}.values():
            yield from chain(self._second_panel(state, attempt), self._unreviewed(state, attempt))
        yield from loosened_terms(state, self._registry, self._history)
        yield from chain(_through_halt(state), _erased_early(state))

    def _agent_as_person(self, state: EventState, word: Entry[Record]) -> Found:
        """Someone whose enrolment merely lacked --human at first has done no agent's work."""
        name = word.record.by
        earlier = self._history.until(name, word.index)
        later = self._history.versions[name][len(earlier) :]
        *_, made = takewhile(lambda each: each.principal.human, reversed(earlier))
        back = next((each.entry for each in later if not each.principal.human), None)
        worked = self._first(name, _AGENTS_WORK, earlier[0].entry.index, made.entry.index)
        if back or worked:
            was = f"{name} worked as an agent, and was" if worked else f"{name} was"
            detail = f"{was} made a person by {made.entry.record.by}, and {_did(word)}."
            detail += f" Then {back.record.by} made it an agent." if back else ""
            shown = [each for each in (worked, made.entry, word, back) if each]
            yield exception("agent-as-person", state.event, made.entry.record.by, detail, shown)

    def _replaced_key(self, state: EventState, word: Entry[Record]) -> Found:
        """A key that was really lost is replaced in the same way, so in time its use passes."""
        name = word.record.by
        replaced = self._history.until(name, word.index)[-1].replaced
        if replaced is None:
            return
        if word.time - replaced.time > NEW_KEY:
            first = self._first(name, tuple(_PEOPLES_WORDS), replaced.index, self._size)
            if first and first.index < word.index:
                return
        detail = (
            f"{replaced.record.by} replaced the key of {name}, and {_between(replaced, word)} "
            f"later the new key {_did(word)}."
        )
        yield exception("replaced-key", state.event, name, detail, [replaced, word])

    def _second_panel(self, state: EventState, attempt: Attempt) -> Found:
        action = attempt.authorisation
        opened = state.round_at(action.index).start
        seated = {
            name: _seated(self._history.until(name, opened.index))
            for name in (*opened.record.witnesses, *opened.record.oracles)
        }

        def halt_before(entry: Entry[Record]) -> tuple[int, str] | None:
            own = _halt_before(state, opened.index)  # which this round set aside
            if own and own.index < entry.index:
                return own.index, state.event
            times = (opened.time - SECOND_PANEL, entry.time)
            return self._halts.like(state, action.record.action, times, entry.index, action.index)

        newest_first = sorted(seated, key=lambda name: -seated[name].index)
        if not halt_before(seated[newest_first[0]]):
            return
        if (basis := basis_of(state, attempt, self._registry)) is None:
            return
        backing = [name for name in newest_first if name in supporters(basis)]
        for count in range(1, len(backing) + 1):
            if _needs(basis, new := backing[:count]) and (halt := halt_before(seated[new[-1]])):
                new = sorted(name for name in backing if seated[name].index > halt[0])
                detail = (
                    f"While {halt[1]} was halted, new witnesses ({', '.join(new)}) were enrolled "
                    f"and carried this event. {action.record.by} ran {action.record.action} on it."
                )
                shown = [*(seated[name] for name in new), opened, action]
                admin = shown[0].record.by
                yield exception("second-panel", state.event, admin, detail, shown, halt[0])
                return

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
            and each.record.by not in one_with(state, action.record.by, each, self._registry)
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


def _through_halt(state: EventState) -> Found:
    """A local action is no concern of the others', unless it was first tried as one that is."""
    for action in (each.authorisation for each in state.attempts.values()):
        record = action.record
        if record.recollection is None:
            continue
        refused = any(fold(record.action) == name for _, name, _ in state.refusals)
        halt = _halt_before(state, action.index)
        if halt and (record.scope == "reversible" or refused):
            detail = (
                f"While the event was halted, {record.by} ran {record.action} as {record.scope}, "
                "on its own word."
            )
            yield exception("through-halt", state.event, record.by, detail, [halt, action])


def _halt_before(state: EventState, index: int) -> Entry[VerdictReceipt] | None:
    """The halt that stands before an entry. One that was reopened lasts until the next verdict."""
    receipt = receipt_before(state, index)
    if receipt and receipt.record.verdict is ConsensusVerdict.PENDING:
        began = state.round_at(receipt.index).start.index
        last = receipt_before(state, receipt.index)
        return _halt_before(state, began) if last and last.index < began else None
    return receipt if receipt and receipt.record.verdict.halts else None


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


def _first_words(state: EventState) -> list[Entry[Record]]:
    """Each key's first use for what only a person may do."""
    first: dict[object, Entry[Record]] = {}
    for entry in state.entries.values():
        if type(entry.record) in _PEOPLES_WORDS and _counts(entry):
            first.setdefault(entry.envelope.key.raw, entry)
    return list(first.values())


def _counts(entry: Entry[Record]) -> bool:
    """A denial lets nothing through, and a reopening by the opener's right takes no person."""
    if holds(entry, Approval):
        return entry.record.answer == "approved"
    return not holds(entry, Reopening) or entry.record.as_resolver


def _seated(terms: Sequence[PrincipalVersion]) -> Entry[Record]:
    """Since when a principal has had the say that it has. Its own rotations change nothing."""

    def say(each: PrincipalVersion) -> tuple[object, ...]:
        roles = {"witness", "oracle"}.intersection(each.principal.roles)
        return (
            roles,
            each.principal.org,
            each.principal.group,
            each.replaced and each.replaced.index,
        )

    return next(
        each.entry
        for at, each in reversed(list(enumerate(terms)))
        if at == 0 or say(terms[at - 1]) != say(each)
    )


def _needs(decision: Decision, names: Sequence[str]) -> bool:
    """Whether it would not stand without those of its supporters."""
    if decision.is_vote:
        return any(tally.winner is None for tally in decision.recount(names, ()))
    deciding = set(supporters(decision))
    if decision.method == "oracle":
        deciding &= decision.inputs.oracles.keys()
    return decision.method != "human" and deciding.issubset(names)


def _did(word: Entry[Record]) -> str:
    return _PEOPLES_WORDS[type(word.record)]


def _between(earlier: Entry[Record], later: Entry[Record]) -> str:
    passed = timedelta(microseconds=later.time - earlier.time)
    for unit in ("day", "hour", "minute"):
        if whole := passed // timedelta(**{f"{unit}s": 1}):
            return counted(whole, unit)
    return "less than a minute"
