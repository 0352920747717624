"""The base of every group of verbs."""

from copy import copy
from typing import TypeVar

from cowitness.ledger.session import Session


class Verbs:
    """A group of verbs, which `Ledger` and `AsyncLedger` both inherit."""

    _session: Session


V = TypeVar("V", bound=Verbs)


def with_session(ledger: V, session: Session) -> V:
    """A copy of the ledger whose verbs go through another session."""
    other = copy(ledger)
    other._session = session  # noqa: SLF001
    return other


def session_of(ledger: Verbs) -> Session:
    """For the ledger's own tools and for shared memory. Interfaces use the verbs."""
    return ledger._session  # noqa: SLF001
