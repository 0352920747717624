"""Actions that need a second look, and requests that wait for approval."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from cowitness.consensus.events.state import EVENTS, IN_DOUBT, REQUESTED, SUPERSEDED
from cowitness.consensus.format.model import Digest
from cowitness.interfaces.console.calls.base import Calls, Json, filter_in
from cowitness.interfaces.console.signers import why_not_answer, why_not_resolve
from cowitness.ledger import Action, CowitnessError, Refused
from cowitness.ledger.results.actions import actions_in
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.requests import requests_of
from cowitness.ledger.results.search import Search
from cowitness.ledger.results.views import ApprovalRequest
from cowitness.ledger.verbs.actions import send_release, send_review
from cowitness.signing.text import fold, quoted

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

    def approvals(self, start: str = "0", **filters: str) -> Json:
        def rows_of(loaded: LoadedEvent, contents: Contents) -> list[Json]:
            loaded.confirmed_decision(contents)
            waiting = [each for each in requests_of(loaded, contents) if each.state == "waiting"]
            return request_rows(loaded, contents, waiting, self._name)

        if self._session.registry(self._name).rulebook == 1:
            return {"items": [], "next": None}
        search = Search(filter_in(filters), newest_first=True)
        return self._page(REQUESTED, search, start, rows_of, short=False)

    def answer(
        self,
        event: str,
        action: str,
        request: Digest,
        answer: Literal["approve", "deny", "withdraw"],
        reason: str,
    ) -> Json:
        ledger, by = self._ledger, self._name
        if answer == "approve":
            return ledger.approve(event, action, reason=reason, request=request, by=by).to_json()
        withdraw = answer == "withdraw"
        return ledger.deny(event, action, reason=reason, withdraw=withdraw, by=by).to_json()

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
        receipt = send_release(self._session, loaded, action, reason, self._name)
        if verdict is not None:
            # The release stands whatever becomes of this, and the action then stays listed.
            with suppress(CowitnessError):
                self.review(event, action, verdict, reason)
        return receipt.to_json()

    def review(self, event: str, action: str, verdict: int, reason: str) -> Json:
        """`verdict` is the entry of the verdict that stood when the action was shown."""
        loaded = self._as_shown(event, verdict)
        return send_review(self._session, loaded, action, reason, self._name).to_json()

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
        upgraded = loaded.registry.rulebook > 1
        return action.to_json() | {
            "releasable": action.needs_person or (unreviewed and holds),
            "review": _verdict_of(loaded) if unreviewed and upgraded else None,
            "needs_upgrade": unreviewed and not upgraded,
            "barred": why_not_resolve(loaded, name),
        }

    return list(map(row, actions))


def request_rows(
    loaded: LoadedEvent, contents: Contents, requests: Iterable[ApprovalRequest], name: str
) -> list[Json]:
    return [
        each.to_json() | {"barred": why_not_answer(loaded, contents, each, name)}
        for each in requests
    ]


def _verdict_of(loaded: LoadedEvent) -> int:
    return (loaded.state.receipt or loaded.state.manifest).index
