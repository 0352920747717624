"""The verbs for whoever runs a ledger: cosigning, backups, rollbacks, its clock and upgrades."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cowitness.common.errors import InvalidInput, Refused, Unavailable
from cowitness.common.places import Location, is_export, is_folder, is_server, locate
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.admin import NamesRules, Successor, Upgrade
from cowitness.consensus.records.entries import holds
from cowitness.ledger.backend import Rollback
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.gate.people import every_request
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.local.clock import clock_behind, require_no_window
from cowitness.ledger.local.rollback import extends
from cowitness.ledger.results.views import (
    Backup,
    ClockCheck,
    Comparison,
    Cosigning,
    Loss,
    RefusedAction,
    Restored,
    Succession,
    Upgraded,
    moment,
)
from cowitness.ledger.verbs.actions import ActionVerbs
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import Signer
from cowitness.signing.notes import Note
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.signing.trust import Trust
from cowitness.storage.store import Store

if TYPE_CHECKING:
    from cowitness.ledger.audit.findings import Progress

COSIGN_TIMEOUT_SECONDS = 10.0


class OperationVerbs(ActionVerbs):
    @verb
    def cosign(
        self, policy: Trust | Path | str, *, timeout: Duration = COSIGN_TIMEOUT_SECONDS
    ) -> Cosigning:
        """Collect cosignatures and timestamps on the present checkpoint.

        Args:
            policy: A trust file with the URLs to ask.
            timeout: How long to wait for each.

        Raises `bad-trust`, `needs-database`, or `rollback` if one proves a loss, which stops the
        ledger.
        """
        from cowitness.ledger.cosigning.collecting import collect

        backend = self._session.local("Collecting cosignatures")
        self._session.registry()
        return collect(backend, policy, drafting.seconds(timeout, "A timeout"))

    @verb
    def backup(self, folder: Location) -> Backup:
        """Copy the database while it is in use. The keyring needs a backup of its own.

        Args:
            folder: A new folder, which becomes a SQLite ledger.

        Raises `needs-database` or `bad-location`.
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
        """Check a backup, and load it into an empty database or append the tail that one lacks.

        Every entry and its content is checked, and if one fails nothing is loaded.

        Args:
            source: A backup, or another copy's folder or URL.

        Raises `wrong-ledger`, `split-view` or `needs-database`. For the rest, see `Ledger`.
        """
        from cowitness.ledger.audit.recovery import load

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
            rollback, reading = _check_for_rollback(backend), backend.read([], None)
        return Restored(
            size=reading.size,
            added=added,
            key=str(reading.registry.ledger_keys[-1]),
            rollback=str(rollback) if rollback else None,
        )

    @verb
    def compare_checkpoint(self, checkpoint: str | bytes | Path) -> Comparison:
        """Compare a checkpoint from elsewhere with the log. If it shows a rollback, writing stops.

        Args:
            checkpoint: A file with a checkpoint, a receipt in JSON or a tlog-proof.

        A checkpoint may also be given as text or bytes. Raises `unknown-key` if the ledger did not
        sign it, or `rollback` if the log lacks it and no successor has said so.
        """
        backend = self._session.local("Comparing a checkpoint")
        self._session.registry()
        if isinstance(checkpoint, Path):
            from cowitness.ledger.audit.expectations import read_kept

            checkpoint = read_kept(checkpoint).note
        note = checkpoint.encode() if isinstance(checkpoint, str) else checkpoint
        keys = backend.own_keys(Checkpoint.peek(note).origin)
        held = Checkpoint.open(note, *keys)
        backend.writer.review({bytes(Note.parse(note).only(*keys)): "as a checkpoint shows"})
        with backend.store.reading() as transaction:
            included = extends(held, transaction.head()[0], transaction.hashes)
        return Comparison(origin=held.origin, size=held.size, included=included)

    @verb
    def rollbacks(self) -> list[Loss]:
        """List the signed checkpoints that the log was found to lack, and what became of each."""
        backend = self._session.local("Listing rollbacks")
        if not backend.store.is_backup():
            with suppress(Unavailable):
                _check_for_rollback(backend)  # puts them on record, for writers with other keyrings
        reading, known, losses = self._session.read([]), backend.losses(), []
        with backend.store.reading() as transaction:
            conflicts = transaction.conflicts()
            recorded = [Checkpoint.peek(lost) for lost, _ in conflicts]
            conflicts += [(n, reading.checkpoint) for n in known if known[n].lost not in recorded]
            for lost, found in conflicts:
                held = Checkpoint.peek(lost)
                restored = extends(held, reading.size, transaction.hashes)
                closed = held.origin in reading.registry.closed_origins
                loss = Loss(
                    state="restored" if restored else "succeeded" if closed else "open",
                    size=held.size,
                    lost=lost.decode(),
                    found=found.decode(),
                )
                losses.append(loss)
        return losses

    @verb
    def start_successor(
        self, *, reason: str, origin: str | None = None, force: bool = False, by: str | None = None
    ) -> Succession:
        """After a rollback, give up the lost tail on the record and go on under a new origin.

        Actions on earlier events then need a person's release, since they may have run.

        Args:
            origin: One never used. By default the first, extended.
            force: Entries were lost, but no checkpoint is left to show it.

        Returns the receipt and the new verifier key. Raises `origin-used` or `no-rollback`.
        """
        rollback = _check_for_rollback(self._session.local("Starting a successor"))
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

    @verb
    def clock(self, *, accept: bool = False) -> ClockCheck:
        """Compare the ledger's clock with its log. The command exits with 1 if the log is ahead.

        Events then take no writes. If this clock is right, a fast one wrote to the log. Wait it
        out, restore an earlier backup and start a successor, or use `accept`: nothing is lost and
        deadlines work again, but all later entries are dated ahead by as much.

        Args:
            accept: Go on from the log's time. It cannot be undone.

        Raises `needs-database`, or `window-open` if accepting could cut a `once_per` window short.
        """
        backend = self._session.local("Comparing the clock")
        registry, accepted = self._session.registry(), False
        if accept:
            backend.store.put_to_use()
            with backend.store.writing(bulk=True) as transaction:
                last, now = backend.times(transaction)
                if accepted := bool(clock_behind(last, now)):
                    require_no_window(transaction, registry, now)
                    transaction.set_clock_offset(transaction.clock_offset + last - now)
        with backend.store.reading() as transaction:
            last, now = backend.times(transaction)
        behind = clock_behind(last, now)
        return ClockCheck(
            clock=moment(now).isoformat(),
            last_entry=moment(last).isoformat(),
            offset_seconds=transaction.clock_offset // 10**6,
            behind=bool(behind),
            accepted=accepted,
            warning=str(behind) if behind else None,
        )

    @verb
    def upgrade(self, *, dry_run: bool = False, by: str | None = None) -> Upgraded:
        """Move an older ledger to rulebook 3. Until then it can be read, but takes no writes.

        It cannot be undone, and earlier releases cannot read the ledger afterwards. So first
        upgrade every server, every principal's client and every auditor. The command lists what
        will change, and in a terminal it asks.

        Args:
            dry_run: Only list what it would change, and write nothing.

        Returns the attempts that are running, the requests that it ends with their approvals, and
        the actions that will be refused. Doing it again changes nothing.
        """
        session = self._session
        registry = session.registry(by)
        if registry.rulebook == LATEST_RULEBOOK:
            named = [each for each in registry.common if holds(each, NamesRules)]
            return Upgraded(rules=registry.rulebook, index=named[-1].index, repeated=True)
        registry.require(session.name(registry, by), "admin")
        if isinstance(session.backend, LocalBackend):
            session.backend.check_index()  # earlier releases did not protect it
        running = [each for each in self.actions(in_doubt=True, by=by) if each.state == "in-doubt"]
        ended = list(every_request(session, by))
        done = None
        if not dry_run:
            done = session.send(session.draft(Upgrade, registry, by, rules=LATEST_RULEBOOK))
        return Upgraded(
            rules=LATEST_RULEBOOK,
            index=done.index if done else None,
            repeated=bool(done and done.repeated),
            running=running,
            ended=ended,
            refused=[each for policy in registry.policies.values() for each in _refused(policy)],
        )


def _check_for_rollback(backend: LocalBackend) -> Rollback | None:
    """Checks the log against the kept checkpoints, and records and returns any loss."""
    try:
        backend.writer.review({})
    except Rollback as rollback:
        return rollback
    return None


def _refused(policy: ConsensusPolicy) -> Iterator[RefusedAction]:
    for action in policy.unconditional_actions():
        unless = "the caller gives `when` or `expect`"
        yield RefusedAction(policy=policy.name, action=action, code="unconditional", unless=unless)
    for action, rule in (policy.actions or {}).items():
        if not all(map(policy.lets_opener_act, rule.all_grants)):
            unless = "someone other than its actor opened the event"
            yield RefusedAction(policy=policy.name, action=action, code="own-event", unless=unless)
