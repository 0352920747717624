"""Works out the ledger's keys over time from its genesis, rotation and successor entries."""

from collections.abc import Sequence

from cowitness.common.errors import VerificationFailed
from cowitness.consensus.records.admin import Genesis, Rotation, Successor, rotation_consent
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PublicKey
from cowitness.signing.notes import Note, VerifierKey


def in_lineage(record: Record) -> bool:
    return record.by == LEDGER or isinstance(record, Successor)


class Lineage:
    """The ledger's keys, oldest first. Both sign each handover, so pinning any one pins them all.

    It does not check that a successor's signer was an admin. Each read of the registry does.
    """

    def __init__(self, entries: Sequence[Entry[Record]]) -> None:
        if not entries or entries[0].index or not isinstance(entries[0].record, Genesis):
            raise VerificationFailed("no-genesis", "The ledger's first entry is missing.")
        first = entries[0]
        self.genesis, self.founder = first.id, entries[0].record.admin
        self.keys = [VerifierKey(first.record.origin, first.envelope.key)]
        self._since = [0]
        for entry in entries[1:]:
            self.keys.append(self._next_key(entry))
            self._since.append(entry.index)

    @property
    def origin(self) -> str:
        return self.keys[-1].name

    def key_at(self, size: int) -> VerifierKey:
        return self.keys[sum(index < size for index in self._since[1:])]

    def open(self, note: bytes) -> Checkpoint:
        """Verifies a checkpoint against the key that was current at its size."""
        for line in Note.parse(note).signatures:
            # The old key signs on beside the new, which must not let a rotation go unnoticed.
            if line.name == self.origin and not any(map(line.names, self.keys)):
                raise VerificationFailed("unknown-key", "A key that is not the ledger's signed it.")
        return Checkpoint.open(note, self.key_at(Checkpoint.peek(note).size))

    def _next_key(self, entry: Entry[Record]) -> VerifierKey:
        record, old = entry.record, self.keys[-1]
        if entry.index > self._since[-1] and record.origin == old.name:
            if isinstance(record, Successor):
                if all(key.name != record.new_origin for key in self.keys):
                    return VerifierKey(record.new_origin, old.key)
            elif isinstance(record, Rotation) and entry.envelope.key == old.key:
                new = PublicKey.parse(record.key)
                consent = rotation_consent(old.name, LEDGER, str(old.key), record.key)
                if new.verifies(consent, bytes.fromhex(record.proof)):
                    return VerifierKey(old.name, new)
        raise VerificationFailed(
            "unknown-key",
            f"Entry {entry.index} does not hand over from the ledger's key.",
            index=entry.index,
        )
