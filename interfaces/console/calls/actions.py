"""Actions that need a second look, and requests that wait for approval."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

from cowitness.common.text import fold, quoted
from cowitness.consensus.events.state import EVENTS, IN_DOUBT, REQUESTED, SUPERSEDED
from cowitness.consensus.format.model import Digest
from cowitness.interfaces.console.calls.base import Calls, Json, filter_in
from cowitness.interfaces.console.signers import why_not_answer, why_not_resolve
from cowitness.ledger import Action, CowitnessError, Refused
from cowitness.ledger.gate.people import send_release, send_review
from cowitness.ledger.results.actions import actions_in
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.requests import requests_of
from cowitness.ledger.results.search import Search
from cowitness.ledger.results.views import ApprovalRequest

_LISTS = {"in_doubt": IN_DOUBT, "superseded": SUPERSEDED, "all": EVENTS}


class ActionCalls(Calls):
    def actions(
        self, show: Literal["in_doubt", "superseded", "all"], start: str = "0", **filters: str
    ) -> Json:
        search = Search(filter_in(filters), newest_first=True, acted=True)

        def rows_of(loaded: LoadedEvent, contents: Contents) -> list[Json]:
            wanted = [
                each
                for each in reversed(actions_in(loaded, contents))
                if (show != "in_doubt" or each.needs_person)
                and (show != "superseded" or (each.superseded and not each.reviewed))
                and search.covers(loaded.state.entries[each.authorisation].time)
            ]
            return action_rows(loaded, wanted, self._name)

        return self._page(_LISTS[show], search, start, rows_of)

    def approvals(
        self, show: Literal["waiting", "stranded"] = "waiting", start: str = "0", **filters: str
    ) -> Json:
        def rows_of(loaded: LoadedEvent, contents: Contents) -> list[Json]:
            loaded.confirmed_decision(contents)
            wanted = [each for each in requests_of(loaded, contents) if each.state == show]
            return request_rows(loaded, contents, wanted, self._name)

        search = Search(filter_in(filters), newest_first=True)
        return self._page(REQUESTED, search, start, rows_of, short=False)

    def answer(
        self,
        event: str,
        action: str,
        request: Digest,
        answer: Literal["approve", "deny"],
        reason: str,
    ) -> Json:
        ledger, by = self._ledger, self._name
        if answer == "approve":
            return ledger.approve(event, action, reason=reason, request=request, by=by).to_json()
        return ledger.deny(event, action, reason=reason, by=by).to_json()

    def withdraw(self, event: str, action: str, reason: str) -> Json:
        """Ends the person's denial of the action, and their approvals of it."""
        receipt = self._ledger.deny(event, action, reason=reason, withdraw=True, by=self._name)
        return receipt.to_json()

    def close(self, event: str, action: str, seen: Digest, reason: str) -> Json:
        """`seen` is the attempt that was shown."""
        return self._ledger.close_action(
            event, action, reason=reason, seen=seen, by=self._name
        ).to_json()

    def release(
        self,
        event: str,
        action: str,
        seen: Digest,
        reason: str,
        done: bool = False,
        verdict: int | None = None,
    ) -> Json:
        """`seen` is the attempt that was shown, as `done` or not. With `verdict` it reviews too."""
        loaded = self._as_shown(event, verdict)
        last = loaded.state.held.get(fold(action))
        if last is None or (last.authorisation.id, last.state == "done") != (seen, done):
            raise Refused("stale", f"{quoted(action)} changed since you read it.", "Read it again.")
        receipt = send_release(self._session, loaded, action, reason)
        if verdict is not None:
            # The release stands whatever becomes of this, and the action then stays listed.
            with suppress(CowitnessError):
                self.review(event, action, verdict, reason)
        return receipt.to_json()

    def review(self, event: str, action: str, verdict: int, reason: str) -> Json:
        """`verdict` is the entry of the verdict that stood when the action was shown."""
        loaded = self._as_shown(event, verdict)
        return send_review(self._session, loaded, action, reason).to_json()

    def _as_shown(self, event: str, verdict: int | None) -> LoadedEvent:
        """What is signed is drafted from this reading, and never from a later one."""
        loaded = self._session.event(event, self._name)
        if verdict not in (None, _verdict_of(loaded)):
            raise Refused("stale", "The verdict changed since you read it.", "Read it again.")
        return loaded


def action_rows(loaded: LoadedEvent, actions: Iterable[Action], name: str) -> list[Json]:
    def row(action: Action) -> Json:
        unreviewed = action.superseded and not (action.reviewed or action.undone)
        holds = loaded.state.holder(action.action)[0] == action.authorisation
        is_unsettled = action.needs_person or action.state in ("unknown", "closed")
        return action.to_json() | {
            "review": _verdict_of(loaded) if unreviewed else None,
            # Each choice that the attempt calls for, with why this person cannot make it.
            "choices": {
                choice: why_not_resolve(loaded, name, action=own)
                for choice, applies, own in (
                    ("review", unreviewed, None),
                    ("release", holds and (is_unsettled or unreviewed), action.action),
                    ("close", action.needs_person, action.action),
                )
                if applies
            },
        }

    return list(map(row, actions))


def request_rows(
    loaded: LoadedEvent, contents: Contents, requests: Iterable[ApprovalRequest], name: str
) -> list[Json]:
    why_not = partial(why_not_answer, loaded, contents, name)
    return [
        each.to_json()
        | {
            "choices": {
                "approve": why_not(each.action, "approved", each.request),
                "deny": why_not(each.action, "denied"),
                "withdraw": why_not(each.action, "withdrawn"),
            }
        }
        for each in requests
    ]


def denial_rows(loaded: LoadedEvent, contents: Contents, name: str) -> list[Json]:
    """A denial outlasts the requests that it answered, so it is listed apart from them."""
    state = loaded.state
    actions = {fold(each.record.action) for each in state.approvals.answers}
    return [
        {
            "event": state.event,
            "action": each.record.action,
            "by": each.record.by,
            "index": each.index,
            "reason": contents.document(state, each).get("reason"),
            "withdrawable": fold(each.record.by) == fold(name)
            and not why_not_answer(loaded, contents, name, action, "withdrawn"),
        }
        for action in sorted(actions)
        for each in state.approvals.denying(action, loaded.registry, loaded.size)
        if not state.erased
    ]


def _verdict_of(loaded: LoadedEvent) -> int:
    return (loaded.state.receipt or loaded.state.manifest).index
