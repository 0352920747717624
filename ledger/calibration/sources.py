"""Cases from files."""

from collections.abc import Iterable

from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.ledger.calibration.case import Case, History
from cowitness.ledger.importing.cells import column_key
from cowitness.ledger.importing.options import ImportOptions, Progress
from cowitness.ledger.importing.tables import File
from cowitness.ledger.importing.testimony import read_testimony, read_truths


def cases_from_files(
    files: File | Iterable[File],
    *,
    truth: File,
    base: ConsensusPolicy = BUILT_IN["majority"],
    options: ImportOptions = ImportOptions(),  # noqa: B008 (frozen)
    progress: Progress | None = None,
) -> History:
    """Reads the claims as an import under `base` would. `truth` has one row per event."""
    truths = read_truths(truth, fields=base.fields, zone=base.zone, options=options)
    with read_testimony(
        files, fields=base.fields, zone=base.zone, options=options, progress=progress
    ) as testimony:
        said = {told.event: {row.agent: row.claim for row in told.rows} for told in testimony}
        notes = list(testimony.notes)
        if testimony.unreadable:
            notes.append(f"Unreadable cells taken as abstentions: {testimony.unreadable:,}.")
    if unused := len(truths.keys() - said.keys()):
        notes.append(f"Truths left unused because their events have no claims: {unused:,}.")

    # The two files may write one header in different case.
    stated = {field for claims in said.values() for c in claims.values() for field in c or ()}
    spelling = {column_key(field): field for field in sorted(stated)}
    cases = [
        Case(
            event,
            claims,
            {spelling.get(column_key(k), k): v for k, v in truths.get(event, {}).items()} or None,
        )
        for event, claims in said.items()
    ]
    return History(cases, notes)
