"""Reads content for an audit's replay: each entry's in turn, and documents that the rules need."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from cowitness.common.errors import CowitnessError
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.audit.replay.source import SMALL_BYTES, Blobs, Need, Source, needs, size_of
from cowitness.ledger.results.contents import Contents

_REMEMBERED = 4096
_AHEAD_BYTES = 2**20


class AuditedContent:
    """Recent documents are remembered. Others are read again, so that no replica holds content."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._recent: OrderedDict[int, Blobs] = OrderedDict()

    def in_turn(self, stretch: range, wanted: Sequence[Need]) -> Iterator[Blobs]:
        """As `Source.content`, but read in runs, which is quicker. A fault still waits its turn."""
        return self._in_runs(wanted, self._source.content(stretch, wanted))

    def _in_runs(self, wanted: Sequence[Need], found: Iterator[Blobs]) -> Iterator[Blobs]:
        run: list[Blobs] = []
        held, recent = 0, self._recent
        try:
            for need, blobs in zip(wanted, found, strict=False):
                run.append(blobs)
                held += (size := size_of(blobs))
                if need.digests and size <= SMALL_BYTES:
                    recent[need.index] = blobs
                    if len(recent) > _REMEMBERED:
                        recent.popitem(last=False)
                if held > _AHEAD_BYTES:
                    yield from run
                    run, held = [], 0
        except CowitnessError:
            yield from run
            raise
        yield from run

    def document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        blobs = self._recent.get(entry.index)
        if blobs is None:
            blobs = self._source.document(*needs([entry], lambda _: state.salt))
        return Contents(blobs).document(state, entry) if blobs else {}
