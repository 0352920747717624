"""Checks what only a database has: its indexes, stray rows, and the checkpoints kept with it."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from sqlalchemy import Table

from cowitness.common.errors import Unavailable, VerificationFailed
from cowitness.common.text import printable, quoted
from cowitness.consensus.events.state import EVENTS
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.audit.conclusions import Conclusions
from cowitness.ledger.audit.export.files import blaming
from cowitness.ledger.audit.findings import damaged_database
from cowitness.ledger.audit.history import HistoryChecker
from cowitness.ledger.audit.replay.live import DatabaseSource
from cowitness.ledger.audit.replay.source import content_keys
from cowitness.ledger.local.checkpoint_file import CheckpointFile
from cowitness.ledger.local.rollback import require_extends
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage.event_index import EventIndex
from cowitness.storage.schema import (
    INDEXES,
    content,
    event_index,
    subject_index,
)
from cowitness.storage.transaction import Transaction

Row = tuple[Any, ...]

_REBUILD_HINT = "The log itself is sound. Find out who changed it, then: cowitness rebuild"


def check_head(live: DatabaseSource) -> None:
    """Raises if the database holds an entry that its checkpoint does not cover."""
    # Two queries: with OR, finding the least index reads the whole log.
    first, run = "SELECT min(idx) FROM entries WHERE idx", live.transaction.run
    index = run(f"{first} < 0")[0][0] or run(f"{first} >= ?", live.size)[0][0]
    if index is not None:
        raise VerificationFailed(
            "beyond-head",
            f"Entry {index}: It is in the database, but the checkpoint covers only {live.size:,} "
            "entries. It was slipped in, or the head was set back.",
            index=index,
        )


def check_checkpoint_file(said: Conclusions, live: DatabaseSource, log: Transaction) -> None:
    """Checks the log against the checkpoints beside the ledger's key, if there are any."""
    try:
        held = list(CheckpointFile(live.backend.signers.keyring.folder).held(said.registry))
    except Unavailable:  # an auditor need not be able to read the keyring
        return
    for path, note in held:
        with blaming(str(path)):
            kept = Checkpoint.peek(note)
        if kept.size <= live.size:
            require_extends(kept, live.size, log.hashes, f"see {path}")
            continue
        with live.backend.store.reading() as now:  # writers have gone on since the snapshot
            require_extends(kept, now.head()[0], now.hashes, f"see {path}")
    if held:
        said.checked.append("The log extends the checkpoint kept beside the ledger's key.")


def check_conflicts(live: DatabaseSource, history: HistoryChecker) -> None:
    """Requires the checkpoints once found to be lost, unless a successor has given them up."""
    with blaming("A checkpoint kept as evidence"):
        lost = [(Checkpoint.peek(note).origin, note) for note, _ in live.transaction.conflicts()]
    for origin, note in lost:
        if origin not in history.registry.closed_origins:
            history.require(note, "a checkpoint kept as evidence")


def check_tables(said: Conclusions, live: Transaction, audited: Transaction) -> None:
    """Compares the database's indexes, and the keys of its content, with the replica's."""
    for table in INDEXES:
        _check_rows(table, audited.rows(table), live.rows(table))
    indexed, (size, _) = EventIndex(live).progress().indexed, audited.head()
    if not 0 <= indexed <= size:
        message = f"The index 'event_index' claims {indexed:,} entries of {size:,}."
        raise VerificationFailed("bad-index", message, _REBUILD_HINT)
    # The event index may lag. No search relies on its rows for the events that changed since.
    stale = EventIndex(audited).changed_since(EVENTS, indexed)
    rows = ((r for r in each.rows(event_index) if r[1] not in stale) for each in (audited, live))
    _check_rows(event_index, *rows)
    raws = (audited.entries(at, at + 1)[0] for at in said.registry.set_aside)
    unchecked = {key for raw in raws for key in content_keys(Entry.parse(raw).record)}
    stored = (each.rows(content, "subject", "digest") for each in (audited, live))
    keys = ((key for key in each if key not in unchecked) for each in stored)
    if differing := _first_difference(*keys):
        message = f"No entry names the content {_shown(differing[1])}."
        raise VerificationFailed("stray-content", message)
    said.checked.append("Every row of every index, and that no content is stray or unerased.")
    if fault := live.damage():
        raise damaged_database(f"The ledger's database is corrupt: {printable(fault)}.")
    if live.run("SELECT 1 FROM search_items LIMIT 1"):
        said.not_checked.append(
            "The cache by which memories are searched. `cowitness rebuild` discards it."
        )


def _check_rows(table: Table, expected: Iterable[Row], found: Iterable[Row]) -> None:
    if differing := _first_difference(expected, found):
        missing, row = differing
        index = row[1] if table is subject_index and isinstance(row[1], int) else None
        fault = "lacks the row" if missing else "has a row that the log does not give:"
        raise VerificationFailed(
            "bad-index",
            f"{'' if index is None else f'Entry {index}: '}The index '{table.name}' {fault} "
            f"{_shown(row)}.",
            hint=_REBUILD_HINT,
            index=index,
        )


def _first_difference(expected: Iterable[Row], found: Iterable[Row]) -> tuple[bool, Row] | None:
    """A row that only one side has, and whether it is the expected side. Both are in order."""
    for want, have in zip_longest(expected, found):
        if want != have:
            try:
                missing = have is None or (want is not None and want < have)
            except TypeError:  # SQLite lets any column hold any type
                missing = False
            return missing, want if missing else have
    return None


def _shown(row: Row) -> str:
    return f"({', '.join(quoted(v.hex() if isinstance(v, bytes) else v) for v in row)})"
