"""Opens events for a source that reports the same thing many times, such as an alert."""

from typing import Any

from cowitness.common.errors import NotFound, Refused
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.results.status import terms_of
from cowitness.ledger.results.views import Opened
from cowitness.ledger.verbs.base import session_of


def check_can_open(ledger: Ledger, **terms: Any) -> None:
    """Raises what `Ledger.open` would for a wrong name, role or key. It writes nothing."""
    ledger.batch().__enter__().open("alert", **terms)  # signed, and never sent
    ledger.check_signer(role="opener")


def open_once(ledger: Ledger, event: str, **terms: Any) -> Opened:
    """Opens the event, or reports a repeat if this opener already has.

    While an alert fires, its annotations change, its policy may be replaced, and its event may
    be reopened. It is a repeat all the same, and the event stays as it is.
    """
    try:
        return ledger.open(event, **terms)
    except Refused as refusal:
        if refusal.code != "event-exists":
            raise
        session = session_of(ledger)
        try:
            loaded = session.event(event)
        except NotFound:
            raise refusal from None
    state, registry = loaded.state, loaded.registry
    present, opened = terms_of(state, session.contents(loaded)), state.manifest.record
    newest = registry.version(terms.get("policy", "majority"), loaded.size)
    is_own = (opened.by, opened.policy) == (session.name(registry, None), newest.policy.name)
    has_moved_on = len(state.rounds) > 1 or newest.index > state.manifest.index
    if is_own and has_moved_on and opened.labels == terms.get("labels", {}):
        return Opened(**vars(present), repeated=True)
    terms["question"] = terms.get("question") and present.question
    terms["arguments"] = present.arguments and terms.get("arguments")
    return ledger.open(event, **terms)
