"""Checks a replayed log against earlier checkpoints, and finds how far cosigners vouch for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from cowitness.common.errors import VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus.records.admin import Successor
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.registry import Registry
from cowitness.ledger.audit.export.files import blaming
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import Note, VerifierKey
from cowitness.signing.trust import Trust
from cowitness.storage.merkle import root_at
from cowitness.storage.transaction import Transaction


def successors(registry: Registry) -> list[Entry[Successor]]:
    return [entry for entry in registry.common if holds(entry, Successor)]


@dataclass
class HistoryChecker:
    """Checks that a log of `size` continues earlier checkpoints of the same ledger."""

    registry: Registry
    size: int
    root_at: Callable[[int], bytes]
    """Returns the root of the log's first so many entries."""
    trust: Trust | None

    @classmethod
    def of_log(cls, log: Transaction, registry: Registry, trust: Trust | None) -> "HistoryChecker":
        return cls(registry, log.head()[0], partial(root_at, read=log.hashes), trust)

    def require(self, note: bytes, what: str) -> Checkpoint:
        """Raises unless the ledger signed the note, and the log begins with its tree."""
        if earlier := self.earlier(note, what):
            return earlier
        raise self._conflict(Checkpoint.peek(note), what)

    def earlier(self, note: bytes, what: str) -> Checkpoint | None:
        """As `require`, but None for a checkpoint that a successor has given up."""
        earlier = self._open(note, what)
        if earlier.size <= self.size and self.root_at(earlier.size) == earlier.root:
            return earlier
        if self._admitting_successor(earlier) is None:
            raise self._conflict(earlier, what)
        return None

    def vouched(self, notes: Iterable[bytes]) -> tuple[int | None, list[str]]:
        """Returns the longest prefix that a quorum has cosigned, if one is asked for, and by whom.

        Whoever cosigned a tree vouches for every prefix of it, so their notes may differ in size.
        """
        trust, what = self.trust, "a cosigned checkpoint"
        reach: dict[VerifierKey, int] = {}
        for note in notes:
            if earlier := self.earlier(note, what):
                for key in Note.parse(note).signers(*trust.cosigners) if trust else ():
                    reach[key] = max(reach.get(key, 0), earlier.size)
        if trust is None or trust.is_quorum(()):
            return None, []
        for size in sorted(set(reach.values()) - {0}, reverse=True):
            if trust.is_quorum(signers := [key for key in reach if reach[key] >= size]):
                return size, sorted(key.name for key in signers)
        names = ", ".join(quoted(key.name) for key in reach) or "none of them"
        raise VerificationFailed(
            "no-quorum",
            f"No part of the log has the quorum of cosigners that you ask for. Signed: {names}.",
            hint="Ask the operator to collect cosignatures first.",
        )

    def _open(self, note: bytes, what: str) -> Checkpoint:
        with blaming(what.capitalize()):
            origin = Checkpoint.peek(note).origin
            # Under any origin: a log that is cut back may have lost a successor too.
            keys = [VerifierKey(origin, each.key) for each in self.registry.ledger_keys]
        try:
            return Checkpoint.open(note, *keys)
        except VerificationFailed as error:
            if error.code != "unknown-key":
                raise VerificationFailed(error.code, f"In {what}: {error.message}") from None
        raise VerificationFailed(
            "unknown-key",
            f"No key that this log has had signed {what}, which is of {quoted(origin)}. It is "
            "another ledger's, or this log was replaced, or cut back to before a change of key.",
        )

    def _admitting_successor(self, earlier: Checkpoint) -> Entry[Successor] | None:
        for entry in successors(self.registry):
            lost = entry.record
            same = (earlier.size, earlier.root.hex()) == (lost.lost_size, lost.lost_root)
            if earlier.origin == lost.lost_origin or (
                earlier.origin == lost.origin and (same or earlier.size > entry.index)
            ):
                return entry
        return None

    def _conflict(self, earlier: Checkpoint, what: str) -> VerificationFailed:
        signed = f"the ledger signed {earlier.size:,} entries in {what}"
        if entry := self._admitting_successor(earlier):
            admitted = entry.record.lost_size
            extent = "" if earlier.size <= admitted else f", though only as far as {admitted:,}"
            return VerificationFailed(
                "lost-history",
                f"Lost history: {signed}, which this log lacks. The successor at entry "
                f"{entry.index} owns up to the loss{extent}. "
                "Actions in the lost tail may have run.",
                hint="Put the loss on file, and go on from a checkpoint or a state made after it.",
                index=entry.index,
            )
        if earlier.size > self.size:
            return VerificationFailed(
                "rollback",
                f"Rollback: {signed}, but this log has only {self.size:,}. "
                "Actions in the lost tail may have run.",
                hint="Unless this copy is older than that checkpoint, its tail was cut off.",
                index=self.size,
            )
        return VerificationFailed(
            "split-view",
            f"Split view: {signed}, and has signed this log, whose first {earlier.size:,} entries "
            "are others. Its history was rewritten.",
            hint="Keep both checkpoints and this log: together they prove it to anyone.",
        )
