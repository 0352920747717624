"""Requests for approval: their lists, and one request with all that a person must read."""

from collections.abc import Callable
from typing import Literal

from cowitness.common.text import fold
from cowitness.interfaces.console.arguments import argument_rows, gist, result_rows
from cowitness.interfaces.console.calls.base import (
    ANY_REASON,
    CallFilter,
    Calls,
    Json,
    fact_rows,
    filter_in,
    newest_from,
    paged,
    parts,
    why_not,
)
from cowitness.ledger import ApprovalRequest, Ledger, RequestStory, Snapshot, wording

Write = Callable[[Ledger], object]
Show = Literal["mine", "waiting", "approved", "denied", "stranded", "all"]


class RequestCalls(Calls):
    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self.approve = self.offered(ledger.approve, "event", "action", "reason", "request")
        self.deny = self.offered(ledger.deny, "event", "action", "reason", "withdraw")

    def requests(self, show: Show = "waiting", start: str = "0", **filters: str) -> Json:
        """Those that have not run, the latest to be filed first."""
        events = self._ledger.snapshots("requests", where=filter_in(filters), by=self._name)
        wanted = CallFilter(filters)
        found = ((shown, e) for shown in events for e in shown.requests() if wanted.matches(e))
        return paged(
            (each.index, [request_row(each)])
            for shown, each in newest_from(found, start)
            if show in ("all", each.state) or (show == "mine" and self._is_asked(shown, each))
        )

    def request(self, event: str, request: str) -> Json:
        """`choices` has, for each answer that the person can give, how it would then stand.

        The `outlook` is the same without its words. It changes only when something has happened.
        """
        shown = self._ledger.snapshot(event, by=self._name)
        story, status = shown.request(request), shown.ledger.status(event)
        last = self._ledger.request_before(story, shown, by=self._name)
        writes = _writes(story.open, self._name) if story.open else {}
        barred = {answer: why_not(shown, write) for answer, write in writes.items()}
        after = {e: shown.request(request, after=writes[e]) for e in writes if not barred[e]}
        return {
            **{name: value for name, value in story.to_json().items() if name != "open"},
            "arguments": argument_rows(story.arguments, last and last.arguments),
            "claim": argument_rows(story.claim, last and last.claim),
            "result": result_rows(story.attempt and story.attempt.result),
            "source": parts(wording.claim_source(status, story.by)),
            "last": last and {"event": last.event, "request": last.request, "state": last.state},
            "fate": parts(wording.request_fate(story)),
            "terms": fact_rows(wording.request_terms(story.open) if story.open else ()),
            "barred": barred.get("approve"),
            "choices": {e: parts(wording.request_fate(then)) for e, then in after.items()},
            "outlook": {e: _outlook(then) for e, then in {"now": story, **after}.items()},
        }

    def _is_asked(self, shown: Snapshot[Ledger], request: ApprovalRequest) -> bool:
        """Whether it waits, and this person's approval would bring it nearer to running."""
        has_denied = any(fold(each.by) == fold(self._name) for each in request.denials)
        helps = has_denied or len(request.approvals) < request.needed
        approve = _writes(request, self._name).get("approve")
        return bool(request.state == "waiting" and helps and approve and not shown.refusal(approve))


def _outlook(story: RequestStory) -> list[object]:
    counts = story.open and [len(story.open.approvals), story.open.needed]
    return [story.state, counts, story.refusal and story.refusal.code]


def request_row(request: ApprovalRequest) -> Json:
    """Enough to choose a request by, and too little to approve it."""
    named = ("event", "action", "request", "by", "time", "state")
    return {name: value for name, value in request.to_json().items() if name in named} | {
        "gist": gist(request.arguments),
        "standing": wording.request_state(request),
        "obstacle": request.obstacle and request.obstacle.code,
    }


def denial_rows(shown: Snapshot[Ledger], event: str, name: str) -> list[Json]:
    rows = []
    for action, denial in shown.denials():
        may = fold(denial.by) == fold(name) and not shown.refusal(_withdrawal(event, action))
        rows.append(denial.to_json() | {"event": event, "action": action, "withdrawable": may})
    return rows


def _writes(request: ApprovalRequest, name: str) -> dict[str, Write]:
    """The answers that would not repeat the person's own."""
    event, action = request.event, request.action
    writes: dict[str, Write] = {
        "approve": lambda it: it.approve(event, action, reason=ANY_REASON, request=request.request),
        "deny": lambda it: it.deny(event, action, reason=ANY_REASON),
        "withdraw": _withdrawal(event, action),
    }
    denials = request.denials if request.state == "denied" else []
    for answer, given in (("approve", request.approvals), ("deny", denials)):
        if any(fold(each.by) == fold(name) for each in given):
            del writes[answer]
    return writes


def _withdrawal(event: str, action: str) -> Write:
    return lambda it: it.deny(event, action, reason=ANY_REASON, withdraw=True)
