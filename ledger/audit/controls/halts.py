"""Finds actions that got around a halt, by running through it or by a new panel of witnesses."""

import json
import sqlite3
from collections.abc import Iterator, Sequence

from cowitness.common.text import fold
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import ConsensusVerdict, VerdictReceipt
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.verdict.decision import Decision
from cowitness.ledger.audit.controls import past
from cowitness.ledger.audit.findings import Found, exception
from cowitness.storage.transaction import END

SECOND_PANEL = 7 * 86_400 * 10**6

_TABLE = """CREATE TABLE halts (matter, time, start, stop, event, PRIMARY KEY (matter, time, start))
    WITHOUT ROWID"""
_LATEST = """SELECT start, event FROM halts
    WHERE matter = ? AND time BETWEEN ? AND ? AND start < ? AND stop > ?
    ORDER BY time DESC, start DESC LIMIT 1"""


class HaltIndex:
    """Indexes a log's halts by what they were about, on disk so that they take no memory."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._database = sqlite3.connect("")  # a temporary file, gone when it is closed
        self._database.execute(_TABLE)

    def close(self) -> None:
        self._database.close()

    def add(self, state: EventState) -> None:
        """A halt lasts until a PROCEED, or until a person rules the event void."""
        spans: list[list[int]] = []
        for entry in state.entries.values():
            if holds(entry, VerdictReceipt):
                lasting, void = bool(spans) and spans[-1][-1] == END, entry.record.reason == "void"
                if lasting and (void or entry.record.verdict.proceeds):
                    spans[-1][-1] = entry.index
                elif entry.record.verdict.halts and not (lasting or void):
                    spans.append([entry.time, entry.index, END])
        refused = {f"action:{action}" for _, action, _ in state.refusals}
        matters = {*refused, *_matters(state)} if spans else ()
        rows = [(matter, *span, state.event) for matter in matters for span in spans]
        self._database.executemany("INSERT INTO halts VALUES (?, ?, ?, ?, ?)", rows)

    def second_panel(self, state: EventState, attempt: Attempt) -> Found:
        """Finds an action that needed witnesses who were enrolled during a similar halt."""
        action = attempt.authorisation
        opened = state.round_at(action.index).start
        seated = {
            name: _seated(name, opened.index, self._registry)
            for name in (*opened.record.witnesses, *opened.record.oracles)
        }

        def halt_before(entry: Entry[Record]) -> tuple[int, str] | None:
            own = _halt_before(state, opened.index)  # which this round set aside
            if own and own.index < entry.index:
                return own.index, state.event
            times = (opened.time - SECOND_PANEL, entry.time)
            return self._similar(state, action.record.action, times, entry.index, action.index)

        newest_first = sorted(seated, key=lambda name: -seated[name].index)
        if not halt_before(seated[newest_first[0]]):
            return
        if (basis := past.basis_of(state, attempt, self._registry)) is None:
            return
        backing = [name for name in newest_first if name in past.supporters(basis)]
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

    def _similar(
        self, state: EventState, action: str, times: tuple[int, int], before: int, still_at: int
    ) -> tuple[int, str] | None:
        """Returns the entry and the event of the latest similar halt, if there is one.

        It began within `times` and `before` one entry, and was in force `still_at` another. It
        refused the same action, or has the same labels or a field of the same name.
        """
        found = [
            row
            for matter in {f"action:{fold(action)}", *_matters(state)}
            for row in self._database.execute(_LATEST, (matter, *times, before, still_at))
        ]
        return max(found, default=None)


def _matters(state: EventState) -> Iterator[str]:
    if labels := state.manifest.record.labels:
        yield json.dumps(sorted((fold(key), fold(value)) for key, value in labels.items()))
    for words in (words for each in state.rounds for words in each.words.values()):
        yield from (f"field:{fold(name)}" for word in words for name in word.record.fields)


def through_halt(state: EventState) -> Found:
    """Finds actions that ran during a halt: reversible ones, and local ones refused before."""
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
    """Returns the halt in force at an entry. A reopened one lasts until the next verdict."""
    receipt = past.receipt_before(state, index)
    if receipt and receipt.record.verdict is ConsensusVerdict.PENDING:
        began = state.round_at(receipt.index).start.index
        last = past.receipt_before(state, receipt.index)
        return _halt_before(state, began) if last and last.index < began else None
    return receipt if receipt and receipt.record.verdict.halts else None


def _seated(name: str, index: int, registry: Registry) -> Entry[Record]:
    """Returns the last change to a witness's roles, group or organisation, or imposed key."""

    def seat(each: Principal) -> tuple[object, ...]:
        return {"witness", "oracle"}.intersection(each.roles), each.org, each.group

    def matters(last: Principal, now: Principal) -> bool:
        return seat(last) != seat(now) or past.imposed_key(now, registry) is not None

    return past.last_change(name, index, registry, matters)


def _needs(decision: Decision, names: Sequence[str]) -> bool:
    """Whether the decision would fall without these supporters."""
    if decision.is_vote:
        return any(tally.winner is None for tally in decision.recount(names, ()))
    deciding = set(past.supporters(decision))
    if decision.method == "oracle":
        deciding &= decision.inputs.oracles.keys()
    return decision.method != "human" and deciding.issubset(names)
