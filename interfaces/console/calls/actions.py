"""Actions that need a second look, and requests that wait for approval.

A row's `choices` say, for each thing that can be signed, why the ledger would refuse it from this
person, or None if it would not.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from cowitness.common.text import fold
from cowitness.consensus.format.model import Digest
from cowitness.interfaces.console.calls.base import (
    ANY_REASON,
    Calls,
    Json,
    fact_rows,
    filter_in,
    paged,
    position,
)
from cowitness.ledger import (
    Action,
    ApprovalRequest,
    CowitnessError,
    Ledger,
    Refused,
    Snapshot,
    wording,
)


class ActionCalls(Calls):
    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self.approve = self.offered(ledger.approve, "event", "action", "reason", "request")
        self.deny = self.offered(ledger.deny, "event", "action", "reason", "withdraw")
        self.close = self.offered(ledger.close_action, "event", "action", "reason", "seen")

    def actions(
        self, show: Literal["in_doubt", "superseded", "all"], start: str = "0", **filters: str
    ) -> Json:
        where = filter_in(filters)

        def rows(shown: Snapshot[Ledger]) -> list[Json]:
            found = shown.ledger.actions(
                in_doubt=show == "in_doubt",
                superseded=show == "superseded",
                where=where,
                newest_first=True,
            )
            return [action_row(shown, each) for each in found]

        having: Literal["actions", "in_doubt", "superseded"] = "actions" if show == "all" else show
        events = self._ledger.snapshots(having, where=where, start=position(start), by=self._name)
        return paged((each.index, rows(each)) for each in events)

    def approvals(
        self, show: Literal["waiting", "stranded"] = "waiting", start: str = "0", **filters: str
    ) -> Json:
        def rows(shown: Snapshot[Ledger]) -> list[Json]:
            found = shown.ledger.approvals(stranded=show == "stranded")
            return [request_row(shown, each) for each in found]

        where, first = filter_in(filters), position(start)
        events = self._ledger.snapshots("requests", where=where, start=first, by=self._name)
        return paged((each.index, rows(each)) for each in events)

    def release(
        self, event: str, action: str, seen: Digest, reason: str, verdict: int | None = None
    ) -> Json:
        """`seen` is the attempt that was shown. With `verdict` it reviews too."""
        receipt = self._as_shown(event, verdict).release(event, action, reason=reason, seen=seen)
        if verdict is not None:
            # The release stands whatever becomes of this, and the action then stays listed.
            with suppress(CowitnessError):
                self.review(event, action, verdict, reason)
        return receipt.to_json()

    def review(self, event: str, action: str, verdict: int, reason: str) -> Json:
        """`verdict` is the entry of the verdict that stood when the action was shown."""
        return self._as_shown(event, verdict).review(event, action, reason=reason).to_json()

    def _as_shown(self, event: str, verdict: int | None) -> Ledger:
        """What is signed is drafted from this reading, and never from a later one."""
        shown = self._ledger.snapshot(event, by=self._name)
        if verdict not in (None, shown.verdict_index):
            raise Refused("stale", "The verdict changed since you read it.", "Read it again.")
        return shown.ledger


def why_not(shown: Snapshot[Ledger], write: Callable[[Ledger], object]) -> str | None:
    refusal = shown.refusal(write)
    return refusal.message if refusal else None


def action_row(shown: Snapshot[Ledger], attempt: Action) -> Json:
    event, action, seen = attempt.event, attempt.action, shown.seen(attempt)
    unreviewed = attempt.superseded and not (attempt.reviewed or attempt.undone)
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
    return attempt.to_json() | {
        "standing": wording.attempt_state(attempt.state),
        "basis": wording.basis(attempt),
        "facts": fact_rows(wording.attempt_facts(attempt)),
        "seen": seen,
        "review": shown.verdict_index if unreviewed else None,
        "choices": choices,
    }


def request_row(shown: Snapshot[Ledger], request: ApprovalRequest) -> Json:
    event, action = request.event, request.action
    writes: dict[str, Callable[[Ledger], object]] = {
        "approve": lambda it: it.approve(event, action, reason=ANY_REASON, request=request.request),
        "deny": lambda it: it.deny(event, action, reason=ANY_REASON),
        "withdraw": _withdrawal(event, action),
    }
    return request.to_json() | {
        "standing": wording.request_state(request),
        "facts": fact_rows(wording.request_facts(request)),
        "choices": {choice: why_not(shown, write) for choice, write in writes.items()},
    }


def denial_rows(shown: Snapshot[Ledger], event: str, name: str) -> list[Json]:
    rows = []
    for action, denial in shown.denials():
        may = fold(denial.by) == fold(name) and not shown.refusal(_withdrawal(event, action))
        rows.append(denial.to_json() | {"event": event, "action": action, "withdrawable": may})
    return rows


def _withdrawal(event: str, action: str) -> Callable[[Ledger], object]:
    return lambda it: it.deny(event, action, reason=ANY_REASON, withdraw=True)
