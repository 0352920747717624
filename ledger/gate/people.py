"""What people sign about an action, and which attempt or request they mean.

Each statement is drafted from one reading of the event, and the ledger refuses it as `stale` if
what it names has changed since.
"""

from collections.abc import Iterator
from typing import Any

from cowitness.common.errors import NotFound, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.state import REQUESTED, EventState
from cowitness.consensus.records.actions import Inspection
from cowitness.ledger.claims import drafting
from cowitness.ledger.results.actions import requests_of
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import ApprovalRequest, Receipt
from cowitness.ledger.session import Session


def send_statement(
    session: Session, kind: type[Inspection], loaded: LoadedEvent, reason: str, **fields: Any
) -> Receipt:
    """Signs as whoever loaded the event. On an erased one, the reason gets a salt of its own."""
    if loaded.state.erased:
        own, blobs = drafting.explanation(reason)
    else:
        digest, data = drafting.document(session.salt(loaded), reason=reason)
        own, blobs = {"content": digest}, {digest: data}
    fields |= own | {"event": loaded.state.event}
    return session.send(session.draft(kind, loaded.registry, loaded.reader, blobs, **fields))


def check_seen(state: EventState, action: str, seen: str | None, person: str) -> None:
    """Refuses a release that may fall on a later attempt than the one that the person checked."""
    last, release = state.held.get(fold(action)), state.released.get(fold(action))
    # An attempt that is done goes by its outcome, which no one can have seen while it was not.
    present = last and (last.outcome if last.state == "done" else last.authorisation)
    if seen is not None and seen != (present and present.id):
        raise _stale(action)
    if seen is None and last and present:
        retried = last.state == "done" and last.idempotency_key != last.authorisation.id
        if retried or (release and release.record.by != person):
            raise Refused(
                "ambiguous-attempt",
                f"{quoted(action)} was tried again at entry {last.authorisation.index}, and that "
                f"attempt is {last.state}.",
                hint=f"If you checked that one, and it must run again, add --seen {present.id}",
            )


def attempt_to_close(state: EventState, action: str, seen: str | None) -> Attempt:
    """The failed or doubtful attempt with the authorisation `seen`, or else the latest."""
    waiting = {e.authorisation.id: e for e in state.attempts_at(action) if state.needs_person(e)}
    if not waiting:
        raise Refused("nothing-to-close", f"No attempt of {quoted(action)} is failed or in doubt.")
    if (attempt := waiting.get(seen or next(reversed(waiting)))) is None:
        raise _stale(action)
    return attempt


def request_to_approve(loaded: LoadedEvent, action: str, start: str | None) -> str:
    """The id of the one request whose id has that `start`.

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


def every_request(session: Session, by: str | None, start: int = 0) -> Iterator[ApprovalRequest]:
    """The requests that have not run, answered or not, on events opened from `start` on."""
    for loaded, contents in session.events(REQUESTED, by, start):
        loaded.confirmed_decision(contents)
        yield from requests_of(loaded, contents)


def _stale(action: str) -> Refused:
    return Refused("stale", f"{quoted(action)} changed since you read it.", "Read it again.")
