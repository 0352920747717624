"""Audits a whole log. The checks run in the order written here, and the first that fails raises."""

from functools import partial

from cowitness.common.errors import VerificationFailed
from cowitness.common.garbage import rare_collections
from cowitness.common.text import counted
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.audit import database
from cowitness.ledger.audit.conclusions import Conclusions, entries
from cowitness.ledger.audit.controls.finder import find_exceptions
from cowitness.ledger.audit.expectations import Expectations, KeptCheckpoint
from cowitness.ledger.audit.export.reading import Export
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.audit.history import HistoryChecker
from cowitness.ledger.audit.replay.live import DatabaseSource, ServerSource
from cowitness.ledger.audit.replay.replica import Replica, open_replica
from cowitness.ledger.audit.replay.source import LogSource
from cowitness.ledger.audit.report.writing import ReportWriter
from cowitness.ledger.audit.times import TimeChecker
from cowitness.storage.merkle import leaf_hash
from cowitness.storage.transaction import Transaction


@rare_collections()
def audit(
    source: LogSource, expected: Expectations, writer: ReportWriter | None = None
) -> AuditReport:
    """Returns what was checked. A `writer` is given the result, for the report files."""
    with open_replica(expected.state, indexed=isinstance(source, DatabaseSource)) as replica:
        if writer:
            writer.replica = replica
        said = check_log(replica, source, expected)
        if expected.exceptions or (expected.exceptions is None and not said.resumed_at):
            visit = partial(writer.add_event, replica, expected.period) if writer else None
            for found in said.exceptions(find_exceptions(replica, visit), expected.period):
                if writer:
                    writer.tables["exceptions"].add([found])
        report = said.report(replica.counts)
        if writer:
            writer.passed(replica, report, expected)
        return report


def check_log(replica: Replica, source: LogSource, expected: Expectations) -> Conclusions:
    """Brings the replica up to the source's checkpoint, and makes every check that can fail."""
    start, cache = replica.cache.size, replica.cache
    # The chain makes the last entry stand for all before it.
    last = source.entries(range(start - 1, start)) if 0 < start <= source.size else []
    if start and list(map(leaf_hash, last)) != [cache.previous]:
        # Whether that is damage, a rollback or a fork takes a whole audit to tell.
        with open_replica(None) as scratch:
            scratch.follow(source, expected.progress)
            history = HistoryChecker.of_log(scratch.transaction, scratch.cache.registry, None)
            history.require(replica.checkpoint, "your saved state")

    # 1. The log in itself: signatures, chain, rules, content, tree and checkpoint.
    with_content = replica.follow(source, expected.progress)
    said = Conclusions(source.scope, cache.registry, source.checkpoint, source.redacted, start)
    for index in sorted(replica.refused.keys() - cache.registry.set_aside):
        message = f"Entry {index}: The record that sets it aside is itself set aside."
        raise VerificationFailed("bad-record", message, index=index)
    said.notes += [each.detail for each in replica.refused.values()]
    if new := source.size - start:
        events = counted(replica.counts.verdicts.total(), "event")
        said.checked += [
            f"{entries(new)}: each one's signature, signer's role and place in the chain.",
            f"Every verdict and authorisation {'in them' if start else f'of {events}'}, "
            "recomputed from the signed statements: none is wrong and none is missing"
            f"{', apart from the entries that were set aside' if replica.refused else ''}.",
        ]
    said.checked.append("The Merkle tree, and the ledger's signature on its checkpoint.")
    said.content(with_content, replica.counts.withheld, required=expected.require_content)
    if start:
        said.checked.append(f"The log extends the {entries(start)} in your saved state.")
        said.not_checked.append(
            f"The first {entries(start)} and their content were not read again: damage to the "
            "stored copies, or an erasure left undone, shows only in an audit without --state."
        )

    # 2. The log against what the auditor knows from elsewhere.
    check_expectations(said, source, replica.transaction, expected)

    # 3. What lies beside the log and must follow from it.
    if isinstance(source, Export):
        source.check_rest(start, replica.transaction)
        said.checked.append(f"The hash tiles{' of the new entries' if start else ''}.")
    if isinstance(source, DatabaseSource) and not start:
        database.check_tables(said, source.transaction, replica.transaction)
    else:
        said.not_checked.append(
            "The database's indexes, and that it holds no erased content: "
            "that takes a whole audit of the database itself."
        )
    return said


def check_expectations(
    said: Conclusions, source: LogSource, log: Transaction, expected: Expectations
) -> None:
    """Checks a replayed `log` against trusted keys, earlier checkpoints, cosigners and times."""
    said.check_trust(expected.trust)
    history = HistoryChecker.of_log(log, said.registry, expected.trust)
    for kept in expected.kept:
        _check_kept(said, history, log, kept)
    if isinstance(source, DatabaseSource):
        database.check_head(source)
        database.check_checkpoint_file(said, source, log)
        database.check_conflicts(source, history)
    if isinstance(source, ServerSource) and (rollback := source.backend.rollback()):
        raise rollback
    if not expected.kept and not said.resumed_at:
        said.not_checked.append(
            "A rollback to an earlier checkpoint, or a history rewritten with the ledger's "
            "key, cannot be ruled out. Give a checkpoint that you kept with --since."
        )
    size, names = history.vouched([source.checkpoint, *source.cosigned])
    said.cosigned(size, names, source.size - (size or 0))
    TimeChecker(source, log, history, expected, said.resumed_at).say(said)


def _check_kept(
    said: Conclusions, history: HistoryChecker, log: Transaction, kept: KeptCheckpoint
) -> None:
    what = "your receipt" if kept.statement else "your checkpoint"
    size = history.require(kept.note, what).size
    said.checked.append(f"The log extends {what} of {entries(size)}.")
    if kept.statement:
        index, statement = kept.statement
        found = log.entries(index, index + 1) if 0 <= index < size else []
        if [Entry.parse(raw, verified=True).id for raw in found] != [statement]:
            message = f"Entry {index}: It is not the statement that your receipt names."
            raise VerificationFailed("not-included", message, index=index)
