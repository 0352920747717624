"""Reads and parses a log a stretch at a time, up to the first malformed or falsely signed entry."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from cowitness.common.errors import CowitnessError, VerificationFailed
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, Parts, split_entry
from cowitness.ledger.audit.replay.checks import blame, check_place
from cowitness.ledger.audit.replay.source import LogSource, stretches
from cowitness.ledger.reading.signatures import checked_ahead


@dataclass(slots=True)
class ParsedStretch:
    """Consecutive entries. A `fault` lies after those in `entries`, and is raised after them."""

    indexes: range
    parts: list[Parts] = field(default_factory=list)
    entries: list[Entry[Record]] = field(default_factory=list)
    fault: CowitnessError | None = None


def parsed_stretches(source: LogSource, start: int) -> Generator[ParsedStretch, None, None]:
    """Yields the log from `start` on. A second process checks signatures ahead of the caller."""
    read, in_all = _read_until_fault(source, start), source.size - start
    with closing(checked_ahead(read, lambda s: [each[3] for each in s.parts], in_all)) as checked:
        for stretch, digests in checked:
            try:
                for at, parts in enumerate(stretch.parts):
                    entry = Entry.of(parts, digests[at] if digests else parts[3].verify().digest())
                    check_place(entry, stretch.indexes.start + at)
                    stretch.entries.append(entry)
            except CowitnessError as error:
                stretch.fault = blame(stretch.indexes.start + len(stretch.entries), error)
            yield stretch


def _read_until_fault(source: LogSource, start: int) -> Iterator[ParsedStretch]:
    for indexes in stretches(start, source.size):
        stretch = ParsedStretch(indexes)
        try:
            raws = source.entries(indexes)
        except VerificationFailed as error:
            before = range(indexes.start, min(error.index or 0, indexes.stop - 1))
            raws, stretch.fault = source.entries(before) if before else [], error
        if not stretch.fault and len(raws) != len(indexes):
            message = f"{len(raws)} entries came for the {len(indexes)} from {indexes.start} on."
            raws, stretch.fault = [], VerificationFailed("missing-entry", message)
        try:
            stretch.parts.extend(map(split_entry, raws))
        except CowitnessError as error:
            stretch.fault = blame(indexes.start + len(stretch.parts), error)
        yield stretch
        if stretch.fault:
            return
