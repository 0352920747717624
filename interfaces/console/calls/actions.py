"""Actions: those that need a second look, and all that were authorised.

A row's `choices` say, for each thing that can be signed, why the ledger would refuse it from this
person, or None if it would not.
"""

from typing import Literal

from cowitness.consensus.format.model import Digest
from cowitness.interfaces.console.arguments import argument_rows, result_rows
from cowitness.interfaces.console.calls.base import (
    ANY_REASON,
    CallFilter,
    Calls,
    Json,
    fact_rows,
    filter_in,
    newest_from,
    paged,
    position,
    why_not,
)
from cowitness.ledger import Action, Ledger, Refused, Snapshot, UngatedCall, wording


class ActionCalls(Calls):
    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self.close = self.offered(ledger.close_action, "event", "action", "reason", "seen")

    def actions(
        self, show: Literal["waiting", "all"] = "waiting", start: str = "0", **filters: str
    ) -> Json:
        """Those that wait for a person, the latest first. All of them go by their events' age."""
        if show == "waiting":
            waiting = self._waiting_actions(filters, start)
            return paged((each.index, [action_row(shown, each)]) for shown, each in waiting)
        where, wanted = filter_in(filters), CallFilter(filters)

        def rows(shown: Snapshot[Ledger]) -> list[Json]:
            found = shown.ledger.actions(where=where, newest_first=True)
            return [action_row(shown, each) for each in found if wanted.matches(each)]

        events = self._ledger.snapshots(
            "actions", where=where, start=position(start), by=self._name
        )
        return paged((each.index, rows(each)) for each in events)

    def _waiting_actions(
        self, filters: dict[str, str], start: str = "0"
    ) -> list[tuple[Snapshot[Ledger], Action]]:
        where, wanted = filter_in(filters), CallFilter(filters)
        found = {
            each.index: (shown, each)
            for having in ("in_doubt", "superseded")
            for shown in self._ledger.snapshots(having, where=where, by=self._name)
            for each in shown.ledger.actions(where=where)
            if (each.needs_person or _is_unreviewed(each)) and wanted.matches(each)
        }
        return newest_from(found.values(), start)

    def release(
        self, event: str, action: str, seen: Digest, reason: str, verdict: int | None = None
    ) -> Json:
        """`seen` is the attempt that was shown, and `verdict` as for `review`."""
        ledger = self._as_shown(event, verdict)
        return ledger.release(event, action, reason=reason, seen=seen).to_json()

    def review(self, event: str, action: str, verdict: int, reason: str) -> Json:
        """`verdict` is the entry of the verdict that stood when the action was shown."""
        return self._as_shown(event, verdict).review(event, action, reason=reason).to_json()

    def _as_shown(self, event: str, verdict: int | None) -> Ledger:
        """What is signed is drafted from this reading, and never from a later one."""
        shown = self._ledger.snapshot(event, by=self._name)
        if verdict not in (None, shown.verdict_index):
            raise Refused("stale", "The verdict changed since you read it.", "Read it again.")
        return shown.ledger


def _is_unreviewed(attempt: Action) -> bool:
    return attempt.superseded and not (attempt.reviewed or attempt.undone)


def call_row(call: Action | UngatedCall) -> Json:
    texts = {"arguments": argument_rows(call.arguments), "result": result_rows(call.result)}
    return call.to_json() | texts


def action_row(shown: Snapshot[Ledger], attempt: Action) -> Json:
    event, action, seen = attempt.event, attempt.action, shown.seen(attempt)
    unreviewed = _is_unreviewed(attempt)
    choices = {}
    if unreviewed:
        choices["review"] = why_not(shown, lambda it: it.review(event, action, reason=ANY_REASON))
    if unreviewed or attempt.needs_person or attempt.state in ("unknown", "closed"):
        refusal = shown.refusal(lambda it: it.release(event, action, reason=ANY_REASON, seen=seen))
        if not (refusal and refusal.code == "stale"):  # a later attempt holds the action
            choices["release"] = refusal.message if refusal else None
    if attempt.needs_person:
        choices["close"] = why_not(
            shown, lambda it: it.close_action(event, action, reason=ANY_REASON, seen=seen)
        )
    facts = (e for e in wording.attempt_facts(attempt) if e[0] not in ("Arguments", "Result"))
    return call_row(attempt) | {
        "standing": wording.attempt_state(attempt.state),
        "basis": wording.basis(attempt),
        "facts": fact_rows(facts),
        "seen": seen,
        "erased": shown.erased,
        "review": shown.verdict_index if unreviewed else None,
        "choices": choices,
    }
