"""Fetches the content that belongs to subjects."""

from collections.abc import Collection, Iterable

from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.backend import Backend
from cowitness.ledger.results.contents import Contents


def fetch_contents(
    backend: Backend, states: Iterable[SubjectState], reader: str | None, *, documents: bool = True
) -> Contents:
    """The subjects' salts and documents, with one request. Evidence files are left behind."""
    states = list(states)
    wanted: set[tuple[str, str]] = set()
    for state in states:
        if state.salt and not state.erased:
            wanted.add((state.subject, state.salt))
            for entry in state.entries.values() if documents else ():
                wanted.update((state.subject, digest) for digest in entry.record.documents())
    return Contents(fetch_blobs(backend, states, wanted, reader))


def fetch_blobs(
    backend: Backend,
    states: Iterable[SubjectState],
    wanted: Collection[tuple[str, str]],
    reader: str | None,
) -> dict[str, bytes]:
    """By digest. A state that was erased since it was read is brought up to date, in place.

    So states and content agree as in one snapshot, which a server could not hold between requests.
    """
    blobs = backend.content(wanted, reader) if wanted else {}
    if lacking := {subject for subject, digest in wanted if digest not in blobs}:
        newer = backend.read(sorted(lacking), reader).states
        for state in states:
            if state.subject in lacking and newer[state.subject].erased:
                vars(state).update(vars(newer[state.subject]))
    return blobs
