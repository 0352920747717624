"""Running a ledger: cosigners, backups, and what follows when entries are lost."""

import os
import secrets
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cowitness.common.errors import InvalidInput, Refused, Unavailable
from cowitness.common.places import Location, is_export, is_folder, is_server, locate
from cowitness.consensus.records.admin import Successor
from cowitness.ledger.backend import Rollback
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.local.checkpoint_file import CheckpointFile
from cowitness.ledger.local.clock import clock_behind, require_no_window
from cowitness.ledger.local.rollback import extends, known_losses
from cowitness.ledger.results.views import (
    Backup,
    Comparison,
    Cosigning,
    Loss,
    Restored,
    Succession,
)
from cowitness.ledger.session import Session
from cowitness.ledger.verbs.base import Verbs
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import Signer
from cowitness.signing.notes import Note
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.signing.trust import Trust
from cowitness.storage.store import Store

if TYPE_CHECKING:
    from cowitness.ledger.audit.findings import Progress

COSIGN_EVERY_SECONDS = 60.0
COSIGN_TIMEOUT_SECONDS = 10.0


class Operations(Verbs):
    @verb
    def cosign(
        self, policy: Trust | Path | str, *, timeout: Duration = COSIGN_TIMEOUT_SECONDS
    ) -> Cosigning:
        """Has the cosigners and timestamp authorities in a trust file sign the present checkpoint.

        Returns who signed within `timeout`, and who failed. Raises `bad-trust`, `needs-database`,
        or `rollback` if one proves a loss, which stops the ledger.
        """
        from cowitness.ledger.cosigning.collecting import collect, read_cosigners

        backend, cosigners = self._session.local("Collecting cosignatures"), read_cosigners(policy)
        self._session.registry()
        return collect(backend, cosigners, drafting.seconds(timeout, "A timeout"))

    @verb
    def backup(self, folder: Location) -> Backup:
        """Copies the database, but no key, into a new SQLite ledger `folder`. Writers go on.

        Returns its size and checkpoint. Raises `needs-database` or `bad-location`.
        """
        from cowitness.storage.backup import back_up

        store = self._session.local("A backup").store
        if not is_folder(os.fspath(folder)):
            raise InvalidInput("bad-location", "A backup goes into a folder, not to a URL.")
        self._session.registry()
        note = back_up(store, Path(folder))
        size = Checkpoint.peek(note).size
        return Backup(folder=os.fspath(folder), size=size, checkpoint=note.decode())

    @staticmethod
    def restore(
        source: Location,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        progress: "Progress | None" = None,
        signers: Mapping[str, Signer | str] | None = None,
    ) -> Restored:
        """Loads the backup at `source` into an empty database, or appends what a ledger lacks.

        Every entry and its content is checked, and if one fails nothing is loaded. Returns what was
        added and what is still missing. Raises `wrong-ledger`, `split-view` or `needs-database`.
        """
        from cowitness.ledger.audit.restoring import load

        where, folder = locate(location, keys)
        if is_server(where) or is_server(os.fspath(source)):
            raise InvalidInput("needs-database", "A restore needs folders or PostgreSQL URLs.")
        if is_export(where) or is_export(os.fspath(source)):
            raise InvalidInput("needs-database", "An export is not a backup, and is only read.")
        held = Signers(Keyring(folder), signers)
        with (
            closing(LocalBackend(Store.open(os.fspath(source)), held)) as backup,
            closing(LocalBackend(Store.open(where, create=True), held)) as backend,
        ):
            added = load(backup, backend.store, progress)
            rollback, reading = _standing(backend), backend.read([], None)
        return Restored(
            size=reading.size,
            added=added,
            key=str(reading.registry.ledger_keys[-1]),
            rollback=str(rollback) if rollback else None,
        )

    @verb
    def compare_checkpoint(self, checkpoint: str | bytes) -> Comparison:
        """Holds a checkpoint from elsewhere, such as a receipt's, against the log.

        Returns whether the log includes it. Raises `unknown-key` if the ledger did not sign it, or
        `rollback`, which stops the ledger, if the log lacks it and no successor has said so.
        """
        backend = self._session.local("Comparing a checkpoint")
        self._session.registry()
        note = checkpoint.encode() if isinstance(checkpoint, str) else checkpoint
        keys = backend.own_keys(Checkpoint.peek(note).origin)
        held = Checkpoint.open(note, *keys)
        backend.writer.review({bytes(Note.parse(note).only(*keys)): "as a checkpoint shows"})
        with backend.store.reading() as transaction:
            included = extends(held, transaction.head()[0], transaction.hashes)
        return Comparison(origin=held.origin, size=held.size, included=included)

    @verb
    def rollbacks(self) -> list[Loss]:
        """Returns every signed checkpoint that the log was found to lack, and what became of it."""
        backend = self._session.local("Listing rollbacks")
        if not backend.store.is_backup():
            with suppress(Unavailable):
                _standing(backend)  # puts them on record, for writers with other keyrings
        reading, losses = self._session.read([]), []
        kept = CheckpointFile(self._session.keyring.folder)
        with backend.store.reading() as transaction:
            conflicts = transaction.conflicts()
            recorded = [Checkpoint.peek(lost) for lost, _ in conflicts]
            for note, rollback in known_losses(transaction, reading.registry, kept).items():
                if rollback.lost not in recorded:
                    conflicts.append((note, reading.checkpoint))
            for lost, found in conflicts:
                held = Checkpoint.peek(lost)
                restored = extends(held, reading.size, transaction.hashes)
                closed = held.origin in reading.registry.closed_origins
                losses.append(
                    Loss(
                        state="restored" if restored else "succeeded" if closed else "open",
                        size=held.size,
                        lost=lost.decode(),
                        found=found.decode(),
                    )
                )
        return losses

    @verb
    def start_successor(
        self, *, reason: str, origin: str | None = None, force: bool = False, by: str | None = None
    ) -> Succession:
        """Gives up a lost tail on the record, for a `reason`, and goes on under a new `origin`.

        Actions on earlier events then need a person's release, since they may have run. Returns the
        receipt and the new verifier key. Raises `origin-used`, or `no-rollback` unless a checkpoint
        shows the loss or `force` is given.
        """
        rollback = _standing(self._session.local("Starting a successor"))
        if rollback is None and not force:
            raise Refused(
                "no-rollback",
                "No checkpoint shows that entries were lost.",
                hint="Hand one to `cowitness compare-checkpoint`. If none is left, use --force.",
            )
        reading = self._session.read([], by)
        registry = reading.registry
        lost = rollback.lost if rollback else Checkpoint.peek(reading.checkpoint)
        fields, blobs = drafting.explanation(reason)
        submission = self._session.draft(
            Successor,
            registry,
            by,
            blobs,
            new_origin=origin or f"{registry.ledger_keys[0].name[:180]}/{secrets.token_hex(4)}",
            lost_size=lost.size,
            lost_root=lost.root.hex(),
            lost_origin=None if lost.origin == registry.origin else lost.origin,
            **fields,
        )
        receipt = self._session.send(submission)
        return Succession(**vars(receipt), key=str(self._session.registry(by).ledger_keys[-1]))


def cosigning(
    session: Session, policy: Trust | Path | str, every: float = COSIGN_EVERY_SECONDS
) -> AbstractContextManager[None]:
    """Runs `cosign` in the background, for as long as the `with` block lasts."""
    from cowitness.ledger.cosigning.collecting import collecting, read_cosigners

    backend, cosigners = session.local("Collecting cosignatures"), read_cosigners(policy)
    return collecting(backend, cosigners, every, COSIGN_TIMEOUT_SECONDS)


def accept_log_time(session: Session) -> bool:
    """Sets the ledger's clock forward to its last entry, for good. Returns whether it had to.

    Raises `window-open` if that could cut a `once_per` window short.
    """
    backend = session.local("Setting the clock")
    registry = session.registry()
    backend.store.put_to_use()
    with backend.store.writing(bulk=True) as transaction:
        last, clock = backend.times(transaction)
        if not clock_behind(last, clock):
            return False
        require_no_window(transaction, registry, clock)
        transaction.set_clock_offset(transaction.clock_offset + last - clock)
    return True


def _standing(backend: LocalBackend) -> Rollback | None:
    try:
        backend.writer.review({})
    except Rollback as rollback:
        return rollback
    return None
