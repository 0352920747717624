"""Fetches the content that belongs to subjects."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Sequence

from cowitness.consensus.events.state import EventState
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.backend import Backend
from cowitness.ledger.results.contents import START_BYTES, Abridged, Contents


def fetch_contents(
    backend: Backend, states: Iterable[SubjectState], reader: str | None, *, documents: bool = True
) -> Contents:
    """The subjects' salts and documents, with one request. Evidence files are left behind."""
    states = list(states)
    return Contents(fetch_blobs(backend, states, _named(states, documents), reader))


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


def contents_in_turn(
    backend: Backend, states: Sequence[EventState], reader: str | None, *, short: bool
) -> Iterator[Contents]:
    """Each event's content. Long documents come one event at a time or, if `short`, in part.

    With 100 KB of tool output from each witness, a page takes three times as long if read whole.
    """
    wanted = _named(states, documents=True)
    blobs = backend.content(wanted, reader, first=START_BYTES) if wanted else {}
    lacking = [pair for pair in wanted if pair[1] not in blobs]  # an erasure may have come between
    blobs |= fetch_blobs(backend, states, lacking, reader)
    for state in states:
        cut = (starts := Abridged(blobs)).cut(state)
        needed = [each for each in cut if not (short and starts.can_spare(state, each))]
        rest = [(state.subject, digest) for each in needed for digest in each.record.documents()]
        whole = ChainMap(fetch_blobs(backend, [state], rest, reader), blobs)
        yield Abridged(whole) if len(needed) < len(cut) else Contents(whole)


def _named(states: Iterable[SubjectState], documents: bool) -> set[tuple[str, str]]:
    """The subject and digest of each salt that is not erased, and perhaps of each document."""
    named: set[tuple[str, str]] = set()
    for state in states:
        if state.salt and not state.erased:
            named.add((state.subject, state.salt))
            for entry in state.entries.values() if documents else ():
                named.update((state.subject, digest) for digest in entry.record.documents())
    return named
