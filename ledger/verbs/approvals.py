"""The verbs with which people approve and deny actions."""

from collections.abc import Iterator

from cowitness.common.errors import NotFound, Refused
from cowitness.common.text import quoted
from cowitness.consensus.events.state import REQUESTED
from cowitness.consensus.records.actions import Answer, Approval
from cowitness.ledger.claims import drafting
from cowitness.ledger.declarations import verb
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.requests import requests_of
from cowitness.ledger.results.views import ApprovalRequest, Receipt
from cowitness.ledger.session import Session
from cowitness.ledger.verbs.actions import reason_for
from cowitness.ledger.verbs.base import Verbs


class Approving(Verbs):
    @verb
    def approvals(
        self, *, stranded: bool = False, start: int = 0, by: str | None = None
    ) -> Iterator[ApprovalRequest]:
        """Yields the requests that wait for people, on events opened from entry `start` on.

        With `stranded` it yields those that can no longer run, each with its `obstacle`.
        """
        for _, requests in requests_by_event(self._session, by, start, stranded=stranded):
            yield from requests

    @verb
    def approve(
        self,
        event: str,
        action: str,
        *,
        reason: str,
        request: str | None = None,
        by: str | None = None,
    ) -> Receipt:
        """A person approves one request: one run by its actor, with its arguments and claim.

        `request` is the id, or the start of the id, of the one that they read. It is needed once
        the event has had more than one for that action. Their own denial is lifted for this
        request alone. Returns the receipt. Raises `no-request`, `ambiguous-request`, `own-request`,
        `own-ruling`, `stale`, `not-human`, `not-permitted` or `reason-required`.
        """
        loaded = self._session.event(event, by)
        loaded.require_whole()
        self._session.salt(loaded)  # says so if it was erased
        return self._answer(loaded, action, "approved", reason, by, _named(loaded, action, request))

    @verb
    def deny(
        self, event: str, action: str, *, reason: str, withdraw: bool = False, by: str | None = None
    ) -> Receipt:
        """A person forbids an action on this event, whatever its arguments. Its actor is told why.

        It ends their approvals of the action, and stands until they `withdraw` it, or a resolver
        who may approve all that they may releases the action. Withdrawing ends their approvals too.
        Returns the receipt. Raises `needs-no-approval`, `nothing-to-withdraw`, `not-human`,
        `not-permitted` or `reason-required`.
        """
        loaded = self._session.event(event, by)
        return self._answer(loaded, action, "withdrawn" if withdraw else "denied", reason, by)

    def _answer(
        self,
        loaded: LoadedEvent,
        action: str,
        answer: Answer,
        reason: str,
        by: str | None,
        request: str | None = None,
    ) -> Receipt:
        if answer != "withdrawn":
            self._session.salt(loaded)  # says so if it was erased
        fields, blobs = reason_for(self._session, loaded, reason)
        submission = self._session.draft(
            Approval,
            loaded.registry,
            by,
            blobs,
            event=loaded.state.event,
            action=action,
            answer=answer,
            request=request,
            **fields,
            nonce=drafting.new_nonce(),
        )
        return self._session.send(submission)


def requests_by_event(
    session: Session, by: str | None, start: int = 0, *, stranded: bool = False
) -> Iterator[tuple[int, list[ApprovalRequest]]]:
    """With each event's waiting requests, or its `stranded` ones, the entry that opened it."""
    wanted = "stranded" if stranded else "waiting"
    for opened, requests in _requests(session, by, start):
        if found := [each for each in requests if each.state == wanted]:
            yield opened, found


def every_request(session: Session, by: str | None) -> Iterator[ApprovalRequest]:
    """All that have not run, whatever people have answered."""
    return (each for _, requests in _requests(session, by, 0) for each in requests)


def _requests(
    session: Session, by: str | None, start: int
) -> Iterator[tuple[int, list[ApprovalRequest]]]:
    for loaded, contents in session.events(REQUESTED, by, start):
        loaded.confirmed_decision(contents)
        yield loaded.state.manifest.index, requests_of(loaded, contents)


def _named(loaded: LoadedEvent, action: str, start: str | None) -> str:
    """The id of the request that a person means.

    Ended requests count here too, or one that was read could be swapped for another unseen.
    """
    state, filed = loaded.state, loaded.state.approvals.filed_for(action, loaded.size)
    found = [each.id for each in filed if each.id.startswith(start or "")]
    waiting = {each.entry.id for each in state.requests(loaded.registry, loaded.size)}
    if waiting.isdisjoint(found):
        raise NotFound(
            "no-request",
            f"{'No such' if start else 'No'} request to run {quoted(action)} waits on "
            f"{quoted(state.event)}.",
            hint="It may have run, or have been replaced. See: cowitness approvals",
        )
    if len(found) > 1:
        raise Refused(
            "ambiguous-request",
            f"There have been {len(found)} requests to run {quoted(action)}.",
            hint="Read the present one with `cowitness approvals`, and name it with --request.",
        )
    return found[0]
