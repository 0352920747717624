"""An event's whole state, and the lists on which events appear."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.events.kinds.base import RULES, EventRules
from cowitness.consensus.events.required import receipts_due
from cowitness.consensus.records.actions import Outcome, Refusal, ShadowCall
from cowitness.consensus.records.admin import Revocation
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import (
    EVENT,
    ConsensusVerdict,
    Erasure,
    Failure,
    Manifest,
    ManifestReceipt,
    Reopening,
)
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Documents, Subjects

# The lists that an event can appear in. A reader checks each event that it finds there.
EVENTS, HALTED, DUE = "events", "halted", "due"
BRIEFED, IN_DOUBT, SUPERSEDED = "briefed", "in-doubt", "superseded"
REQUESTED, FAILING = "requested", "failing"
UNDENIED = "undenied"  # by the latest request's entry and not the event's, so it takes no filter
READABLE_LISTS = (EVENTS, HALTED, IN_DOUBT, SUPERSEDED, REQUESTED, FAILING, UNDENIED)
"""The rest are the ledger's own."""

_SHOWN_TO_THE_BLIND = (Manifest, Reopening, ManifestReceipt, Erasure)


class EventState(ActionState):
    """An event as a subject of the log: the lists that it is on, and who may read it.

    Each entry is admitted and applied by the rules of its kind.
    """

    def rules_of(self, entry: Entry[Record], registry: Registry) -> EventRules[Any]:
        return RULES[type(entry.record)](self, entry, registry)

    def check(self, entry: Entry[Record], subjects: Subjects, documents: Documents) -> None:
        self.rules_of(entry, subjects.registry).check(subjects, documents)

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        self.rules_of(entry, registry).apply()

    def required_records(self, entry: Entry[Record], registry: Registry) -> list[Record]:
        if isinstance(entry.record, Revocation):  # of a key that signed one of its entries
            return receipts_due(self, registry, entry)
        return self.rules_of(entry, registry).required()

    def lists(self) -> Mapping[str, int]:
        if self._manifest is None:
            return {}
        opened = self._manifest.index
        places = {EVENTS: opened}
        if self._may_wait_for_person():
            places[HALTED] = opened
        if self.failures and self.failed() and not self.erased:
            places[FAILING] = opened
        if self.brief and not self.verdict.proceeds:
            places[BRIEFED] = opened
        if self.verdict is ConsensusVerdict.PENDING:
            times = [time for time in (self._deadline_due(), self._lapse_due()) if time is not None]
            if times:
                places[DUE] = min(times)
        if any(map(self.needs_person, self.attempts.values())):
            places[IN_DOUBT] = opened
        if any(map(self.needs_review, self.attempts.values())):
            places[SUPERSEDED] = opened
        if not self.erased and any(
            each.rules.approvals_are_personal or self._is_current(each)
            for each in self.approvals.requests.values()
        ):
            places[REQUESTED] = opened
            latest = (e for e in self.approvals.undenied() if e.rules.approvals_are_personal)
            if asked := [each.entry.index for each in latest if self._is_current(each)]:
                places[UNDENIED] = max(asked)
        return places

    def known_to(self, principal: Principal, subjects: Subjects) -> bool:
        """A verifier learns of an event from its brief."""
        briefed = self.brief is not None and self.may_verify(principal.name, subjects.registry)
        return briefed or super().known_to(principal, subjects)

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        if self._manifest is None or reader.revoked:
            return []
        entries = list(self.entries.values())
        if reader.holds("auditor") and not self.is_blind_to(reader.name):
            return entries
        opened = self._manifest
        is_shut_out = not opened.record.admits(reader.org) or reader.replaced_at > opened.index
        if is_shut_out or not self._takes_part(reader, subjects.registry):
            return []
        if self.is_blind_to(reader.name):
            return [
                each
                for each in entries
                if isinstance(each.record, _SHOWN_TO_THE_BLIND)
                or (isinstance(each.record, Failure) and each.record.by == reader.name)
            ]
        if reader.name in self.speakers() - self.words.keys() and not reader.holds("actor"):
            return [each for each in entries if not self.gives_away(each.record, reader.name)]
        return entries

    def gives_away(self, record: Record, witness: str = "") -> bool:
        """Whether it would show a witness the arguments of a call, which it could then echo."""
        if isinstance(record, Refusal):
            return record.content is not None and record.actor != witness
        ends_shadow_call = isinstance(record, Outcome) and record.authorisation in self.shadow_runs
        return (ends_shadow_call or isinstance(record, ShadowCall)) and record.by != witness

    def _may_wait_for_person(self) -> bool:
        """Whether it may be halted or held up. This errs towards yes, and a reader checks.

        A stored list goes only by the event's own entries, and a revocation can undo a ruling or a
        reopening without adding one.
        """
        oracle_failed = any(name in self.manifest.record.oracles for name in self.failed())
        rests_on_people = self.needs_more_rulings or self._resolvers_reopenings()
        oracle_awaited = self.refusals and self.waiting_for_oracles()
        return bool(self.verdict.halts or oracle_failed or rests_on_people or oracle_awaited)

    def _takes_part(self, reader: Principal, registry: Registry) -> bool:
        name, teams = reader.name, reader.teams
        if reader.holds("actor") or self.is_party(name):
            return True
        return any(each.record.by == name for each in self.approvals.answers) or any(
            (reader.holds("resolver") and policy.permits("resolver", name, teams))
            or (reader.human and policy.names_approver(name, teams))
            for policy in (self.policy, registry.policy(self.policy.name))
        )


def event_state(subjects: Subjects, event: str) -> EventState:
    return cast(EventState, subjects.get(EVENT + event))
