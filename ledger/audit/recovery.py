"""Rebuilds a database's indexes, and restores a backup. Each relies only on an audited replay."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from cowitness.common.errors import Refused, VerificationFailed
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.ledger.audit.database import check_head
from cowitness.ledger.audit.findings import Progress
from cowitness.ledger.audit.replay.live import DatabaseSource
from cowitness.ledger.audit.replay.replica import open_replica
from cowitness.ledger.audit.replay.set_aside import RuleBroken
from cowitness.ledger.audit.replay.source import content_keys
from cowitness.ledger.cosigning.collecting import keep
from cowitness.ledger.cosigning.timestamps import is_overtaken
from cowitness.ledger.local.appender import LogAppender
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.local.rollback import extends
from cowitness.ledger.results.views import RefusedEntry
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage.merkle import root_at
from cowitness.storage.schema import EVENT_INDEX, INDEXES, SEARCH, subject_index
from cowitness.storage.store import Store
from cowitness.storage.subject_index import protect, unprotect
from cowitness.storage.timestamps import Timestamps
from cowitness.storage.transaction import Transaction

_PAGE = 128
_ROWS_PER_INSERT = 10_000


@contextmanager
def _showing_the_way() -> Iterator[None]:
    try:
        yield
    except RuleBroken as broken:
        broken.hint = "To go on with that log, see: cowitness set-aside --dry-run"
        raise


def find_refused(
    backend: LocalBackend, progress: Progress | None
) -> tuple[list[RefusedEntry], Registry]:
    """The entries that keep the log from passing an audit, and the registry without them."""
    with open_replica(None) as replica, backend.store.reading(snapshot=True) as transaction:
        found = replica.find_refused(DatabaseSource(backend, transaction), progress)
        return found, replica.cache.registry


@_showing_the_way()
def rebuild(backend: LocalBackend, progress: Progress | None, without: Iterable[int] = ()) -> int:
    """Remakes the indexes from a replay `without` some entries, and returns the log's size.

    It replays most of the log before it takes the writers' lock, and the rest under it.
    """
    with open_replica(None, indexed=True) as replica:
        replica.cache.set_aside.update(without)
        with backend.store.reading(snapshot=True) as transaction:
            replica.follow(DatabaseSource(backend, transaction), progress, with_content=False)
        with backend.store.writing(bulk=True) as transaction:
            live = DatabaseSource(backend, transaction)
            replica.follow(live, with_content=False)
            check_head(live)
            subject_index.create(transaction.connection, checkfirst=True)
            unprotect(transaction)
            for table in (*INDEXES, *EVENT_INDEX, *SEARCH):  # a search refills the last
                table.create(transaction.connection, checkfirst=True)
                transaction.connection.execute(table.delete())
            for table in (*INDEXES, *EVENT_INDEX):
                transaction.insert_all(table, replica.transaction.rows(table), _ROWS_PER_INSERT)
            protect(transaction)
    backend.forget()
    return live.size


@_showing_the_way()
def load(backup: LocalBackend, store: Store, progress: Progress | None) -> int:
    """Appends what `store` lacks, all or nothing, and returns how many entries that was.

    Only the tail's content is copied, so nothing that `store` has erased can come back.
    """
    with backup.store.reading(snapshot=True) as source, open_replica(None) as replica:
        snapshot = DatabaseSource(backup, source)
        replica.follow(snapshot, progress)
        audited, size = replica.transaction, snapshot.size
        store.put_to_use()
        with store.writing(bulk=True) as target:
            start, _ = target.head()
            _require_one_history(audited, target, min(start, size))
            cache, erased = LogAppender(), False
            cache.resume(target, start)
            cache.set_aside = replica.cache.set_aside - cache.registry.set_aside
            if min(cache.set_aside, default=start) < start:
                message = "The backup sets aside entries that still count in the database."
                raise Refused("wrong-ledger", message, "Restore it into an empty database.")
            for first in range(start, size, _PAGE):
                raws = audited.entries(first, min(first + _PAGE, size))
                page = [Entry.parse(raw, verified=True) for raw in raws]
                _append(cache, page, source)
                cache.flush(snapshot.checkpoint)
                erased = erased or any(entry.record.erases() for entry in page)
            _copy_checkpoints(source, target)
            _copy_timestamps(source, target, start)
            if cache.size > start and source.clock_offset:
                target.set_clock_offset(source.clock_offset)
    if erased:
        store.scrub()
    return cache.size - start


def _require_one_history(backup: Transaction, target: Transaction, size: int) -> None:
    if size and backup.entries(0, 1) != target.entries(0, 1):
        raise Refused(
            "wrong-ledger",
            "The backup is of another ledger than the one in the database.",
            hint="Restore it into an empty database.",
        )
    if root_at(size, backup.hashes) != root_at(size, target.hashes):
        raise VerificationFailed(
            "split-view",
            f"The backup and the database differ within their first {size} entries.",
            hint="They cannot be joined. Restore the backup into an empty database to read it.",
        )


def _append(cache: LogAppender, page: list[Entry[Record]], source: Transaction) -> None:
    """An entry's required records are among those that follow, as the audit has shown."""
    records = [entry.record for entry in page]
    cache.preload({subject for record in records for subject in record.subjects()})
    blobs = source.content({key for each in records for key in content_keys(each)})
    for entry in page:
        brought = (name for _, name in content_keys(entry.record))
        cache.append(entry, {name: blobs[name] for name in brought if name in blobs})


def _copy_checkpoints(source: Transaction, target: Transaction) -> None:
    size, _ = target.head()
    keep(target, [n for n in source.cosigned() if extends(Checkpoint.peek(n), size, target.hashes)])
    for lost, found in source.conflicts():
        target.keep_conflict(Checkpoint.peek(lost), lost, found)
        target.contest(True)


def _copy_timestamps(source: Transaction, target: Transaction, start: int) -> None:
    """Drops those that one side took without the other's tail, which would look backdated."""
    size, own = target.head()[0], Timestamps(target)
    source_size, _ = source.head()
    own.remove([each for each in own.labels() if each.size == start and is_overtaken(target, each)])
    own.add(
        (label, timestamp)
        for label, timestamp in Timestamps(source)
        if extends(Checkpoint.peek(timestamp.note), size, target.hashes)
        and not (label.size == source_size < size and is_overtaken(target, label))
    )
