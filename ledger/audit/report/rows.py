"""Fills the tables from the auditor's own replica, so they hold only what the audit checked.

Subjects are read a page at a time. Only the counts per day, witness and importer stay in memory.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import cast

from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.pairs import PairState
from cowitness.consensus.memory.rooms import ROOMS, RoomState
from cowitness.consensus.records.admin import Revocation
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import Escalation, Failure, Reopening, Resolution
from cowitness.consensus.verdict.decision import REASONS, Decision
from cowitness.consensus.verdict.inputs import Blank
from cowitness.ledger.audit.expectations import Period
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.audit.replay.replica import Replica
from cowitness.ledger.audit.replay.source import stretches
from cowitness.ledger.audit.report import activity
from cowitness.ledger.audit.report.document import Row, Table, timestamp
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import moment


class Gatherer:
    def __init__(self, replica: Replica, tables: Mapping[str, Table], period: Period) -> None:
        self._replica, self._period = replica, period
        self._transaction, self._tables = replica.transaction, tables
        self._registry, self._size = replica.cache.registry, replica.cache.size
        self._days: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._witnesses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._imports: dict[tuple[str, str], Row] = {}

    def span(self) -> tuple[str, str]:
        first, last = (self._entries(at, at + 1)[0].time for at in (0, self._size - 1))
        return timestamp(first), timestamp(last)

    def gather(self, audit: AuditReport) -> None:
        for state in self._replica.states(EVENTS):
            self._event(cast(EventState, state))
        self._counts("verdicts_over_time", "day", self._days)
        self._counts("witnesses", "witness", self._witnesses)
        for row in self._imports.values():
            self._tables["imports"].add(**row)
        self._keys(audit)
        self._in_period("privilege_changes", activity.privilege_changes(self._registry))
        self._conflicts()
        self._erasures(audit.erasures)

    def _event(self, state: EventState) -> None:
        decision = state.decision(self._registry, self._size)
        outcome = _outcome(decision)
        day = self._days[timestamp(state.manifest.time)[:10]]
        day.update(["events", outcome])
        day["ever_halted"] += any(
            holds(entry, Escalation) and entry.record.reason != "void"
            for entry in state.entries.values()
        )
        if not state.erased:
            self._waits_for_person(state, decision)
        if outcome == "pending" and not state.erased:
            deadline = state.terms and state.terms.deadline
            self._tables["pending_events"].add(
                event=state.event,
                policy=state.policy.name,
                reason=REASONS[decision.reason or ""],
                awaits=[name for name in decision.inputs.witnesses if _is_silent(state, name)],
                deadline=timestamp(deadline) if isinstance(deadline, int) else None,
                **_place(state.manifest),
            )
        self._in_period("actions", activity.actions(state, self._registry))
        self._in_period("rulings", activity.rulings(state, self._registry, self._size))
        self._in_period("reopenings", activity.reopenings(state))
        self._in_period("failures", activity.failures(state))
        self._in_period("refusals", activity.refusals(state))
        self._testimony(state, decision)
        self._actions(state)
        self._imported(state)

    def _waits_for_person(self, state: EventState, decision: Decision) -> None:
        row = {"event": state.event, "policy": state.policy.name}
        table = self._tables["open_escalations"]
        if _outcome(decision) == "halted" and state.receipt:
            table.add(**row, reason=REASONS[decision.reason or ""], **_place(state.receipt))
        elif why := LoadedEvent(state, self._registry, self._size, None).held_up(decision):
            entries = list(state.entries.values())
            causes = [e for e in entries if isinstance(e.record, Resolution | Reopening | Failure)]
            # An oracle's silence has no entry of its own.
            table.add(**row, reason=why, **_place((causes or entries)[-1]))

    def _in_period(self, key: str, rows: activity.Rows) -> None:
        for entry, row in rows:
            if moment(entry.time) in self._period:
                self._tables[key].add(**row, **_place(entry))

    def _testimony(self, state: EventState, decision: Decision) -> None:
        differing = set(decision.dissenters())
        for name, held in decision.inputs.witnesses.items():
            late = [word for word in state.words.get(name, []) if state.is_late(word)]
            claims = [word.record.fields for word in late if word.claim]
            counts = self._witnesses[name]
            counts["events"] += 1
            counts["silent"] += _is_silent(state, name)
            counts["failed"] += name in state.failed()
            counts["abstained"] += held.ballot is Blank.ABSTAINED
            counts["late"] += bool(late)
            counts["equivocated"] += held.equivocated
            if decision.fields and (held.fields or held.equivocated or claims):
                counts["compared"] += 1
                counts["dissented"] += name in differing or any(
                    decision.differs(claim) for claim in claims
                )

    def _actions(self, state: EventState) -> None:
        for attempt in state.attempts.values():
            record = attempt.authorisation.record
            row = {"event": state.event, "action": record.action, "by": record.by}
            row |= {"state": attempt.state, **_place(attempt.authorisation)}
            if state.needs_person(attempt):
                self._tables["actions_in_doubt"].add(**row)
            if record.receipt and state.is_superseded(attempt):
                relied_on = state.entries[record.receipt].index
                self._tables["actions_superseded"].add(**row, relied_on=relied_on)

    def _imported(self, state: EventState) -> None:
        entries = state.entries.values()
        found = [entry.index for entry in entries if getattr(entry.record, "imported", False)]
        if not found:
            return
        by, policy = state.manifest.record.by, state.policy.name
        row = self._imports.setdefault((by, policy), {"by": by, "policy": policy})
        row["events"] = row.get("events", 0) + 1
        row["records"] = row.get("records", 0) + len(found)
        row["first_entry"] = min(row.get("first_entry", found[0]), found[0])
        row["last_entry"] = max(row.get("last_entry", 0), found[-1])

    def _counts(self, key: str, column: str, counts: Mapping[str, Counter[str]]) -> None:
        table = self._tables[key]
        for name in sorted(counts):
            table.add(**{each: counts[name][each] for each in table.columns} | {column: name})

    def _keys(self, audit: AuditReport) -> None:
        for key in map(str, self._registry.ledger_keys):
            self._tables["ledger_keys"].add(key=key, trusted=key == audit.trusted_key)
        for entry in self._registry.entries.values():
            if holds(entry, Revocation):
                record = entry.record
                self._tables["revocations"].add(
                    principal=record.name, by=record.by, since=record.since, **_place(entry)
                )

    def _conflicts(self) -> None:
        for room in (cast(RoomState, state).terms.room for state in self._replica.states(ROOMS)):
            for state in self._replica.states(lists.in_room("conflicts", room)):
                pair = cast(PairState, state)
                self._tables["open_conflicts"].add(room=room, conflict=pair.id, **_place(pair.link))

    def _erasures(self, on_record: int) -> None:
        table = self._tables["erasures"]
        for stretch in stretches(0, self._size):
            if table.count == on_record:
                return
            for entry in self._entries(stretch.start, stretch.stop):
                if (subject := entry.record.erases()) and entry.record.by != LEDGER:
                    table.add(subject=subject, by=entry.record.by, **_place(entry))

    def _entries(self, start: int, stop: int) -> list[Entry[Record]]:
        return [Entry.parse(raw, verified=True) for raw in self._transaction.entries(start, stop)]


def _is_silent(state: EventState, name: str) -> bool:
    return name not in state.words and name not in state.failures


def _outcome(decision: Decision) -> str:
    if decision.method == "human":
        return "ruled" if decision.fields else "void"
    if decision.verdict.proceeds:
        return "single" if decision.method == "single" else "agreed"
    return "halted" if decision.verdict.halts else "pending"


def _place(entry: Entry[Record]) -> Row:
    return {"entry": entry.index, "time": timestamp(entry.time)}
