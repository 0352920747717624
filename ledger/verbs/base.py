"""The base of every group of verbs."""

from cowitness.ledger.session import Session


class Verbs:
    """A group of verbs, which `Ledger` and `AsyncLedger` both inherit."""

    _session: Session


def session_of(ledger: Verbs) -> Session:
    """For the ledger's own tools and for shared memory. Interfaces use the verbs."""
    return ledger._session  # noqa: SLF001
