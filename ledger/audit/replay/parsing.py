"""Reads and parses a log a stretch at a time, up to the first malformed or falsely signed entry."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from cowitness.common.errors import CowitnessError, VerificationFailed
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, Parts, split_entry
from cowitness.ledger.audit.replay.checks import blame, check_place
from cowitness.ledger.audit.replay.source import LogSource, stretches
from cowitness.ledger.reading.signatures import checked_ahead
from cowitness.signing.envelope import Envelope


@dataclass(slots=True)
class ParsedStretch:
    """Consecutive entries. A `fault` lies after those in `entries`, and is raised after them."""

    indexes: range
    raws: list[bytes] = field(default_factory=list)
    fault: CowitnessError | None = None
    entries: list[Entry[Record]] = field(default_factory=list)
    _parts: list[Parts] = field(default_factory=list)

    def envelopes(self) -> list[Envelope]:
        """Returns the envelopes before the first malformed entry, which `parse` will name."""
        with suppress(CowitnessError):
            self._parts.extend(map(split_entry, self.raws))
        return [parts[3] for parts in self._parts]

    def parse(self, digests: list[str]) -> None:
        """`digests` are those of the first envelopes, whose signatures were already checked."""
        for at, raw in enumerate(self.raws):
            try:
                signed = at < len(digests)
                entry = Entry.of(self._parts[at], digests[at]) if signed else Entry.parse(raw)
                check_place(entry, self.indexes[at])
            except CowitnessError as error:
                self.fault = blame(self.indexes[at], error)
                return
            self.entries.append(entry)


def parsed_stretches(source: LogSource, start: int) -> Generator[ParsedStretch, None, None]:
    """Yields the log from `start` on. A second process checks signatures ahead of the caller."""
    read, in_all = _read_until_fault(source, start), source.size - start
    with closing(checked_ahead(read, ParsedStretch.envelopes, in_all)) as checked:
        for stretch, digests in checked:
            stretch.parse(digests)
            yield stretch


def _read_until_fault(source: LogSource, start: int) -> Iterator[ParsedStretch]:
    for indexes in stretches(start, source.size):
        try:
            raws = source.entries(indexes)
        except VerificationFailed as error:
            before = range(indexes.start, min(error.index or 0, indexes.stop - 1))
            yield ParsedStretch(indexes, source.entries(before) if before else [], error)
            return
        if len(raws) != len(indexes):
            message = f"{len(raws)} entries came for the {len(indexes)} from {indexes.start} on."
            yield ParsedStretch(indexes, fault=VerificationFailed("missing-entry", message))
            return
        yield ParsedStretch(indexes, raws)
