"""Detects a rollback: a signed checkpoint that the database's log does not extend."""

from collections.abc import Mapping

from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Rollback
from cowitness.ledger.local.checkpoint_file import CheckpointFile
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage.merkle import ReadNodes, root_at
from cowitness.storage.transaction import Transaction


def extends(held: Checkpoint, size: int, hashes: ReadNodes) -> bool:
    return held.size <= size and root_at(held.size, hashes) == held.root


def require_extends(held: Checkpoint, size: int, hashes: ReadNodes, source: str) -> None:
    if not extends(held, size, hashes):
        raise Rollback(held, size, source)


def find_rollback(
    transaction: Transaction,
    head: tuple[int, bytes],
    registry: Registry,
    checkpoint_file: CheckpointFile,
    shown: Mapping[bytes, str],
) -> Rollback | None:
    """Returns the largest unmended loss, and records each so that every other writer stops too.

    `shown` has verified notes, each with where it came from. This needs the writers' lock.
    """
    _, own = head
    kept = {note: f"see {path}" for path, note in checkpoint_file.held(registry, own)}
    lost = _contradicted(transaction, head, registry, kept, shown)
    if transaction.contested != bool(lost):
        transaction.contest(bool(lost))
    if not lost:
        return None
    for note, rollback in lost.items():
        transaction.keep_conflict(rollback.lost, note, own)
    # Another origin is a successor's, which came later than anything under this one.
    gravest = max(lost, key=lambda n: (lost[n].lost.origin != registry.origin, lost[n].lost.size))
    checkpoint_file.report(registry, gravest)
    return lost[gravest]


def known_losses(
    transaction: Transaction, registry: Registry, checkpoint_file: CheckpointFile
) -> dict[bytes, Rollback]:
    """The unmended losses, by checkpoint. It is for readers: it takes no lock and records none."""
    kept = {note: f"see {path}" for path, note in checkpoint_file.held(registry)}
    head = transaction.head()  # afterwards, so that no writer has gone beyond it unseen
    return _contradicted(transaction, head, registry, kept, {})


def _contradicted(
    transaction: Transaction,
    head: tuple[int, bytes],
    registry: Registry,
    kept: dict[bytes, str],
    shown: Mapping[bytes, str],
) -> dict[bytes, Rollback]:
    (size, own), lost = head, {}
    if transaction.contested:
        kept |= {note: "see: cowitness rollbacks" for note, _ in transaction.conflicts()}
    for note, source in {**kept, **shown}.items():
        held = Checkpoint.peek(note)
        is_settled = note == own or held.origin in registry.closed_origins
        if not is_settled and not extends(held, size, transaction.hashes):
            lost[note] = Rollback(held, size, source)
    return lost
