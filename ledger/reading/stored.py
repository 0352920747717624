"""Verifies the entries and checkpoints that a database or a server returns."""

from contextlib import suppress
from functools import lru_cache

from cowitness.common.errors import CowitnessError, VerificationFailed
from cowitness.consensus import rulebook
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, split_entry
from cowitness.consensus.registry import Registry
from cowitness.signing.checkpoints import Checkpoint


@lru_cache(maxsize=2048)
def open_stored(raw: bytes) -> Entry[Record]:
    """Checks the signature. The cache is keyed by the very bytes, so it hides no change."""
    try:
        return Entry.parse(raw)
    except CowitnessError as error:
        index = None
        with suppress(CowitnessError):
            index = split_entry(raw)[0]
        if index is None:
            raise VerificationFailed(error.code, error.message) from None
        raise rulebook.failure(index, error) from None


def open_checkpoint(note: bytes, registry: Registry, size: int) -> Checkpoint:
    """The head's checkpoint, provided that the ledger's current key signed it for that size."""
    if not registry.ledger_keys:
        raise VerificationFailed("no-genesis", "The ledger's first entry is missing.")
    try:
        checkpoint = Checkpoint.open(note, registry.ledger_keys[-1])
    except CowitnessError as error:
        raise VerificationFailed(error.code, f"The ledger's checkpoint: {error.message}") from None
    if checkpoint.size != size:
        raise VerificationFailed(
            "bad-head", f"The log has {size} entries, but its checkpoint covers {checkpoint.size}."
        )
    return checkpoint
