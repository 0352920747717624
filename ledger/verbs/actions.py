"""Authorising actions, closing them, and finding those that need a second look."""

from collections.abc import Iterator
from typing import Any, Unpack

from cowitness.common.errors import (
    Refused,
    VerificationFailed,
)
from cowitness.common.text import fold, quoted
from cowitness.consensus.events.state import EVENTS, IN_DOUBT, SUPERSEDED, EventState
from cowitness.consensus.format import limits
from cowitness.consensus.records.actions import Closure, Outcome, Release, Review
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.declarations import verb
from cowitness.ledger.gate.conditions import Conditions, Permit
from cowitness.ledger.gate.permits import GateCall, persistently
from cowitness.ledger.results.actions import actions_in
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.views import Action, Allowed, Receipt
from cowitness.ledger.session import Session
from cowitness.ledger.verbs.base import Verbs

OUTCOME_SECONDS = 60.0
"""For how long an outcome is sent again while the ledger is away."""


class Actions(Verbs):
    @verb
    def authorise(
        self,
        event: str,
        *,
        action: str,
        arguments: Any = None,
        expect: Claim | None = None,
        **conditions: Unpack[Conditions],
    ) -> Permit:
        """Records that `action` starts, and returns its permit. Follow it with `finish`.

        The ledger checks the verdict and writes the authorisation in one transaction. It binds
        `arguments`, which are JSON. `expect` is the claim that the actor believes, and any other is
        refused. See `Conditions` for the rest. If only approvals are lacking, it files the request.
        Raises `ActionRefused`, with one of the codes in docs/gating.md.
        """
        asking = GateCall(self._session, event, action, arguments, expect, conditions)
        while asking.wait_a_little():
            pass
        return asking.authorise()

    @verb
    def check(
        self,
        event: str,
        *,
        action: str,
        arguments: Any = None,
        expect: Claim | None = None,
        **conditions: Unpack[Conditions],
    ) -> Allowed:
        """Asks what `authorise` would answer, and writes nothing. Raises the same refusals.

        Returns the claim that the action would run on. Only a permit is leave to act.
        """
        asking = GateCall(self._session, event, action, arguments, expect, conditions)
        while asking.wait_a_little(write=False):
            pass
        return asking.check()

    @verb
    def finish(
        self,
        event: str,
        authorisation: str,
        *,
        failed: bool = False,
        unknown: bool = False,
        result: Any = None,
        by: str | None = None,
    ) -> Receipt:
        """Records that the action with this `authorisation` is done or `failed`.

        `unknown` says that it has ended, and that nothing shows how. `result` is JSON. However it
        ended, it runs again only if it is idempotent or a person releases it. Returns the receipt.
        Raises `not-authorised` for another's action, or `already-closed`.
        """
        session = self._session

        def send(result: Any) -> Receipt:
            loaded, blobs = session.event(event, by), {}
            if result is not None and not loaded.state.erased:
                blobs = dict([drafting.document(session.salt(loaded), result=result)])
            submission = session.draft(
                Outcome,
                loaded.registry,
                by,
                blobs,
                event=loaded.state.event,
                authorisation=authorisation,
                result="failed" if failed else "unknown" if unknown else "done",
                content=next(iter(blobs), None),
            )
            return session.send(submission)

        try:
            return persistently(lambda: send(result), OUTCOME_SECONDS)
        except (Refused, VerificationFailed) as error:
            raced = error.code in ("erased", "missing-content") and result is not None
            if not (raced and session.event(event, by).state.erased):
                raise
        return persistently(lambda: send(None), OUTCOME_SECONDS)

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
        """A person, having checked what happened, lets an action be authorised once more.

        `seen` is the `authorisation` of the attempt that they checked. It is needed where that may
        not be the latest: after another person's release, or a retry that is done. `waive` lets
        this event past the uses so far of a `once_per` resource. With no attempt and no `waive`, it
        lifts the denials. On an erased event it closes the action. Returns the receipt. Raises
        `stale` if that attempt has since ended well or is no longer the latest,
        `ambiguous-attempt`, `nothing-to-release`, `own-action`, `not-human`, `not-permitted` or
        `reason-required`.
        """
        registry = self._session.registry(by)
        person = registry.require(self._session.name(registry, by), "resolver").name
        loaded = self._session.event(event, by)
        _check_seen(loaded.state, action, seen, person)
        return send_release(self._session, loaded, action, reason, by, waive=waive)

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
        """A person ends a failed or doubtful attempt, and the action does not run again.

        It leaves the list of those in doubt, and no longer counts as running. `seen` is the
        `authorisation` of the attempt that they checked. Returns the receipt. Raises
        `nothing-to-close`, `stale`, `own-action`, `not-human`, `not-permitted` or
        `reason-required`.
        """
        loaded = self._session.event(event, by)
        return send_closure(self._session, loaded, action, reason, by, seen)

    @verb
    def review(self, event: str, action: str, *, reason: str, by: str | None = None) -> Receipt:
        """A person records that they have looked at a superseded action. It does not run again.

        It leaves the superseded list until the verdict changes once more. Returns the receipt.
        Raises `nothing-to-review`, `stale`, `own-action`, `not-human` or `not-permitted`.
        """
        return send_review(self._session, self._session.event(event, by), action, reason, by)

    @verb
    def actions(
        self,
        *,
        in_doubt: bool = False,
        superseded: bool = False,
        where: EventFilter | None = None,
        newest_first: bool = False,
        by: str | None = None,
    ) -> Iterator[Action]:
        """Yields every action, by event; or those `in_doubt` or failed; or those `superseded`.

        `where` and `newest_first` are as for `events`, but the filter's times are the actions'.
        """
        found = actions_by_event(self._session, in_doubt, superseded, by, 0, where, newest_first)
        for _, actions in found:
            yield from actions


def actions_by_event(
    session: Session,
    in_doubt: bool,
    superseded: bool,
    by: str | None,
    start: int = 0,
    where: EventFilter | None = None,
    newest_first: bool = False,
) -> Iterator[tuple[int, list[Action]]]:
    """With each event's actions, the entry that opened it."""
    list_name = IN_DOUBT if in_doubt else SUPERSEDED if superseded else EVENTS
    search = Search.of(where, newest_first, acted=True)
    for loaded, contents in session.events(list_name, by, start, search, short=True):
        actions = [
            action
            for action in actions_in(loaded, contents)
            if (action.needs_person or not in_doubt)
            and ((action.superseded and not action.reviewed) or not superseded)
            and search.covers(loaded.state.entries[action.authorisation].time)
        ]
        if actions:
            yield loaded.state.manifest.index, actions[::-1] if newest_first else actions


def _check_seen(state: EventState, action: str, seen: str | None, person: str) -> None:
    """Two people who read of one failure must not release both it and the retry that followed."""
    last, release = state.held.get(fold(action)), state.released.get(fold(action))
    # An attempt that is done goes by its outcome, which no one can have seen while it was not.
    present = last and (last.outcome if last.state == "done" else last.authorisation)
    if seen is not None and seen != (present and present.id):
        raise Refused("stale", f"{quoted(action)} changed since you read it.", "Read it again.")
    if seen is None and last and present:
        retried = last.state == "done" and last.idempotency_key != last.authorisation.id
        if retried or (release and release.record.by != person):
            raise Refused(
                "ambiguous-attempt",
                f"{quoted(action)} was tried again at entry {last.authorisation.index}, and that "
                f"attempt is {last.state}.",
                hint=f"If you checked that one, and it must run again, add --seen {present.id}",
            )


def send_release(
    session: Session,
    loaded: LoadedEvent,
    action: str,
    reason: str,
    by: str | None,
    *,
    waive: bool = False,
) -> Receipt:
    """Of the action as it is in `loaded`: the ledger refuses it if that has changed."""
    fields, blobs = reason_for(session, loaded, reason)
    held, outcome = loaded.state.holder(action)
    denials = loaded.state.approvals.denying(action, loaded.registry, loaded.size)
    submission = session.draft(
        Release,
        loaded.registry,
        by,
        blobs,
        event=loaded.state.event,
        action=action,
        authorisation=held,
        outcome=outcome,
        lifts=[] if held or waive else [each.id for each in denials[: limits.REQUESTS]],
        waives=loaded.size if waive else None,
        **fields,
    )
    return session.send(submission)


def send_closure(
    session: Session,
    loaded: LoadedEvent,
    action: str,
    reason: str,
    by: str | None,
    seen: str | None = None,
) -> Receipt:
    """Of the attempt as it is in `loaded`: the ledger refuses it if that has changed."""
    state = loaded.state
    waiting = {e.authorisation.id: e for e in state.attempts_at(action) if state.needs_person(e)}
    if not waiting:
        raise Refused("nothing-to-close", f"No attempt of {quoted(action)} is failed or in doubt.")
    if (attempt := waiting.get(seen or next(reversed(waiting)))) is None:
        raise Refused("stale", f"{quoted(action)} changed since you read it.", "Read it again.")
    fields, blobs = reason_for(session, loaded, reason)
    submission = session.draft(
        Closure,
        loaded.registry,
        by,
        blobs,
        event=state.event,
        action=action,
        authorisation=attempt.authorisation.id,
        outcome=attempt.outcome and attempt.outcome.id,
        **fields,
    )
    return session.send(submission)


def send_review(
    session: Session, loaded: LoadedEvent, action: str, reason: str, by: str | None
) -> Receipt:
    """Under the verdict in `loaded`: the ledger refuses it if that has changed."""
    state, (fields, blobs) = loaded.state, reason_for(session, loaded, reason)
    seen = (state.receipt or state.manifest).id
    terms = {"event": state.event, "action": action, "receipt": seen, **fields}
    return session.send(session.draft(Review, loaded.registry, by, blobs, **terms))


def reason_for(
    session: Session, loaded: LoadedEvent, reason: str
) -> tuple[dict[str, str], dict[str, bytes]]:
    """The fields and the content of a person's statement about an action."""
    if loaded.state.erased:
        return drafting.explanation(reason)
    digest, data = drafting.document(session.salt(loaded), reason=reason)
    return {"content": digest}, {digest: data}
