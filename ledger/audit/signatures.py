"""Reads a log ahead of the replay, and checks the signature in every entry."""

from collections.abc import Generator
from dataclasses import dataclass

from cowitness.consensus import rulebook
from cowitness.consensus.entries import split_entry
from cowitness.ledger.audit.source import Source, stretches
from cowitness.signing.errors import CowitnessError, VerificationFailed


@dataclass(slots=True)
class Signed:
    """The entries of a stretch whose signatures hold. A `fault` is that of the one after them."""

    stretch: range
    raws: list[bytes]
    fault: CowitnessError | None = None


def signed_stretches(source: Source, start: int) -> Generator[Signed, None, None]:
    for stretch in stretches(start, source.size):
        yield _check(_read(source, stretch))


def _read(source: Source, stretch: range) -> Signed:
    try:
        raws = source.entries(stretch)
    except VerificationFailed as fault:
        before = range(stretch.start, fault.index or 0)
        return Signed(stretch, source.entries(before) if before else [], fault)
    if len(raws) != len(stretch):
        message = f"{len(raws)} entries came for the {len(stretch)} from {stretch.start} on."
        return Signed(stretch, [], VerificationFailed("missing-entry", message))
    return Signed(stretch, raws)


def _check(read: Signed) -> Signed:
    for place, raw in enumerate(read.raws):
        try:
            split_entry(raw)[3].verify()
        except CowitnessError as error:
            fault = rulebook.failure(read.stretch[place], error)
            return Signed(read.stretch, read.raws[:place], fault)
    return read
