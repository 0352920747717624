"""The audit of a whole log, in the order of its checks. The first that fails raises."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from cowitness.common.errors import VerificationFailed
from cowitness.common.garbage import rare_collections
from cowitness.common.text import counted
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.ledger.audit import database
from cowitness.ledger.audit.conclusions import Conclusions, entries
from cowitness.ledger.audit.controls.finder import find_exceptions
from cowitness.ledger.audit.expectations import Expectations, Kept
from cowitness.ledger.audit.export.reading import Export
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.audit.history import History
from cowitness.ledger.audit.replay.live import Server, Snapshot
from cowitness.ledger.audit.replay.replica import Observer, Replica, open_replica
from cowitness.ledger.audit.replay.source import Progress, Source
from cowitness.ledger.audit.times import Times
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.trust import Trust
from cowitness.storage.merkle import leaf_hash, root_at
from cowitness.storage.timestamps import Timestamp
from cowitness.storage.transaction import Transaction


def audit(
    source: Source,
    expected: Expectations,
    state: Path | None = None,
    progress: Progress | None = None,
    observer: Observer | None = None,
) -> AuditReport:
    with open_replica(state, indexed=isinstance(source, Snapshot)) as replica:
        return audit_into(replica, source, expected, progress, observer)


@rare_collections()
def audit_into(
    replica: Replica,
    source: Source,
    expected: Expectations,
    progress: Progress | None = None,
    observer: Observer | None = None,
) -> AuditReport:
    start = replica.cache.size
    if start and not _continues(source, replica):
        # Whether that is damage, a rollback or a fork takes a whole audit to tell.
        with open_replica(None) as scratch:
            scratch.follow(source, progress=progress)
            _history(scratch, expected).require(replica.checkpoint, "your saved state")

    # 1. The log in itself: signatures, chain, rules, content, tree and checkpoint.
    replica.follow(source, progress=progress, observer=observer)
    said = Conclusions(
        source.scope, replica.cache.registry, source.checkpoint, source.redacted, start
    )
    _say_replayed(said, replica, source.size - start)
    said.require_content(expected.require_content, replica.tally.withheld)

    # 2. The log against what the auditor knows from elsewhere.
    said.check_trust(expected.trust)
    history = _history(replica, expected)
    for kept in expected.kept:
        _check_kept(said, history, replica, kept)
    if isinstance(source, Snapshot):
        database.check_head(source)
        if database.check_checkpoint_file(source, replica):
            said.checked.append("The log extends the checkpoint kept beside the ledger's key.")
        for note in database.open_conflicts(source, replica.cache.registry):
            history.require(note, "a checkpoint kept as evidence")
    if isinstance(source, Server):
        source.require_no_rollback()
    if not expected.kept and not start:
        said.not_checked.append(
            "A rollback to an earlier checkpoint, or a history rewritten with the ledger's "
            "key, cannot be ruled out. Give a checkpoint that you kept with --since."
        )
    size, names = history.vouched([source.checkpoint, *source.cosigned])
    said.cosigned(size, names, source.size - (size or 0))
    kept_notes = [kept.note for kept in expected.kept]
    times_of(source, replica.transaction, history, expected.trust, kept_notes, start).say(said)

    # 3. What lies beside the log and must follow from it.
    _check_derived(said, source, replica)

    # 4. What the rules allowed, and an auditor must still ask about.
    if expected.exceptions or (expected.exceptions is None and not start):
        said.look_for_exceptions(expected.period)
        for found in find_exceptions(replica):
            if said.exception(found) and observer:
                observer.exception(found)
    report = said.report(replica.tally)
    if observer:
        observer.finished(replica, report)
    return report


def _continues(source: Source, replica: Replica) -> bool:
    """The chain makes the last entry stand for all before it."""
    size = replica.cache.size
    last = source.entries(range(size - 1, size)) if source.size >= size else []
    return list(map(leaf_hash, last)) == [replica.cache.previous]


def history_of(log: Transaction, registry: Registry, size: int, trust: Trust | None) -> History:
    def extends(earlier: Checkpoint) -> bool:
        return root_at(earlier.size, log.hashes) == earlier.root

    return History(registry, size, extends, trust)


def times_of(
    source: Source,
    log: Transaction,
    history: History,
    trust: Trust | None,
    kept: Sequence[bytes] = (),
    resumed_at: int = 0,
) -> Times:
    """The cosignatures on a checkpoint that the auditor `kept` count too."""
    notes = map(Timestamp, (source.checkpoint, *source.cosigned, *kept))
    return Times(log, source.size, history, trust, chain(notes, source.timestamps()), resumed_at)


def _history(replica: Replica, expected: Expectations) -> History:
    cache = replica.cache
    return history_of(replica.transaction, cache.registry, cache.size, expected.trust)


def _say_replayed(said: Conclusions, replica: Replica, new: int) -> None:
    events = counted(replica.tally.verdicts.total(), "event")
    if new:
        said.checked += [
            f"{entries(new)}: each one's signature, signer's role and place in the chain.",
            f"Every verdict and authorisation {'in them' if said.resumed_at else f'of {events}'}, "
            "recomputed from the signed statements: none is wrong and none is missing.",
        ]
    said.checked.append("The Merkle tree, and the ledger's signature on its checkpoint.")
    said.content(replica.contents_checked, replica.tally.withheld)
    if said.resumed_at:
        known = entries(said.resumed_at)
        said.checked.append(f"The log extends the {known} in your saved state.")
        said.not_checked.append(
            f"The first {known} and their content were not read again: damage to the stored "
            "copies, or an erasure left undone, shows only in an audit without --state."
        )


def _check_kept(said: Conclusions, history: History, replica: Replica, kept: Kept) -> None:
    what = "your receipt" if kept.statement else "your checkpoint"
    size = history.require(kept.note, what).size
    said.checked.append(f"The log extends {what} of {entries(size)}.")
    if kept.statement:
        index, statement = kept.statement
        found = replica.transaction.entries(index, index + 1) if 0 <= index < size else []
        if [Entry.parse(raw, verified=True).id for raw in found] != [statement]:
            raise VerificationFailed(
                "not-included",
                f"Entry {index}: It is not the statement that your receipt names.",
                index=index,
            )


def _check_derived(said: Conclusions, source: Source, replica: Replica) -> None:
    if isinstance(source, Snapshot) and not said.resumed_at:
        database.check_tables(source, replica)
        said.checked.append("Every row of every index, and that no content is stray or unerased.")
        if database.has_search_cache(source):
            said.not_checked.append(
                "The cache by which memories are searched. `cowitness rebuild` discards it."
            )
        return
    if isinstance(source, Export):
        source.check_rest(said.resumed_at, replica.transaction.hashes)
        said.checked.append(f"The hash tiles{' of the new entries' if said.resumed_at else ''}.")
    said.not_checked.append(
        "The database's indexes, and that it holds no erased content: "
        "that takes a whole audit of the database itself."
    )
