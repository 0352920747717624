"""A witness or an oracle that cannot answer."""

from cowitness.consensus.records.events import Failure
from cowitness.ledger.claims import drafting
from tests.harness import session_of


def fail(ledger, event, by):
    """Signs a failure, even after a claim, when the library would sign none."""
    session = session_of(ledger)
    loaded = session.event(event)
    cause = f"It crashed after entry {loaded.size}."
    digest, data = drafting.document(session.salt(loaded), reason=cause)
    terms = {"event": event, "manifest": loaded.state.round.start.id, "content": digest}
    return session.send(session.draft(Failure, loaded.registry, by, {digest: data}, **terms))
