"""Detects a rollback: a signed checkpoint that the database's log does not extend."""

from collections.abc import Iterable, Mapping

from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Rollback
from cowitness.ledger.local.checkpoint_file import CheckpointFile
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage.merkle import ReadNodes, root_at
from cowitness.storage.transaction import Head, Transaction


def extends(held: Checkpoint, size: int, hashes: ReadNodes) -> bool:
    return held.size <= size and root_at(held.size, hashes) == held.root


def require_extends(held: Checkpoint, size: int, hashes: ReadNodes, source: str) -> None:
    if not extends(held, size, hashes):
        raise Rollback(held, size, source)


def find_rollback(
    transaction: Transaction,
    head: Head,
    registry: Registry,
    checkpoint_file: CheckpointFile,
    shown: Mapping[bytes, str],
) -> Rollback | None:
    """Returns the largest unmended loss, and records each so that every other writer stops too.

    `shown` has verified notes, each with where it came from. This needs the writers' lock.
    """
    lost = _contradicted(
        transaction, head, registry, checkpoint_file.held(registry, head.checkpoint), shown
    )
    if head.contested != bool(lost):
        transaction.contest(bool(lost))
    if not lost:
        return None
    for note, rollback in lost.items():
        transaction.keep_conflict(rollback.lost, note, head.checkpoint)
    # Another origin is a successor's, which came later than anything under this one.
    gravest = max(lost, key=lambda n: (lost[n].lost.origin != registry.origin, lost[n].lost.size))
    checkpoint_file.report(registry, gravest)
    return lost[gravest]


def known_losses(
    transaction: Transaction, registry: Registry, checkpoint_file: CheckpointFile
) -> dict[bytes, Rollback]:
    """The unmended losses, by checkpoint. It is for readers: it takes no lock and records none."""
    kept = list(checkpoint_file.held(registry))
    head = transaction.full_head()  # afterwards, so that no writer has gone beyond it unseen
    return _contradicted(transaction, head, registry, kept, {})


def _contradicted(
    transaction: Transaction,
    head: Head,
    registry: Registry,
    kept: Iterable[tuple[str, bytes]],
    shown: Mapping[bytes, str],
) -> dict[bytes, Rollback]:
    held = {note: f"see {path}" for path, note in kept}
    if head.contested:
        held |= {note: "see: cowitness rollbacks" for note, _ in transaction.conflicts()}
    held |= shown
    held.pop(head.checkpoint, None)
    lost = {}
    for note, source in held.items():
        checkpoint = Checkpoint.peek(note)
        is_given_up = checkpoint.origin in registry.closed_origins
        if not is_given_up and not extends(checkpoint, head.size, transaction.hashes):
            lost[note] = Rollback(checkpoint, head.size, source)
    return lost
