"""Reads a log a stretch at a time, up to the first entry that is malformed or falsely signed."""

from collections.abc import Generator
from dataclasses import dataclass, field

from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, Parts, split_entry
from cowitness.consensus.records.events import ManifestReceipt, VerdictReceipt
from cowitness.consensus.records.kinds import KINDS
from cowitness.ledger.audit.checker import blame, check_place
from cowitness.ledger.audit.source import Source, stretches
from cowitness.ledger.reading.signatures import checking
from cowitness.signing.errors import CowitnessError, VerificationFailed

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
    parsed: dict[int, Entry[Record]] = field(default_factory=dict)
    """By index, all but the receipts. Those name no content, and the replay computes them."""
    fault: CowitnessError | None = None


def signed_stretches(source: Source, start: int) -> Generator[Stretch, None, None]:
    """One's signatures are checked while the one before it is replayed, and the next is parsed."""
    read = (_read(source, indexes) for indexes in stretches(start, source.size))
    before, now = None, next(read, None)
    while now:
        with checking([parts[3] for parts in now.parts], source.size - start) as approved:
            if before:
                yield before
            following = None if now.fault else next(read, None)
            if not approved():
                _check_signatures(now)
        before, now = now, None if now.fault else following
    if before:
        yield before


def _check_signatures(stretch: Stretch) -> None:
    for place, (index, _, _, envelope, _) in enumerate(stretch.parts):
        try:
            envelope.verify()
        except CowitnessError as error:
            stretch.parts, stretch.fault = stretch.parts[:place], blame(index, error)
            return


def _read(source: Source, indexes: range) -> Stretch:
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
            parts = split_entry(raw)
            if parts[3].payload_type not in _RECEIPTS or parts[0] != index:
                stretch.parsed[index] = _parse(parts, index)
        except CowitnessError as error:
            stretch.fault = blame(index, error)
            break
        stretch.parts.append(parts)
    return stretch


def _parse(parts: Parts, index: int) -> Entry[Record]:
    try:
        entry = Entry.of(parts)
    except CowitnessError:
        parts[3].verify()  # a bad signature is the graver fault
        raise
    check_place(entry, index)
    return entry
