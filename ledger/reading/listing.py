"""Fetches the content of a page of events, without ever holding all their long documents."""

from collections import ChainMap
from collections.abc import Iterator, Sequence

from cowitness.consensus.events.state import EventState
from cowitness.ledger.backend import Backend
from cowitness.ledger.reading.contents import fetch_blobs
from cowitness.ledger.results.abridged import START_BYTES, Abridged
from cowitness.ledger.results.contents import Contents


def contents_in_turn(
    backend: Backend, states: Sequence[EventState], reader: str | None, *, short: bool
) -> Iterator[Contents]:
    """Each event's content. Long documents come one event at a time or, if `short`, in part."""
    wanted = {
        (state.subject, digest)
        for state in states
        for record in (entry.record for entry in state.entries.values() if not state.erased)
        for digest in (record.own_salt(), *record.documents())
        if digest
    }
    blobs = backend.content(wanted, reader, first=START_BYTES) if wanted else {}
    lacking = [pair for pair in wanted if pair[1] not in blobs]  # an erasure may have come between
    blobs |= fetch_blobs(backend, states, lacking, reader)
    for state in states:
        cut = (starts := Abridged(blobs)).cut(state)
        needed = [each for each in cut if not (short and starts.can_spare(state, each))]
        rest = [(state.subject, digest) for each in needed for digest in each.record.documents()]
        whole = ChainMap(fetch_blobs(backend, [state], rest, reader), blobs)
        yield Abridged(whole) if len(needed) < len(cut) else Contents(whole)
