"""Reads a log a stretch at a time, up to the first entry that is malformed or falsely signed."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from cowitness.common.errors import CowitnessError, VerificationFailed
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, Parts, split_entry
from cowitness.consensus.records.events import ManifestReceipt, VerdictReceipt
from cowitness.consensus.records.kinds import KINDS
from cowitness.ledger.audit.replay.checks import blame, check_place
from cowitness.ledger.audit.replay.source import Source, stretches
from cowitness.ledger.reading.signatures import checked_ahead
from cowitness.signing.envelope import Envelope

_RECEIPTS = {
    payload_type
    for payload_type, kind in KINDS.items()
    if issubclass(kind, ManifestReceipt | VerdictReceipt)
}


@dataclass(slots=True)
class Stretch:
    indexes: range
    parts: list[Parts] = field(default_factory=list)
    """Of each entry before the fault."""
    digests: list[str] = field(default_factory=list)
    """Of those entries' envelopes, once their signatures are known to hold."""
    parsed: dict[int, Entry[Record]] = field(default_factory=dict)
    """By index, all but the receipts. Those name no content, and the replay computes them."""
    fault: CowitnessError | None = None

    def envelopes(self) -> list[Envelope]:
        return [parts[3] for parts in self.parts]

    def end_at(self, index: int, cause: CowitnessError) -> None:
        place = index - self.indexes.start
        del self.parts[place:], self.digests[place:]
        self.fault = blame(index, cause)


def signed_stretches(source: Source, start: int) -> Generator[Stretch, None, None]:
    """Each one's signatures are checked while those before it are replayed."""
    read, in_all = _until_fault(source, start), source.size - start
    with closing(checked_ahead(read, Stretch.envelopes, in_all)) as checked:
        for stretch, digests in checked:
            stretch.digests = digests
            yield _parsed(stretch if digests else _checked(stretch))


def _until_fault(source: Source, start: int) -> Iterator[Stretch]:
    for indexes in stretches(start, source.size):
        yield (stretch := _split(source, indexes))
        if stretch.fault:
            return


def _split(source: Source, indexes: range) -> Stretch:
    stretch = Stretch(indexes)
    try:
        raws = source.entries(indexes)
    except VerificationFailed as error:
        before = range(indexes.start, min(error.index or 0, indexes.stop - 1))
        raws, stretch.fault = source.entries(before) if before else [], error
    if not stretch.fault and len(raws) != len(indexes):
        message = f"{len(raws)} entries came for the {len(indexes)} from {indexes.start} on."
        return Stretch(indexes, fault=VerificationFailed("missing-entry", message))
    for index, raw in enumerate(raws, indexes.start):
        try:
            stretch.parts.append(parts := split_entry(raw))
            if parts[0] != index:
                check_place(Entry.parse(raw), index)
        except CowitnessError as error:
            stretch.end_at(index, error)
            break
    return stretch


def _checked(stretch: Stretch) -> Stretch:
    try:
        for envelope in stretch.envelopes():
            stretch.digests.append(envelope.verify().digest())
    except CowitnessError as error:
        stretch.end_at(stretch.indexes[len(stretch.digests)], error)
    return stretch


def _parsed(stretch: Stretch) -> Stretch:
    for parts, digest in zip(stretch.parts, stretch.digests, strict=True):
        try:
            if parts[3].payload_type not in _RECEIPTS:
                stretch.parsed[parts[0]] = Entry.of(parts, digest)
        except CowitnessError as error:
            stretch.end_at(parts[0], error)
            break
    return stretch
