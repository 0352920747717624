"""The verbs with which people approve, deny, release, close and review actions."""

from collections.abc import Iterator

from cowitness.consensus.actions.gate import maybe_lost
from cowitness.consensus.format import limits
from cowitness.consensus.records.actions import Approval, Closure, Release, Review
from cowitness.ledger.claims.drafting import new_nonce
from cowitness.ledger.declarations import over_http, verb
from cowitness.ledger.gate import people
from cowitness.ledger.results.views import ApprovalRequest, Receipt
from cowitness.ledger.verbs.base import Verbs


class ApprovalVerbs(Verbs):
    @verb
    @over_http
    def approvals(
        self, *, stranded: bool = False, start: int = 0, by: str | None = None
    ) -> Iterator[ApprovalRequest]:
        """List the requests that wait for people's approval.

        Args:
            stranded: List instead those that would not run even if approved, each with why not.
        """
        wanted = "stranded" if stranded else "waiting"
        return (e for e in people.every_request(self._session, by, start) if e.state == wanted)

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
        """As a person, approve one request: one run by its actor, with its arguments and claim.

        Your own denial is lifted for this request alone.

        Args:
            request: The id of the request that you read, or its start. Any other is refused. It
                is needed once the event has had more than one for the action.

        Returns the receipt. Raises `no-request`, `ambiguous-request`, `own-request`, `own-ruling`,
        `stale`, `not-human`, `not-permitted` or `reason-required`.
        """
        loaded = self._session.event(event, by)
        loaded.require_whole()
        self._session.salt(loaded)  # says so if it was erased
        request = people.request_to_approve(loaded, action, request)
        fields = {"action": action, "answer": "approved", "request": request, "nonce": new_nonce()}
        return people.send_statement(self._session, Approval, loaded, reason, **fields)

    @verb
    def deny(
        self, event: str, action: str, *, reason: str, withdraw: bool = False, by: str | None = None
    ) -> Receipt:
        """As a person, forbid an action on this event, whatever its arguments.

        The actor is told your reason. It ends your approvals of the action, and stands until you
        withdraw it, or a resolver who may approve all that you may releases the action. Approving
        a corrected request lifts it for that request alone.

        Args:
            withdraw: Take back your denial or your approvals, and give neither.

        Returns the receipt. Raises `needs-no-approval`, `nothing-to-withdraw`, `not-human`,
        `not-permitted` or `reason-required`.
        """
        loaded = self._session.event(event, by)
        if not withdraw:
            self._session.salt(loaded)  # says so if it was erased
        answer = "withdrawn" if withdraw else "denied"
        fields = {"action": action, "answer": answer, "nonce": new_nonce()}
        return people.send_statement(self._session, Approval, loaded, reason, **fields)

    @verb
    def release(
        self,
        event: str,
        action: str,
        *,
        reason: str,
        seen: str | None = None,
        waive: bool = False,
        by: str | None = None,
    ) -> Receipt:
        """As a person who has checked what happened, let an action be authorised once more.

        With no attempt, none that may have been lost, and no `waive`, it lifts the denials. On an
        erased event it closes the action.

        Args:
            seen: The authorisation of the attempt that you checked. It is needed where that may
                not be the latest: after another person's release, or a retry that is done.
            waive: Let this event past the uses so far of a once_per resource.

        Returns the receipt. Raises `stale` if that attempt has since ended well or is no longer
        the latest, `ambiguous-attempt`, `nothing-to-release`, `own-action`, `not-human`,
        `not-permitted` or `reason-required`.
        """
        registry = self._session.registry(by)
        person = registry.require(self._session.name(registry, by), "resolver").name
        loaded = self._session.event(event, by)
        people.check_seen(loaded.state, action, seen, person)
        held, outcome = loaded.state.holder(action)
        denials = loaded.state.approvals.denying(action, loaded.registry, loaded.size)
        is_lost = not loaded.state.erased and any(maybe_lost(loaded.state, action, loaded.registry))
        lifted = [] if held or is_lost or waive else denials[: limits.REQUESTS]
        fields = {
            "action": action,
            "authorisation": held,
            "outcome": outcome,
            "lifts": [each.id for each in lifted],
            "waives": loaded.size if waive else None,
        }
        return people.send_statement(self._session, Release, loaded, reason, **fields)

    @verb
    def close_action(
        self,
        event: str,
        action: str,
        *,
        reason: str,
        seen: str | None = None,
        by: str | None = None,
    ) -> Receipt:
        """As a person who has checked what happened, end a failed or doubtful attempt.

        It no longer waits for anyone or counts as running, and the action does not run again.

        Args:
            seen: The authorisation of the attempt that you checked. Any other is refused.

        Returns the receipt. Raises `nothing-to-close`, `stale`, `own-action`, `not-human`,
        `not-permitted` or `reason-required`.
        """
        loaded = self._session.event(event, by)
        attempt = people.attempt_to_close(loaded.state, action, seen)
        outcome = attempt.outcome and attempt.outcome.id
        fields = {"action": action, "authorisation": attempt.authorisation.id, "outcome": outcome}
        return people.send_statement(self._session, Closure, loaded, reason, **fields)

    @verb
    def review(self, event: str, action: str, *, reason: str, by: str | None = None) -> Receipt:
        """As a person, record that you have looked at a superseded action. It does not run again.

        It leaves the superseded list until the verdict changes once more.

        Returns the receipt. Raises `nothing-to-review`, `stale`, `own-action`, `not-human` or
        `not-permitted`.
        """
        loaded = self._session.event(event, by)
        fields = {"action": action, "receipt": (loaded.state.receipt or loaded.state.manifest).id}
        return people.send_statement(self._session, Review, loaded, reason, **fields)
